//! Shares one reciprocal among the divisions by a square root and by its radicand.
//!
//! It takes a graph of primitives, and gives one with fewer divisions where that costs less:
//!
//! ```text
//! r = sqrt(u)                  r = sqrt(u); s = 1/r
//! x/r, y/r, z/u/r      →       x*s, y*s, z*s*s*s
//! ```
//!
//! Only divisions that the math mode gives up to algebra change, and no finite result may be lost. That is why the
//! divisor must be a root. The reciprocal of any other number can overflow where the quotient does not, but a root has
//! only half the range of exponents. The factors are applied one at a time, so each product lies between the dividend
//! and the quotient.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::error::Result;
use crate::ir::{Binary, Graph, Node, NodeId, Op, Unary, Value};
use crate::options::Options;

/// A division by a power of a root: 1 for the root itself, and 2 for its radicand.
#[derive(Clone, Copy)]
struct Division {
    root: NodeId,
    power: usize,
}

pub(super) fn share(graph: Graph, options: &Options) -> Result<Graph> {
    let divisions = profitable(&graph, divisions(&graph, options), options.target.division_cost);
    if divisions.is_empty() {
        return Ok(graph);
    }
    graph.replacing(|id, new| {
        let (node, &Division { root, power }) = (&graph[id], divisions.get(&id)?);
        // The root may come later in the graph. The builder then merges it with this one.
        let reciprocal = 1.0 / new(graph[root].args[0]).sqrt();
        let first = if is_reciprocal(&graph, node) { reciprocal } else { new(node.args[0]) * reciprocal };
        Some((1..power).fold(first, |product, _| product * reciprocal))
    })
}

/// The divisions that may become products with the reciprocal of a root. A root's own reciprocal is one, whoever wrote
/// it.
fn divisions(graph: &Graph, options: &Options) -> FxHashMap<NodeId, Division> {
    let is_root = |node: &Node| node.op == Op::Unary(Unary::Sqrt);
    let roots: FxHashMap<Value, NodeId> =
        graph.iter().filter(|(_, node)| is_root(node)).map(|(id, node)| (node.args[0], id)).collect();
    if roots.is_empty() {
        return FxHashMap::default();
    }
    let products = Products::new(graph, options.target.max_product_depth);
    let division = |id: NodeId, node: &Node| {
        let (divisor, is_algebra) = (node.args[1], node.meta.is_algebra(options.math));
        if is_root(&graph[divisor.node]) {
            return (is_algebra || is_reciprocal(graph, node)).then_some(Division { root: divisor.node, power: 1 });
        }
        // Where the radicand is negative, `x/u` is a number and `x*s*s` is NaN. That must make no difference.
        let root = *roots.get(&divisor)?;
        (is_algebra && products.always_meets(id, root, products.max_depth)).then_some(Division { root, power: 2 })
    };
    let quotients = graph.iter().filter(|(_, node)| node.op == Op::Binary(Binary::Div));
    quotients.filter_map(|(id, node)| Some((id, division(id, node)?))).collect()
}

/// Keeps the divisions of each root for which one reciprocal and the products cost less than they do.
fn profitable(
    graph: &Graph,
    mut divisions: FxHashMap<NodeId, Division>,
    division_cost: usize,
) -> FxHashMap<NodeId, Division> {
    let (elements, inlined) = (|id: NodeId| graph[id].ty().shape.size() as i128, inlined_elements(graph));
    let saving = |id: NodeId, division: &Division| {
        let multiplications = division.power - usize::from(is_reciprocal(graph, &graph[id]));
        elements(id) * division_cost as i128 - inlined[id.index()] as i128 * multiplications as i128
    };
    divisions.retain(|&id, division| saving(id, division) > 0);
    let mut savings = FxHashMap::<NodeId, i128>::default();
    for (&id, division) in &divisions {
        let reciprocal_cost = elements(division.root) * division_cost as i128;
        *savings.entry(division.root).or_insert(-reciprocal_cost) += saving(id, division);
    }
    divisions.retain(|_, division| savings[&division.root] > 0);
    divisions
}

/// For each node, the most elements that it may be computed for if it is cheap. A quotient is computed once, but a
/// product is inlined into its readers, and so is repeated wherever it is broadcast.
fn inlined_elements(graph: &Graph) -> Vec<usize> {
    let mut elements: Vec<_> = graph.nodes.iter().map(|node| node.ty().shape.size()).collect();
    for (id, node) in graph.iter().rev().filter(|(_, node)| node.op.is_pointwise() || node.op.is_view()) {
        for arg in &node.args {
            elements[arg.node.index()] = elements[arg.node.index()].max(elements[id.index()]);
        }
    }
    elements
}

fn is_reciprocal(graph: &Graph, division: &Node) -> bool {
    graph.literal(division.args[0]).is_some_and(|dividend| dividend.is(1.0))
}

/// Follows values through products, quotients and negations, all of which hand on a NaN.
struct Products<'g> {
    graph: &'g Graph,
    readers: Vec<SmallVec<[NodeId; 2]>>,
    outputs: FxHashSet<NodeId>,
    max_depth: usize,
}

impl<'g> Products<'g> {
    fn new(graph: &'g Graph, max_depth: usize) -> Self {
        let mut readers = vec![SmallVec::new(); graph.nodes.len()];
        for (id, node) in graph.iter() {
            node.args.iter().for_each(|arg| readers[arg.node.index()].push(id));
        }
        Self { graph, readers, outputs: graph.output_values().map(|value| value.node).collect(), max_depth }
    }

    /// Whether `id` has `root` among its factors or divisors, or is read only by products that do.
    fn always_meets(&self, id: NodeId, root: NodeId, depth: usize) -> bool {
        let meets = |&reader: &NodeId| self.is_product(reader) && self.always_meets(reader, root, depth - 1);
        self.has_factor(id, root, self.max_depth)
            || depth > 0 && !self.outputs.contains(&id) && self.readers[id.index()].iter().all(meets)
    }

    fn has_factor(&self, id: NodeId, root: NodeId, depth: usize) -> bool {
        let has_factor = |arg: &Value| self.has_factor(arg.node, root, depth - 1);
        id == root || depth > 0 && self.is_product(id) && self.graph[id].args.iter().any(has_factor)
    }

    fn is_product(&self, id: NodeId) -> bool {
        matches!(self.graph[id].op, Op::Binary(Binary::Mul | Binary::Div) | Op::Unary(Unary::Neg))
    }
}
