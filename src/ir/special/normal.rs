//! The normal distribution and the relatives of the error function, for `f64`s.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI};

use crate::ir::{Expr, Op, Unary};

/// `erfc` turns subnormal a little after this.
const ERFC_LIMIT: f64 = 26.0;

pub(super) fn ndtr(x: Expr<'_>) -> Expr<'_> {
    0.5 * (x * -FRAC_1_SQRT_2).erfc()
}

/// The smaller of the two tails is `erfcx(|x|/√2)/2` times `exp(-x²/2)`, whose logarithm needs no exponential.
pub(super) fn log_ndtr(x: Expr<'_>) -> Expr<'_> {
    let (scaled_tail, exponent) = (0.5 * erfcx(x.abs() * FRAC_1_SQRT_2), x * -0.5 * x);
    x.lt(0.0).select(scaled_tail.log() + exponent, (-scaled_tail * exponent.exp()).log1p())
}

/// Winitzki's approximation, which has two digits, and three steps of Halley's method, each of which triples them.
pub(super) fn erfinv(x: Expr<'_>) -> Expr<'_> {
    const FIT: f64 = 0.147;
    let size = x.abs();
    let depth = -((1.0 - size) * (1.0 + size)).log();
    let bend = 2.0 / (PI * FIT) - 0.5 * depth;
    let guess = (depth / FIT / ((bend.square() + depth / FIT).sqrt() + bend)).sqrt();
    let root = (0..3).fold(guess, |y, _| {
        // Near 1, only the complement has the digits that matter.
        let residual = size.lt(0.5).select(y.apply(Op::Unary(Unary::Erf)) - size, (1.0 - size) - y.erfc());
        let newton = residual * y.square().exp() / FRAC_2_SQRT_PI;
        y - newton / (1.0 + y * newton)
    });
    x.sign() * size.eq(1.0).select(x.number(f64::INFINITY), root)
}

pub(super) fn erfcx(x: Expr<'_>) -> Expr<'_> {
    // The exponential would magnify the rounding error of x². So x is split into a head, whose square is exact, and a rest.
    let limited = x.maximum(-ERFC_LIMIT - 1.0).minimum(ERFC_LIMIT);
    let head = (limited * 2f64.powi(20)).round() * 2f64.powi(-20);
    let rest = ((limited - head) * (limited + head)).polynomial([1.0, 1.0, 0.5, 1.0 / 6.0]);
    x.gt(ERFC_LIMIT).select(decaying(x, 0, 8), head.square().exp() * (rest * limited.erfc()))
}

/// The recurrence of the derivatives is stable upwards for small arguments, and downwards for large ones.
pub(super) fn erfcx_derivative(x: Expr<'_>, order: u32) -> Expr<'_> {
    // Up to this border, the way up loses less than three digits. From there on, 50 steps down for each order lose none.
    let border = 2.0 / f64::from(order).sqrt();
    x.gt(border).select(decaying(x, order, 50 * order), textbook_erfcx_derivative(x, order))
}

/// y′ = 2xy - 2/√π, and yₙ₊₁ = 2x·yₙ + 2n·yₙ₋₁.
pub(super) fn textbook_erfcx_derivative(x: Expr<'_>, order: u32) -> Expr<'_> {
    let y = x.apply(Op::Unary(Unary::Erfcx));
    let first = (y, 2.0 * x * y - 2.0 / x.number(PI).sqrt());
    (1..order).fold(first, |(lower, y), n| (y, 2.0 * x * y + f64::from(2 * n) * lower)).1
}

/// A derivative of `erfcx` at a positive `x`, by Miller's algorithm: the recurrence run downwards from order `start`.
///
/// With yₙ = (-1)ⁿ·n!·uₙ/(√π·xⁿ⁺¹), it is uₙ₋₁ = uₙ + (n + 1)·uₙ₊₁/(2x²), which only adds, and ends at u₋₁ = 1.
fn decaying(x: Expr<'_>, order: u32, start: u32) -> Expr<'_> {
    let weight = 0.5 * (1.0 / x).square();
    // High up, the ratio of neighbours hardly changes, which makes it the root of a quadratic.
    let mut above = 2.0 / (1.0 + (1.0 + 4.0 * f64::from(start + 1) * weight).sqrt());
    let (mut u, mut wanted) = (x.number(1.0), None);
    for n in (0..=start).rev() {
        wanted = if n == order { Some(u) } else { wanted };
        (above, u) = (u, u + f64::from(n + 1) * weight * above);
        // Only ratios matter, and rescaling keeps the terms in range.
        if n % 64 == 0 {
            (above, wanted, u) = (above / u, wanted.map(|wanted| wanted / u), x.number(1.0));
        }
    }
    // Each factor divides for itself, since the error of one shared reciprocal would grow with the order.
    let leading = (1..=order).fold(0.5 * FRAC_2_SQRT_PI / x, |product, n| product * (-f64::from(n) / x));
    leading * wanted.expect("the recurrence starts above the order")
}
