//! A graph transformation that computes, beside each float, the element that is to blame if it is not finite.
//!
//! A blame is an `i64`, and zero for a finite element. It is made so that `maximum` picks the one to hand on: a NaN's
//! before an infinity's, an op's doing before an infinity that was given, such as a mask's, and then the earliest.

use rustc_hash::FxHashMap;

use crate::data::{DType, Scalar, Shape};
use crate::error::{Result, ensure};
use crate::ir::{Binary, Builder, Cut, Expr, Graph, NodeId, Op, Output, Over, Padding, Reduction, Value};

const IS_NAN: i64 = 1 << 62;
const IS_SUSPECT: i64 = 1 << 61;

/// One element of a value.
#[derive(Clone, Copy)]
pub(super) struct Element {
    pub value: Value,
    pub position: usize,
}

pub(super) struct Blames {
    /// Takes the original's inputs, and then the results of the call. Gives the gravest blame in each result.
    pub graph: Graph,
    /// Each value that can be blamed, after the number of elements of those before it.
    starts: Vec<(i64, Value)>,
}

impl Blames {
    /// `graph` must have no calls.
    pub fn of(graph: &Graph) -> Result<Self> {
        let (b, uses) = (Builder::extending(graph.clone()), graph.use_counts());
        let (mut blames, mut starts, mut start) = (FxHashMap::default(), Vec::new(), 0);
        let live = graph.iter().filter(|(id, _)| uses[id.index()] > 0);
        for value in live.flat_map(|(id, _)| graph.results(id)).filter(|&value| graph.ty(value).dtype.is_float()) {
            let (id, y) = (value.node, b.expr(value));
            let operands: Vec<_> = graph[id].args.iter().map(|arg| (b.expr(*arg), blames.get(arg).copied())).collect();
            let blame = if moves_elements(&graph[id].op) {
                let args: Vec<_> = operands.iter().map(|&(x, blame)| blame.unwrap_or(x).value).collect();
                b.expr(b.add(graph[id].op.clone(), &args)[0])
            } else {
                starts.push((start, y.value));
                let positions = b.apply(Op::Iota(y.shape().size()), &[]).reshape(&y.shape());
                let own = integer(&b, IS_SUSPECT - 1 - start) - positions;
                start += y.shape().size() as i64;
                ensure!(start < IS_SUSPECT / 2, Limit, "the graph has too many elements to check");
                settle(
                    y,
                    inherited(graph, id, &operands),
                    own,
                    operands.is_empty() && graph[id].op.subgraphs().is_empty(),
                )
            };
            blames.insert(y.value, blame);
        }
        let gravest = |(position, value): (usize, Value)| {
            let result = b.expr(b.input(&format!("result {position}"), graph.ty(value).clone()));
            // The call may have stabilised or cancelled what is not finite here.
            let blame = blames.get(&value).map(|&blame| result.is_finite().select(integer(&b, 0), without_nan(blame)));
            let gravest = blame.map(|blame| blame.reduce(Reduction::Max, &Over::all(result.rank())));
            Output { name: None, value: gravest.unwrap_or_else(|| integer(&b, 0)).value }
        };
        let outputs = graph.output_values().enumerate().map(gravest).collect();
        Ok(Self { graph: b.finish(outputs)?, starts })
    }

    pub fn culprit(&self, blame: i64) -> Option<Element> {
        let ordinal = (blame > 0).then_some(IS_SUSPECT - 1 - blame % IS_SUSPECT)?;
        let (start, value) = self.starts[self.starts.partition_point(|&(start, _)| start <= ordinal) - 1];
        Some(Element { value, position: (ordinal - start) as usize })
    }
}

fn moves_elements(op: &Op) -> bool {
    op.is_view() || matches!(op, Op::Select | Op::Pad(_) | Op::Concat(_) | Op::Stack(_) | Op::Gather(_))
}

/// The blame of `y`: none where it is finite, else the one that it inherits, else its `own`.
fn settle<'b>(y: Expr<'b>, inherited: Option<Expr<'b>>, own: Expr<'b>, is_given: bool) -> Expr<'b> {
    let int = |value| integer(y.builder, value);
    let (is_nan, inherited) = (y.ne(y), inherited.map_or(int(0), without_nan));
    let own = if is_given { is_nan.select(own + int(IS_SUSPECT), own) } else { own + int(IS_SUSPECT) };
    let is_own = inherited.eq(0.0) | is_nan & inherited.lt(int(IS_SUSPECT));
    y.is_finite().select(int(0), is_own.select(own, inherited) + is_nan.select(int(IS_NAN), 0.0))
}

