//! Checked calls: which op first made a NaN or an infinity that reaches a result.
//!
//! Fused code keeps no intermediate values. So only once a result is bad, the graph runs again as it was written, with a
//! [`blame`] beside each element; and a third time for the culprit's operands.

mod blame;
mod formula;
mod message;

use std::sync::Arc;

use self::blame::{Blames, Element};
use crate::data::Array;
use crate::error::{Result, error};
use crate::ir::{Builder, Graph, Names, Op, Output, Scope, Value, composite};
use crate::options::Math;
use crate::stabilize::stable_form;

/// What a checked function keeps.
#[derive(Clone)]
pub(super) struct Checker {
    pub graph: Arc<Graph>,
    pub math: Math,
}

impl Checker {
    /// Fails if any of the `results` that a call made of `inputs` is not finite.
    pub fn check(&self, inputs: &[&Array], results: &[&Array]) -> Result<()> {
        let Some((bad, position)) = results.iter().enumerate().find_map(|(i, it)| Some((i, first_bad(it)?))) else {
            return Ok(());
        };
        let result_names = self.graph.output_names();
        let written = self.as_written()?;
        if let Some((culprit, result)) = find(&written, inputs, results)? {
            return Err(message::explain(&written, inputs, culprit, &result_names[result])?);
        }
        let hint = ["as written, that result is finite; `Math::Strict`, or `--math strict`, computes it so".to_owned()];
        let optimized = with_full_names(super::optimize(&self.graph, self.math)?);
        let error = match find(&optimized, inputs, results)? {
            Some((culprit, result)) => {
                message::explain(&optimized, inputs, culprit, &result_names[result])?.about("after rewriting")
            }
            None => {
                let (name, index) = (&result_names[bad], message::index(results[bad].dims(), position));
                error!(
                    NotFinite,
                    "the result `{name}` is {}{index}, by the rounding of a fused loop",
                    results[bad].get(position)
                )
            }
        };
        Err(error.with_hints(hint))
    }

    /// The graph without calls, with the idioms that the compiled code has stabilised, and with the names that its ops can
    /// be fetched by.
    fn as_written(&self) -> Result<Graph> {
        let named = with_full_names(Graph::clone(&self.graph));
        let flat = composite::expand_all(&named, Op::is_wrapper)?;
        flat.translate(Builder::new(), |b, node, args| {
            let start = b.next_id();
            match (self.math != Math::Strict).then(|| stable_form(b, &node.op, args, &Some)).flatten() {
                Some(stable) => {
                    if stable.value.node >= start {
                        b.edit_meta(stable.value.node, |meta| meta.name.clone_from(&node.meta.name));
                    }
                    smallvec::smallvec![stable.value]
                }
                None => b.copy(node, args),
            }
        })
    }
}

/// Puts the name that each op can be fetched by into its `meta`, whole. What a call inlines goes below the call's name.
fn with_full_names(mut graph: Graph) -> Graph {
    let names = Names::of_nodes(&graph);
    for (node, name) in graph.nodes.iter_mut().zip(names.iter()) {
        if node.op.is_wrapper() && !node.op.subgraphs().is_empty() {
            node.meta.scope = Scope::new(name);
        }
        // A name would keep a literal from being part of an idiom.
        if node.meta.name.is_some() || !matches!(node.op, Op::Fill(..)) {
            node.meta.name = Some(name.into());
        }
    }
    graph
}

/// The position of the first NaN or infinity.
pub(super) fn first_bad(array: &Array) -> Option<usize> {
    let singles = array.as_slice::<f32>().unwrap_or_default().iter().position(|value| !value.is_finite());
    singles.or_else(|| array.as_slice::<f64>().unwrap_or_default().iter().position(|value| !value.is_finite()))
}

/// The culprit, and the position of the first result that it reaches.
fn find(graph: &Graph, inputs: &[&Array], results: &[&Array]) -> Result<Option<(Element, usize)>> {
    let blames = Blames::of(graph)?;
    let gravest = super::evaluate(&blames.graph, &[inputs, results].concat(), Math::Strict)?;
    let gravest =
        gravest.iter().map(|blame| blame.get(0).to::<i64>()).enumerate().rev().max_by_key(|&(_, blame)| blame);
    Ok(gravest.and_then(|(result, blame)| Some((blames.culprit(blame)?, result))))
}

/// Computes some values of a graph.
fn fetch(graph: Graph, inputs: &[&Array], values: impl IntoIterator<Item = Value>) -> Result<Vec<Array>> {
    let outputs = values.into_iter().map(|value| Output { name: None, value }).collect();
    super::evaluate(&Graph { outputs, ..graph }, inputs, Math::Strict)
}
