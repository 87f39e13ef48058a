//! An innermost loop in Cranelift: a call of its wide leaf; or explicit vector code with a scalar tail, since Cranelift has no
//! auto-vectoriser.
//!
//! What does not vary along the loop is computed once before it. What has no vector instruction is done lane by lane.

use cranelift_codegen::ir::types::{I32X4, I64X2};
use cranelift_codegen::ir::{InstBuilder, Type, Value};
use cranelift_frontend::Variable;

use super::inner_loop::{InnerLoop, Total};
use super::loops::{Emitter, Pointer};
use super::operations::{Order, has_vector_form, scalar_type};
use super::vectors::{PACK, Vectors, vector_type};
use crate::data::DType;
use crate::ir::Binary;
use crate::kernel::{Address, Extent, Inst, Loop, Operation, Place, Reg};

/// About how many vector instructions one trip of an unrolled loop should have.
const UNROLLED_INSTRUCTIONS: usize = 64;

pub(super) fn translate(f: &mut Emitter<'_>, lanes: Option<&Loop>, insts: &[Inst]) {
    let Some(lanes) = lanes.filter(|lanes| lanes.extent.max > 1) else {
        return straight_line(f, insts);
    };
    let mut inner = InnerLoop::new(lanes, insts, f.program, f.has_elementary());
    inner.block = f.block;
    let mut body = Body::new(f, &inner.insts, Some(&inner));
    if body.call_leaf(f, &inner).is_none() {
        if inner.totals.is_empty() || inner.lanes < PACK { body.map(f, &inner) } else { body.reduce(f, &inner) }
    }
    body.store_totals(f);
}

fn straight_line(f: &mut Emitter<'_>, insts: &[Inst]) {
    #[cfg(target_arch = "x86_64")]
    if matches!(f.vectors, super::target::Vectors::Wide(_)) && super::wide::suits_straight_line(insts) {
        let inner = InnerLoop::once(insts);
        if Body::new(f, &inner.insts, None).call_leaf(f, &inner).is_some() {
            return;
        }
    }
    Body::new(f, insts, None).scalar_trip(f, None);
}

/// The lanes in one trip: several packs if the body is short, unless that would leave a long tail.
fn width(extent: &Extent, insts: &[Inst]) -> usize {
    let vectors = |inst: &Inst| match inst {
        Inst::Literal(_) => 0,
        Inst::Apply(dtype, operation, _) if !has_vector_form(*operation, *dtype) => PACK,
        _ => inst.dtype().map_or(1, |dtype| dtype.size().div_ceil(4)),
    };
    let per_pack: usize = insts.iter().map(vectors).sum();
    let is_good =
        |&width: &usize| per_pack * width / PACK <= UNROLLED_INSTRUCTIONS && 2 * width <= extent.max.max(2 * PACK * 2);
    [4 * PACK, 2 * PACK].into_iter().filter(|&width| width <= extent.max).find(is_good).unwrap_or(PACK)
}

/// The value of an instruction.
#[derive(Clone)]
enum Cell {
    Nothing,
    /// The same in every lane; or, in the scalar loop, that of the one lane.
    Scalar(Value),
    Vectors(Vectors),
    /// One scalar for each lane, of what only addresses are made of.
    Lanes(Vec<Value>),
}

/// The variables of a reduction along the loop.
struct Accumulator {
    total: Total,
    /// Where the result goes.
    cell: Pointer,
    /// The partial result of each lane, and the total so far.
    vectors: Vec<Variable>,
    scalar: Variable,
    /// In the tail, where its elements wait to be combined as the lanes of a trip are, with the index that it starts at.
    tail: Option<(Value, Value)>,
}

impl Accumulator {
    fn add(&self, f: &mut Emitter<'_>, value: Value) {
        let value = f.apply(Operation::Cast, self.total.dtype, self.total.wide, &[value]);
        update(f, self.total.combine, self.total.wide, self.scalar, value);
    }

    fn identity(&self, f: &mut Emitter<'_>) -> Vectors {
        let Total { combine, dtype, .. } = self.total;
        vec![f.vector_literal(vector_type(dtype), combine.identity(dtype)); self.vectors.len()]
    }

