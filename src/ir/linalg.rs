//! The ops that factorise matrices, and helpers for the rules that work on matrices.

use super::pointwise::op_table;
use super::{Compare, Cut, Expr, Op, Over, Padding, Reduction};
use crate::data::{DType, Shape, Type};
use crate::error::{Result, ensure, error};

op_table! {
    /// An op on a batch of square matrices. Those that solve take a batch of right-hand sides of the same shape too.
    Linalg {
        Solve "solve" Float,
        SolveLower "solve_lower" Float,
        SolveUpper "solve_upper" Float,
        Cholesky "cholesky" Float,
        LogDet "logdet" Float,
        Det "det" Float,
        /// -1, 0 or 1.
        DetSign "det_sign" Float,
        LogAbsDet "log_abs_det" Float,
        /// The gradient of the determinant, which a singular matrix has too.
        Cofactors "cofactors" Float,
        Expm "expm" Float,
        /// Composite: the pseudoinverse, of matrices that need not be square.
        Pinv "pinv" Float,
    }
}

op_table! {
    /// An op that gives several factors of each matrix of a batch.
    Decomposition {
        Qr "qr" Float,
        Eigh "eigh" Float,
        Svd "svd" Float,
    }
}

impl Decomposition {
    pub(super) fn shapes(self, a: &Shape) -> Result<Vec<Shape>> {
        let (batch, &[rows, columns]) = a.split_last_chunk().ok_or_else(|| error!(Shape, "needs matrices, not {a}"))?;
        ensure!(self != Self::Eigh || rows == columns, Shape, "needs square matrices, not {a}");
        let rank = rows.min(columns);
        let factors: &[&[usize]] = match self {
            Self::Qr => &[&[rows, rank], &[rank, columns]],
            Self::Eigh => &[&[rank], &[rank, rank]],
            Self::Svd => &[&[rows, rank], &[rank], &[rank, columns]],
        };
        Ok(factors.iter().map(|lens| [batch, lens].concat().into()).collect())
    }
}

impl Linalg {
    pub fn arity(self) -> usize {
        if let Self::Solve | Self::SolveLower | Self::SolveUpper = self { 2 } else { 1 }
    }

    /// For an op that gives one number for each matrix, that of a matrix without rows.
    pub fn of_no_rows(self) -> Option<f64> {
        match self {
            Self::Det | Self::DetSign => Some(1.0),
            Self::LogDet | Self::LogAbsDet => Some(0.0),
            Self::Solve | Self::SolveLower | Self::SolveUpper | Self::Cholesky | Self::Cofactors => None,
            Self::Expm | Self::Pinv => None,
        }
    }

    /// The op that solves with the transposed matrix.
    pub fn transposed(self) -> Self {
        match self {
            Self::SolveLower => Self::SolveUpper,
            Self::SolveUpper => Self::SolveLower,
            other => other,
        }
    }

    pub(super) fn shape(self, args: &[&Type]) -> Result<Shape> {
        let (a, last) = (&args[0].shape, &args[args.len() - 1].shape);
        if let (Self::Pinv, [batch @ .., rows, columns]) = (self, &a[..]) {
            return Ok([batch, &[*columns, *rows]].concat().into());
        }
        ensure!(a.rank() >= 2 || self != Self::Pinv, Shape, "needs matrices, not {a}");
        ensure!(matches!(a[..], [.., rows, columns] if rows == columns), Shape, "needs square matrices, not {a}");
        let fits = last.rank() == a.rank() && last[..a.rank() - 1] == a[..a.rank() - 1];
        ensure!(fits, Shape, "matrices of {a} do not fit right-hand sides of {last}");
        Ok(if self.of_no_rows().is_some() { a[..a.rank() - 2].into() } else { last.clone() })
    }
}

/// The rows, the inner length and the columns of a matrix product of operands with these shapes.
pub(crate) fn product_lens(left: &Shape, right: &Shape) -> [usize; 3] {
    let rows = left.rank().checked_sub(2).map_or(1, |axis| left[axis]);
    [rows, left[left.rank() - 1], if right.rank() == 1 { 1 } else { right[right.rank() - 1] }]
}

impl<'b> Expr<'b> {
    /// The numbers of rows and of columns.
    pub fn matrix_lens(self) -> Result<[usize; 2]> {
        self.shape().last_chunk().copied().ok_or_else(|| error!(Shape, "needs matrices, not {}", self.shape()))
    }

    /// For each element of one of these matrices, how far it is to the right of the diagonal.
    pub fn column_minus_row(self) -> Self {
        let iota = |from_end: usize| self.builder.apply(Op::Iota(self.shape()[self.rank() - from_end]), &[]);
        iota(1) - iota(2).expand_dims(1)
    }

