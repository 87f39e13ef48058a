//! The graphs that tensors record into, and the copying of captured tensors between them.
//!
//! A handle holds only a graph's number. A registry finds the graph for as long as it lives, so a stale handle is an
//! error and not a dangling pointer.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::tensor::{Slot, Tensor};
use super::tree::Tensors;
use crate::data::Type;
use crate::error::{Error, Result, error};
use crate::ir::{Builder, Graph, Meta, Node, NodeId, Origin, Output, Scope, Value, Values};

/// Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct GraphId(u64);

impl GraphId {
    pub const NONE: Self = Self(u64::MAX);
}

pub(super) struct Recording {
    id: GraphId,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub builder: Builder,
    /// What poisoned handles refer to, in order.
    errors: Vec<Error>,
    /// A mistake that no handle carries, for the next `eval` to report.
    pub unreported: Option<Error>,
    scope: Scope,
    /// The full names and scopes in use, each with the last suffix that it was given.
    names: FxHashMap<String, u32>,
    /// The copy of each imported node, by the place where it was first recorded; and the other way round.
    copies: FxHashMap<(GraphId, NodeId), NodeId>,
    originals: FxHashMap<NodeId, (GraphId, NodeId)>,
}

static REGISTRY: LazyLock<Mutex<FxHashMap<GraphId, Weak<Recording>>>> = LazyLock::new(Mutex::default);

thread_local! {
    /// The thread's default graph, then the traces that are open inside it.
    static OPEN: RefCell<Vec<Arc<Recording>>> = RefCell::new(vec![Recording::new()]);
}

/// While the thread ends, another thread-local's destructor may still make tensors. Their graph is gone at once.
fn with_open<R>(mut then: impl FnMut(&mut Vec<Arc<Recording>>) -> R) -> R {
    OPEN.try_with(|open| then(&mut open.borrow_mut())).unwrap_or_else(|_| then(&mut vec![Recording::new()]))
}

