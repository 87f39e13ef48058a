//! `root`: an equation's solution as one op, which holds a solver for its value and the equation for its derivatives.

use super::body::{Body, View, record_body};
use super::call::{Call, poison};
use super::control::record_pair;
use super::newton::Equation;
use super::tensor::Tensor;
use crate::autodiff::rounding_error;
use crate::error::{Result, ensure};
use crate::ir::{Control, Op, Subgraph};

/// The `x` near `guess` at which `f(x)` is zero, by Newton's method with a line search. `f` gives as many elements as it
/// takes. A call in which the method does not converge fails.
///
/// The derivatives by whatever `f` captures come from the implicit function theorem, and not from the iterations. That by
/// the guess is zero.
///
/// ```
/// use egrad::prelude::*;
/// use egrad::root;
///
/// let square_root = jit(value_and_grad(|a: Tensor| root(|x| x * x - a, a)));
/// assert_eq!(square_root.call(4.0)?, (Array::from(2.0), Array::from(0.25)));
/// assert!(square_root.call(-4.0).is_err());
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn root(f: impl FnOnce(Tensor) -> Tensor, guess: Tensor) -> Tensor {
    let call = Call::here("root");
    record_root(call, f, guess).unwrap_or_else(|error| poison(call.blame(error, [])))
}

fn record_root(call: Call, f: impl FnOnce(Tensor) -> Tensor, guess: Tensor) -> Result<Tensor> {
    let ty = guess.ty()?;
    ensure!(ty.dtype.is_float(), DType, "the guess must be of floats, not {ty}");
    let Body { graph: f, captures } = record_body(call, |new| f(new.like(&guess, View::Whole))).1?;
    let (result, len) = (f.results().remove(0), ty.shape.size());
    ensure!(result.dtype == ty.dtype, DType, "the guess is {ty}, but the function gives {result}");
    ensure!(
        result.shape.size() == len,
        Shape,
        "needs as many equations as unknowns, but the guess is {ty} and the function gives {result}"
    );
    if len == 0 {
        return Ok(guess);
    }

    let on_vector = |body: &Subgraph, x: Tensor| {
        let operands = [&[x.reshape(&ty.shape)], &captures[..]].concat();
        call.record(&operands, |state, values| state.builder.try_add(Op::Call(body.clone()), values)).reshape(len)
    };
    let rounding = rounding_error(&f)?;
    let equation = Equation { residual: &|x| on_vector(&f, x), rounding: &|x| on_vector(&rounding, x) };
    call.on_behalf(|| {
        let start = guess.reshape(len);
        let (_, solver) = record_body(call, |new| equation.solve(new.like(&start, View::Whole)));
        let (_, system) = record_body(call, |new| {
            let [_guess, solution] = [(); 2].map(|()| new.like(&start, View::Whole));
            equation.linearized(solution)
        });
        Ok(record_pair(call, Control::Root, &[start], [solver, system])?[0].reshape(&ty.shape))
    })
}
