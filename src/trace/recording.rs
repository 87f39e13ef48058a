//! The graphs that tensors record into, and the copying of captured tensors between them.
//!
//! A handle holds only a graph's number. A registry finds the graph for as long as it lives, so a stale handle is an
//! error and not a dangling pointer.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use rustc_hash::{FxHashMap, FxHashSet};

use super::nesting::{self, with_open};
use super::tensor::{Slot, Tensor};
use crate::data::Type;
use crate::error::{Error, Result, bail, ensure, error};
use crate::ir::{Builder, Meta, Names, Node, NodeId, Op, Operations, Origin, Role, Roles, Scope, Value, Values};

/// Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct GraphId(u64);

impl GraphId {
    pub const NONE: Self = Self(u64::MAX);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A [`Graph`](crate::Graph): it stays open to new ops, names each at once, and may have state.
    Graph,
    /// A trace. It makes up no names, so none can be in the way of one that the user gives later.
    Function,
    /// The closure of a loop, a branch or a transformation. What it captures becomes an input, and is not copied.
    Body,
}

pub(crate) struct Recording {
    pub id: GraphId,
    pub purpose: Purpose,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub builder: Builder,
    pub names: Names,
    pub roles: Roles,
    /// The tags of the summaries.
    #[cfg(feature = "tensorboard")]
    pub tags: Names,
    /// Each key with its members, both in the order in which they were added.
    pub collections: Vec<(String, Vec<Value>)>,
    /// The variables in which optimisers keep what they know of another, by that one and the slot's name.
    pub slots: FxHashMap<(NodeId, [&'static str; 2]), NodeId>,
    /// In a body, each captured tensor and the input that stands for it.
    pub(super) captures: Vec<(Tensor, Value)>,
    parameters: usize,
    /// What poisoned handles refer to, in order.
    errors: Vec<Error>,
    /// The copy of each imported node, by the place where it was first recorded; and the other way round.
    copies: FxHashMap<(GraphId, NodeId), NodeId>,
    originals: FxHashMap<NodeId, (GraphId, NodeId)>,
}

static REGISTRY: LazyLock<Mutex<FxHashMap<GraphId, Weak<Recording>>>> = LazyLock::new(Mutex::default);

/// A panic in a user's closure never happens under one of these locks, so a poisoned one is still consistent.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Recording {
    pub fn new(purpose: Purpose) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = GraphId(NEXT.fetch_add(1, Ordering::Relaxed));
        let recording = Arc::new(Self { id, purpose, state: Mutex::default() });
        lock(&REGISTRY).insert(id, Arc::downgrade(&recording));
        recording
    }

    fn find(id: GraphId) -> Result<Arc<Self>> {
        let open = with_open(|open| open.iter().map(|frame| &frame.recording).find(|open| open.id == id).cloned());
        let found = open.or_else(|| lock(&REGISTRY).get(&id).and_then(Weak::upgrade));
        found.ok_or_else(|| {
            error!(Graph, "a tensor's graph is gone: its trace or its thread has ended, or it was dropped or reset")
        })
    }

    /// The graph and the value behind a handle, or the error that poisoned it.
    pub fn resolve(tensor: Tensor) -> Result<(Arc<Self>, Value)> {
        let recording = Self::find(tensor.graph)?;
        match tensor.slot {
            Slot::Value(value) => Ok((recording, value)),
            Slot::Poison(position) => Err(recording.state().errors[position as usize].clone()),
        }
    }

