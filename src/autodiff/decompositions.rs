//! The derivatives of `qr`, `eigh`, `svd` and `pinv`.
//!
//! An orthogonal factor `q` moves by `q @ turn`, for a skew-symmetric *turn*. Between two eigenvectors that turn is divided
//! by the gap between their eigenvalues. Where there is no gap, any basis of their plane is as good as another, so the
//! turn is taken to be zero.

use super::tape::{Linear, Tangent};
use crate::ir::{Cut, Decomposition, Expr, Linalg, Op, Over};

/// The tangents of the `factors` of `a`.
pub(super) fn tangents<'a>(op: Decomposition, a: Expr<'a>, da: Tangent<'a>, factors: &[Expr<'a>]) -> Vec<Tangent<'a>> {
    match op {
        Decomposition::Qr => qr(da, factors[0], factors[1]).into(),
        Decomposition::Eigh => eigh(a, da, factors[0], factors[1]).into(),
        Decomposition::Svd => svd(a, da, factors[0], factors[1], factors[2]).into(),
    }
}

/// The columns that decide `q` must be independent.
fn qr<'a>(da: Tangent<'a>, q: Expr<'a>, r: Expr<'a>) -> [Tangent<'a>; 2] {
    let (last, qt) = (r.rank() - 1, q.matrix_transpose());
    let deciding = Cut::span(0, r.shape()[last - 1]);
    let square = r.slice_axis(last, deciding);
    let sides =
        da.apply(Op::slice_axis(&q.shape().splice(last, &r.shape()[last..]), last, deciding)).matrix_transpose();
    let over_r =
        sides.through(qt, |it| Linear::Solve(Linalg::SolveLower, square.matrix_transpose(), it)).matrix_transpose();
    let inside = over_r.after(qt);
    let below = inside.only_where(square.column_minus_row().lt(0.0));
    let turn = below - below.matrix_transpose();
    [over_r + (turn - inside).after(q), (da.after(qt) - turn.times(r)).only_where(r.column_minus_row().ge(0.0))]
}

fn eigh<'a>(a: Expr<'a>, da: Tangent<'a>, values: Expr<'a>, vectors: Expr<'a>) -> [Tangent<'a>; 2] {
    let inside = da.times(vectors).after(vectors.matrix_transpose());
    let ([of_row, of_column], level) = (spread(values), level(a, values));
    let turn = (inside + inside.matrix_transpose()) * (0.5 * inverse_above(of_column - of_row, level));
    [diagonal(inside, vectors), turn.after(vectors)]
}

fn svd<'a>(a: Expr<'a>, da: Tangent<'a>, u: Expr<'a>, values: Expr<'a>, vt: Expr<'a>) -> [Tangent<'a>; 3] {
    let (ut, v) = (u.matrix_transpose(), vt.matrix_transpose());
    let (inside, [of_row, of_column], level) = (da.times(v).after(ut), spread(values), level(a, values));
    // The symmetric part turns both factors alike, and so leaves `u @ vt` as it is. The rest needs no gap.
    let alike = (inside + inside.matrix_transpose()) * (0.5 * inverse_above(of_column - of_row, level));
    let opposite = (inside - inside.matrix_transpose()) * (0.5 * inverse_above(of_column + of_row, level));
    let (mut du, mut dvt) = ((alike + opposite).after(u), (opposite - alike).times(vt));
    // The longer factor can also leave the space that it spans.
    if u.shape()[a.rank() - 2] > vt.shape()[a.rank() - 1] {
        du = du + (da.times(v) - inside.after(u)) * inverse_above(of_column, level);
    } else if u.shape() != vt.shape() {
        dvt = dvt + (da.after(ut) - inside.times(vt)) * inverse_above(of_row, level);
    }
    [du, diagonal(inside, of_row + of_column), dvt]
}

/// Golub and Pereyra's formula for the pseudoinverse `p` at a constant rank, with no square of the longer side.
pub(super) fn pinv<'a>(a: Expr<'a>, da: Tangent<'a>, p: Expr<'a>) -> Tangent<'a> {
    let (at, pt) = (a.matrix_transpose(), p.matrix_transpose());
    if a.shape()[a.rank() - 2] < a.shape()[a.rank() - 1] {
        return pinv(at, da.matrix_transpose(), pt).matrix_transpose();
    }
    let dat = da.matrix_transpose();
    let (off_range, by_rows) = (dat - dat.times(a).times(p), dat.times(pt));
    off_range.after(p.matmul(pt)) + (by_rows - by_rows.after(p.matmul(a)) - da.after(p)).times(p)
}

/// The values as a column and as a row.
fn spread(values: Expr<'_>) -> [Expr<'_>; 2] {
    [values.expand_dims(values.rank()), values.expand_dims(values.rank() - 1)]
}

/// Up to this, a gap between `values` may be no more than rounding.
fn level<'a>(a: Expr<'a>, values: Expr<'a>) -> Expr<'a> {
    4.0 * a.rounding_level(values).expand_dims(values.rank())
}

fn inverse_above<'a>(x: Expr<'a>, level: Expr<'a>) -> Expr<'a> {
    let is_small = x.abs().le(level);
    (!is_small).cast(x.dtype()) / is_small.select(x.number(1.0), x)
}

fn diagonal<'a>(tangent: Tangent<'a>, like: Expr<'a>) -> Tangent<'a> {
    tangent.only_where(like.column_minus_row().eq(0.0)).sum(&Over::along(like.rank() - 1))
}
