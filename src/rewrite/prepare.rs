//! What has to happen before constants are folded: `log(1 + exp(1000))` is 1000, but only if it is seen whole.

use std::borrow::Cow;

use super::{Goal, Log};
use crate::error::Result;
use crate::ir::{Builder, Graph, Op, Reduction, Unary, composite};
use crate::options::Math;
use crate::stabilize::stable_form;

/// The graph with its calls inlined and, where the goal allows, its idioms stabilised.
pub(super) fn prepare<'g>(graph: &'g Graph, goal: Goal, log: &mut Log) -> Result<Cow<'g, Graph>> {
    let graph = composite::expand_all(graph, |op| match op {
        // A mean's division is a factor that algebra can merge with others.
        Op::Reduce(Reduction::Mean, _) => goal != Goal::Reading,
        _ => op.is_wrapper(),
    })?;
    let starts_idiom = |op: &Op| {
        matches!(op, Op::Unary(Unary::Exp | Unary::Sigmoid) | Op::Softmax(_) | Op::Reduce(Reduction::Norm, _))
    };
    if goal == Goal::Speed(Math::Strict) || !graph.nodes.iter().any(|node| starts_idiom(&node.op)) {
        return Ok(graph);
    }
    let stabilized = graph.translate(Builder::sharing(), |b, node, args| match stable_form(b, &node.op, args, &[]) {
        Some(stable) => {
            log.fire("stabilize");
            smallvec::smallvec![stable.value]
        }
        None => b.copy(node, args),
    });
    stabilized.map(Cow::Owned)
}
