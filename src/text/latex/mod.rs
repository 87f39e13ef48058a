//! LaTeX to a plain formula, which the ordinary parser then reads. Each piece of the translation remembers where it came
//! from, so that errors point into the LaTeX.

mod cursor;
mod functions;
mod names;

use std::mem;

use self::cursor::Cursor;
use self::names::Known;
pub(super) use self::names::key;
pub(crate) use self::names::{ACCENTS, GREEK};
use super::lexer::number_len;
use super::source::{Source, Span};
use crate::compile::Port;
use crate::error::Result;

/// Bounds the recursion, as the parser's own limit does.
const MAX_DEPTH: usize = 100;

/// Each operator and its plain spelling.
#[rustfmt::skip]
const OPERATORS: &[(&str, &str)] = &[
    ("+", "+"), ("-", "-"), ("−", "-"), ("/", "/"), (r"\div", "/"), (r"\odot", " .* "), (r"\oslash", " ./ "),
    ("*", "*"), ("·", "*"), ("×", "*"), (r"\cdot", "*"), (r"\times", "*"), (r"\ast", "*"),
    ("<", "<"), (">", ">"), (r"\lt", "<"), (r"\gt", ">"), ("≤", "<="), ("≥", ">="), ("≠", "!="),
    (r"\le", "<="), (r"\leq", "<="), (r"\leqslant", "<="), (r"\ge", ">="), (r"\geq", ">="), (r"\geqslant", ">="),
    (r"\ne", "!="), (r"\neq", "!="), (r"\land", "&"), (r"\wedge", "&"), (r"\lor", "|"), (r"\vee", "|"),
    (r"\neg", "!"), (r"\lnot", "!"),
];

/// Each pair of brackets, and the function that it stands for.
#[rustfmt::skip]
const BRACKETS: &[(&str, &str, &str)] = &[
    ("(", ")", ""), ("[", "]", ""), ("{", "}", ""), (r"\{", r"\}", ""),
    ("|", "|", "abs"), (r"\lvert", r"\rvert", "abs"), (r"\|", r"\|", "norm"), (r"\lVert", r"\rVert", "norm"),
    (r"\lfloor", r"\rfloor", "floor"), (r"\lceil", r"\rceil", "ceil"),
];

/// The environments that only arrange lines.
const LAYOUTS: [&str; 7] = ["aligned", "align", "equation", "gather", "gathered", "split", "displaymath"];

/// Whether a formula is LaTeX: outside quotes and comments, it has a command, or braces around a script.
pub(super) fn recognizes(source: Source<'_>) -> bool {
    let (mut is_quoted, mut is_comment, mut is_escaped) = (false, false, false);
    let is_latex = |pair: &[u8]| {
        match pair {
            [b'\n' | b'\r', _] => (is_quoted, is_comment) = (false, false),
            _ if is_comment || mem::take(&mut is_escaped) => {}
            [b'"', _] => is_quoted = !is_quoted,
            [first, _] if is_quoted => is_escaped = *first == b'\\',
            [b'#', _] => is_comment = true,
            [b'\\', b'\n' | b'\r'] => {}
            [b'\\', _] | [b'^' | b'_', b'{'] => return true,
            _ => {}
        }
        false
    };
    source.text.trim_start().starts_with('$') || source.text.as_bytes().windows(2).any(is_latex)
}

pub(super) fn translate(source: Source<'_>, declared: &[Port]) -> Result<Translation> {
    let mut translator = Translator {
        cursor: Cursor::new(source),
        out: Translation::default(),
        known: Known::new(source, declared),
        depth: 0,
    };
    translator.lines()?;
    translator.known.refuse_unknown_functions(source)?;
    Ok(translator.out)
}

#[derive(Default)]
pub(super) struct Translation {
    pub text: String,
    /// Where each piece of the text starts, and the LaTeX that it stands for.
    pieces: Vec<(usize, Span)>,
}

impl Translation {
    /// The LaTeX that a span of the text came from.
    pub fn origin(&self, span: Span) -> Span {
        let after = self.pieces.partition_point(|&(start, _)| start <= span.start);
        self.pieces[..after].last().map_or_else(Span::default, |&(_, origin)| origin)
    }

    fn push(&mut self, text: &str, origin: Span) {
        self.pieces.push((self.text.len(), origin));
        self.text.push_str(text);
    }

    fn append(&mut self, other: Self) {
        self.pieces.extend(other.pieces.into_iter().map(|(start, origin)| (self.text.len() + start, origin)));
        self.text.push_str(&other.text);
    }
}

struct Translator<'t> {
    cursor: Cursor<'t>,
    out: Translation,
    known: Known,
    /// How many groups and arguments the cursor is within.
    depth: usize,
}

