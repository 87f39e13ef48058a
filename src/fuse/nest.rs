//! The loops around a body: which axis the vectors run along, its tiles, the tasks, and the accumulators.

use super::body::Body;
use super::memory::Buffers;
use super::{Address, Affine, Extent, Inst, Kernel, Loop, Operation, Reg, Stmt, Var, tiles};
use crate::data::{DType, Scalar};
use crate::ir::Binary;

/// Elements in a tile whose intermediate values wait in memory for a call: they should all stay in the L1 cache.
pub(super) const TILE: usize = 512;
/// Elements in a tile otherwise. Each is one block of a sum.
const BLOCK: usize = 4096;
/// An axis this short goes inside the tile loop, so that each tile is loaded once.
const SHORT_AXIS: usize = 4;
/// The least work, in ops on one element, that pays for a task.
const TASK_WORK: usize = 1 << 19;
const MAX_TASKS: usize = 32;
/// The cost of a call, in ops.
const CALL_WORK: usize = 8;

/// An axis of the index space, after neighbours that are contiguous in every buffer have been merged.
#[derive(Clone, Copy)]
struct Axis {
    var: Var,
    len: usize,
}

/// A loop, and how far one of its steps moves along its axis.
#[derive(Clone)]
struct Level {
    looping: Loop,
    axis: Var,
    stride: usize,
}

/// All loops of a kernel, outermost first. The first is the task, and the last the lanes.
struct Nest {
    levels: Vec<Level>,
}

pub(super) fn kernel(body: Body, buffers: &mut Buffers) -> Kernel {
    let Body { space, mut insts, scopes } = body;
    let mut axes = merge_axes(space.iter().zip(0..).map(|(&len, var)| Axis { var: Var(var), len }), &mut insts);
    let Some(position) = vector_axis(&axes, &insts) else {
        return Kernel { tasks: 1, body: vec![Stmt::Lanes(None, insts)], finish: Vec::new(), scopes };
    };
    let (lanes, after) = (axes[position], axes.split_off(position).split_off(1));
    let nest = Nest::new(&axes, lanes, &after, &insts, buffers);
    let (tasks, innermost) = (nest.levels[0].looping.extent.max, nest.levels.len() - 1);

    // What goes before and after each loop; the task's place is taken by the loop inside it.
    let mut around: Vec<[Vec<Stmt>; 2]> = nest.levels.iter().map(|_| Default::default()).collect();
    let mut finish = Vec::new();
    for inst in &mut insts {
        let Inst::Accumulate(combine, address @ Address { indirect: None, .. }, _) = inst else {
            inst.affine_mut().into_iter().for_each(|affine| *affine = nest.substitute(affine));
            continue;
        };
        let accumulator = nest.accumulator(*combine, address, buffers);
        *address = accumulator.cell.clone();
        let [before, after] = &mut around[accumulator.level.max(1)];
        before.push(accumulator.start());
        if accumulator.level == 0 {
            finish.extend(accumulator.combine_tasks(tasks, Var(nest.levels.len() as u32)));
        } else {
            after.push(accumulator.store(accumulator.cell.clone()));
        }
    }

    let mut body = tiles::cut_at_calls(nest.levels[innermost].looping.clone(), insts, tasks, buffers);
    for (depth, [mut before, after]) in around.into_iter().enumerate().skip(1).rev() {
        if depth < innermost {
            body = vec![Stmt::Loop(nest.levels[depth].looping.clone(), body)];
        }
        before.extend(body.into_iter().chain(after));
        body = before;
    }
    Kernel { tasks, body, finish, scopes }
}

