//! Graph text as a graph.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lexer::Kind;
use super::lower::{Lowering, Names};
use super::parser::Parser;
use super::source::{Source, Span};
use super::syntax::Name;
use super::usage::Dialect;
use super::{FORMAT_VERSION, control, size};
use crate::data::{DType, Type};
use crate::error::{Result, error, list, suggestion};
use crate::ir::{Builder, Graph, Meta, NodeId, Op, Origin, Output, Scope, Subgraph, Value, Values, resolve};

/// Whether the first words, comments aside, are those of graph text.
pub(super) fn has_header(text: &str) -> bool {
    let mut lines = Source::new(text).text.split(['\n', '\r']).map(str::trim);
    lines
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .is_some_and(|line| line.split_whitespace().take(2).eq(["egrad", "graph"]))
}

pub(super) fn read(text: &str) -> Result<Graph> {
    if !has_header(text) {
        return Err(error!(Parse, "this is not graph text, which starts with `egrad graph {FORMAT_VERSION}`"));
    }
    size::check_graph_text(Source::new(text))?;
    let mut parser = Parser::new(Source::new(text))?;
    parser.skip_newlines();
    (0..2).for_each(|_| _ = parser.advance());
    let (at, version) = (parser.span(), parser.integer()?);
    if !(1..=i64::from(FORMAT_VERSION)).contains(&version) {
        let message = format!("this is format version {version}, but this egrad reads up to version {FORMAT_VERSION}");
        return Err(parser.source.error(at, message));
    }
    parser.end_of_line()?;
    let graph = Reader::new(&mut parser).graph()?;
    parser.end_of_text()?;
    Ok(graph)
}

#[derive(Default)]
struct Defined(FxHashMap<Name, Value>);

impl Names for Defined {
    fn lookup(&mut self, _: &Builder, name: &Name) -> Result<Value> {
        self.0.get(name).copied().ok_or_else(|| match name {
            Name::Numbered(number) => error!(Parse, "`%{number}` is not defined before this"),
            Name::Given(name) => {
                let mut known: Vec<_> = self
                    .0
                    .keys()
                    .filter_map(|known| if let Name::Given(known) = known { Some(known) } else { None })
                    .collect();
                known.sort();
                error!(Parse, "`{name}` is not defined before this{}", suggestion(name, known))
            }
        })
    }
}

struct Reader<'p, 't> {
    parser: &'p mut Parser<'t>,
    b: Builder,
    defined: Defined,
}

impl<'p, 't> Reader<'p, 't> {
    fn new(parser: &'p mut Parser<'t>) -> Self {
        Self { parser, b: Builder::new(), defined: Defined::default() }
    }

    /// Definitions and scopes, then `return`. A text that was cut off lacks that, and so is refused.
    fn graph(mut self) -> Result<Graph> {
        let mut scopes = vec![Scope::default()];
        while *self.parser.peek() != Kind::Name("return") || scopes.len() > 1 {
            let scope = &scopes[scopes.len() - 1];
            if *self.parser.peek() == Kind::Name("scope") {
                self.parser.advance();
                let name = self.word()?;
                self.parser.expect("{")?;
                scopes.push(scope.nest(&name));
            } else if scopes.len() > 1 && self.parser.eat("}") {
                scopes.pop();
            } else if matches!(self.parser.peek(), Kind::End | Kind::Name("return")) {
                return Err(self.parser.expected(if scopes.len() > 1 { "`}`" } else { "a definition or `return`" }));
            } else {
                self.definition(scope)?;
            }
            self.parser.end_of_line()?;
        }
        self.parser.advance();
        self.parser.expect("(")?;
        let (b, defined) = (&self.b, &mut self.defined);
        let outputs = self.parser.separated(")", |parser| output(parser, b, defined))?;
        self.parser.end_of_line()?;
        self.b.finish(outputs)
    }

    /// One part of a full name.
    fn word(&mut self) -> Result<String> {
        match self.parser.name() {
            Some((Name::Given(word), _)) if !word.is_empty() && !word.contains('/') => Ok(word),
            Some((_, at)) => Err(self.parser.source.error(at, "expected a name that is not empty and has no `/`")),
            None => Err(self.parser.expected("a name")),
        }
    }

    /// `name: type, ... = op(...) @grad(forward)`
    fn definition(&mut self, scope: &Scope) -> Result<()> {
        let mut targets = Vec::new();
        while targets.is_empty() || self.parser.eat(",") {
            let at = self.parser.span();
            let name = match self.parser.peek() {
                Kind::Symbol("%") => self.parser.name().ok_or_else(|| self.parser.expected("a name"))?.0,
                _ => Name::Given(self.word()?),
            };
            self.parser.expect(":")?;
            targets.push((name, at, self.ty()?));
        }
        self.parser.expect("=")?;

        let (source, start, at) = (self.parser.source, self.b.next_id(), self.parser.span());
        self.b.set_context(Meta { scope: scope.clone(), location: Some(self.parser.location()), ..Meta::default() });
        let results = self.op(&targets[0].2, at)?;
        let found: Vec<_> = results.iter().map(|&value| self.b.ty(value)).collect();
        if results[0].node < start {
            return Err(source.error(at, "expected an op; for a second name, use `identity`"));
        }
        if !found.iter().eq(targets.iter().map(|(_, _, ty)| ty)) {
            return Err(source.error(at, format!("this gives {}, which is not the declared type", list(found))));
        }
        let origin = self.origin()?;
        let is_input = self.b.graph()[results[0].node].is_input();
        for index in start.index()..self.b.next_id().index() {
            self.b.edit_meta(NodeId::new(index), |meta| meta.origin = origin);
        }
        for ((name, at, _), &value) in targets.into_iter().zip(&results) {
            let full_name = match name {
                Name::Given(_) if results.len() > 1 => {
                    return Err(source.error(at, "several results are numbered, not named"));
                }
                Name::Numbered(_) if is_input => return Err(source.error(at, "an input needs a name")),
                Name::Given(name) => {
                    self.b.edit_meta(value.node, |meta| meta.name = Some(name.as_str().into()));
                    Name::Given(scope.qualify(&name))
                }
                Name::Numbered(number) => {
                    self.b
                        .edit_meta(value.node, |meta| meta.stem = number.rsplit_once('_').map(|(stem, _)| stem.into()));
                    Name::Numbered(number)
                }
            };
            if self.defined.0.insert(full_name, value).is_some() {
                return Err(source.error(at, "this is already defined"));
            }
        }
        Ok(())
    }

