//! The syntax of calls: `f(x, axis=0)`, `sin x`, `sin^2(x)`, `np.exp(x)` and `Sin[x]`.

use super::expression::raised;
use super::lexer::Kind;
use super::libraries::{self, Library, Meaning};
use super::parser::Parser;
use super::source::Span;
use super::syntax::{Argument, Link, Literal, Name, Node, Syntax};
use super::usage::Dialect;
use super::{calls, vocabulary};
use crate::data::DType;
use crate::error::Result;
use crate::ir::{Op, Reduction};

impl<'t> Parser<'t> {
    /// Whether the name that is next is applied to something. A function's name can also be a variable: `x - mean`.
    pub fn is_call(&self, name: &str) -> bool {
        let is_reserved = || vocabulary::is_reserved(name);
        match (self.ahead(1), self.ahead(2), self.ahead(3)) {
            (Kind::Symbol("("), ..) => !self.usage.is_variable(name),
            (Kind::Symbol("["), first, _) => {
                // A name is no index, so `BesselJ[n, x]` is a function, though one that egrad lacks.
                let is_word = name.len() > 2 && name.starts_with(char::is_uppercase) && !self.usage.has_value(name);
                self.usage.is_bracket_function(name) || is_word && matches!(first, Kind::Name(_))
            }
            (Kind::Number(_) | Kind::Name(_) | Kind::Quoted(_), ..) => is_reserved(),
            (Kind::Superscript(_), next, _) | (Kind::Symbol("^"), Kind::Number(_), next) => match next {
                Kind::Symbol("(") => is_reserved() || !self.usage.is_variable(name) && !self.usage.has_value(name),
                Kind::Name(_) => is_reserved(),
                _ => false,
            },
            (Kind::Symbol("^"), Kind::Symbol("-"), Kind::Number(_)) => {
                *self.ahead(4) == Kind::Symbol("(") && is_reserved()
            }
            _ => false,
        }
    }

    pub fn call(&mut self, name: &'t str) -> Result<Node<'t>> {
        let start = self.advance().span;
        let exponent = self.exponent()?;
        if let Some(Link { operand, .. }) = &exponent
            && operand.literal().and_then(Literal::negated).is_none()
        {
            let message = format!("this is ambiguous: write `1/{name}(x)`, or the inverse function by its name");
            return Err(self.source.error(operand.span, message));
        }
        let is_bracketed = *self.peek() == Kind::Symbol("[");
        let is_ours = calls::signature(vocabulary::unaliased(name)).is_some();
        let is_foreign = is_bracketed || name.contains('.') || !is_ours && libraries::is_common_function(name);
        let arguments = match self.eat("(") || self.eat("[") {
            true => self.separated(if is_bracketed { "]" } else { ")" }, |parser| parser.argument(is_foreign))?,
            false => vec![Argument { keyword: None, value: self.bare_argument(name)? }],
        };
        let kind = match is_foreign {
            true => self.foreign_call(name, is_bracketed, start, arguments)?,
            false => self.own_call(name, start, arguments)?,
        };
        let call = Node::new(kind, start.to(self.last_span()));
        Ok(match exponent {
            Some(exponent) => raised(call, exponent),
            None => call,
        })
    }

    fn own_call(&mut self, name: &'t str, at: Span, arguments: Vec<Argument<'t>>) -> Result<Syntax<'t>> {
        let positional = |position: usize| arguments.get(position).filter(|argument| argument.keyword.is_none());
        if let "max" | "min" = name {
            // A third argument that is not `keepdims` makes this Python's own function.
            if positional(2).is_some_and(|third| !matches!(third.value.literal(), Some(Literal::Bool(_)))) {
                return self.foreign_call(if name == "max" { "Max" } else { "Min" }, false, at, arguments);
            }
        } else if let Some(axis) = positional(1)
            && self.usage.dialect == Dialect::Matlab
            && (Reduction::from_name(name).is_some() || name.starts_with("cum"))
        {
            return Err(self
                .source
                .error(axis.value.span, "MATLAB counts axes from 1: write `axis=`, which counts from 0"));
        }
        Ok(Syntax::Call(name, at, arguments))
    }

