//! Operators for the rules that build graphs, so that a rule reads like its mathematics.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use smallvec::SmallVec;

use super::{Binary, Builder, Compare, Cut, Op, Over, Reduction, Unary, Value};
use crate::data::{DType, Dims, Scalar, Shape, Type};

/// A value in a graph under construction.
#[derive(Clone, Copy)]
pub(crate) struct Expr<'b> {
    pub builder: &'b Builder,
    pub value: Value,
}

/// An [`Expr`], or a number that takes the dtype of the expression beside it.
pub(crate) trait IntoExpr<'b> {
    fn beside(self, other: Expr<'b>) -> Expr<'b>;
}

impl<'b> IntoExpr<'b> for Expr<'b> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'b> IntoExpr<'b> for f64 {
    fn beside(self, other: Expr<'b>) -> Expr<'b> {
        other.number(self)
    }
}

impl Builder {
    pub fn exprs(&self, values: &[Value]) -> SmallVec<[Expr<'_>; 3]> {
        values.iter().map(|&value| self.expr(value)).collect()
    }
}

macro_rules! unary_methods {
    ($($method:ident $op:ident),*) => {$(
        pub fn $method(self) -> Self {
            self.apply(Op::Unary(Unary::$op))
        }
    )*};
}

macro_rules! binary_methods {
    ($($method:ident $op:expr),*) => {$(
        pub fn $method(self, other: impl IntoExpr<'b>) -> Self {
            self.builder.apply($op, &[self, other.beside(self)])
        }
    )*};
}

impl<'b> Expr<'b> {
    unary_methods!(
        abs Abs, sign Sign, round Round, sqrt Sqrt, exp Exp, log Log, log1p Log1p, sin Sin, cos Cos,
        sinh Sinh, cosh Cosh, tanh Tanh, expm1 Expm1, erfc Erfc, lgamma Lgamma, digamma Digamma, sigmoid Sigmoid,
        softplus Softplus, singular Singular
    );

    binary_methods!(
        pow Op::Binary(Binary::Pow), polygamma Op::Binary(Binary::Polygamma),
        logaddexp Op::Binary(Binary::Logaddexp),
        maximum Op::Binary(Binary::Maximum), minimum Op::Binary(Binary::Minimum),
        eq Op::Compare(Compare::Equal), ne Op::Compare(Compare::NotEqual), lt Op::Compare(Compare::Less),
        le Op::Compare(Compare::LessEqual), gt Op::Compare(Compare::Greater), ge Op::Compare(Compare::GreaterEqual),
        matmul Op::Matmul
    );

    pub fn ty(self) -> Type {
        self.builder.ty(self.value)
    }

    pub fn dtype(self) -> DType {
        self.builder.graph().ty(self.value).dtype
    }

    pub fn shape(self) -> Shape {
        self.builder.graph().shape(self.value).clone()
    }

    pub fn rank(self) -> usize {
        self.builder.graph().shape(self.value).rank()
    }

    /// The value of a scalar constant.
    pub fn literal(self) -> Option<Scalar> {
        self.builder.graph().literal(self.value)
    }

    /// The value of a literal that has neither a handle nor a name. Any other constant may yet be differentiated by, so
    /// a derivative must not build on its value.
    pub fn fixed_literal(self) -> Option<Scalar> {
        let node = &self.builder.graph()[self.value.node];
        self.literal().filter(|_| matches!(node.op, Op::Fill(..)) && node.meta.name.is_none())
    }

    /// The op and operands that define this value.
    pub fn definition(self) -> (Op, SmallVec<[Self; 2]>) {
        let graph = self.builder.graph();
        let node = &graph[self.value.node];
        (node.op.clone(), node.args.iter().map(|&arg| self.builder.expr(arg)).collect())
    }

    /// The operand, if this is the result of `op`.
    pub fn operand_of(self, op: Unary) -> Option<Self> {
        let graph = self.builder.graph();
        let node = &graph[self.value.node];
        (node.op == Op::Unary(op)).then(|| self.builder.expr(node.args[0]))
    }

    /// A number of this expression's dtype.
    pub fn number(self, value: f64) -> Self {
        self.builder.number(self.dtype(), value)
    }

    /// Applies an op of one operand.
    pub fn apply(self, op: Op) -> Self {
        self.builder.apply(op, &[self])
    }

    pub fn powi(self, exponent: i32) -> Self {
        match exponent {
            0 => self.number(1.0),
            1 => self,
            _ => self.apply(Op::Powi(exponent)),
        }
    }

    pub fn square(self) -> Self {
        self.powi(2)
    }

