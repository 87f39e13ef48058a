//! Rows: the axis that the sweeps of one kernel share, and how their buffers lie along it.

use std::ops::RangeInclusive;

use super::sweep::Sweep;
use crate::kernel::{Address, Affine, Loop, Var};

/// Neighbouring axes of a sweep that run on, taken as its rows.
#[derive(Clone)]
pub(super) struct Rows {
    pub axes: RangeInclusive<usize>,
    pub len: usize,
}

/// An address as `(outer*rows + row)*stride + inner`, with `inner` below `stride`: so it stays within its own row.
pub(super) struct Aligned {
    pub stride: usize,
    pub outer: Affine,
    pub inner: Affine,
}

impl Rows {
    /// Every choice, from the outermost, and of those the longest first.
    pub fn of(sweep: &Sweep) -> Vec<Self> {
        let from = |first: usize| {
            let end = (first + 1..sweep.axes.len()).find(|&next| !sweep.runs_on(next - 1)).unwrap_or(sweep.axes.len());
            let len = move |last: usize| sweep.axes[first..=last].iter().map(|axis| axis.extent.max).product();
            (first..end).rev().map(move |last| Self { axes: first..=last, len: len(last) })
        };
        (0..sweep.axes.len()).flat_map(from).collect()
    }

    pub fn var(&self, sweep: &Sweep) -> Var {
        sweep.axes[*self.axes.end()].var
    }

    /// How far `address` moves from one row to the next.
    pub fn stride(&self, sweep: &Sweep, address: &Address) -> i64 {
        address.offset.coefficient(self.var(sweep))
    }

    /// The sweep's other axes.
    pub fn others<'s>(&self, sweep: &'s Sweep) -> impl Iterator<Item = &'s Loop> {
        sweep.axes[..*self.axes.start()].iter().chain(&sweep.axes[self.axes.end() + 1..])
    }

    /// How many elements `address` touches for one row.
    pub fn width(&self, sweep: &Sweep, address: &Address) -> usize {
        self.others(sweep)
            .filter(|axis| address.offset.coefficient(axis.var) != 0)
            .map(|axis| axis.extent.max)
            .product()
    }

    pub fn align(&self, sweep: &Sweep, address: &Address) -> Option<Aligned> {
        let stride = Some(self.stride(sweep, address)).filter(|&stride| stride > 0 && address.indirect.is_none())?;
        let (slab, constant) = (stride * self.len as i64, address.offset.constant);
        let [mut outer, mut inner] =
            [constant / slab, constant % slab].map(|constant| Affine::constant(constant as usize));
        let (mut least, mut greatest) = (inner.constant, inner.constant);
        for axis in self.others(sweep) {
            let step = address.offset.coefficient(axis.var);
            if step % slab == 0 {
                outer = outer + Affine::from(axis.var) * (step / slab);
            } else {
                inner = inner + Affine::from(axis.var) * step;
                *(if step < 0 { &mut least } else { &mut greatest }) += step * (axis.extent.max as i64 - 1);
            }
        }
        (least >= 0 && greatest < stride).then_some(Aligned { stride: stride as usize, outer, inner })
    }
}
