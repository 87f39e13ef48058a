//! Masked vectors through matrix products and factorisations.
//!
//! A mask goes on as its *reach*: the rows, columns or matrices that have anything to do with an element inside it. Where a
//! `where` made it, the coefficients outside that reach are replaced too, since a NaN there would spoil a sum although its
//! factor is zero. Reaches are computed only if something applies them, so a program without a mask pays nothing.

use super::masked::Masked;
use crate::data::{DType, Shape};
use crate::ir::{Cut, Expr, Linalg, Op, Over, Reduction, Unary};

/// The shapes of the operands of a matrix product.
#[derive(Clone, Copy)]
struct Product<'s> {
    left: &'s Shape,
    right: &'s Shape,
}

impl Product<'_> {
    /// A mask of the result, with the axes restored that a vector operand leaves out.
    fn as_matrices(self, mask: Expr<'_>) -> Expr<'_> {
        let mask = if self.right.rank() == 1 { mask.expand_dims(mask.rank()) } else { mask };
        if self.left.rank() == 1 { mask.expand_dims(mask.rank().saturating_sub(1)) } else { mask }
    }

    /// The rows of the left operand that a mask of the result reaches.
    fn rows(self, mask: Expr<'_>) -> Expr<'_> {
        any_along(self.as_matrices(mask), 1).unbroadcast(Reduction::Max, self.left)
    }

    /// The columns of the right operand that a mask of the result reaches.
    fn columns(self, mask: Expr<'_>) -> Expr<'_> {
        let columns = any_along(self.as_matrices(mask), 2);
        columns.unbroadcast(Reduction::Max, &if self.right.rank() == 1 { Shape::default() } else { self.right.clone() })
    }

    /// A mask of matrices, without the axes that a vector operand leaves out.
    fn as_result(self, mask: Expr<'_>) -> Expr<'_> {
        let shape = mask.shape();
        let is_kept = |axis: &usize| match shape.rank() - axis {
            1 => self.right.rank() > 1,
            2 => self.left.rank() > 1,
            _ => true,
        };
        mask.reshape(&(0..shape.rank()).filter(is_kept).map(|axis| shape[axis]).collect())
    }
}

/// Whether a mask holds anywhere along the axis that is the `from_end`th last.
fn any_along(mask: Expr<'_>, from_end: usize) -> Expr<'_> {
    match mask.rank().checked_sub(from_end) {
        Some(axis) if mask.shape()[axis] != 1 => mask.reduce(Reduction::Max, &Over::keeping(&[axis])),
        _ => mask,
    }
}

/// `coefficients`, with zeros outside the `reach` of a guard. One that reaches all or nothing can wait until afterwards.
fn cleaned<'a>(coefficients: Expr<'a>, ct: Masked<'a>, reach: impl FnOnce(Expr<'a>) -> Expr<'a>) -> Expr<'a> {
    let reach = ct.mask.filter(|_| ct.is_guard).map(reach).filter(|reach| reach.shape().size() > 1);
    reach.map_or(coefficients, |reach| reach.select(coefficients, 0.0))
}

/// The cotangent of the left operand of a product whose `result` has the cotangent `ct`.
pub(super) fn pull_left<'a>(ct: Masked<'a>, result: &Shape, left: &Shape, right: Expr<'a>) -> Masked<'a> {
    let product = Product { left, right: &right.shape() };
    let (full, right) = (ct.full(result), cleaned(right, ct, |mask| product.columns(mask)));
    let value = match (left.rank(), right.rank()) {
        (1, 1) => full * right,
        (_, 1) => full.expand_dims(full.rank()) * right,
        (1, 2) => right.matmul(full),
        (1, _) => full.expand_dims(full.rank() - 1).matmul(right.matrix_transpose()),
        _ => full.matmul(right.matrix_transpose()),
    };
    ct.mapped_to(value.unbroadcast(Reduction::Sum, left), ct.mask.map(|mask| product.rows(mask)))
}

/// The cotangent of the right operand of a product whose `result` has the cotangent `ct`.
pub(super) fn pull_right<'a>(ct: Masked<'a>, result: &Shape, left: Expr<'a>, right: &Shape) -> Masked<'a> {
    let product = Product { left: &left.shape(), right };
    let (full, left) = (ct.full(result), cleaned(left, ct, |mask| product.rows(mask)));
    let value = match (left.rank(), right.rank()) {
        (1, 1) => full * left,
        (1, 2) => left.expand_dims(1) * full,
        (1, _) => left.expand_dims(1) * full.expand_dims(full.rank() - 1),
        (2, 1) => left.matrix_transpose().matmul(full),
        (_, 1) => full.expand_dims(full.rank() - 1).matmul(left),
        _ => left.matrix_transpose().matmul(full),
    };
    ct.mapped_to(value.unbroadcast(Reduction::Sum, right), ct.mask.map(|mask| product.columns(mask)))
}

/// The product of a tangent of shape `left` with `right`. A NaN in `right` is one in the value too, so it stays.
pub(super) fn push_left<'a>(tangent: Masked<'a>, left: &Shape, right: Expr<'a>) -> Masked<'a> {
    let product = Product { left, right: &right.shape() };
    let reach = tangent.mask.map(|mask| product.as_result(any_along(mask, 1)));
    tangent.mapped_to(tangent.full(left).matmul(right), reach)
}

/// The product of `left` with a tangent of shape `right`.
pub(super) fn push_right<'a>(left: Expr<'a>, tangent: Masked<'a>, right: &Shape) -> Masked<'a> {
    let product = Product { left: &left.shape(), right };
    let reach = tangent.mask.map(|mask| product.as_result(any_along(mask, right.rank().min(2))));
    tangent.mapped_to(left.matmul(tangent.full(right)), reach)
}

/// Solves for right-hand sides of this `shape`. Columns do not mix, and a triangular matrix mixes rows in one direction only.
pub(super) fn solve<'a>(op: Linalg, matrix: Expr<'a>, sides: Masked<'a>, shape: &Shape) -> Masked<'a> {
    let (b, rows) = (matrix.builder, shape.rank() - 2);
    let running = |mask: Expr<'a>| mask.cast(DType::I64).apply(Op::Cumsum(rows)).gt(0.0);
    let is_by_row = |mask: Expr<'a>| mask.rank() >= 2 && mask.shape()[mask.rank() - 2] > 1;
    let reach = sides.mask.map(|mask| match op {
        Linalg::SolveLower if is_by_row(mask) => running(mask.broadcast_to(shape)),
        Linalg::SolveUpper if is_by_row(mask) => running(mask.broadcast_to(shape).reverse(rows)).reverse(rows),
        _ => any_along(mask, 2),
    });
    // An unknown outside the reach is zero, so its row and its column may be the identity's.
    let matrix = match reach.filter(|&reach| sides.is_guard && is_by_row(reach)).map(|reach| any_along(reach, 1)) {
        Some(unknowns) => (unknowns & unknowns.matrix_transpose()).select(matrix, matrix.identity_like()),
        None => matrix,
    };
    sides.mapped_to(b.apply(Op::Linalg(op), &[matrix, sides.full(shape)]), reach)
}

/// The slope of the cofactors of `matrix` in a `direction`. As a Hessian, this map is its own transpose.
///
/// A cofactor is linear in each row but its own. So its slope is the sum, over those rows, of the cofactor with that row taken
/// from the direction. That needs no inverse, and holds for a singular matrix.
pub(super) fn det_hessian<'a>(matrix: Expr<'a>, direction: Masked<'a>) -> Masked<'a> {
    let (shape, copies) = (matrix.shape(), matrix.rank() - 2);
    let is_replaced = matrix.column_minus_row().eq(0.0).expand_dims(2);
    let replaced = is_replaced.select(direction.full(&shape).expand_dims(copies), matrix.expand_dims(copies));
    let terms = is_replaced.select(matrix.number(0.0), replaced.apply(Op::Linalg(Linalg::Cofactors)));
    let reach = direction.mask.map(|mask| any_along(any_along(mask, 1), 2));
    direction.mapped_to(terms.sum(&Over::along(copies)), reach)
}

/// The slope of `expm` at `matrix` in a `direction`: the top right block of `expm([[matrix, direction], [0, matrix]])`.
pub(super) fn expm_slope<'a>(matrix: Expr<'a>, direction: Masked<'a>) -> Masked<'a> {
    let (b, shape, rows) = (matrix.builder, matrix.shape(), matrix.rank() - 2);
    // The slope is linear in the direction, and a long one would cost the exponential more squarings and so digits.
    let full = direction.full(&shape);
    let largest =
        full.abs().reduce(Reduction::Max, &Over::keeping(&[rows, rows + 1])).apply(Op::Unary(Unary::StopGradient));
    let scale = largest.maximum(1.0);
    let halves =
        [[matrix, full / scale], [b.zeros(&matrix.ty()), matrix]].map(|half| b.apply(Op::Concat(rows + 1), &half));
    let whole = b.apply(Op::Concat(rows), &halves).apply(Op::Linalg(Linalg::Expm));
    let side = shape[rows];
    let corner = whole.slice_axis(rows, Cut::span(0, side)).slice_axis(rows + 1, Cut::span(side, side));
    direction.mapped_to(corner * scale, direction.mask.map(|mask| any_along(any_along(mask, 1), 2)))
}
