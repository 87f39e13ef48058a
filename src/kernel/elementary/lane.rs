//! Operators that write kernel IR, so that a function reads like its mathematics.
//!
//! Whole numbers stay in floating-point form throughout, because AVX2 cannot convert vectors of 64-bit integers.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use rustc_hash::FxHashMap;

use crate::data::{DType, Scalar};
use crate::ir::{Binary, Compare, Unary};
use crate::kernel::{Inst, Operation, Reg, Routine};

/// Straight-line code under construction, in which equal computations are one.
#[derive(Default)]
pub(super) struct Code {
    insts: RefCell<Vec<Inst>>,
    known: RefCell<FxHashMap<Inst, Reg>>,
}

impl Code {
    pub fn push(&self, inst: Inst) -> Reg {
        let append = |inst: &Inst| {
            let mut insts = self.insts.borrow_mut();
            insts.push(inst.clone());
            Reg(insts.len() as u32 - 1)
        };
        if inst.address().is_some() {
            append(&inst)
        } else {
            *self.known.borrow_mut().entry(inst).or_insert_with_key(append)
        }
    }

    pub fn lane(&self, reg: Reg) -> Lane<'_> {
        Lane { code: self, reg, dtype: self.insts.borrow()[reg.index()].dtype().expect("only values are read") }
    }

    pub fn finish(self) -> Vec<Inst> {
        self.insts.into_inner()
    }

    fn literal(&self, value: Scalar) -> Lane<'_> {
        self.lane(self.push(Inst::Literal(value)))
    }
}

/// A constant that differs between the two precisions.
pub(super) struct Precisions<T> {
    pub single: T,
    pub double: T,
}

/// A polynomial's coefficients, constant term first.
pub(super) type Fit = Precisions<&'static [f64]>;

pub(super) const EPSILON: Precisions<f64> = Precisions { single: f32::EPSILON as f64, double: f64::EPSILON };
pub(super) const MIN_POSITIVE: Precisions<f64> =
    Precisions { single: f32::MIN_POSITIVE as f64, double: f64::MIN_POSITIVE };
/// ln 2 rounded, and what the rounding left out.
pub(super) const LN_2: Precisions<[f64; 2]> = Precisions {
    single: [std::f64::consts::LN_2, -1.9046542e-9],
    double: [std::f64::consts::LN_2, 2.3190468138462996e-17],
};

const FRACTION_BITS: Precisions<u8> = Precisions { single: 23, double: 52 };
const BIAS: Precisions<f64> = Precisions { single: 127.0, double: 1023.0 };

/// A value in one lane.
#[derive(Clone, Copy)]
pub(super) struct Lane<'c> {
    code: &'c Code,
    pub reg: Reg,
    pub dtype: DType,
}

/// A [`Lane`], or a number that takes the dtype of the one beside it.
pub(super) trait Operand<'c>: Copy {
    fn beside(self, other: Lane<'c>) -> Lane<'c>;
}

impl<'c> Operand<'c> for Lane<'c> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'c> Operand<'c> for f64 {
    fn beside(self, other: Lane<'c>) -> Lane<'c> {
        other.code.literal(Scalar::new(other.dtype, self))
    }
}

impl<'c> Lane<'c> {
    pub fn pick<T: Copy>(self, constant: &Precisions<T>) -> T {
        if self.dtype.size() == 4 { constant.single } else { constant.double }
    }

    pub fn number(self, value: f64) -> Self {
        value.beside(self)
    }

    fn apply(self, dtype: DType, operation: Operation, others: &[Self]) -> Self {
        let args = [self].iter().chain(others).map(|arg| arg.reg).collect();
        self.code.lane(self.code.push(Inst::Apply(dtype, operation, args)))
    }

    fn unary(self, op: Unary) -> Self {
        self.apply(self.dtype, Operation::Unary(op), &[])
    }

