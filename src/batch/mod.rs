//! `vmap`, graph to graph: each op on a batch becomes the same op with one more axis in front.

mod control;
mod rules;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::ir::{Builder, Expr, Graph, Meta, Op, Value};

/// A value of each example. Unless it is batched, it is the same for all, and has no axis for them.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<'b> {
    pub value: Expr<'b>,
    pub is_batched: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Batcher<'b> {
    pub b: &'b Builder,
    /// The number of examples.
    pub len: usize,
}

impl<'b> Batcher<'b> {
    pub fn lanes(self, values: &[Value], are_batched: impl IntoIterator<Item = bool>) -> Vec<Lanes<'b>> {
        values
            .iter()
            .zip(are_batched)
            .map(|(&value, is_batched)| Lanes { value: self.b.expr(value), is_batched })
            .collect()
    }

    /// Copies a closed graph into the current scope, on a batch.
    pub fn inline(self, graph: &Graph, args: &[Lanes<'b>]) -> Result<Vec<Lanes<'b>>> {
        let (outer, mut args) = (self.b.context(), args.iter().copied());
        let mut results: Vec<Vec<Lanes<'b>>> = Vec::with_capacity(graph.nodes.len());
        let of = |results: &[Vec<Lanes<'b>>], value: Value| results[value.node.index()][value.result as usize];
        for node in &graph.nodes {
            let (scope, location) = (outer.scope.nest(node.meta.scope.path()), node.meta.location.or(outer.location));
            self.b.set_context(Meta { scope, location, ..node.meta.detached() });
            let operands: Vec<_> = node.args.iter().map(|&arg| of(&results, arg)).collect();
            results.push(if node.is_input() {
                args.next().into_iter().collect()
            } else {
                self.apply(&node.op, &operands)?
            });
        }
        self.b.set_context(outer);
        Ok(graph.output_values().map(|value| of(&results, value)).collect())
    }

    /// Computes `results` again, for a `batch` in the place of `placeholder`.
    pub fn again(self, placeholder: Value, batch: Expr<'b>, results: &[Value]) -> Result<Vec<Expr<'b>>> {
        let mut batched: FxHashMap<_, _> =
            [(placeholder, Lanes { value: batch, is_batched: true })].into_iter().collect();
        let of = |batched: &FxHashMap<_, _>, value| {
            batched.get(&value).copied().unwrap_or(Lanes { value: self.b.expr(value), is_batched: false })
        };
        let (context, cone) =
            (self.b.context(), self.b.graph().cone(results.iter().copied(), |id| id <= placeholder.node));
        for id in cone {
            let node = self.b.graph()[id].clone();
            if node.args.iter().any(|arg| batched.contains_key(arg)) {
                self.b.set_context(node.meta);
                let results =
                    self.apply(&node.op, &node.args.iter().map(|&arg| of(&batched, arg)).collect::<Vec<_>>())?;
                batched.extend(results.into_iter().enumerate().map(|(result, lanes)| (id.result(result), lanes)));
            }
        }
        self.b.set_context(context);
        Ok(results.iter().map(|&result| self.spread(of(&batched, result))).collect())
    }

    /// The value with an axis for the examples, whether or not it needs one.
    pub fn spread(self, Lanes { value, is_batched }: Lanes<'b>) -> Expr<'b> {
        if is_batched { value } else { value.broadcast_to(&value.shape().insert(0, self.len)) }
    }

    fn apply(self, op: &Op, args: &[Lanes<'b>]) -> Result<Vec<Lanes<'b>>> {
        let is_batched = args.iter().any(|arg| arg.is_batched);
        let values = match op {
            _ if !is_batched => self.b.add(op.clone(), &args.iter().map(|arg| arg.value.value).collect::<Vec<_>>()),
            Op::Call(body) => return self.inline(&body.graph, args),
            Op::Control(control, bodies) => return self.control(*control, bodies, args),
            Op::Unstack(axis) => self.b.add(Op::Unstack(axis + 1), &[args[0].value.value]),
            Op::Decompose(_) => self.b.add(op.clone(), &[args[0].value.value]),
            _ => smallvec::smallvec![self.rule(op, args).value],
        };
        self.b.take_failure()?;
        Ok(self.lanes(&values, std::iter::repeat(is_batched)))
    }
}
