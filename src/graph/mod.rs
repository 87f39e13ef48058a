//! Graphs that stay open: ops with names, collections and variables, as in TensorFlow 1.

mod collection;
mod handle;
mod operation;
mod variable;

use std::fmt;
use std::sync::Arc;

pub use self::collection::{Collection, GraphKeys, add_to_collection, add_to_collections};
pub(crate) use self::handle::Reference;
#[cfg(feature = "tensorboard")]
pub(crate) use self::handle::ToReference;
pub use self::handle::{Fetch, Handle};
pub use self::operation::{Operation, group};
pub(crate) use self::operation::{group_as, record_stateful};
pub use self::variable::{InitialValue, Variable, global_variables_initializer};
use crate::compile::Function;
use crate::error::{Error, Result, count, ensure, error, suggestion};
use crate::ir::{NodeId, Operations, Output, Use, Value};
use crate::trace::{self, Purpose, Recording, Tensor};

/// A graph in which every op has a name. A [`Session`](crate::Session) runs it. Clones are the same graph, which lives,
/// with its tensors, for as long as one of them or a session does.
///
/// ```
/// use egrad::prelude::*;
///
/// let graph = Graph::new();
/// graph.as_default(|| constant(1).named("first") + constant(2).named("second"))?;
/// let listed: Vec<_> = graph.operations().iter().map(|op| format!("{} ({})", op.name(), op.op_type())).collect();
/// assert_eq!(listed, ["first (Const)", "second (Const)", "add (Add)"]);
/// assert_eq!(Session::new(&graph).run("add:0")?.item::<i32>()?, 3);
/// # Ok::<(), egrad::Error>(())
/// ```
#[derive(Clone)]
pub struct Graph(pub(crate) Arc<Recording>);

/// The graph that [`constant`](crate::constant), [`input`](crate::input) and [`Variable::new`] record into outside a
/// trace: that of the innermost [`Graph::as_default`], or else the thread's own.
pub fn default_graph() -> Graph {
    Graph(trace::current_graph())
}

impl Graph {
    /// A graph without ops.
    pub fn new() -> Self {
        Self(Recording::new(Purpose::Graph))
    }

    /// Runs `body` with this as the default graph, and fails with the first mistake that it made. Calls nest, and a graph
    /// can be entered again to add more.
    pub fn as_default<R>(&self, body: impl FnOnce() -> R) -> Result<R> {
        trace::enter(&self.0, body)
    }

    /// All ops, in the order in which they were made.
    pub fn operations(&self) -> Vec<Operation> {
        self.view(|operations| operations.graph.iter().map(|(id, _)| Operation::new(&self.0, operations, id)).collect())
    }

    /// The op of this full name, such as `layer/add`.
    pub fn operation_by_name(&self, name: &str) -> Result<Operation> {
        self.view(|operations| Ok(Operation::new(&self.0, operations, find_op(operations, name)?)))
    }

    /// A result of an op, such as `add:0`. The name of an op alone stands for its first result.
    pub fn tensor_by_name(&self, name: &str) -> Result<Tensor> {
        let value = self.locate(Reference::Name(name))?;
        self.view(|operations| check_is_tensor(operations, value))?;
        Ok(self.0.tensor(value))
    }

    /// What a session would compile for `fetches`, to read, optimise or export.
    ///
    /// Its inputs are the inputs and the variables that the fetches need. Its outputs are the fetches, and then the new
    /// values of the other assignments that they would run. All keep their names.
    pub fn function(&self, fetches: impl Fetch) -> Result<Function> {
        let roots = fetches.references().into_iter().map(|fetch| self.locate(fetch)).collect::<Result<Vec<_>>>()?;
        self.view(|operations| {
            let needed = operations.needed(roots.iter().copied(), |_| false);
            let assignments = needed.into_iter().filter(|&id| operations.assigned(id).is_some()).map(NodeId::value);
            let tensors = roots.iter().copied().filter(|root| !operations.results(root.node).is_empty());
            let output = |value: Value| {
                let suffix = if value.result == 0 { String::new() } else { format!(":{}", value.result) };
                Output { name: Some(operations.name(value.node) + &suffix), value }
            };
            let outputs = tensors.chain(assignments.filter(|value| !roots.contains(value))).map(output).collect();
            Ok(Function::new(operations.excerpt(outputs, &[], Use::Reading)?.graph))
        })
    }

    pub(crate) fn view<R>(&self, then: impl FnOnce(Operations<'_>) -> R) -> R {
        self.0.state().view(then)
    }

    /// The value that a handle or a name stands for. For an op without results it is only that op's place.
    pub(crate) fn locate(&self, reference: Reference<'_>) -> Result<Value> {
        match reference {
            Reference::Tensor(tensor) => self.0.own(tensor),
            Reference::Name(name) => self.view(|operations| find_tensor(operations, name)),
        }
    }
}

fn find_op(operations: Operations<'_>, name: &str) -> Result<NodeId> {
    operations.names.find(name).ok_or_else(|| unknown_name(operations, name))
}

fn find_tensor(operations: Operations<'_>, name: &str) -> Result<Value> {
    let parts = name.rsplit_once(':').and_then(|(op, result)| Some((op, result.parse::<usize>().ok()?)));
    // An op's own name may end as a tensor's does.
    let is_op = |name| operations.names.find(name).is_some();
    let Some((op, result)) = parts.filter(|(op, _)| is_op(op) || !is_op(name)) else {
        return find_op(operations, name).map(NodeId::value);
    };
    let id = find_op(operations, op)?;
    let results = operations.results(id).len();
    ensure!(result < results, Argument, "no tensor is named `{name}`: `{op}` has {}", count(results, "result"));
    Ok(id.result(result))
}

pub(crate) fn check_is_tensor(operations: Operations<'_>, value: Value) -> Result<()> {
    let (name, op_type) = (operations.name(value.node), operations.op_type(value.node));
    ensure!(!operations.results(value.node).is_empty(), Argument, "`{name}` is a {op_type}, which makes no tensor");
    Ok(())
}

fn unknown_name(operations: Operations<'_>, name: &str) -> Error {
    error!(Argument, "the graph has no op named `{name}`{}", suggestion(name, operations.names.iter()))
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

/// Whether both are the same graph.
impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Graph {}

/// Prints one line for each [`Operation`].
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operations().iter().try_for_each(|operation| writeln!(f, "{}", operation.without_location()))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({})", count(self.view(|operations| operations.graph.nodes.len()), "op"))
    }
}
