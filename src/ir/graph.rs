//! Graphs: nodes in topological order, so that a pass is a loop.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::{Builder, Cut, Expr, Meta, Names, Op, Origin};
use crate::data::{Scalar, Shape, Type};
use crate::error::{Error, Result};

/// A node's position in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct NodeId(u32);

impl NodeId {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn result(self, result: usize) -> Value {
        Value { node: self, result: result as u32 }
    }

    /// The first result, which for most nodes is the only one.
    pub fn value(self) -> Value {
        self.result(0)
    }
}

/// One result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Value {
    pub node: NodeId,
    pub result: u32,
}

pub(crate) type Values = SmallVec<[Value; 2]>;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub args: Values,
    /// One for each result.
    pub types: SmallVec<[Type; 1]>,
    pub meta: Meta,
}

impl Node {
    /// The type of the first result.
    pub fn ty(&self) -> &Type {
        &self.types[0]
    }

    pub fn is_input(&self) -> bool {
        matches!(self.op, Op::Input(_))
    }

    /// Whether it only picks one entry of a tensor, and so reads like a name.
    pub fn is_entry(&self) -> bool {
        matches!(&self.op, Op::Slice(cuts) if cuts.iter().all(|cut| matches!(cut, Cut::At(_))))
    }
}

/// A result of a graph. It is named apart from its node, since two outputs may turn out to be one node.
#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub name: Option<String>,
    pub value: Value,
}

/// A function from its `Input` nodes, in order, to its outputs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub outputs: Vec<Output>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

