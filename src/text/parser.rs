//! Tokens to expressions, by precedence climbing. What people read in two ways is refused, with the two spellings.

use rustc_hash::FxHashSet;

use super::calls;
use super::lexer::{self, Kind, Token};
use super::source::{Source, Span};
use super::syntax::{Argument, Literal, Name, Node, Syntax};
use crate::error::{Error, Result};
use crate::ir::resolve::Pick;
use crate::ir::{Binary, Compare, Op, Unary};

/// Bounds the recursion, so that it fits a 2 MiB stack in an unoptimised build: at least 80 brackets within each other.
/// Printed formulas stay well below it.
const MAX_DEPTH: usize = 360;

/// How tightly operators bind, loosest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    Or,
    And,
    Compare,
    Sum,
    Product,
    Prefix,
    Power,
    Atom,
}

pub(super) struct Parser<'t> {
    pub source: Source<'t>,
    tokens: Vec<Token<'t>>,
    position: usize,
    depth: usize,
    /// The names that occur without a `(` after them, so that `x(x + 1)` is a product and `f(x)` an unknown function.
    variables: FxHashSet<&'t str>,
    /// Whether the next `|` closes an absolute value.
    is_in_bars: bool,
}

fn infix(symbol: &str) -> Option<(Op, Precedence)> {
    let (binary, compare) =
        (|op, precedence| (Op::Binary(op), precedence), |op| (Op::Compare(op), Precedence::Compare));
    Some(match symbol {
        "|" => binary(Binary::Or, Precedence::Or),
        "&" => binary(Binary::And, Precedence::And),
        "==" => compare(Compare::Equal),
        "!=" => compare(Compare::NotEqual),
        "<" => compare(Compare::Less),
        "<=" => compare(Compare::LessEqual),
        ">" => compare(Compare::Greater),
        ">=" => compare(Compare::GreaterEqual),
        "+" => binary(Binary::Add, Precedence::Sum),
        "-" => binary(Binary::Sub, Precedence::Sum),
        "*" => binary(Binary::Mul, Precedence::Product),
        "/" => binary(Binary::Div, Precedence::Product),
        "%" => binary(Binary::Rem, Precedence::Product),
        "@" => (Op::Matmul, Precedence::Product),
        _ => return None,
    })
}

impl<'t> Parser<'t> {
    pub fn new(source: Source<'t>) -> Result<Self> {
        let tokens = lexer::tokens(source)?;
        let variable = |pair: &[Token<'t>]| match pair[0].kind {
            Kind::Name(name) if pair[1].kind != Kind::Symbol("(") && !calls::is_function(name) => Some(name),
            _ => None,
        };
        let variables = tokens.windows(2).filter_map(variable).collect();
        Ok(Self { source, tokens, position: 0, depth: 0, variables, is_in_bars: false })
    }

    pub fn peek(&self) -> &Kind<'t> {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> &Kind<'t> {
        &self.tokens[(self.position + distance).min(self.tokens.len() - 1)].kind
    }

    /// Whether a name occurs anywhere in the text.
    pub fn mentions(&self, name: &str) -> bool {
        self.tokens.iter().any(|token| match &token.kind {
            Kind::Name(other) => *other == name,
            Kind::Quoted(other) => other == name,
            _ => false,
        })
    }

    /// The span of the next token.
    pub fn span(&self) -> Span {
        self.tokens[self.position].span
    }