/// A panic in a user's closure never happens under one of these locks, so a poisoned one is still consistent.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Recording {
    fn new() -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let recording = Arc::new(Self { id: GraphId(NEXT.fetch_add(1, Ordering::Relaxed)), state: Mutex::default() });
        lock(&REGISTRY).insert(recording.id, Arc::downgrade(&recording));
        recording
    }

    /// The innermost open trace, or else the thread's default graph.
    pub fn current() -> Arc<Self> {
        with_open(|open| Arc::clone(&open[open.len() - 1]))
    }

    fn find(id: GraphId) -> Result<Arc<Self>> {
        let open = with_open(|open| open.iter().find(|recording| recording.id == id).cloned());
        let found = open.or_else(|| lock(&REGISTRY).get(&id).and_then(Weak::upgrade));
        found.ok_or_else(|| {
            error!(Graph, "a tensor's graph is gone: its trace or its thread has ended, or it was reset")
        })
    }

    /// Whether a graph is this thread's default one, or a trace that is open on it.
    fn is_open(id: GraphId) -> bool {
        with_open(|open| open.iter().any(|recording| recording.id == id))
    }

    /// The graph and the value behind a handle, or the error that poisoned it.
    pub fn resolve(tensor: Tensor) -> Result<(Arc<Self>, Value)> {
        let recording = Self::find(tensor.graph)?;
        match tensor.slot {
            Slot::Value(value) => Ok((recording, value)),
            Slot::Poison(position) => Err(recording.state().errors[position as usize].clone()),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// A tensor's value in this graph. One of another graph is copied, with all that it depends on.
    fn import(&self, tensor: Tensor) -> Result<Value> {
        let (source, value) = Self::resolve(tensor)?;
        if source.id == self.id {
            return Ok(value);
        }
        // Locking in the order of the ids rules out a deadlock between two threads that import from each other.
        let (from, mut state) = if source.id < self.id {
            (source.state(), self.state())
        } else {
            let state = self.state();
            (source.state(), state)
        };
        // A node that arrives by two routes must still be one node, or its gradient would be split.
        let original = |id: NodeId| from.originals.get(&id).copied().unwrap_or((source.id, id));
        let copy_of = |state: &State, id: NodeId| match original(id) {
            (graph, node) if graph == self.id => Some(node),
            elsewhere => state.copies.get(&elsewhere).copied(),
        };
        let translated =
            |state: &State, value: Value| Value { node: copy_of(state, value.node).expect("copied before"), ..value };
        let graph = from.builder.graph();
        let missing = graph.cone([value], |id| copy_of(&state, id).is_some());
        let encloses = Self::is_open(source.id);
        if let Some(&input) = missing.iter().find(|&&id| graph[id].is_input() && !encloses) {
            let name = graph.display_name(input);
            return Err(error!(Graph, "a tensor belongs to another graph, where it depends on the input `{name}`"));
        }
        for id in missing {
            let Node { op, args, meta, .. } = &graph[id];
            let origin = match meta.origin {
                Origin::Derivative(forward) => Origin::Derivative(forward.and_then(|forward| copy_of(&state, forward))),
                Origin::User => Origin::User,
            };
            state.builder.set_context(Meta { origin, ..meta.clone() });
            let copy = state
                .builder
                .try_add(op.clone(), &args.iter().map(|&arg| translated(&state, arg)).collect::<Values>())?;
            if let Some(name) = &meta.name {
                state.name(copy, &meta.scope, name)?;
            }
            state.copies.insert(original(id), copy);
            state.originals.insert(copy, original(id));
        }
        Ok(translated(&state, value))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        lock(&REGISTRY).remove(&self.id);
    }
}

impl State {
    /// Names a node. A name that is taken gets a suffix, and what comes before a `/` is a scope.
    pub fn name(&mut self, id: NodeId, scope: &Scope, name: &str) -> Result<()> {
        Scope::split(name)?;
        let full_name = self.unique(scope.qualify(name));
        let (scope, name) = Scope::split(&full_name)?;
        self.builder.edit_meta(id, |meta| (meta.scope, meta.name) = (scope, Some(name.into())));
        Ok(())
    }

    fn unique(&mut self, wanted: String) -> String {
        let mut name = wanted.clone();
        while self.names.contains_key(&name) {
            let suffix = self.names.entry(wanted.clone()).and_modify(|suffix| *suffix += 1).or_default();
            name = format!("{wanted}_{suffix}");
        }
        self.names.insert(name.clone(), 0);
        name
    }
}

/// A handle that carries `error`. The current trace remembers it too, so it is reported even if the handle is dropped.
pub(super) fn poison(error: Error) -> Tensor {
    let recording = Recording::current();
    let errors = &mut recording.state().errors;
    if !errors.last().is_some_and(|last| last.is(&error)) {
        errors.push(error);
    }
    Tensor { graph: recording.id, slot: Slot::Poison(errors.len() as u32 - 1) }
}

/// A call that the user made.
#[derive(Clone, Copy)]
pub(super) struct Call {
    op: &'static str,
    location: &'static Location<'static>,
}

impl Call {
    #[track_caller]
    pub fn here(op: &'static str) -> Self {
        Self { op, location: Location::caller() }
    }

    fn context(self) -> Meta {
        Meta { scope: Recording::current().state().scope.clone(), location: Some(self.location), ..Meta::default() }
    }

    pub fn blame<'a>(self, error: Error, operands: impl IntoIterator<Item = &'a Type>) -> Error {
        self.context().blame(error, self.op, operands)
    }
}

