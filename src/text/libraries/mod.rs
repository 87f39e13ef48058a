//! The functions and constants of other libraries. Only what [`table`] lists is read, with the arguments that it lists,
//! since one name can mean different things: `np.max(x, 0)` reduces an axis, and `torch.equal` is not elementwise.

mod table;

use std::f64::consts::{E, PI, TAU};

pub(super) use self::table::MODULO;
use self::table::{DEFINITIONS, FOLDS, MODULES};
use super::source::Span;
use super::syntax::{Argument, Literal, Name, Node, Syntax};
use super::vocabulary;
use crate::error::{Error, Result, alternatives, ensure, error, list};
use crate::ir::Binary;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Library {
    /// No prefix: the names that SymPy prints, and those that mean the same wherever they are known.
    Common,
    Math,
    NumPy,
    SciPy,
    Jax,
    Torch,
    TensorFlow,
    SymPy,
    Mathematica,
}

/// Functions of other libraries that take the same parameters.
pub(super) struct Definition {
    libraries: &'static [Library],
    names: &'static str,
    /// In their order there. `axis?` is optional, `axis=0` has a default unlike ours, and `_` must be left out.
    signature: &'static str,
    /// One of our functions, or a formula of the parameters. If it is empty, each name is ours too.
    pub meaning: &'static str,
}

#[derive(Clone, Copy)]
pub(super) struct Parameter {
    pub name: &'static str,
    is_required: bool,
    default: Option<&'static str>,
}

pub(super) enum Meaning<'t> {
    Function(&'t str),
    Formula(&'static Definition),
    /// An op applied to any number of arguments, from the left.
    Fold(Binary),
    Piecewise,
}

impl Parameter {
    fn new(text: &'static str) -> Self {
        let (name, default) = text.split_once('=').map_or((text, None), |(name, default)| (name, Some(default)));
        Self { name: name.trim_end_matches('?'), is_required: !text.contains(['?', '=']) && text != "_", default }
    }

    pub fn kind(self) -> &'static str {
        self.name.trim_end_matches(|c: char| c.is_ascii_digit())
    }

    /// A parameter called `vector` or `matrix` takes no higher rank, for which the library's function differs from ours.
    pub fn max_rank(self) -> usize {
        match self.kind() {
            "vector" => 1,
            "matrix" => 2,
            _ => usize::MAX,
        }
    }
}

impl Definition {
    fn slots(&self) -> impl Iterator<Item = Parameter> {
        self.signature.split_whitespace().map(Parameter::new)
    }

    pub fn parameters(&self) -> impl Iterator<Item = Parameter> {
        self.slots().filter(|parameter| parameter.name != "_")
    }

    /// For each of the [`slots`](Self::slots), the position of its argument, if the arguments fit.
    fn positions(&self, arguments: &[Argument<'_>]) -> Option<Vec<Option<usize>>> {
        let slots: Vec<_> = self.slots().collect();
        let mut positions = vec![None; slots.len()];
        for (position, argument) in arguments.iter().enumerate().filter(|(_, argument)| !is_none(&argument.value)) {
            let slot = match argument.keyword {
                Some(keyword) => slots.iter().position(|slot| slot.name == keyword)?,
                None => position,
            };
            if slots.get(slot)?.name == "_" || positions[slot].replace(position).is_some() {
                return None;
            }
        }
        slots
            .iter()
            .zip(&positions)
            .all(|(slot, position)| !slot.is_required || position.is_some())
            .then_some(positions)
    }

    /// How the function may be called, for a message.
    fn usage(&self, name: &str) -> String {
        let shown = |slot: Parameter| if slot.is_required { slot.name.to_owned() } else { format!("{}=..", slot.name) };
        format!("`{name}({})`", list(self.parameters().map(shown)))
    }
}

fn is_none(node: &Node<'_>) -> bool {
    matches!(&node.kind, Syntax::Name(Name::Given(name)) if name == "None")
}

fn definitions(library: Library, function: &str) -> impl Iterator<Item = &'static Definition> {
    let rows = DEFINITIONS.iter().filter(move |row| row.libraries.contains(&library));
    rows.filter(move |row| row.names.split_whitespace().any(|name| name == function))
}

