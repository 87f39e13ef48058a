//! A unique name for every op, given as TensorFlow gives them: `add`, `add_1`, `layer/MatMul`.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binary, Control, Decomposition, Graph, Linalg, Node, NodeId, Op, Reduction, Side, Unary};
use crate::data::DType;

/// The names of a graph's ops and scopes, which share one space. Unlike [`Meta::name`](super::Meta), most are made up.
#[derive(Clone, Default)]
pub(crate) struct Names {
    taken: FxHashMap<Arc<str>, Taken>,
    of_node: Vec<Option<Arc<str>>>,
    /// How many nodes [`fill`](Self::fill) has seen.
    filled: usize,
}

#[derive(Clone, Copy)]
struct Taken {
    node: Option<NodeId>,
    /// The last suffix that a namesake was given.
    suffix: u32,
}

impl Names {
    /// Names for a finished graph that do not depend on which nodes are its outputs. What the user named keeps its name.
    pub fn of_nodes(graph: &Graph) -> Self {
        let mut names = Self::default();
        for (id, node) in graph.iter() {
            node.meta.full_name().into_iter().for_each(|name| _ = names.assign(graph, id, &name));
        }
        names.fill(graph);
        names
    }

    /// The same, except that an output lends its name to a node that the user gave none.
    pub fn of(graph: &Graph) -> Self {
        let mut names = Self::of_nodes(graph);
        let mut has_lent = FxHashSet::default();
        for (name, value) in graph.output_names().iter().zip(graph.output_values()) {
            let is_free = |id: NodeId| graph[id].meta.name.is_none() && !has_lent.contains(&id);
            let holder = names.find(name);
            if holder.is_some_and(|holder| !is_free(holder))
                || holder.is_none() && names.taken.contains_key(name.as_str())
            {
                continue;
            }
            if let Some(other) = holder.filter(|&holder| holder != value.node) {
                names.assign(graph, other, &format!("{name}_op"));
            }
            if is_free(value.node) && graph[value.node].types.len() == 1 {
                names.assign(graph, value.node, name);
                has_lent.insert(value.node);
            } else {
                names.reserve(name);
            }
        }
        names
    }

    /// The same, with each op of a crowded scope under the name of its [group](Graph::groups), which TensorBoard shows closed.
    #[cfg(feature = "tensorflow")]
    pub fn grouped(graph: &Graph) -> Self {
        let (mut names, groups) = (Self::of(graph), graph.groups());
        let results: FxHashSet<_> = graph.output_names().into_iter().collect();
        for (id, node) in graph.iter() {
            let (Some(group), Some(name)) = (groups.get(&id), names.get(id)) else { continue };
            let group = node.meta.scope.qualify(group);
            let local = name.strip_prefix(node.meta.scope.path()).unwrap_or(name).trim_start_matches('/');
            // A literal moves with the op that it is named after.
            if **name != *group && !results.contains(&**name) && !is_literal(node) {
                names.assign(graph, id, &format!("{group}/{local}"));
            }
        }
        names
    }

    pub fn get(&self, id: NodeId) -> Option<&Arc<str>> {
        self.of_node.get(id.index())?.as_ref()
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.taken.get(name)?.node
    }

    /// The names of the ops, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.of_node.iter().flatten().map(|name| &**name)
    }

    /// Takes `wanted` or, if that is in use, `wanted` with the next free suffix.
    pub fn reserve(&mut self, wanted: &str) -> Arc<str> {
        self.claim(wanted, None)
    }

    /// As [`reserve`](Self::reserve), for a node. Its old name becomes free, and its literals move with it.
    pub fn assign(&mut self, graph: &Graph, id: NodeId, wanted: &str) -> Arc<str> {
        self.of_node.resize(self.of_node.len().max(id.index() + 1), None);
        let old = self.of_node[id.index()].take();
        old.iter().for_each(|old| self.release(old));
        let name = self.claim(wanted, Some(id));
        self.of_node[id.index()] = Some(Arc::clone(&name));
        if let Some(old) = old {
            let is_below = |name: &Arc<str>| name.rsplit_once('/').is_some_and(|(owner, _)| *owner == *old);
            self.name_literals(graph, id, |current| current.is_some_and(is_below));
        }
        name
    }

    /// Makes up a name for each node that has none yet.
    pub fn fill(&mut self, graph: &Graph) {
        let new = || (self.filled..graph.nodes.len()).map(NodeId::new);
        // A literal comes before the op that it is named after.
        for id in new().filter(|&id| !is_literal(&graph[id])).chain(new()).collect::<Vec<_>>() {
            if self.get(id).is_none() {
                self.assign(graph, id, &graph[id].meta.scope.qualify(graph[id].op.default_name()));
            }
            self.name_literals(graph, id, |current| current.is_none());
        }
        self.filled = graph.nodes.len();
    }

    /// The `1` in `x + 1` is `add/y`.
    fn name_literals(&mut self, graph: &Graph, id: NodeId, is_due: impl Fn(Option<&Arc<str>>) -> bool) {
        for (arg, letter) in graph[id].args.iter().zip(['x', 'y', 'z']) {
            if let Some(owner) = self.get(id).filter(|_| is_literal(&graph[arg.node]) && is_due(self.get(arg.node))) {
                self.assign(graph, arg.node, &format!("{owner}/{letter}"));
            }
        }
    }

    fn claim(&mut self, wanted: &str, node: Option<NodeId>) -> Arc<str> {
        let mut name = Arc::<str>::from(wanted);
        while self.taken.contains_key(&name) {
            let first = self.taken.get_mut(wanted).expect("the first name tried");
            first.suffix += 1;
            name = format!("{wanted}_{}", first.suffix).into();
        }
        self.taken.insert(Arc::clone(&name), Taken { node, suffix: 0 });
        name
    }

    fn release(&mut self, name: &str) {
        self.taken.remove(name);
        if let Some((stem, suffix)) = name.rsplit_once('_')
            && let Some(first) = self.taken.get_mut(stem).filter(|first| suffix.parse() == Ok(first.suffix))
        {
            first.suffix = first.suffix.saturating_sub(1);
        }
    }
}

