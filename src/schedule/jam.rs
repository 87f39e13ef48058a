//! Several rows in one trip of a short vector loop. What they share is loaded once, and they are summed in registers before
//! they reach an accumulator in memory.

use smallvec::smallvec;

use super::buffers::Buffers;
use crate::kernel::{Inst, Loop, Operation, Reg, Stmt};
use crate::target::threshold;

const ROWS: usize = 4;
/// A longer body has no registers to spare, and a smaller nest is not worth its code.
const MAX_INSTRUCTIONS: usize = 12;
const MIN_ELEMENTS: usize = threshold(128, 8);

/// `lanes` inside `rows`, with [`ROWS`] of them at a time; if that saves anything.
pub(super) fn jam(rows: &Loop, lanes: &Loop, insts: &[Inst], buffers: &Buffers) -> Option<Stmt> {
    let moves = |inst: &Inst, along: &Loop| inst.affine().is_some_and(|it| it.coefficient(along.var) != 0);
    let saves = |inst: &Inst| inst.address().is_some() && moves(inst, lanes) && !moves(inst, rows);
    let is_plain = |inst: &Inst| match inst {
        _ if inst.is_call() || inst.address().is_some_and(|address| address.indirect.is_some()) => false,
        // More additions before an `f32` sum is widened would cost it digits.
        Inst::Accumulate(_, cell, value) => {
            moves(inst, rows) || insts[value.index()].dtype() == Some(buffers.ty(cell.buffer).dtype)
        }
        _ => true,
    };
    let is_large = rows.extent.max >= ROWS && rows.extent.max * lanes.extent.max >= MIN_ELEMENTS;
    // What is fixed along a row takes a register for each row.
    let of_rows =
        insts.iter().filter(|inst| matches!(inst, Inst::Load(..)) && moves(inst, rows) && !moves(inst, lanes));
    let fits = insts.len() <= MAX_INSTRUCTIONS && of_rows.count() <= 1;
    if !(is_large && fits && insts.iter().any(saves) && insts.iter().all(is_plain)) {
        return None;
    }

    let (mut several, mut copies) = (Vec::<Inst>::new(), Vec::<[Reg; ROWS]>::new());
    let mut push = |inst: Inst| {
        let position =
            several.iter().position(|other| *other == inst && inst.dtype().is_some()).unwrap_or(several.len());
        several.extend((position == several.len()).then_some(inst));
        Reg(position as u32)
    };
    for inst in insts {
        let copied = match inst {
            Inst::Accumulate(combine, cell, value) if !moves(inst, rows) => {
                let (dtype, [a, b, c, d]) = (buffers.ty(cell.buffer).dtype, copies[value.index()]);
                let mut pair = |x, y| push(Inst::Apply(dtype, Operation::Binary(*combine), smallvec![x, y]));
                let halves = [pair(a, b), pair(c, d)];
                let total = pair(halves[0], halves[1]);
                [push(Inst::Accumulate(*combine, cell.clone(), total)); ROWS]
            }
            _ => std::array::from_fn(|row| {
                let mut copy = inst.clone().map_operands(|reg| copies[reg.index()][row]);
                copy.affine_mut().into_iter().for_each(|it| it.constant += it.coefficient(rows.var) * row as i64);
                push(copy)
            }),
        };
        copies.push(copied);
    }
    let one = (!rows.extent.granule.is_multiple_of(ROWS)).then(|| Stmt::Lanes(Some(lanes.clone()), insts.to_vec()));
    let (rows, several) = (Loop { step: ROWS, ..rows.clone() }, vec![Stmt::Lanes(Some(lanes.clone()), several)]);
    Some(match one {
        Some(one) => Stmt::Jammed { over: rows, unrolled: several, remainder: vec![one] },
        None => Stmt::Loop(rows, several),
    })
}
