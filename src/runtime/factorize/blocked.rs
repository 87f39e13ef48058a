//! Substitution, products, and the factorisations of Cholesky and LU, in strips of columns that threads share.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting::factor as lu;
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve as triangular;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use super::{Exists, workspace};
use crate::error::Result;
use crate::runtime::pool;

/// The columns of a strip. Wider ones make faster products, and leave more of the work to one thread.
const WIDTH: usize = 96;

/// The part of a matrix that a substitution reads.
#[derive(Clone, Copy)]
pub(super) enum Half {
    Lower,
    /// With ones in the place of the diagonal.
    UnitLower,
    Upper,
}

/// Runs `task` on each strip, with the number of its first column.
pub(super) fn in_strips(whole: MatMut<'_, f64>, threads: usize, task: impl Fn(usize, MatMut<'_, f64>) + Sync) {
    let (columns, mut rest) = (whole.ncols(), Some(whole));
    let strips = (0..columns).step_by(WIDTH).map(move |start| {
        let (strip, others) = rest.take().expect("it is put back").split_at_col_mut(WIDTH.min(columns - start));
        rest = Some(others);
        (start, strip)
    });
    pool::for_each_item(strips, threads, |(start, strip)| task(start, strip));
}

/// Replaces `sides` by the solution, on this thread.
pub(super) fn substitute(a: MatRef<'_, f64>, half: Half, sides: MatMut<'_, f64>) {
    match half {
        Half::Lower => triangular::solve_lower_triangular_in_place(a, sides, Par::Seq),
        Half::UnitLower => triangular::solve_unit_lower_triangular_in_place(a, sides, Par::Seq),
        Half::Upper => triangular::solve_upper_triangular_in_place(a, sides, Par::Seq),
    }
}

pub(super) fn product(result: MatMut<'_, f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>, threads: usize) {
    in_strips(result, threads, |start, strip| {
        let right = right.subcols(start, strip.ncols());
        matmul(strip, Accum::Replace, left, right, 1.0, Par::Seq);
    });
}

fn subtract_product(from: MatMut<'_, f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    matmul(from, Accum::Add, left, right, -1.0, Par::Seq);
}

/// Replaces the lower half by the factor, and spoils the upper.
pub(super) fn cholesky(mut a: MatMut<'_, f64>, threads: usize) -> Result<Exists> {
    let mut memory =
        workspace(llt::cholesky_in_place_scratch::<f64>(WIDTH.min(a.ncols()), Par::Seq, Default::default()))?;
    while a.ncols() > 0 {
        let (width, stack) = (WIDTH.min(a.ncols()), MemStack::new(&mut memory));
        let (mut corner, _, mut below, mut rest) = a.split_at_mut(width, width);
        if llt::cholesky_in_place(corner.rb_mut(), Default::default(), Par::Seq, stack, Default::default()).is_err() {
            return Ok(false);
        }
        in_strips(below.rb_mut().transpose_mut(), threads, |_, rows| substitute(corner.rb(), Half::Lower, rows));
        in_strips(rest.rb_mut(), threads, |start, strip| {
            let own_rows = below.rb().subrows(start, strip.ncols());
            subtract_product(strip.get_mut(start.., ..), below.rb().get(start.., ..), own_rows.transpose());
        });
        a = rest;
    }
    Ok(true)
}

/// The exchanges of rows that pivoting made.
pub(super) struct Pivoting {
    /// For each row of the factors, the matrix's own.
    pub order: Vec<usize>,
    /// The determinant of that permutation.
    pub parity: f64,
}

/// Replaces a square matrix by its two factors. After a pivot of zero they are NaN.
pub(super) fn lu(mut a: MatMut<'_, f64>, threads: usize) -> Result<Pivoting> {
    let side = a.ncols();
    let mut memory =
        workspace(lu::lu_in_place_scratch::<usize, f64>(side, WIDTH.min(side), Par::Seq, Default::default()))?;
    let (mut pivoting, mut order, mut inverse) =
        (Pivoting { order: (0..side).collect(), parity: 1.0 }, vec![0; side], vec![0; side]);
    for start in (0..side).step_by(WIDTH) {
        let (done, open) = a.rb_mut().get_mut(start.., ..).split_at_col_mut(start);
        let (mut panel, rest) = open.split_at_col_mut(WIDTH.min(side - start));
        let (order, stack) = (&mut order[start..], MemStack::new(&mut memory));
        let (info, _) =
            lu::lu_in_place(panel.rb_mut(), order, &mut inverse[start..], Par::Seq, stack, Default::default());
        let moves: Vec<_> = order.iter().copied().enumerate().filter(|(to, from)| to != from).collect();
        pivoting.parity *= parity(info.transposition_count);
        move_rows(&mut pivoting.order[start..], &moves);

        let move_all = |strip: MatMut<'_, f64>| {
            let columns = strip.try_as_col_major_mut().expect("it is a copy").col_iter_mut();
            columns.for_each(|column| move_rows(column.as_slice_mut(), &moves));
        };
        move_all(done);
        let (corner, below) = panel.rb().split_at_row(panel.ncols());
        in_strips(rest, threads, |_, mut strip| {
            move_all(strip.rb_mut());
            let (mut upper, lower) = strip.split_at_row_mut(corner.nrows());
            substitute(corner, Half::UnitLower, upper.rb_mut());
            subtract_product(lower, below, upper.rb());
        });
    }
    Ok(pivoting)
}

pub(super) fn parity(exchanges: usize) -> f64 {
    if exchanges.is_multiple_of(2) { 1.0 } else { -1.0 }
}

/// Each of a panel's exchanges moves at most two rows.
fn move_rows<T: Copy + Default>(column: &mut [T], moves: &[(usize, usize)]) {
    let mut moved = [T::default(); 2 * WIDTH];
    moves.iter().zip(&mut moved).for_each(|(&(_, from), element)| *element = column[from]);
    moves.iter().zip(moved).for_each(|(&(to, _), element)| column[to] = element);
}