    fn op(&mut self, declared: &Type, at: Span) -> Result<Values> {
        let (op, operands) = match (self.parser.peek().clone(), self.parser.ahead(1)) {
            (Kind::Name("input"), Kind::Symbol("(")) => {
                (0..2).for_each(|_| _ = self.parser.advance());
                self.parser.expect(")")?;
                (Op::Input(declared.clone()), Values::new())
            }
            (Kind::Name(name), Kind::Symbol("(")) if control::has_subgraphs(name) => self.with_subgraphs(name, at)?,
            _ => {
                let node = self.parser.subscripted()?;
                return self.lowering().tensors(&node, declared.dtype);
            }
        };
        self.lowering().add(op, &operands, at)
    }

    /// `name(operand, .., key=value, ..) { .. } word { .. }`
    fn with_subgraphs(&mut self, name: &str, at: Span) -> Result<(Op, Values)> {
        (0..2).for_each(|_| _ = self.parser.advance());
        let (mut operands, mut attributes) = (Values::new(), Vec::new());
        self.parser.separated(")", |parser| {
            match (parser.peek().clone(), parser.ahead(1)) {
                (Kind::Name(key), Kind::Symbol("=")) => attributes.push((key, attribute(parser)?)),
                _ => operands.push(reference(parser, &self.b, &mut self.defined)?),
            }
            Ok(())
        })?;
        let mut bodies = vec![self.subgraph()?];
        if let Some(word) = control::separator(name) {
            if *self.parser.peek() != Kind::Name(word) {
                return Err(self.parser.expected(&format!("`{word}`")));
            }
            self.parser.advance();
            bodies.push(self.subgraph()?);
        }
        Ok((control::op(name, attributes, bodies).map_err(|error| self.parser.source.point(error, at))?, operands))
    }

    fn subgraph(&mut self) -> Result<Subgraph> {
        self.parser.expect("{")?;
        self.parser.end_of_line()?;
        let body = self.parser.nested(4, |parser| Reader::new(parser).graph())?;
        self.parser.expect("}")?;
        Ok(Subgraph::new(Arc::new(body)))
    }

    fn origin(&mut self) -> Result<Origin> {
        if !self.parser.eat("@") {
            return Ok(Origin::User);
        }
        if *self.parser.peek() != Kind::Name("grad") {
            return Err(self.parser.expected("`grad`"));
        }
        self.parser.advance();
        if !self.parser.eat("(") {
            return Ok(Origin::Derivative(None));
        }
        let forward = reference(self.parser, &self.b, &mut self.defined)?;
        self.parser.expect(")")?;
        Ok(Origin::Derivative(Some(forward.node)))
    }

    fn ty(&mut self) -> Result<Type> {
        let (source, at) = (self.parser.source, self.parser.span());
        let dtype: DType = self.word()?.parse().map_err(|error| source.point(error, at))?;
        self.parser.expect("[")?;
        let shape =
            resolve::shape(&self.parser.separated("]", Parser::integer)?).map_err(|error| source.point(error, at))?;
        Ok(Type::new(dtype, shape))
    }

    fn lowering(&mut self) -> Lowering<'_, 't> {
        Lowering {
            source: self.parser.source,
            b: &self.b,
            names: &mut self.defined,
            default: DType::F64,
            dialect: Dialect::GraphText,
        }
    }
}

/// The value of `key=value`: a length, or a flag as 0 or 1.
fn attribute(parser: &mut Parser<'_>) -> Result<usize> {
    (0..2).for_each(|_| _ = parser.advance());
    if let Kind::Name(flag @ ("true" | "false")) = *parser.peek() {
        parser.advance();
        return Ok(usize::from(flag == "true"));
    }
    let at = parser.span();
    Ok(resolve::shape(&[parser.integer()?]).map_err(|error| parser.source.point(error, at))?[0])
}

fn reference(parser: &mut Parser<'_>, b: &Builder, defined: &mut Defined) -> Result<Value> {
    let (name, at) = parser.name().ok_or_else(|| parser.expected("a name"))?;
    defined.lookup(b, &name).map_err(|error| parser.source.point(error, at))
}

/// `name = value`, or a value alone: one that has a name gives it to the output, unless it is an input.
fn output(parser: &mut Parser<'_>, b: &Builder, defined: &mut Defined) -> Result<Output> {
    let name = match (parser.peek().clone(), parser.ahead(1)) {
        (Kind::Name(name), Kind::Symbol("=")) => Some(name.to_owned()),
        (Kind::Quoted(name), Kind::Symbol("=")) => Some(name),
        _ => {
            let value = reference(parser, b, defined)?;
            let node = &b.graph()[value.node];
            return Ok(Output { name: node.meta.full_name().filter(|_| !node.is_input()), value });
        }
    };
    (0..2).for_each(|_| _ = parser.advance());
    Ok(Output { name, value: reference(parser, b, defined)? })
}
