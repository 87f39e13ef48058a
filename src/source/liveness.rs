//! What the results need. Both compilers warn of a variable that is only written, so the rest is left out.

use rustc_hash::FxHashSet;

use crate::data::DType;
use crate::kernel::{BufferId, Flow, Inst, Need, Operation, Place, Program, Reg, Stmt};

pub(super) struct Liveness<'p> {
    program: &'p Program,
    is_read: Vec<bool>,
    /// For each buffer, how many instructions write it.
    writers: Vec<u32>,
    /// Those that a computed index goes into.
    indexed: FxHashSet<BufferId>,
}

impl<'p> Liveness<'p> {
    /// The caller reads the outputs that `is_wanted`.
    pub fn new(program: &'p Program, stmts: &[&Stmt], is_wanted: impl Fn(usize) -> bool) -> Self {
        let is_result = |place: Place| matches!(place, Place::Output(position) if is_wanted(position));
        let is_read = program.buffers.iter().map(|it| is_result(it.place)).collect();
        let mut liveness = Self { program, is_read, writers: Vec::new(), indexed: FxHashSet::default() };
        // A loop's state may be read only on the way to the next trip's.
        loop {
            let before = liveness.is_read.clone();
            liveness.writers = vec![0; before.len()];
            stmts.iter().rev().for_each(|stmt| liveness.visit(stmt));
            if liveness.is_read == before {
                return liveness;
            }
        }
    }

    pub fn is_read(&self, buffer: BufferId) -> bool {
        self.is_read[buffer.0 as usize]
    }

    /// Whether a buffer has one element, and needs no index to reach it.
    pub fn is_scalar(&self, buffer: BufferId) -> bool {
        self.program.buffer(buffer).ty.shape.size() == 1 && !self.indexed.contains(&buffer)
    }

    pub fn is_written_once(&self, buffer: BufferId) -> bool {
        self.writers[buffer.0 as usize] == 1
    }

    /// How often each instruction's result is read. One that is needed for its effect counts that once.
    pub fn uses(&self, insts: &[Inst]) -> Vec<u32> {
        let mut uses = vec![0; insts.len()];
        for (position, inst) in insts.iter().enumerate().rev() {
            let is_write = inst.dtype().is_none() && inst.address().is_some_and(|it| self.is_read(it.buffer));
            uses[position] += u32::from(is_write || self.can_fail(insts, inst));
            if uses[position] > 0 {
                // A check's second operand is only for a message.
                let read = if matches!(inst, Inst::Apply(_, Operation::Check(..), _)) { 1 } else { usize::MAX };
                inst.operands().iter().take(read).for_each(|reg| uses[reg.index()] += 1);
            }
        }
        uses
    }

    /// Whether an instruction is a check, unless it is of constants that pass it, or of the row of a scan.
    pub fn can_fail(&self, insts: &[Inst], inst: &Inst) -> bool {
        matches!(inst, Inst::Apply(_, Operation::Check(_, need), args) if !self.always_meets(*need, insts, args[0]))
    }

    fn always_meets(&self, need: Need, insts: &[Inst], value: Reg) -> bool {
        match &insts[value.index()] {
            Inst::Literal(value) => need.is_met_by(value.to()),
            Inst::Apply(_, Operation::Label(_), args) => self.always_meets(need, insts, args[0]),
            Inst::Apply(DType::I64, Operation::Cast, args) => self.always_meets(need, insts, args[0]),
            Inst::Load(_, address) if let Some(&rows) = self.program.counters.get(&address.buffer) => {
                matches!(need, Need::IndexBelow(len) if rows <= len)
            }
            Inst::Load(_, address) if let Place::Constant(position) = self.program.buffer(address.buffer).place => {
                self.program.constants[position].scalars().all(|value| need.is_met_by(value.to()))
            }
            _ => false,
        }
    }

    fn visit(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Loop(_, body) => body.iter().rev().for_each(|stmt| self.visit(stmt)),
            Stmt::Flow(flow) => {
                let Flow { flag, test, bodies, .. } = &**flow;
                self.is_read[flag.0 as usize] = true;
                test.iter().chain(bodies.iter().flatten()).rev().for_each(|stmt| self.visit(stmt));
            }
            Stmt::Lanes(_, insts) => {
                for (inst, uses) in insts.iter().zip(self.uses(insts)) {
                    self.indexed.extend(inst.address().filter(|it| it.indirect.is_some()).map(|it| it.buffer));
                    match (inst, inst.address().filter(|_| uses > 0)) {
                        (Inst::Load(..), Some(address)) => self.is_read[address.buffer.0 as usize] = true,
                        (_, Some(address)) => self.writers[address.buffer.0 as usize] += 1,
                        (_, None) => {}
                    }
                }
            }
            Stmt::Jammed { .. } | Stmt::Product(_) => unreachable!("the target has plain loops"),
        }
    }
}
