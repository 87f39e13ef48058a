//! The traits that let ops take integers of any type, ranges, tuples and literals. They are sealed: each has a
//! supertrait that cannot be named outside the crate.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::Tensor;
use crate::data::{Element, Scalar, Shape};
use crate::error::Result;
use crate::ir::resolve::Pick;

/// An axis or index: `i32`, `i64`, `isize`, or one of them unsigned. A negative one counts from the end.
pub trait Integer: ToInteger {}

/// A list of lengths or axes: an array, slice, `Vec` or tuple of [`Integer`]s, one integer, or a [`Shape`].
pub trait Integers: ToIntegers {}

/// The axes of a reduction: [`Integers`], `..` for all, or [`keep`] of either.
pub trait Axes: ToAxes {}

/// What to take from one axis: an [`Integer`], which drops the axis; a range of them; or a [`stride`].
pub trait Subscript: ToPick {}

/// One [`Subscript`], or a tuple of them for the leading axes.
pub trait Subscripts: ToPicks {}

/// A [`Tensor`], or a Rust scalar, which takes the dtype of the tensors beside it.
pub trait Operand: ToOperand {}

impl<T: ToInteger> Integer for T {}
impl<T: ToIntegers> Integers for T {}
impl<T: ToAxes> Axes for T {}
impl<T: ToPick> Subscript for T {}
impl<T: ToPicks> Subscripts for T {}
impl<T: ToOperand> Operand for T {}

pub trait ToInteger: Copy {
    fn get(self) -> i64;
}

pub trait ToIntegers {
    fn get_all(&self) -> Result<Vec<i64>>;
}

pub trait ToAxes {
    /// The axes, or `None` for all; and whether to keep them.
    fn axes(&self) -> Result<(Option<Vec<i64>>, bool)>;
}

pub trait ToPick {
    fn pick(self) -> Pick;
}

pub trait ToPicks {
    fn picks(self) -> Vec<Pick>;
}

pub trait ToOperand {
    fn operand(self) -> TensorOrLiteral;
}

#[derive(Clone, Copy, Debug)]
pub enum TensorOrLiteral {
    Tensor(Tensor),
    Literal(Scalar),
}

/// Keeps the reduced axes, with length 1, so that the result broadcasts against the operand.
///
/// ```
/// use egrad::prelude::*;
///
/// let x = ones(DType::F32, [2, 3]);
/// assert_eq!(x.sum_over(-1).shape(), [2]);
/// assert_eq!(x.sum_over(keep(-1)).shape(), [2, 1]);
/// assert_eq!(x.sum_over(keep(..)).shape(), [1, 1]);
/// ```
pub fn keep(axes: impl Axes) -> impl Axes + Clone {
    #[derive(Clone)]
    struct Keep(Result<Option<Vec<i64>>>);

    impl ToAxes for Keep {
        fn axes(&self) -> Result<(Option<Vec<i64>>, bool)> {
            Ok((self.0.clone()?, true))
        }
    }

    Keep(axes.axes().map(|(axes, _)| axes))
}

/// Every `step`-th position of a range, as Python's `start:stop:step`. A negative step goes backwards from `start`.
///
/// ```
/// use egrad::prelude::*;
///
/// let x = arange(0, 6, 1);
/// assert_eq!(x.slice(stride(1.., 2)).eval()?, Array::from([1, 3, 5]));
/// assert_eq!(x.slice(stride(.., -2)).eval()?, Array::from([5, 3, 1]));
/// # Ok::<(), egrad::Error>(())
/// ```
pub fn stride(range: impl Span, step: impl Integer) -> impl Subscript + Copy {
    range.span(step.get())
}

/// A range of [`Integer`]s.
pub trait Span: ToSpan {}

impl<T: ToSpan> Span for T {}

pub trait ToSpan {
    fn span(self, step: i64) -> Pick;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl ToInteger for $type {
            fn get(self) -> i64 {
                self.try_into().unwrap_or(i64::MAX)
            }
        }

        impl ToIntegers for $type {
            fn get_all(&self) -> Result<Vec<i64>> {
                Ok(vec![self.get()])
            }
        }

        impl ToPick for $type {
            fn pick(self) -> Pick {
                Pick::At(self.get())
            }
        }
    )*};
}

integers!(i32, i64, isize, u32, u64, usize);

impl<I: Integer> ToIntegers for [I] {
    fn get_all(&self) -> Result<Vec<i64>> {
        Ok(self.iter().map(|integer| integer.get()).collect())
    }
}

