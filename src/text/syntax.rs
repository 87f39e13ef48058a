//! The syntax tree of an expression.

use std::f64::consts::{E, PI};

use super::libraries::{self, Definition};
use super::source::Span;
use crate::data::{DType, Scalar};
use crate::error::{Result, ensure, error};
use crate::ir::Op;
use crate::ir::resolve::Pick;

pub(super) struct Node<'t> {
    pub kind: Syntax<'t>,
    pub span: Span,
    /// Whether it is made of numbers alone, and so takes its dtype from its surroundings.
    pub is_weak: bool,
}

pub(super) enum Syntax<'t> {
    Literal(Literal<'t>),
    Name(Name),
    Prefix(Op, Box<Node<'t>>),
    /// Operators applied from left to right. It is flat, so that a long sum does not make a deep tree.
    Chain(Box<Node<'t>>, Vec<Link<'t>>),
    Call(&'t str, Span, Vec<Argument<'t>>),
    /// A call of another library's function, which a formula of ours defines.
    Defined(&'t str, &'static Definition, Vec<Node<'t>>),
    /// `x.T`
    Transposed(Box<Node<'t>>),
    List(Vec<Node<'t>>),
    /// `None` adds an axis, as in NumPy.
    Subscript(Box<Node<'t>>, Vec<Option<Pick>>),
}

/// An operator of a chain, and the operand on its right.
pub(super) struct Link<'t> {
    pub op: Op,
    pub at: Span,
    /// Whether it is written as an elementwise operator: `.*` or `\odot`.
    pub is_dotted: bool,
    pub operand: Node<'t>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Given(String),
    /// `%3` or `%w_3`, in graph text, without the sign.
    Numbered(String),
}

pub(super) struct Argument<'t> {
    pub keyword: Option<&'t str>,
    pub value: Node<'t>,
}

impl<'t> Node<'t> {
    pub fn new(kind: Syntax<'t>, span: Span) -> Self {
        let is_weak = match &kind {
            Syntax::Literal(literal) => !matches!(literal, Literal::Bool(_)),
            Syntax::Name(_) => false,
            Syntax::Prefix(_, operand) | Syntax::Subscript(operand, _) | Syntax::Transposed(operand) => operand.is_weak,
            Syntax::Chain(first, rest) => first.is_weak && rest.iter().all(|link| link.operand.is_weak),
            Syntax::Call(_, _, arguments) => arguments.iter().all(|argument| argument.value.is_weak),
            Syntax::List(items) | Syntax::Defined(_, _, items) => items.iter().all(|item| item.is_weak),
        };
        Self { kind, span, is_weak }
    }

    /// `left` and one more link, continuing `left` if it is a chain.
    pub fn infix(left: Self, link: Link<'t>) -> Self {
        let (span, is_weak) = (left.span.to(link.operand.span), left.is_weak && link.operand.is_weak);
        let kind = match left.kind {
            // A weak start has to stay in one piece, to take the dtype of what follows it.
            Syntax::Chain(first, mut rest) if left.is_weak == is_weak => {
                rest.push(link);
                Syntax::Chain(first, rest)
            }
            _ => Syntax::Chain(Box::new(left), vec![link]),
        };
        Self { kind, span, is_weak }
    }

    /// Whether numbers alone would make this a float in Python, as `2*127.5`.
    pub fn has_float_literal(&self) -> bool {
        match &self.kind {
            Syntax::Literal(literal) => literal.is_float(),
            Syntax::Prefix(_, operand) | Syntax::Subscript(operand, _) => operand.has_float_literal(),
            Syntax::Chain(first, rest) => {
                first.has_float_literal() || rest.iter().any(|link| link.operand.has_float_literal())
            }
            Syntax::List(items) => items.iter().any(Self::has_float_literal),
            Syntax::Name(_) | Syntax::Call(..) | Syntax::Defined(..) | Syntax::Transposed(_) => false,
        }
    }

    pub fn literal(&self) -> Option<Literal<'t>> {
        if let Syntax::Literal(literal) = self.kind { Some(literal) } else { None }
    }
}

/// A constant as written. Digits are kept as text until their dtype is known, so that they are rounded only once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Literal<'t> {
    Digits {
        is_negative: bool,
        text: &'t str,
    },
    /// An exponent in raised digits.
    Raised(i32),
    Real(f64),
    /// A NaN other than the plain one, by its bits.
    Nan(u64),
    Bool(bool),
}

impl Literal<'_> {
    pub const EULER: Self = Self::Real(E);

    /// The constant that this name always stands for.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "pi" => Self::Real(PI),
            "inf" | "Inf" | "Infinity" => Self::Real(f64::INFINITY),
            "nan" | "NaN" => Self::Real(f64::NAN),
            "true" | "True" => Self::Bool(true),
            "false" | "False" => Self::Bool(false),
            _ if name.contains('.') => Self::Real(libraries::constant(name)?),
            _ => Self::Nan(u64::from_str_radix(name.strip_prefix("nan_0x")?, 16).ok()?),
        })
    }

    /// Whether it is written as a float: `2.0`, and not `2`.
    pub fn is_float(self) -> bool {
        match self {
            Self::Digits { text, .. } => text.contains(['.', 'e', 'E']),
            Self::Real(_) | Self::Nan(_) => true,
            Self::Raised(_) | Self::Bool(_) => false,
        }
    }

    pub fn negated(self) -> Option<Self> {
        match self {
            Self::Digits { is_negative: false, text } => Some(Self::Digits { is_negative: true, text }),
            Self::Real(value) if value.is_nan() => Some(self),
            Self::Raised(value) if value > 0 => Some(Self::Raised(-value)),
            Self::Real(value) if value > 0.0 => Some(Self::Real(-value)),
            _ => None,
        }
    }

    /// The value in `dtype`; or as a `bool`, if it is one.
    pub fn value(self, dtype: DType) -> Result<Scalar> {
        match self {
            Self::Bool(value) => Ok(Scalar::Bool(value)),
            Self::Real(value) if value.is_nan() && dtype.is_float() => Ok(Scalar::nan(dtype)),
            Self::Real(value) => Scalar::F64(value).literal_as(dtype),
            Self::Raised(value) => Scalar::I32(value).literal_as(dtype),
            Self::Nan(bits) => {
                let value = if dtype == DType::F32 {
                    Scalar::F32(f32::from_bits(bits as u32))
                } else {
                    Scalar::F64(f64::from_bits(bits))
                };
                ensure!(
                    value.dtype() == dtype && value.bits() == bits && value.to::<f64>().is_nan(),
                    DType,
                    "this is not a NaN of {dtype}"
                );
                Ok(value)
            }
            Self::Digits { is_negative, text } => {
                let text = format!("{}{}", if is_negative { "-" } else { "" }, text.replace('−', "-"));
                let parsed = match dtype {
                    DType::F32 => text.parse().ok().map(Scalar::F32),
                    DType::F64 => text.parse().ok().map(Scalar::F64),
                    _ if self.is_float() => text.parse().ok().map(Scalar::F64),
                    _ => text.parse().ok().map(Scalar::I64),
                };
                let value = parsed.filter(|value| value.to::<f64>().is_finite());
                value.ok_or_else(|| error!(DType, "the literal {text} does not fit {dtype}"))?.literal_as(dtype)
            }
        }
    }
}
