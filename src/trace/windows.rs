//! Convolution and pooling.

use super::arguments::Integers;
use super::call::record;
use super::tensor::Tensor;
use crate::data::Shape;
use crate::error::Result;
use crate::ir::{Convolution, Margins, Op, Padding, Reduction, Side, Windows, resolve};

/// How the filter of a [convolution](Tensor::conv) slides. A list has an item for each spatial axis, or one for all.
#[derive(Clone, Debug)]
pub struct Conv {
    /// A mistake waits here for the op that uses it.
    windows: Result<Windows>,
    groups: usize,
}

/// The windows of [pooling](Tensor::max_pool). A list has an item for each spatial axis, or one for all.
#[derive(Clone, Debug)]
pub struct Pool {
    windows: Result<Windows>,
    size: Result<Vec<i64>>,
}

macro_rules! window_settings {
    () => {
        /// The distance from one window to the next.
        #[must_use]
        pub fn strides(self, strides: impl Integers) -> Self {
            Self { windows: self.windows.and_then(|it| Ok(Windows { strides: strides.get_all()?, ..it })), ..self }
        }

        /// The widths of the padding, before and after the elements.
        #[must_use]
        pub fn padding(self, widths: impl AsRef<[(usize, usize)]>) -> Self {
            let widths = widths.as_ref().iter().map(|&(before, after)| Padding { before, after, between: 0 });
            Self {
                windows: self.windows.map(|it| Windows { margins: Margins::Explicit(widths.collect()), ..it }),
                ..self
            }
        }

        /// TensorFlow's `SAME` padding, with which an axis has `len.div_ceil(stride)` windows.
        #[must_use]
        pub fn same(self) -> Self {
            Self { windows: self.windows.map(|it| Windows { margins: Margins::Same, ..it }), ..self }
        }
    };
}

impl Conv {
    /// With strides and dilations of 1, no padding and one group.
    pub fn new() -> Self {
        Self { windows: Ok(Windows::default()), groups: 1 }
    }

    window_settings!();

    /// The distance from one tap of the filter to the next.
    #[must_use]
    pub fn dilations(self, dilations: impl Integers) -> Self {
        Self { windows: self.windows.and_then(|it| Ok(Windows { dilations: dilations.get_all()?, ..it })), ..self }
    }

    /// Cuts the channels into so many runs, each of which is convolved by itself. With a group for each channel of the
    /// input, the convolution is depthwise.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    #[track_caller]
    fn record(&self, gives: Side, operands: [Tensor; 2], size: Result<Option<Shape>>) -> Tensor {
        record(gives.name(), &operands, 1, |b, values| {
            let shapes = [0, 1].map(|it| b.ty(values[it]).shape);
            let convolution =
                Convolution::new(gives, shapes.each_ref(), size?.as_deref(), &self.windows.clone()?, self.groups);
            b.try_add(Op::Conv(convolution?), values)
        })[0]
    }
}

impl Default for Conv {
    fn default() -> Self {
        Self::new()
    }
}

impl Pool {
    /// Windows of this size, side by side and without padding.
    pub fn new(size: impl Integers) -> Self {
        Self { windows: Ok(Windows::default()), size: size.get_all() }
    }

    window_settings!();

    fn op(&self, reduction: Reduction, shape: &Shape) -> Result<Op> {
        self.windows.clone()?.pool(reduction, shape, &self.size.clone()?)
    }
}

/// # Convolution and pooling
///
/// As in TensorFlow, a tensor is `[examples, spatial.., channels]`, with one, two or three spatial axes.
impl Tensor {
    /// The convolution with a filter `[taps.., channels in a group, channels of the result]`. As in every neural network,
    /// the filter is not turned round.
    ///
    /// ```
    /// use egrad::prelude::*;
    ///
    /// let signal = constant([1.0, 2.0, 4.0, 8.0]).reshape([1, 4, 1]);
    /// let difference = constant([-1.0, 1.0]).reshape([2, 1, 1]);
    /// assert_eq!(signal.conv(difference, &Conv::new()).reshape(-1).eval()?, Array::from([1.0, 2.0, 4.0]));
    /// assert_eq!(signal.conv(difference, &Conv::new().strides(2)).reshape(-1).eval()?, Array::from([1.0, 4.0]));
    /// # Ok::<(), egrad::Error>(())
    /// ```
    #[track_caller]
    pub fn conv(self, filter: Self, conv: &Conv) -> Self {
        conv.record(Side::Output, [self, filter], Ok(None))
    }

    /// The transpose of the [`conv`](Self::conv) with this filter, so the filter's last axis meets this tensor's channels.
    /// With [`same`](Conv::same) padding, each axis grows by its stride; otherwise it is the shortest that fits.
    #[track_caller]
    pub fn conv_transpose(self, filter: Self, conv: &Conv) -> Self {
        conv.record(Side::Input, [self, filter], Ok(None))
    }

    /// A [`conv_transpose`](Self::conv_transpose) whose spatial axes have these lengths. With strides, several fit.
    #[track_caller]
    pub fn conv_transpose_to(self, size: impl Integers, filter: Self, conv: &Conv) -> Self {
        conv.record(Side::Input, [self, filter], size.get_all().and_then(|lens| resolve::shape(&lens)).map(Some))
    }

    /// The greatest element of each window, for each channel. The padding never wins, and a tie shares the derivative.
    ///
    /// ```
    /// use egrad::prelude::*;
    ///
    /// let signal = constant([1.0, 5.0, -2.0, -3.0, -4.0]).reshape([1, 5, 1]);
    /// assert_eq!(signal.max_pool(&Pool::new(2).same()).reshape(-1).eval()?, Array::from([5.0, -2.0, -4.0]));
    /// # Ok::<(), egrad::Error>(())
    /// ```
    #[track_caller]
    pub fn max_pool(self, pool: &Pool) -> Self {
        self.apply("max_pool", |ty| pool.op(Reduction::Max, &ty.shape))
    }

    /// The mean of each window, for each channel. The padding is not counted.
    #[track_caller]
    pub fn avg_pool(self, pool: &Pool) -> Self {
        self.apply("avg_pool", |ty| pool.op(Reduction::Mean, &ty.shape))
    }
}
