//! The one error type.

use std::fmt::Display;
use std::sync::Arc;

/// A result whose error is egrad's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and with which values.
///
/// The first line of the message gives the cause; the lines below it give the op, its operands, its scope and the
/// place in the user's source, as far as they are known, and last any hints at what would mend it.
#[derive(Clone, thiserror::Error)]
#[error("{}{}", .0.message, .0.hints.iter().map(|hint| format!("\n  hint: {hint}")).collect::<String>())]
pub struct Error(Arc<Report>);

#[derive(Clone)]
struct Report {
    kind: ErrorKind,
    message: String,
    hints: Vec<String>,
    /// For a layer that knows where the elements came from, and so can give better hints.
    miscount: Option<Miscount>,
    /// Whether the message already says where the mistake was made.
    is_placed: bool,
}

/// A number of elements that does not fill a shape.
#[derive(Clone, Copy)]
pub(crate) struct Miscount {
    pub has: usize,
    pub needs: usize,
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
    /// A formula, a graph, an array file or a record is malformed.
    Parse,
    /// A call divided an integer by zero, met an index out of range, or took a loop past its bound; or a solver did not converge.
    Runtime,
    /// A [checked](crate::Options::check_numerics) call has a NaN or an infinity among its results, or a histogram has.
    NotFinite,
    /// A tensor or graph is too large, something nests too deeply, or memory has run out.
    Limit,
    /// Reading or writing failed.
    Io,
    /// A bug in egrad, or a machine that Cranelift cannot compile for.
    Internal,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Report { kind, message: message.into(), hints: Vec::new(), miscount: None, is_placed: false }))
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
        self.edited(|report| report.is_placed = true)
    }

    /// Puts `subject: ` before the message.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        self.edited(|report| (report.message, report.is_placed) = (format!("{subject}: {}", report.message), false))
    }

    /// Adds an indented line below the message.
    pub(crate) fn note(self, line: impl Display) -> Self {
        self.edited(|report| (report.message, report.is_placed) = (format!("{}\n  {line}", report.message), false))
    }

    /// Replaces the hints, which stay below all notes.
    pub(crate) fn with_hints(self, hints: impl IntoIterator<Item = String>) -> Self {
        self.edited(|report| report.hints = hints.into_iter().collect())
    }

    pub(crate) fn miscount(&self) -> Option<Miscount> {
        self.0.miscount
    }

    pub(crate) fn miscounted(self, has: usize, needs: usize) -> Self {
        self.edited(|report| report.miscount = Some(Miscount { has, needs }))
    }

    fn edited(mut self, edit: impl FnOnce(&mut Report)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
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

/// "a", "a or b", "a, b or c".
pub(crate) fn alternatives<T: Display>(items: &[T]) -> String {
    match items {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", list(others)),
        _ => list(items),
    }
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
