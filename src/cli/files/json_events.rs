//! JSON as a stream of events, each with its path, so that no tree of the whole file is built.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, Bytes, Read};

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::cli::value::Number;

/// The longest string, in bytes. A string is held whole, in memory whose allocation cannot fail gracefully.
const MAX_STRING: usize = 1 << 24;

pub enum Step {
    /// A key of an object, and its position among the keys.
    Key(String, usize),
    /// A position in a list.
    Item(usize),
}

#[derive(Clone, Copy)]
pub enum Token<'t> {
    Number(Number),
    Text(&'t str),
    Null,
    /// The end of a list of this length.
    ListEnd(usize),
}

pub struct Event<'e> {
    pub token: Token<'e>,
    pub path: &'e [Step],
    pub line: usize,
    /// How many whole values came before, in a file with one on each line.
    pub document: usize,
}

/// Gives every event of a text to `handle`. Returns the number of documents.
pub fn read(text: impl BufRead, mut handle: impl FnMut(Event<'_>)) -> Result<usize, String> {
    let line = Cell::new(1);
    let text = Lenient { bytes: text.bytes(), line: &line, ready: Vec::new(), state: State::Outside, string_len: 0 };
    let mut parser = serde_json::Deserializer::from_reader(text);
    let mut walker = Walker { path: Vec::new(), line: &line, document: 0, handle: &mut handle };
    while parser.end().is_err() {
        (&mut walker).deserialize(&mut parser).map_err(|cause| format!("it is not valid JSON: {cause}"))?;
        walker.document += 1;
    }
    Ok(walker.document)
}

struct Walker<'w> {
    path: Vec<Step>,
    line: &'w Cell<usize>,
    document: usize,
    handle: &'w mut dyn FnMut(Event<'_>),
}

impl Walker<'_> {
    fn emit<E>(&mut self, token: Token<'_>) -> Result<(), E> {
        (self.handle)(Event { token, path: &self.path, line: self.line.get(), document: self.document });
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Walker<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Walker<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.emit(Token::Number(Number::Bool(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.emit(Token::Number(Number::Integer(value)))
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.emit(Token::Number(value.try_into().map_or(Number::Float(value as f64), Number::Integer)))
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.emit(Token::Number(Number::Float(value)))
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.emit(Token::Text(text))
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.emit(Token::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut len = 0;
        loop {
            self.path.push(Step::Item(len));
            let item = items.next_element_seed(&mut *self)?;
            self.path.pop();
            match item {
                Some(()) => len += 1,
                None => return self.emit(Token::ListEnd(len)),
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        for position in 0.. {
            let Some(key) = members.next_key()? else { break };
            self.path.push(Step::Key(key, position));
            members.next_value_seed(&mut *self)?;
            self.path.pop();
        }
        Ok(())
    }
}

/// Puts quotes around Python's `NaN`, `Infinity` and `-Infinity`, which are not JSON, and counts lines.
struct Lenient<'l, R> {
    bytes: Bytes<R>,
    line: &'l Cell<usize>,
    /// What is to be read next, last first.
    ready: Vec<u8>,
    state: State,
    string_len: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Outside,
    InString,
    AfterBackslash,
    InWord,
}

impl<R: BufRead> Lenient<'_, R> {
    fn advance(&mut self) -> io::Result<()> {
        let Some(byte) = self.bytes.next().transpose()? else {
            self.ready.extend((self.state == State::InWord).then_some(b'"'));
            self.state = State::Outside;
            return Ok(());
        };
        self.string_len = if self.state == State::Outside { 0 } else { self.string_len + 1 };
        if self.string_len > MAX_STRING {
            return Err(io::Error::other("a string is longer than 16 MiB"));
        }
        let (state, ready): (_, &[u8]) = match (self.state, byte) {
            (State::InString, b'\\') => (State::AfterBackslash, &[byte]),
            (State::InString, b'"') => (State::Outside, &[byte]),
            (State::InString | State::AfterBackslash, _) | (State::Outside, b'"') => (State::InString, &[byte]),
            (State::InWord, _) if byte.is_ascii_alphabetic() => (State::InWord, &[byte]),
            (State::InWord, _) => (State::Outside, &[b'"', byte]),
            (State::Outside, b'N' | b'I') => (State::InWord, &[b'"', byte]),
            (State::Outside, b'-') => match self.bytes.next().transpose()? {
                Some(b'I') => (State::InWord, b"\"-I"),
                Some(next) => (State::Outside, &[byte, next]),
                None => (State::Outside, &[byte]),
            },
            (State::Outside, _) => (State::Outside, &[byte]),
        };
        self.state = state;
        self.ready.extend(ready.iter().rev());
        Ok(())
    }
}

impl<R: BufRead> Read for Lenient<'_, R> {
    /// One byte at a time, which is how `serde_json` asks.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            self.advance()?;
        }
        let Some(slot) = buffer.first_mut() else { return Ok(0) };
        let Some(byte) = self.ready.pop() else { return Ok(0) };
        self.line.set(self.line.get() + usize::from(byte == b'\n'));
        *slot = byte;
        Ok(1)
    }
}
