//! Graphs for Graphviz, with scopes as nested clusters. In a crowded scope, all the ops that go by one name are one box.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::list;
use crate::ir::{NodeId, Operations, Stems, Value};

/// The boxes directly in a scope, and the scopes inside it.
#[derive(Default)]
struct Cluster<'g> {
    boxes: Vec<NodeId>,
    inner: BTreeMap<&'g str, Cluster<'g>>,
}

/// Scopes deeper than this are drawn in their ancestor's cluster.
const MAX_DEPTH: usize = 64;

/// `groups` has the name for each op that shares a box.
pub(super) fn dot(operations: Operations<'_>, groups: &Stems) -> String {
    let (mut firsts, mut sizes) = (FxHashMap::default(), FxHashMap::default());
    let box_of = |id: NodeId| {
        let Some(group) = groups.get(&id) else { return id };
        let first = *firsts.entry((&operations.graph[id].meta.scope, group)).or_insert(id);
        *sizes.entry(first).or_default() += usize::from(!operations.graph[id].args.is_empty());
        first
    };
    let drawing = Drawing { operations, groups, box_of: operations.graph.ids().map(box_of).collect(), sizes };
    fmt::from_fn(|f| drawing.write(f)).to_string()
}

struct Drawing<'g> {
    operations: Operations<'g>,
    groups: &'g Stems,
    /// For each op, the first in its box.
    box_of: Vec<NodeId>,
    /// How many ops each group has.
    sizes: FxHashMap<NodeId, usize>,
}

impl Drawing<'_> {
    fn write(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (graph, mut root) = (self.operations.graph, Cluster::default());
        let is_returned = |id| graph.output_values().any(|value| self.box_of[value.node.index()] == id);
        let is_idle = |id| self.sizes.get(&id) == Some(&0) && graph.literal(id.value()).is_some() && !is_returned(id);
        for (id, node) in graph.iter().filter(|&(id, _)| self.box_of[id.index()] == id && !is_idle(id)) {
            let parts = node.meta.scope.parts().take(MAX_DEPTH);
            parts.fold(&mut root, |cluster, part| cluster.inner.entry(part).or_default()).boxes.push(id);
        }
        writeln!(f, "digraph {{\n  node [shape=box, style=rounded, fontname=Helvetica]\n  fontname=Helvetica")?;
        self.write_cluster(f, &root, 1, &mut 0)?;
        let (number, mut drawn) = (|id: NodeId| self.box_of[id.index()].index(), FxHashSet::default());
        let label = |from: Value| match graph[from.node].types.len() {
            1 => String::new(),
            _ => format!(" [label={}]", from.result),
        };
        for id in graph.ids() {
            for input in self.operations.inputs(id) {
                let (from, to) = (number(input.node), number(id));
                // A number that many groups share would tie them together for nothing.
                let is_needless =
                    || from == to || graph.literal(input).is_some() && self.groups.contains_key(&input.node);
                if !self.groups.contains_key(&id) || !is_needless() && drawn.insert((from, to)) {
                    writeln!(f, "  n{from} -> n{to}{}", label(input))?;
                }
            }
            for &member in self.operations.members(id) {
                writeln!(f, "  n{} -> n{} [style=dashed]", number(member), number(id))?;
            }
        }
        for (position, (name, value)) in graph.output_names().iter().zip(graph.output_values()).enumerate() {
            writeln!(f, "  output{position} [label=\"{}\", shape=plaintext]", escaped(name))?;
            writeln!(f, "  n{} -> output{position}{}", number(value.node), label(value))?;
        }
        writeln!(f, "}}")
    }

    fn write_cluster(
        &self,
        f: &mut Formatter<'_>,
        cluster: &Cluster<'_>,
        depth: usize,
        clusters: &mut usize,
    ) -> fmt::Result {
        let margin = "  ".repeat(depth);
        for &id in &cluster.boxes {
            let (title, summary) = self.caption(id);
            let shape = if self.operations.graph[id].is_input() { ", shape=ellipse" } else { "" };
            writeln!(f, "{margin}n{} [label=\"{}\\n{}\"{shape}]", id.index(), escaped(&title), summary.trim_end())?;
        }
        for (name, inner) in &cluster.inner {
            *clusters += 1;
            writeln!(f, "{margin}subgraph cluster_{clusters} {{\n{margin}  label=\"{}\"", escaped(name))?;
            self.write_cluster(f, inner, depth + 1, clusters)?;
            writeln!(f, "{margin}}}")?;
        }
        Ok(())
    }

    /// The two lines in a box.
    fn caption(&self, id: NodeId) -> (String, String) {
        if let Some((group, &size)) = self.groups.get(&id).zip(self.sizes.get(&id)) {
            return (group.to_string(), if size == 1 { "1 op".to_owned() } else { format!("{size} ops") });
        }
        let (Operations { graph, .. }, name, results) =
            (self.operations, self.operations.name(id), self.operations.results(id));
        let local = name.strip_prefix(&format!("{}/", graph[id].meta.scope.path())).unwrap_or(&name);
        let value = graph.splat(id.value()).filter(|_| !results.is_empty()).map(|value| format!(" = {value}"));
        (
            local.to_owned(),
            format!("{} {}{}", self.operations.op_type(id), list(results.first()), value.unwrap_or_default()),
        )
    }
}

/// Graphviz reads backslashes and HTML's entities in a label.
fn escaped(name: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '&' => "&amp;".to_owned(),
        _ if c.is_control() => c.escape_default().to_string().replace('\\', "\\\\"),
        _ => c.to_string(),
    };
    name.chars().map(escape).collect()
}
