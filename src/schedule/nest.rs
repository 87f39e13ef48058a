//! The loops of one sweep: which axis the vectors run along, its tiles, and the accumulators.

use smallvec::smallvec;

use super::buffers::Buffers;
use super::jam;
use super::sweep::{Sweep, Sweeps, counting, dense};
use crate::data::DType;
use crate::ir::{Binary, Scope};
use crate::kernel::{Address, Affine, Inst, Kernel, Loop, NARROW_TERMS, Operation, Reg, Stmt, Var};
use crate::target::threshold;

/// Elements in a tile. Each is one block of a sum.
const LONG_TILE: usize = threshold(4096, 256);

/// What goes around a kernel's loop over blocks, for the results that are reduced across rows.
pub(super) struct Around {
    tasks: usize,
    has_blocks: bool,
    before: Sweeps,
    across_tasks: Sweeps,
    after: Sweeps,
}

impl Around {
    pub fn new(tasks: usize, has_blocks: bool) -> Self {
        let (before, across_tasks, after) = Default::default();
        Self { tasks, has_blocks, before, across_tasks, after }
    }

    pub fn kernel<'s>(self, stmts: Vec<Stmt>, all_scopes: impl IntoIterator<Item = &'s Scope>) -> Kernel {
        let others = |sweep: Sweep| Stmt::Loop(counting(Var::TILE, self.tasks - 1), vec![sweep.into_stmt()]);
        let mut finish: Vec<_> = self.across_tasks.0.into_iter().map(others).chain(self.after.into_stmts()).collect();
        let mut body: Vec<_> = self.before.into_stmts().chain(stmts).collect();
        if self.tasks == 1 {
            body.append(&mut finish);
        }
        let mut seen = rustc_hash::FxHashSet::default();
        let scopes = all_scopes.into_iter().filter(|&scope| seen.insert(scope)).cloned().collect();
        Kernel { tasks: self.tasks, body, finish, scopes }
    }

    /// Each task reduces into cells of its own, which are then folded into the first task's, in order.
    fn accumulator(&mut self, reduction: &Reduction, buffers: &mut Buffers) -> Address {
        let (wide, (len, position)) = (reduction.wide(), dense(&reduction.kept));
        let (buffer, stride) = buffers.for_each_task(wide, len, self.tasks);
        let of_task = |task: Affine| Address::new(buffer, task * stride as i64 + position.clone());
        let (own, first) = (of_task(Var::TASK.into()), of_task(Affine::default()));
        self.before.add(&reduction.kept, reduction.start(wide, &own));
        if self.tasks > 1 {
            let other = of_task(Affine::from(Var::TILE) + Affine::constant(1));
            self.across_tasks.add(&reduction.kept, reduction.fold(wide, other, first.clone()));
        }
        self.after.add(&reduction.kept, reduction.store(wide, first));
        own
    }
}

/// One of a sweep's reductions.
struct Reduction {
    combine: Binary,
    result: Address,
    dtype: DType,
    /// The axes of the result, with the lanes last if they are among them.
    kept: Vec<Loop>,
}

impl Reduction {
    fn wide(&self) -> DType {
        if self.combine == Binary::Add { self.dtype.for_sums() } else { self.dtype }
    }

    fn start(&self, dtype: DType, cell: &Address) -> [Inst; 2] {
        [Inst::Literal(self.combine.identity(dtype)), Inst::Store(cell.clone(), Reg(0))]
    }

    fn fold(&self, dtype: DType, from: Address, into: Address) -> [Inst; 2] {
        [Inst::Load(dtype, from), Inst::Accumulate(self.combine, into, Reg(0))]
    }

    fn store(&self, dtype: DType, cell: Address) -> Vec<Inst> {
        let mut insts = vec![Inst::Load(dtype, cell)];
        insts.extend((dtype != self.dtype).then(|| Inst::Apply(self.dtype, Operation::Cast, smallvec![Reg(0)])));
        insts.push(Inst::Store(self.result.clone(), Reg(insts.len() as u32 - 1)));
        insts
    }
}

pub(super) fn nest(mut sweep: Sweep, around: &mut Around, buffers: &mut Buffers) -> Vec<Stmt> {
    sweep.merge_all();
    if let Some(position) = sweep.lane_axis(|_| false) {
        sweep.axes[position..].rotate_left(1);
    }
    let tile = LONG_TILE;
    let (before, after) = add_accumulators(&mut sweep, tile, around, buffers);
    before.into_stmts().chain(loops(sweep, tile, buffers)).chain(after.into_stmts()).collect()
}

