//! A formula's lines as a graph.

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use super::lexer::{self, Kind};
use super::lower::{Lowering, Names};
use super::parser::Parser;
use super::source::{Source, Span};
use super::syntax::{Literal, Name, Node};
use super::usage::{self, Dialect, Usage};
use super::{latex, size};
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
    declared: FxHashMap<&'p str, &'p Type>,
    dtype: DType,
    values: FxHashMap<String, Value>,
    read: FxHashSet<String>,
    /// For each name with accents, by its composed form, the spelling that was declared or met first.
    spellings: FxHashMap<String, String>,
}

impl<'p> Variables<'p> {
    fn new(ports: &'p [Port], dtype: DType) -> Self {
        // Of two ports with one name, the first counts.
        let declared = ports.iter().rev().map(|port| (port.name(), &port.ty)).collect();
        let accented = ports.iter().filter(|port| !port.name.is_ascii());
        let spellings = accented.map(|port| (port.name.nfc().collect(), port.name.clone())).collect();
        Self { declared, dtype, values: FxHashMap::default(), read: FxHashSet::default(), spellings }
    }

    /// The one spelling of a name, whether its accents are composed with their letters or not.
    fn spelling(&mut self, name: &str) -> String {
        if name.is_ascii() || self.declared.contains_key(name) {
            return name.to_owned();
        }
        self.spellings.entry(name.nfc().collect()).or_insert_with(|| name.to_owned()).clone()
    }

    /// The dtype of numbers that meet no tensor: that of the declared float inputs, if they agree.
    fn default_dtype(&mut self, usage: &Usage<'_>) -> DType {
        let inputs: Vec<_> = usage.inputs().map(|name| self.spelling(name)).collect();
        let dtypes = inputs.iter().filter_map(|name| Some(self.declared.get(name.as_str())?.dtype));
        let mut floats = dtypes.filter(|dtype| dtype.is_float());
        floats.next().filter(|&first| floats.all(|other| other == first)).unwrap_or(self.dtype)
    }
}

impl Names for Variables<'_> {
    fn lookup(&mut self, b: &Builder, name: &Name) -> Result<Value> {
        let Name::Given(name) = name else {
            bail!(Parse, "numbered values belong to graph text, which starts with `egrad graph`")
        };
        let name = self.spelling(name);
        self.read.insert(name.clone());
        if let Some(&value) = self.values.get(&name) {
            return Ok(value);
        }
        let ty = self.declared.get(name.as_str()).map_or_else(|| Type::new(self.dtype, []), |&ty| ty.clone());
        let value = b.try_add(Op::Input(ty), &[])?.value();
        give_name(b, value, &name)?;
        self.values.insert(name, value);
        Ok(value)
    }
}

pub(super) fn read(text: &str, dtype: DType, declared: &[Port]) -> Result<Graph> {
    ensure!(dtype != DType::Bool, DType, "a formula's numbers cannot be bool");
    let (source, mut variables) = (Source::new(text), Variables::new(declared, dtype));
    let translation = latex::recognizes(source).then(|| latex::translate(source, declared)).transpose()?;
    let plain = translation.as_ref().map_or(source, |translation| Source::new(&translation.text));
    size::check_formula(plain)?;
    let mut tokens = lexer::tokens(plain)?;
    let mut usage = Usage::of_formula(plain, &tokens, |name| variables.declared.contains_key(name));
    if let Some(translation) = &translation {
        usage.dialect = Dialect::Latex;
        tokens.iter_mut().for_each(|token| token.span = translation.origin(token.span));
    }
    let (dialect, default) = (usage.dialect, variables.default_dtype(&usage));
    let lines = lines(Parser::with_usage(source, tokens, usage))?;

    let b = Builder::new();
    let mut outputs = Vec::new();
    for Line { targets, value, location } in lines {
        b.set_context(Meta { location: Some(location), ..Meta::default() });
        let values = Lowering { source, b: &b, names: &mut variables, default, dialect }.tensors(&value, default)?;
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
            let name = variables.spelling(&name);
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

fn lines(mut parser: Parser<'_>) -> Result<Vec<Line<'_>>> {
    let mut lines = Vec::new();
    parser.skip_newlines();
    while *parser.peek() != Kind::End {
        lines.push(line(&mut parser)?);
    }
    ensure!(!lines.is_empty(), Parse, "the formula is empty");
    if let Some(bare) = lines[..lines.len() - 1].iter().find(|line| line.targets.is_empty()) {
        let message = "only the last line may be without a name; to continue a line, end it with an operator";
        return Err(parser.source.error(bare.value.span, message));
    }
    Ok(lines)
}

fn line<'t>(parser: &mut Parser<'t>) -> Result<Line<'t>> {
    let location = parser.location();
    let mut targets = Vec::new();
    if usage::count_targets(|distance| parser.ahead(distance)) > 0 {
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
