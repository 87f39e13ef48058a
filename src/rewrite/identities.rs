//! Identities that always pay, so that they need no search. They change no bits, in any mode, except where noted.

use super::Goal;
use crate::data::Scalar;
use crate::ir::{Binary, Builder, Cut, Expr, Op, Padding, Reduction, Unary, Value};
use crate::options::Math;

type Found<'b> = Option<(&'static str, Expr<'b>)>;

/// The name of an identity that simplifies `op` on `args`, and its result.
pub(super) fn apply(
    b: &Builder,
    op: &Op,
    args: &[Value],
    goal: Goal,
    may_drop_operands: bool,
) -> Option<(&'static str, Value)> {
    let args: smallvec::SmallVec<[_; 3]> = args.iter().map(|&arg| b.expr(arg)).collect();
    let found = does_nothing(op, &args)
        .map(|x| ("no-op", x))
        .or_else(|| composition(op, args[0]))
        .or_else(|| if may_drop_operands { decided(op, &args) } else { None })
        .or_else(|| inexact(op, &args, goal));
    found.map(|(name, result)| (name, result.value))
}

/// The operand that `op` hands on unchanged.
fn does_nothing<'b>(op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    let x = args[0];
    let is_unchanged = match op {
        Op::Binary(op) => return neutral_operand(*op, x, args[1]),
        Op::Unary(Unary::Identity) | Op::Powi(1) => true,
        Op::Cast(dtype) => x.dtype() == *dtype,
        Op::Reshape(shape) | Op::Broadcast(shape) => x.shape() == *shape,
        Op::Transpose(permutation) => permutation.is_sorted(),
        Op::Slice(cuts) => cuts.iter().zip(x.shape().iter()).all(|(&cut, &len)| cut == Cut::span(0, len)),
        Op::Pad(padding) => padding.iter().all(|&pad| pad == Padding::default()),
        Op::Concat(_) => args.len() == 1,
        Op::Reduce(Reduction::Sum | Reduction::Prod | Reduction::Max | Reduction::Min, over) => over.axes.is_empty(),
        _ => false,
    };
    is_unchanged.then_some(x)
}

/// The other operand, if one is the op's neutral element. `x + 0` is not `x` where `x` is `-0`, but `x + -0` is.
fn neutral_operand<'b>(op: Binary, a: Expr<'b>, b: Expr<'b>) -> Option<Expr<'b>> {
    let (neutral, commutes) = match op {
        Binary::Add => (-0.0, true),
        Binary::Sub => (0.0, false),
        Binary::Mul | Binary::And => (1.0, true),
        Binary::Div => (1.0, false),
        Binary::Or | Binary::Xor => (0.0, true),
        _ => return None,
    };
    let is_neutral = |x: Expr<'_>| x.literal().is_some_and(|value| value == Scalar::new(value.dtype(), neutral));
    if is_neutral(b) { Some(a) } else { (commutes && is_neutral(a)).then_some(b) }
}

/// Two ops in a row that are one op or none.
fn composition<'b>(op: &Op, x: Expr<'b>) -> Found<'b> {
    if !op.is_view() && !matches!(op, Op::Unary(Unary::Neg | Unary::Not | Unary::Abs) | Op::Pad(_) | Op::Reduce(..)) {
        return None;
    }
    let (inner_op, inner) = x.definition();
    Some(match (op, &inner_op) {
        (Op::Unary(Unary::Neg | Unary::Not), _) if *op == inner_op => ("involution", inner[0]),
        (Op::Unary(Unary::Abs), Op::Unary(Unary::Neg)) if x.dtype().is_float() => ("abs-neg", inner[0].abs()),
        (Op::Reshape(shape), Op::Reshape(_)) => ("reshape-reshape", inner[0].reshape(shape)),
        (Op::Broadcast(shape), Op::Broadcast(_)) => ("broadcast-broadcast", inner[0].broadcast_to(shape)),
        (Op::Transpose(outer), Op::Transpose(first)) => {
            ("transpose-transpose", inner[0].transpose(outer.iter().map(|&axis| first[axis]).collect()))
        }
        (Op::Slice(outer), Op::Slice(first)) if x.shape().size() > 0 => {
            let mut outer = outer.iter();
            let both = |&cut: &Cut| if let Cut::At(_) = cut { Some(cut) } else { cut.then(*outer.next()?) };
            ("slice-slice", inner[0].apply(Op::Slice(first.iter().map(both).collect::<Option<_>>()?)))
        }
        (Op::Pad(outer), Op::Pad(first)) if outer.iter().all(|pad| pad.between == 0) => {
            let both = first.iter().zip(outer).map(|(first, outer)| first.then(outer));
            ("pad-pad", inner[0].apply(Op::Pad(both.collect())))
        }
        (Op::Reduce(Reduction::Max | Reduction::Min, over), Op::Fill(value, shape)) if shape.size() > 0 => {
            ("extremum-of-fill", x.builder.fill(*value, &over.result_shape(shape)))
        }
        (Op::Slice(cuts), Op::Pad(padding)) => {
            let shape = inner[0].shape();
            let interior = padding.iter().zip(shape.iter()).map(|(pad, &len)| pad.interior(len));
            return interior.eq(cuts.iter().copied()).then_some(("slice-pad", inner[0]));
        }
        _ => return None,
    })
}

/// An op whose result does not depend on one of its operands.
fn decided<'b>(op: &Op, args: &[Expr<'b>]) -> Found<'b> {
    let truth = |position: usize| args[position].literal().map(Scalar::to::<bool>);
    let (name, result) = match op {
        Op::Select if args[1].value == args[2].value => ("where-same", args[1]),
        Op::Select => ("where-constant", args[if truth(0)? { 1 } else { 2 }]),
        Op::Binary(Binary::And) => ("and-false", args[(0..2).find(|&i| truth(i) == Some(false))?]),
        Op::Binary(Binary::Or) => ("or-true", args[(0..2).find(|&i| truth(i) == Some(true))?]),
        Op::Powi(0) => ("zeroth-power", args[0].number(1.0)),
        _ => return None,
    };
    let shape = args.iter().try_fold(result.shape(), |shape, arg| shape.broadcast(&arg.shape()))?;
    Some((name, result.broadcast_to(&shape)))
}

/// The identities that may change a result, each where the goal allows it.
fn inexact<'b>(op: &Op, args: &[Expr<'b>], goal: Goal) -> Found<'b> {
    match op {
        Op::Binary(Binary::Pow) if goal != Goal::Speed(Math::Strict) => {
            let exponent = args[1].literal()?.as_i32().filter(|&exponent| exponent != 0)?;
            Some(("whole-power", args[0].powi(exponent)))
        }
        Op::Unary(Unary::Singular) if goal == Goal::Reading => {
            Some(("ignore-singularity", args[0].number(0.0).broadcast_to(&args[0].shape())))
        }
        _ => None,
    }
}
