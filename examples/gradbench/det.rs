//! A determinant by cofactors. Every minor is computed anew, so this does the intended `ell!` products.

use egrad::prelude::*;

use crate::Function;

/// The minors of a matrix up to this size are computed as one batch; those of a larger one, in turn.
const MAX_BATCHED: usize = 6;

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("primal", |job| job.answer(job.array("/A")?, of_rows(job.count("/ell")?))),
    ("gradient", |job| job.answer(job.array("/A")?, grad(of_rows(job.count("/ell")?)))),
];

fn of_rows(ell: usize) -> impl Fn(Tensor) -> Tensor {
    move |flat| det(flat.reshape([ell, ell]))
}

fn det(a: Tensor) -> Tensor {
    let n = a.dim(0);
    if n <= 1 {
        return a.prod();
    }
    let columns = arange(0, n as i64, 1);
    let term = |(p, a_p): (Tensor, Tensor)| {
        let others = select(columns.slice(..-1).lt(p), columns.slice(..-1), columns.slice(1..));
        select((p % 2).eq(0), a_p, -a_p) * det(a.slice(1..).gather(others, 1))
    };
    let first_row = (columns, a.slice(0));
    if n <= MAX_BATCHED {
        vmap(term)(first_row).sum()
    } else {
        fold(constant(0.0), first_row, |sum, entry| sum + term(entry))
    }
}
