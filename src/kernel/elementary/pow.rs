//! `pow`, as e^(y ln |x|) with the logarithm in twice the precision. `f32` goes through `f64`.

use std::f64::consts::LOG2_E;

use super::exp::EXPM1;
use super::lane::{LN_2, Lane};
use super::log::ATANH;
use crate::data::DType;
use crate::ir::Binary;
use crate::kernel::Routine;

/// The logarithm's error grows with y ln x. Up to here it costs about an ulp.
const MAX_EXPONENT: f64 = 32.0;

pub(super) fn pow<'c>(base: Lane<'c>, exponent: Lane<'c>) -> Lane<'c> {
    let (x, y) = (base.abs().cast(DType::F64), exponent.cast(DType::F64));
    let (head, tail) = log(x);
    let product = y * head;
    let rest = y.mul_add(head, -product) + y * tail;

    let k = product.mul_round(LOG2_E);
    let (near, far) = (k.mul_add(-LN_2.double[0], product), k.mul_add(-LN_2.double[1], rest));
    let (r, scale) = (near + far, k.pow2());
    let size = (near + (r * r).mul_add(r.polynomial(&EXPM1), far)).mul_add(scale, scale).cast(base.dtype);

    // A negative base needs a whole exponent, and keeps its sign if that is odd.
    let (is_whole, half) = (exponent.round().eq(exponent), exponent * 0.5);
    let power = size.times_sign_of(base.unless(half.round().eq(half), 0.0));
    let is_normal = x.gt(f64::MIN_POSITIVE) & x.lt(f64::INFINITY);
    let mut is_rare = !(is_normal & product.abs().lt(MAX_EXPONENT) & (is_whole | base.gt(0.0)));
    if base.dtype == DType::F64 {
        // 3² and 9^½ are expected to be exact.
        is_rare = is_rare | x.bits().shift_left(38).eq(0.0) & (y * 2.0).round().eq(y * 2.0);
    }
    power.unless_rare(is_rare, Routine::Binary(Binary::Pow), &[base, exponent])
}

/// ln x as a sum of two, for a positive normal number: k ln 2 + 2 atanh s, as in [`log`](super::log).
fn log(x: Lane<'_>) -> (Lane<'_>, Lane<'_>) {
    let ((k, m), ln_2) = (x.split_exponent(), LN_2.double);
    let f = m - 1.0;
    let inverse = x.number(1.0) / (f + 2.0);
    let s = f * inverse;
    let s_rest = s.mul_add(-f, s.mul_add(-2.0, f)) * inverse;
    let z = s * s;
    let series = (s * z).mul_add(z.polynomial(&ATANH), s_rest * 2.0 * (z + 1.0));

    let whole = k * ln_2[0];
    let sum = whole + s * 2.0;
    let tail = (whole - sum + s * 2.0) + k.mul_add(ln_2[1], k.mul_add(ln_2[0], -whole)) + series;
    let head = sum + tail;
    (head, sum - head + tail)
}
