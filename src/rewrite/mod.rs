//! Rewriting graphs, for speed or for reading. This is the only user of egg.
//!
//! After calls are inlined and idioms stabilised ([`prepare`]), a linear pass ([`share`]) merges equal nodes, folds constants and applies the exact identities. Then the nodes that
//! the math mode gives up to algebra go through an e-graph, one bounded [`region`] at a time.

mod algebra;
mod cost;
mod explain;
mod extract;
mod identities;
mod prepare;
mod region;
mod rules;
mod saturate;
mod share;
mod tensor_rules;
mod term;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use self::explain::Step;
use crate::error::{Result, list};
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
    /// How the graph became the result. Steps are recorded only if this starts as `Some`.
    pub steps: Option<Vec<Step>>,
}

impl Log {
    fn fire(&mut self, rule: &'static str) {
        *self.fired.entry(rule).or_default() += 1;
    }

    /// Runs a linear pass over `graph`, which an explanation shows as one step, named for all that fired in it.
    fn pass(&mut self, graph: &Graph, run: impl FnOnce(&mut Self) -> Result<Graph>) -> Result<Graph> {
        let earlier = self.steps.as_ref().map(|_| self.fired.clone());
        let result = run(self)?;
        if let (Some(steps), Some(earlier)) = (&mut self.steps, earlier) {
            let fired = self.fired.iter().filter(|&(rule, count)| earlier.get(rule) != Some(count));
            let rule = list(fired.map(|(rule, _)| rule));
            steps.extend((!rule.is_empty()).then(|| Step { rule, before: graph.clone(), after: result.clone() }));
        }
        Ok(result)
    }
}

/// An equivalent graph with the same inputs and outputs.
pub(crate) fn rewrite(graph: &Graph, goal: Goal, log: &mut Log) -> Result<Graph> {
    let shared = log.pass(graph, |log| share::share(&*prepare::prepare(graph, goal, log)?, goal, log))?;
    match region::rewrite_regions(&shared, goal, log)? {
        Some(rewritten) => log.pass(&rewritten, |log| Ok(share::share(&rewritten, goal, log)?.pruned(true))),
        None => Ok(shared.pruned(true)),
    }
}
