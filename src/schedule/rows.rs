//! Rows: the axis that the sweeps of a band share, and how their buffers lie along it.
//!
//! It takes a sweep, and gives the choices of its rows. A sweep of `x[i, j, k]*w[k]` over `[8, 100, 64]` may have 800
//! rows of 64 elements, or 8 of 6,400, or 100, or 64. For a choice, it says whether an address stays within its own
//! row, which is what lets one sweep read a block of another's results.

use std::ops::RangeInclusive;

use super::buffers::Buffers;
use super::sweep::Sweep;
use crate::kernel::{Address, Affine, Loop, Var};

/// Neighbouring axes of a sweep that can be collapsed into one, whose positions are the rows.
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
    /// Every choice of rows: those that start at an outer axis first, and among them those of more axes first.
    pub fn of(sweep: &Sweep) -> Vec<Self> {
        let from = |first: usize| {
            let end =
                (first + 1..sweep.axes.len()).find(|&next| !sweep.can_collapse(next - 1)).unwrap_or(sweep.axes.len());
            let len = move |last: usize| sweep.axes[first..=last].iter().map(|axis| axis.extent.max).product();
            (first..end).rev().map(move |last| Self { axes: first..=last, len: len(last) })
        };
        (0..sweep.axes.len()).flat_map(from).collect()
    }

    /// The loop variable that counts rows once the axes are collapsed.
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
    pub fn width(&self, sweep: &Sweep, address: &Address, buffers: &Buffers) -> usize {
        let moving = self.others(sweep).filter(|axis| address.offset.coefficient(axis.var) != 0);
        // Windows that overlap come to the same elements again.
        let most =
            buffers.ty(address.buffer).shape.size() / if self.stride(sweep, address) == 0 { 1 } else { self.len };
        moving.map(|axis| axis.extent.max).fold(1, usize::saturating_mul).min(most.max(1))
    }

    /// Splits an address into its row and the rest, if it stays within its own row.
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
