//! What a compiler could at best make of a workload.

use pulp::{Simd, WithSimd};

/// The value and gradient of the sum of `3x³ − 2x² + x`, for a length that is a multiple of 64.
pub struct Poly<'a> {
    pub x: &'a [f32],
    pub gradient: &'a mut [f32],
}

impl WithSimd for Poly<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let [one, two, three, four, nine] = [1.0, -2.0, 3.0, -4.0, 9.0].map(|value| simd.splat_f32s(value));
        let mut sums = [simd.splat_f32s(0.0); 4];
        let (x, gradient) = (S::as_simd_f32s(self.x).0, S::as_mut_simd_f32s(self.gradient).0);
        for (x, gradient) in x.chunks_exact(4).zip(gradient.chunks_exact_mut(4)) {
            for ((&x, gradient), sum) in x.iter().zip(gradient).zip(&mut sums) {
                *sum = simd.mul_add_e_f32s(simd.mul_add_e_f32s(simd.mul_add_e_f32s(three, x, two), x, one), x, *sum);
                *gradient = simd.mul_add_e_f32s(simd.mul_add_e_f32s(nine, x, four), x, one);
            }
        }
        sums.into_iter().map(|sum| simd.reduce_sum_f32s(sum)).sum()
    }
}
