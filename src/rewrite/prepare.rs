//! What has to happen before constants are folded: `log(1 + exp(1000))` is 1000, but only if it is seen whole.

use std::borrow::Cow;

use super::{Goal, Log};
use crate::error::Result;
use crate::ir::{Builder, Control, Expr, Graph, Op, Reduction, Value, composite, special};
use crate::options::Math;
use crate::stabilize::{may_be_in_idiom, stable_form};

/// The graph with its calls inlined and, where the goal allows, its idioms stabilised. For reading, the ops that exist
/// only to be accurate are written out.
pub(super) fn prepare<'g>(graph: &'g Graph, goal: Goal, log: &mut Log) -> Result<Cow<'g, Graph>> {
    let mut graph = composite::expand_all(graph, |op| match op {
        // A mean's division is a factor that algebra can merge with others.
        Op::Reduce(Reduction::Mean, _) => goal != Goal::Reading,
        Op::Control(Control::Checkpoint, _) => goal == Goal::Reading,
        _ => op.is_wrapper(),
    })?;
    if goal != Goal::Speed(Math::Strict) && graph.nodes.iter().any(|node| may_be_in_idiom(&node.op)) {
        graph = Cow::Owned(replaced(&graph, |b, op, args| {
            stable_form(b, op, args, &Some).inspect(|_| log.fire("stabilize"))
        })?);
    }
    if goal == Goal::Reading {
        graph = Cow::Owned(replaced(&graph, |b, op, args| special::textbook_form(op, &b.exprs(args)))?);
    }
    Ok(graph)
}

fn replaced(
    graph: &Graph,
    mut form: impl for<'b> FnMut(&'b Builder, &Op, &[Value]) -> Option<Expr<'b>>,
) -> Result<Graph> {
    graph.translate(Builder::sharing(), |b, node, args| {
        form(b, &node.op, args).map_or_else(|| b.copy(node, args), |it| smallvec::smallvec![it.value])
    })
}
