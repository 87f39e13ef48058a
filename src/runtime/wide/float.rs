//! What the algorithms need from `f32` and `f64`.
//!
//! Integers stay in floating-point form throughout, because AVX2 cannot convert vectors of 64-bit integers.

use std::ops::{Add, Div, Mul, Neg, Sub};

use pulp::bytemuck::Pod;

pub(super) trait Float:
    Pod
    + PartialOrd
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;
    const TWO: Self;
    const INFINITY: Self;
    const NAN: Self;
    const MIN_POSITIVE: Self;
    /// Below this magnitude `x + x²` rounds to `x`.
    const TINY: Self;
    /// Adding this to a number below 2²² in magnitude (2⁵¹ for `f64`) rounds it to an integer, which ends up in the low
    /// bits of the sum in two's complement.
    const ROUNDER: Self;
    /// ln 2 rounded, and what the rounding left out.
    const LN_2: [Self; 2];

    /// The nearest value to a constant.
    fn of(constant: f64) -> Self;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn is_nan(self) -> bool;
    fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// 2^`self`, for an integer that is the exponent of a normal number.
    fn pow2(self) -> Self;

    /// The given bit of an integer, in two's complement.
    fn bit(self, index: u32) -> bool;

    /// `(k, m)` such that `self` = 2^k · m and √½ ≤ m < √2, for a positive normal number.
    fn split_exponent(self) -> (Self, Self);

    /// The integer nearest to `self * factor`.
    #[inline(always)]
    fn mul_round(self, factor: Self) -> Self {
        self.mul_add(factor, Self::ROUNDER) - Self::ROUNDER
    }

    /// Unlike `min`, this is a single instruction on x86.
    #[inline(always)]
    fn at_most(self, limit: Self) -> Self {
        if self > limit { limit } else { self }
    }

    #[inline(always)]
    fn at_least(self, limit: Self) -> Self {
        if self < limit { limit } else { self }
    }

    /// The polynomial with these coefficients, constant term first, at `self`.
    ///
    /// These functions wait for results more than for free multipliers, so a long one goes four terms at a step, in a
    /// chain a third as long as Horner's. The first terms stay Horner's, since they decide the rounding.
    #[inline(always)]
    fn polynomial(self, coefficients: &[Self]) -> Self {
        let (first, fours) = coefficients.as_rchunks();
        let (first, fours) = match (first, fours) {
            (_, [] | [_]) => (coefficients, &[][..]),
            ([], [four, rest @ ..]) => (&four[..], rest),
            split => split,
        };
        let (square, mut sum) = (self * self, None::<Self>);
        for &[a, b, c, d] in fours.iter().rev() {
            let four = d.mul_add(self, c).mul_add(square, b.mul_add(self, a));
            sum = Some(if let Some(sum) = sum { sum.mul_add(square * square, four) } else { four });
        }
        for &coefficient in first.iter().rev() {
            sum = Some(if let Some(sum) = sum { sum.mul_add(self, coefficient) } else { coefficient });
        }
        sum.unwrap_or(Self::ZERO)
    }
}

macro_rules! impl_float {
    ($float:ident, ln_2_rest: $ln_2_rest:literal) => {
        const _: () = {
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: $float = ($float::MAX_EXP - 1) as $float;

            impl Float for $float {
                const ZERO: Self = 0.0;
                const ONE: Self = 1.0;
                const TWO: Self = 2.0;
                const INFINITY: Self = $float::INFINITY;
                const NAN: Self = $float::NAN;
                const MIN_POSITIVE: Self = $float::MIN_POSITIVE;
                const TINY: Self = $float::EPSILON / 4.0;
                const ROUNDER: Self = 1.5 / $float::EPSILON;
                const LN_2: [Self; 2] = [std::$float::consts::LN_2, $ln_2_rest];

                #[inline(always)]
                fn of(constant: f64) -> Self {
                    constant as $float
                }

                #[inline(always)]
                fn abs(self) -> Self {
                    $float::abs(self)
                }

                #[inline(always)]
                fn copysign(self, sign: Self) -> Self {
                    $float::copysign(self, sign)
                }

                #[inline(always)]
                fn is_nan(self) -> bool {
                    $float::is_nan(self)
                }

                #[inline(always)]
                fn mul_add(self, factor: Self, addend: Self) -> Self {
                    $float::mul_add(self, factor, addend)
                }

                #[inline(always)]
                fn pow2(self) -> Self {
                    Self::from_bits((self + (Self::ROUNDER + BIAS)).to_bits() << FRACTION_BITS)
                }

                #[inline(always)]
                fn bit(self, index: u32) -> bool {
                    (self + Self::ROUNDER).to_bits() & (1 << index) != 0
                }

                #[inline(always)]
                fn split_exponent(self) -> (Self, Self) {
                    // The offset makes the exponent field step at √2 instead of at 2.
                    let lowest = std::$float::consts::FRAC_1_SQRT_2.to_bits();
                    let bits = self.to_bits().wrapping_add(Self::ONE.to_bits() - lowest);
                    let (exponent, fraction) = (bits >> FRACTION_BITS, bits & ((1 << FRACTION_BITS) - 1));
                    let k = Self::from_bits(Self::ROUNDER.to_bits() | exponent) - (Self::ROUNDER + BIAS);
                    (k, Self::from_bits(lowest + fraction))
                }
            }
        };
    };
}

impl_float!(f32, ln_2_rest: -1.9046542e-9);
impl_float!(f64, ln_2_rest: 2.3190468138462996e-17);
