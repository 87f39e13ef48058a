//! Makes the scatters of one sum into one scatter.
//!
//! It takes any graph. The gradient of a table that is gathered from many times is such a sum, and each of its terms
//! would be a dense copy of the table:
//!
//! ```text
//! scatter_add(0, i, u) + d + scatter_add(0, j, v)   →   scatter_add(d, concat([i, j]), concat([u, v]))
//! ```

use smallvec::smallvec;

use crate::data::DType;
use crate::error::Result;
use crate::ir::{Binary, Builder, Expr, Graph, Node, NodeId, Op, Translation, Value};
use crate::options::Options;

pub(super) fn merge(graph: &Graph, options: &Options) -> Result<Option<Graph>> {
    if graph.nodes.iter().filter(|node| matches!(node.op, Op::ScatterAdd(_))).count() < 2 {
        return Ok(None);
    }
    let sums = Sums::new(graph, options);
    let (b, mut translation) = (Builder::sharing(), Translation::new(graph));
    for (id, node) in graph.iter() {
        b.set_context(translation.meta(&node.meta));
        let results = match sums.scatters[id.index()] > 1 && !sums.is_inner[id.index()] {
            true => smallvec![sums.merged(id, |value| b.expr(translation.value(value))).value],
            false => b.copy(node, &translation.values(&node.args)),
        };
        translation.record(id, results);
    }
    Ok(Some(b.finish(translation.outputs(graph))?.pruned(true)))
}

/// The trees of additions and scatters that the math mode lets us regroup.
struct Sums<'g> {
    graph: &'g Graph,
    /// For each node, the scatters in the tree below it.
    scatters: Vec<usize>,
    /// For each node, whether it has scatters and is only a term of a larger tree.
    is_inner: Vec<bool>,
}

impl<'g> Sums<'g> {
    fn new(graph: &'g Graph, options: &Options) -> Self {
        let uses = graph.use_counts();
        let (mut scatters, mut is_inner) = (vec![0; uses.len()], vec![false; uses.len()]);
        for (id, node) in graph.iter().filter(|(id, node)| uses[id.index()] > 0 && node.meta.is_algebra(options.math)) {
            scatters[id.index()] = usize::from(is_sparse_scatter(graph, node));
            for term in
                terms(graph, node).iter().filter(|&&term| graph.ty(term) == node.ty()).map(|term| term.node.index())
            {
                if scatters[term] > 0 && uses[term] == 1 {
                    is_inner[term] = true;
                    scatters[id.index()] += scatters[term];
                }
            }
        }
        Self { graph, scatters, is_inner }
    }

    /// The tree below `root`, as the sum of its dense terms with one scatter into that for each axis.
    fn merged<'b>(&self, root: NodeId, translated: impl Fn(Value) -> Expr<'b>) -> Expr<'b> {
        let (mut dense, mut scatters, mut stack) = (Vec::new(), Vec::new(), vec![root]);
        while let Some(id) = stack.pop() {
            let node = &self.graph[id];
            if let Op::ScatterAdd(axis) = node.op {
                scatters.push((axis, translated(node.args[1]), translated(node.args[2])));
            }
            for &term in terms(self.graph, node) {
                if self.is_inner[term.node.index()] {
                    stack.push(term.node);
                } else if !self.graph.splat(term).is_some_and(|number| number.is(0.0)) {
                    dense.push(translated(term));
                }
            }
        }
        let (ty, b) = (self.graph[root].ty(), scatters[0].1.builder);
        let start =
            dense.into_iter().reduce(|sum, term| sum + term).map_or(b.zeros(ty), |it| it.broadcast_to(&ty.shape));
        scatters.sort_by_key(|&(axis, ..)| axis);
        scatters.chunk_by(|a, b| a.0 == b.0).fold(start, |table, alike| {
            let axis = alike[0].0;
            let flat = |&(_, indices, updates): &(usize, Expr<'b>, Expr<'b>)| {
                let (shape, count) = (indices.shape(), [indices.shape().size()]);
                let updates = updates.broadcast_to(&ty.shape.splice(axis, &shape));
                (indices.cast(DType::I64).reshape(&count.into()), updates.reshape(&ty.shape.splice(axis, &count)))
            };
            let (indices, updates): (Vec<_>, Vec<_>) = alike.iter().map(flat).unzip();
            let joined = [table, b.apply(Op::Concat(0), &indices), b.apply(Op::Concat(axis), &updates)];
            b.apply(Op::ScatterAdd(axis), &joined)
        })
    }
}

/// Whether a node scatters fewer slices than its table has. Of any other, the updates cost more to copy than the table.
fn is_sparse_scatter(graph: &Graph, node: &Node) -> bool {
    matches!(node.op, Op::ScatterAdd(axis) if graph.shape(node.args[1]).size() < node.ty().shape[axis])
}

/// The operands that a node adds to its result as they are.
fn terms<'g>(graph: &Graph, node: &'g Node) -> &'g [Value] {
    match node.op {
        Op::Binary(Binary::Add) => &node.args,
        _ if is_sparse_scatter(graph, node) => &node.args[..1],
        _ => &[],
    }
}
