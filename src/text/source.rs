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
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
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
        let line_end = self.text[span.start..].find(['\n', '\r']).map_or(self.text.len(), |end| span.start + end);
        let chars = |text: &'t str| text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect::<Vec<_>>();
        let (before, rest) = (chars(&self.text[line_start..span.start]), chars(&self.text[span.start..line_end]));
        let marked = self.text[span.start..span.end.clamp(span.start, line_end)].chars().count().clamp(1, CONTEXT);
        let shown_before = &before[before.len().saturating_sub(CONTEXT)..];
        let shown: String = shown_before.iter().chain(rest.iter().take(marked + CONTEXT)).collect();
        let error =
            error.note(shown.trim_end()).note(format_args!("{}{}", " ".repeat(shown_before.len()), "^".repeat(marked)));
        if self.text.trim().contains(['\n', '\r']) || before.len() > CONTEXT {
            let line = 1 + line_breaks(&self.text[..line_start]);
            return error.note(format_args!("at line {line}, column {}", before.len() + 1)).placed();
        }
        error.placed()
    }
}

/// How many lines end in `text`, on any system.
pub(super) fn line_breaks(text: &str) -> usize {
    text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}
