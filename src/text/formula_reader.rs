//! A formula's lines as a graph.

use rustc_hash::{FxHashMap, FxHashSet};

use super::lexer::Kind;
use super::lower::{Lowering, Names};
use super::parser::Parser;
use super::source::{Source, Span};
use super::syntax::{Literal, Name, Node};
use crate::compile::Port;
use crate::data::{DType, Type};
use crate::error::{Result, bail, count, ensure};
use crate::ir::{Builder, Graph, Location, Meta, Op, Output, Scope, Unary, Value};

struct Line<'t> {
    /// Empty for a bare expression.
    targets: Vec<(String, Span)>,
    value: Node<'t>,
    location: Location,
}

struct Variables<'p> {
    declared: &'p [Port],
    dtype: DType,
    values: FxHashMap<String, Value>,
    read: FxHashSet<String>,
    has_euler: bool,
}

impl Names for Variables<'_> {
    fn lookup(&mut self, b: &Builder, name: &Name) -> Result<Value> {
        let Name::Given(name) = name else {
            bail!(Parse, "numbered values belong to graph text, which starts with `egrad graph`")
        };
        self.read.insert(name.clone());
        if let Some(&value) = self.values.get(name) {
            return Ok(value);
        }
        let declared = self.declared.iter().find(|port| port.name == *name);
        let ty = declared.map_or_else(|| Type::new(self.dtype, []), |port| port.ty.clone());
        let value = b.try_add(Op::Input(ty), &[])?.value();
        give_name(b, value, name)?;
        self.values.insert(name.clone(), value);
        Ok(value)
    }

    fn has_euler(&self) -> bool {
        self.has_euler
    }
}

pub(super) fn read(text: &str, dtype: DType, declared: &[Port]) -> Result<Graph> {
    ensure!(dtype != DType::Bool, DType, "a formula's numbers cannot be bool");
    let source = Source::new(text);
    let mut parser = Parser::new(source)?;
    let has_euler = is_e_only_raised(&parser) && declared.iter().all(|port| port.name != "e");
    let mut lines = Vec::new();
    parser.skip_newlines();
    while *parser.peek() != Kind::End {
        lines.push(line(&mut parser)?);
    }
    ensure!(!lines.is_empty(), Parse, "the formula is empty");
    if let Some(bare) = lines[..lines.len() - 1].iter().find(|line| line.targets.is_empty()) {
        let message = "only the last line may be without a name; to continue a line, end it with an operator";
        return Err(source.error(bare.value.span, message));
    }

    let b = Builder::new();
    let mut variables =
        Variables { declared, dtype, values: FxHashMap::default(), read: FxHashSet::default(), has_euler };
    // Numbers that meet no tensor follow the inputs, if those agree.
    let mut floats =
        declared.iter().filter(|port| parser.mentions(&port.name)).map(Port::dtype).filter(|dtype| dtype.is_float());
    let default = floats.next().filter(|&first| floats.all(|other| other == first)).unwrap_or(dtype);
    let mut outputs = Vec::new();
    for Line { targets, value, location } in lines {
        b.set_context(Meta { location: Some(location), ..Meta::default() });
        let values = Lowering { source, b: &b, names: &mut variables, default }.tensors(&value, default)?;
        if targets.is_empty() {
            outputs.extend(values.into_iter().map(|value| Output { name: None, value }));
            continue;
        }
        if targets.len() != values.len() {
            return Err(
                source.error(value.span, format!("this has {}, not {}", count(values.len(), "result"), targets.len()))
            );
        }
        for ((name, at), value) in targets.into_iter().zip(values) {
            if variables.values.contains_key(&name) {
                return Err(source.error(at, format!("`{name}` is already defined, or was used as an input before")));
            }
            let value = named(&b, value, &name).map_err(|error| source.point(error, at))?;
            variables.values.insert(name.clone(), value);
            outputs.push(Output { name: Some(name), value });
        }
    }
    outputs.retain(|output| output.name.as_ref().is_none_or(|name| !variables.read.contains(name)));
    b.finish(outputs)
}

/// Whether every `e` is the base of a power that is not a number. Otherwise it is a variable, as in `1 - e^2`.
fn is_e_only_raised(parser: &Parser<'_>) -> bool {
    let mut positions = (0..).take_while(|&i| *parser.ahead(i) != Kind::End);
    positions.all(|i| match (parser.ahead(i), parser.ahead(i + 1), parser.ahead(i + 2), parser.ahead(i + 3)) {
        (Kind::Name("e"), Kind::Symbol("^"), Kind::Number(_), _) => false,
        (Kind::Name("e"), Kind::Symbol("^"), Kind::Symbol("-"), Kind::Number(_)) => false,
        (Kind::Name("e"), next, ..) => *next == Kind::Symbol("^"),
        (Kind::Quoted(name), ..) => name != "e",
        _ => true,
    })
}

fn line<'t>(parser: &mut Parser<'t>) -> Result<Line<'t>> {
    let location = parser.location();
    let is_name = |distance| matches!(parser.ahead(distance), Kind::Name(_) | Kind::Quoted(_));
    let separator = (0..)
        .step_by(2)
        .take_while(|&i| is_name(i))
        .map(|i| parser.ahead(i + 1))
        .find(|&kind| *kind != Kind::Symbol(","));
    let mut targets = Vec::new();
    if separator == Some(&Kind::Symbol("=")) {
        while !parser.eat("=") {
            if matches!(parser.peek(), Kind::Name(name) if Literal::named(name).is_some()) {
                return Err(parser.source.error(parser.span(), "this is a constant, and cannot be defined"));
            }
            if let Some((Name::Given(name), at)) = parser.name() {
                targets.push((name, at));
            }
            parser.eat(",");
        }
        parser.skip_newlines();
    }
    let value = parser.expression()?;
    if *parser.peek() == Kind::Symbol("=") {
        return Err(parser
            .source
            .error(parser.span(), "only a name can be defined, as in `f = x^2`; to compare, write `==`"));
    }
    parser.end_of_line()?;
    Ok(Line { targets, value, location })
}

/// Names a fresh node, or an alias of any other.
fn named(b: &Builder, value: Value, name: &str) -> Result<Value> {
    let is_fresh = b.graph()[value.node].meta.name.is_none() && b.graph()[value.node].types.len() == 1;
    let value = if is_fresh { value } else { b.try_add(Op::Unary(Unary::Identity), &[value])?.value() };
    give_name(b, value, name)?;
    Ok(value)
}

fn give_name(b: &Builder, value: Value, full_name: &str) -> Result<()> {
    let (scope, name) = Scope::split(full_name)?;
    b.edit_meta(value.node, |meta| (meta.scope, meta.name) = (scope, Some(name.into())));
    Ok(())
}
