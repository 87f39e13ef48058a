//! Exact fractions that report overflow instead of rounding.

use num_rational::Ratio;
use num_traits::{CheckedAdd, CheckedMul, Signed};

use crate::data::Scalar;

/// A fraction of two `i64`s, neither of them `i64::MIN`.
#[derive(Clone, Copy, Debug, Eq, PartialOrd, Ord)]
pub(super) struct Rational(Ratio<i64>);

// It is always in lowest terms, so its parts can be compared and hashed. That is much faster than `Ratio`'s own way.
impl PartialEq for Rational {
    fn eq(&self, other: &Self) -> bool {
        (self.numerator(), self.denominator()) == (other.numerator(), other.denominator())
    }
}

impl std::hash::Hash for Rational {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.numerator(), self.denominator()).hash(state);
    }
}

impl Rational {
    pub const ZERO: Self = Self::integer(0);
    pub const ONE: Self = Self::integer(1);
    pub const HALF: Self = Self(Ratio::new_raw(1, 2));

    pub const fn integer(value: i64) -> Self {
        Self(Ratio::new_raw(value, 1))
    }

    pub fn new(numerator: i64, denominator: i64) -> Option<Self> {
        Self::integer(numerator).div(Self::integer(denominator))
    }

    /// The fraction that a float was probably written as: `0.1` is 1/10. A float that needs all its digits has none.
    pub fn from_scalar(value: Scalar) -> Option<Self> {
        const DYADIC: f64 = (1 << 20) as f64;
        let x = value.to::<f64>();
        if x.fract() == 0.0 {
            return (x.abs() < i64::MAX as f64).then(|| Self::integer(x as i64));
        }
        let (digits, text) = match value {
            Scalar::F32(x) => (6, format!("{x:e}")),
            _ => (12, format!("{x:e}")),
        };
        let (mantissa, exponent) = text.split_once('e')?;
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        if places < digits {
            let scale = 10i64.checked_pow(u32::try_from(places as i32 - exponent.parse::<i32>().ok()?).ok()?)?;
            Self::new(mantissa.replace('.', "").parse().ok()?, scale)
        } else {
            ((x * DYADIC).fract() == 0.0 && x.abs() < 1.0).then(|| Self::new((x * DYADIC) as i64, DYADIC as i64))?
        }
    }

    pub fn to_f64(self) -> f64 {
        self.numerator() as f64 / self.denominator() as f64
    }

    pub fn numerator(self) -> i64 {
        *self.0.numer()
    }

    pub fn denominator(self) -> i64 {
        *self.0.denom()
    }

    pub fn is_integer(self) -> bool {
        self.denominator() == 1
    }

    pub fn is_even(self) -> bool {
        self.is_integer() && self.numerator() % 2 == 0
    }

    pub fn is_zero(self) -> bool {
        self.numerator() == 0
    }

    pub fn is_negative(self) -> bool {
        self.numerator() < 0
    }

    /// Whether it has a finite decimal expansion.
    pub fn is_decimal(self) -> bool {
        10i128.pow(18) % i128::from(self.denominator()) == 0
    }

    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    pub fn neg(self) -> Self {
        Self(-self.0)
    }

    pub fn floor(self) -> Self {
        Self::integer(self.numerator().div_euclid(self.denominator()))
    }

    pub fn add(self, other: Self) -> Option<Self> {
        if self.is_integer() && other.is_integer() {
            return Self::checked(Ratio::new_raw(self.numerator().checked_add(other.numerator())?, 1));
        }
        Self::checked(self.0.checked_add(&other.0)?)
    }

    pub fn mul(self, other: Self) -> Option<Self> {
        if self.is_integer() && other.is_integer() {
            return Self::checked(Ratio::new_raw(self.numerator().checked_mul(other.numerator())?, 1));
        }
        Self::checked(self.0.checked_mul(&other.0)?)
    }

    pub fn div(self, other: Self) -> Option<Self> {
        if other == Self::ONE {
            return Some(self);
        }
        self.mul((!other.is_zero()).then(|| Self(other.0.recip()))?)
    }

    /// The power, if it is a fraction: `4^(3/2)` is, `2^(1/2)` is not.
    pub fn pow(self, exponent: Self) -> Option<Self> {
        if self == Self::ONE {
            return Some(self);
        }
        let (power, degree) =
            (u32::try_from(exponent.numerator().abs()).ok()?, u32::try_from(exponent.denominator()).ok()?);
        let part = |whole: i64| {
            let root =
                if degree == 1 { whole } else { libm::pow(whole as f64, 1.0 / f64::from(degree)).round() as i64 };
            (root.checked_pow(degree)? == whole).then_some(root)?.checked_pow(power)
        };
        let result = Self::checked(Ratio::new_raw(part(self.numerator())?, part(self.denominator())?))?;
        if exponent.is_negative() { Self::ONE.div(result) } else { Some(result) }
    }

    /// The greatest fraction of which both are whole multiples.
    pub fn gcd(self, other: Self) -> Option<Self> {
        use num_integer::Integer;
        let shared = self.denominator().gcd(&other.denominator());
        Self::new(
            self.numerator().gcd(&other.numerator()),
            (self.denominator() / shared).checked_mul(other.denominator())?,
        )
    }

    fn checked(ratio: Ratio<i64>) -> Option<Self> {
        (*ratio.numer() != i64::MIN).then_some(Self(ratio))
    }
}
