//! What elimination gives of a square matrix: solutions, the factor of Cholesky, determinants and cofactors.

use faer::dyn_stack::MemStack;
use faer::linalg::lu::full_pivoting::factor as full_lu;
use faer::prelude::ReborrowMut;
use faer::{MatMut, MatRef, Par};

use super::blocked::{self, Half, Pivoting, in_strips, parity};
use super::{Exists, Factorization, MAX_ROWS_BY_MINORS, copy, matrix, workspace};
use crate::error::Result;

fn is_regular(triangular: MatRef<'_, f64>) -> bool {
    triangular.diagonal().column_vector().iter().all(|&pivot| pivot != 0.0)
}

pub(super) fn solve(a: MatRef<'_, f64>, b: MatRef<'_, f64>, x: MatMut<'_, f64>, threads: usize) -> Result<Exists> {
    let mut factors = copy(a)?;
    let Pivoting { order, .. } = blocked::lu(factors.as_mut(), threads)?;
    in_strips(x, threads, |start, mut strip| {
        let sides = b.subcols(start, strip.ncols());
        strip.rb_mut().row_iter_mut().zip(&order).for_each(|(mut row, &from)| row.copy_from(sides.row(from)));
        blocked::substitute(factors.as_ref(), Half::UnitLower, strip.rb_mut());
        blocked::substitute(factors.as_ref(), Half::Upper, strip);
    });
    Ok(is_regular(factors.as_ref()))
}

pub(super) fn substitute(
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
    x: MatMut<'_, f64>,
    half: Half,
    threads: usize,
) -> Exists {
    in_strips(x, threads, |start, mut strip| {
        let sides = b.subcols(start, strip.ncols());
        strip.copy_from(sides);
        blocked::substitute(a, half, strip);
    });
    is_regular(a)
}

/// The factor of the symmetric part. faer is faster by columns, so it is made transposed and then turned.
pub(super) fn cholesky(a: MatRef<'_, f64>, factor: &mut [f64], threads: usize) -> Result<Exists> {
    let side = a.nrows();
    let upper_half = || (0..side).flat_map(|row| (row..side).map(move |column| (row, column)));
    upper_half()
        .for_each(|(row, column)| factor[row * side + column] = a[(row, column)] * 0.5 + a[(column, row)] * 0.5);
    let exists = blocked::cholesky(MatMut::from_column_major_slice_mut(factor, side, side), threads)?;
    upper_half()
        .for_each(|(row, column)| factor[column * side + row] = std::mem::take(&mut factor[row * side + column]));
    Ok(exists)
}

pub(super) fn determinant(op: Factorization, a: MatRef<'_, f64>, threads: usize) -> Result<f64> {
    // The search for a pivot would pass over a NaN.
    if a.has_nan() {
        return Ok(f64::NAN);
    }
    let mut factors = copy(a)?;
    let Pivoting { parity, .. } = blocked::lu(factors.as_mut(), threads)?;
    if !is_regular(factors.as_ref()) {
        return Ok(match op {
            // Zero times an infinity.
            _ if !a.is_all_finite() => f64::NAN,
            Factorization::Det | Factorization::DetSign => 0.0,
            _ => f64::NEG_INFINITY,
        });
    }
    let pivots = (0..a.nrows()).map(|it| factors[(it, it)]);
    let sign = pivots.clone().fold(parity, |sign, pivot| sign * pivot.signum());
    Ok(match op {
        Factorization::Det => parity * product(pivots) + 0.0,
        Factorization::DetSign => sign,
        Factorization::LogDet if sign < 0.0 => f64::NAN,
        _ => pivots.map(|pivot| libm::log(pivot.abs())).sum(),
    })
}

pub(super) fn cofactors(a: MatRef<'_, f64>, mut result: MatMut<'_, f64>) -> Result<Exists> {
    let side = a.nrows();
    if side > MAX_ROWS_BY_MINORS {
        return if a.is_all_finite() { cofactors_by_pivoting(a, result).map(|()| true) } else { Ok(false) };
    }
    let all = (1 << side) - 1;
    for (row, column) in (0..side).flat_map(|row| (0..side).map(move |column| (row, column))) {
        result[(row, column)] = parity(row + column) * minor(a, all ^ 1 << row, all ^ 1 << column);
    }
    Ok(true)
}

/// The determinant of some rows and columns, which are sets of bits, expanded along the first row.
fn minor(a: MatRef<'_, f64>, rows: u32, columns: u32) -> f64 {
    let row = rows.trailing_zeros() as usize;
    let term = |(position, column): (usize, usize)| {
        parity(position) * a[(row, column)] * minor(a, rows ^ 1 << row, columns ^ 1 << column)
    };
    if rows == 0 { 1.0 } else { (0..a.ncols()).filter(|column| columns >> column & 1 == 1).enumerate().map(term).sum() }
}

/// With complete pivoting, `p a q = l d u` for a diagonal `d` and triangular factors of unit diagonal, even if `a` is singular.
/// Then the adjugate is `± q u⁻¹ adj(d) l⁻¹ p`, in which nothing is divided by a pivot that is zero.
fn cofactors_by_pivoting(a: MatRef<'_, f64>, mut result: MatMut<'_, f64>) -> Result<()> {
    let (side, mut both) = (a.nrows(), copy(a)?);
    let [mut p, mut p_inverse, mut q, mut q_inverse] = [(); 4].map(|()| vec![0usize; side]);
    let mut memory = workspace(full_lu::lu_in_place_scratch::<usize, f64>(side, side, Par::Seq, Default::default()))?;
    let stack = MemStack::new(&mut memory);
    let (info, ..) = full_lu::lu_in_place(
        both.as_mut(),
        &mut p,
        &mut p_inverse,
        &mut q,
        &mut q_inverse,
        Par::Seq,
        stack,
        Default::default(),
    );

    let mut adjugate = matrix(side, side, |row, column| f64::from(p[row] == column))?;
    blocked::substitute(both.as_ref(), Half::UnitLower, adjugate.as_mut());
    for (row, elements) in adjugate.row_iter_mut().enumerate() {
        let others = product((0..side).filter(|&other| other != row).map(|other| both[(other, other)]));
        elements.iter_mut().for_each(|element| *element *= parity(info.transposition_count) * others);
    }
    // After a pivot of zero, the rest of the factor is zero too.
    let upper = matrix(side, side, |row, column| match both[(row, row)] {
        0.0 => f64::from(row == column),
        pivot => both[(row, column)] / pivot,
    })?;
    blocked::substitute(upper.as_ref(), Half::Upper, adjugate.as_mut());
    for (row, column) in (0..side).flat_map(|row| (0..side).map(move |column| (row, column))) {
        result[(column, q[row])] = adjugate[(row, column)] + 0.0;
    }
    Ok(())
}

/// The exponent is kept apart, so that the product overflows only if its result does.
fn product(factors: impl Iterator<Item = f64>) -> f64 {
    let (fraction, exponent) = factors.map(libm::frexp).fold((1.0, 0), |(fraction, exponent), factor| {
        let (fraction, carry) = libm::frexp(fraction * factor.0);
        (fraction, exponent + factor.1 + carry)
    });
    libm::ldexp(fraction, exponent)
}
