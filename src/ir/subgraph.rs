//! The closed graphs that nodes own, and which of their results depend on which inputs.

use super::{Builder, Graph, Node, Op, Output, Value};
use super::{Control, Scan};
use crate::data::{DType, Type};
use crate::error::Result;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A closed graph that a node owns: its inputs are the node's operands. Two are equal if they are the same object.
#[derive(Clone, Debug)]
pub(crate) struct Subgraph {
    pub graph: Arc<Graph>,
    /// How many levels of subgraphs this is, itself included.
    pub depth: usize,
    /// The number of its nodes, with those of their subgraphs.
    pub size: usize,
}

impl PartialEq for Subgraph {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.graph, &other.graph)
    }
}

impl Eq for Subgraph {}

impl Hash for Subgraph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.graph).hash(state);
    }
}

impl Subgraph {
    pub fn new(graph: Arc<Graph>) -> Self {
        let inner = || graph.nodes.iter().flat_map(|node| node.op.subgraphs());
        let size = inner().map(|body| body.size).fold(graph.nodes.len(), usize::saturating_add);
        Self { depth: 1 + inner().map(|body| body.depth).max().unwrap_or(0), size, graph }
    }

    /// The graph that `outputs` makes of inputs of these types.
    pub fn build(types: &[Type], outputs: impl FnOnce(&Builder, &[Value]) -> Result<Vec<Value>>) -> Result<Self> {
        let b = Builder::new();
        let inputs: Vec<_> =
            types.iter().enumerate().map(|(position, ty)| b.input(&format!("arg{position}"), ty.clone())).collect();
        let outputs = outputs(&b, &inputs)?.into_iter().map(|value| Output { name: None, value }).collect();
        Ok(Self::new(b.finish(outputs)?.pruned(true).into()))
    }

    pub fn parameters(&self) -> Vec<Type> {
        self.graph.inputs().map(|(_, node)| node.ty().clone()).collect()
    }

    pub fn results(&self) -> Vec<Type> {
        self.graph.output_values().map(|value| self.graph.ty(value).clone()).collect()
    }

    /// Which outputs depend on the inputs that are `marked`, after marking each of the first `carries` inputs whose output
    /// does. Only values of a dtype that `conducts` hand a mark on.
    pub fn spread(&self, marked: &mut [bool], carries: usize, conducts: fn(DType) -> bool) -> Vec<bool> {
        loop {
            let outputs = dependents(&self.graph, marked, conducts);
            if (0..carries).all(|position| marked[position] || !outputs[position]) {
                return outputs;
            }
            (0..carries).for_each(|position| marked[position] |= outputs[position]);
        }
    }
}

fn dependents(graph: &Graph, inputs: &[bool], conducts: fn(DType) -> bool) -> Vec<bool> {
    let (mut marked, mut inputs) = (Vec::<Vec<bool>>::with_capacity(graph.nodes.len()), inputs.iter());
    let is_marked = |marked: &[Vec<bool>], value: Value| {
        marked[value.node.index()][value.result as usize] && conducts(graph.ty(value).dtype)
    };
    for node in &graph.nodes {
        let operands: Vec<_> = node.args.iter().map(|&arg| is_marked(&marked, arg)).collect();
        marked.push(if node.is_input() {
            vec![inputs.next() == Some(&true)]
        } else {
            node.dependents(operands, conducts)
        });
    }
    graph.output_values().map(|value| is_marked(&marked, value)).collect()
}

impl Node {
    /// Which results depend on the operands that are `marked`, through values of a dtype that `conducts`.
    pub fn dependents(&self, marked: Vec<bool>, conducts: fn(DType) -> bool) -> Vec<bool> {
        let is_any = marked.contains(&true);
        is_any
            .then(|| through_subgraphs(&self.op, marked, conducts))
            .flatten()
            .unwrap_or_else(|| vec![is_any; self.types.len()])
    }
}

/// Which results of an op depend on the operands that are `marked`; or `None` if all do.
fn through_subgraphs(op: &Op, mut marked: Vec<bool>, conducts: fn(DType) -> bool) -> Option<Vec<bool>> {
    match *op {
        Op::Call(ref body) => Some(body.spread(&mut marked, 0, conducts)),
        Op::Control(Control::Checkpoint, ref bodies) => Some(bodies[0].spread(&mut marked, 0, conducts)),
        Op::Control(Control::Scan(Scan { carries, history, .. }), ref bodies) => {
            let results = bodies[0].spread(&mut marked, carries, conducts);
            Some([&marked[..carries], &results[carries..], &marked[..if history { carries } else { 0 }]].concat())
        }
        Op::Control(Control::While { carries, .. }, ref bodies) => {
            bodies[1].spread(&mut marked, carries, conducts);
            (!bodies[0].spread(&mut marked, 0, conducts)[0]).then(|| marked[..carries].to_vec())
        }
        Op::Control(Control::Cond, ref bodies) if !marked[0] => {
            let [first, second] = [0, 1].map(|branch| bodies[branch].spread(&mut marked[1..], 0, conducts));
            Some(first.into_iter().zip(second).map(|(a, b)| a | b).collect())
        }
        _ => None,
    }
}