    pub fn cross(self, other: Self) -> Result<Self> {
        ensure!([self, other].iter().all(|it| it.shape().last() == Some(&3)), Shape, "needs last axes of length 3");
        let [a, b] = [self, other].map(|it| [0, 1, 2].map(|i| it.slice_axis(it.rank() - 1, Cut::At(i))));
        let parts = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - a[j] * b[i]);
        Ok(self.builder.apply(Op::Stack(parts[0].rank()), &parts))
    }

    pub fn diag(self) -> Result<Self> {
        let (shape, last) = (self.shape(), self.rank().checked_sub(1).ok_or_else(|| error!(Shape, "needs a vector"))?);
        let mut padding = vec![Padding::default(); shape.rank()];
        padding[last].between = shape[last];
        Ok(self.apply(Op::Pad(padding)).reshape(&shape.insert(last, shape[last])))
    }

    pub fn outer(self, other: Self) -> Self {
        self.reshape(&self.shape().iter().copied().chain(other.shape().iter().map(|_| 1)).collect()) * other
    }

    /// The elements whose distance to the right of the diagonal is on that `side` of `offset`, among zeros.
    pub fn triangle(self, side: Compare, offset: i32) -> Result<Self> {
        let distance = self.matrix_lens().map(|_| self.column_minus_row())?;
        Ok(self.builder.apply(Op::Compare(side), &[distance, distance.number(offset.into())]).select(self, 0.0))
    }

    pub fn diagonal(self) -> Result<Self> {
        let ([rows, columns], shape) = (self.matrix_lens()?, self.shape());
        let axis = shape.rank() - 2;
        let flat = self.reshape(&Shape::from(&shape[..axis]).insert(axis, rows * columns));
        let len = rows.min(columns);
        Ok(flat.slice_axis(axis, Cut::strided(0, len, columns as isize + 1)))
    }

    pub fn trace(self) -> Result<Self> {
        let diagonal = self.diagonal()?;
        Ok(diagonal.sum(&Over::along(diagonal.rank() - 1)))
    }

    /// NumPy's: the sums of products along the last axis and the other's last but one; or with a scalar, a product.
    pub fn dot(self, other: Self) -> Self {
        match (self.rank(), other.rank()) {
            (0, _) | (_, 0) => self * other,
            (1, _) | (_, 1 | 2) => self.matmul(other),
            // Each row becomes a batch of its own, which meets every matrix of the other.
            (left, right) => {
                let rows = self.reshape(
                    &[&self.shape()[..left - 1], &vec![1; right - 1], &self.shape()[left - 1..]].concat().into(),
                );
                let product = rows.matmul(other);
                product.reshape(&product.shape().splice(product.rank().saturating_sub(2), &[]))
            }
        }
    }

    /// A matrix product as a multiplication and a sum. Where an operand is a vector, the result has an axis of 1 for it.
    pub fn matmul_as_sum(self, other: Self) -> Self {
        let ([left, right], inner) = self.matmul_factors(other);
        (left * right).sum(&Over::along(inner))
    }

    /// The operands of a matrix product, made to broadcast to its rows, terms and columns; and the axis of the terms.
    pub fn matmul_factors(self, other: Self) -> ([Self; 2], usize) {
        let left = if self.rank() == 1 { self.expand_dims(0) } else { self };
        let right = if other.rank() == 1 { other.expand_dims(1) } else { other };
        ([left.expand_dims(left.rank()), right.expand_dims(right.rank() - 2)], left.rank().max(right.rank()) - 1)
    }

    /// The identity matrix of the type of these square matrices.
    pub fn identity_like(self) -> Self {
        self.column_minus_row().eq(0.0).cast(self.dtype()).broadcast_to(&self.shape())
    }

    pub fn inverse(self) -> Result<Self> {
        self.matrix_lens().and_then(|_| self.solve(Linalg::Solve, self.identity_like()))
    }

    /// The `x` of least norm among those that bring `self @ x` closest to a vector, or to matrices.
    pub fn least_squares(self, right: Self) -> Result<Self> {
        let rows = self.matrix_lens()?[0];
        let fits = right.rank() > 0 && right.shape()[right.rank().saturating_sub(2)] == rows;
        ensure!(fits, Shape, "matrices of {} do not fit right-hand sides of {}", self.shape(), right.shape());
        Ok(self.apply(Op::Linalg(Linalg::Pinv)).matmul(right))
    }

    pub(super) fn pseudoinverse(self) -> Self {
        let factors = self.builder.add(Op::Decompose(Decomposition::Svd), &[self.cast(DType::F64).value]);
        let [u, values, vt] = self.builder.exprs(&factors)[..] else { return self };
        let inverses = values.le(self.rounding_level(values)).select(values.number(0.0), 1.0 / values);
        (u * inverses.expand_dims(u.rank() - 2)).matmul(vt).matrix_transpose().cast(self.dtype())
    }

    /// How far the rounding of these matrices may move their eigenvalues or singular `values`.
    pub fn rounding_level(self, values: Self) -> Self {
        let epsilon = if self.dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let side = self.shape()[self.rank() - 2..].iter().copied().max().unwrap_or(0);
        values.abs().reduce(Reduction::Max, &Over::keeping(&[values.rank() - 1])) * (epsilon * side as f64)
    }

    /// Solves for a vector or for matrices, whose batch axes broadcast.
    pub fn solve(self, op: Linalg, right: Self) -> Result<Self> {
        let columns = if right.rank() == 1 { right.expand_dims(1) } else { right };
        let lens = [self.matrix_lens()?, columns.matrix_lens()?];
        let [a, b] = [self, columns].map(|it| Shape::from(&it.shape()[..it.rank() - 2]));
        let batch = a.broadcast(&b).ok_or_else(|| error!(Shape, "the batch axes {a} and {b} do not broadcast"))?;
        let spread = |x: Self, lens: [usize; 2]| x.broadcast_to(&batch.iter().copied().chain(lens).collect()).value;
        let solved = self.builder.try_add(Op::Linalg(op), &[spread(self, lens[0]), spread(columns, lens[1])])?;
        let solved = self.builder.expr(solved.value());
        Ok(if right.rank() == 1 { solved.reshape(&batch.insert(batch.rank(), lens[0][0])) } else { solved })
    }
}
