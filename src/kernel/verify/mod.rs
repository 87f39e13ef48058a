//! The verifier: what a back end may assume of a program.
//!
//! - A register is defined before it is used, and a loop variable is used only inside its loop.
//! - The operands of each instruction have the right [`types`].
//! - Every address is within its buffer, and every buffer within its memory. Inputs and constants are only read.
//! - No task of a kernel writes an element that another reads or writes.
//!
//! An error quotes the line of the listing: ``invalid kernel 0: `r0 = x[1 + i0]`: it reaches element 8 of f32[8]``.

mod ranges;
mod types;

use self::ranges::{Footprint, Nest};
use super::{Address, Affine, Buffer, BufferId, Flow, Inst, Kernel, Loop, Need, Operation, Place};
use super::{Library, Product, Program, Reg, Step, Stmt, Var, counting};
use crate::data::{DType, Type};
use crate::error::{Result, bail, ensure, error, list};
use crate::ir::{Op, infer};

/// Stands for the indirect index of an address, as if one more loop ran over its values.
const INDIRECT: Var = Var(u32::MAX);

impl Program {
    /// Checks all that the [module](self) lists.
    pub fn verify(&self) -> Result<()> {
        Verifier { program: self, number: 0, accesses: Vec::new() }.steps(&self.steps)
    }
}

struct Verifier<'p> {
    program: &'p Program,
    /// The number that the listing gives the current step.
    number: usize,
    /// What the current kernel does to memory that threads share.
    accesses: Vec<Access<'p>>,
}

struct Access<'p> {
    line: Line<'p>,
    is_write: bool,
    buffer: BufferId,
    footprint: Footprint,
}

