//! Loops and branches in the graph. Each closure is traced once, and may capture any tensor.

use smallvec::SmallVec;

use super::body::{Body, View, leaves, record_body, record_like, refill};
use super::call::Call;
use super::leaves::constant;
use super::tensor::Tensor;
use super::tree::{Tensors, check_alike};
use crate::data::{DType, Type};
use crate::error::{Result, error};
use crate::ir::{Builder, Check, Control, Op, Scan, Subgraph, Value};

/// Runs `step` on each row of `rows` in turn, carrying a state from one to the next. Returns the last state, and what else
/// the steps gave, stacked. It is one loop in the compiled code, however many rows there are.
///
/// ```
/// use egrad::prelude::*;
///
/// let (total, before) = scan(constant(0), constant([1, 2, 3]), |sum, x| (sum + x, sum));
/// assert_eq!((total.eval()?, before.eval()?), (Array::from(6), Array::from([0, 1, 3])));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn scan<S: Tensors, X: Tensors, Y: Tensors>(initial: S, rows: X, step: impl FnOnce(S, X) -> (S, Y)) -> (S, Y) {
    let call = Call::here("scan");
    let (tree, body) = record_body(call, |new| step(new.like(&initial, View::Whole), new.like(&rows, View::Row)));
    let (carries, scanned) = (initial.leaves().len(), rows.leaves().len());
    let results = body.and_then(|Body { graph, captures }| {
        call.record_all(&[leaves(&initial), leaves(&rows), captures].concat(), |state, values| {
            let first =
                values[carries..][..scanned].first().ok_or_else(|| error!(Argument, "needs a tensor to scan"))?;
            check_alike(&initial, &tree.0)?;
            let scan =
                Scan { carries, scanned, len: state.builder.ty(*first).shape[0], reverse: false, history: false };
            state.builder.control(Control::Scan(scan), [graph], values)
        })
    });
    refill(&tree, results.map_err(|error| call.blame(error, [])))
}

/// A [`scan`] that gives only its last state. For a number of steps, fold over an [`arange`](crate::arange).
///
/// ```
/// use egrad::prelude::*;
///
/// let horner = |x: Tensor| fold(constant(0.0), constant([3.0, -2.0, 1.0, 0.0]), |sum, coefficient| sum * x + coefficient);
/// assert_eq!(jit(grad(horner)).call(2.0)?.item::<f64>()?, 29.0);
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn fold<S: Tensors, X: Tensors>(initial: S, rows: X, step: impl FnOnce(S, X) -> S) -> S {
    scan(initial, rows, |state, row| (step(state, row), [] as [Tensor; 0])).0
}

/// Runs one of two branches, by a scalar `bool`. Unlike [`select`](crate::select), it does not compute the other.
///
/// ```
/// use egrad::prelude::*;
///
/// let safe = jit(|(a, b): (Tensor, Tensor)| cond(b.ne(0), || a / b, || a.full_like(-1)));
/// assert_eq!((safe.call((7, 2))?, safe.call((7, 0))?), (Array::from(3), Array::from(-1)));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn cond<B: Tensors>(condition: Tensor, if_true: impl FnOnce() -> B, if_false: impl FnOnce() -> B) -> B {
    let call = Call::here("cond");
    let (tree, first) = record_body(call, |_| if_true());
    let second = record_like(call, &tree, |_| if_false());
    refill(&tree, record_pair(call, Control::Cond, &[condition], [first, second]))
}

/// Repeats `step` on a state for as long as `goes_on` gives a scalar `true`. It has derivatives in forward mode; for reverse
/// mode, use [`bounded_while_loop`].
///
/// ```
/// use egrad::prelude::*;
///
/// let root = |a: Tensor| while_loop(a, |x| (x * x - a).abs().gt(1e-12), |x| (x + a / x) / 2.0);
/// let (value, slope) = jit(jvp(root)).call((4.0, 1.0))?;
/// assert!((value.item::<f64>()? - 2.0).abs() < 1e-12 && (slope.item::<f64>()? - 0.25).abs() < 1e-12);
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn while_loop<S: Tensors>(initial: S, goes_on: impl FnOnce(S) -> Tensor, step: impl FnOnce(S) -> S) -> S {
    record_while(Call::here("while_loop"), None, initial, goes_on, step)
}

