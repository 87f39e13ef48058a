//! The ops that the runtime computes: factorisations and sorts. It takes such a node, and gives its step.

use super::buffers::Buffers;
use crate::ir::{Graph, Node, NodeId, Op};
use crate::kernel::{Library, Step};
use crate::target::Target;

pub(super) fn step(graph: &Graph, id: NodeId, buffers: &mut Buffers, target: &Target) -> Step {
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
