//! How one op is written, given its written operands.

mod latex;
mod linear;

use std::f64::consts::PI;

use rustc_hash::FxHashSet;

pub(super) use self::latex::Latex;
pub(super) use self::linear::Linear;
use super::expression::Precedence;
use crate::data::{DType, Scalar};
use crate::ir::{Graph, NodeId};

pub(super) trait Notation: Send + Sync {
    fn name(&self, name: &str, setting: &Setting) -> Piece;

    fn piece(&self, graph: &Graph, id: NodeId, operands: Vec<Piece>, setting: &Setting) -> Piece;

    /// Whether a stack of entries is set in rows and columns.
    fn has_matrices(&self) -> bool;

    /// The whole formula, from its lines and their written names.
    fn join(&self, lines: Vec<(Option<Piece>, Piece)>) -> String;

    /// Those of a formula's `names` that its `text` would not give back, and which therefore need quotes.
    fn misread(&self, text: &str, names: &FxHashSet<String>) -> FxHashSet<String>;
}

/// What holds for a whole formula.
pub(super) struct Setting {
    /// The dtype of numbers that do not say otherwise.
    pub float: DType,
    /// The names to write in the form that can only be a variable.
    pub quoted: FxHashSet<String>,
    /// Whether the lines are entries, which must read as Python too.
    pub is_entries: bool,
    /// Whether LaTeX has an entry's index as a subscript, which does not read back.
    pub has_subscripts: bool,
}

/// A written subexpression.
#[derive(Clone)]
pub(super) struct Piece {
    pub text: String,
    /// That of its outermost operator.
    precedence: Precedence,
    /// How many brackets deep it goes.
    pub nesting: usize,
    is_number: bool,
    /// For a vector in LaTeX, its entries side by side, as it stands in a matrix.
    row: Option<String>,
}

impl Default for Piece {
    fn default() -> Self {
        Self::atom(String::new())
    }
}

impl Piece {
    fn atom(text: String) -> Self {
        Self { text, precedence: Precedence::Atom, nesting: 0, is_number: false, row: None }
    }

    fn number(text: String, value: Scalar) -> Self {
        let is_negative = value.to::<f64>().is_sign_negative() && !value.to::<f64>().is_nan();
        let precedence = if is_negative { Precedence::Prefix } else { Precedence::Atom };
        Self {
            is_number: text.ends_with(|c: char| c.is_ascii_digit()) && !text.contains('e'),
            precedence,
            ..Self::atom(text)
        }
    }

    /// `text`, which contains `parts` in brackets of some kind.
    fn around(text: String, parts: &[Self]) -> Self {
        Self { nesting: 1 + parts.iter().map(|part| part.nesting).max().unwrap_or(0), ..Self::atom(text) }
    }

    pub fn indexed(self, index: &str) -> Self {
        Self::atom(format!("{}[{index}]", self.text))
    }

    /// Whether it is a name, an entry of one or a number, and so would gain nothing by a name.
    pub fn is_word(&self) -> bool {
        self.is_number || self.precedence == Precedence::Atom && !self.text.contains('(') && !self.text.starts_with('[')
    }

    fn starts_with_sign(&self) -> bool {
        self.text.starts_with(['-', '−'])
    }

    /// In `brackets`, unless it binds at least as tightly as `floor`.
    fn at_least(self, floor: Precedence, brackets: [&str; 2]) -> Self {
        if self.precedence >= floor { self } else { self.bracketed(brackets) }
    }

    /// The same for a right operand, which also must not bring a second sign.
    fn above(self, floor: Precedence, brackets: [&str; 2]) -> Self {
        if self.precedence > floor && !self.starts_with_sign() { self } else { self.bracketed(brackets) }
    }

    fn bracketed(self, [open, close]: [&str; 2]) -> Self {
        Self::around(format!("{open}{}{close}", self.text), &[self])
    }

    fn followed_by(mut self, operator: &str, right: &Self, precedence: Precedence) -> Self {
        self.text.push_str(operator);
        self.text.push_str(&right.text);
        Self { precedence, nesting: self.nesting.max(right.nesting), is_number: false, row: None, ..self }
    }
}

/// The sign of a value that is π, as its dtype rounds that.
fn sign_of_pi(value: Scalar) -> Option<&'static str> {
    let is = |wanted: f64| value.dtype().is_float() && value == Scalar::new(value.dtype(), wanted);
    if is(PI) { Some("") } else { is(-PI).then_some("-") }
}
