//! Formulas and graph text, in both directions. The two share their tokens, their syntax for a call, and the table of
//! ops by name; `docs/formats.md` describes both.

mod application;
mod attributes;
mod calls;
mod control;
mod dot;
mod expression;
mod formula_printer;
mod formula_reader;
mod graph_printer;
mod graph_reader;
mod latex;
mod layout;
mod lexer;
mod libraries;
mod lower;
mod notation;
mod operators;
mod parser;
mod recipes;
mod size;
mod source;
mod syntax;
mod usage;
mod vocabulary;
mod windows;

use std::fmt;
use std::str::FromStr;

pub use self::formula_printer::Formula;
pub(crate) use self::latex::{ACCENTS, GREEK};
#[cfg(feature = "tensorflow")]
pub(crate) use self::source::{Source, Span};
use crate::compile::{Function, Port};
use crate::data::DType;
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::ir::{Names, Operations, Roles, Stems};
use crate::rewrite::{self, Goal};

/// The version of graph text that is written. Every earlier one is read.
const FORMAT_VERSION: u32 = 2;

impl Function {
    /// Reads a formula as people type it: `3x^3 - 2x^2 + x`, or several lines of `name = formula`; or as they paste it
    /// from Python, MATLAB, SymPy, Mathematica or LaTeX.
    ///
    /// The names that it does not define are its inputs, in order of appearance. Those among `inputs` have the type
    /// given there, and the others are scalars of `dtype`; of two with one name, the first counts. Its outputs are the definitions that nothing reads.
    ///
    /// ```
    /// use egrad::{DType, Function, Port};
    ///
    /// let f = Function::from_formula("sum((x - m)^2)", DType::F64, &[Port::new("x", DType::F64, [3])])?;
    /// assert_eq!(f.derivative("x")?.simplify()?.formula().to_string(), "dy_dx = 2*(x - m)");
    /// # Ok::<(), egrad::Error>(())
    /// ```
    pub fn from_formula(text: &str, dtype: DType, inputs: &[Port]) -> Result<Self> {
        formula_reader::read(text, dtype, inputs).map(Self::new)
    }

    /// Reads graph text if `text` starts as that does, and otherwise a formula, as [`from_formula`](Self::from_formula).
    pub fn from_text(text: &str, dtype: DType, inputs: &[Port]) -> Result<Self> {
        if graph_reader::has_header(text) { text.parse() } else { Self::from_formula(text, dtype, inputs) }
    }

    /// The function as a formula, to print. It is usually worth [simplifying](Self::simplify) first.
    pub fn formula(&self) -> Formula {
        Formula::new(self.graph.clone())
    }

    /// The function as one scalar formula a line: first the temporaries, and then each entry of each result that is not
    /// zero. In LaTeX, a result is a matrix. Fails for a function with a loop or a branch, or with over a million entries.
    ///
    /// ```
    /// use egrad::{DType, Function, Port};
    ///
    /// let f = Function::from_formula("stack([x[0]*x[1], sin(x[0])])", DType::F64, &[Port::new("x", DType::F64, [2])])?;
    /// let lines = f.with_jacobians(["x"])?.simplify()?.entries()?.to_string();
    /// assert_eq!(lines.lines().last(), Some("jacobian_y_x[1, 0] = cos(x[0])"));
    /// # Ok::<(), egrad::Error>(())
    /// ```
    pub fn entries(&self) -> Result<Formula> {
        let goal = self.report().map(|report| report.goal);
        Ok(Formula::of_entries(rewrite::in_entries(&self.graph, goal)?, matches!(goal, Some(Goal::Speed(_)))))
    }

    /// The function in Graphviz's DOT language, with its scopes as nested clusters. In a scope of more than 30 ops, those
    /// that make up one named tensor are one box.
    pub fn to_dot(&self) -> String {
        dot::dot(
            Operations { graph: &self.graph, names: &Names::of(&self.graph), roles: &Roles::default() },
            &self.graph.groups(),
        )
    }
}

impl Graph {
    /// The graph in Graphviz's DOT language, with its scopes as nested clusters.
    pub fn to_dot(&self) -> String {
        self.view(|operations| dot::dot(operations, &Stems::default()))
    }
}

/// Prints graph text.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        graph_printer::write(f, &self.graph)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Reads graph text.
impl FromStr for Function {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        graph_reader::read(text).map(Self::new)
    }
}

impl crate::Array {
    /// Reads a number or nested lists of them, such as `[[1, 2], [nan, -inf]]`, as [`values`](Self::values) prints.
    /// `true` and `false` make an array of `bool`, whatever `dtype` is.
    pub fn from_text(text: &str, dtype: DType) -> Result<Self> {
        let source = source::Source::new(text);
        let mut parser = parser::Parser::new(source)?;
        parser.skip_newlines();
        let node = parser.expression()?;
        parser.end_of_line()?;
        parser.end_of_text()?;
        lower::array(source, &node, dtype)
    }
}
