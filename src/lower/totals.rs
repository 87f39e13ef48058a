//! Finds the sums of matrix products that are added up in place.
//!
//! A weight that is used in many steps has a product for each in its gradient. They all accumulate into the buffer of their
//! *total*, so the additions need no code and the products no buffers:
//!
//! ```text
//! t = a @ b + c @ d + 2*(e @ f)      →      t = a @ b;  t add= c @ d;  t add= e @ (2*f)
//! ```

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::ir::{Binary, Graph, NodeId, Op, Value};
use crate::options::{Math, Options};

/// For each product and each addition of such a sum, its last addition.
pub(crate) struct Totals(FxHashMap<NodeId, NodeId>);

impl Totals {
    pub(super) fn find(graph: &Graph, math: Math) -> Self {
        Terms::new(graph, math).totals(|id| matches!(graph[id].op, Op::Contract(_)))
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.0.contains_key(&id)
    }

    /// The value whose buffer a node is written into.
    pub fn destination(&self, id: NodeId) -> Value {
        self.0.get(&id).unwrap_or(&id).value()
    }
}

/// Moves a scalar factor into an operand of its product, where that lets the product join a total.
pub(super) fn absorb_factors(graph: Graph, options: &Options) -> Result<Graph> {
    let terms = Terms::new(&graph, options.math);
    let totals = terms.totals(|id| matches!(graph[id].op, Op::Contract(_)) || terms.scaled(id).is_some());
    if !totals.0.keys().any(|&id| terms.scaled(id).is_some()) {
        return Ok(graph);
    }
    graph.replacing(|id, new| {
        let Scaled { factor, product, side } = terms.scaled(id).filter(|_| totals.contains(id))?;
        let mut operands = [0, 1].map(|it| new(graph[product].args[it]));
        operands[side] = operands[side] * new(factor);
        Some(operands[0].builder.apply(graph[product].op.clone(), &operands).reshape(&graph[id].ty().shape))
    })
}

/// A scalar times a product, and the side of the operand that is to take the scalar.
struct Scaled {
    factor: Value,
    product: NodeId,
    side: usize,
}

struct Terms<'g> {
    graph: &'g Graph,
    uses: Vec<u32>,
    math: Math,
}

impl<'g> Terms<'g> {
    fn new(graph: &'g Graph, math: Math) -> Self {
        Self { graph, uses: graph.use_counts(), math }
    }

    fn totals(&self, is_product: impl Fn(NodeId) -> bool) -> Totals {
        let (mut sums, mut totals) = (Vec::new(), FxHashMap::default());
        for (id, node) in self.graph.iter().filter(|&(id, _)| self.may_regroup(id, Binary::Add)) {
            let term = |side: usize| {
                let whole = Some(node.args[side]).filter(|&it| self.graph.ty(it) == node.ty())?;
                self.private(whole).filter(|it| is_product(*it) || totals.contains_key(it))
            };
            if let Some(terms) = term(0).zip(term(1)) {
                sums.push((id, terms));
                totals.insert(id, id);
            }
        }
        for (sum, (left, right)) in sums.into_iter().rev() {
            let total = totals[&sum];
            totals.extend([(left, total), (right, total)]);
        }
        Totals(totals)
    }

    fn scaled(&self, id: NodeId) -> Option<Scaled> {
        let (graph, args) = (self.graph, Some(&self.graph[id].args).filter(|_| self.may_regroup(id, Binary::Mul))?);
        let scalar = args.iter().position(|&arg| graph.shape(arg).rank() == 0)?;
        let product = self.private(args[1 - scalar]).filter(|&it| matches!(graph[it].op, Op::Contract(_)))?;
        // A view takes no memory until it is scaled.
        let operands = graph[product].args.iter().enumerate();
        let whole = operands.filter(|&(_, &operand)| !graph[self.unreshaped(operand)].op.is_view());
        let (side, _) = whole.min_by_key(|&(_, &operand)| graph.shape(operand).size())?;
        Some(Scaled { factor: args[scalar], product, side })
    }

    fn may_regroup(&self, id: NodeId, op: Binary) -> bool {
        let node = &self.graph[id];
        self.uses[id.index()] > 0 && node.op == Op::Binary(op) && node.meta.is_algebra(self.math)
    }

    /// What computes a value, if nothing else reads that.
    fn private(&self, value: Value) -> Option<NodeId> {
        Some(self.unreshaped(value)).filter(|source| [value.node, *source].iter().all(|it| self.uses[it.index()] == 1))
    }

    fn unreshaped(&self, value: Value) -> NodeId {
        let node = &self.graph[value.node];
        if let Op::Reshape(_) = node.op { node.args[0].node } else { value.node }
    }
}
