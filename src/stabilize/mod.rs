//! Stabilisations: idioms that overflow or cancel as written, and the ops that do not. `docs/numerics.md` lists them.
//!
//! An idiom is found from its last op, once its operands have been stabilised. The [`Matcher`] reads those as sums and
//! products, so that the order and the grouping of their parts do not matter.

mod corners;
mod logarithms;
mod matcher;
mod quotients;

use self::matcher::Matcher;
use crate::ir::{Binary, Builder, Expr, Op, Reduction, Unary, Value};

/// Adds and returns the stable form of `op` on `args`, if they end one of the idioms.
///
/// `seen_as` gives the value that stands for another, such as its own stable form. It gives `None` for one that no idiom may
/// reach through: a derivative by a value needs it to stay in the graph.
pub(crate) fn stable_form<'b>(
    b: &'b Builder,
    op: &Op,
    args: &[Value],
    seen_as: &dyn Fn(Value) -> Option<Value>,
) -> Option<Expr<'b>> {
    let (m, args) = (Matcher { seen_as }, b.exprs(args));
    if !args.first()?.dtype().is_float() {
        return None;
    }
    match op {
        Op::Unary(Unary::Log) => m.logarithm(args[0], 0.0),
        Op::Unary(Unary::Log1p) => m.logarithm(args[0], 1.0),
        Op::Binary(Binary::Add) => m.soft_maximum(args[0], args[1]).or_else(|| m.soft_maximum(args[1], args[0])),
        Op::Binary(Binary::Sub) => m.logit(args[0], args[1]).or_else(|| m.soft_minimum(args[0], args[1])),
        Op::Binary(Binary::Maximum) | Op::Unary(Unary::Relu) | Op::Clip => m.idle_floor(op, &args),
        Op::Binary(Binary::Div) => m.quotient(args[0], args[1]),
        Op::Binary(Binary::Mul) => [[args[0], args[1]], [args[1], args[0]]]
            .into_iter()
            .find_map(|[a, b]| m.times_quotient(a, b).or_else(|| m.scaled_erfc(a, b)))
            .or_else(|| m.squared_norm(op, &args)),
        _ => m.squared_norm(op, &args),
    }
}

/// Whether `op` is one that some idiom must contain. A graph without any need not be searched.
pub(crate) fn may_be_in_idiom(op: &Op) -> bool {
    use Unary::*;
    matches!(op, Op::Unary(Abs | Exp | Log | Log1p) | Op::Binary(Binary::Hypot) | Op::Reduce(Reduction::Norm, _))
}

impl Matcher<'_> {
    /// A norm has a kink at zero, which its square does not.
    fn squared_norm<'b>(&self, op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
        let (Op::Reduce(Reduction::Norm, over), args) = self.open(self.base_of_square(op, args)?)? else { return None };
        Some(args[0].square().sum(&over))
    }

    /// `exp(x^2)*erfc(x)`.
    fn scaled_erfc<'b>(&self, growth: Expr<'b>, tail: Expr<'b>) -> Option<Expr<'b>> {
        let x = self.operand(tail, Unary::Erfc)?;
        self.is_same(self.squared(self.operand(growth, Unary::Exp)?)?, x).then(|| x.apply(Op::Unary(Unary::Erfcx)))
    }
}
