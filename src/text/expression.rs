//! Expressions, by precedence climbing. What people read in two ways is refused, with the two spellings.

use super::lexer::Kind;
use super::parser::Parser;
use super::syntax::{Link, Literal, Node, Syntax};
use super::usage::Dialect;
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
            let (at, mut is_dotted) = (self.span(), false);
            if is_written {
                is_dotted = self.advance().is_dotted;
                // `||` is no token, since it may also close two absolute values.
                if op == Op::Binary(Binary::Or) && self.span().start == at.end {
                    self.eat("|");
                }
                self.skip_newlines();
            }
            let operand = self.above(match precedence {
                Precedence::Or => Precedence::And,
                Precedence::And => Precedence::Compare,
                Precedence::Compare => Precedence::Sum,
                Precedence::Sum => Precedence::Product,
                _ => Precedence::Prefix,
            })?;
            previous = Some(op.clone());
            left = Node::infix(left, Link { op, at, is_dotted, operand });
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

    pub fn starts_operand(&self) -> bool {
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
        let signs = (1..).take_while(|&back| matches!(self.behind(back), Some(Kind::Symbol("-" | "+")))).count();
        let outer = self.position.checked_sub(signs + 1);
        let base = self.subscripted()?;
        self.refuse_dotted_tower(outer)?;
        Ok(match self.exponent()? {
            Some(exponent) => raised(base, exponent),
            None => base,
        })
    }

    /// MATLAB groups powers to the left. `outer` is the position of the token before the base that was just read.
    fn refuse_dotted_tower(&self, outer: Option<usize>) -> Result<()> {
        let carets = outer.and_then(|outer| self.caret_at(outer)).zip(self.caret_at(self.position));
        if self.usage.dialect == Dialect::Matlab && carets.is_some_and(|(outer, inner)| outer || inner) {
            let message = "a power of a power is ambiguous here: write `(a.^b).^c` or `a.^(b.^c)`";
            return Err(self.source.error(self.span(), message));
        }
        Ok(())
    }

    pub fn exponent(&mut self) -> Result<Option<Link<'t>>> {
        let (op, at) = (Op::Binary(Binary::Pow), self.span());
        if let Some(is_dotted) = self.caret_at(self.position) {
            self.advance();
            return Ok(Some(Link { op, at, is_dotted, operand: self.nested(1, Self::prefixed)? }));
        }
        let Kind::Superscript(text) = self.peek() else { return Ok(None) };
        let value: i32 = text.parse().map_err(|_| self.expected("an exponent"))?;
        let operand = Node::new(self.consumed(Syntax::Literal(Literal::Raised(value))), at);
        Ok(Some(Link { op, at, is_dotted: false, operand }))
    }

    /// An operand with its subscripts.
    pub fn subscripted(&mut self) -> Result<Node<'t>> {
        let depth = self.depth;
        let mut node = self.operand()?;
        while let Kind::Symbol(symbol @ ("[" | ".T")) = *self.peek() {
            self.advance();
            self.deepen()?;
            let (start, operand) = (node.span, Box::new(node));
            let kind = match symbol {
                "[" => Syntax::Subscript(operand, self.separated("]", Self::pick)?),
                _ => Syntax::Transposed(operand),
            };
            node = Node::new(kind, start.to(self.last_span()));
        }
        self.depth = depth;
        Ok(node)
    }

    fn pick(&mut self) -> Result<Option<Pick>> {
        if matches!(self.peek(), Kind::Name("None" | "np.newaxis" | "numpy.newaxis" | "jnp.newaxis" | "tf.newaxis")) {
            return Ok(self.consumed(None));
        }
        let bound = |parser: &mut Self| match parser.peek() {
            Kind::Symbol(":" | "," | "]") => Ok(None),
            _ => parser.integer().map(Some),
        };
        let start = bound(self)?;
        if !self.eat(":") {
            return start.map(Pick::At).map(Some).ok_or_else(|| self.expected("an index"));
        }
        let stop = bound(self)?;
        let step = if self.eat(":") { bound(self)? } else { None };
        Ok(Some(Pick::Range { start, stop, step: step.unwrap_or(1) }))
    }

    fn operand(&mut self) -> Result<Node<'t>> {
        let start = self.span();
        let kind = match *self.peek() {
            Kind::Name(name) if let Some(literal) = self.usage.constant(name) => {
                self.consumed(Syntax::Literal(literal))
            }
            Kind::Name(name) if self.is_call(name) => return self.nested(1, |parser| parser.call(name)),
            Kind::Name(name) if name.contains('.') => self.member(name)?,
            Kind::Number(text) => self.consumed(Syntax::Literal(Literal::Digits { is_negative: false, text })),
            Kind::Symbol("(") if self.tuple_at == Some(self.position) => return self.tuple(),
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
}

/// `base` to a power. That of Euler's number is `exp`.
pub(super) fn raised<'t>(base: Node<'t>, exponent: Link<'t>) -> Node<'t> {
    let span = base.span.to(exponent.operand.span);
    if base.literal() == Some(Literal::EULER) {
        return Node::new(Syntax::Prefix(Op::Unary(Unary::Exp), Box::new(exponent.operand)), span);
    }
    Node::new(Syntax::Chain(Box::new(base), vec![exponent]), span)
}
