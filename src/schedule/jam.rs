//! Unroll-and-jam: several rows in each trip of a short vector loop.
//!
//! It takes a loop over rows around a vector loop, and gives the two with the rows unrolled into the body. What the
//! rows share is loaded once, and they are added in registers before they reach an accumulator in memory:
//!
//! ```text
//! before   for i:      simd j: s[j] add= x[i, j]
//! after    for i by 4: simd j: s[j] add= (x[i, j] + x[i+1, j]) + (x[i+2, j] + x[i+3, j])
//! ```

use smallvec::smallvec;

use super::buffers::Buffers;
use crate::kernel::{Inst, Loop, Operation, Reg, Stmt};
use crate::target::Target;

/// The jammed nest, with a remainder loop if one is needed; or `None` if jamming does not pay. The code runs for so many
/// `elements` in a call.
pub(super) fn jam(
    rows: &Loop,
    lanes: &Loop,
    insts: &[Inst],
    elements: usize,
    buffers: &Buffers,
    target: &Target,
) -> Option<Stmt> {
    if !pays(rows, lanes, insts, elements, buffers, target) {
        return None;
    }
    let count = target.jam_rows;
    let jammed = vec![Stmt::Lanes(Some(lanes.clone()), unrolled(rows, count, insts, buffers))];
    let over = Loop { step: count, ..rows.clone() };
    Some(if rows.extent.granule.is_multiple_of(count) {
        Stmt::Loop(over, jammed)
    } else {
        let remainder = vec![Stmt::Lanes(Some(lanes.clone()), insts.to_vec())];
        Stmt::Jammed { over, unrolled: jammed, remainder }
    })
}

/// Whether an instruction's address or index changes along a loop.
fn moves(inst: &Inst, along: &Loop) -> bool {
    inst.affine().is_some_and(|it| it.coefficient(along.var) != 0)
}

fn pays(rows: &Loop, lanes: &Loop, insts: &[Inst], elements: usize, buffers: &Buffers, target: &Target) -> bool {
    let is_shared_by_rows = |inst: &Inst| inst.address().is_some() && moves(inst, lanes) && !moves(inst, rows);
    let is_short = lanes.extent.max <= target.max_short_loop
        && insts.len() <= target.max_short_jam_instructions
        && elements >= target.min_short_jam_elements;
    let may_be_jammed = |inst: &Inst| match inst {
        _ if inst.is_call() && !is_short || inst.address().is_some_and(|address| address.indirect.is_some()) => false,
        // More additions before an `f32` sum is widened would cost it digits.
        Inst::Accumulate(_, cell, value) => {
            moves(inst, rows) || insts[value.index()].dtype() == Some(buffers.ty(cell.buffer).dtype)
        }
        _ => true,
    };
    let is_large = rows.extent.max >= target.jam_rows && rows.extent.max * lanes.extent.max >= target.min_jam_elements;
    // A load that is hoisted out of the vector loop holds a register for each row.
    let row_invariants =
        insts.iter().filter(|inst| matches!(inst, Inst::Load(..)) && moves(inst, rows) && !moves(inst, lanes));
    let fits = is_short || insts.len() <= target.max_jam_instructions && row_invariants.count() <= 1;
    is_large && fits && insts.iter().any(is_shared_by_rows) && insts.iter().all(may_be_jammed)
}

/// The code for `count` rows, without common subexpressions.
fn unrolled(rows: &Loop, count: usize, insts: &[Inst], buffers: &Buffers) -> Vec<Inst> {
    let mut jammed = Vec::<Inst>::new();
    let mut push = |inst: Inst| {
        let position = jammed.iter().position(|other| *other == inst && inst.dtype().is_some()).unwrap_or(jammed.len());
        jammed.extend((position == jammed.len()).then_some(inst));
        Reg(position as u32)
    };
    // For each original instruction, its register in each row.
    let mut copies = Vec::<Vec<Reg>>::new();
    for inst in insts {
        let copied = match inst {
            Inst::Accumulate(combine, cell, value) if !moves(inst, rows) => {
                let (dtype, mut terms) = (buffers.ty(cell.buffer).dtype, copies[value.index()].clone());
                while terms.len() > 1 {
                    let mut pair = |x, y| push(Inst::Apply(dtype, Operation::Binary(*combine), smallvec![x, y]));
                    terms = terms.chunks(2).filter_map(|two| two.iter().copied().reduce(&mut pair)).collect();
                }
                vec![push(Inst::Accumulate(*combine, cell.clone(), terms[0])); count]
            }
            _ => {
                let in_row = |row: usize| {
                    let mut copy = inst.clone().map_operands(|reg| copies[reg.index()][row]);
                    copy.affine_mut().into_iter().for_each(|it| it.constant += it.coefficient(rows.var) * row as i64);
                    push(copy)
                };
                (0..count).map(in_row).collect()
            }
        };
        copies.push(copied);
    }
    jammed
}
