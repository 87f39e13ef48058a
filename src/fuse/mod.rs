//! From a graph to loop kernels and a plan for their memory.
//!
//! 1. [`lower`] leaves only primitives.
//! 2. [`schedule`] groups them into passes: sweeps over one index space, forward and backward work together.
//! 3. [`body`] writes a pass as straight-line code for one element, with views turned into index arithmetic.
//! 4. [`nest`] puts loops, tasks and accumulators around that code, and [`tiles`] cuts it at its calls.
//! 5. [`memory`] gives each buffer its place.

mod affine;
mod body;
mod display;
mod kernel;
mod library;
mod lower;
mod memory;
mod nest;
mod schedule;
mod tiles;
mod view;

pub(crate) use self::affine::{Affine, Var};
pub(crate) use self::kernel::*;
use self::memory::Buffers;
use self::schedule::{Schedule, Work};
use crate::error::Result;
use crate::ir::Graph;
use crate::options::Math;

/// The kernels that compute an optimised graph.
pub(crate) fn fuse(graph: &Graph, math: Math) -> Result<Program> {
    let graph = lower::lower(graph)?;
    let schedule = Schedule::new(&graph);
    let mut buffers = Buffers::new(&graph, &schedule);
    // Backwards, so that a pass knows which of its values a later one loads.
    let mut steps: Vec<_> = (schedule.work.iter().rev())
        .map(|work| match work {
            Work::Pass(pass) => {
                Step::Kernel(nest::kernel(body::body(&graph, &schedule, pass, math, &mut buffers), &mut buffers))
            }
            Work::Zero(id) => Step::Zero(buffers.of(*id)),
            Work::Cumsum(id) => Step::Kernel(library::cumsum(&graph, *id, &mut buffers)),
            Work::Matmul(id) => Step::Matmul(Box::new(library::matmul(&graph, &schedule, *id, &mut buffers))),
        })
        .collect();
    steps.reverse();
    buffers.plan(steps)
}
