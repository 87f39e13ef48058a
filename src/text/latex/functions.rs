//! Commands that stand for words, and functions with their arguments.

use super::cursor::UPRIGHT;
use super::{Translation, Translator};
use crate::error::Result;
use crate::text::lexer::{in_quotes, is_name_part};
use crate::text::syntax::Literal;
use crate::text::vocabulary;

/// After an argument without brackets, it is in doubt whether one of these belongs to it.
const FRACTIONS: [&str; 4] = [r"\frac", r"\dfrac", r"\tfrac", r"\sqrt"];

impl Translator<'_> {
    /// The command that was just taken: a function, or text.
    pub(super) fn word(&mut self, command: &str) -> Result<()> {
        let start = self.cursor.last;
        if command != r"\textit" && !UPRIGHT.contains(&command) {
            return match command.strip_prefix('\\').unwrap_or(command) {
                "Gamma" | "Γ" => self.function("gamma"),
                "sum" | "prod" => Err(self.cursor.unexpected_last()),
                name if command.starts_with('\\') && vocabulary::is_function(name) => self.function(name),
                _ => Err(self.cursor.unexpected_last()),
            };
        }
        let text = unescaped(self.cursor.raw_group()?);
        self.cursor.last = start.to(self.cursor.last);
        let word = text.trim();
        let is_word = word.starts_with(char::is_alphabetic) && word.chars().all(is_name_part);
        match command {
            r"\textit" if self.cursor.peek() != "_" => self.emit(&in_quotes(&text)),
            r"\operatorname" if is_word => self.function(word)?,
            _ if word == "e" => self.emit("math.e"),
            _ if Literal::named(word).is_some() => self.emit(word),
            // The attributes of an op are printed in plain form: `\text{axis=0}`.
            _ if word.contains('=') || word.starts_with(|c: char| c.is_ascii_digit() || "[-".contains(c)) => {
                self.emit(word)
            }
            _ if self.is_function(word) => self.function(word)?,
            _ if is_word => self.scripted(word.to_owned(), self.cursor.last, false)?,
            _ => return Err(self.cursor.unexpected_last()),
        }
        Ok(())
    }

    /// A function whose name was just taken, with its scripts and its arguments.
    pub(super) fn function(&mut self, name: &str) -> Result<()> {
        let (at, mut name) = (self.cursor.last, name.to_owned());
        if name == "atan"
            && self.cursor.attempt(|it| (it.eat("_") && it.subscript().ok()? == "2").then_some(())).is_some()
        {
            name.push('2');
        }
        let mut exponent = self.exponent()?;
        let base = (name == "log" && self.cursor.eat("_")).then(|| self.base()).transpose()?;
        if exponent.is_none() {
            exponent = self.exponent()?;
        }
        if let Some(power) = exponent.as_ref().map(|exponent| exponent.text.replace(' ', ""))
            && power.starts_with("^(-")
        {
            if power != "^(-1)" || !vocabulary::is_trigonometric(&name) {
                return Err(self
                    .cursor
                    .error_at_last("this is ambiguous: write a fraction, or the inverse function by its name"));
            }
            (name, exponent) = (format!("a{name}"), None);
        }
        let mut arguments = self.nested(Self::arguments)?;
        let is_operand = |argument: &&Translation| !argument.text.contains('=') || argument.text.contains('(');
        let operands = arguments.iter().take_while(is_operand).count();
        let open = match (name.as_str(), base) {
            (_, Some(base)) if matches!(base.text.trim(), "2" | "10") => format!("log{}(", base.text.trim()),
            (_, Some(base)) if base.text.trim() == r#""e""# => "log(".to_owned(),
            (_, Some(base)) => {
                arguments.push(base);
                "math.log(".to_owned()
            }
            ("max" | "min", _) if operands > 1 => format!("M{}(", &name[1..]),
            ("concat" | "stack", _) => {
                arguments[operands.max(1) - 1].push("]", at);
                format!("{name}([")
            }
            _ => format!("{name}("),
        };
        self.out.push(&open, at);
        for argument in arguments {
            self.out.append(argument);
            self.emit(",");
        }
        self.emit(")");
        self.out.append(exponent.unwrap_or_default());
        Ok(())
    }

    /// The base of a logarithm.
    fn base(&mut self) -> Result<Translation> {
        let digits = self.cursor.rest().bytes().take_while(u8::is_ascii_digit).count();
        self.aside(|it| {
            if digits == 0 {
                return it.argument();
            }
            let number = it.cursor.take(digits);
            it.emit(number);
            Ok(())
        })
    }

    fn arguments(&mut self) -> Result<Vec<Translation>> {
        // SymPy puts braces around the parentheses.
        if self.cursor.is_at_braced_parentheses() {
            self.cursor.advance();
            let (open, arguments) = (self.cursor.last, self.arguments()?);
            return self.cursor.close(open, "}").map(|()| arguments);
        }
        let close = match self.cursor.peek() {
            "(" => ")",
            "[" => "]",
            "{" => "}",
            r"\{" => r"\}",
            _ => return Ok(vec![self.aside(Self::bare_argument)?]),
        };
        self.cursor.advance();
        let (open, mut arguments) = (self.cursor.last, Vec::new());
        while arguments.is_empty() || self.cursor.eat(",") {
            arguments.push(self.aside(|it| it.inside(&[",", close]))?);
        }
        self.cursor.close(open, close)?;
        // Braces are invisible, so `\sin{x}^2` looks like the sine of a square.
        if close == "}" && self.cursor.peek() == "^" {
            return Err(self.cursor.error("it is ambiguous where the argument ends: put it in parentheses"));
        }
        Ok(arguments)
    }

    /// An argument without brackets is a product of numbers and letters, as in `\sin 2 \omega t`. The next operator,
    /// function or wide space ends it.
    fn bare_argument(&mut self) -> Result<()> {
        if self.cursor.eat("-") {
            self.emit("-");
        }
        self.factor(false)?;
        loop {
            let (next, mut ahead) = (self.cursor.peek(), self.cursor);
            ahead.advance();
            let is_exponential = next == "e" && ahead.peek() == "^";
            let is_doubtful = is_exponential || matches!(next, "(" | "[") || FRACTIONS.contains(&next);
            if next == "/" || is_doubtful && !self.cursor.is_spaced() {
                return Err(self.cursor.error("it is ambiguous where the argument ends: put it in parentheses"));
            }
            if self.cursor.is_spaced() || !self.is_at_variable() {
                return Ok(());
            }
            self.factor(true)?;
        }
    }
}

/// The text that the printer's escapes stand for.
fn unescaped(mut text: &str) -> String {
    const WORDS: [(&str, char); 3] = [("textbackslash{}", '\\'), ("textasciicircum{}", '^'), ("textasciitilde{}", '~')];
    let mut plain = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        plain.push_str(before);
        text = after;
        if let Some(&(word, character)) = WORDS.iter().find(|(word, _)| after.starts_with(word)) {
            plain.push(character);
            text = &after[word.len()..];
        }
    }
    plain + text
}
