//! The zeros of pads. The loops of a pad's operand write only its interior.
//!
//! The runtime zeroes the border of a shared buffer. One that a band contracts to a block has its border zeroed in each
//! block, by sweeps.

use rustc_hash::FxHashMap;

use super::buffers::Buffers;
use super::sweep::Sweep;
use crate::data::{Scalar, Type};
use crate::ir::{Graph, Node, NodeId, Op, Padding};
use crate::kernel::{Address, Affine, BufferId, Inst, Reg, Step, Var, counting};

pub(super) type Pads<'g> = FxHashMap<BufferId, &'g [Padding]>;

pub(super) fn pads<'g>(graph: &'g Graph, buffers: &Buffers) -> Pads<'g> {
    let pad = |(id, node): (NodeId, &'g Node)| match &node.op {
        Op::Pad(padding) => Some((buffers.get(id.value())?, &padding[..])),
        _ => None,
    };
    graph.iter().filter_map(pad).collect()
}

/// Zeroes each shared border just before the first step that uses its buffer, which keeps the live range short.
pub(super) fn with_borders(steps: Vec<Step>, mut pads: Pads<'_>, buffers: &Buffers) -> Vec<Step> {
    pads.retain(|&buffer, _| buffers.is_shared(buffer));
    let mut all = Vec::new();
    for step in steps {
        step.for_each_buffer(&mut |buffer| {
            all.extend(pads.remove(&buffer).map(|it| Step::Border(buffer, it.to_vec())))
        });
        all.push(step);
    }
    all
}

/// The sweeps that zero a border: a slab for each margin, or the whole if there are zeros between the elements.
pub(super) fn sweeps(buffer: BufferId, ty: &Type, padding: &[Padding]) -> Vec<Sweep> {
    let slab = |axis: usize, start: usize, len: usize| {
        let (lens, strides) = (ty.shape.splice(axis, &[len]), ty.shape.strides());
        let offset = Affine::dot(&super::view::identity(&lens), &strides) + Affine::constant(start * strides[axis]);
        let axes = lens.squeezed().iter().enumerate().map(|(number, &len)| counting(Var::axis(number), len)).collect();
        Sweep::new(
            axes,
            vec![Inst::Literal(Scalar::new(ty.dtype, 0)), Inst::Store(Address::new(buffer, offset), Reg(0))],
        )
    };
    if padding.iter().any(|pad| pad.between > 0) {
        return vec![slab(0, 0, ty.shape[0])];
    }
    let margins = padding
        .iter()
        .enumerate()
        .flat_map(|(axis, pad)| [(axis, 0, pad.before), (axis, ty.shape[axis] - pad.after, pad.after)]);
    margins.filter(|&(.., len)| len > 0).map(|(axis, start, len)| slab(axis, start, len)).collect()
}
