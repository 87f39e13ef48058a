//! A cursor over tokens, for the grammars of [expressions](super::expression), formulas and graph text.

use super::lexer::{self, Kind, Token};
use super::source::{Source, Span, line_breaks};
use super::syntax::{Literal, Name};
use super::usage::Usage;
use crate::error::{Error, Result};
use crate::ir::Location;

/// Bounds the recursion, so that it fits a 2 MiB stack in an unoptimised build: at least 80 brackets within each other.
/// Printed formulas stay well below it.
const MAX_DEPTH: usize = 360;

pub(super) struct Parser<'t> {
    pub source: Source<'t>,
    tokens: Vec<Token<'t>>,
    pub position: usize,
    pub depth: usize,
    pub usage: Usage<'t>,
    /// Whether the next `|` closes an absolute value.
    pub is_in_bars: bool,
    /// The position of a `(` that may open one of Python's tuples.
    pub tuple_at: Option<usize>,
    /// The last offset whose line was asked for, and that line.
    counted: (usize, usize),
}

impl<'t> Parser<'t> {
    /// A parser of graph text, or of another text in which every name has one meaning.
    pub fn new(source: Source<'t>) -> Result<Self> {
        let tokens = lexer::tokens(source)?;
        let usage = Usage::of_graph_text(&tokens);
        Ok(Self::with_usage(source, tokens, usage))
    }

    pub fn with_usage(source: Source<'t>, tokens: Vec<Token<'t>>, usage: Usage<'t>) -> Self {
        Self { source, tokens, position: 0, depth: 0, usage, is_in_bars: false, tuple_at: None, counted: (0, 1) }
    }

    /// The line of the next token.
    pub fn location(&mut self) -> Location {
        let ((offset, line), start) = (self.counted, self.span().start);
        self.counted = (start, line + line_breaks(&self.source.text[offset..start]));
        Location::Line(self.counted.1)
    }

    pub fn peek(&self) -> &Kind<'t> {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> &Kind<'t> {
        &self.tokens[(self.position + distance).min(self.tokens.len() - 1)].kind
    }

    /// The token this many before the next.
    pub fn behind(&self, distance: usize) -> Option<&Kind<'t>> {
        self.position.checked_sub(distance).map(|position| &self.tokens[position].kind)
    }

    /// The span of the next token.
    pub fn span(&self) -> Span {
        self.tokens[self.position].span
    }

    pub fn last_span(&self) -> Span {
        self.tokens[self.position.saturating_sub(1)].span
    }

    /// Whether the token at this position is a `^`, and then whether it is MATLAB's.
    pub fn caret_at(&self, position: usize) -> Option<bool> {
        self.tokens.get(position).filter(|token| token.kind == Kind::Symbol("^")).map(|token| token.is_dotted)
    }

    pub fn advance(&mut self) -> Token<'t> {
        let token = self.tokens[self.position].clone();
        self.position = (self.position + 1).min(self.tokens.len() - 1);
        token
    }

    pub fn eat(&mut self, symbol: &'static str) -> bool {
        let is_there = *self.peek() == Kind::Symbol(symbol);
        self.position += usize::from(is_there);
        is_there
    }

    pub fn expect(&mut self, symbol: &'static str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    pub fn expected(&self, wanted: &str) -> Error {
        let found = match self.peek() {
            Kind::End => "the end of the text".to_owned(),
            Kind::Newline => "the end of the line".to_owned(),
            _ => format!("`{}`", self.source.slice(self.span())),
        };
        self.source.error(self.span(), format!("expected {wanted}, but found {found}"))
    }

    pub fn skip_newlines(&mut self) {
        while *self.peek() == Kind::Newline {
            self.position += 1;
        }
    }

    pub fn end_of_line(&mut self) -> Result<()> {
        match (self.peek(), self.ahead(1)) {
            (Kind::Newline | Kind::End, _) => {
                self.skip_newlines();
                Ok(())
            }
            (Kind::Symbol(","), Kind::Number(_)) => Err(self
                .source
                .error(self.span(), "a comma is ambiguous here: write `1.5` for a decimal, `[1, 5]` for a list")),
            (Kind::Symbol(")" | "]"), _) => Err(self.source.error(self.span(), "this bracket was never opened")),
            _ => Err(self.expected("an operator or the end of the line")),
        }
    }

    pub fn end_of_text(&self) -> Result<()> {
        if *self.peek() == Kind::End { Ok(()) } else { Err(self.expected("the end of the text")) }
    }

    /// A name, plain, quoted or numbered, if one is next.
    pub fn name(&mut self) -> Option<(Name, Span)> {
        let (name, len) = match (self.peek(), self.ahead(1)) {
            (Kind::Name(name), _) => (Name::Given((*name).to_owned()), 1),
            (Kind::Quoted(name), _) => (Name::Given(name.clone()), 1),
            (Kind::Symbol("%"), Kind::Number(number)) => (Name::Numbered(number.parse::<u32>().ok()?.to_string()), 2),
            (Kind::Symbol("%"), Kind::Name(name)) => (Name::Numbered((*name).to_owned()), 2),
            (Kind::Symbol("%"), Kind::Quoted(name)) => (Name::Numbered(name.clone()), 2),
            _ => return None,
        };
        let start = self.span();
        self.position += len;
        Some((name, start.to(self.last_span())))
    }

    pub fn integer(&mut self) -> Result<i64> {
        let is_negative = self.eat("-");
        let value = match *self.peek() {
            Kind::Number(text) => Literal::Digits { is_negative, text }.value(crate::DType::I64).ok(),
            _ => None,
        };
        let value = value.ok_or_else(|| self.expected("a whole number"))?;
        self.advance();
        Ok(value.to())
    }

    /// Runs `parse` deeper by `levels`, which is about the stack that it takes.
    pub fn nested<R>(&mut self, levels: usize, parse: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        self.depth += levels - 1;
        self.deepen()?;
        let parsed = parse(self);
        self.depth -= levels;
        parsed
    }

    pub fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.source.error(self.span(), "this nests too deeply; give some of its parts names"));
        }
        Ok(())
    }

    /// Items with commas between them, up to `close`.
    pub fn separated<T>(
        &mut self,
        close: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (open, was_in_bars) = (self.last_span(), std::mem::take(&mut self.is_in_bars));
        let mut items = Vec::new();
        while !self.eat(close) {
            if *self.peek() == Kind::End {
                return Err(self.source.error(open, "this bracket is never closed"));
            }
            items.push(item(self)?);
            if !self.eat(",") && !matches!(*self.peek(), Kind::End) && *self.peek() != Kind::Symbol(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        self.is_in_bars = was_in_bars;
        Ok(items)
    }
}
