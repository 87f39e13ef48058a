//! From an innermost loop to the blocks of its leaf: where its values live, how they are loaded and stored, and which patterns
//! of instructions are one.

use iced_x86::Code::*;
use rustc_hash::FxHashMap;

use super::Argument;
use super::arithmetic::{Vector, Writer, lane_size};
use super::block::{BYTES, Block, Node, Place, Stream, Transfer};
use super::opcodes::{LOAD, MASKED_LOAD, MASKED_STORE, Opcode};
use super::registers::REGISTERS;
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Compare, Unary};
use crate::jit::inner_loop::{InnerLoop, Total};
use crate::kernel::{Address, Inst, Operation, Program, Reg};

/// The accumulators of reductions may take this many registers. More of them live in the frame.
const MAX_RESERVED: u8 = 8;
/// A load of a vector that was just written lane by lane waits for about this many instructions.
const STALL: usize = 10;

/// The argument that holds the number of elements.
pub(super) const LENGTH: usize = 0;
/// The slot of the frame that holds the number of lanes in the last trip, if that is not a whole one.
pub(super) const LANES_LEFT: usize = 0;
/// The slots for a routine's two arguments and its result.
pub(super) const ROUTINE_SLOTS: [usize; 3] = [1, 2, 3];

/// The parts of a leaf, in the order in which they run, and what they refer to.
pub(super) struct Blocks {
    pub prologue: Block,
    /// Before each chunk of whole trips, one such trip, and after the chunk.
    pub start: Block,
    pub trip: Block,
    pub fold: Block,
    /// The last trip, under a mask, if the length may not be a multiple of the lanes.
    pub tail: Option<Block>,
    pub epilogue: Block,
    pub arguments: Vec<Argument>,
    pub streams: Vec<Stream>,
    pub constants: Vec<[u8; BYTES]>,
    /// The slots of the frame that are taken, and the registers that are not.
    pub slots: usize,
    pub registers: u8,
}

pub(super) fn blocks(inner: &InnerLoop<'_>, program: &Program) -> Option<Blocks> {
    let mut selector = Selector {
        inner,
        program,
        w: Writer::new(inner.lanes),
        values: Vec::new(),
        mask: None,
        arguments: vec![Argument::Length],
        streams: Vec::new(),
        stream_starts: Vec::new(),
        cells: FxHashMap::default(),
        given: Vec::new(),
        slots: ROUTINE_SLOTS[2] + 1,
        registers: REGISTERS,
    };
    let trip = selector.block(Selector::trip)?;
    let transfers = trip.iter().filter(|node| matches!(node, Node::Transfer(_))).count();
    if transfers * (inner.lanes + STALL) > trip.iter().filter(|node| matches!(node, Node::Compute(..))).count() {
        return None;
    }
    let tail = if inner.has_tail() { Some(selector.block(Selector::tail)?) } else { None };
    let (start, fold) = (selector.block(Selector::start)?, selector.block(Selector::fold)?);
    let (epilogue, prologue) = (selector.block(Selector::epilogue)?, selector.block(Selector::prologue)?);
    let Selector { w, arguments, streams, slots, registers, .. } = selector;
    Some(Blocks {
        prologue,
        start,
        trip,
        fold,
        tail,
        epilogue,
        arguments,
        streams,
        constants: w.constants,
        slots,
        registers,
    })
}

/// Something that outlasts a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    /// An argument in every lane of one register: a value that does not vary, or a reduction's result so far.
    Given(Argument),
    /// For the instruction at a position: the partial results of its reduction; its index in each lane; its elements on their way
    /// between registers and a stream that is not contiguous.
    Accumulator(usize),
    Counter(usize),
    Staged(usize),
}

struct Selector<'a> {
    inner: &'a InnerLoop<'a>,
    program: &'a Program,
    w: Writer,
    /// The results of the instructions so far, in this block.
    values: Vec<Option<Vector>>,
    /// In the tail, the lanes that exist.
    mask: Option<Vector>,
    arguments: Vec<Argument>,
    streams: Vec<Stream>,
    /// The address that each stream's pointer is that of.
    stream_starts: Vec<&'a Address>,
    cells: FxHashMap<Cell, Vec<Place>>,
    /// The arguments that the prologue has to broadcast.
    given: Vec<(Argument, DType)>,
    slots: usize,
    registers: u8,
}

