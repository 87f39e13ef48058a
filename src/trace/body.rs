//! Tracing a closure into a subgraph. The tensors that it captures become its last inputs.

use std::sync::Arc;

use super::call::{Call, poison};
use super::nesting;
use super::recording::{Purpose, Recording};
use super::tensor::Tensor;
use super::tree::{Tensors, check_alike};
use crate::data::Type;
use crate::error::{Error, Result, ensure, error};
use crate::ir::{Output, Subgraph, Value};

/// Deeper than a graph may nest, and well within a 2 MiB stack.
const MAX_NESTING: usize = 100;

pub(super) struct Body {
    pub graph: Subgraph,
    pub captures: Vec<Tensor>,
}

/// How a closure sees the leaves of its argument.
#[derive(Clone, Copy)]
pub(super) enum View {
    Whole,
    Row,
}

/// Makes the parameters of a body, which must all come before anything else in it.
pub(super) struct Parameters {
    call: Call,
    count: usize,
}

impl Parameters {
    /// A tree like `tree`, of new inputs.
    pub fn like<T: Tensors>(&mut self, tree: &T, view: View) -> T {
        tree.map_leaves(|tensor| {
            let ty = tensor.ty().and_then(|ty| match view {
                View::Row if ty.shape.rank() == 0 => Err(error!(Shape, "{tensor} is a scalar, and so has no rows")),
                View::Row => Ok(ty.row()),
                View::Whole => Ok(ty),
            });
            self.of(ty)
        })
    }

    pub fn of(&mut self, ty: Result<Type>) -> Tensor {
        self.count += 1;
        self.call.record(&[], |state, _| state.add_parameter(ty?))
    }
}

/// Runs `body` in a graph of its own. Returns its tree, whose handles are stale but tell its structure.
pub(super) fn record_body<B: Tensors>(call: Call, body: impl FnOnce(&mut Parameters) -> B) -> (B, Result<Body>) {
    if nesting::with_open(|open| open.len()) > MAX_NESTING {
        abandon(call.blame(error!(Limit, "closures nest more than {MAX_NESTING} deep; does one call itself?"), []));
    }
    let (recording, mut parameters, mut tree) = (Recording::new(Purpose::Body), Parameters { call, count: 0 }, None);
    let values = nesting::enter(&recording, || {
        let leaves = tree.insert(body(&mut parameters)).leaves();
        leaves.into_iter().map(|&tensor| recording.import(tensor)).collect::<Result<Vec<Value>>>()
    });
    let body = values.flatten().and_then(|values| {
        let mut state = recording.state();
        let outputs = values.into_iter().map(|value| Output { name: None, value }).collect();
        let graph = std::mem::take(&mut state.builder).finish(outputs)?.pruned(true);
        let captures: Vec<_> = state.captures.iter().map(|capture| capture.0).collect();
        let has_own_inputs = graph.inputs().count() > parameters.count + captures.len();
        ensure!(
            !has_own_inputs,
            Graph,
            "an `input` cannot be made inside the closure; make it outside, and capture it"
        );
        Ok(Body { graph: Subgraph::new(Arc::new(graph)), captures })
    });
    match (tree, body) {
        (Some(tree), body) => (tree, body),
        // The closure panicked after a mistake.
        (None, body) => abandon(body.err().unwrap_or_else(|| error!(Internal, "the closure gave no result"))),
    }
}

/// As [`record_body`], for a closure that must give a tree like `model`.
pub(super) fn record_like<B: Tensors>(call: Call, model: &B, body: impl FnOnce(&mut Parameters) -> B) -> Result<Body> {
    let (tree, body) = record_body(call, body);
    body.and_then(|body| check_alike(model, &tree).map(|()| body))
}

/// Without a closure's result there is no tree to poison. So this unwinds to the enclosing trace, which reports the error.
fn abandon(error: Error) -> ! {
    _ = poison(error.clone());
    assert!(nesting::with_open(|open| open.len()) > 1, "{error}");
    std::panic::resume_unwind(Box::new(error.to_string()))
}

/// `tree`, with `results` or their error in the place of its leaves.
pub(super) fn refill<T: Tensors>(tree: &T, results: Result<impl IntoIterator<Item = Tensor>>) -> T {
    match results.map(IntoIterator::into_iter) {
        Ok(mut results) => tree.map_leaves(|_| results.next().expect("one result for each leaf")),
        Err(error) => {
            let poisoned = poison(error);
            tree.map_leaves(|_| poisoned)
        }
    }
}

pub(super) fn leaves(tree: &impl Tensors) -> Vec<Tensor> {
    tree.leaves().into_iter().copied().collect()
}
