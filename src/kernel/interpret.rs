//! What a program means, one element at a time: the reference for the back ends in tests.
//!
//! It is strict where machine code is silent. Reading an element is an error if nothing has written it, or if another buffer
//! has reused its memory since; so it checks the memory plan too. The program must have been verified.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Address, Affine, BufferId, Extent, Flow, Inst, Loop, Operation, Place, Product, Program, Routine};
use super::{Library, Step, Stmt, Var};
use crate::data::{Array, DType, Scalar, Shape};
use crate::error::{Result, ensure, error};
use crate::interp::{self, scalar};
use crate::ir::{Binary, Padding};

impl Program {
    /// The outputs for `inputs`, which must have the right types.
    pub fn interpret(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let elements = self.buffers.iter().map(|buffer| match buffer.place {
            Place::Input(position) => inputs[position].scalars().map(Some).collect(),
            Place::Constant(position) => self.constants[position].scalars().map(Some).collect(),
            Place::Scratch(_) | Place::Local(_) | Place::Output(_) => vec![None; buffer.ty.shape.size()],
        });
        let owners = [self.scratch_bytes, self.local_bytes].map(|bytes| vec![None; bytes]);
        let mut machine = Machine { program: self, elements: elements.collect(), owners, vars: FxHashMap::default() };
        machine.steps(&self.steps)?;
        let output = |position| {
            let id = self.buffers.iter().position(|buffer| buffer.place == Place::Output(position));
            machine.array(BufferId(id.expect("each output has a buffer") as u32))
        };
        (0..self.outputs.len()).map(output).collect()
    }
}

const SHARED: usize = 0;
const LOCAL: usize = 1;

struct Machine<'p> {
    program: &'p Program,
    /// For each buffer, the elements that have been written.
    elements: Vec<Vec<Option<Scalar>>>,
    /// For each byte of the shared and of the local scratch memory, the buffer that wrote it last.
    owners: [Vec<Option<BufferId>>; 2],
    vars: FxHashMap<Var, i64>,
}

/// A buffer, and a position in it.
type Cell = (BufferId, usize);

