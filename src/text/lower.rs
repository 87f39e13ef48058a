//! Expressions to nodes of a graph.

use super::source::{Source, Span};
use super::syntax::{Literal, Name, Node, Syntax};
use crate::data::{Array, DType, Shape, Type};
use crate::error::{Result, error};
use crate::ir::{Binary, Builder, Meta, Op, Unary, Value, Values, resolve};

/// What names mean, which is where formulas and graph text differ.
pub(super) trait Names {
    fn lookup(&mut self, b: &Builder, name: &Name) -> Result<Value>;

    /// Whether `e` is Euler's number when it is raised to a power.
    fn has_euler(&self) -> bool {
        false
    }
}

pub(super) struct Lowering<'a, 't> {
    pub source: Source<'t>,
    pub b: &'a Builder,
    pub names: &'a mut dyn Names,
    /// The dtype of numbers that meet no tensor.
    pub default: DType,
}

impl<'t> Lowering<'_, 't> {
    /// The tensor that `node` stands for. Numbers that meet no tensor within it have the dtype `hint`.
    pub fn tensor(&mut self, node: &Node<'t>, hint: DType) -> Result<Value> {
        match self.tensors(node, hint)?[..] {
            [value] => Ok(value),
            _ => Err(self.source.error(node.span, "this has several results, which need names: `a, b = ...`")),
        }
    }

    pub fn tensors(&mut self, node: &Node<'t>, hint: DType) -> Result<Values> {
        let source = self.source;
        let here = |error| source.point(error, node.span);
        match &node.kind {
            Syntax::Literal(literal) => self.add(Op::literal(literal.value(hint).map_err(here)?), &[], node.span),
            Syntax::Name(name) => Ok(smallvec::smallvec![self.names.lookup(self.b, name).map_err(here)?]),
            Syntax::Prefix(op, operand) => self.pointwise(op.clone(), &[operand], hint, node.span),
            Syntax::Chain(first, rest) => self.chain(first, rest, hint).map(|value| smallvec::smallvec![value]),
            Syntax::Call(name, at, arguments) => self.call(name, *at, arguments, hint),
            Syntax::List(items) if !is_literal_list(node) => {
                let parts = self.operands(&items.iter().collect::<Vec<_>>(), hint)?;
                self.add(Op::Stack(0), &parts, node.span)
            }
            Syntax::List(_) => self.add(Op::constant(array(source, node, hint)?), &[], node.span),
            Syntax::Subscript(operand, picks) => {
                let x = self.tensor(operand, hint)?;
                let op = resolve::slice(picks, &self.b.ty(x).shape).map_err(|error| here(error.about("slice")))?;
                self.add(op, &[x], node.span)
            }
        }
    }

    fn chain(&mut self, first: &Node<'t>, rest: &[(Op, Span, Node<'t>)], hint: DType) -> Result<Value> {
        let Some(((op, at, second), rest)) = rest.split_first() else { return self.tensor(first, hint) };
        let is_euler = matches!(&first.kind, Syntax::Name(Name::Given(name)) if name == "e") && self.names.has_euler();
        // A comparison's operands have nothing to do with the dtype of what surrounds it.
        let compares = [op].into_iter().chain(rest.iter().map(|(op, ..)| op)).any(|op| matches!(op, Op::Compare(_)));
        let hint = if compares { self.default } else { hint };
        let mut left = match op {
            Op::Binary(Binary::Pow) if is_euler => self.pointwise(Op::Unary(Unary::Exp), &[second], hint, *at)?[0],
            _ => self.pointwise(op.clone(), &[first, second], hint, *at)?[0],
        };
        for (op, at, operand) in rest {
            left = match self.integer_power(op, left, operand, *at)? {
                Some(power) => power[0],
                None => {
                    let right = self.tensor(operand, self.hint_beside(left, hint))?;
                    self.add(op.clone(), &[left, right], *at)?[0]
                }
            };
        }
        Ok(left)
    }

    /// An op whose operands share their dtype.
    pub fn pointwise(&mut self, op: Op, operands: &[&Node<'t>], hint: DType, at: Span) -> Result<Values> {
        if op == Op::Binary(Binary::Div) && hint.is_integer() && operands.iter().all(|operand| operand.is_weak) {
            return Err(self
                .source
                .error(at, format!("this fraction would be rounded to {hint}; cast what is beside it")));
        }
        if let (Op::Binary(Binary::Pow), &[base, exponent]) = (&op, operands)
            && exponent.literal().is_some()
        {
            let base = self.tensor(base, hint)?;
            if let Some(power) = self.integer_power(&op, base, exponent, at)? {
                return Ok(power);
            }
            let exponent = self.tensor(exponent, self.hint_beside(base, hint))?;
            return self.add(op, &[base, exponent], at);
        }
        let values = self.operands(operands, hint)?;
        self.add(op, &values, at)
    }

    fn integer_power(&mut self, op: &Op, base: Value, exponent: &Node<'t>, at: Span) -> Result<Option<Values>> {
        let is_integer_power = *op == Op::Binary(Binary::Pow) && self.b.ty(base).dtype.is_integer();
        let Some(literal) = exponent.literal().filter(|_| is_integer_power) else { return Ok(None) };
        let op = literal.value(DType::F64).and_then(resolve::integer_power);
        self.add(op.map_err(|error| self.source.point(error, exponent.span))?, &[base], at).map(Some)
    }

    /// Operands that share their dtype: those that have one come first, and give it to the others.
    pub fn operands(&mut self, nodes: &[&Node<'t>], mut hint: DType) -> Result<Values> {
        let mut values = vec![None; nodes.len()];
        for weak in [false, true] {
            for (node, slot) in nodes.iter().zip(&mut values).filter(|(node, _)| node.is_weak == weak) {
                let value = self.tensor(node, hint)?;
                (*slot, hint) = (Some(value), self.hint_beside(value, hint));
            }
        }
        Ok(values.into_iter().flatten().collect())
    }

    fn hint_beside(&self, value: Value, otherwise: DType) -> DType {
        Some(self.b.graph().ty(value).dtype).filter(|&dtype| dtype != DType::Bool).unwrap_or(otherwise)
    }

    pub fn add(&self, op: Op, args: &[Value], at: Span) -> Result<Values> {
        let name = op.name();
        let added = self.b.try_add(op, args);
        let graph = self.b.graph();
        // The caret is more exact than the line.
        let meta = || Meta { location: None, ..self.b.context() };
        let blame = |error| meta().blame(error, name, args.iter().map(|&arg| graph.ty(arg)));
        added.map(|id| graph.results(id)).map_err(|error| self.source.point(blame(error), at))
    }
}

fn is_literal_list(node: &Node<'_>) -> bool {
    match &node.kind {
        Syntax::List(items) => items.iter().all(is_literal_list),
        _ => node.literal().is_some(),
    }
}

/// A literal, or nested lists of them, as an array of `dtype` or of `bool`.
pub(super) fn array<'t>(source: Source<'t>, node: &Node<'t>, dtype: DType) -> Result<Array> {
    fn flatten<'t>(
        source: Source<'t>,
        node: &Node<'t>,
        lens: &[usize],
        flat: &mut Vec<(Literal<'t>, Span)>,
    ) -> Result<()> {
        match (&node.kind, lens) {
            (Syntax::Literal(literal), []) => {
                flat.push((*literal, node.span));
                Ok(())
            }
            (Syntax::List(items), [len, inner @ ..]) if items.len() == *len => {
                items.iter().try_for_each(|item| flatten(source, item, inner, flat))
            }
            (Syntax::List(_) | Syntax::Literal(_), _) => Err(source
                .point(error!(Shape, "the lists are ragged: this should have shape {}", Shape::from(lens)), node.span)),
            _ => Err(source.error(node.span, "expected a number or a list of numbers")),
        }
    }
    let mut lens = Vec::new();
    let mut first = Some(node);
    while let Some(Syntax::List(items)) = first.map(|node| &node.kind) {
        lens.push(items.len());
        first = items.first();
    }
    let mut flat = Vec::new();
    flatten(source, node, &lens, &mut flat)?;
    let dtype = if let Some((Literal::Bool(_), _)) = flat.first() { DType::Bool } else { dtype };
    let element = |(literal, span): (Literal<'t>, Span)| {
        literal
            .value(dtype)
            .and_then(|value| if value.dtype() == dtype { Ok(value) } else { value.literal_as(dtype) })
            .map_err(|error| source.point(error, span))
    };
    Array::collect(&Type::new(dtype, lens), flat.into_iter().map(element))
}
