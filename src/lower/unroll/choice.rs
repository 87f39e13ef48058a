//! Chooses the axes to unroll.
//!
//! Ops tie the axes of their operands to those of their results: in `x*y`, the last axes of `x`, of `y` and of the
//! product. Tied axes form a class, which is unrolled whole or not at all. A class is a candidate if some op reduces,
//! slices or concatenates along it. Candidates are taken, the largest tensors first, while the target's limits allow.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::data::{Dims, Shape};
use crate::ir::{Cut, Graph, Node, NodeId, Op, Value};
use crate::target::Target;

/// Axes of an operand and of the result that run through the same elements.
pub(super) struct Link {
    pub from: Range<usize>,
    pub to: Range<usize>,
}

/// For each value, the axes that are chosen, if any are.
pub(super) fn chosen_axes(graph: &Graph, target: &Target) -> BTreeMap<Value, Dims> {
    let mut chosen = BTreeMap::new();
    let candidates: Vec<_> = graph.iter().flat_map(|(id, node)| candidate_axes(graph, id, node, target)).collect();
    if candidates.is_empty() {
        return chosen;
    }
    let mut classes = Classes::default();
    for (id, node) in graph.iter() {
        for (position, &arg) in node.args.iter().enumerate() {
            for Link { from, to } in links(graph, node, position) {
                let axes = from.map(|axis| (arg, axis)).chain(to.map(|axis| (id.value(), axis)));
                let axes: Vec<_> = axes.filter(|&(value, axis)| graph.shape(value)[axis] > 1).collect();
                if axes.iter().all(|&(value, axis)| graph.shape(value)[axis] <= target.max_unrolled_trailing) {
                    axes.windows(2).for_each(|pair| classes.join(pair[0], pair[1]));
                }
            }
        }
    }
    let mut wanted = classes.containing(candidates);
    wanted.sort_by_cached_key(|class| Reverse(class.iter().map(|&(value, _)| graph.shape(value).size()).max()));

    let mut growth = 0;
    for class in wanted {
        let parts = |value: Value, axes: &Dims| {
            let lens = split_axes(graph, value.node, axes).into_iter().map(|axis| graph.shape(value)[axis]);
            lens.fold(1, usize::saturating_mul)
        };
        let (so_far, mut trial) =
            (|value| chosen.get(&value).cloned().unwrap_or_default(), BTreeMap::<Value, Dims>::new());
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

/// Those of its `chosen` axes along which a node is computed in parts. Along the others, its readers cut it up.
pub(super) fn split_axes(graph: &Graph, id: NodeId, chosen: &Dims) -> Dims {
    let node = &graph[id];
    match node.op {
        Op::Reshape(_) => {
            let is_chosen = |axis: usize| chosen.contains(&axis) || node.ty().shape[axis] == 1;
            let linked = links(graph, node, 0).into_iter().filter(|link| link.to.clone().all(is_chosen));
            linked.flat_map(|link| link.to).filter(|axis| chosen.contains(axis)).collect()
        }
        _ if is_splittable(node) => chosen.clone(),
        _ => Dims::new(),
    }
}

/// Whether a node can be computed part by part. One that can fail cannot: a part that nothing reads would be dropped,
/// and its error with it.
fn is_splittable(node: &Node) -> bool {
    let is_other = matches!(node.op, Op::Fill(..) | Op::Reduce(..) | Op::Concat(_) | Op::Pad(_));
    (node.op.is_pointwise() || node.op.is_view() || is_other) && !node.op.can_fault(node.ty())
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
        let is_trailing = Shape::from(&shape[axis..]).size() <= target.max_unrolled_parts;
        shape[axis] <= if is_trailing { target.max_unrolled_trailing } else { target.max_unrolled_leading }
    };
    let axes = axes.iter().filter(|&&axis| shape[axis] > 1);
    if axes.clone().all(is_short) { axes.map(|&axis| (owner, axis)).collect() } else { Vec::new() }
}

/// How the axes of the operand at `position` are tied to those of the result.
pub(super) fn links(graph: &Graph, node: &Node, position: usize) -> Vec<Link> {
    let (from, to) = (graph.shape(node.args[position]), &node.ty().shape);
    let pairs: Vec<(usize, usize)> = match &node.op {
        _ if !is_splittable(node) => Vec::new(),
        Op::Reshape(_) => return regrouped(from, to),
        Op::Transpose(permutation) => permutation.iter().copied().zip(0..).collect(),
        Op::Reduce(_, over) => {
            let kept = (0..from.rank()).filter(|axis| !over.axes.contains(axis));
            kept.enumerate().map(|(position, axis)| (axis, if over.keep { axis } else { position })).collect()
        }
        Op::Slice(cuts) => (0..from.rank()).filter(|&axis| !matches!(cuts[axis], Cut::At(_))).zip(0..).collect(),
        _ => (0..from.rank()).zip(to.rank() - from.rank()..).collect(),
    };
    let pairs = pairs.into_iter().filter(|&(a, b)| from[a] > 1 && to[b] > 1);
    pairs.map(|(a, b)| Link { from: a..a + 1, to: b..b + 1 }).collect()
}

/// The links of a reshape: the shortest runs of axes that hold the same elements. From `[6, 5]` to `[2, 3, 5]`, axis 0
/// is linked to axes 0 and 1, and axis 1 to axis 2.
fn regrouped(from: &Shape, to: &Shape) -> Vec<Link> {
    let (mut links, mut link) = (Vec::new(), Link { from: 0..0, to: 0..0 });
    loop {
        let [left, right] = [&from[link.from.clone()], &to[link.to.clone()]].map(|lens| lens.iter().product::<usize>());
        if left == right && left > 1 {
            let next = Link { from: link.from.end..link.from.end, to: link.to.end..link.to.end };
            links.push(std::mem::replace(&mut link, next));
        } else if left <= right && link.from.end < from.rank() {
            link.from.end += 1;
        } else if link.to.end < to.rank() {
            link.to.end += 1;
        } else {
            return links;
        }
    }
}

type Axis = (Value, usize);

/// A union-find of axes.
#[derive(Default)]
struct Classes {
    parents: BTreeMap<Axis, Axis>,
}

impl Classes {
    fn root(&mut self, axis: Axis) -> Axis {
        let mut root = *self.parents.entry(axis).or_insert(axis);
        while self.parents[&root] != root {
            root = self.parents[&root];
        }
        self.parents.insert(axis, root);
        root
    }

    fn join(&mut self, a: Axis, b: Axis) {
        let (a, b) = (self.root(a), self.root(b));
        self.parents.insert(a.max(b), a.min(b));
    }

    fn containing(mut self, axes: Vec<Axis>) -> Vec<Vec<Axis>> {
        let mut classes: BTreeMap<_, _> = axes.into_iter().map(|axis| (self.root(axis), Vec::new())).collect();
        for axis in self.parents.keys().copied().collect::<Vec<_>>() {
            classes.entry(self.root(axis)).and_modify(|class| class.push(axis));
        }
        classes.into_values().collect()
    }
}
