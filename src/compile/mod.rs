//! From traced graphs to callables: [`Function`], [`Compiled`] and [`Jit`].

mod cache;
mod compiled;
mod culprit;
mod derivatives;
mod function;
mod gradient_check;
mod input_names;
mod port;
mod report;

pub use cache::{Jit, jit};
pub use compiled::{Compiled, Runner};
pub use function::{Function, Listing, trace};
pub use gradient_check::check_gradient;
pub use port::Port;
pub use report::{Report, Step};

use std::borrow::Borrow;

use crate::data::Array;
use crate::error::{Error, Result};
use crate::ir::Graph;
use crate::kernel::Program;
use crate::lower::Definitions;
use crate::options::{Math, Options};
use crate::rewrite::{self, Goal, Log};
use crate::{interp, lower, memory, schedule};

pub(crate) fn optimize(graph: &Graph, math: Math) -> Result<Graph> {
    rewrite::rewrite(graph, Goal::Speed(math), &mut Log::default())
}

pub(crate) fn kernels(graph: &Graph, options: &Options) -> Result<Program> {
    program(&optimize(graph, options.math)?, options, None)
}

/// The pipeline from an optimised graph to what a back end compiles. Each step reads only what the one before it wrote.
pub(crate) fn program(optimized: &Graph, options: &Options, definitions: Option<Definitions>) -> Result<Program> {
    let lowered = lower::lower(optimized, options, definitions)?;
    let scheduled = schedule::schedule(&lowered, options);
    let program = memory::plan(scheduled, options.target)?;
    if cfg!(any(test, debug_assertions)) {
        program.verify()?;
    }
    Ok(program)
}

/// Computes a graph that will not be called again.
pub(crate) fn evaluate(graph: &Graph, inputs: &[&Array], math: Math) -> Result<Vec<Array>> {
    let (optimized, options) = (optimize(graph, math)?, Options::new().math(math));
    let elements = optimized.nodes.iter().map(|node| node.ty().shape.size()).fold(0, usize::saturating_add);
    if elements <= options.target.max_interpreted_elements
        && optimized.nodes.iter().all(|node| node.op.subgraphs().is_empty())
    {
        return interp::run(&optimized, inputs);
    }
    Compiled::new(graph, program(&optimized, &options, None)?, &options, None)?.call_borrowed(inputs)
}

/// Says in `error` how the argument that it counts the elements of was decoded, if only one has that many.
fn explain(error: Error, arguments: &[impl Borrow<Array>]) -> Error {
    let is_counted = |array: &&Array| error.miscount().is_some_and(|it| it.has == array.dims().size());
    match arguments.iter().map(Borrow::borrow).filter(is_counted).collect::<Vec<_>>()[..] {
        [only] => only.explain(error),
        _ => error,
    }
}
