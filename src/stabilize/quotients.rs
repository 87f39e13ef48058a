//! Exponentials over sums of exponentials, which are `inf/inf` or `0/0` as written.

use super::matcher::{Exprs, Matcher, picked_from};
use crate::data::Dims;
use crate::ir::{Binary, Expr, Op, Over, Reduction, Unary};

impl Matcher<'_> {
    pub(super) fn quotient<'b>(&self, numerator: Expr<'b>, denominator: Expr<'b>) -> Option<Expr<'b>> {
        (self.share_of_total(&[numerator], denominator))
            .or_else(|| self.hyperbolic_tangent(numerator, denominator))
            .or_else(|| self.share_of_sum(numerator, denominator))
    }

    /// `(exp(a) - exp(b))/(exp(a) + exp(b))` is `tanh((a - b)/2)`. Either exponential may be a 1.
    fn hyperbolic_tangent<'b>(&self, numerator: Expr<'b>, denominator: Expr<'b>) -> Option<Expr<'b>> {
        let [(1.0, c), (1.0, d)] = self.exponentials(&self.sum(denominator)?)?[..] else { return None };
        let ([(1.0, a), (-1.0, b)] | [(-1.0, b), (1.0, a)]) = self.exponentials(&self.sum(numerator)?)?[..] else {
            return None;
        };
        let same = |a: Option<Expr<'b>>, b| a.zip(b).map_or(a.or(b).is_none(), |(a, b)| self.is_same(a, b));
        if !(same(a, c) && same(b, d) || same(a, d) && same(b, c)) {
            return None;
        }
        let gap = match (a, b) {
            (Some(a), Some(b)) => a - b,
            _ => a.or_else(|| Some(self.negate(b?)))?,
        };
        Some((gap / 2.0).tanh())
    }

    /// `exp(x)*(1/sum(exp(x)))`.
    pub(super) fn times_quotient<'b>(&self, factor: Expr<'b>, quotient: Expr<'b>) -> Option<Expr<'b>> {
        if let Some(denominator) = self.reciprocal_of(quotient) {
            return self.share_of_total(&[factor], denominator);
        }
        let [numerator, denominator] = self.operands(quotient, Binary::Div)?;
        self.share_of_total(&[factor, numerator], denominator)
    }

    /// `exp(a)/(exp(a) + exp(b))` is `sigmoid(a - b)`, and anything over `1 + exp(x)` is a multiple of `sigmoid(-x)`.
    fn share_of_sum<'b>(&self, numerator: Expr<'b>, denominator: Expr<'b>) -> Option<Expr<'b>> {
        let terms = self.exponentials(&self.sum(denominator)?)?;
        if terms.len() < 2 || terms.iter().any(|term| term.0 != 1.0) {
            return None;
        }
        let (mut factors, mut exponents) =
            (self.factors(numerator), Vec::from_iter(terms.iter().filter_map(|term| term.1)));
        let has_one = exponents.len() < terms.len();
        let own =
            (0..exponents.len()).find(|&it| self.take_exp(&mut factors, |x| self.is_same(x, exponents[it])).is_some());
        let own = own.map(|position| exponents.remove(position));
        let lead = match (own, exponents.into_iter().reduce(Expr::logaddexp), has_one) {
            (Some(own), None, _) => own,
            (Some(own), Some(others), _) => own - if has_one { others.softplus() } else { others },
            (None, Some(others), true) => self.negate(others),
            (None, ..) => return None,
        };
        // A numerator that has given up no factor keeps its grouping.
        let factors = if own.is_none() && !factors.is_empty() { [numerator][..].into() } else { factors };
        Some(times(factors, lead.sigmoid()))
    }

    /// `exp(x)/sum(exp(x))` is a softmax, and any other exponential over that total is `exp(y - logsumexp(x))`.
    fn share_of_total<'b>(&self, numerators: &[Expr<'b>], total: Expr<'b>) -> Option<Expr<'b>> {
        let (weights, over) = self.reduced(total, Reduction::Sum)?;
        let x = self.exponent(weights)?;
        let mut factors: Exprs<'b> = numerators.iter().flat_map(|&numerator| self.factors(numerator)).collect();
        let share = if is_aligned(total, &over, x) && self.take_exp(&mut factors, |y| self.is_same(x, y)).is_some() {
            self.unshifted(x, &over.axes).unwrap_or(x).apply(Op::Softmax(over.axes))
        } else {
            let y = self.take_exp(&mut factors, |_| true)?;
            // Unlike the general form, an element of a softmax keeps the digits of its slope where it has rounded to 1.
            let softmax = |whole| self.is_same(whole, x).then(|| x.apply(Op::Softmax(over.axes.clone())));
            (self.open(y).filter(|_| total.rank() == 0).and_then(|(op, args)| picked_from(&op, &args, softmax)))
                .unwrap_or_else(|| (y - x.reduce(Reduction::LogSumExp, &over).reshape(&total.shape())).exp())
        };
        Some(times(factors, share))
    }

    /// The base of `x^-1`.
    fn reciprocal_of<'b>(&self, power: Expr<'b>) -> Option<Expr<'b>> {
        match self.open(power)? {
            (Op::Powi(-1), args) => Some(args[0]),
            (Op::Binary(Binary::Pow), args) if self.number(args[1]) == Some(-1.0) => Some(args[0]),
            _ => None,
        }
    }

    /// The `x` of `x - max(x)`, since a softmax subtracts its maximum itself.
    fn unshifted<'b>(&self, shifted: Expr<'b>, axes: &Dims) -> Option<Expr<'b>> {
        let [x, shift] = self.operands(shifted, Binary::Sub)?;
        let (of, over) = self.reduced(self.operand(shift, Unary::StopGradient).unwrap_or(shift), Reduction::Max)?;
        (over.axes == *axes && is_aligned(shift, &over, x) && self.is_same(of, x)).then_some(x)
    }

    /// The operand and the axes of a reduction, which may have been reshaped since.
    fn reduced<'b>(&self, x: Expr<'b>, by: Reduction) -> Option<(Expr<'b>, Over)> {
        let inner = self.open(x).filter(|(op, _)| matches!(op, Op::Reshape(_))).map_or(x, |(_, args)| args[0]);
        let (Op::Reduce(op, over), args) = self.open(inner)? else { return None };
        (op == by).then(|| (args[0], over))
    }

    /// Removes an exponential whose exponent `fits` from some factors, and returns that exponent.
    fn take_exp<'b>(&self, factors: &mut Exprs<'b>, fits: impl Fn(Expr<'b>) -> bool) -> Option<Expr<'b>> {
        let exponent = |(position, &factor)| Some((position, self.exponent(factor).filter(|&it| fits(it))?));
        let (position, exponent) = factors.iter().enumerate().find_map(exponent)?;
        factors.remove(position);
        Some(exponent)
    }
}

/// Whether broadcasting puts each element of a reduction of `x` beside the elements that it came from.
fn is_aligned(reduction: Expr<'_>, over: &Over, x: Expr<'_>) -> bool {
    let (kept, shape) = (over.kept().result_shape(&x.shape()), reduction.shape());
    kept.ends_with(&shape) && kept.size() == shape.size()
}

fn times<'b>(factors: Exprs<'b>, last: Expr<'b>) -> Expr<'b> {
    factors.into_iter().reduce(|product, factor| product * factor).map_or(last, |product| product * last)
}
