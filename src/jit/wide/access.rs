//! A loop's loads and stores: whole registers where the elements are contiguous, under a mask in the tail, and otherwise lane by lane.

use super::block::{Node, Place, Stream, Transfer};
use super::isa::Width;
use super::mnemonics::*;
use super::opcodes::{Action, LOAD, MASKED_LOAD, MASKED_STORE, Opcode};
use super::select::{Cell, Selector};
use super::writer::{Vector, lane_size};
use crate::data::DType;
use crate::ir::Unary;
use crate::jit::inner_loop::Argument;
use crate::kernel::{Address, Var};

const CACHE_LINE: usize = 64;
/// A block that is further ahead than this many bytes might leave the second-level cache before it is used.
const MAX_PREFETCH: i64 = 128 << 10;

impl<'a> Selector<'a> {
    /// Unless the loop `may_overwrite` them, elements stay in memory until they are needed.
    pub fn load(&mut self, position: usize, address: &'a Address, dtype: DType, may_overwrite: bool) -> Option<Vector> {
        let (stream, bytes) = self.stream(position, address)?;
        if self.inner.lanes == 1 {
            return Some(self.w.splat(Place::Elements { stream, bytes }, dtype));
        }
        let Stream { size, stride, .. } = self.streams[stream];
        if size > 1 && stride != size as i32 && self.mask.is_none() {
            self.w.push(Node::Locate(stream));
            return self.w.gathered(dtype, |lane| Place::Located(bytes + lane as i32 * stride));
        }
        if let Some(slot) = self.staging(position, stream, dtype) {
            self.w.push(Node::Transfer(Transfer { stream, bytes, slot, is_store: false }));
            let staged = self.get(Cell::Staged(position), dtype);
            return if dtype == DType::Bool {
                self.w.unary(Unary::Neg, &staged.typed(DType::I32)).map(|mask| mask.typed(dtype))
            } else {
                Some(staged)
            };
        }
        self.prefetch(address, stream, bytes);
        let mask = self.mask.clone().map(|mask| self.w.resized(&mask, dtype.size()));
        Some(self.w.vector(dtype, |w, width, part| {
            let place =
                w.push(Node::At(Place::Elements { stream, bytes: bytes + (part * width.bytes()) as i32 }, width));
            match &mask {
                Some(mask) => w.compute(Opcode::of(Action::MaskedMove, MASKED_LOAD), width, &[mask.parts[part], place]),
                None if may_overwrite => w.compute(Opcode::new(MOVUPS_LOAD, LOAD), width, &[place]),
                None => place,
            }
        }))
    }

    pub fn store(&mut self, position: usize, address: &'a Address, value: &Vector) -> Option<()> {
        let (stream, bytes) = self.stream(position, address)?;
        if self.inner.lanes == 1 {
            self.w.store_lane(Place::Elements { stream, bytes }, value);
            return Some(());
        }
        if let Some(slot) = self.staging(position, stream, value.dtype) {
            let value = match value.dtype {
                DType::Bool => {
                    let mask = self.w.resized(value, 4);
                    self.w.shift(&mask, 31, false)
                }
                _ => value.clone(),
            };
            self.set(Cell::Staged(position), &value);
            self.w.push(Node::Transfer(Transfer { stream, bytes, slot, is_store: true }));
            return Some(());
        }
        self.prefetch(address, stream, bytes);
        let mask = self.mask.clone().map(|mask| self.w.resized(&mask, value.size));
        let width = value.width;
        for (part, &value) in value.parts.iter().enumerate() {
            let place = Place::Elements { stream, bytes: bytes + (part * width.bytes()) as i32 };
            let Some(mask) = &mask else {
                self.w.push(Node::Store(place, width, value));
                continue;
            };
            let place = self.w.push(Node::At(place, width));
            self.w.compute(
                Opcode::of(Action::MaskedMove, MASKED_STORE).without_result(),
                width,
                &[place, mask.parts[part], value],
            );
        }
        Some(())
    }

    /// A kernel of several passes over a block of rows would wait for memory in the first, and leave it idle in the others. So each
    /// asks for the same elements of the next block.
    fn prefetch(&mut self, address: &Address, stream: usize, bytes: i32) {
        let size = self.streams[stream].size;
        let ahead = address.offset.coefficient(Var::BLOCK) * (self.inner.block * size) as i64;
        if self.mask.is_some() || !(1..=MAX_PREFETCH).contains(&ahead) {
            return;
        }
        for line in (0..self.w.lanes * size).step_by(CACHE_LINE) {
            let place = self
                .w
                .push(Node::At(Place::Elements { stream, bytes: bytes + ahead as i32 + line as i32 }, Width::Ymm));
            self.w.compute(Opcode::new(PREFETCHT1, LOAD).without_result(), Width::Ymm, &[place]);
        }
    }

    /// The stream of an address, and its distance from that stream's pointer. Addresses that move together share one.
    fn stream(&mut self, position: usize, address: &'a Address) -> Option<(usize, i32)> {
        let size = |address: &Address| self.program.buffer(address.buffer).ty.dtype.size();
        let within_reach = |bytes: i64| i32::try_from(bytes).ok().filter(|bytes| bytes.unsigned_abs() < 1 << 25);
        let step = self.inner.step(&self.inner.insts[position]);
        let is_direct = address.indirect.is_none_or(|(index, _)| self.inner.is_invariant[index.index()]);
        let is_reachable = if self.inner.lanes == 1 { size(address) > 1 } else { step != 0 };
        let stride = within_reach(step * size(address) as i64).filter(|_| is_reachable && is_direct)?;
        let distance = |start: &Address| {
            let [(slot, from), (other, to)] = [start, address].map(|it| self.program.locate(it.buffer));
            let moves_along = (slot, size(start), &start.offset.terms, start.indirect)
                == (other, size(address), &address.offset.terms, address.indirect);
            let elements = address.offset.constant - start.offset.constant;
            within_reach(to as i64 - from as i64 + elements * size(address) as i64).filter(|_| moves_along)
        };
        let shared = self.stream_starts.iter().enumerate().find_map(|(stream, start)| Some((stream, distance(start)?)));
        let size = size(address);
        Some(shared.unwrap_or_else(|| {
            let argument = self.argument(Argument::Start(position));
            self.streams.push(Stream { argument, size, stride });
            self.stream_starts.push(address);
            (self.streams.len() - 1, 0)
        }))
    }

    /// The first slot of the frame through which the elements of a stream go, unless a vector instruction can reach them.
    fn staging(&mut self, position: usize, stream: usize, dtype: DType) -> Option<usize> {
        let is_contiguous = self.streams[stream].stride == lane_size(dtype) as i32 && dtype.size() > 1;
        match (!is_contiguous).then(|| self.places(Cell::Staged(position), self.w.registers(lane_size(dtype)).1))?[0] {
            Place::Frame(slot) => Some(slot),
            _ => unreachable!("only accumulators get registers"),
        }
    }
}
