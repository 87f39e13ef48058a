use std::any::type_name;
use std::f64::consts::{FRAC_PI_2, LN_2};
use std::fmt::LowerExp;

use pulp::Arch;

use super::dispatch::{self, Algorithm};
use super::float::Float;
use super::{Cos, Cosh, Elementary, Erf, Exp, Expm1, Log, Log1p, Power, Sin, SinCos, Sinh, Tanh, pow};

trait Sample: Float + Into<f64> + LowerExp {
    /// The error allowed against `libm` in `f64`. In `f64` itself that includes an ulp for the reference.
    const TOLERANCE: f64;
    const EPSILON: f64;
    const MAX: f64;

    /// The number with the leading bits of `bits`.
    fn from_leading_bits(bits: u64) -> Self;
    fn bits(self) -> u64;
}

impl Sample for f32 {
    const TOLERANCE: f64 = 2.5;
    const EPSILON: f64 = f32::EPSILON as f64;
    const MAX: f64 = f32::MAX as f64;

    fn from_leading_bits(bits: u64) -> f32 {
        f32::from_bits((bits >> 32) as u32)
    }

    fn bits(self) -> u64 {
        self.to_bits().into()
    }
}

impl Sample for f64 {
    const TOLERANCE: f64 = 3.5;
    const EPSILON: f64 = f64::EPSILON;
    const MAX: f64 = f64::MAX;

    fn from_leading_bits(bits: u64) -> f64 {
        f64::from_bits(bits)
    }

    fn bits(self) -> u64 {
        self.to_bits()
    }
}

/// The distance from `got` to `want` in units of `T`'s spacing at `want`. Infinite if the signs differ, even between
/// zeros, or if they disagree about being NaN or infinite.
fn ulp_error<T: Sample>(got: T, want: f64) -> f64 {
    let (got, rounded): (f64, f64) = (got.into(), T::of(want).into());
    if got.is_nan() && want.is_nan() || got.is_infinite() && got == rounded {
        return 0.0;
    }
    if !got.is_finite() || !rounded.is_finite() || got.is_sign_negative() != want.is_sign_negative() {
        return f64::INFINITY;
    }
    let binade = f64::from_bits(want.to_bits() & f64::INFINITY.to_bits()).max(T::MIN_POSITIVE.into());
    (got - want).abs() / (binade * T::EPSILON)
}

