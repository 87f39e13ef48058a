//! Rematerialisation: computes a huge value again, where keeping it would mean storing it whole.
//!
//! It takes a graph of primitives, and gives one in which some nodes are duplicated. Take `q/sum(q)`, where `q` has an
//! element for each pair of points. No quotient can be computed before the sum has seen every row, so all of `q` would
//! have to be stored. With a second copy of the ops that make `q`, each of the two loops needs only one block of it at
//! a time.
//!
//! A reduction across the rows of a huge value is a *barrier*. A node's *round* is the number of barriers that it waits
//! for.

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::ir::{Binary, Builder, Graph, Node, NodeId, Op, Translation, Value, Values};
use crate::options::{Math, Options};

pub(super) fn recompute(graph: Graph, options: &Options) -> Result<Graph> {
    let target = options.target;
    let given =
        graph.iter().filter(|(_, node)| matches!(node.op, Op::Input(_) | Op::Constant(_))).map(|(id, _)| id.value());
    let largest = given.chain(graph.output_values()).map(|value| graph.shape(value).size()).max().unwrap_or(0);
    let least_huge = target.min_recomputed_elements.max(largest.saturating_mul(target.min_recomputed_expansion));
    let is_huge = |value: Value| graph.shape(value).size() >= least_huge;

    // For each node, its round; and if it may be recomputed, the length of the longest chain of ops that this takes.
    let (mut rounds, mut depths) = (Vec::<u32>::new(), Vec::<Option<usize>>::new());
    for (id, node) in graph.iter() {
        let is_barrier = match &node.op {
            Op::Reduce(_, over) if is_huge(node.args[0]) => {
                graph.shape(node.args[0]).iter().position(|&len| len > 1).is_some_and(|rows| over.axes.contains(&rows))
            }
            _ => false,
        };
        rounds.push(node.args.iter().map(|arg| rounds[arg.node.index()]).max().unwrap_or(0) + u32::from(is_barrier));
        let mut below = node.args.iter().filter(|&&arg| is_huge(arg)).map(|arg| depths[arg.node.index()]);
        let depth = below.try_fold(1, |depth, operand| Some(depth.max(operand? + 1)));
        let may_repeat = is_huge(id.value()) && is_repeatable(node, options.math);
        depths.push(depth.filter(|&depth| may_repeat && depth <= target.max_recomputed_depth));
    }
    let round_of_operands = |node: &Node| node.args.iter().map(|arg| rounds[arg.node.index()]).max().unwrap_or(0);
    let crosses_barrier = |node: &Node, arg: &Value| {
        depths[arg.node.index()].is_some() && rounds[arg.node.index()] < round_of_operands(node)
    };
    if !graph.nodes.iter().any(|node| node.args.iter().any(|arg| crosses_barrier(node, arg))) {
        return Ok(graph);
    }

    let (b, translation) = (Builder::new(), Translation::new(&graph));
    let mut copier =
        Copier { graph: &graph, b: &b, rounds: &rounds, depths: &depths, translation, copies: FxHashMap::default() };
    for (id, node) in graph.iter() {
        let results = copier.copy(id, round_of_operands(node));
        copier.translation.record(id, results);
    }
    let outputs = copier.translation.outputs(&graph);
    b.finish(outputs)
}

/// Whether a copy of a node has the same bits. An addition may be fused with a product into a multiply-add in one copy
/// and not in another, so none that may be fused is repeated.
fn is_repeatable(node: &Node, math: Math) -> bool {
    let is_sum = matches!(node.op, Op::Binary(Binary::Add | Binary::Sub));
    (node.op.is_pointwise() || node.op.is_view()) && !(is_sum && node.meta.is_algebra(math))
}

/// Copies a graph, with a further copy of a repeatable value for each later round that reads it.
struct Copier<'a> {
    graph: &'a Graph,
    b: &'a Builder,
    rounds: &'a [u32],
    depths: &'a [Option<usize>],
    translation: Translation,
    copies: FxHashMap<(NodeId, u32), Value>,
}

impl Copier<'_> {
    fn copy(&mut self, id: NodeId, round: u32) -> Values {
        let args: Values = self.graph[id].args.iter().map(|&arg| self.operand(arg, round)).collect();
        self.b.set_context(self.translation.meta(&self.graph[id].meta));
        self.b.copy(&self.graph[id], &args)
    }

    fn operand(&mut self, value: Value, round: u32) -> Value {
        if self.depths[value.node.index()].is_none() || self.rounds[value.node.index()] == round {
            return self.translation.value(value);
        }
        if !self.copies.contains_key(&(value.node, round)) {
            let copy = self.copy(value.node, round)[0];
            self.b.edit_meta(copy.node, |meta| meta.name = None);
            self.copies.insert((value.node, round), copy);
        }
        self.copies[&(value.node, round)]
    }
}
