//! Variables. As in TeX, `xy` is two of them, unless `xy` is given a value.

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use super::Translator;
use super::cursor::Cursor;
use crate::compile::Port;
use crate::error::Result;
use crate::text::lexer::in_quotes;
use crate::text::source::{Source, Span};
use crate::text::vocabulary;

#[rustfmt::skip]
pub(crate) const GREEK: &[(&str, char)] = &[
    ("alpha", 'α'), ("beta", 'β'), ("gamma", 'γ'), ("delta", 'δ'), ("epsilon", 'ε'), ("zeta", 'ζ'), ("eta", 'η'),
    ("theta", 'θ'), ("iota", 'ι'), ("kappa", 'κ'), ("lambda", 'λ'), ("mu", 'μ'), ("nu", 'ν'), ("xi", 'ξ'), ("rho", 'ρ'),
    ("sigma", 'σ'), ("tau", 'τ'), ("upsilon", 'υ'), ("phi", 'φ'), ("chi", 'χ'), ("psi", 'ψ'), ("omega", 'ω'),
    ("Delta", 'Δ'), ("Theta", 'Θ'), ("Lambda", 'Λ'), ("Xi", 'Ξ'), ("Sigma", 'Σ'), ("Upsilon", 'Υ'), ("Phi", 'Φ'),
    ("Psi", 'Ψ'), ("Omega", 'Ω'),
];

/// Letters that are read, but not printed: `\Gamma` and `\pi` mean something else too.
const OTHER_LETTERS: [(&str, char); 4] = [("Gamma", 'Γ'), ("Pi", 'Π'), ("ell", 'ℓ'), ("hbar", 'ℏ')];

/// The commands for accents, and their combining characters.
#[rustfmt::skip]
pub(crate) const ACCENTS: &[(&str, char)] = &[
    (r"\hat", '\u{302}'), (r"\widehat", '\u{302}'), (r"\tilde", '\u{303}'), (r"\widetilde", '\u{303}'),
    (r"\bar", '\u{304}'), (r"\overline", '\u{304}'), (r"\dot", '\u{307}'), (r"\ddot", '\u{308}'),
    (r"\check", '\u{30c}'), (r"\vec", '\u{20d7}'),
];

const FONTS: [&str; 6] = [r"\mathbf", r"\boldsymbol", r"\bm", r"\mathit", r"\mathcal", r"\mathsf"];

fn letters() -> impl Iterator<Item = (&'static str, char)> {
    GREEK.iter().copied().chain(OTHER_LETTERS)
}

/// What names have in common if LaTeX writes them alike: `α₁`, `alpha1` and `alpha_1` are all `\alpha_{1}`.
pub(in crate::text) fn key(name: &str) -> String {
    let mut key = String::new();
    for c in name.nfkd().filter(|&c| c != '_') {
        match letters().find(|&(_, letter)| letter == c) {
            Some((spelled, _)) => key.push_str(spelled),
            None => key.push(c),
        }
    }
    key
}

/// The names that are given a value or have been met.
pub(super) struct Known {
    by_key: FxHashMap<String, String>,
    given: FxHashSet<String>,
    /// The Greek letters that occur in their plain form. Beside `\phi`, `\varphi` is another variable.
    plain_greek: Vec<&'static str>,
    /// The variables that occur without a `(` right after them, and the places of those that occur with one.
    bare: FxHashSet<String>,
    applied: Vec<(String, Span)>,
    /// The font of the letter that was last taken, and that of each variable.
    font: Option<&'static str>,
    fonts: FxHashMap<String, Option<&'static str>>,
}

