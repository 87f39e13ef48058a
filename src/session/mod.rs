//! Running a [`Graph`], and keeping the values of its variables.

#[cfg(feature = "safetensors")]
mod checkpoint;
mod plan;

use std::borrow::Borrow;
use std::collections::hash_map::Entry;
use std::fmt;

use rustc_hash::FxHashMap;

use self::plan::{Plan, Request};
use crate::data::{Array, Buffer, BufferMut, DType};
use crate::error::{Result, ensure};
use crate::graph::{Fetch, Graph, Handle, Variable, check_is_tensor};
use crate::ir::{NodeId, Op, Source, Value};
use crate::options::Options;
use crate::trace::{Tensor, take_unreported};

/// Runs parts of a [`Graph`], and holds a value for each of its variables, starting from their initial ones.
///
/// Each distinct set of fetches and fed tensors is compiled once, into one call that does only what the set needs. In a
/// run, every read sees the variables as they were before it. Its assignments take effect together when it has
/// succeeded, and none does if it fails.
///
/// ```
/// use egrad::prelude::*;
///
/// let graph = Graph::new();
/// let (x, total) = graph.as_default(|| {
///     let (x, total) = (input("x", DType::F64, [2]), Variable::new("total", 0.0));
///     total.assign_add(x.sum()).named("update");
///     (x, total)
/// })?;
/// let mut session = Session::new(&graph);
/// session.run_with("update", [(x, Array::from([1.0, 2.0]))])?;
/// session.run_with("update", [("x", Array::from([3.0, 4.0]))])?;
/// assert_eq!(session.run(total)?.item::<f64>()?, 10.0);
/// # Ok::<(), egrad::Error>(())
/// ```
pub struct Session {
    graph: Graph,
    options: Options,
    plans: FxHashMap<Request, Plan>,
    /// A variable that is missing here still has its initial value.
    values: FxHashMap<NodeId, Array>,
    /// The memory of each variable's last value but one, into which its next is written.
    spares: FxHashMap<NodeId, Array>,
}

impl Session {
    /// A session that sees all of `graph`, with the ops that are added later, and keeps it alive.
    pub fn new(graph: &Graph) -> Self {
        let (plans, values, spares) = Default::default();
        Self { graph: graph.clone(), options: Options::new(), plans, values, spares }
    }

    /// Compiles with these options from now on.
    #[must_use]
    pub fn with_options(self, options: Options) -> Self {
        Self { options, plans: FxHashMap::default(), ..self }
    }

    /// The graph that it runs.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Computes `fetches`, which need no input, and runs the assignments that they depend on.
    pub fn run<F: Fetch>(&mut self, fetches: F) -> Result<F::Output> {
        self.run_with::<F, Tensor, Array>(fetches, [])
    }

    /// As [`run`](Self::run), with a value for each input that the fetches need. Any other tensor can be fed too, and is
    /// then not computed.
    pub fn run_with<F: Fetch, H: Handle, A: Borrow<Array>>(
        &mut self,
        fetches: F,
        feeds: impl IntoIterator<Item = (H, A)>,
    ) -> Result<F::Output> {
        let unreported = take_unreported();
        let roots = fetches.references().into_iter().map(|fetch| self.graph.locate(fetch));
        let roots = roots.collect::<Result<Vec<_>>>()?;
        unreported.map_or(Ok(()), Err)?;
        let feeds: Vec<_> = feeds.into_iter().collect();
        let mut fed = FxHashMap::default();
        for (handle, array) in &feeds {
            let value = self.graph.locate(handle.reference())?;
            self.check_fits(value, array.borrow()).map_err(|error| array.borrow().explain(error))?;
            let name = || self.graph.view(|operations| operations.name(value.node));
            ensure!(fed.insert(value, array.borrow()).is_none(), Argument, "`{}` is fed twice", name());
        }
        let mut results = self.execute(&roots, &fed)?.into_iter();
        Ok(fetches.assemble(&mut || results.next().expect("one result for each fetch")))
    }

