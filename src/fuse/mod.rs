//! From a graph to loop kernels and a plan for their memory.
//!
//! 1. [`lower`] leaves only primitives, with short axes [`unroll`]ed, [`pads`] shared and huge values [`recompute`]d.
//! 2. [`schedule`] groups them into passes: each over one index space, forward and backward work together.
//! 3. [`body`] writes a pass as a [`sweep`]: straight-line code for one element, with views as index arithmetic.
//! 4. [`bands`] joins sweeps through their reductions, and [`blocks`] cuts their [`rows`] into tasks and blocks.
//! 5. [`nest`] puts loops and accumulators around each sweep, and [`tiles`] cuts it at its calls.
//! 6. [`memory`] gives each buffer its place.

mod affine;
mod bands;
mod blocks;
mod body;
mod display;
mod kernel;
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
mod tiles;
mod unroll;
mod view;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::affine::{Affine, Var};
use self::bands::{Group, Item};
pub(crate) use self::kernel::*;
use self::memory::Buffers;
use self::nest::Around;
use self::schedule::{Schedule, Work};
use crate::error::Result;
use crate::ir::{Graph, Op, Padding};
use crate::options::Math;

/// A size from which a transformation pays. The unit tests lower it, so that what their interpreter can check reaches all of
/// them.
const fn threshold(size: usize, in_unit_tests: usize) -> usize {
    if cfg!(test) { in_unit_tests } else { size }
}

/// The kernels that compute an optimised graph.
pub(crate) fn fuse(graph: &Graph, math: Math) -> Result<Program> {
    let graph = lower::lower(graph, math)?;
    let schedule = Schedule::new(&graph);
    let mut buffers = Buffers::new(&graph, &schedule);
    let items = items(&graph, &schedule, math, &mut buffers);
    let borders =
        graph.iter().filter(|(id, _)| schedule.uses[id.index()] > 0).filter_map(|(id, node)| match &node.op {
            Op::Pad(padding) => Some((buffers.of(id), padding.clone())),
            _ => None,
        });
    let borders = borders.collect();
    let steps = steps(items, borders, &mut buffers);
    buffers.plan(steps)
}

fn items(graph: &Graph, schedule: &Schedule, math: Math, buffers: &mut Buffers) -> Vec<Item> {
    let mut items = Vec::new();
    // Backwards, so that a pass knows which of its values a later one loads.
    for work in schedule.work.iter().rev() {
        match *work {
            Work::Pass(ref pass) => {
                let (mut sweep, scopes) = body::sweep(graph, schedule, pass, math, buffers);
                sweep.sort_axes();
                let copies = pack::pack(&mut sweep, buffers);
                items.push(Item::Sweep(sweep, scopes));
                items.extend(copies.into_iter().map(|copy| Item::Sweep(copy, Vec::new())));
            }
            Work::Cumsum(id) => {
                items.push(Item::Step(Step::Kernel(library::cumsum(graph, id, buffers)), buffers.of(id)))
            }
            Work::Matmul(id) => {
                items.push(Item::Step(
                    Step::Matmul(Box::new(library::matmul(graph, schedule, id, buffers))),
                    buffers.of(id),
                ));
            }
        }
    }
    items.reverse();
    items
}

/// The steps in order. The border of a pad is zeroed just before its buffer is first written.
fn steps(mut items: Vec<Item>, mut borders: FxHashMap<BufferId, Vec<Padding>>, buffers: &mut Buffers) -> Vec<Step> {
    let mut users: FxHashMap<_, _> = borders.keys().map(|&buffer| (buffer, 1)).collect();
    for item in &items {
        let mut touched = FxHashSet::default();
        item.for_each_access(|buffer, _, _| *users.entry(buffer).or_default() += usize::from(touched.insert(buffer)));
    }
    let mut steps = Vec::new();
    for group in bands::group(&items, buffers) {
        let step = match group {
            Group::Band(band) => Step::Kernel(blocks::kernel(&band, &items, &users, buffers)),
            Group::Alone(item) => {
                match std::mem::replace(&mut items[item], Item::Sweep(Default::default(), Vec::new())) {
                    Item::Step(step, _) => step,
                    Item::Sweep(sweep, scopes) => {
                        let mut around = Around::new(1, false);
                        let stmts = nest::nest(sweep, &mut around, buffers);
                        Step::Kernel(around.kernel(stmts, &scopes))
                    }
                }
            }
        };
        if !borders.is_empty() {
            step.for_each_buffer(&mut |buffer| {
                steps.extend(borders.remove(&buffer).map(|it| Step::Border(buffer, it)))
            });
        }
        steps.push(step);
    }
    steps
}
