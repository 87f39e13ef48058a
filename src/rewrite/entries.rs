//! The identities for arithmetic on entries, where most products are with a zero or a one and many differ only in sign.
//!
//! Signs move outwards until a sum takes them in, so that `(-a)*b`, `a*(-b)` and `-(a*b)` are one node. These are algebra:
//! `x*0` is not 0 where `x` is NaN.

use super::Goal;
use crate::data::DType;
use crate::error::Result;
use crate::ir::{Binary, Builder, Expr, Graph, Meta, Op, Unary};

/// A value as a sign and a magnitude.
#[derive(Clone, Copy)]
struct Signed<'b> {
    is_negative: bool,
    value: Expr<'b>,
}

impl<'b> Signed<'b> {
    fn of(x: Expr<'b>, goal: Goal) -> Self {
        // A reader expects to see the name that they gave, and not what it is the negative of.
        let is_given = |meta: &Meta| meta.name.is_some() && !meta.is_part();
        let is_opaque = goal == Goal::Reading && is_given(&x.builder.graph()[x.value.node].meta);
        let literal = x.literal().map(|it| it.to::<f64>()).filter(|&it| it < 0.0).map(|it| x.number(-it));
        let magnitude = literal.or_else(|| x.operand_of(Unary::Neg).filter(|_| !is_opaque));
        Self { is_negative: magnitude.is_some(), value: magnitude.unwrap_or(x) }
    }

    fn is(self, number: f64) -> bool {
        self.value.literal().is_some_and(|it| it.is(number))
    }

    fn negated_if(self, flips: bool) -> Self {
        Self { is_negative: self.is_negative != flips, ..self }
    }

    fn written(self) -> Expr<'b> {
        match self.value.literal() {
            _ if !self.is_negative => self.value,
            Some(literal) => self.value.number(0.0 - literal.to::<f64>()),
            None => -self.value,
        }
    }
}

/// The result of an op on floats that comes down to zero or to an operand, up to its sign.
pub(super) fn trivial<'b>(op: &Op, args: &[Expr<'b>], goal: Goal) -> Option<Expr<'b>> {
    let [a, b] = operands(op, args, goal)?;
    let zero = Signed { is_negative: false, value: a.value.number(0.0) };
    let result = match *op {
        Op::Binary(Binary::Mul) if a.is(0.0) || b.is(0.0) => zero,
        Op::Binary(Binary::Div) if a.is(0.0) && b.value.literal().is_none() => zero,
        Op::Binary(Binary::Mul | Binary::Div) if b.is(1.0) => a.negated_if(b.is_negative),
        Op::Binary(Binary::Mul) if a.is(1.0) => b.negated_if(a.is_negative),
        Op::Binary(op @ (Binary::Add | Binary::Sub)) => match b.negated_if(op == Binary::Sub) {
            b if b.is(0.0) => a,
            b if a.is(0.0) => b,
            b if a.value.value == b.value.value && a.is_negative != b.is_negative && a.value.literal().is_none() => {
                zero
            }
            _ => return None,
        },
        Op::Unary(Unary::Neg) if a.is(0.0) || a.is_negative => a.negated_if(true),
        Op::Powi(1..) if a.is(0.0) => zero,
        _ => return None,
    };
    Some(fitted(result.written(), args))
}

/// An op on floats with its operands' signs moved outside, if that changes anything.
pub(super) fn unsigned<'b>(op: &Op, args: &[Expr<'b>], goal: Goal) -> Option<Expr<'b>> {
    let [a, b] = operands(op, args, goal)?;
    let builder = a.value.builder;
    let known =
        |op: Binary, a: Signed<'b>, b: Signed<'b>| builder.find(&Op::Binary(op), &[a.value.value, b.value.value]);
    let combined = |op: Binary, a: Signed<'b>, b: Signed<'b>, is_negative: bool| {
        let (a, b) = if op != Binary::Div && op != Binary::Sub && known(op, b, a).is_some() { (b, a) } else { (a, b) };
        Signed { is_negative, value: builder.apply(Op::Binary(op), &[a.value, b.value]) }
    };
    let is_plain = !a.is_negative && !b.is_negative;
    let result = match *op {
        Op::Binary(Binary::Sub) if is_plain && known(Binary::Sub, b, a).is_some() => combined(Binary::Sub, b, a, true),
        _ if is_plain => return None,
        Op::Binary(op @ (Binary::Mul | Binary::Div)) => combined(op, a, b, a.is_negative != b.is_negative),
        Op::Binary(op) => match b.negated_if(op == Binary::Sub) {
            b if a.is_negative == b.is_negative => combined(Binary::Add, a, b, a.is_negative),
            b => {
                let (plus, minus) = if a.is_negative { (b, a) } else { (a, b) };
                let is_turned = known(Binary::Sub, minus, plus).is_some();
                if is_turned {
                    combined(Binary::Sub, minus, plus, true)
                } else {
                    combined(Binary::Sub, plus, minus, false)
                }
            }
        },
        Op::Powi(exponent) => Signed { is_negative: exponent % 2 != 0, value: a.value.powi(exponent) },
        _ => return None,
    };
    Some(fitted(result.written(), args))
}

/// The graph without the marks that only differentiation reads, and with `where` for a condition's cast.
pub(super) fn in_plain_words(graph: &Graph) -> Result<Graph> {
    graph.translate(Builder::sharing(), |b, node, args| {
        let x = b.exprs(args);
        let is_condition = x.first().is_some_and(|it| it.dtype() == DType::Bool);
        let plain = match node.op {
            Op::Unary(Unary::Identity | Unary::StopGradient | Unary::Singular) => x[0],
            Op::Cast(dtype) if is_condition && dtype.is_float() => x[0].select(b.number(dtype, 1.0), 0.0),
            _ => return b.copy(node, args),
        };
        smallvec::smallvec![plain.value]
    })
}

/// Whether these identities are about an op.
pub(super) fn is_arithmetic(op: &Op) -> bool {
    use Binary::*;
    matches!(op, Op::Binary(Add | Sub | Mul | Div) | Op::Unary(Unary::Neg) | Op::Powi(_))
}

/// The first operand and the last, which for some ops are one.
fn operands<'b>(op: &Op, args: &[Expr<'b>], goal: Goal) -> Option<[Signed<'b>; 2]> {
    let applies = is_arithmetic(op) && args[0].dtype().is_float();
    applies.then(|| [args[0], args[args.len() - 1]].map(|arg| Signed::of(arg, goal)))
}

/// Dropping an operand must not change the result's shape.
fn fitted<'b>(result: Expr<'b>, args: &[Expr<'b>]) -> Expr<'b> {
    let shape = args.iter().fold(result.shape(), |shape, arg| shape.broadcast(&arg.shape()).unwrap_or(shape));
    match result.literal() {
        Some(literal) => result.builder.fill(literal, &shape),
        None => result.broadcast_to(&shape),
    }
}
