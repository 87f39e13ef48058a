//! A copy that transposes, in squares of one vector's width. A vector loop would read or write it lane by lane.
//!
//! Packing the right operand of `a @ bᵀ` is such a copy, and so is a transpose that has to be stored.

use cranelift_codegen::ir::Value;

use super::loops::{Emitter, Pointer};
use super::operations::Order;
use super::vectors::vector_type;
use crate::data::DType;
use crate::kernel::{Address, Inst, Loop, Reg, Stmt};

pub(super) struct Transposition<'k> {
    dtype: DType,
    /// The source and the destination, each with the loop along which it is contiguous.
    sides: [(&'k Address, &'k Loop); 2],
}

impl<'k> Transposition<'k> {
    pub fn of(stmt: &'k Stmt) -> Option<Self> {
        let Stmt::Loop(outer @ Loop { step: 1, .. }, body) = stmt else { return None };
        let [Stmt::Lanes(Some(inner), insts)] = &body[..] else { return None };
        let [Inst::Load(dtype, from), Inst::Store(to, Reg(0))] = &insts[..] else { return None };
        let [along_from, along_to] =
            if from.offset.coefficient(inner.var) == 1 { [inner, outer] } else { [outer, inner] };
        let sides = [(from, along_from), (to, along_to)];
        let is_rectangle = inner.extent.limits.iter().all(|limit| limit.coefficient(outer.var) == 0);
        let is_contiguous = |(address, along): &(&Address, &Loop)| address.offset.coefficient(along.var) == 1;
        (dtype.is_float() && is_rectangle && from.buffer != to.buffer && sides.iter().all(is_contiguous))
            .then_some(Self { dtype: *dtype, sides })
    }

    pub fn translate(&self, f: &mut Emitter<'_>) {
        let (size, side) = (self.dtype.size() as i64, vector_type(self.dtype).lane_count() as usize);
        let strides = |along: &Loop| self.sides.map(|(address, _)| address.offset.coefficient(along.var) * size);
        let [along_from, along_to] = self.sides.map(|(_, along)| along);
        // The bytes from one run of the source to the next, and the same of the destination.
        let pitches = [strides(along_to)[0], strides(along_from)[1]];
        // The inner loop jumps from run to run of whichever has them closer together.
        let [outer, inner] =
            if pitches[0].abs() < pitches[1].abs() { [along_from, along_to] } else { [along_to, along_from] };
        let starts = self.sides.map(|(address, _)| f.pointer(address));
        let stepped = |f: &mut Emitter<'_>, pointers: [Pointer; 2], along, index| {
            [0, 1].map(|it| f.stepped(pointers[it], index, strides(along)[it]))
        };
        f.strips(&outer.extent, &[side, 1], |f, index, height| {
            let starts = stepped(f, starts, outer, index);
            let widths = [side, 1];
            f.strips(&inner.extent, &widths[usize::from(height == 1)..], |f, index, width| {
                let [from, to] = stepped(f, starts, inner, index);
                if width == side {
                    return self.square(f, [from, to], pitches);
                }
                for row in 0..height as i64 {
                    let value = f.load_element(self.dtype, from.offset(row * strides(outer)[0]), Order::Fixed);
                    f.store_element(self.dtype, value, to.offset(row * strides(outer)[1]));
                }
            });
        });
    }

    /// Interleaving the first half of the vectors with the second, once for each halving of their number, transposes them.
    fn square(&self, f: &mut Emitter<'_>, [from, to]: [Pointer; 2], pitches: [i64; 2]) {
        let (ty, size) = (vector_type(self.dtype).as_int(), self.dtype.size() as u8);
        let (side, half) = (ty.lane_count() as u8, ty.lane_count() as u8 / 2);
        let load = |run: u8| f.load(ty, from.offset(i64::from(run) * pitches[0]), Order::Fixed);
        let mut vectors: Vec<Value> = (0..side).map(load).collect();
        for _ in 0..side.ilog2() {
            let interleaved = |position: u8| {
                let pair = [position / 2, position / 2 + half].map(|it| vectors[usize::from(it)]);
                let lanes: Vec<_> = (0..side).map(|lane| position % 2 * half + lane / 2 + lane % 2 * side).collect();
                f.shuffle(ty, pair, size, &lanes)
            };
            vectors = (0..side).map(interleaved).collect();
        }
        vectors.into_iter().zip(0..).for_each(|(vector, run)| f.store(vector, to.offset(run * pitches[1])));
    }
}
