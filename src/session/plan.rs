//! The compiled code for one set of fetches and feeds, and how its inputs and outputs map to the graph.

use rustc_hash::FxHashMap;

use crate::compile::{Function, Runner};
use crate::data::Type;
use crate::error::{Result, bail, ensure, list};
use crate::graph::Graph;
use crate::ir::{self, Excerpt, NodeId, Operations, Source, Use, Value};
use crate::options::Options;

/// Two sets, so the order of the fetches and their repeats do not matter.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Request {
    fetched: Vec<Value>,
    fed: Vec<Value>,
}

impl Request {
    pub fn new<'v>(fetched: &[Value], fed: impl Iterator<Item = &'v Value>) -> Self {
        Self { fetched: set(fetched.iter().copied()), fed: set(fed.copied()) }
    }

    fn is_fed(&self, value: Value) -> bool {
        self.fed.binary_search(&value).is_ok()
    }
}

fn set(values: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.dedup();
    values
}

pub(super) struct Plan {
    pub runner: Runner,
    pub sources: Vec<Source>,
    /// In the order of their values. A fetch that is fed, or is a variable or a group, needs none.
    pub outputs: Vec<Output>,
    /// The variables that are read or fetched.
    pub reads: Vec<NodeId>,
}

pub(super) struct Output {
    pub value: Value,
    pub ty: Type,
    pub assigns: Option<NodeId>,
}

impl Plan {
    pub fn new(graph: &Graph, request: &Request, options: &Options) -> Result<Self> {
        let (excerpt, outputs, reads) = graph.view(|operations| {
            let needed = operations.needed(request.fetched.iter().copied(), |value| request.is_fed(value));
            check(operations, &needed)?;
            let is_computed = |&value: &Value| {
                !request.is_fed(value)
                    && !operations.is_variable(value.node)
                    && !operations.results(value.node).is_empty()
            };
            let assignments = needed.iter().filter(|&&id| operations.assigned(id).is_some()).map(|id| id.value());
            let values = set(request.fetched.iter().copied().filter(is_computed).chain(assignments));
            let output = |&value: &Value| Output {
                value,
                ty: operations.graph.ty(value).clone(),
                assigns: operations.assigned(value.node),
            };
            let results =
                values.iter().map(|&value| ir::Output { name: Some(operations.name(value.node)), value }).collect();
            let excerpt = operations.excerpt(results, &request.fed, Use::Running)?;
            let reads = needed.into_iter().filter(|&id| operations.is_variable(id)).collect();
            Result::<_>::Ok((excerpt, values.iter().map(output).collect(), reads))
        })?;
        let Excerpt { graph, sources } = excerpt;
        Ok(Self { runner: Function::new(graph).compile_with(options)?.runner(), sources, outputs, reads })
    }
}

/// Fails if an input is not fed, or if it is unclear what a variable would become.
fn check(operations: Operations<'_>, needed: &[NodeId]) -> Result<()> {
    let unfed = needed.iter().filter(|&&id| operations.graph[id].is_input() && !operations.is_variable(id));
    let unfed = list(unfed.map(|&id| format!("`{}` ({})", operations.name(id), operations.graph[id].ty())));
    ensure!(unfed.is_empty(), Argument, "the fetches need a value for {unfed}; feed it with `run_with`");
    let mut assignments = FxHashMap::default();
    for (id, variable) in needed.iter().filter_map(|&id| Some((id, operations.assigned(id)?))) {
        if let Some(earlier) = assignments.insert(variable, id) {
            let [variable, earlier, later] = [variable, earlier, id].map(|id| operations.name(id));
            bail!(Graph, "`{earlier}` and `{later}` both assign the variable `{variable}`; run one after the other");
        }
    }
    Ok(())
}
