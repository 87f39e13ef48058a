//! Looking at one op, and running several as one.

use std::fmt;
use std::panic::Location;

use super::{Fetch, Reference, default_graph};
use crate::data::{DType, Scalar, Shape, Type};
use crate::error::{Result, ensure, list};
use crate::ir::{self, NodeId, Op, Operations, Role, Value};
use crate::trace::{self, Call, Purpose, Recording, State, Tensor, poison};

/// An op of a [`Graph`](crate::Graph). Fetching it runs it, and returns nothing.
///
/// It prints as `add = Add(first:0, second:0) -> i32[] at src/main.rs:7:5`.
#[derive(Clone)]
pub struct Operation {
    /// The first result of its node, which carries any mistake.
    pub(super) place: Tensor,
    name: String,
    op_type: &'static str,
    /// Each with its name.
    inputs: Vec<(Tensor, String)>,
    members: Vec<String>,
    outputs: Vec<(Tensor, Type)>,
    location: Option<&'static Location<'static>>,
}

impl Operation {
    pub(super) fn new(graph: &Recording, operations: Operations<'_>, id: NodeId) -> Self {
        let inputs = operations.inputs(id).into_iter();
        let outputs = operations.results(id).iter().enumerate();
        Self {
            place: graph.tensor(id.value()),
            name: operations.name(id),
            op_type: operations.op_type(id),
            inputs: inputs
                .map(|it| (graph.tensor(it), format!("{}:{}", operations.name(it.node), it.result)))
                .collect(),
            members: operations.members(id).iter().map(|&member| operations.name(member)).collect(),
            outputs: outputs.map(|(result, ty)| (graph.tensor(id.result(result)), ty.clone())).collect(),
            location: operations.graph[id].meta.location.and_then(ir::Location::in_rust),
        }
    }

    /// The op that made a tensor. If that is poisoned, so is the op.
    pub(crate) fn of(place: Tensor) -> Self {
        match Recording::resolve(place) {
            Ok((graph, value)) => graph.state().view(|operations| Self::new(&graph, operations, value.node)),
            Err(_) => Self {
                place,
                name: "<error>".to_owned(),
                op_type: "NoOp",
                inputs: Vec::new(),
                members: Vec::new(),
                outputs: Vec::new(),
                location: None,
            },
        }
    }

    /// The full name, with its scopes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The kind of op, by TensorFlow's name for it: `Const`, `Add`, `MatMul`, `VariableV2`.
    pub fn op_type(&self) -> &'static str {
        self.op_type
    }

    /// The operands. An assignment's first is its variable.
    pub fn inputs(&self) -> Vec<Tensor> {
        self.inputs.iter().map(|(tensor, _)| *tensor).collect()
    }

    /// The results. Most ops have one, and a [`group`] has none.
    pub fn outputs(&self) -> Vec<Tensor> {
        self.outputs.iter().map(|(tensor, _)| *tensor).collect()
    }

    /// The shape of the first result, if there is one.
    pub fn shape(&self) -> Option<Shape> {
        self.outputs.first().map(|(_, ty)| ty.shape.clone())
    }

    /// The dtype of the first result, if there is one.
    pub fn dtype(&self) -> Option<DType> {
        self.outputs.first().map(|(_, ty)| ty.dtype)
    }

    /// The line of the user's program that made the op; for a derivative, the one that made its forward op.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.location
    }

    /// Gives the op another name, in the current scope. A name that is taken gets a suffix.
    #[track_caller]
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self::of(Call::here("named").record(&[self.place], |state, values| {
            state.name(values[0].node, &state.builder.context().scope, name)?;
            Ok(values[0].node)
        }))
    }

    pub(super) fn without_location(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            let inputs = self.inputs.iter().map(|(_, name)| name.clone());
            let members = self.members.iter().map(|name| format!("^{name}"));
            write!(f, "{} = {}({})", self.name, self.op_type, list(inputs.chain(members)))?;
            if self.outputs.is_empty() {
                Ok(())
            } else {
                write!(f, " -> {}", list(self.outputs.iter().map(|it| &it.1)))
            }
        })
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.without_location())?;
        self.location.map_or(Ok(()), |location| write!(f, " at {location}"))
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One op that runs all of `members`, such as several assignments.
///
/// ```
/// use egrad::prelude::*;
///
/// let (a, b) = (Variable::new("a", 1), Variable::new("b", 2));
/// let swap = group([a.assign(b.read()), b.assign(a.read())]);
/// let mut session = Session::new(&default_graph());
/// session.run(&swap)?;
/// assert_eq!(session.run([a, b])?, [Array::from(2), Array::from(1)]);
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn group(members: impl Fetch) -> Operation {
    let call = Call::here("group");
    let members: Vec<_> = members.references().into_iter().map(|member| tensor(call, member)).collect();
    group_as(call, "group_deps", &members)
}

pub(crate) fn group_as(call: Call, name: &str, members: &[Tensor]) -> Operation {
    Operation::of(record_stateful(call, members, |state, values| {
        let id = state.add_place(Role::Group { members: values.iter().map(|member| member.node).collect() })?;
        state.suggest_name(id, name);
        Ok(id)
    }))
}

impl State {
    /// Adds an op without results.
    pub(crate) fn add_place(&mut self, role: Role) -> Result<NodeId> {
        let id = self.builder.try_add(Op::Fill(Scalar::Bool(false), [0].into()), &[])?;
        self.roles.insert(id, role);
        Ok(id)
    }
}

/// The tensor behind a handle. A name is looked up in the default graph.
pub(super) fn tensor(call: Call, reference: Reference<'_>) -> Tensor {
    match reference {
        Reference::Tensor(tensor) => tensor,
        Reference::Name(_) => {
            let graph = default_graph();
            let found = graph.locate(reference).map(|value| graph.0.tensor(value));
            found.unwrap_or_else(|error| poison(call.blame(error, [])))
        }
    }
}

/// Records an op that only a graph can have.
pub(crate) fn record_stateful(
    call: Call,
    operands: &[Tensor],
    build: impl FnOnce(&mut State, &[Value]) -> Result<NodeId>,
) -> Tensor {
    let purpose = trace::current().purpose;
    call.record(operands, |state, values| {
        ensure!(
            purpose == Purpose::Graph,
            Graph,
            "needs a `Graph`; a traced function, a loop or a branch has no state"
        );
        build(state, values)
    })
}
