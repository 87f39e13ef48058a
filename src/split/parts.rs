//! Computes each node part by part, along the axes that were chosen.

use rustc_hash::{FxHashMap, FxHashSet};

use super::axes::{Chosen, Link, is_splittable, links, split_axes};
use crate::data::{Array, Dims, Shape};
use crate::error::Result;
use crate::interp;
use crate::ir::{
    Builder, Cut, Expr, Graph, Meta, Node, NodeId, Op, Output, Over, Padding, Reduction, Translation, Unary, Value,
};

/// The entries of a constant of up to this many elements become literals, as do those of one that is split entirely.
const MAX_LITERALS: usize = 4096;

/// Names a part of a tensor: for each axis, the one position that the part has along it, or `None` if it spans the
/// axis. A part has only the axes that it spans.
type Part = smallvec::SmallVec<[Option<usize>; 4]>;

/// The graph, split along the `chosen` axes. The parts of a named tensor `w` are called `w_0`, `w_1` and so on.
pub(crate) fn along(graph: &Graph, chosen: &Chosen) -> Result<Graph> {
    // A node's first part stands for it in the origins of derivatives.
    let (b, mut firsts, uses) = (Builder::sharing(), Translation::new(graph), graph.use_counts());
    let (split, parts, constants) = (axes_of_nodes(graph, chosen), FxHashMap::default(), FxHashMap::default());
    let mut splitter = Splitter { graph, b: &b, chosen, split: &split, parts, constants };
    let mut names = PartNames::new(graph);
    for (id, node) in graph.iter().filter(|(id, node)| uses[id.index()] > 0 || node.is_input()) {
        let (axes, meta) = (&split[id.index()], firsts.meta(&node.meta));
        b.set_context(Meta { stem: names.of_result(&meta).or(meta.stem.clone()), ..meta });
        splitter.read_constant(id);
        for part in all_parts(&node.ty().shape, axes, whole(&node.ty().shape)) {
            let first = splitter.compute(id, &part).value;
            b.inherit_name(first, &names.of_part(&node.meta, &part));
            firsts.record(id, smallvec::smallvec![first]);
            splitter.parts.insert((id.value(), part), b.expr(first));
            for (result, ty) in node.types.iter().enumerate().skip(1) {
                splitter.parts.insert((id.result(result), whole(&ty.shape)), b.expr(first.node.result(result)));
            }
        }
    }
    let output = |Output { name, value }: &Output| {
        let meta = firsts.meta(&graph[value.node].meta);
        b.set_context(meta.clone());
        let value = splitter.part(*value, whole(graph.shape(*value))).value;
        b.inherit_name(value, &if names.unclaimed(&meta) { meta } else { Meta::default() });
        Output { name: name.clone(), value }
    };
    let outputs = graph.outputs.iter().map(output).collect();
    Ok(b.finish(outputs)?.pruned(true))
}

/// For each node, the axes along which it is computed in parts. An axis of length 1 goes where those beside it go.
fn axes_of_nodes(graph: &Graph, chosen: &Chosen) -> Vec<Dims> {
    let mut split: Vec<Dims> = Vec::with_capacity(graph.nodes.len());
    for (id, node) in graph.iter() {
        let shape = &node.ty().shape;
        let is_apart = |value: &Value| chosen.contains_key(value) || !split[value.node.index()].is_empty();
        let own = chosen.get(&id.value());
        let drops_ones = own.is_some() || shape.size() == 1 || node.args.iter().any(is_apart);
        let is_chosen = |axis: &usize| own.is_some_and(|own| own.contains(axis)) || drops_ones && shape[*axis] == 1;
        split.push(split_axes(graph, id, &(0..shape.rank()).filter(is_chosen).collect::<Dims>()));
    }
    split
}

struct PartNames {
    taken: FxHashSet<String>,
    results: FxHashSet<String>,
    /// The names of tensors that were split, which pass to their stack.
    spare: FxHashSet<String>,
}