impl<'a> Selector<'a> {
    fn block(&mut self, write: impl FnOnce(&mut Self) -> Option<()>) -> Option<Block> {
        (self.values, self.mask) = (vec![None; self.inner.insts.len()], None);
        write(self).map(|()| std::mem::take(&mut self.w.block))
    }

    fn prologue(&mut self) -> Option<()> {
        for (position, step) in self.counters() {
            let first = Place::Argument(self.argument(Argument::Start(position)));
            let first = self.w.broadcast(first, DType::I64);
            let first = self.w.vector(DType::I64, |_, _| first);
            let offsets = self.w.constant(DType::I64, |lane| (lane as i64 * step) as u64);
            let indices = self.w.binary(Binary::Add, &first, &offsets)?;
            self.set(Cell::Counter(position), &indices);
        }
        for (argument, dtype) in self.given.clone() {
            let place = Place::Argument(self.argument(argument));
            let value = self.w.broadcast(place, dtype);
            self.w.push(Node::Store(self.cells[&Cell::Given(argument)][0], value));
        }
        Some(())
    }

    fn start(&mut self) -> Option<()> {
        for total in &self.inner.totals {
            let identity = self.w.literal(total.combine.identity(total.dtype));
            self.set(Cell::Accumulator(total.position), &identity);
        }
        Some(())
    }

    fn trip(&mut self) -> Option<()> {
        for (position, inst) in self.inner.varying() {
            self.values[position] = self.inst(position, inst)?;
        }
        for (position, step) in self.counters() {
            let (indices, stride) =
                (self.value(Reg(position as u32)), self.w.literal(Scalar::I64(step * self.inner.lanes as i64)));
            let next = self.w.binary(Binary::Add, &indices, &stride)?;
            self.values[position] = Some(next);
        }
        // Last of all, since the counters' old values stay in their cells until they are used.
        for (position, _) in self.counters() {
            let next = self.value(Reg(position as u32));
            self.set(Cell::Counter(position), &next);
        }
        Some(())
    }

    fn tail(&mut self) -> Option<()> {
        let left = self.w.broadcast(Place::Frame(LANES_LEFT), DType::I32);
        let (left, lanes) = (self.w.vector(DType::I32, |_, _| left), self.w.constant(DType::I32, |lane| lane as u64));
        self.mask = Some(self.w.compare(Compare::Greater, &left, &lanes));
        self.inner
            .varying()
            .try_for_each(|(position, inst)| self.inst(position, inst).map(|value| self.values[position] = value))
    }

    fn fold(&mut self) -> Option<()> {
        self.inner.totals.iter().try_for_each(|total| {
            let partial = self.get(Cell::Accumulator(total.position), total.dtype);
            self.add_to_total(total, &partial)
        })
    }

    fn epilogue(&mut self) -> Option<()> {
        for total in &self.inner.totals {
            let argument = Argument::Total(total.position);
            let (result, place) = (self.given(argument, total.wide), Place::Argument(self.argument(argument)));
            self.w.store_lane(place, &result);
        }
        Some(())
    }

    /// The position and the step of each index that varies.
    fn counters(&self) -> Vec<(usize, i64)> {
        let indices = self.inner.varying().filter(|(_, inst)| matches!(inst, Inst::Index(_)) && self.inner.lanes > 1);
        indices.map(|(position, inst)| (position, self.inner.step(inst))).collect()
    }

    /// An instruction's result, if it has one; or `None` if the loop has to be declined.
    fn inst(&mut self, position: usize, inst: &'a Inst) -> Option<Option<Vector>> {
        Some(match *inst {
            Inst::Literal(_) => unreachable!("a literal does not vary"),
            Inst::Index(_) if self.inner.lanes == 1 => Some(self.given(Argument::Start(position), DType::I64)),
            Inst::Index(_) => Some(self.get(Cell::Counter(position), DType::I64)),
            Inst::Load(dtype, ref address) => {
                Some(self.load(position, address, dtype, self.inner.writes(address.buffer))?)
            }
            Inst::Apply(dtype, operation, ref args) => Some(self.apply(dtype, operation, args)?),
            Inst::Accumulate(.., reg) | Inst::Reduce(.., reg) if let Some(total) = self.inner.total(position) => {
                self.accumulate(total, reg)?;
                None
            }
            Inst::Store(ref address, reg) | Inst::Reduce(_, ref address, reg) => {
                let value = self.value(reg);
                self.store(position, address, &value)?;
                None
            }
            Inst::Accumulate(combine, ref address, reg) => {
                let (dtype, value) = (self.program.buffer(address.buffer).ty.dtype, self.value(reg));
                let (value, so_far) = (self.w.cast(&value, dtype)?, self.load(position, address, dtype, false)?);
                let combined = self.w.binary(combine, &so_far, &value)?;
                self.store(position, address, &combined)?;
                None
            }
        })
    }