/// Gives each reduction somewhere to accumulate. Returns what goes before and after the sweep.
fn add_accumulators(sweep: &mut Sweep, tile: usize, around: &mut Around, buffers: &mut Buffers) -> (Sweeps, Sweeps) {
    let (mut before, mut after) = (Sweeps::default(), Sweeps::default());
    for position in 0..sweep.insts.len() {
        let Inst::Accumulate(combine, result @ Address { indirect: None, .. }, value) = sweep.insts[position].clone()
        else {
            continue;
        };
        let (dtype, kept, terms) = (buffers.ty(result.buffer).dtype, sweep.axes_of(&result), sweep.visits(&result));
        let lanes = sweep.axes.last().expect("an axis is reduced");
        let crosses_rows =
            around.has_blocks && buffers.is_whole(result.buffer) && result.offset.coefficient(Var::BLOCK) == 0;
        if !crosses_rows && kept.len() + 1 == sweep.axes.len() && kept.last() != Some(lanes) && terms <= tile {
            sweep.insts[position] = Inst::Reduce(combine, result, value);
            continue;
        }
        let is_contiguous = matches!(result.offset.coefficient(lanes.var), 0 | 1);
        let reduction = Reduction { combine, result, dtype, kept };
        let cell = if crosses_rows {
            around.accumulator(&reduction, buffers)
        } else {
            let wide = if terms <= NARROW_TERMS { dtype } else { reduction.wide() };
            let (len, position) = dense(&reduction.kept);
            let is_in_place = wide == dtype && is_contiguous;
            let cell =
                if is_in_place { reduction.result.clone() } else { Address::new(buffers.local(wide, len), position) };
            before.add(&reduction.kept, reduction.start(wide, &cell));
            if !is_in_place {
                after.add(&reduction.kept, reduction.store(wide, cell.clone()));
            }
            cell
        };
        sweep.insts[position] = Inst::Accumulate(combine, cell, value);
    }
    (before, after)
}

/// Outermost are the tiles, and then the other axes. The last of those goes in chunks if it has a reason to: so
/// that `f32` sums are widened only once for each chunk.
fn loops(mut sweep: Sweep, tile: usize, buffers: &mut Buffers) -> Vec<Stmt> {
    let Some(last) = sweep.axes.len().checked_sub(1) else { return vec![sweep.into_stmt()] };
    let tiles = sweep.split(last, tile, Var::TILE);
    let lanes = sweep.axes.pop().expect("there is an axis");
    let is_widened = |inst: &Inst, inner: &Loop, insts: &[Inst], buffers: &Buffers| match inst {
        Inst::Accumulate(_, cell, value) => {
            let is_wider = insts[value.index()].dtype() != Some(buffers.ty(cell.buffer).dtype);
            let is_column = cell.offset.coefficient(lanes.var) != 0 && cell.offset.coefficient(inner.var) == 0;
            is_wider && is_column && inner.extent.max >= 4
        }
        _ => false,
    };
    let has_widened = |axis: &Loop| sweep.insts.iter().any(|inst| is_widened(inst, axis, &sweep.insts, buffers));
    let widening = sweep.axes.iter().rposition(has_widened);
    if let Some(position) = widening {
        sweep.axes[position..].rotate_left(1);
    }
    let chunks = widening.and_then(|_| sweep.split(last - 1, NARROW_TERMS, Var::CHUNK));

    let (inner, mut insts) = (sweep.axes.pop(), sweep.insts);
    let (mut before, mut after) = (Sweeps::default(), Sweeps::default());
    for position in 0..insts.len() {
        if let Inst::Accumulate(combine, cell, value) = insts[position].clone()
            && inner.as_ref().is_some_and(|inner| is_widened(&insts[position], inner, &insts, buffers))
        {
            let partial = Address::new(buffers.local(DType::F32, lanes.extent.max), lanes.var.into());
            let reduction = Reduction { combine, result: cell.clone(), dtype: DType::F32, kept: vec![lanes.clone()] };
            before.add(&reduction.kept, reduction.start(DType::F32, &partial));
            after.add(&reduction.kept, reduction.fold(DType::F32, partial.clone(), cell));
            insts[position] = Inst::Accumulate(combine, partial, value);
        }
    }
    let stmts = match inner {
        Some(inner) if let Some(jammed) = jam::jam(&inner, &lanes, &insts, buffers) => vec![jammed],
        inner => vec![Sweep { axes: inner.into_iter().chain([lanes]).collect(), insts }.into_stmt()],
    };
    let stmts = before.into_stmts().chain(stmts).chain(after.into_stmts()).collect();
    tiles.into_iter().chain(sweep.axes).chain(chunks).rev().fold(stmts, |inner, outer| vec![Stmt::Loop(outer, inner)])
}
