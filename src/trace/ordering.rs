//! Sorting, and taking elements at computed positions.

use super::arguments::Integer;
use super::call::{compose, compose_all};
use super::tensor::Tensor;
use crate::ir::resolve;

/// # Order
///
/// NaN counts as the greatest value, and equal elements keep their order. A derivative goes with its element.
impl Tensor {
    /// The elements along an axis, in rising order.
    #[track_caller]
    pub fn sort(self, axis: impl Integer) -> Self {
        compose("sort", &[self], |x| Ok(x[0].sort(resolve::axis(axis.get(), x[0].rank())?)))
    }

    /// The positions that [`sort`](Self::sort) takes its elements from, as `i64`.
    #[track_caller]
    pub fn argsort(self, axis: impl Integer) -> Self {
        compose("argsort", &[self], |x| Ok(x[0].argsort(resolve::axis(axis.get(), x[0].rank())?)))
    }

    /// The `k` greatest elements along an axis, in falling order, and their positions.
    ///
    /// ```
    /// use egrad::prelude::*;
    ///
    /// let (values, positions) = constant([3, 9, 1, 9]).top_k(3, 0);
    /// assert_eq!((values.eval()?, positions.eval()?), (Array::from([9, 9, 3]), Array::from([1i64, 3, 0])));
    /// # Ok::<(), egrad::Error>(())
    /// ```
    #[track_caller]
    pub fn top_k(self, k: usize, axis: impl Integer) -> (Self, Self) {
        compose_all("top_k", &[self], |x| x[0].top_k(k, resolve::axis(axis.get(), x[0].rank())?)).into()
    }

    /// NumPy's: each index picks from its own run along an axis. `indices` has this tensor's rank, and broadcasts against
    /// its other axes. An index outside `0..len` makes the call fail.
    #[track_caller]
    pub fn take_along_axis(self, indices: Self, axis: impl Integer) -> Self {
        compose("take_along_axis", &[self, indices], |x| {
            x[0].take_along_axis(x[1], resolve::axis(axis.get(), x[0].rank())?)
        })
    }

    /// `len` positions along an axis, from a scalar integer `start`. A slice that leaves the axis makes the call fail.
    ///
    /// ```
    /// use egrad::prelude::*;
    ///
    /// let pair = jit(|start: Tensor| constant([10, 20, 30]).dynamic_slice(start, 2, 0));
    /// assert_eq!(pair.call(1)?, Array::from([20, 30]));
    /// assert!(pair.call(2).is_err());
    /// # Ok::<(), egrad::Error>(())
    /// ```
    #[track_caller]
    pub fn dynamic_slice(self, start: Self, len: usize, axis: impl Integer) -> Self {
        compose("dynamic_slice", &[self, start], |x| {
            x[0].dynamic_slice(x[1], len, resolve::axis(axis.get(), x[0].rank())?)
        })
    }
}
