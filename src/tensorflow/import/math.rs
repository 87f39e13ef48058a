//! Elementwise ops, reductions and losses, with the ops of TensorFlow's own gradients.

use super::site::{Site, ops};
use crate::data::{DType, Dims, Shape};
use crate::error::{Result, ensure, error};
use crate::ir::{Binary, Compare, Cut, Expr, Op, Over, Reduction, Unary, resolve};

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

ops! {
    "StopGradient" | "LogicalNot" | "Neg" | "Abs" | "Sign" | "Relu" | "Floor" | "Ceil" | "Round" | "Sqrt" | "Rsqrt" | "Exp"
        | "Expm1" | "Log" | "Log1p" | "Sin" | "Cos" | "Tan" | "Asin" | "Acos" | "Atan" | "Sinh" | "Cosh" | "Tanh" | "Erf"
        | "Erfc" | "Lgamma" | "Digamma" | "Sigmoid" | "Softplus" => |site, &[x]| namesake(site, x)?,
    "Add" | "Sub" | "Mul" | "Atan2" | "Maximum" | "Minimum" | "LogicalAnd" | "LogicalOr" | "Equal" | "NotEqual" | "Less"
        | "LessEqual" | "Greater" | "GreaterEqual" | "Polygamma" => |site, &[x, _]| namesake(site, x)?,
    "Rint" => |_, &[x]| x.round(),
    "Square" => |_, &[x]| x.square(),
    "Reciprocal" | "Inv" => |_, &[x]| 1.0 / x,
    "IsNan" => |_, &[x]| x.ne(x),
    "IsInf" => |_, &[x]| x.abs().eq(f64::INFINITY),
    "IsFinite" => |_, &[x]| x.abs().lt(f64::INFINITY),
    "Cast" => |site, &[x]| x.cast(site.dtype("DstT")?),

    "AddV2" | "AssignAdd" => |_, &[x, y]| x + y,
    "AssignSub" => |_, &[x, y]| x - y,
    "AddN" => |_, &[first, ref rest @ ..]| rest.iter().fold(first, |sum, &term| sum + term),
    "SquaredDifference" => |_, &[x, y]| (x - y).square(),
    "Div" | "RealDiv" => |_, &[x, y]| x / y,
    "TruncateDiv" => |_, &[x, y]| truncated(x / y),
    "Mod" | "TruncateMod" => |_, &[x, y]| remainder(x, y),
    "FloorDiv" => |_, &[x, y]| floor_div(x, y),
    "FloorMod" => |_, &[x, y]| floor_mod(x, y),
    "Pow" => |site, &[x, y]| power(site, x, y)?,
    "DivNoNan" => |_, &[x, y]| y.ne(0.0).select(x / y, 0.0),
    "MulNoNan" => |_, &[x, y]| y.ne(0.0).select(x * y, 0.0),
    "Xdivy" => |_, &[x, y]| x.ne(0.0).select(x / y, 0.0),
    "Xlogy" => |_, &[x, y]| x.ne(0.0).select(x * y.log(), 0.0),
    "Xlog1py" => |_, &[x, y]| x.ne(0.0).select(x * y.log1p(), 0.0),
    "SelectV2" => |_, &[condition, x, y]| condition.select(x, y),
    // A vector chooses among rows.
    "Select" => |_, &[condition, x, y]| along(condition, 0, x).select(x, y),
    "ClipByValue" => |_, &[x, low, high]| x.minimum(high).maximum(low),
    "BiasAdd" | "BiasAddV1" => |site, &[x, bias]| x + along(bias, channel_axis(site, x)?, x),

    "Relu6" => |_, &[x]| x.ge(6.0).select(x.number(6.0), x.apply(Op::Unary(Unary::Relu))),
    "LeakyRelu" => |site, &[x]| x.gt(0.0).select(x, leak(site) * x),
    "Elu" => |_, &[x]| x.lt(0.0).select(x.apply(Op::Unary(Unary::Expm1)), x),
    "Selu" => |_, &[x]| x.lt(0.0).select(SELU_SCALE * SELU_ALPHA * x.apply(Op::Unary(Unary::Expm1)), SELU_SCALE * x),
    "Softsign" => |_, &[x]| x / (1.0 + x.abs()),

    "ReluGrad" => |_, &[dy, x]| x.gt(0.0).select(dy, 0.0),
    "Relu6Grad" => |_, &[dy, x]| (x.gt(0.0) & x.lt(6.0)).select(dy, 0.0),
    "LeakyReluGrad" => |site, &[dy, x]| x.gt(0.0).select(dy, leak(site) * dy),
    "EluGrad" => |_, &[dy, y]| y.lt(0.0).select(dy * (y + 1.0), dy),
    "SeluGrad" => |_, &[dy, y]| dy * y.lt(0.0).select(y + SELU_SCALE * SELU_ALPHA, SELU_SCALE),
    "SoftplusGrad" => |_, &[dy, x]| dy * x.sigmoid(),
    "SoftsignGrad" => |_, &[dy, x]| dy / (1.0 + x.abs()).square(),
    "TanhGrad" => |_, &[y, dy]| dy * (1.0 - y.square()),
    "SigmoidGrad" => |_, &[y, dy]| dy * y * (1.0 - y),
    "SqrtGrad" => |_, &[y, dy]| 0.5 * dy / y,
    "RsqrtGrad" => |_, &[y, dy]| -0.5 * dy * y.powi(3),
    "ReciprocalGrad" | "InvGrad" => |_, &[y, dy]| -dy * y.square(),
    "BiasAddGrad" => |site, &[dy]| {
        let channels = channel_axis(site, dy)?;
        dy.sum(&Over { axes: (0..dy.rank()).filter(|&axis| axis != channels).collect(), keep: false })
    },

    "Sum" => |site, &[x, axes]| x.sum(&over(site, x, axes)?),
    "Prod" => |site, &[x, axes]| x.reduce(Reduction::Prod, &over(site, x, axes)?),
    "Max" | "Any" => |site, &[x, axes]| x.reduce(Reduction::Max, &over(site, x, axes)?),
    "Min" | "All" => |site, &[x, axes]| x.reduce(Reduction::Min, &over(site, x, axes)?),
    "EuclideanNorm" => |site, &[x, axes]| x.reduce(Reduction::Norm, &over(site, x, axes)?),
    "Mean" => |site, &[x, axes]| mean(x, &over(site, x, axes)?),
    "ArgMax" => |site, &[x, axis]| position(site, Reduction::ArgMax, x, axis)?,
    "ArgMin" => |site, &[x, axis]| position(site, Reduction::ArgMin, x, axis)?,
    "Cumsum" => |site, &[x, axis]| running(site, x, axis, 0.0, |terms, axis| terms.apply(Op::Cumsum(axis)))?,
    "Cumprod" => |site, &[x, axis]| running(site, x, axis, 1.0, cumprod)?,
    "L2Loss" => |_, &[x]| x.square().sum(&Over::all(x.rank())) / 2.0,
    "Softmax" => |_, &[x]| x.apply(Op::Softmax(last_axis(x)?)),
    "LogSoftmax" => |_, &[x]| x.apply(Op::LogSoftmax(last_axis(x)?)),
    "SoftmaxCrossEntropyWithLogits" => |_, &[logits, labels]| cross_entropy(logits, labels, |log| labels * log)?,
    "SparseSoftmaxCrossEntropyWithLogits" => |site, &[logits, labels]| {
        let classes = logits.shape()[last_axis(logits)?[0]];
        let is_label = super::indexing::in_range(site, labels, classes)?.apply(Op::OneHot(classes, DType::Bool));
        cross_entropy(logits, is_label.cast(logits.dtype()), |log| is_label.select(log, 0.0))?
    },
}