impl PartNames {
    fn new(graph: &Graph) -> Self {
        let results: FxHashSet<_> = graph.output_names().into_iter().collect();
        let taken = graph.nodes.iter().filter_map(|node| node.meta.full_name()).chain(results.clone()).collect();
        Self { taken, results, spare: FxHashSet::default() }
    }

    /// The name of a tensor that is a result. Its entries go by their indices, and need no names.
    fn of_result(&self, meta: &Meta) -> Option<std::sync::Arc<str>> {
        meta.name.clone().filter(|_| meta.full_name().is_some_and(|name| self.results.contains(&name)))
    }

    fn of_part(&mut self, meta: &Meta, part: &Part) -> Meta {
        let Some(tensor) = meta.name.as_ref().filter(|_| part.iter().any(Option::is_some)) else { return meta.clone() };
        self.spare.extend(meta.full_name());
        if self.of_result(meta).is_some() {
            return Meta::default();
        }
        let mut name = part.iter().flatten().fold(tensor.to_string(), |name, position| format!("{name}_{position}"));
        while !self.taken.insert(meta.scope.qualify(&name)) {
            name.push('_');
        }
        Meta { name: Some(name.into()), stem: meta.name.clone(), ..meta.clone() }
    }

    fn unclaimed(&mut self, meta: &Meta) -> bool {
        meta.full_name().is_some_and(|name| self.spare.remove(&name))
    }
}

fn whole(shape: &Shape) -> Part {
    Part::from_elem(None, shape.rank())
}

/// `part` at each position along `axes`.
fn all_parts(shape: &Shape, axes: &[usize], part: Part) -> Vec<Part> {
    let lens: Shape = axes.iter().map(|&axis| shape[axis]).collect();
    let at = |index: Dims| {
        let mut part = part.clone();
        axes.iter().zip(index).for_each(|(&axis, position)| part[axis] = Some(position));
        part
    };
    lens.indices().map(at).collect()
}

/// Of one item for each axis of a tensor, those for the axes of a part.
fn spanned<T, C: FromIterator<T>>(part: &Part, items: impl IntoIterator<Item = T>) -> C {
    part.iter().zip(items).filter_map(|(position, item)| position.is_none().then_some(item)).collect()
}

/// Where an axis of a tensor is among those of a part.
fn within(part: &Part, axis: usize) -> usize {
    part[..axis].iter().filter(|position| position.is_none()).count()
}

struct Splitter<'a> {
    graph: &'a Graph,
    b: &'a Builder,
    chosen: &'a Chosen,
    split: &'a [Dims],
    /// Each node's parts along exactly the axes that it is split along.
    parts: FxHashMap<(Value, Part), Expr<'a>>,
    constants: FxHashMap<Value, Array>,
}

impl<'a> Splitter<'a> {
    fn read_constant(&mut self, id: NodeId) {
        let node = &self.graph[id];
        let is_constant = matches!(node.op, Op::Constant(_) | Op::Iota(_) | Op::Arange { .. } | Op::Eye(..));
        let (shape, chosen) = (&node.ty().shape, self.chosen.get(&id.value()).map_or(0, |axes| axes.len()));
        if is_constant && shape.rank() > 0 && (shape.size() <= MAX_LITERALS || chosen == shape.rank()) {
            self.constants.extend(interp::eval(&node.op, &[]).into_iter().flatten().map(|array| (id.value(), array)));
        }
    }

