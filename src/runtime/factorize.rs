//! Factorisations and what they solve, on nalgebra and in `f64`. The interpreters call these too.
//!
//! nalgebra aborts where memory runs out. So every matrix is allocated here, and it is asked only to work in place.

use std::mem::MaybeUninit;
use std::slice;

use nalgebra::DMatrix;

use crate::data::{Element, Scalar};
use crate::error::{Result, error};

type Matrix = DMatrix<f64>;

/// The most rows for formulas in minors, which are shorter than elimination up to here, and need no pivots.
pub(crate) const MAX_ROWS_BY_MINORS: usize = 4;

/// What is computed from a square matrix.
#[derive(Clone, Copy)]
pub(crate) enum Factorization {
    Solve,
    SolveLower,
    SolveUpper,
    Cholesky,
    Cofactors,
    Det,
    DetSign,
    LogAbsDet,
    LogDet,
}

/// As [`batch`], on the start and the length of each operand and of the result.
///
/// # Safety
///
/// The operands must be initialised elements of `T`, and the result room for such elements that overlaps neither.
pub(crate) unsafe fn run<T>(op: Factorization, side: usize, [a, b, result]: [(*mut u8, usize); 3]) -> Result<()>
where
    T: Element + Into<f64>,
{
    // SAFETY: as the caller promises.
    let ([a, b], result) = unsafe {
        let operands = [a, b].map(|(start, len)| slice::from_raw_parts(start.cast::<T>(), len));
        (operands, slice::from_raw_parts_mut(result.0.cast::<MaybeUninit<T>>(), result.1))
    };
    let mut cells = result.iter_mut();
    batch(op, side, a, b, |value| _ = cells.next().map(|cell| cell.write(value)))
}

/// Applies `op` to each matrix of `side` rows in `a`, with the corresponding one in `b` if it takes two.
pub(crate) fn batch<T>(op: Factorization, side: usize, a: &[T], b: &[T], mut write: impl FnMut(T)) -> Result<()>
where
    T: Element + Into<f64>,
{
    let count = if b.is_empty() { 0 } else { a.len() / (side * side) };
    let mut write = |value: f64| write(Scalar::F64(value).to());
    for position in 0..count {
        let operand = |all: &[T]| {
            let columns = all.len() / count / side;
            matrix(side, columns, |row, column| all[(position * side + row) * columns + column].into())
        };
        let (result, exists) = match op {
            Factorization::Solve | Factorization::SolveLower | Factorization::SolveUpper => {
                solve(op, operand(a)?, operand(b)?)
            }
            Factorization::Cholesky => cholesky(operand(a)?)?,
            Factorization::Cofactors if side <= MAX_ROWS_BY_MINORS => (signed_minors(&operand(a)?)?, true),
            Factorization::Cofactors => cofactors(operand(a)?)?,
            Factorization::Det | Factorization::DetSign | Factorization::LogAbsDet | Factorization::LogDet => {
                write(determinant(op, operand(a)?));
                continue;
            }
        };
        result.row_iter().for_each(|row| row.iter().for_each(|&value| write(if exists { value } else { f64::NAN })));
    }
    Ok(())
}

fn matrix(rows: usize, columns: usize, element: impl Fn(usize, usize) -> f64) -> Result<Matrix> {
    let mut elements = Vec::new();
    (elements.try_reserve_exact(rows * columns))
        .map_err(|_| error!(Limit, "not enough memory to factorise with a matrix of {rows} by {columns}"))?;
    (0..columns).for_each(|column| elements.extend((0..rows).map(|row| element(row, column))));
    Ok(Matrix::from_vec(rows, columns, elements))
}

/// The solution, and whether there is one.
fn solve(op: Factorization, a: Matrix, mut b: Matrix) -> (Matrix, bool) {
    let exists = match op {
        Factorization::SolveLower => a.solve_lower_triangular_mut(&mut b),
        Factorization::SolveUpper => a.solve_upper_triangular_mut(&mut b),
        _ => a.lu().solve_mut(&mut b),
    };
    (b, exists)
}

/// The factor of the symmetric part, and whether there is one.
fn cholesky(mut a: Matrix) -> Result<(Matrix, bool)> {
    let side = a.nrows();
    for (row, column) in (0..side).flat_map(|column| (column..side).map(move |row| (row, column))) {
        a[(row, column)] = a[(row, column)] * 0.5 + a[(column, row)] * 0.5;
    }
    a.cholesky().map_or_else(|| Ok((matrix(side, side, |_, _| 0.0)?, false)), |factors| Ok((factors.unpack(), true)))
}

fn determinant(op: Factorization, a: Matrix) -> f64 {
    // The search for a pivot would pass over a NaN.
    if a.iter().any(|value| value.is_nan()) {
        return f64::NAN;
    }
    let factors = a.lu();
    let (pivots, parity) = (factors.lu_internal().diagonal(), factors.p().determinant::<f64>());
    let sign = pivots.iter().fold(parity, |sign, &pivot| if pivot == 0.0 { 0.0 } else { sign * pivot.signum() }) + 0.0;
    match op {
        Factorization::Det => parity * product(pivots.iter().copied()) + 0.0,
        Factorization::DetSign => sign,
        Factorization::LogDet if sign < 0.0 => f64::NAN,
        _ => pivots.iter().map(|pivot| libm::log(pivot.abs())).sum(),
    }
}

fn signed_minors(a: &Matrix) -> Result<Matrix> {
    matrix(a.nrows(), a.ncols(), |row, column| {
        let minor = a.clone().remove_row(row).remove_column(column).determinant();
        if (row + column).is_multiple_of(2) { minor } else { -minor }
    })
}

/// With complete pivoting, `p a q = l d u` for a diagonal `d` and triangular factors of unit diagonal, even if `a` is singular.
/// Then the adjugate is `± q u⁻¹ adj(d) l⁻¹ p`, in which nothing is divided by a pivot that is zero.
fn cofactors(a: Matrix) -> Result<(Matrix, bool)> {
    let (side, exists) = (a.nrows(), a.iter().all(|value| value.is_finite()));
    let factors = a.full_piv_lu();
    let (both, pivots) = (factors.lu_internal(), factors.lu_internal().diagonal());
    let parity = factors.p().determinant::<f64>() * factors.q().determinant::<f64>();

    let mut adjugate = matrix(side, side, |row, column| f64::from(row == column))?;
    factors.p().permute_rows(&mut adjugate);
    both.solve_lower_triangular_with_diag_mut(&mut adjugate, 1.0);
    for (row, mut elements) in adjugate.row_iter_mut().enumerate() {
        elements *= parity * product((0..side).filter(|&other| other != row).map(|other| pivots[other]));
    }
    // After a pivot of zero, the rest of the factor is zero too.
    let upper = matrix(side, side, |row, column| match pivots[row] {
        0.0 => f64::from(row == column),
        pivot => both[(row, column)] / pivot,
    })?;
    upper.solve_upper_triangular_mut(&mut adjugate);
    factors.q().inv_permute_rows(&mut adjugate);
    adjugate.transpose_mut();
    adjugate.add_scalar_mut(0.0);
    Ok((adjugate, exists))
}

/// The exponent is kept apart, so that the product overflows only if its result does.
fn product(factors: impl Iterator<Item = f64>) -> f64 {
    let (fraction, exponent) = factors.map(libm::frexp).fold((1.0, 0), |(fraction, exponent), factor| {
        let (fraction, carry) = libm::frexp(fraction * factor.0);
        (fraction, exponent + factor.1 + carry)
    });
    libm::ldexp(fraction, exponent)
}
