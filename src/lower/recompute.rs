//! Rematerialisation: computes a huge value again, where keeping it would mean storing it whole.
//!
//! It takes a graph of primitives, and gives one in which some nodes are duplicated. Take `q/sum(q)`, where `q` has an
//! element for each pair of points. No quotient can be computed before the sum has seen every row, so all of `q` would
//! have to be stored. With a second copy of the ops that make `q`, each of the two loops needs only one block of it at
//! a time.
//!
//! A value is *huge* if it is large, and far larger than what it is computed from. A *barrier* needs all rows of something
//! at once, so no band reaches across it: it is a reduction across the rows of a huge value, or a huge product, as of one
//! attention's queries and keys. A node's *round* is the number of barriers that it waits for.

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::ir::{Binary, Builder, Graph, Node, NodeId, Op, Translation, Value, Values};
use crate::options::{Math, Options};

/// For each product that is computed again, a node that it must wait for. If it ran sooner, it would be stored after all.
pub(crate) type Delays = FxHashMap<NodeId, NodeId>;

pub(super) fn recompute(graph: Graph, options: &Options) -> Result<(Graph, Delays)> {
    let mut facts = Vec::with_capacity(graph.nodes.len());
    graph.iter().for_each(|(id, _)| facts.push(Facts::of(&graph, id, &facts, options)));
    let of = |value: &Value| facts[value.node.index()];
    let round_of_operands = |node: &Node| node.args.iter().map(|arg| of(arg).round).max().unwrap_or(0);
    let crosses_barrier = |node: &Node, arg: &Value| of(arg).is_huge && of(arg).round < round_of_operands(node);
    if !graph.nodes.iter().any(|node| node.args.iter().any(|arg| crosses_barrier(node, arg))) {
        return Ok((graph, Delays::default()));
    }

    let (b, translation, (copies, delays)) = (Builder::new(), Translation::new(&graph), Default::default());
    let mut copier = Copier { graph: &graph, b: &b, facts: &facts, translation, copies, delays };
    for (id, node) in graph.iter() {
        let last_stored = node.args.iter().filter_map(|arg| of(arg).last_stored).max();
        let results = copier.copy(id, Reader { round: round_of_operands(node), last_stored });
        copier.translation.record(id, results);
    }
    let (outputs, delays) = (copier.translation.outputs(&graph), copier.delays);
    Ok((b.finish(outputs)?, delays))
}

#[derive(Clone, Copy)]
struct Facts {
    round: u32,
    /// If it can be computed again from far less, from what.
    recipe: Option<Recipe>,
    is_huge: bool,
    /// The last of the sums and products that it is or depends on, huge ones aside.
    last_stored: Option<NodeId>,
}

#[derive(Clone, Copy)]
struct Recipe {
    /// The size of the largest value that it starts from.
    basis: usize,
    /// The length of the longest chain of ops.
    depth: usize,
    has_product: bool,
}

impl Facts {
    fn of(graph: &Graph, id: NodeId, earlier: &[Self], options: &Options) -> Self {
        let (node, target, size) = (&graph[id], options.target, graph.shape(id.value()).size());
        let operands = || node.args.iter().map(|&arg| (arg, earlier[arg.node.index()]));
        let is_product = matches!(node.op, Op::Contract(_));

        let recipes = || operands().filter_map(|(_, facts)| facts.recipe);
        let basis = |(arg, facts): (Value, Self)| match facts.recipe {
            Some(recipe) => recipe.basis,
            // A mask that several matrices share is in memory anyway.
            None if graph[arg.node].args.is_empty() && graph.shape(arg).size() < size && recipes().count() > 0 => 0,
            None => graph.shape(arg).size(),
        };
        let recipe = Recipe {
            basis: operands().map(basis).max().unwrap_or(size),
            depth: recipes().map(|it| it.depth).max().unwrap_or(0) + 1,
            has_product: is_product || recipes().any(|it| it.has_product),
        };
        let is_worthwhile = recipe.basis <= size / target.min_recomputed_expansion
            && recipe.depth <= target.max_recomputed_depth
            && is_repeatable(node, options.math);
        let least = if recipe.has_product { target.min_recomputed_product } else { target.min_recomputed_elements };
        let is_huge = is_worthwhile && size >= least;

        let rounds = || operands().map(|(_, facts)| facts.round);
        let latest = rounds().max().unwrap_or(0);
        let round = match &node.op {
            Op::Reduce(_, over) if earlier[node.args[0].node.index()].is_huge => {
                let rows = graph.shape(node.args[0]).iter().position(|&len| len > 1);
                latest + u32::from(rows.is_some_and(|rows| over.axes.contains(&rows)))
            }
            // A band can feed it the rows of one operand, if the other is complete.
            _ if is_product && is_huge => latest.max(rounds().min().unwrap_or(0) + 1),
            _ => latest,
        };
        let is_stored = !is_huge && matches!(node.op, Op::Reduce(..) | Op::Contract(_));
        let last_stored =
            if is_stored { Some(id) } else { operands().filter_map(|(_, facts)| facts.last_stored).max() };
        Self { round, recipe: is_worthwhile.then_some(recipe), is_huge, last_stored }
    }
}

/// Whether a copy of a node has the same bits. An addition may be fused with a product into a multiply-add in one copy
/// and not in another, so none that may be fused is repeated.
fn is_repeatable(node: &Node, math: Math) -> bool {
    let is_sum = matches!(node.op, Op::Binary(Binary::Add | Binary::Sub));
    let is_alike = node.op.is_pointwise() || node.op.is_view() || matches!(node.op, Op::Contract(_));
    is_alike && !(is_sum && node.meta.is_algebra(math))
}

/// Copies a graph, with a further copy of a huge value for each later round that reads it.
struct Copier<'a> {
    graph: &'a Graph,
    b: &'a Builder,
    facts: &'a [Facts],
    translation: Translation,
    copies: FxHashMap<(NodeId, u32), Value>,
    delays: Delays,
}

/// What the node waits for that asks for a copy.
#[derive(Clone, Copy)]
struct Reader {
    round: u32,
    last_stored: Option<NodeId>,
}

impl Copier<'_> {
    fn copy(&mut self, id: NodeId, reader: Reader) -> Values {
        let args: Values = self.graph[id].args.iter().map(|&arg| self.operand(arg, reader)).collect();
        self.b.set_context(self.translation.meta(&self.graph[id].meta));
        self.b.copy(&self.graph[id], &args)
    }

    fn operand(&mut self, value: Value, reader: Reader) -> Value {
        let (facts, key) = (self.facts[value.node.index()], (value.node, reader.round));
        if !facts.is_huge || facts.round == reader.round {
            return self.translation.value(value);
        }
        if !self.copies.contains_key(&key) {
            let copy = self.copy(value.node, reader)[0];
            self.b.edit_meta(copy.node, |meta| meta.name = None);
            self.copies.insert(key, copy);
            if let (Op::Contract(_), Some(awaited)) = (&self.graph[value.node].op, reader.last_stored) {
                self.delays.insert(copy.node, self.translation.value(awaited.value()).node);
            }
        }
        self.copies[&key]
    }
}
