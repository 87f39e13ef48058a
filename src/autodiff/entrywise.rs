//! The Jacobian of a small function, entry by entry.
//!
//! It takes the tape, and spells its linear maps out as a graph with a vertex for each entry of each tangent and a slope on
//! each edge. [`elimination`](super::elimination) plans the sums and products of those slopes, and the result is a stack of
//! them. No unit vector is ever pushed through, so a structural zero is an edge that is not there.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::elimination::{Edge, Kind, Plan, Problem, Step, Vertex};
use super::masked::{Masked, Zeros};
use super::samples::kinds;
use super::tape::{Entry, Linear, Slot, Tangent, Tape};
use crate::data::{Array, DType, Scalar, Shape, Type};
use crate::interp;
use crate::ir::{Builder, Cut, Expr, Linalg, Meta, Op, Over, Unary, Value, Values, product_lens};

/// The most entries of a tangent, and of the Jacobian.
const MAX_TANGENT_ENTRIES: usize = 256;
pub(super) const MAX_JACOBIAN_ENTRIES: usize = 4096;
/// The most edges in all, and in the mean for one map. A denser tape runs better as vectors and matrix products.
const MAX_EDGES: usize = 30_000;
const MAX_EDGES_PER_MAP: usize = 48;

/// The Jacobian of `target` by each source, unless the tape is too large or has a map that is not spelled out. Each source
/// comes with its name.
pub(super) fn jacobians<'a>(
    tape: &Tape<'a>,
    sources: &[(Tangent<'a>, Option<Arc<str>>)],
    (target, ty): (Tangent<'a>, &Type),
    is_symmetric: bool,
) -> Option<Vec<Value>> {
    let (b, maps, context) = (tape.builder, tape.entries.borrow(), tape.builder.context());
    let shapes: Vec<_> = sources.iter().map(|(source, _)| Some(&maps[source.slot?].ty.shape)).collect::<Option<_>>()?;
    let (rows, columns) = (ty.shape.size(), shapes.iter().map(|shape| shape.size()).sum::<usize>());
    let is_small = |it: &Entry<'_>| (1..=MAX_TANGENT_ENTRIES).contains(&it.ty.shape.size()) && it.ty.dtype == ty.dtype;
    let has_twins = sources.iter().enumerate().any(|(position, (source, _))| source.slot != Some(position));
    if has_twins || !maps.iter().all(is_small) || rows.saturating_mul(columns) > MAX_JACOBIAN_ENTRIES {
        return None;
    }

    let mut graph =
        SlopeGraph { b, dtype: ty.dtype, vertices: Vec::new(), slots: Vec::new(), shared: FxHashMap::default() };
    for (shape, (_, name)) in shapes.iter().zip(sources) {
        b.set_context(Meta { stem: name.as_ref().map(|name| format!("d{name}").into()), ..context.clone() });
        let entries = (0..shape.size()).map(|_| Some(graph.vertex(Vec::new()))).collect();
        graph.slots.push(entries);
    }
    let mut budget = MAX_EDGES.min(MAX_EDGES_PER_MAP * maps.len());
    for map in &maps[sources.len()..] {
        b.set_context(map.context.clone());
        let rows = graph.rows(tape, map)?;
        budget = budget.checked_sub(rows.iter().map(Vec::len).sum())?;
        let entries = rows.into_iter().map(|row| graph.entry(row)).collect();
        graph.slots.push(entries);
    }
    b.set_context(context.clone());
    for row in 0..rows {
        let edge = graph.slots[target.slot?][row].map(|from| (from, graph.unit()));
        graph.vertex(edge.into_iter().collect());
    }

    let entries = graph.accumulate(columns, rows, is_symmetric)?;
    b.set_context(context);
    let (zero, mut start) = (b.number(ty.dtype, 0.0), 0);
    let jacobian = |shape: &&Shape| {
        let own = start..start + shape.size();
        start = own.end;
        let entries = entries.chunks(columns).flat_map(|row| &row[own.clone()]).map(|it| it.unwrap_or(zero));
        let stack =
            |parts: Vec<Expr<'a>>, &len: &usize| parts.chunks(len).map(|it| b.apply(Op::Stack(0), it)).collect();
        ty.shape.iter().chain(shape.iter()).rev().fold(entries.collect(), stack)[0].value
    };
    Some(shapes.iter().map(jacobian).collect())
}

/// The edges into a vertex: where each comes from, and its slope.
type Row<'a> = Vec<(Vertex, Masked<'a>)>;

struct SlopeGraph<'a> {
    b: &'a Builder,
    dtype: DType,
    /// With the context of the map that made each.
    vertices: Vec<(Row<'a>, Meta)>,
    /// For each map so far, the vertex of each of its entries that is not zero.
    slots: Vec<Vec<Option<Vertex>>>,
    shared: FxHashMap<(Op, Values), Expr<'a>>,
}

impl<'a> SlopeGraph<'a> {
    fn vertex(&mut self, row: Row<'a>) -> Vertex {
        self.vertices.push((row, self.b.context()));
        self.vertices.len() - 1
    }

    /// The vertex for an entry with these edges. A mere copy of another is that one.
    fn entry(&mut self, row: Row<'a>) -> Option<Vertex> {
        match row[..] {
            [] => None,
            [(from, slope)] if slope.mask.is_none() && is_literal(slope.value, 1.0) => Some(from),
            _ => Some(self.vertex(row)),
        }
    }

    /// For each entry of a map's result, its edges.
    fn rows(&mut self, tape: &Tape<'a>, entry: &Entry<'a>) -> Option<Vec<Row<'a>>> {
        let (shape, unit) = (&entry.ty.shape, self.unit());
        let row = |(position, index): (usize, crate::data::Dims)| {
            let own = |x: Slot, slope: Masked<'a>| vec![(x, position, slope)];
            let terms = match entry.map {
                Linear::Add(left, right) => [own(left, unit), own(right, unit)].concat(),
                Linear::Neg(x) => own(x, Masked::dense(self.number(-1.0))),
                Linear::Scale(x, factor) => own(x, Masked::dense(self.at(factor, &index))),
                Linear::Divide(x, divisor) => {
                    let operands = [unit.value, self.at(divisor, &index)];
                    own(x, Masked::dense(self.share(Op::Binary(crate::ir::Binary::Div), &operands)))
                }
                Linear::Mask(x, condition) if is_regular(condition) => {
                    let condition = self.at(condition, &index);
                    return Some(self.slots[x][position].map_or_else(Row::new, |it| self.only_where(it, condition)));
                }
                Linear::Mask(x, condition) => own(x, unit.only_where(self.at(condition, &index))),
                Linear::Guard(x, condition) => own(x, unit.guarded_by(self.at(condition, &index))),
                Linear::Relative { source, origin, ref rows } => {
                    let term = |other: crate::data::Dims| {
                        let (is_origin, is_own) = (self.at(origin, &other), f64::from(other == index));
                        let slope = is_origin.select(self.number(is_own - 1.0), is_own);
                        (source, flat(shape, &other), Masked::dense(slope))
                    };
                    shape.indices().filter(|other| are_in_one_row(rows, other, &index)).map(term).collect()
                }
                Linear::MatmulLeft(left, right) => {
                    let pairs = product_pairs(&tape.ty(left).shape, &right.shape(), shape, position);
                    let term = |[own, other]: [usize; 2]| (left, own, Masked::dense(self.flat_at(right, other)));
                    pairs.map(term).collect()
                }
                Linear::MatmulRight(left, right) => {
                    let pairs = product_pairs(&left.shape(), &tape.ty(right).shape, shape, position);
                    let term = |[other, own]: [usize; 2]| (right, own, Masked::dense(self.flat_at(left, other)));
                    pairs.map(term).collect()
                }
                Linear::Solve(op, matrix, x) => {
                    let (inverse, n) = (self.inverse(op, matrix), shape[shape.rank() - 2]);
                    let (batch, &[row, column]) = index.split_last_chunk()?;
                    let others = match op {
                        Linalg::SolveLower => 0..row + 1,
                        Linalg::SolveUpper => row..n,
                        _ => 0..n,
                    };
                    let term = |other: usize| {
                        let slope = Masked::dense(self.at(inverse, &[batch, &[row, other]].concat()));
                        (x, flat(shape, &[batch, &[other, column]].concat()), slope)
                    };
                    others.map(term).collect()
                }
                _ => return None,
            };
            let edge = |(x, position, slope): (Slot, usize, Masked<'a>)| Some((self.slots[x][position]?, slope));
            Some(terms.into_iter().filter_map(edge).collect())
        };
        match copies(tape, entry) {
            None => shape.indices().enumerate().map(row).collect(),
            Some(copies) => {
                let edge = |(x, position): (Slot, usize)| Some((self.slots[x][position]?, unit));
                Some(copies.into_iter().map(|terms| terms.into_iter().filter_map(edge).collect()).collect())
            }
        }
    }

    /// A vertex's edges, with their slopes zeroed where `condition` does not hold. That does for the mask of a rule's own
    /// singular point, and saves carrying it along every path.
    fn only_where(&self, vertex: Vertex, condition: Expr<'a>) -> Row<'a> {
        let zeroed = |(from, slope): (Vertex, Masked<'a>)| match self.vertices[from].0.len() {
            1.. if slope.mask.is_none() && is_literal(slope.value, 1.0) => self.only_where(from, condition),
            _ => vec![(from, slope.scaled(|value| condition.select(value, 0.0)))],
        };
        match &self.vertices[vertex].0[..] {
            [] => vec![(vertex, Masked::dense(condition.cast(self.dtype)))],
            row => row.iter().copied().flat_map(zeroed).collect(),
        }
    }

    fn inverse(&mut self, op: Linalg, matrix: Expr<'a>) -> Expr<'a> {
        let identity = self.share(Op::Eye(self.dtype, matrix.shape()[matrix.rank() - 1]), &[]);
        let identities = self.share(Op::Broadcast(matrix.shape()), &[identity]);
        self.share(Op::Linalg(op), &[matrix, identities])
    }

    /// The entry of `x` that broadcasts to an index.
    fn at(&mut self, x: Expr<'a>, index: &[usize]) -> Expr<'a> {
        let shape = x.shape();
        if let Some(condition) = x.operand_of(Unary::Not) {
            // Entry by entry, the two branches of a `where` must still be seen to complete each other.
            let condition = self.at(condition, index);
            return self.share(Op::Unary(Unary::Not), &[condition]);
        }
        let cuts = index[index.len() - shape.rank()..].iter().zip(shape.iter()).map(|(at, len)| Cut::At(at % len));
        if shape.rank() == 0 { x } else { self.share(Op::Slice(cuts.collect()), &[x]) }
    }

    fn flat_at(&mut self, x: Expr<'a>, position: usize) -> Expr<'a> {
        self.at(x, &x.shape().index_at(position))
    }

    fn number(&mut self, value: f64) -> Expr<'a> {
        self.share(Op::literal(Scalar::new(self.dtype, value)), &[])
    }

    fn unit(&mut self) -> Masked<'a> {
        Masked::dense(self.number(1.0))
    }

    /// One node for equal ops, since masks are told apart by their nodes.
    fn share(&mut self, op: Op, args: &[Expr<'a>]) -> Expr<'a> {
        let key = (op.clone(), args.iter().map(|arg| arg.value).collect());
        *self.shared.entry(key).or_insert_with(|| self.b.apply(op, args))
    }

    /// The Jacobian's entries, by target and then by source.
    fn accumulate(&mut self, sources: usize, targets: usize, is_symmetric: bool) -> Option<Vec<Option<Expr<'a>>>> {
        let ends =
            self.vertices.iter().enumerate().flat_map(|(to, (row, _))| row.iter().map(move |it| (it.0, to, it.1)));
        let slopes: Vec<_> = ends.clone().map(|(.., slope)| slope).collect();
        let kinds = kinds(&self.b.graph(), &slopes.iter().map(|slope| slope.value.value).collect::<Vec<_>>());
        let edges: Vec<_> = ends.zip(kinds).map(|((from, to, _), kind)| Edge { from, to, kind }).collect();
        let plan = Problem { edges: &edges, vertices: self.vertices.len(), sources, targets, is_symmetric }.solve()?;
        Some(self.carry_out(&plan, &slopes))
    }

    /// Even a slope that is a constant zero is multiplied out, since the result may yet be differentiated by that constant.
    fn carry_out(&mut self, plan: &Plan, given: &[Masked<'a>]) -> Vec<Option<Expr<'a>>> {
        let needed = plan.needed(|_: Kind| false);
        let mut order: Vec<_> = (0..plan.steps.len()).filter(|&step| needed[step]).collect();
        // The program's order, in which each slope still comes after the shorter ones that it is made of.
        order.sort_by_key(|&step| (plan.steps[step].1.to, Reverse(plan.steps[step].1.from)));
        let (mut slopes, mut ends) = (vec![None; plan.steps.len()], None);
        for position in order {
            let (step, Edge { from, to, .. }) = plan.steps[position];
            if ends.replace((from, to)) != Some((from, to)) {
                self.b.set_context(self.context(from, to));
            }
            let earlier = |step: usize| -> Masked<'a> { slopes[step].expect("the order is topological") };
            slopes[position] = Some(match step {
                Step::Given(edge) => given[edge],
                Step::Product(a, b) => self.product(earlier(a), earlier(b)),
                Step::Sum(a, b) => self.with_shared_mask(earlier(a).plus(earlier(b))),
            });
        }
        plan.entries.iter().map(|&step| Some(slopes[step?]?.zeroed())).collect()
    }

    /// The slope of `w` by `x` goes by `dw_dx`.
    fn context(&self, from: Vertex, to: Vertex) -> Meta {
        let [tail, head] = [from, to].map(|vertex| &self.vertices[vertex].1);
        let both = head.stem.as_ref().zip(tail.stem.as_ref()).filter(|(head, tail)| head != tail);
        Meta { stem: both.map(|(head, tail)| format!("{head}_{tail}").into()).or(head.stem.clone()), ..head.clone() }
    }

    fn product(&mut self, a: Masked<'a>, b: Masked<'a>) -> Masked<'a> {
        let is_unit = |it: Masked<'a>| is_literal(it.value, 1.0) || is_literal(it.value, -1.0);
        let (a, b) = if is_unit(a) { (b, a) } else { (a, b) };
        let product = match is_unit(b) {
            true if is_literal(b.value, 1.0) => a,
            true if is_literal(a.value, -1.0) => Masked { value: self.number(1.0), ..a },
            true if is_literal(a.value, 1.0) => Masked { value: b.value, ..a },
            true => a.negated(),
            false => a.scaled(|value| value * b.value),
        };
        let product = Masked { is_guard: a.is_guard || b.is_guard, ..product };
        match b.mask {
            Some(mask) if a.mask.is_none_or(|own| own.value != mask.value) => {
                self.with_shared_mask(Masked { zeros: Zeros::Unknown, ..product }.only_where(mask))
            }
            _ => product,
        }
    }

    fn with_shared_mask(&mut self, slope: Masked<'a>) -> Masked<'a> {
        let shared = |mask: Expr<'a>| match mask.definition() {
            (op @ Op::Binary(_), args) => {
                *self.shared.entry((op, args.iter().map(|it| it.value).collect())).or_insert(mask)
            }
            _ => mask,
        };
        Masked { mask: slope.mask.map(shared), ..slope }
    }
}

fn is_literal(x: Expr<'_>, value: f64) -> bool {
    x.fixed_literal().is_some_and(|literal| literal.is(value))
}

/// Whether a condition holds everywhere but at a rule's singular point.
fn is_regular(condition: Expr<'_>) -> bool {
    condition.operand_of(Unary::Not).is_some_and(|it| it.operand_of(Unary::Singular).is_some())
}

fn flat(shape: &Shape, index: &[usize]) -> usize {
    index.iter().zip(shape.strides()).map(|(position, stride)| position * stride).sum()
}

fn are_in_one_row(rows: &Over, a: &[usize], b: &[usize]) -> bool {
    (0..a.len()).all(|axis| a[axis] == b[axis] || rows.axes.contains(&axis))
}

/// For a map that only moves entries and adds them up: those that go into each entry of its result.
fn copies(tape: &Tape<'_>, entry: &Entry<'_>) -> Option<Vec<Vec<(Slot, usize)>>> {
    let mut rows = vec![Vec::new(); entry.ty.shape.size()];
    let shape = |x: Slot| tape.ty(x).shape;
    match entry.map {
        Linear::Apply(x, Op::Reduce(_, ref over)) => {
            let kept = over.kept().result_shape(&shape(x));
            for (position, mut index) in shape(x).indices().enumerate() {
                over.axes.iter().for_each(|&axis| index[axis] = 0);
                rows[flat(&kept, &index)].push((x, position));
            }
        }
        Linear::Apply(x, Op::Cumsum(axis)) => {
            let stride = shape(x).strides()[axis];
            for (position, index) in shape(x).indices().enumerate() {
                rows[position].extend((0..=index[axis]).map(|back| (x, position - back * stride)));
            }
        }
        Linear::Apply(x, Op::Cast(_)) => rows.iter_mut().zip(0..).for_each(|(row, position)| row.push((x, position))),
        Linear::Apply(x, ref op) => return moved(op, &[(Some(x), shape(x))]),
        Linear::Concat(axis, ref parts) => {
            return moved(&Op::Concat(axis), &parts.iter().map(|(x, ty)| (*x, ty.shape.clone())).collect::<Vec<_>>());
        }
        _ => return None,
    }
    Some(rows)
}

/// Where an op moves the entries of its operands, as the interpreter says of their labels. A pad's zeros have none.
fn moved(op: &Op, operands: &[(Option<Slot>, Shape)]) -> Option<Vec<Vec<(Slot, usize)>>> {
    let mut labels = vec![None];
    let labelled = |(x, shape): &(Option<Slot>, Shape)| {
        let first = labels.len();
        labels.extend((0..shape.size()).map(|position| x.zip(Some(position))));
        Array::collect(&Type::new(DType::I64, shape), (first..labels.len()).map(|it| Ok(Scalar::I64(it as i64)))).ok()
    };
    let operands: Vec<_> = operands.iter().map(labelled).collect::<Option<_>>()?;
    let result = interp::eval(op, &operands.iter().collect::<Vec<_>>()).ok()?.pop()?;
    Some(result.scalars().map(|label| labels[label.to::<i64>() as usize].into_iter().collect()).collect())
}

/// The positions in both operands of a matrix product whose products go into one `position` of its `result`.
fn product_pairs(
    left: &Shape,
    right: &Shape,
    result: &Shape,
    position: usize,
) -> impl Iterator<Item = [usize; 2]> + use<> {
    let [rows, inner, columns] = product_lens(left, right);
    let batch_axes = |shape: &Shape| shape.rank().saturating_sub(2);
    let batch = Shape::from(&result[..batch_axes(left).max(batch_axes(right))]).index_at(position / (rows * columns));
    let [left_batch, right_batch] = [left, right].map(|shape| {
        let lens = &shape[..batch_axes(shape)];
        lens.iter().zip(&batch[batch.len() - lens.len()..]).fold(0, |flat, (len, at)| flat * len + at % len)
    });
    let (row, column) = (position / columns % rows, position % columns);
    (0..inner).map(move |k| [(left_batch * rows + row) * inner + k, (right_batch * inner + k) * columns + column])
}
