//! Unrolls short axes in the graph: a tensor of shape `[n, 3]` becomes three *parts* of shape `[n, 1]`.
//!
//! It takes a graph of primitives, and gives one with the same inputs and outputs. A sum along an unrolled axis becomes
//! a few additions, which fuse with everything around them, and the vectors then run along a long axis:
//!
//! ```text
//! sum(x*y, 1)      →      x[:, 0]*y[:, 0] + x[:, 1]*y[:, 1] + x[:, 2]*y[:, 2]
//! ```

mod choice;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use self::choice::{Link, links};
use crate::data::{Dims, Shape};
use crate::error::Result;
use crate::ir::{Builder, Cut, Expr, Graph, Node, NodeId, Op, Output, Over, Padding, Reduction, Translation, Value};
use crate::target::Target;

/// Names a part of a tensor: for each axis, the one position that the part has along it, or `None` if it spans the
/// axis.
type Part = smallvec::SmallVec<[Option<usize>; 4]>;

pub(super) fn unroll(graph: Graph, target: &Target) -> Result<Graph> {
    let chosen = choice::chosen_axes(&graph, target);
    if chosen.is_empty() {
        return Ok(graph);
    }
    let split: Vec<_> = graph
        .iter()
        .map(|(id, _)| chosen.get(&id.value()).map_or_else(Dims::new, |axes| choice::split_axes(&graph, id, axes)))
        .collect();
    // A node's first part stands for it in the origins of derivatives.
    let (b, mut firsts) = (Builder::sharing(), Translation::new(&graph));
    let mut unroller = Unroller { graph: &graph, b: &b, chosen: &chosen, split: &split, parts: FxHashMap::default() };
    for (id, node) in graph.iter() {
        b.set_context(firsts.meta(&node.meta));
        for part in all_parts(&node.ty().shape, &split[id.index()], whole(&node.ty().shape)) {
            let first = unroller.compute(id, &part).value;
            firsts.record(id, smallvec::smallvec![first]);
            unroller.parts.insert((id.value(), part), b.expr(first));
            for (result, ty) in node.types.iter().enumerate().skip(1) {
                unroller.parts.insert((id.result(result), whole(&ty.shape)), b.expr(first.node.result(result)));
            }
        }
    }
    let output = |Output { name, value }: &Output| {
        b.set_context(firsts.meta(&graph[value.node].meta));
        Output { name: name.clone(), value: unroller.part(*value, whole(graph.shape(*value))).value }
    };
    let outputs = graph.outputs.iter().map(output).collect();
    Ok(b.finish(outputs)?.pruned(true))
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

fn shape_of(part: &Part, whole: &Shape) -> Shape {
    part.iter().zip(whole.iter()).map(|(position, &len)| if position.is_some() { 1 } else { len }).collect()
}

struct Unroller<'a> {
    graph: &'a Graph,
    b: &'a Builder,
    chosen: &'a BTreeMap<Value, Dims>,
    split: &'a [Dims],
    /// Each node's parts along exactly the axes that it is split along.
    parts: FxHashMap<(Value, Part), Expr<'a>>,
}

