//! Puts a graph of entries in the order in which one would write it.
//!
//! Splitting goes tensor by tensor, so the ops of one entry's formula lie far apart, and a region would have a piece of many
//! formulas. Here each op that has one reader and no name moves down to that reader.

use crate::error::Result;
use crate::ir::{Builder, Graph, NodeId, Op, Translation};

/// For each node, whether it ends a line: it has a name, is a result or an entry of one, or is read more than once.
pub(super) fn line_ends(graph: &Graph, uses: &[u32]) -> Vec<bool> {
    let is_end = |id: NodeId| uses[id.index()] != 1 || graph[id].meta.name.is_some() || graph[id].args.is_empty();
    let mut ends: Vec<_> = graph.ids().map(is_end).collect();
    let stacked = graph.nodes.iter().filter(|node| matches!(node.op, Op::Stack(_))).flat_map(|node| &node.args);
    stacked.copied().chain(graph.output_values()).for_each(|value| ends[value.node.index()] = true);
    ends
}

pub(super) fn line_by_line(graph: &Graph) -> Result<Graph> {
    let (ends, b, mut translation) = (line_ends(graph, &graph.use_counts()), Builder::new(), Translation::new(graph));
    for end in graph.ids().filter(|id| ends[id.index()]) {
        let (mut line, mut stack) = (Vec::new(), vec![end]);
        while let Some(id) = stack.pop() {
            line.push(id);
            stack.extend(graph[id].args.iter().map(|arg| arg.node).filter(|arg| !ends[arg.index()]));
        }
        for id in line.into_iter().rev() {
            b.set_context(translation.meta(&graph[id].meta));
            let results = b.copy(&graph[id], &translation.values(&graph[id].args));
            translation.record(id, results);
        }
    }
    b.finish(translation.outputs(graph))
}