impl Machine<'_> {
    fn steps(&mut self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| match step {
            Step::Kernel(kernel) => {
                // Backwards, since the order must not matter and one thread of compiled code goes forwards.
                for task in (0..kernel.tasks).rev() {
                    self.owners[LOCAL].fill(None);
                    self.vars.insert(Var::TASK, task as i64);
                    self.stmts(&kernel.body)?;
                }
                self.owners[LOCAL].fill(None);
                self.stmts(&kernel.finish)
            }
            Step::Border(buffer, padding) => self.border(*buffer, padding),
            Step::Library(Library { op, operands, results, .. }) => {
                let operands = operands.iter().map(|&it| self.array(it)).collect::<Result<Vec<_>>>()?;
                for (&result, values) in results.iter().zip(interp::eval(op, &Vec::from_iter(&operands))?) {
                    values
                        .scalars()
                        .enumerate()
                        .try_for_each(|(position, value)| self.write((result, position), value))?;
                }
                Ok(())
            }
            Step::Flow(flow) => self.flow(flow, Self::steps),
        })
    }

    fn border(&mut self, buffer: BufferId, padding: &[Padding]) -> Result<()> {
        let ty = &self.program.buffer(buffer).ty;
        for (position, index) in ty.shape.indices().enumerate() {
            let is_interior = padding.iter().zip(index.iter().zip(ty.shape.iter())).all(|(pad, (i, len))| {
                (pad.before..len - pad.after).contains(i) && (i - pad.before).is_multiple_of(pad.between + 1)
            });
            if !is_interior {
                self.write((buffer, position), Scalar::new(ty.dtype, 0))?;
            }
        }
        Ok(())
    }

    fn product(&mut self, product: &Product) -> Result<()> {
        let lens: Vec<_> = product.loops().map(|it| self.extent(&it.extent) as usize).collect();
        for element in Shape::from(&lens[..2]).indices() {
            let mut sum = Scalar::new(product.dtype, 0);
            for term in Shape::from(&lens[2..]).indices() {
                self.vars.extend(product.loops().zip(element.iter().chain(&term)).map(|(it, &i)| (it.var, i as i64)));
                let [left, right] = [&product.left, &product.right].map(|it| self.read(self.cell(it, &[])));
                sum = apply(product.dtype, Operation::MulAdd, &[left?, right?, sum])?;
            }
            let cell = self.cell(&product.result, &[]);
            self.write(cell, if product.accumulates { combine(Binary::Add, self.read(cell)?, sum)? } else { sum })?;
        }
        Ok(())
    }

    fn flow<T>(&mut self, flow: &Flow<T>, run: fn(&mut Self, &[T]) -> Result<()>) -> Result<()> {
        loop {
            run(self, &flow.test)?;
            let holds: bool = self.read((flow.flag, 0))?.to();
            run(self, &flow.bodies[usize::from(!holds)])?;
            if !(holds && flow.is_loop) {
                return Ok(());
            }
        }
    }

    fn stmts(&mut self, stmts: &[Stmt]) -> Result<()> {
        stmts.iter().try_for_each(|stmt| match stmt {
            Stmt::Loop(Loop { var, extent, step }, body) => {
                self.repeat(*var, (0..self.extent(extent)).step_by(*step), |this| this.stmts(body))
            }
            Stmt::Jammed { over: Loop { var, extent, step }, unrolled, remainder } => {
                let end = self.extent(extent);
                let rest = end - end % *step as i64;
                self.repeat(*var, (0..rest).step_by(*step), |this| this.stmts(unrolled))?;
                self.repeat(*var, rest..end, |this| this.stmts(remainder))
            }
            Stmt::Flow(flow) => self.flow(flow, Self::stmts),
            Stmt::Lanes(lanes, insts) => self.lanes(lanes.as_ref(), insts),
            Stmt::Product(product) => self.product(product),
        })
    }

    fn repeat(
        &mut self,
        var: Var,
        mut values: impl Iterator<Item = i64>,
        mut body: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        values.try_for_each(|value| {
            self.vars.insert(var, value);
            body(self)
        })
    }

    fn lanes(&mut self, lanes: Option<&Loop>, insts: &[Inst]) -> Result<()> {
        // The register of a `Reduce` holds its total so far.
        let mut regs = vec![None; insts.len()];
        let mut iteration = |this: &mut Self| {
            (0..insts.len()).try_for_each(|position| {
                regs[position] =
                    this.inst(&insts[position], &regs, regs[position]).map_err(|error| match error.kind() {
                        crate::ErrorKind::Internal => {
                            error.about(format_args!("`{}`", this.program.instruction(insts, position)))
                        }
                        _ => error,
                    })?;
                Ok(())
            })
        };
        match lanes {
            Some(Loop { var, extent, .. }) => self.repeat(*var, 0..self.extent(extent), iteration)?,
            None => iteration(self)?,
        }
        insts.iter().zip(&regs).try_for_each(|pair| match pair {
            (Inst::Reduce(_, address, _), &Some(total)) => self.write(self.cell(address, &regs), total),
            _ => Ok(()),
        })
    }

    /// The new value of an instruction's register, which held `previous` in the iteration before.
    fn inst(&mut self, inst: &Inst, regs: &[Option<Scalar>], previous: Option<Scalar>) -> Result<Option<Scalar>> {
        let args: SmallVec<[_; 4]> = inst.operands().iter().map(|reg| regs[reg.index()].expect("verified")).collect();
        Ok(Some(match *inst {
            Inst::Literal(value) => value,
            Inst::Index(ref index) => Scalar::I64(self.affine(index)),
            Inst::Load(_, ref address) => self.read(self.cell(address, regs))?,
            Inst::Apply(_, Operation::Check(site, need), _) if !need.is_met_by(args[0].to()) => {
                return Err(self.program.sites[site.0 as usize].error(args[1].to()));
            }
            Inst::Apply(dtype, operation, _) => apply(dtype, operation, &args)?,
            Inst::Store(ref address, _) => return self.write(self.cell(address, regs), args[0]).map(|()| None),
            Inst::Accumulate(op, ref address, _) => {
                let cell = self.cell(address, regs);
                let total = combine(op, self.read(cell)?, args[0])?;
                return self.write(cell, total).map(|()| None);
            }
            Inst::Reduce(op, ..) => {
                let dtype = if op == Binary::Add { args[0].dtype().for_sums() } else { args[0].dtype() };
                combine(op, previous.unwrap_or_else(|| op.identity(dtype)), args[0])?
            }
        }))
    }

    fn affine(&self, affine: &Affine) -> i64 {
        affine.constant + affine.terms.iter().map(|(var, coefficient)| self.vars[var] * coefficient).sum::<i64>()
    }

    fn extent(&self, extent: &Extent) -> i64 {
        extent.limits.iter().map(|limit| self.affine(limit)).fold(extent.max as i64, i64::min)
    }

    fn cell(&self, address: &Address, regs: &[Option<Scalar>]) -> Cell {
        let indirect =
            address.indirect.and_then(|(index, stride)| Some(regs[index.index()]?.to::<i64>() * stride as i64));
        (address.buffer, (self.affine(&address.offset) + indirect.unwrap_or(0)) as usize)
    }

    /// If a cell is in scratch memory: in which, and at which bytes.
    fn bytes(&self, (id, position): Cell) -> Option<(usize, std::ops::Range<usize>)> {
        let buffer = self.program.buffer(id);
        let (memory, offset) = match buffer.place {
            Place::Scratch(offset) => (SHARED, offset),
            Place::Local(offset) => (LOCAL, offset),
            Place::Input(_) | Place::Output(_) | Place::Constant(_) => return None,
        };
        let size = buffer.ty.dtype.size();
        Some((memory, offset + position * size..offset + (position + 1) * size))
    }

    fn read(&self, cell @ (id, position): Cell) -> Result<Scalar> {
        let name = || format!("{}[{position}]", self.program.name(id));
        let value = self.elements[id.0 as usize].get(position).copied().flatten();
        let value = value.ok_or_else(|| error!(Internal, "{} was never written", name()))?;
        let owners = self.bytes(cell).map_or(&[][..], |(memory, bytes)| &self.owners[memory][bytes]);
        ensure!(owners.iter().all(|&owner| owner == Some(id)), Internal, "the memory of {} has been reused", name());
        Ok(value)
    }

    /// Rounds `value` to the buffer's dtype.
    fn write(&mut self, cell @ (id, position): Cell, value: Scalar) -> Result<()> {
        let (program, element) = (self.program, self.elements[id.0 as usize].get_mut(position));
        let element = element.ok_or_else(|| error!(Internal, "there is no {}[{position}]", program.name(id)))?;
        *element = Some(value.cast(program.buffer(id).ty.dtype));
        if let Some((memory, bytes)) = self.bytes(cell) {
            self.owners[memory][bytes].fill(Some(id));
        }
        Ok(())
    }

    fn array(&self, id: BufferId) -> Result<Array> {
        let ty = &self.program.buffer(id).ty;
        Array::collect(ty, (0..ty.shape.size()).map(|position| self.read((id, position))))
    }
}

