//! Derivatives at removable kinks: where `abs`, `norm` or `hypot` is zero, and what is made of it is smooth all the same.
//!
//! The slope of such a *radius* `r = |x|` is its *direction* `u = x/r`, and the direction's own tangent is `dx/r`. At `r = 0`
//! the rules take both for zero. A smooth `f(r)` has `f′(0) = 0`, though, so its second derivative has the term `f′(r)·dx/r`,
//! which is `0/0` there. This module supplies its limit by l'Hôpital's rule. It takes the derivative once more, through the
//! directions alone and without the `1/r`. Where that *residue* is zero, its slope by the radius is the missing term. Where it is
//! not, the kink is a true one, and nothing is added.
//!
//! Only a graph that has both a radius and its direction pays for this, so an ordinary first derivative does not.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Mode;
use crate::ir::{Binary, Builder, Compare, Expr, Node, NodeId, Op, Origin, Reduction, Unary, Value, Values};
use crate::stabilize::stable_form;

/// Up to this many kinks get a pass each, so that two that are zero at once do not count as one. More share these passes.
const MAX_PASSES: usize = 4;

/// A radius by what it is the length of: its op, and each operand up to its sign.
type Length = (Op, Vec<[Value; 2]>);

/// All the values of a graph that are one radius, and their directions.
#[derive(Default)]
struct Kink<'b> {
    /// The node of the first radius in the original, whose derivative the missing term is part of.
    written: Option<NodeId>,
    radii: Vec<Expr<'b>>,
    directions: Vec<Direction<'b>>,
}

#[derive(Clone, Copy)]
struct Direction<'b> {
    value: Expr<'b>,
    /// What it is the direction of, in its own shape.
    of: Expr<'b>,
    is_at_kink: Expr<'b>,
}

/// The terms that a derivative lacks at removable kinks: for each target in forward mode, and for each source in reverse mode.
/// `seeds` are the vectors of the others.
pub(super) fn limits(
    b: &Builder,
    mode: Mode,
    sources: &[Value],
    targets: &[Value],
    seeds: &[Value],
) -> Vec<Vec<Option<Value>>> {
    if !may_have_kinks(b, &super::cone(b, sources, targets, &[])) {
        return Vec::new();
    }
    let mut copy = Copier::new(b, sources);
    let targets = copy.of(targets);
    let kinks: Vec<_> = copy.kinks.into_iter().filter(|it| !it.radii.is_empty() && !it.directions.is_empty()).collect();

    let limit = |kinks: &[Kink<'_>]| {
        b.set_context(super::context_of_first(b, kinks[0].written.map(NodeId::value).as_slice()));
        let directions: Vec<_> = kinks.iter().flat_map(|kink| kink.directions.iter().copied()).collect();
        let residues = residues(b, mode, sources, &targets, seeds, &directions);
        let found: Vec<_> = residues.iter().copied().flatten().collect();
        let mut slopes = super::push(b, &unit_steps(kinks), &found).into_iter();
        residues.into_iter().map(|it| Some(if_removable(b.expr(it?), b.expr(slopes.next()??)).value)).collect()
    };
    kinks.chunks(kinks.len().div_ceil(MAX_PASSES).max(1)).map(limit).collect()
}

/// A gradient of the sum of `target` whose Jacobian has its limits by the rules alone, if the nodes that come with it are held
/// constant. It is `None` where `target` has directions of its own.
///
/// In a Hessian, the missing term is that of `f″(0)·|x|²/2` for each kink. So `x` gets `f″(0)·x` as one more cotangent, which is
/// zero everywhere but has the right slope. That costs a few scalars for each kink, where [`limits`] costs two more Hessians.
pub(super) fn gradient_with_curvatures(b: &Builder, target: Value, source: Value) -> Option<(Value, Vec<NodeId>)> {
    let (context, mut copy) = (b.context(), Copier::new(b, &[source]));
    let target = b.expr(copy.of(&[target])[0]);
    if copy.kinks.iter().any(|kink| !kink.directions.is_empty()) {
        return None;
    }
    b.set_context(context);
    let (mut seeded, mut held) = (vec![(target.value, target.number(1.0).value)], Vec::new());
    let radii: Vec<_> = copy.kinks.iter().flat_map(|kink| &kink.radii).map(|radius| radius.value).collect();
    let mut slopes = super::pull(b, &seeded, &radii).into_iter();
    for kink in &copy.kinks {
        let own = slopes.by_ref().take(kink.radii.len()).flatten();
        let Some(slope) = own.map(|it| b.expr(it)).reduce(|sum, it| sum + it) else { continue };
        let steps = unit_steps(std::slice::from_ref(kink));
        let Some(curvature) = super::push_forward(b, &steps, &[slope.value])[0] else { continue };
        let curvature = if_removable(slope, b.expr(curvature));
        held.push(curvature.value.node);
        let (op, vectors) = radius(kink.radii[0])?;
        let curvature =
            if let Op::Reduce(_, over) = &op { curvature.restore_axes(over, vectors[0].rank()) } else { curvature };
        for x in vectors {
            // An operand of `hypot` that is broadcast would need a sum here.
            seeded.push((x.value, Some(curvature * x).filter(|it| it.shape() == x.shape())?.value));
        }
    }
    Some((super::pull(b, &seeded, &[source])[0]?, held))
}

