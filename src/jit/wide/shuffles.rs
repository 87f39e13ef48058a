//! The operations that move lanes about: casts that change their size, reductions across them, and single elements.

use iced_x86::Code::{self, *};
use smallvec::SmallVec;

use super::block::{BYTES, Node, Place, Value};
use super::opcodes::{self, BINARY, Opcode, UNARY, UNARY_IN_REGISTER};
use super::writer::{Vector, Writer, lane_size};
use crate::data::DType;
use crate::ir::Binary;

impl Writer {
    pub fn cast(&mut self, x: &Vector, to: DType) -> Option<Vector> {
        use DType::*;
        let cast = match (x.dtype, to) {
            (from, to) if from == to => x.clone(),
            (U8 | I32 | I64, I32 | I64) => self.resized(x, to.size()),
            (U8 | I32, F32) => self.each(Opcode::new(VEX_Vcvtdq2ps_ymm_ymmm256, UNARY), &[x]),
            (U8 | I32, F64) => self.widened(VEX_Vcvtdq2pd_ymm_xmmm128, x),
            (F32, F64) => self.widened(VEX_Vcvtps2pd_ymm_xmmm128, x),
            (F64, F32) => self.narrowed(x, |w, pair| {
                let halves =
                    pair.map(|part| w.compute(Opcode::new(VEX_Vcvtpd2ps_xmm_ymmm256, UNARY).to_half(), &[part]));
                w.compute(Opcode::new(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, BINARY).of_half().with(1), &halves)
            }),
            _ => return None,
        };
        Some(cast.typed(to))
    }

    /// Integers or masks in lanes of another size: sign-extended, or cut to their low halves.
    pub fn resized(&mut self, x: &Vector, size: usize) -> Vector {
        match (x.size, size) {
            _ if x.size == size => x.clone(),
            // A mask that is the same in all lanes has the same bits at either size.
            _ if x.dtype == DType::Bool && x.literal.is_some() => Vector {
                parts: std::iter::repeat_n(x.parts[0], (self.lanes * size).div_ceil(BYTES)).collect(),
                size,
                ..*x
            },
            (4, _) => self.widened(VEX_Vpmovsxdq_ymm_xmmm128, x),
            _ => self.narrowed(x, |w, pair| {
                // The shuffle works within each half of a register, so the middle quarters then change places.
                let mixed = w.compute(Opcode::new(VEX_Vshufps_ymm_ymm_ymmm256_imm8, BINARY).with(0b10_00_10_00), &pair);
                w.compute(Opcode::new(VEX_Vpermpd_ymm_ymmm256_imm8, UNARY).with(0b11_01_10_00), &[mixed])
            }),
        }
    }

    fn widened(&mut self, code: Code, x: &Vector) -> Vector {
        let upper_half = Opcode::new(VEX_Vextractf128_xmmm128_ymm_imm8, UNARY_IN_REGISTER).to_half().with(1);
        let both_halves = |&part: &Value| [part, self.compute(upper_half, &[part])];
        let mut halves: SmallVec<[_; 4]> = x.parts.iter().flat_map(both_halves).collect();
        halves.truncate((self.lanes * 8).div_ceil(BYTES));
        let parts = halves.into_iter().map(|half| self.compute(Opcode::new(code, UNARY).of_half(), &[half])).collect();
        Vector { parts, size: 8, literal: None, ..*x }
    }

    fn narrowed(&mut self, x: &Vector, mut join: impl FnMut(&mut Self, [Value; 2]) -> Value) -> Vector {
        let parts = x.parts.chunks(2).map(|pair| join(self, [pair[0], pair[pair.len() - 1]])).collect();
        Vector { parts, size: 4, literal: None, ..*x }
    }

    /// All lanes combined, in the [order](crate::jit::inner_loop) that every back end keeps: one register with the result in each lane.
    pub fn folded(&mut self, op: Binary, x: &Vector) -> Option<Vector> {
        let mut x = x.clone();
        while let half @ 1.. = x.parts.len() / 2 {
            let [low, high] =
                [&x.parts[..half], &x.parts[half..]].map(|parts| Vector { parts: parts.into(), literal: None, ..x });
            x = self.binary(op, &low, &high)?;
        }
        let swaps = [
            Opcode::new(VEX_Vpermpd_ymm_ymmm256_imm8, UNARY).with(0b01_00_11_10),
            Opcode::new(VEX_Vpermilps_ymm_ymmm256_imm8, UNARY).with(0b01_00_11_10),
            Opcode::new(VEX_Vpermilps_ymm_ymmm256_imm8, UNARY).with(0b10_11_00_01),
        ];
        swaps.into_iter().take(x.pick(3, 2)).try_fold(x, |x, swap| {
            let swapped = self.each(swap, &[&x]);
            self.binary(op, &x, &swapped)
        })
    }

    /// One element in every lane of a register.
    pub fn broadcast(&mut self, place: Place, dtype: DType) -> Value {
        let (code, at) = (
            if lane_size(dtype) == 4 { VEX_Vbroadcastss_ymm_m32 } else { VEX_Vbroadcastsd_ymm_m64 },
            self.push(Node::At(place)),
        );
        self.compute(Opcode::new(code, opcodes::LOAD), &[at])
    }

    pub fn store_lane(&mut self, place: Place, x: &Vector) {
        let (store, at) =
            (Opcode::new(x.pick(VEX_Vmovss_m32_xmm, VEX_Vmovsd_m64_xmm), opcodes::STORE), self.push(Node::At(place)));
        self.compute(store.of_half().without_result(), &[at, x.parts[0]]);
    }

    /// The elements at these places, one for each lane. Loads that broadcast and blends are cheaper than shuffles.
    pub fn gathered(&mut self, dtype: DType, place: impl Fn(usize) -> Place) -> Vector {
        let (count, words) = (BYTES / dtype.size(), dtype.size() / 4);
        self.vector(dtype, |w, part| {
            let first = w.broadcast(place(part * count), dtype);
            (1..count).fold(first, |so_far, lane| {
                let (element, mask) =
                    (w.broadcast(place(part * count + lane), dtype), ((1 << words) - 1) << (lane * words));
                w.compute(Opcode::new(VEX_Vblendps_ymm_ymm_ymmm256_imm8, BINARY).with(mask), &[so_far, element])
            })
        })
    }
}
