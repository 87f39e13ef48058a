//! Tensors without operands. They record into the innermost open graph or trace.

use super::call::{Call, record};
use super::tensor::Tensor;
use crate::data::{Array, DType, Element, Scalar, Shape, Type};
use crate::error::Result;
use crate::ir::{Op, resolve};

#[track_caller]
fn leaf(name: &'static str, op: Result<Op>) -> Tensor {
    record(name, &[], 1, |b, _| b.try_add(op?, &[]))[0]
}

/// A named input: TensorFlow's placeholder. A [traced](crate::trace) function takes its inputs in the order they were
/// made, and a [`Session`](crate::Session) takes them as feeds.
///
/// ```
/// use egrad::prelude::*;
///
/// let difference = trace(|| input("a", DType::I32, [2]) - input("b", DType::I32, []))?;
/// assert_eq!(difference.compile()?.call(&[[5, 7].into(), 1.into()])?, [Array::from([4, 6])]);
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn input(name: &str, dtype: DType, shape: impl Into<Shape>) -> Tensor {
    let ty = Type::new(dtype, shape);
    Call::here("input").record(&[], |state, _| {
        let id = state.builder.try_add(Op::Input(ty), &[])?;
        state.name(id, &state.builder.context().scope, name)?;
        Ok(id)
    })
}

/// A tensor of the given values: a scalar, a Rust array of up to three axes, a `Vec` or an [`Array`].
///
/// ```
/// use egrad::prelude::*;
///
/// assert_eq!(constant([[1.0f32, 2.0], [3.0, 4.0]]).sum_over(0).eval()?, Array::from([4.0f32, 6.0]));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn constant(values: impl Into<Array>) -> Tensor {
    leaf("constant", Ok(Op::constant(values.into())))
}

/// A tensor of zeros.
#[track_caller]
pub fn zeros(dtype: DType, shape: impl Into<Shape>) -> Tensor {
    leaf("zeros", Op::user_fill(Scalar::new(dtype, 0), shape.into()))
}

/// A tensor of ones.
#[track_caller]
pub fn ones(dtype: DType, shape: impl Into<Shape>) -> Tensor {
    leaf("ones", Op::user_fill(Scalar::new(dtype, 1), shape.into()))
}

/// The identity matrix of `n` rows.
#[track_caller]
pub fn eye(dtype: DType, n: usize) -> Tensor {
    leaf("eye", Ok(Op::Eye(dtype, n)))
}

/// The numbers from `start` up to but not including `stop`, `step` apart, in the dtype of the arguments.
#[track_caller]
pub fn arange<T: Element>(start: T, stop: T, step: T) -> Tensor {
    leaf("arange", resolve::arange(start.into_scalar(), stop.into_scalar(), step.into_scalar()))
}
