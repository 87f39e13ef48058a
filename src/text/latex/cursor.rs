//! LaTeX as lexemes: a command or one character. What only sets space or size is skipped.

use crate::error::{Error, Result};
use crate::text::lexer::{is_accent, number_len};
use crate::text::source::{Source, Span};

const BLANKS: [&str; 17] = [
    "~",
    r"\ ",
    r"\,",
    r"\;",
    r"\:",
    r"\>",
    r"\!",
    r"\quad",
    r"\qquad",
    r"\thinspace",
    r"\displaystyle",
    r"\textstyle",
    r"\nonumber",
    r"\notag",
    r"\limits",
    "\u{200b}",
    "\u{feff}",
];

/// The commands whose argument is upright text.
pub(super) const UPRIGHT: [&str; 5] = [r"\text", r"\textrm", r"\mathrm", r"\mbox", r"\operatorname"];

#[derive(Clone, Copy)]
pub(super) struct Cursor<'t> {
    source: Source<'t>,
    position: usize,
    /// The span of what was last taken.
    pub last: Span,
    pub skips_newlines: bool,
}

impl<'t> Cursor<'t> {
    pub fn new(source: Source<'t>) -> Self {
        Self { source, position: 0, last: Span::default(), skips_newlines: false }
    }

    /// The next lexeme, which is empty at the end, and its span. Synonyms have one spelling: `\left(` is `(`.
    fn next(&self) -> (&'t str, Span) {
        let (mut start, mut size) = (self.position, None);
        loop {
            let rest = &self.source.text[start..];
            let lexeme = &rest[..lexeme_len(rest)];
            let is_newline = matches!(lexeme, "\n" | "\r");
            if lexeme == "#" {
                start += rest.find(['\n', '\r']).unwrap_or(rest.len());
            } else if BLANKS.contains(&lexeme)
                || lexeme.starts_with(char::is_whitespace) && (self.skips_newlines || !is_newline)
            {
                start += lexeme.len();
            } else if let Some(side) = side_of_size(lexeme) {
                size = Some((start, side));
                start += lexeme.len();
            } else {
                let spelling = match (size.map_or("", |(_, side)| side), lexeme) {
                    ("l", "|" | r"\vert") => r"\lvert",
                    ("r", "|" | r"\vert") => r"\rvert",
                    ("l", r"\|" | r"\Vert") => r"\lVert",
                    ("r", r"\|" | r"\Vert") => r"\rVert",
                    (_, r"\vert") => "|",
                    (_, r"\Vert") => r"\|",
                    (_, r"\lbrace") => r"\{",
                    (_, r"\rbrace") => r"\}",
                    (_, "\r") => "\n",
                    (_, "$$") => "$",
                    _ => lexeme,
                };
                return (spelling, Span { start: size.map_or(start, |(start, _)| start), end: start + lexeme.len() });
            }
        }
    }

