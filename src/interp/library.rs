//! The ops that factorise matrices or sort. They mean what the runtime computes.

use crate::data::{Array, DType, Type, with_element};
use crate::error::Result;
use crate::ir::{Decomposition, Linalg, Op};
use crate::runtime::factorize::{self, Factorization};
use crate::runtime::sort;

/// The results of `op`, which have these `types`.
pub(super) fn factorize(op: Factorization, operands: &[&Array], types: &[Type]) -> Result<Vec<Array>> {
    let widened = |matrices: &Array| matrices.cast(DType::F64).into_vec::<f64>();
    let (a, b) = (widened(operands[0])?, widened(operands[operands.len() - 1])?);
    let of_no_rows = f64::from(matches!(op, Factorization::Det | Factorization::DetSign));
    let mut results = [0, 1, 2].map(|it| vec![of_no_rows; types.get(it).map_or(0, |ty| ty.shape.size())]);
    factorize::batch(op, operands[0].dims(), [&a, &b], results.each_mut().map(|it| &mut it[..]), 1)?;
    results.into_iter().zip(types).map(|(elements, ty)| Ok(Array::new(&ty.shape, elements)?.cast(ty.dtype))).collect()
}

pub(super) fn argsort(keys: &Array) -> Result<Array> {
    let (shape, mut positions) = (keys.dims(), vec![0; keys.dims().size()]);
    with_element!(keys.dtype(), T => sort::rows(keys.as_slice::<T>()?, shape[shape.rank() - 1], &mut positions, 1));
    Array::new(shape, positions)
}

impl Op {
    /// What the runtime does for this op, if it is a primitive that factorises.
    pub fn factorization(&self) -> Option<Factorization> {
        Some(match self {
            Self::Linalg(Linalg::Solve) => Factorization::Solve,
            Self::Linalg(Linalg::SolveLower) => Factorization::SolveLower,
            Self::Linalg(Linalg::SolveUpper) => Factorization::SolveUpper,
            Self::Linalg(Linalg::Cholesky) => Factorization::Cholesky,
            Self::Linalg(Linalg::Cofactors) => Factorization::Cofactors,
            Self::Linalg(Linalg::Det) => Factorization::Det,
            Self::Linalg(Linalg::DetSign) => Factorization::DetSign,
            Self::Linalg(Linalg::LogAbsDet) => Factorization::LogAbsDet,
            Self::Linalg(Linalg::LogDet) => Factorization::LogDet,
            Self::Linalg(Linalg::Expm) => Factorization::Expm,
            Self::Decompose(Decomposition::Qr) => Factorization::Qr,
            Self::Decompose(Decomposition::Eigh) => Factorization::Eigh,
            Self::Decompose(Decomposition::Svd) => Factorization::Svd,
            _ => return None,
        })
    }
}
