//! Factorisations and what they solve, on faer and in `f64`. The interpreters call these too.
//!
//! faer's own types panic where memory runs out, and its threads would make a result depend on their number. So every
//! matrix is allocated here, faer works in place on one thread, and [`blocked`] shares out blocks of fixed sizes.

mod blocked;
mod exponential;
mod orthogonal;
mod square;

use std::sync::{Mutex, PoisonError};

use faer::dyn_stack::{MemBuffer, StackReq};
use faer::{Mat, MatMut, MatRef};

pub(crate) use self::exponential::{PADE_MAX_NORM, pade_coefficients};
use super::pool;
use crate::error::{Error, Result, error};

/// The most rows for formulas in minors, which are shorter than elimination up to here, and need no pivots.
pub(crate) const MAX_ROWS_BY_MINORS: usize = 4;

/// What is computed from a matrix.
#[derive(Clone, Copy, PartialEq, Eq)]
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
    Expm,
    Qr,
    Eigh,
    Svd,
}

/// Whether a matrix has what was asked for. If not, its results are filled with NaN.
type Exists = bool;

/// Applies `op` to each matrix in `a`, which has this `shape`, with the corresponding one in `b` if it takes two. All
/// are row-major, and the results that `op` does not have are empty.
pub(crate) fn batch(
    op: Factorization,
    shape: &[usize],
    [a, b]: [&[f64]; 2],
    mut results: [&mut [f64]; 3],
    threads: usize,
) -> Result<()> {
    let (Some(&[rows, columns]), false) = (shape.last_chunk(), a.is_empty() || b.is_empty()) else { return Ok(()) };
    let count = a.len() / (rows * columns);
    let (lens, failure) = (results.each_ref().map(|all| all.len() / count), Mutex::new(Ok(())));
    let problems = a.chunks(a.len() / count).zip(b.chunks(b.len() / count)).map(move |operands| {
        (operands, [0, 1, 2].map(|it| results[it].split_off_mut(..lens[it]).expect("each matrix has its results")))
    });
    let (across, within) = if count >= threads { (threads, 1) } else { (1, threads) };
    pool::for_each_item(problems, across, |((a, b), mut results)| {
        let [a, b] = [a, b].map(|it| MatRef::from_row_major_slice(it, rows, it.len() / rows));
        match one(op, a, b, &mut results, within) {
            Ok(true) => {}
            Ok(false) => results.iter_mut().for_each(|result| result.fill(f64::NAN)),
            Err(error) => *failure.lock().unwrap_or_else(PoisonError::into_inner) = Err(error),
        }
    });
    failure.into_inner().unwrap_or_else(PoisonError::into_inner)
}

fn one(
    op: Factorization,
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
    results: &mut [&mut [f64]; 3],
    threads: usize,
) -> Result<Exists> {
    use Factorization::*;
    let ([first, second, third], rows, rank) = (results, a.nrows(), a.nrows().min(a.ncols()));
    match op {
        Solve => square::solve(a, b, by_rows(first, rows), threads),
        SolveLower => Ok(square::substitute(a, b, by_rows(first, rows), blocked::Half::Lower, threads)),
        SolveUpper => Ok(square::substitute(a, b, by_rows(first, rows), blocked::Half::Upper, threads)),
        Cholesky => square::cholesky(a, first, threads),
        Cofactors => square::cofactors(a, by_rows(first, rows)),
        Det | DetSign | LogAbsDet | LogDet => {
            square::determinant(op, a, threads).map(|it| first[0] = it).map(|()| true)
        }
        Expm | Qr | Eigh | Svd if !a.is_all_finite() => Ok(false),
        Expm => exponential::expm(a, by_rows(first, rows), threads),
        Qr => orthogonal::qr(a, by_rows(first, rows), by_rows(second, rank)),
        Eigh => orthogonal::eigh(a, first, by_rows(second, rows)),
        Svd => orthogonal::svd(a, by_rows(first, rows), second, by_rows(third, rank)),
    }
}

fn by_rows(elements: &mut [f64], rows: usize) -> MatMut<'_, f64> {
    let columns = elements.len() / rows;
    MatMut::from_row_major_slice_mut(elements, rows, columns)
}

fn matrix(rows: usize, columns: usize, element: impl FnMut(usize, usize) -> f64) -> Result<Mat<f64>> {
    let mut matrix = Mat::new();
    matrix.try_reserve(rows, columns).map_err(out_of_memory)?;
    matrix.resize_with(rows, columns, element);
    Ok(matrix)
}

fn copy(a: MatRef<'_, f64>) -> Result<Mat<f64>> {
    matrix(a.nrows(), a.ncols(), |row, column| a[(row, column)])
}

fn identity(rows: usize, columns: usize) -> Result<Mat<f64>> {
    matrix(rows, columns, |row, column| f64::from(row == column))
}

fn workspace(need: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(need).map_err(out_of_memory)
}

fn out_of_memory<E>(_: E) -> Error {
    error!(Limit, "not enough memory to factorise a matrix")
}
