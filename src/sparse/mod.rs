//! Sparse Jacobians and Hessians: their patterns, and graphs that compute only the entries in those.
//!
//! It starts from the derivative as a [`linear`] function of a vector, and has two ways to the matrix of that.
//!
//! - Where the function only works elementwise and [`moves`] elements to places that are known, as a stencil, a `vmap`
//!   or a gather by constants does, the matrix is made of [`blocks`] of slopes. They give the pattern too.
//! - For any other, such as a loop, [`dependence`] finds the pattern. A [`coloring`] then groups the columns that share no
//!   row, and a few batched [`passes`] give all entries.

mod blocks;
mod coloring;
mod dependence;
mod grid;
mod linear;
mod moves;
mod passes;
mod pattern;
mod svg;
mod take;

use self::coloring::Coloring;
use self::dependence::Facts;
use self::linear::Linear;
pub use self::pattern::Pattern;
use self::take::take;
use crate::autodiff::Operator;
use crate::error::{Result, ensure};
use crate::ir::{Builder, Expr, Value};

/// The most entries of a pattern, and elements of a tensor on the way to one. A position then fits an `i32`.
const MAX_ENTRIES: usize = 1 << 28;

/// The entries of a matrix, as a vector in the order of its pattern.
pub(crate) type Matrix = (Value, Pattern);

/// The Jacobian of the flattened `target` by the flattened `source`.
pub(crate) fn jacobian(b: &Builder, target: Value, source: Value) -> Result<Matrix> {
    keeping_only(b, || matrix(&Operator::jacobian(b, target, source)))
}

/// The Hessian of the sum of `target`, whose `gradient` by `source` is given.
pub(crate) fn hessian(b: &Builder, target: Value, gradient: Value, source: Value) -> Result<Matrix> {
    keeping_only(b, || matrix(&Operator::hessian(b, target, gradient, source)))
}

/// The entries on and below the diagonal. They lie along the last axis of `values`.
pub(crate) fn lower_triangle(values: Expr<'_>, pattern: &Pattern) -> Matrix {
    let (lower, positions) = pattern.lower_triangle();
    (take(values, &positions).value, lower)
}

/// Runs `build`, and of the nodes that it adds keeps those that its result needs.
fn keeping_only<'b>(b: &'b Builder, build: impl FnOnce() -> Result<(Expr<'b>, Pattern)>) -> Result<Matrix> {
    let (start, context) = (b.next_id(), b.context());
    let built = build();
    let mut values: Vec<_> = built.iter().map(|(values, _)| values.value).collect();
    b.discard_unused(start, &mut values);
    b.set_context(context);
    b.take_failure().and(built).map(|(_, pattern)| (values[0], pattern))
}

fn matrix<'b>(operator: &Operator<'b>) -> Result<(Expr<'b>, Pattern)> {
    let (b, is_symmetric) = (operator.b, operator.is_symmetric);
    let [height, width] = [operator.target, operator.source].map(|it| b.ty(it).shape.size());
    check_size(height.max(width))?;
    let (linear, mut facts) = (Linear::new(operator)?, Facts::new(b, operator.source));

    // Of a symmetric matrix, only the lower triangle is computed.
    let blocks = blocks::matrix(b, &linear, &mut facts, is_symmetric)?;
    let entries = match &blocks {
        Some(blocks) => blocks.entries.clone(),
        None => facts.pattern(&linear)?.retained(|row, column| !is_symmetric || row >= column),
    };
    let mirrored = is_symmetric.then(|| entries.mirrored());
    let whole = mirrored.as_ref().map_or(&entries, |(whole, _)| whole);
    check_size(whole.len())?;

    let coloring = || if is_symmetric { Coloring::star(whole) } else { Coloring::two_sided(whole) };
    let (values, is_in_blocks) = match blocks {
        Some(blocks) if blocks.gathered == 0 => (blocks.values, true),
        blocks => {
            let coloring = coloring();
            match blocks.filter(|it| it.gathered <= coloring.count().saturating_mul(linear.work())) {
                Some(blocks) => (blocks.values, true),
                None => (passes::entries(operator, &entries, &coloring)?, false),
            }
        }
    };
    Ok(match mirrored {
        Some((whole, positions)) => (take(values, &positions), Pattern::new(whole, is_in_blocks, true)),
        None => (values, Pattern::new(entries, is_in_blocks, false)),
    })
}

fn check_size(size: usize) -> Result<()> {
    ensure!(
        size <= MAX_ENTRIES,
        Limit,
        "a sparse derivative has at most 2^28 entries, and tensors of as many elements"
    );
    Ok(())
}
