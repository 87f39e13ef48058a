//! The innermost loop as explicit vector code, with a scalar tail. Cranelift has no auto-vectoriser.
//!
//! What does not vary along the loop is computed once before it. What has no vector instruction is done lane by lane.

use cranelift_codegen::ir::types::{I32X4, I64X2};
use cranelift_codegen::ir::{InstBuilder, Type, Value};
use cranelift_frontend::Variable;
use rustc_hash::FxHashSet;

use super::loops::{Emitter, Pointer};
use super::operations::{Order, has_vector_form, scalar_type};
use super::vectors::{PACK, Vectors, vector_type};
use crate::data::DType;
use crate::ir::Binary;
use crate::kernel::{Address, BufferId, Extent, Inst, Loop, NARROW_TERMS, Operation, Reg, Var};

/// How many trips an `f32` sum goes on for before it is widened. The packs of a trip and the lanes each add two terms more.
const NARROW_TRIPS: usize = NARROW_TERMS - 4;
/// About how many vector instructions one trip of an unrolled loop should have.
const UNROLLED_INSTRUCTIONS: usize = 64;

pub(super) fn translate(f: &mut Emitter<'_>, lanes: Option<&Loop>, insts: &[Inst]) {
    let Some(Loop { var, extent, .. }) = lanes.filter(|lanes| lanes.extent.max > 1) else {
        return Body::new(f, insts, lanes.map(|lanes| lanes.var), false).scalar_trip(f, None);
    };
    let mut body = Body::new(f, insts, Some(*var), true);
    let (mut index, end) = (f.int(0), f.extent(extent));
    // The most lanes that may be left.
    let mut left = extent.max;
    for width in [width(extent, insts), PACK] {
        if left >= width && (left == extent.max || left >= 2 * PACK) {
            index = body.vector_loop(f, [index, end], width, left / width, !extent.is_fixed());
            left = if extent.is_fixed() { left % width } else { width - num_integer::gcd(width, extent.granule) };
        }
    }
    if left > 0 {
        f.repeat(index, end, 1, !extent.is_fixed(), |f, index| body.scalar_trip(f, Some(index)));
    }
    body.store_totals(f);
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
}

/// A reduction along the loop, which stays in registers until the loop ends.
struct Total {
    position: usize,
    combine: Binary,
    cell: Pointer,
    /// The dtype of the values and of `vector`; and that of `scalar`, which may be wider.
    dtype: DType,
    wide: DType,
    vector: Variable,
    scalar: Variable,
}

impl Total {
    fn add(&self, f: &mut Emitter<'_>, value: Value) {
        let value = f.apply(Operation::Cast, self.dtype, self.wide, &[value]);
        update(f, self.combine, self.wide, self.scalar, value);
    }
}

struct Body<'k> {
    insts: &'k [Inst],
    var: Option<Var>,
    written: FxHashSet<BufferId>,
    is_invariant: Vec<bool>,
    /// For each instruction with index arithmetic, its value at the first lane.
    starts: Vec<Option<Pointer>>,
    cells: Vec<Cell>,
    totals: Vec<Total>,
}