/// The op that would be exported under this node's type.
fn namesake<'a>(site: &Site<'a>, x: Expr<'a>) -> Result<Expr<'a>> {
    let compare = Compare::ALL.iter().map(|&op| Op::Compare(op));
    let mut ops =
        compare.chain(Unary::ALL.iter().map(|&op| Op::Unary(op))).chain(Binary::ALL.iter().map(|&op| Op::Binary(op)));
    match ops.find(|op| op.tensorflow_type(x.dtype()) == site.def.op) {
        Some(Op::Unary(Unary::Round)) if x.dtype().is_integer() => Ok(x),
        Some(op) => Ok(site.b.apply(op, &site.operands)),
        None => Err(error!(Internal, "no op has this type")),
    }
}

fn truncated(quotient: Expr<'_>) -> Expr<'_> {
    let rounded = |op| quotient.apply(Op::Unary(op));
    if quotient.dtype().is_float() {
        quotient.lt(0.0).select(rounded(Unary::Ceil), rounded(Unary::Floor))
    } else {
        quotient
    }
}

fn remainder<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    x.builder.apply(Op::Binary(Binary::Rem), &[x, y])
}

/// Where rounding toward zero went up.
fn is_past_floor<'a>(remainder: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    remainder.ne(0.0) & remainder.lt(0.0).ne(y.lt(0.0))
}

fn floor_div<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    if x.dtype().is_float() {
        return (x / y).apply(Op::Unary(Unary::Floor));
    }
    x / y - is_past_floor(remainder(x, y), y).cast(x.dtype())
}

