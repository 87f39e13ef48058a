//! Elementary functions at the machine's full vector width.
//!
//! Each function is written once, as scalar code that is generic over `f32` and `f64` and has no calls, table lookups
//! or data-dependent loops, so that LLVM can vectorise it. [`dispatch`] compiles that code for every instruction set
//! and picks one at run time. Every step is a correctly rounded IEEE operation, so a result has the same bits in any
//! lane, at any width and in scalar code. A machine without fused multiply-add uses `libm` throughout instead.
//!
//! Results are within 2.5 ulp. Subnormals are kept, zeros and infinities behave as in C, and a NaN is passed through.

mod dispatch;
mod erf;
mod exp;
mod float;
mod log;
mod pow;
#[cfg(test)]
mod tests;
mod trig;

use pulp::Arch;

pub(crate) use self::pow::{Power, pow};

/// A function of one real variable.
pub(crate) trait Elementary<T> {
    /// The value at `x`, with the same bits as [`many`](Self::many) gives.
    fn one(x: T) -> T;

    /// Writes the value at `x[i]` to `out[i]`. The slices have equal lengths.
    fn many(x: &[T], out: &mut [T]);
}

/// Both at once share the reduction of the argument and the polynomials, and have the bits that each has alone.
pub(crate) trait SinCos: Sized {
    fn sin_cos(x: &[Self], out: [&mut [Self]; 2]);
}

pub(crate) struct Exp;
pub(crate) struct Expm1;
pub(crate) struct Log;
pub(crate) struct Log1p;
pub(crate) struct Sinh;
pub(crate) struct Cosh;
pub(crate) struct Tanh;
pub(crate) struct Erf;
pub(crate) struct Sin;
pub(crate) struct Cos;

macro_rules! impl_elementary {
    ($float:ty: $($function:ty),*) => {
        impl SinCos for $float {
            fn sin_cos(x: &[$float], out: [&mut [$float]; 2]) {
                dispatch::both::<Sin, Cos, $float>(Arch::new(), x, out)
            }
        }
    $(
        impl Elementary<$float> for $function {
            fn one(x: $float) -> $float {
                dispatch::one::<Self, $float>(Arch::new(), x)
            }

            fn many(x: &[$float], out: &mut [$float]) {
                dispatch::many::<Self, $float>(Arch::new(), x, out)
            }
        }
    )*};
}

impl_elementary!(f32: Exp, Expm1, Log, Log1p, Sinh, Cosh, Tanh, Erf, Sin, Cos);
impl_elementary!(f64: Exp, Expm1, Log, Log1p, Sinh, Cosh, Tanh, Erf, Sin, Cos);
