//! Logarithms of what overflows, underflows or rounds to 1 long before its logarithm is in any trouble.

use std::f64::consts::SQRT_2;

use super::matcher::{Matcher, Sum, picked_from};
use crate::data::DType;
use crate::ir::{Binary, Expr, Op, Reduction, Unary};

/// How many products and quotients deep a logarithm is split.
const MAX_SPLITS: usize = 3;

/// An S-shaped function, as a distribution function: `op(x)` is `left + (right - left)*distribution(rate*x)`.
struct Step {
    op: Unary,
    left: f64,
    right: f64,
    distribution: Unary,
    rate: f64,
}

const STEPS: [Step; 5] = [
    Step { op: Unary::Sigmoid, left: 0.0, right: 1.0, distribution: Unary::Sigmoid, rate: 1.0 },
    Step { op: Unary::Tanh, left: -1.0, right: 1.0, distribution: Unary::Sigmoid, rate: 2.0 },
    Step { op: Unary::Ndtr, left: 0.0, right: 1.0, distribution: Unary::Ndtr, rate: 1.0 },
    Step { op: Unary::Erf, left: -1.0, right: 1.0, distribution: Unary::Ndtr, rate: SQRT_2 },
    Step { op: Unary::Erfc, left: 2.0, right: 0.0, distribution: Unary::Ndtr, rate: SQRT_2 },
];