    fn value(&mut self, reg: Reg) -> Vector {
        let value = match (&self.values[reg.index()], &self.inner.insts[reg.index()]) {
            (Some(value), _) => return value.clone(),
            (None, Inst::Literal(value)) => self.w.literal(*value),
            (None, _) => self.given(Argument::Scalar(reg), self.inner.dtype(reg)),
        };
        self.values[reg.index()].insert(value).clone()
    }

    fn apply(&mut self, dtype: DType, operation: Operation, args: &[Reg]) -> Option<Vector> {
        match operation {
            Operation::MulAdd => return Some(self.multiply_add([args[0], args[1], args[2]])),
            Operation::Select if let Some(clamped) = self.clamp(args) => return Some(clamped),
            _ => {}
        }
        let x: Vec<_> = args.iter().map(|&arg| self.value(arg)).collect();
        let (w, last) = (&mut self.w, &x[x.len() - 1]);
        Some(match operation {
            _ if let Some(routine) = operation.routine(dtype) => {
                let always = w.literal(Scalar::Bool(true));
                w.rare(routine, &always, last, [&x[0], last])
            }
            Operation::Rare(routine) => w.rare(routine, &x[0], &x[1], [&x[2], last]),
            Operation::Unary(op) => w.unary(op, last)?,
            Operation::Binary(op) => w.binary(op, &x[0], last)?,
            Operation::Compare(op) => w.compare(op, &x[0], last),
            Operation::Select => w.select(&x[0], &x[1], last),
            Operation::Cast => w.cast(last, dtype)?,
            Operation::Reinterpret => last.clone().typed(dtype),
            Operation::ShiftLeft(bits) => w.shift(last, bits, true),
            Operation::ShiftRight(bits) => w.shift(last, bits, false),
            Operation::MulAdd | Operation::Check(..) => return None,
        })
    }

    /// Negations of the operands are part of the instruction.
    fn multiply_add(&mut self, args: [Reg; 3]) -> Vector {
        let [a, b, c] = args.map(|arg| match &self.inner.insts[arg.index()] {
            Inst::Apply(_, Operation::Unary(Unary::Neg), operand) => (self.value(operand[0]), true),
            _ => (self.value(arg), false),
        });
        self.w.multiply_add([&a.0, &b.0, &c.0], a.1 != b.1, c.1)
    }

    /// `where(a < b, a, b)` and `where(a < b, b, a)`.
    fn clamp(&mut self, args: &[Reg]) -> Option<Vector> {
        let Inst::Apply(_, Operation::Compare(Compare::Less), sides) = &self.inner.insts[args[0].index()] else {
            return None;
        };
        let op = match args[1..] {
            _ if !self.inner.dtype(args[1]).is_float() => return None,
            [a, b] if sides[..] == [a, b] => Binary::Minimum,
            [b, a] if sides[..] == [a, b] => Binary::Maximum,
            _ => return None,
        };
        let [first, second] = [args[1], args[2]].map(|arg| self.value(arg));
        Some(self.w.first_if_extreme(op, &first, &second))
    }

    fn accumulate(&mut self, total: &Total, reg: Reg) -> Option<()> {
        let value = self.value(reg);
        let value = self.w.resized(&value, lane_size(total.dtype));
        if let Some(mask) = self.mask.clone() {
            let identity = self.w.literal(total.combine.identity(total.dtype));
            let existing = self.w.select(&mask, &value, &identity);
            return self.add_to_total(total, &existing);
        }
        let cell = Cell::Accumulator(total.position);
        let so_far = self.get(cell, total.dtype);
        let combined = self.w.binary(total.combine, &so_far, &value)?;
        self.set(cell, &combined);
        Some(())
    }

    fn add_to_total(&mut self, total: &Total, partial: &Vector) -> Option<()> {
        let argument = Argument::Total(total.position);
        let folded = self.w.folded(total.combine, partial)?;
        let (mut folded, mut so_far) = (self.w.cast(&folded, total.wide)?, self.given(argument, total.wide));
        [&mut folded, &mut so_far].into_iter().for_each(|all| all.parts.truncate(1));
        let result = self.w.binary(total.combine, &folded, &so_far)?.parts[0];
        self.w.push(Node::Store(self.cells[&Cell::Given(argument)][0], result));
        Some(())
    }

