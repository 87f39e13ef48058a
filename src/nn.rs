//! The usual parts of a neural network, as plain functions of tensors. Their parameters are arguments, and yours to keep.
//!
//! ```
//! use egrad::nn;
//! use egrad::prelude::*;
//!
//! let loss = jit(|(x, w, labels): (Tensor, Tensor, Tensor)| nn::cross_entropy(nn::gelu(x).matmul(w), labels).mean());
//! let undecided = loss.call((Array::from([[1.0, 2.0]]), Array::zeros(DType::F64, [2, 4])?, Array::from([3])))?;
//! assert!((undecided.item::<f64>()? - 4f64.ln()).abs() < 1e-15);
//! # Ok::<(), egrad::Error>(())
//! ```

use std::f64::consts::FRAC_2_PI;

use crate::error::{Result, ensure};
use crate::ir::{Expr, Op, Over, Reduction, Unary};
use crate::trace::{Call, Operand, Tensor, arange, compose, compose_all};

/// `x` times the chance that a standard normal variable is below it.
#[track_caller]
pub fn gelu(x: Tensor) -> Tensor {
    compose("gelu", &[x], |x| Ok(x[0] * x[0].apply(Op::Unary(Unary::Ndtr))))
}

/// The approximation of [`gelu`] by `tanh`, which GPT-2 has.
#[track_caller]
pub fn gelu_tanh(x: Tensor) -> Tensor {
    compose("gelu_tanh", &[x], |x| {
        let x = x[0];
        ensure!(x.dtype().is_float(), DType, "is defined for f32 or f64, not for {}", x.dtype());
        Ok(x * (2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).sigmoid())
    })
}

/// Gives each run along the last axis a mean of 0 and a variance of 1, multiplies by `gain` and adds `bias`. `epsilon` is
/// added to the variance, and is usually 1e-5.
#[track_caller]
pub fn layer_norm(x: Tensor, gain: impl Operand, bias: impl Operand, epsilon: f64) -> Tensor {
    let normalized = compose("layer_norm", &[x], |x| {
        ensure!(x[0].rank() > 0, Shape, "a scalar has no axis to normalise");
        standardized(x[0], moments(x[0], &Over::keeping(&[x[0].rank() - 1])), epsilon)
    });
    normalized * gain + bias
}

crate::tree! {
    /// The statistics of each channel in [`batch_norm`].
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Moments<T> {
        /// The mean.
        pub mean: T,
        /// The mean square of the distances from that.
        pub variance: T,
    }
}

/// As [`layer_norm`], but over all axes except the last, which is the channels'. It also gives the batch's moments, of
/// which training keeps a running mean for [`batch_norm_with`].
#[track_caller]
pub fn batch_norm(x: Tensor, gain: impl Operand, bias: impl Operand, epsilon: f64) -> (Tensor, Moments<Tensor>) {
    let [mean, variance] = compose_all("batch_norm", &[x], |x| {
        ensure!(x[0].rank() > 1, Shape, "needs examples and channels, not {}", x[0].shape());
        Ok(moments(x[0], &Over::all(x[0].rank() - 1)))
    });
    let moments = Moments { mean, variance };
    (batch_norm_with(x, &moments, gain, bias, epsilon), moments)
}

/// A [`batch_norm`] by given moments, for inference.
#[track_caller]
pub fn batch_norm_with(
    x: Tensor,
    moments: &Moments<Tensor>,
    gain: impl Operand,
    bias: impl Operand,
    epsilon: f64,
) -> Tensor {
    compose("batch_norm", &[x, moments.mean, moments.variance], |x| standardized(x[0], [x[1], x[2]], epsilon)) * gain
        + bias
}

fn moments<'b>(x: Expr<'b>, over: &Over) -> [Expr<'b>; 2] {
    let mean = x.reduce(Reduction::Mean, over);
    [mean, (x - mean).square().reduce(Reduction::Mean, over)]
}

fn standardized<'b>(x: Expr<'b>, [mean, variance]: [Expr<'b>; 2], epsilon: f64) -> Result<Expr<'b>> {
    ensure!(
        (0.0..f64::INFINITY).contains(&epsilon),
        Argument,
        "epsilon must be finite and not negative, but is {epsilon}"
    );
    Ok((x - mean) * (variance + epsilon).apply(Op::Unary(Unary::Rsqrt)))
}

/// Zeroes each element with the probability `rate`, and scales the others so that the mean stays. See
/// [`random`](crate::random) for keys.
#[track_caller]
pub fn dropout(key: Tensor, x: Tensor, rate: f64) -> Tensor {
    compose("dropout", &[key, x], |operands| {
        let (key, x) = (operands[0], operands[1]);
        ensure!((0.0..1.0).contains(&rate), Argument, "the rate must be at least 0 and below 1, but is {rate}");
        ensure!(x.dtype().is_float(), DType, "is defined for f32 or f64, not for {}", x.dtype());
        Ok(x * key.bernoulli(x.number(1.0 - rate), &x.shape())?.select(x.number(1.0 / (1.0 - rate)), 0.0))
    })
}

/// Scaled dot-product attention: `softmax(q kᵀ/√width) v`. The last two axes are the positions and their features; any
/// before them, such as examples and heads, broadcast.
///
/// A `mask` of booleans broadcasts to `[.., queries, keys]`, and holds where a query may see a key. A query that may see
/// none gets NaN.
#[track_caller]
pub fn attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Option<Tensor>) -> Tensor {
    compose("attention", &Vec::from_iter([queries, keys, values].into_iter().chain(mask)), |x| {
        let [[_, width], ..] = [x[0].matrix_lens()?, x[1].matrix_lens()?, x[2].matrix_lens()?];
        let scores = (x[0] * (1.0 / (width as f64).sqrt())).matmul(x[1].matrix_transpose());
        let scores = x.get(3).map_or(scores, |mask| scores + mask.select(scores.number(0.0), f64::NEG_INFINITY));
        Ok(scores.apply(Op::Softmax([scores.rank() - 1][..].into())).matmul(x[2]))
    })
}

/// The mask for [`attention`] under which each of `len` positions sees itself and those before it.
#[track_caller]
pub fn causal_mask(len: usize) -> Tensor {
    Call::here("causal_mask").on_behalf(|| {
        let positions = arange(0, i64::try_from(len).unwrap_or(i64::MAX), 1);
        positions.le(positions.expand_dims(1))
    })
}

/// For each example, minus the logarithm of the probability that a softmax along the last axis gives its label. `labels`
/// are integers, with the logits' other axes. One that names no class makes the call fail.
#[track_caller]
pub fn cross_entropy(logits: Tensor, labels: Tensor) -> Tensor {
    compose("cross_entropy", &[logits, labels], |x| {
        let (shape, given, last) = (x[0].shape(), x[1].shape(), x[1].rank());
        let fits = shape.split_last().is_some_and(|(_, examples)| *examples == *given);
        ensure!(fits, Shape, "logits of {shape} need a label for each run along their last axis, not {given}");
        let is_label =
            x[1].checked_below(shape[last]).expand_dims(last).eq(x[0].builder.apply(Op::Iota(shape[last]), &[]));
        Ok(-is_label.select(x[0].apply(Op::LogSoftmax([last][..].into())), 0.0).sum(&Over::along(last)))
    })
}
