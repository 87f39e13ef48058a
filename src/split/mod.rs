//! Splits tensors along short axes, so that shape ops vanish and what is left is arithmetic on *parts*.
//!
//! It takes a graph, and gives one with the same inputs and outputs. A tensor whose axes are all split becomes its
//! entries. One with a long axis, such as a batch, becomes a vector for each entry:
//!
//! ```text
//! cross(a, b)[0]    →    a[1]*b[2] - a[2]*b[1]
//! sum(x*y, 1)       →    x[:, 0]*y[:, 0] + x[:, 1]*y[:, 1] + x[:, 2]*y[:, 2]
//! ```
//!
//! [`axes`] says which axes go together, [`choice`] which of them are worth splitting, and [`parts`] does it. An op that
//! cannot be computed part by part, such as a matrix product, first gives way to its [`definition`].

pub(crate) mod axes;
mod choice;
mod definition;
mod linalg;
mod parts;

use std::ops::Range;

use rustc_hash::FxHashSet;

use self::axes::Chosen;
pub(crate) use self::choice::MAX_LEN;
pub(crate) use self::parts::along;
use crate::error::{Result, ensure};
use crate::ir::{Builder, Graph, NodeId, Op, Output, Translation, Unary};
use crate::options::{Goal, Math};

/// The most entries that [`entirely`] makes of a graph.
const MAX_ENTRIES: usize = 1 << 20;

/// The graph with the tensors split that it takes apart or puts together, where that pays. It is `None` if none does.
pub(crate) fn where_it_pays(graph: &Graph, goal: Goal) -> Result<Option<Graph>> {
    let is_asking = |id: NodeId| choice::asks_for_entries(graph, id, goal);
    if !graph.iter().any(|(id, _)| is_asking(id)) {
        return Ok(None);
    }
    // A definition is tried first, and kept only if some of it is split: whole, the op itself is faster and shorter.
    let trial = Defined::new(graph, goal, |id| definition::is_small(graph, id))?;
    let mut chosen = trial.choice(is_asking);
    let is_touched = |nodes: &Range<usize>| {
        let mut nodes = trial.graph.nodes[nodes.clone()].iter().zip(nodes.clone().map(NodeId::new));
        nodes.any(|(node, id)| node.args.iter().chain([&id.value()]).any(|value| chosen.contains_key(value)))
    };
    let kept: FxHashSet<_> = trial.definitions.iter().filter(|it| is_touched(&trial.nodes[it.index()])).collect();
    let defined = if kept.len() == trial.definitions.len() {
        trial
    } else {
        let defined = Defined::new(graph, goal, |id| kept.contains(&id))?;
        chosen = defined.choice(is_asking);
        defined
    };
    (!chosen.is_empty()).then(|| along(&defined.graph, &chosen)).transpose()
}

/// The graph with the ops that are small enough replaced by their definitions, which can be split.
pub(crate) fn small_ops_defined(graph: &Graph) -> Result<Graph> {
    Ok(Defined::new(graph, Goal::Speed(Math::Strict), |id| definition::is_small(graph, id))?.graph)
}

/// The graph with every tensor split into its entries, but for the operands and results of ops that have no definition.
pub(crate) fn entirely(graph: &Graph, goal: Goal) -> Result<Graph> {
    let check = |graph: &Graph| {
        let computed = graph.nodes.iter().filter(|node| !node.args.is_empty()).map(|node| node.ty().shape.size());
        let returned = graph.output_values().map(|value| graph.shape(value).size());
        let entries = computed.chain(returned).fold(0, usize::saturating_add);
        ensure!(
            entries <= MAX_ENTRIES,
            Limit,
            "this has {entries} entries in all, and at most {MAX_ENTRIES} are written out"
        );
        Ok(())
    };
    check(graph)?;
    // An output may be an input, or the result of an op that is not split. An alias of it is.
    let b = Builder::extending(Defined::new(graph, goal, |_| true)?.graph);
    let outputs = b.graph().outputs.clone();
    let alias = |output: Output| Output { value: b.add(Op::Unary(Unary::Identity), &[output.value])[0], ..output };
    let outputs = outputs.into_iter().map(alias).collect();
    let graph = b.finish(outputs)?;
    check(&graph)?;
    let all_axes =
        |value| (value, (0..graph.shape(value).rank()).filter(|&axis| graph.shape(value)[axis] > 0).collect());
    along(&graph, &graph.iter().flat_map(|(id, _)| graph.results(id)).map(all_axes).collect())
}

/// A graph in which some ops of another have given way to their definitions.
struct Defined {
    graph: Graph,
    /// Those ops, in the other graph.
    definitions: Vec<NodeId>,
    /// For each node of the other graph, the nodes that it has become.
    nodes: Vec<Range<usize>>,
}

impl Defined {
    fn new(source: &Graph, goal: Goal, is_due: impl Fn(NodeId) -> bool) -> Result<Self> {
        let (b, mut translation) = (Builder::new(), Translation::new(source));
        let (mut definitions, mut nodes) = (Vec::new(), Vec::new());
        for (id, node) in source.iter() {
            b.set_context(translation.meta(&node.meta));
            let (start, args) = (b.next_id(), translation.values(&node.args));
            let is_due = !node.op.is_pointwise() && !matches!(node.op, Op::Input(_)) && is_due(id);
            let results = match is_due.then(|| definition::of(&b, &node.op, &args, goal)).flatten() {
                Some(result) => {
                    definitions.push(id);
                    b.inherit_name(result.value, &node.meta);
                    smallvec::smallvec![result.value]
                }
                None => b.copy(node, &args),
            };
            translation.record(id, results);
            nodes.push(start.index()..b.next_id().index());
        }
        Ok(Self { graph: b.finish(translation.outputs(source))?, definitions, nodes })
    }

    /// The slices in a definition ask for nothing: only the op that it defines can.
    fn choice(&self, is_asking: impl Fn(NodeId) -> bool) -> Chosen {
        let asking = self.nodes.iter().enumerate().filter(|&(index, _)| is_asking(NodeId::new(index)));
        choice::choose(&self.graph, asking.flat_map(|(_, nodes)| nodes.clone()).map(NodeId::new), &self.nodes)
    }
}
