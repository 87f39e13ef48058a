//! The dtypes that each operation takes and gives.

use crate::data::DType::{self, Bool, I32, I64};
use crate::ir::Binary;
use crate::kernel::{Need, Operation, Routine};

/// Whether `operation` gives a `result` from operands of the dtypes `args`.
pub(super) fn is_defined(operation: Operation, args: &[DType], result: DType) -> bool {
    let is_word = matches!(result, I32 | I64);
    match operation {
        Operation::Unary(op) => args == [result] && op.domain().contains(result),
        Operation::Binary(Binary::And | Binary::Or | Binary::Xor) if is_word => args == [result; 2],
        Operation::Binary(op) => args == [result; 2] && op.domain().contains(result),
        Operation::Compare(op) => result == Bool && matches!(*args, [a, b] if a == b && op.domain().contains(a)),
        Operation::Label(_) => args == [result],
        Operation::Select => args == [Bool, result, result],
        Operation::Cast => result != Bool && matches!(*args, [from] if from != Bool),
        Operation::MulAdd => args == [result; 3] && result.is_float(),
        Operation::Reinterpret => {
            matches!(*args, [from] if from.size() == result.size() && from.is_float() != result.is_float())
        }
        Operation::ShiftLeft(bits) | Operation::ShiftRight(bits) => {
            args == [result] && is_word && usize::from(bits) < 8 * result.size()
        }
        Operation::Rare(routine) => {
            let is_short = matches!(routine, Routine::Unary(_)) && args == [Bool, result, result];
            result.is_float() && (is_short || args == [Bool, result, result, result])
        }
        Operation::Check(_, Need::IndexBelow(_)) => args == [I64; 2] && result == I64,
        Operation::Check(_, Need::NonzeroDivisor | Need::Passing(_)) => args == [result; 2] && result.is_integer(),
    }
}

/// Whether `op` is associative and commutative on `dtype`, rounding aside, so that lanes may be combined in any order.
pub(super) fn is_reduction(op: Binary, dtype: DType) -> bool {
    use Binary::{Add, And, Maximum, Minimum, Mul, Or};
    matches!(op, Add | Mul | Maximum | Minimum | And | Or) && op.domain().contains(dtype)
}
