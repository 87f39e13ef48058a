//! Forward mode: the tape run forwards. Tangents carry masks as cotangents do, and for the same reason.

use super::control;
use super::masked::Masked;
use super::tape::{Entry, Linear, Slot, Tangent, Tape};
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
                let operands: Vec<_> = operands.iter().map(|&slot| full(slot?)).collect();
                for (tangent, result) in tangents[slot + 1..].iter_mut().zip(control::push(b, *node, &operands)) {
                    *tangent = result.map(|value| Masked::dense(b.expr(value)));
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
    let full = |x: Slot| Some(tangents[x]?.full(&tape.ty(x).shape));
    let moved = |x: Slot, movement: &dyn Fn(Expr<'a>) -> Expr<'a>| {
        Some(tangents[x]?.moved(|it| movement(it.broadcast_to(&tape.ty(x).shape))))
    };
    Some(match entry.map {
        Linear::Source | Linear::Result | Linear::Control { .. } => unreachable!("not a map of one tangent"),
        Linear::Add(left, right) => [tangents[left], tangents[right]].into_iter().flatten().reduce(Masked::plus)?,
        Linear::Neg(x) => tangents[x]?.negated(),
        Linear::Scale(x, factor) => tangents[x]?.scaled(|value| value * factor),
        Linear::Divide(x, divisor) => tangents[x]?.scaled(|value| value / divisor),
        Linear::Mask(x, condition) => tangents[x]?.only_where(condition),
        Linear::Apply(x, Op::Broadcast(_)) => tangents[x]?,
        Linear::Apply(x, Op::Cast(dtype)) => Masked { value: tangents[x]?.value.cast(dtype), ..tangents[x]? },
        Linear::Apply(x, Op::Reduce(_, ref over)) => {
            let any = |mask: Expr<'a>| mask.broadcast_to(&tape.ty(x).shape).reduce(Reduction::Max, over);
            Masked { value: full(x)?.sum(over), mask: tangents[x]?.mask.map(any), is_zeroed: true }
        }
        Linear::Apply(x, Op::Cumsum(axis)) => Masked::dense(full(x)?.apply(Op::Cumsum(axis))),
        Linear::Apply(x, ref op) => moved(x, &|it| it.apply(op.clone()))?,
        Linear::Concat(axis, ref parts) => {
            let parts: Vec<_> = parts.iter().map(|(slot, ty)| (slot.and_then(|slot| tangents[slot]), ty)).collect();
            Masked::concat(axis, &parts)?
        }
        Linear::Gather { source, axis, indices } => moved(source, &|it| b.apply(Op::Gather(axis), &[it, indices]))?,
        Linear::Scatter { updates, axis, indices } => {
            Masked::dense(b.apply(Op::ScatterAdd(axis), &[b.zeros(&entry.ty), indices, full(updates)?]))
        }
        Linear::MatmulLeft(left, right) => Masked::dense(full(left)?.matmul(right)),
        Linear::MatmulRight(left, right) => Masked::dense(left.matmul(full(right)?)),
        Linear::Solve(op, matrix, x) => Masked::dense(b.apply(Op::Linalg(op), &[matrix, full(x)?])),
    })
}
