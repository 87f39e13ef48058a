//! The ops that cannot be computed part by part, in terms of those that can.

use super::choice::MAX_LEN;
use super::linalg;
use crate::data::{Array, DType};
use crate::ir::{Builder, Cut, Expr, Graph, NodeId, Op, Over, Reduction, Value, composite, infer, product_lens};
use crate::options::Goal;

/// A matrix product is small if its inner axis is short, and its two shortest axes have at most this many pairs.
const MAX_PRODUCT_PAIRS: usize = 64;
/// It is small too if it has at most this many multiplications.
const MAX_PRODUCT: usize = 1024;

/// Whether a node's definition is short enough to be worth a trial.
pub(super) fn is_small(graph: &Graph, id: NodeId) -> bool {
    let node = &graph[id];
    let Some(shape) = node.args.first().map(|&arg| graph.shape(arg)) else { return false };
    match &node.op {
        Op::Matmul => {
            let mut lens = product_lens(shape, graph.shape(node.args[1]));
            let inner = lens[1];
            lens.sort_unstable();
            let pairs = lens[0].saturating_mul(lens[1]);
            inner <= MAX_LEN && (pairs <= MAX_PRODUCT_PAIRS || pairs.saturating_mul(lens[2]) <= MAX_PRODUCT)
        }
        Op::Linalg(op) => linalg::is_small(*op, shape, graph.shape(node.args[node.args.len() - 1])),
        Op::Reduce(_, over) => over.count(shape) <= MAX_LEN,
        Op::Softmax(axes) | Op::LogSoftmax(axes) => Over::keeping(axes).count(shape) <= MAX_LEN,
        Op::Cumsum(axis) | Op::Cumprod(axis) => shape[*axis] <= MAX_LEN,
        Op::Gather(axis) | Op::ScatterAdd(axis) => shape[*axis].max(graph.shape(node.args[1]).size()) <= MAX_LEN,
        Op::OneHot(depth, _) => *depth <= MAX_LEN,
        _ => false,
    }
}

/// Adds the definition of an op, if it has one.
pub(super) fn of<'b>(b: &'b Builder, op: &Op, args: &[Value], goal: Goal) -> Option<Expr<'b>> {
    let (operands, types) = (b.exprs(args), b.types(args));
    let result = infer(op, &types.iter().collect::<Vec<_>>()).ok()?.pop()?;
    let x = *operands.first()?;
    if types.iter().chain([&result]).any(|ty| ty.shape.size() == 0) {
        return None;
    }
    let is_reading = goal == Goal::Reading;
    let rows = |axis: usize| (0..x.shape()[axis]).map(move |position| x.slice_axis(axis, Cut::At(position)));
    Some(match *op {
        Op::Matmul => x.matmul_as_sum(operands[1]).reshape(&result.shape),
        Op::Linalg(op) if linalg::has_definition(op, &types[0].shape) => linalg::inline(op, &operands, goal),
        Op::Cumsum(axis) | Op::Cumprod(axis) => {
            // A long `f32` sum goes on in `f64`.
            let wide = if result.dtype == DType::F32 && !is_reading { DType::F64 } else { result.dtype };
            let step = |total: &mut Option<Expr<'b>>, row: Expr<'b>| {
                let combined =
                    |total| if let Op::Cumsum(_) = op { total + row.cast(wide) } else { total * row.cast(wide) };
                Some(total.insert(total.map_or_else(|| row.cast(wide), combined)).cast(result.dtype))
            };
            b.apply(Op::Stack(axis), &rows(axis).scan(None, step).collect::<Vec<_>>())
        }
        Op::Gather(axis) => {
            let positions = known_positions(operands[1], x.shape()[axis])?;
            let taken: Vec<_> = positions.into_iter().map(|position| x.slice_axis(axis, Cut::At(position))).collect();
            b.apply(Op::Stack(axis), &taken).reshape(&result.shape)
        }
        Op::ScatterAdd(axis) => {
            let positions = known_positions(operands[1], x.shape()[axis])?;
            let updates = operands[2].broadcast_to(&x.shape().splice(axis, &types[1].shape));
            let (updates, mut rows) =
                (updates.reshape(&x.shape().splice(axis, &[positions.len()])), Vec::from_iter(rows(axis)));
            for (update, position) in positions.into_iter().enumerate() {
                rows[position] = rows[position] + updates.slice_axis(axis, Cut::At(update));
            }
            b.apply(Op::Stack(axis), &rows)
        }
        // A formula is shorter without what keeps these in range.
        Op::Reduce(Reduction::Norm, ref over) if is_reading => x.square().sum(over).sqrt(),
        Op::Reduce(Reduction::LogSumExp, ref over) if is_reading => x.exp().sum(over).log(),
        Op::Softmax(ref axes) if is_reading => x.exp() / x.exp().sum(&Over::keeping(axes)),
        Op::LogSoftmax(ref axes) if is_reading => x - x.exp().sum(&Over::keeping(axes)).log(),
        Op::Reduce(..) | Op::Softmax(_) | Op::LogSoftmax(_) | Op::OneHot(..) => {
            b.expr(composite::expand(b, op, args)?[0])
        }
        _ => return None,
    })
}

/// The elements of constant indices, if all are below `len`. Any other index is an error for the call to report.
fn known_positions(indices: Expr<'_>, len: usize) -> Option<Vec<usize>> {
    let (op @ (Op::Constant(_) | Op::Fill(..)), _) = indices.definition() else { return None };
    let array: Array = crate::interp::eval(&op, &[]).ok()?.pop()?;
    array.scalars().map(|index| usize::try_from(index.to::<i64>()).ok().filter(|&it| it < len)).collect()
}