    /// Any part of a value that has been computed: put together from smaller ones, or cut from a larger one.
    fn part(&self, value: Value, wanted: Part) -> Expr<'a> {
        let (shape, split) = (self.graph.shape(value), &self.split[value.node.index()]);
        if let Some(&axis) = split.iter().find(|&&axis| wanted[axis].is_none()) {
            let stack = Op::Stack(within(&wanted, axis));
            let parts: Vec<_> = all_parts(shape, &[axis], wanted).into_iter().map(|it| self.part(value, it)).collect();
            return self.b.apply(stack, &parts);
        }
        if let Some(constant) = self.constants.get(&value).filter(|_| !wanted.contains(&None)) {
            return self
                .b
                .literal(constant.get(wanted.iter().flatten().zip(shape.strides()).map(|(i, by)| i * by).sum()));
        }
        let computed: Part = (0..shape.rank()).map(|axis| wanted[axis].filter(|_| split.contains(&axis))).collect();
        let cuts = wanted.iter().zip(shape.iter()).map(|(position, &len)| position.map_or(Cut::span(0, len), Cut::At));
        let cuts = spanned(&computed, cuts);
        sliced(self.parts[&(value, computed)], cuts)
    }

    fn compute(&self, id: NodeId, part: &Part) -> Expr<'a> {
        let (node, b) = (&self.graph[id], self.b);
        if !is_splittable(self.graph, node) {
            let args: Vec<_> =
                node.args.iter().map(|&arg| self.part(arg, whole(self.graph.shape(arg))).value).collect();
            return b.expr(b.copy(node, &args)[0]);
        }
        let shape: Shape = spanned(part, node.ty().shape.iter().copied());
        match &node.op {
            Op::Unary(Unary::Identity) => self.aligned(node.args[0], part),
            Op::Fill(value, _) => b.fill(*value, &shape),
            Op::Broadcast(_) => self.aligned(node.args[0], part).broadcast_to(&shape),
            Op::Reshape(_) => self.part(node.args[0], self.linked(node, part)).reshape(&shape),
            Op::Transpose(permutation) => self.transpose(node.args[0], permutation, part),
            Op::Reduce(op, over) => self.reduce(node, *op, over, part).reshape(&shape),
            Op::Slice(cuts) => self.slice(node.args[0], cuts, part),
            Op::Concat(axis) => self.concat(&node.args, *axis, part),
            Op::Stack(axis) => self.stack(&node.args, *axis, part),
            Op::Pad(padding) => {
                self.pad(node.args[0], padding, part).unwrap_or_else(|| b.zeros(&node.ty().with_shape(shape)))
            }
            op => b.apply(op.clone(), &node.args.iter().map(|&arg| self.aligned(arg, part)).collect::<Vec<_>>()),
        }
    }

    /// The part of an operand that broadcasts to a part of the result.
    fn aligned(&self, x: Value, part: &Part) -> Expr<'a> {
        let shape = self.graph.shape(x);
        let positions = part[part.len() - shape.rank()..].iter().zip(shape.iter());
        self.part(x, positions.map(|(position, &len)| position.map(|position| position % len)).collect())
    }

    /// The part of the only operand that goes into a part of the result, without the axes of length 1 that are split.
    fn linked(&self, node: &Node, part: &Part) -> Part {
        let (operand, result) = (self.graph.shape(node.args[0]), &node.ty().shape);
        let is_dropped = |axis: usize| part.iter().any(Option::is_some) || self.is_apart(node.args[0], axis);
        let mut wanted: Part =
            (0..operand.rank()).map(|it| (operand[it] == 1 && is_dropped(it)).then_some(0)).collect();
        for Link { from, mut to } in links(self.graph, node, 0) {
            let at = |axis: usize| if result[axis] == 1 { Some(0) } else { part[axis] };
            if let Some(flat) = to.try_fold(0, |flat, axis| Some(flat * result[axis] + at(axis)?)) {
                let index = Shape::from(&operand[from.clone()]).index_at(flat);
                from.zip(index).for_each(|(axis, position)| wanted[axis] = Some(position));
            }
        }
        wanted
    }

    fn is_apart(&self, value: Value, axis: usize) -> bool {
        self.split[value.node.index()].contains(&axis) || self.chosen.get(&value).is_some_and(|it| it.contains(&axis))
    }

    fn transpose(&self, x: Value, permutation: &[usize], part: &Part) -> Expr<'a> {
        let mut wanted = part.clone();
        permutation.iter().zip(part).for_each(|(&from, &position)| wanted[from] = position);
        let rest = spanned(part, permutation.iter().map(|&from| within(&wanted, from)));
        self.part(x, wanted).transpose(rest)
    }

    fn reduce(&self, node: &Node, op: Reduction, over: &Over, part: &Part) -> Expr<'a> {
        let (x, wanted) = (node.args[0], self.linked(node, part));
        let spans = over.axes.iter().copied().filter(|&axis| wanted[axis].is_none());
        let (short, long): (Dims, Dims) = spans.partition(|&axis| self.is_apart(x, axis));
        let parts = all_parts(self.graph.shape(x), &short, wanted);
        let axes: Dims = long.iter().map(|&axis| within(&parts[0], axis)).collect();
        let terms: Vec<_> = parts.into_iter().map(|it| self.part(x, it)).collect();
        let combine = op.of_pair(node.ty().dtype).expect("it is splittable");
        let total = pairwise(&Op::Binary(combine), &terms);
        if long.is_empty() {
            total
        } else {
            total.reduce(op, &Over { axes, keep: over.keep && !part.iter().any(Option::is_some) })
        }
    }

    fn slice(&self, x: Value, cuts: &[Cut], part: &Part) -> Expr<'a> {
        let mut results = part.iter();
        let source = |cut: &Cut| match *cut {
            Cut::At(position) => Some(position),
            Cut::Range { start, step, .. } => {
                results.next().copied().flatten().map(|position| start.wrapping_add_signed(position as isize * step))
            }
        };
        let wanted: Part = cuts.iter().map(source).collect();
        // Where `x` is whole, one slice of it does.
        if self.split[x.node.index()].is_empty() && wanted.contains(&None) {
            let cuts = wanted.iter().zip(cuts).map(|(position, &cut)| position.map_or(cut, Cut::At)).collect();
            return sliced(self.part(x, whole(self.graph.shape(x))), cuts);
        }
        let rest = spanned(&wanted, cuts.iter().copied());
        sliced(self.part(x, wanted), rest)
    }

    fn concat(&self, args: &[Value], axis: usize, part: &Part) -> Expr<'a> {
        let Some(mut position) = part[axis] else {
            let parts: Vec<_> = args.iter().map(|&arg| self.part(arg, part.clone())).collect();
            return self.b.apply(Op::Concat(within(part, axis)), &parts);
        };
        let mut args = args;
        while let Some(rest) = position.checked_sub(self.graph.shape(args[0])[axis]) {
            (position, args) = (rest, &args[1..]);
        }
        let mut wanted = part.clone();
        wanted[axis] = Some(position);
        self.part(args[0], wanted)
    }

    fn stack(&self, args: &[Value], axis: usize, part: &Part) -> Expr<'a> {
        let mut wanted = part.clone();
        match wanted.remove(axis) {
            Some(position) => self.part(args[position], wanted),
            None => {
                let parts: Vec<_> = args.iter().map(|&arg| self.part(arg, wanted.clone())).collect();
                self.b.apply(Op::Stack(within(part, axis)), &parts)
            }
        }
    }

    /// A part of a pad, or `None` if it lies in the border and so is all zeros.
    fn pad(&self, x: Value, padding: &[Padding], part: &Part) -> Option<Expr<'a>> {
        let mut wanted = part.clone();
        for (axis, position) in part.iter().enumerate().filter_map(|(axis, position)| Some((axis, (*position)?))) {
            let Padding { before, between, .. } = padding[axis];
            wanted[axis] =
                Some((0..self.graph.shape(x)[axis]).find(|source| before + source * (between + 1) == position)?);
        }
        let (x, rest): (_, Vec<_>) = (self.part(x, wanted), spanned(part, padding.iter().copied()));
        Some(if rest.iter().all(|pad| *pad == Padding::default()) { x } else { x.apply(Op::Pad(rest)) })
    }
}

fn sliced(x: Expr<'_>, cuts: Vec<Cut>) -> Expr<'_> {
    let is_whole = cuts.iter().zip(x.shape().iter()).all(|(&cut, &len)| cut == Cut::span(0, len));
    if is_whole { x } else { x.apply(Op::Slice(cuts)) }
}

fn pairwise<'b>(op: &Op, terms: &[Expr<'b>]) -> Expr<'b> {
    match terms.split_at(terms.len().div_ceil(2)) {
        (&[only], []) => only,
        (left, right) => left[0].builder.apply(op.clone(), &[pairwise(op, left), pairwise(op, right)]),
    }
}
