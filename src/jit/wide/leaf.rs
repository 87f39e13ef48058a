//! The leaf function around the blocks: its frame, its loops and its tail. It follows the System V convention on every system.

use iced_x86::Code::*;
use iced_x86::Register::{self, *};

use super::assembler::{Assembler, INDEX, LIMIT, POINTERS, SCRATCH};
use super::block::{Block, Place};
use super::isa::Isa;
use super::registers::{Step, allocate};
use super::select::{Blocks, LANES_LEFT, LENGTH};
use crate::jit::inner_loop::{InnerLoop, Leaf};

const PAGE: usize = 4096;
/// A thread's stack may be small, and a body that spills this much gains little from wider registers.
const MAX_FRAME: usize = 16 * PAGE;
const CALLEE_SAVED: [Register; 5] = [RBX, R12, R13, R14, R15];

pub(super) fn assemble(blocks: Blocks, inner: &InnerLoop<'_>, isa: Isa, is_listed: bool) -> Option<Leaf> {
    let mut slots = blocks.slots;
    let mut allocated = |block: &Block| {
        let (steps, needed) = allocate(block, blocks.registers, blocks.slots);
        slots = slots.max(needed);
        steps
    };
    let [prologue, start, trip, fold, epilogue] =
        [&blocks.prologue, &blocks.start, &blocks.trip, &blocks.fold, &blocks.epilogue].map(&mut allocated);
    let [double_trip, tail] = [&blocks.double_trip, &blocks.tail].map(|block| block.as_ref().map(&mut allocated));
    let frame = Some(slots * blocks.widest.bytes()).filter(|&bytes| bytes <= MAX_FRAME)?;

    let mut a = Assembler::new(&blocks.constants, &blocks.streams, blocks.widest, isa, inner.lanes);
    let pointers = || POINTERS.into_iter().zip(&blocks.streams);
    let saved: Vec<_> = pointers().map(|(register, _)| register).filter(|it| CALLEE_SAVED.contains(it)).collect();
    saved.iter().chain(&[RBP]).for_each(|&register| a.emit(Push_r64, &[register.into()]));
    a.emit(Mov_r64_rm64, &[RBP.into(), RSP.into()]);
    a.emit(And_rm64_imm32, &[RSP.into(), (-(blocks.widest as i32)).into()]);
    // A large frame must touch the stack's guard page, not skip it.
    for offset in (0..frame).step_by(PAGE / 2) {
        a.emit(Sub_rm64_imm32, &[RSP.into(), ((frame - offset).min(PAGE / 2) as i32).into()]);
        a.store(Place::Frame(0), RBP);
    }
    pointers().for_each(|(register, stream)| a.load(register, Place::Argument(stream.argument)));
    a.steps(&prologue, false);
    if inner.lanes == 1 {
        a.steps(&trip, false);
    } else {
        loops(&mut a, inner, [&start, &trip, &fold], [double_trip.as_deref(), tail.as_deref()]);
    }
    a.steps(&epilogue, false);
    // Code that uses only the lower halves of the registers would otherwise have to preserve the upper ones.
    a.emit(VEX_Vzeroupper, &[]);
    a.emit(Mov_r64_rm64, &[RSP.into(), RBP.into()]);
    [RBP].iter().chain(saved.iter().rev()).for_each(|&register| a.emit(Pop_r64, &[register.into()]));
    a.emit(Retnq, &[]);

    let (bytes, listing) = a.finish(is_listed);
    Some(Leaf { bytes, arguments: blocks.arguments, listing })
}

/// The whole trips, in chunks if the sums need those, and then the tail.
fn loops(
    a: &mut Assembler<'_>,
    inner: &InnerLoop<'_>,
    [start, trip, fold]: [&[Step]; 3],
    [double_trip, tail]: [Option<&[Step]>; 2],
) {
    a.emit(Xor_r64_rm64, &[INDEX.into(), INDEX.into()]);

    let lanes = inner.lanes as i32;
    let chunk = a.position();
    a.load(LIMIT, Place::Argument(LENGTH));
    a.emit(And_rm64_imm32, &[LIMIT.into(), (-lanes).into()]);
    a.emit(Cmp_r64_rm64, &[INDEX.into(), LIMIT.into()]);
    let to_tail = a.jump_forward(Jge_rel32_64);
    if let Some(len) = inner.chunk() {
        a.emit(Mov_r64_rm64, &[SCRATCH.into(), INDEX.into()]);
        a.emit(Add_rm64_imm32, &[SCRATCH.into(), (len as i32).into()]);
        a.emit(Cmp_r64_rm64, &[SCRATCH.into(), LIMIT.into()]);
        a.emit(Cmovl_r64_rm64, &[LIMIT.into(), SCRATCH.into()]);
    }
    a.steps(start, false);
    if let Some(double_trip) = double_trip {
        // The limit is one trip short while two have to fit.
        a.emit(Add_rm64_imm8, &[LIMIT.into(), (-lanes).into()]);
        repeat(a, double_trip, 2 * lanes, true);
        a.emit(Add_rm64_imm8, &[LIMIT.into(), lanes.into()]);
    }
    repeat(a, trip, lanes, double_trip.is_some());
    a.steps(fold, false);
    inner.chunk().into_iter().for_each(|_| a.jump(Jmp_rel32_64, chunk));
    a.land(to_tail);

    if let Some(tail) = tail {
        a.load(LIMIT, Place::Argument(LENGTH));
        a.emit(Sub_r64_rm64, &[LIMIT.into(), INDEX.into()]);
        let to_end = a.jump_forward(Jle_rel32_64);
        a.store(Place::Frame(LANES_LEFT), LIMIT);
        a.steps(tail, true);
        a.land(to_end);
    }
}

/// Runs `trip` while the index is below the limit; and at least once, unless it `may_skip`.
fn repeat(a: &mut Assembler<'_>, trip: &[Step], lanes: i32, may_skip: bool) {
    let (to_test, head) = (may_skip.then(|| a.jump_forward(Jmp_rel32_64)), a.position());
    a.steps(trip, false);
    a.emit(Add_rm64_imm8, &[INDEX.into(), lanes.into()]);
    to_test.into_iter().for_each(|jump| a.land(jump));
    a.emit(Cmp_r64_rm64, &[INDEX.into(), LIMIT.into()]);
    a.jump(Jl_rel32_64, head);
}
