//! `sin`, `cos` and `tan`, from x = k · π/2 + r with |r| ≤ π/4 or barely more.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::lane::{Fit, Lane, Precisions};
use crate::ir::Unary;
use crate::kernel::Routine;

/// π/2 as a sum, each term rounded from what the earlier ones left out.
pub(super) const HALF_PI: Precisions<[f64; 3]> = Precisions {
    single: [FRAC_PI_2, -4.371139e-8, -1.7151245e-15],
    double: [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33],
};
/// Up to here three terms of π/2 give `r` in full even where x is closest to a multiple of π/2, and the error in
/// 2/π does not push `r` out of the polynomials' interval.
const REDUCTION_LIMIT: Precisions<f64> = Precisions { single: (1u32 << 18) as f64, double: (1u64 << 40) as f64 };
/// (sin r - r) / r³ in powers of r², for |r| ≤ 0.8 (0.786 in `f64`): Remez fit for the relative error of sin r.
const SIN: Fit = Fit {
    single: &[-0.16666654, 0.008332071, -0.00019503069],
    double: &[
        -0.1666666666666663,
        0.008333333333322031,
        -0.0001984126982951774,
        2.755731359559139e-6,
        -2.505074359379498e-8,
        1.5895981346326736e-10,
    ],
};
/// (cos r - 1) / r² in powers of r², on the same interval: Remez fit for the relative error of cos r.
const COS: Fit = Fit {
    single: &[-0.5, 0.041666616, -0.001388651, 2.4367702e-5],
    double: &[
        -0.5,
        0.04166666666666647,
        -0.001388888888886179,
        2.4801587283985808e-5,
        -2.7557313088870077e-7,
        2.0875578491269612e-9,
        -1.1353100091999105e-11,
    ],
};

/// The sine and the cosine of `x`, each without its sign, and the number of quarter turns, which decides the signs.
fn reduced(x: Lane<'_>) -> [Lane<'_>; 3] {
    let (k, [first, second, third]) = (x.mul_round(FRAC_2_PI), x.pick(&HALF_PI));
    // The first step is exact. `tail` collects both rounding errors of the second, and the whole of the third.
    let (coarse, step) = (k.mul_add(-first, x), k * second);
    let r = coarse - step;
    let tail = k.mul_add(-third, (coarse - r - step) - k.mul_add(second, -step));

    let z = r * r;
    let sin = r + (r * z).mul_add(z.polynomial(&SIN), tail);
    let cos = z.mul_add(z.polynomial(&COS), -(r * tail)) + 1.0;
    let is_odd = k.bit_as_sign(0).has_sign();
    [sin.unless(is_odd, cos), cos.unless(is_odd, sin), k]
}

/// `y`, but `libm`'s value of the function where `x` is too large to be reduced.
fn unless_huge<'c>(y: Lane<'c>, function: Unary, x: Lane<'c>) -> Lane<'c> {
    y.unless_rare(x.abs().gt(x.pick(&REDUCTION_LIMIT)), Routine::Unary(function), &[x])
}

pub(super) fn sin(x: Lane<'_>) -> Lane<'_> {
    let [sin, _, k] = reduced(x);
    unless_huge(sin.times_sign_of(k.bit_as_sign(1)).unless(x.is_tiny(), x), Unary::Sin, x)
}

pub(super) fn cos(x: Lane<'_>) -> Lane<'_> {
    let [_, cos, k] = reduced(x);
    unless_huge(cos.times_sign_of((k + 1.0).bit_as_sign(1)), Unary::Cos, x)
}

pub(super) fn tan(x: Lane<'_>) -> Lane<'_> {
    let [sin, cos, k] = reduced(x);
    unless_huge((sin / cos).times_sign_of(k.bit_as_sign(0)).unless(x.is_tiny(), x), Unary::Tan, x)
}
