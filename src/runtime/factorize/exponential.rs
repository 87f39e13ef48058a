//! The exponential of a finite matrix, by scaling and squaring a Padé approximant, as in Higham, "The scaling and squaring
//! method for the matrix exponential revisited" (2005).

use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Mat, MatMut, MatRef};

use super::{Exists, blocked, matrix, square};
use crate::error::Result;

const DEGREE: usize = 13;
/// Up to this 1-norm, the approximant is right to the last bit.
pub(crate) const PADE_MAX_NORM: f64 = 5.371920351148152;

/// Those of the approximant's numerator, from the constant term up.
pub(crate) fn pade_coefficients() -> [f64; DEGREE + 1] {
    let mut coefficients = [1.0; DEGREE + 1];
    for k in 1..=DEGREE {
        coefficients[k] = coefficients[k - 1] * (DEGREE + 1 - k) as f64 / (k * (2 * DEGREE + 1 - k)) as f64;
    }
    coefficients
}

pub(super) fn expm(a: MatRef<'_, f64>, mut result: MatMut<'_, f64>, threads: usize) -> Result<Exists> {
    let side = a.nrows();
    let times = |left: &Mat<f64>, right: &Mat<f64>| {
        let mut product = matrix(side, side, |_, _| 0.0)?;
        blocked::product(product.as_mut(), left.as_ref(), right.as_ref(), threads);
        Ok::<_, crate::Error>(product)
    };
    let norm = a.col_iter().map(|column| column.iter().map(|it| it.abs() / PADE_MAX_NORM).sum()).fold(0.0, f64::max);
    let squarings = libm::frexp(norm).1.max(0);
    let x = matrix(side, side, |row, column| libm::ldexp(a[(row, column)], -squarings))?;
    let x2 = times(&x, &x)?;
    let x4 = times(&x2, &x2)?;
    let x6 = times(&x4, &x2)?;

    let coefficients = pade_coefficients();
    // The polynomial in x² with every other coefficient from the `first`.
    let every_other = |first: usize| {
        let cubic = |at: (usize, usize), from: usize| -> f64 {
            [&x2, &x4, &x6].iter().zip(coefficients[from..].iter().step_by(2)).map(|(power, it)| it * power[at]).sum()
        };
        let high = times(&x6, &matrix(side, side, |row, column| cubic((row, column), first + 8))?)?;
        matrix(side, side, |row, column| {
            high[(row, column)] + cubic((row, column), first + 2) + coefficients[first] * f64::from(row == column)
        })
    };
    let (even, odd) = (every_other(0)?, times(&x, &every_other(1)?)?);
    let with_sign = |sign: f64| matrix(side, side, |row, column| even[(row, column)] + sign * odd[(row, column)]);
    let exists = square::solve(with_sign(-1.0)?.as_ref(), with_sign(1.0)?.as_ref(), result.rb_mut(), threads)?;

    let mut root = x;
    for _ in 0..squarings {
        root.copy_from(result.rb());
        blocked::product(result.rb_mut(), root.as_ref(), root.as_ref(), threads);
    }
    Ok(exists)
}