impl<'k> Body<'k> {
    /// If there `is_loop`, emits what goes before it.
    fn new(f: &mut Emitter<'_>, insts: &'k [Inst], var: Option<Var>, is_loop: bool) -> Self {
        let len = insts.len();
        let (is_invariant, starts, cells) = (vec![false; len], vec![None; len], vec![Cell::Nothing; len]);
        let writers = insts.iter().filter(|inst| !matches!(inst, Inst::Load(..)));
        let written = writers.filter_map(Inst::address).map(|address| address.buffer).collect();
        let mut body = Self { insts, var, written, is_invariant, starts, cells, totals: Vec::new() };
        for (position, inst) in insts.iter().enumerate().filter(|_| is_loop) {
            body.starts[position] = body.start(f, position);
            let is_fixed = |reg: &Reg| body.is_invariant[reg.index()];
            match inst {
                _ if body.step(inst) != 0 => {}
                Inst::Accumulate(combine, address, value) | Inst::Reduce(combine, address, value)
                    if address.indirect.is_none_or(|(index, _)| is_fixed(&index)) =>
                {
                    let (combine, dtype, cell) = (*combine, body.dtype(*value), body.pointer(f, position, None, 0));
                    let (wide, so_far) = match (inst, f.program.buffer(address.buffer).ty.dtype) {
                        (Inst::Accumulate(..), wide) => (wide, f.load_element(wide, cell, Order::Fixed)),
                        _ => {
                            let wide = if combine == Binary::Add { dtype.for_sums() } else { dtype };
                            (wide, f.literal(combine.identity(wide)))
                        }
                    };
                    let [vector, scalar] = [vector_type(dtype), scalar_type(wide)].map(|ty| f.b.declare_var(ty));
                    f.b.def_var(scalar, so_far);
                    body.totals.push(Total { position, combine, cell, dtype, wide, vector, scalar });
                }
                Inst::Store(..) | Inst::Accumulate(..) => {}
                _ if inst.operands().iter().all(is_fixed) => {
                    body.cells[position] = body.one_lane(f, position, None, 0).map_or(Cell::Nothing, Cell::Scalar);
                    body.is_invariant[position] = true;
                }
                _ => {}
            }
        }
        body
    }

    fn scalar_trip(&mut self, f: &mut Emitter<'_>, index: Option<Value>) {
        for position in 0..self.insts.len() {
            if !self.is_invariant[position] {
                self.cells[position] = self.one_lane(f, position, index, 0).map_or(Cell::Nothing, Cell::Scalar);
            }
        }
    }

