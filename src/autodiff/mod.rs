//! Symbolic differentiation, graph to graph.
//!
//! Each op has one forward rule ([`rules`]), which writes the op's tangent as a linear function of its operands'
//! tangents onto a [`Tape`](tape::Tape). [`forward`] mode runs the tape, and reverse mode [`transpose`]s it.
//! Where the rules meet `0/0` at a removable kink, [`kinks`] adds the limit.

mod control;
mod decompositions;
mod elimination;
mod entrywise;
mod forward;
mod implicit;
mod jacobian;
mod kinks;
mod linearity;
mod loops;
mod masked;
mod matrices;
mod operator;
mod rounding;
mod rules;
mod samples;
mod segments;
mod slices;
mod slopes;
mod tape;
mod transpose;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::elimination::{Kind, Vertex};
pub(crate) use self::jacobian::{Mode, hessian, jacobians};
pub(crate) use self::masked::Masked;
pub(crate) use self::operator::Operator;
pub(crate) use self::rounding::rounding_error;
pub(crate) use self::slopes::SlopeGraph;
use self::tape::{Tangent, Tape};
use crate::data::{DType, Type};
use crate::error::{Result, ensure};
use crate::ir::{Builder, Expr, Meta, NodeId, Op, Origin, Scope, Value, Values, composite, unflagged};
use crate::stabilize::stable_form;

/// A derivative as a linear map: from a vector for each of some values, to one for each of others, or `None` for zero.
pub(crate) type LinearMap = fn(&Builder, &[(Value, Value)], &[Value]) -> Vec<Option<Value>>;

/// Adds the gradient of the sum of `target` by each of `sources`, all of them floats, to the builder's graph.
/// Where `target` does not depend on a source, the gradient is zeros.
pub(crate) fn gradients(b: &Builder, target: Value, sources: &[Value]) -> Vec<Value> {
    let gradients = keeping_only(b, || {
        b.set_context(context_of_first(b, &[target]));
        let found = pull_back(b, &[(target, b.number(b.ty(target).dtype, 1.0).value)], sources);
        control::or_zeros(b, &found, &b.types(sources)).into_iter().map(Some).collect()
    });
    gradients.into_iter().flatten().collect()
}

/// Reverse mode: the cotangents of `sources`, given those of some targets.
pub(crate) fn pull_back(b: &Builder, seeded: &[(Value, Value)], sources: &[Value]) -> Vec<Option<Value>> {
    let (targets, seeds): (Vec<_>, Vec<_>) = seeded.iter().copied().unzip();
    with_limits(b, pull(b, seeded, sources), || kinks::limits(b, Mode::Reverse, sources, &targets, &seeds))
}

/// Forward mode: the tangents of `targets`, given those of some sources.
pub(crate) fn push_forward(b: &Builder, seeded: &[(Value, Value)], targets: &[Value]) -> Vec<Option<Value>> {
    let (sources, seeds): (Vec<_>, Vec<_>) = seeded.iter().copied().unzip();
    with_limits(b, push(b, seeded, targets), || kinks::limits(b, Mode::Forward, &sources, targets, &seeds))
}

/// A derivative, with the terms added that the rules lack at removable [`kinks`].
fn with_limits(
    b: &Builder,
    by_rules: Vec<Option<Value>>,
    limits: impl FnOnce() -> Vec<Vec<Option<Value>>>,
) -> Vec<Option<Value>> {
    keeping_only(b, || limits().into_iter().fold(by_rules, |sums, terms| control::summed(b, sums, terms)))
}

/// [`pull_back`] by the rules alone.
fn pull(b: &Builder, seeded: &[(Value, Value)], sources: &[Value]) -> Vec<Option<Value>> {
    let targets: Vec<_> = seeded.iter().map(|&(target, _)| target).collect();
    let context = context_of_first(b, &targets);
    with_tape(b, sources, &targets, &[], |tape, sources, targets| {
        transpose::cotangents(tape, &with_seeds(tape, targets, seeded), sources, &context)
    })
}

/// [`push_forward`] by the rules alone.
fn push(b: &Builder, seeded: &[(Value, Value)], targets: &[Value]) -> Vec<Option<Value>> {
    push_holding(b, seeded, targets, &[])
}

