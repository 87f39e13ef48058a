//! `log` and `log1p`, both from ln(2^k · (1 + f)) = k ln 2 + ln(1 + f) with √½ ≤ 1 + f < √2.

use super::dispatch::impl_algorithm;
use super::float::Float;
use super::{Log, Log1p};

pub(super) trait LogConstants: Float {
    /// (2 atanh s - 2s) / s³ in powers of s², for s² ≤ 0.0295: Remez fit for the relative error of atanh s.
    const ATANH: &[Self];
}

impl LogConstants for f32 {
    const ATANH: &[f32] = &[0.66666776, 0.39977476, 0.298738];
}

impl LogConstants for f64 {
    const ATANH: &[f64] = &[
        0.6666666666666735,
        0.3999999999940872,
        0.2857142874388187,
        0.22222198403527993,
        0.1818357394584561,
        0.1531378489860903,
        0.14798794613161587,
    ];
}

/// More bits than either significand has.
const MANY_BITS: f64 = 64.0;

/// ln(2^k · (1 + f)).
#[inline(always)]
fn log_of_parts<T: LogConstants>(k: T, f: T) -> T {
    // ln(1 + f) = 2 atanh s. Writing its leading term 2s as f - s·f confines the rounding of `s` to a small correction.
    let s = f / (f + T::TWO);
    let z = s * s;
    let log_fraction = s.mul_add(z.mul_add(z.polynomial(T::ATANH), -f), f);
    k.mul_add(T::LN_2[0], k.mul_add(T::LN_2[1], log_fraction))
}

/// `log_x` if `x` is positive and finite, and otherwise what C defines ln x to be.
#[inline(always)]
fn with_special_cases<T: Float>(x: T, log_x: T) -> T {
    let if_positive = if x == T::INFINITY { x } else { log_x };
    let otherwise = if x == T::ZERO { -T::INFINITY } else { T::NAN };
    if x > T::ZERO { if_positive } else { otherwise }
}

#[inline(always)]
fn log<T: LogConstants>(x: T) -> T {
    // A subnormal has no exponent to read until it is scaled up.
    let shift = if x < T::MIN_POSITIVE { T::of(MANY_BITS) } else { T::ZERO };
    let (k, m) = (x * shift.pow2()).split_exponent();
    with_special_cases(x, log_of_parts(k - shift, m - T::ONE))
}

#[inline(always)]
fn log1p<T: LogConstants>(x: T) -> T {
    let sum = x + T::ONE;
    let (k, m) = sum.split_exponent();
    // Put back what rounding took from the sum. Capping `k` keeps 2^-k normal; by then the correction is negligible.
    let lost = x - (sum - T::ONE);
    let f = lost.mul_add((-k.at_most(T::of(MANY_BITS))).pow2(), m - T::ONE);
    let y = with_special_cases(sum, log_of_parts(k, f));
    if x.abs() < T::TINY { x } else { y }
}

impl_algorithm!(Log, log);
impl_algorithm!(Log1p, log1p);
