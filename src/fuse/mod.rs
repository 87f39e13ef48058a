//! From a graph to loop kernels and a plan for their memory.
//!
//! 1. [`lower`] leaves only primitives, with short axes [`unroll`]ed, [`pads`] shared and huge values [`recompute`]d.
//! 2. [`schedule`] groups them into passes: each over one index space, forward and backward work together.
//! 3. [`body`] writes a pass as a [`sweep`]: straight-line code for one element, with views as index arithmetic.
//! 4. [`bands`] joins sweeps through their reductions, and [`blocks`] cuts their [`rows`] into tasks and blocks.
//! 5. [`nest`] puts loops and accumulators around each sweep and [`jam`] joins its rows.
//! 6. [`memory`] gives each buffer its place.
//!
//! For loops and branches, [`control`] takes each subgraph through the first five.

mod bands;
mod blocks;
mod body;
mod control;
mod jam;
mod library;
mod lower;
mod memory;
mod nest;
mod pack;
mod pads;
mod recompute;
mod rows;
mod schedule;
mod sweep;
mod unroll;
mod view;

use rustc_hash::{FxHashMap, FxHashSet};

use self::bands::{Group, Item};
use self::memory::Buffers;
use self::nest::Around;
use self::schedule::{Schedule, Work};
use crate::error::Result;
use crate::ir::{Binary, Graph, Node, NodeId, Op};
use crate::kernel::*;
use crate::options::Options;

/// A size from which a transformation pays. The unit tests lower it, so that what their interpreter can check reaches all of
/// them.
const fn threshold(size: usize, in_unit_tests: usize) -> usize {
    if cfg!(test) { in_unit_tests } else { size }
}

/// The kernels that compute an optimised graph.
pub(crate) fn fuse(graph: &Graph, options: &Options) -> Result<Program> {
    let graph = lower::lower(graph, options)?;
    let schedule = Schedule::new(&graph);
    let mut buffers = Buffers::new(&graph, &schedule);
    let steps = steps(&graph, &schedule, options, &mut buffers)?;
    buffers.plan(steps)
}

/// The steps that compute a subgraph of the buffers `args`, and the buffers of its outputs.
fn subgraph(
    graph: &Graph,
    args: &[BufferId],
    options: &Options,
    outer: &mut Buffers,
) -> Result<(Vec<Step>, Vec<BufferId>)> {
    let graph = lower::lower(graph, options)?;
    let schedule = Schedule::new(&graph);
    outer.nested(&graph, &schedule, args, |buffers| {
        Ok((steps(&graph, &schedule, options, buffers)?, buffers.outputs.clone()))
    })
}

fn items(graph: &Graph, schedule: &Schedule, options: &Options, buffers: &mut Buffers) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    // Backwards, so that a pass knows which of its values a later one loads.
    for work in schedule.work.iter().rev() {
        match *work {
            Work::Pass(ref pass) => {
                let (mut sweep, scopes) = body::sweep(graph, schedule, pass, options.math, buffers);
                sweep.sort_axes();
                let copies = pack::pack(&mut sweep, buffers);
                items.push(Item::Sweep(sweep, scopes));
                items.extend(copies.into_iter().map(|copy| Item::Sweep(copy, Vec::new())));
            }
            Work::Alone(id) => {
                let steps = match graph[id].op {
                    Op::Cumsum(axis) => vec![Step::Kernel(library::running(Binary::Add, axis, graph, id, buffers))],
                    Op::Cumprod(axis) => vec![Step::Kernel(library::running(Binary::Mul, axis, graph, id, buffers))],
                    Op::Matmul => vec![Step::Matmul(Box::new(library::matmul(graph, schedule, id, buffers)))],
                    Op::Linalg(op) => {
                        let args = &graph[id].args;
                        vec![Step::Linalg(
                            op,
                            [args[0], args[args.len() - 1], id.value()].map(|value| buffers.of(value)),
                        )]
                    }
                    _ => control::steps(graph, id, options, buffers)?,
                };
                items
                    .push(Item::Steps(steps, graph.results(id).into_iter().map(|result| buffers.of(result)).collect()));
            }
        }
    }
    items.reverse();
    Ok(items)
}

/// The steps in order. The border of a pad is zeroed just before its buffer is first written.
fn steps(graph: &Graph, schedule: &Schedule, options: &Options, buffers: &mut Buffers) -> Result<Vec<Step>> {
    let mut items = items(graph, schedule, options, buffers)?;
    let border = |(id, node): (NodeId, &Node)| match &node.op {
        Op::Pad(padding) if schedule.uses[id.index()] > 0 => Some((buffers.of(id.value()), padding.clone())),
        _ => None,
    };
    let mut borders: FxHashMap<_, _> = graph.iter().filter_map(border).collect();
    let mut users: FxHashMap<_, _> = borders.keys().copied().chain(buffers.ports()).map(|buffer| (buffer, 1)).collect();
    for item in &items {
        let mut touched = FxHashSet::default();
        item.for_each_access(|buffer, _, _| *users.entry(buffer).or_default() += usize::from(touched.insert(buffer)));
    }
    let mut steps = Vec::new();
    for group in bands::group(&items, buffers) {
        let grouped = match group {
            Group::Band(band) => vec![Step::Kernel(blocks::kernel(&band, &items, &users, buffers))],
            Group::Alone(item) => match std::mem::replace(&mut items[item], Item::Steps(Vec::new(), Vec::new())) {
                Item::Steps(steps, _) => steps,
                Item::Sweep(sweep, scopes) => {
                    let mut around = Around::new(1, false);
                    let stmts = nest::nest(sweep, &mut around, buffers);
                    vec![Step::Kernel(around.kernel(stmts, &scopes))]
                }
            },
        };
        for step in &grouped {
            step.for_each_buffer(&mut |buffer| {
                steps.extend(borders.remove(&buffer).map(|it| Step::Border(buffer, it)))
            });
        }
        steps.extend(grouped);
    }
    Ok(steps)
}