fn is_literal(node: &Node) -> bool {
    matches!(&node.op, Op::Fill(_, shape) if shape.rank() == 0) && node.meta.name.is_none()
}

impl Op {
    /// TensorFlow's name for this op on elements of `dtype`. Where it has no such op, the name of its function.
    pub fn tensorflow_type(&self, dtype: DType) -> &'static str {
        match self {
            Self::Input(_) => "Placeholder",
            Self::Fill(_, shape) if shape.rank() > 0 => "Fill",
            Self::Fill(..) | Self::Constant(_) => "Const",
            Self::Iota(_) | Self::Arange { .. } => "Range",
            Self::Eye(..) => "Eye",
            Self::Unary(Unary::Not) => "LogicalNot",
            Self::Unary(Unary::Singular) => "Identity",
            Self::Unary(op) => op.variant(),
            Self::Binary(Binary::Div) if dtype.is_float() => "RealDiv",
            Self::Binary(Binary::Div) => "TruncateDiv",
            Self::Binary(Binary::Rem) => "TruncateMod",
            Self::Binary(Binary::And) => "LogicalAnd",
            Self::Binary(Binary::Or) => "LogicalOr",
            Self::Binary(Binary::Xor) => "NotEqual",
            Self::Binary(op) => op.variant(),
            Self::Compare(op) => op.variant(),
            Self::Powi(2) => "Square",
            Self::Powi(_) => "Pow",
            Self::Derivative(function, _) => function.name(),
            Self::Select => "SelectV2",
            Self::Clip => "ClipByValue",
            Self::Cast(_) => "Cast",
            Self::Reduce(Reduction::LogSumExp, _) => "ReduceLogSumExp",
            Self::Reduce(Reduction::Norm, _) => "EuclideanNorm",
            Self::Reduce(op, _) => op.variant(),
            Self::Softmax(_) => "Softmax",
            Self::LogSoftmax(_) => "LogSoftmax",
            Self::Cumsum(_) => "Cumsum",
            Self::Cumprod(_) => "Cumprod",
            Self::Reshape(_) => "Reshape",
            Self::Transpose(_) => "Transpose",
            Self::Broadcast(_) => "BroadcastTo",
            Self::Slice(_) => "StridedSlice",
            Self::Pad(_) => "Pad",
            Self::Concat(_) => "ConcatV2",
            Self::Stack(_) => "Pack",
            Self::Unstack(_) => "Unpack",
            Self::Gather(_) => "GatherV2",
            Self::ScatterAdd(_) => "TensorScatterAdd",
            Self::OneHot(..) => "OneHot",
            Self::Matmul => "MatMul",
            Self::Contract(_) => "Einsum",
            Self::Check(_) => "Identity",
            Self::Linalg(Linalg::Solve) => "MatrixSolve",
            Self::Linalg(Linalg::SolveLower | Linalg::SolveUpper) => "MatrixTriangularSolve",
            Self::Linalg(Linalg::Det) => "MatrixDeterminant",
            Self::Linalg(op) => op.variant(),
            Self::Decompose(Decomposition::Eigh) => "SelfAdjointEigV2",
            Self::Decompose(op) => op.variant(),
            Self::Threefry(_) => "Threefry",
            Self::ArgSort => "ArgSort",
            Self::Window(..) => "Frame",
            Self::Conv(convolution) => match (convolution.gives, convolution.axes.len() < 3) {
                (Side::Output, true) => "Conv2D",
                (Side::Output, false) => "Conv3D",
                (Side::Input, true) => "Conv2DBackpropInput",
                (Side::Input, false) => "Conv3DBackpropInputV2",
                (Side::Filter, true) => "Conv2DBackpropFilter",
                (Side::Filter, false) => "Conv3DBackpropFilterV2",
            },
            Self::Pool(reduction, axes) => match (reduction, axes.len() < 3) {
                (Reduction::Max, true) => "MaxPool",
                (Reduction::Max, false) => "MaxPool3D",
                (_, true) => "AvgPool",
                (_, false) => "AvgPool3D",
            },
            Self::Control(Control::Checkpoint, _) => "RecomputeGrad",
            Self::Control(Control::Scan(_), _) => "Scan",
            Self::Control(Control::While { .. }, _) => "While",
            Self::Control(Control::Cond, _) => "If",
            Self::Control(Control::Custom { .. }, _) => "CustomGradient",
            Self::Control(Control::Root, _) => "Root",
            Self::Call(_) => "PartitionedCall",
        }
    }

    /// What TensorFlow calls such an op unless told. That is its type, except for operators and some Python functions.
    pub fn default_name(&self) -> &'static str {
        use Binary::*;
        match self {
            Self::Binary(Add | Sub | Mul | Pow | And | Or | Xor) => self.name(),
            Self::Eye(..) | Self::Transpose(_) | Self::OneHot(..) | Self::Reduce(Reduction::Norm, _) => self.name(),
            Self::Concat(_) | Self::Stack(_) | Self::Unstack(_) => self.name(),
            Self::Binary(Div) => "truediv",
            Self::Binary(Rem) => "mod",
            Self::Powi(exponent) if *exponent != 2 => "pow",
            Self::Iota(_) | Self::Arange { .. } => "range",
            Self::Clip => "clip_by_value",
            Self::Slice(_) => "strided_slice",
            _ => self.tensorflow_type(DType::F32),
        }
    }
}
