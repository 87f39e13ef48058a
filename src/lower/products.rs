//! Writes matrix products as contractions, and chooses those that kernels compute in register tiles.
//!
//! A contraction sums a broadcast product over any axes, so the batch axes along which one operand is the same are simply
//! more rows, and a sum over a batch is simply more terms. With `x[B, T, K]`, `w[K, H]` and `g[B, T, H]`:
//!
//! ```text
//! x @ w                →   contract(x[B, T, K, 1], w[K, H]) over K
//! sum(xᵀ @ g, axis=0)  →   contract(xᵀ[B, K, T, 1], g[B, 1, T, H]) over B and T
//! ```
//!
//! The second is the gradient of the first by `w`, which would otherwise be stored once for each example.

use smallvec::smallvec;

use crate::data::Shape;
use crate::error::Result;
use crate::ir::{Builder, Expr, Graph, Node, Op, Over, Reduction, Translation};
use crate::options::Options;
use crate::target::Target;

/// Makes each sum over a batch of products part of the product.
pub(super) fn fold_sums(graph: &Graph, options: &Options) -> Result<Option<Graph>> {
    let is_batched = |node: &Node| node.op == Op::Matmul && node.ty().shape.rank() > 2;
    if !graph.nodes.iter().any(is_batched) {
        return Ok(None);
    }
    let (b, mut translation, uses) = (Builder::sharing(), Translation::new(graph), graph.use_counts());
    for (id, node) in graph.iter() {
        b.set_context(translation.meta(&node.meta));
        let folded = match (&node.op, &node.args[..]) {
            (Op::Reduce(Reduction::Sum, over), [summed])
                if node.meta.is_algebra(options.math)
                    && is_batched(&graph[summed.node])
                    && uses[summed.node.index()] == 1 =>
            {
                let operands = [0, 1].map(|side| b.expr(translation.value(graph[summed.node].args[side])));
                with_more_terms(operands, &over.axes, options.target)
            }
            _ => None,
        };
        let results = match folded {
            Some(product) => smallvec![product.reshape(&node.ty().shape).value],
            None => b.copy(node, &translation.values(&node.args)),
        };
        translation.record(id, results);
    }
    Ok(Some(b.finish(translation.outputs(graph))?.pruned(true)))
}

/// The product of two stacks of matrices, `summed` over batch axes that both have.
fn with_more_terms<'b>([left, right]: [Expr<'b>; 2], summed: &[usize], target: &Target) -> Option<Expr<'b>> {
    let is_paired = |&axis: &usize| axis + 2 < left.rank() && left.shape()[axis] == right.shape()[axis];
    if left.rank() != right.rank() || !summed.iter().all(is_paired) {
        return None;
    }
    let (factors, inner) = left.matmul_factors(right);
    let over = Over { axes: summed.iter().copied().chain([inner]).collect(), keep: false };
    is_tiled(factors, &over, target).then(|| left.builder.apply(Op::Contract(over), &factors))
}

/// Whether a contraction is a matrix product of floats that fills a tile: large, and with enough rows, columns and terms.
/// Any other becomes a multiplication and a sum, which fuse with their neighbours element by element.
pub(super) fn is_tiled(factors: [Expr<'_>; 2], over: &Over, target: &Target) -> bool {
    let rank = factors[0].rank().max(factors[1].rank());
    let [left, right] = factors.map(|it| [&vec![1; rank - it.rank()], &it.shape()[..]].concat());
    let space: Shape = left.iter().zip(&right).map(|(&a, &b)| if a == 1 { b } else { a }).collect();
    let kept = || (0..rank).filter(|axis| !over.axes.contains(axis) && space[*axis] > 1);
    // The columns are the result's last axis. One operand must be the same along them, and the other along the rows.
    let Some(columns) = kept().next_back() else { return false };
    let (by_rows, by_columns) = if left[columns] == 1 { (&left, &right) } else { (&right, &left) };
    let rows: Shape = kept().filter(|&axis| by_columns[axis] == 1).map(|axis| space[axis]).collect();
    let lens = [rows.size(), space[columns], over.count(&space)];
    factors[0].dtype().is_float()
        && by_rows[columns] == 1
        && lens.iter().all(|&len| len > target.max_thin_axis)
        && space.size() >= target.min_tiled_product
}
