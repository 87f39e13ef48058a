//! Reverse mode: the tape run backwards, with each linear map replaced by its transpose.

use super::cotangent::{Cotangent, Shares};
use super::slices::Piece;
use super::tape::{Entry, Linear, Slot, Tangent, Tape};
use crate::data::{DType, Dims, Shape, Type};
use crate::ir::{Expr, Meta, Op, Over, Reduction, Value};

/// The gradient of the sum of `target` by each source. `context` is for the seed and for gradients that are zero.
pub(super) fn gradients<'a>(
    tape: &Tape<'a>,
    target: Tangent<'a>,
    sources: &[Tangent<'a>],
    context: &Meta,
) -> Vec<Value> {
    let b = tape.builder;
    let entries = tape.entries.borrow();
    let mut shares: Vec<Shares<'a>> = entries.iter().map(|_| Shares::default()).collect();
    if let Some(slot) = target.slot {
        b.set_context(context.clone());
        shares[slot].add(Cotangent::dense(b.number(entries[slot].ty.dtype, 1.0)));
    }
    for (slot, entry) in entries.iter().enumerate().rev() {
        if !matches!(entry.map, Linear::Source) {
            b.set_context(entry.context.clone());
            let Some(cotangent) = shares[slot].total(&entry.ty.shape) else { continue };
            transpose(tape, entry, cotangent, &mut shares);
        }
    }
    b.set_context(context.clone());
    let gradient = |slot: Slot| match shares[slot].total(&entries[slot].ty.shape) {
        Some(cotangent) => cotangent.full(&entries[slot].ty.shape).value,
        None => b.zeros(&entries[slot].ty).value,
    };
    sources.iter().filter_map(|source| source.slot).map(gradient).collect()
}

/// Hands each operand of `entry` its share of the cotangent `ct`.
fn transpose<'a>(tape: &Tape<'a>, entry: &Entry<'a>, ct: Cotangent<'a>, shares: &mut [Shares<'a>]) {
    let shape = &entry.ty.shape;
    let mut give = |operand: Slot, share| shares[operand].add(share);
    match entry.map {
        Linear::Source => {}
        Linear::Add(left, right) => [left, right].into_iter().for_each(|operand| give(operand, ct)),
        Linear::Neg(x) => give(x, Cotangent { value: -ct.value, ..ct }),
        Linear::Scale(x, factor) => give(x, Cotangent { value: ct.value * factor, is_zeroed: false, ..ct }),
        Linear::Divide(x, divisor) => give(x, Cotangent { value: ct.value / divisor, is_zeroed: false, ..ct }),
        Linear::Mask(x, condition) => {
            let mask = ct.mask.map_or(condition, |mask| mask & condition);
            give(x, Cotangent { mask: Some(mask), is_zeroed: false, ..ct });
        }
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
            give(source, Cotangent { value: scatter(ct.zeroed()), mask, is_zeroed: true });
        }
        Linear::Scatter { updates, axis, indices } => {
            give(updates, ct.moved(|x| tape.builder.apply(Op::Gather(axis), &[x.broadcast_to(shape), indices])));
        }
        Linear::MatmulLeft(left, right) => give(left, matmul_left(ct.full(shape), right, &tape.ty(left).shape)),
        Linear::MatmulRight(left, right) => give(right, matmul_right(left, ct.full(shape), &tape.ty(right).shape)),
    }
}

/// The transpose of `op`, which took an `operand` to the shape `result`.
fn transpose_op<'a>(op: &Op, operand: &Type, result: &Shape, ct: Cotangent<'a>) -> Cotangent<'a> {
    // A scalar is the same at every index, so a view of it needs no op.
    let view = |view: &dyn Fn(Expr<'a>) -> Expr<'a>| {
        ct.moved(|x| if x.rank() == 0 { x } else { view(x.broadcast_to(result)) })
    };
    match op {
        Op::Cast(_) => Cotangent { value: ct.value.cast(operand.dtype), ..ct },
        Op::Reduce(_, over) => ct.moved(|x| x.restore_axes(over, operand.shape.rank())),
        Op::Broadcast(_) => Cotangent {
            value: unbroadcast(ct.full(result), Reduction::Sum, &operand.shape),
            mask: ct.mask.map(|mask| unbroadcast(mask, Reduction::Max, &operand.shape)),
            is_zeroed: true,
        },
        Op::Cumsum(axis) => Cotangent::dense(ct.full(result).reverse(*axis).apply(op.clone()).reverse(*axis)),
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
fn matmul_left<'a>(ct: Expr<'a>, right: Expr<'a>, left: &Shape) -> Cotangent<'a> {
    let product = match (left.rank(), right.rank()) {
        (1, 1) => ct * right,
        (_, 1) => ct.expand_dims(ct.rank()) * right,
        (1, 2) => right.matmul(ct),
        (1, _) => ct.expand_dims(ct.rank() - 1).matmul(right.matrix_transpose()),
        _ => ct.matmul(right.matrix_transpose()),
    };
    Cotangent::dense(unbroadcast(product, Reduction::Sum, left))
}

/// The cotangent of the right operand, of shape `right`, of a product whose cotangent is `ct`.
fn matmul_right<'a>(left: Expr<'a>, ct: Expr<'a>, right: &Shape) -> Cotangent<'a> {
    let product = match (left.rank(), right.rank()) {
        (1, 1) => ct * left,
        (1, 2) => left.expand_dims(1) * ct,
        (1, _) => left.expand_dims(1) * ct.expand_dims(ct.rank() - 1),
        (2, 1) => left.matrix_transpose().matmul(ct),
        (_, 1) => ct.expand_dims(ct.rank() - 1).matmul(left),
        _ => left.matrix_transpose().matmul(ct),
    };
    Cotangent::dense(unbroadcast(product, Reduction::Sum, right))
}
