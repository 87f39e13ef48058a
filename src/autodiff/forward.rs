//! Forward mode: the tape run forwards. Tangents carry masks as cotangents do, and for the same reason.

use super::masked::Masked;
use super::tape::{Entry, Linear, Slot, Tangent, Tape};
use super::{control, matrices};
use crate::data::Type;
use crate::ir::{Expr, Op, Reduction, Value};

/// The tangent of each target, given those of some sources. It is `None` where it is zero.
pub(super) fn tangents<'a>(
    tape: &Tape<'a>,
    sources: &[(Tangent<'a>, Expr<'a>)],
    targets: &[Tangent<'a>],
) -> Vec<Option<Value>> {
    let (b, entries) = (tape.builder, tape.entries.borrow());
    let mut tangents: Vec<Option<Masked<'a>>> = vec![None; entries.len()];
    for (slot, tangent) in sources.iter().filter_map(|&(source, tangent)| Some((source.slot?, Masked::seed(tangent)))) {
        tangents[slot] = Some(tangents[slot].map_or(tangent, |other| other.plus(tangent)));
    }
    for (slot, entry) in entries.iter().enumerate() {
        b.set_context(entry.context.clone());
        match &entry.map {
            Linear::Source | Linear::Result => {}
            Linear::Control { node, operands } => {
                let full = |slot: Slot| Some(tangents[slot]?.full(&entries[slot].ty.shape).value);
                let through = Masked::through_mixing(&operands.iter().map(|&slot| tangents[slot?]).collect::<Vec<_>>());
                let operands: Vec<_> = operands.iter().map(|&slot| full(slot?)).collect();
                for (tangent, result) in tangents[slot + 1..].iter_mut().zip(control::push(b, *node, &operands)) {
                    *tangent = result.map(|value| through(b.expr(value)));
                }
            }
            _ => tangents[slot] = apply(tape, entry, &tangents).and_then(Masked::unless_zero),
        }
    }
    let full = |slot: Slot| {
        b.set_context(entries[slot].context.clone());
        Some(tangents[slot]?.full(&entries[slot].ty.shape).value)
    };
    targets.iter().map(|target| full(target.slot?)).collect()
}

fn apply<'a>(tape: &Tape<'a>, entry: &Entry<'a>, tangents: &[Option<Masked<'a>>]) -> Option<Masked<'a>> {
    let b = tape.builder;
    let whole = |x: Slot, it: Expr<'a>| it.broadcast_to(&tape.ty(x).shape);
    let moved =
        |x: Slot, movement: &dyn Fn(Expr<'a>) -> Expr<'a>| Some(tangents[x]?.moved(|it| movement(whole(x, it))));
    Some(match entry.map {
        Linear::Source | Linear::Result | Linear::Control { .. } => unreachable!("not a map of one tangent"),
        Linear::Add(left, right) => [tangents[left], tangents[right]].into_iter().flatten().reduce(Masked::plus)?,
        Linear::Neg(x) => tangents[x]?.negated(),
        Linear::Scale(x, factor) => tangents[x]?.scaled(|value| value * factor),
        Linear::Divide(x, divisor) => tangents[x]?.scaled(|value| value / divisor),
        Linear::Mask(x, condition) => tangents[x]?.only_where(condition),
        Linear::Guard(x, condition) => tangents[x]?.guarded_by(condition),
        Linear::Relative { source, origin, ref rows } => tangents[source]?.combined(
            |it| it - origin.select(it, 0.0).sum(rows),
            |mask| whole(source, mask).reduce(Reduction::Max, rows),
        ),
        Linear::Apply(x, Op::Broadcast(_)) => tangents[x]?,
        Linear::Apply(x, Op::Cast(dtype)) => Masked { value: tangents[x]?.value.cast(dtype), ..tangents[x]? },
        Linear::Apply(x, Op::Reduce(_, ref over)) => {
            tangents[x]?.combined(|it| whole(x, it).sum(over), |mask| whole(x, mask).reduce(Reduction::Max, over))
        }
        Linear::Apply(x, Op::Cumsum(axis)) => tangents[x]?.summed(|it| whole(x, it).apply(Op::Cumsum(axis))),
        Linear::Apply(x, ref op) => moved(x, &|it| it.apply(op.clone()))?,
        Linear::Concat(axis, ref parts) => {
            let parts: Vec<_> = parts.iter().map(|(slot, ty)| (slot.and_then(|slot| tangents[slot]), ty)).collect();
            Masked::concat(axis, &parts)?
        }
        Linear::Gather { source, axis, indices } => moved(source, &|it| b.apply(Op::Gather(axis), &[it, indices]))?,
        Linear::Scatter { updates, axis, indices } => tangents[updates]?.summed(|it| {
            b.apply(
                Op::ScatterAdd(axis),
                &[b.zeros(&Type::new(it.dtype(), &entry.ty.shape)), indices, whole(updates, it)],
            )
        }),
        Linear::MatmulLeft(left, right) => matrices::push_left(tangents[left]?, &tape.ty(left).shape, right),
        Linear::MatmulRight(left, right) => matrices::push_right(left, tangents[right]?, &tape.ty(right).shape),
        Linear::Solve(op, matrix, x) => matrices::solve(op, matrix, tangents[x]?, &entry.ty.shape),
        Linear::ExpmSlope(matrix, x) => matrices::expm_slope(matrix, tangents[x]?),
        Linear::Conv(ref convolution, position, x, other) => {
            let (sides, tangent) = (convolution.gives.operands(), tangents[x]?);
            let operands = [(sides[position], tangent.full(&tape.ty(x).shape)), (sides[1 - position], other)];
            Masked::through_mixing(&[Some(tangent)])(convolution.giving(convolution.gives, operands))
        }
        Linear::DetHessian(matrix, x) => matrices::det_hessian(matrix, tangents[x]?),
    })
}
