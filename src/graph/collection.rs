//! Lists of a graph's ops, kept under keys.

use std::fmt;

use super::operation::{record_stateful, tensor};
use super::{Graph, Handle, Operation, Variable};
use crate::ir::Value;
use crate::trace::{Call, State, Tensor};

/// The keys of TensorFlow's standard collections. Any other string is a key too.
#[derive(Debug)]
#[non_exhaustive]
pub struct GraphKeys;

impl GraphKeys {
    /// The variables that a checkpoint holds. [`Variable::new`] and [`Variable::untrainable`] add to it.
    pub const GLOBAL_VARIABLES: &str = "variables";
    /// Variables that are not worth saving, such as a metric's running total.
    pub const LOCAL_VARIABLES: &str = "local_variables";
    /// The variables that inference needs.
    pub const MODEL_VARIABLES: &str = "model_variables";
    /// The variables that an [`Optimizer`](crate::Optimizer) changes. [`Variable::new`] adds to it.
    pub const TRAINABLE_VARIABLES: &str = "trainable_variables";
    /// The variables of which a program keeps moving averages.
    pub const MOVING_AVERAGE_VARIABLES: &str = "moving_average_variables";
    /// The summaries for TensorBoard, which add themselves.
    pub const SUMMARIES: &str = "summaries";
    /// The ops that fill a program's input queues.
    pub const QUEUE_RUNNERS: &str = "queue_runners";
    /// The terms that a program adds to its loss.
    pub const REGULARIZATION_LOSSES: &str = "regularization_losses";
}

/// Adds a tensor, a variable or an op to a collection of its graph.
///
/// ```
/// use egrad::prelude::*;
///
/// for layer in ["hidden", "output"] {
///     name_scope(layer, || {
///         let w = Variable::new("w", [3.0, 4.0]);
///         add_to_collection(GraphKeys::REGULARIZATION_LOSSES, w.read().norm());
///     });
/// }
/// let losses = default_graph().collection(GraphKeys::REGULARIZATION_LOSSES);
/// assert_eq!(losses.len(), 2);
/// assert_eq!(losses.in_scope("output").tensors()[0].name()?, "output/norm:0");
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn add_to_collection(key: &str, member: impl Handle) {
    add_to_collections([key], member);
}

/// Adds a tensor, a variable or an op to several collections of its graph.
///
/// A mistake here has no handle to travel in. The enclosing [`Graph::as_default`] returns it or, outside any, the next
/// [`eval`](Tensor::eval) or [`Session::run`](crate::Session::run) on this thread.
#[track_caller]
pub fn add_to_collections(keys: impl IntoIterator<Item = impl AsRef<str>>, member: impl Handle) {
    let call = Call::here("add_to_collection");
    let keys: Vec<_> = keys.into_iter().map(|key| key.as_ref().to_owned()).collect();
    let added = record_stateful(call, &[tensor(call, member.reference())], |state, values| {
        state.collect(&keys, values[0]);
        Ok(values[0].node)
    });
    added.report_if_poisoned();
}

impl State {
    /// Adds `member` once to each of the collections.
    pub(crate) fn collect(&mut self, keys: &[impl AsRef<str>], member: Value) {
        for (position, key) in keys.iter().map(AsRef::as_ref).enumerate() {
            match self.collections.iter_mut().find(|(known, _)| known == key) {
                _ if keys[..position].iter().any(|earlier| earlier.as_ref() == key) => {}
                Some((_, members)) => members.push(member),
                None => self.collections.push((key.to_owned(), vec![member])),
            }
        }
    }
}

/// # Collections
impl Graph {
    /// What has been added under `key` so far, in order. It is empty for an unknown key.
    pub fn collection(&self, key: &str) -> Collection {
        let members = self.0.state().collections.iter().find(|(known, _)| known == key).map(|it| it.1.clone());
        Collection { graph: self.clone(), members: members.unwrap_or_default() }
    }

    /// The keys that have members, in the order of their first use.
    pub fn collection_keys(&self) -> Vec<String> {
        self.0.state().collections.iter().map(|(key, _)| key.clone()).collect()
    }
}

/// The members of one of a graph's collections. See [`add_to_collection`].
#[derive(Clone)]
pub struct Collection {
    pub(crate) graph: Graph,
    pub(crate) members: Vec<Value>,
}

impl Collection {
    /// The members that are inside a scope, or have that very name. Unlike in TensorFlow, `layer` leaves out `layer_1`.
    #[must_use]
    pub fn in_scope(&self, scope: &str) -> Self {
        let scope = scope.trim_end_matches('/');
        let is_inside = |name: String| {
            scope.is_empty() || name.strip_prefix(scope).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let mut members = self.members.clone();
        self.graph.view(|operations| members.retain(|member| is_inside(operations.name(member.node))));
        Self { graph: self.graph.clone(), members }
    }

    /// The members that are tensors. A variable is the tensor that [reads](Variable::read) it.
    pub fn tensors(&self) -> Vec<Tensor> {
        self.graph.view(|operations| {
            let tensors = self.members.iter().filter(|member| !operations.results(member.node).is_empty());
            tensors.map(|&member| self.graph.0.tensor(member)).collect()
        })
    }

    /// The members that are variables.
    pub fn variables(&self) -> Vec<Variable> {
        self.graph.view(|operations| {
            let variables = self.members.iter().filter(|member| operations.is_variable(member.node));
            variables.map(|&member| Variable(self.graph.0.tensor(member))).collect()
        })
    }

    /// The op of each member.
    pub fn operations(&self) -> Vec<Operation> {
        self.members.iter().map(|&member| Operation::of(self.graph.0.tensor(member))).collect()
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }
}

impl fmt::Debug for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.operations().iter().map(Operation::name)).finish()
    }
}
