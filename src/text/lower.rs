//! Expressions to nodes of a graph.

use super::libraries::Definition;
use super::parser::Parser;
use super::source::{Source, Span};
use super::syntax::{Literal, Name, Node, Syntax};
use super::usage::Dialect;
use crate::data::{Array, DType, Shape, Type};
use crate::error::{Error, Result, ensure, error};
use crate::ir::resolve::Pick;
use crate::ir::{Builder, Meta, Op, Value, Values, resolve};

/// What names mean, which is where formulas and graph text differ.
pub(super) trait Names {
    fn lookup(&mut self, b: &Builder, name: &Name) -> Result<Value>;
}

pub(super) struct Lowering<'a, 't> {
    pub source: Source<'t>,
    pub b: &'a Builder,
    pub names: &'a mut dyn Names,
    /// The dtype of numbers that meet no tensor.
    pub default: DType,
    pub dialect: Dialect,
}

/// The arguments of a function that a formula defines.
struct Parameters<'v>(&'static Definition, &'v [Value]);

impl Names for Parameters<'_> {
    fn lookup(&mut self, b: &Builder, name: &Name) -> Result<Value> {
        let mut arguments = self.0.parameters().zip(self.1);
        let (parameter, &value) = arguments
            .find(|(parameter, _)| matches!(name, Name::Given(name) if name == parameter.name))
            .ok_or_else(|| error!(Internal, "this is not a parameter"))?;
        let rank = b.ty(value).shape.rank();
        ensure!(rank <= parameter.max_rank(), Shape, "is read only for a {}, not for rank {rank}", parameter.kind());
        Ok(value)
    }
}

impl<'t> Lowering<'_, 't> {
    /// The tensor that `node` stands for. Numbers that meet no tensor within it have the dtype `hint`.
    pub fn tensor(&mut self, node: &Node<'t>, hint: DType) -> Result<Value> {
        match self.tensors(node, hint)?[..] {
            [value] => Ok(value),
            _ => Err(self.several_results(node)),
        }
    }

    fn several_results(&self, node: &Node<'t>) -> Error {
        self.source.error(node.span, "this has several results, which need names: `a, b = ...`")
    }

    pub fn tensors(&mut self, node: &Node<'t>, hint: DType) -> Result<Values> {
        let source = self.source;
        let here = |error| source.point(error, node.span);
        match &node.kind {
            Syntax::Literal(literal) => self.written(Op::literal(literal.value(hint).map_err(here)?), node),
            Syntax::Name(name) => Ok(smallvec::smallvec![self.names.lookup(self.b, name).map_err(here)?]),
            Syntax::Prefix(op, operand) => self.pointwise(op.clone(), &[operand], hint, node.span),
            Syntax::Chain(first, rest) => self.chain(first, rest, hint).map(|value| smallvec::smallvec![value]),
            Syntax::Call(name, at, arguments) => self.call(name, *at, arguments, hint),
            Syntax::List(items) if !is_literal_list(node) => {
                let parts = self.operands(&items.iter().collect::<Vec<_>>(), hint)?;
                self.add(Op::Stack(0), &parts, node.span)
            }
            Syntax::List(_) => self.written(Op::constant(array(source, node, hint)?), node),
            Syntax::Defined(name, definition, arguments) => {
                let values = self.operands(&arguments.iter().collect::<Vec<_>>(), hint)?;
                self.expand(definition, &values, hint).map_err(|error| here(error.about(name)))
            }
            Syntax::Transposed(operand) => {
                let x = self.tensor(operand, hint)?;
                self.add(resolve::transpose(None, self.b.ty(x).shape.rank())?, &[x], node.span)
            }
            Syntax::Subscript(operand, picks) => {
                let results = self.tensors(operand, hint)?;
                // Several results are indexed as a tuple is: `slogdet(a)[1]`.
                let x = match (&results[..], &picks[..]) {
                    (&[x], _) => x,
                    (_, &[Some(Pick::At(index))]) if let Some(position) = resolve::position(index, results.len()) => {
                        return Ok(smallvec::smallvec![results[position]]);
                    }
                    _ => return Err(self.several_results(operand)),
                };
                self.subscripted(x, picks, node.span)
            }
        }
    }

    fn subscripted(&self, x: Value, subscripts: &[Option<Pick>], at: Span) -> Result<Values> {
        let picks: Vec<_> = subscripts.iter().copied().flatten().collect();
        let op = resolve::slice(&picks, &self.b.ty(x).shape);
        let op = op.map_err(|error| self.source.point(error.about("slice"), at))?;
        if picks.len() == subscripts.len() {
            return self.add(op, &[x], at);
        }
        let is_whole = picks.iter().all(|&pick| pick == Pick::ALL);
        let picked = if is_whole { x } else { self.add(op, &[x], at)?[0] };
        // An index leaves no axis in the result.
        let axes = subscripts.iter().filter(|pick| !matches!(pick, Some(Pick::At(_)))).enumerate();
        let new_axes = axes.filter_map(|(axis, pick)| pick.is_none().then_some(axis));
        let shape = new_axes.fold(self.b.ty(picked).shape, |shape, axis| shape.insert(axis, 1));
        self.add(Op::Reshape(shape), &[picked], at)
    }

    /// The op of numbers that are written out in `node`.
    fn written(&self, op: Op, node: &Node<'t>) -> Result<Values> {
        let values = self.add(op, &[], node.span)?;
        if self.dialect != Dialect::GraphText && node.has_float_literal() {
            self.b.mark_written_as_float(values[0]);
        }
        Ok(values)
    }

    /// The formula that defines another library's function, of these arguments.
    pub fn expand(&self, definition: &'static Definition, arguments: &[Value], hint: DType) -> Result<Values> {
        let source = Source::new(definition.meaning);
        let (body, names) = (Parser::new(source)?.expression()?, &mut Parameters(definition, arguments));
        Lowering { source, b: self.b, names, default: self.default, dialect: Dialect::Python }.tensors(&body, hint)
    }

    pub fn add(&self, op: Op, args: &[Value], at: Span) -> Result<Values> {
        let name = op.name();
        let added =
            self.b.check_size().and_then(|()| self.check_meaning(&op, args)).and_then(|()| self.b.try_add(op, args));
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