/// Seeds that move each radius by 1 where it is zero.
fn unit_steps(kinks: &[Kink<'_>]) -> Vec<(Value, Value)> {
    kinks.iter().flat_map(|kink| &kink.radii).map(|r| (r.value, r.eq(0.0).cast(r.dtype()).value)).collect()
}

/// The derivative along the paths that go through a direction at its kink, taking `dx` for the direction's tangent.
fn residues(
    b: &Builder,
    mode: Mode,
    sources: &[Value],
    targets: &[Value],
    seeds: &[Value],
    directions: &[Direction<'_>],
) -> Vec<Option<Value>> {
    let seeded = |values: &[Value]| values.iter().copied().zip(seeds.iter().copied()).collect::<Vec<_>>();
    let (units, vectors): (Vec<_>, Vec<_>) = directions.iter().map(|it| (it.value.value, it.of.value)).unzip();
    let handed_to = |others: &[Value], duals: Vec<Option<Value>>| {
        let at_kink = |((&other, dual), direction): ((&Value, Option<Value>), &Direction<'_>)| {
            Some((other, direction.is_at_kink.select(direction.value.builder.expr(dual?), 0.0).value))
        };
        others.iter().zip(duals).zip(directions).filter_map(at_kink).collect::<Vec<_>>()
    };
    if mode == Mode::Forward {
        super::push(b, &handed_to(&units, super::push(b, &seeded(sources), &vectors)), targets)
    } else {
        super::pull(b, &handed_to(&vectors, super::pull(b, &seeded(targets), &units)), sources)
    }
}

/// The residue is a difference of equal terms, such as a Matérn kernel's, and so is zero only to within their rounding.
fn if_removable<'b>(residue: Expr<'b>, slope: Expr<'b>) -> Expr<'b> {
    residue.abs().lt(slope.abs() * slope.dtype().epsilon().sqrt()).singular().select(slope, 0.0)
}

/// A quick test, for the graphs that have none.
pub(super) fn may_have_kinks(b: &Builder, cone: &[NodeId]) -> bool {
    fn has(node: &Node, test: &dyn Fn(&Node) -> bool) -> bool {
        test(node) || matches!(&node.op, Op::Call(body) if body.graph.nodes.iter().any(|inner| has(inner, test)))
    }
    let graph = b.graph();
    let any = |test: &dyn Fn(&Node) -> bool| cone.iter().any(|&id| has(&graph[id], test));
    let is_direction = |node: &Node| match node.op {
        Op::Unary(Unary::Sign) => true,
        Op::Binary(Binary::Div) => node.meta.origin != Origin::User,
        _ => false,
    };
    any(&|node| is_radius(&node.op)) && any(&is_direction)
}

fn is_radius(op: &Op) -> bool {
    matches!(op, Op::Unary(Unary::Abs) | Op::Binary(Binary::Hypot) | Op::Reduce(Reduction::Norm, _))
}

/// Makes a copy of a graph in which the kinks can be told apart and seen through. Its calls are inlined and its equal nodes
/// merged. Its radii and directions are values of their own, and the masks that hide a norm's kink are lifted.
struct Copier<'b> {
    b: &'b Builder,
    sources: FxHashSet<Value>,
    values: FxHashMap<NodeId, Values>,
    shared: FxHashMap<(Op, Values), Values>,
    kinks: Vec<Kink<'b>>,
    positions: FxHashMap<Length, usize>,
}

impl<'b> Copier<'b> {
    fn new(b: &'b Builder, sources: &[Value]) -> Self {
        let (values, shared, kinks, positions) = Default::default();
        Self { b, sources: sources.iter().copied().collect(), values, shared, kinks, positions }
    }

    fn of(&mut self, targets: &[Value]) -> Vec<Value> {
        let cone = self.b.graph().cone(targets.iter().copied(), |id| self.values.contains_key(&id));
        for id in cone {
            let results = self.node(id);
            self.values.insert(id, results);
        }
        targets.iter().map(|&target| self.value(target)).collect()
    }

    fn value(&self, value: Value) -> Value {
        self.values[&value.node][value.result as usize]
    }

    fn node(&mut self, id: NodeId) -> Values {
        let (node, original) = (self.b.graph()[id].clone(), self.b.graph().results(id));
        if node.is_input() || original.iter().any(|result| self.sources.contains(result)) {
            return original;
        }
        if let Op::Call(body) = &node.op {
            self.b.set_context(node.meta);
            return self.of(&self.b.inline(&body.graph, &node.args)).into();
        }
        let key = (node.op.clone(), node.args.iter().map(|&arg| self.value(arg)).collect::<Values>());
        let is_derived = node.meta.origin != Origin::User;
        // A quotient that the user wrote is no direction, even if a derivative has its twin.
        let is_shared = is_derived || node.op != Op::Binary(Binary::Div) || radius(self.b.expr(key.1[1])).is_none();
        if let Some(results) = self.shared.get(&key).filter(|_| is_shared) {
            return results.clone();
        }
        self.b.set_context(node.meta);
        let plain = if key.1 == node.args { original } else { self.b.add(node.op, &key.1) };
        // Idioms go now, or a slope by a radius would see `norm(x)^2` where a slope by `x` sees `sum(x^2)`.
        let replaced = (self.replacement(self.b.expr(plain[0]), id, is_derived))
            .or_else(|| stable_form(self.b, &key.0, &key.1, &Some));
        let results = replaced.map_or(plain, |it| smallvec::smallvec![it.value]);
        self.shared.extend(is_shared.then(|| (key, results.clone())));
        results
    }

    /// Records a radius or a direction, and gives what stands for it or for a mask.
    fn replacement(&mut self, y: Expr<'b>, written: NodeId, is_derived: bool) -> Option<Expr<'b>> {
        let (op, args) = y.definition();
        let (length, direction) = match op {
            // A radius is its own absolute value, and its sign tends to 1.
            Op::Unary(Unary::Abs) if radius(args[0]).is_some() => return Some(args[0]),
            Op::Unary(Unary::Sign) if is_derived && radius(args[0]).is_some() => {
                return Some(y.number(1.0).broadcast_to(&y.shape()));
            }
            _ if is_radius(&op) && y.dtype().is_float() => {
                let alias = y.apply(Op::Unary(Unary::Identity));
                let kink = self.kink(length(&op, &args));
                kink.written.get_or_insert(written);
                kink.radii.push(alias);
                return Some(alias);
            }
            Op::Unary(Unary::Sign) if y.dtype().is_float() => {
                let value = y.apply(Op::Unary(Unary::Identity));
                (length(&Op::Unary(Unary::Abs), &args), Direction { value, of: args[0], is_at_kink: args[0].eq(0.0) })
            }
            Op::Binary(Binary::Div) if is_derived => {
                let (op, parts) =
                    radius(args[1]).filter(|(_, parts)| parts.iter().any(|it| it.value == args[0].value))?;
                let is_at_kink = args[1].eq(0.0);
                let value = is_at_kink.select(y.number(0.0), y);
                (length(&op, &parts), Direction { value, of: args[0].broadcast_to(&y.shape()), is_at_kink })
            }
            Op::Unary(Unary::Singular) => {
                let (Op::Compare(Compare::Equal), sides) = args[0].definition() else { return None };
                let hides_kink = radius(sides[0]).is_some_and(|(op, _)| op != Op::Unary(Unary::Abs))
                    && sides[1].literal().is_some_and(|it| it.is(0.0));
                return hides_kink.then(|| y.number(0.0).broadcast_to(&y.shape()));
            }
            _ => return None,
        };
        self.kink(length).directions.push(direction);
        Some(direction.value)
    }

    fn kink(&mut self, length: Length) -> &mut Kink<'b> {
        let position = *self.positions.entry(length).or_insert(self.kinks.len());
        self.kinks.resize_with(self.kinks.len().max(position + 1), Kink::default);
        &mut self.kinks[position]
    }
}

/// The op and the operands of a radius, which may have been reshaped.
fn radius(mut x: Expr<'_>) -> Option<(Op, SmallVec<[Expr<'_>; 2]>)> {
    while let (Op::Reshape(_) | Op::Unary(Unary::Identity), operand) = x.definition() {
        x = operand[0];
    }
    Some(x.definition()).filter(|(op, _)| is_radius(op))
}

/// `a - b` is as long as `b - a`, and `-a` as `a`.
fn length(op: &Op, operands: &[Expr<'_>]) -> Length {
    let unsigned = |&x: &Expr<'_>| match x.operand_of(Unary::Neg).unwrap_or(x) {
        x if let (Op::Binary(Binary::Sub), terms) = x.definition() => {
            [terms[0].value.min(terms[1].value), terms[0].value.max(terms[1].value)]
        }
        x => [x.value; 2],
    };
    (op.clone(), operands.iter().map(unsigned).collect())
}
