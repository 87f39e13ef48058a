//! A [`Product`] as a leaf that keeps a tile of sums in registers.
//!
//! For each term, a tile loads a few vectors of the right operand's row, and multiplies them by one element from each of
//! its rows of the left operand. In AVX-512 that is 10 loads for 24 multiply-adds:
//!
//! ```text
//! vmovups      zmm24, [rdx]            ; and three more
//! vbroadcastss zmm28, [rsi]            ; for each of six rows:
//! vfmadd231ps  zmm0, zmm28, zmm24      ;   and three more
//! ```
//!
//! The leaf's arguments are the three pointers, and then the length of each loop. Strides are part of the code.

use iced_x86::Code::*;
use iced_x86::Register::{self, *};

use super::assembler::{Assembler, MASK, Operand, SCRATCH, at, vector};
use super::block::Place;
use super::isa::{Isa, Width};
use super::mnemonics::{self as m, Mnemonic};
use crate::data::DType;
use crate::jit::inner_loop::Leaf;
use crate::kernel::{Extent, Loop, Product};

/// Those of the left operand, the right one and the result.
const POINTERS: [Register; 3] = [RSI, RDX, R8];
/// What is left of the current loop. Each loop saves that of the one around it.
const COUNT: Register = RCX;
/// More rows would not hide more latency, and their cache lines may all fall into one set.
const MAX_ROWS: usize = 12;

/// `None` if a stride is too long for an instruction.
pub(in crate::jit) fn compile(product: &Product, isa: Isa, is_listed: bool) -> Option<Leaf> {
    let is_near = |stride: i64| stride.checked_mul(MAX_ROWS as i64 + 1).is_some_and(|it| i32::try_from(it).is_ok());
    if !product.loops().flat_map(|over| product.strides(over)).all(is_near) {
        return Option::None;
    }
    let width = isa.width(product.columns.extent.max.next_power_of_two() * product.dtype.size());
    // The mask of the last columns is a vector that is read across these two.
    let mut a = Assembler::new(&[[0xff; 64], [0; 64]], &[], width, isa, 0);
    POINTERS.into_iter().enumerate().for_each(|(number, register)| a.load(register, Place::Argument(number)));
    let mut tiler = Tiler { a, product, isa, width };
    tiler.columns();
    tiler.a.emit(VEX_Vzeroupper, &[]);
    tiler.a.emit(Retnq, &[]);
    let (bytes, listing) = tiler.a.finish(is_listed);
    Some(Leaf { bytes, arguments: Vec::new(), listing })
}

/// The columns of a tile.
#[derive(Clone, Copy)]
struct Strip {
    vectors: usize,
    /// Whether the last vector may be partial.
    is_masked: bool,
}

/// The registers are a tile's sums, its vectors of the right operand, an element of the left one, and the last for a mask.
struct Tiler<'k> {
    a: Assembler<'k>,
    product: &'k Product,
    isa: Isa,
    width: Width,
}

