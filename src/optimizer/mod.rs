//! Optimisers. Each is one rule for one parameter, from which both the functional and the stateful form are made.

mod clipping;
mod rules;

pub use self::clipping::{Clipped, clip_by_global_norm};
pub use self::rules::{Adam, AdamW, Sgd, Slot, UpdateRule};
use crate::data::{Array, Scalar, Type};
use crate::error::{Result, count, ensure, list};
use crate::graph::{Graph, GraphKeys, Operation, Variable, group_as, record_stateful};
use crate::ir::{Op, Scope};
use crate::trace::{self, Call, Recording, Tensor, Tensors, Tree, check_alike, name_scope, poison};

crate::tree! {
    /// What an [`Optimizer`] remembers between steps. It is a [`Tree`], so it goes into and comes out of a
    /// [`jit`](fn@crate::jit) function beside the parameters.
    #[derive(Clone, Debug, PartialEq)]
    pub struct OptimizerState<T> {
        slots: Vec<Vec<T>>,
    }
}

/// [`Sgd`], [`Adam`], [`AdamW`] or any other [`UpdateRule`]. A training step is one compiled call.
///
/// With [`jit`](fn@crate::jit), the state is passed along:
///
/// ```
/// use egrad::prelude::*;
///
/// let adam = Adam::new(0.1);
/// let step = jit(move |(w, state): (Tensor, OptimizerState<Tensor>)| adam.update(&w, &(w - 3.0).square().grad(w), &state));
/// let mut w = Array::from(0.0);
/// let mut state = adam.init(&w)?;
/// for _ in 0..300 {
///     (w, state) = step.call((&w, &state))?;
/// }
/// assert!((w.item::<f64>()? - 3.0).abs() < 1e-4);
/// # Ok::<(), egrad::Error>(())
/// ```
///
/// In a [`Graph`], it is kept in variables:
///
/// ```
/// use egrad::prelude::*;
///
/// let w = Variable::new("w", 0.0);
/// let train = Adam::new(0.1).minimize((w.read() - 3.0).square());
/// let mut session = Session::new(&default_graph());
/// for _ in 0..300 {
///     session.run(&train)?;
/// }
/// assert!((session.run(w)?.item::<f64>()? - 3.0).abs() < 1e-4);
/// # Ok::<(), egrad::Error>(())
/// ```
pub trait Optimizer: UpdateRule {
    /// The state before the first step, for a tree of parameters.
    fn init(&self, parameters: &impl Tree<Leaf = Array>) -> Result<OptimizerState<Array>> {
        let zeros = |slot: Slot| Array::zeros(slot.ty.dtype, slot.ty.shape);
        let slots =
            |parameter: &Array| self.slots(parameter.dtype(), parameter.dims()).into_iter().map(zeros).collect();
        Ok(OptimizerState { slots: parameters.leaves().into_iter().map(slots).collect::<Result<_>>()? })
    }

    /// One step: the new parameters and the new state.
    #[track_caller]
    fn update<P: Tensors>(
        &self,
        parameters: &P,
        gradients: &P,
        state: &OptimizerState<Tensor>,
    ) -> (P, OptimizerState<Tensor>) {
        let call = Call::here(Self::NAME);
        let [leaves, slopes] = [parameters, gradients].map(|tree| Vec::from_iter(tree.leaves().into_iter().copied()));
        let stepped = check(self, &leaves, &slopes, state)
            .and_then(|()| check_alike(parameters, gradients))
            .and_then(|()| call.on_behalf(|| steps(self, &leaves, slopes, state)));
        match stepped {
            Ok((updated, slots)) => {
                let mut updated = updated.into_iter();
                (parameters.map_leaves(|&parameter| updated.next().unwrap_or(parameter)), OptimizerState { slots })
            }
            Err(error) => {
                let poisoned = poison(call.blame(error, []));
                (parameters.map_leaves(|_| poisoned), state.map_leaves(|_| poisoned))
            }
        }
    }

    /// This optimiser, on gradients that are first [clipped](clip_by_global_norm) to a norm.
    #[must_use]
    fn clipped(self, max_norm: f64) -> Clipped<Self>
    where
        Self: Sized,
    {
        Clipped { rule: self, max_norm }
    }

    /// The op that takes one step on the trainable variables that `loss` depends on, to lessen its sum.
    #[track_caller]
    fn minimize(&self, loss: Tensor) -> Operation {
        match trainable_behind(loss) {
            Ok(variables) => self.apply_gradients(&variables, &loss.grad(variables.map_leaves(|it| it.read()))),
            Err(error) => Operation::of(poison(Call::here("minimize").blame(error, []))),
        }
    }

