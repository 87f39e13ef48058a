//! `sin(πx)/(πx)` and its derivatives.

use std::f64::consts::PI;

use crate::ir::{Expr, Op, Unary};

pub(super) fn sinc(x: Expr<'_>) -> Expr<'_> {
    // Adding zero makes the zeros at the odd numbers positive.
    x.eq(0.0).select(x.number(1.0), sin_cos_pi(x)[0] / (PI * x) + 0.0)
}

/// The recurrence loses digits where `πx` is small beside the order, and Taylor's series where it is large.
pub(super) fn derivative(x: Expr<'_>, order: u32) -> Expr<'_> {
    let (angle, n) = (PI * x, f64::from(order));
    let radius = (n / 2.5).max(2.0);
    // The derivative is πⁿ times the integral of sⁿ·cos(s·angle + nπ/2) over 0 ≤ s ≤ 1, which is taken term by term.
    let (mut coefficients, mut power) = (Vec::new(), f64::from(order % 2));
    let mut term = PI.powi(order as i32) * if order.div_ceil(2).is_multiple_of(2) { 1.0 } else { -1.0 };
    let negligible = term.abs() * f64::EPSILON / 16.0;
    while term.abs() * radius.powf(power) > negligible {
        coefficients.push(term / (power + n + 1.0));
        term /= -(power + 1.0) * (power + 2.0);
        power += 2.0;
    }
    let series = angle.square().polynomial(coefficients) * angle.powi(order as i32 % 2);
    angle.abs().lt(radius).select(series, recurrence(x, sin_cos_pi(x), order))
}

pub(super) fn textbook_derivative(x: Expr<'_>, order: u32) -> Expr<'_> {
    recurrence(x, [(PI * x).sin(), (PI * x).cos()], order)
}

/// Leibniz's rule for `x·sinc(x) = sin(πx)/π`, solved for each derivative in turn.
fn recurrence<'b>(x: Expr<'b>, [sin, cos]: [Expr<'b>; 2], order: u32) -> Expr<'b> {
    (1..=order).fold(x.apply(Op::Unary(Unary::Sinc)), |lower, n| {
        let wave = if n % 2 == 0 { sin } else { cos };
        let wave = x.number(PI).powi(n as i32 - 1) * if n % 4 < 2 { wave } else { -wave };
        (wave - f64::from(n) * lower) / x
    })
}

/// The sine and the cosine of `πx`. Whole turns are dropped before π's rounding error can multiply them.
fn sin_cos_pi(x: Expr<'_>) -> [Expr<'_>; 2] {
    let whole = x.round();
    let sign = 1.0 - 2.0 * (whole - 2.0 * (0.5 * whole).round()).abs();
    let angle = PI * (x - whole);
    [sign * angle.sin(), sign * angle.cos()]
}