    /// Gives a variable a value of its shape and dtype, without an op for that.
    pub fn set(&mut self, variable: Variable, value: impl Into<Array>) -> Result<()> {
        let (variable, value) = (self.graph.0.own(variable.read())?, value.into());
        self.check_fits(variable, &value)?;
        self.values.insert(variable.node, value.into_shared());
        Ok(())
    }

    /// Sets all variables back to their initial values. The compiled code stays.
    pub fn initialize(&mut self) {
        self.values.clear();
    }

    /// How many distinct sets of fetches and fed tensors it holds code for.
    pub fn compiled_count(&self) -> usize {
        self.plans.len()
    }

    fn check_fits(&self, value: Value, array: &Array) -> Result<()> {
        self.graph.view(|operations| {
            check_is_tensor(operations, value)?;
            let (wanted, given) = (operations.graph.ty(value), array.ty());
            if given == *wanted {
                return Ok(());
            }
            Err(wanted.misfit(
                format_args!("`{}`", operations.name(value.node)),
                &given,
                given.dtype,
                given.shape.size(),
            ))
        })
    }

    /// Makes sure that `values` has the variable.
    fn materialize(&mut self, variable: NodeId) -> Result<()> {
        if let Entry::Vacant(entry) = self.values.entry(variable) {
            let initial = Variable(self.graph.0.tensor(variable.value())).initial_value();
            let node = self.graph.0.own(initial)?.node;
            let stored = self.graph.view(|operations| match &operations.graph[node].op {
                Op::Constant(constant) => Some(Array::clone(&constant.0)),
                _ => None,
            });
            entry.insert(stored.map_or_else(|| initial.eval(), Ok)?.into_shared());
        }
        Ok(())
    }

    fn execute(&mut self, roots: &[Value], fed: &FxHashMap<Value, &Array>) -> Result<Vec<Array>> {
        let request = Request::new(roots, fed.keys());
        if !self.plans.contains_key(&request) {
            self.plans.insert(request.clone(), Plan::new(&self.graph, &request, &self.options)?);
        }
        let unset = self.plans[&request].reads.iter().filter(|variable| !self.values.contains_key(variable));
        unset.copied().collect::<Vec<_>>().into_iter().try_for_each(|variable| self.materialize(variable))?;

        let Self { plans, values, spares, .. } = self;
        let plan = plans.get_mut(&request).expect("just planned");
        let known = |value: &Value| fed.get(value).copied().or_else(|| values.get(&value.node));
        let inputs = plan.sources.iter().map(|source| match source {
            Source::Value(value) => known(value).expect("fed or a variable") as &dyn Buffer,
            Source::Constant(array) => &**array,
        });
        let outputs = plan.outputs.iter().map(|output| {
            let spare = output.assigns.and_then(|variable| spares.remove(&variable));
            spare
                .filter(|spare| !spare.has_sharers())
                .map_or_else(|| Array::zeros(output.ty.dtype, &output.ty.shape), Ok)
        });
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        let mut buffers: Vec<_> = outputs.iter_mut().map(|output| output as &mut dyn BufferMut).collect();
        plan.runner.call_into(&inputs.collect::<Vec<_>>(), &mut buffers)?;

        let outputs: Vec<_> = outputs.into_iter().map(Array::into_shared).collect();
        let result = |root: &Value| match plan.outputs.binary_search_by_key(root, |output| output.value) {
            Ok(position) => Ok(outputs[position].clone()),
            Err(_) => known(root).cloned().map_or_else(|| Array::zeros(DType::Bool, [0]), Ok),
        };
        let results = roots.iter().map(result).collect::<Result<_>>()?;
        for (variable, new) in plan.outputs.iter().zip(outputs).filter_map(|(it, new)| Some((it.assigns?, new))) {
            spares.extend(values.insert(variable, new).map(|old| (variable, old)));
        }
        Ok(results)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("graph", &self.graph).field("options", &self.options).finish_non_exhaustive()
    }
}
