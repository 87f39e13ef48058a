//! The text form of messages. It is printed as TensorFlow prints it, which is all that TensorBoard's upload reads.
//! No declared message contains itself, so the depth of the recursion here does not depend on the text.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

use super::{Bytes, Lexer, dtypes};
use crate::data::Scalar;
use crate::error::{Result, list, suggestion};

pub(crate) trait TextMessage: Default + PartialEq {
    /// All that TensorFlow defines, as Rust writes them.
    const FIELDS: &[&str];

    /// Reads the value of the field `name`, or skips it.
    fn read_field(&mut self, name: &str, lexer: &mut Lexer<'_>) -> Result<()>;

    fn write_fields(&self, printer: &mut Printer<'_, '_>) -> fmt::Result;

    fn from_text(text: &str) -> Result<Self> {
        let mut message = Self::default();
        read_fields(&mut Lexer::new(text), None, Self::FIELDS, |name, lexer| message.read_field(name, lexer))?;
        Ok(message)
    }
}

/// Gives `read` each field up to the closing bracket, or the end of the text. It must be one of the `known`.
fn read_fields(
    lexer: &mut Lexer<'_>,
    closing: Option<char>,
    known: &[&str],
    mut read: impl FnMut(&str, &mut Lexer<'_>) -> Result<()>,
) -> Result<()> {
    let wanted = match closing {
        Some('}') => "a field or `}`",
        Some(_) => "a field or `>`",
        None => "a field",
    };
    while lexer.peek() != closing {
        let name = match lexer.peek() {
            // An extension.
            Some('[') => lexer.skip_value().map(|()| "")?,
            _ => field_name(lexer, wanted, known)?,
        };
        lexer.take(':');
        read(name, lexer)?;
        _ = lexer.take(',') || lexer.take(';');
    }
    closing.into_iter().for_each(|closing| _ = lexer.take(closing));
    Ok(())
}

fn field_name<'t>(lexer: &mut Lexer<'t>, wanted: &str, known: &[&str]) -> Result<&'t str> {
    let mut start = lexer.clone();
    let name = lexer.word(wanted, |word| word.starts_with(|c: char| c.is_alphabetic() || c == '_').then_some(word))?;
    let known = known.iter().map(|field| field.trim_start_matches("r#"));
    // The last word of a file that is cut off may be half a name.
    if known.clone().any(|field| field == name) || lexer.peek().is_none() {
        return Ok(name);
    }
    let hint = Some(suggestion(name, known.clone())).filter(|hint| !hint.is_empty());
    let hint = hint.unwrap_or_else(|| format!("; the fields are {}", list(known)));
    Err(start.error(format!("there is no field `{name}` here{hint}")))
}

