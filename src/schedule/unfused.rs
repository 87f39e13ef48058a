//! The ops that fuse with nothing: cumulative sums and products, large matrix products and factorisations.
//!
//! Each function takes such a node, whose operands are in buffers, and gives its step. `matmul(transpose(a), b)`, for
//! example, becomes one call of the library that reads `a` with its strides exchanged.

use smallvec::smallvec;

use super::body::address;
use super::buffers::Buffers;
use super::fusion::Fusion;
use super::sweep::counting;
use super::view;
use crate::ir::{Binary, Graph, Linalg, NodeId};
use crate::kernel::{Address, Affine, Extent, Inst, Kernel, Loop, Matmul, Operation, Reg, Step, Stmt, Var};
use crate::target::Target;

/// Walks along `axis` with a running total for each position of the later axes, a tile of those positions at a time.
pub(super) fn cumulative(
    combine: Binary,
    axis: usize,
    graph: &Graph,
    id: NodeId,
    buffers: &mut Buffers,
    target: &Target,
) -> Step {
    let node = &graph[id];
    let (shape, dtype, wide) = (&node.ty().shape, node.ty().dtype, node.ty().dtype.for_sums());
    let (len, width) = (shape[axis], shape.strides()[axis]);
    let tile_len = width.min(target.cumulative_tile);
    let ([row, step, lane], tile) = ([0, 1, 2].map(Var::axis), Var::TILE);
    let lanes = Loop { var: lane, extent: Extent::fixed(width).piece(&tile.into(), tile_len), step: 1 };

    let element = Affine::dot(&[row, step, tile, lane].map(Affine::from), &[len * width, width, 1, 1]);
    let sum = Address::new(buffers.add_local(wide, tile_len), lane.into());
    let start = vec![Inst::Literal(combine.identity(wide)), Inst::Store(sum.clone(), Reg(0))];
    let advance = vec![
        Inst::Load(dtype, Address::new(buffers.of(node.args[0]), element.clone())),
        Inst::Apply(wide, Operation::Cast, smallvec![Reg(0)]),
        Inst::Load(wide, sum.clone()),
        Inst::Apply(wide, Operation::Binary(combine), smallvec![Reg(2), Reg(1)]),
        Inst::Apply(dtype, Operation::Cast, smallvec![Reg(3)]),
        Inst::Store(sum, Reg(3)),
        Inst::Store(Address::new(buffers.of(id.value()), element), Reg(4)),
    ];
    let walk = Stmt::Loop(counting(step, len), vec![Stmt::Lanes(Some(lanes.clone()), advance)]);
    let tiles =
        Stmt::Loop(Loop { step: tile_len, ..counting(tile, width) }, vec![Stmt::Lanes(Some(lanes), start), walk]);
    let body = vec![Stmt::Loop(counting(row, shape.size() / (len * width)), vec![tiles])];
    let scopes = Some(node.meta.scope.clone()).filter(|scope| !scope.path().is_empty()).into_iter().collect();
    Step::Kernel(Kernel { tasks: 1, body, finish: Vec::new(), scopes })
}

/// Describes a product by strides, so that transposed, sliced and broadcast operands are not copied.
pub(super) fn matmul(graph: &Graph, fusion: &Fusion, id: NodeId, buffers: &mut Buffers) -> Step {
    let node = &graph[id];
    let shape = &node.ty().shape;
    let inner = graph.shape(node.args[0]).last().copied();
    let lens: Vec<_> = shape.iter().copied().chain(inner).collect();
    let vars: Vec<_> = (0..lens.len()).map(|axis| Affine::from(Var::axis(axis))).collect();
    let (batch, [row, column, inner]) = vars.split_last_chunk().expect("the library multiplies matrices");
    let [left, right] = [(0, [row, inner]), (1, [inner, column])].map(|(position, matrix)| {
        let index: Vec<_> = batch.iter().chain(matrix).cloned().collect();
        let operand = node.args[position];
        address(graph, fusion, buffers, operand, &view::broadcast(&index, graph.shape(operand)))
    });
    let result = Address::new(buffers.of(id.value()), Affine::dot(&vars, &shape.strides()));
    Step::Matmul(Box::new(Matmul { dtype: node.ty().dtype, lens, left, right, result, scope: node.meta.scope.clone() }))
}

pub(super) fn linalg(op: Linalg, graph: &Graph, id: NodeId, buffers: &mut Buffers) -> Step {
    let args = &graph[id].args;
    Step::Linalg(op, [args[0], args[args.len() - 1], id.value()].map(|value| buffers.of(value)))
}
