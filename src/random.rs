//! Random numbers from explicit keys.
//!
//! A *key* is a scalar integer tensor, and any seed is one. A draw is a function of its key and of each element's position,
//! so it is the same on any machine and with any number of threads, and is computed in the kernel that uses it. The same
//! key gives the same draws: use each once, and get more from [`split`] or [`fold_in`].
//!
//! ```
//! use egrad::prelude::*;
//! use egrad::random;
//!
//! let quarter_circle = jit(|key: Tensor| {
//!     let [x, y] = random::split(key).map(|key| random::uniform(key, DType::F32, [100_000]));
//!     x.hypot(y).lt(1.0).cast(DType::F64).mean()
//! });
//! assert!((4.0 * quarter_circle.call(7)?.item::<f64>()? - 3.14).abs() < 0.03);
//! # Ok::<(), egrad::Error>(())
//! ```
//!
//! The generator is Threefry-2x32. Keys, [`uniform`] and [`bernoulli`] have the bits of JAX's, and [`normal`] its values
//! within rounding. It is not for secrets.

use crate::data::{DType, Shape};
use crate::ir::{Cut, resolve};
use crate::trace::{Integer, Integers, Operand, Tensor, TensorOrLiteral, compose, compose_all, constant};

/// The key for a seed.
#[track_caller]
pub fn key(seed: impl Integer) -> Tensor {
    constant(seed.get())
}

/// Independent keys, as many as the pattern takes: `let [a, b] = split(key)`.
#[track_caller]
pub fn split<const N: usize>(key: Tensor) -> [Tensor; N] {
    compose_all("split", &[key], |x| {
        let keys = x[0].split_key(N)?;
        Ok(std::array::from_fn(|position| keys.slice_axis(0, Cut::At(position))))
    })
}

/// The keys of [`split`] as one vector, for [`vmap`](crate::vmap) or [`scan`](crate::scan).
#[track_caller]
pub fn keys(key: Tensor, count: usize) -> Tensor {
    compose("keys", &[key], |x| x[0].split_key(count))
}

/// A key of its own for an integer, such as the number of a step. That for `i` is the `i`th of [`split`].
#[track_caller]
pub fn fold_in(key: Tensor, data: impl Operand) -> Tensor {
    match data.operand() {
        TensorOrLiteral::Tensor(data) => compose("fold_in", &[key, data], |x| x[0].fold_in(x[1])),
        TensorOrLiteral::Literal(data) => compose("fold_in", &[key], |x| x[0].fold_in(x[0].builder.literal(data))),
    }
}

/// Floats from 0 up to but not including 1.
#[track_caller]
pub fn uniform(key: Tensor, dtype: DType, shape: impl Integers) -> Tensor {
    compose("uniform", &[key], |x| x[0].uniform(dtype, &resolved(&shape)?))
}

/// Floats of mean 0 and variance 1.
#[track_caller]
pub fn normal(key: Tensor, dtype: DType, shape: impl Integers) -> Tensor {
    compose("normal", &[key], |x| x[0].normal(dtype, &resolved(&shape)?))
}

/// Booleans that are true with a probability: a float, or a tensor of them that broadcasts to `shape`.
#[track_caller]
pub fn bernoulli(key: Tensor, probability: impl Operand, shape: impl Integers) -> Tensor {
    match probability.operand() {
        TensorOrLiteral::Tensor(it) => compose("bernoulli", &[key, it], |x| x[0].bernoulli(x[1], &resolved(&shape)?)),
        TensorOrLiteral::Literal(it) => {
            compose("bernoulli", &[key], |x| x[0].bernoulli(x[0].builder.literal(it), &resolved(&shape)?))
        }
    }
}

/// `i64`s from `low` up to but not including `high`. Their chances differ by at most 2⁻⁶⁴.
#[track_caller]
pub fn integers(key: Tensor, low: impl Integer, high: impl Integer, shape: impl Integers) -> Tensor {
    compose("integers", &[key], |x| x[0].integers(low.get(), high.get(), &resolved(&shape)?))
}

fn resolved(shape: &impl Integers) -> crate::Result<Shape> {
    resolve::shape(&shape.get_all()?)
}
