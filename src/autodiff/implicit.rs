//! The derivatives of a root, by the implicit function theorem: where `f(x, p) = 0`, `dx = -(∂f/∂x)⁻¹ ∂f/∂p dp`.
//!
//! The `x` on the right is the op's own result, so the same rule gives every higher order.

use super::control::{Duals, inline, paired};
use super::{pull_back, push_forward};
use crate::error::Result;
use crate::ir::{Builder, Expr, Linalg, Subgraph, Value, flagged, unflagged};

/// The tangent of the root. `args` are the op's operands and then that root.
pub(super) fn push(b: &Builder, system: &Subgraph, args: &[Value], tangents: &[Option<Value>]) -> Result<Duals> {
    let (args, results) = inline(b, &system.graph, args);
    let [residual, jacobian] = [results[0], results[1]];
    let change = push_forward(b, &paired(&args, tangents), &[residual])[0];
    Ok(vec![change.map(|change| cancelling(b.expr(jacobian), b.expr(change))).transpose()?])
}

/// The cotangents of the operands that are `active`.
pub(super) fn pull(b: &Builder, system: &Subgraph, args: &[Value], active: &[bool], cotangent: Value) -> Result<Duals> {
    let (args, results) = inline(b, &system.graph, args);
    let [residual, jacobian] = [results[0], results[1]];
    let adjoint = cancelling(b.expr(jacobian).matrix_transpose(), b.expr(cotangent))?;
    let pulled = pull_back(b, &[(residual, adjoint)], &flagged(&args, active));
    Ok(unflagged(&pulled, active).into_iter().map(Option::flatten).collect())
}

/// `-matrix⁻¹ vector`, for each of a batch.
fn cancelling<'b>(matrix: Expr<'b>, vector: Expr<'b>) -> Result<Value> {
    let column = vector.expand_dims(vector.rank());
    Ok((-matrix.solve(Linalg::Solve, column)?).reshape(&vector.shape()).value)
}
