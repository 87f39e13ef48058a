//! `exp`, `expm1` and the hyperbolic functions, all from e^x = 2^k · e^r with |r| ≤ ½ ln 2.

use std::f64::consts::LOG2_E;

use super::lane::{Fit, LN_2, Lane, Precisions};
use crate::ir::Unary;
use crate::kernel::Routine;

/// e^x rounds to zero below this.
const UNDERFLOW: Precisions<f64> = Precisions { single: -104.0, double: -746.0 };
/// e^x overflows here, while 2^(k-1) is still finite.
const OVERFLOW: Precisions<f64> = Precisions { single: 89.0, double: 710.0 };
/// e^-x vanishes next to 1 beyond this, in either precision.
const SATURATION: f64 = 40.0;

/// (e^r - 1 - r) / r² for |r| ≤ 0.347: Remez fit for the relative error of e^r - 1.
pub(super) const EXPM1: Fit = Fit {
    single: &[0.49999997, 0.16666543, 0.0416672, 0.008366596, 0.0013882505],
    double: &[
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
    ],
};

/// `(k, q)` such that e^x = 2^k · (1 + q), with `q` accurate relative to its own size.
pub(super) fn split_exp(x: Lane<'_>) -> (Lane<'_>, Lane<'_>) {
    let (k, ln_2) = (x.mul_round(LOG2_E), x.pick(&LN_2));
    // `head` is exact. The linear term takes the two parts separately, so that the rounding of `r` hardly matters.
    let (head, tail) = (k.mul_add(-ln_2[0], x), k * -ln_2[1]);
    let r = head + tail;
    (k, head + (r * r).mul_add(r.polynomial(&EXPM1), tail))
}

/// Where e^x underflows, and its [`split_exp`] elsewhere. Masked logits make underflow common, and some processors take a slow
/// path for a product that underflows. So those lanes compute e^0.
fn split_in_range(x: Lane<'_>) -> (Lane<'_>, (Lane<'_>, Lane<'_>)) {
    let underflows = x.lt(x.pick(&UNDERFLOW));
    (underflows, split_exp(x.at_most(x.pick(&OVERFLOW)).unless(underflows, 0.0)))
}

pub(super) fn exp(x: Lane<'_>) -> Lane<'_> {
    let (underflows, (k, q)) = split_in_range(x);
    // 2^k may be out of range, but its halves are not, and only the last product can overflow or turn subnormal.
    let half_k = k.mul_round(0.5);
    let scale = half_k.pow2();
    (q.mul_add(scale, scale) * (k - half_k).pow2()).unless(underflows, 0.0)
}

pub(super) fn expm1(x: Lane<'_>) -> Lane<'_> {
    let (k, q) = split_exp(x.at_least(-SATURATION).at_most(x.pick(&OVERFLOW)));
    // 2^k · q + (2^k - 1), at half scale because 2^k overflows a little before the result does.
    let scale = (k - 1.0).pow2();
    (q.mul_add(scale, scale - 0.5) * 2.0).unless(x.is_tiny(), x)
}

/// tanh |x| = n/(2 - n) for n = 1 - e^(-2|x|), in which nothing cancels. The slope of `tanh` is made of the same exponential.
pub(super) fn tanh(x: Lane<'_>) -> Lane<'_> {
    let (underflows, (k, q)) = split_in_range(x.abs() * -2.0);
    let scale = k.at_least(-2.0 * SATURATION).pow2().unless(underflows, 0.0);
    let n = (-q).mul_add(scale, x.number(1.0) - scale);
    let y = n / (x.number(2.0) - n);
    // The same equation solved as y = h + h·y scales the two roundings above by h.
    let h = n * 0.5;
    y.mul_add(h, h).times_sign_of(x)
}

/// With t = e^|x| - 1, sinh |x| = (t + t/(t + 1))/2, in which nothing cancels.
pub(super) fn sinh(x: Lane<'_>) -> Lane<'_> {
    let t = expm1(x.abs());
    let quotient = t / (t + 1.0);
    // Solved for a small correction to t, which spares a small t the roundings of the sum.
    let y = ((t + quotient) * 0.5).unless(t.lt(1.0), (t * -0.5).mul_add(quotient, t));
    y.times_sign_of(x).unless_rare(is_near_overflow(x), Routine::Unary(Unary::Sinh), &[x])
}

pub(super) fn cosh(x: Lane<'_>) -> Lane<'_> {
    let growth = exp(x.abs());
    growth.mul_add(0.5, x.number(0.5) / growth).unless_rare(is_near_overflow(x), Routine::Unary(Unary::Cosh), &[x])
}

/// e^x overflows a little before its half does.
fn is_near_overflow(x: Lane<'_>) -> Lane<'_> {
    x.abs().gt(x.pick(&OVERFLOW) - 2.0)
}
