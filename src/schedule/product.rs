//! A matrix product as a sweep, so that it joins bands like any other.
//!
//! It takes a contraction whose operands are in buffers, and gives a sweep over the result's axes and then the summed
//! ones. Views of the operands become strides:
//!
//! ```text
//! aᵀ @ b      →      i0 in 0..M, i1 in 0..N, i2 in 0..K:   y[N*i0 + i1] add= a[i0 + M*i2] * b[i1 + N*i2]
//! ```
//!
//! A band may cut it along any of those axes, within its [grain](super::grain).

use smallvec::smallvec;

use super::body::address;
use super::buffers::Buffers;
use super::fusion::Fusion;
use super::sweep::Sweep;
use super::view;
use crate::ir::{Binary, Graph, NodeId, Over};
use crate::kernel::{Address, Affine, Inst, Operation, Reg, Var, counting};

pub(super) fn sweep(graph: &Graph, fusion: &Fusion, id: NodeId, over: &Over, buffers: &mut Buffers) -> Sweep {
    let (node, dtype) = (&graph[id], graph[id].ty().dtype);
    let space = graph.shape(node.args[0]).broadcast(graph.shape(node.args[1])).expect("the operands broadcast");
    let mut order: Vec<_> = (0..space.rank()).filter(|&axis| space[axis] > 1).collect();
    order.sort_by_key(|axis| over.axes.contains(axis));
    let mut index = vec![Affine::default(); space.rank()];
    order.iter().enumerate().for_each(|(number, &axis)| index[axis] = Var::axis(number).into());

    let mut operands = [0, 1].map(|side| {
        let operand = node.args[side];
        address(graph, fusion, buffers, operand, &view::broadcast(&index, graph.shape(operand)))
    });
    let columns = Var::axis(order.iter().take_while(|axis| !over.axes.contains(axis)).count() - 1);
    operands.sort_by_key(|operand| operand.offset.coefficient(columns) != 0);
    let kept = over.kept().result_shape(&space);
    let total = buffers.of(fusion.totals.destination(id));
    let result = Address::new(total, Affine::dot(&view::broadcast(&index, &kept), &kept.strides()));

    let mut insts = Vec::from(operands.map(|operand| Inst::Load(dtype, operand)));
    insts.push(Inst::Apply(dtype, Operation::Binary(Binary::Mul), smallvec![Reg(0), Reg(1)]));
    insts.push(Inst::Accumulate(Binary::Add, result, Reg(2)));
    let axes = order.iter().enumerate().map(|(number, &axis)| counting(Var::axis(number), space[axis])).collect();
    Sweep { axes, insts, is_product: true }
}

/// The left operand of a product, its right one and its result.
pub(super) fn addresses(product: &Sweep) -> [Address; 3] {
    [0, 1, 3].map(|position| product.insts[position].address().expect("a product has this form").clone())
}
