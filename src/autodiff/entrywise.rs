//! The Jacobian of a small function, entry by entry.
//!
//! It takes the tape, and spells its linear maps out as a graph with a vertex for each entry of each tangent and a slope on
//! each edge. The result is a stack of the [`slopes`](super::slopes) between its ends.
//! No unit vector is ever pushed through, so a structural zero is an edge that is not there.

use std::sync::Arc;

use super::elimination::Vertex;
use super::masked::Masked;
use super::samples::kinds;
use super::slopes::{Row, SlopeGraph};
use super::tape::{Entry, Linear, Slot, Tangent, Tape};
use crate::data::{Array, DType, Scalar, Shape, Type};
use crate::interp;
use crate::ir::{Cut, Expr, Linalg, Meta, Op, Over, Unary, Value, product_lens};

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

    let mut entries = Entries { graph: SlopeGraph::new(b, ty.dtype), slots: Vec::new() };
    for (shape, (_, name)) in shapes.iter().zip(sources) {
        b.set_context(Meta { stem: name.as_ref().map(|name| format!("d{name}").into()), ..context.clone() });
        entries.slots.push((0..shape.size()).map(|_| Some(entries.graph.source())).collect());
    }
    let mut budget = MAX_EDGES.min(MAX_EDGES_PER_MAP * maps.len());
    for map in &maps[sources.len()..] {
        b.set_context(map.context.clone());
        let rows = entries.rows(tape, map)?;
        budget = budget.checked_sub(rows.iter().map(Vec::len).sum())?;
        entries.slots.push(rows.into_iter().map(|row| entries.graph.entry(row)).collect());
    }
    b.set_context(context.clone());
    let slopes = entries.graph.accumulate(&entries.slots[target.slot?], is_symmetric, |it| kinds(&b.graph(), it))?;
    let entries: Vec<_> = slopes.into_iter().map(|slope| slope.map(Masked::zeroed)).collect();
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

/// The tape so far, spelled out.
struct Entries<'a> {
    graph: SlopeGraph<'a>,
    /// For each map, the vertex of each of its entries that is not zero.
    slots: Vec<Vec<Option<Vertex>>>,
}

impl<'a> Entries<'a> {
    /// For each entry of a map's result, its edges.
    fn rows(&mut self, tape: &Tape<'a>, entry: &Entry<'a>) -> Option<Vec<Row<'a>>> {
        let (shape, unit) = (&entry.ty.shape, self.graph.unit());
        let row = |(position, index): (usize, crate::data::Dims)| {
            let own = |x: Slot, slope: Masked<'a>| vec![(x, position, slope)];
            let terms = match entry.map {
                Linear::Add(left, right) => [own(left, unit), own(right, unit)].concat(),
                Linear::Neg(x) => own(x, Masked::dense(self.graph.number(-1.0))),
                Linear::Scale(x, factor) => own(x, Masked::dense(self.at(factor, &index))),
                Linear::Divide(x, divisor) => {
                    let divisor = self.at(divisor, &index);
                    own(x, self.graph.reciprocal(divisor))
                }
                Linear::Mask(x, condition) if is_regular(condition) => {
                    let condition = self.at(condition, &index);
                    return Some(
                        self.slots[x][position].map_or_else(Row::new, |it| self.graph.only_where(it, condition)),
                    );
                }
                Linear::Mask(x, condition) => own(x, unit.only_where(self.at(condition, &index))),
                Linear::Guard(x, condition) => own(x, unit.guarded_by(self.at(condition, &index))),
                Linear::Relative { source, origin, ref rows } => {
                    let term = |other: crate::data::Dims| {
                        let (is_origin, is_own) = (self.at(origin, &other), f64::from(other == index));
                        let slope = is_origin.select(self.graph.number(is_own - 1.0), is_own);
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

    fn inverse(&mut self, op: Linalg, matrix: Expr<'a>) -> Expr<'a> {
        let identity = self.graph.share(Op::Eye(self.graph.dtype, matrix.shape()[matrix.rank() - 1]), &[]);
        let identities = self.graph.share(Op::Broadcast(matrix.shape()), &[identity]);
        self.graph.share(Op::Linalg(op), &[matrix, identities])
    }

    /// The entry of `x` that broadcasts to an index.
    fn at(&mut self, x: Expr<'a>, index: &[usize]) -> Expr<'a> {
        let shape = x.shape();
        if let Some(condition) = x.operand_of(Unary::Not) {
            // Entry by entry, the two branches of a `where` must still be seen to complete each other.
            let condition = self.at(condition, index);
            return self.graph.share(Op::Unary(Unary::Not), &[condition]);
        }
        let cuts = index[index.len() - shape.rank()..].iter().zip(shape.iter()).map(|(at, len)| Cut::At(at % len));
        if shape.rank() == 0 { x } else { self.graph.share(Op::Slice(cuts.collect()), &[x]) }
    }

    fn flat_at(&mut self, x: Expr<'a>, position: usize) -> Expr<'a> {
        self.at(x, &x.shape().index_at(position))
    }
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
