//! Reductions, running sums and products, softmax and its losses.

use super::site::{Site, ops};
use crate::data::{DType, Dims};
use crate::error::{Result, ensure};
use crate::ir::{Binary, Cut, Expr, Op, Over, Reduction, resolve};

ops! {
    "Sum" => |site, &[x, axes]| x.sum(&over(site, x, axes)?),
    "Prod" => |site, &[x, axes]| x.reduce(Reduction::Prod, &over(site, x, axes)?),
    "Max" | "Any" => |site, &[x, axes]| x.reduce(Reduction::Max, &over(site, x, axes)?),
    "Min" | "All" => |site, &[x, axes]| x.reduce(Reduction::Min, &over(site, x, axes)?),
    "EuclideanNorm" => |site, &[x, axes]| x.reduce(Reduction::Norm, &over(site, x, axes)?),
    "Mean" => |site, &[x, axes]| mean(x, &over(site, x, axes)?),
    "ArgMax" => |site, &[x, axis]| position(site, Reduction::ArgMax, x, axis)?,
    "ArgMin" => |site, &[x, axis]| position(site, Reduction::ArgMin, x, axis)?,
    "Cumsum" => |site, &[x, axis]| running(site, x, axis, 0.0, Op::Cumsum)?,
    "Cumprod" => |site, &[x, axis]| running(site, x, axis, 1.0, Op::Cumprod)?,
    "L2Loss" => |_, &[x]| x.square().sum(&Over::all(x.rank())) / 2.0,
    "Softmax" => |_, &[x]| x.apply(Op::Softmax(last_axis(x)?)),
    "LogSoftmax" => |_, &[x]| x.apply(Op::LogSoftmax(last_axis(x)?)),
    "SoftmaxCrossEntropyWithLogits" => |site, &[logits, labels]| {
        let shape = site.checked(Op::Binary(Binary::Mul), &[logits, labels])?.shape();
        cross_entropy(logits.broadcast_to(&shape), labels, |log| labels * log)?
    },
    "SparseSoftmaxCrossEntropyWithLogits" => |site, &[logits, labels]| {
        let classes = logits.shape()[last_axis(logits)?[0]];
        let is_label = super::indexing::in_range(site, labels, classes)?.apply(Op::OneHot(classes, DType::Bool));
        cross_entropy(logits, is_label.cast(logits.dtype()), |log| is_label.select(log, 0.0))?
    },
}

fn over(site: &Site<'_>, x: Expr<'_>, axes: Expr<'_>) -> Result<Over> {
    resolve::over(Some(&site.integers(axes)?), site.flag("keep_dims"), x.rank())
}

fn mean<'a>(x: Expr<'a>, over: &Over) -> Expr<'a> {
    if x.dtype().is_float() {
        return x.reduce(Reduction::Mean, over);
    }
    (x.cast(DType::I64).sum(over) / over.count(&x.shape()).max(1) as f64).cast(x.dtype())
}

fn position<'a>(site: &Site<'a>, extreme: Reduction, x: Expr<'a>, axis: Expr<'a>) -> Result<Expr<'a>> {
    // TensorFlow passes over a NaN, where ours would find it.
    let worst = if extreme == Reduction::ArgMax { f64::NEG_INFINITY } else { f64::INFINITY };
    let numbers = if x.dtype().is_float() { x.eq(x).select(x, worst) } else { x };
    Ok(numbers.reduce(extreme, &over(site, x, axis)?).cast(site.dtype("output_type")?))
}

/// A running sum or product in either direction, with or without each element itself.
fn running<'a>(
    site: &Site<'a>,
    x: Expr<'a>,
    axis: Expr<'a>,
    identity: f64,
    inclusive: fn(usize) -> Op,
) -> Result<Expr<'a>> {
    let axis = site.axis(axis, x)?;
    let turned = |x: Expr<'a>| if site.flag("reverse") { x.reverse(axis) } else { x };
    let terms = if site.flag("exclusive") { delayed(turned(x), axis, identity) } else { turned(x) };
    Ok(turned(terms.apply(inclusive(axis))))
}

/// The elements moved one place along an axis, with `filler` before them.
fn delayed(x: Expr<'_>, axis: usize, filler: f64) -> Expr<'_> {
    let (shape, delay) = (x.shape(), x.shape()[axis].min(1));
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
