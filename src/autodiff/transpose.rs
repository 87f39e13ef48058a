//! Reverse mode: the tape run backwards, with each linear map replaced by its transpose.

use super::control;
use super::masked::{Masked, Shares};
use super::slices::Piece;
use super::tape::{Entry, Linear, Slot, Tangent, Tape};
use crate::data::{DType, Dims, Shape, Type};
use crate::ir::{Cut, Expr, Meta, Op, Over, Reduction, Value};

/// The cotangent of each source, given those of some targets. `context` is for putting them together.
pub(super) fn cotangents<'a>(
    tape: &Tape<'a>,
    targets: &[(Tangent<'a>, Expr<'a>)],
    sources: &[Tangent<'a>],
    context: &Meta,
) -> Vec<Option<Value>> {
    let (b, entries) = (tape.builder, tape.entries.borrow());
    let mut shares: Vec<Shares<'a>> = entries.iter().map(|_| Shares::default()).collect();
    let full = |shares: &mut [Shares<'a>], slot: Slot| {
        let shape = &entries[slot].ty.shape;
        Some(shares[slot].total(shape)?.full(shape).value)
    };
    b.set_context(context.clone());
    for (slot, seed) in targets.iter().filter_map(|&(target, seed)| Some((target.slot?, seed))) {
        shares[slot].add(Masked::seed(seed));
    }
    for (slot, entry) in entries.iter().enumerate().rev() {
        b.set_context(entry.context.clone());
        match &entry.map {
            Linear::Source | Linear::Result => {}
            Linear::Control { node, operands } => {
                let results = slot + 1..slot + 1 + b.graph()[*node].types.len();
                let cotangents: Vec<_> = results.map(|result| full(&mut shares, result)).collect();
                let active: Vec<_> = operands.iter().map(Option::is_some).collect();
                for (operand, share) in operands.iter().zip(control::pull(b, *node, &active, &cotangents)) {
                    operand
                        .zip(share)
                        .into_iter()
                        .for_each(|(slot, share)| shares[slot].add(Masked::dense(b.expr(share))));
                }
            }
            _ => {
                let Some(cotangent) = shares[slot].total(&entry.ty.shape).and_then(Masked::unless_zero) else {
                    continue;
                };
                transpose(tape, entry, cotangent, &mut shares);
            }
        }
    }
    b.set_context(context.clone());
    sources.iter().map(|source| full(&mut shares, source.slot?)).collect()
}

/// Hands each operand of `entry` its share of the cotangent `ct`.
fn transpose<'a>(tape: &Tape<'a>, entry: &Entry<'a>, ct: Masked<'a>, shares: &mut [Shares<'a>]) {
    let shape = &entry.ty.shape;
    let mut give = |operand: Slot, share| shares[operand].add(share);
    match entry.map {
        Linear::Source | Linear::Result | Linear::Control { .. } => unreachable!("not a map to one tangent"),
        Linear::Add(left, right) => [left, right].into_iter().for_each(|operand| give(operand, ct)),
        Linear::Neg(x) => give(x, ct.negated()),
        Linear::Scale(x, factor) => give(x, ct.scaled(|value| value * factor)),
        Linear::Divide(x, divisor) => give(x, ct.scaled(|value| value / divisor)),
        Linear::Mask(x, condition) => give(x, ct.only_where(condition)),
        Linear::Apply(x, Op::Slice(ref cuts)) => {
            shares[x].add_piece(Piece::new(ct.moved(|x| x.broadcast_to(shape)), cuts))
        }
        Linear::Apply(x, ref op) => give(x, transpose_op(op, &tape.ty(x), shape, ct)),
        Linear::Gather { source, axis, indices } => {
            let b = tape.builder;
            let source_shape = tape.ty(source).shape;
            let scatter = |x: Expr<'a>| {
                b.apply(Op::ScatterAdd(axis), &[b.zeros(&Type::new(x.dtype(), &source_shape)), indices, x])
            };
            let mask = ct.mask.map(|mask| scatter(mask.cast(DType::I64)).gt(0.0));
            give(source, Masked { value: scatter(ct.zeroed()), mask, is_zeroed: true });
        }
        Linear::Scatter { updates, axis, indices } => {
            give(updates, ct.moved(|x| tape.builder.apply(Op::Gather(axis), &[x.broadcast_to(shape), indices])));
        }
        Linear::MatmulLeft(left, right) => give(left, matmul_left(ct.full(shape), right, &tape.ty(left).shape)),
        Linear::MatmulRight(left, right) => give(right, matmul_right(left, ct.full(shape), &tape.ty(right).shape)),
        Linear::Concat(axis, ref parts) => {
            let mut start = shape[axis];
            for (slot, ty) in parts.iter().rev() {
                start -= ty.shape[axis];
                let cut = Cut::span(if ty.shape[axis] > 0 { start } else { 0 }, ty.shape[axis]);
                let part = |x: Expr<'a>| if x.rank() == 0 { x } else { x.broadcast_to(shape).slice_axis(axis, cut) };
                slot.iter().for_each(|&slot| give(slot, ct.moved(part)));
            }
        }
        Linear::Solve(op, matrix, x) => {
            let solved = tape.builder.apply(Op::Linalg(op.transposed()), &[matrix.matrix_transpose(), ct.full(shape)]);
            give(x, Masked::dense(solved));
        }
    }
}