    /// At most `trips` of `width` lanes, for as long as they fit between `start` and `end`. Returns where it stops.
    fn vector_loop(
        &mut self,
        f: &mut Emitter<'_>,
        [start, end]: [Value; 2],
        width: usize,
        trips: usize,
        may_skip: bool,
    ) -> Value {
        let end = f.b.ins().iadd_imm_s(end, 1 - width as i64);
        let is_widened = self.totals.iter().any(|total| total.dtype != total.wide);
        let mut run = |f: &mut Emitter<'_>, start, end, may_skip| {
            self.start_vector_totals(f);
            let stop = f.repeat(start, end, width, may_skip, |f, index| self.vector_trip(f, index, width));
            self.fold_vector_totals(f);
            stop
        };
        if !is_widened || trips <= NARROW_TRIPS {
            return run(f, start, end, may_skip);
        }
        f.advance(start, end, may_skip, |f, start| {
            let stop = f.b.ins().iadd_imm_s(start, (NARROW_TRIPS * width) as i64);
            let stop = f.b.ins().smin(stop, end);
            run(f, start, stop, false)
        })
    }

    fn vector_trip(&mut self, f: &mut Emitter<'_>, index: Value, width: usize) {
        for position in 0..self.insts.len() {
            if !self.is_invariant[position] {
                self.cells[position] = self.all_lanes(f, position, index, width).unwrap_or_else(|| {
                    let lanes: Vec<_> =
                        (0..width).filter_map(|lane| self.one_lane(f, position, Some(index), lane)).collect();
                    self.insts[position].dtype().map_or(Cell::Nothing, |dtype| Cell::Vectors(f.pack(dtype, &lanes)))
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
                Some(f.load_element(*dtype, pointer, index.map_or(Order::Fixed, |_| self.order(address))))
            }
            Inst::Apply(dtype, operation, args) => {
                let values: smallvec::SmallVec<[_; 3]> = args.iter().map(|&arg| self.scalar(f, arg, lane)).collect();
                Some(f.apply(*operation, self.dtype(args[args.len() - 1]), *dtype, &values))
            }
            Inst::Accumulate(.., reg) | Inst::Reduce(.., reg) if let Some(total) = self.total(position) => {
                let value = self.scalar(f, *reg, lane);
                total.add(f, value);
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
        let is_direct = |address: &Address| address.indirect.is_none_or(|(index, _)| self.is_invariant[index.index()]);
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
                Cell::Vectors(f.load_vectors(*dtype, pointer, width, self.order(address)))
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
                if let Some(total) = self.total(position) =>
            {
                // Adding the vectors pairwise first shortens the chain that runs from trip to trip.
                let mut values = self.natural(f, *reg, width);
                while values.len() > 1 {
                    let (low, high) = values.split_at(values.len() / 2);
                    values = combine_all(f, *combine, total.dtype, low, high);
                }
                update(f, *combine, total.dtype, total.vector, values[0]);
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

    fn start_vector_totals(&self, f: &mut Emitter<'_>) {
        for &Total { combine, dtype, vector, .. } in &self.totals {
            let identity = f.vector_literal(vector_type(dtype), combine.identity(dtype));
            f.b.def_var(vector, identity);
        }
    }

    fn fold_vector_totals(&self, f: &mut Emitter<'_>) {
        for total @ &Total { combine, dtype, .. } in &self.totals {
            let (ty, mut vector) = (vector_type(dtype), f.b.use_var(total.vector));
            for swap in [[2, 3, 0, 1], [1, 0, 3, 2]].iter().take(ty.lane_count().ilog2() as usize) {
                let swapped = f.shuffle(ty, [vector; 2], 4, swap);
                vector = f.apply(Operation::Binary(combine), dtype, dtype, &[vector, swapped]);
            }
            let value = f.lane(dtype, &[vector], 0);
            total.add(f, value);
        }
    }

    fn store_totals(&self, f: &mut Emitter<'_>) {
        for total in &self.totals {
            let dtype = if let Inst::Reduce(..) = self.insts[total.position] { total.dtype } else { total.wide };
            let value = f.b.use_var(total.scalar);
            let value = f.apply(Operation::Cast, total.wide, dtype, &[value]);
            f.store_element(dtype, value, total.cell);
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
        inst.affine().zip(self.var).map_or(0, |(affine, var)| affine.coefficient(var))
    }

    fn scalar(&self, f: &mut Emitter<'_>, reg: Reg, lane: usize) -> Value {
        match &self.cells[reg.index()] {
            Cell::Scalar(value) => *value,
            Cell::Vectors(vectors) => f.lane(self.dtype(reg), vectors, lane),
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

    /// A load in the loop is free if the loop does not write its buffer. Its address must also follow the loop's index, so
    /// that it cannot be hoisted out of its trip, and must not wait for an index to be checked.
    fn order(&self, address: &Address) -> Order {
        let is_written = self.written.contains(&address.buffer);
        let moves = self.var.is_some_and(|var| address.offset.coefficient(var) != 0);
        if moves && address.indirect.is_none() && !is_written { Order::Free } else { Order::Fixed }
    }

    fn total(&self, position: usize) -> Option<&Total> {
        self.totals.iter().find(|total| total.position == position)
    }

    fn dtype(&self, reg: Reg) -> DType {
        self.insts[reg.index()].dtype().expect("only values are read")
    }
}

fn combine_all(f: &mut Emitter<'_>, op: Binary, dtype: DType, left: &[Value], right: &[Value]) -> Vec<Value> {
    left.iter().zip(right).map(|(&a, &b)| f.apply(Operation::Binary(op), dtype, dtype, &[a, b])).collect()
}

fn update(f: &mut Emitter<'_>, op: Binary, dtype: DType, variable: Variable, value: Value) {
    let so_far = f.b.use_var(variable);
    let combined = f.apply(Operation::Binary(op), dtype, dtype, &[so_far, value]);
    f.b.def_var(variable, combined);
}