impl Matcher<'_> {
    /// `log(offset + x)`.
    pub(super) fn logarithm<'b>(&self, x: Expr<'b>, offset: f64) -> Option<Expr<'b>> {
        if offset == 0.0
            && let Some(area) = self.area_function(x)
        {
            return Some(area);
        }
        let mut sum = self.sum(x)?;
        sum.add_constant(offset)?;
        self.log_of_difference(&sum).or_else(|| self.log_of_positive(sum, MAX_SPLITS))
    }

    /// `log(sigmoid(x)) - log(sigmoid(-x))`, of which both terms are stabilised already, is `x`.
    pub(super) fn logit<'b>(&self, left: Expr<'b>, right: Expr<'b>) -> Option<Expr<'b>> {
        let argument = |term| self.operand(self.operand(term, Unary::Neg)?, Unary::Softplus);
        let (negated, x) = (argument(left)?, argument(right)?);
        self.is_negation(negated, x).then_some(x)
    }

    /// `log(sqrt(x^2 + 1) ± x)` and `log(x ± sqrt(x^2 - 1))`.
    fn area_function<'b>(&self, of: Expr<'b>) -> Option<Expr<'b>> {
        let (Op::Binary(op @ (Binary::Add | Binary::Sub)), terms) = self.open(of)? else { return None };
        (0..2).find_map(|root| {
            let x = terms[1 - root];
            let area = match (self.beside_square(terms[root], x)?, op, root) {
                (1.0, Binary::Add, _) | (1.0, _, 0) => x.apply(Op::Unary(Unary::Asinh)),
                (-1.0, Binary::Add, _) | (-1.0, _, 1) => x.apply(Op::Unary(Unary::Acosh)),
                _ => return None,
            };
            Some(if op == Binary::Add { area } else { -area })
        })
    }

    /// The `c` of a `root` that is `sqrt(x^2 + c)`.
    fn beside_square(&self, root: Expr<'_>, x: Expr<'_>) -> Option<f64> {
        let is_as_large = |y| self.is_same(x, y) || self.is_negation(x, y);
        if let Some([a, b]) = self.operands(root, Binary::Hypot) {
            return self.number(if is_as_large(a) { b } else { is_as_large(b).then_some(a)? }).map(|side| side * side);
        }
        let radicand = self.sum(self.radicand(root)?)?;
        let [(weight, square)] = radicand.terms[..] else { return None };
        let base = self.squared(square)?;
        // `4*y^2` is the square of `2*y`.
        let is_multiple = |x: Sum<'_>| matches!(x.terms[..], [(factor, y)] if x.constant == 0.0 && factor * factor == weight && self.is_same(y, base));
        (weight == 1.0 && is_as_large(base) || self.sum(x).is_some_and(is_multiple)).then_some(radicand.constant)
    }

    /// `log(exp(a) - exp(b))`, where either exponential may be a 1.
    fn log_of_difference<'b>(&self, sum: &Sum<'b>) -> Option<Expr<'b>> {
        let [first, second] = self.exponentials(sum)?[..] else { return None };
        let [(weight, larger), (negative, smaller)] = if first.0 > 0.0 { [first, second] } else { [second, first] };
        if negative != -weight {
            return None;
        }
        let log1mexp = |x: Expr<'b>| x.apply(Op::Unary(Unary::Log1mexp));
        let logarithm = match (larger, smaller) {
            (None, smaller) => log1mexp(smaller?),
            (Some(larger), None) => larger + log1mexp(self.negate(larger)),
            (Some(larger), Some(smaller)) => larger + log1mexp(smaller - larger),
        };
        Some(plus_log(logarithm, weight))
    }

    /// The logarithm of a sum that is positive wherever it is defined, so that it may also be one factor of several.
    fn log_of_positive<'b>(&self, sum: Sum<'b>, splits: usize) -> Option<Expr<'b>> {
        let [(weight, term)] = sum.terms[..] else { return self.log_of_exponentials(&sum) };
        let of_term = match sum.constant {
            0.0 if weight > 0.0 => self.log_of_term(term, splits),
            // The two sums that are a known function in disguise: `1 - tanh(x)^2` and `1/sigmoid(x) - 1`.
            constant if constant == -weight && constant > 0.0 => {
                let x = self.squared(term).and_then(|base| self.operand(base, Unary::Tanh));
                x.map(|x| -2.0 * x.apply(Op::Unary(Unary::LogCosh)))
            }
            constant if constant == -weight => {
                let inverse = self.operands(term, Binary::Div).filter(|&[one, _]| self.number(one) == Some(1.0));
                inverse.and_then(|[_, p]| self.operand(p, Unary::Sigmoid)).map(|x| self.negate(x))
            }
            _ => None,
        };
        (of_term.map(|logarithm| plus_log(logarithm, weight.abs())))
            .or_else(|| self.log_of_tail(sum.constant, weight, term))
            .or_else(|| self.log_of_exponentials(&sum))
    }

    fn log_of_term<'b>(&self, term: Expr<'b>, splits: usize) -> Option<Expr<'b>> {
        let (op, args) = self.open(term)?;
        let of_factor = |x: Expr<'b>| {
            let inner = || self.log_of_positive(self.sum(x)?, splits.checked_sub(1)?);
            self.exponent(x).or_else(inner)
        };
        if let Some(base) = self.base_of_square(&op, &args) {
            return Some(2.0 * of_factor(base)?);
        }
        Some(match op {
            Op::Unary(Unary::Exp) => args[0],
            Op::Unary(Unary::Cosh) => args[0].apply(Op::Unary(Unary::LogCosh)),
            Op::Unary(Unary::Sech) => -args[0].apply(Op::Unary(Unary::LogCosh)),
            Op::Softmax(axes) => args[0].apply(Op::LogSoftmax(axes)),
            Op::Reduce(op @ (Reduction::Sum | Reduction::Mean), over) => {
                let total = self.exponent(args[0])?.reduce(Reduction::LogSumExp, &over);
                if op == Reduction::Sum {
                    total
                } else {
                    total - total.number(over.count(&args[0].shape()) as f64).log()
                }
            }
            Op::Binary(Binary::Mul) => of_factor(args[0])? + of_factor(args[1])?,
            Op::Binary(Binary::Div) => match (self.number(args[0]), of_factor(args[1])?) {
                (Some(number), below) => (number > 0.0).then(|| plus_log(-below, number))?,
                (None, below) => {
                    let above = of_factor(args[0])?;
                    self.logit(above, below).unwrap_or_else(|| above - below)
                }
            },
            _ => picked_from(&op, &args, of_factor)?,
        })
    }

    /// `log(constant + weight*step(x))`, if that tends to `log(0)` on one side: a tail of a distribution.
    fn log_of_tail<'b>(&self, constant: f64, weight: f64, term: Expr<'b>) -> Option<Expr<'b>> {
        let (step, x) = STEPS.iter().find_map(|step| Some((step, self.operand(term, step.op)?)))?;
        let (height, rate) = match [step.left, step.right].map(|limit| constant + weight * limit) {
            [0.0, height] if height > 0.0 => (height, step.rate),
            [height, 0.0] if height > 0.0 => (height, -step.rate),
            _ => return None,
        };
        let logarithm = match step.distribution {
            Unary::Sigmoid => -self.scaled(x, -rate).softplus(),
            _ => self.scaled(x, rate).apply(Op::Unary(Unary::LogNdtr)),
        };
        Some(plus_log(logarithm, height))
    }

    /// `factor*x`, without a factor if `x` undoes it, as `x/sqrt(2)` does.
    fn scaled<'b>(&self, x: Expr<'b>, factor: f64) -> Expr<'b> {
        let epsilon = if x.dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let is_unit = |factor: f64| (factor.abs() - 1.0).abs() <= 2.0 * epsilon;
        let (factor, x) = match self.sum(x) {
            Some(Sum { constant: 0.0, terms })
                if let [(weight, term)] = terms[..]
                    && is_unit(factor * weight) =>
            {
                (factor * weight, term)
            }
            _ => (factor, x),
        };
        let size = match factor.abs() {
            size if is_unit(size) => x,
            SQRT_2 => x.number(2.0).sqrt() * x,
            size => size * x,
        };
        if factor < 0.0 { self.negate(size) } else { size }
    }

    /// `log(exp(a) + exp(b) + ..)`, with positive weights.
    fn log_of_exponentials<'b>(&self, sum: &Sum<'b>) -> Option<Expr<'b>> {
        let terms = self.exponentials(sum).filter(|terms| terms.len() > 1 && terms.iter().all(|term| term.0 > 0.0))?;
        if let [(weight, Some(a)), (other, Some(b))] = terms[..]
            && weight == other
            && self.is_negation(a, b)
        {
            return Some(plus_log(a.apply(Op::Unary(Unary::LogCosh)), 2.0 * weight));
        }
        let (unit, first) = terms[0];
        let exponents = terms.iter().filter_map(|&(weight, exponent)| Some(plus_log(exponent?, weight / unit)));
        let total = exponents.reduce(Expr::logaddexp)?;
        Some(plus_log(if first.is_none() { total.softplus() } else { total }, unit))
    }

    /// The weight and the exponent of each term, if all are exponentials. A constant comes first, without an exponent.
    pub(super) fn exponentials<'b>(&self, sum: &Sum<'b>) -> Option<Vec<(f64, Option<Expr<'b>>)>> {
        let (mut rest, mut terms) = (Sum { constant: sum.constant, terms: Default::default() }, Vec::new());
        for &(weight, term) in &sum.terms {
            let (Op::Unary(op @ (Unary::Exp | Unary::Expm1)), exponent) = self.open(term)? else { return None };
            rest.add_constant(if op == Unary::Expm1 { -weight } else { 0.0 })?;
            terms.push((weight, Some(exponent[0])));
        }
        Some((rest.constant != 0.0).then_some((rest.constant, None)).into_iter().chain(terms).collect())
    }
}

/// `x + log(number)`.
fn plus_log(x: Expr<'_>, number: f64) -> Expr<'_> {
    match number {
        1.0 => x,
        _ if (1.0 / number).fract() == 0.0 && number > 1e-6 => x - x.number(1.0 / number).log(),
        _ => x + x.number(number).log(),
    }
}
