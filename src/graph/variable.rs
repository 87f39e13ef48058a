//! Variables: the tensors whose values a session keeps between runs.

use std::fmt;

use super::operation::{group_as, record_stateful};
use super::{GraphKeys, Operation, default_graph};
use crate::data::{Array, DType, Shape};
use crate::error::{Result, bail, ensure};
use crate::ir::{Binary, NodeId, Op, Role, Scope, Unary, Value};
use crate::trace::{Call, Leaf, Operand, Recording, Sealed, State, Tensor, TensorOrLiteral, poison};

/// A tensor whose value lasts from one run of a [`Session`](crate::Session) to the next. It is a `Copy` handle, and each
/// session has a value of its own for it.
///
/// ```
/// use egrad::prelude::*;
///
/// let count = Variable::new("count", 0);
/// let increment = count.assign_add(1);
/// let mut session = Session::new(&default_graph());
/// // A read sees the value from before the run.
/// assert_eq!(session.run((count, increment))?, (Array::from(0), Array::from(1)));
/// assert_eq!(session.run(count)?.item::<i32>()?, 1);
/// # Ok::<(), egrad::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Variable(pub(crate) Tensor);

impl Sealed for Variable {}
impl Leaf for Variable {}

/// What a [`Variable`] starts as: anything that [`constant`](crate::constant) takes, or a tensor made of constants.
pub trait InitialValue: ToInitial {}

impl<T: ToInitial> InitialValue for T {}

pub trait ToInitial {
    fn initial(self) -> Initial;
}

pub enum Initial {
    Array(Array),
    Tensor(Tensor),
}

impl<T: Into<Array>> ToInitial for T {
    fn initial(self) -> Initial {
        Initial::Array(self.into())
    }
}

impl ToInitial for Tensor {
    fn initial(self) -> Initial {
        Initial::Tensor(self)
    }
}

impl Variable {
    /// A variable in the default graph, among its global and its trainable ones. A name that is taken gets a suffix.
    #[track_caller]
    pub fn new(name: &str, initial: impl InitialValue) -> Self {
        Self::in_collections(name, initial, &[GraphKeys::GLOBAL_VARIABLES, GraphKeys::TRAINABLE_VARIABLES])
    }

    /// A global variable that optimisers leave alone, such as a step count.
    #[track_caller]
    pub fn untrainable(name: &str, initial: impl InitialValue) -> Self {
        Self::in_collections(name, initial, &[GraphKeys::GLOBAL_VARIABLES])
    }

    /// A variable in these collections and no others.
    #[track_caller]
    pub fn in_collections(name: &str, initial: impl InitialValue, keys: &[&str]) -> Self {
        let (tensor, array) = match initial.initial() {
            Initial::Tensor(tensor) => (Some(tensor), None),
            Initial::Array(array) => (None, Some(Op::constant(array.into_shared()))),
        };
        Self(record_stateful(Call::here("Variable"), tensor.as_slice(), |state, values| {
            let constant = array.map(|op| state.builder.try_add(op, &[])).transpose()?;
            let id = state.add_variable(name, constant.map_or_else(|| values[0], NodeId::value), keys)?;
            constant.into_iter().for_each(|constant| state.name_below(constant, id, "initial_value"));
            Ok(id)
        }))
    }

    /// The value at the start of a run. It is always the same tensor, so derivatives by it are whole.
    pub fn read(self) -> Tensor {
        self.0
    }

    /// The full name, which checkpoints know it by.
    pub fn name(self) -> Result<String> {
        let (graph, value) = Recording::resolve(self.0)?;
        Ok(graph.state().view(|operations| operations.name(value.node)))
    }

    /// The lengths of the axes.
    pub fn shape(self) -> Shape {
        self.0.shape()
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        self.0.dtype()
    }

    /// `value`, which also becomes the variable's in any run that computes this tensor.
    /// It has the variable's shape and dtype, or is a literal for all elements.
    #[track_caller]
    pub fn assign(self, value: impl Operand) -> Tensor {
        self.assignment(Call::here("assign"), None, value.operand())
    }

    /// [`assign`](Self::assign)s the variable plus `value`.
    #[track_caller]
    pub fn assign_add(self, value: impl Operand) -> Tensor {
        self.assignment(Call::here("assign_add"), Some(Binary::Add), value.operand())
    }

