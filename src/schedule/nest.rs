//! Writes the loop nest of one sweep: its vector axis, its tiles and its accumulators.
//!
//! It takes a sweep, and gives statements. Each reduction gets the cheapest place to accumulate that is right:
//!
//! ```text
//! along the vector axis only   a register:             simd j: s[i] = reduce add(x[i, j])
//! along other axes             cells that are zeroed:  simd j: s[j] = 0;  for i: simd j: s[j] add= x[i, j]
//! across the rows of a band    partial sums of each task, which the kernel's `Frame` zeroes and combines
//! ```

use super::buffers::Buffers;
use super::frame::{Frame, Reduction};
use super::sweep::{Sweep, Sweeps, dense, nested};
use super::{jam, tiles};
use crate::data::DType;
use crate::ir::Binary;
use crate::kernel::{Address, Inst, Loop, NARROW_TERMS, Stmt, Var};
use crate::target::Target;

pub(super) fn nest(mut sweep: Sweep, frame: &mut Frame, buffers: &mut Buffers, target: &Target) -> Vec<Stmt> {
    sweep.collapse_all();
    if sweep.is_product {
        return tiles::nest(sweep, frame, buffers, target);
    }
    if let Some(position) = sweep.vector_axis(|_| false, target) {
        sweep.axes[position..].rotate_left(1);
    }
    let (before, after) = add_accumulators(&mut sweep, frame, buffers, target);
    before.into_stmts().chain(loops(sweep, frame.blocks, buffers, target)).chain(after.into_stmts()).collect()
}

/// Gives each reduction somewhere to accumulate. Returns what goes before and after the sweep.
fn add_accumulators(sweep: &mut Sweep, frame: &mut Frame, buffers: &mut Buffers, target: &Target) -> (Sweeps, Sweeps) {
    let (mut before, mut after) = (Sweeps::default(), Sweeps::default());
    for position in 0..sweep.insts.len() {
        let Inst::Accumulate(combine, result, value) = sweep.insts[position].clone() else { continue };
        if result.indirect.is_some() {
            sweep.insts[position] = Inst::Accumulate(combine, frame.table(result, false, buffers, target), value);
            continue;
        }
        let (dtype, kept, terms) = (buffers.ty(result.buffer).dtype, sweep.axes_of(&result), sweep.visits(&result));
        let lanes = sweep.axes.last().expect("an axis is reduced");
        let crosses_rows = frame.is_common(&result, buffers);
        let is_along_lanes = kept.len() + 1 == sweep.axes.len() && kept.last() != Some(lanes);
        if !crosses_rows && is_along_lanes && terms <= target.tile {
            sweep.insts[position] = Inst::Reduce(combine, result, value);
            continue;
        }
        let is_contiguous = matches!(result.offset.coefficient(lanes.var), 0 | 1);
        let reduction = Reduction { combine, result, dtype, kept };
        let wide = if combine == Binary::Add { dtype.for_sums() } else { dtype };
        let cell = if crosses_rows {
            frame.accumulator(&reduction, wide, buffers, target)
        } else {
            let wide = if terms <= NARROW_TERMS { dtype } else { wide };
            let (len, position) = dense(&reduction.kept);
            let is_in_place = wide == dtype && is_contiguous;
            let cell = if is_in_place {
                reduction.result.clone()
            } else {
                Address::new(buffers.add_local(wide, len), position)
            };
            before.add(&reduction.kept, reduction.start(wide, &cell));
            if !is_in_place {
                after.add(&reduction.kept, reduction.store(wide, cell.clone()));
            }
            cell
        };
        sweep.insts[position] = Inst::Accumulate(combine, cell, value);
    }
    (before, after)
}

/// Puts the loops around a sweep's code. From the outside in, they run over the tiles of the vector axis, the other
/// axes, and the vector axis within a tile.
///
/// An `f32` sum of columns has an `f64` accumulator, and widening each term would be slow. So the axis that it runs
/// down goes next to the vector axis, in *chunks* of [`NARROW_TERMS`] rows. A chunk is summed in `f32`, and only its
/// total is widened.
fn loops(mut sweep: Sweep, blocks: usize, buffers: &mut Buffers, target: &Target) -> Vec<Stmt> {
    let Some(last) = sweep.axes.len().checked_sub(1) else { return vec![sweep.into_stmt()] };
    let elements = sweep.size().saturating_mul(blocks);
    let tiles = sweep.split(last, target.tile, Var::TILE);
    let lanes = sweep.axes.pop().expect("there is an axis");
    let is_widened = |inst: &Inst, inner: &Loop, insts: &[Inst], buffers: &Buffers| match inst {
        Inst::Accumulate(_, cell, value) => {
            let is_wider = insts[value.index()].dtype() != Some(buffers.ty(cell.buffer).dtype);
            let is_column = cell.offset.coefficient(lanes.var) != 0 && cell.offset.coefficient(inner.var) == 0;
            is_wider && is_column && inner.extent.max >= target.min_chunk_rows
        }
        _ => false,
    };
    let has_widened = |axis: &Loop| sweep.insts.iter().any(|inst| is_widened(inst, axis, &sweep.insts, buffers));
    let widening = sweep.axes.iter().rposition(has_widened);
    if let Some(position) = widening {
        sweep.axes[position..].rotate_left(1);
    }
    let chunks = widening.and_then(|_| sweep.split(last - 1, NARROW_TERMS, Var::CHUNK));

    let (inner, mut insts) = (sweep.axes.pop(), sweep.insts);
    let (mut before, mut after) = (Sweeps::default(), Sweeps::default());
    for position in 0..insts.len() {
        if let Inst::Accumulate(combine, cell, value) = insts[position].clone()
            && inner.as_ref().is_some_and(|inner| is_widened(&insts[position], inner, &insts, buffers))
        {
            let partial = Address::new(buffers.add_local(DType::F32, lanes.extent.max), lanes.var.into());
            let reduction = Reduction { combine, result: cell.clone(), dtype: DType::F32, kept: vec![lanes.clone()] };
            before.add(&reduction.kept, reduction.start(DType::F32, &partial));
            after.add(&reduction.kept, reduction.fold(DType::F32, partial.clone(), cell));
            insts[position] = Inst::Accumulate(combine, partial, value);
        }
    }
    let stmts = match inner {
        Some(inner) if let Some(jammed) = jam::jam(&inner, &lanes, &insts, elements, buffers, target) => vec![jammed],
        inner => vec![Sweep::new(inner.into_iter().chain([lanes]).collect(), insts).into_stmt()],
    };
    let stmts = before.into_stmts().chain(stmts).chain(after.into_stmts()).collect();
    nested(tiles.into_iter().chain(sweep.axes).chain(chunks), stmts)
}
