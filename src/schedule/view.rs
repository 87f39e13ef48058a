//! Broadcasts, slices, transposes, reshapes and windows as index arithmetic.
//!
//! Each function takes an index into a view, and gives the index of the same element in its operand. Element `(i, j)`
//! of `transpose(x)[1:, ::2]` is element `(2*j, 1 + i)` of `x`.

use smallvec::SmallVec;

use crate::data::Shape;
use crate::ir::{Cut, Sliding};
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

#[derive(Clone, Copy)]
pub(super) enum View<'g> {
    Broadcast,
    Slice(&'g [Cut]),
    Transpose(&'g [usize]),
    Reshape(&'g Shape),
    Window(usize, &'g Sliding),
}

impl View<'_> {
    /// The index into the operand, for an index into the view. There is none for a reshape that merges axes, since that
    /// would take a division. The operand of such a reshape is stored, and read at the element's row-major position.
    pub fn operand_index(self, index: &[Affine], operand: &Shape) -> Option<Index> {
        match self {
            Self::Broadcast => Some(broadcast(index, operand)),
            Self::Slice(cuts) => Some(slice(index, cuts)),
            Self::Transpose(permutation) => {
                let mut source = Index::from(index);
                permutation.iter().zip(index).for_each(|(&axis, index)| source[axis] = index.clone());
                Some(source)
            }
            Self::Window(axis, sliding) => {
                let mut source = Index::from(index);
                let tap = source.remove(axis + 1);
                source[axis] = Affine::dot(&[index[axis].clone(), tap], &[sliding.stride, sliding.dilation]);
                Some(source)
            }
            Self::Reshape(result) => {
                let mut axes = result.iter().zip(index);
                // Each axis of the operand must be a run of the result's axes.
                let next_run = |&wanted: &usize| {
                    let (mut len, mut source) = (1, Affine::default());
                    while len < wanted {
                        let (&inner, index) = axes.next()?;
                        (len, source) = (len * inner, source * inner as i64 + index.clone());
                    }
                    (len == wanted).then_some(source)
                };
                operand.iter().map(next_run).collect()
            }
        }
    }

    /// Whether [`Self::operand_index`] has an answer.
    pub fn is_affine(self, operand: &Shape) -> bool {
        match self {
            Self::Broadcast | Self::Slice(_) | Self::Transpose(_) | Self::Window(..) => true,
            Self::Reshape(result) => self.operand_index(&identity(result), operand).is_some(),
        }
    }
}
