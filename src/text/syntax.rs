//! The syntax tree of an expression.

use std::f64::consts::PI;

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
    Chain(Box<Node<'t>>, Vec<(Op, Span, Node<'t>)>),
    Call(&'t str, Span, Vec<Argument<'t>>),
    List(Vec<Node<'t>>),
    Subscript(Box<Node<'t>>, Vec<Pick>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Given(String),
    /// `%3`, in graph text.
    Numbered(u32),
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
            Syntax::Prefix(_, operand) | Syntax::Subscript(operand, _) => operand.is_weak,
            Syntax::Chain(first, rest) => first.is_weak && rest.iter().all(|(_, _, operand)| operand.is_weak),
            Syntax::Call(_, _, arguments) => arguments.iter().all(|argument| argument.value.is_weak),
            Syntax::List(items) => items.iter().all(|item| item.is_weak),
        };
        Self { kind, span, is_weak }
    }

    /// `left op right`, continuing `left` if it is a chain.
    pub fn infix(left: Self, op: Op, at: Span, right: Self) -> Self {
        let (span, is_weak) = (left.span.to(right.span), left.is_weak && right.is_weak);
        let kind = match left.kind {
            // A weak start has to stay in one piece, to take the dtype of what follows it.
            Syntax::Chain(first, mut rest) if left.is_weak == is_weak => {
                rest.push((op, at, right));
                Syntax::Chain(first, rest)
            }
            _ => Syntax::Chain(Box::new(left), vec![(op, at, right)]),
        };
        Self { kind, span, is_weak }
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
    Real(f64),
    /// A NaN other than the plain one, by its bits.
    Nan(u64),
    Bool(bool),
}

impl Literal<'_> {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "pi" => Self::Real(PI),
            "inf" | "Inf" | "Infinity" => Self::Real(f64::INFINITY),
            "nan" | "NaN" => Self::Real(f64::NAN),
            "true" | "True" => Self::Bool(true),
            "false" | "False" => Self::Bool(false),
            _ => Self::Nan(u64::from_str_radix(name.strip_prefix("nan_0x")?, 16).ok()?),
        })
    }

    pub fn negated(self) -> Option<Self> {
        match self {
            Self::Digits { is_negative: false, text } => Some(Self::Digits { is_negative: true, text }),
            Self::Real(value) if value.is_nan() => Some(self),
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
                    _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Scalar::F64),
                    _ => text.parse().ok().map(Scalar::I64),
                };
                let value =
                    parsed.filter(|value| value.to::<f64>().is_finite()).and_then(|value| value.literal_as(dtype).ok());
                value.ok_or_else(|| error!(DType, "the literal {text} does not fit {dtype}"))
            }
        }
    }
}
