//! Moves a reshape that merges axes past the elementwise ops that read it.
//!
//! It takes a graph of primitives. The operand of such a reshape has to be stored, since finding an element would take a
//! division. The opposite reshape is only index arithmetic, so the other operands take that instead:
//!
//! ```text
//! reshape(broadcast(g), [2*n, c]) * x      →      reshape(broadcast(g) * reshape(x, [n, 2, c]), [2*n, c])
//! ```

use smallvec::smallvec;

use crate::data::Shape;
use crate::error::Result;
use crate::ir::{Builder, Expr, Graph, Node, Op};
use crate::options::Options;
use crate::target::Target;

pub(super) fn sink(graph: Graph, options: &Options) -> Result<Graph> {
    if !graph.nodes.iter().any(|node| is_costly_merge(&graph, node, options.target)) {
        return Ok(graph);
    }
    let sunk = graph.translate(Builder::sharing(), |b, node, args| {
        let (shape, operands) = (&node.ty().shape, b.exprs(args));
        let is_merged = |x: &&Expr<'_>| {
            x.shape() == *shape && is_costly_merge(&b.graph(), &b.graph()[x.value.node], options.target)
        };
        let Some(merged) = operands.iter().find(is_merged).filter(|_| node.op.is_pointwise()) else {
            return b.copy(node, args);
        };
        let finer = merged.definition().1[0].shape();
        let split = |x: Expr<'_>| match x.definition() {
            _ if x.rank() == 0 => x.value,
            (Op::Reshape(_), inner) if x.shape() == *shape && inner[0].shape() == finer => inner[0].value,
            _ => x.broadcast_to(shape).reshape(&finer).value,
        };
        let result = b.add(node.op.clone(), &Vec::from_iter(operands.iter().copied().map(split)))[0];
        smallvec![b.expr(result).reshape(shape).value]
    });
    Ok(sunk?.pruned(true))
}

/// Whether a node merges the axes of a value that need not be stored otherwise, and whose rows are long enough for vectors.
fn is_costly_merge(graph: &Graph, node: &Node, target: &Target) -> bool {
    let Op::Reshape(merged) = &node.op else { return false };
    let (operand, finer) = (&graph[node.args[0].node], graph.shape(node.args[0]).squeezed());
    let is_computed = operand.op.is_pointwise() || matches!(operand.op, Op::Broadcast(_));
    // Each axis must be a run of the operand's, so each of its strides is one of those.
    let is_merge = merged.squeezed().strides().iter().all(|stride| finer.strides().contains(stride));
    let is_long = |shape: &Shape| shape.size() >= target.min_band_elements && shape.last() >= Some(&target.narrow_row);
    is_computed && is_merge && merged.squeezed() != finer && is_long(&finer)
}
