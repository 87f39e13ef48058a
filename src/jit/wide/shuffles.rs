//! The operations that move lanes about: casts that change their size, reductions across them, and single elements.

use smallvec::{SmallVec, smallvec};

use super::block::{Node, Place, Value};
use super::isa::{Isa, Width};
use super::mnemonics::*;
use super::opcodes::{BINARY, LOAD, Opcode, STORE, UNARY, UNARY_IN_REGISTER};
use super::writer::{Vector, Writer, lane_size};
use crate::data::{DType, Scalar};
use crate::ir::Binary;

impl Writer {
    pub fn cast(&mut self, x: &Vector, to: DType) -> Option<Vector> {
        use DType::*;
        let cast = match (x.dtype, to) {
            (from, to) if from == to => x.clone(),
            (U8 | I32 | I64, I32 | I64) => self.resized(x, to.size()),
            (U8 | I32, F32) => self.each(Opcode::new(CVTDQ2PS, UNARY), &[x]),
            (U8 | I32, F64) => self.widened(CVTDQ2PD, x),
            (F32, F64) => self.widened(CVTPS2PD, x),
            (F64, F32) => self.narrowed(CVTPD2PS, x),
            _ => return None,
        };
        Some(cast.typed(to))
    }

    /// Integers or masks in lanes of another size: sign-extended, or cut to their low halves.
    pub fn resized(&mut self, x: &Vector, size: usize) -> Vector {
        match (x.size, size) {
            _ if x.size == size => x.clone(),
            // A mask that is the same in all lanes has the same bits at either size.
            _ if let Some(Scalar::Bool(holds)) = x.literal => {
                let bits = Scalar::new(if size == 4 { DType::I32 } else { DType::I64 }, -f64::from(u8::from(holds)));
                Vector { dtype: x.dtype, literal: x.literal, ..self.literal(bits) }
            }
            (4, _) => self.widened(PMOVSXDQ, x),
            _ if self.isa == Isa::Avx512 => self.narrowed(PMOVQD, x),
            _ => {
                // The shuffle works within each half of a register, so the middle quarters then change places.
                let pack = |pair: &[Value]| {
                    let even_words = Opcode::new(SHUFPS, BINARY).with(0b10_00_10_00);
                    let mixed = self.compute(even_words, x.width, &[pair[0], pair[pair.len() - 1]]);
                    self.compute(Opcode::new(PERMPD, UNARY).with(0b11_01_10_00), x.width, &[mixed])
                };
                Vector { parts: x.parts.chunks(2).map(pack).collect(), size, literal: None, ..*x }
            }
        }
    }

    fn upper_half(&mut self, width: Width, value: Value) -> Value {
        self.compute(Opcode::new(EXTRACT_HALF, UNARY_IN_REGISTER).to_half().with(1), width, &[value])
    }

    /// The lower and the upper half of the lanes, which must be more than one `ymm` holds.
    pub fn halves(&mut self, x: &Vector) -> [Vector; 2] {
        let (width, halves) = match x.parts[..] {
            [whole] => (x.width.half(), [whole, self.upper_half(x.width, whole)].map(|half| smallvec![half])),
            ref parts => (x.width, <[_; 2]>::from(parts.split_at(parts.len() / 2)).map(SmallVec::from)),
        };
        halves.map(|parts| Vector { parts, width, literal: None, ..*x })
    }

    /// Applies an instruction that makes a whole register of half a one.
    fn widened(&mut self, mnemonic: Mnemonic, x: &Vector) -> Vector {
        let (width, count) = self.registers(8);
        let part = |number: usize| {
            let whole = x.parts[number / 2];
            let half = if number % 2 == 1 { self.upper_half(width, whole) } else { whole };
            self.compute(Opcode::new(mnemonic, UNARY).of_half(), width, &[half])
        };
        Vector { parts: (0..count).map(part).collect(), width, size: 8, literal: None, ..*x }
    }

    /// Applies an instruction that makes half a register of a whole one.
    fn narrowed(&mut self, mnemonic: Mnemonic, x: &Vector) -> Vector {
        let (width, narrow) = (self.registers(4).0, Opcode::new(mnemonic, UNARY_IN_REGISTER).to_half());
        let join = |pair: &[Value]| {
            let [low, high] = [pair[0], pair[pair.len() - 1]].map(|part| self.compute(narrow, x.width, &[part]));
            let insert = Opcode::new(INSERT_HALF, BINARY).of_half().with(1);
            if width == x.width { self.compute(insert, width, &[low, high]) } else { low }
        };
        Vector { parts: x.parts.chunks(2).map(join).collect(), width, size: 4, literal: None, ..*x }
    }

    /// All lanes combined, in the [order](crate::jit::inner_loop) that every back end keeps: one `ymm` with the result in each lane.
    pub fn folded(&mut self, op: Binary, x: &Vector) -> Option<Vector> {
        let mut x = x.clone();
        while x.parts.len() > 1 || x.width == Width::Zmm {
            let [low, high] = self.halves(&x);
            x = self.binary(op, &low, &high)?;
        }
        let swaps = [(PERMPD, 0b01_00_11_10), (PERMILPS, 0b01_00_11_10), (PERMILPS, 0b10_11_00_01)];
        swaps.into_iter().take(x.pick(3, 2)).try_fold(x, |x, (mnemonic, order)| {
            let swapped = self.each(Opcode::new(mnemonic, UNARY).with(order), &[&x]);
            self.binary(op, &x, &swapped)
        })
    }

    /// One element in every lane of a register.
    pub fn broadcast(&mut self, place: Place, dtype: DType, width: Width) -> Value {
        let at = self.push(Node::At(place, width));
        self.compute(Opcode::new(if lane_size(dtype) == 4 { BROADCASTSS } else { BROADCASTSD }, LOAD), width, &[at])
    }

    /// One element in every lane.
    pub fn splat(&mut self, place: Place, dtype: DType) -> Vector {
        self.uniform(dtype, |w, width| w.broadcast(place, dtype, width))
    }

    pub fn store_lane(&mut self, place: Place, x: &Vector) {
        let (store, at) =
            (Opcode::new(x.pick(MOVSS_STORE, MOVSD_STORE), STORE), self.push(Node::At(place, Width::Ymm)));
        self.compute(store.of_half().without_result(), Width::Ymm, &[at, x.parts[0]]);
    }

    /// The elements at these places, one for each lane. Loads that broadcast and blends are cheaper than shuffles. AVX-512 has no
    /// blend by a constant, so it leaves such a loop to AVX2.
    pub fn gathered(&mut self, dtype: DType, place: impl Fn(usize) -> Place) -> Option<Vector> {
        let (count, words) = (Width::Ymm.bytes() / dtype.size(), dtype.size() / 4);
        let register = |w: &mut Self, width, part| {
            let first = w.broadcast(place(part * count), dtype, width);
            (1..count).fold(first, |so_far, lane| {
                let element = w.broadcast(place(part * count + lane), dtype, width);
                let blend = Opcode::new(BLENDPS, BINARY).with(((1 << words) - 1) << (lane * words));
                w.compute(blend, width, &[so_far, element])
            })
        };
        (self.isa == Isa::Avx2).then(|| self.vector(dtype, register))
    }
}
