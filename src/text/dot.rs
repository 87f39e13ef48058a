//! Graphs for Graphviz, with scopes as nested clusters.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use crate::error::list;
use crate::ir::{Graph, NodeId, Operations, Value};

/// The ops directly in a scope, and the scopes inside it.
#[derive(Default)]
struct Cluster<'g> {
    ops: Vec<NodeId>,
    inner: BTreeMap<&'g str, Cluster<'g>>,
}

/// Scopes deeper than this are drawn in their ancestor's cluster.
const MAX_DEPTH: usize = 64;

pub(super) fn dot(operations: Operations<'_>) -> String {
    fmt::from_fn(|f| write(f, operations)).to_string()
}

fn write(f: &mut Formatter<'_>, operations: Operations<'_>) -> fmt::Result {
    let graph = operations.graph;
    let mut root = Cluster::default();
    for (id, node) in graph.iter() {
        let parts = node.meta.scope.parts().take(MAX_DEPTH);
        parts.fold(&mut root, |cluster, part| cluster.inner.entry(part).or_default()).ops.push(id);
    }
    writeln!(f, "digraph {{\n  node [shape=box, style=rounded, fontname=Helvetica]\n  fontname=Helvetica")?;
    write_cluster(f, operations, &root, 1, &mut 0)?;
    for (id, _) in graph.iter() {
        for input in operations.inputs(id) {
            write_edge(f, graph, input, format_args!("n{}", id.index()))?;
        }
        for member in operations.members(id) {
            writeln!(f, "  n{} -> n{} [style=dashed]", member.index(), id.index())?;
        }
    }
    for (position, (name, value)) in graph.output_names().iter().zip(graph.output_values()).enumerate() {
        writeln!(f, "  output{position} [label=\"{}\", shape=plaintext]", escaped(name))?;
        write_edge(f, graph, value, format_args!("output{position}"))?;
    }
    writeln!(f, "}}")
}

fn write_edge(f: &mut Formatter<'_>, graph: &Graph, from: Value, to: fmt::Arguments<'_>) -> fmt::Result {
    write!(f, "  n{} -> {to}", from.node.index())?;
    if graph[from.node].types.len() > 1 { writeln!(f, " [label={}]", from.result) } else { writeln!(f) }
}

fn write_cluster(
    f: &mut Formatter<'_>,
    operations: Operations<'_>,
    cluster: &Cluster<'_>,
    depth: usize,
    clusters: &mut usize,
) -> fmt::Result {
    let margin = "  ".repeat(depth);
    for &id in &cluster.ops {
        let (node, name) = (&operations.graph[id], operations.name(id));
        let local = name.strip_prefix(&format!("{}/", node.meta.scope.path())).unwrap_or(&name);
        let results = operations.results(id);
        let value =
            operations.graph.splat(id.value()).filter(|_| !results.is_empty()).map(|value| format!(" = {value}"));
        let summary = format!("{} {}{}", operations.op_type(id), list(results.first()), value.unwrap_or_default());
        let shape = if node.is_input() { ", shape=ellipse" } else { "" };
        writeln!(f, "{margin}n{} [label=\"{}\\n{}\"{shape}]", id.index(), escaped(local), summary.trim_end())?;
    }
    for (name, inner) in &cluster.inner {
        *clusters += 1;
        writeln!(f, "{margin}subgraph cluster_{clusters} {{\n{margin}  label=\"{}\"", escaped(name))?;
        write_cluster(f, operations, inner, depth + 1, clusters)?;
        writeln!(f, "{margin}}}")?;
    }
    Ok(())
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