/// Merges each axis into the next wherever every address runs through the two as through one.
fn merge_axes(axes: impl Iterator<Item = Axis>, insts: &mut [Inst]) -> Vec<Axis> {
    let mut merged: Vec<Axis> = Vec::new();
    for mut axis in axes {
        let runs_on = |outer: &mut Axis| {
            let mut affines = insts.iter().filter_map(Inst::affine);
            affines.all(|affine| affine.coefficient(outer.var) == affine.coefficient(axis.var) * axis.len as i64)
        };
        if let Some(outer) = merged.pop_if(runs_on) {
            insts
                .iter_mut()
                .filter_map(Inst::affine_mut)
                .for_each(|affine| affine.terms.retain(|term| term.0 != outer.var));
            axis.len *= outer.len;
        }
        merged.push(axis);
    }
    merged
}

/// The position of the axis along which vectors cost least: long, and contiguous or constant in most buffers.
fn vector_axis(axes: &[Axis], insts: &[Inst]) -> Option<usize> {
    let start_up = 8 + 32 * insts.iter().filter(|inst| inst.is_call()).count();
    let cost_per_element = |axis: &Axis| {
        let access = |address: &Address| match address.offset.coefficient(axis.var) {
            0 if address.indirect.is_some() => 2.0,
            0 | 1 => 0.0,
            -16..=16 => 1.0,
            _ => 4.0,
        };
        let iterations = axis.len / 4 + axis.len % 4;
        let accesses: f64 = insts.iter().filter_map(Inst::address).map(access).sum();
        accesses + (iterations * insts.len() + start_up) as f64 / axis.len as f64
    };
    (0..axes.len()).rev().min_by(|&a, &b| cost_per_element(&axes[a]).total_cmp(&cost_per_element(&axes[b])))
}

impl Nest {
    fn new(before: &[Axis], lanes: Axis, after: &[Axis], insts: &[Inst], buffers: &Buffers) -> Self {
        let calls = insts.iter().filter(|inst| inst.is_call()).count();
        let tile =
            lanes.len.min(if calls > 0 || before.len() + after.len() > 0 && lanes.len > BLOCK { TILE } else { BLOCK });
        let tiles = lanes.len.div_ceil(tile);
        let (long, short): (Vec<Axis>, Vec<Axis>) = before.iter().partition(|axis| axis.len > SHORT_AXIS);
        let whole = |axis: &Axis| (axis.var, axis.len, 1);
        let mut outer: Vec<_> = long.iter().map(whole).collect();
        outer.extend((tiles > 1).then_some((lanes.var, tiles, tile)));
        outer.extend(short.iter().chain(after).map(whole));

        let (first_axis, trips, first_stride) = outer.first().copied().unwrap_or((lanes.var, 1, lanes.len));
        let elements = before.iter().chain(after).map(|axis| axis.len).product::<usize>() * lanes.len;
        let mut tasks = (elements.saturating_mul(insts.len() + CALL_WORK * calls) / TASK_WORK).min(MAX_TASKS);
        for inst in insts {
            match inst {
                // Two tasks of a scatter could meet at one element.
                Inst::Accumulate(_, Address { indirect: Some(_), .. }, _) => tasks = 1,
                // Each task has its own copy of a result that is summed across tasks.
                Inst::Accumulate(_, result, _) if result.offset.coefficient(first_axis) == 0 => {
                    tasks = tasks.min(elements / buffers.ty(result.buffer).shape.size() / 16);
                }
                _ => {}
            }
        }
        let chunk = trips.div_ceil(1 << tasks.max(1).ilog2());
        let tasks = trips.div_ceil(chunk);

        let mut nest = Self { levels: Vec::new() };
        nest.push(Extent::fixed(tasks), first_axis, if tasks > 1 { chunk * first_stride } else { 0 });
        for (position, &(axis, len, stride)) in outer.iter().enumerate() {
            let extent = if position == 0 {
                Extent::piece(len, chunk, Affine::from(Kernel::TASK) * chunk as i64)
            } else {
                Extent::fixed(len)
            };
            nest.push(extent, axis, stride);
        }
        let tile_start = nest.substitute(&lanes.var.into());
        nest.push(Extent::piece(lanes.len, tile, tile_start), lanes.var, 1);
        nest
    }

