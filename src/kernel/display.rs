//! Programs as text, for people and for snapshots. It is not read back.

use std::fmt::{self, Formatter};
use std::ops::RangeFrom;

use super::{
    Address, Affine, BufferId, Extent, Flow, Inst, Kernel, Library, Loop, Need, Operation, Place, Product, Program,
    Reg, Step, Stmt, Var,
};
use crate::error::list;
use crate::ir::Scope;

impl fmt::Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (position, buffer) in self.buffers.iter().enumerate() {
            let (name, ty) = (self.name(BufferId(position as u32)), &buffer.ty);
            match buffer.place {
                Place::Input(_) => writeln!(f, "input {name}: {ty}"),
                Place::Output(_) => writeln!(f, "output {name}: {ty}"),
                Place::Constant(_) => writeln!(f, "constant {name}: {ty}"),
                Place::Scratch(offset) => writeln!(f, "scratch {name}: {ty} at byte {offset}"),
                Place::Local(offset) => writeln!(f, "local {name}: {ty} at byte {offset}"),
            }?;
        }
        self.write_steps(f, &self.steps, &mut (0..))
    }
}

impl Program {
    fn write_steps(&self, f: &mut Formatter<'_>, steps: &[Step], numbers: &mut RangeFrom<usize>) -> fmt::Result {
        for step in steps {
            let mut head = |scopes: &[Scope]| {
                let scopes = list(scopes.iter().map(Scope::path));
                let scopes = if scopes.is_empty() { scopes } else { format!(" ({scopes})") };
                format!("\nkernel {}{scopes}:", numbers.next().unwrap_or_default())
            };
            match step {
                Step::Border(buffer, _) => writeln!(f, "{} border of {} = 0", head(&[]), self.name(*buffer))?,
                Step::Library(Library { op, operands, results, .. }) => {
                    let [operands, results] = [operands, results].map(|all| list(all.iter().map(|&it| self.name(it))));
                    writeln!(f, "{} {results} = {}({operands})", head(&[]), op.name())?;
                }
                Step::Kernel(Kernel { tasks, body, finish, scopes }) => {
                    writeln!(f, "{}", head(scopes))?;
                    if *tasks > 1 {
                        writeln!(f, "  parallel {} in 0..{tasks}:", Var::TASK)?;
                    }
                    self.write_stmts(f, body, if *tasks > 1 { 4 } else { 2 })?;
                    self.write_stmts(f, finish, 2)?;
                }
                Step::Flow(flow) => {
                    for (head, steps) in self.sections(flow) {
                        writeln!(f, "\n{head}")?;
                        self.write_steps(f, steps, numbers)?;
                    }
                    writeln!(f, "\nend")?;
                }
            }
        }
        Ok(())
    }

