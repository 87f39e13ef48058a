//! Folds batch axes, and sums over them, into matrix products.
//!
//! It takes any graph, and gives one with few large products in place of many small ones. With `x[B, T, K]` and
//! `g[B, T, H]`, and `X` and `G` for the same with `B·T` rows:
//!
//! ```text
//! x @ w                →   reshape(X @ w)
//! sum(xᵀ @ g, axis=0)  →   Xᵀ @ G
//! ```
//!
//! The second is the gradient of the first by `w`, which would otherwise be stored once for each example.

use smallvec::smallvec;

use crate::data::{Dims, Shape};
use crate::error::Result;
use crate::ir::{Builder, Expr, Graph, Node, Op, Reduction, Translation, product_lens};
use crate::options::Options;

pub(super) fn fold(graph: &Graph, options: &Options) -> Result<Option<Graph>> {
    let is_batched = |node: &Node| node.op == Op::Matmul && node.ty().shape.rank() > 2;
    if !graph.nodes.iter().any(is_batched) {
        return Ok(None);
    }
    let (b, mut translation, uses) = (Builder::sharing(), Translation::new(graph), graph.use_counts());
    for (id, node) in graph.iter() {
        b.set_context(translation.meta(&node.meta));
        let operands = |product: &Node| [0, 1].map(|side| b.expr(translation.value(product.args[side])));
        let folded = match &node.op {
            Op::Matmul => {
                // The library reads a strided operand where it lies, and stacking its rows would copy it.
                let ([left, right], source) = (operands(node), &graph[node.args[0].node].op);
                let is_strided = source.is_view() && !matches!(source, Op::Reshape(_));
                with_more_rows([left, right]).filter(|_| !is_strided || !is_for_the_library(left, right, options))
            }
            Op::Reduce(Reduction::Sum, over) if node.meta.is_algebra(options.math) => {
                let summed = node.args[0].node;
                let is_only_summed = is_batched(&graph[summed]) && uses[summed.index()] == 1;
                is_only_summed.then(|| with_longer_sums(operands(&graph[summed]), &over.axes)).flatten()
            }
            _ => None,
        };
        let results = match folded.filter(|&[left, right]| is_for_the_library(left, right, options)) {
            Some([left, right]) => smallvec![left.matmul(right).reshape(&node.ty().shape).value],
            None => b.copy(node, &translation.values(&node.args)),
        };
        translation.record(id, results);
    }
    Ok(Some(b.finish(translation.outputs(graph))?.pruned(true)))
}

/// Whether a product is large, of floats, and of two matrices. Any other becomes a multiplication and a sum.
pub(super) fn is_for_the_library(left: Expr<'_>, right: Expr<'_>, options: &Options) -> bool {
    let lens = product_lens(&left.shape(), &right.shape());
    let multiplications = lens.into_iter().fold(1, usize::saturating_mul);
    // The library picks the widest instructions that the machine has, which baseline code must not use.
    let has_library = left.dtype().is_float() && !options.is_baseline;
    let is_thin = lens.iter().any(|&len| len <= options.target.max_thin_axis);
    has_library && !is_thin && multiplications >= options.target.min_library_product
}

/// The operands with the innermost batch axes, along which `right` is the same, as further rows of `left`.
fn with_more_rows([left, right]: [Expr<'_>; 2]) -> Option<[Expr<'_>; 2]> {
    let [left, right] = at_one_rank([left, right])?;
    let (shape, rows) = (right.shape(), left.rank() - 2);
    let shared = shape[..rows].iter().rposition(|&len| len != 1).map_or(0, |axis| axis + 1);
    let folded: Dims = (shared..rows).collect();
    (!folded.is_empty()).then(|| [left, right].map(|it| stacked(it, &folded)))
}

/// The operands with the batch axes that are `summed` as further terms of the product's own sum.
fn with_longer_sums<'b>([left, right]: [Expr<'b>; 2], summed: &[usize]) -> Option<[Expr<'b>; 2]> {
    let [left, right] = at_one_rank([left, right])?;
    let is_paired = |&axis: &usize| axis < left.rank() - 2 && left.shape()[axis] == right.shape()[axis];
    summed.iter().all(is_paired).then(|| [stacked(transposed(left), summed).matrix_transpose(), stacked(right, summed)])
}

/// Two stacks of matrices with as many axes each; `None` if either is a vector.
fn at_one_rank(operands: [Expr<'_>; 2]) -> Option<[Expr<'_>; 2]> {
    let rank = operands[0].rank().max(operands[1].rank());
    let padded = |shape: Shape| std::iter::repeat_n(1, rank - shape.rank()).chain(shape.iter().copied()).collect();
    operands.iter().all(|it| it.rank() >= 2).then(|| operands.map(|it| it.reshape(&padded(it.shape()))))
}

/// The matrices along some batch `axes`, one below the other.
fn stacked<'b>(matrices: Expr<'b>, axes: &[usize]) -> Expr<'b> {
    let (shape, rows) = (matrices.shape(), matrices.rank() - 2);
    let (kept, folded): (Dims, Dims) = (0..rows).partition(|axis| !axes.contains(axis));
    let height = folded.iter().map(|&axis| shape[axis]).product::<usize>() * shape[rows];
    let lens = kept.iter().map(|&axis| shape[axis]).chain([height, shape[rows + 1]]).collect();
    matrices.transpose(kept.into_iter().chain(folded).chain([rows, rows + 1]).collect()).reshape(&lens)
}

/// A transpose that undoes an earlier one, so that the rows are stacked where they lie.
fn transposed(matrices: Expr<'_>) -> Expr<'_> {
    let (Op::Transpose(mut order), source) = matrices.definition() else { return matrices.matrix_transpose() };
    order.swap(matrices.rank() - 2, matrices.rank() - 1);
    source[0].transpose(order)
}
