//! From traced graphs to callables: [`Function`], [`Compiled`] and [`Jit`].

mod cache;
mod check;
mod compiled;
mod function;
mod report;

pub use cache::{Jit, jit};
pub use check::check_gradient;
pub use compiled::{Compiled, Runner};
pub use function::{Function, Listing, Port, trace};
pub use report::{Report, Step};

use crate::data::Array;
use crate::error::Result;
use crate::fuse::{self, Program};
use crate::interp;
use crate::ir::Graph;
use crate::options::{Math, Options};
use crate::rewrite::{self, Goal, Log};

/// The most elements, over all nodes, for which interpreting is quicker than compiling.
const MAX_INTERPRETED: usize = 2048;

fn optimize(graph: &Graph, math: Math) -> Result<Graph> {
    rewrite::rewrite(graph, Goal::Speed(math), &mut Log::default())
}

fn kernels(graph: &Graph, math: Math) -> Result<Program> {
    fuse::fuse(&optimize(graph, math)?, math)
}

/// Computes a graph that will not be called again.
pub(crate) fn evaluate(graph: &Graph, inputs: &[&Array]) -> Result<Vec<Array>> {
    let optimized = optimize(graph, Math::Default)?;
    let elements = optimized.nodes.iter().map(|node| node.ty().shape.size()).fold(0, usize::saturating_add);
    if elements <= MAX_INTERPRETED {
        return interp::run(&optimized, inputs);
    }
    Compiled::new(graph, fuse::fuse(&optimized, Math::Default)?, &Options::new())?.call_borrowed(inputs)
}
