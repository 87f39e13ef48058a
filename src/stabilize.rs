//! The closed table of stabilisations: idioms that overflow or cancel as written, and the ops that do not.
//! `docs/numerics.md` lists them.

use crate::ir::{Binary, Builder, Expr, Op, Reduction, Unary, Value, Values};

/// How deep two expressions are compared.
const SAME_DEPTH: usize = 4;

/// Adds and returns the stable form of `op` on `args`, if they end one of the idioms.
///
/// An idiom never reaches through one of the `opaque` values: a derivative by such a value needs it to stay in the graph.
pub(crate) fn stable_form<'b>(b: &'b Builder, op: &Op, args: &[Value], opaque: &[Value]) -> Option<Expr<'b>> {
    let m = Matcher { b, opaque };
    match op {
        Op::Unary(Unary::Log) => m.logarithm(args[0]),
        Op::Unary(Unary::Log1p) => Some(m.unary(args[0], Unary::Exp)?.softplus()),
        Op::Binary(Binary::Div) => m.quotient(args[0], args[1]),
        Op::Powi(2) => m.squared_norm(args[0]),
        Op::Binary(Binary::Pow) if m.is(args[1], 2.0) => m.squared_norm(args[0]),
        _ => None,
    }
}

struct Matcher<'b, 'o> {
    b: &'b Builder,
    opaque: &'o [Value],
}

impl<'b> Matcher<'b, '_> {
    fn logarithm(&self, of: Value) -> Option<Expr<'b>> {
        if let Some(x) = self.one_plus_exp(of) {
            return Some(x.softplus());
        }
        if let Some(x) = self.sigmoid(of) {
            return Some(-self.negate(x).softplus());
        }
        let (op, args) = self.open(of)?;
        match op {
            Op::Binary(Binary::Sub) if self.is(args[0], 1.0) => Some(-self.sigmoid(args[1])?.softplus()),
            Op::Softmax(axes) => Some(self.b.expr(args[0]).apply(Op::LogSoftmax(axes))),
            Op::Reduce(Reduction::Sum, over) => {
                Some(self.unary(args[0], Unary::Exp)?.reduce(Reduction::LogSumExp, &over))
            }
            _ => None,
        }
    }

    /// Anything over `1 + exp(x)` is a multiple of a sigmoid.
    fn quotient(&self, numerator: Value, denominator: Value) -> Option<Expr<'b>> {
        if let Some(x) = self.logistic(numerator, denominator) {
            return Some(x.sigmoid());
        }
        let x = self.one_plus_exp(denominator)?;
        let cofactor =
            self.open(numerator).filter(|(op, _)| *op == Op::Binary(Binary::Mul)).and_then(|(_, factors)| {
                (0..2).find(|&side| self.is_exp_of(factors[side], x)).map(|side| self.b.expr(factors[1 - side]))
            });
        Some(cofactor.map_or_else(|| self.b.expr(numerator) * self.negate(x).sigmoid(), |factor| factor * x.sigmoid()))
    }

    fn is_exp_of(&self, value: Value, x: Expr<'b>) -> bool {
        self.unary(value, Unary::Exp).is_some_and(|other| self.is_same(other.value, x.value, SAME_DEPTH))
    }

    /// Whether two values are one, or were written alike: a traced graph shares nothing by itself.
    fn is_same(&self, a: Value, b: Value, depth: usize) -> bool {
        let literal = |value| self.b.expr(value).fixed_literal();
        if a == b || literal(a).is_some() {
            return literal(a) == literal(b);
        }
        self.open(a).zip(self.open(b)).filter(|_| depth > 0).is_some_and(|((op, left), (other, right))| {
            op == other && op.is_pointwise() && left.iter().zip(&right).all(|(&a, &b)| self.is_same(a, b, depth - 1))
        })
    }

    /// A norm has a kink at zero, which its square does not.
    fn squared_norm(&self, norm: Value) -> Option<Expr<'b>> {
        let (Op::Reduce(Reduction::Norm, over), args) = self.open(norm)? else { return None };
        Some(self.b.expr(args[0]).square().sum(&over))
    }

    /// The `x` of `sigmoid(x)`, whether that is the op or written out.
    fn sigmoid(&self, value: Value) -> Option<Expr<'b>> {
        match self.open(value)? {
            (Op::Unary(Unary::Sigmoid), args) => Some(self.b.expr(args[0])),
            (Op::Binary(Binary::Div), args) => self.logistic(args[0], args[1]),
            _ => None,
        }
    }

    /// The `x` of `1/(1 + exp(-x))` or of `exp(x)/(1 + exp(x))`.
    fn logistic(&self, numerator: Value, denominator: Value) -> Option<Expr<'b>> {
        let exponent = self.one_plus_exp(denominator)?;
        if self.is(numerator, 1.0) {
            return Some(self.negate(exponent));
        }
        self.is_exp_of(numerator, exponent).then_some(exponent)
    }

    /// The `x` of `1 + exp(x)` or of `exp(x) + 1`.
    fn one_plus_exp(&self, value: Value) -> Option<Expr<'b>> {
        match self.open(value)? {
            (Op::Binary(Binary::Add), args) if self.is(args[0], 1.0) => self.unary(args[1], Unary::Exp),
            (Op::Binary(Binary::Add), args) if self.is(args[1], 1.0) => self.unary(args[0], Unary::Exp),
            _ => None,
        }
    }

    fn negate(&self, x: Expr<'b>) -> Expr<'b> {
        self.unary(x.value, Unary::Neg).unwrap_or_else(|| -x)
    }

    fn unary(&self, value: Value, wanted: Unary) -> Option<Expr<'b>> {
        self.open(value).filter(|(op, _)| *op == Op::Unary(wanted)).map(|(_, args)| self.b.expr(args[0]))
    }

    fn is(&self, value: Value, number: f64) -> bool {
        self.b.expr(value).fixed_literal().is_some_and(|literal| literal.is(number))
    }

    fn open(&self, value: Value) -> Option<(Op, Values)> {
        let (op, args) = self.unaliased(value)?.definition();
        Some((op, args.iter().map(|arg| arg.value).collect()))
    }

    /// What is behind a value's aliases, unless the way there is opaque.
    fn unaliased(&self, value: Value) -> Option<Expr<'b>> {
        let mut x = self.b.expr(value);
        while !self.opaque.contains(&x.value) {
            match x.operand_of(Unary::Identity) {
                Some(operand) => x = operand,
                None => return Some(x),
            }
        }
        None
    }
}