    /// The parts of a loop or a branch, each with its heading.
    fn sections<'f, T>(&self, flow: &'f Flow<T>) -> [(String, &'f [T]); 2] {
        match (flow.is_loop, self.name(flow.flag)) {
            (true, flag) => [("repeat:".to_owned(), &flow.test), (format!("while {flag}:"), &flow.bodies[0])],
            (false, flag) => [(format!("if {flag}:"), &flow.bodies[0]), ("else:".to_owned(), &flow.bodies[1])],
        }
    }

    fn write_stmts(&self, f: &mut Formatter<'_>, stmts: &[Stmt], indent: usize) -> fmt::Result {
        for stmt in stmts {
            match stmt {
                Stmt::Loop(Loop { var, extent, step }, body) => {
                    let step = if *step > 1 { format!(" by {step}") } else { String::new() };
                    writeln!(f, "{:indent$}for {var} in 0..{extent}{step}:", "")?;
                    self.write_stmts(f, body, indent + 2)?;
                }
                Stmt::Jammed { over: Loop { var, extent, step }, unrolled, remainder } => {
                    writeln!(f, "{:indent$}for {var} in 0..{extent} by {step}, while that fits:", "")?;
                    self.write_stmts(f, unrolled, indent + 2)?;
                    writeln!(f, "{:indent$}for the other {var}:", "")?;
                    self.write_stmts(f, remainder, indent + 2)?;
                }
                Stmt::Flow(flow) => {
                    for (head, stmts) in self.sections(flow) {
                        writeln!(f, "{:indent$}{head}", "")?;
                        self.write_stmts(f, stmts, indent + 2)?;
                    }
                }
                Stmt::Lanes(Some(Loop { var, extent, .. }), insts) => {
                    writeln!(f, "{:indent$}simd {var} in 0..{extent}:", "")?;
                    self.write_insts(f, insts, indent + 2)?;
                }
                Stmt::Lanes(None, insts) => self.write_insts(f, insts, indent)?,
                Stmt::Product(product) => writeln!(f, "{:indent$}{}", "", self.product(product))?,
            }
        }
        Ok(())
    }

    fn write_insts(&self, f: &mut Formatter<'_>, insts: &[Inst], indent: usize) -> fmt::Result {
        // A literal is printed where it is used.
        let mut shown = (0..insts.len()).filter(|&position| !matches!(insts[position], Inst::Literal(_)));
        shown.try_for_each(|position| writeln!(f, "{:indent$}{}", "", self.instruction(insts, position)))
    }

    /// One line of a listing. The verifier quotes it too, so the instruction need not be valid.
    pub(super) fn instruction(&self, insts: &[Inst], position: usize) -> String {
        let operand = |reg: &Reg| match insts.get(reg.index()) {
            Some(Inst::Literal(value)) => value.to_string(),
            _ => reg.to_string(),
        };
        let reg = Reg(position as u32);
        match &insts[position] {
            Inst::Literal(value) => format!("{reg} = {value}"),
            Inst::Index(index) => format!("{reg} = {index}"),
            Inst::Load(_, address) => format!("{reg} = {}", self.address(address)),
            Inst::Apply(dtype, Operation::Cast, args) => format!("{reg} = {dtype}({})", list(args.iter().map(operand))),
            Inst::Apply(_, operation, args) => format!("{reg} = {operation}({})", list(args.iter().map(operand))),
            Inst::Store(address, value) => format!("{} = {}", self.address(address), operand(value)),
            Inst::Accumulate(op, address, value) => {
                format!("{} {}= {}", self.address(address), op.name(), operand(value))
            }
            Inst::Reduce(op, address, value) => {
                format!("{} = reduce {}({})", self.address(address), op.name(), operand(value))
            }
        }
    }

    pub(super) fn product(&self, product: &Product) -> String {
        let [left, right, result] = product.addresses().map(|address| self.address(address));
        let ranges = |loops: &[&Loop]| list(loops.iter().map(|it| format!("{} in 0..{}", it.var, it.extent)));
        let (loops, update) = (Vec::from_iter(product.loops()), if product.accumulates { "add=" } else { "=" });
        format!("tiles {}: {result} {update} sum of {left} * {right} for {}", ranges(&loops[..2]), ranges(&loops[2..]))
    }

    pub(super) fn name(&self, id: BufferId) -> String {
        self.buffers.get(id.0 as usize).and_then(|buffer| buffer.name.clone()).unwrap_or_else(|| format!("%{}", id.0))
    }

    fn address(&self, Address { buffer, offset, indirect }: &Address) -> String {
        let indirect = indirect.map_or_else(String::new, |(index, stride)| format!(" + {stride}*{index}"));
        format!("{}[{offset}{indirect}]", self.name(*buffer))
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Compare(op) => op.name(),
            Self::Select => "where",
            Self::Cast => "cast",
            Self::Label(_) => "label",
            Self::MulAdd => "mul_add",
            Self::Reinterpret => "reinterpret",
            Self::ShiftLeft(bits) => return write!(f, "shift_left_{bits}"),
            Self::ShiftRight(bits) => return write!(f, "shift_right_{bits}"),
            Self::Rare(routine) => return write!(f, "rare_{}", Self::from(*routine)),
            Self::Check(_, Need::NonzeroDivisor) => "check_nonzero",
            Self::Check(_, Need::Passing(check)) => return write!(f, "check_at_most_{}", check.limit()),
            Self::Check(_, Need::IndexBelow(len)) => return write!(f, "check_below_{len}"),
        })
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match ["task", "block", "tile", "chunk"].get(self.0 as usize) {
            Some(name) => f.write_str(name),
            None => write!(f, "i{}", self.0 - Var::axis(0).0),
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.is_fixed() { self.max.fmt(f) } else { write!(f, "min({}, {})", self.max, list(&self.limits)) }
    }
}

impl fmt::Display for Affine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut is_first = self.constant == 0 && !self.terms.is_empty();
        if !is_first {
            write!(f, "{}", self.constant)?;
        }
        for &(var, coefficient) in &self.terms {
            f.write_str(match (std::mem::take(&mut is_first), coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            })?;
            if coefficient.abs() != 1 {
                write!(f, "{}*", coefficient.abs())?;
            }
            write!(f, "{var}")?;
        }
        Ok(())
    }
}