    fn push(&mut self, extent: Extent, axis: Var, stride: usize) {
        self.levels.push(Level { looping: Loop { var: Var(self.levels.len() as u32), extent }, axis, stride });
    }

    /// From a function of the axes to one of the loop variables.
    fn substitute(&self, affine: &Affine) -> Affine {
        affine.substitute(|axis| {
            let steps = self.levels.iter().filter(|level| level.axis == axis);
            steps.fold(Affine::default(), |sum, level| sum + Affine::from(level.looping.var) * level.stride as i64)
        })
    }

    /// The accumulator for a reduction. It lives around the outermost reduced loop, and has a cell for each position of
    /// the loops inside that are not reduced.
    fn accumulator(&self, combine: Binary, result: &Address, buffers: &mut Buffers) -> Accumulator {
        let is_reduced = |level: &Level| result.offset.coefficient(level.axis) == 0;
        let level =
            self.levels.iter().position(|level| level.stride > 0 && is_reduced(level)).expect("an axis is reduced");
        let kept: Vec<_> =
            self.levels[level..].iter().filter(|level| !is_reduced(level)).map(|level| level.looping.clone()).collect();
        let position =
            kept.iter().fold(Affine::default(), |sum, inner| sum * inner.extent.max as i64 + inner.var.into());
        let cells = kept.iter().map(|inner| inner.extent.max).product();
        let dtype = buffers.ty(result.buffer).dtype;
        let wide = if combine == Binary::Add { dtype.for_sums() } else { dtype };
        Accumulator {
            combine,
            identity: combine.identity(wide),
            dtype,
            cell: buffers.for_each_task(wide, cells, self.levels[0].looping.extent.max, position),
            result: Address::new(result.buffer, self.substitute(&result.offset)),
            level,
            kept,
        }
    }
}

struct Accumulator {
    combine: Binary,
    /// In the accumulator's dtype.
    identity: Scalar,
    /// The dtype of the result.
    dtype: DType,
    cell: Address,
    result: Address,
    /// The depth of the outermost reduced loop.
    level: usize,
    kept: Vec<Loop>,
}

impl Accumulator {
    fn start(&self) -> Stmt {
        self.for_each_cell(vec![Inst::Literal(self.identity), Inst::Store(self.cell.clone(), Reg(0))])
    }

    fn store(&self, cell: Address) -> Stmt {
        let mut insts = vec![Inst::Load(self.identity.dtype(), cell)];
        if self.identity.dtype() != self.dtype {
            insts.push(Inst::Apply(self.dtype, Operation::Cast, smallvec::smallvec![Reg(0)]));
        }
        insts.push(Inst::Store(self.result.clone(), Reg(insts.len() as u32 - 1)));
        self.for_each_cell(insts)
    }

    /// Folds the other tasks' cells into the first task's, in order, and stores the result.
    fn combine_tasks(&self, tasks: usize, other: Var) -> [Stmt; 2] {
        let of_task = |task: Affine| {
            let offset = self.cell.offset.substitute(|var| if var == Kernel::TASK { task.clone() } else { var.into() });
            Address::new(self.cell.buffer, offset)
        };
        let (first, next) = (of_task(Affine::default()), of_task(Affine::from(other) + Affine::constant(1)));
        let fold = vec![Inst::Load(self.identity.dtype(), next), Inst::Accumulate(self.combine, first.clone(), Reg(0))];
        [
            Stmt::Loop(Loop { var: other, extent: Extent::fixed(tasks - 1) }, vec![self.for_each_cell(fold)]),
            self.store(first),
        ]
    }

    fn for_each_cell(&self, insts: Vec<Inst>) -> Stmt {
        let mut loops = self.kept.iter().cloned().rev();
        let lanes = Stmt::Lanes(loops.next(), insts);
        loops.fold(lanes, |inner, outer| Stmt::Loop(outer, vec![inner]))
    }
}