    /// A call of another library's function, in terms of ours.
    fn foreign_call(
        &mut self,
        name: &'t str,
        is_bracketed: bool,
        at: Span,
        arguments: Vec<Argument<'t>>,
    ) -> Result<Syntax<'t>> {
        let source = self.source;
        let (library, function) =
            if is_bracketed { Some((Library::Mathematica, name)) } else { libraries::split(name) }
                .ok_or_else(|| source.point(libraries::unknown_member(name), at))?;
        let (meaning, arguments) =
            libraries::bind(library, function, name, at, arguments).map_err(|error| source.point(error, at))?;
        let values = |arguments: Vec<Argument<'t>>| arguments.into_iter().map(|argument| argument.value);
        Ok(match meaning {
            Meaning::Function(ours) => Syntax::Call(ours, at, arguments),
            Meaning::Formula(definition) => Syntax::Defined(name, definition, values(arguments).collect()),
            Meaning::Fold(op) => {
                let link = |operand| Link { op: Op::Binary(op), at, is_dotted: true, operand };
                let folded = values(arguments).reduce(|left, operand| Node::infix(left, link(operand)));
                folded.ok_or_else(|| source.error(at, format!("`{name}` needs arguments")))?.kind
            }
            Meaning::Piecewise => self.piecewise(values(arguments).collect(), at)?,
        })
    }

    /// SymPy's `Piecewise((value, condition), ..)`, which is NaN where no condition holds.
    fn piecewise(&mut self, pieces: Vec<Node<'t>>, at: Span) -> Result<Syntax<'t>> {
        let (depth, mut otherwise) = (self.depth, Node::new(Syntax::Literal(Literal::Real(f64::NAN)), at));
        for Node { kind, span, .. } in pieces.into_iter().rev() {
            self.deepen()?;
            self.deepen()?;
            let items = if let Syntax::List(items) = kind { items } else { Vec::new() };
            let [value, condition] =
                <[_; 2]>::try_from(items).map_err(|_| self.source.error(span, "expected `(value, condition)`"))?;
            otherwise = if condition.literal() == Some(Literal::Bool(true)) {
                value
            } else {
                let arguments = [condition, value, otherwise].map(|value| Argument { keyword: None, value });
                Node::new(Syntax::Call("where", at, arguments.into()), span)
            };
        }
        self.depth = depth;
        Ok(otherwise.kind)
    }

    /// A name within a library that is neither a constant nor called. It can only be a dtype.
    pub fn member(&mut self, name: &str) -> Result<Syntax<'t>> {
        let at = self.advance().span;
        match libraries::split(name).filter(|(_, member)| member.parse::<DType>().is_ok()) {
            Some((_, dtype)) => Ok(Syntax::Name(Name::Given(dtype.to_owned()))),
            None => Err(self.source.error(at, format!("`{name}` is not a constant that egrad knows"))),
        }
    }

    fn argument(&mut self, may_be_tuple: bool) -> Result<Argument<'t>> {
        let keyword = match (self.peek(), self.ahead(1)) {
            (&Kind::Name(keyword), Kind::Symbol("=")) => Some(vocabulary::keyword(keyword)),
            _ => None,
        };
        if keyword.is_some() {
            self.advance();
            self.expect("=")?;
        }
        self.tuple_at = may_be_tuple.then_some(self.position);
        Ok(Argument { keyword, value: self.expression()? })
    }

    /// A tuple, as a list; or an expression in parentheses.
    pub fn tuple(&mut self) -> Result<Node<'t>> {
        let start = self.advance().span;
        let mut items = self.separated(")", Self::expression)?;
        let span = start.to(self.last_span());
        if items.len() == 1 && self.behind(2) != Some(&Kind::Symbol(",")) {
            return Ok(Node { span, ..items.remove(0) });
        }
        Ok(Node::new(Syntax::List(items), span))
    }

    /// An argument without parentheses, which is accepted only where its end is beyond doubt.
    pub fn bare_argument(&mut self, function: &str) -> Result<Node<'t>> {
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