impl Known {
    pub fn new(source: Source<'_>, declared: &[Port]) -> Self {
        let names = || declared.iter().rev().map(|port| port.name.clone());
        let spellings = GREEK.iter().map(|&(spelled, _)| spelled);
        Self {
            by_key: names().map(|name| (key(&name), name)).collect(),
            given: names().collect(),
            plain_greek: spellings.filter(|spelled| source.text.contains(&format!(r"\{spelled}"))).collect(),
            bare: FxHashSet::default(),
            applied: Vec::new(),
            font: None,
            fonts: FxHashMap::default(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_key.contains_key(&key(name))
    }

    /// As in a plain formula, `f(x)` is a product only if something else shows `f` to be a variable.
    pub fn refuse_unknown_functions(&self, source: Source<'_>) -> Result<()> {
        match self.applied.iter().find(|(name, _)| !self.bare.contains(name) && !self.given.contains(name)) {
            Some((name, at)) => {
                Err(source.error(*at, format!(r"unknown function `{name}`; for a product, write `\cdot` after it")))
            }
            None => Ok(()),
        }
    }

    /// The spelled and the written form of the letter that a command stands for.
    fn letter_of(&self, command: &str) -> Option<(String, char)> {
        let spelled = command.strip_prefix('\\')?;
        let plain = spelled.strip_prefix("var").unwrap_or(spelled);
        let (_, letter) = letters().find(|&(name, _)| name == plain)?;
        Some((if self.has(spelled) || self.plain_greek.contains(&plain) { spelled } else { plain }.to_owned(), letter))
    }
}

impl<'t> Translator<'t> {
    /// Translates a variable with its subscript, or a function that lacks its backslash, if one is next.
    pub(super) fn name(&mut self) -> Result<bool> {
        let starts_line = matches!(self.out.text.trim_end_matches(' ').chars().last(), None | Some('\n'));
        let (start, is_first) = (self.cursor.span(), self.depth == 0 && starts_line);
        let stem = match self.spelled_word(is_first) {
            Some(word) if self.is_function(word) => return self.function(word).map(|()| true),
            Some("pi") if !self.known.has("pi") => {
                self.emit("pi");
                return Ok(true);
            }
            Some(word) => word.to_owned(),
            None if let Some(stem) = self.stem()? => stem,
            None => return Ok(false),
        };
        self.scripted(stem, start, is_first).map(|()| true)
    }

    /// Whether a variable or π is next, and not a function.
    pub(super) fn is_at_variable(&self) -> bool {
        let (next, rest) = (self.cursor.peek(), self.cursor.rest());
        let word = &rest[..rest.bytes().take_while(u8::is_ascii_alphabetic).count()];
        let is_styled = FONTS.contains(&next) || ACCENTS.iter().any(|(command, _)| *command == next);
        let is_greek = self.known.letter_of(next).is_some_and(|(spelled, _)| !self.is_gamma_function(&spelled));
        is_styled || is_greek || next == r"\pi" || next.starts_with(char::is_alphabetic) && !self.is_function(word)
    }

    /// The variable that is written as `name`. Two fonts would be two variables of one name, as in `\mathbf{r}/r`.
    fn resolve(&mut self, name: String, font: Option<&'static str>) -> Result<String> {
        let Known { given, by_key, fonts, .. } = &mut self.known;
        let name = if given.contains(&name) { name } else { by_key.entry(key(&name)).or_insert(name).clone() };
        if *fonts.entry(name.clone()).or_insert(font) != font {
            return Err(self.cursor.error_at_last(&format!("`{name}` occurs in two fonts; give one another name")));
        }
        Ok(name)
    }

    /// Translates one letter without scripts, if one is next.
    pub(super) fn letter(&mut self) -> Result<bool> {
        let Some(stem) = self.stem()? else { return Ok(false) };
        let font = self.known.font.take();
        let name = self.resolve(stem, font)?;
        self.emit(&in_quotes(&name));
        self.known.bare.insert(name);
        Ok(true)
    }

    /// Translates the variable that begins with `stem`, and an exponent that comes before its subscript.
    pub(super) fn scripted(&mut self, mut stem: String, start: Span, is_first: bool) -> Result<()> {
        let (font, exponent) = (self.known.font.take(), self.exponent()?);
        if self.cursor.eat("_") {
            stem = format!("{stem}_{}", self.cursor.subscript()?);
        }
        let (is_euler, span) = (stem == "e" && exponent.is_some(), start.to(self.cursor.last));
        let name = self.resolve(stem, font)?;
        // Without its quotes, the parser decides whether `e` is Euler's number.
        self.out.push(&if is_euler && name == "e" { name.clone() } else { in_quotes(&name) }, span);
        let is_applied = exponent.is_none() && self.cursor.peek() == "(" && self.cursor.is_adjacent();
        if is_applied && !(is_first && self.cursor.attempt(parameters_of_definition).is_some()) {
            self.known.applied.push((name, span));
        } else {
            self.known.bare.insert(name);
        }
        self.out.append(exponent.unwrap_or_default());
        Ok(())
    }

    pub(super) fn is_function(&self, word: &str) -> bool {
        vocabulary::is_function(word) && !self.known.has(word) && (word != "gamma" || self.cursor.peek() == "(")
    }

    /// Takes several letters that are one word: a function, a name with a value, a Greek letter's name, or what a
    /// line defines. A letter with digits after it is one too.
    fn spelled_word(&mut self, is_first: bool) -> Option<&'t str> {
        let (rest, known) = (self.cursor.rest(), &self.known);
        if self.cursor.is_within_word() && !rest.as_bytes().get(1).is_some_and(u8::is_ascii_digit) {
            return None;
        }
        let letters = rest.bytes().take_while(u8::is_ascii_alphabetic).count();
        let digits = rest[letters..].bytes().take_while(u8::is_ascii_digit).count();
        let whole = rest.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
        let is_defined = is_first && rest[whole..].trim_start_matches([' ', '&']).starts_with('=');
        let is_greek = |word: &str| {
            (word == "pi" || word.len() > 2 && GREEK.iter().any(|it| it.0 == word)) && !known.has(&word[..1])
        };
        let is_word = |word: &str| {
            letters == 1 && word.len() == 1 + digits
                || is_defined
                || known.has(word)
                || is_greek(word)
                || vocabulary::is_function(word)
        };
        let len = [whole, letters + digits, letters]
            .into_iter()
            .find(|&len| letters > 0 && len > 1 && !rest[..len].ends_with('_') && is_word(&rest[..len]))?;
        Some(self.cursor.take(len))
    }

    /// Takes one letter with its font and accents, if one is next.
    fn stem(&mut self) -> Result<Option<String>> {
        let next = self.cursor.peek();
        let accent = ACCENTS.iter().find(|(command, _)| *command == next).map(|&(_, accent)| accent);
        let font = FONTS.into_iter().find(|&font| font == next);
        if accent.is_none() && font.is_none() {
            let is_letter = next.starts_with(char::is_alphabetic) && next != "π";
            let stem = self.known.letter_of(next).map(|(spelled, _)| spelled).or(is_letter.then(|| next.to_owned()));
            return Ok(stem.filter(|stem| !self.is_gamma_function(stem)).inspect(|_| _ = self.cursor.advance()));
        }
        self.cursor.advance();
        self.known.font = font.or(self.known.font);
        let (is_grouped, open) = (self.cursor.eat("{"), self.cursor.last);
        let written = self.known.letter_of(self.cursor.peek()).map(|(_, letter)| letter);
        let mut stem = self.nested(Self::stem)?.ok_or_else(|| self.cursor.error("expected a letter"))?;
        if let Some(accent) = accent {
            stem = written.map_or(stem, String::from).chars().chain([accent]).nfc().collect();
        }
        if is_grouped {
            if self.cursor.eat("_") {
                stem = format!("{stem}_{}", self.cursor.subscript()?);
            }
            self.cursor.close(open, "}")?;
        }
        Ok(Some(stem))
    }

    /// Whether the letter that is next is the Γ of `\Gamma(x)`.
    fn is_gamma_function(&self, stem: &str) -> bool {
        let mut ahead = self.cursor;
        ahead.advance();
        matches!(stem, "Gamma" | "Γ") && matches!(ahead.peek(), "(" | "{") && !self.known.has(stem)
    }
}

/// Passes the `(x, y)` of `f(x, y) = ...`, which only says what the inputs are.
fn parameters_of_definition(cursor: &mut Cursor<'_>) -> Option<()> {
    cursor.advance();
    let is_parameter = |lexeme: &str| {
        let word = lexeme.trim_start_matches('\\');
        matches!(lexeme, "," | ";") || lexeme.starts_with(char::is_alphabetic) || GREEK.iter().any(|it| it.0 == word)
    };
    while is_parameter(cursor.peek()) {
        cursor.advance();
    }
    (cursor.eat(")") && matches!(cursor.peek(), "=" | "&")).then_some(())
}