impl<'a> Unroller<'a> {
    /// Any part of a value that has been computed: put together from smaller ones, or cut from a larger one.
    fn part(&self, value: Value, mut wanted: Part) -> Expr<'a> {
        let (shape, split) = (self.graph.shape(value), &self.split[value.node.index()]);
        if let Some(&axis) = split.iter().find(|&&axis| wanted[axis].is_none()) {
            let parts: Vec<_> = all_parts(shape, &[axis], wanted).into_iter().map(|it| self.part(value, it)).collect();
            return self.b.apply(Op::Concat(axis), &parts);
        }
        let to_cut = |(axis, &len): (usize, &usize)| match split.contains(&axis) {
            true => Cut::span(0, 1),
            false => wanted[axis].take().map_or(Cut::span(0, len), |position| Cut::span(position, 1)),
        };
        let cuts = shape.iter().enumerate().map(to_cut).collect();
        sliced(self.parts[&(value, wanted)], cuts)
    }

    fn compute(&self, id: NodeId, part: &Part) -> Expr<'a> {
        let (node, b) = (&self.graph[id], self.b);
        let shape = shape_of(part, &node.ty().shape);
        let operand = |position: usize| self.part(node.args[position], self.linked(node, position, part));
        match &node.op {
            Op::Input(_) => b.expr(b.copy(node, &[])[0]),
            Op::Fill(value, _) => b.fill(*value, &shape),
            Op::Broadcast(_) => operand(0).broadcast_to(&shape),
            Op::Reshape(_) => operand(0).reshape(&shape),
            Op::Reduce(op, over) => self.reduce(node, *op, over, part).reshape(&shape),
            Op::Slice(cuts) => self.slice(node.args[0], cuts, part).reshape(&shape),
            Op::Concat(axis) => self.concat(&node.args, *axis, part),
            Op::Pad(padding) => {
                self.pad(node.args[0], padding, part).unwrap_or_else(|| b.zeros(&node.ty().with_shape(shape)))
            }
            op => b.apply(op.clone(), &(0..node.args.len()).map(operand).collect::<Vec<_>>()),
        }
    }

    /// The part of an operand that goes into a part of the result.
    fn linked(&self, node: &Node, position: usize, part: &Part) -> Part {
        let (operand, result) = (self.graph.shape(node.args[position]), &node.ty().shape);
        let mut wanted = whole(operand);
        for Link { from, mut to } in links(self.graph, node, position) {
            let at = |axis: usize| if result[axis] == 1 { Some(0) } else { part[axis] };
            if let Some(flat) = to.try_fold(0, |flat, axis| Some(flat * result[axis] + at(axis)?)) {
                let index = Shape::from(&operand[from.clone()]).index_at(flat);
                from.zip(index).for_each(|(axis, position)| wanted[axis] = Some(position));
            }
        }
        wanted
    }

    fn reduce(&self, node: &Node, op: Reduction, over: &Over, part: &Part) -> Expr<'a> {
        let (x, shape) = (node.args[0], self.graph.shape(node.args[0]));
        let axes = over.axes.iter().copied().filter(|&axis| shape[axis] > 1);
        let (short, long): (Dims, Dims) =
            axes.partition(|axis| self.chosen.get(&x).is_some_and(|it| it.contains(axis)));
        let terms: Vec<_> =
            all_parts(shape, &short, self.linked(node, 0, part)).into_iter().map(|it| self.part(x, it)).collect();
        let total = pairwise(&Op::Binary(op.monoid(node.ty().dtype).expect("composites are expanded").0), &terms);
        if long.is_empty() { total } else { total.reduce(op, &Over::keeping(&long)) }
    }

    fn slice(&self, x: Value, cuts: &[Cut], part: &Part) -> Expr<'a> {
        let mut results = part.iter();
        let source = |cut: &Cut| match *cut {
            Cut::At(position) => Some(position),
            Cut::Range { start, len, step } => {
                let position = results.next().copied().flatten().or((len == 1).then_some(0));
                position.map(|position| start.wrapping_add_signed(position as isize * step))
            }
        };
        let wanted: Part = cuts.iter().map(source).collect();
        let rest = wanted.iter().zip(cuts).map(|(at, &cut)| if at.is_some() { Cut::span(0, 1) } else { cut }).collect();
        sliced(self.part(x, wanted), rest)
    }

    fn concat(&self, args: &[Value], axis: usize, part: &Part) -> Expr<'a> {
        let Some(mut position) = part[axis] else {
            return self
                .b
                .apply(Op::Concat(axis), &args.iter().map(|&arg| self.part(arg, part.clone())).collect::<Vec<_>>());
        };
        let mut args = args;
        while let Some(rest) = position.checked_sub(self.graph.shape(args[0])[axis]) {
            (position, args) = (rest, &args[1..]);
        }
        let mut wanted = part.clone();
        wanted[axis] = Some(position);
        self.part(args[0], wanted)
    }

    /// A part of a pad, or `None` if it lies in the border and so is all zeros.
    fn pad(&self, x: Value, padding: &[Padding], part: &Part) -> Option<Expr<'a>> {
        let (mut wanted, mut rest) = (part.clone(), padding.to_vec());
        for (axis, position) in part.iter().enumerate().filter_map(|(axis, position)| Some((axis, (*position)?))) {
            let Padding { before, between, .. } = std::mem::take(&mut rest[axis]);
            wanted[axis] =
                Some((0..self.graph.shape(x)[axis]).find(|source| before + source * (between + 1) == position)?);
        }
        let x = self.part(x, wanted);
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
