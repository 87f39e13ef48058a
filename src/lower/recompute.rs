//! Values that are much larger than the inputs, such as those of all pairs, are not kept across a reduction over all of
//! their rows. Those that are needed after it are computed again, so that each pass still runs in blocks.

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::ir::{Binary, Builder, Graph, Node, NodeId, Op, Translation, Value, Values};
use crate::options::Math;
use crate::target::threshold;

/// A value is too large to keep if it has this many elements, and this many times those of any input or output.
const MIN_ELEMENTS: usize = threshold(1 << 18, 64);
const MIN_EXPANSION: usize = threshold(8, 2);
/// The longest chain of ops that is repeated.
const MAX_DEPTH: usize = 64;

pub(super) fn recompute(graph: Graph, math: Math) -> Result<Graph> {
    let ends =
        graph.iter().filter(|(_, node)| matches!(node.op, Op::Input(_) | Op::Constant(_))).map(|(id, _)| id.value());
    let largest = ends.chain(graph.output_values()).map(|value| graph.shape(value).size()).max().unwrap_or(0);
    let is_huge = |value: Value| graph.shape(value).size() >= MIN_ELEMENTS.max(largest.saturating_mul(MIN_EXPANSION));

    // For each node, how many such reductions it waits for; and the chain that repeating it would take, if it can be.
    let (mut rounds, mut depths) = (Vec::<u32>::new(), Vec::<Option<usize>>::new());
    for (id, node) in graph.iter() {
        let ends_round = match &node.op {
            Op::Reduce(_, over) if is_huge(node.args[0]) => {
                graph.shape(node.args[0]).iter().position(|&len| len > 1).is_some_and(|rows| over.axes.contains(&rows))
            }
            _ => false,
        };
        rounds.push(node.args.iter().map(|arg| rounds[arg.node.index()]).max().unwrap_or(0) + u32::from(ends_round));
        let below = node.args.iter().filter(|&&arg| is_huge(arg)).map(|arg| depths[arg.node.index()]);
        let deepest = below.collect::<Option<Vec<_>>>().map(|depths| depths.into_iter().max().unwrap_or(0));
        depths.push(
            deepest
                .filter(|&depth| is_huge(id.value()) && is_repeatable(node, math) && depth < MAX_DEPTH)
                .map(|it| it + 1),
        );
    }
    let round_of_operands = |node: &Node| node.args.iter().map(|arg| rounds[arg.node.index()]).max().unwrap_or(0);
    let crosses = |node: &Node, arg: &Value| {
        depths[arg.node.index()].is_some() && rounds[arg.node.index()] < round_of_operands(node)
    };
    if !graph.nodes.iter().any(|node| node.args.iter().any(|arg| crosses(node, arg))) {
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

/// A sum that may be contracted would get other bits where its product has other readers.
fn is_repeatable(node: &Node, math: Math) -> bool {
    let is_sum = matches!(node.op, Op::Binary(Binary::Add | Binary::Sub));
    (node.op.is_pointwise() || node.op.is_view()) && !(is_sum && node.meta.is_algebra(math))
}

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
            self.copies.insert((value.node, round), copy);
        }
        self.copies[&(value.node, round)]
    }
}
