//! Windows that slide along the spatial axes of a tensor `[examples, spatial.., channels]`, and pooling over them.

use super::{Cut, Expr, Op, Over, Padding, Reduction};
use crate::data::{Scalar, Shape};
use crate::error::{Result, bail, count, ensure, error};

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sliding {
    /// Of the axis, without its padding.
    pub len: usize,
    /// The elements in a window.
    pub taps: usize,
    pub stride: usize,
    /// The distance from one tap to the next.
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl Sliding {
    /// Along an axis that is only there to make up a number.
    pub const UNIT: Self = Self { len: 1, taps: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// The positions from a window's first tap to its last.
    pub fn extent(self) -> usize {
        (self.taps - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    pub fn padding(self) -> Padding {
        Padding { before: self.before, after: self.after, between: 0 }
    }

    pub fn windows(self) -> usize {
        (self.padding().padded(self.len) - self.extent()) / self.stride + 1
    }

    /// The positions from the first window's first tap to the last one's last.
    pub fn reach(self) -> usize {
        (self.windows() - 1) * self.stride + self.extent()
    }

    /// Without the taps that are in the padding for every window of a pooling, so that the work is bounded by the tensor.
    pub fn trimmed(self) -> Self {
        let last_start = (self.windows() - 1) * self.stride;
        let before = self.before.min(last_start);
        let taps = (self.taps - (self.before - before)).min(before + self.len);
        Self { taps, before, after: (last_start + taps).saturating_sub(before + self.len), ..self }
    }

    /// With TensorFlow's `SAME` padding: a window for each stride, and the odd zero at the end.
    pub fn same(self) -> Self {
        let last = self.len.saturating_sub(1) / self.stride * self.stride;
        let total = last.saturating_add(self.extent()).saturating_sub(self.len);
        Self { before: total / 2, after: total - total / 2, ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Margins {
    #[default]
    Valid,
    Same,
    Explicit(Vec<Padding>),
}

/// Windows as users give them. A list has an item for each spatial axis, or one for all, or none for the default.
#[derive(Clone, Debug, Default)]
pub(crate) struct Windows {
    pub strides: Vec<i64>,
    pub dilations: Vec<i64>,
    pub margins: Margins,
}

impl Windows {
    /// Windows of so many `taps` along axes of these `lens`.
    pub fn along(&self, lens: &[usize], taps: &[usize]) -> Result<Vec<Sliding>> {
        let mut axes = self.unchecked(lens, taps)?;
        for (axis, sliding) in axes.iter_mut().enumerate() {
            *sliding = if let Margins::Same = self.margins { sliding.same() } else { *sliding };
            let (extent, padded) = (sliding.extent(), sliding.padding().padded(sliding.len));
            Shape::from([padded]).check()?;
            ensure!(
                extent <= padded,
                Shape,
                "a window spans {extent}, but spatial axis {axis} has {padded} with its padding"
            );
        }
        Ok(axes)
    }

    /// The usual lengths of axes that have so many `windows`: a stride for each under `Same`, and otherwise the least.
    pub fn lens_with(&self, windows: &[usize], taps: &[usize]) -> Result<Vec<usize>> {
        let len = |it: Sliding| match self.margins {
            Margins::Same => Ok(it.len.saturating_mul(it.stride)),
            _ => (it.len.saturating_sub(1).saturating_mul(it.stride).saturating_add(it.extent()))
                .checked_sub(it.padding().padded(0))
                .ok_or_else(|| error!(Shape, "the padding is wider than the result")),
        };
        self.unchecked(windows, taps)?.into_iter().map(len).collect()
    }

    fn unchecked(&self, lens: &[usize], taps: &[usize]) -> Result<Vec<Sliding>> {
        let rank = lens.len();
        ensure!(taps.len() == rank, Shape, "the tensor has {}, but the window {}", spatial_axes(rank), taps.len());
        ensure!(!taps.contains(&0), Shape, "a window of {} is empty", Shape::from(taps));
        let (strides, dilations) =
            (positive("strides", &self.strides, rank)?, positive("dilations", &self.dilations, rank)?);
        let explicit = if let Margins::Explicit(padding) = &self.margins { &padding[..] } else { &[] };
        let padding = for_each_axis("padding", explicit, Padding::default(), rank)?;
        ensure!(padding.iter().all(|pad| pad.between == 0), Argument, "the padding is `[before, after]` for each axis");
        let sliding = |axis: usize| {
            let Padding { before, after, .. } = padding[axis];
            Sliding {
                len: lens[axis],
                taps: taps[axis],
                stride: strides[axis],
                dilation: dilations[axis],
                before,
                after,
            }
        };
        Ok((0..rank).map(sliding).collect())
    }

    /// Pooling of a tensor of this `shape`. Unless told, its windows lie side by side.
    pub fn pool(&self, reduction: Reduction, shape: &Shape, size: &[i64]) -> Result<Op> {
        let lens = spatial(shape)?;
        ensure!(!size.is_empty(), Argument, "needs the size of a window");
        let taps = positive("size", size, lens.len())?;
        let strides = if self.strides.is_empty() { size } else { &self.strides }.to_vec();
        let axes = Self { strides, ..self.clone() }.along(lens, &taps)?;
        let has_elements = |it: &Sliding| it.len > 0 && it.before.max(it.after) < it.taps;
        ensure!(axes.iter().all(has_elements), Shape, "a window would hold nothing but padding");
        Ok(Op::Pool(reduction, axes))
    }
}

/// The lengths of the spatial axes.
pub(crate) fn spatial(shape: &[usize]) -> Result<&[usize]> {
    match shape {
        [_, lens @ .., _] if (1..=3).contains(&lens.len()) => Ok(lens),
        _ => bail!(Shape, "needs examples, one to three spatial axes and channels, not {}", Shape::from(shape)),
    }
}

/// Whether a reshape gives the windows.
pub(crate) fn are_side_by_side(axes: &[Sliding]) -> bool {
    axes.iter().all(|it| it.stride == it.taps || it.windows() == 1)
}

/// Combines the elements of each window in row-major order, for an `x` that is [filled](Expr::filled).
///
/// A run of elements is made of two runs of half its length, and a window of one run for each bit of its size. So
/// overlapping windows share their work, and a window of n taps takes log n ops.
pub(crate) fn fold_windows<T: Copy>(
    x: T,
    axes: &[Sliding],
    slice: impl Fn(T, usize, Cut) -> T,
    combine: impl Fn(T, T) -> T,
) -> T {
    axes.iter().enumerate().rev().fold(x, |mut runs, (number, it)| {
        let (axis, mut parts) = (1 + number, Vec::new());
        for run in (0..=it.taps.ilog2()).map(|bit| 1 << bit) {
            if run > 1 {
                let half = |start| slice(runs, axis, Cut::span(start, it.reach() + 1 - run));
                runs = combine(half(0), half(run / 2));
            }
            if it.taps & run != 0 {
                let cut = Cut::strided(it.taps % run, it.windows(), it.stride as isize);
                parts.push(slice(runs, axis, cut));
            }
        }
        parts.into_iter().reduce(&combine).expect("a window has a tap")
    })
}

/// `[examples, lens.., channels]`
pub(super) fn image_shape(examples: usize, lens: impl IntoIterator<Item = usize>, channels: usize) -> Shape {
    [examples].into_iter().chain(lens).chain([channels]).collect()
}

fn spatial_axes(rank: usize) -> String {
    if rank == 1 { "1 spatial axis".to_owned() } else { format!("{rank} spatial axes") }
}

fn for_each_axis<T: Copy>(name: &str, given: &[T], default: T, rank: usize) -> Result<Vec<T>> {
    match *given {
        [] => Ok(vec![default; rank]),
        [only] => Ok(vec![only; rank]),
        _ if given.len() == rank => Ok(given.to_vec()),
        _ => bail!(Shape, "`{name}` has {}, for {}", count(given.len(), "item"), spatial_axes(rank)),
    }
}

fn positive(name: &str, given: &[i64], rank: usize) -> Result<Vec<usize>> {
    let checked = |number: i64| match i32::try_from(number) {
        Ok(1..) => Ok(number as usize),
        _ => bail!(Argument, "`{name}` must be from 1 to {}, not {number}", i32::MAX),
    };
    for_each_axis(name, given, 1, rank)?.into_iter().map(checked).collect()
}

impl Expr<'_> {
    /// Along each spatial axis, so many positions from a start. Those outside the tensor are zeros.
    pub(super) fn framed(self, frames: &[(isize, usize)]) -> Self {
        let shape = self.shape();
        let (mut cuts, mut padding): (Vec<_>, Vec<_>) =
            shape.iter().map(|&len| (Cut::span(0, len), Padding::default())).unzip();
        for (axis, &(start, len)) in (1..).zip(frames) {
            let [first, end] = [start, start + len as isize].map(|it| it.clamp(0, shape[axis] as isize) as usize);
            let before = start.min(0).unsigned_abs().min(len);
            cuts[axis] = Cut::span(if first < end { first } else { 0 }, end - first);
            padding[axis] = Padding { before, after: len - before - (end - first), between: 0 };
        }
        let is_whole = cuts.iter().zip(shape.iter()).all(|(&cut, &len)| cut == Cut::span(0, len));
        (if is_whole { self } else { self.apply(Op::Slice(cuts)) }).padded(padding)
    }

    pub fn padded(self, padding: Vec<Padding>) -> Self {
        if padding.iter().all(|pad| *pad == Padding::default()) { self } else { self.apply(Op::Pad(padding)) }
    }

    /// The part that the windows reach, with its padding.
    pub(super) fn reached(self, axes: &[Sliding]) -> Self {
        self.framed(&Vec::from_iter(axes.iter().map(|it| (-(it.before as isize), it.reach()))))
    }

    /// The part that the windows reach, with `filler` for its padding.
    pub fn filled(self, axes: &[Sliding], filler: Scalar) -> Self {
        let is_padded = axes.iter().any(|it| it.before > 0 || it.reach() > it.len);
        match is_padded && !filler.is(0.0) {
            true => {
                let is_inside = self.pixels(axes, Scalar::Bool(true)).reached(axes);
                is_inside.select(self.reached(axes), self.builder.literal(filler))
            }
            false => self.reached(axes),
        }
    }

    /// The definition of pooling. The padding counts toward neither a maximum nor a mean.
    pub(super) fn pooled(self, reduction: Reduction, axes: &[Sliding]) -> Self {
        let axes = &Vec::from_iter(axes.iter().map(|it| it.trimmed()));
        let reduced = |x: Self, op: Reduction| {
            let each_pair = op.of_pair(x.dtype()).expect("it is a sum or a maximum");
            let x = x.filled(axes, each_pair.identity(x.dtype()));
            if !are_side_by_side(axes) {
                return fold_windows(x, axes, Self::slice_axis, |a, b| a.builder.apply(Op::Binary(each_pair), &[a, b]));
            }
            let lens = axes.iter().flat_map(|it| [it.windows(), it.taps]);
            let taps = Over { axes: (1..=axes.len()).map(|number| 2 * number).collect(), keep: false };
            x.reshape(&image_shape(x.shape()[0], lens, x.shape()[x.rank() - 1])).reduce(op, &taps)
        };
        let sum = |x: Self| reduced(x, Reduction::Sum);
        match reduction {
            Reduction::Max => reduced(self, reduction),
            _ if axes.iter().all(|it| it.before + it.after == 0) => {
                sum(self) / axes.iter().map(|it| it.taps as f64).product::<f64>()
            }
            _ => sum(self) / sum(self.pixels(axes, Scalar::new(self.dtype(), 1))),
        }
    }

    /// One example of one channel, with this value everywhere.
    fn pixels(self, axes: &[Sliding], value: Scalar) -> Self {
        self.builder.fill(value, &image_shape(1, axes.iter().map(|it| it.len), 1))
    }
}