    /// Combines the lanes, the upper half with the lower again and again, and adds the result to the total.
    fn fold(&self, f: &mut Emitter<'_>, mut vectors: Vectors) {
        let (Total { combine, dtype, .. }, ty) = (self.total, vector_type(self.total.dtype));
        while let half @ 1.. = vectors.len() / 2 {
            vectors = combine_all(f, combine, dtype, &vectors[..half], &vectors[half..]);
        }
        for swap in [[2, 3, 0, 1], [1, 0, 3, 2]].iter().take(ty.lane_count().ilog2() as usize) {
            let swapped = f.shuffle(ty, [vectors[0]; 2], 4, swap);
            vectors = combine_all(f, combine, dtype, &vectors, &[swapped]);
        }
        let value = f.lane(dtype, &vectors, 0);
        self.add(f, value);
    }
}

struct Body<'k> {
    insts: &'k [Inst],
    /// `None` for code that runs once.
    inner: Option<&'k InnerLoop<'k>>,
    /// For each instruction with index arithmetic, its value at the first lane.
    starts: Vec<Option<Pointer>>,
    cells: Vec<Cell>,
    only_indexes: Vec<bool>,
    accumulators: Vec<Accumulator>,
}

impl<'k> Body<'k> {
    /// Emits what goes before the loop, if there is one.
    fn new(f: &mut Emitter<'_>, insts: &'k [Inst], inner: Option<&'k InnerLoop<'k>>) -> Self {
        let (starts, cells) = (vec![None; insts.len()], vec![Cell::Nothing; insts.len()]);
        let mut body =
            Self { insts, inner, starts, cells, only_indexes: only_indexes(insts), accumulators: Vec::new() };
        let Some(inner) = inner else { return body };
        for (position, inst) in insts.iter().enumerate() {
            body.starts[position] = body.start(f, position);
            if inner.is_invariant[position] {
                body.cells[position] = body.one_lane(f, position, None, 0).map_or(Cell::Nothing, Cell::Scalar);
            }
            let Some(&total) = inner.total(position) else { continue };
            let (cell, ty) = (body.pointer(f, position, None, 0), vector_type(total.dtype));
            let so_far = match inst {
                Inst::Accumulate(..) => f.load_element(total.wide, cell, Order::Fixed),
                _ => f.literal(total.combine.identity(total.wide)),
            };
            let vectors = (0..inner.lanes / ty.lane_count() as usize).map(|_| f.b.declare_var(ty)).collect();
            let scalar = f.b.declare_var(scalar_type(total.wide));
            f.b.def_var(scalar, so_far);
            body.accumulators.push(Accumulator { total, cell, vectors, scalar, tail: None });
        }
        body
    }

