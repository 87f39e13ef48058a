//! From an innermost loop to the blocks of its leaf: where its values live, and which patterns of instructions are one.

use rustc_hash::FxHashMap;

use super::Argument;
use super::block::{Block, Node, Place, Stream};
use super::isa::{Isa, Width};
use super::writer::{Constant, Vector, Writer, lane_size};
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Compare, Unary};
use crate::jit::inner_loop::{InnerLoop, Total};
use crate::kernel::{Address, Inst, Operation, Program, Reg};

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
    /// Two trips at once, for a body that would otherwise mostly wait for its own results.
    pub double_trip: Option<Block>,
    pub fold: Block,
    /// The last trip, under a mask, if the length may not be a multiple of the lanes.
    pub tail: Option<Block>,
    pub epilogue: Block,
    pub arguments: Vec<Argument>,
    pub streams: Vec<Stream>,
    pub constants: Vec<Constant>,
    /// The widest register in use, which is the size of a slot.
    pub widest: Width,
    /// The number of frame slots in use before any spill, and the number of registers left for the allocator.
    pub slots: usize,
    pub registers: u8,
}

pub(super) fn blocks(inner: &InnerLoop<'_>, program: &Program, isa: Isa) -> Option<Blocks> {
    let widest = isa.width(inner.lanes * size_of::<f64>());
    let mut selector = Selector {
        inner,
        program,
        w: Writer::new(isa, inner.lanes),
        widest,
        values: Vec::new(),
        mask: None,
        arguments: vec![Argument::Length],
        streams: Vec::new(),
        stream_starts: Vec::new(),
        cells: FxHashMap::default(),
        given: Vec::new(),
        slots: ROUTINE_SLOTS[2] + 1,
        registers: isa.registers(),
    };
    let trip = selector.block(Selector::trip)?;
    let transfers = trip.iter().filter(|node| matches!(node, Node::Transfer(_))).count();
    if transfers * inner.lanes > trip.iter().filter(|node| matches!(node, Node::Compute(..))).count() {
        return None;
    }
    let is_doubled = transfers == 0 && selector.counters().is_empty() && is_worth_doubling(inner);
    let double_trip = if is_doubled { Some(selector.block(Selector::double_trip)?) } else { None };
    let tail = if inner.has_tail() { Some(selector.block(Selector::tail)?) } else { None };
    let (start, fold) = (selector.block(Selector::start)?, selector.block(Selector::fold)?);
    let (epilogue, prologue) = (selector.block(Selector::epilogue)?, selector.block(Selector::prologue)?);
    let Selector { w, arguments, streams, slots, registers, .. } = selector;
    Some(Blocks {
        prologue,
        start,
        trip,
        double_trip,
        fold,
        tail,
        epilogue,
        arguments,
        streams,
        constants: w.constants,
        widest,
        slots,
        registers,
    })
}

/// Whether to unroll the loop by two. A multiply-add has a latency of four cycles and two can start in each, so one trip of a
/// polynomial leaves the units mostly idle. More than two reductions would leave no registers for the second trip.
fn is_worth_doubling(inner: &InnerLoop<'_>) -> bool {
    inner.extent.max >= 8 * inner.lanes && inner.totals.len() <= 2
}

/// Something that outlasts a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Cell {
    /// An argument in every lane of one register: a value that does not vary, or a reduction's result so far.
    Given(Argument),
    /// For the instruction at a position: the partial results of its reduction; its index in each lane; its elements on their way
    /// between registers and a stream that is not contiguous.
    Accumulator(usize),
    Counter(usize),
    Staged(usize),
}