    /// Unless the loop `may_overwrite` them, elements stay in memory until they are needed.
    fn load(&mut self, position: usize, address: &'a Address, dtype: DType, may_overwrite: bool) -> Option<Vector> {
        let (stream, bytes) = self.stream(position, address)?;
        if self.inner.lanes == 1 {
            let copies = self.w.broadcast(Place::Elements { stream, bytes }, dtype);
            return Some(self.w.vector(dtype, |_, _| copies));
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
        let mask = self.mask.clone().map(|mask| self.w.resized(&mask, dtype.size()));
        Some(self.w.vector(dtype, |w, part| {
            let place = w.push(Node::At(Place::Elements { stream, bytes: bytes + (part * BYTES) as i32 }));
            match &mask {
                Some(mask) => {
                    w.compute(Opcode::new(VEX_Vmaskmovps_ymm_ymm_m256, MASKED_LOAD), &[mask.parts[part], place])
                }
                None if may_overwrite => w.compute(Opcode::new(VEX_Vmovups_ymm_ymmm256, LOAD), &[place]),
                None => place,
            }
        }))
    }

    fn store(&mut self, position: usize, address: &'a Address, value: &Vector) -> Option<()> {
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
        let mask = self.mask.clone().map(|mask| self.w.resized(&mask, value.size));
        for (part, &value) in value.parts.iter().enumerate() {
            let place = Place::Elements { stream, bytes: bytes + (part * BYTES) as i32 };
            let Some(mask) = &mask else {
                self.w.push(Node::Store(place, value));
                continue;
            };
            let place = self.w.push(Node::At(place));
            self.w.compute(
                Opcode::new(VEX_Vmaskmovps_m256_ymm_ymm, MASKED_STORE).without_result(),
                &[place, mask.parts[part], value],
            );
        }
        Some(())
    }

    /// The stream of an address, and its distance from that stream's pointer. Addresses that move together share one.
    fn stream(&mut self, position: usize, address: &'a Address) -> Option<(usize, i32)> {
        let size = |address: &Address| self.program.buffer(address.buffer).ty.dtype.size();
        let within_reach = |bytes: i64| i32::try_from(bytes).ok().filter(|bytes| bytes.unsigned_abs() < 1 << 26);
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
        match (!is_contiguous).then(|| self.places(Cell::Staged(position), self.parts(dtype)))?[0] {
            Place::Frame(slot) => Some(slot),
            _ => unreachable!("only accumulators get registers"),
        }
    }

    fn parts(&self, dtype: DType) -> usize {
        (self.inner.lanes * lane_size(dtype)).div_ceil(BYTES)
    }

    fn argument(&mut self, argument: Argument) -> usize {
        self.arguments.iter().position(|&known| known == argument).unwrap_or_else(|| {
            self.arguments.push(argument);
            self.arguments.len() - 1
        })
    }

    fn given(&mut self, argument: Argument, dtype: DType) -> Vector {
        if !self.cells.contains_key(&Cell::Given(argument)) {
            self.given.push((argument, dtype));
        }
        let place = self.places(Cell::Given(argument), 1)[0];
        let value = self.w.push(Node::At(place));
        self.w.vector(dtype, |_, _| value)
    }

    fn places(&mut self, cell: Cell, count: usize) -> Vec<Place> {
        let place = |_| {
            if matches!(cell, Cell::Accumulator(_)) && self.registers > REGISTERS - MAX_RESERVED {
                self.registers -= 1;
                return Place::Register(self.registers);
            }
            self.slots += 1;
            Place::Frame(self.slots - 1)
        };
        self.cells.entry(cell).or_insert_with(|| (0..count).map(place).collect()).clone()
    }

    fn get(&mut self, cell: Cell, dtype: DType) -> Vector {
        let places = self.places(cell, self.parts(dtype));
        self.w.vector(dtype, |w, part| w.push(Node::At(places[part])))
    }

    fn set(&mut self, cell: Cell, value: &Vector) {
        for (place, &part) in self.places(cell, value.parts.len()).into_iter().zip(&value.parts) {
            self.w.push(Node::Store(place, part));
        }
    }
}
