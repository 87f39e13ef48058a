//! The tokens of protocol buffers' text form.

use crate::error::{Error, Result};
use crate::text::{Source, Span};

#[derive(Clone)]
pub(crate) struct Lexer<'t> {
    source: Source<'t>,
    position: usize,
}

impl<'t> Lexer<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { source: Source::new(text), position: 0 }
    }

    fn rest(&self) -> &'t str {
        &self.source.text[self.position..]
    }

    /// The next character that is neither blank nor in a comment.
    pub fn peek(&mut self) -> Option<char> {
        loop {
            let rest = self.rest();
            match rest.chars().next()? {
                '#' => self.position += rest.find(['\n', '\r']).unwrap_or(rest.len()),
                blank if blank.is_whitespace() => self.position += blank.len_utf8(),
                next => return Some(next),
            }
        }
    }

    pub fn take(&mut self, symbol: char) -> bool {
        let is_next = self.peek() == Some(symbol);
        self.position += usize::from(is_next);
        is_next
    }

    /// An error at the next token, which is not the `wanted` one.
    pub fn unexpected(&mut self, wanted: &str) -> Error {
        if self.peek().is_some() {
            return self.error(format!("expected {wanted}"));
        }
        let end = self.source.text.trim_end().len();
        self.source.error(Span { start: end, end }, format!("the GraphDef is cut off: expected {wanted}"))
    }

    /// An error at the next token.
    pub fn error(&mut self, message: impl Into<String>) -> Error {
        let len = self.peek().map_or(0, char::len_utf8).max(self.word_len());
        self.source.error(Span { start: self.position, end: self.position + len }, message)
    }

    fn word_len(&self) -> usize {
        let rest = self.rest();
        rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_.+-".contains(c)).unwrap_or(rest.len())
    }

    /// A name or a number, as `convert` reads it.
    pub fn word<T>(&mut self, wanted: &str, convert: impl FnOnce(&'t str) -> Option<T>) -> Result<T> {
        self.peek();
        let word = &self.rest()[..self.word_len()];
        let value =
            Some(word).filter(|word| !word.is_empty()).and_then(convert).ok_or_else(|| self.unexpected(wanted))?;
        self.position += word.len();
        Ok(value)
    }

    /// The bytes of one string, or of several side by side.
    pub fn string(&mut self) -> Result<Vec<u8>> {
        if !matches!(self.peek(), Some('"' | '\'')) {
            return Err(self.unexpected("a string in quotes"));
        }
        let mut bytes = Vec::new();
        while let Some('"' | '\'') = self.peek() {
            self.position += unquote(self.rest().as_bytes(), &mut bytes).map_err(|(at, problem)| {
                let start = self.source.text.floor_char_boundary(self.position + at);
                self.source.error(Span { start, end: start }, problem)
            })?;
        }
        Ok(bytes)
    }

    /// Takes the bracket that opens a message, and returns the one that will close it.
    pub fn open(&mut self) -> Result<char> {
        let found = [('{', '}'), ('<', '>')].into_iter().find(|&(opening, _)| self.take(opening));
        found.map(|(_, closing)| closing).ok_or_else(|| self.unexpected("`{`"))
    }

    /// Passes over a scalar, a message or a list. It does not recurse, so any depth will do.
    pub fn skip_value(&mut self) -> Result<()> {
        let mut closings = Vec::new();
        loop {
            match self.peek() {
                Some('"' | '\'') => _ = self.string()?,
                Some('{' | '<') => closings.push(self.open()?),
                Some('[') if self.take('[') => closings.push(']'),
                Some(closing) if closings.last() == Some(&closing) && self.take(closing) => _ = closings.pop(),
                Some(mark @ (':' | ',' | ';' | '/')) if !closings.is_empty() => _ = self.take(mark),
                _ => self
                    .word(&closings.last().map_or("a value".to_owned(), |closing| format!("`{closing}`")), |_| {
                        Some(())
                    })?,
            }
            if closings.is_empty() {
                return Ok(());
            }
        }
    }
}

/// Appends the bytes of the string that `text` starts with, and returns its length; or the place of a problem.
fn unquote(text: &[u8], bytes: &mut Vec<u8>) -> Result<usize, (usize, &'static str)> {
    let mut at = 1;
    loop {
        match text.get(at) {
            None => return Err((at, "the GraphDef is cut off inside a string")),
            Some(b'\n') => return Err((at, "the string is not closed")),
            Some(&quote) if quote == text[0] => return Ok(at + 1),
            Some(b'\\') if at + 1 < text.len() => {
                at += 1 + unescape(&text[at + 1..], bytes).ok_or((at, "this is not an escape"))?;
            }
            Some(&byte) => {
                bytes.push(byte);
                at += 1;
            }
        }
    }
}

/// Appends what the text after a backslash stands for, and returns its length.
fn unescape(text: &[u8], bytes: &mut Vec<u8>) -> Option<usize> {
    let number = |from: usize, most: usize, radix: u32| {
        let digits = text[from..].iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
        Some(digits.fold((0, from), |(value, end), digit| (value * radix + digit, end + 1))).filter(|it| it.1 > from)
    };
    let (code, len) = match text[0] {
        b'0'..=b'7' => number(0, 3, 8)?,
        b'x' | b'X' => number(1, 2, 16)?,
        letter @ (b'u' | b'U') => {
            let (code, len) = number(1, if letter == b'u' { 4 } else { 8 }, 16)?;
            bytes.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes());
            return Some(len);
        }
        itself @ (b'\\' | b'\'' | b'"' | b'?') => (itself.into(), 1),
        // These are the controls from 7 to 13.
        letter => (7 + b"abtnvfr".iter().position(|&known| known == letter)? as u32, 1),
    };
    bytes.push(code.try_into().ok()?);
    Some(len)
}
