//! Recording one call that the user made: into which graph, and what becomes of a mistake.

use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

use super::nesting::{self, with_innermost, with_open};
use super::recording::{Purpose, Recording, State};
use super::tensor::{Slot, Tensor};
use super::tree::Tensors;
use crate::data::Type;
use crate::error::{Error, Result};
use crate::ir::{self, Builder, Expr, Graph, Meta, NodeId, Output, Value, Values};

/// A call that the user made.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    op: &'static str,
    location: &'static Location<'static>,
}

impl Call {
    #[track_caller]
    pub fn here(op: &'static str) -> Self {
        Self { op, location: Location::caller() }
    }

    fn context(self) -> Meta {
        let (scope, caller) = with_innermost(|frame| (frame.scope.clone(), frame.caller));
        Meta { scope, location: Some(ir::Location::Rust(caller.unwrap_or(self.location))), ..Meta::default() }
    }

    /// Runs library code whose ops and mistakes are to point at this call.
    pub fn on_behalf<R>(self, body: impl FnOnce() -> R) -> R {
        let outer = with_innermost(|frame| frame.caller.replace(frame.caller.unwrap_or(self.location)));
        let result = body();
        with_innermost(|frame| frame.caller = outer);
        result
    }

    /// Says in `error` that it is this call's, unless it came in with a poisoned operand or its shape.
    pub fn blame<'a>(self, error: Error, operands: impl IntoIterator<Item = &'a Type>) -> Error {
        if error.is_placed() { error } else { self.context().blame(error, self.op, operands) }
    }

    /// Runs `build` on the graph that an op of `operands` belongs in, into which those of other graphs are imported.
    /// An error of its own is blamed on the call; an operand's earlier error is handed on as it is.
    pub fn record_all(
        self,
        operands: &[Tensor],
        build: impl FnOnce(&mut State, &[Value]) -> Result<Values>,
    ) -> Result<SmallVec<[Tensor; 1]>> {
        for &operand in operands.iter().filter(|operand| matches!(operand.slot, Slot::Poison(_))) {
            Recording::resolve(operand)?;
        }
        let recording = home(operands);
        let values = operands.iter().map(|&operand| recording.import(operand)).collect::<Result<Values>>();
        let values = values.map_err(|error| self.blame(error, []))?;
        let mut state = recording.state();
        state.builder.set_context(self.context());
        let results = state.builder.check_size().and_then(|()| build(&mut state, &values));
        recording.name_new_ops(&mut state);
        let results = results.map_err(|error| {
            let graph = state.builder.graph();
            self.blame(error, values.iter().map(|&value| graph.ty(value)))
        })?;
        state.builder.take_failure()?;
        Ok(results.iter().map(|&value| recording.tensor(value)).collect())
    }

    /// As [`record_all`](Self::record_all), for one node's first result, which is poisoned by an error.
    pub fn record(self, operands: &[Tensor], build: impl FnOnce(&mut State, &[Value]) -> Result<NodeId>) -> Tensor {
        let recorded =
            self.record_all(operands, |state, values| Ok(smallvec::smallvec![build(state, values)?.value()]));
        recorded.map_or_else(poison, |tensors| tensors[0])
    }
}

/// The graph that an op of these operands goes into.
///
/// Inside a closure it is that closure's, so that a trace leaves nothing behind in the graphs that it captures from, and
/// tracing twice gives the same names. Elsewhere it is the operands' own.
pub(crate) fn home(operands: &[Tensor]) -> Arc<Recording> {
    let current = nesting::current();
    if operands.iter().all(|operand| operand.graph == current.id) || with_open(|open| open.len() > 1) {
        return current;
    }
    let mut homes: Vec<_> = operands.iter().filter_map(|&operand| Recording::resolve(operand).ok()).collect();
    homes.retain(|(recording, _)| recording.purpose == Purpose::Graph);
    // What depends on an input cannot be copied, so it has the first say; the thread's default graph has the last.
    let is_mixed = homes.iter().any(|(recording, _)| recording.id != homes[0].0.id);
    let rank = |(recording, value): &(Arc<Recording>, Value)| {
        (is_mixed && recording.state().input_behind(*value).is_none(), recording.id == current.id)
    };
    homes.iter().min_by_key(|&home| rank(home)).map_or_else(|| Arc::clone(&current), |home| Arc::clone(&home.0))
}

/// A handle that carries `error`. The current closure remembers it too, so it is reported even if the handle is dropped.
pub(crate) fn poison(error: Error) -> Tensor {
    with_innermost(|frame| _ = frame.first_mistake.get_or_insert_with(|| error.clone()));
    nesting::current().poisoned(error)
}

/// Records the node that `build` adds last, and returns `count` results: its own, or poisoned ones.
#[track_caller]
pub(crate) fn record(
    op: &'static str,
    operands: &[Tensor],
    count: usize,
    build: impl FnOnce(&Builder, &[Value]) -> Result<NodeId>,
) -> SmallVec<[Tensor; 1]> {
    let recorded = Call::here(op).record_all(operands, |state, values| {
        let id = build(&state.builder, values)?;
        Ok(state.builder.graph().results(id))
    });
    recorded.unwrap_or_else(|error| smallvec::smallvec![poison(error); count])
}

/// Runs `body` in a new graph, and returns that graph with the resulting tensors as its outputs.
pub(crate) fn record_function<B: Tensors>(body: impl FnOnce() -> B) -> Result<(Graph, B)> {
    let recording = Recording::new(Purpose::Function);
    let (values, results) = nesting::enter(&recording, || {
        let results = body();
        let values: Result<Vec<_>> = results.leaves().into_iter().map(|&tensor| recording.import(tensor)).collect();
        (values, results)
    })?;
    let builder = std::mem::take(&mut recording.state().builder);
    builder.check_size()?;
    let output = |value: Value| {
        let node = &builder.graph()[value.node];
        Output { name: node.meta.full_name().filter(|_| !node.is_input()), value }
    };
    let outputs = values?.into_iter().map(output).collect();
    Ok((builder.finish(outputs)?, results))
}

/// Records what `build` makes of some operands. Its ops are checked, but it must check the ranks that it relies on.
#[track_caller]
pub(crate) fn compose(
    name: &'static str,
    operands: &[Tensor],
    build: impl for<'b> FnOnce(&[Expr<'b>]) -> Result<Expr<'b>>,
) -> Tensor {
    compose_all(name, operands, |operands| Ok([build(operands)?]))[0]
}

/// As [`compose`], with several results.
#[track_caller]
pub(crate) fn compose_all<const N: usize>(
    name: &'static str,
    operands: &[Tensor],
    build: impl for<'b> FnOnce(&[Expr<'b>]) -> Result<[Expr<'b>; N]>,
) -> [Tensor; N] {
    let recorded = Call::here(name).record_all(operands, |state, values| {
        let results = build(&state.builder.exprs(values));
        Ok(state.builder.take_failure().and(results)?.iter().map(|it| it.value).collect())
    });
    recorded.map_or_else(|error| [poison(error); N], |tensors| std::array::from_fn(|it| tensors[it]))
}