fn floor_mod<'a>(x: Expr<'a>, y: Expr<'a>) -> Expr<'a> {
    let remainder = remainder(x, y);
    is_past_floor(remainder, y).select(remainder + y, remainder)
}

fn power<'a>(site: &Site<'a>, x: Expr<'a>, y: Expr<'a>) -> Result<Expr<'a>> {
    if x.dtype().is_float() {
        return Ok(x.pow(y));
    }
    let exponent = site.scalar(y).map_err(|error| error.about("the exponent of an integer"))?;
    let power = x.apply(resolve::integer_power(exponent)?);
    Ok(power.broadcast_to(&x.shape().broadcast(&y.shape()).unwrap_or_default()))
}

fn leak(site: &Site<'_>) -> f64 {
    site.attr("alpha", |attr| attr.f).unwrap_or(0.2).into()
}

fn channel_axis(site: &Site<'_>, x: Expr<'_>) -> Result<usize> {
    resolve::axis(if site.has_channels_first() { 1 } else { -1 }, x.rank())
}

/// Makes a vector broadcast along an axis of `x`.
fn along<'a>(vector: Expr<'a>, axis: usize, x: Expr<'a>) -> Expr<'a> {
    let ones = std::iter::repeat_n(1, x.rank().saturating_sub(axis + 1));
    if vector.rank() == 1 {
        vector.reshape(&vector.shape().iter().copied().chain(ones).collect::<Shape>())
    } else {
        vector
    }
}

fn over(site: &Site<'_>, x: Expr<'_>, axes: Expr<'_>) -> Result<Over> {
    resolve::over(Some(&site.integers(axes)?), site.flag("keep_dims"), x.rank())
}

fn mean<'a>(x: Expr<'a>, over: &Over) -> Expr<'a> {
    if x.dtype().is_float() {
        return x.reduce(Reduction::Mean, over);
    }
    (x.cast(DType::I64).sum(over) / over.count(&x.shape()) as f64).cast(x.dtype())
}

fn position<'a>(site: &Site<'a>, extreme: Reduction, x: Expr<'a>, axis: Expr<'a>) -> Result<Expr<'a>> {
    Ok(x.reduce(extreme, &over(site, x, axis)?).cast(site.dtype_or("output_type", DType::I64)?))
}

/// A running sum or product in either direction, with or without each element itself.
fn running<'a>(
    site: &Site<'a>,
    x: Expr<'a>,
    axis: Expr<'a>,
    identity: f64,
    inclusive: impl FnOnce(Expr<'a>, usize) -> Expr<'a>,
) -> Result<Expr<'a>> {
    let axis = site.axis(axis, x)?;
    let turned = |x: Expr<'a>| if site.flag("reverse") { x.reverse(axis) } else { x };
    let terms = if site.flag("exclusive") { delayed(turned(x), axis, 1, identity) } else { turned(x) };
    Ok(turned(inclusive(terms, axis)))
}

/// Each pass doubles the number of factors in an element.
fn cumprod(x: Expr<'_>, axis: usize) -> Expr<'_> {
    let delays = (0..).map(|pass| 1 << pass).take_while(|&delay| delay < x.shape()[axis]);
    delays.fold(x, |products, delay| products * delayed(products, axis, delay, 1.0))
}

/// The elements moved along an axis, with `filler` before them.
fn delayed(x: Expr<'_>, axis: usize, delay: usize, filler: f64) -> Expr<'_> {
    let (shape, delay) = (x.shape(), delay.min(x.shape()[axis]));
    let start = x.number(filler).broadcast_to(&shape.splice(axis, &[delay]));
    x.builder.apply(Op::Concat(axis), &[start, x.slice_axis(axis, Cut::span(0, shape[axis] - delay))])
}

fn last_axis(x: Expr<'_>) -> Result<Dims> {
    resolve::axes(Some(&[-1]), x.rank())
}

/// The loss of each row, and its gradient. `weighted` multiplies logarithms by the labels.
fn cross_entropy<'a>(
    logits: Expr<'a>,
    labels: Expr<'a>,
    weighted: impl FnOnce(Expr<'a>) -> Expr<'a>,
) -> Result<Vec<Expr<'a>>> {
    ensure!(logits.rank() == 2, Shape, "the logits must be a matrix, not {}", logits.ty());
    let axes = last_axis(logits)?;
    let loss = -weighted(logits.apply(Op::LogSoftmax(axes.clone()))).sum(&Over { axes: axes.clone(), keep: false });
    Ok(vec![loss, logits.apply(Op::Softmax(axes)) - labels])
}
