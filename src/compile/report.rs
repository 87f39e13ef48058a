//! What rewriting did to a function.

use std::fmt;

use super::Function;
use crate::error::list;
use crate::ir::{Graph, Node};
use crate::rewrite::{self, Goal, Log};

/// A summary of one [`simplify`](Function::simplify) or [`optimize`](Function::optimize).
///
/// ```
/// use egrad::{DType, Function};
///
/// let simplified = Function::from_formula("x*x + x*x", DType::F64, &[])?.simplify()?;
/// let report = simplified.report().unwrap();
/// assert_eq!((report.ops_before(), report.ops_after(), report.was_cut_short()), (3, 2, false));
/// assert!(report.rules().any(|(rule, _)| rule == "collect"));
/// # Ok::<(), egrad::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Report {
    ops_before: usize,
    ops_after: usize,
    rules: Vec<(&'static str, usize)>,
    was_cut_short: bool,
    pub(crate) goal: Goal,
}

impl Report {
    pub(super) fn new(before: &Graph, after: &Graph, goal: Goal, log: &Log) -> Self {
        let rules = log.fired.iter().map(|(&rule, &count)| (rule, count)).collect();
        Self { ops_before: ops(before), ops_after: ops(after), rules, was_cut_short: log.cut_short, goal }
    }

    /// The ops that the outputs needed before, not counting inputs and constants. Those in the body of a loop or a
    /// branch count once.
    pub fn ops_before(&self) -> usize {
        self.ops_before
    }

    /// The ops that they need now.
    pub fn ops_after(&self) -> usize {
        self.ops_after
    }

    /// Each rule that fired, by name, and how often. A rule fires when it finds a new form, whether or not that form is
    /// chosen in the end. The rules may change between releases.
    pub fn rules(&self) -> impl Iterator<Item = (&str, usize)> {
        self.rules.iter().map(|&(rule, count)| (rule, count))
    }

    /// Whether a budget ended the search early. The result is then still right, but may be less simplified.
    pub fn was_cut_short(&self) -> bool {
        self.was_cut_short
    }
}

fn ops(graph: &Graph) -> usize {
    let live = graph.nodes.iter().zip(graph.use_counts()).filter(|(_, uses)| *uses > 0);
    let inner = |node: &Node| node.op.subgraphs().iter().map(|body| ops(&body.graph)).sum::<usize>();
    live.map(|(node, _)| usize::from(!node.args.is_empty()) + inner(node)).sum()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = list(self.rules().map(|(rule, count)| format!("{rule} {count}")));
        writeln!(f, "ops: {} before, {} after", self.ops_before, self.ops_after)?;
        writeln!(f, "rules fired: {}", if rules.is_empty() { "none" } else { &rules })?;
        write!(f, "search: {}", if self.was_cut_short { "cut short by a budget" } else { "within its budgets" })
    }
}

/// One step of [`Function::explain`]: a rule, and an expression before and after it.
///
/// The expression is the whole function, one of its outputs or, in a large graph, a part of one.
#[derive(Clone, Debug)]
pub struct Step {
    rule: String,
    before: Function,
    after: Function,
}

impl Step {
    pub(super) fn new(rewrite::Step { rule, before, after }: rewrite::Step) -> Self {
        Self { rule, before: Function::new(before), after: Function::new(after) }
    }

    /// The rule's name; or several, with commas, for the identities that are applied together in one pass.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// The expression that the rule was applied to.
    pub fn before(&self) -> &Function {
        &self.before
    }

    /// What the rule made of it.
    pub fn after(&self) -> &Function {
        &self.after
    }
}
