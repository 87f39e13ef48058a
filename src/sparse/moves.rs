//! The ops that only move elements and add them up, and where they move each.
//!
//! A view or a gather *pulls*: each element of its result is one of its operand, which a [`Grid`] of positions finds. The
//! others here *push*: each element of an operand goes to one of the result. That is their transpose, pulling.

use super::grid::Grid;
use crate::data::Shape;
use crate::ir::{Cut, Op, Reduction};

/// The known indices of a gather or a scatter.
pub(super) struct Indices {
    pub positions: Vec<u32>,
    pub shape: Shape,
}

/// For each operand of an op that pushes, the position in the `result` that each of its elements is added to. Of a scatter's
/// operands, these are the base and the updates.
pub(super) fn destinations(
    op: &Op,
    operands: &[Shape],
    result: &Shape,
    indices: Option<&Indices>,
) -> Option<Vec<Grid>> {
    let positions = Grid::positions(result);
    Some(match *op {
        Op::Pad(ref padding) => {
            let cuts = padding.iter().zip(operands[0].iter()).map(|(pad, &len)| pad.interior(len)).collect();
            vec![positions.view(&Op::Slice(cuts), &operands[0])]
        }
        Op::Concat(axis) => {
            let part = |start: &mut usize, part: &Shape| {
                *start += part[axis];
                Some(positions.slice_axis(axis, Cut::span(*start - part[axis], part[axis])))
            };
            operands.iter().scan(0, part).collect()
        }
        Op::Stack(axis) => (0..operands.len()).map(|part| positions.slice_axis(axis, Cut::At(part))).collect(),
        Op::Reduce(Reduction::Sum, ref over) => {
            vec![Grid::positions(&over.kept().result_shape(&operands[0])).broadcast(&operands[0])]
        }
        Op::ScatterAdd(axis) => {
            let updates = positions.gather(axis, &indices?.positions, &indices?.shape);
            vec![positions, updates]
        }
        _ => return None,
    })
}
