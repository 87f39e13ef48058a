//! Ties of `maximum` and `minimum` in functions that are smooth there. The convention for a true tie would give them a wrong
//! derivative. Each replacement has the value that was written.

use super::matcher::Matcher;
use crate::ir::{Binary, Expr, Op, Reduction, Unary};

/// How many sums deep a corner is looked for.
const MAX_DEPTH: usize = 3;

impl Matcher<'_> {
    /// `maximum(abs(x), 0)` or `clip(abs(x), 0, high)`, whose floor is touched but never crossed, as in Huber's loss.
    pub(super) fn idle_floor<'b>(&self, op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
        let is_zero = |position: usize| args.get(position).is_none_or(|&bound| self.number(bound) == Some(0.0));
        let position = (0..2).find(|&position| is_zero(1 - position))?;
        let length = *args.get(position).filter(|&&x| self.is_length(x))?;
        Some(if *op == Op::Clip { length.minimum(args[2]) } else { length })
    }

    /// Whether `x` is a positive multiple of an absolute value or a norm.
    fn is_length(&self, x: Expr<'_>) -> bool {
        let Some(sum) = self.sum(x) else { return false };
        let [(weight, term)] = sum.terms[..] else { return false };
        let op = self.open(term).filter(|_| sum.constant == 0.0 && weight > 0.0).map(|(op, _)| op);
        matches!(op, Some(Op::Unary(Unary::Abs) | Op::Binary(Binary::Hypot) | Op::Reduce(Reduction::Norm, _)))
    }

    /// `maximum(a, b) + .. + softplus(-abs(a - b))`: a cross-entropy or a `logaddexp` as people stabilise it themselves.
    pub(super) fn soft_maximum<'b>(&self, terms: Expr<'b>, excess: Expr<'b>) -> Option<Expr<'b>> {
        self.on_one_side(Binary::Maximum, terms, excess).map(|[terms, excess]| terms + excess)
    }

    /// `minimum(a, b) + .. - softplus(-abs(a - b))`.
    pub(super) fn soft_minimum<'b>(&self, terms: Expr<'b>, excess: Expr<'b>) -> Option<Expr<'b>> {
        self.on_one_side(Binary::Minimum, terms, excess).map(|[terms, excess]| terms - excess)
    }

    /// The corners of the `extreme` and of the `abs` cancel, provided that both take the same side at a tie.
    fn on_one_side<'b>(&self, extreme: Binary, terms: Expr<'b>, excess: Expr<'b>) -> Option<[Expr<'b>; 2]> {
        let gap =
            [Unary::Softplus, Unary::Neg, Unary::Abs].into_iter().try_fold(excess, |x, op| self.operand(x, op))?;
        let terms = self.with_term_replaced(terms, MAX_DEPTH, &|term| {
            let [a, b] = self.sides(extreme, term, gap)?;
            Some(if extreme == Binary::Maximum { gap.ge(0.0).select(a, b) } else { gap.ge(0.0).select(b, a) })
        })?;
        Some([terms, (gap.ge(0.0).select(gap.number(-1.0), 1.0) * gap).softplus()])
    }

    /// The operands of an `extreme`, in the order in which their difference is `gap`.
    fn sides<'b>(&self, extreme: Binary, term: Expr<'b>, gap: Expr<'b>) -> Option<[Expr<'b>; 2]> {
        let relu =
            || self.operand(term, Unary::Relu).filter(|_| extreme == Binary::Maximum).map(|x| [x, x.number(0.0)]);
        let [a, b] = self.operands(term, extreme).or_else(relu)?;
        [[a, b], [b, a]].into_iter().find(|&[a, b]| match self.operands(gap, Binary::Sub) {
            _ if self.number(b) == Some(0.0) && self.is_same(a, gap) => true,
            _ if self.number(a) == Some(0.0) && self.is_negation(b, gap) => true,
            parts => parts.is_some_and(|[left, right]| self.is_same(a, left) && self.is_same(b, right)),
        })
    }

    /// A sum in its own grouping, with a replacement for the first added term that has one.
    fn with_term_replaced<'b>(
        &self,
        sum: Expr<'b>,
        depth: usize,
        replacement: &dyn Fn(Expr<'b>) -> Option<Expr<'b>>,
    ) -> Option<Expr<'b>> {
        let within = |part| self.with_term_replaced(part, depth.checked_sub(1)?, replacement);
        match self.open(sum)? {
            (Op::Binary(Binary::Add), parts) => {
                within(parts[0]).map(|left| left + parts[1]).or_else(|| Some(parts[0] + within(parts[1])?))
            }
            (Op::Binary(Binary::Sub), parts) => Some(within(parts[0])? - parts[1]),
            _ => replacement(sum),
        }
    }
}