impl Translator<'_> {
    /// Adds text that stands for the last lexeme.
    fn emit(&mut self, text: &str) {
        self.out.push(text, self.cursor.last);
    }

    fn nested<R>(&mut self, translate: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        if self.depth == MAX_DEPTH {
            return Err(self.cursor.error("this nests too deeply; give some of its parts names"));
        }
        self.depth += 1;
        let result = translate(self);
        self.depth -= 1;
        result
    }

    /// Translates something that belongs elsewhere in the plain formula.
    fn aside(&mut self, translate: impl FnOnce(&mut Self) -> Result<()>) -> Result<Translation> {
        let outer = mem::take(&mut self.out);
        let result = translate(self);
        let inner = mem::replace(&mut self.out, outer);
        result.map(|()| inner)
    }

    /// The whole text, with the delimiters of math mode and the layout of its lines.
    fn lines(&mut self) -> Result<()> {
        const ENDS: &[&str] = &["", "\n", ";", r"\\", "&", "$", r"\(", r"\)", r"\[", r"\]", r"\end", ".", ","];
        // Within delimiters, only `\\` ends a line.
        let (mut environments, mut is_in_dollars) = (0usize, false);
        loop {
            self.cursor.skips_newlines = environments > 0 || is_in_dollars;
            let is_layout = self.cursor.peek() == r"\begin" && LAYOUTS.contains(&self.cursor.environment());
            if !is_layout && !ENDS.contains(&self.cursor.peek()) {
                self.sequence(ENDS)?;
                continue;
            }
            match self.cursor.advance() {
                "" => return Ok(()),
                "&" => continue,
                "." | "," if ENDS.contains(&self.cursor.peek()) => continue,
                "." | "," => return Err(self.cursor.unexpected_last()),
                r"\\" if self.cursor.continues_line() => continue,
                "$" => is_in_dollars = !is_in_dollars,
                r"\(" | r"\[" => environments += 1,
                r"\)" | r"\]" => environments = environments.saturating_sub(1),
                delimiter @ (r"\begin" | r"\end") => {
                    self.cursor.raw_group()?;
                    environments = if delimiter == r"\end" { environments.saturating_sub(1) } else { environments + 1 };
                }
                _ => {}
            }
            self.emit("\n");
        }
    }

    /// Operands and operators, up to one of the `ends`.
    fn sequence(&mut self, ends: &[&str]) -> Result<()> {
        let mut follows_operand = false;
        loop {
            let next = self.cursor.peek();
            // A bar that follows no operand opens another absolute value.
            if next.is_empty() || ends.contains(&next) && (follows_operand || !matches!(next, "|" | r"\|")) {
                return Ok(());
            }
            let operator = match next {
                "=" if self.depth == 0 || self.out.text.ends_with(['<', '>', '=']) => Some("="),
                "=" => Some(if self.cursor.rest().starts_with("==") { "=" } else { "==" }),
                _ => OPERATORS.iter().find(|(spelling, _)| *spelling == next).map(|&(_, plain)| plain),
            };
            if let Some(plain) = operator {
                self.cursor.advance();
                self.emit(plain);
            } else {
                self.factor(follows_operand)?;
            }
            follows_operand = operator.is_none();
        }
    }

    /// An atom with its scripts.
    fn factor(&mut self, follows_operand: bool) -> Result<()> {
        // Two numbers side by side stay a mistake.
        let is_number = self.cursor.is_at_number();
        let needs_sign = follows_operand && is_number && !self.out.text.ends_with(|c: char| c.is_ascii_digit());
        self.out.push(if needs_sign { "*" } else { " " }, self.cursor.span());
        if is_number {
            self.number();
        } else if !self.name()? {
            self.atom()?;
        }
        loop {
            if let Some(subscript) = self.cursor.python_subscript() {
                self.emit(subscript);
            } else if let Some(exponent) = self.exponent()? {
                self.out.append(exponent);
            } else {
                return Ok(());
            }
        }
    }

    /// A power of ten joins the number before it, so that the two are rounded once.
    fn number(&mut self) {
        let mantissa = self.cursor.take(number_len(self.cursor.rest()));
        let may_scale = !self.out.text.trim_end().ends_with('/') && !mantissa.contains(['e', 'E']);
        match may_scale.then(|| self.cursor.power_of_ten()).flatten() {
            Some(exponent) => self.emit(&format!("{mantissa}e{exponent}")),
            None => self.emit(mantissa.trim_end_matches('.')),
        }
    }

    /// The plain form of a superscript, if one is next.
    fn exponent(&mut self) -> Result<Option<Translation>> {
        if !self.cursor.eat("^") {
            return Ok(None);
        }
        let exponent = self.aside(|it| {
            if it.cursor.eat_transposition() {
                it.emit(".T");
                return Ok(());
            }
            it.emit("^(");
            // TeX would raise only the first character of `x^-1` and `x^10`, but nobody means that.
            if it.cursor.eat("-") {
                it.emit("-");
            }
            if it.cursor.is_at_number() {
                let digits = it.cursor.take(number_len(it.cursor.rest()));
                it.emit(digits);
            } else {
                it.argument()?;
            }
            it.emit(")");
            Ok(())
        });
        exponent.map(Some)
    }

    /// A macro's argument, without brackets around it: a group, or else one character or command.
    fn argument(&mut self) -> Result<()> {
        if self.cursor.eat("{") {
            return self.group("}");
        }
        if self.cursor.is_at_number() {
            let digit = self.cursor.advance();
            self.emit(digit);
            return Ok(());
        }
        self.nested(|it| if it.letter()? { Ok(()) } else { it.atom() })
    }

    /// What is between the last lexeme and `close`.
    fn group(&mut self, close: &str) -> Result<()> {
        let open = self.cursor.last;
        self.inside(&[close])?;
        self.cursor.close(open, close)
    }

    /// A sequence within brackets, where lines go on.
    fn inside(&mut self, ends: &[&str]) -> Result<()> {
        let outer = mem::replace(&mut self.cursor.skips_newlines, true);
        self.nested(|it| it.sequence(ends))?;
        self.cursor.pass_blanks();
        self.cursor.skips_newlines = outer;
        Ok(())
    }

    /// Anything but a number or a variable.
    fn atom(&mut self) -> Result<()> {
        let lexeme = self.cursor.advance();
        if let Some(&(_, close, function)) = BRACKETS.iter().find(|(open, ..)| *open == lexeme) {
            self.emit(&format!("{function}("));
            self.group(close)?;
            self.emit(")");
            if function == "norm" && self.cursor.eat("_") && !matches!(self.cursor.subscript()?.as_str(), "2" | "F") {
                return Err(self.cursor.error_at_last("only the Euclidean norm is read"));
            }
            return Ok(());
        }
        match lexeme {
            r"\pi" | "π" => self.emit("pi"),
            r"\infty" | "∞" => self.emit("inf"),
            r"\frac" | r"\dfrac" | r"\tfrac" | r"\cfrac" => self.fraction()?,
            r"\sqrt" => self.root()?,
            r"\begin" => self.environment()?,
            _ => self.word(lexeme)?,
        }
        Ok(())
    }

    fn fraction(&mut self) -> Result<()> {
        let at = self.cursor.last;
        if self.cursor.is_at_differentials() {
            return Err(self
                .cursor
                .error_at_last("a derivative is not read; give the formula, and ask for its derivative"));
        }
        for before in ["((", ")/("] {
            self.out.push(before, at);
            self.argument()?;
        }
        self.emit("))");
        Ok(())
    }

    fn root(&mut self) -> Result<()> {
        let at = self.cursor.last;
        let index = self.cursor.eat("[").then(|| self.aside(|it| it.group("]"))).transpose()?;
        let function = match index.as_ref().map(|index| index.text.trim()) {
            None | Some("2") => "sqrt(",
            Some("3") => "cbrt(",
            Some(_) => "pow(",
        };
        self.out.push(function, at);
        self.argument()?;
        if let Some(index) = index.filter(|_| function == "pow(") {
            self.out.push(", 1/(", at);
            self.out.append(index);
            self.emit(")");
        }
        self.emit(")");
        Ok(())
    }

    /// `\begin{..} .. \end{..}`, after its first lexeme.
    fn environment(&mut self) -> Result<()> {
        let (open, name) = (self.cursor.last, self.cursor.raw_group()?);
        let outer = mem::replace(&mut self.cursor.skips_newlines, true);
        match name {
            "cases" | "dcases" => self.cases(open)?,
            "pmatrix" | "bmatrix" => self.matrix(open)?,
            _ => return Err(self.cursor.error_at_last("this environment is not read here")),
        }
        self.cursor.close(open, r"\end")?;
        self.cursor.raw_group()?;
        self.cursor.skips_newlines = outer;
        self.emit(")");
        Ok(())
    }

    /// `a & b \\ c & d`. One column is a vector.
    fn matrix(&mut self, open: Span) -> Result<()> {
        self.out.push("stack([", open);
        while !matches!(self.cursor.peek(), r"\end" | "") {
            let mut is_row = false;
            let entries = self.aside(|it| {
                loop {
                    it.inside(&["&", r"\\", r"\end"])?;
                    if !it.cursor.eat("&") {
                        return Ok(());
                    }
                    it.emit(",");
                    is_row = true;
                }
            })?;
            self.emit(if is_row { "stack([" } else { "" });
            self.out.append(entries);
            self.emit(if is_row { "])," } else { "," });
            self.cursor.eat(r"\\");
        }
        self.emit("]");
        Ok(())
    }

    /// `value & condition \\ ..`
    fn cases(&mut self, open: Span) -> Result<()> {
        self.out.push("Piecewise(", open);
        while !matches!(self.cursor.peek(), r"\end" | "") {
            self.emit("[");
            self.inside(&["&", ",", r"\\", r"\end"])?;
            self.cursor.eat(",");
            self.cursor.close(open, "&")?;
            self.emit(",");
            if self.cursor.eat_text(&["otherwise", "else"]) {
                self.emit("true");
            } else {
                self.cursor.eat_text(&["if", "for", "when"]);
                self.inside(&[",", ".", r"\\", r"\end"])?;
            }
            self.emit("],");
            _ = (self.cursor.eat(",") || self.cursor.eat("."), self.cursor.eat(r"\\"));
        }
        Ok(())
    }
}