fn variadic(library: Library, function: &str) -> Option<Meaning<'static>> {
    let is_sympy = matches!(library, Library::Common | Library::SymPy);
    let fold = FOLDS.iter().find(|(name, _)| *name == function).filter(|_| is_sympy || library == Library::Mathematica);
    fold.map(|&(_, op)| Meaning::Fold(op)).or((is_sympy && function == "Piecewise").then_some(Meaning::Piecewise))
}

fn has(library: Library, function: &str) -> bool {
    variadic(library, function).is_some() || definitions(library, function).next().is_some()
}

pub(super) fn is_common_function(name: &str) -> bool {
    has(Library::Common, name)
}

pub(super) fn is_mathematica_function(name: &str) -> bool {
    name.starts_with(char::is_uppercase) && has(Library::Mathematica, name)
}

/// Whether a dotted name may start with this word.
pub(super) fn is_module(word: &str) -> bool {
    MODULES.iter().flat_map(|(_, paths)| paths.split_whitespace()).any(|path| path.split('.').next() == Some(word))
}

/// The library that a name is from, and its last word.
pub(super) fn split(name: &str) -> Option<(Library, &str)> {
    let Some((path, member)) = name.rsplit_once('.') else { return Some((Library::Common, name)) };
    let (library, _) = MODULES.iter().find(|(_, paths)| paths.split_whitespace().any(|known| known == path))?;
    Some((*library, member))
}

/// The value of a name such as `np.pi`.
pub(super) fn constant(name: &str) -> Option<f64> {
    Some(match split(name)?.1 {
        "pi" => PI,
        "e" | "E" => E,
        "tau" => TAU,
        "inf" | "Inf" | "oo" => f64::INFINITY,
        "nan" | "NaN" => f64::NAN,
        "euler_gamma" | "EulerGamma" => 0.577_215_664_901_532_9,
        _ => return None,
    })
}

pub(super) fn unknown_member(name: &str) -> Error {
    error!(Parse, "unknown function `{name}`: egrad has none that is known to mean the same")
}

/// What a library's `function`, written as `name`, means with these arguments; and the arguments for that meaning.
pub(super) fn bind<'t>(
    library: Library,
    function: &'t str,
    name: &str,
    at: Span,
    arguments: Vec<Argument<'t>>,
) -> Result<(Meaning<'t>, Vec<Argument<'t>>)> {
    if let Some(meaning) = variadic(library, function) {
        ensure!(arguments.iter().all(|it| it.keyword.is_none()), Parse, "`{name}` takes no arguments by name");
        return Ok((meaning, arguments));
    }
    let candidates = || definitions(library, function);
    let Some((definition, positions)) = candidates().find_map(|row| Some((row, row.positions(&arguments)?))) else {
        let usages: Vec<_> = candidates().map(|row| row.usage(name)).collect();
        ensure!(usages.is_empty(), Parse, "`{name}` is read only as {}", alternatives(&usages));
        return Err(unknown_member(name));
    };
    let mut values: Vec<_> = arguments.into_iter().map(|argument| Some(argument.value)).collect();
    let default = |text| Node::new(Syntax::Literal(Literal::Digits { is_negative: false, text }), at);
    let argument = |(slot, position): (Parameter, Option<usize>)| {
        let value = position.and_then(|position| values[position].take()).or_else(|| slot.default.map(default))?;
        Some(Argument { keyword: (!slot.is_required).then_some(slot.name), value })
    };
    let meaning = match definition.meaning {
        "" => Meaning::Function(function),
        ours if vocabulary::is_function(ours) => Meaning::Function(ours),
        _ => Meaning::Formula(definition),
    };
    Ok((meaning, definition.slots().zip(positions).filter_map(argument).collect()))
}
