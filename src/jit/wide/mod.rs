//! Innermost loops in AVX2 or AVX-512, since Cranelift's vectors stop at 128 bits.
//!
//! It takes an [`InnerLoop`] and gives the bytes of a leaf function that runs it, or declines. Cranelift's code computes what
//! does not vary along the loop, puts that into an array of [`Argument`]s, and calls the leaf. For `y[i] = a*x[i]` in `f32`, one trip in AVX2 is:
//!
//! ```text
//! vmovups ymm0, [rsp]               ; a, in every lane
//! vmulps  ymm1, ymm0, [rsi+rcx*4]
//! vmulps  ymm0, ymm0, [rsi+rcx*4+32]
//! vmovups [r8+rcx*4], ymm1
//! vmovups [r8+rcx*4+32], ymm0
//! ```
//!
//! Long straight-line code is compiled in the same way, for the sake of the register allocator: it is a loop of one lane, whose
//! values fill their registers with copies.
//!
//! 1. [`select`] turns the loop's body into [`blocks`](block) of straight-line code on whole registers, through a [`writer`].
//!    [`arithmetic`], [`shuffles`] and [`access`] choose their [`opcodes`], for an instruction set ([`isa`]).
//! 2. [`registers`] allocates registers for each block. It knows no encoding.
//! 3. [`leaf`] puts the loops around the blocks, and [`assembler`] encodes them, from a table of [`mnemonics`].
//!
//! The tiles of a matrix [`product`] need neither selection nor allocation, and go straight to the assembler.

mod access;
mod arithmetic;
mod assembler;
mod block;
mod isa;
mod leaf;
mod mnemonics;
mod opcodes;
pub(super) mod product;
mod registers;
mod select;
mod shuffles;
mod writer;

pub(super) use self::assembler::ALIGNMENT;
pub(super) use self::isa::Isa;
use super::inner_loop::{Argument, InnerLoop, Leaf};
use crate::kernel::{Inst, Program};

/// Calling a leaf and broadcasting its arguments takes about as long as Cranelift's code takes for this many ops on one element.
const MIN_WORK: usize = 128;

/// Whether straight-line code is worth trying. An inlined function takes some forty instructions, so code that is mostly functions
/// is quicker to compile, and no slower to run, with calls.
pub(super) fn suits_straight_line(insts: &[Inst]) -> bool {
    const INSTRUCTIONS_FOR_A_CALL: usize = 20;
    insts.len() >= MIN_WORK.max(INSTRUCTIONS_FOR_A_CALL * insts.iter().filter(|inst| inst.is_call()).count())
}

/// `None` for a loop that is too short, that is mostly scattered loads and stores, or that has an op without a vector form.
pub(super) fn compile(inner: &InnerLoop<'_>, program: &Program, best: Isa, is_listed: bool) -> Option<Leaf> {
    let work = inner.extent.max.saturating_mul(inner.varying().count());
    let suits = match inner.lanes {
        // A routine would be called for each copy of the one lane.
        1 => !inner.insts.iter().any(Inst::is_call),
        lanes => lanes >= 8,
    };
    let compile = |isa| leaf::assemble(select::blocks(inner, program, isa)?, inner, isa, is_listed);
    (suits && work >= MIN_WORK).then(|| compile(best).or_else(|| (best != Isa::Avx2).then(|| compile(Isa::Avx2))?))?
}
