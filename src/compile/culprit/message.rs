//! What a checked call says of its culprit.

use std::fmt;

use super::blame::Element;
use crate::data::{Array, Dims, Shape};
use crate::error::{Error, Result, error, list};
use crate::interp;
use crate::ir::{Cut, Graph, NodeId, Op, Origin};

pub(super) fn explain(graph: &Graph, inputs: &[&Array], culprit: Element, result: &str) -> Result<Error> {
    let (id, shape) = (culprit.value.node, graph.shape(culprit.value));
    let node = &graph[id];
    let forward = match node.meta.origin {
        Origin::Derivative(forward) => forward,
        Origin::User => None,
    };
    let forward_args = forward.iter().flat_map(|&forward| &graph[forward].args);
    let values = super::fetch(
        graph.clone(),
        inputs,
        [&culprit.value].into_iter().chain(&node.args).chain(forward_args).copied(),
    )?;
    let (operands, forward_operands) = values[1..].split_at(node.args.len());

    let (value, at, name) = (values[0].get(culprit.position), index(shape, culprit.position), name_of(graph, id));
    let reach = if name.trim_matches('`') == result {
        "which is a result".to_owned()
    } else {
        format!("which reaches the result `{result}`")
    };
    let mut error = match &node.op {
        Op::Input(_) => error!(NotFinite, "the input {name} is {value}{at}, {reach}"),
        op if operands.is_empty() && op.subgraphs().is_empty() => {
            error!(NotFinite, "the constant {name} is {value}{at}, {reach}")
        }
        op => error!(NotFinite, "{}: {name} made {value}{at}, {reach}", op.name())
            .note(format_args!("operands: {}", describe(graph, id, operands, &shape.index_at(culprit.position))?)),
    };
    if let Some(forward) = forward {
        let (op, name) = (graph[forward].op.name(), name_of(graph, forward));
        error = error.note(format_args!("derivative of: {op} {name}"));
        // Only then does the index mean the same element there.
        if graph[forward].op.is_pointwise() && graph[forward].ty().shape == *shape {
            let operands = describe(graph, forward, forward_operands, &shape.index_at(culprit.position))?;
            error = error.note(format_args!("its operands: {operands}"));
        }
    }
    Ok(node.meta.place(error))
}

/// Only the ops of an inlined call and of a stabilised idiom have no name.
pub(super) fn name_of(graph: &Graph, id: NodeId) -> String {
    match (&graph[id].meta.name, graph[id].meta.scope.path()) {
        (Some(name), _) => format!("`{name}`"),
        (None, "") => "an unnamed op".to_owned(),
        (None, scope) => format!("an op inside `{scope}`"),
    }
}

/// " at [1, 2]", or nothing for a scalar.
pub(super) fn index(shape: &Shape, position: usize) -> String {
    if shape.rank() == 0 { String::new() } else { format!(" at {:?}", shape.index_at(position)) }
}

/// The elements of a node's operands that go into its result at `index`.
fn describe(graph: &Graph, id: NodeId, operands: &[Array], index: &[usize]) -> Result<String> {
    let describe = |(position, operand): (usize, &Array)| {
        let cuts = cuts(&graph[id].op, position, operands, index);
        let values = interp::eval(&Op::Slice(cuts), &[operand])?.remove(0);
        let values = fmt::from_fn(|f| values.write_lists(f, true, &|f, value| write!(f, "{value}")));
        let arg = graph[id].args[position];
        Ok(match graph[arg.node].op {
            Op::Fill(..) => values.to_string(),
            _ => format!("{} = {values}", name_of(graph, arg.node)),
        })
    };
    Ok(list(operands.iter().enumerate().map(describe).collect::<Result<Vec<_>>>()?))
}

fn cuts(op: &Op, position: usize, operands: &[Array], index: &[usize]) -> Vec<Cut> {
    let shape = operands[position].dims();
    // The result's index without the axes that this operand lacks, and the operand's axes that are taken whole.
    let (mut index, whole): (Dims, Dims) = match op {
        Op::Reduce(_, over) if !over.keep => (index.into(), over.axes.clone()),
        Op::Reduce(_, over) => (without(index, &over.axes), over.axes.clone()),
        Op::Softmax(axes) | Op::LogSoftmax(axes) => (without(index, axes), axes.clone()),
        &(Op::Cumsum(axis) | Op::Cumprod(axis)) => (without(index, &[axis]), [axis][..].into()),
        Op::Matmul => {
            let has_columns = operands[1].dims().rank() > 1;
            let row = (operands[0].dims().rank() > 1).then(|| index.len() - 1 - usize::from(has_columns));
            let others = if position == 0 { has_columns.then(|| index.len() - 1) } else { row };
            (without(index, others.as_slice()), [shape.rank().saturating_sub(1 + position)][..].into())
        }
        Op::Linalg(_) | Op::Decompose(_) | Op::Conv(_) | Op::Pool(..) | Op::Control(..) => {
            (Dims::new(), (0..shape.rank()).collect())
        }
        Op::ScatterAdd(_) if position > 0 => (Dims::new(), (0..shape.rank()).collect()),
        _ => (index.into(), Dims::new()),
    };
    let cut = |axis: usize| match whole.contains(&axis) {
        true => Cut::span(0, shape[axis]),
        false => Cut::At(index.pop().filter(|_| shape[axis] > 1).unwrap_or(0)),
    };
    let mut cuts: Vec<_> = (0..shape.rank()).rev().map(cut).collect();
    cuts.reverse();
    cuts
}

fn without(index: &[usize], axes: &[usize]) -> Dims {
    index.iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, &position)| position).collect()
}
