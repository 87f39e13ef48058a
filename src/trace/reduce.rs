//! Ops that combine the elements along axes.

use super::arguments::{Axes, Integer};
use super::call::record;
use super::tensor::Tensor;
use crate::data::{Shape, Type};
use crate::error::Result;
use crate::ir::{Op, Over, Reduction, resolve};

fn over(axes: &impl Axes, ty: &Type) -> Result<Over> {
    let (axes, keep) = axes.axes()?;
    resolve::over(axes.as_deref(), keep, ty.shape.rank())
}

macro_rules! reductions {
    ($($all:ident $some:ident $op:ident $doc:literal)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $all(self) -> Self {
            self.$some(..)
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over the given axes only.")]
        #[track_caller]
        pub fn $some(self, axes: impl Axes) -> Self {
            self.apply(Reduction::$op.name(), |ty| Ok(Op::Reduce(Reduction::$op, over(&axes, ty)?)))
        }
    )*};
}

/// # Reductions and products
///
/// `x.sum()` reduces all axes. `x.sum_over(1)` and `x.sum_over([0, -1])` reduce some, and
/// [`x.sum_over(keep(1))`](crate::keep) leaves them in the shape with length 1.
impl Tensor {
    reductions! {
        sum sum_over Sum "The sum of all elements."
        mean mean_over Mean "The mean of all elements; NaN if there are none."
        prod prod_over Prod "The product of all elements."
        max max_over Max "The greatest element; NaN if any is, and the dtype's least value if there are none."
        min min_over Min "The least element; NaN if any is, and the dtype's greatest value if there are none."
        argmax argmax_over ArgMax "The row-major position of the first greatest element, or the first NaN, as `i64`."
        argmin argmin_over ArgMin "The row-major position of the first least element, or the first NaN, as `i64`."
        logsumexp logsumexp_over LogSumExp "`log(sum(exp(x)))`, without overflow."
        norm norm_over Norm "The Euclidean norm of all elements. Its derivative at 0 is 0."
    }

    /// `exp(x)/sum(exp(x))` over the given axes, without overflow.
    #[track_caller]
    pub fn softmax(self, axes: impl Axes) -> Self {
        self.apply("softmax", |ty| Ok(Op::Softmax(over(&axes, ty)?.axes)))
    }

    /// `log(softmax(x))` over the given axes, without overflow or underflow.
    #[track_caller]
    pub fn log_softmax(self, axes: impl Axes) -> Self {
        self.apply("log_softmax", |ty| Ok(Op::LogSoftmax(over(&axes, ty)?.axes)))
    }

    /// The running sums of all elements in row-major order, as a vector.
    #[track_caller]
    pub fn cumsum(self) -> Self {
        self.running(Op::Cumsum(0))
    }

    /// The running sums along one axis.
    #[track_caller]
    pub fn cumsum_over(self, axis: impl Integer) -> Self {
        self.apply("cumsum", |ty| Ok(Op::Cumsum(resolve::axis(axis.get(), ty.shape.rank())?)))
    }

    /// The running products of all elements in row-major order, as a vector. Its derivatives hold where elements are zero.
    #[track_caller]
    pub fn cumprod(self) -> Self {
        self.running(Op::Cumprod(0))
    }

    /// The running products along one axis.
    #[track_caller]
    pub fn cumprod_over(self, axis: impl Integer) -> Self {
        self.apply("cumprod", |ty| Ok(Op::Cumprod(resolve::axis(axis.get(), ty.shape.rank())?)))
    }

    #[track_caller]
    fn running(self, op: Op) -> Self {
        record(op.name(), &[self], 1, |b, values| {
            let x = b.expr(values[0]);
            b.try_add(op, &[x.reshape(&Shape::from([x.shape().size()])).value])
        })[0]
    }

    /// The matrix product, as in NumPy: a vector is a row on the left and a column on the right, and the axes before
    /// the last two are a batch, which broadcasts.
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        record("matmul", &[self, other], 1, |b, values| b.try_add(Op::Matmul, values))[0]
    }
}
