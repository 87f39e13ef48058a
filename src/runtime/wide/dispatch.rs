//! Runs a scalar algorithm on one value or across a slice, compiled for a given instruction set.
//!
//! Code gets the instruction set's features only by being inlined into `with_simd`, which is why everything on the way
//! down is `#[inline(always)]`. A call left in place would be correct, but scalar and slow.

use std::marker::PhantomData;

use pulp::bytemuck::{cast_slice, cast_slice_mut};
use pulp::{Arch, Simd, WithSimd};

use super::float::Float;

/// Elements per block: a whole number of vectors on every instruction set. A loop of fixed length has no scalar
/// remainder, but a shorter one than this is unrolled before the loop vectoriser sees it, and stays partly scalar.
const BLOCK: usize = 16;

/// How to compute one function.
pub(super) trait Algorithm<T: Float> {
    /// The vectorisable form. It may return anything for a NaN or for an argument that `needs_libm`.
    fn lane(x: T) -> T;

    /// The same function from `libm`.
    fn libm(x: T) -> T;

    /// Whether `x` is beyond the range in which `lane` is accurate. False for a NaN.
    #[inline(always)]
    fn needs_libm(_x: T) -> bool {
        false
    }
}

/// Implements [`Algorithm`] in both precisions from a generic function that has the same name as its twin in `libm`.
macro_rules! impl_algorithm {
    ($function:ty, $name:ident $(, libm if $needs_libm:ident)?) => {
        impl_algorithm!(@in f32, $function, $name $(, $needs_libm)?);
        impl_algorithm!(@in f64, $function, $name $(, $needs_libm)?);
    };
    (@in $float:ty, $function:ty, $name:ident $(, $needs_libm:ident)?) => {
        impl super::dispatch::Algorithm<$float> for $function {
            #[inline(always)]
            fn lane(x: $float) -> $float {
                $name(x)
            }

            fn libm(x: $float) -> $float {
                libm::Libm::<$float>::$name(x)
            }

            $(
                #[inline(always)]
                fn needs_libm(x: $float) -> bool {
                    $needs_libm(x)
                }
            )?
        }
    };
}
pub(super) use impl_algorithm;

#[inline(always)]
pub(super) fn one<A: Algorithm<T>, T: Float>(arch: Arch, x: T) -> T {
    arch.dispatch(One { x, algorithm: PhantomData::<A> })
}

#[inline(always)]
pub(super) fn many<A: Algorithm<T>, T: Float>(arch: Arch, x: &[T], out: &mut [T]) {
    arch.dispatch(Many { x, outs: [out], algorithms: PhantomData::<(A, A)> })
}

/// Two functions in one loop, where the compiler merges what they have in common.
#[inline(always)]
pub(super) fn both<A: Algorithm<T>, B: Algorithm<T>, T: Float>(arch: Arch, x: &[T], outs: [&mut [T]; 2]) {
    arch.dispatch(Many { x, outs, algorithms: PhantomData::<(A, B)> })
}

struct One<A, T> {
    x: T,
    algorithm: PhantomData<A>,
}

impl<A: Algorithm<T>, T: Float> WithSimd for One<A, T> {
    type Output = T;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> T {
        if !has_fma::<S>() || A::needs_libm(self.x) { A::libm(self.x) } else { lane::<A, T>(self.x) }
    }
}

/// `A` into the first of `outs`, and `B` into the second if there is one.
struct Many<'a, A, B, T, const N: usize> {
    x: &'a [T],
    outs: [&'a mut [T]; N],
    algorithms: PhantomData<(A, B)>,
}

impl<A: Algorithm<T>, B: Algorithm<T>, T: Float, const N: usize> WithSimd for Many<'_, A, B, T, N> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { x, mut outs, .. } = self;
        if !has_fma::<S>() || all_blocks::<A, B, T, S, N>(simd, x, &mut outs) {
            for (out, libm) in outs.into_iter().zip([A::libm, B::libm]) {
                let unfinished = x.iter().zip(out).filter(|(x, _)| !has_fma::<S>() || A::needs_libm(**x));
                unfinished.for_each(|(&x, out)| *out = libm(x));
            }
        }
    }
}

/// The vector instruction sets that pulp knows on x86 and Arm all come with fused multiply-add. Its scalar one may not.
const fn has_fma<S: Simd>() -> bool {
    !S::IS_SCALAR
}

/// Fills `outs` block by block, and tells whether any element still needs `libm`.
#[inline(always)]
fn all_blocks<A: Algorithm<T>, B: Algorithm<T>, T: Float, S: Simd, const N: usize>(
    simd: S,
    x: &[T],
    outs: &mut [&mut [T]; N],
) -> bool {
    let (blocks, rest) = x.as_chunks();
    let mut unfinished = false;
    for (position, x) in blocks.iter().enumerate() {
        for (out, y) in outs.iter_mut().zip(block::<A, B, T, N>(x, &mut unfinished)) {
            out.as_chunks_mut().0[position] = y;
        }
    }
    if !rest.is_empty() {
        for (out, y) in outs.iter_mut().zip(block::<A, B, T, N>(&load_padded(simd, rest), &mut unfinished)) {
            store_prefix(simd, &y, out.as_chunks_mut::<BLOCK>().1);
        }
    }
    unfinished
}

/// The loop that LLVM vectorises. Writing to a local array spares it a test for overlap and a scalar copy of the loop.
#[inline(always)]
fn block<A: Algorithm<T>, B: Algorithm<T>, T: Float, const N: usize>(
    x: &[T; BLOCK],
    unfinished: &mut bool,
) -> [[T; BLOCK]; N] {
    let mut y = [[T::ZERO; BLOCK]; N];
    for (position, &x) in x.iter().enumerate() {
        y[0][position] = lane::<A, T>(x);
        if N > 1 {
            y[N - 1][position] = lane::<B, T>(x);
        }
        *unfinished |= A::needs_libm(x);
    }
    y
}

/// `x` followed by zeros. Masked loads avoid a call to `memcpy` and the stall of reloading its narrow stores.
#[inline(always)]
fn load_padded<T: Float, S: Simd>(simd: S, x: &[T]) -> [T; BLOCK] {
    let mut padded = [T::ZERO; BLOCK];
    let (vectors, _) = S::as_mut_simd_u32s(cast_slice_mut(&mut padded));
    let words: &[u32] = cast_slice(x);
    for (i, vector) in vectors.iter_mut().enumerate() {
        *vector = simd.partial_load_u32s(&words[words.len().min(i * S::U32_LANES)..]);
    }
    padded
}

/// Stores as much of `y` as fits in `out`.
#[inline(always)]
fn store_prefix<T: Float, S: Simd>(simd: S, y: &[T; BLOCK], out: &mut [T]) {
    let (vectors, _) = S::as_simd_u32s(cast_slice(y));
    for (words, &vector) in cast_slice_mut(out).chunks_mut(S::U32_LANES).zip(vectors) {
        simd.partial_store_u32s(words, vector);
    }
}

/// The sign and payload of a computed NaN depend on operand order, which differs between scalar and vector code, so a
/// NaN argument is returned as it is.
#[inline(always)]
fn lane<A: Algorithm<T>, T: Float>(x: T) -> T {
    let y = A::lane(x);
    if x.is_nan() { x } else { y }
}