/// A [`while_loop`] that also has derivatives in reverse mode, which take time and memory for `max_trips` states. A call in
/// which it would go on for longer fails.
///
/// ```
/// use egrad::prelude::*;
///
/// let slope = jit(grad(|x: Tensor| bounded_while_loop(8, x, |x| x.gt(1.0), |x| x / 2.0)));
/// assert_eq!(slope.call(7.0)?.item::<f64>()?, 0.125);
/// assert!(slope.call(1000.0).is_err());
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn bounded_while_loop<S: Tensors>(
    max_trips: usize,
    initial: S,
    goes_on: impl FnOnce(S) -> Tensor,
    step: impl FnOnce(S) -> S,
) -> S {
    let call = Call::here("while_loop");
    let within_bound = |(state, trips): (S, Tensor)| {
        call.record(&[goes_on(state), trips], |state, values| {
            let ([goes_on, trips], b) = ([0, 1].map(|position| state.builder.expr(values[position])), &state.builder);
            if goes_on.ty() != Type::new(DType::Bool, []) {
                return Err(error!(DType, "the test must give (bool[]), not ({})", goes_on.ty()));
            }
            Ok(b.apply(Op::Check(Check::TripsUpTo(max_trips)), &[trips + goes_on.cast(DType::I64)])
                .gt(trips)
                .value
                .node)
        })
    };
    record_while(call, Some(max_trips), (initial, constant(0i64)), within_bound, |(state, trips)| {
        (step(state), trips + 1)
    })
    .0
}

/// `f`, but a gradient keeps only its argument and computes the rest again. A loop of n trips inside it keeps about 2√n of its
/// states. Nothing in `f` fuses with anything outside.
///
/// ```
/// use egrad::prelude::*;
///
/// let decay = |x: Tensor| fold(x, arange(0, 10_000, 1), |x, _| x - 1e-4 * x.sin()).sum();
/// let x = Array::from(vec![0.5; 100]);
/// let (plain, thrifty) = (jit(grad(decay)), jit(grad(checkpoint(decay))));
/// assert_eq!(plain.call(&x)?, thrifty.call(&x)?);
/// assert!(thrifty.function(&x)?.compile()?.scratch_bytes() * 40 < plain.function(&x)?.compile()?.scratch_bytes());
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn checkpoint<A: Tensors, B: Tensors>(f: impl Fn(A) -> B) -> impl Fn(A) -> B {
    let call = Call::here("checkpoint");
    move |argument| {
        let (tree, body) = record_body(call, |new| f(new.like(&argument, View::Whole)));
        let results = body.map_err(|error| call.blame(error, [])).and_then(|Body { graph, captures }| {
            let operands = [leaves(&argument), captures].concat();
            call.record_all(&operands, |state, values| state.builder.control(Control::Checkpoint, [graph], values))
        });
        refill(&tree, results)
    }
}

fn record_while<S: Tensors>(
    call: Call,
    bound: Option<usize>,
    initial: S,
    goes_on: impl FnOnce(S) -> Tensor,
    step: impl FnOnce(S) -> S,
) -> S {
    let (_, test) = record_body(call, |new| goes_on(new.like(&initial, View::Whole)));
    let body = record_like(call, &initial, |new| step(new.like(&initial, View::Whole)));
    let carried = leaves(&initial);
    refill(&initial, record_pair(call, Control::While { carries: carried.len(), bound }, &carried, [test, body]))
}

/// Records an op of two subgraphs, on its `own` operands and on what either captures.
pub(super) fn record_pair(
    call: Call,
    control: Control,
    own: &[Tensor],
    bodies: [Result<Body>; 2],
) -> Result<SmallVec<[Tensor; 1]>> {
    let [first, second] = bodies.map(|body| body.map_err(|error| call.blame(error, [])));
    let (first, second) = (first?, second?);
    call.record_all(&[own, &first.captures, &second.captures].concat(), |state, values| {
        let (types, shared) = (state.builder.types(values), usize::from(control == Control::Cond)..own.len());
        let middle = own.len() + first.captures.len();
        // A body's inputs are the shared operands, any others of its own, and its captures.
        let widened = |body: &Body, captures: std::ops::Range<usize>| {
            let parameters = body.graph.parameters();
            let others = &parameters[shared.len()..parameters.len() - captures.len()];
            Subgraph::build(&[&types[shared.start..], others].concat(), |b: &Builder, inputs: &[Value]| {
                let (operands, others) = inputs.split_at(types.len() - shared.start);
                let captures = &operands[captures.start - shared.start..captures.end - shared.start];
                Ok(b.inline(&body.graph.graph, &[&operands[..shared.len()], others, captures].concat()).into_vec())
            })
        };
        state.builder.control(
            control,
            [widened(&first, own.len()..middle)?, widened(&second, middle..types.len())?],
            values,
        )
    })
}
