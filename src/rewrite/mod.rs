//! Rewriting graphs, for speed or for reading. This is the only user of egg.
//!
//! After calls are inlined and idioms stabilised ([`prepare`]), a linear pass ([`share`]) merges equal nodes, folds constants and applies the exact identities. Then the nodes that
//! the math mode gives up to algebra go through an e-graph, one bounded [`region`] at a time.

mod algebra;
mod control;
mod cost;
mod entries;
mod explain;
mod extract;
mod identities;
mod lines;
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
use crate::error::{Result, bail, list};
use crate::ir::{Graph, Node, Op, composite};
pub(crate) use crate::options::Goal;
use crate::options::Math;
use crate::split;

/// How often a long formula goes through its regions.
const MAX_SWEEPS: usize = 4;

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
    let graph = log.pass(graph, |log| {
        let mut shared = share::share(&*prepare::prepare(graph, goal, log)?, goal, log)?.pruned(true);
        if let Some(split) = split::where_it_pays(&shared, goal)? {
            log.fire("split");
            shared = tidied(&split, goal, log)?;
        }
        control::rewrite_subgraphs(shared, goal, log)
    })?;
    by_regions(graph, goal, log)
}

/// The graph in scalars, with each output a stack of them. If it was rewritten for a `goal`, the tensors that were left
/// whole then are now.
pub(crate) fn in_entries(graph: &Graph, goal: Option<Goal>) -> Result<Graph> {
    let (graph, log) = (composite::expand_all(graph, Op::is_wrapper)?, &mut Log::default());
    if let Some(node) = graph.nodes.iter().find(|node| !node.op.subgraphs().is_empty()) {
        bail!(
            Graph,
            "a function with a loop or a branch has no entries, and this has `{}`; print it as graph text",
            node.op.name()
        );
    }
    let is_plumbing = |node: &Node| node.ty().shape.rank() == 0 || node.is_input() || matches!(node.op, Op::Stack(_));
    let is_done = graph.nodes.iter().all(is_plumbing);
    let split = split::entirely(&graph, goal.unwrap_or(Goal::Speed(Math::Strict)))?;
    entries::in_plain_words(&match goal.filter(|_| !is_done) {
        Some(goal) => by_regions(tidied(&split, goal, log)?, goal, log)?,
        None => split,
    })
}

fn tidied(split: &Graph, goal: Goal, log: &mut Log) -> Result<Graph> {
    lines::line_by_line(&share::share_entries(split, goal, log)?.pruned(true))
}

fn by_regions(mut graph: Graph, goal: Goal, log: &mut Log) -> Result<Graph> {
    for _ in 0..MAX_SWEEPS {
        let Some(rewritten) = region::rewrite_regions(&graph, goal, log)? else { break };
        let before = graph.nodes.len();
        graph = log.pass(&rewritten, |log| Ok(share::share(&rewritten, goal, log)?.pruned(true)))?;
        // A formula that has shrunk has fewer borders between regions, across which its terms can now meet.
        let is_worth_repeating = before > region::REGION_NODES && graph.nodes.len() * 20 <= before * 19;
        if goal != Goal::Reading || !is_worth_repeating {
            break;
        }
    }
    Ok(graph)
}
