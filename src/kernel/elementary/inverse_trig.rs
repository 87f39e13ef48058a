//! The inverse trigonometric functions: each an odd polynomial near zero, to which a reflection brings the other arguments.

use super::lane::{Fit, Lane};
use super::trig::HALF_PI;
use crate::ir::Binary;
use crate::kernel::Routine;

/// (atan x - x) / x³ in powers of x², for |x| ≤ 1: Chebyshev fit.
const ATAN: Fit = Fit {
    single: &[
        -0.3333333,
        0.1999974,
        -0.14278568,
        0.110337645,
        -0.0865688,
        0.06250169,
        -0.03587154,
        0.013507771,
        -0.0023869972,
    ],
    double: &[
        -0.3333333333333333,
        0.19999999999999554,
        -0.14285714285648404,
        0.11111111107234799,
        -0.09090908969557403,
        0.07692305354678655,
        -0.06666636435777692,
        0.05882074956371294,
        -0.05261265735709454,
        0.04752086773576656,
        -0.04308119655330471,
        0.03872640214042632,
        -0.033750132001619734,
        0.027567942297344678,
        -0.020238706986393514,
        0.012756172907694298,
        -0.006575683344151699,
        0.002622977891906089,
        -0.0007518472526973822,
        0.0001368724853148122,
        -1.1832505417555692e-5,
    ],
};
/// (asin x - x) / x³ in powers of x², for |x| ≤ ½: Chebyshev fit.
const ASIN: Fit = Fit {
    single: &[0.16666673, 0.07498855, 0.04500138, 0.026554542, 0.038085025],
    double: &[
        0.16666666666666669,
        0.07499999999998433,
        0.04464285714635543,
        0.030381944138531247,
        0.02237217294214989,
        0.017352392720869973,
        0.013971212973552933,
        0.011479177415184906,
        0.01032281435018578,
        0.005457506718640358,
        0.01740087944269402,
        -0.014851887071247204,
        0.028757851367421566,
    ],
};

/// `quarter_turns · π/2 - angle`.
fn reflected(angle: Lane<'_>, quarter_turns: f64) -> Lane<'_> {
    let [head, tail, _] = angle.pick(&HALF_PI).map(|part| part * quarter_turns);
    angle.number(head) - (angle - tail)
}

/// The angle of the point (`run`, `rise`) in the first quadrant, and the ratio of the shorter side to the longer.
fn first_quadrant<'c>(rise: Lane<'c>, run: Lane<'c>) -> (Lane<'c>, Lane<'c>) {
    let is_steep = run.lt(rise);
    let ratio = rise.unless(is_steep, run) / run.unless(is_steep, rise);
    let angle = (ratio * (ratio * ratio)).mul_add((ratio * ratio).polynomial(&ATAN), ratio);
    (angle.unless(is_steep, reflected(angle, 1.0)), ratio)
}

pub(super) fn atan(x: Lane<'_>) -> Lane<'_> {
    first_quadrant(x.abs(), x.number(1.0)).0.times_sign_of(x)
}

pub(super) fn atan2<'c>(y: Lane<'c>, x: Lane<'c>) -> Lane<'c> {
    let (angle, ratio) = first_quadrant(y.abs(), x.abs());
    // Two zeros or two infinities have no ratio, but C gives them an angle.
    let has_no_ratio = !ratio.eq(ratio);
    angle.unless(x.lt(0.0), reflected(angle, 2.0)).times_sign_of(y).unless_rare(
        has_no_ratio,
        Routine::Binary(Binary::Atan2),
        &[y, x],
    )
}

/// Whether |x| is above ½; and there half of acos |x|, which is asin √((1 - |x|)/2), but elsewhere asin |x|.
fn half_range(x: Lane<'_>) -> (Lane<'_>, Lane<'_>) {
    let is_far = x.abs().gt(0.5);
    let square = (x * x).unless(is_far, x.abs().mul_add(-0.5, 0.5));
    let sine = x.abs().unless(is_far, square.sqrt());
    (is_far, (sine * square).mul_add(square.polynomial(&ASIN), sine))
}

pub(super) fn asin(x: Lane<'_>) -> Lane<'_> {
    let (is_far, angle) = half_range(x);
    // Here the difference is exact, so the rest of π/2 comes after it.
    let [head, tail, _] = x.pick(&HALF_PI);
    angle.unless(is_far, angle.mul_add(-2.0, head) + tail).times_sign_of(x)
}

pub(super) fn acos(x: Lane<'_>) -> Lane<'_> {
    let (is_far, angle) = half_range(x);
    let far = (angle * 2.0).unless(x.lt(0.0), reflected(angle * 2.0, 2.0));
    reflected(angle.times_sign_of(x), 1.0).unless(is_far, far)
}
