//! The entry points that kernels call for the functions that have no instruction.

use std::slice;

use super::wide::{self, Elementary};
use crate::data::{DType, Element, Scalar};
use crate::fuse::Operation;
use crate::interp::scalar::{real_binary, real_unary};
use crate::ir::{Binary, Unary};

/// Two functions that give the same bits. A function of one argument ignores `b`.
pub(crate) struct Routine {
    /// `extern "C" fn(a: T, b: T) -> T`
    pub one: *const (),
    /// `unsafe extern "C" fn(a: *const T, b: *const T, out: *mut T, len: usize)`, where `out` overlaps neither input.
    pub many: *const (),
}

/// The routine for an operation that [`is_call`](Operation::is_call).
pub(crate) fn routine(operation: Operation, dtype: DType) -> Routine {
    macro_rules! hot {
        ($function:ty) => {
            if dtype == DType::F32 { hot::<$function, f32>() } else { hot::<$function, f64>() }
        };
    }
    macro_rules! libm {
        (|$a:ident, $b:tt| $value:expr) => {{
            struct Function;
            impl Real for Function {
                fn at($a: f64, $b: f64) -> f64 {
                    $value
                }
            }
            if dtype == DType::F32 { plain::<Function, f32>() } else { plain::<Function, f64>() }
        }};
        (Unary::$op:ident) => {
            libm!(|a, _| real_unary(Unary::$op, a))
        };
        (Binary::$op:ident) => {
            libm!(|a, b| real_binary(Binary::$op, a, b))
        };
    }
    match operation {
        Operation::Unary(Unary::Exp) => hot!(wide::Exp),
        Operation::Unary(Unary::Expm1) => hot!(wide::Expm1),
        Operation::Unary(Unary::Log) => hot!(wide::Log),
        Operation::Unary(Unary::Log1p) => hot!(wide::Log1p),
        Operation::Unary(Unary::Tanh) => hot!(wide::Tanh),
        Operation::Unary(Unary::Erf) => hot!(wide::Erf),
        Operation::Unary(Unary::Sin) => hot!(wide::Sin),
        Operation::Unary(Unary::Cos) => hot!(wide::Cos),
        Operation::Unary(Unary::Tan) => libm!(Unary::Tan),
        Operation::Unary(Unary::Asin) => libm!(Unary::Asin),
        Operation::Unary(Unary::Acos) => libm!(Unary::Acos),
        Operation::Unary(Unary::Atan) => libm!(Unary::Atan),
        Operation::Unary(Unary::Sinh) => hot!(wide::Sinh),
        Operation::Unary(Unary::Cosh) => hot!(wide::Cosh),
        Operation::Unary(Unary::Erfc) => libm!(Unary::Erfc),
        Operation::Unary(Unary::Lgamma) => libm!(Unary::Lgamma),
        Operation::Unary(Unary::Digamma) => libm!(Unary::Digamma),
        Operation::Binary(Binary::Polygamma) => libm!(Binary::Polygamma),
        Operation::Binary(Binary::Pow) if dtype == DType::F32 => power::<f32>(),
        Operation::Binary(Binary::Pow) => power::<f64>(),
        Operation::Binary(Binary::Atan2) => libm!(Binary::Atan2),
        Operation::Binary(Binary::Rem) => libm!(Binary::Rem),
        _ => unreachable!("`{operation}` has no routine"),
    }
}

/// `unsafe extern "C" fn(x: *const T, sin: *mut T, cos: *mut T, len: usize)`, where no two overlap.
pub(crate) fn sin_cos(dtype: DType) -> *const () {
    unsafe extern "C" fn many<T: wide::SinCos>(x: *const T, sin: *mut T, cos: *mut T, len: usize) {
        // SAFETY: a kernel passes `len` initialised elements, and a tile of its own for each result.
        unsafe { T::sin_cos(slice::from_raw_parts(x, len), [sin, cos].map(|out| slice::from_raw_parts_mut(out, len))) }
    }

    if dtype == DType::F32 { many::<f32> as *const () } else { many::<f64> as *const () }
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
