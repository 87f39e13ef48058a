//! The one error type.

use std::fmt::Display;
use std::sync::Arc;

/// A result whose error is egrad's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and with which values.
///
/// The first line of the message gives the cause; the lines below it give the op, its operands, its scope and the
/// place in the user's source, as far as they are known.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Arc<Report>);

struct Report {
    kind: ErrorKind,
    message: String,
    /// Whether the message already says where the mistake was made.
    is_placed: bool,
}

/// The kind of an [`Error`], for programs that react to it. Messages may improve between releases; kinds stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes or axes do not fit together.
    Shape,
    /// Dtypes do not fit together, or an op is not defined for one.
    DType,
    /// An argument is wrong: their number, a name, an option.
    Argument,
    /// A tensor was used outside the graph that it belongs to.
    Graph,
    /// A derivative does not exist: its target is unwatched, not a float, or unconnected.
    Gradient,
    /// A formula, graph text or array file is malformed.
    Parse,
    /// A call divided an integer by zero or met an index out of range.
    Runtime,
    /// A tensor or graph is too large.
    Limit,
    /// Reading or writing failed.
    Io,
    /// A bug in egrad, or a machine that Cranelift cannot compile for.
    Internal,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Report { kind, message: message.into(), is_placed: false }))
    }

    /// The kind of mistake.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether both are the same occurrence of an error.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn is_placed(&self) -> bool {
        self.0.is_placed
    }

    pub(crate) fn placed(self) -> Self {
        Self(Arc::new(Report { kind: self.kind(), message: self.to_string(), is_placed: true }))
    }

    /// Puts `subject: ` before the message.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self::new(self.kind(), format!("{subject}: {self}"))
    }

    /// Adds an indented line below the message.
    pub(crate) fn note(self, line: impl Display) -> Self {
        Self::new(self.kind(), format!("{self}\n  {line}"))
    }
}

/// Prints the message, since this is what `fn main() -> Result<()>` and `unwrap` show.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Display::fmt(self, f)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}

/// Builds an [`Error`] of the named kind from a format string.
macro_rules! error {
    ($kind:ident, $($format:tt)*) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($format)*))
    };
}

/// Returns an [`Error`] of the named kind.
macro_rules! bail {
    ($($arguments:tt)*) => {
        return Err($crate::error::error!($($arguments)*))
    };
}

/// Returns an [`Error`] of the named kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($arguments:tt)*) => {
        if !$condition {
            $crate::error::bail!($($arguments)*);
        }
    };
}

pub(crate) use {bail, ensure, error};

/// Joins items with commas.
pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// "1 input", "2 inputs".
pub(crate) fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// "; did you mean `x`?" if one of `known` is a likely spelling of `unknown`, otherwise nothing.
pub(crate) fn suggestion<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> String {
    let tolerance = unknown.chars().count().div_ceil(3).min(3);
    let unknown = unknown.to_lowercase();
    let distance = |name: &str| {
        let name = name.to_lowercase();
        // The right name in a scope that was left out is as near as one wrong letter.
        let lacks_scope = name.strip_suffix(&unknown).is_some_and(|scope| scope.ends_with('/'));
        let distance = if lacks_scope { 1 } else { strsim::damerau_levenshtein(&unknown, &name) };
        (lacks_scope || distance <= tolerance && distance < unknown.len()).then_some(distance)
    };
    let near = known.into_iter().filter_map(|name| Some((distance(name.as_ref())?, name)));
    near.min_by_key(|(distance, _)| *distance)
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{}`?", name.as_ref()))
}