    fn last_span(&self) -> Span {
        self.tokens[self.position.saturating_sub(1)].span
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
            (Kind::Symbol("%"), Kind::Number(number)) => (Name::Numbered(number.parse().ok()?), 2),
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

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.source.error(self.span(), "this nests too deeply; give some of its parts names"));
        }
        Ok(())
    }

    pub fn expression(&mut self) -> Result<Node<'t>> {
        self.nested(1, |parser| parser.above(Precedence::Or))
    }

    /// An expression whose operators bind at least as tightly as `floor`.
    fn above(&mut self, floor: Precedence) -> Result<Node<'t>> {
        let depth = self.depth;
        self.deepen()?;
        let mut left = self.prefixed()?;
        let mut previous = None;
        while let Some((op, precedence, is_written)) =
            self.next_operator().filter(|&(_, precedence, _)| precedence >= floor)
        {
            self.refuse_ambiguity(&left, previous.as_ref(), &op, is_written)?;
            let at = self.span();
            if is_written {
                self.advance();
                // `||` is no token, since it may also close two absolute values.
                if op == Op::Binary(Binary::Or) && self.span().start == at.end {
                    self.eat("|");
                }
                self.skip_newlines();
            }
            let right = self.above(match precedence {
                Precedence::Or => Precedence::And,
                Precedence::And => Precedence::Compare,
                Precedence::Compare => Precedence::Sum,
                Precedence::Sum => Precedence::Product,
                _ => Precedence::Prefix,
            })?;
            (left, previous) = (Node::infix(left, op.clone(), at, right), Some(op));
        }
        self.depth = depth;
        Ok(left)
    }

    /// The next operator, and whether it is written or only implied by a factor that follows.
    fn next_operator(&self) -> Option<(Op, Precedence, bool)> {
        match self.peek() {
            Kind::Symbol("|") if self.is_in_bars => None,
            Kind::Symbol(symbol) if let Some((op, precedence)) = infix(symbol) => Some((op, precedence, true)),
            _ => self.starts_operand().then_some((Op::Binary(Binary::Mul), Precedence::Product, false)),
        }
    }

    fn starts_operand(&self) -> bool {
        matches!(self.peek(), Kind::Number(_) | Kind::Name(_) | Kind::Quoted(_) | Kind::Symbol("(" | "√"))
    }

    fn refuse_ambiguity(&self, left: &Node<'t>, previous: Option<&Op>, op: &Op, is_written: bool) -> Result<()> {
        let message = match (previous, op) {
            (Some(Op::Compare(_)), Op::Compare(_)) => "comparisons do not chain: write `(a < b) & (b < c)`",
            _ if is_written => return Ok(()),
            _ if matches!(self.peek(), Kind::Number(_)) => "an operator is missing before this number",
            (Some(Op::Binary(Binary::Div | Binary::Rem)), _) => {
                "a factor right after a division is ambiguous: write `1/(2*x)` or `(1/2)*x`"
            }
            _ if self.ends_in_power_of_constant(left) => {
                "a factor right after this exponent is ambiguous: write `e^(2*x)` or `(e^2)*x`"
            }
            _ => return Ok(()),
        };
        Err(self.source.error(self.span(), message))
    }

    /// `x^2y` is plainly a product, but `e^2x` and `2^3x` are often meant as one power.
    fn ends_in_power_of_constant(&self, left: &Node<'t>) -> bool {
        let back = |distance: usize| self.position.checked_sub(distance).map(|position| &self.tokens[position].kind);
        let caret = if back(2) == Some(&Kind::Symbol("-")) { 3 } else { 2 };
        left.span.end == self.span().start
            && matches!(back(1), Some(Kind::Number(_)))
            && back(caret) == Some(&Kind::Symbol("^"))
            && matches!(back(caret + 1), Some(Kind::Number(_) | Kind::Name("e")))
    }

    fn prefixed(&mut self) -> Result<Node<'t>> {
        let start = self.span();
        let op = match self.peek() {
            Kind::Symbol("-") => Unary::Neg,
            Kind::Symbol("!") => Unary::Not,
            Kind::Symbol("+") => Unary::Identity,
            _ => return self.power(),
        };
        self.advance();
        let operand = self.nested(1, Self::prefixed)?;
        let span = start.to(operand.span);
        Ok(match (op, operand.literal().and_then(Literal::negated)) {
            (Unary::Identity, _) => operand,
            (Unary::Neg, Some(negative)) => Node::new(Syntax::Literal(negative), span),
            _ => Node::new(Syntax::Prefix(Op::Unary(op), Box::new(operand)), span),
        })
    }

    fn power(&mut self) -> Result<Node<'t>> {
        let base = self.subscripted()?;
        let at = self.span();
        Ok(match self.exponent()? {
            Some(exponent) => raised(base, at, exponent),
            None => base,
        })
    }

    fn exponent(&mut self) -> Result<Option<Node<'t>>> {
        if self.eat("^") {
            return self.nested(1, Self::prefixed).map(Some);
        }
        let Kind::Superscript(text) = self.peek() else { return Ok(None) };
        let value: i32 = text.parse().map_err(|_| self.expected("an exponent"))?;
        Ok(Some(Node::new(Syntax::Literal(Literal::Real(value.into())), self.advance().span)))
    }

    /// An operand with its subscripts.
    pub fn subscripted(&mut self) -> Result<Node<'t>> {
        let depth = self.depth;
        let mut node = self.operand()?;
        while self.eat("[") {
            self.deepen()?;
            let picks = self.separated("]", Self::pick)?;
            let span = node.span.to(self.last_span());
            node = Node::new(Syntax::Subscript(Box::new(node), picks), span);
        }
        self.depth = depth;
        Ok(node)
    }

    fn pick(&mut self) -> Result<Pick> {
        let bound = |parser: &mut Self| match parser.peek() {
            Kind::Symbol(":" | "," | "]") => Ok(None),
            _ => parser.integer().map(Some),
        };
        let start = bound(self)?;
        if !self.eat(":") {
            return start.map(Pick::At).ok_or_else(|| self.expected("an index"));
        }
        let stop = bound(self)?;
        let step = if self.eat(":") { bound(self)? } else { None };
        Ok(Pick::Range { start, stop, step: step.unwrap_or(1) })
    }

    fn operand(&mut self) -> Result<Node<'t>> {
        let start = self.span();
        let kind = match *self.peek() {
            Kind::Name(name) if Literal::named(name).is_none() && self.is_call(name) => {
                return self.nested(1, |parser| parser.call(name));
            }
            Kind::Name(name) if let Some(literal) = Literal::named(name) => self.consumed(Syntax::Literal(literal)),
            Kind::Number(text) => self.consumed(Syntax::Literal(Literal::Digits { is_negative: false, text })),
            Kind::Symbol("(") => {
                let inner = self.enclosed(")")?;
                return Ok(Node { span: start.to(self.last_span()), ..inner });
            }
            Kind::Symbol("|") => Syntax::Prefix(Op::Unary(Unary::Abs), Box::new(self.enclosed("|")?)),
            Kind::Symbol("√") => {
                self.advance();
                Syntax::Prefix(Op::Unary(Unary::Sqrt), Box::new(self.bare_argument("√")?))
            }
            Kind::Symbol("[") => {
                self.advance();
                Syntax::List(self.separated("]", Self::expression)?)
            }
            _ => Syntax::Name(self.name().ok_or_else(|| self.expected("a number, a name or `(`"))?.0),
        };
        Ok(Node::new(kind, start.to(self.last_span())))
    }

    fn consumed<T>(&mut self, value: T) -> T {
        self.advance();
        value
    }

    /// The expression between the next token and `close`.
    fn enclosed(&mut self, close: &'static str) -> Result<Node<'t>> {
        let open = self.advance().span;
        let was_in_bars = std::mem::replace(&mut self.is_in_bars, close == "|");
        let inner = self.expression()?;
        self.is_in_bars = was_in_bars;
        match self.peek() {
            Kind::End => return Err(self.source.error(open, "this bracket is never closed")),
            Kind::Symbol(",") => self.end_of_line()?,
            _ => self.expect(close)?,
        }
        Ok(inner)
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

    /// Whether the name that is next is applied to something. A function's name can also be a variable: `x - mean`.
    fn is_call(&self, name: &str) -> bool {
        let is_function = calls::is_function(name);
        match (self.ahead(1), self.ahead(2), self.ahead(3)) {
            (Kind::Symbol("("), ..) => !self.variables.contains(name),
            (Kind::Number(_) | Kind::Name(_) | Kind::Quoted(_), ..) => is_function,
            (Kind::Superscript(_), next, _) | (Kind::Symbol("^"), Kind::Number(_), next) => {
                is_function && matches!(next, Kind::Symbol("(") | Kind::Name(_))
            }
            (Kind::Symbol("^"), Kind::Symbol("-"), Kind::Number(_)) => {
                is_function && *self.ahead(4) == Kind::Symbol("(")
            }
            _ => false,
        }
    }

    /// `f(x, y)`; also `sin x` and `sin^2(x)`.
    fn call(&mut self, name: &'t str) -> Result<Node<'t>> {
        let start = self.advance().span;
        let (at, exponent) = (self.span(), self.exponent()?);
        if let Some(exponent) =
            exponent.as_ref().filter(|exponent| exponent.literal().and_then(Literal::negated).is_none())
        {
            let message = format!("this is ambiguous: write `1/{name}(x)`, or the inverse function by its name");
            return Err(self.source.error(exponent.span, message));
        }
        let arguments = match self.eat("(") {
            true => self.separated(")", Self::argument)?,
            false => vec![Argument { keyword: None, value: self.bare_argument(name)? }],
        };
        let call = Node::new(Syntax::Call(name, start, arguments), start.to(self.last_span()));
        Ok(match exponent {
            Some(exponent) => raised(call, at, exponent),
            None => call,
        })
    }

    fn argument(&mut self) -> Result<Argument<'t>> {
        let keyword = match (self.peek(), self.ahead(1)) {
            (&Kind::Name(keyword), Kind::Symbol("=")) => Some(keyword),
            _ => None,
        };
        self.position += if keyword.is_some() { 2 } else { 0 };
        Ok(Argument { keyword, value: self.expression()? })
    }

    /// An argument without parentheses, which is accepted only where its end is beyond doubt.
    fn bare_argument(&mut self, function: &str) -> Result<Node<'t>> {
        let is_enclosed = *self.peek() == Kind::Symbol("(");
        let argument = self.nested(1, Self::subscripted)?;
        let continues = match self.peek() {
            Kind::Symbol("^") | Kind::Superscript(_) => true,
            Kind::Symbol("*" | "/" | "%" | "@") => function != "√",
            _ => self.starts_operand(),
        };
        if continues && !is_enclosed {
            let message = format!("it is ambiguous where the argument of `{function}` ends: put it in parentheses");
            return Err(self.source.error(self.span(), message));
        }
        Ok(argument)
    }
}

fn raised<'t>(base: Node<'t>, at: Span, exponent: Node<'t>) -> Node<'t> {
    let span = Span { start: base.span.start, end: base.span.end.max(exponent.span.end) };
    Node::new(Syntax::Chain(Box::new(base), vec![(Op::Binary(Binary::Pow), at, exponent)]), span)
}