    pub fn peek(&self) -> &'t str {
        self.next().0
    }

    pub fn span(&self) -> Span {
        self.next().1
    }

    /// The text from the next lexeme on.
    pub fn rest(&self) -> &'t str {
        &self.source.text[self.span().start..]
    }

    /// Whether no space comes before the next lexeme.
    pub fn is_adjacent(&self) -> bool {
        self.span().start == self.position
    }

    /// Whether a command such as `\,` puts space before the next lexeme.
    pub fn is_spaced(&self) -> bool {
        !self.source.text[self.position..self.span().start].trim().is_empty()
    }

    /// Whether a letter that stands for itself comes right before the next lexeme.
    pub fn is_within_word(&self) -> bool {
        self.is_adjacent() && matches!(self.source.slice(self.last).as_bytes(), [last] if last.is_ascii_alphabetic())
    }

    pub fn is_at_number(&self) -> bool {
        number_len(self.rest()) > 0
    }

    pub fn pass_blanks(&mut self) {
        self.position = self.span().start;
    }

    pub fn advance(&mut self) -> &'t str {
        let (lexeme, span) = self.next();
        (self.last, self.position) = (span, span.end);
        lexeme
    }

    /// Takes this many bytes of the [`rest`](Self::rest).
    pub fn take(&mut self, len: usize) -> &'t str {
        let start = self.span().start;
        (self.last, self.position) = (Span { start, end: start + len }, start + len);
        self.source.slice(self.last)
    }

    pub fn eat(&mut self, lexeme: &str) -> bool {
        self.attempt(|it| (it.advance() == lexeme).then_some(())).is_some()
    }

    /// Runs `read`, and goes back unless that finds something.
    pub fn attempt<R>(&mut self, read: impl FnOnce(&mut Self) -> Option<R>) -> Option<R> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    /// Takes the lexeme that ends what began at `open`.
    pub fn close(&mut self, open: Span, lexeme: &str) -> Result<()> {
        match self.peek() {
            _ if self.eat(lexeme) => Ok(()),
            "" => Err(self.source.error(open, "this is never closed")),
            _ => Err(self.error(&format!("expected `{lexeme}`"))),
        }
    }

    /// The text within the next braces, as it is.
    pub fn raw_group(&mut self) -> Result<&'t str> {
        if !self.eat("{") {
            return Err(self.error("expected `{`"));
        }
        let (open, start, mut depth) = (self.last, self.position, 1);
        while depth > 0 {
            let rest = &self.source.text[self.position..];
            match &rest[..lexeme_len(rest)] {
                "" => return Err(self.source.error(open, "this is never closed")),
                "{" => depth += 1,
                "}" => depth -= 1,
                _ => {}
            }
            self.position += lexeme_len(rest);
        }
        self.last = Span { start: open.start, end: self.position };
        Ok(&self.source.text[start..self.position - 1])
    }

    /// The text of the next macro argument: within braces, or one lexeme.
    pub fn raw_argument(&mut self) -> Option<&'t str> {
        if self.peek() == "{" { self.raw_group().ok() } else { Some(self.advance()) }
    }

    /// The name of the environment that the next lexeme begins.
    pub fn environment(mut self) -> &'t str {
        self.advance();
        self.raw_argument().unwrap_or_default().trim_end_matches('*')
    }

    /// Whether the row that starts here goes on with the last one.
    pub fn continues_line(mut self) -> bool {
        self.eat("&");
        matches!(self.peek(), "+" | r"\cdot" | r"\times") || self.peek() == "-" && self.is_spaced()
    }

    /// Takes upright text that is one of these words.
    pub fn eat_text(&mut self, words: &[&str]) -> bool {
        let text = |it: &mut Self| UPRIGHT.contains(&it.advance()).then(|| it.raw_argument())?;
        self.attempt(|it| text(it).filter(|text| words.contains(&text.trim_matches([' ', '.', ','])))).is_some()
    }

    pub fn eat_transposition(&mut self) -> bool {
        let is_sign = |text: &&str| matches!(text.trim(), r"\top" | r"\intercal" | r"\mathsf{T}" | r"\mathrm{T}");
        self.attempt(|it| it.raw_argument().filter(is_sign)).is_some()
    }

    /// The exponent of a `\cdot 10^{-3}` that is next.
    pub fn power_of_ten(&mut self) -> Option<i32> {
        self.attempt(|it| {
            let is_there = matches!(it.advance(), r"\cdot" | r"\times") && it.rest().starts_with("10^{");
            is_there.then(|| it.take(3))?;
            it.raw_group().ok()?.trim().parse().ok()
        })
    }

    /// A subscript as egrad prints one, right after its operand: `[1:, 0]`.
    pub fn python_subscript(&mut self) -> Option<&'t str> {
        let inner = self.source.text[self.position..].strip_prefix('[')?;
        let len = inner.find(|c: char| !c.is_ascii_digit() && !"-:, ".contains(c))?;
        inner[len..].starts_with(']').then(|| self.take(len + 2))
    }

    /// The letters and digits of the subscript that is next, as they would be in a name.
    pub fn subscript(&mut self) -> Result<String> {
        let digits = self.rest().bytes().take_while(u8::is_ascii_digit).count();
        if digits > 0 {
            return Ok(self.take(digits).to_owned());
        }
        if UPRIGHT.contains(&self.peek()) {
            self.advance();
        }
        let mut inner = Self::new(Source { text: self.raw_argument().unwrap_or_default() });
        let lexemes = std::iter::from_fn(|| Some(inner.advance()).filter(|lexeme| !lexeme.is_empty()));
        let words = lexemes.filter(|lexeme| !UPRIGHT.contains(lexeme) && !matches!(*lexeme, "{" | "}" | r"\rm"));
        let text: String = words.map(|lexeme| lexeme.trim_start_matches('\\')).collect();
        if text.is_empty() { Err(self.error_at_last("expected a subscript")) } else { Ok(text) }
    }

    /// Whether a group is next that holds one pair of parentheses, and nothing around them.
    pub fn is_at_braced_parentheses(mut self) -> bool {
        let mut depth = usize::from(self.eat("{") && self.eat("("));
        let is_opened = depth > 0;
        while depth > 0 {
            match self.advance() {
                "" => return false,
                "(" => depth += 1,
                ")" => depth -= 1,
                _ => {}
            }
        }
        is_opened && self.eat("}")
    }

    /// Whether the two arguments that are next are those of `\frac{dy}{dx}`.
    pub fn is_at_differentials(mut self) -> bool {
        let mut after_d = || {
            let text = self.raw_argument()?.trim();
            text.strip_prefix('d').or_else(|| text.strip_prefix(r"\mathrm{d}"))
        };
        // With spaces in both, as egrad prints them, they are products.
        after_d().is_some_and(|top| {
            !top.starts_with([' ', '_'])
                && after_d().is_some_and(|bottom| {
                    bottom.trim_start().starts_with(|c: char| c.is_alphabetic() || c == '\\')
                        && !bottom.starts_with(r" \left")
                })
        })
    }

    pub fn error(&self, message: &str) -> Error {
        self.source.error(self.span(), message)
    }

    pub fn error_at_last(&self, message: &str) -> Error {
        self.source.error(self.last, message)
    }

    pub fn unexpected_last(&self) -> Error {
        self.error_at_last(&match self.source.slice(self.last) {
            "" => "the formula ends too early".to_owned(),
            "," => "a comma is ambiguous here: write `1.5` for a decimal".to_owned(),
            "_" => "only a name takes a subscript".to_owned(),
            text if text.starts_with(r"\right") || [")", "]", "}"].contains(&text) => {
                "this bracket was never opened".to_owned()
            }
            text => {
                format!("`{}` is not LaTeX that egrad reads here", text.escape_debug().to_string().replace(r"\\", r"\"))
            }
        })
    }
}

/// A command is a backslash with letters, or with one other character. A letter includes its accents.
fn lexeme_len(text: &str) -> usize {
    let Some(first) = text.chars().next() else { return 0 };
    let rest = &text[first.len_utf8()..];
    let run = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
    first.len_utf8()
        + match first {
            '\\' => run(|c| c.is_ascii_alphabetic()).max(rest.chars().next().map_or(0, char::len_utf8)),
            '$' => usize::from(rest.starts_with('$')),
            _ => run(is_accent),
        }
}

/// For a command that sizes a bracket, the side that this is on: `l`, `r`, or neither.
fn side_of_size(lexeme: &str) -> Option<&str> {
    match lexeme {
        r"\left" | r"\mleft" => Some("l"),
        r"\right" | r"\mright" => Some("r"),
        _ => {
            let side = lexeme.strip_prefix(r"\big").or_else(|| lexeme.strip_prefix(r"\Big"))?;
            Some(side.strip_prefix('g').unwrap_or(side)).filter(|side| matches!(*side, "" | "l" | "r"))
        }
    }
}