/// Runs `build` on the current graph, into which operands from other graphs are imported. A trace thus leaves nothing
/// behind in the graphs that it captures from, and tracing twice gives the same names.
/// An error of its own is blamed on the call; an operand's earlier error is handed on as it is.
pub(super) fn record_in_state(
    call: Call,
    operands: &[Tensor],
    build: impl FnOnce(&mut State, &[Value]) -> Result<Values>,
) -> Result<SmallVec<[Tensor; 1]>> {
    let (op, context) = (call.op, call.context());
    for &operand in operands.iter().filter(|operand| matches!(operand.slot, Slot::Poison(_))) {
        Recording::resolve(operand)?;
    }
    let blame = |error| context.blame(error, op, []);
    let recording = Recording::current();
    let values =
        operands.iter().map(|&operand| recording.import(operand)).collect::<Result<Values>>().map_err(blame)?;
    let mut state = recording.state();
    state.builder.set_context(context.clone());
    let results = build(&mut state, &values).map_err(|error| {
        if error.is_placed() {
            // It came in with the shape of a poisoned tensor.
            return error;
        }
        let graph = state.builder.graph();
        context.blame(error, op, values.iter().map(|&value| graph.ty(value)))
    })?;
    state.builder.take_failure()?;
    Ok(results.iter().map(|&value| Tensor { graph: recording.id, slot: Slot::Value(value) }).collect())
}

/// Records the node that `build` adds last, and returns `count` results: its own, or poisoned ones.
#[track_caller]
pub(crate) fn record(
    op: &'static str,
    operands: &[Tensor],
    count: usize,
    build: impl FnOnce(&Builder, &[Value]) -> Result<NodeId>,
) -> SmallVec<[Tensor; 1]> {
    let recorded = record_in_state(Call::here(op), operands, |state, values| {
        let id = build(&state.builder, values)?;
        Ok(state.builder.graph().results(id))
    });
    recorded.unwrap_or_else(|error| smallvec::smallvec![poison(error); count])
}

/// Runs `body` in a new graph, and returns that graph with the resulting tensors as its outputs.
pub(crate) fn record_function<B: Tensors>(body: impl FnOnce() -> B) -> Result<(Graph, B)> {
    let recording = Recording::new();
    with_open(|open| open.push(Arc::clone(&recording)));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let results = body();
        let values: Result<Vec<_>> = results.leaves().into_iter().map(|&tensor| recording.import(tensor)).collect();
        (values, results)
    }));
    with_open(Vec::pop);
    let State { builder, errors, unreported, .. } = std::mem::take(&mut *recording.state());
    // A panic after a mistake is most likely its consequence, such as an assertion on a poisoned tensor's shape.
    if let Some(first) = errors.into_iter().next().or(unreported) {
        return Err(first);
    }
    let (values, results) = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
    let mut outputs: Vec<Output> = Vec::new();
    for value in values? {
        let graph = builder.graph();
        let node = &graph[value.node];
        outputs.push(Output { name: node.meta.full_name().filter(|_| !node.is_input()), value });
    }
    Ok((builder.finish(outputs)?, results))
}

/// Runs `body` with `name` added to the scope of the ops that it records. Scopes nest, and group a graph's text.
/// As in TensorFlow, a scope that is opened again gets a suffix: `layer`, `layer_1`.
///
/// ```
/// use egrad::prelude::*;
///
/// let y = name_scope("model", || name_scope("layer", || constant(2.0).exp().named("y")));
/// assert_eq!(y.to_string(), r#"Tensor("model/layer/y:0", shape=(), dtype=float64)"#);
/// ```
pub fn name_scope<R>(name: &str, body: impl FnOnce() -> R) -> R {
    struct Restore(Arc<Recording>, Scope);

    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.state().scope = self.1.clone();
        }
    }

    let recording = Recording::current();
    let outer = recording.state().scope.clone();
    let path = Scope::new(name).parts().collect::<Vec<_>>().join("/");
    if !path.is_empty() {
        let mut state = recording.state();
        state.scope = Scope::new(&state.unique(outer.qualify(&path)));
    }
    let _restore = Restore(recording, outer);
    body()
}

/// Replaces the thread's default graph, which holds the tensors made outside any trace, by an empty one.
/// That frees its memory; using one of its tensors afterwards is an error.
pub fn reset_default_graph() {
    with_open(|open| open[0] = Recording::new());
}
