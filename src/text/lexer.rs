//! Text to tokens. Typographic spellings become their plain equivalents here.

use super::source::{Source, Span};
use crate::error::Result;

pub(super) const SUPERSCRIPT_DIGITS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];

/// Each spelling and the symbol that it stands for. A spelling comes before its prefixes.
#[rustfmt::skip]
const SYMBOLS: &[(&str, &str)] = &[
    ("**", "^"), ("==", "=="), ("!=", "!="), ("<=", "<="), (">=", ">="), ("&&", "&"),
    ("≠", "!="), ("≤", "<="), ("≥", ">="), ("<", "<"), (">", ">"), ("=", "="),
    ("+", "+"), ("-", "-"), ("−", "-"), ("–", "-"), ("^", "^"), ("%", "%"), ("@", "@"), ("√", "√"),
    ("*", "*"), ("·", "*"), ("⋅", "*"), ("×", "*"), ("∗", "*"), ("/", "/"), ("÷", "/"), ("∕", "/"),
    ("&", "&"), ("|", "|"), ("!", "!"), ("~", "!"), ("¬", "!"),
    ("(", "("), (")", ")"), ("[", "["), ("]", "]"), ("{", "{"), ("}", "}"), (",", ","), (":", ":"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Kind<'t> {
    Number(&'t str),
    Name(&'t str),
    /// A name in quotes, which is never a keyword, a constant or a function.
    Quoted(String),
    /// An exponent in raised digits, as plain text.
    Superscript(String),
    Symbol(&'static str),
    /// Also `;`. There is none inside parentheses or square brackets.
    Newline,
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'t> {
    pub kind: Kind<'t>,
    pub span: Span,
}

pub(super) fn is_name_start(c: char) -> bool {
    (c.is_alphabetic() || c == '_') && c != 'π'
}

pub(super) fn is_name_part(c: char) -> bool {
    is_name_start(c) || c.is_ascii_digit() || ('₀'..='₉').contains(&c)
}

/// All tokens, and then one `End`.
pub(super) fn tokens(source: Source<'_>) -> Result<Vec<Token<'_>>> {
    let (mut tokens, mut start, mut depth) = (Vec::new(), 0, 0usize);
    while let Some(first) = source.text[start..].chars().next() {
        let rest = &source.text[start..];
        let run = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        let one = Span { start, end: start + first.len_utf8() };
        let (kind, len) = match first {
            '\n' | '\r' | ';' => ((depth == 0).then_some(Kind::Newline), 1),
            '#' => (None, run(|c| c != '\n' && c != '\r')),
            _ if first.is_whitespace() || matches!(first, '\u{200b}' | '\u{feff}') => (None, first.len_utf8()),
            _ if number_len(rest) > 0 => (Some(Kind::Number(&rest[..number_len(rest)])), number_len(rest)),
            'π' => (Some(Kind::Name("pi")), first.len_utf8()),
            '∞' => (Some(Kind::Name("inf")), first.len_utf8()),
            _ if is_name_start(first) => (Some(Kind::Name(&rest[..run(is_name_part)])), run(is_name_part)),
            '"' => {
                let (name, len) = quoted(rest)
                    .ok_or_else(|| source.error(one, "this quoted name is not closed, or has a bad escape"))?;
                (Some(Kind::Quoted(name)), len)
            }
            _ if lowered(first).is_some() => {
                let len = run(|c| lowered(c).is_some());
                (Some(Kind::Superscript(rest[..len].chars().filter_map(lowered).collect())), len)
            }
            _ => {
                let found = SYMBOLS.iter().find(|(spelling, _)| rest.starts_with(spelling));
                let &(spelling, symbol) =
                    found.ok_or_else(|| source.error(one, format!("unexpected character {first:?}")))?;
                match symbol {
                    "(" | "[" => depth += 1,
                    ")" | "]" => depth = depth.saturating_sub(1),
                    _ => {}
                }
                (Some(Kind::Symbol(symbol)), spelling.len())
            }
        };
        tokens.extend(kind.map(|kind| Token { kind, span: Span { start, end: start + len } }));
        start += len;
    }
    let end = source.text.trim_end().len();
    tokens.push(Token { kind: Kind::End, span: Span { start: end, end } });
    Ok(tokens)
}

/// The length of the number at the start of `text`. An `e` belongs to it only if digits follow, so `2e` is a product.
fn number_len(text: &str) -> usize {
    let bytes = text.as_bytes();
    let digits = |from: usize| from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = digits(0);
    if bytes.get(end) == Some(&b'.') && (end > 0 || digits(1) > 1) {
        end = digits(end + 1);
    }
    if end > 0 && matches!(bytes.get(end), Some(b'e' | b'E')) {
        let sign = ["+", "-", "−"].iter().find(|sign| text[end + 1..].starts_with(**sign)).map_or(0, |sign| sign.len());
        if digits(end + 1 + sign) > end + 1 + sign {
            end = digits(end + 1 + sign);
        }
    }
    end
}

fn lowered(raised: char) -> Option<char> {
    let digit = SUPERSCRIPT_DIGITS.iter().position(|&digit| digit == raised);
    if raised == '⁻' { Some('-') } else { char::from_digit(digit? as u32, 10) }
}

/// The name in the quotes at the start of `text`, and their length.
fn quoted(text: &str) -> Option<(String, usize)> {
    let mut name = String::new();
    let mut chars = text.char_indices().skip(1);
    loop {
        name.push(match chars.next()? {
            (end, '"') => return Some((name, end + 1)),
            (_, '\n' | '\r') => return None,
            (_, '\\') => match chars.next()?.1 {
                'u' => {
                    let code: String = chars.by_ref().map(|(_, c)| c).take_while(|&c| c != '}').take(8).collect();
                    char::from_u32(u32::from_str_radix(code.strip_prefix('{')?, 16).ok()?)?
                }
                'n' => '\n',
                escaped @ ('"' | '\\') => escaped,
                _ => return None,
            },
            (_, c) => c,
        });
    }
}

/// A name as it is written: in quotes, unless it reads back as itself without them.
pub(super) fn spelled(name: &str) -> String {
    let is_word = name.starts_with(is_name_start) && name.chars().all(is_name_part);
    let is_reserved = super::syntax::Literal::named(name).is_some() || matches!(name, "scope" | "return");
    if is_word && !is_reserved {
        return name.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => c.escape_unicode().to_string(),
        _ => c.to_string(),
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}