impl Tiler<'_> {
    fn columns(&mut self) {
        let (columns, lanes) = (&self.product.columns, self.width.bytes() / self.product.dtype.size());
        let (Extent { max, granule, .. }, most) = (columns.extent.clone(), usize::from(self.isa.registers()) / 8);
        self.load_count(columns);
        if max >= most * lanes {
            self.repeat(columns, most * lanes, most * lanes, |it| it.rows(Strip { vectors: most, is_masked: false }));
        }
        let is_masked = !granule.is_multiple_of(lanes);
        let may_be_left = |vectors: &usize| match columns.extent.is_fixed() {
            true => (max % (most * lanes)).div_ceil(lanes) == *vectors,
            false => *vectors <= max.div_ceil(lanes) && (is_masked || *vectors < most),
        };
        for vectors in (1..=most).rev().filter(may_be_left) {
            self.repeat(columns, vectors * lanes, (vectors - 1) * lanes + 1, |it| {
                if is_masked {
                    it.load_mask(vectors);
                }
                it.rows(Strip { vectors, is_masked });
            });
        }
    }

    /// The mask of the last of so many vectors, for the columns that are left.
    fn load_mask(&mut self, vectors: usize) {
        let (zeros, mask) = (self.a.operand(Place::Constant(1), self.width), self.mask());
        self.a.emit(Lea_r64_m, &[R9.into(), zeros]);
        self.a.emit(Imul_r64_rm64_imm32, &[SCRATCH.into(), COUNT.into(), (self.product.dtype.size() as i32).into()]);
        self.a.emit(Sub_r64_rm64, &[R9.into(), SCRATCH.into()]);
        self.emit(m::MOVUPS_LOAD, &[mask, at(R9, (vectors - 1) * self.width.bytes())]);
        if self.isa == Isa::Avx512 {
            self.emit(m::PMOVD2M, &[MASK.into(), mask]);
        }
    }

    fn rows(&mut self, strip: Strip) {
        let rows = &self.product.rows;
        let most = ((usize::from(self.isa.registers()) - 2) / strip.vectors - 1).min(MAX_ROWS);
        // Tiles of about equal height leave no low one at the end.
        let height = rows.extent.max.div_ceil(rows.extent.max.div_ceil(most));
        let lower = |&lower: &usize| match rows.extent.is_fixed() {
            true => lower == rows.extent.max % height,
            false => lower.is_power_of_two() || lower == rows.extent.max % height,
        };
        self.load_count(rows);
        for height in [height].into_iter().chain((1..height).rev().filter(lower)) {
            self.repeat(rows, height, height, |it| it.tile(height, strip));
        }
    }

    fn tile(&mut self, height: usize, strip: Strip) {
        let (product, width) = (self.product, self.width);
        let sum = move |row: usize, column: usize| vector((row * strip.vectors + column) as u8, width);
        let cells = || (0..height).flat_map(|row| (0..strip.vectors).map(move |column| (row, column)));
        let ([left_pitch, _, result_pitch], spare) = (product.strides(&product.rows), height * strip.vectors);
        let (add, multiply_add, broadcast) = match product.dtype {
            DType::F32 => (m::ADDPS, m::FMADD231PS, m::BROADCASTSS),
            _ => (m::ADDPD, m::FMADD231PD, m::BROADCASTSD),
        };
        let is_partial = |column: usize| strip.is_masked && column + 1 == strip.vectors;
        let (right, factor) =
            (|column| vector((spare + column) as u8, width), vector((spare + strip.vectors) as u8, width));

        cells().for_each(|(row, column)| self.emit(m::XORPS, &[sum(row, column); 3]));
        let result =
            |row: usize, column: usize| at(POINTERS[2], row as i64 * result_pitch + (column * width.bytes()) as i64);
        // The terms hide the time that the result takes to arrive.
        cells().for_each(|(row, column)| self.a.emit(Prefetcht0_m8, &[result(row, column)]));
        self.terms(&product.terms, &|it| {
            for column in 0..strip.vectors {
                it.load(right(column), at(POINTERS[1], column * width.bytes()), is_partial(column));
            }
            for row in 0..height {
                it.emit(broadcast, &[factor, at(POINTERS[0], row as i64 * left_pitch)]);
                (0..strip.vectors).for_each(|column| it.emit(multiply_add, &[sum(row, column), factor, right(column)]));
            }
        });
        for (row, column) in cells() {
            let cell = result(row, column);
            if product.accumulates {
                self.load(factor, cell, is_partial(column));
                self.emit(add, &[sum(row, column), factor, sum(row, column)]);
            }
            self.store(cell, sum(row, column), is_partial(column));
        }
    }

    fn terms(&mut self, loops: &[Loop], term: &dyn Fn(&mut Self)) {
        match loops {
            [] => term(self),
            [innermost] => {
                self.load_count(innermost);
                let head = self.a.position();
                term(self);
                self.step(innermost, 1);
                self.a.jump(Jg_rel32_64, head);
            }
            [outer, inner @ ..] => {
                self.load_count(outer);
                self.repeat(outer, 1, 1, |it| it.terms(inner, term));
            }
        }
    }

    /// Runs `body` and moves on by `step` positions of a loop, for as long as at `least` so many are left.
    fn repeat(&mut self, over: &Loop, step: usize, least: usize, body: impl FnOnce(&mut Self)) {
        let saved = POINTERS.into_iter().chain([COUNT]);
        let (to_test, head) = (self.a.jump_forward(Jmp_rel32_64), self.a.position());
        saved.clone().for_each(|register| self.a.emit(Push_r64, &[register.into()]));
        body(self);
        saved.rev().for_each(|register| self.a.emit(Pop_r64, &[register.into()]));
        self.step(over, step);
        self.a.land(to_test);
        self.a.emit(Cmp_rm64_imm32, &[COUNT.into(), (least as i32).into()]);
        self.a.jump(Jge_rel32_64, head);
    }

    /// Moves the pointers on by so many positions of a loop, and counts those off.
    fn step(&mut self, over: &Loop, positions: usize) {
        for (pointer, stride) in POINTERS.into_iter().zip(self.product.strides(over)).filter(|it| it.1 != 0) {
            self.a.emit(Add_rm64_imm32, &[pointer.into(), Operand::Immediate(stride * positions as i64)]);
        }
        self.a.emit(Sub_rm64_imm32, &[COUNT.into(), (positions as i32).into()]);
    }

    fn load_count(&mut self, over: &Loop) {
        let position = self.product.loops().position(|it| it == over).expect("it is the product's");
        self.a.load(COUNT, Place::Argument(POINTERS.len() + position));
    }

    fn load(&mut self, register: Operand, from: Operand, is_partial: bool) {
        match (is_partial, self.isa) {
            (false, _) => self.emit(m::MOVUPS_LOAD, &[register, from]),
            (true, Isa::Avx2) => self.emit(m::MASKMOVPS_LOAD, &[register, self.mask(), from]),
            (true, Isa::Avx512) => self.emit(m::MOVUPS_LOAD, &[register, from, Operand::Masked { is_zeroing: true }]),
        }
    }

    fn store(&mut self, to: Operand, register: Operand, is_partial: bool) {
        match (is_partial, self.isa) {
            (false, _) => self.emit(m::MOVUPS_STORE, &[to, register]),
            (true, Isa::Avx2) => self.emit(m::MASKMOVPS_STORE, &[to, self.mask(), register]),
            (true, Isa::Avx512) => self.emit(m::MOVUPS_STORE, &[to, register, Operand::Masked { is_zeroing: false }]),
        }
    }

    fn mask(&self) -> Operand {
        vector(self.isa.registers() - 1, self.width)
    }

    fn emit(&mut self, mnemonic: Mnemonic, operands: &[Operand]) {
        self.a.emit_vector(mnemonic, self.width, operands);
    }
}
