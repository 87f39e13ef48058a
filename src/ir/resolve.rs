//! From what users write (negative axes, `-1` lengths, open ranges) to the resolved attributes of an [`Op`].
//! Tensors and the text formats both go through here, so they accept the same things and complain alike.

use super::{Binary, Cut, Op, Over};
use crate::data::{DType, Dims, Scalar, Shape};
use crate::error::{Result, bail, count, ensure, error, list};

/// An axis of a tensor of this rank. Negative axes count from the end.
pub(crate) fn axis(axis: i64, rank: usize) -> Result<usize> {
    position(axis, rank).ok_or_else(|| error!(Shape, "axis {axis} is out of range for rank {rank}"))
}

/// A position among `len`, if there is one. Negative indices count from the end.
pub(crate) fn position(index: i64, len: usize) -> Option<usize> {
    let from_start = if index < 0 { index + len as i64 } else { index };
    usize::try_from(from_start).ok().filter(|&position| position < len)
}

/// Distinct axes in rising order. `None` means all.
pub(crate) fn axes(axes: Option<&[i64]>, rank: usize) -> Result<Dims> {
    let Some(axes) = axes else { return Ok((0..rank).collect()) };
    let mut resolved = axes.iter().map(|&given| axis(given, rank)).collect::<Result<Dims>>()?;
    resolved.sort_unstable();
    ensure!(resolved.is_sorted_by(|a, b| a < b), Shape, "the axes [{}] name an axis twice", list(axes));
    Ok(resolved)
}

pub(crate) fn over(given: Option<&[i64]>, keep: bool, rank: usize) -> Result<Over> {
    Ok(Over { axes: axes(given, rank)?, keep })
}

/// A transposition. Without a permutation it reverses the axes.
pub(crate) fn transpose(permutation: Option<&[i64]>, rank: usize) -> Result<Op> {
    Ok(Op::Transpose(match permutation {
        Some(permutation) => permutation.iter().map(|&given| axis(given, rank)).collect::<Result<_>>()?,
        None => (0..rank).rev().collect(),
    }))
}

/// A shape of lengths that must not be negative.
pub(crate) fn shape(lens: &[i64]) -> Result<Shape> {
    lens.iter().map(|&len| usize::try_from(len).map_err(|_| error!(Shape, "the length {len} is negative"))).collect()
}

/// A reshape in which one length may be `-1`, for whatever is left.
pub(crate) fn reshape(lens: &[i64], from: &Shape) -> Result<Op> {
    let Some(open) = lens.iter().position(|&len| len == -1) else { return Ok(Op::Reshape(shape(lens)?)) };
    let others = [&lens[..open], &lens[open + 1..]].concat();
    ensure!(!others.contains(&-1), Shape, "only one length may be -1, but the shape is [{}]", list(lens));
    let others = shape(&others)?;
    let (size, group) = (from.size(), others.size());
    ensure!(group > 0, Shape, "-1 is ambiguous beside a length of 0 in [{}]", list(lens));
    if size % group != 0 {
        let error = error!(Shape, "{from} has {}, which [{}] does not divide", count(size, "element"), list(lens));
        return Err(error.miscounted(size, group));
    }
    Ok(Op::Reshape(others.insert(open, size / group)))
}

pub(crate) fn expand_dims(given: i64, from: &Shape) -> Result<Op> {
    Ok(Op::Reshape(from.insert(axis(given, from.rank() + 1)?, 1)))
}

/// Drops the given axes, which must have length 1; or all such axes.
pub(crate) fn squeeze(given: Option<&[i64]>, from: &Shape) -> Result<Op> {
    if given.is_none() {
        return Ok(Op::Reshape(from.squeezed()));
    }
    let over = over(given, false, from.rank())?;
    if let Some(&axis) = over.axes.iter().find(|&&axis| from[axis] != 1) {
        bail!(Shape, "axis {axis} of {from} has length {}, not 1", from[axis]);
    }
    Ok(Op::Reshape(over.result_shape(from)))
}

