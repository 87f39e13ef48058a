//! The decompositions with orthogonal factors, of finite matrices. Each fixes the signs that mathematics leaves open.

use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::householder;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::svd::{self, ComputeSvdVectors::Thin};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{ColMut, ColRef, Conj, Mat, MatMut, MatRef, Par};

use super::{Exists, identity, matrix, workspace};
use crate::error::Result;

/// The diagonal of `r` is not negative.
pub(super) fn qr(a: MatRef<'_, f64>, mut q: MatMut<'_, f64>, mut r: MatMut<'_, f64>) -> Result<Exists> {
    let ((rows, columns), rank, (mut both, exponent)) = (a.shape(), r.nrows(), scaled(a)?);
    let block = qr::recommended_block_size::<f64>(rows, columns);
    let to_factor = qr::qr_in_place_scratch::<f64>(rows, columns, block, Par::Seq, Default::default());
    let to_apply = householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>(rows, block, rank);
    let (mut memory, mut weights) = (workspace(to_factor.or(to_apply))?, matrix(block, rank, |_, _| 0.0)?);
    let (stack, mut basis) = (MemStack::new(&mut memory), identity(rows, rank)?);
    qr::qr_in_place(both.as_mut(), weights.as_mut(), Par::Seq, stack, Default::default());
    let (reflections, apply) =
        (both.subcols(0, rank), householder::apply_block_householder_sequence_on_the_left_in_place_with_conj);
    apply(reflections, weights.as_ref(), Conj::No, basis.as_mut(), Par::Seq, stack);
    q.copy_from(basis);
    for row in 0..rank {
        let sign = both[(row, row)].signum();
        scale(q.rb_mut().col_mut(row), sign);
        for column in 0..columns {
            r[(row, column)] = if column < row { 0.0 } else { libm::ldexp(sign * both[(row, column)], exponent) + 0.0 };
        }
    }
    Ok(true)
}

/// Of the symmetric part. The values rise, and each vector's [leading sign](leading_sign) is positive.
pub(super) fn eigh(a: MatRef<'_, f64>, values: &mut [f64], mut vectors: MatMut<'_, f64>) -> Result<Exists> {
    let (side, (mut a, exponent)) = (a.nrows(), scaled(a)?);
    for (row, column) in (0..side).flat_map(|column| (column..side).map(move |row| (row, column))) {
        a[(row, column)] = f64::midpoint(a[(row, column)], a[(column, row)]);
    }
    let need = evd::self_adjoint_evd_scratch::<f64>(side, ComputeEigenvectors::Yes, Par::Seq, Default::default());
    let (mut memory, mut by_columns) = (workspace(need)?, identity(side, side)?);
    let (stack, diagonal) = (MemStack::new(&mut memory), DiagMut::from_slice_mut(values));
    let outcome =
        evd::self_adjoint_evd(a.as_ref(), diagonal, Some(by_columns.as_mut()), Par::Seq, stack, Default::default());
    values.iter_mut().for_each(|value| *value = libm::ldexp(*value, exponent));
    vectors.copy_from(&by_columns);
    vectors.col_iter_mut().zip(by_columns.col_iter()).for_each(|(vector, copy)| scale(vector, leading_sign(copy)));
    Ok(outcome.is_ok())
}

/// The values fall, and the [leading sign](leading_sign) of each column of `u` is positive.
pub(super) fn svd(
    a: MatRef<'_, f64>,
    mut u: MatMut<'_, f64>,
    values: &mut [f64],
    mut vt: MatMut<'_, f64>,
) -> Result<Exists> {
    let ((rows, columns), rank, (a, exponent)) = (a.shape(), values.len(), scaled(a)?);
    let mut memory = workspace(svd::svd_scratch::<f64>(rows, columns, Thin, Thin, Par::Seq, Default::default()))?;
    let (mut left, mut right) = (identity(rows, rank)?, identity(columns, rank)?);
    let (stack, diagonal) = (MemStack::new(&mut memory), DiagMut::from_slice_mut(values));
    let outcome =
        svd::svd(a.as_ref(), diagonal, Some(left.as_mut()), Some(right.as_mut()), Par::Seq, stack, Default::default());
    values.iter_mut().for_each(|value| *value = libm::ldexp(*value, exponent));
    for (left, right) in left.col_iter_mut().zip(right.col_iter_mut()) {
        let sign = leading_sign(left.rb());
        [left, right].into_iter().for_each(|vector| scale(vector, sign));
    }
    u.copy_from(left);
    vt.copy_from(right.transpose());
    Ok(outcome.is_ok())
}

/// A copy whose largest element is near 1, so that no square leaves the range; and the power of two that undoes that.
fn scaled(a: MatRef<'_, f64>) -> Result<(Mat<f64>, i32)> {
    let exponent = libm::frexp(a.norm_max()).1;
    Ok((matrix(a.nrows(), a.ncols(), |row, column| libm::ldexp(a[(row, column)], -exponent))?, exponent))
}

/// The sign of the first element that is as large as any, give or take rounding: symmetric problems have ties.
fn leading_sign(vector: ColRef<'_, f64>) -> f64 {
    let large = vector.norm_max() * (1.0 - f64::from(f32::EPSILON).sqrt());
    vector.iter().find(|element| element.abs() >= large).map_or(1.0, |element| element.signum())
}

/// Adding zero turns -0 into 0.
fn scale(vector: ColMut<'_, f64>, sign: f64) {
    vector.iter_mut().for_each(|element| *element = *element * sign + 0.0);
}
