//! The derivatives of `lgamma`.

use std::f64::consts::PI;

use crate::ir::special::{BERNOULLI, STIRLING};

/// The factorial of a greater order overflows.
pub(crate) const MAX_POLYGAMMA_ORDER: f64 = 170.0;

pub(super) fn digamma(x: f64) -> f64 {
    if x == 0.0 {
        return -1.0 / x;
    }
    if x < 0.0 {
        let fraction = x - x.round();
        return if fraction == 0.0 { f64::NAN } else { digamma(1.0 - x) - PI / libm::tan(PI * fraction) };
    }
    let steps = (STIRLING - x).ceil().max(0.0);
    let (far, near) = (x + steps, (0..steps as u32).rev().map(|step| 1.0 / (x + f64::from(step))).sum::<f64>());
    let series =
        (1..=BERNOULLI.len()).rev().fold(0.0, |sum, k| (sum + BERNOULLI[k - 1] / (2 * k) as f64) / (far * far));
    libm::log(far) - 0.5 / far - series - near
}

/// The derivative of `digamma` of a whole `order`.
pub(super) fn polygamma(order: f64, x: f64) -> f64 {
    if order == 0.0 {
        return digamma(x);
    }
    if order.fract() != 0.0 || !(1.0..=MAX_POLYGAMMA_ORDER).contains(&order) {
        return f64::NAN;
    }
    let (power, sign) = (order + 1.0, if order % 2.0 == 1.0 { 1.0 } else { -1.0 });
    // The sum over all integers has period 1.
    let (fraction, rest) = (x - x.floor(), x.floor() + 1.0 - x);
    let sum = if x < 0.0 {
        zeta(power, fraction) + sign * (zeta(power, rest) - zeta(power, 1.0 - x))
    } else {
        zeta(power, x)
    };
    sign * libm::tgamma(power) * sum
}

/// Hurwitz's: the sum of `(x + k)^-power` over the whole numbers k, by Euler and Maclaurin's formula.
fn zeta(power: f64, x: f64) -> f64 {
    // The series needs a larger argument for a higher power.
    let steps = (STIRLING + 3.0 * power - x).ceil().max(0.0);
    let (far, near) =
        (x + steps, (0..steps as u32).rev().map(|step| libm::pow(x + f64::from(step), -power)).sum::<f64>());
    let (mut series, mut factor) = (1.0 / (power - 1.0) + 0.5 / far, power / (2.0 * far * far));
    for (bernoulli, k) in BERNOULLI.into_iter().zip((1..).map(|k| f64::from(2 * k))) {
        series += bernoulli * factor;
        factor *= (power + k - 1.0) * (power + k) / ((k + 1.0) * (k + 2.0) * far * far);
    }
    near + libm::pow(far, 1.0 - power) * series
}
