//! Unrolls short axes: [splits](crate::split) along them, so that vectors run along a long one.
//!
//! It takes a graph of primitives, and gives one with the same inputs and outputs. A sum along an unrolled axis becomes
//! a few additions, which fuse with everything around them. A class of axes is a candidate if some op reduces, slices or
//! concatenates along it. Candidates are taken, the largest tensors first, while the target's limits allow.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::data::{Dims, Shape};
use crate::error::Result;
use crate::ir::{Cut, Graph, Node, NodeId, Op, Value};
use crate::options::Options;
use crate::split::along;
use crate::split::axes::{Axis, Chosen, classes, split_axes};
use crate::target::Target;

pub(super) fn unroll(graph: Graph, options: &Options) -> Result<Graph> {
    let chosen = chosen_axes(&graph, options.target);
    if chosen.is_empty() { Ok(graph) } else { super::primitives::expand(&along(&graph, &chosen)?, options) }
}

fn chosen_axes(graph: &Graph, target: &Target) -> Chosen {
    let mut chosen = Chosen::new();
    let candidates: BTreeSet<_> = graph.iter().flat_map(|(id, node)| candidate_axes(graph, id, node, target)).collect();
    if candidates.is_empty() {
        return chosen;
    }
    let mut wanted = classes(graph, target.max_unrolled_trailing);
    wanted.retain(|class| class.iter().any(|axis| candidates.contains(axis)));
    let whole = needed_whole(graph);
    wanted.retain(|class| {
        let saves_vectors = class.iter().any(|&(value, axis)| is_trailing(graph.shape(value), axis, target));
        saves_vectors || !class.iter().any(|axis| whole.contains(axis))
    });
    wanted.sort_by_cached_key(|class| Reverse(class.iter().map(|&(value, _)| graph.shape(value).size()).max()));

    let mut growth = 0;
    for class in wanted {
        let parts = |value: Value, axes: &Dims| {
            let lens = split_axes(graph, value.node, axes).into_iter().map(|axis| graph.shape(value)[axis]);
            lens.fold(1, usize::saturating_mul)
        };
        let (so_far, mut trial) = (|value| chosen.get(&value).cloned().unwrap_or_default(), Chosen::new());
        class.into_iter().for_each(|(value, axis)| trial.entry(value).or_insert_with(|| so_far(value)).push(axis));
        let added =
            || trial.iter().map(|(&value, axes)| parts(value, axes) - parts(value, &so_far(value))).sum::<usize>();
        if trial.iter().all(|(&value, axes)| parts(value, axes) <= target.max_unrolled_parts)
            && growth + added() <= target.max_unroll_growth
        {
            growth += added();
            chosen.extend(trial);
        }
    }
    chosen
}

fn is_trailing(shape: &Shape, axis: usize, target: &Target) -> bool {
    Shape::from(&shape[axis..]).size() <= target.max_unrolled_parts
}

/// The axes of computed values that a product or a reshape reads in one piece. Unrolled, they would have to be joined again.
fn needed_whole(graph: &Graph) -> BTreeSet<Axis> {
    let joins = |node: &&Node| match &node.op {
        Op::Reshape(shape) => shape.squeezed().rank() < graph.shape(node.args[0]).squeezed().rank(),
        op => matches!(op, Op::Contract(_) | Op::Window(..)),
    };
    let operands =
        graph.nodes.iter().filter(joins).flat_map(|node| &node.args).filter(|it| !graph[it.node].args.is_empty());
    operands.flat_map(|&value| (0..graph.shape(value).rank()).map(move |axis| (value, axis))).collect()
}

/// The axes that a node reduces, slices or concatenates along, if all are short. Unless they are unrolled, the node
/// ends a fused loop.
fn candidate_axes(graph: &Graph, id: NodeId, node: &Node, target: &Target) -> Vec<Axis> {
    let Some(&x) = node.args.first() else { return Vec::new() };
    let (owner, axes): (_, Dims) = match &node.op {
        Op::Reduce(_, over) => (x, over.axes.clone()),
        Op::Concat(axis) => (id.value(), [*axis][..].into()),
        Op::Slice(cuts) if !graph[x.node].args.is_empty() => {
            (x, (0..cuts.len()).filter(|&axis| matches!(cuts[axis], Cut::At(_) | Cut::Range { len: 1, .. })).collect())
        }
        _ => return Vec::new(),
    };
    let shape = graph.shape(owner);
    let is_short = |&axis: &usize| {
        shape[axis]
            <= if is_trailing(shape, axis, target) { target.max_unrolled_trailing } else { target.max_unrolled_leading }
    };
    let axes = axes.iter().filter(|&&axis| shape[axis] > 1);
    if axes.clone().all(is_short) { axes.map(|&axis| (owner, axis)).collect() } else { Vec::new() }
}
