//! Makes a scatter into a large table cost one pass over that table.
//!
//! The gradient of a table that is gathered from is a sum of scatters and of dense terms, and each scatter would be a copy
//! of the table. [`merge`] makes them one:
//!
//! ```text
//! scatter_add(0, i, u) + d + scatter_add(0, j, v)   →   scatter_add(d, concat([i, j]), concat([u, v]))
//! ```

use crate::data::{DType, Scalar, Type};
use crate::error::Result;
use crate::ir::{Binary, Cut, Expr, Graph, Node, NodeId, Op, Value};
use crate::kernel::NARROW_TERMS;
use crate::options::Options;

pub(super) fn merge(graph: &Graph, options: &Options) -> Result<Option<Graph>> {
    if !graph.nodes.iter().any(|node| is_sparse_scatter(graph, node)) {
        return Ok(None);
    }
    let sums = Sums::new(graph, options);
    let merged = graph.replacing(|id, new| {
        let has_inner = terms(graph, &graph[id]).iter().any(|term| sums.is_inner[term.node.index()]);
        (has_inner && !sums.is_inner[id.index()]).then(|| sums.merged(id, new))
    });
    merged.map(Some)
}

/// All updates may go to one element, so a long scatter of `f32` adds in `f64`, as a long sum does. Where they are few
/// beside the table, only they are widened: those with one index are added up first.
pub(super) fn widen(graph: Graph, options: &Options) -> Result<Graph> {
    let long_axis = |node: &Node| match node.op {
        Op::ScatterAdd(axis) if node.ty().dtype == DType::F32 && graph.shape(node.args[1]).size() > NARROW_TERMS => {
            Some(axis)
        }
        _ => None,
    };
    if !graph.nodes.iter().any(|node| long_axis(node).is_some()) {
        return Ok(graph);
    }
    graph.replacing(|id, new| {
        let (axis, shape) = (long_axis(&graph[id])?, &graph[id].ty().shape);
        let [table, indices, updates] = [0, 1, 2].map(|position| new(graph[id].args[position]));
        let (count, updates) = (indices.shape().size(), updates.cast(DType::F64));
        let totals = Type::new(DType::F64, shape.splice(axis, &[count]));
        let sorting = options.target.sort_cost.saturating_mul(count).saturating_add(options.target.sort_setup_cost);
        if totals.shape.size().saturating_mul(2).saturating_add(sorting) > shape.size() {
            return Some(scatter(table.cast(DType::F64), indices, updates, axis).cast(DType::F32));
        }
        let flat = indices.reshape(&[count].into());
        // Adding -0 changes nothing, not even the sign of a zero.
        let nothing = table.builder.fill(Scalar::F64(-0.0), &totals.shape);
        let totals = scatter(nothing, first_equal(flat).reshape(&indices.shape()), updates, axis);
        Some(scatter(table, flat, totals.cast(DType::F32), axis))
    })
}

/// For each element of a vector, the position of the first that equals it.
fn first_equal(keys: Expr<'_>) -> Expr<'_> {
    let (b, len, order) = (keys.builder, keys.shape()[0], keys.argsort(0));
    let (sorted, zeros) = (b.apply(Op::Gather(0), &[keys, order]), b.zeros(&order.ty()));
    let [earlier, later] = [0, 1].map(|start| sorted.slice_axis(0, Cut::span(start, len - 1)));
    let starts_run = b.apply(Op::Concat(0), &[b.fill(Scalar::Bool(true), &[1].into()), earlier.ne(later)]);
    let run = starts_run.select(order.number(1.0), 0.0).apply(Op::Cumsum(0)) - 1.0;
    let first_of_run = scatter(zeros, run, starts_run.select(order, 0.0), 0);
    scatter(zeros, order, b.apply(Op::Gather(0), &[first_of_run, run]), 0)
}

fn scatter<'b>(table: Expr<'b>, indices: Expr<'b>, updates: Expr<'b>, axis: usize) -> Expr<'b> {
    table.builder.apply(Op::ScatterAdd(axis), &[table, indices, updates])
}

/// The trees of additions and scatters that the math mode lets us regroup.
struct Sums<'g> {
    graph: &'g Graph,
    /// For each node, whether it has scatters and is only a term of a larger tree.
    is_inner: Vec<bool>,
}

impl<'g> Sums<'g> {
    fn new(graph: &'g Graph, options: &Options) -> Self {
        let uses = graph.use_counts();
        let (mut has_scatter, mut is_inner) = (vec![false; uses.len()], vec![false; uses.len()]);
        for (id, node) in graph.iter().filter(|(id, node)| uses[id.index()] > 0 && node.meta.is_algebra(options.math)) {
            has_scatter[id.index()] = is_sparse_scatter(graph, node);
            for term in
                terms(graph, node).iter().filter(|&&term| graph.ty(term) == node.ty()).map(|term| term.node.index())
            {
                if has_scatter[term] && uses[term] == 1 {
                    is_inner[term] = true;
                    has_scatter[id.index()] = true;
                }
            }
        }
        Self { graph, is_inner }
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
            let (axis, indices, updates) = alike[0];
            if alike.len() == 1 {
                return scatter(table, indices, updates, axis);
            }
            let flat = |&(_, indices, updates): &(usize, Expr<'b>, Expr<'b>)| {
                let (shape, count) = (indices.shape(), [indices.shape().size()]);
                let updates = updates.broadcast_to(&ty.shape.splice(axis, &shape));
                (indices.cast(DType::I64).reshape(&count.into()), updates.reshape(&ty.shape.splice(axis, &count)))
            };
            let (indices, updates): (Vec<_>, Vec<_>) = alike.iter().map(flat).unzip();
            scatter(table, b.apply(Op::Concat(0), &indices), b.apply(Op::Concat(axis), &updates), axis)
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