pub(super) struct Selector<'a> {
    pub inner: &'a InnerLoop<'a>,
    pub program: &'a Program,
    pub w: Writer,
    widest: Width,
    /// The results of the instructions so far, in this block.
    values: Vec<Option<Vector>>,
    /// In the tail, the lanes that exist.
    pub mask: Option<Vector>,
    arguments: Vec<Argument>,
    pub streams: Vec<Stream>,
    /// For each stream, the address that its pointer holds. Its other accesses are at constant offsets from that.
    pub stream_starts: Vec<&'a Address>,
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
            let first = self.w.splat(first, DType::I64);
            let offsets = self.w.constant(DType::I64, |lane| (lane as i64 * step) as u64);
            let indices = self.w.binary(Binary::Add, &first, &offsets)?;
            self.set(Cell::Counter(position), &indices);
        }
        for (argument, dtype) in self.given.clone() {
            let place = Place::Argument(self.argument(argument));
            let value = self.w.broadcast(place, dtype, self.widest);
            self.w.push(Node::Store(self.cells[&Cell::Given(argument)][0], self.widest, value));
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

    fn body(&mut self) -> Option<()> {
        for (position, inst) in self.inner.varying() {
            self.values[position] = self.inst(position, inst)?;
        }
        Some(())
    }

    fn trip(&mut self) -> Option<()> {
        self.body()?;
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

    fn double_trip(&mut self) -> Option<()> {
        self.with_lanes(2 * self.inner.lanes, Self::trip)
    }

    fn with_lanes<T>(&mut self, lanes: usize, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.w.lanes, lanes);
        let written = write(self);
        self.w.lanes = outer;
        written
    }

    fn tail(&mut self) -> Option<()> {
        let left = self.w.splat(Place::Frame(LANES_LEFT), DType::I32);
        let lanes = self.w.constant(DType::I32, |lane| lane as u64);
        self.mask = Some(self.w.compare(Compare::Greater, &left, &lanes));
        self.body()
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
            let result = self.with_lanes(1, |s| s.given(argument, total.wide));
            let place = Place::Argument(self.argument(argument));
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
            Operation::MulAdd | Operation::Check(..) | Operation::Label(_) => return None,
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
        let is_double = self.w.lanes > self.inner.lanes;
        let trips = if is_double { self.w.halves(&value).to_vec() } else { vec![value] };
        self.with_lanes(self.inner.lanes, |s| {
            let cell = Cell::Accumulator(total.position);
            let so_far = s.get(cell, total.dtype);
            let sum = trips.iter().try_fold(so_far, |so_far, trip| s.w.binary(total.combine, &so_far, trip))?;
            s.set(cell, &sum);
            Some(())
        })
    }

    fn add_to_total(&mut self, total: &Total, partial: &Vector) -> Option<()> {
        let (argument, folded) = (Argument::Total(total.position), self.w.folded(total.combine, partial)?);
        self.with_lanes(1, |s| {
            let (folded, so_far) = (s.w.cast(&folded, total.wide)?, s.given(argument, total.wide));
            let result = s.w.binary(total.combine, &folded, &so_far)?;
            s.set(Cell::Given(argument), &result);
            Some(())
        })
    }

    pub fn argument(&mut self, argument: Argument) -> usize {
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
        self.w.uniform(dtype, |w, width| w.push(Node::At(place, width)))
    }

    pub fn places(&mut self, cell: Cell, count: usize) -> Vec<Place> {
        let place = |_| {
            // Accumulators may take half of the registers.
            if matches!(cell, Cell::Accumulator(_)) && self.registers > self.w.isa.registers() / 2 {
                self.registers -= 1;
                return Place::Register(self.registers);
            }
            self.slots += 1;
            Place::Frame(self.slots - 1)
        };
        self.cells.entry(cell).or_insert_with(|| (0..count).map(place).collect()).clone()
    }

    pub fn get(&mut self, cell: Cell, dtype: DType) -> Vector {
        let places = self.places(cell, self.w.registers(lane_size(dtype)).1);
        self.w.vector(dtype, |w, width, part| w.push(Node::At(places[part], width)))
    }

    pub fn set(&mut self, cell: Cell, value: &Vector) {
        for (place, &part) in self.places(cell, value.parts.len()).into_iter().zip(&value.parts) {
            self.w.push(Node::Store(place, value.width, part));
        }
    }
}
