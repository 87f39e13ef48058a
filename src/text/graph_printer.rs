//! A graph as text: one line for each node, in order, inside its scopes.
//!
//! A node without a name is numbered among those of its stem, as in `%w_0`, so that one more op renumbers only its neighbours.

use std::fmt::{self, Formatter};

use rustc_hash::FxHashMap;

use super::lexer::spelled;
use super::{FORMAT_VERSION, attributes, control};
use crate::data::Shape;
use crate::error::list;
use crate::ir::{Graph, Node, Op, Origin, Output, Value};

pub(super) fn write(f: &mut Formatter<'_>, graph: &Graph) -> fmt::Result {
    writeln!(f, "egrad graph {FORMAT_VERSION}")?;
    write_body(f, graph, 0)
}

fn write_body(f: &mut Formatter<'_>, graph: &Graph, depth: usize) -> fmt::Result {
    let is_inline = inline_literals(graph);
    let mut names: Vec<Vec<String>> = Vec::with_capacity(graph.nodes.len());
    let (stems, mut counts) = (graph.all_stems(), FxHashMap::<_, usize>::default());
    let mut open: Vec<&str> = Vec::new();
    for (id, node) in graph.iter() {
        if let Some(literal) = graph.literal(id.value()).filter(|_| is_inline[id.index()]) {
            names.push(vec![attributes::number(literal)]);
            continue;
        }
        enter_scope(f, &mut open, node.meta.scope.parts().collect(), depth)?;
        let own: Vec<_> = match node.meta.full_name() {
            Some(name) => vec![spelled(&name)],
            None => {
                let (stem, count) = (stems.get(&id), counts.entry(stems.get(&id)).or_default());
                let numbers = std::mem::replace(count, *count + node.types.len())..*count;
                let local =
                    |number| stem.map_or_else(|| format!("{number}"), |stem| spelled(&format!("{stem}_{number}")));
                numbers.map(|number| format!("%{}", local(number))).collect()
            }
        };
        let local = |name: &String| node.meta.name.as_deref().map_or_else(|| name.clone(), spelled);
        let targets = list(own.iter().zip(&node.types).map(|(name, ty)| format!("{}: {ty}", local(name))));
        let operands: Vec<_> = node.args.iter().map(|&arg| name(&names, arg)).collect();
        let indent = depth + open.len();
        write!(f, "{}{targets} = {}", margin(indent), definition(graph, node, &operands))?;
        for (position, body) in node.op.subgraphs().iter().enumerate() {
            match control::separator(node.op.name()).filter(|_| position > 0) {
                Some(word) => writeln!(f, " {word} {{")?,
                None => writeln!(f, " {{")?,
            }
            write_body(f, &body.graph, indent + 1)?;
            write!(f, "{}}}", margin(indent))?;
        }
        match node.meta.origin {
            Origin::User => writeln!(f),
            Origin::Derivative(Some(forward)) if !is_inline[forward.index()] => {
                writeln!(f, " @grad({})", name(&names, forward.value()))
            }
            Origin::Derivative(_) => writeln!(f, " @grad"),
        }?;
        names.push(own);
    }
    enter_scope(f, &mut open, Vec::new(), depth)?;
    let output = |Output { name: given, value }: &Output| match given {
        Some(given) if graph[value.node].is_input() || spelled(given) != name(&names, *value) => {
            format!("{} = {}", spelled(given), name(&names, *value))
        }
        _ => name(&names, *value).to_owned(),
    };
    writeln!(f, "{}return ({})", margin(depth), list(graph.outputs.iter().map(output)))
}

fn name(names: &[Vec<String>], value: Value) -> &str {
    &names[value.node.index()][value.result as usize]
}

fn margin(depth: usize) -> String {
    "  ".repeat(depth)
}

fn definition(graph: &Graph, node: &Node, operands: &[&str]) -> String {
    let scalar = Shape::default();
    let shape = node.args.first().map_or(&scalar, |&arg| graph.shape(arg));
    match &node.op {
        Op::Slice(cuts) => format!("{}{}", operands[0], attributes::subscript(cuts, shape)),
        op => attributes::call(op, operands, shape, Some(node.ty().dtype)),
    }
}

/// Closes and opens scopes until `open` is `wanted`.
fn enter_scope<'g>(f: &mut Formatter<'_>, open: &mut Vec<&'g str>, wanted: Vec<&'g str>, depth: usize) -> fmt::Result {
    while !wanted.starts_with(open) {
        open.pop();
        writeln!(f, "{}}}", margin(depth + open.len()))?;
    }
    for part in &wanted[open.len()..] {
        writeln!(f, "{}scope {} {{", margin(depth + open.len()), spelled(part))?;
        open.push(part);
    }
    Ok(())
}

/// For each node, whether it is a literal that can be written where it is used: the op there must show its dtype.
fn inline_literals(graph: &Graph) -> Vec<bool> {
    let is_literal = |value: Value| {
        let node = &graph[value.node];
        matches!(node.op, Op::Fill(..)) && node.ty().shape.rank() == 0 && node.meta.name.is_none()
    };
    let mut is_inline = vec![None; graph.nodes.len()];
    for node in &graph.nodes {
        let shows_dtype = match node.op {
            Op::Compare(_) => !node.args.iter().all(|&arg| is_literal(arg)),
            Op::Cast(_) => false,
            _ => node.op.is_pointwise(),
        };
        for &arg in node.args.iter().filter(|&&arg| is_literal(arg)) {
            let inline = is_inline[arg.node.index()].get_or_insert(true);
            *inline &= shows_dtype;
        }
    }
    graph.output_values().for_each(|value| is_inline[value.node.index()] = None);
    is_inline.into_iter().map(|inline| inline == Some(true)).collect()
}
