//! Inverse hyperbolic functions, roots, and logarithms of exponentials.

use std::f64::consts::LN_2;

use crate::data::DType;
use crate::ir::Expr;

impl<'b> Expr<'b> {
    /// Where `x² ± 1` rounds to `x²`, in either precision.
    pub fn dwarfs_one(self) -> Self {
        self.abs().gt(2f64.powi(28))
    }
}

pub(super) fn asinh(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    x.sign() * log1p_or_of_double(size, size + x.square() / (1.0 + (1.0 + x.square()).sqrt()))
}

pub(super) fn acosh(x: Expr<'_>) -> Expr<'_> {
    log1p_or_of_double(x, x - 1.0 + (x - 1.0).sqrt() * (x + 1.0).sqrt())
}

/// `log1p(excess)`, for an `excess` that tends to `2x` and so may overflow where its logarithm does not.
fn log1p_or_of_double<'b>(x: Expr<'b>, excess: Expr<'b>) -> Expr<'b> {
    let is_large = x.dwarfs_one();
    is_large.select(x - 1.0, excess).log1p() + is_large.select(x.number(LN_2), 0.0)
}

pub(super) fn atanh(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    0.5 * x.sign() * (2.0 * size / (1.0 - size)).log1p()
}

/// 1/3 is not a float, so the power is a little off. One step of Newton's method mends that.
pub(super) fn cbrt(x: Expr<'_>) -> Expr<'_> {
    let root = x.sign() * x.abs().pow(1.0 / 3.0);
    let step = (x / root.square() - root) / 3.0;
    step.is_finite().select(root + step, root)
}

/// `cosh(x) - 1` is `m²/(2(m + 1))` for `m = expm1(|x|)`. Beyond the limit the function is a straight line.
pub(super) fn log_cosh(x: Expr<'_>) -> Expr<'_> {
    let limited = x.abs().minimum(20.0);
    let m = limited.expm1();
    (0.5 * m * (m / (m + 1.0))).log1p() + (x.abs() - limited)
}

pub(super) fn log1mexp(x: Expr<'_>) -> Expr<'_> {
    x.gt(-LN_2).select((-x.expm1()).log(), (-x.exp()).log1p())
}

pub(super) fn logaddexp<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    // The difference of equal infinities is NaN.
    let gap = a.eq(b).select(a.number(0.0), (a - b).abs());
    a.maximum(b) + (-gap).exp().log1p()
}

/// `x` times a logarithm of `y`. A zero `x` gives zero, unless `y` is NaN.
pub(super) fn weighted<'b>(x: Expr<'b>, y: Expr<'b>, logarithm: Expr<'b>) -> Expr<'b> {
    (x.eq(0.0) & y.eq(y)).select(x.number(0.0), x * logarithm)
}

/// The squares stay in range: those of `f32`s as `f64`s, and others scaled by a power of two, which is exact.
pub(super) fn hypot<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    let length = |a: Expr<'b>, b: Expr<'b>| (a.square() + b.square()).sqrt();
    let length = if a.dtype() == DType::F32 {
        length(a.cast(DType::F64), b.cast(DType::F64))
    } else {
        let (larger, huge) = (a.abs().maximum(b.abs()), 2f64.powi(600));
        let scale = larger.gt(1e150).select(a.number(1.0 / huge), larger.lt(1e-140).select(a.number(huge), 1.0));
        length(a * scale, b * scale) / scale
    };
    // As in C, an infinite side outweighs a NaN.
    (a.abs().eq(f64::INFINITY) | b.abs().eq(f64::INFINITY)).select(length.number(f64::INFINITY), length)
}

/// Every derivative of `tanh` is its first, `slope`, times a polynomial in `tanh`.
pub(super) fn tanh_derivative<'b>(x: Expr<'b>, order: u32, slope: Expr<'b>) -> Expr<'b> {
    if order == 1 {
        return slope;
    }
    // The next polynomial after p(t) is the derivative of p(t)·(1 - t²).
    let coefficients = (1..order).fold(vec![1.0], |p: Vec<f64>, _| {
        let at = |power: Option<usize>| power.and_then(|power| p.get(power)).copied().unwrap_or(0.0);
        (0..=p.len()).map(|power| (power + 1) as f64 * (at(Some(power + 1)) - at(power.checked_sub(1)))).collect()
    });
    // Only every other power occurs.
    let (t, lowest) = (x.tanh(), (order - 1) % 2);
    t.square().polynomial(coefficients.into_iter().skip(lowest as usize).step_by(2)) * t.powi(lowest as i32) * slope
}
