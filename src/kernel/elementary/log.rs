//! `log` and `log1p`, both from ln(2^k · (1 + f)) = k ln 2 + ln(1 + f) with √½ ≤ 1 + f < √2.

use super::lane::{Fit, LN_2, Lane, MIN_POSITIVE};

/// (2 atanh s - 2s) / s³ in powers of s², for s² ≤ 0.0295: Remez fit for the relative error of atanh s.
pub(super) const ATANH: Fit = Fit {
    single: &[0.66666776, 0.39977476, 0.298738],
    double: &[
        0.6666666666666735,
        0.3999999999940872,
        0.2857142874388187,
        0.22222198403527993,
        0.1818357394584561,
        0.1531378489860903,
        0.14798794613161587,
    ],
};

/// More bits than either significand has.
const MANY_BITS: f64 = 64.0;

/// ln(2^k · (1 + f)).
fn log_of_parts<'c>(k: Lane<'c>, f: Lane<'c>) -> Lane<'c> {
    // ln(1 + f) = 2 atanh s. Writing its leading term 2s as f - s·f confines the rounding of `s` to a small correction.
    let (s, ln_2) = (f / (f + 2.0), f.pick(&LN_2));
    let z = s * s;
    let log_fraction = s.mul_add(z.mul_add(z.polynomial(&ATANH), -f), f);
    k.mul_add(ln_2[0], k.mul_add(ln_2[1], log_fraction))
}

/// `log_x` if `x` is positive and finite, and otherwise what C defines ln x to be.
fn with_special_cases<'c>(x: Lane<'c>, log_x: Lane<'c>) -> Lane<'c> {
    x.number(f64::NAN).unless(x.eq(0.0), f64::NEG_INFINITY).unless(x.gt(0.0), log_x.unless(x.eq(f64::INFINITY), x))
}

pub(super) fn log(x: Lane<'_>) -> Lane<'_> {
    // A subnormal has no exponent to read until it is scaled up.
    let shift = x.number(0.0).unless(x.lt(x.pick(&MIN_POSITIVE)), MANY_BITS);
    let (k, m) = (x * shift.pow2()).split_exponent();
    with_special_cases(x, log_of_parts(k - shift, m - 1.0))
}

pub(super) fn log1p(x: Lane<'_>) -> Lane<'_> {
    let sum = x + 1.0;
    let (k, m) = sum.split_exponent();
    // Put back what rounding took from the sum. Capping `k` keeps 2^-k normal; by then the correction is negligible.
    let lost = x - (sum - 1.0);
    let f = lost.mul_add((-k.at_most(MANY_BITS)).pow2(), m - 1.0);
    with_special_cases(sum, log_of_parts(k, f)).unless(x.is_tiny(), x)
}
