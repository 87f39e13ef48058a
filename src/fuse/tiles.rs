//! Cuts an innermost loop at its calls, so that each elementary function runs over a whole tile at once.
//!
//! Cranelift's vectors are 128 bits wide and a call spills them all, so a call for each vector would waste both.

use rustc_hash::FxHashMap;

use super::memory::Buffers;
use super::sweep::{Sweep, dense};
use super::{Address, Inst, Loop, Operation, Reg, Stmt, Var};
use crate::data::DType;
use crate::ir::{Binary, Unary};

/// A loop shorter than this calls the scalar routines.
const MIN_TILE: usize = 4;

const SIN: Operation = Operation::Unary(Unary::Sin);
const COS: Operation = Operation::Unary(Unary::Cos);

/// A tile is the `lanes`; or with `runs`, the loop around those, as many runs of them.
pub(super) fn cut_at_calls(runs: Option<Loop>, lanes: Loop, insts: Vec<Inst>, buffers: &mut Buffers) -> Vec<Stmt> {
    let extent = runs.as_ref().map_or(lanes.extent.clone(), |runs| runs.extent.times(lanes.extent.max));
    let axes: Vec<_> = runs.into_iter().chain([lanes]).collect();
    if extent.max < MIN_TILE || !insts.iter().any(Inst::is_call) {
        return vec![Sweep { axes, insts }.into_stmt()];
    }
    let is_repeatable = repeatable(&insts, axes[axes.len() - 1].var);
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
        axes: &axes,
        buffers,
        tiles: FxHashMap::default(),
        free: Vec::new(),
        run: Run::default(),
    };
    // A call writes straight to where its result is stored.
    let mut is_needless = vec![false; insts.len()];
    for (inst, is_needless) in insts.iter().zip(&mut is_needless) {
        if let Inst::Store(address, value) = inst
            && insts[value.index()].is_call()
            && cutter.is_tile(address)
        {
            *is_needless =
                cutter.tiles.entry(*value).or_insert(Tile { address: address.clone(), is_own: false }).address
                    == *address;
        }
    }
    let mut stmts = Vec::new();
    for phase in 0..=phases.iter().copied().max().unwrap_or(0) {
        let members =
            || (0..insts.len()).filter(|&position| phases[position] == phase).map(|position| Reg(position as u32));
        for reg in members().filter(|reg| !insts[reg.index()].is_call() && !is_needless[reg.index()]) {
            let is_read_later = last_read[reg.index()] > phase && !is_repeatable[reg.index()];
            let needs_tile = is_read_later || is_call_argument[reg.index()] && cutter.in_place(reg).is_none();
            if needs_tile || !is_repeatable[reg.index()] {
                let value = cutter.emit(reg);
                if needs_tile {
                    let tile = cutter.tile(reg);
                    cutter.run.insts.push(Inst::Store(tile, value));
                }
            }
        }
        let run = std::mem::take(&mut cutter.run).insts;
        stmts.extend((!run.is_empty()).then(|| Sweep { axes: axes.clone(), insts: run }.into_stmt()));
        let mut calls: Vec<_> = members().filter(|reg| insts[reg.index()].is_call()).collect();
        calls.sort_by_key(|reg| matches!(insts[reg.index()], Inst::Apply(_, SIN, _)));
        while let Some(reg) = calls.pop() {
            let Inst::Apply(dtype, function, args) = &insts[reg.index()] else { unreachable!("it is a call") };
            let cosine = calls
                .iter()
                .position(|it| *function == SIN && insts[it.index()] == Inst::Apply(*dtype, COS, args.clone()));
            let results = [reg].into_iter().chain(cosine.map(|position| calls.remove(position)));
            let args = args.iter().map(|&arg| cutter.start(arg)).collect();
            let results = results.map(|result| cutter.start(result)).collect();
            stmts.push(Stmt::Call { function: *function, args, results, extent: extent.clone() });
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

/// For each instruction, whether doing it again is cheaper than keeping its result: it is at most one load that moves
/// with the lanes, and one quick op.
fn repeatable(insts: &[Inst], lanes: Var) -> Vec<bool> {
    let mut costs: Vec<(usize, usize)> = Vec::with_capacity(insts.len());
    for inst in insts {
        let (loads, ops) = inst
            .operands()
            .iter()
            .fold((0, 0), |sum, reg| (sum.0 + costs[reg.index()].0, sum.1 + costs[reg.index()].1));
        costs.push(match inst {
            Inst::Literal(_) | Inst::Index(_) => (0, 0),
            Inst::Load(_, Address { indirect: None, offset, .. }) => (usize::from(offset.coefficient(lanes) != 0), 0),
            Inst::Apply(_, Operation::Binary(Binary::Add | Binary::Sub | Binary::Mul), _) => {
                (loads.min(2), (ops + 1).min(2))
            }
            _ => (2, 2),
        });
    }
    costs.into_iter().map(|(loads, ops)| loads < 2 && ops < 2).collect()
}

/// The loop that is being written, and what the original's registers are called in it.
#[derive(Default)]
struct Run {
    insts: Vec<Inst>,
    renamed: FxHashMap<Reg, Reg>,
}

struct Tile {
    address: Address,
    /// Whether it is free for another value afterwards.
    is_own: bool,
}

struct Cutter<'a, 'g> {
    insts: &'a [Inst],
    axes: &'a [Loop],
    buffers: &'a mut Buffers<'g>,
    tiles: FxHashMap<Reg, Tile>,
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
            Some(tile) => Inst::Load(self.dtype(reg), tile.address.clone()),
            None => self.insts[reg.index()].clone().map_operands(|operand| self.emit(operand)),
        };
        let renamed = Reg(self.run.insts.len() as u32);
        self.run.insts.push(inst);
        self.run.renamed.insert(reg, renamed);
        renamed
    }

    /// Whether an address runs through the elements of a tile.
    fn is_tile(&self, Address { offset, indirect, .. }: &Address) -> bool {
        indirect.is_none() && dense(self.axes).1.terms.iter().all(|&(var, step)| offset.coefficient(var) == step)
    }

    /// Where a value already lies contiguously in a buffer, if it does.
    fn in_place(&self, reg: Reg) -> Option<Address> {
        if let Inst::Load(_, address) = &self.insts[reg.index()] {
            self.is_tile(address).then(|| address.clone())
        } else {
            None
        }
    }

    /// The tile that holds a value.
    fn tile(&mut self, reg: Reg) -> Address {
        if !self.tiles.contains_key(&reg) {
            let (dtype, (len, position)) = (self.dtype(reg), dense(self.axes));
            let address = match self.free.iter().position(|tile| self.buffers.ty(tile.buffer).dtype == dtype) {
                Some(position) => self.free.remove(position),
                None => Address::new(self.buffers.local(dtype, len), position),
            };
            self.tiles.insert(reg, Tile { address, is_own: true });
        }
        self.tiles[&reg].address.clone()
    }

    /// The address of a value's first element.
    fn start(&mut self, reg: Reg) -> Address {
        let mut address = self.in_place(reg).unwrap_or_else(|| self.tile(reg));
        address.offset.terms.retain(|term| self.axes.iter().all(|axis| axis.var != term.0));
        address
    }

    fn release(&mut self, is_done: impl Fn(Reg) -> bool) {
        self.free.extend(self.tiles.extract_if(|&reg, tile| tile.is_own && is_done(reg)).map(|(_, tile)| tile.address));
        self.free.sort_by_key(|tile| tile.buffer);
    }

    fn dtype(&self, reg: Reg) -> DType {
        self.insts[reg.index()].dtype().expect("only values are read")
    }
}
