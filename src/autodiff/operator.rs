//! A Jacobian or a Hessian as a linear operator: not a matrix, but a way to multiply vectors by one.

use super::{cone, derivative_context, kinks, pull_back, push_forward, push_holding};
use crate::batch::Batcher;
use crate::error::Result;
use crate::ir::{Builder, Control, Expr, Graph, NodeId, Op, Unary, Value};

/// The Jacobian of `target` by `source`.
pub(crate) struct Operator<'b> {
    pub b: &'b Builder,
    pub target: Value,
    pub source: Value,
    /// The nodes that count as constant, if the rules alone give the derivative. Otherwise it has limits at [`kinks`].
    pub held: Option<Vec<NodeId>>,
    pub is_symmetric: bool,
}

impl<'b> Operator<'b> {
    /// The nodes that follow belong to this derivative.
    pub fn jacobian(b: &'b Builder, target: Value, source: Value) -> Self {
        b.set_context(derivative_context(&b.graph()[target.node].meta, target.node));
        let has_kinks = kinks::may_have_kinks(b, &cone(b, &[source], &[target], &[]));
        Self { b, target, source, held: (!has_kinks).then(Vec::new), is_symmetric: false }
    }

    /// That of the sum of `target`, whose `gradient` by `source` is given.
    pub fn hessian(b: &'b Builder, target: Value, gradient: Value, source: Value) -> Self {
        let is_symmetric = !has_custom_rule(&b.graph());
        let plain = Self { is_symmetric, ..Self::jacobian(b, gradient, source) };
        match (plain.held.is_none() && is_symmetric)
            .then(|| kinks::gradient_with_curvatures(b, target, source))
            .flatten()
        {
            Some((target, held)) => Self { target, held: Some(held), ..plain },
            None => plain,
        }
    }

    /// The product with a vector of the source's type.
    pub fn push(&self, vector: Value) -> Value {
        let (b, seeded, targets) = (self.b, [(self.source, vector)], [self.target]);
        let pushed = match &self.held {
            Some(held) => push_holding(b, &seeded, &targets, held),
            None => push_forward(b, &seeded, &targets),
        };
        pushed[0].unwrap_or_else(|| b.zeros(&b.ty(self.target)).value)
    }

    /// For each of a stack of masks of the source, the sum of the columns in it.
    pub fn column_sums(&self, masks: Expr<'b>) -> Result<Expr<'b>> {
        let dtype = self.b.ty(self.source).dtype;
        Ok(for_each_mask(masks, |mask| vec![self.push(mask.cast(dtype).value)])?[0])
    }

    /// For each of a stack of masks of the target, the sum of the rows in it. No node may be held.
    pub fn row_sums(&self, masks: Expr<'b>) -> Result<Expr<'b>> {
        let (b, dtype) = (self.b, self.b.ty(self.target).dtype);
        let pull = |mask: Expr<'b>| {
            let pulled = pull_back(b, &[(self.target, mask.cast(dtype).value)], &[self.source]);
            vec![pulled[0].unwrap_or_else(|| b.zeros(&b.ty(self.source)).value)]
        };
        Ok(for_each_mask(masks, pull)?[0])
    }
}

/// What `derive` makes of each row of `masks`, stacked, in one batched pass.
pub(super) fn for_each_mask<'b>(masks: Expr<'b>, derive: impl Fn(Expr<'b>) -> Vec<Value>) -> Result<Vec<Expr<'b>>> {
    let b = masks.builder;
    // Masks that were too large to make have no rows.
    b.take_failure()?;
    let placeholder = b.zeros(&masks.ty().row()).apply(Op::Unary(Unary::Identity));
    let derived = derive(placeholder);
    b.take_failure()?;
    Batcher { b, len: masks.shape()[0] }.again(placeholder.value, masks, &derived)
}

/// A custom rule need not be the derivative of anything, and so its Jacobian need not be symmetric.
pub(super) fn has_custom_rule(graph: &Graph) -> bool {
    let is_custom = |op: &Op| matches!(op, Op::Control(Control::Custom { .. }, _));
    graph
        .nodes
        .iter()
        .any(|node| is_custom(&node.op) || node.op.subgraphs().iter().any(|it| has_custom_rule(&it.graph)))
}
