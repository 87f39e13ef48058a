//! A derivative as a closed graph: its product with a vector.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::autodiff::Operator;
use crate::error::Result;
use crate::ir::{Control, Graph, Op, Reduction, Subgraph, Unary, Value, Values, composite};

/// How many elements of elementwise work take as long as gathering one.
const PER_GATHER: usize = 8;

/// A graph that is linear in its first input. It holds none of the function's own ops, but for those in loops, so it can be
/// taken apart freely: the others stay as they are, and can be differentiated again.
pub(super) struct Linear {
    pub graph: Arc<Graph>,
    /// The values that its other inputs stand for.
    pub coefficients: Vec<Value>,
}

impl Linear {
    pub fn new(operator: &Operator<'_>) -> Result<Self> {
        let b = operator.b;
        let vector = b.zeros(&b.ty(operator.source)).apply(Op::Unary(Unary::Identity)).value;
        let product = operator.push(vector);
        b.take_failure()?;

        let graph = b.graph();
        let mut is_linear = rustc_hash::FxHashSet::from_iter([vector.node]);
        let mut nodes = graph.cone([product], |id| id <= vector.node);
        nodes.retain(|&id| graph[id].args.iter().any(|arg| is_linear.contains(&arg.node)) && is_linear.insert(id));
        let read = nodes.iter().flat_map(|&id| &graph[id].args).chain([&product]);
        let mut coefficients: Vec<_> = read.copied().filter(|value| !is_linear.contains(&value.node)).collect();
        coefficients.sort_unstable();
        coefficients.dedup();

        let outer = [&[vector], &coefficients[..]].concat();
        let closed = Subgraph::build(&b.types(&outer), |inner, inputs| {
            let mut copies: FxHashMap<_, _> = outer.iter().copied().zip(inputs.iter().copied()).collect();
            // A short gather is split only where its indices are seen.
            for &value in &coefficients {
                if matches!(graph[value.node].op, Op::Constant(_)) && graph.ty(value).dtype.is_integer() {
                    copies.insert(value, inner.add(graph[value.node].op.clone(), &[])[0]);
                }
            }
            for &id in &nodes {
                inner.set_context(graph[id].meta.detached());
                let args: Values = graph[id].args.iter().map(|arg| copies[arg]).collect();
                copies.extend(graph.results(id).into_iter().zip(inner.add(graph[id].op.clone(), &args)));
            }
            Ok(vec![copies[&product]])
        })?;
        let is_expanded = |op: &Op| {
            op.is_wrapper() || matches!(op, Op::Control(Control::Checkpoint, _) | Op::Reduce(Reduction::Mean, _))
        };
        let graph = composite::expand_all(&closed.graph, is_expanded)?.into_owned().pruned(true);
        Ok(Self { graph: Arc::new(graph), coefficients })
    }

    /// An estimate of the time for one product, in elements gathered.
    pub fn work(&self) -> usize {
        let work = self.graph.nodes.iter().filter(|node| !node.args.is_empty()).map(|node| {
            let largest = node.args.iter().map(|&arg| self.graph.ty(arg)).chain(&node.types).map(|ty| ty.shape.size());
            match node.op {
                Op::Gather(_) | Op::ScatterAdd(_) => largest.max().unwrap_or(0),
                _ if node.op.is_view() => 0,
                _ => largest.max().unwrap_or(0).div_ceil(PER_GATHER),
            }
        });
        work.fold(0, usize::saturating_add)
    }
}