/// What an error quotes.
#[derive(Clone, Copy)]
enum Line<'p> {
    Inst(&'p [Inst], usize),
    Product(&'p Product),
}

impl<'p> Verifier<'p> {
    fn steps(&mut self, steps: &'p [Step]) -> Result<()> {
        for step in steps {
            let checked = match step {
                Step::Flow(flow) => {
                    self.flag(flow)?;
                    [&flow.test].into_iter().chain(&flow.bodies).try_for_each(|steps| self.steps(steps))?;
                    continue;
                }
                Step::Kernel(kernel) => self.kernel(kernel),
                Step::Border(buffer, padding) => self.shared(*buffer, true).and_then(|ty| {
                    let fits = padding.iter().zip(ty.shape.iter()).all(|(pad, &len)| pad.before + pad.after <= len);
                    ensure!(fits && padding.len() == ty.shape.rank(), Internal, "the padding does not fit {ty}");
                    Ok(())
                }),
                Step::Library(library) => self.library(library),
            };
            checked.map_err(|error| error.about(format_args!("invalid kernel {}", self.number)))?;
            self.number += 1;
        }
        Ok(())
    }

    fn library(&self, Library { op, operands, results, .. }: &Library) -> Result<()> {
        let types = |all: &[BufferId], is_written| all.iter().map(|&it| self.shared(it, is_written)).collect();
        let (operands, results): (Result<Vec<_>>, Result<Vec<_>>) = (types(operands, false), types(results, true));
        let (wanted, results) = (infer(op, &operands?)?, results?);
        ensure!(
            wanted.iter().eq(results.iter().copied()),
            Internal,
            "the result is {}, not {}",
            list(results),
            list(wanted)
        );
        let is_known = *op == Op::ArgSort || op.factorization().is_some() && wanted[0].dtype == DType::F64;
        ensure!(is_known, Internal, "the runtime has no `{}` that gives {}", op.name(), wanted[0]);
        Ok(())
    }

    fn kernel(&mut self, kernel: &'p Kernel) -> Result<()> {
        self.accesses.clear();
        self.stmts(&kernel.body, &enter(&Nest::default(), &counting(Var::TASK, kernel.tasks), 1)?)?;
        if kernel.tasks > 1 {
            self.tasks_are_disjoint()?;
        }
        self.stmts(&kernel.finish, &Nest::default())
    }

    fn tasks_are_disjoint(&self) -> Result<()> {
        let line = |access: &Access<'_>| match access.line {
            Line::Inst(insts, position) => self.program.instruction(insts, position),
            Line::Product(product) => self.program.product(product),
        };
        for write in self.accesses.iter().filter(|access| access.is_write) {
            let mut others = self.accesses.iter().filter(|other| other.buffer == write.buffer);
            if let Some(other) = others.find(|other| !write.footprint.is_apart_from(&other.footprint)) {
                bail!(Internal, "`{}`: another task may touch the same element in `{}`", line(write), line(other));
            }
        }
        Ok(())
    }

    fn stmts(&mut self, stmts: &'p [Stmt], nest: &Nest) -> Result<()> {
        stmts.iter().try_for_each(|stmt| match stmt {
            Stmt::Loop(over, body) => self.stmts(body, &enter(nest, over, 1)?),
            Stmt::Jammed { over, unrolled, remainder } => {
                self.stmts(unrolled, &enter(nest, over, over.step)?)?;
                self.stmts(remainder, &enter(nest, &Loop { step: 1, ..over.clone() }, 1)?)
            }
            Stmt::Flow(flow) => {
                self.flag(flow)?;
                [&flow.test].into_iter().chain(&flow.bodies).try_for_each(|stmts| self.stmts(stmts, nest))
            }
            Stmt::Lanes(None, insts) => self.insts(insts, None, nest),
            Stmt::Lanes(Some(lanes), insts) => {
                ensure!(lanes.step == 1, Internal, "the vector loop over {} has a step", lanes.var);
                self.insts(insts, Some(lanes.var), &enter(nest, lanes, 1)?)
            }
            Stmt::Product(product) => {
                self.product(product, nest).map_err(|it| it.about(format_args!("`{}`", self.program.product(product))))
            }
        })
    }

    fn product(&mut self, product: &'p Product, nest: &Nest) -> Result<()> {
        let nest = product.loops().try_fold(nest.clone(), |nest, over| enter(&nest, over, 1))?;
        let size = product.dtype.size() as i64;
        let is_laid_out = product.strides(&product.columns) == [0, size, size]
            && product.strides(&product.rows)[1] == 0
            && product.terms.iter().all(|term| product.strides(term)[2] == 0);
        ensure!(is_laid_out, Internal, "its strides are not those of a matrix product");
        for (address, is_write) in product.addresses().into_iter().zip([false, false, true]) {
            let ty = &self.buffer(address.buffer, is_write)?.ty;
            ensure!(ty.dtype == product.dtype, Internal, "the value is {}, but the buffer is {ty}", product.dtype);
            let footprint = Footprint { nest: nest.clone(), offset: address.offset.clone() };
            self.access(Access { line: Line::Product(product), is_write, buffer: address.buffer, footprint })?;
        }
        Ok(())
    }

    fn access(&mut self, access: Access<'p>) -> Result<()> {
        let Buffer { ty, place, .. } = self.program.buffer(access.buffer);
        within(&access.footprint.nest, &access.footprint.offset, ty)?;
        self.accesses.extend((!matches!(place, Place::Local(_))).then_some(access));
        Ok(())
    }

    fn flag<T>(&self, flow: &Flow<T>) -> Result<()> {
        let ty = &self.buffer(flow.flag, false)?.ty;
        ensure!((ty.dtype, ty.shape.size()) == (DType::Bool, 1), Internal, "a condition is {ty}, not one bool");
        Ok(())
    }

    fn insts(&mut self, insts: &'p [Inst], lanes: Option<Var>, nest: &Nest) -> Result<()> {
        (0..insts.len()).try_for_each(|position| {
            let checked = self.inst(insts, position, lanes, nest);
            checked.map_err(|error| error.about(format_args!("`{}`", self.program.instruction(insts, position))))
        })
    }

    fn inst(&mut self, insts: &'p [Inst], position: usize, lanes: Option<Var>, nest: &Nest) -> Result<()> {
        let dtype_of = |reg: Reg| {
            let dtype = insts[..position].get(reg.index()).and_then(Inst::dtype);
            dtype.ok_or_else(|| error!(Internal, "{reg} is not defined before it"))
        };
        let inst = &insts[position];
        let args = inst.operands().into_iter().map(dtype_of).collect::<Result<Vec<_>>>()?;
        let (address, dtype) = match *inst {
            Inst::Literal(_) => return Ok(()),
            Inst::Index(ref index) => return in_scope(nest, index),
            Inst::Apply(dtype, operation, _) => {
                let is_defined = types::is_defined(operation, &args, dtype);
                ensure!(is_defined, Internal, "{operation} does not give {dtype} from ({})", list(args));
                if let Operation::Check(site, need) = operation {
                    let is_known = self.program.sites.get(site.0 as usize).is_some_and(|site| site.need == need);
                    ensure!(is_known, Internal, "the program has no such check");
                }
                return Ok(());
            }
            Inst::Load(dtype, ref address) => (address, dtype),
            Inst::Store(ref address, _) => (address, args[0]),
            Inst::Accumulate(op, ref address, _) | Inst::Reduce(op, ref address, _) => {
                ensure!(types::is_reduction(op, args[0]), Internal, "{} is no reduction of {}", op.name(), args[0]);
                (address, args[0])
            }
        };
        if let (Inst::Reduce(..), Some(lanes)) = (inst, lanes) {
            let is_fixed = address.offset.coefficient(lanes) == 0 && address.indirect.is_none();
            ensure!(is_fixed, Internal, "its result moves with the loop that it reduces");
        }

        let is_write = !matches!(inst, Inst::Load(..));
        let ty = &self.buffer(address.buffer, is_write)?.ty;
        let is_widened = matches!(inst, Inst::Accumulate(..)) && ty.dtype == dtype.for_sums();
        ensure!(ty.dtype == dtype || is_widened, Internal, "the value is {dtype}, but the buffer is {ty}");
        let Some(footprint) = self.footprint(inst, address, insts, nest)? else { return Ok(()) };
        self.access(Access { line: Line::Inst(insts, position), is_write, buffer: address.buffer, footprint })
    }

    /// `None` if the instruction is never reached, because no index can pass its check.
    fn footprint(&self, inst: &Inst, address: &Address, insts: &[Inst], nest: &Nest) -> Result<Option<Footprint>> {
        let Some((index, stride)) = address.indirect else {
            return Ok(Some(Footprint { nest: nest.clone(), offset: address.offset.clone() }));
        };
        let len = match (inst, &insts[index.index()]) {
            (_, &Inst::Apply(_, Operation::Check(_, Need::IndexBelow(len)), _)) => len,
            // A scan stores each row at its own trip counter. That the counter stays below the rows is taken on trust.
            (Inst::Store(..), Inst::Load(DType::I64, counter))
                if let Some(&rows) = self.program.counters.get(&counter.buffer) =>
            {
                rows
            }
            _ => bail!(Internal, "the index {index} is not checked"),
        };
        let offset = address.offset.clone() + Affine::from(INDIRECT) * stride as i64;
        Ok((len > 0).then(|| Footprint { nest: nest.with(&counting(INDIRECT, len), 1), offset }))
    }

    fn buffer(&self, id: BufferId, is_written: bool) -> Result<&'p Buffer> {
        let (program, name) = (self.program, || self.program.name(id));
        let buffer = program.buffers.get(id.0 as usize).ok_or_else(|| error!(Internal, "there is no {}", name()))?;
        let ty = &buffer.ty;
        let fits_in = |offset: usize, bytes| offset + ty.bytes() <= bytes && offset.is_multiple_of(ty.dtype.size());
        let fits = match buffer.place {
            Place::Scratch(offset) => fits_in(offset, program.scratch_bytes),
            Place::Local(offset) => fits_in(offset, program.local_bytes),
            Place::Input(position) => program.inputs.get(position) == Some(ty),
            Place::Output(position) => program.outputs.get(position) == Some(ty),
            Place::Constant(position) => program.constants.get(position).is_some_and(|it| it.ty() == *ty),
        };
        ensure!(fits, Internal, "{} does not fit its memory", name());
        let is_read_only = matches!(buffer.place, Place::Input(_) | Place::Constant(_));
        ensure!(!(is_written && is_read_only), Internal, "{} is read-only", name());
        Ok(buffer)
    }

    /// The type of a buffer that is handed to the runtime.
    fn shared(&self, id: BufferId, is_written: bool) -> Result<&'p Type> {
        let Buffer { ty, place, .. } = self.buffer(id, is_written)?;
        ensure!(!matches!(place, Place::Local(_)), Internal, "{} is local to a task", self.program.name(id));
        Ok(ty)
    }
}