    /// Runs the loop as a wide leaf, unless there is none for it.
    #[cfg(target_arch = "x86_64")]
    fn call_leaf(&self, f: &mut Emitter<'_>, inner: &InnerLoop<'_>) -> Option<()> {
        use super::inner_loop::Argument;
        let super::target::Vectors::Wide(isa) = f.vectors else { return None };
        let leaf = super::wide::compile(inner, f.program, isa, f.leaves.is_some())?;
        let scalar_of = |position| self.accumulator(position).expect("it is a reduction").scalar;
        let argument = |argument: &Argument| {
            let (value, dtype) = match *argument {
                Argument::Length => return f.extent(inner.extent),
                Argument::Start(position) => {
                    let Pointer { base, bytes } = self.pointer(f, position, None, 0);
                    return f.b.ins().iadd_imm_s(base, bytes);
                }
                Argument::Scalar(reg) => (self.scalar(f, reg, 0), self.dtype(reg)),
                Argument::Total(position) => {
                    (f.b.use_var(scalar_of(position)), self.dtype(self.insts[position].operands()[0]))
                }
            };
            if dtype == DType::Bool { f.b.ins().bmask(I32X4.lane_type(), value) } else { value }
        };
        let arguments: Vec<_> = leaf.arguments.iter().map(argument).collect();
        let memory = f.call_leaf(&leaf, &arguments).map_err(|error| _ = f.error.get_or_insert(error)).ok()?;
        for Accumulator { total, scalar, .. } in &self.accumulators {
            let number =
                leaf.arguments.iter().position(|&it| it == Argument::Total(total.position)).expect("it is an argument");
            let result = f.load_element(total.wide, Pointer { base: memory, bytes: 8 * number as i64 }, Order::Fixed);
            let result = if total.wide == DType::Bool { f.b.ins().band_imm_u(result, 1) } else { result };
            f.b.def_var(*scalar, result);
        }
        Some(())
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn call_leaf(&self, _: &mut Emitter<'_>, _: &InnerLoop<'_>) -> Option<()> {
        None
    }

    /// A loop whose trips may have any width: an unrolled one, one of single packs, and a scalar one for the rest.
    fn map(&mut self, f: &mut Emitter<'_>, InnerLoop { extent, .. }: &InnerLoop<'_>) {
        let (mut index, end) = (f.int(0), f.extent(extent));
        // The most lanes that may be left.
        let mut left = extent.max;
        for width in [width(extent, self.insts), PACK] {
            if left >= width && (left == extent.max || left >= 2 * PACK) {
                let last = f.b.ins().iadd_imm_s(end, 1 - width as i64);
                index = f.repeat(index, last, width, !extent.is_fixed(), |f, index| self.vector_trip(f, index, width));
                left = if extent.is_fixed() { left % width } else { width - num_integer::gcd(width, extent.granule) };
            }
        }
        if left > 0 {
            f.repeat(index, end, 1, !extent.is_fixed(), |f, index| self.scalar_trip(f, Some(index)));
        }
    }

    /// A loop with reductions, in the [order](super::inner_loop) that every back end keeps.
    fn reduce(&mut self, f: &mut Emitter<'_>, inner: &InnerLoop<'_>) {
        let (start, end, may_skip) = (f.int(0), f.extent(inner.extent), !inner.extent.is_fixed());
        let last = f.b.ins().iadd_imm_s(end, 1 - inner.lanes as i64);
        let rest = f.advance(start, last, may_skip, |f, start| {
            let stop = inner.chunk().map_or(last, |len| {
                let stop = f.b.ins().iadd_imm_s(start, len as i64);
                f.b.ins().smin(stop, last)
            });
            for accumulator in &self.accumulators {
                accumulator.vectors.iter().zip(accumulator.identity(f)).for_each(|(&lanes, it)| f.b.def_var(lanes, it));
            }
            let stop = f.repeat(start, stop, inner.lanes, false, |f, index| self.vector_trip(f, index, inner.lanes));
            for accumulator in &self.accumulators {
                let vectors = accumulator.vectors.iter().map(|&lanes| f.b.use_var(lanes)).collect();
                accumulator.fold(f, vectors);
            }
            stop
        });
        if !inner.has_tail() {
            return;
        }
        // Only floats have a result that depends on the order.
        for accumulator in self.accumulators.iter_mut().filter(|it| it.total.dtype.is_float()) {
            let (base, identity) =
                (f.stack_memory(inner.lanes * accumulator.total.dtype.size()), accumulator.identity(f));
            f.store_vectors(accumulator.total.dtype, &identity, Pointer { base, bytes: 0 });
            accumulator.tail = Some((base, rest));
        }
        f.repeat(rest, end, 1, may_skip, |f, index| self.scalar_trip(f, Some(index)));
        for (accumulator, (base, _)) in self.accumulators.iter().filter_map(|it| Some((it, it.tail?))) {
            let vectors =
                f.load_vectors(accumulator.total.dtype, Pointer { base, bytes: 0 }, inner.lanes, Order::Fixed);
            accumulator.fold(f, vectors);
        }
    }

    fn scalar_trip(&mut self, f: &mut Emitter<'_>, index: Option<Value>) {
        for position in 0..self.insts.len() {
            if !self.is_invariant(position) {
                self.cells[position] = self.one_lane(f, position, index, 0).map_or(Cell::Nothing, Cell::Scalar);
            }
        }
    }

    fn vector_trip(&mut self, f: &mut Emitter<'_>, index: Value, width: usize) {
        for position in 0..self.insts.len() {
            if !self.is_invariant(position) {
                let is_index = self.only_indexes[position];
                let whole = (!is_index).then(|| self.all_lanes(f, position, index, width)).flatten();
                self.cells[position] = whole.unwrap_or_else(|| {
                    let lanes: Vec<_> =
                        (0..width).filter_map(|lane| self.one_lane(f, position, Some(index), lane)).collect();
                    match self.insts[position].dtype() {
                        Some(_) if is_index => Cell::Lanes(lanes),
                        dtype => dtype.map_or(Cell::Nothing, |dtype| Cell::Vectors(f.pack(dtype, &lanes))),
                    }
                });
            }
        }
    }

    /// An instruction for the one element at `index + lane`.
    fn one_lane(&self, f: &mut Emitter<'_>, position: usize, index: Option<Value>, lane: usize) -> Option<Value> {
        match &self.insts[position] {
            Inst::Literal(value) => Some(f.literal(*value)),
            Inst::Index(_) => {
                let Pointer { base, bytes } = self.pointer(f, position, index, lane);
                Some(f.b.ins().iadd_imm_s(base, bytes))
            }
            Inst::Load(dtype, address) => {
                let pointer = self.pointer(f, position, index, lane);
                let order = index.map_or(Order::Fixed, |_| self.order(f, &self.insts[position], address));
                Some(f.load_element(*dtype, pointer, order))
            }
            Inst::Apply(dtype, operation, args) => {
                let values: smallvec::SmallVec<[_; 3]> = args.iter().map(|&arg| self.scalar(f, arg, lane)).collect();
                Some(f.apply(*operation, self.dtype(args[args.len() - 1]), *dtype, &values))
            }
            Inst::Accumulate(.., reg) | Inst::Reduce(.., reg) if let Some(accumulator) = self.accumulator(position) => {
                let value = self.scalar(f, *reg, lane);
                match accumulator.tail.zip(index) {
                    Some(((lanes, start), index)) => {
                        let lane = f.b.ins().isub(index, start);
                        let base = f.add_multiple(lanes, lane, accumulator.total.dtype.size() as i64);
                        f.store(value, Pointer { base, bytes: 0 });
                    }
                    None => accumulator.add(f, value),
                }
                None
            }
            Inst::Store(_, reg) | Inst::Reduce(.., reg) => {
                let (value, pointer) = (self.scalar(f, *reg, lane), self.pointer(f, position, index, lane));
                f.store_element(self.dtype(*reg), value, pointer);
                None
            }
            Inst::Accumulate(combine, address, reg) => {
                let dtype = f.program.buffer(address.buffer).ty.dtype;
                let (value, pointer) = (self.scalar(f, *reg, lane), self.pointer(f, position, index, lane));
                let values = [
                    f.load_element(dtype, pointer, Order::Fixed),
                    f.apply(Operation::Cast, self.dtype(*reg), dtype, &[value]),
                ];
                let combined = f.apply(Operation::Binary(*combine), dtype, dtype, &values);
                f.store_element(dtype, combined, pointer);
                None
            }
        }
    }

    /// An instruction for `width` elements from `index` on, if it has a vector form.
    fn all_lanes(&self, f: &mut Emitter<'_>, position: usize, index: Value, width: usize) -> Option<Cell> {
        let inst = &self.insts[position];
        let is_direct = |address: &Address| address.indirect.is_none_or(|(index, _)| self.is_invariant(index.index()));
        let is_contiguous = self.step(inst) == 1 && inst.address().is_some_and(is_direct);
        Some(match inst {
            Inst::Index(_) => {
                let first = self.one_lane(f, position, Some(index), 0)?;
                let first = f.splat(DType::I64, I64X2, first);
                let offsets: Vec<u8> =
                    (0..width as i64).flat_map(|lane| (lane * self.step(inst)).to_le_bytes()).collect();
                let offsets: Vectors = offsets.chunks(16).map(|bytes| f.vector(I64X2, bytes)).collect();
                Cell::Vectors(offsets.into_iter().map(|offsets| f.b.ins().iadd(first, offsets)).collect())
            }
            Inst::Load(dtype, address) if is_contiguous => {
                let pointer = self.pointer(f, position, Some(index), 0);
                Cell::Vectors(f.load_vectors(*dtype, pointer, width, self.order(f, inst, address)))
            }
            Inst::Apply(dtype, Operation::Cast, args) => {
                let values = self.natural(f, args[0], width);
                Cell::Vectors(f.converted(&values, self.dtype(args[0]), *dtype)?)
            }
            Inst::Apply(dtype, operation, args) if has_vector_form(*operation, *dtype) => {
                Cell::Vectors(self.apply(f, *operation, *dtype, args, width))
            }
            Inst::Store(_, reg) if is_contiguous => {
                let (values, pointer) = (self.natural(f, *reg, width), self.pointer(f, position, Some(index), 0));
                f.store_vectors(self.dtype(*reg), &values, pointer);
                Cell::Nothing
            }
            Inst::Accumulate(combine, _, reg) | Inst::Reduce(combine, _, reg)
                if let Some(accumulator) = self.accumulator(position) =>
            {
                for (&lanes, value) in accumulator.vectors.iter().zip(self.natural(f, *reg, width)) {
                    update(f, *combine, accumulator.total.dtype, lanes, value);
                }
                Cell::Nothing
            }
            Inst::Accumulate(combine, address, reg) if is_contiguous => {
                let dtype = f.program.buffer(address.buffer).ty.dtype;
                let (values, pointer) = (self.natural(f, *reg, width), self.pointer(f, position, Some(index), 0));
                let (values, so_far) = (
                    f.converted(&values, self.dtype(*reg), dtype)?,
                    f.load_vectors(dtype, pointer, width, Order::Fixed),
                );
                let combined = combine_all(f, *combine, dtype, &so_far, &values);
                f.store_vectors(dtype, &combined, pointer);
                Cell::Nothing
            }
            _ => return None,
        })
    }

    fn apply(&self, f: &mut Emitter<'_>, operation: Operation, dtype: DType, args: &[Reg], width: usize) -> Vectors {
        let from = self.dtype(args[args.len() - 1]);
        // Masks keep the width that their comparison gave them for as long as they can.
        let first_vector = args.iter().find_map(|arg| match &self.cells[arg.index()] {
            Cell::Vectors(vectors) => Some(f.type_of(vectors[0])),
            _ => None,
        });
        let ty = if from == DType::Bool { first_vector.unwrap_or(I32X4) } else { vector_type(from) };
        let operands: Vec<_> = (args.iter())
            .map(|&arg| self.vectors(f, arg, if self.dtype(arg) == DType::Bool { ty.as_int() } else { ty }, width))
            .collect();
        let one_vector =
            |i: usize| f.apply(operation, from, dtype, &operands.iter().map(|operand| operand[i]).collect::<Vec<_>>());
        (0..operands[0].len()).map(one_vector).collect()
    }

    fn store_totals(&self, f: &mut Emitter<'_>) {
        for &Accumulator { total, cell, scalar, .. } in &self.accumulators {
            let dtype = if let Inst::Reduce(..) = self.insts[total.position] { total.dtype } else { total.wide };
            let value = f.b.use_var(scalar);
            let value = f.apply(Operation::Cast, total.wide, dtype, &[value]);
            f.store_element(dtype, value, cell);
        }
    }

    /// The index arithmetic of an instruction at the first lane: in bytes for an address, else a plain number.
    fn start(&self, f: &mut Emitter<'_>, position: usize) -> Option<Pointer> {
        match &self.insts[position] {
            Inst::Index(index) => Some(Pointer { base: f.affine(index), bytes: 0 }),
            inst => inst.address().map(|address| f.pointer(address)),
        }
    }

    /// The same at `index + lane`.
    fn pointer(&self, f: &mut Emitter<'_>, position: usize, index: Option<Value>, lane: usize) -> Pointer {
        let inst = &self.insts[position];
        let Pointer { mut base, bytes } =
            self.starts[position].or_else(|| self.start(f, position)).expect("it has an index");
        let size = inst.address().map_or(1, |address| f.program.buffer(address.buffer).ty.dtype.size() as i64);
        if let Some((chosen, stride)) = inst.address().and_then(|address| address.indirect) {
            let chosen = self.scalar(f, chosen, lane);
            base = f.add_multiple(base, chosen, stride as i64 * size);
        }
        let step = self.step(inst) * size;
        Pointer {
            base: index.map_or(base, |index| f.add_multiple(base, index, step)),
            bytes: bytes + lane as i64 * step,
        }
    }

    /// How far an instruction's index moves from one lane to the next.
    fn step(&self, inst: &Inst) -> i64 {
        self.inner.map_or(0, |inner| inner.step(inst))
    }

    fn scalar(&self, f: &mut Emitter<'_>, reg: Reg, lane: usize) -> Value {
        match &self.cells[reg.index()] {
            Cell::Scalar(value) => *value,
            Cell::Vectors(vectors) => f.lane(self.dtype(reg), vectors, lane),
            Cell::Lanes(lanes) => lanes[lane],
            Cell::Nothing => unreachable!("only values are read"),
        }
    }

    fn vectors(&self, f: &mut Emitter<'_>, reg: Reg, ty: Type, width: usize) -> Vectors {
        let vector = match (&self.cells[reg.index()], &self.insts[reg.index()]) {
            (Cell::Vectors(vectors), _) => return f.resized(vectors, ty),
            (_, Inst::Literal(value)) => f.vector_literal(ty, *value),
            _ => {
                let scalar = self.scalar(f, reg, 0);
                f.splat(self.dtype(reg), ty, scalar)
            }
        };
        vec![vector; width / ty.lane_count() as usize]
    }

    /// A value in the vector type of its dtype.
    fn natural(&self, f: &mut Emitter<'_>, reg: Reg, width: usize) -> Vectors {
        self.vectors(f, reg, vector_type(self.dtype(reg)), width)
    }

    /// Cranelift may move a load only if nothing in the function writes its memory. The address must also follow the loop's index,
    /// so that it cannot be hoisted out of its trip, and must not wait for an index to be checked.
    fn order(&self, f: &Emitter<'_>, inst: &Inst, address: &Address) -> Order {
        let is_read_only = matches!(f.program.buffer(address.buffer).place, Place::Input(_) | Place::Constant(_));
        if is_read_only && self.step(inst) != 0 && address.indirect.is_none() { Order::Free } else { Order::Fixed }
    }

    fn is_invariant(&self, position: usize) -> bool {
        self.inner.is_some_and(|inner| inner.is_invariant[position])
    }

    fn accumulator(&self, position: usize) -> Option<&Accumulator> {
        self.accumulators.iter().find(|it| it.total.position == position)
    }

    fn dtype(&self, reg: Reg) -> DType {
        self.insts[reg.index()].dtype().expect("only values are read")
    }
}

/// For each instruction, whether it loads, widens or checks an index that only addresses use. Those take one lane at a time,
/// so a vector of such indices would have to be taken apart again.
fn only_indexes(insts: &[Inst]) -> Vec<bool> {
    let is_eligible = |inst: &Inst| {
        inst.dtype().is_some_and(DType::is_integer)
            && matches!(inst, Inst::Load(..) | Inst::Apply(_, Operation::Cast | Operation::Check(..), _))
    };
    let mut only_indexes: Vec<_> = insts.iter().map(is_eligible).collect();
    for (position, inst) in insts.iter().enumerate().rev() {
        let values = match inst {
            Inst::Apply(_, _, args) if !only_indexes[position] => &args[..],
            Inst::Store(_, value) | Inst::Accumulate(.., value) | Inst::Reduce(.., value) => {
                std::slice::from_ref(value)
            }
            _ => &[],
        };
        values.iter().for_each(|value| only_indexes[value.index()] = false);
    }
    only_indexes
}

fn combine_all(f: &mut Emitter<'_>, op: Binary, dtype: DType, left: &[Value], right: &[Value]) -> Vec<Value> {
    left.iter().zip(right).map(|(&a, &b)| f.apply(Operation::Binary(op), dtype, dtype, &[a, b])).collect()
}

fn update(f: &mut Emitter<'_>, op: Binary, dtype: DType, variable: Variable, value: Value) {
    let so_far = f.b.use_var(variable);
    let combined = f.apply(Operation::Binary(op), dtype, dtype, &[so_far, value]);
    f.b.def_var(variable, combined);
}