/// Reads a field that holds one value. A second value, as when a bracket is misplaced, must not silently replace it.
fn read_single<T: Default + PartialEq>(
    field: &mut T,
    lexer: &mut Lexer<'_>,
    parse: impl FnOnce(&mut Lexer<'_>) -> Result<T>,
) -> Result<()> {
    let mut start = lexer.clone();
    let earlier = std::mem::replace(field, parse(lexer)?);
    if earlier == T::default() || earlier == *field {
        return Ok(());
    }
    Err(start.error("this field takes one value, and already has another"))
}

pub(crate) struct Printer<'p, 'f> {
    pub f: &'p mut fmt::Formatter<'f>,
    pub depth: usize,
}

impl Printer<'_, '_> {
    fn line(&mut self, text: impl Display) -> fmt::Result {
        writeln!(self.f, "{:1$}{text}", "", 2 * self.depth)
    }

    fn block(&mut self, name: &str, body: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        self.line(format_args!("{name} {{"))?;
        self.depth += 1;
        body(self)?;
        self.depth -= 1;
        self.line("}")
    }
}

/// One value: a scalar or a message.
pub(super) trait Item: Sized + PartialEq {
    fn parse(lexer: &mut Lexer<'_>) -> Result<Self>;
    fn print(&self, name: &str, printer: &mut Printer<'_, '_>) -> fmt::Result;
}

impl<M: TextMessage> Item for M {
    fn parse(lexer: &mut Lexer<'_>) -> Result<Self> {
        let (closing, mut message) = (lexer.open()?, Self::default());
        read_fields(lexer, Some(closing), M::FIELDS, |name, lexer| message.read_field(name, lexer))?;
        Ok(message)
    }

    fn print(&self, name: &str, printer: &mut Printer<'_, '_>) -> fmt::Result {
        printer.block(name, |printer| self.write_fields(printer))
    }
}

/// What a message holds under one name: a scalar that has a default, or any number of items.
pub(super) trait Field {
    fn read(&mut self, lexer: &mut Lexer<'_>) -> Result<()>;
    fn write(&self, name: &str, printer: &mut Printer<'_, '_>) -> fmt::Result;
}

macro_rules! scalars {
    ($($type:ty: |$lexer:ident| $parse:expr, |$value:ident, $name:pat_param| $text:expr;)*) => {$(
        impl Item for $type {
            fn parse($lexer: &mut Lexer<'_>) -> Result<Self> {
                $parse
            }

            fn print(&self, name: &str, printer: &mut Printer<'_, '_>) -> fmt::Result {
                let ($value, $name) = (self, name);
                printer.line(format_args!("{name}: {}", $text))
            }
        }

        impl Field for $type {
            fn read(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
                read_single(self, lexer, Self::parse)
            }

            fn write(&self, name: &str, printer: &mut Printer<'_, '_>) -> fmt::Result {
                if *self == Self::default() { Ok(()) } else { self.print(name, printer) }
            }
        }
    )*};
}

scalars! {
    bool: |lexer| lexer.word("`true` or `false`", truth), |value, _| value;
    i64: |lexer| lexer.word("an integer", integer), |value, _| value;
    // `DataType` is the only enum, and has these fields to itself.
    i32: |lexer| lexer.word("a 32-bit integer or a dtype", |word| dtypes::code(word).or(integer(word))),
        |value, name| dtypes::name(*value).filter(|_| matches!(name, "type" | "dtype")).unwrap_or(value.to_string());
    f32: |lexer| lexer.word("a number", float), |value, _| decimal(Scalar::F32(*value));
    f64: |lexer| lexer.word("a number", float), |value, _| decimal(Scalar::F64(*value));
    Bytes: |lexer| lexer.string().map(Bytes::from), |value, _| quoted(value);
    String: |lexer| lexer.string().map(|bytes| String::from_utf8_lossy(&bytes).into()), |value, _| quoted(value.as_bytes());
}

fn truth(word: &str) -> Option<bool> {
    [(["true", "True", "t", "1"], true), (["false", "False", "f", "0"], false)]
        .into_iter()
        .find_map(|(spellings, value)| spellings.contains(&word).then_some(value))
}

/// In decimal, or as C writes hexadecimal and octal.
fn integer<T: TryFrom<i128>>(word: &str) -> Option<T> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    (sign * i128::from(u64::from_str_radix(digits, radix).ok()?)).try_into().ok()
}

fn float<T: std::str::FromStr>(word: &str) -> Option<T> {
    word.parse().ok().or_else(|| word.strip_suffix(['f', 'F'])?.parse().ok())
}

/// Some readers take `-0` for an integer, and lose its sign.
fn decimal(value: Scalar) -> String {
    let text = value.to_string();
    if text.contains(['.', 'e', 'n']) { text } else { text + ".0" }
}

fn quoted(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        for &byte in bytes {
            match byte {
                b'\t' | b'\n' | b'\r' | b' '..=b'~' => write!(f, "{}", byte.escape_ascii()),
                _ => write!(f, "\\{byte:03o}"),
            }?;
        }
        f.write_char('"')
    })
}

impl<T: Item> Field for Option<T> {
    fn read(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        read_single(self, lexer, |lexer| T::parse(lexer).map(Some))
    }

    fn write(&self, name: &str, printer: &mut Printer<'_, '_>) -> fmt::Result {
        self.iter().try_for_each(|item| item.print(name, printer))
    }
}

impl<T: Item> Field for Vec<T> {
    fn read(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        one_or_list(lexer, |lexer| T::parse(lexer).map(|item| self.push(item)))
    }

    fn write(&self, name: &str, printer: &mut Printer<'_, '_>) -> fmt::Result {
        self.iter().try_for_each(|item| item.print(name, printer))
    }
}

impl<T: Item + Default> Field for BTreeMap<String, T> {
    fn read(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        one_or_list(lexer, |lexer| {
            let (closing, mut key, mut value) = (lexer.open()?, String::new(), None);
            read_fields(lexer, Some(closing), &["key", "value"], |name, lexer| match name {
                "key" => key.read(lexer),
                "value" => value.read(lexer),
                _ => lexer.skip_value(),
            })?;
            self.insert(key, value.unwrap_or_default());
            Ok(())
        })
    }

    fn write(&self, name: &str, printer: &mut Printer<'_, '_>) -> fmt::Result {
        self.iter().try_for_each(|(key, value)| {
            printer.block(name, |printer| key.print("key", printer).and_then(|()| value.print("value", printer)))
        })
    }
}

fn one_or_list(lexer: &mut Lexer<'_>, mut read: impl FnMut(&mut Lexer<'_>) -> Result<()>) -> Result<()> {
    if !lexer.take('[') {
        return read(lexer);
    }
    while !lexer.take(']') {
        read(lexer)?;
        if !lexer.take(',') && lexer.peek() != Some(']') {
            return Err(lexer.unexpected("`,` or `]`"));
        }
    }
    Ok(())
}
