//! Jacobians. That of a small function is accumulated [entry by entry](entrywise). Any other takes a derivative for each
//! element of the source, or of the target.

use super::operator::{for_each_mask, has_custom_rule};
use super::{Operator, derivative_context, entrywise, keeping_only, kinks, pull_back, push_forward, with_tape};
use crate::data::{Array, DType, Scalar, Shape, Type};
use crate::error::Result;
use crate::ir::{Builder, Expr, NodeId, Op, Unary, Value};

/// Up to this many rows or columns, and this many nodes for all of them, each is differentiated on its own, so that its
/// zeros are known while it is. More are one batch.
const MAX_SEPARATE: usize = 32;
const MAX_SEPARATE_NODES: usize = 8000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Forward,
    Reverse,
    /// Whichever needs fewer derivatives.
    ByShape,
}

/// The Jacobian of `target` by each source: the target's axes, and then the source's.
pub(crate) fn jacobians(b: &Builder, target: Value, sources: &[Value], mode: Mode) -> Result<Vec<Value>> {
    let (start, context, y) = (b.next_id(), b.context(), b.ty(target));
    b.set_context(derivative_context(&b.graph()[target.node].meta, target.node));
    let columns: usize = sources.iter().map(|&source| b.ty(source).shape.size()).sum();
    let cone = super::cone(b, sources, &[target], &[]);
    if columns.min(y.shape.size()) > 1
        && !kinks::may_have_kinks(b, &cone)
        && let Some(jacobians) = by_entries(b, target, sources, &[], false)
    {
        b.set_context(context);
        return Ok(jacobians);
    }
    let has_subgraphs = cone.iter().any(|&id| !b.graph()[id].op.subgraphs().is_empty());
    let is_small = |count: usize| {
        count <= MAX_SEPARATE && count * cone.len() <= MAX_SEPARATE_NODES && !has_subgraphs || count == 1
    };

    let mut matrices = Vec::new();
    if mode == Mode::Forward || mode == Mode::ByShape && columns <= y.shape.size() {
        for &source in sources {
            let push =
                |seed| vec![push_forward(b, &[(source, seed)], &[target])[0].unwrap_or_else(|| b.zeros(&y).value)];
            let by_columns = for_each_element(b, source, &[target], is_small(columns), push)?[0];
            matrices.push(by_columns.transpose((1..by_columns.rank()).chain([0]).collect()));
        }
    } else {
        let pull = |seed| {
            let pulled = pull_back(b, &[(target, seed)], sources).into_iter().zip(sources);
            pulled.map(|(pulled, &source)| pulled.unwrap_or_else(|| b.zeros(&b.ty(source)).value)).collect()
        };
        matrices = for_each_element(b, target, sources, is_small(y.shape.size()), pull)?;
    }
    let shaped = |(matrix, &source): (Expr<'_>, &Value)| {
        let shape: Shape = y.shape.iter().chain(b.ty(source).shape.iter()).copied().collect();
        matrix.reshape(&shape).value
    };
    let mut jacobians: Vec<_> = matrices.into_iter().zip(sources).map(shaped).collect();
    b.discard_unused(start, &mut jacobians);
    b.set_context(context);
    Ok(jacobians)
}

/// The Hessian of the sum of `target`, whose `gradient` by `source` is given.
pub(crate) fn hessian(b: &Builder, target: Value, gradient: Value, source: Value) -> Result<Value> {
    let size = b.ty(source).shape.size();
    let is_eligible =
        size > 1 && size.saturating_mul(size) <= entrywise::MAX_JACOBIAN_ENTRIES && !has_custom_rule(&b.graph());
    let symmetric = || {
        let operator = Operator::hessian(b, target, gradient, source);
        by_entries(b, operator.target, &[source], operator.held.as_ref()?, true)?.pop()
    };
    match keeping_only(b, || vec![is_eligible.then(symmetric).flatten()])[0] {
        Some(hessian) => Ok(hessian),
        None => Ok(jacobians(b, gradient, &[source], Mode::Forward)?[0]),
    }
}

fn by_entries(
    b: &Builder,
    target: Value,
    sources: &[Value],
    held: &[NodeId],
    is_symmetric: bool,
) -> Option<Vec<Value>> {
    let name = |&source: &Value| {
        let aliases = std::iter::successors(Some(b.expr(source)), |it| it.operand_of(Unary::Identity));
        aliases.filter_map(|it| b.graph()[it.value.node].meta.name.clone()).next()
    };
    let found = with_tape(b, sources, &[target], held, |tape, tangents, targets| {
        let named: Vec<_> = tangents.iter().copied().zip(sources.iter().map(name)).collect();
        let jacobians = entrywise::jacobians(tape, &named, (targets[0], &b.ty(target)), is_symmetric);
        jacobians.map_or(vec![None], |jacobians| jacobians.into_iter().map(Some).collect())
    });
    found.into_iter().collect()
}

/// What `derive` makes of each unit vector of the type of `seeded`, stacked. Its results have the types of `like`.
fn for_each_element<'b>(
    b: &'b Builder,
    seeded: Value,
    like: &[Value],
    is_small: bool,
    derive: impl Fn(Value) -> Vec<Value>,
) -> Result<Vec<Expr<'b>>> {
    let Type { dtype, shape } = b.ty(seeded);
    let (count, ty, derive) =
        (shape.size(), Type::new(DType::Bool, shape), |unit: Expr<'b>| derive(unit.cast(dtype).value));
    if is_small && count > 0 {
        let mut stacks = vec![Vec::new(); like.len()];
        for position in 0..count {
            let unit = Array::collect(&ty, (0..count).map(|other| Ok(Scalar::Bool(other == position))))?;
            let derived = derive(b.apply(Op::constant(unit), &[]));
            stacks.iter_mut().zip(derived).for_each(|(stack, value)| stack.push(b.expr(value)));
        }
        return Ok(stacks.iter().map(|stack| b.apply(Op::Stack(0), stack)).collect());
    }
    for_each_mask(b.apply(Op::Eye(ty.dtype, count), &[]).reshape(&ty.stacked(count).shape), derive)
}
