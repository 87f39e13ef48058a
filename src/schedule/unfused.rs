//! The ops that fuse with nothing: cumulative sums and products, factorisations and sorts.
//!
//! Each function takes such a node, whose operands are in buffers, and gives its step.

use smallvec::smallvec;

use super::buffers::Buffers;
use super::sweep::counting;
use crate::ir::{Binary, Graph, Node, NodeId, Op};
use crate::kernel::{Address, Affine, Extent, Inst, Kernel, Library, Loop, Operation, Reg, Step, Stmt, Var};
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
    Step::Kernel(Kernel { tasks: 1, body, finish: Vec::new(), scopes: super::scope_of(node) })
}

pub(super) fn library(graph: &Graph, id: NodeId, buffers: &mut Buffers, target: &Target) -> Step {
    let Node { op, args, .. } = &graph[id];
    let (first, last) = (graph.shape(args[0]), graph.shape(args[args.len() - 1]));
    let len = first[first.rank() - 1];
    let per_element = if *op == Op::ArgSort { target.routine_cost * len.ilog2() as usize } else { len };
    let tasks =
        (last.size().max(first.size()).saturating_mul(per_element) / target.task_work).clamp(1, target.max_tasks);
    let [operands, results] =
        [args, &graph.results(id)].map(|values| values.iter().map(|&it| buffers.of(it)).collect());
    Step::Library(Library { op: op.clone(), operands, results, tasks })
}
