//! The special functions, in terms of the primitives. Each definition keeps its digits and its range over the whole domain,
//! where the textbook formula overflows or cancels.
//!
//! Both sides of a `select` are computed, so the side that is not taken may be NaN.

mod elementary;
mod normal;
mod sinc;

use super::pointwise::op_table;
use super::{Binary, Expr, Op, Unary};
use crate::data::DType;

op_table! {
    /// A function whose derivatives are ops of their own, because their textbook formulas cancel.
    Differentiated {
        Tanh "tanh_derivative" Float,
        Sinc "sinc_derivative" Float,
        Erfcx "erfcx_derivative" Float,
    }
}

impl Differentiated {
    /// A derivative's definition grows with its order, and beyond this its factorials leave the range.
    pub const MAX_ORDER: u32 = 100;
}

/// The definition of `op`, if it is a special function.
pub(super) fn definition<'b>(op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    let x = *args.first()?;
    let wide = |position: usize| args[position].cast(DType::F64);
    let result = match *op {
        Op::Unary(Unary::Exp2) => x.number(2.0).pow(x),
        Op::Unary(Unary::Sech) => 1.0 / x.cosh(),
        Op::Unary(Unary::Coth) => 1.0 / x.tanh(),
        Op::Unary(Unary::Asinh) => elementary::asinh(x),
        Op::Unary(Unary::Acosh) => elementary::acosh(x),
        Op::Unary(Unary::Atanh) => elementary::atanh(x),
        Op::Unary(Unary::Cbrt) => elementary::cbrt(x),
        Op::Unary(Unary::LogCosh) => elementary::log_cosh(x),
        Op::Unary(Unary::Log1mexp) => elementary::log1mexp(x),
        Op::Binary(Binary::Hypot) => elementary::hypot(x, args[1]),
        Op::Binary(Binary::Logaddexp) => elementary::logaddexp(x, args[1]),
        Op::Binary(Binary::Xlogy) => elementary::weighted(x, args[1], args[1].log()),
        Op::Binary(Binary::Xlog1py) => elementary::weighted(x, args[1], args[1].log1p()),
        Op::Derivative(Differentiated::Tanh, order) => elementary::tanh_derivative(x, order, sech_squared(x)),

        // These lose more digits on their way than an `f32` has to spare.
        Op::Unary(Unary::Sinc) => sinc::sinc(wide(0)),
        Op::Derivative(Differentiated::Sinc, order) => sinc::derivative(wide(0), order),
        Op::Unary(Unary::Ndtr) => normal::ndtr(wide(0)),
        Op::Unary(Unary::LogNdtr) => normal::log_ndtr(wide(0)),
        Op::Unary(Unary::Erfinv) => normal::erfinv(wide(0)),
        Op::Unary(Unary::Erfcx) => normal::erfcx(wide(0)),
        Op::Derivative(Differentiated::Erfcx, order) => normal::erfcx_derivative(wide(0), order),
        Op::Binary(Binary::Betaln) => betaln(wide(0), wide(1)),
        _ => return None,
    };
    Some(result.cast(x.dtype()))
}

/// The formula that a reader knows, for an op that exists only to be accurate.
pub(crate) fn textbook_form<'b>(op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    let x = *args.first()?;
    Some(match *op {
        Op::Unary(Unary::LogCosh) => x.cosh().log(),
        Op::Derivative(Differentiated::Tanh, order) => elementary::tanh_derivative(x, order, 1.0 - x.tanh().square()),
        Op::Derivative(Differentiated::Sinc, order) => sinc::textbook_derivative(x, order),
        Op::Derivative(Differentiated::Erfcx, order) => normal::textbook_erfcx_derivative(x, order),
        _ => return None,
    })
}

/// By an exponential that cannot overflow.
fn sech_squared(x: Expr<'_>) -> Expr<'_> {
    let decay = (x.abs() * -2.0).exp();
    4.0 * decay / (1.0 + decay).square()
}

/// From here on, the terms of Stirling's series that [`BERNOULLI`] gives have all digits.
pub(crate) const STIRLING: f64 = 12.0;

/// B₂, B₄, ..: the Bernoulli numbers.
pub(crate) const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];

/// Where one argument is large, its two `lgamma`s nearly cancel. Their difference then comes from Stirling's series.
fn betaln<'b>(a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    let (small, large, sum) = (a.minimum(b), a.maximum(b), a + b);
    let series = |x: Expr<'b>| {
        let coefficients = BERNOULLI.iter().zip(1..).map(|(bernoulli, k)| bernoulli / f64::from(2 * k * (2 * k - 1)));
        (1.0 / x).square().polynomial(coefficients) / x
    };
    let far = series(large) - series(sum) + (small - (large - 0.5) * (small / large).log1p()) - small * sum.log();
    let difference = large.minimum(sum).ge(STIRLING).select(far, large.lgamma() - sum.lgamma());
    (large.eq(f64::INFINITY) & small.gt(0.0)).select(-large, small.lgamma() + difference)
}
