//! Places in a text, and errors that point at them.

use crate::error::Error;

/// How many characters of a long line an error shows on each side of its place.
const CONTEXT: usize = 60;

/// A range of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// The least span that covers both.
    pub fn to(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Source<'t> {
    pub text: &'t str,
}

impl<'t> Source<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text: text.strip_prefix('\u{feff}').unwrap_or(text) }
    }

    pub fn slice(self, span: Span) -> &'t str {
        &self.text[span.start..span.end]
    }

    /// A syntax error at `span`.
    pub fn error(self, span: Span, message: impl Into<String>) -> Error {
        self.point(Error::new(crate::ErrorKind::Parse, message), span)
    }

    /// Adds the line that `span` is in, with carets under it.
    pub fn point(self, error: Error, span: Span) -> Error {
        if error.is_placed() {
            return error;
        }
        let line_start = self.text[..span.start].rfind(['\n', '\r']).map_or(0, |end| end + 1);
        let (before, rest) = (&self.text[line_start..span.start], &self.text[span.start..]);
        let rest = rest.chars().take_while(|c| !matches!(c, '\n' | '\r'));
        let marked = self.slice(span).chars().zip(rest.clone()).take(CONTEXT).count().max(1);
        let column = before.chars().count();
        let shown = before.chars().skip(column.saturating_sub(CONTEXT)).chain(rest.take(marked + CONTEXT));
        let shown: String = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
        let error = error.note(shown.trim_end()).note(format_args!(
            "{}{}",
            " ".repeat(column.min(CONTEXT)),
            "^".repeat(marked)
        ));
        if self.text.trim().contains(['\n', '\r']) || column > CONTEXT {
            let line = 1 + line_breaks(&self.text[..line_start]);
            return error.note(format_args!("at line {line}, column {}", column + 1)).placed();
        }
        error.placed()
    }
}

/// How many lines end in `text`, on any system.
pub(super) fn line_breaks(text: &str) -> usize {
    text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}