    /// The polynomial with these coefficients, lowest power first, by Horner's scheme.
    pub fn polynomial(self, coefficients: impl IntoIterator<Item = f64>) -> Self {
        let coefficients: Vec<_> = coefficients.into_iter().map(|coefficient| self.number(coefficient)).collect();
        coefficients.into_iter().rev().reduce(|sum, lower| sum * self + lower).unwrap_or_else(|| self.number(0.0))
    }

    pub fn is_nan(self) -> Self {
        self.ne(self)
    }

    pub fn is_finite(self) -> Self {
        if self.dtype().is_float() { self.abs().lt(f64::INFINITY) } else { self.eq(self) }
    }

    /// `if_true` where this condition holds, and `if_false` elsewhere.
    pub fn select(self, if_true: Self, if_false: impl IntoExpr<'b>) -> Self {
        self.builder.apply(Op::Select, &[self, if_true, if_false.beside(if_true)])
    }

    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.apply(Op::Cast(dtype)) }
    }

    pub fn reduce(self, op: Reduction, over: &Over) -> Self {
        self.apply(Op::Reduce(op, over.clone()))
    }

    pub fn sum(self, over: &Over) -> Self {
        self.reduce(Reduction::Sum, over)
    }

    pub fn reshape(self, shape: &Shape) -> Self {
        if self.shape() == *shape { self } else { self.apply(Op::Reshape(shape.clone())) }
    }

    pub fn expand_dims(self, axis: usize) -> Self {
        self.reshape(&self.shape().insert(axis, 1))
    }

    /// Makes the result of a reduction broadcast against its operand, of rank `rank`.
    pub fn restore_axes(self, over: &Over, rank: usize) -> Self {
        let mut lens = self.shape().to_vec();
        let only_leading = over.axes.iter().enumerate().all(|(position, &axis)| position == axis);
        if over.keep || only_leading || lens.is_empty() {
            return self;
        }
        let mut restored = Dims::from_elem(1, rank);
        for axis in (0..rank).rev().filter(|axis| !over.axes.contains(axis)) {
            restored[axis] = lens.pop().unwrap_or(1);
        }
        self.reshape(&restored.into_iter().collect())
    }

    pub fn broadcast_to(self, shape: &Shape) -> Self {
        if self.shape() == *shape { self } else { self.apply(Op::Broadcast(shape.clone())) }
    }

    /// Reduces over the axes along which `shape` was broadcast.
    pub fn unbroadcast(self, op: Reduction, shape: &Shape) -> Self {
        let from = self.shape();
        let added = from.rank().saturating_sub(shape.rank());
        let aligned = &shape[shape.rank() + added - from.rank()..];
        let stretched: Dims =
            (added..from.rank()).filter(|&axis| aligned[axis - added] == 1 && from[axis] != 1).collect();
        match (added, stretched.is_empty()) {
            (0, true) => self,
            (0, false) => self.reduce(op, &Over::keeping(&stretched)),
            _ => {
                let reduced = self.reduce(op, &Over { axes: (0..added).chain(stretched).collect(), keep: false });
                reduced.reshape(
                    &from[added..].iter().zip(aligned).map(|(&len, &to)| if to == 1 { 1 } else { len }).collect(),
                )
            }
        }
    }

    pub fn transpose(self, permutation: Dims) -> Self {
        if permutation.is_sorted() { self } else { self.apply(Op::Transpose(permutation)) }
    }

    pub fn moved_axis(self, from: usize, to: usize) -> Self {
        let mut permutation: Dims = (0..self.rank()).filter(|&axis| axis != from).collect();
        permutation.insert(to, from);
        self.transpose(permutation)
    }

    /// Swaps the last two axes.
    pub fn matrix_transpose(self) -> Self {
        let rank = self.rank();
        self.transpose((0..rank - 2).chain([rank - 1, rank - 2]).collect())
    }

    pub fn slice_axis(self, axis: usize, cut: Cut) -> Self {
        self.apply(Op::slice_axis(&self.shape(), axis, cut))
    }

    pub fn reverse(self, axis: usize) -> Self {
        match self.shape()[axis] {
            0 | 1 => self,
            len => self.slice_axis(axis, Cut::Range { start: len - 1, len, step: -1 }),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'b, R: IntoExpr<'b>> $trait<R> for Expr<'b> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.builder.apply(Op::Binary(Binary::$op), &[self, other.beside(self)])
            }
        }

        impl<'b> $trait<Expr<'b>> for f64 {
            type Output = Expr<'b>;

            fn $method(self, other: Expr<'b>) -> Expr<'b> {
                other.number(self).$method(other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Op::Unary(Unary::Neg))
    }
}

impl Not for Expr<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.apply(Op::Unary(Unary::Not))
    }
}
