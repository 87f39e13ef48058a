//! Cuts an innermost loop at its calls, so that each elementary function runs over a whole tile at once.
//!
//! Cranelift's vectors are 128 bits wide and a call spills them all, so a call for each vector would waste both.

use rustc_hash::FxHashMap;

use super::memory::Buffers;
use super::{Address, Inst, Loop, Reg, Stmt};
use crate::data::DType;

/// A loop shorter than this calls the scalar routines.
const MIN_TILE: usize = 4;

pub(super) fn cut_at_calls(lanes: Loop, insts: Vec<Inst>, tasks: usize, buffers: &mut Buffers) -> Vec<Stmt> {
    if lanes.extent.max < MIN_TILE || !insts.iter().any(Inst::is_call) {
        return vec![Stmt::Lanes(Some(lanes), insts)];
    }
    let phases = phases(&insts);
    let mut last_read = vec![0; insts.len()];
    let mut is_call_argument = vec![false; insts.len()];
    for (inst, &phase) in insts.iter().zip(&phases) {
        for reg in inst.operands() {
            last_read[reg.index()] = last_read[reg.index()].max(phase);
            is_call_argument[reg.index()] |= inst.is_call();
        }
    }
    let mut cutter = Cutter {
        insts: &insts,
        lanes: &lanes,
        tasks,
        buffers,
        tiles: FxHashMap::default(),
        free: Vec::new(),
        run: Run::default(),
    };
    let mut stmts = Vec::new();
    for phase in 0..=phases.iter().copied().max().unwrap_or(0) {
        let members =
            || (0..insts.len()).filter(|&position| phases[position] == phase).map(|position| Reg(position as u32));
        for reg in members().filter(|reg| !insts[reg.index()].is_call()) {
            let inst = &insts[reg.index()];
            let is_read_later = last_read[reg.index()] > phase && !is_repeatable(inst);
            let needs_tile = is_read_later || is_call_argument[reg.index()] && cutter.in_place(reg).is_none();
            if needs_tile || !is_repeatable(inst) {
                let value = cutter.emit(reg);
                if needs_tile {
                    let tile = cutter.tile(reg);
                    cutter.run.insts.push(Inst::Store(tile, value));
                }
            }
        }
        let run = std::mem::take(&mut cutter.run).insts;
        stmts.extend((!run.is_empty()).then(|| Stmt::Lanes(Some(lanes.clone()), run)));
        for reg in members() {
            if let Inst::Apply(_, function, args) = &insts[reg.index()]
                && insts[reg.index()].is_call()
            {
                let args = args
                    .iter()
                    .map(|&arg| cutter.in_place(arg).unwrap_or_else(|| cutter.tile(arg)))
                    .collect::<Vec<_>>();
                let [args, mut result] = [args, vec![cutter.tile(reg)]].map(|tiles| cutter.starts(tiles));
                stmts.push(Stmt::Call {
                    function: *function,
                    args,
                    result: result.remove(0),
                    extent: lanes.extent.clone(),
                });
            }
        }
        cutter.release(|reg| last_read[reg.index()] <= phase);
    }
    stmts
}

/// The loop in which each instruction runs; the calls of a phase come after its loop. Calls and stores are as early as
/// they can be, and the rest as late, so that few values have to wait in tiles.
fn phases(insts: &[Inst]) -> Vec<usize> {
    let mut phases: Vec<usize> = Vec::with_capacity(insts.len());
    for inst in insts {
        let ready = |reg: &Reg| phases[reg.index()] + usize::from(insts[reg.index()].is_call());
        phases.push(inst.operands().iter().map(ready).max().unwrap_or(0));
    }
    let mut first_read = vec![usize::MAX; insts.len()];
    for (position, inst) in insts.iter().enumerate().rev() {
        if !inst.is_call() && first_read[position] != usize::MAX {
            phases[position] = first_read[position];
        }
        inst.operands().iter().for_each(|reg| first_read[reg.index()] = first_read[reg.index()].min(phases[position]));
    }
    phases
}

/// Whether doing it again is cheaper than keeping its result.
fn is_repeatable(inst: &Inst) -> bool {
    matches!(inst, Inst::Literal(_) | Inst::Index(_) | Inst::Load(_, Address { indirect: None, .. }))
}

/// The loop that is being written, and what the original's registers are called in it.
#[derive(Default)]
struct Run {
    insts: Vec<Inst>,
    renamed: FxHashMap<Reg, Reg>,
}

struct Cutter<'a, 'g> {
    insts: &'a [Inst],
    lanes: &'a Loop,
    tasks: usize,
    buffers: &'a mut Buffers<'g>,
    tiles: FxHashMap<Reg, Address>,
    free: Vec<Address>,
    run: Run,
}

impl Cutter<'_, '_> {
    /// Makes a value available in the current loop.
    fn emit(&mut self, reg: Reg) -> Reg {
        if let Some(&renamed) = self.run.renamed.get(&reg) {
            return renamed;
        }
        let inst = match self.tiles.get(&reg) {
            Some(tile) => Inst::Load(self.dtype(reg), tile.clone()),
            None => self.insts[reg.index()].clone().map_operands(|operand| self.emit(operand)),
        };
        let renamed = Reg(self.run.insts.len() as u32);
        self.run.insts.push(inst);
        self.run.renamed.insert(reg, renamed);
        renamed
    }

    /// Where a value already lies contiguously in a buffer, if it does.
    fn in_place(&self, reg: Reg) -> Option<Address> {
        match &self.insts[reg.index()] {
            Inst::Load(_, address @ Address { indirect: None, offset, .. })
                if offset.coefficient(self.lanes.var) == 1 =>
            {
                Some(address.clone())
            }
            _ => None,
        }
    }

    /// The tile that holds a value.
    fn tile(&mut self, reg: Reg) -> Address {
        if !self.tiles.contains_key(&reg) {
            let dtype = self.dtype(reg);
            let tile = match self.free.iter().position(|tile| self.buffers.ty(tile.buffer).dtype == dtype) {
                Some(position) => self.free.remove(position),
                None => self.buffers.for_each_task(dtype, self.lanes.extent.max, self.tasks, self.lanes.var.into()),
            };
            self.tiles.insert(reg, tile);
        }
        self.tiles[&reg].clone()
    }

    /// The addresses of the first lane.
    fn starts(&self, mut tiles: Vec<Address>) -> Vec<Address> {
        tiles.iter_mut().for_each(|tile| tile.offset.terms.retain(|term| term.0 != self.lanes.var));
        tiles
    }

    fn release(&mut self, is_done: impl Fn(Reg) -> bool) {
        self.free.extend(self.tiles.extract_if(|&reg, _| is_done(reg)).map(|(_, tile)| tile));
        self.free.sort_by_key(|tile| tile.buffer.0);
    }

    fn dtype(&self, reg: Reg) -> DType {
        self.insts[reg.index()].dtype().expect("only values are read")
    }
}
