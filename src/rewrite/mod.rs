//! Rewriting graphs, for speed or for reading. This is the only user of egg.
//!
//! After calls are inlined and idioms stabilised ([`prepare`]), a linear pass ([`share`]) merges equal nodes, folds constants and applies the exact identities. Then the nodes that
//! the math mode gives up to algebra go through an e-graph, one bounded [`region`] at a time.

mod algebra;
mod cost;
mod extract;
mod identities;
mod prepare;
mod region;
mod rules;
mod saturate;
mod share;
mod tensor_rules;
mod term;

use std::collections::BTreeMap;

use crate::error::Result;
use crate::ir::Graph;
use crate::options::Math;

/// What a rewritten graph is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// The shortest formula, by algebra on all ops.
    Reading,
    /// The least work, within what the math mode allows.
    Speed(Math),
}

/// What happened in one rewrite of a graph.
#[derive(Clone, Debug, Default)]
pub(crate) struct Log {
    /// How often each rule found something new.
    pub fired: BTreeMap<&'static str, usize>,
    /// Whether a budget ended the search early.
    pub cut_short: bool,
}

impl Log {
    fn fire(&mut self, rule: &'static str) {
        *self.fired.entry(rule).or_default() += 1;
    }
}

/// An equivalent graph with the same inputs and outputs.
pub(crate) fn rewrite(graph: &Graph, goal: Goal, log: &mut Log) -> Result<Graph> {
    let shared = share::share(&*prepare::prepare(graph, goal, log)?, goal, log)?;
    match region::rewrite_regions(&shared, goal, log)? {
        Some(rewritten) => share::share(&rewritten, goal, log)?.pruned(),
        None => shared.pruned(),
    }
}
