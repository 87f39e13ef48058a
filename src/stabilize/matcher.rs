//! Reads expressions for what they mean, whichever way they are spelt. Every search is bounded, so the time is linear in the
//! graph.

use smallvec::SmallVec;

use crate::interp::scalar::{real_binary, real_unary};
use crate::ir::{Binary, Expr, Op, Unary, Value};

/// The most ops that one sum, one product or one comparison may take.
const MAX_OPS: usize = 48;

pub(super) type Exprs<'b> = SmallVec<[Expr<'b>; 2]>;

pub(super) struct Matcher<'s> {
    pub seen_as: &'s dyn Fn(Value) -> Option<Value>,
}

/// `constant + weight*term + ..`, where no term is a sum or has a number as a factor.
pub(super) struct Sum<'b> {
    pub constant: f64,
    pub terms: SmallVec<[(f64, Expr<'b>); 2]>,
}

impl Sum<'_> {
    /// Fails where the sum would round, since a tiny constant is somebody's guard against zero.
    pub fn add_constant(&mut self, other: f64) -> Option<()> {
        let sum = self.constant + other;
        (sum - other == self.constant && sum - self.constant == other).then(|| self.constant = sum)
    }
}

impl Matcher<'_> {
    /// The op and the operands behind a value and its aliases.
    pub fn open<'b>(&self, x: Expr<'b>) -> Option<(Op, Exprs<'b>)> {
        let see = |x: Expr<'b>| Some(x.builder.expr((self.seen_as)(x.value)?));
        let mut x = see(x)?;
        while let Some(operand) = x.operand_of(Unary::Identity) {
            x = see(operand)?;
        }
        Some(x.definition())
    }

    pub fn operand<'b>(&self, x: Expr<'b>, of: Unary) -> Option<Expr<'b>> {
        self.open(x).filter(|(op, _)| *op == Op::Unary(of)).map(|(_, args)| args[0])
    }

    pub fn operands<'b>(&self, x: Expr<'b>, of: Binary) -> Option<[Expr<'b>; 2]> {
        self.open(x).filter(|(op, _)| *op == Op::Binary(of)).map(|(_, args)| [args[0], args[1]])
    }

    /// The value of a literal, or of a little arithmetic on literals, such as `1/sqrt(2)`.
    pub fn number(&self, x: Expr<'_>) -> Option<f64> {
        self.number_within(x, 3).filter(|number| number.is_finite())
    }

    fn number_within(&self, x: Expr<'_>, depth: usize) -> Option<f64> {
        if let Some(literal) = x.fixed_literal() {
            return Some(literal.to());
        }
        let (depth, (op, args)) = (depth.checked_sub(1).filter(|_| x.rank() == 0)?, self.open(x)?);
        let operand = |position: usize| self.number_within(args[position], depth);
        match op {
            Op::Unary(op @ (Unary::Neg | Unary::Sqrt)) => Some(real_unary(op, operand(0)?)),
            Op::Binary(op @ (Binary::Mul | Binary::Div | Binary::Pow)) => {
                Some(real_binary(op, operand(0)?, operand(1)?))
            }
            _ => None,
        }
    }

    /// `x` as a sum, with its numbers multiplied out.
    pub fn sum<'b>(&self, x: Expr<'b>) -> Option<Sum<'b>> {
        let (mut sum, mut pending) = (Sum { constant: 0.0, terms: SmallVec::new() }, vec![(1.0, x)]);
        for _ in 0..MAX_OPS {
            let Some((weight, x)) = pending.pop() else { return Some(sum) };
            if let Some(number) = self.number(x) {
                sum.add_constant(weight * number)?;
                continue;
            }
            let factor =
                |x| self.number(x).filter(|&factor| (weight * factor).is_normal() && (weight / factor).is_normal());
            match self.open(x) {
                Some((Op::Binary(Binary::Add), args)) => pending.extend([(weight, args[1]), (weight, args[0])]),
                Some((Op::Binary(Binary::Sub), args)) => pending.extend([(-weight, args[1]), (weight, args[0])]),
                Some((Op::Unary(Unary::Neg), args)) => pending.push((-weight, args[0])),
                Some((Op::Binary(Binary::Mul), args)) if let Some(by) = factor(args[0]) => {
                    pending.push((weight * by, args[1]))
                }
                Some((Op::Binary(Binary::Mul), args)) if let Some(by) = factor(args[1]) => {
                    pending.push((weight * by, args[0]))
                }
                Some((Op::Binary(Binary::Div), args)) if let Some(by) = factor(args[1]) => {
                    pending.push((weight / by, args[0]))
                }
                _ => sum.terms.push((weight, x)),
            }
        }
        None
    }

    /// The factors of a product, without those that are 1.
    pub fn factors<'b>(&self, x: Expr<'b>) -> Exprs<'b> {
        let (mut factors, mut pending) = (Exprs::new(), vec![x]);
        while let Some(x) = pending.pop() {
            match self.operands(x, Binary::Mul).filter(|_| factors.len() + pending.len() < MAX_OPS) {
                Some([left, right]) => pending.extend([right, left]),
                None => factors.push(x),
            }
        }
        factors.retain(|&mut factor| self.number(factor) != Some(1.0));
        factors
    }

    /// The base of `x^2` or of `x*x`.
    pub fn squared<'b>(&self, x: Expr<'b>) -> Option<Expr<'b>> {
        self.open(x).and_then(|(op, args)| self.base_of_square(&op, &args))
    }

    pub fn base_of_square<'b>(&self, op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
        let is_square = match op {
            Op::Powi(exponent) => *exponent == 2,
            Op::Binary(Binary::Pow) => self.number(args[1]) == Some(2.0),
            Op::Binary(Binary::Mul) => self.is_same(args[0], args[1]),
            _ => false,
        };
        is_square.then(|| args[0])
    }

    /// The operand of `sqrt(x)` or of `x^0.5`.
    pub fn radicand<'b>(&self, x: Expr<'b>) -> Option<Expr<'b>> {
        let power = || self.operands(x, Binary::Pow).filter(|&[_, exponent]| self.number(exponent) == Some(0.5));
        self.operand(x, Unary::Sqrt).or_else(|| Some(power()?[0]))
    }

    /// The `x` of `exp(x)`. Elements that are picked from an exponential are the exponentials of those picked from `x`.
    pub fn exponent<'b>(&self, of: Expr<'b>) -> Option<Expr<'b>> {
        let (op, args) = self.open(of)?;
        self.operand(of, Unary::Exp).or_else(|| picked_from(&op, &args, |whole| self.operand(whole, Unary::Exp)))
    }

    pub fn negate<'b>(&self, x: Expr<'b>) -> Expr<'b> {
        self.operand(x, Unary::Neg).unwrap_or_else(|| -x)
    }

    pub fn is_negation(&self, a: Expr<'_>, b: Expr<'_>) -> bool {
        let (Some(a), Some(b)) = (self.sum(a), self.sum(b)) else { return false };
        let cancel = |(a, b): (&(f64, Expr<'_>), &(f64, Expr<'_>))| a.0 == -b.0 && self.is_same(a.1, b.1);
        a.constant == -b.constant && a.terms.len() == b.terms.len() && a.terms.iter().zip(&b.terms).all(cancel)
    }

    /// Whether two values are one, or were written alike: a traced graph shares nothing by itself.
    pub fn is_same(&self, a: Expr<'_>, b: Expr<'_>) -> bool {
        self.is_same_within(a, b, &mut { MAX_OPS })
    }

    fn is_same_within(&self, a: Expr<'_>, b: Expr<'_>, budget: &mut usize) -> bool {
        if a.value == b.value || a.fixed_literal().is_some() {
            return a.fixed_literal() == b.fixed_literal();
        }
        let (Some((op, left)), Some((other, right))) = (self.open(a), self.open(b)) else { return false };
        // Two inputs or constants are different things, however alike they look.
        let is_comparable = !left.is_empty() && left.len() == right.len() && a.value.result == b.value.result;
        if *budget == 0 || !is_comparable || op != other {
            return false;
        }
        *budget -= 1;
        let mut match_in = |order: &mut dyn Iterator<Item = &Expr<'_>>| {
            left.iter().zip(order).all(|(&a, &b)| self.is_same_within(a, b, budget))
        };
        match_in(&mut right.iter())
            || matches!(op, Op::Binary(Binary::Add | Binary::Mul)) && match_in(&mut right.iter().rev())
    }
}

/// If `op` only picks or moves the elements of its first operand, the same of what `instead` makes of that operand.
pub(super) fn picked_from<'b>(
    op: &Op,
    args: &[Expr<'b>],
    instead: impl FnOnce(Expr<'b>) -> Option<Expr<'b>>,
) -> Option<Expr<'b>> {
    if !matches!(op, Op::Slice(_) | Op::Gather(_) | Op::Transpose(_) | Op::Reshape(_)) {
        return None;
    }
    let operands: Exprs<'b> = std::iter::once(instead(args[0])?).chain(args[1..].iter().copied()).collect();
    Some(args[0].builder.apply(op.clone(), &operands))
}
