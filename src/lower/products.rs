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

use crate::data::{Dims, Shape};
use crate::error::Result;
use crate::ir::{Expr, Graph, Node, Op, Over, Reduction};
use crate::options::Options;
use crate::target::Target;

/// Makes each sum over a batch of products part of the product.
pub(super) fn fold_sums(graph: &Graph, options: &Options) -> Result<Option<Graph>> {
    let is_batched = |node: &Node| node.op == Op::Matmul && node.ty().shape.rank() > 2;
    if !graph.nodes.iter().any(is_batched) {
        return Ok(None);
    }
    let uses = graph.use_counts();
    let folded = graph.replacing(|id, new| {
        let node = &graph[id];
        let (Op::Reduce(Reduction::Sum, over), &[summed]) = (&node.op, &node.args[..]) else { return None };
        let product = Some(&graph[summed.node])
            .filter(|it| node.meta.is_algebra(options.math) && is_batched(it) && uses[summed.node.index()] == 1)?;
        let operands = [0, 1].map(|side| new(product.args[side]));
        Some(with_more_terms(operands, &over.axes, options.target)?.reshape(&node.ty().shape))
    });
    folded.map(Some)
}

/// Computes a product that is only read transposed the other way round, so that its reader walks along its rows.
pub(super) fn turn(graph: Graph, options: &Options) -> Result<Graph> {
    let uses = graph.use_counts();
    let turned = |node: &Node| {
        let Op::Transpose(permutation) = &node.op else { return None };
        let (mut source, matrix) = (node.args[0], graph.shape(node.args[0]).last_chunk::<2>()?);
        while matches!(graph[source.node].op, Op::Reshape(_)) && uses[source.node.index()] == 1 {
            source = graph[source.node].args[0];
        }
        let is_product = matches!(graph[source.node].op, Op::Contract(_)) && uses[source.node.index()] == 1;
        let reads_columns = permutation.last() == Some(&(permutation.len() - 2));
        (is_product && reads_columns && graph.shape(source).ends_with(matrix)).then_some(source)
    };
    if !graph.nodes.iter().any(|node| turned(node).is_some()) {
        return Ok(graph);
    }
    graph.replacing(|id, new| {
        let (node, product) = (&graph[id], new(turned(&graph[id])?));
        let ((Op::Contract(over), factors), Op::Transpose(permutation)) = (product.definition(), &node.op) else {
            return None;
        };
        let rank = factors[0].rank().max(factors[1].rank());
        let kept: Vec<_> = (0..rank).filter(|axis| !over.axes.contains(axis)).collect();
        let factors = [0, 1].map(|side| {
            let full = factors[side].reshape(&with_rank(&factors[side].shape(), rank));
            full.transpose(with_last_two_swapped(0..rank, &kept))
        });
        let (shape, all) = (graph.shape(node.args[0]), Vec::from_iter(0..permutation.len()));
        let lens = with_last_two_swapped(all.iter().copied(), &all).iter().map(|&axis| shape[axis]).collect();
        is_tiled(factors, &over, options.target).then(|| {
            let turned = product.builder.apply(Op::Contract(over), &factors).reshape(&lens);
            turned.transpose(with_last_two_swapped(permutation.iter().copied(), &all))
        })
    })
}

/// `axes`, with the last two of those `among` in each other's places.
fn with_last_two_swapped(axes: impl Iterator<Item = usize>, among: &[usize]) -> Dims {
    let &[a, b] = among.last_chunk().expect("a product has rows and columns");
    axes.map(|axis| if axis == a || axis == b { a + b - axis } else { axis }).collect()
}

fn with_rank(shape: &Shape, rank: usize) -> Shape {
    std::iter::repeat_n(1, rank - shape.rank()).chain(shape.iter().copied()).collect()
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
    let [left, right] = factors.map(|it| with_rank(&it.shape(), rank));
    let space: Shape = left.iter().zip(right.iter()).map(|(&a, &b)| if a == 1 { b } else { a }).collect();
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
