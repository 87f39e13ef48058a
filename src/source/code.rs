//! A function in the structure that C and Rust share: named variables, expression trees and counted loops.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::data::{Array, DType, Scalar, Type};
use crate::ir::Check;
use crate::kernel::{Need, Operation};
use crate::options::Math;

/// An identifier that is valid, and free, in C, C++ and Rust.
pub(super) type Name = Arc<str>;

pub(super) struct Code {
    pub name: Name,
    pub math: Math,
    /// The inputs, and then the outputs.
    pub parameters: Vec<Parameter>,
    pub constants: Vec<(Name, Arc<Array>)>,
    /// The widest dtypes come first, so that there is no padding between them.
    pub scratch: Vec<Slot>,
    pub failures: BTreeSet<Failure>,
    pub body: Vec<Statement>,
}

pub(super) struct Parameter {
    pub name: Name,
    pub ty: Type,
    pub role: Role,
    pub is_used: bool,
    /// Whether a loop or a computed index runs through it.
    pub is_traversed: bool,
}

pub(super) enum Role {
    Input,
    Output,
    Pattern(Pattern),
}

/// The rows or the columns of a sparse output, which are the same in every call.
#[derive(Clone)]
pub(super) struct Pattern {
    pub indices: Arc<Array>,
    /// "row" or "column".
    pub lines: &'static str,
    /// Its name as a constant.
    pub constant: Name,
}

/// An array in the scratch memory.
pub(super) struct Slot {
    pub name: Name,
    pub dtype: DType,
    pub len: usize,
}

/// Why a call can fail. The numbers are the statuses in C.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failure {
    IndexOutOfRange = 1,
    DivisionByZero = 2,
    TooManyTrips = 3,
    NoConvergence = 4,
}

pub(super) enum Statement {
    /// A name for a value.
    Let(Name, Expression),
    /// A variable, and its first value.
    Variable(Name, Expression),
    /// A short array, and the first value of all its elements.
    Array(Name, usize, Scalar),
    Assign(Element, Expression),
    For(Range, Vec<Statement>),
    /// Runs the statements of its test, and then its body for as long as the condition holds.
    While(Vec<Statement>, Expression, Vec<Statement>),
    If(Expression, [Vec<Statement>; 2]),
    /// Ends the call unless an integer meets the need.
    Require(Need, Expression),
    Comment(String),
    /// A gap between two steps.
    Blank,
}

/// `counter` goes from `start`, by `step`, while it is below all of the `ends`.
pub(super) struct Range {
    pub counter: Name,
    pub start: usize,
    pub ends: Vec<Index>,
    pub step: usize,
}

#[derive(Clone, PartialEq)]
pub(super) enum Expression {
    Literal(Scalar),
    /// As an `i64`.
    Index(Index),
    Element(Element),
    /// The dtype is that of the result.
    Apply(DType, Operation, Vec<Expression>),
}

#[derive(Clone, PartialEq)]
pub(super) struct Element {
    pub of: Holder,
    pub dtype: DType,
    /// In row-major order.
    pub index: Index,
}

#[derive(Clone, PartialEq)]
pub(super) enum Holder {
    Parameter(usize),
    Slot(usize),
    /// A constant, or a short array on the stack.
    Array(Name),
    Scalar(Name),
}

/// A sum that is never negative: a constant, multiples of loop counters, and perhaps one of an `i64`.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Index {
    pub constant: i64,
    pub terms: Vec<(Name, i64)>,
    pub computed: Option<(Box<Expression>, usize)>,
}

impl Code {
    /// The size of the scratch memory on any usual machine: a multiple of the widest alignment.
    pub fn scratch_bytes(&self) -> usize {
        let bytes: usize = self.scratch.iter().map(|slot| slot.len * slot.dtype.size()).sum();
        bytes.next_multiple_of(self.scratch.first().map_or(1, |widest| widest.dtype.size()))
    }
}

impl Failure {
    pub fn of(need: Need) -> Self {
        match need {
            Need::IndexBelow(_) => Self::IndexOutOfRange,
            Need::NonzeroDivisor => Self::DivisionByZero,
            Need::Passing(Check::TripsUpTo(_)) => Self::TooManyTrips,
            Need::Passing(Check::Converged) => Self::NoConvergence,
        }
    }

    /// Its name in C and in Rust, and what it means.
    pub fn words(self) -> [&'static str; 3] {
        match self {
            Self::IndexOutOfRange => ["INDEX_OUT_OF_RANGE", "IndexOutOfRange", "an index is out of range"],
            Self::DivisionByZero => ["DIVISION_BY_ZERO", "DivisionByZero", "an integer is divided by zero"],
            Self::TooManyTrips => ["TOO_MANY_TRIPS", "TooManyTrips", "a loop would go on past its bound"],
            Self::NoConvergence => ["NO_CONVERGENCE", "NoConvergence", "Newton's method did not converge to a root"],
        }
    }
}

impl Expression {
    pub fn dtype(&self) -> DType {
        match self {
            Self::Literal(value) => value.dtype(),
            Self::Index(_) => DType::I64,
            Self::Element(Element { dtype, .. }) | Self::Apply(dtype, ..) => *dtype,
        }
    }

    fn reads(&self, counter: &Name) -> bool {
        match self {
            Self::Literal(_) => false,
            Self::Index(index) | Self::Element(Element { index, .. }) => index.reads(counter),
            Self::Apply(_, _, operands) => operands.iter().any(|it| it.reads(counter)),
        }
    }

    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { Self::Apply(dtype, Operation::Cast, vec![self]) }
    }
}

impl Statement {
    /// Whether an index in it has this counter.
    pub fn reads(&self, counter: &Name) -> bool {
        let any = |statements: &[Self]| statements.iter().any(|it| it.reads(counter));
        match self {
            Self::Let(_, value) | Self::Variable(_, value) | Self::Require(_, value) => value.reads(counter),
            Self::Assign(target, value) => target.index.reads(counter) || value.reads(counter),
            Self::For(range, body) => range.ends.iter().any(|end| end.reads(counter)) || any(body),
            Self::While(test, _, body) | Self::If(_, [test, body]) => any(test) || any(body),
            Self::Array(..) | Self::Comment(_) | Self::Blank => false,
        }
    }
}

impl Element {
    pub fn is(&self, variable: &Name) -> bool {
        matches!(&self.of, Holder::Scalar(name) if name == variable)
    }

    pub fn scalar(name: &Name, dtype: DType) -> Self {
        Self { of: Holder::Scalar(name.clone()), dtype, index: Index::default() }
    }
}

impl From<Element> for Expression {
    fn from(element: Element) -> Self {
        Self::Element(element)
    }
}

impl Index {
    pub fn constant(constant: usize) -> Self {
        Self { constant: constant as i64, ..Self::default() }
    }

    pub fn counter(counter: &Name) -> Self {
        Self { terms: vec![(counter.clone(), 1)], ..Self::default() }
    }

    fn reads(&self, counter: &Name) -> bool {
        self.terms.iter().any(|(it, _)| it == counter) || self.computed.as_ref().is_some_and(|it| it.0.reads(counter))
    }

    pub fn as_constant(&self) -> Option<usize> {
        (self.terms.is_empty() && self.computed.is_none()).then_some(self.constant as usize)
    }
}
