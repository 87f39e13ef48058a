//! `sin` and `cos`, from x = k · π/2 + r with |r| ≤ π/4 or barely more.

use std::f64::consts::FRAC_2_PI;

use super::dispatch::impl_algorithm;
use super::float::Float;
use super::{Cos, Sin};

trait TrigConstants: Float {
    /// π/2 as a sum, each term rounded from what the earlier ones left out.
    const HALF_PI: [Self; 3];
    /// Up to here three terms of π/2 give `r` in full even where x is closest to a multiple of π/2, and the error in
    /// 2/π does not push `r` out of the polynomials' interval.
    const REDUCTION_LIMIT: Self;
    /// (sin r - r) / r³ in powers of r², for |r| ≤ 0.8 (0.786 in `f64`): Remez fit for the relative error of sin r.
    const SIN: &[Self];
    /// (cos r - 1) / r² in powers of r², on the same interval: Remez fit for the relative error of cos r.
    const COS: &[Self];
}

impl TrigConstants for f32 {
    const HALF_PI: [f32; 3] = [std::f32::consts::FRAC_PI_2, -4.371139e-8, -1.7151245e-15];
    const REDUCTION_LIMIT: f32 = (1u32 << 18) as f32;
    const SIN: &[f32] = &[-0.16666654, 0.008332071, -0.00019503069];
    const COS: &[f32] = &[-0.5, 0.041666616, -0.001388651, 2.4367702e-5];
}

impl TrigConstants for f64 {
    const HALF_PI: [f64; 3] = [std::f64::consts::FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];
    const REDUCTION_LIMIT: f64 = (1u64 << 40) as f64;
    const SIN: &[f64] = &[
        -0.1666666666666663,
        0.008333333333322031,
        -0.0001984126982951774,
        2.755731359559139e-6,
        -2.505074359379498e-8,
        1.5895981346326736e-10,
    ];
    const COS: &[f64] = &[
        -0.5,
        0.04166666666666647,
        -0.001388888888886179,
        2.4801587283985808e-5,
        -2.7557313088870077e-7,
        2.0875578491269612e-9,
        -1.1353100091999105e-11,
    ];
}

/// sin(x + quarter_turns · π/2).
#[inline(always)]
fn shifted_sin<T: TrigConstants>(x: T, quarter_turns: T) -> T {
    let k = x.mul_round(T::of(FRAC_2_PI));
    let [first, second, third] = T::HALF_PI;
    // The first step is exact. `tail` collects both rounding errors of the second, and the whole of the third.
    let coarse = k.mul_add(-first, x);
    let step = k * second;
    let r = coarse - step;
    let tail = k.mul_add(-third, (coarse - r - step) - k.mul_add(second, -step));

    let z = r * r;
    let sin_r = r + (r * z).mul_add(z.polynomial(T::SIN), tail);
    let cos_r = T::ONE + z.mul_add(z.polynomial(T::COS), -r * tail);

    let quadrant = k + quarter_turns;
    let y = if quadrant.bit(0) { cos_r } else { sin_r };
    if quadrant.bit(1) { -y } else { y }
}

#[inline(always)]
fn sin<T: TrigConstants>(x: T) -> T {
    let y = shifted_sin(x, T::ZERO);
    if x.abs() < T::TINY { x } else { y }
}

#[inline(always)]
fn cos<T: TrigConstants>(x: T) -> T {
    shifted_sin(x, T::ONE)
}

#[inline(always)]
fn is_huge<T: TrigConstants>(x: T) -> bool {
    x.abs() > T::REDUCTION_LIMIT
}

impl_algorithm!(Sin, sin, libm if is_huge);
impl_algorithm!(Cos, cos, libm if is_huge);
