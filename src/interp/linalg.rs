//! The ops that factorise matrices. They mean what the runtime computes.

use crate::data::{Array, Scalar, Type};
use crate::error::Result;
use crate::ir::Linalg;
use crate::runtime::factorize::{self, Factorization};

/// The result of `op`, which has the type `ty`. An op of one operand takes that twice.
pub(crate) fn eval(op: Linalg, operands: [&Array; 2], ty: &Type) -> Result<Array> {
    let [a, b] = operands.map(|matrices| matrices.scalars().map(Scalar::to).collect::<Vec<f64>>());
    let (shape, mut elements) = (operands[0].dims(), Vec::new());
    factorize::batch(op.into(), shape[shape.rank() - 1], &a, &b, |value| elements.push(value))?;
    elements.resize(ty.shape.size(), op.of_no_rows().unwrap_or_default());
    Ok(Array::new(&ty.shape, elements)?.cast(ty.dtype))
}

impl From<Linalg> for Factorization {
    fn from(op: Linalg) -> Self {
        match op {
            Linalg::Solve => Self::Solve,
            Linalg::SolveLower => Self::SolveLower,
            Linalg::SolveUpper => Self::SolveUpper,
            Linalg::Cholesky => Self::Cholesky,
            Linalg::Cofactors => Self::Cofactors,
            Linalg::Det => Self::Det,
            Linalg::DetSign => Self::DetSign,
            Linalg::LogAbsDet => Self::LogAbsDet,
            Linalg::LogDet => Self::LogDet,
        }
    }
}