    /// Whether `tensor` is computed from `source`, through whichever graphs and closures lie between them.
    pub(super) fn depends(tensor: Tensor, source: Tensor) -> Result<bool> {
        let ((own, value), (home, wanted)) = (Self::resolve(tensor)?, Self::resolve(source)?);
        let wanted = (home.state().original(home.id, wanted.node), wanted.result);
        let captured: Vec<_> = {
            let state = own.state();
            let graph = state.builder.graph();
            let cone = graph.cone([value], |_| false);
            let mut read = cone.iter().flat_map(|&id| &graph[id].args).chain([&value]);
            if read.any(|it| (state.original(own.id, it.node), it.result) == wanted) {
                return Ok(true);
            }
            state.captures.iter().filter(|(_, input)| cone.binary_search(&input.node).is_ok()).map(|it| it.0).collect()
        };
        captured.into_iter().try_fold(false, |is_found, outer| Ok(is_found || Self::depends(outer, source)?))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn tensor(&self, value: Value) -> Tensor {
        Tensor { graph: self.id, slot: Slot::Value(value) }
    }

    pub(super) fn poisoned(&self, error: Error) -> Tensor {
        let errors = &mut self.state().errors;
        if !errors.last().is_some_and(|last| last.is(&error)) {
            errors.push(error);
        }
        Tensor { graph: self.id, slot: Slot::Poison(errors.len() as u32 - 1) }
    }

    pub(super) fn name_new_ops(&self, state: &mut State) {
        if self.purpose == Purpose::Graph {
            state.names.fill(&state.builder.graph());
        }
    }

    /// A tensor's value in this graph, which it must belong to or have been captured by.
    pub fn own(&self, tensor: Tensor) -> Result<Value> {
        let (source, value) = Self::resolve(tensor)?;
        if source.id == self.id {
            return Ok(value);
        }
        let original = source.state().original(source.id, value.node);
        let copy = self.state().copy_of(self.id, original);
        copy.map(|node| Value { node, ..value }).ok_or_else(|| error!(Graph, "{tensor} belongs to another graph"))
    }

    /// A tensor's value in this graph. One of another graph is copied, with all that it depends on.
    pub(super) fn import(&self, tensor: Tensor) -> Result<Value> {
        let (source, value) = Self::resolve(tensor)?;
        if source.id == self.id {
            return Ok(value);
        }
        if self.purpose == Purpose::Body {
            let ty = source.state().builder.ty(value);
            return self.state().capture(tensor, ty);
        }
        // Locking in the order of the ids rules out a deadlock between two threads that import from each other.
        let (from, mut state) = if source.id < self.id {
            (source.state(), self.state())
        } else {
            let state = self.state();
            (source.state(), state)
        };
        let original = |id: NodeId| from.original(source.id, id);
        let copy_of = |state: &State, id: NodeId| state.copy_of(self.id, original(id));
        let translated =
            |state: &State, value: Value| Value { node: copy_of(state, value.node).expect("copied before"), ..value };
        let graph = from.builder.graph();
        let missing = graph.cone([value], |id| copy_of(&state, id).is_some());
        let operations = Operations { graph: &graph, names: &from.names, roles: &from.roles };
        missing.iter().try_for_each(|&id| self.check_capture(source.id, operations, id))?;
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
        self.name_new_ops(&mut state);
        Ok(translated(&state, value))
    }

    /// Constants go anywhere, and inputs into what their graph encloses. State stays where it is, except that a trace
    /// can read a variable as an input.
    fn check_capture(&self, source: GraphId, from: Operations<'_>, id: NodeId) -> Result<()> {
        let is_function = self.purpose == Purpose::Function;
        let may_be_input = || nesting::encloses(source, self.id) && (is_function || !from.is_variable(id));
        if from.graph[id].is_input() && !may_be_input() {
            bail!(Graph, "a tensor belongs to another graph, where it depends on {}", from.describe_input(id));
        }
        if from.assigned(id).is_some() {
            bail!(Graph, "a tensor belongs to another graph, where it depends on the assignment `{}`", from.name(id));
        }
        ensure!(
            from.is_variable(id) || !from.roles.contains_key(&id),
            Graph,
            "the {} `{}` belongs to another graph",
            from.op_type(id),
            from.name(id)
        );
        Ok(())
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        lock(&REGISTRY).remove(&self.id);
    }
}

impl State {
    /// Names a node for the user. A name that is taken gets a suffix, and what comes before a `/` is a scope.
    pub fn name(&mut self, id: NodeId, scope: &Scope, name: &str) -> Result<()> {
        Scope::split(name)?;
        let full_name = self.names.assign(&self.builder.graph(), id, &scope.qualify(name));
        let (scope, name) = Scope::split(&full_name)?;
        self.builder.edit_meta(id, |meta| (meta.scope, meta.name) = (scope, Some(name.into())));
        Ok(())
    }

    /// Adds an input to a body.
    pub(super) fn add_parameter(&mut self, ty: Type) -> Result<NodeId> {
        self.builder.set_context(Meta::default());
        let id = self.builder.try_add(Op::Input(ty), &[])?;
        self.name(id, &Scope::default(), &format!("arg{}", self.parameters))?;
        self.parameters += 1;
        Ok(id)
    }

    fn capture(&mut self, tensor: Tensor, ty: Type) -> Result<Value> {
        if let Some(&(_, input)) =
            self.captures.iter().find(|(known, _)| (known.graph, known.slot) == (tensor.graph, tensor.slot))
        {
            return Ok(input);
        }
        let input = self.add_parameter(ty)?.value();
        self.captures.push((tensor, input));
        Ok(input)
    }

    /// Gives a node a name in the current scope that the user may still replace.
    pub fn suggest_name(&mut self, id: NodeId, name: &str) {
        self.names.assign(&self.builder.graph(), id, &self.builder.context().scope.qualify(name));
    }

    pub fn view<R>(&self, then: impl FnOnce(Operations<'_>) -> R) -> R {
        then(Operations { graph: &self.builder.graph(), names: &self.names, roles: &self.roles })
    }

    /// An input, a variable or an assignment that `value` depends on.
    pub fn input_behind(&self, value: Value) -> Option<NodeId> {
        let graph = self.builder.graph();
        let (mut stack, mut seen) = (vec![value.node], FxHashSet::default());
        while let Some(id) = stack.pop() {
            if graph[id].is_input() || matches!(self.roles.get(&id), Some(Role::Assign { .. })) {
                return Some(id);
            }
            stack.extend(graph[id].args.iter().map(|arg| arg.node).filter(|&arg| seen.insert(arg)));
        }
        None
    }

    /// Where a node of this graph, whose number is `own`, was first recorded. A node that arrives somewhere by two routes
    /// must still be one node there, or its gradient would be split.
    fn original(&self, own: GraphId, id: NodeId) -> (GraphId, NodeId) {
        self.originals.get(&id).copied().unwrap_or((own, id))
    }

    fn copy_of(&self, own: GraphId, original: (GraphId, NodeId)) -> Option<NodeId> {
        if original.0 == own { Some(original.1) } else { self.copies.get(&original).copied() }
    }
}
