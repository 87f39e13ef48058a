//! Runs of lanes, whatever their dtype, as lists of 128-bit vectors.
//!
//! Lanes come in packs of four: one vector of a 32-bit dtype, or two of a 64-bit one. So dtypes can mix in one loop.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32X4, F64X2, I8X16, I32, I32X4, I64X2};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

use super::loops::{Emitter, Pointer};
use super::operations::Order;
use crate::data::DType;

pub(super) const PACK: usize = 4;

pub(super) type Vectors = Vec<Value>;

/// The vector type of a dtype. Masks may also be 64 bits wide.
pub(super) fn vector_type(dtype: DType) -> Type {
    match dtype {
        DType::F32 => F32X4,
        DType::F64 => F64X2,
        DType::I64 => I64X2,
        DType::I32 | DType::U8 | DType::Bool => I32X4,
    }
}

impl Emitter<'_> {
    /// A scalar in every lane of one vector of type `ty`.
    pub fn splat(&mut self, dtype: DType, ty: Type, scalar: Value) -> Value {
        let lane = if dtype == DType::Bool { self.b.ins().bmask(ty.lane_type(), scalar) } else { scalar };
        self.b.ins().splat(ty, lane)
    }

    pub fn pack(&mut self, dtype: DType, scalars: &[Value]) -> Vectors {
        let ty = vector_type(dtype);
        let vector = |lanes: &[Value]| {
            let first = self.splat(dtype, ty, lanes[0]);
            lanes.iter().zip(0u8..).skip(1).fold(first, |vector, (&scalar, position)| {
                let lane = if dtype == DType::Bool { self.b.ins().bmask(I32, scalar) } else { scalar };
                self.b.ins().insertlane(vector, lane, position)
            })
        };
        scalars.chunks(ty.lane_count() as usize).map(vector).collect()
    }

    pub fn lane(&mut self, dtype: DType, vectors: &[Value], lane: usize) -> Value {
        let per_vector = self.type_of(vectors[0]).lane_count() as usize;
        let value = self.b.ins().extractlane(vectors[lane / per_vector], (lane % per_vector) as u8);
        if dtype == DType::Bool { self.b.ins().icmp_imm_s(IntCC::NotEqual, value, 0) } else { value }
    }

    /// Integers or masks in lanes of another width: sign-extended, or cut to their low halves.
    pub fn resized(&mut self, vectors: &[Value], ty: Type) -> Vectors {
        match (self.type_of(vectors[0]), ty) {
            (I32X4, I64X2) => {
                vectors.iter().flat_map(|&v| [self.b.ins().swiden_low(v), self.b.ins().swiden_high(v)]).collect()
            }
            (I64X2, I32X4) => {
                vectors.chunks(2).map(|pair| self.shuffle(I32X4, [pair[0], pair[1]], 4, &[0, 2, 4, 6])).collect()
            }
            _ => vectors.to_vec(),
        }
    }

    /// A cast between numbers, if vector instructions can do it.
    pub fn converted(&mut self, vectors: &[Value], from: DType, to: DType) -> Option<Vectors> {
        use DType::*;
        let each =
            |f: &mut Self, convert: fn(&mut Self, Value) -> Value| vectors.iter().map(|&v| convert(f, v)).collect();
        Some(match (from, to) {
            _ if from == to => vectors.to_vec(),
            (U8 | I32 | I64, I32 | I64) => self.resized(vectors, vector_type(to)),
            (U8 | I32, F32) => each(self, |f, v| f.b.ins().fcvt_from_sint(F32X4, v)),
            (F32, I32) => each(self, |f, v| f.b.ins().fcvt_to_sint_sat(I32X4, v)),
            (F32, F64) => {
                let halves: Vectors =
                    vectors.iter().flat_map(|&v| [v, self.shuffle(F32X4, [v, v], 8, &[1, 3])]).collect();
                halves.into_iter().map(|half| self.b.ins().fvpromote_low(half)).collect()
            }
            (F64, F32) => {
                let halves: Vectors = each(self, |f, v| f.b.ins().fvdemote(v));
                halves.chunks(2).map(|pair| self.shuffle(F32X4, [pair[0], pair[1]], 8, &[0, 2])).collect()
            }
            _ => return None,
        })
    }

    /// `lanes` consecutive elements.
    pub fn load_vectors(&mut self, dtype: DType, start: Pointer, lanes: usize, order: Order) -> Vectors {
        let ty = vector_type(dtype);
        let load = |lane: usize| {
            let pointer = Pointer { bytes: start.bytes + (lane * dtype.size()) as i64, ..start };
            if dtype.size() > 1 {
                // Cranelift would merge a load of floats into `cmpps`, which faults unless its operand is aligned.
                let vector = self.load(if self.is_sse { ty.as_int() } else { ty }, pointer, order);
                return self.reinterpret(ty, vector);
            }
            let bytes = self.load(I32, pointer, order);
            let bytes = self.b.ins().scalar_to_vector(I32X4, bytes);
            let bytes = self.reinterpret(I8X16, bytes);
            let halves = self.b.ins().uwiden_low(bytes);
            let words = self.b.ins().uwiden_low(halves);
            if dtype == DType::Bool { self.b.ins().ineg(words) } else { words }
        };
        (0..lanes).step_by(ty.lane_count() as usize).map(load).collect()
    }

    pub fn store_vectors(&mut self, dtype: DType, vectors: &[Value], start: Pointer) {
        let step = vector_type(dtype).lane_count() as usize * dtype.size();
        for (position, &vector) in vectors.iter().enumerate() {
            let value = if dtype.size() > 1 {
                vector
            } else {
                let words = if dtype == DType::Bool { self.b.ins().ineg(vector) } else { vector };
                let bytes = self.shuffle(I32X4, [words, words], 1, &[0, 4, 8, 12]);
                self.b.ins().extractlane(bytes, 0)
            };
            self.store(value, Pointer { bytes: start.bytes + (position * step) as i64, ..start });
        }
    }
}