fn push_holding(b: &Builder, seeded: &[(Value, Value)], targets: &[Value], held: &[NodeId]) -> Vec<Option<Value>> {
    let sources: Vec<_> = seeded.iter().map(|&(source, _)| source).collect();
    with_tape(b, &sources, targets, held, |tape, sources, targets| {
        forward::tangents(tape, &with_seeds(tape, sources, seeded), targets)
    })
}

fn context_of_first(b: &Builder, targets: &[Value]) -> Meta {
    targets.first().map(|first| derivative_context(&b.graph()[first.node].meta, first.node)).unwrap_or_default()
}

fn with_seeds<'a>(
    tape: &Tape<'a>,
    tangents: &[Tangent<'a>],
    seeded: &[(Value, Value)],
) -> Vec<(Tangent<'a>, Expr<'a>)> {
    tangents.iter().zip(seeded).map(|(&tangent, &(_, seed))| (tangent, tape.builder.expr(seed))).collect()
}

/// Writes the tape from `sources` to `targets`, and gives it to `run` with their tangents. What is `held`
/// counts as constant.
fn with_tape(
    b: &Builder,
    sources: &[Value],
    targets: &[Value],
    held: &[NodeId],
    run: impl for<'a> FnOnce(&Tape<'a>, &[Tangent<'a>], &[Tangent<'a>]) -> Vec<Option<Value>>,
) -> Vec<Option<Value>> {
    keeping_only(b, || {
        let (tape, opaque) = (Tape::new(b), sources.iter().copied().collect());
        let (context, cone) = (b.context(), cone(b, sources, targets, held));
        let (stems, (tangents, stable_forms)) = (b.graph().stems(cone.iter().copied()), Default::default());
        let mut forward = Linearizer { b, tape: &tape, opaque, stems, tangents, stable_forms };
        let seeds: Vec<_> = sources.iter().map(|&source| forward.seed(source)).collect();
        cone.into_iter().for_each(|id| forward.visit(id, id));
        b.set_context(context);
        run(&tape, &seeds, &targets.iter().map(|&target| forward.tangent(target)).collect::<Vec<_>>())
    })
}

/// The nodes that `targets` depend on, from the first of the `sources` on, and not through those that are `held`.
fn cone(b: &Builder, sources: &[Value], targets: &[Value], held: &[NodeId]) -> Vec<NodeId> {
    let first = sources.iter().map(|source| source.node).min().unwrap_or(b.next_id());
    b.graph().cone(targets.iter().copied(), |id| id < first || held.contains(&id))
}

/// Runs `build`, and of the nodes that it adds keeps those that its results need: the rules build a coefficient for every
/// operand, needed or not. The builder's context is as it was.
fn keeping_only(b: &Builder, build: impl FnOnce() -> Vec<Option<Value>>) -> Vec<Option<Value>> {
    let (start, context) = (b.next_id(), b.context());
    let results = build();
    let mut given: Vec<_> = results.iter().copied().flatten().collect();
    b.discard_unused(start, &mut given);
    b.set_context(context);
    unflagged(&given, &control::are_given(&results))
}

/// Fails unless a tensor of this type, called `name`, can be the target or a source of a derivative.
pub(crate) fn check_differentiable(ty: &Type, name: impl FnOnce() -> String) -> Result<()> {
    ensure!(
        ty.dtype.is_float(),
        Gradient,
        "`{}` is {}, and only floats have derivatives; cast first",
        name(),
        ty.dtype
    );
    Ok(())
}

/// Whether `target` depends on `source`, or is a derivative of something that does.
pub(crate) fn is_connected(b: &Builder, target: Value, source: Value) -> bool {
    let graph = b.graph();
    let (mut seen, mut stack) = (FxHashSet::default(), vec![target]);
    while let Some(value) = stack.pop() {
        if value == source {
            return true;
        }
        if value.node > source.node && seen.insert(value.node) {
            let node = &graph[value.node];
            stack.extend(&node.args);
            if let Origin::Derivative(Some(forward)) = node.meta.origin {
                stack.extend(graph.results(forward));
            }
        }
    }
    false
}