    /// [`assign`](Self::assign)s the variable minus `value`.
    #[track_caller]
    pub fn assign_sub(self, value: impl Operand) -> Tensor {
        self.assignment(Call::here("assign_sub"), Some(Binary::Sub), value.operand())
    }

    /// The op that sets the variable back to its initial value. A new session need not run it.
    pub fn initializer(self) -> Operation {
        Operation::of(self.related(|_, initializer| initializer.value()))
    }

    /// The value that the variable starts as, from which another can start.
    pub fn initial_value(self) -> Tensor {
        self.related(|state, initializer| state.builder.graph()[initializer].args[0])
    }

    /// A tensor that is found from the variable's initializer.
    fn related(self, find: impl FnOnce(&State, NodeId) -> Value) -> Tensor {
        let found = Recording::resolve(self.0).map(|(graph, value)| {
            let state = graph.state();
            let initializer = state.view(|operations| operations.initializer(value.node));
            graph.tensor(find(&state, initializer.expect("a variable has an initializer")))
        });
        found.unwrap_or_else(poison)
    }

    fn assignment(self, call: Call, combine: Option<Binary>, value: TensorOrLiteral) -> Tensor {
        let operands = match value {
            TensorOrLiteral::Tensor(value) => vec![self.0, value],
            TensorOrLiteral::Literal(_) => vec![self.0],
        };
        record_stateful(call, &operands, |state, values| {
            let (variable, ty) = (values[0], state.builder.ty(values[0]));
            let value = match value {
                TensorOrLiteral::Tensor(_) => values[1],
                TensorOrLiteral::Literal(value) => state.builder.fill(value.literal_as(ty.dtype)?, &ty.shape).value,
            };
            let (name, given) = (state.view(|operations| operations.name(variable.node)), state.builder.ty(value));
            ensure!(
                given.dtype == ty.dtype,
                DType,
                "the variable `{name}` is {ty}, not {given}; use `.cast(DType::{:?})`",
                ty.dtype
            );
            ensure!(given.shape == ty.shape, Shape, "the variable `{name}` is {ty}, not {given}");
            let id = match combine {
                Some(op) => state.builder.try_add(Op::Binary(op), &[variable, value])?,
                None => state.builder.try_add(Op::Unary(Unary::Identity), &[value])?,
            };
            state.roles.insert(id, Role::Assign { variable: variable.node });
            state.suggest_name(id, state.view(|operations| operations.op_type(id)));
            Ok(id)
        })
    }
}

impl State {
    /// Adds a variable and its initializer.
    pub(crate) fn add_variable(&mut self, name: &str, initial: Value, keys: &[&str]) -> Result<NodeId> {
        if let Some(id) = self.input_behind(initial) {
            let found = self.view(|operations| operations.describe_input(operations.assigned(id).unwrap_or(id)));
            let hint = if self.roles.contains_key(&id) { "; start from its `initial_value()`" } else { "" };
            bail!(Graph, "the initial value of `{name}` depends on {found}{hint}");
        }
        Scope::split(name)?;
        let id = self.builder.try_add(Op::Input(self.builder.ty(initial)), &[])?;
        self.name(id, &self.builder.context().scope, name)?;
        let initializer = self.builder.try_add(Op::Unary(Unary::Identity), &[initial])?;
        self.name_below(initializer, id, "Assign");
        self.roles.extend([(id, Role::Variable { initializer }), (initializer, Role::Assign { variable: id })]);
        self.collect(keys, id.value());
        Ok(id)
    }

    /// Names a node as a part of another: `X/Assign`.
    pub(crate) fn name_below(&mut self, id: NodeId, owner: NodeId, name: &str) {
        let owner = self.view(|operations| operations.name(owner));
        self.names.assign(&self.builder.graph(), id, &format!("{owner}/{name}"));
    }
}

/// The op that sets the default graph's global variables, as many as it has so far, back to their initial values.
#[track_caller]
pub fn global_variables_initializer() -> Operation {
    let variables = default_graph().collection(GraphKeys::GLOBAL_VARIABLES).variables();
    let initializers: Vec<_> = variables.into_iter().map(|variable| variable.initializer().place).collect();
    group_as(Call::here("global_variables_initializer"), "init", &initializers)
}

/// Prints as `Variable("X:0", shape=(), dtype=int32)`.
impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write_as(f, "Variable")
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
