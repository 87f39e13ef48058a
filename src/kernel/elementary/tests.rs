//! Each function against `libm`, through compiled code: vector loops, Cranelift's loops and scalar code.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::lane::{EPSILON, MIN_POSITIVE, Precisions};
use crate::data::Scalar;
use crate::prelude::*;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn pick(dtype: DType, constant: Precisions<f64>) -> f64 {
    if dtype == DType::F32 { constant.single } else { constant.double }
}

fn rounded(dtype: DType, x: f64) -> f64 {
    Scalar::new(dtype, x).to()
}

/// The distance from `got` to `want` in units of the dtype's spacing at `want`. Infinite if the signs differ, even between
/// zeros, or if they disagree about being NaN or infinite.
fn ulp_error(dtype: DType, got: f64, want: f64) -> f64 {
    if got.is_nan() && want.is_nan() || got.is_infinite() && got == rounded(dtype, want) {
        return 0.0;
    }
    if !got.is_finite() || !rounded(dtype, want).is_finite() || got.is_sign_negative() != want.is_sign_negative() {
        return INF;
    }
    let binade = f64::from_bits(want.to_bits() & INF.to_bits()).max(pick(dtype, MIN_POSITIVE));
    (got - want).abs() / (binade * pick(dtype, EPSILON))
}

