//! The part of a growing graph that some results need, as a function of its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Builder, Graph, Meta, NodeId, Op, Operations, Origin, Output, Scope, Value, Values};
use crate::data::Array;
use crate::error::Result;

pub(crate) struct Excerpt {
    pub graph: Graph,
    /// Where each of its inputs comes from.
    pub sources: Vec<Source>,
}

pub(crate) enum Source {
    /// An input or a variable of the whole graph, or a value that was cut off from what computes it.
    Value(Value),
    Constant(Arc<Array>),
}

impl Source {
    pub fn constant(&self) -> Option<&Array> {
        if let Self::Constant(array) = self { Some(array) } else { None }
    }
}

/// What an excerpt is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Reading,
    /// The user's constants become inputs, since folding them would compute a derivative before it is simplified. Ops
    /// keep their made-up names, for errors.
    Running,
}

impl Operations<'_> {
    /// The function that computes `outputs`. The values in `cut` that it needs are inputs.
    pub fn excerpt(self, outputs: Vec<Output>, cut: &[Value], purpose: Use) -> Result<Excerpt> {
        let (builder, mut sources) = (Builder::new(), Vec::new());
        let mut copies = FxHashMap::<Value, Value>::default();
        let mut input = |value: Value, source| {
            let name = match (self.names.get(value.node), self.graph[value.node].types.len()) {
                (Some(name), 1) => name.to_string(),
                _ => format!("{}:{}", value.node.index(), value.result),
            };
            let (scope, name) = Scope::split(&name)?;
            builder.set_context(Meta { scope, ..self.graph[value.node].meta.detached() });
            sources.push(source);
            Result::<_>::Ok(builder.input(name, self.graph.ty(value).clone()))
        };
        for &value in cut {
            copies.insert(value, input(value, Source::Value(value))?);
        }
        for id in self.needed(outputs.iter().map(|output| output.value), |value| cut.contains(&value)) {
            let node = &self.graph[id];
            let results = match &node.op {
                Op::Input(_) => smallvec::smallvec![input(id.value(), Source::Value(id.value()))?],
                Op::Constant(constant) if purpose == Use::Running => {
                    smallvec::smallvec![input(id.value(), Source::Constant(Arc::clone(&constant.0)))?]
                }
                _ => {
                    let copy_of = |forward: NodeId| copies.get(&forward.value()).map(|copy| copy.node);
                    let origin = match node.meta.origin {
                        Origin::Derivative(forward) => Origin::Derivative(forward.and_then(copy_of)),
                        Origin::User => Origin::User,
                    };
                    builder.set_context(Meta { origin, ..node.meta.clone() });
                    let results = builder.copy(node, &node.args.iter().map(|arg| copies[arg]).collect::<Values>());
                    let made_up = self.names.get(id).filter(|_| purpose == Use::Running && !node.args.is_empty());
                    if let Some(name) = made_up.filter(|_| results.len() == 1) {
                        let (scope, name) = Scope::split(name)?;
                        builder.edit_meta(results[0].node, |meta| (meta.scope, meta.name) = (scope, Some(name.into())));
                    }
                    results
                }
            };
            for (value, copy) in self.graph.results(id).into_iter().zip(results) {
                copies.entry(value).or_insert(copy);
            }
        }
        let outputs = outputs.into_iter().map(|output| Output { value: copies[&output.value], ..output });
        Ok(Excerpt { graph: builder.finish(outputs.collect())?, sources })
    }
}
