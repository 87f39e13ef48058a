//! The products and quotients in which a zero absorbs an infinity or a NaN.
//!
//! Choosing 0 wherever that operand is 0 would give the value, but lose the slope by that operand. So these replace the
//! other operand instead, and only where it would do harm.

use super::gradients::subgraph;
use super::site::ops;
use crate::error::Result;
use crate::ir::{Binary, Control, Expr, Op};

ops! {
    "MulNoNan" => |site, &[x, y]| {
        let shape = site.checked(Op::Binary(Binary::Mul), &[x, y])?.shape();
        mul_no_nan(x.broadcast_to(&shape), y.broadcast_to(&shape))?
    },
    // This one jumps where `y` is 0, so it has no slope to lose.
    "DivNoNan" => |_, &[x, y]| y.ne(0.0).select(x / y, 0.0),
    "Xdivy" => |_, &[x, y]| quotient(x, y),
    "Xlogy" => |_, &[x, y]| weighted_logarithm(Binary::Xlogy, x, y),
    "Xlog1py" => |_, &[x, y]| weighted_logarithm(Binary::Xlog1py, x, y),

    "SqrtGrad" => |_, &[y, dy]| quotient(0.5 * dy, y),
    "RsqrtGrad" => |_, &[y, dy]| product(y.powi(3), -0.5 * dy),
    "ReciprocalGrad" | "InvGrad" => |_, &[y, dy]| product(y.square(), -dy),
}

/// Our ops follow SciPy, whose zero does not absorb a NaN.
fn weighted_logarithm<'a>(op: Binary, x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    x.builder.apply(Op::Binary(op), &[x, (x.ne(0.0) | !y.is_nan()).select(y, 1.0)])
}

/// `x / y`, and 0 where `x` is.
fn quotient<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    x / (x.ne(0.0) | y.abs().gt(0.0)).select(y, f64::INFINITY)
}

/// `x * y`, and 0 where `y` is.
fn product<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    harmless(x, y) * y
}

fn harmless<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    (y.ne(0.0) | x.is_finite()).select(x, 0.0)
}

/// A [`product`] whose zeros absorb an infinite cotangent too, as in `sqrt(multiply_no_nan(x, mask))`.
fn mul_no_nan<'a>(x: Expr<'a>, y: Expr<'a>) -> Result<Expr<'a>> {
    // The last operand is `x` as it was, since the slope by `y` is that even where it is infinite.
    let operands = [harmless(x, y), y, x];
    let function = subgraph(&operands, |[x, y, _]| Ok(vec![x * y]))?;
    let rule = subgraph(&[x; 5], |[_, y, x, _, weight]| Ok(vec![masked_product(weight, y)?, weight * x]))?;
    Ok(x.builder.apply(Op::Control(Control::Custom { args: 2, is_reverse: true }, vec![function, rule]), &operands))
}

/// The same value as [`product`], in a form that is linear in `x`, as a rule must be in its cotangent.
fn masked_product<'a>(x: Expr<'a>, y: Expr<'a>) -> Result<Expr<'a>> {
    let function = subgraph(&[x, y], |[x, y]| Ok(vec![y.ne(0.0).select(x * y, 0.0)]))?;
    let rule = subgraph(&[x; 5], |[x, y, _, dx, dy]| Ok(vec![dx * y + x * dy]))?;
    Ok(x.builder.apply(Op::Control(Control::Custom { args: 2, is_reverse: false }, vec![function, rule]), &[x, y]))
}
