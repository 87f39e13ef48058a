//! The transpose of slicing. Each slice alone would be padded to the whole, which for code that takes a tensor apart
//! element by element is quadratic; so the slices of one tensor are put back together, by concatenation.

use std::collections::BTreeMap;

use super::masked::{Masked, Zeros};
use crate::data::{Scalar, Shape, Type};
use crate::ir::{Cut, Expr, Op, Padding};

/// The start and the length along one axis.
type Span = (usize, usize);

/// The cotangent of a slice, with the axes that it dropped restored, and where it came from.
pub(super) struct Piece<'a> {
    spans: Vec<Span>,
    cotangent: Masked<'a>,
}

impl<'a> Piece<'a> {
    /// `cotangent` must have the slice's full shape.
    pub fn new(cotangent: Masked<'a>, cuts: &[Cut]) -> Self {
        let ranges = cuts.iter().map(|cut| match *cut {
            Cut::At(position) => (position, 1, 1),
            Cut::Range { start, len, step } => (start, len, step),
        });
        let lens = ranges.clone().map(|(_, len, _)| len).collect();
        let mut cotangent = cotangent.moved(|x| x.reshape(&lens));
        let (mut spans, mut gaps) = (Vec::new(), Vec::new());
        for (axis, (start, len, step)) in ranges.enumerate() {
            let gap = Padding { between: step.unsigned_abs() - 1, ..Padding::default() };
            if step < 0 {
                cotangent = cotangent.moved(|x| x.reverse(axis));
            }
            spans.push((if step < 0 { start + 1 - gap.padded(len) } else { start }, gap.padded(len)));
            gaps.push(gap);
        }
        Self { spans, cotangent: padded(cotangent, gaps) }
    }
}

/// The sum of `pieces`, each in its place among zeros of shape `whole`.
pub(super) fn assemble<'a>(pieces: Vec<Piece<'a>>, whole: &Shape) -> Option<Masked<'a>> {
    assemble_from(0, pieces, whole)
}

/// The same for pieces that agree in their place along the axes before `axis`.
fn assemble_from<'a>(axis: usize, pieces: Vec<Piece<'a>>, whole: &Shape) -> Option<Masked<'a>> {
    let first = &pieces.first()?.spans;
    if pieces.iter().all(|piece| piece.spans[axis..] == first[axis..]) {
        let padding =
            (0..whole.rank()).map(|i| if i < axis { Padding::default() } else { around(first[i], whole[i]) }).collect();
        return Some(padded(pieces.iter().map(|piece| piece.cotangent).reduce(Masked::plus)?, padding));
    }
    let mut by_span: BTreeMap<Span, Vec<Piece<'a>>> = BTreeMap::new();
    pieces.into_iter().for_each(|piece| by_span.entry(piece.spans[axis]).or_default().push(piece));
    // Spans that overlap go into separate layers, which are added.
    let mut layers: Vec<Vec<(Span, Masked<'a>)>> = Vec::new();
    for (span, group) in by_span {
        let part = (span, assemble_from(axis + 1, group, whole)?);
        match layers.iter_mut().find(|layer| layer.last().is_some_and(|&((start, len), _)| start + len <= span.0)) {
            Some(layer) => layer.push(part),
            None => layers.push(vec![part]),
        }
    }
    layers.iter().map(|layer| joined(layer, axis, whole)).reduce(Masked::plus)
}

/// Parts that lie in order along `axis`, as one.
fn joined<'a>(parts: &[(Span, Masked<'a>)], axis: usize, whole: &Shape) -> Masked<'a> {
    if let [(span, only)] = *parts {
        let padding = (0..whole.rank()).map(|i| if i == axis { around(span, whole[i]) } else { Padding::default() });
        return padded(only, padding.collect());
    }
    let b = parts[0].1.value.builder;
    let concat = |part_of: &dyn Fn(Masked<'a>) -> Expr<'a>| {
        let (mut all, mut end) = (Vec::new(), 0);
        let gap = |like: Expr<'a>, len| {
            (len > 0).then(|| b.zeros(&Type::new(like.dtype(), like.shape().splice(axis, &[len]))))
        };
        for &((start, len), cotangent) in parts {
            let part = part_of(cotangent);
            all.extend(gap(part, start - end).into_iter().chain([part]));
            end = start + len;
        }
        all.extend(gap(all[0], whole[axis] - end));
        b.apply(Op::Concat(axis), &all)
    };
    let everywhere = |like: Expr<'a>| b.fill(Scalar::Bool(true), &like.shape());
    let is_masked = parts.iter().any(|(_, part)| part.mask.is_some());
    Masked {
        value: concat(&|part| part.value),
        mask: is_masked.then(|| {
            concat(&|part| {
                part.mask.map_or_else(|| everywhere(part.value), |mask| mask.broadcast_to(&part.value.shape()))
            })
        }),
        zeros: Zeros::all_if(parts.iter().all(|(_, part)| part.is_zeroed())),
        is_guard: parts.iter().any(|(_, part)| part.is_guard),
    }
}

fn around((start, len): Span, whole: usize) -> Padding {
    Padding { before: start, after: whole - start - len, between: 0 }
}

fn padded(cotangent: Masked<'_>, padding: Vec<Padding>) -> Masked<'_> {
    if padding.iter().all(|&pad| pad == Padding::default()) {
        return cotangent;
    }
    cotangent.moved(|x| x.apply(Op::Pad(padding.clone())))
}