/// What the user asks of one axis, with Python's meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    At(i64),
    Range { start: Option<i64>, stop: Option<i64>, step: i64 },
}

impl Pick {
    pub const ALL: Self = Self::Range { start: None, stop: None, step: 1 };
}

/// A slice of the leading axes. A range is clamped to its axis; a single position must exist.
pub(crate) fn slice(subscripts: &[Pick], from: &Shape) -> Result<Op> {
    cuts(subscripts, from).map(Op::Slice)
}

pub(crate) fn cuts(subscripts: &[Pick], from: &Shape) -> Result<Vec<Cut>> {
    let given = subscripts.len();
    ensure!(given <= from.rank(), Shape, "shape {from} has too few axes for {}", count(given, "subscript"));
    let subscripts = subscripts.iter().chain(std::iter::repeat(&Pick::ALL));
    let cuts = from.iter().zip(subscripts).enumerate().map(|(axis, (&len, &subscript))| match subscript {
        Pick::At(index) => position(index, len)
            .map(Cut::At)
            .ok_or_else(|| error!(Shape, "index {index} is out of range for axis {axis} of {from}")),
        Pick::Range { step: 0, .. } => Err(error!(Argument, "the step along axis {axis} is 0")),
        Pick::Range { start, stop, step } => Ok(range(start, stop, step, len as i64)),
    });
    cuts.collect()
}

fn range(start: Option<i64>, stop: Option<i64>, step: i64, len: i64) -> Cut {
    let (first, end) = if step > 0 { (0, len) } else { (len - 1, -1) };
    let clamp = |index: i64| (if index < 0 { index + len } else { index }).clamp(first.min(end), first.max(end));
    let (start, stop) = (start.map_or(first, clamp), stop.map_or(end, clamp));
    let distance = ((stop - start) * step.signum()).max(0).unsigned_abs();
    Cut::strided(start as usize, distance.div_ceil(step.unsigned_abs()) as usize, step as isize)
}

/// `base^exponent` for a literal exponent: integers have only whole powers.
pub(crate) fn integer_power(exponent: Scalar) -> Result<Op> {
    exponent.as_i32().map(Op::Powi).ok_or_else(|| error!(DType, "the power {exponent} needs a float; cast first"))
}

/// Whether `op` must convert tensors of `dtype` to floats when it meets a float literal, as NumPy does. Elsewhere a whole
/// literal gives NumPy's value in the tensors' own dtype; but a quotient would be rounded, and bytes wrap around at 256.
pub(crate) fn needs_floats(op: &Op, dtype: DType) -> bool {
    match op {
        Op::Binary(Binary::Div) => dtype.is_integer(),
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Pow) => dtype == DType::U8,
        _ => false,
    }
}

/// The numbers from `start` up to but not including `stop`, `step` apart. All three have one dtype.
pub(crate) fn arange(start: Scalar, stop: Scalar, step: Scalar) -> Result<Op> {
    ensure!(!step.is(0.0), Argument, "the step is 0");
    let len = if start.dtype().is_float() {
        // The count is rounded in the bounds' own precision, as NumPy's is. A wider one would see their rounding errors.
        let len = match (start, stop, step) {
            (Scalar::F32(start), Scalar::F32(stop), Scalar::F32(step)) => ((stop - start) / step).ceil().into(),
            _ => ((stop.to::<f64>() - start.to::<f64>()) / step.to::<f64>()).ceil(),
        };
        ensure!(len.is_finite(), Argument, "the range from {start} to {stop} by {step} has no end");
        len as usize
    } else {
        let [start, stop, step] = [start, stop, step].map(|bound| i128::from(bound.to::<i64>()));
        let distance = ((stop - start) * step.signum()).max(0).unsigned_abs();
        distance.div_ceil(step.unsigned_abs()).try_into().unwrap_or(usize::MAX)
    };
    Ok(Op::Arange { start, step, len })
}
