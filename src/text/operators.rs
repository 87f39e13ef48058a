//! Operators to ops: which dtype their numbers take, and what each [`Dialect`] means by them.

use super::libraries;
use super::lower::Lowering;
use super::source::Span;
use super::syntax::{Link, Node, Syntax};
use super::usage::Dialect;
use crate::data::DType;
use crate::error::{Result, ensure};
use crate::ir::{Binary, Op, Reduction, Value, Values, resolve};

/// An operand, before or after it has been lowered.
#[derive(Clone, Copy)]
enum Operand<'n, 't> {
    Written(&'n Node<'t>),
    Lowered(Value),
}

impl Operand<'_, '_> {
    fn value(self) -> Option<Value> {
        if let Self::Lowered(value) = self { Some(value) } else { None }
    }
}

impl<'t> Lowering<'_, 't> {
    pub fn chain(&mut self, first: &Node<'t>, links: &[Link<'t>], hint: DType) -> Result<Value> {
        // A comparison's operands have nothing to do with the dtype of what surrounds it.
        let hint = if links.iter().any(|link| matches!(link.op, Op::Compare(_))) { self.default } else { hint };
        let mut left = Operand::Written(first);
        for link in links {
            let is_true_division =
                link.op == Op::Binary(Binary::Div) && matches!(self.dialect, Dialect::Python | Dialect::Matlab);
            let operands = &mut [left, Operand::Written(&link.operand)];
            let (op, values) = self.fit(link.op.clone(), operands, hint, is_true_division, link.at)?;
            left = Operand::Lowered(self.link(link, op, &values)?);
        }
        left.value().map_or_else(|| self.tensor(first, hint), Ok)
    }

    /// An op whose operands share their dtype.
    pub fn pointwise(&mut self, op: Op, operands: &[&Node<'t>], hint: DType, at: Span) -> Result<Values> {
        let mut operands: Vec<_> = operands.iter().copied().map(Operand::Written).collect();
        let (op, values) = self.fit(op, &mut operands, hint, false, at)?;
        self.add(op, &values, at)
    }

    /// Operands that share their dtype: those that have one come first, and give it to the others.
    pub fn operands(&mut self, nodes: &[&Node<'t>], hint: DType) -> Result<Values> {
        let mut operands: Vec<_> = nodes.iter().copied().map(Operand::Written).collect();
        let hint = self.lower_each(&mut operands, false, hint)?;
        self.lower_each(&mut operands, true, hint)?;
        Ok(operands.into_iter().filter_map(Operand::value).collect())
    }

    /// Lowers the weak operands, or else the others. Returns the dtype for the numbers beside them.
    fn lower_each(&mut self, operands: &mut [Operand<'_, 't>], weak: bool, mut hint: DType) -> Result<DType> {
        for operand in operands {
            let value = match *operand {
                Operand::Written(node) if node.is_weak == weak => self.tensor(node, hint)?,
                Operand::Lowered(value) if !weak => value,
                _ => continue,
            };
            *operand = Operand::Lowered(value);
            hint = Some(self.b.ty(value).dtype).filter(|&dtype| dtype != DType::Bool).unwrap_or(hint);
        }
        Ok(hint)
    }

    /// Lowers the operands of `op` to one dtype. Returns them, with the op that suits that dtype.
    fn fit(
        &mut self,
        op: Op,
        operands: &mut [Operand<'_, 't>],
        hint: DType,
        is_true_division: bool,
        at: Span,
    ) -> Result<(Op, Values)> {
        let mut hint = self.lower_each(operands, false, hint)?;
        if resolve::needs_floats(&op, hint) {
            hint = self.promote(&op, operands, hint, is_true_division, at)?;
        }
        if let (Op::Binary(Binary::Pow), [base, Operand::Written(exponent)]) = (&op, &mut *operands)
            && let Some(literal) = exponent.literal()
        {
            hint = self.lower_each(std::slice::from_mut(base), true, hint)?;
            if let Some(base) = base.value().filter(|&base| self.b.ty(base).dtype.is_integer()) {
                let power = literal.value(DType::F64).and_then(resolve::integer_power);
                return Ok((
                    power.map_err(|error| self.source.point(error, exponent.span))?,
                    smallvec::smallvec![base],
                ));
            }
        }
        self.lower_each(operands, true, hint)?;
        Ok((op, operands.iter().filter_map(|operand| operand.value()).collect()))
    }

    /// Casts tensors of the integer `dtype` to floats, if a float literal is among the operands or went into one of them.
    /// Returns the dtype that they then have.
    fn promote(
        &self,
        op: &Op,
        operands: &mut [Operand<'_, 't>],
        dtype: DType,
        is_true_division: bool,
        at: Span,
    ) -> Result<DType> {
        let tensors: Values = operands.iter().filter_map(|operand| operand.value()).collect();
        if tensors.is_empty() && *op == Op::Binary(Binary::Div) {
            return Err(self
                .source
                .error(at, format!("this fraction would be rounded to {dtype}; cast what is beside it")));
        }
        let is_float = |operand: &Operand<'_, 't>| match *operand {
            Operand::Written(node) => self.dialect != Dialect::GraphText && node.has_float_literal(),
            Operand::Lowered(value) => self.b.is_written_as_float(value),
        };
        let agree = !tensors.is_empty() && tensors.iter().all(|&value| self.b.ty(value).dtype == dtype);
        if !agree || !is_true_division && !operands.iter().any(is_float) {
            return Ok(dtype);
        }
        let float = Some(self.default).filter(|dtype| dtype.is_float()).unwrap_or(DType::F64);
        for operand in operands {
            if let Operand::Lowered(value) = operand {
                *value = self.add(Op::Cast(float), &[*value], at)?[0];
            }
        }
        Ok(float)
    }

    /// Applies a link's operator, which [`fit`](Self::fit) has turned into `op`, as its dialect means it.
    fn link(&self, link: &Link<'t>, op: Op, values: &[Value]) -> Result<Value> {
        let shapes = || values.iter().map(|&value| self.b.ty(value).shape);
        let are_tensors = || !link.is_dotted && shapes().all(|shape| shape.rank() > 0);
        let has_square_base = || !link.is_dotted && matches!(self.b.ty(values[0]).shape[..], [m, n] if m == n);
        let is_inverse = || link.operand.literal().is_some_and(|it| it.value(DType::F64).is_ok_and(|it| it.is(-1.0)));
        let refuse = |message: &str| Err(self.source.error(link.at, message));
        let results = match (self.dialect, &link.op) {
            (Dialect::Python, Op::Binary(Binary::Rem)) => {
                let modulo = self.expand(&libraries::MODULO, values, self.default);
                modulo.map_err(|error| self.source.point(error.about("%"), link.at))
            }
            (Dialect::Matlab, Op::Binary(Binary::Mul | Binary::Div)) if are_tensors() => {
                refuse("in MATLAB this is an operator of matrices: write `.*` or `./`, or else `@` or `solve`")
            }
            (Dialect::Matlab, Op::Binary(Binary::Pow)) if has_square_base() => {
                refuse("in MATLAB this is the power of a matrix: write `.^`, or else use `@`")
            }
            (Dialect::Latex, Op::Binary(Binary::Pow)) if has_square_base() && is_inverse() => {
                refuse(r"this is ambiguous for a matrix: write `\operatorname{inv}(A)` or `\frac{1}{A}`")
            }
            (Dialect::Latex, Op::Binary(Binary::Mul)) if are_tensors() => {
                let is_row =
                    matches!(link.operand.kind, Syntax::Transposed(_)) && self.b.ty(values[1]).shape.rank() == 1;
                match self.source.slice(link.at) {
                    r"\times" | "×" => {
                        refuse(r"this is ambiguous for tensors: write `\cdot`, `\odot` or `\operatorname{cross}`")
                    }
                    _ if is_row => {
                        refuse(r"a vector is neither a row nor a column: write `\operatorname{outer}(x, y)`")
                    }
                    _ => self.add(Op::Matmul, values, link.at),
                }
            }
            _ => self.add(op, values, link.at),
        };
        Ok(results?[0])
    }

    /// Refuses an op whose result would silently differ from that in the dialect's own language.
    pub fn check_meaning(&self, op: &Op, args: &[Value]) -> Result<()> {
        let accumulates = matches!(op, Op::Reduce(Reduction::Sum | Reduction::Prod, _) | Op::Cumsum(_));
        if accumulates && matches!(self.dialect, Dialect::Python | Dialect::Matlab) {
            let dtype = self.b.ty(args[0]).dtype;
            ensure!(dtype != DType::U8, DType, "would wrap around in u8; cast to a wider dtype first");
        }
        Ok(())
    }
}