/// Bit patterns that spread evenly over all of `u64`: multiples of the golden ratio.
fn spread(count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Arguments from every binade, from the ranges where the functions vary most, and from around the points at which one of them
/// changes method, overflows, underflows or cancels.
fn arguments(dtype: DType) -> Vec<f64> {
    let of_bits =
        |bits: u64| if dtype == DType::F32 { f32::from_bits((bits >> 32) as u32).into() } else { f64::from_bits(bits) };
    let mut x: Vec<f64> = spread(4000).map(of_bits).collect();
    for radius in [0.1, 0.6, 1.0, 2.0, 7.0, 28.0, 110.0, 750.0, 3e5, 2e12] {
        x.extend(spread(2000).map(|bits| bits as i64 as f64 / i64::MAX as f64 * radius));
    }
    let (epsilon, least_normal) = (pick(dtype, EPSILON), pick(dtype, MIN_POSITIVE));
    let (least, most) = (least_normal * epsilon, pick(dtype, Precisions { single: f32::MAX.into(), double: f64::MAX }));
    let mut points = vec![0.0, least, least_normal, epsilon / 4.0, 0.5, 6.0, 20.0, 40.0, most, INF, NAN];
    points.extend([most.ln(), least_normal.ln(), least.ln(), least.ln() - LN_2, LN_2 / 2.0, 2f64.sqrt()]);
    points.extend((0..60).flat_map(|i| [2f64.powi(i), 1.7f64.powi(i).round() * FRAC_PI_2]));
    for (point, steps) in points.into_iter().flat_map(|point| (-2..=2).map(move |steps| (point, steps))) {
        x.extend([1.0, -1.0].map(|sign| sign * point * (1.0 + f64::from(steps) * epsilon)));
    }
    x.into_iter().map(|x| rounded(dtype, x)).collect()
}

/// The values of `f`, which must have the same bits from every kind of code.
fn values(f: fn(Tensor, Tensor) -> Tensor, dtype: DType, x: &[f64], y: &[f64]) -> Vec<f64> {
    let jitted = |options| jit(move |(x, y)| f(x, y)).with_options(options);
    let bits = |array: Array| Vec::from_iter(array.scalars().map(|it| Some(it).filter(|it| !it.to::<f64>().is_nan())));
    let arrays = (Array::from(x).cast(dtype), Array::from(y).cast(dtype));
    let [found, avx2, narrow] = Options::new().at_each_width().map(|options| jitted(options).call(&arrays).unwrap());
    assert!(bits(found.clone()) == bits(avx2), "the loop in AVX2 differs in {dtype}");
    assert!(bits(found.clone()) == bits(narrow), "Cranelift's loop differs in {dtype}");

    let (scalar, found) = (jitted(Options::new()), found.cast(DType::F64).into_vec::<f64>().unwrap());
    for position in (0..x.len()).rev().step_by(23) {
        let alone = scalar.call((Array::from(x[position]).cast(dtype), Array::from(y[position]).cast(dtype))).unwrap();
        assert!(
            bits(alone) == bits(Array::from(found[position]).cast(dtype)),
            "scalar code differs at {:e}",
            x[position]
        );
    }
    found
}

/// `ulps` is the error allowed in `f32`. In `f64` the reference has an ulp of its own.
fn check(
    f: fn(Tensor, Tensor) -> Tensor,
    reference: fn(f64, f64) -> f64,
    ulps: f64,
    second: &dyn Fn(&[f64]) -> Vec<f64>,
) {
    for (dtype, allowed) in [(DType::F32, ulps), (DType::F64, ulps + 1.0)] {
        let x = arguments(dtype);
        let y: Vec<_> = second(&x).into_iter().map(|y| rounded(dtype, y)).collect();
        for ((&x, &y), found) in x.iter().zip(&y).zip(values(f, dtype, &x, &y)) {
            let error = ulp_error(dtype, found, reference(x, y));
            assert!(error <= allowed, "{x:e} and {y:e} give {found:e}, {error} ulp off, in {dtype}");
        }
    }
}

fn check_exact(f: fn(Tensor, Tensor) -> Tensor, cases: &[(f64, f64)]) {
    let x: Vec<_> = cases.iter().map(|case| case.0).cycle().take(64).collect();
    for dtype in [DType::F32, DType::F64] {
        for (&(x, want), found) in cases.iter().zip(values(f, dtype, &x, &x)) {
            assert_eq!(ulp_error(dtype, found, rounded(dtype, want)), 0.0, "{x:e} gives {found:e}, in {dtype}");
        }
    }
}

/// The tests of one function, given the arguments at which its value must be exact.
macro_rules! function_tests {
    ($($name:ident $ulps:literal $exact:expr;)*) => {$(
        #[test]
        fn $name() {
            check(|x, _| x.$name(), |x, _| libm::$name(x), $ulps, &<[f64]>::to_vec);
            check_exact(|x, _| x.$name(), &$exact);
        }
    )*};
}

/// `cases`, and those of a function that is the identity near zero. 1e-45 and 5e-324 are the least subnormals.
fn identity_near_zero(cases: &[(f64, f64)]) -> Vec<(f64, f64)> {
    [0.0, 5e-324, 1e-310, 1e-45, 1e-40, 1e-20].iter().flat_map(|&x| [(x, x), (-x, -x)]).chain(cases.to_vec()).collect()
}

function_tests! {
    exp 2.5 [(0.0, 1.0), (-0.0, 1.0), (710.0, INF), (INF, INF), (-746.0, 0.0), (-INF, 0.0)];
    expm1 2.5 identity_near_zero(&[(710.0, INF), (INF, INF), (-50.0, -1.0), (-INF, -1.0)]);
    log 2.5 [(1.0, 0.0), (0.0, -INF), (-0.0, -INF), (INF, INF), (-1e-40, NAN), (-INF, NAN)];
    log1p 2.5 identity_near_zero(&[(-1.0, -INF), (INF, INF), (-1.5, NAN), (-INF, NAN)]);
    sinh 2.5 identity_near_zero(&[(711.0, INF), (INF, INF), (-INF, -INF)]);
    cosh 2.5 [(0.0, 1.0), (-0.0, 1.0), (1e-20, 1.0), (-711.0, INF), (INF, INF), (-INF, INF)];
    tanh 2.5 identity_near_zero(&[(20.0, 1.0), (-1e30, -1.0), (INF, 1.0), (-INF, -1.0)]);
    erf 2.5 [(0.0, 0.0), (-0.0, -0.0), (6.0, 1.0), (-1e30, -1.0), (INF, 1.0), (-INF, -1.0)];
    erfc 3.0 [(0.0, 1.0), (-0.0, 1.0), (-6.0, 2.0), (30.0, 0.0), (INF, 0.0), (-INF, 2.0)];
    sin 2.5 identity_near_zero(&[(FRAC_PI_2, 1.0), (INF, NAN), (-INF, NAN)]);
    cos 2.5 [(0.0, 1.0), (-0.0, 1.0), (1e-20, 1.0), (2.0 * FRAC_PI_2, -1.0), (INF, NAN), (-INF, NAN)];
    tan 3.0 identity_near_zero(&[(INF, NAN), (-INF, NAN)]);
    asin 2.5 identity_near_zero(&[(1.0, FRAC_PI_2), (-1.0, -FRAC_PI_2), (1.5, NAN)]);
    acos 2.5 [(1.0, 0.0), (0.0, FRAC_PI_2), (-1.0, 2.0 * FRAC_PI_2), (-1.5, NAN)];
    atan 2.5 identity_near_zero(&[(1.0, FRAC_PI_2 / 2.0), (INF, FRAC_PI_2), (-INF, -FRAC_PI_2)]);
}

/// The same arguments, starting at another one.
fn turned(by: usize) -> impl Fn(&[f64]) -> Vec<f64> {
    move |x| x.iter().cycle().skip(by).take(x.len()).copied().collect()
}

#[test]
fn atan2() {
    [0, 1, 10, 1001, 5003].into_iter().for_each(|by| check(|y, x| y.atan2(x), libm::atan2, 2.5, &turned(by)));
}

#[test]
fn pow() {
    let check = |exponents: &dyn Fn(&[f64]) -> Vec<f64>| check(|x, y| x.pow(y), libm::pow, 2.5, exponents);
    [0, 1001, 5003].into_iter().for_each(|by| check(&turned(by)));
    for logarithm in [0.3, -31.9, 31.0, 80.0] {
        check(&|x| x.iter().map(|x| logarithm / x.ln()).collect());
    }
    check(&|x| (0..x.len()).map(|i| (i % 9) as f64 - 4.0).collect());
    for dtype in [DType::F32, DType::F64] {
        assert_eq!(
            values(|x, y| x.pow(y), dtype, &[3.0, 9.0, 10.0, -3.0], &[2.0, 0.5, 7.0, 3.0]),
            [9.0, 3.0, 1e7, -27.0]
        );
    }
}

#[test]
fn ulp_error_sees_wrong_answers() {
    assert_eq!(ulp_error(DType::F32, 1.0, 1.0), 0.0);
    assert_eq!(ulp_error(DType::F32, 1.0 + 5.0 * EPSILON.single, 1.0), 5.0);
    assert_eq!(ulp_error(DType::F64, -3.0 - 10.0 * f64::EPSILON, -3.0), 5.0);
    assert_eq!(ulp_error(DType::F32, 0.0, f32::from_bits(7).into()), 7.0);
    assert_eq!(ulp_error(DType::F64, 0.0, f64::from_bits(7)), 7.0);
    for (got, want) in [(NAN, 1.0), (1.0, NAN), (INF, 1.0), (1e38, 1e39), (INF, -INF), (0.0, -0.0)] {
        assert_eq!(ulp_error(DType::F32, got, want), INF, "{got} against {want}");
    }
}
