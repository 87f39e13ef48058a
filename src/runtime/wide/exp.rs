//! `exp`, `expm1` and the hyperbolic functions, all from e^x = 2^k · e^r with |r| ≤ ½ ln 2.

use std::f64::consts::LOG2_E;

use super::dispatch::impl_algorithm;
use super::float::Float;
use super::{Cosh, Exp, Expm1, Sinh, Tanh};

pub(super) trait ExpConstants: Float {
    /// e^x rounds to zero below this.
    const UNDERFLOW: Self;
    /// e^x overflows here, while 2^(k-1) is still finite.
    const OVERFLOW: Self;
    /// (e^r - 1 - r) / r² for |r| ≤ 0.347: Remez fit for the relative error of e^r - 1.
    const EXPM1: &[Self];
}

impl ExpConstants for f32 {
    const UNDERFLOW: f32 = -104.0;
    const OVERFLOW: f32 = 89.0;
    const EXPM1: &[f32] = &[0.49999997, 0.16666543, 0.0416672, 0.008366596, 0.0013882505];
}

impl ExpConstants for f64 {
    const UNDERFLOW: f64 = -746.0;
    const OVERFLOW: f64 = 710.0;
    const EXPM1: &[f64] = &[
        0.5000000000000006,
        0.16666666666666588,
        0.041666666666575945,
        0.008333333333390033,
        0.0013888888931852927,
        0.000198412697182482,
        2.4801504904525584e-5,
        2.7557407871525197e-6,
        2.7626192595126846e-7,
        2.505380259136905e-8,
    ];
}

/// e^-x vanishes next to 1 beyond this, in either precision.
const SATURATION: f64 = 40.0;

/// `(k, q)` such that e^x = 2^k · (1 + q), with `q` accurate relative to its own size.
#[inline(always)]
pub(super) fn split_exp<T: ExpConstants>(x: T) -> (T, T) {
    let k = x.mul_round(T::of(LOG2_E));
    // `head` is exact. The linear term takes the two parts separately, so that the rounding of `r` hardly matters.
    let head = k.mul_add(-T::LN_2[0], x);
    let tail = k * -T::LN_2[1];
    let r = head + tail;
    (k, head + (r * r).mul_add(r.polynomial(T::EXPM1), tail))
}

#[inline(always)]
fn exp<T: ExpConstants>(x: T) -> T {
    // Masked logits make underflow common, and some processors take a slow path for a product that underflows, so those
    // lanes compute e^0 and discard it.
    let underflows = x < T::UNDERFLOW;
    let (k, q) = split_exp(if underflows { T::ZERO } else { x.at_most(T::OVERFLOW) });
    // 2^k may be out of range, but its halves are not, and only the last product can overflow or turn subnormal.
    let half_k = k.mul_round(T::of(0.5));
    let scale = half_k.pow2();
    let y = q.mul_add(scale, scale) * (k - half_k).pow2();
    if underflows { T::ZERO } else { y }
}

#[inline(always)]
fn expm1<T: ExpConstants>(x: T) -> T {
    let (k, q) = split_exp(x.at_least(T::of(-SATURATION)).at_most(T::OVERFLOW));
    // 2^k · q + (2^k - 1), at half scale because 2^k overflows a little before the result does.
    let scale = (k - T::ONE).pow2();
    let y = q.mul_add(scale, scale - T::of(0.5)) * T::TWO;
    if x.abs() < T::TINY { x } else { y }
}

/// tanh x = (e^2x - 1) / (e^2x + 1), in which nothing cancels for x ≥ 0 once the numerator is computed as in `expm1`.
#[inline(always)]
fn tanh<T: ExpConstants>(x: T) -> T {
    let (k, q) = split_exp((x.abs() * T::TWO).at_most(T::of(SATURATION)));
    let scale = k.pow2();
    let numerator = q.mul_add(scale, scale - T::ONE);
    let y = numerator / (numerator + T::TWO);
    // The same equation solved as y = h - h·y scales the two roundings above by h, which helps while h is small.
    let h = numerator * T::of(0.5);
    let y = if h < T::of(0.5) { y.mul_add(-h, h) } else { y };
    y.copysign(x)
}

/// With t = e^|x| - 1, sinh |x| = (t + t/(t + 1))/2, in which nothing cancels.
#[inline(always)]
fn sinh<T: ExpConstants>(x: T) -> T {
    let t = expm1(x.abs());
    // Solved for a small correction to t, which spares a small t the roundings of the sum.
    let quotient = t / (t + T::ONE);
    (if t < T::ONE { (t * T::of(-0.5)).mul_add(quotient, t) } else { (t + quotient) * T::of(0.5) }).copysign(x)
}

#[inline(always)]
fn cosh<T: ExpConstants>(x: T) -> T {
    let growth = exp(x.abs());
    growth.mul_add(T::of(0.5), T::of(0.5) / growth)
}

/// e^x overflows a little before its half does.
#[inline(always)]
fn is_near_overflow<T: ExpConstants>(x: T) -> bool {
    x.abs() > T::OVERFLOW - T::TWO
}

impl_algorithm!(Sinh, sinh, libm if is_near_overflow);
impl_algorithm!(Cosh, cosh, libm if is_near_overflow);
impl_algorithm!(Exp, exp);
impl_algorithm!(Expm1, expm1);
impl_algorithm!(Tanh, tanh);