    fn compare(self, op: Compare, other: impl Operand<'c>) -> Self {
        self.apply(DType::Bool, Operation::Compare(op), &[other.beside(self)])
    }

    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    pub fn round(self) -> Self {
        self.unary(Unary::Round)
    }

    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype { self } else { self.apply(dtype, Operation::Cast, &[]) }
    }

    pub fn lt(self, other: impl Operand<'c>) -> Self {
        self.compare(Compare::Less, other)
    }

    pub fn gt(self, other: impl Operand<'c>) -> Self {
        other.beside(self).lt(self)
    }

    pub fn eq(self, other: impl Operand<'c>) -> Self {
        self.compare(Compare::Equal, other)
    }

    /// This value; but `other` where `condition` holds.
    pub fn unless(self, condition: Self, other: impl Operand<'c>) -> Self {
        condition.apply(self.dtype, Operation::Select, &[other.beside(self), self])
    }

    /// This value; but the routine's on `args` where `condition` holds, which it seldom does.
    pub fn unless_rare(self, condition: Self, routine: Routine, args: &[Self]) -> Self {
        condition.apply(self.dtype, Operation::Rare(routine), &[&[self], args].concat())
    }

    /// `self*factor + addend`, rounded once.
    pub fn mul_add(self, factor: impl Operand<'c>, addend: impl Operand<'c>) -> Self {
        self.apply(self.dtype, Operation::MulAdd, &[factor.beside(self), addend.beside(self)])
    }

    /// It keeps a NaN, and unlike `minimum` is a single instruction on x86.
    pub fn at_most(self, limit: f64) -> Self {
        self.unless(self.gt(limit), limit)
    }

    pub fn at_least(self, limit: f64) -> Self {
        self.unless(self.lt(limit), limit)
    }

    /// Where `x + x²` rounds to `x`.
    pub fn is_tiny(self) -> Self {
        self.abs().lt(self.pick(&EPSILON) / 4.0)
    }

    /// The float's bits as an integer of the same size.
    pub fn bits(self) -> Self {
        self.apply(self.pick(&Precisions { single: DType::I32, double: DType::I64 }), Operation::Reinterpret, &[])
    }

    fn as_float(self) -> Self {
        self.apply(self.pick(&Precisions { single: DType::F32, double: DType::F64 }), Operation::Reinterpret, &[])
    }

    /// The bits of a constant of this float's dtype.
    fn bits_of(self, value: f64) -> i64 {
        Scalar::new(self.dtype, value).bits() as i64
    }

    fn integer(self, value: i64) -> Self {
        self.code.literal(Scalar::new(self.dtype, value))
    }

    pub fn shift_left(self, bits: u8) -> Self {
        self.apply(self.dtype, Operation::ShiftLeft(bits), &[])
    }

    /// This value, negated where `sign` has its sign bit set.
    pub fn times_sign_of(self, sign: Self) -> Self {
        let sign_bit = sign.bits() & sign.bits().integer(sign.bits_of(-0.0));
        self.bits().apply(sign_bit.dtype, Operation::Binary(Binary::Xor), &[sign_bit]).as_float()
    }

    /// Adding this to a number below 2²² in magnitude (2⁵¹ for `f64`) rounds it to a whole one, which ends up in the low bits of
    /// the sum in two's complement.
    fn rounder(self) -> f64 {
        1.5 / self.pick(&EPSILON)
    }

    /// The whole number nearest to `self*factor`.
    pub fn mul_round(self, factor: f64) -> Self {
        self.mul_add(factor, self.rounder()) - self.rounder()
    }

    /// 2^`self`, for a whole number that is the exponent of a normal one.
    pub fn pow2(self) -> Self {
        (self + (self.rounder() + self.pick(&BIAS))).bits().shift_left(self.pick(&FRACTION_BITS)).as_float()
    }

    /// A float whose sign is the given bit of this whole number, in two's complement.
    pub fn bit_as_sign(self, index: u8) -> Self {
        (self + self.rounder()).bits().shift_left(8 * self.dtype.size() as u8 - 1 - index).as_float()
    }

    /// Whether the sign bit is set, as it is in `-0`.
    pub fn has_sign(self) -> Self {
        self.bits().lt(0.0)
    }

    /// `(k, m)` such that `self` = 2^k · m and √½ ≤ m < √2, for a positive normal number.
    pub fn split_exponent(self) -> (Self, Self) {
        // The offset makes the exponent field step at √2 instead of at 2.
        let (lowest, fraction_bits) = (self.bits_of(std::f64::consts::FRAC_1_SQRT_2), self.pick(&FRACTION_BITS));
        let bits = self.bits() + self.bits().integer(self.bits_of(1.0) - lowest);
        let exponent = bits.apply(bits.dtype, Operation::ShiftRight(fraction_bits), &[]);
        let k =
            (exponent | bits.integer(self.bits_of(self.rounder()))).as_float() - (self.rounder() + self.pick(&BIAS));
        (k, ((bits & bits.integer((1 << fraction_bits) - 1)) + bits.integer(lowest)).as_float())
    }

    /// A loop waits for results more than for free multipliers. So a long polynomial goes two terms at a step, in a chain half as
    /// long as Horner's. The first terms stay Horner's, since they decide the rounding.
    pub fn polynomial(self, fit: &Fit) -> Self {
        let coefficients = self.pick(fit);
        let (first, rest) =
            coefficients.split_at(if coefficients.len() < 8 { coefficients.len() } else { 2 + coefficients.len() % 2 });
        let pairs = rest.chunks(2).rev().map(|pair| self.mul_add(pair[1], pair[0]));
        let high = pairs.reduce(|sum, pair| sum.mul_add(self * self, pair));
        let terms = high.into_iter().chain(first.iter().rev().map(|&coefficient| self.number(coefficient)));
        terms.reduce(|sum, coefficient| sum.mul_add(self, coefficient)).expect("a fit has terms")
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'c, R: Operand<'c>> $trait<R> for Lane<'c> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.apply(self.dtype, Operation::Binary(Binary::$op), &[other.beside(self)])
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl Neg for Lane<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl Not for Lane<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
