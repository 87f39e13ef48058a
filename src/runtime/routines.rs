//! The entry points that kernels call for the functions that have no instruction.

use std::slice;

use super::wide::{self, Elementary};
use crate::data::{DType, Element, Scalar};
use crate::interp::scalar::{real_binary, real_unary};
use crate::ir::{Binary, Unary};
use crate::kernel::Operation;

/// Two functions that give the same bits. A function of one argument ignores `b`.
pub(crate) struct Routine {
    /// `extern "C" fn(a: T, b: T) -> T`
    pub one: *const (),
    /// `unsafe extern "C" fn(a: *const T, b: *const T, out: *mut T, len: usize)`, where `out` overlaps neither input.
    pub many: *const (),
}

/// The table of routines in one precision: those with a wide form, and then those that have only `libm`'s.
macro_rules! routine_of {
    ($operation:expr, $float:ty, $is_baseline:expr) => {
        routine_of!(@match $operation, $float, $is_baseline;
            Exp Expm1 Log Log1p Sin Cos Sinh Cosh Tanh Erf;
            Tan Asin Acos Atan Erfc Gamma Lgamma Digamma;
            Pow Atan2 Rem Polygamma)
    };
    (@match $operation:expr, $float:ty, $is_baseline:expr; $($wide:ident)*; $($unary:ident)*; $($binary:ident)*) => {
        match $operation {
            $(Operation::Unary(Unary::$wide) if !$is_baseline => hot::<wide::$wide, $float>(),)*
            Operation::Binary(Binary::Pow) if !$is_baseline => power::<$float>(),
            $(Operation::Unary(Unary::$wide) => routine_of!(@plain $float, |a, _| real_unary(Unary::$wide, a)),)*
            $(Operation::Unary(Unary::$unary) => routine_of!(@plain $float, |a, _| real_unary(Unary::$unary, a)),)*
            $(Operation::Binary(Binary::$binary) => routine_of!(@plain $float, |a, b| real_binary(Binary::$binary, a, b)),)*
            other => unreachable!("`{other}` has no routine"),
        }
    };
    (@plain $float:ty, |$a:ident, $b:tt| $value:expr) => {{
        struct Function;
        impl Real for Function {
            fn at($a: f64, $b: f64) -> f64 {
                $value
            }
        }
        plain::<Function, $float>()
    }};
}

/// The routine for an operation that [`is_call`](Operation::is_call).
pub(crate) fn routine(operation: Operation, dtype: DType, is_baseline: bool) -> Routine {
    if dtype == DType::F32 {
        routine_of!(operation, f32, is_baseline)
    } else {
        routine_of!(operation, f64, is_baseline)
    }
}

/// `unsafe extern "C" fn(x: *const T, sin: *mut T, cos: *mut T, len: usize)`, where no two overlap.
pub(crate) fn sin_cos(dtype: DType, is_baseline: bool) -> *const () {
    unsafe extern "C" fn many<T, const IS_BASELINE: bool>(x: *const T, sin: *mut T, cos: *mut T, len: usize)
    where
        T: wide::SinCos + Element + Into<f64>,
    {
        // SAFETY: a kernel passes `len` initialised elements, and a tile of its own for each result.
        let (x, outs) =
            unsafe { (slice::from_raw_parts(x, len), [sin, cos].map(|out| slice::from_raw_parts_mut(out, len))) };
        if !IS_BASELINE {
            return T::sin_cos(x, outs);
        }
        for (op, out) in [Unary::Sin, Unary::Cos].into_iter().zip(outs) {
            out.iter_mut().zip(x).for_each(|(out, &x)| *out = Scalar::F64(real_unary(op, x.into())).to());
        }
    }

    match (dtype, is_baseline) {
        (DType::F32, false) => many::<f32, false> as *const (),
        (DType::F32, true) => many::<f32, true> as *const (),
        (_, false) => many::<f64, false> as *const (),
        (_, true) => many::<f64, true> as *const (),
    }
}

fn hot<F: Elementary<T>, T>() -> Routine {
    extern "C" fn one<F: Elementary<T>, T>(a: T, _: T) -> T {
        F::one(a)
    }

    unsafe extern "C" fn many<F: Elementary<T>, T>(a: *const T, _: *const T, out: *mut T, len: usize) {
        // SAFETY: a kernel passes `len` initialised elements at each pointer, and a tile of its own for the result.
        let (a, out) = unsafe { (slice::from_raw_parts(a, len), slice::from_raw_parts_mut(out, len)) };
        F::many(a, out);
    }

    Routine { one: one::<F, T> as *const (), many: many::<F, T> as *const () }
}

fn power<T: wide::Power>() -> Routine {
    extern "C" fn one<T: wide::Power>(a: T, b: T) -> T {
        let mut out = [a];
        wide::pow(&[a], &[b], &mut out);
        out[0]
    }

    unsafe extern "C" fn many<T: wide::Power>(a: *const T, b: *const T, out: *mut T, len: usize) {
        // SAFETY: a kernel passes `len` initialised elements at each pointer, and a tile of its own for the result.
        unsafe {
            wide::pow(slice::from_raw_parts(a, len), slice::from_raw_parts(b, len), slice::from_raw_parts_mut(out, len))
        }
    }

    Routine { one: one::<T> as *const (), many: many::<T> as *const () }
}

/// A function that is computed in `f64`, one element at a time.
trait Real {
    fn at(a: f64, b: f64) -> f64;
}

fn plain<F: Real, T: Element + Into<f64>>() -> Routine {
    extern "C" fn one<F: Real, T: Element + Into<f64>>(a: T, b: T) -> T {
        Scalar::F64(F::at(a.into(), b.into())).to()
    }

    unsafe extern "C" fn many<F: Real, T: Element + Into<f64>>(a: *const T, b: *const T, out: *mut T, len: usize) {
        for i in 0..len {
            // SAFETY: a kernel passes `len` initialised elements at each pointer, repeating `a` if there is no `b`.
            unsafe { out.add(i).write(one::<F, T>(a.add(i).read(), b.add(i).read())) };
        }
    }

    Routine { one: one::<F, T> as *const (), many: many::<F, T> as *const () }
}
