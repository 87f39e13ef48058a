//! Small linear algebra. The last two axes are a matrix's, and any before them a batch's.

use super::call::{Call, record};
use super::tensor::Tensor;
use crate::error::Result;
use crate::ir::{self, Compare, Expr, Linalg, Op};

/// Records what `build` makes of some operands. Its ops are checked, but it must check the ranks that it relies on.
#[track_caller]
fn compose(
    name: &'static str,
    operands: &[Tensor],
    build: impl for<'b> FnOnce(&[Expr<'b>]) -> Result<Expr<'b>>,
) -> Tensor {
    let recorded = Call::here(name).record_all(operands, |state, values| {
        let result = build(&values.iter().map(|&value| state.builder.expr(value)).collect::<Vec<_>>());
        Ok(smallvec::smallvec![state.builder.take_failure().and(result)?.value])
    });
    recorded.map_or_else(super::poison, |tensors| tensors[0])
}

/// A sum of products, written as in NumPy: `"ij,jk->ik"` is a matrix product, `"ii"` a trace, and `"...i,...i->..."` a
/// batch of dot products. Without `->`, the result has the letters that occur once, in alphabetical order.
///
/// The operands are multiplied from left to right. Axes of one letter must have one length.
///
/// ```
/// use egrad::prelude::*;
///
/// let (a, x) = (constant([[1, 2], [3, 4]]), constant([1, 10]));
/// assert_eq!(einsum("i,ij,j", [x, a, x]).eval()?.item::<i32>()?, 451);
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn einsum(subscripts: &str, operands: impl AsRef<[Tensor]>) -> Tensor {
    compose("einsum", operands.as_ref(), |operands| ir::einsum(subscripts, operands))
}

/// # Linear algebra
///
/// Factorisations are computed in `f64`. Where one does not exist, because a pivot is exactly zero or a matrix is not
/// positive definite, all of that matrix's result is NaN.
impl Tensor {
    /// The products of each element with each of `other`'s: this tensor's axes, and then those.
    #[track_caller]
    pub fn outer(self, other: Self) -> Self {
        compose("outer", &[self, other], |x| Ok(x[0].outer(x[1])))
    }

    /// The cross product along the last axis, which has length 3.
    #[track_caller]
    pub fn cross(self, other: Self) -> Self {
        compose("cross", &[self, other], |x| x[0].cross(x[1]))
    }

    /// The square matrices that have the last axis on their diagonal, and zeros elsewhere.
    #[track_caller]
    pub fn diag(self) -> Self {
        compose("diag", &[self], |x| x[0].diag())
    }

    /// The diagonal of each matrix.
    #[track_caller]
    pub fn diagonal(self) -> Self {
        compose("diagonal", &[self], |x| x[0].diagonal())
    }

    /// Each matrix with zeros above its diagonal; or above the one that is `offset` columns to the right of that.
    #[track_caller]
    pub fn tril(self, offset: i32) -> Self {
        compose("tril", &[self], |x| x[0].triangle(Compare::LessEqual, offset))
    }

    /// Each matrix with zeros below its diagonal; or below the one that is `offset` columns to the right of that.
    #[track_caller]
    pub fn triu(self, offset: i32) -> Self {
        compose("triu", &[self], |x| x[0].triangle(Compare::GreaterEqual, offset))
    }

    /// The `x` for which `self.matmul(x)` is `b`, a vector or matrices.
    ///
    /// ```
    /// use egrad::prelude::*;
    ///
    /// let x = constant([[0.0, 2.0], [4.0, 0.0]]).solve(constant([6.0, 8.0]));
    /// assert_eq!(x.eval()?, Array::from([2.0, 3.0]));
    /// # Ok::<(), egrad::Error>(())
    /// ```
    #[track_caller]
    pub fn solve(self, b: Self) -> Self {
        solve(Linalg::Solve, self, b)
    }

    /// As [`solve`](Self::solve), reading only the diagonal and what is below it.
    #[track_caller]
    pub fn solve_lower(self, b: Self) -> Self {
        solve(Linalg::SolveLower, self, b)
    }

    /// As [`solve`](Self::solve), reading only the diagonal and what is above it.
    #[track_caller]
    pub fn solve_upper(self, b: Self) -> Self {
        solve(Linalg::SolveUpper, self, b)
    }

    /// The lower triangular `l` for which `l lᵀ` is the mean of each matrix and its transpose.
    #[track_caller]
    pub fn cholesky(self) -> Self {
        record("cholesky", &[self], 1, |b, values| b.try_add(Op::Linalg(Linalg::Cholesky), values))[0]
    }

    /// The logarithm of each matrix's determinant: `-inf` if that is zero, and NaN if it is negative.
    #[track_caller]
    pub fn logdet(self) -> Self {
        record("logdet", &[self], 1, |b, values| b.try_add(Op::Linalg(Linalg::LogDet), values))[0]
    }
}

#[track_caller]
fn solve(op: Linalg, a: Tensor, b: Tensor) -> Tensor {
    compose(op.name(), &[a, b], |x| x[0].solve(op, x[1]))
}
