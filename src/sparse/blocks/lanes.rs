//! Makes the elementwise regions of a linear graph as large as they can be, by splitting its short axes.
//!
//! Moves at either end of the graph cost nothing. One between two multiplications does: their slopes have to be gathered to
//! meet. So a short axis is split if such a move goes along it, as a sum over three coordinates does. The axis of a batch has
//! moves only at the ends, and stays whole however short it is: its elements are the lanes.

use std::collections::BTreeSet;

use crate::data::{Dims, Shape};
use crate::error::Result;
use crate::ir::{Binary, Builder, Cut, Graph, Node, NodeId, Op, Padding, Value, product_lens};
use crate::split::axes::{Axis, Chosen, classes};
use crate::split::{self, MAX_LEN};

/// The most parts of a tensor, and of all tensors. These bound the time to compile.
const MAX_PARTS: usize = 200;
const MAX_TOTAL_PARTS: usize = 30_000;
/// A matrix product of up to this many multiplications is a broadcast, a slope and a sum.
const MAX_PRODUCT: usize = 1 << 26;

pub(super) fn split(linear: &Graph) -> Result<Graph> {
    let graph = split::small_ops_defined(linear)?.translate(Builder::sharing(), |b, node, args| {
        let x = b.exprs(args);
        match node.op == Op::Matmul && multiplications(&x[0].shape(), &x[1].shape(), node) <= MAX_PRODUCT {
            true => smallvec::smallvec![x[0].matmul_as_sum(x[1]).reshape(&node.ty().shape).value],
            false => b.copy(node, args),
        }
    })?;
    let (costly, mut wanted) = (costly_axes(&graph), classes(&graph, MAX_LEN));
    wanted.retain(|class| class.iter().any(|axis| costly.contains(axis)));
    wanted.sort_by_cached_key(|class| class.iter().map(|&(value, axis)| graph.shape(value)[axis]).max());

    let mut chosen = Chosen::new();
    let parts = |value: Value, axes: &Dims| axes.iter().map(|&axis| graph.shape(value)[axis]).product::<usize>();
    let mut total = 0;
    for class in wanted {
        let (so_far, mut trial) = (|value| chosen.get(&value).cloned().unwrap_or_default(), Chosen::new());
        class.into_iter().for_each(|(value, axis)| trial.entry(value).or_insert_with(|| so_far(value)).push(axis));
        let computed = trial.iter().filter(|(value, _)| graph[value.node].op.is_pointwise());
        let added: usize = computed.map(|(&value, axes)| parts(value, axes) - parts(value, &so_far(value))).sum();
        if total + added <= MAX_TOTAL_PARTS && trial.iter().all(|(&value, axes)| parts(value, axes) <= MAX_PARTS) {
            total += added;
            chosen.extend(trial);
        }
    }
    if chosen.is_empty() { Ok(graph) } else { split::along(&graph, &chosen) }
}

fn multiplications(left: &Shape, right: &Shape, product: &Node) -> usize {
    product.ty().shape.size().saturating_mul(product_lens(left, right)[1])
}

/// The axes along which elements move between two multiplications by tensors.
fn costly_axes(graph: &Graph) -> BTreeSet<Axis> {
    let scales = |node: &Node, is_linear: &[bool]| {
        let is_coefficient = |&arg: &Value| !is_linear[arg.node.index()] && graph.shape(arg).size() > 1;
        matches!(node.op, Op::Binary(Binary::Mul | Binary::Div) | Op::Select) && node.args.iter().any(is_coefficient)
    };
    // For each node: whether it depends on the vector, whether a multiplication is upstream, and whether one is downstream.
    let [mut is_linear, mut is_scaled, mut will_be_scaled] = [(); 3].map(|()| vec![false; graph.nodes.len()]);
    for (id, node) in graph.iter() {
        let any = |flags: &[bool]| node.args.iter().any(|arg| flags[arg.node.index()]);
        is_linear[id.index()] = id.index() == 0 || any(&is_linear);
        is_scaled[id.index()] = any(&is_scaled) || is_linear[id.index()] && scales(node, &is_linear);
    }
    let mut axes = BTreeSet::new();
    for (id, node) in graph.iter().rev() {
        if will_be_scaled[id.index()] || is_scaled[id.index()] && scales(node, &is_linear) {
            for &arg in node.args.iter().filter(|arg| is_scaled[arg.node.index()]) {
                will_be_scaled[arg.node.index()] = true;
                axes.extend(moving_axes(graph, id, arg));
            }
        }
    }
    axes
}

/// The axes, of an operand or of the result, along which a node moves that operand's elements.
fn moving_axes(graph: &Graph, id: NodeId, operand: Value) -> Vec<Axis> {
    let (from, to) = (graph.shape(operand), &graph[id].ty().shape);
    let of = |value: Value, moves: &dyn Fn(usize) -> bool| -> Vec<Axis> {
        (0..graph.shape(value).rank()).filter(|&axis| moves(axis)).map(|axis| (value, axis)).collect()
    };
    match &graph[id].op {
        Op::Slice(cuts) => of(operand, &|axis| cuts[axis] != Cut::span(0, from[axis])),
        Op::Reduce(_, over) => of(operand, &|axis| over.axes.contains(&axis)),
        Op::Concat(along) | Op::Stack(along) => vec![(id.value(), *along)],
        Op::Pad(padding) => of(id.value(), &|axis| padding[axis] != Padding::default()),
        Op::Transpose(permutation) => of(id.value(), &|axis| permutation[axis] != axis),
        Op::Reshape(_) if from.squeezed() != to.squeezed() => {
            let kept = from.iter().zip(to.iter()).take_while(|(a, b)| a == b).count();
            [of(operand, &|axis| axis >= kept), of(id.value(), &|axis| axis >= kept)].concat()
        }
        op if op.is_pointwise() || matches!(op, Op::Broadcast(_)) => {
            of(id.value(), &|axis| (axis + from.rank()).checked_sub(to.rank()).is_none_or(|own| from[own] == 1))
        }
        _ => Vec::new(),
    }
}