/// The gravest blame among the operands' elements that go into each element of a node.
fn inherited<'b>(graph: &Graph, id: NodeId, operands: &[(Expr<'b>, Option<Expr<'b>>)]) -> Option<Expr<'b>> {
    let (&(x, first), shape) = (operands.first()?, &graph[id].ty().shape);
    let y = x.builder.expr(id.value());
    let gravest = |blame: Expr<'b>, over: Over| blame.reduce(Reduction::Max, &over).maximum(0.0);
    // The loser of a comparison does not reach the result.
    let if_taken = |x: Expr<'b>, y: Expr<'b>, blame: Expr<'b>| (x.eq(y) | x.ne(x)).select(blame, 0.0);
    // To a softmax, `-inf` is a weight of zero, unless all are.
    let unless_masked = |axes: &[usize], blame: Expr<'b>| {
        let all_masked = x.reduce(Reduction::Max, &Over::keeping(axes)).eq(f64::NEG_INFINITY);
        (x.ne(f64::NEG_INFINITY) | all_masked).select(blame, 0.0)
    };
    match graph[id].op {
        Op::Reduce(Reduction::Max | Reduction::Min, ref over) => {
            Some(gravest(if_taken(x, y.restore_axes(over, x.rank()), first?), over.clone()))
        }
        Op::Reduce(Reduction::LogSumExp, ref over) => Some(gravest(unless_masked(&over.axes, first?), over.clone())),
        Op::Reduce(_, ref over) => Some(gravest(first?, over.clone())),
        Op::Softmax(ref axes) | Op::LogSoftmax(ref axes) => {
            let of_row = gravest(unless_masked(axes, first?), Over::keeping(axes));
            Some(of_row.eq(0.0).select(first?, of_row))
        }
        Op::Cumsum(axis) | Op::Cumprod(axis) => Some(running_maximum(first?, axis)),
        Op::Pool(_, ref axes) => Some(first?.apply(Op::Pool(Reduction::Max, axes.clone()))),
        Op::Matmul => {
            let (w, second) = operands[1];
            let rows = gravest(first?, Over { axes: [x.rank() - 1][..].into(), keep: w.rank() > 1 && x.rank() > 1 });
            let columns = Over { axes: [w.rank().saturating_sub(2)][..].into(), keep: w.rank() > 1 && x.rank() > 1 };
            Some(rows.maximum(gravest(second?, columns)))
        }
        Op::ScatterAdd(axis) => {
            // There is no scatter of maxima, so an element that gets any bad update takes the blame of the gravest.
            let indices = operands[1].0;
            let updates = operands[2].1?.broadcast_to(&shape.splice(axis, &indices.shape()));
            let nothing = x.builder.fill(Scalar::I64(0), shape);
            let hits = x.builder.apply(Op::ScatterAdd(axis), &[nothing, indices, updates.minimum(1.0)]);
            let along = Over::keeping(&(axis..axis + indices.rank()).collect::<Vec<_>>());
            Some(hits.gt(0.0).select(gravest(updates, along).reshape(&shape.splice(axis, &[1])), 0.0).maximum(first?))
        }
        Op::Binary(Binary::Maximum | Binary::Minimum) | Op::Clip => {
            operands.iter().filter_map(|&(x, blame)| Some(if_taken(x, y, blame?))).reduce(Expr::maximum)
        }
        Op::Linalg(_) | Op::Decompose(_) | Op::Conv(_) | Op::Control(..) => {
            operands.iter().filter_map(|&(x, blame)| Some(gravest(blame?, Over::all(x.rank())))).reduce(Expr::maximum)
        }
        _ => operands.iter().filter_map(|&(_, blame)| blame).reduce(Expr::maximum),
    }
}

fn running_maximum(mut x: Expr<'_>, axis: usize) -> Expr<'_> {
    let (shape, mut distance): (Shape, _) = (x.shape(), 1);
    while distance < shape[axis] {
        let mut padding = vec![Padding::default(); shape.rank()];
        padding[axis].before = distance;
        x = x.maximum(x.slice_axis(axis, Cut::span(0, shape[axis] - distance)).apply(Op::Pad(padding)));
        distance *= 2;
    }
    x
}

fn without_nan(blame: Expr<'_>) -> Expr<'_> {
    let flag = integer(blame.builder, IS_NAN);
    blame.ge(flag).select(blame - flag, blame)
}

fn integer(b: &Builder, value: i64) -> Expr<'_> {
    b.literal(Scalar::new(DType::I64, value))
}