impl<I: Integer> ToIntegers for Vec<I> {
    fn get_all(&self) -> Result<Vec<i64>> {
        self[..].get_all()
    }
}

impl ToIntegers for Shape {
    fn get_all(&self) -> Result<Vec<i64>> {
        self.poison().map_or_else(|| self[..].get_all(), |error| Err(error.clone()))
    }
}

impl<T: ToIntegers + ?Sized> ToIntegers for &T {
    fn get_all(&self) -> Result<Vec<i64>> {
        T::get_all(self)
    }
}

/// For one integer type only, so that `[]` needs no annotation.
impl ToIntegers for [usize; 0] {
    fn get_all(&self) -> Result<Vec<i64>> {
        Ok(Vec::new())
    }
}

macro_rules! arrays {
    ($($len:literal)*) => {$(
        impl<I: Integer> ToIntegers for [I; $len] {
            fn get_all(&self) -> Result<Vec<i64>> {
                self[..].get_all()
            }
        }
    )*};
}

arrays!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);

macro_rules! tuples {
    ($(($($type:ident $field:tt),*))*) => {$(
        impl<$($type: Integer),*> ToIntegers for ($($type,)*) {
            fn get_all(&self) -> Result<Vec<i64>> {
                Ok(vec![$(self.$field.get()),*])
            }
        }

        impl<$($type: Subscript),*> ToPicks for ($($type,)*) {
            fn picks(self) -> Vec<Pick> {
                vec![$(self.$field.pick()),*]
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

impl<T: ToIntegers> ToAxes for T {
    fn axes(&self) -> Result<(Option<Vec<i64>>, bool)> {
        Ok((Some(self.get_all()?), false))
    }
}

impl ToAxes for RangeFull {
    fn axes(&self) -> Result<(Option<Vec<i64>>, bool)> {
        Ok((None, false))
    }
}

/// The exclusive end that stands for an inclusive one. Past the last or first element, there is none.
fn one_past(last: i64, step: i64) -> Option<i64> {
    Some(last.saturating_add(step.signum())).filter(|&stop| (stop < 0) == (last < 0))
}

macro_rules! spans {
    ($([$($generics:tt)*] $type:ty, |$range:tt, $step:ident| $start:expr, $stop:expr;)*) => {$(
        impl<$($generics)*> ToSpan for $type {
            fn span(self, $step: i64) -> Pick {
                let $range = self;
                Pick::Range { start: $start, stop: $stop, step: $step }
            }
        }

        impl<$($generics)*> ToPick for $type {
            fn pick(self) -> Pick {
                self.span(1)
            }
        }
    )*};
}

spans! {
    [] RangeFull, |_, step| None, None;
    [I: Integer] Range<I>, |range, step| Some(range.start.get()), Some(range.end.get());
    [I: Integer] RangeFrom<I>, |range, step| Some(range.start.get()), None;
    [I: Integer] RangeTo<I>, |range, step| None, Some(range.end.get());
    [I: Integer] RangeInclusive<I>, |range, step| Some(range.start().get()), one_past(range.end().get(), step);
    [I: Integer] RangeToInclusive<I>, |range, step| None, one_past(range.end.get(), step);
}

impl ToPick for Pick {
    fn pick(self) -> Pick {
        self
    }
}

impl<S: ToPick> ToPicks for S {
    fn picks(self) -> Vec<Pick> {
        vec![self.pick()]
    }
}

impl ToOperand for Tensor {
    fn operand(self) -> TensorOrLiteral {
        TensorOrLiteral::Tensor(self)
    }
}

impl ToOperand for &Tensor {
    fn operand(self) -> TensorOrLiteral {
        TensorOrLiteral::Tensor(*self)
    }
}

impl<T: Element> ToOperand for T {
    fn operand(self) -> TensorOrLiteral {
        TensorOrLiteral::Literal(self.into_scalar())
    }
}

macro_rules! other_scalars {
    ($($type:ty),*) => {$(
        impl ToOperand for $type {
            fn operand(self) -> TensorOrLiteral {
                TensorOrLiteral::Literal(i64::try_from(i128::from(self)).map_or(Scalar::F64(self as f64), Scalar::I64))
            }
        }
    )*};
}

other_scalars!(i8, i16, u16, u32, u64);

impl ToOperand for usize {
    fn operand(self) -> TensorOrLiteral {
        (self as u64).operand()
    }
}

impl ToOperand for isize {
    fn operand(self) -> TensorOrLiteral {
        (self as i64).operand()
    }
}
