//! The code around a kernel's loop over blocks: what is prepared once for all of them, and what is reduced across them.
//!
//! Each task reduces into partial sums of its own, which are combined in order after the last task:
//!
//! ```text
//! for each task:   p[task, j] = 0;  for each block: .. p[task, j] add= x[i, j] ..
//! then:            p[0, j] add= p[1, j], p[2, j], ..;  s[j] = p[0, j]
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use super::buffers::Buffers;
use super::sweep::{Sweeps, dense};
use crate::data::DType;
use crate::ir::{Binary, Scope};
use crate::kernel::{Address, Affine, BufferId, Inst, Kernel, Loop, Operation, Reg, Step, Stmt, Var, counting};
use crate::target::Target;

#[derive(Default)]
pub(super) struct Frame {
    tasks: usize,
    /// In all tasks together.
    pub blocks: usize,
    /// The kernels that pack operands for all blocks.
    pub packs: Vec<Kernel>,
    /// Starts a task's partial sums.
    before: Sweeps,
    /// Combines another task's partial sums into the first task's.
    across_tasks: Sweeps,
    /// Stores the totals.
    after: Sweeps,
    /// For each buffer that all tasks add to, the current task's table.
    tables: FxHashMap<BufferId, Address>,
}

impl Frame {
    pub fn new(tasks: usize, blocks: usize) -> Self {
        Self { tasks, blocks, ..Self::default() }
    }

    /// The kernel around `stmts`, after those that pack for it.
    pub fn steps<'s>(self, stmts: Vec<Stmt>, all_scopes: impl IntoIterator<Item = &'s Scope>) -> Vec<Step> {
        let others = |sweep: Stmt| Stmt::Loop(counting(Var::TILE, self.tasks - 1), vec![sweep]);
        let mut finish: Vec<_> = self.across_tasks.into_stmts().map(others).chain(self.after.into_stmts()).collect();
        let mut body: Vec<_> = self.before.into_stmts().chain(stmts).collect();
        if self.tasks == 1 {
            body.append(&mut finish);
        }
        let mut seen = FxHashSet::default();
        let scopes = all_scopes.into_iter().filter(|&scope| seen.insert(scope)).cloned().collect();
        self.packs.into_iter().chain([Kernel { tasks: self.tasks, body, finish, scopes }]).map(Step::Kernel).collect()
    }

    /// Whether there are several blocks, and `address` is the same element for all of them.
    pub fn is_common(&self, address: &Address, buffers: &Buffers) -> bool {
        self.blocks > 1 && buffers.is_shared(address.buffer) && address.offset.coefficient(Var::BLOCK) == 0
    }

    /// Whether an operand is read so often that it is packed once, for all blocks, products and trips of a loop.
    pub fn shares_pack(&self, operand: &Address, buffers: &Buffers, target: &Target) -> bool {
        // Half of the products that read a weight are those of the gradient, which pack it transposed.
        let readers = self.blocks * buffers.users.get(&operand.buffer).map_or(1, |users| users.div_ceil(2));
        let is_whole = buffers.is_shared(operand.buffer) && operand.offset.coefficient(Var::BLOCK) == 0;
        // A band of one block may itself write what it reads whole.
        let is_ready = buffers.is_read_only(operand.buffer) || self.blocks > 1;
        is_whole && (is_ready && readers >= target.min_blocks_sharing_pack || buffers.is_loop_invariant(operand.buffer))
    }

    /// The current task's cell for a reduction across rows, whose partial sums have the dtype `wide`.
    pub fn accumulator(
        &mut self,
        reduction: &Reduction,
        wide: DType,
        buffers: &mut Buffers,
        target: &Target,
    ) -> Address {
        let (own, total) = self.partials(reduction, wide, buffers, target);
        self.after.add(&reduction.kept, reduction.store(wide, total));
        own
    }

    /// The current task's partial sum, and where the total of all is after the last task.
    fn partials(
        &mut self,
        reduction: &Reduction,
        wide: DType,
        buffers: &mut Buffers,
        target: &Target,
    ) -> (Address, Address) {
        let (len, position) = dense(&reduction.kept);
        let stride = if self.tasks == 1 { 0 } else { len.next_multiple_of(target.cache_line / wide.size()) };
        let buffer = if self.tasks == 1 {
            buffers.add_shared(wide, [len])
        } else {
            buffers.add_shared(wide, [self.tasks, stride])
        };
        let of_task = |task: Affine| Address::new(buffer, task * stride as i64 + position.clone());
        let (own, first) = (of_task(Var::TASK.into()), of_task(Affine::default()));
        self.before.add(&reduction.kept, reduction.start(wide, &own));
        if self.tasks > 1 {
            let other = of_task(Affine::from(Var::TILE) + Affine::constant(1));
            self.across_tasks.add(&reduction.kept, reduction.fold(wide, other, first.clone()));
        }
        (own, first)
    }

    /// Where the current task adds what belongs in `cell`: into a table of its own, if another may come there too. The
    /// buffer `is_blank` if nothing has been written to it.
    pub fn table(&mut self, cell: Address, is_blank: bool, buffers: &mut Buffers, target: &Target) -> Address {
        if !self.is_common(&cell, buffers) {
            return cell;
        }
        let (ty, var) = (buffers.ty(cell.buffer).clone(), Var::axis(0));
        let result = Address::new(cell.buffer, var.into());
        let sum =
            Reduction { combine: Binary::Add, result, dtype: ty.dtype, kept: vec![counting(var, ty.shape.size())] };
        if self.tasks == 1 {
            if is_blank {
                self.before.add(&sum.kept, sum.start(ty.dtype, &sum.result));
            }
            return cell;
        }
        if !self.tables.contains_key(&cell.buffer) {
            let (own, first) = self.partials(&sum, ty.dtype, buffers, target);
            self.after.add(&sum.kept, sum.deliver(first, is_blank));
            self.tables.insert(cell.buffer, own);
        }
        let mut own = self.tables[&cell.buffer].clone();
        own.offset.substitute(var, &cell.offset);
        Address { indirect: cell.indirect, ..own }
    }
}

/// One of a sweep's reductions.
pub(super) struct Reduction {
    pub combine: Binary,
    pub result: Address,
    pub dtype: DType,
    /// The axes of the result, with the vector axis last if it is among them.
    pub kept: Vec<Loop>,
}

impl Reduction {
    pub fn start(&self, dtype: DType, cell: &Address) -> [Inst; 2] {
        [Inst::Literal(self.combine.identity(dtype)), Inst::Store(cell.clone(), Reg(0))]
    }

    pub fn fold(&self, dtype: DType, from: Address, into: Address) -> [Inst; 2] {
        [Inst::Load(dtype, from), Inst::Accumulate(self.combine, into, Reg(0))]
    }

    /// Stores a finished sum in the result, or adds it to what is there.
    pub fn deliver(&self, cell: Address, is_blank: bool) -> Vec<Inst> {
        if is_blank { self.store(self.dtype, cell) } else { self.fold(self.dtype, cell, self.result.clone()).into() }
    }

    pub fn store(&self, dtype: DType, cell: Address) -> Vec<Inst> {
        let mut insts = vec![Inst::Load(dtype, cell)];
        insts.extend((dtype != self.dtype).then(|| Inst::Apply(self.dtype, Operation::Cast, smallvec![Reg(0)])));
        insts.push(Inst::Store(self.result.clone(), Reg(insts.len() as u32 - 1)));
        insts
    }
}