/// The transpose of `op`, which took an `operand` to the shape `result`.
fn transpose_op<'a>(op: &Op, operand: &Type, result: &Shape, ct: Masked<'a>) -> Masked<'a> {
    // A scalar is the same at every index, so a view of it needs no op.
    let view = |view: &dyn Fn(Expr<'a>) -> Expr<'a>| {
        ct.moved(|x| if x.rank() == 0 { x } else { view(x.broadcast_to(result)) })
    };
    match op {
        Op::Cast(_) => Masked { value: ct.value.cast(operand.dtype), ..ct },
        Op::Reduce(_, over) => ct.moved(|x| x.restore_axes(over, operand.shape.rank())),
        Op::Broadcast(_) => Masked {
            value: unbroadcast(ct.full(result), Reduction::Sum, &operand.shape),
            mask: ct.mask.map(|mask| unbroadcast(mask, Reduction::Max, &operand.shape)),
            is_zeroed: true,
        },
        Op::Cumsum(axis) => Masked::dense(ct.full(result).reverse(*axis).apply(op.clone()).reverse(*axis)),
        Op::Reshape(_) => view(&|x| x.reshape(&operand.shape)),
        Op::Transpose(permutation) => {
            let mut inverse = permutation.clone();
            permutation.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
            view(&|x| x.transpose(inverse.clone()))
        }
        Op::Pad(padding) => view(&|x| {
            x.apply(Op::Slice(padding.iter().zip(operand.shape.iter()).map(|(pad, &len)| pad.interior(len)).collect()))
        }),
        _ => unreachable!("`{}` is not linear", op.name()),
    }
}

/// Reduces `x` over the axes along which `shape` was broadcast.
fn unbroadcast<'a>(x: Expr<'a>, op: Reduction, shape: &Shape) -> Expr<'a> {
    let from = x.shape();
    let added = from.rank().saturating_sub(shape.rank());
    let aligned = &shape[shape.rank() + added - from.rank()..];
    let stretched: Dims = (added..from.rank()).filter(|&axis| aligned[axis - added] == 1 && from[axis] != 1).collect();
    match (added, stretched.is_empty()) {
        (0, true) => x,
        (0, false) => x.reduce(op, &Over::keeping(&stretched)),
        _ => {
            let reduced = x.reduce(op, &Over { axes: (0..added).chain(stretched).collect(), keep: false });
            reduced
                .reshape(&from[added..].iter().zip(aligned).map(|(&len, &to)| if to == 1 { 1 } else { len }).collect())
        }
    }
}

/// The cotangent of the left operand, of shape `left`, of a product whose cotangent is `ct`.
fn matmul_left<'a>(ct: Expr<'a>, right: Expr<'a>, left: &Shape) -> Masked<'a> {
    let product = match (left.rank(), right.rank()) {
        (1, 1) => ct * right,
        (_, 1) => ct.expand_dims(ct.rank()) * right,
        (1, 2) => right.matmul(ct),
        (1, _) => ct.expand_dims(ct.rank() - 1).matmul(right.matrix_transpose()),
        _ => ct.matmul(right.matrix_transpose()),
    };
    Masked::dense(unbroadcast(product, Reduction::Sum, left))
}

/// The cotangent of the right operand, of shape `right`, of a product whose cotangent is `ct`.
fn matmul_right<'a>(left: Expr<'a>, ct: Expr<'a>, right: &Shape) -> Masked<'a> {
    let product = match (left.rank(), right.rank()) {
        (1, 1) => ct * left,
        (1, 2) => left.expand_dims(1) * ct,
        (1, _) => left.expand_dims(1) * ct.expand_dims(ct.rank() - 1),
        (2, 1) => left.matrix_transpose().matmul(ct),
        (_, 1) => ct.expand_dims(ct.rank() - 1).matmul(left),
        _ => left.matrix_transpose().matmul(ct),
    };
    Masked::dense(unbroadcast(product, Reduction::Sum, right))
}