impl Graph {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId::new(index), node))
    }

    pub fn inputs(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.iter().filter(|(_, node)| node.is_input())
    }

    pub fn output_values(&self) -> impl Iterator<Item = Value> {
        self.outputs.iter().map(|output| output.value)
    }

    /// The name of each output. One without a name of its own is `y`, or `y0`, `y1`, ... among several; or, where that
    /// name is in use, the same with `f` or `result`.
    pub fn output_names(&self) -> Vec<String> {
        if self.outputs.iter().all(|output| output.name.is_some()) {
            return self.outputs.iter().filter_map(|output| output.name.clone()).collect();
        }
        let given = self.nodes.iter().filter_map(|node| node.meta.full_name());
        let taken: FxHashSet<_> = given.chain(self.outputs.iter().filter_map(|output| output.name.clone())).collect();
        let name = |(position, output): (usize, &Output)| {
            let suffix = if self.outputs.len() > 1 { position.to_string() } else { String::new() };
            let stems =
                ["y", "f"].into_iter().map(String::from).chain((0..).map(|n| format!("result{}", "_".repeat(n))));
            output.name.clone().or_else(|| stems.map(|stem| stem + &suffix).find(|name| !taken.contains(name)))
        };
        self.outputs.iter().enumerate().filter_map(name).collect()
    }

    /// A node's full name; or for one without, the name that an export would give it: `add`, `add_1`.
    pub fn display_name(&self, id: NodeId) -> String {
        self[id].meta.full_name().or_else(|| Some(Names::of(self).get(id)?.to_string())).unwrap_or_default()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::new)
    }

    pub fn results(&self, id: NodeId) -> Values {
        match self[id].types.len() {
            1 => Values::from_slice(&[id.value()]),
            results => (0..results).map(|result| id.result(result)).collect(),
        }
    }

    pub fn ty(&self, value: Value) -> &Type {
        &self[value.node].types[value.result as usize]
    }

    pub fn shape(&self, value: Value) -> &Shape {
        &self.ty(value).shape
    }

    /// The value of a `Fill`, whatever its shape, or of a scalar `Constant`.
    pub fn splat(&self, value: Value) -> Option<Scalar> {
        match &self[value.node].op {
            Op::Fill(scalar, _) => Some(*scalar),
            Op::Constant(constant) if constant.0.dims().rank() == 0 => Some(constant.0.get(0)),
            _ => None,
        }
    }

    /// The value of a scalar constant.
    pub fn literal(&self, value: Value) -> Option<Scalar> {
        self.splat(value).filter(|_| self.shape(value).rank() == 0)
    }

    /// How often each node is read by a live node or as an output. Inputs aside, a count of zero means dead.
    pub fn use_counts(&self) -> Vec<u32> {
        let mut uses = vec![0; self.nodes.len()];
        for value in self.output_values() {
            uses[value.node.index()] += 1;
        }
        for (id, node) in self.iter().rev() {
            if uses[id.index()] > 0 {
                node.args.iter().for_each(|arg| uses[arg.node.index()] += 1);
            }
        }
        uses
    }

    /// The nodes that `roots` depend on, themselves included, in order, leaving out those that are `known` and what
    /// only they need. The time is that of the nodes found, however large the graph is.
    pub fn cone(&self, roots: impl IntoIterator<Item = Value>, known: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let mut frontier: std::collections::BinaryHeap<_> = roots.into_iter().map(|value| value.node).collect();
        let mut cone = Vec::new();
        while let Some(id) = frontier.pop() {
            if cone.last() != Some(&id) && !known(id) {
                cone.push(id);
                frontier.extend(self[id].args.iter().map(|arg| arg.node));
            }
        }
        cone.reverse();
        cone
    }

    /// Says in `error` that it arose at this node.
    pub fn blame(&self, error: Error, id: NodeId) -> Error {
        let node = &self[id];
        node.meta.blame(error, node.op.name(), node.args.iter().map(|&arg| self.ty(arg)))
    }

    /// The shape of most passes: builds a graph by giving `translate` each input and live node in turn, with its
    /// operands already translated. New nodes inherit the old one's scope, location and origin, and the
    /// result its name.
    pub fn translate(
        &self,
        builder: Builder,
        mut translate: impl FnMut(&Builder, &Node, &[Value]) -> Values,
    ) -> Result<Graph> {
        self.rebuild(builder, |b, id, translation| translate(b, &self[id], &translation.values(&self[id].args)))
    }

    /// This graph with the nodes replaced for which `replace` has an expression, and without what that leaves dead. It is
    /// also told what each earlier value has become.
    pub fn replacing(
        &self,
        mut replace: impl for<'b> FnMut(NodeId, &dyn Fn(Value) -> Expr<'b>) -> Option<Expr<'b>>,
    ) -> Result<Graph> {
        let replaced = self.rebuild(Builder::sharing(), |b, id, translation| {
            match replace(id, &|value| b.expr(translation.value(value))) {
                Some(replacement) => smallvec![replacement.value],
                None => b.copy(&self[id], &translation.values(&self[id].args)),
            }
        });
        Ok(replaced?.pruned(true))
    }

    fn rebuild(
        &self,
        builder: Builder,
        mut build: impl FnMut(&Builder, NodeId, &Translation) -> Values,
    ) -> Result<Graph> {
        let uses = self.use_counts();
        let mut translation = Translation::new(self);
        builder.reserve(self.nodes.len());
        for (id, node) in self.iter().filter(|(id, node)| uses[id.index()] > 0 || node.is_input()) {
            builder.set_context(translation.meta(&node.meta));
            let results = build(&builder, id, &translation);
            if let [only] = results[..] {
                builder.inherit_name(only, &node.meta);
            }
            translation.record(id, results);
        }
        builder.finish(translation.outputs(self))
    }

    /// This graph without its dead nodes; and unless it `keeps_inputs`, without the inputs that no output needs.
    pub fn pruned(mut self, keeps_inputs: bool) -> Self {
        let uses = self.use_counts();
        let is_needed: Vec<_> =
            self.nodes.iter().zip(uses).map(|(node, uses)| uses > 0 || keeps_inputs && node.is_input()).collect();
        let mut outputs = std::mem::take(&mut self.outputs);
        self.retain(NodeId::new(0), &is_needed, outputs.iter_mut().map(|output| &mut output.value));
        Self { outputs, ..self }
    }

    /// Of the nodes from `start` on, keeps those that are needed, and updates `roots`.
    pub(super) fn retain<'v>(&mut self, start: NodeId, is_needed: &[bool], roots: impl Iterator<Item = &'v mut Value>) {
        let mut free = start.index()..;
        let new_ids: Vec<_> =
            is_needed.iter().map(|&is_needed| is_needed.then(|| free.next()).flatten().map(NodeId::new)).collect();
        let renumber = |id: NodeId| if id < start { Some(id) } else { new_ids[id.index() - start.index()] };
        let update =
            |value: &mut Value| value.node = renumber(value.node).expect("operands of needed nodes are needed");
        for old in start.index()..self.nodes.len() {
            let Some(new) = renumber(NodeId::new(old)) else { continue };
            let node = &mut self.nodes[old];
            node.args.iter_mut().for_each(update);
            if let Origin::Derivative(forward) = &mut node.meta.origin {
                *forward = forward.and_then(renumber);
            }
            self.nodes.swap(new.index(), old);
        }
        self.nodes.truncate(free.start);
        roots.for_each(update);
    }
}

/// What the nodes of one graph have become in another.
pub(crate) struct Translation(Vec<Values>);

impl Translation {
    pub fn new(source: &Graph) -> Self {
        Self(vec![Values::new(); source.nodes.len()])
    }

    pub fn record(&mut self, id: NodeId, results: Values) {
        self.0[id.index()] = results;
    }

    pub fn value(&self, value: Value) -> Value {
        self.0[value.node.index()][value.result as usize]
    }

    pub fn values(&self, values: &[Value]) -> Values {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// `meta`, with its origin pointing into the new graph.
    pub fn meta(&self, meta: &Meta) -> Meta {
        let origin = match meta.origin {
            Origin::Derivative(Some(id)) => Origin::Derivative(self.0[id.index()].first().map(|value| value.node)),
            other => other,
        };
        Meta { origin, ..meta.clone() }
    }

    pub fn outputs(&self, source: &Graph) -> Vec<Output> {
        source
            .outputs
            .iter()
            .map(|output| Output { name: output.name.clone(), value: self.value(output.value) })
            .collect()
    }
}
