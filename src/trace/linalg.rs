//! Linear algebra. The last two axes are a matrix's, and any before them a batch's.

use super::call::{compose, record};
use super::tensor::Tensor;
use crate::ir::{self, Compare, Decomposition, Linalg, Op};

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

    /// NumPy's `dot`: the sums of products along this tensor's last axis and `other`'s last but one, or its only one. With
    /// a scalar, it is the plain product.
    #[track_caller]
    pub fn dot(self, other: Self) -> Self {
        compose("dot", &[self, other], |x| Ok(x[0].dot(x[1])))
    }

    /// The sum of each matrix's [`diagonal`](Self::diagonal).
    #[track_caller]
    pub fn trace(self) -> Self {
        compose("trace", &[self], |x| x[0].trace())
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
        factorize(Linalg::Cholesky, self)
    }

    /// The logarithm of each matrix's determinant: `-inf` if that is zero, and NaN if it is negative.
    #[track_caller]
    pub fn logdet(self) -> Self {
        factorize(Linalg::LogDet, self)
    }

    /// The determinant of each matrix. Its gradient is the matrix of cofactors, which a singular matrix has too.
    #[track_caller]
    pub fn det(self) -> Self {
        factorize(Linalg::Det, self)
    }

    /// The sign of each determinant, and the logarithm of its magnitude: 0 and `-inf` for a singular matrix.
    #[track_caller]
    pub fn slogdet(self) -> (Self, Self) {
        (factorize(Linalg::DetSign, self), factorize(Linalg::LogAbsDet, self))
    }

    /// The inverse of each matrix. To multiply by it, [`solve`](Self::solve) is quicker and more accurate.
    #[track_caller]
    pub fn inv(self) -> Self {
        compose("inv", &[self], |x| x[0].inverse())
    }

    /// `(q, r)` with `q @ r` equal to each matrix: `q` has orthonormal columns, as many as the shorter side, and `r` is upper
    /// triangular with a diagonal that is not negative.
    #[track_caller]
    pub fn qr(self) -> (Self, Self) {
        decompose(Decomposition::Qr, self).into()
    }

    /// The eigenvalues in rising order, and the eigenvectors as columns, of the mean of each matrix and its transpose. The
    /// largest element of each vector is positive.
    ///
    /// Where eigenvalues are equal within rounding, the derivative does not turn their vectors into each other.
    ///
    /// ```
    /// use egrad::prelude::*;
    ///
    /// let largest = |a: Tensor| a.eigh().0.slice(-1);
    /// let (value, slope) = jit(value_and_grad(largest)).call(Array::from([[1.0, 0.0], [0.0, 3.0]]))?;
    /// assert_eq!((value, slope), (Array::from(3.0), Array::from([[0.0, 0.0], [0.0, 1.0]])));
    /// # Ok::<(), egrad::Error>(())
    /// ```
    #[track_caller]
    pub fn eigh(self) -> (Self, Self) {
        decompose(Decomposition::Eigh, self).into()
    }

    /// `(u, s, vt)` with `u @ diag(s) @ vt` equal to each matrix. There are as many singular values as the shorter side, in
    /// falling order, and the largest element of each column of `u` is positive. Equal ones are treated as in
    /// [`eigh`](Self::eigh).
    #[track_caller]
    pub fn svd(self) -> (Self, Self, Self) {
        decompose(Decomposition::Svd, self).into()
    }

    /// The pseudoinverse of each matrix. A singular value counts as zero up to the largest times the longer side times the
    /// dtype's epsilon, and the derivative is that at a constant rank.
    #[track_caller]
    pub fn pinv(self) -> Self {
        factorize(Linalg::Pinv, self)
    }

    /// The `x` that brings `self.matmul(x)` closest to `b`, a vector or matrices; and if several do, the one of least norm.
    /// The rank is found as for [`pinv`](Self::pinv).
    #[track_caller]
    pub fn lstsq(self, b: Self) -> Self {
        compose("lstsq", &[self, b], |x| x[0].least_squares(x[1]))
    }

    /// The exponential of each matrix.
    #[track_caller]
    pub fn expm(self) -> Self {
        factorize(Linalg::Expm, self)
    }
}

#[track_caller]
fn decompose<const N: usize>(op: Decomposition, a: Tensor) -> [Tensor; N] {
    let factors = record(op.name(), &[a], N, |b, values| b.try_add(Op::Decompose(op), values));
    std::array::from_fn(|position| factors[position])
}

#[track_caller]
fn factorize(op: Linalg, a: Tensor) -> Tensor {
    record(op.name(), &[a], 1, |b, values| b.try_add(Op::Linalg(op), values))[0]
}

#[track_caller]
fn solve(op: Linalg, a: Tensor, b: Tensor) -> Tensor {
    compose(op.name(), &[a, b], |x| x[0].solve(op, x[1]))
}
