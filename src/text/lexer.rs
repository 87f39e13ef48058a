//! Text to tokens. Typographic spellings become their plain equivalents here.

use unicode_normalization::char::is_combining_mark;

use super::libraries;
use super::source::{Source, Span};
use crate::error::Result;

pub(super) const SUPERSCRIPT_DIGITS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];

/// Each spelling and the symbol that it stands for. A spelling comes before its prefixes.
#[rustfmt::skip]
const SYMBOLS: &[(&str, &str)] = &[
    ("**", "^"), ("==", "=="), ("!=", "!="), ("<=", "<="), (">=", ">="), ("&&", "&"),
    (".*", "*"), ("./", "/"), (".^", "^"), ("~=", "!="),
    ("≠", "!="), ("≤", "<="), ("≥", ">="), ("<", "<"), (">", ">"), ("=", "="),
    ("+", "+"), ("-", "-"), ("−", "-"), ("–", "-"), ("^", "^"), ("%", "%"), ("@", "@"), ("√", "√"),
    ("*", "*"), ("·", "*"), ("⋅", "*"), ("×", "*"), ("∗", "*"), ("/", "/"), ("÷", "/"), ("∕", "/"),
    ("&", "&"), ("|", "|"), ("!", "!"), ("~", "!"), ("¬", "!"),
    ("(", "("), (")", ")"), ("[", "["), ("]", "]"), ("{", "{"), ("}", "}"), (",", ","), (":", ":"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Kind<'t> {
    Number(&'t str),
    /// It has dots only if it starts with a library's module: `np.linalg.norm`.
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
    /// Whether it is written as one of MATLAB's elementwise operators. The dot in `2.*x` also belongs to the number.
    pub is_dotted: bool,
}

pub(super) fn is_name_start(c: char) -> bool {
    (c.is_alphabetic() || c == '_') && c != 'π'
}

pub(super) fn is_name_part(c: char) -> bool {
    is_name_start(c) || c.is_ascii_digit() || ('₀'..='₉').contains(&c) || is_combining_mark(c)
}

/// All tokens, and then one `End`.
pub(super) fn tokens(source: Source<'_>) -> Result<Vec<Token<'_>>> {
    let end = source.text.trim_end().len();
    let end = Token { kind: Kind::End, span: Span { start: end, end }, is_dotted: false };
    Lexer::new(source).chain([Ok(end)]).collect()
}

/// The tokens of a text, one at a time. After an error it does not advance.
pub(super) struct Lexer<'t> {
    source: Source<'t>,
    position: usize,
    open_brackets: usize,
}

impl<'t> Iterator for Lexer<'t> {
    type Item = Result<Token<'t>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (before, rest) = self.source.text.split_at(self.position);
            let (kind, len) = match self.scan(rest.chars().next()?, rest) {
                Ok(scanned) => scanned,
                Err(error) => return Some(Err(error)),
            };
            self.position += len;
            if let Some(kind) = kind {
                let is_dotted =
                    matches!(kind, Kind::Symbol("*" | "/" | "^")) && (rest.starts_with('.') || before.ends_with('.'));
                return Some(Ok(Token { kind, span: Span { start: before.len(), end: self.position }, is_dotted }));
            }
        }
    }
}

impl<'t> Lexer<'t> {
    pub fn new(source: Source<'t>) -> Self {
        Self { source, position: 0, open_brackets: 0 }
    }

    /// The token at the start of `rest`, unless that is blank or a comment; and its length.
    fn scan(&mut self, first: char, rest: &'t str) -> Result<(Option<Kind<'t>>, usize)> {
        let run = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
        let (source, after) = (self.source, &rest[first.len_utf8()..]);
        let one = Span { start: self.position, end: self.position + first.len_utf8() };
        Ok(match first {
            '\n' | '\r' | ';' => ((self.open_brackets == 0).then_some(Kind::Newline), 1),
            '#' => (None, run(|c| c != '\n' && c != '\r')),
            '\\' if after.starts_with(['\n', '\r']) => (None, 2 + usize::from(after.starts_with("\r\n"))),
            _ if first.is_whitespace() || matches!(first, '\u{200b}' | '\u{feff}') => (None, first.len_utf8()),
            _ if number_len(rest) > 0 => (Some(Kind::Number(&rest[..number_len(rest)])), number_len(rest)),
            'π' if !after.starts_with(is_accent) => (Some(Kind::Name("pi")), first.len_utf8()),
            '∞' => (Some(Kind::Name("inf")), first.len_utf8()),
            _ if is_name_start(first) || first == 'π' => {
                let len = name_len(rest);
                (Some(Kind::Name(&rest[..len])), len)
            }
            '"' => {
                let (name, len) = quoted(rest)
                    .ok_or_else(|| source.error(one, "this quoted name is not closed, or has a bad escape"))?;
                (Some(Kind::Quoted(name)), len)
            }
            '.' if after.starts_with(is_name_start) => match &after[..word_len(after)] {
                "T" => (Some(Kind::Symbol(".T")), 2),
                name => {
                    let message = format!("`.{name}` follows no library that egrad knows; for a method, write a call");
                    return Err(source.error(one, message));
                }
            },
            _ if lowered(first).is_some() => {
                let len = run(|c| lowered(c).is_some());
                (Some(Kind::Superscript(rest[..len].chars().filter_map(lowered).collect())), len)
            }
            _ => {
                let found = SYMBOLS.iter().find(|(spelling, _)| rest.starts_with(spelling));
                let &(spelling, symbol) =
                    found.ok_or_else(|| source.error(one, format!("unexpected character {first:?}")))?;
                match symbol {
                    "(" | "[" => self.open_brackets += 1,
                    ")" | "]" => self.open_brackets = self.open_brackets.saturating_sub(1),
                    _ => {}
                }
                (Some(Kind::Symbol(symbol)), spelling.len())
            }
        })
    }
}

/// Whether this is a mark that sits on the letter before it, and is no letter itself.
pub(super) fn is_accent(c: char) -> bool {
    is_combining_mark(c) && !c.is_alphabetic()
}

/// The length of the word that `text` starts with.
fn word_len(text: &str) -> usize {
    text.char_indices().skip(1).find(|&(_, c)| !is_name_part(c)).map_or(text.len(), |(len, _)| len)
}

/// The length of the name that `text` starts with: one word, or a library's module and the words within it.
fn name_len(text: &str) -> usize {
    let mut len = word_len(text);
    let member =
        |len: usize| text[len..].strip_prefix('.').filter(|rest| rest.starts_with(is_name_start)).map(word_len);
    if member(len).is_some() && !text[len..].starts_with(".T") && libraries::is_module(&text[..len]) {
        while let Some(more) = member(len) {
            len += 1 + more;
        }
    }
    len
}

/// The length of the number at the start of `text`. An `e` belongs to it only if digits follow, so `2e` is a product.
pub(super) fn number_len(text: &str) -> usize {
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
    if is_word && !is_reserved { name.to_owned() } else { in_quotes(name) }
}

pub(super) fn in_quotes(name: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => c.escape_unicode().to_string(),
        _ => c.to_string(),
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}
