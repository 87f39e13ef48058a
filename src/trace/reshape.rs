//! Ops that move elements without changing them.

use super::arguments::{Axes, Integer, Integers, Operand, Subscript, Subscripts, TensorOrLiteral};
use super::call::record;
use super::tensor::Tensor;
use crate::data::DType;
use crate::error::{Result, ensure, error};
use crate::ir::resolve::{self, Pick};
use crate::ir::{Op, Padding, hints};

/// Joins tensors along an existing axis.
#[track_caller]
pub fn concat(parts: impl AsRef<[Tensor]>, axis: impl Integer) -> Tensor {
    join("concat", parts.as_ref(), |rank| Ok(Op::Concat(resolve::axis(axis.get(), rank)?)))
}

/// Joins tensors of one shape along a new axis.
#[track_caller]
pub fn stack(parts: impl AsRef<[Tensor]>, axis: impl Integer) -> Tensor {
    join("stack", parts.as_ref(), |rank| Ok(Op::Stack(resolve::axis(axis.get(), rank + 1)?)))
}

#[track_caller]
fn join(name: &'static str, parts: &[Tensor], op: impl FnOnce(usize) -> Result<Op>) -> Tensor {
    record(name, parts, 1, |b, values| {
        let first = values.first().ok_or_else(|| error!(Argument, "needs at least one tensor"))?;
        b.try_add(op(b.expr(*first).rank())?, values)
    })[0]
}

/// # Shapes and indexing
impl Tensor {
    /// The same elements in another shape. One length may be -1, for whatever is left.
    #[track_caller]
    pub fn reshape(self, shape: impl Integers) -> Self {
        record("reshape", &[self], 1, |b, values| {
            let op = resolve::reshape(&shape.get_all()?, &b.ty(values[0]).shape);
            b.try_add(op.map_err(|error| hints::miscounted(error, &b.graph(), values[0]))?, values)
        })[0]
    }

    /// Reverses the order of the axes.
    #[track_caller]
    pub fn transpose(self) -> Self {
        self.apply("transpose", |ty| resolve::transpose(None, ty.shape.rank()))
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this tensor.
    #[track_caller]
    pub fn permute(self, axes: impl Integers) -> Self {
        self.apply("permute", |ty| resolve::transpose(Some(&axes.get_all()?), ty.shape.rank()))
    }

    /// Repeats the elements along new leading axes and along axes of length 1.
    #[track_caller]
    pub fn broadcast_to(self, shape: impl Integers) -> Self {
        self.apply("broadcast_to", |_| Ok(Op::Broadcast(resolve::shape(&shape.get_all()?)?)))
    }

    /// Inserts an axis of length 1.
    #[track_caller]
    pub fn expand_dims(self, axis: impl Integer) -> Self {
        self.apply("expand_dims", |ty| resolve::expand_dims(axis.get(), &ty.shape))
    }

    /// Drops axes of length 1: the given ones, or with `..` all there are.
    #[track_caller]
    pub fn squeeze(self, axes: impl Axes) -> Self {
        self.apply("squeeze", |ty| resolve::squeeze(axes.axes()?.0.as_deref(), &ty.shape))
    }

    /// Indexes and slices the leading axes, as Python does: negative positions count from the end, and a range is
    /// clamped to its axis.
    ///
    /// ```
    /// use egrad::prelude::*;
    ///
    /// let m = constant([[1, 2, 3], [4, 5, 6]]);
    /// assert_eq!(m.slice(-1).eval()?, Array::from([4, 5, 6]));
    /// assert_eq!(m.slice((.., 1..)).eval()?, Array::from([[2, 3], [5, 6]]));
    /// assert_eq!(m.slice((0, stride(.., 2))).eval()?, Array::from([1, 3]));
    /// # Ok::<(), egrad::Error>(())
    /// ```
    #[track_caller]
    pub fn slice(self, subscripts: impl Subscripts) -> Self {
        self.apply("slice", |ty| resolve::slice(&subscripts.picks(), &ty.shape))
    }

    /// Indexes or slices one axis.
    #[track_caller]
    pub fn slice_axis(self, axis: impl Integer, subscript: impl Subscript) -> Self {
        self.apply("slice", |ty| {
            let mut picks = vec![Pick::ALL; resolve::axis(axis.get(), ty.shape.rank())?];
            picks.push(subscript.pick());
            resolve::slice(&picks, &ty.shape)
        })
    }

    /// Adds zeros before and after the elements: one pair of widths for each axis.
    #[track_caller]
    pub fn pad(self, widths: impl AsRef<[(usize, usize)]>) -> Self {
        let padding = widths.as_ref().iter().map(|&(before, after)| Padding { before, after, between: 0 });
        self.apply("pad", |_| Ok(Op::Pad(padding.collect())))
    }

    /// The tensors along one axis. If that fails, or this tensor is poisoned, the result is one poisoned tensor.
    #[track_caller]
    pub fn unstack(self, axis: impl Integer) -> Vec<Self> {
        let axis = |rank| resolve::axis(axis.get(), rank);
        if self.ty().is_ok_and(|ty| axis(ty.shape.rank()).is_ok_and(|axis| ty.shape[axis] == 0)) {
            return Vec::new();
        }
        record("unstack", &[self], 1, |b, values| b.try_add(Op::Unstack(axis(b.expr(values[0]).rank())?), values))
            .into_vec()
    }

    /// The slices at `indices` along an axis; the shape of `indices` takes the place of that axis.
    /// An index outside `0..len` makes the call fail.
    #[track_caller]
    pub fn gather(self, indices: Self, axis: impl Integer) -> Self {
        record("gather", &[self, indices], 1, |b, values| {
            b.try_add(Op::Gather(resolve::axis(axis.get(), b.expr(values[0]).rank())?), values)
        })[0]
    }

    /// This tensor with `updates` added at `indices` along an axis. Repeated indices add up. `updates` has the shape
    /// that [`gather`](Self::gather) would give, or broadcasts to it.
    #[track_caller]
    pub fn scatter_add(self, indices: Self, updates: Self, axis: impl Integer) -> Self {
        record("scatter_add", &[self, indices, updates], 1, |b, values| {
            b.try_add(Op::ScatterAdd(resolve::axis(axis.get(), b.expr(values[0]).rank())?), values)
        })[0]
    }

    /// A new last axis of length `depth`, with a one at each integer's position. As in TensorFlow, an integer outside
    /// `0..depth` gives all zeros.
    #[track_caller]
    pub fn one_hot(self, depth: usize, dtype: DType) -> Self {
        self.apply("one_hot", |_| Ok(Op::OneHot(depth, dtype)))
    }

    /// A tensor of this shape and dtype, with `value` everywhere.
    #[track_caller]
    pub fn full_like(self, value: impl Operand) -> Self {
        match value.operand() {
            TensorOrLiteral::Literal(value) => record("full_like", &[self], 1, |b, values| {
                let ty = b.ty(values[0]);
                b.try_add(Op::user_fill(value.literal_as(ty.dtype)?, ty.shape)?, &[])
            })[0],
            TensorOrLiteral::Tensor(value) => record("full_like", &[self, value], 1, |b, values| {
                let (like, given) = (b.ty(values[0]), b.ty(values[1]).dtype);
                ensure!(like.dtype == given, DType, "dtypes {} and {given} differ; cast the value", like.dtype);
                b.try_add(Op::Broadcast(like.shape), &values[1..])
            })[0],
        }
    }
}
