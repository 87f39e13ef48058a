//! What a node carries besides its meaning: its name, scope, source line and origin.

use std::fmt;
use std::panic;
use std::sync::Arc;

use super::NodeId;
use crate::data::Type;
use crate::error::{Error, Result, ensure, list};
use crate::options::Math;

/// Whose arithmetic a node is, which decides how freely it may be rewritten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    #[default]
    User,
    /// Made by differentiating this node, or one that is no longer in the graph.
    Derivative(Option<NodeId>),
}

/// A path of nested name scopes, such as `encoder/layer_1`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scope(Option<Arc<str>>);

impl Scope {
    pub fn new(path: &str) -> Self {
        Self((!path.is_empty()).then(|| path.into()))
    }

    /// A full name as its scope and its last part.
    pub fn split(full_name: &str) -> Result<(Self, &str)> {
        ensure!(
            full_name.split('/').all(|part| !part.is_empty()),
            Argument,
            "{full_name:?} is not a name: a part is empty"
        );
        let (path, name) = full_name.rsplit_once('/').unwrap_or(("", full_name));
        Ok((Self::new(path), name))
    }

    pub fn path(&self) -> &str {
        self.0.as_deref().unwrap_or("")
    }

    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.path().split('/').filter(|part| !part.is_empty())
    }

    /// The full name of `name` in this scope.
    pub fn qualify(&self, name: &str) -> String {
        match &self.0 {
            Some(path) if !name.is_empty() => format!("{path}/{name}"),
            Some(path) => path.to_string(),
            None => name.to_owned(),
        }
    }

    /// The full scope of an op that has the scope `inner` in a subgraph of a node in this one. `gradients` is not repeated.
    pub fn around(&self, inner: &Self) -> Self {
        let is_repeated = [self, inner].iter().all(|scope| scope.parts().next() == Some("gradients"));
        self.nest(&inner.parts().skip(usize::from(is_repeated)).collect::<Vec<_>>().join("/"))
    }

    pub fn nest(&self, path: &str) -> Self {
        if path.is_empty() { self.clone() } else { Self::new(&self.qualify(path)) }
    }
}

/// Where an op was written.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Location {
    Rust(&'static panic::Location<'static>),
    /// A line of a formula or of graph text, from 1.
    Line(usize),
}

impl Location {
    pub fn in_rust(self) -> Option<&'static panic::Location<'static>> {
        if let Self::Rust(location) = self { Some(location) } else { None }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rust(location) => location.fmt(f),
            Self::Line(line) => write!(f, "line {line}"),
        }
    }
}

/// Two nodes that differ only in this compute the same thing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meta {
    /// The name that the user gave, within `scope`.
    pub name: Option<Arc<str>>,
    /// What made-up names for the node start with: `dw` for a part of the derivative of the user's `w`. For the part `w_0`
    /// of a tensor that was split, `w`. For an input, a second name that it answers to.
    pub stem: Option<Arc<str>>,
    pub scope: Scope,
    pub location: Option<Location>,
    pub origin: Origin,
}

impl Meta {
    pub fn full_name(&self) -> Option<String> {
        self.name.as_ref().map(|name| self.scope.qualify(name))
    }

    /// Whether the name is that of a part of a tensor.
    pub fn is_part(&self) -> bool {
        let index = self.name.as_ref().zip(self.stem.as_ref()).and_then(|(name, stem)| name.strip_prefix(&**stem));
        index.is_some_and(|index| index.starts_with('_'))
    }

    /// Whether the op's arithmetic is given up to algebra.
    pub fn is_algebra(&self, math: Math) -> bool {
        math == Math::Fast || math == Math::Default && self.origin != Origin::User
    }

    /// The same, for a copy in a graph that lacks the forward node.
    pub fn detached(&self) -> Self {
        let origin = if self.origin == Origin::User { Origin::User } else { Origin::Derivative(None) };
        Self { origin, ..self.clone() }
    }

    /// Says in `error` which op failed, on which operands, and where the user wrote it.
    pub fn blame<'a>(&self, error: Error, op: &str, operands: impl IntoIterator<Item = &'a Type>) -> Error {
        let mut error = error.about(op);
        let operands = list(operands);
        if !operands.is_empty() {
            error = error.note(format_args!("operands: {operands}"));
        }
        self.place(error)
    }

    /// Adds the scope and the source line to `error`.
    pub fn place(&self, mut error: Error) -> Error {
        if !self.scope.path().is_empty() {
            error = error.note(format_args!("scope: {}", self.scope.path()));
        }
        match self.location {
            Some(location) => error.note(format_args!("at {location}")).placed(),
            None => error,
        }
    }
}
