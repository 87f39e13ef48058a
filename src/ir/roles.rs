//! State, as a table beside a pure graph. No pass knows of it: a session reads it to choose a graph's inputs and
//! outputs, and an export to write TensorFlow's stateful ops.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binary, Graph, Names, Node, NodeId, Op, Value};
use crate::data::Type;

/// What a node means besides its value.
#[derive(Clone, Debug)]
pub(crate) enum Role {
    /// An input that a session provides. `initializer` assigns its first value.
    Variable { initializer: NodeId },
    /// Its value becomes the variable's. The node is an identity, or a sum or difference with the variable.
    Assign { variable: NodeId },
    /// Runs its members. The node is only a place in the graph, and its value means nothing.
    Group { members: Vec<NodeId> },
    /// Whatever a higher layer makes of it.
    #[allow(dead_code, reason = "only optional features add extensions")]
    Extension(Arc<dyn Extension>),
}

/// A role that a higher layer defines. That layer gets its own type back from [`Operations::extension`].
pub(crate) trait Extension: Any + Debug + Send + Sync {
    fn op_type(&self) -> &'static str;

    /// What the op runs, if it is a kind of group and so has no results.
    fn members(&self) -> Option<&[NodeId]>;
}

impl Role {
    /// What an op without results runs.
    fn members(&self) -> Option<&[NodeId]> {
        match self {
            Self::Variable { .. } | Self::Assign { .. } => None,
            Self::Group { members } => Some(members),
            Self::Extension(extension) => extension.members(),
        }
    }
}

pub(crate) type Roles = FxHashMap<NodeId, Role>;

/// A graph as a TensorFlow user sees it: named operations, some of them stateful.
#[derive(Clone, Copy)]
pub(crate) struct Operations<'g> {
    pub graph: &'g Graph,
    pub names: &'g Names,
    pub roles: &'g Roles,
}

impl<'g> Operations<'g> {
    pub fn name(self, id: NodeId) -> String {
        self.names.get(id).map_or_else(|| self.graph.display_name(id), |name| name.to_string())
    }

    pub fn op_type(self, id: NodeId) -> &'static str {
        let Node { op, types, .. } = &self.graph[id];
        match (self.roles.get(&id), op) {
            (Some(Role::Variable { .. }), _) => "VariableV2",
            (Some(Role::Assign { .. }), Op::Binary(Binary::Add)) => "AssignAdd",
            (Some(Role::Assign { .. }), Op::Binary(Binary::Sub)) => "AssignSub",
            (Some(Role::Assign { .. }), _) => "Assign",
            (Some(Role::Group { .. }), _) => "NoOp",
            (Some(Role::Extension(extension)), _) => extension.op_type(),
            (None, _) => op.tensorflow_type(types[0].dtype),
        }
    }

    /// The operands. As in TensorFlow, an assignment's first is its variable.
    pub fn inputs(self, id: NodeId) -> Vec<Value> {
        match (self.roles.get(&id), &self.graph[id].args[..]) {
            (Some(Role::Assign { variable }), &[value]) => vec![variable.value(), value],
            (_, args) => args.to_vec(),
        }
    }

    /// The ops that run with this one, although it does not read them.
    pub fn members(self, id: NodeId) -> &'g [NodeId] {
        self.roles.get(&id).and_then(Role::members).unwrap_or_default()
    }

    /// The types of the tensors that an op makes.
    pub fn results(self, id: NodeId) -> &'g [Type] {
        if self.roles.get(&id).and_then(Role::members).is_some() { &[] } else { &self.graph[id].types }
    }

    /// An op's role, if that is an extension of type `E`.
    #[allow(dead_code, reason = "only optional features add extensions")]
    pub fn extension<E: Extension>(self, id: NodeId) -> Option<&'g E> {
        let Some(Role::Extension(extension)) = self.roles.get(&id) else { return None };
        (&**extension as &dyn Any).downcast_ref()
    }

    pub fn is_variable(self, id: NodeId) -> bool {
        matches!(self.roles.get(&id), Some(Role::Variable { .. }))
    }

    /// The variable that an op assigns.
    pub fn assigned(self, id: NodeId) -> Option<NodeId> {
        if let Some(Role::Assign { variable }) = self.roles.get(&id) { Some(*variable) } else { None }
    }

    /// The op that gives a variable its first value.
    pub fn initializer(self, id: NodeId) -> Option<NodeId> {
        if let Some(Role::Variable { initializer }) = self.roles.get(&id) { Some(*initializer) } else { None }
    }

    /// The ops that must run for `roots`, in order, when the values that are `given` need not be computed.
    pub fn needed(self, roots: impl IntoIterator<Item = Value>, given: impl Fn(Value) -> bool) -> Vec<NodeId> {
        let (mut stack, mut seen): (Vec<_>, FxHashSet<_>) = (roots.into_iter().collect(), FxHashSet::default());
        while let Some(value) = stack.pop() {
            if !given(value) && seen.insert(value.node) {
                stack.extend(&self.graph[value.node].args);
                stack.extend(self.members(value.node).iter().map(|member| member.value()));
            }
        }
        let mut needed: Vec<_> = seen.into_iter().collect();
        needed.sort_unstable();
        needed
    }

    /// "the variable `w`" or "the input `x`", for messages.
    pub fn describe_input(self, id: NodeId) -> String {
        format!("the {} `{}`", if self.is_variable(id) { "variable" } else { "input" }, self.name(id))
    }
}
