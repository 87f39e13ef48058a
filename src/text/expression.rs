//! Expressions, by precedence climbing. What people read in two ways is refused, with the two spellings.

use super::lexer::Kind;
use super::parser::Parser;
use super::source::Span;
use super::syntax::{Argument, Literal, Node, Syntax};
use super::vocabulary;
use crate::error::Result;
use crate::ir::resolve::Pick;
use crate::ir::{Binary, Compare, Op, Unary};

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
        let back = |distance| self.behind(distance);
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

    /// Whether the name that is next is applied to something. A function's name can also be a variable: `x - mean`.
    fn is_call(&self, name: &str) -> bool {
        let is_function = vocabulary::is_function(name);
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
        if keyword.is_some() {
            self.advance();
            self.expect("=")?;
        }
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