/// Checks a loop's header, and returns the nest of its body. `span` is as for [`Nest::with`].
fn enter(nest: &Nest, over: &Loop, span: usize) -> Result<Nest> {
    let Loop { var, extent, step } = over;
    let check = || {
        ensure!(!nest.binds(*var), Internal, "an enclosing loop has the same variable");
        ensure!(*step > 0, Internal, "its step is zero");
        for bound in extent.limits.iter().chain([&Affine::constant(extent.max)]) {
            in_scope(nest, bound)?;
            ensure!(nest.range(bound)[0] > 0, Internal, "it may be empty");
            let is_multiple = extent.granule > 0 && nest.is_multiple(bound, extent.granule);
            ensure!(is_multiple, Internal, "its extent may not be a multiple of {}", extent.granule);
        }
        Ok(nest.with(over, span))
    };
    check().map_err(|error: crate::Error| error.about(format_args!("`for {var} in 0..{extent}`")))
}

fn in_scope(nest: &Nest, affine: &Affine) -> Result<()> {
    match affine.terms.iter().find(|term| !nest.binds(term.0)) {
        Some((var, _)) => bail!(Internal, "{var} is not in scope"),
        None => Ok(()),
    }
}

fn within(nest: &Nest, offset: &Affine, ty: &Type) -> Result<()> {
    in_scope(nest, offset)?;
    match nest.range(offset).into_iter().find(|end| !(0..ty.shape.size() as i64).contains(end)) {
        Some(end) => bail!(Internal, "it reaches element {end} of {ty}"),
        None => Ok(()),
    }
}
