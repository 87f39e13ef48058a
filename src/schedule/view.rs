//! Broadcasts, slices, transposes and reshapes as index arithmetic.

use smallvec::SmallVec;

use crate::data::Shape;
use crate::ir::{Cut, Op};
use crate::kernel::{Affine, Var};

/// An index into a tensor, as one function of the loop variables for each axis. It is zero along unit axes.
pub(super) type Index = SmallVec<[Affine; 2]>;

/// The index that visits all of `shape`, with one variable for each axis that is longer than 1.
pub(super) fn identity(shape: &Shape) -> Index {
    let mut vars = (0..).map(Var::axis);
    shape
        .iter()
        .map(|&len| if len == 1 { None } else { vars.next() }.map_or_else(Affine::default, Affine::from))
        .collect()
}

/// The index into an operand of shape `operand` that is broadcast against `index`.
pub(super) fn broadcast(index: &[Affine], operand: &Shape) -> Index {
    let trailing = &index[index.len() - operand.rank()..];
    trailing
        .iter()
        .zip(operand.iter())
        .map(|(index, &len)| if len == 1 { Affine::default() } else { index.clone() })
        .collect()
}

/// The index into the operand of a slice, for an index into its result.
pub(super) fn slice(index: &[Affine], cuts: &[Cut]) -> Index {
    let mut index = index.iter().cloned();
    let source = |cut: &Cut| match *cut {
        Cut::At(position) => Affine::constant(position),
        Cut::Range { start, step, .. } => Affine::constant(start) + index.next().unwrap_or_default() * step as i64,
    };
    cuts.iter().map(source).collect()
}

/// The index into the operand of a view, for an index into its result. There is none for a reshape that merges axes:
/// that would take a division, so its operand is stored and read by position instead.
pub(super) fn through(op: &Op, index: &[Affine], operand: &Shape) -> Option<Index> {
    Some(match op {
        Op::Broadcast(_) => broadcast(index, operand),
        Op::Slice(cuts) => slice(index, cuts),
        Op::Transpose(permutation) => {
            let mut source = Index::from(index);
            permutation.iter().zip(index).for_each(|(&axis, index)| source[axis] = index.clone());
            source
        }
        Op::Reshape(result) => {
            let mut axes = result.iter().zip(index);
            let gather = |&wanted: &usize| {
                let (mut len, mut source) = (1, Affine::default());
                while len < wanted {
                    let (&inner, index) = axes.next()?;
                    (len, source) = (len * inner, source * inner as i64 + index.clone());
                }
                (len == wanted).then_some(source)
            };
            return operand.iter().map(gather).collect();
        }
        _ => return None,
    })
}

/// Whether [`through`] has an answer for this op.
pub(super) fn is_transparent(op: &Op, operand: &Shape) -> bool {
    match op {
        Op::Reshape(result) => through(op, &identity(result), operand).is_some(),
        _ => op.is_view(),
    }
}