    /// The op that takes one step on a tree of variables, with a gradient for each.
    ///
    /// The state belongs to each variable, in global variables with names such as `w/Adam/m`. All ops of this kind of
    /// optimiser share it, so one for a short last batch goes on where the other left off.
    #[track_caller]
    fn apply_gradients<V>(&self, variables: &V, gradients: &V::With<Tensor>) -> Operation
    where
        V: Tree<Leaf = Variable>,
    {
        let call = Call::here(Self::NAME);
        let variables: Vec<Variable> = variables.leaves().into_iter().copied().collect();
        let reads = variables.map_leaves(|variable| variable.read());
        let gradients: Vec<Tensor> = gradients.leaves().into_iter().copied().collect();
        let build = || {
            let slots = |&variable: &Variable| slot_variables(self, call, variable);
            let state = OptimizerState { slots: variables.iter().map(slots).collect() };
            let assignments = name_scope(Self::NAME, || {
                let new = self.update(&reads, &gradients, &state.map_leaves(|slot| slot.read()));
                let targets = variables.iter().chain(state.leaves());
                targets.zip(new.leaves()).map(|(variable, &value)| variable.assign(value)).collect::<Vec<_>>()
            });
            group_as(call, "train", &assignments)
        };
        let built = trace::enter(&trace::home(&reads), || call.on_behalf(build));
        built.unwrap_or_else(|error| Operation::of(poison(error)))
    }
}

impl<R: UpdateRule> Optimizer for R {}

/// The new parameters, and the new slots of each.
fn steps(
    rule: &(impl UpdateRule + ?Sized),
    parameters: &[Tensor],
    gradients: Vec<Tensor>,
    state: &OptimizerState<Tensor>,
) -> Result<(Vec<Tensor>, Vec<Vec<Tensor>>)> {
    let gradients = rule.prepare(gradients);
    check(rule, parameters, &gradients, state)?;
    let types =
        |first: Tensor, others: &[Tensor]| [first].iter().chain(others).map(|it| it.ty()).collect::<Result<Vec<_>>>();
    let step = |((&parameter, gradient), old): ((&Tensor, Tensor), &Vec<Tensor>)| {
        let (updated, new) = rule.step(parameter, gradient, old);
        let (wanted, found) = (types(parameter, old)?, types(updated, &new)?);
        ensure!(wanted == found, Shape, "a step on {parameter} must give ({}), not ({})", list(wanted), list(found));
        Ok((updated, new))
    };
    parameters.iter().zip(gradients).zip(&state.slots).map(step).collect()
}

fn check(
    rule: &(impl UpdateRule + ?Sized),
    parameters: &[Tensor],
    gradients: &[Tensor],
    state: &OptimizerState<Tensor>,
) -> Result<()> {
    rule.check()?;
    let (given, slots) = (count(parameters.len(), "parameter"), &state.slots);
    ensure!(gradients.len() == parameters.len(), Argument, "got {given} and {}", count(gradients.len(), "gradient"));
    ensure!(slots.len() == parameters.len(), Argument, "got {given}, and a state for {}", slots.len());
    for ((parameter, gradient), slots) in parameters.iter().zip(gradients).zip(slots) {
        let (ty, gradient) = (parameter.ty()?, gradient.ty()?);
        ensure!(ty.dtype.is_float(), DType, "the parameter {parameter} is not a float");
        ensure!(ty == gradient, Shape, "the parameter {parameter} has a gradient of {gradient}");
        let found = slots.iter().map(|slot| slot.ty()).collect::<Result<Vec<Type>>>()?;
        let fits = rule.slots(ty.dtype, &ty.shape).iter().map(|slot| &slot.ty).eq(&found);
        ensure!(fits, Argument, "the state for {parameter} was made for another optimiser or parameter; use `init`");
    }
    Ok(())
}

fn trainable_behind(loss: Tensor) -> Result<Vec<Variable>> {
    let (graph, value) = Recording::resolve(loss)?;
    let graph = Graph(graph);
    let mut trainable = graph.collection(GraphKeys::TRAINABLE_VARIABLES).members;
    trainable.sort();
    trainable.dedup();
    graph.view(|operations| {
        let needed = operations.needed([value], |_| false);
        trainable.retain(|it| operations.is_variable(it.node) && operations.graph.ty(*it).dtype.is_float());
        trainable.retain(|variable| needed.binary_search(&variable.node).is_ok());
    });
    ensure!(!trainable.is_empty(), Gradient, "{loss} depends on no trainable variable of floats");
    Ok(trainable.into_iter().map(|variable| Variable(graph.0.tensor(variable))).collect())
}

/// The variables in which `rule` keeps its state for `variable`, made if they do not exist yet.
fn slot_variables<R: UpdateRule + ?Sized>(rule: &R, call: Call, variable: Variable) -> Vec<Variable> {
    let find_or_add = |Slot { name, ty }| {
        let key = [R::NAME, name];
        Variable(record_stateful(call, &[variable.read()], |state, values| {
            let owner = values[0].node;
            if let Some(&existing) = state.slots.get(&(owner, key)) {
                return Ok(existing);
            }
            let full_name = format!("{}/{}/{name}", state.view(|operations| operations.name(owner)), R::NAME);
            let zeros = state.builder.try_add(Op::user_fill(Scalar::new(ty.dtype, 0), ty.shape)?, &[])?;
            let id = state.add_variable(&full_name, zeros.value(), &[GraphKeys::GLOBAL_VARIABLES])?;
            state.name_below(zeros, id, "initial_value");
            state.slots.insert((owner, key), id);
            Ok(id)
        }))
    };
    let slots = variable.read().ty().map(|ty| rule.slots(ty.dtype, &ty.shape)).unwrap_or_default();
    trace::in_scope(&Scope::default(), || slots.into_iter().map(find_or_add).collect())
}