/// Bit patterns that spread evenly over all of `u64`: multiples of the golden ratio.
fn spread(count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Arguments at which some function changes method, overflows, underflows or cancels.
fn landmarks<T: Sample>() -> Vec<f64> {
    let least_normal: f64 = T::MIN_POSITIVE.into();
    let least = least_normal * T::EPSILON;
    let mut points = vec![0.0, least, least_normal, T::TINY.into(), 1.0, 4.0, 6.0, 20.0, 40.0, T::MAX, f64::INFINITY];
    points.extend([T::MAX.ln(), least_normal.ln(), least.ln(), least.ln() - LN_2, LN_2 / 2.0, 2f64.sqrt()]);
    points.extend((0..60).map(|i| 2f64.powi(i)));
    points.extend((0..60).map(|i| 1.7f64.powi(i).round() * FRAC_PI_2));
    points
}

/// Arguments from every binade, from the ranges where the functions vary most, and from around the landmarks.
fn arguments<T: Sample>() -> Vec<T> {
    let mut x: Vec<T> = spread(4000).map(T::from_leading_bits).collect();
    for radius in [0.1, 1.0, 7.0, 110.0, 750.0, 3e5, 2e12] {
        x.extend(spread(1000).map(|bits| T::of(bits as i64 as f64 / i64::MAX as f64 * radius)));
    }
    for point in landmarks::<T>() {
        for steps in -2..=2 {
            let near = T::of(point * (1.0 + f64::from(steps) * T::EPSILON));
            x.extend([near, -near]);
        }
    }
    x
}

/// Every instruction set that this machine can run, down to the one without fused multiply-add.
fn instruction_sets() -> Vec<Arch> {
    #[cfg(target_arch = "x86_64")]
    let narrower = pulp::x86::V3::try_new().map(Arch::V3);
    #[cfg(not(target_arch = "x86_64"))]
    let narrower = None;
    [Arch::new(), Arch::Scalar].into_iter().chain(narrower).collect()
}

fn check_accuracy<F: Algorithm<T>, T: Sample>(reference: fn(f64) -> f64) {
    let x = arguments::<T>();
    let mut out = x.clone();
    for arch in instruction_sets() {
        dispatch::many::<F, T>(arch, &x, &mut out);
        for (&x, &y) in x.iter().zip(&out) {
            let error = ulp_error(y, reference(x.into()));
            assert!(error <= T::TOLERANCE, "{x:e} gives {y:e}, {error} ulp off, in {} on {arch:?}", type_name::<T>());
        }
    }
}

fn check_exact<F: Elementary<T>, T: Sample>(cases: &[(f64, f64)]) {
    for &(x, want) in cases.iter().chain(&[(NAN, NAN)]) {
        let (x, want) = (T::of(x), T::of(want));
        let mut out = [T::TWO];
        F::many(&[x], &mut out);
        for y in [F::one(x), out[0]] {
            let same = y.bits() == want.bits() || y.is_nan() && want.is_nan();
            assert!(same, "{x:e} gives {y:e}, not {want:e}, in {}", type_name::<T>());
        }
    }
}

fn check_one_matches_many<F: Algorithm<T>, T: Sample>() {
    // A shuffle, so that ordinary, huge and special arguments share blocks.
    let pool = arguments::<T>();
    let mut x: Vec<T> = spread(560).map(|bits| pool[(bits >> 32) as usize % pool.len()]).collect();
    for (i, special) in [NAN, -NAN, INF, -INF, 0.0, -0.0].into_iter().enumerate() {
        x[7 * i + 3] = T::of(special);
    }
    for arch in instruction_sets() {
        let want: Vec<u64> = x.iter().map(|&x| dispatch::one::<F, T>(arch, x).bits()).collect();
        for len in (0..=35).chain([63, 64, 65, 100, 511, 512]) {
            for start in [0, 1, 13] {
                let range = start..start + len;
                let untouched = T::of(-12345.0);
                let mut out = vec![untouched; range.end + 16];
                dispatch::many::<F, T>(arch, &x[range.clone()], &mut out[range.clone()]);
                for (i, y) in out.into_iter().enumerate() {
                    let want = if range.contains(&i) { want[i] } else { untouched.bits() };
                    assert_eq!(y.bits(), want, "element {i} of {range:?} in {} on {arch:?}", type_name::<T>());
                }
            }
        }
    }
}

/// The tests of one function, given the arguments at which its value must be exact.
macro_rules! function_tests {
    ($name:ident, $function:ty, $exact:expr) => {
        mod $name {
            use super::*;

            #[test]
            fn is_accurate() {
                check_accuracy::<$function, f32>(libm::$name);
                check_accuracy::<$function, f64>(libm::$name);
            }

            #[test]
            fn special_values_are_exact() {
                check_exact::<$function, f32>(&$exact);
                check_exact::<$function, f64>(&$exact);
            }

            #[test]
            fn one_matches_many() {
                check_one_matches_many::<$function, f32>();
                check_one_matches_many::<$function, f64>();
            }
        }
    };
}

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// `cases`, and those of a function that is the identity near zero. 1e-45 and 5e-324 are the least subnormals.
fn identity_near_zero(cases: &[(f64, f64)]) -> Vec<(f64, f64)> {
    [0.0, 5e-324, 1e-310, 1e-45, 1e-40, 1e-20].iter().flat_map(|&x| [(x, x), (-x, -x)]).chain(cases.to_vec()).collect()
}

function_tests!(exp, Exp, [(0.0, 1.0), (-0.0, 1.0), (710.0, INF), (INF, INF), (-746.0, 0.0), (-INF, 0.0)]);
function_tests!(expm1, Expm1, identity_near_zero(&[(710.0, INF), (INF, INF), (-50.0, -1.0), (-INF, -1.0)]));
function_tests!(log, Log, [(1.0, 0.0), (0.0, -INF), (-0.0, -INF), (INF, INF), (-1e-40, NAN), (-INF, NAN)]);
function_tests!(log1p, Log1p, identity_near_zero(&[(-1.0, -INF), (INF, INF), (-1.5, NAN), (-INF, NAN)]));
function_tests!(sinh, Sinh, identity_near_zero(&[(711.0, INF), (INF, INF), (-INF, -INF)]));
function_tests!(cosh, Cosh, [(0.0, 1.0), (-0.0, 1.0), (1e-20, 1.0), (-711.0, INF), (INF, INF), (-INF, INF)]);
function_tests!(tanh, Tanh, identity_near_zero(&[(20.0, 1.0), (-1e30, -1.0), (INF, 1.0), (-INF, -1.0)]));
function_tests!(erf, Erf, [(0.0, 0.0), (-0.0, -0.0), (6.0, 1.0), (-1e30, -1.0), (INF, 1.0), (-INF, -1.0)]);
function_tests!(sin, Sin, identity_near_zero(&[(FRAC_PI_2, 1.0), (INF, NAN), (-INF, NAN)]));
function_tests!(cos, Cos, [(0.0, 1.0), (-0.0, 1.0), (1e-20, 1.0), (2.0 * FRAC_PI_2, -1.0), (INF, NAN), (-INF, NAN)]);

#[test]
fn sin_and_cos_together_have_the_bits_of_each_alone() {
    fn check<T: Sample + SinCos>()
    where
        Sin: Elementary<T>,
        Cos: Elementary<T>,
    {
        let x = &arguments::<T>()[1..];
        let (mut sin, mut cos) = (x.to_vec(), x.to_vec());
        SinCos::sin_cos(x, [&mut sin, &mut cos]);
        for (i, &x) in x.iter().enumerate() {
            assert_eq!([sin[i].bits(), cos[i].bits()], [Sin::one(x).bits(), Cos::one(x).bits()], "{x:e}");
        }
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn pow_is_accurate_wherever_it_is_in_a_tile() {
    fn check<T: Sample + Power>() {
        let x = arguments::<T>();
        let turned = |turn: usize| x.iter().cycle().skip(turn).take(x.len()).copied().collect();
        let reaching = |exponent: f64| x.iter().map(|&x| T::of(exponent / f64::ln(x.into()))).collect();
        for y in [turned(0), turned(1001), turned(5003), reaching(0.3), reaching(-31.9), reaching(31.0), reaching(80.0)]
        {
            let (y, mut out): (Vec<T>, _) = (y, x.clone());
            pow(&x, &y, &mut out);
            for ((&x, &y), power) in x.iter().zip(&y).zip(out) {
                let (error, mut alone) = (ulp_error(power, libm::pow(x.into(), y.into())), [x]);
                pow(&[x], &[y], &mut alone);
                assert!(error <= T::TOLERANCE && alone[0].bits() == power.bits(), "{x:e}^{y:e} is {error} ulp off");
            }
        }
        let mut exact = [T::ZERO; 3];
        pow(&[3.0, 9.0, 10.0].map(T::of), &[2.0, 0.5, 7.0].map(T::of), &mut exact);
        assert_eq!(exact.map(Into::into), [9.0, 3.0, 1e7]);
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn ulp_error_sees_wrong_answers() {
    assert_eq!(ulp_error(1.0f32, 1.0), 0.0);
    assert_eq!(ulp_error(1.0 + 5.0 * f32::EPSILON, 1.0), 5.0);
    assert_eq!(ulp_error(-3.0 - 10.0 * f64::EPSILON, -3.0), 5.0);
    assert_eq!(ulp_error(0.0f32, f32::from_bits(7).into()), 7.0);
    assert_eq!(ulp_error(0.0f64, f64::from_bits(7)), 7.0);
    for (got, want) in [(NAN, 1.0), (1.0, NAN), (INF, 1.0), (1e38, 1e39), (INF, -INF), (0.0, -0.0)] {
        assert_eq!(ulp_error(got as f32, want), INF, "{got} against {want}");
    }
}