/// Derivative ops go under `gradients/` and their forward op's scope, and keep its source line. Those of `w` go by `dw`.
fn derivative_context(forward: &Meta, id: NodeId) -> Meta {
    let scope = match forward.scope.parts().next() {
        Some("gradients") => forward.scope.clone(),
        _ => Scope::new("gradients").nest(forward.scope.path()),
    };
    let stem = forward.name.as_ref().or(forward.stem.as_ref()).map(|stem| format!("d{stem}").into());
    Meta { name: None, stem, scope, location: forward.location, origin: Origin::Derivative(Some(id)) }
}

/// Walks the forward graph and records the tangent of each value that depends on a source.
struct Linearizer<'a> {
    b: &'a Builder,
    tape: &'a Tape<'a>,
    /// The sources, which no idiom may swallow.
    opaque: FxHashSet<Value>,
    stems: FxHashMap<NodeId, Arc<str>>,
    tangents: FxHashMap<Value, Tangent<'a>>,
    stable_forms: FxHashMap<Value, Value>,
}

impl<'a> Linearizer<'a> {
    fn seed(&mut self, source: Value) -> Tangent<'a> {
        if !self.b.ty(source).dtype.is_float() {
            return self.tape.zero();
        }
        *self.tangents.entry(source).or_insert_with(|| self.tape.source(self.b.ty(source)))
    }

    fn tangent(&self, value: Value) -> Tangent<'a> {
        self.tangents.get(&value).copied().unwrap_or(self.tape.zero())
    }

    /// `written` is the node that the user wrote: `id` itself, or the one whose equivalent it is part of.
    fn visit(&mut self, id: NodeId, written: NodeId) {
        let node = self.b.graph()[id].clone();
        let is_active = node.args.iter().any(|arg| self.tangents.contains_key(arg));
        if !is_active || !node.types.iter().any(|ty| ty.dtype.is_float()) {
            return;
        }
        self.b.set_context(derivative_context(
            &Meta { stem: self.stems.get(&written).cloned(), ..node.meta.clone() },
            written,
        ));
        let start = self.b.next_id();
        let seen_as = |value| (!self.opaque.contains(&value)).then(|| *self.stable_forms.get(&value).unwrap_or(&value));
        let tangents: Vec<_> = if let Some(stable) = stable_form(self.b, &node.op, &node.args, &seen_as) {
            self.stable_forms.insert(id.value(), stable.value);
            self.visit_equivalent(written, start, &[stable.value])
        } else if let Op::Control(..) = node.op {
            let operands: Vec<_> = node.args.iter().map(|&arg| self.tangent(arg).slot).collect();
            let moves = node.dependents(operands.iter().map(Option::is_some).collect(), DType::is_float);
            self.tape.control(id, operands, node.types.iter().zip(moves))
        } else if let Op::Decompose(op) = node.op {
            let (a, factors) = (node.args[0], self.b.graph().results(id));
            decompositions::tangents(op, self.b.expr(a), self.tangent(a), &self.b.exprs(&factors))
        } else if let Some(tangent) = self.apply_rule(id) {
            vec![tangent]
        } else {
            let expansion = rules::differentiable_form(self.b, &node.op, &node.args)
                .or_else(|| composite::expand(self.b, &node.op, &node.args))
                .expect("an op has a rule or an expansion");
            self.visit_equivalent(written, start, &expansion)
        };
        for (result, (tangent, ty)) in tangents.into_iter().zip(&node.types).enumerate() {
            // A source can itself depend on another source, and then has both tangents.
            let total = self.tangent(id.result(result)) + tangent.broadcast_to(&ty.shape);
            if !total.is_zero() {
                self.tangents.insert(id.result(result), total);
            }
        }
    }

    fn apply_rule(&self, id: NodeId) -> Option<Tangent<'a>> {
        let (op, args): (_, Values) = {
            let graph = self.b.graph();
            (graph[id].op.clone(), graph[id].args.clone())
        };
        let operands: Vec<_> = args.iter().map(|&arg| (self.b.expr(arg), self.tangent(arg))).collect();
        rules::tangent(&op, &operands, self.b.expr(id.value()))
    }

    /// The tangents of `results`, which the nodes from `start` on compute in another way than `written` does.
    fn visit_equivalent(&mut self, written: NodeId, start: NodeId, results: &[Value]) -> Vec<Tangent<'a>> {
        (start.index()..self.b.next_id().index()).for_each(|index| self.visit(NodeId::new(index), written));
        results.iter().map(|&value| self.tangent(value)).collect()
    }
}