fn combine(op: Binary, total: Scalar, value: Scalar) -> Result<Scalar> {
    scalar::binary(op, total, value.cast(total.dtype()))
}

/// The result of an operation, which has `dtype`. A check is taken to have passed.
pub(super) fn apply(dtype: DType, operation: Operation, args: &[Scalar]) -> Result<Scalar> {
    let x = args[0];
    Ok(match operation {
        Operation::Unary(op) => scalar::unary(op, x),
        Operation::Binary(op) => scalar::binary(op, x, args[1])?,
        Operation::Compare(op) => Scalar::Bool(scalar::compare(op, x, args[1])),
        Operation::Select => args[if x.to() { 1 } else { 2 }],
        Operation::Cast => x.cast(dtype),
        Operation::MulAdd if dtype == DType::F32 => Scalar::F32(x.to::<f32>().mul_add(args[1].to(), args[2].to())),
        Operation::MulAdd => Scalar::F64(x.to::<f64>().mul_add(args[1].to(), args[2].to())),
        Operation::Reinterpret => from_bits(dtype, x.bits()),
        Operation::ShiftLeft(bits) => from_bits(dtype, x.bits() << bits),
        Operation::ShiftRight(bits) if dtype == DType::I32 => from_bits(dtype, u64::from(x.bits() as u32) >> bits),
        Operation::ShiftRight(bits) => from_bits(dtype, x.bits() >> bits),
        Operation::Rare(_) if !x.to::<bool>() => args[1],
        Operation::Rare(Routine::Unary(op)) => scalar::unary(op, args[2]),
        Operation::Rare(Routine::Binary(op)) => scalar::binary(op, args[2], args[3])?,
        Operation::Check(..) | Operation::Label(_) => x,
    })
}

/// The value whose bits are the low ones of `bits`.
fn from_bits(dtype: DType, bits: u64) -> Scalar {
    match dtype {
        DType::F32 => Scalar::F32(f32::from_bits(bits as u32)),
        DType::F64 => Scalar::F64(f64::from_bits(bits)),
        _ => Scalar::new(dtype, bits as i64),
    }
}
