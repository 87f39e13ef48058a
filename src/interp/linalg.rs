//! Factorisations and what they solve, on nalgebra and in `f64`. Compiled code calls these too.

use nalgebra::DMatrix;

use crate::data::{Element, Scalar};
use crate::ir::Linalg;

/// Applies `op` to each matrix of `side` rows in `a`, with the corresponding one in `b` if it takes two.
pub(crate) fn batch<T: Element + Into<f64>>(op: Linalg, side: usize, a: &[T], b: &[T], mut write: impl FnMut(T)) {
    let count = if b.is_empty() { 0 } else { a.len() / (side * side) };
    let matrix = |all: &[T], position: usize| {
        let size = all.len() / count;
        DMatrix::from_row_iterator(side, size / side, all[position * size..][..size].iter().map(|&value| value.into()))
    };
    for position in 0..count {
        let result = one(op, matrix(a, position), matrix(b, position));
        result.transpose().iter().for_each(|&value| write(Scalar::F64(value).to()));
    }
}

fn one(op: Linalg, a: DMatrix<f64>, b: DMatrix<f64>) -> DMatrix<f64> {
    let (side, columns) = (a.nrows(), if op == Linalg::Cholesky { a.ncols() } else { b.ncols() });
    let result = match op {
        Linalg::Solve => a.lu().solve(&b),
        Linalg::SolveLower => a.solve_lower_triangular(&b),
        Linalg::SolveUpper => a.solve_upper_triangular(&b),
        Linalg::Cholesky => (&a * 0.5 + a.transpose() * 0.5).cholesky().map(|factors| factors.unpack()),
        Linalg::LogDet => {
            let factors = a.lu();
            let pivots = factors.u().diagonal();
            let sign = pivots.iter().fold(factors.p().determinant::<f64>(), |sign, pivot| sign * pivot.signum());
            let size: f64 = pivots.iter().map(|pivot| libm::log(pivot.abs())).sum();
            Some(DMatrix::from_element(1, 1, if sign > 0.0 || size == f64::NEG_INFINITY { size } else { f64::NAN }))
        }
    };
    result.unwrap_or_else(|| DMatrix::from_element(side, columns, f64::NAN))
}
