//! `pow`, as e^(y ln x) with the logarithm in twice the precision. `f32` goes through `f64`.

use std::f64::consts::LOG2_E;

use pulp::{Arch, Simd, WithSimd};

use super::exp::ExpConstants;
use super::float::Float;
use super::log::LogConstants;

/// The logarithm's error grows with y ln x. Up to here it costs about an ulp.
const MAX_EXPONENT: f64 = 32.0;

/// Writes `x[i]` to the power `y[i]` to `out[i]`. The slices have equal lengths.
pub(crate) fn pow<T: Power>(x: &[T], y: &[T], out: &mut [T]) {
    Arch::new().dispatch(Many { x, y, out });
}

#[expect(private_bounds, reason = "only this module computes with it")]
pub(crate) trait Power: Float + Into<f64> {}

impl Power for f32 {}
impl Power for f64 {}

struct Many<'a, T> {
    x: &'a [T],
    y: &'a [T],
    out: &'a mut [T],
}

impl<T: Power> WithSimd for Many<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        for ((&x, &y), out) in self.x.iter().zip(self.y).zip(&mut *self.out) {
            *out = if S::IS_SCALAR { T::NAN } else { T::of(lane(x.into(), y.into(), size_of::<T>() == 8)) };
        }
        for ((&x, &y), out) in self.x.iter().zip(self.y).zip(self.out).filter(|(_, out)| out.is_nan()) {
            *out = T::of(libm::pow(x.into(), y.into()));
        }
    }
}

/// The power, or NaN where `libm` has to compute it.
#[inline(always)]
fn lane(x: f64, y: f64, keeps_all_bits: bool) -> f64 {
    let (head, tail) = log(x);
    let product = y * head;
    let rest = y.mul_add(head, -product) + y * tail;

    let k = product.mul_round(LOG2_E);
    let (near, far) = (k.mul_add(-f64::LN_2[0], product), k.mul_add(-f64::LN_2[1], rest));
    let r = near + far;
    let scale = k.pow2();
    let power = (near + (r * r).mul_add(r.polynomial(f64::EXPM1), far)).mul_add(scale, scale);

    // 3² and 9^½ are expected to be exact.
    let may_be_exact = keeps_all_bits & (x.to_bits() << 38 == 0) & (y.mul_round(2.0) == 2.0 * y);
    let is_ordinary = (x >= f64::MIN_POSITIVE) & (product.abs() < MAX_EXPONENT) & (x < f64::INFINITY);
    if is_ordinary & !may_be_exact { power } else { f64::NAN }
}

/// ln x as a sum of two, for a positive normal number: k ln 2 + 2 atanh s, as in [`log`](super::log).
#[inline(always)]
fn log(x: f64) -> (f64, f64) {
    let (k, m) = x.split_exponent();
    let f = m - 1.0;
    let inverse = 1.0 / (f + 2.0);
    let s = f * inverse;
    let s_rest = s.mul_add(-f, s.mul_add(-2.0, f)) * inverse;
    let z = s * s;
    let series = (s * z).mul_add(z.polynomial(f64::ATANH), 2.0 * s_rest * (1.0 + z));

    let whole = k * f64::LN_2[0];
    let sum = whole + 2.0 * s;
    let tail = (whole - sum + 2.0 * s) + k.mul_add(f64::LN_2[1], k.mul_add(f64::LN_2[0], -whole)) + series;
    let head = sum + tail;
    (head, sum - head + tail)
}
