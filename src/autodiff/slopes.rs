//! A graph with a slope on each edge, and the slopes between its ends: for each pair, the sum over all paths of their
//! products. [`elimination`](super::elimination) plans those sums and products, and this module builds them.
//!
//! A slope is a scalar, or a tensor of scalars that do not mix: those of a batch.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::elimination::{Edge, Kind, Plan, Problem, Step, Vertex};
use super::masked::{Masked, Zeros};
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Builder, Expr, Meta, Op, Value, Values};

/// The edges into a vertex: where each comes from, and its slope.
pub(crate) type Row<'a> = Vec<(Vertex, Masked<'a>)>;

pub(crate) struct SlopeGraph<'a> {
    b: &'a Builder,
    pub dtype: DType,
    sources: usize,
    /// With the builder's context when each was added.
    vertices: Vec<(Row<'a>, Meta)>,
    shared: FxHashMap<(Op, Values), Expr<'a>>,
}

impl<'a> SlopeGraph<'a> {
    pub fn new(b: &'a Builder, dtype: DType) -> Self {
        Self { b, dtype, sources: 0, vertices: Vec::new(), shared: FxHashMap::default() }
    }

    /// The sources come before all other vertices.
    pub fn source(&mut self) -> Vertex {
        self.sources += 1;
        self.vertex(Vec::new())
    }

    fn vertex(&mut self, row: Row<'a>) -> Vertex {
        self.vertices.push((row, self.b.context()));
        self.vertices.len() - 1
    }

    /// The vertex with these edges, unless it is zero. A mere copy of another is that one.
    pub fn entry(&mut self, row: Row<'a>) -> Option<Vertex> {
        match row[..] {
            [] => None,
            [(from, slope)] if slope.is_one() => Some(from),
            _ => Some(self.vertex(row)),
        }
    }

    /// A vertex's edges, with their slopes zeroed where `condition` does not hold. That does for the mask of a rule's own
    /// singular point, and saves carrying it along every path.
    pub fn only_where(&self, vertex: Vertex, condition: Expr<'a>) -> Row<'a> {
        let zeroed = |(from, slope): (Vertex, Masked<'a>)| match self.vertices[from].0.len() {
            1.. if slope.is_one() => self.only_where(from, condition),
            _ => vec![(from, slope.scaled(|value| condition.select(value, 0.0)))],
        };
        match &self.vertices[vertex].0[..] {
            [] => vec![(vertex, Masked::dense(condition.cast(self.dtype)))],
            row => row.iter().copied().flat_map(zeroed).collect(),
        }
    }

    pub fn number(&mut self, value: f64) -> Expr<'a> {
        self.share(Op::literal(Scalar::new(self.dtype, value)), &[])
    }

    pub fn unit(&mut self) -> Masked<'a> {
        Masked::dense(self.number(1.0))
    }

    pub fn reciprocal(&mut self, divisor: Expr<'a>) -> Masked<'a> {
        let one = self.number(1.0);
        Masked::dense(self.share(Op::Binary(Binary::Div), &[one, divisor]))
    }

    /// One node for equal ops, since masks are told apart by their nodes.
    pub fn share(&mut self, op: Op, args: &[Expr<'a>]) -> Expr<'a> {
        let key = (op.clone(), args.iter().map(|arg| arg.value).collect());
        *self.shared.entry(key).or_insert_with(|| self.b.apply(op, args))
    }

    /// The slope of each of `targets` by each source, by target and then by source, unless that takes too many steps.
    /// `kinds` says what the slopes on the edges cost.
    pub fn accumulate(
        &mut self,
        targets: &[Option<Vertex>],
        is_symmetric: bool,
        kinds: impl FnOnce(&[Value]) -> Vec<Kind>,
    ) -> Option<Vec<Option<Masked<'a>>>> {
        for target in targets {
            let edge = target.map(|from| (from, self.unit()));
            self.vertex(edge.into_iter().collect());
        }
        let ends =
            self.vertices.iter().enumerate().flat_map(|(to, (row, _))| row.iter().map(move |it| (it.0, to, it.1)));
        let slopes: Vec<_> = ends.clone().map(|(.., slope)| slope).collect();
        let kinds = kinds(&slopes.iter().map(|slope| slope.value.value).collect::<Vec<_>>());
        let edges: Vec<_> = ends.zip(kinds).map(|((from, to, _), kind)| Edge { from, to, kind }).collect();
        let (vertices, sources, targets) = (self.vertices.len(), self.sources, targets.len());
        let plan = Problem { edges: &edges, vertices, sources, targets, is_symmetric }.solve()?;
        Some(self.carry_out(&plan, &slopes))
    }

    /// Even a slope that is a constant zero is multiplied out, since the result may yet be differentiated by that constant.
    fn carry_out(&mut self, plan: &Plan, given: &[Masked<'a>]) -> Vec<Option<Masked<'a>>> {
        let needed = plan.needed(|_: Kind| false);
        let mut order: Vec<_> = (0..plan.steps.len()).filter(|&step| needed[step]).collect();
        // The program's order, in which each slope still comes after the shorter ones that it is made of.
        order.sort_by_key(|&step| (plan.steps[step].1.to, Reverse(plan.steps[step].1.from)));
        let (mut slopes, mut ends) = (vec![None; plan.steps.len()], None);
        for position in order {
            let (step, Edge { from, to, .. }) = plan.steps[position];
            if ends.replace((from, to)) != Some((from, to)) {
                self.b.set_context(self.context(from, to));
            }
            let earlier = |step: usize| -> Masked<'a> { slopes[step].expect("the order is topological") };
            slopes[position] = Some(match step {
                Step::Given(edge) => given[edge],
                Step::Product(a, b) => self.product(earlier(a), earlier(b)),
                Step::Sum(a, b) => self.with_shared_mask(earlier(a).plus(earlier(b))),
            });
        }
        plan.entries.iter().map(|&step| slopes[step?]).collect()
    }

    /// The slope of `w` by `x` goes by `dw_dx`.
    fn context(&self, from: Vertex, to: Vertex) -> Meta {
        let [tail, head] = [from, to].map(|vertex| &self.vertices[vertex].1);
        let both = head.stem.as_ref().zip(tail.stem.as_ref()).filter(|(head, tail)| head != tail);
        Meta { stem: both.map(|(head, tail)| format!("{head}_{tail}").into()).or(head.stem.clone()), ..head.clone() }
    }

    fn product(&mut self, a: Masked<'a>, b: Masked<'a>) -> Masked<'a> {
        let is_unit = |it: Masked<'a>| is_literal(it.value, 1.0) || is_literal(it.value, -1.0);
        let (a, b) = if is_unit(a) { (b, a) } else { (a, b) };
        let product = match is_unit(b) {
            true if is_literal(b.value, 1.0) => a,
            true if is_literal(a.value, -1.0) => Masked { value: self.number(1.0), ..a },
            true if is_literal(a.value, 1.0) => Masked { value: b.value, ..a },
            true => a.negated(),
            false => a.scaled(|value| value * b.value),
        };
        let product = Masked { is_guard: a.is_guard || b.is_guard, ..product };
        match b.mask {
            Some(mask) if a.mask.is_none_or(|own| own.value != mask.value) => {
                self.with_shared_mask(Masked { zeros: Zeros::Unknown, ..product }.only_where(mask))
            }
            _ => product,
        }
    }

    fn with_shared_mask(&mut self, slope: Masked<'a>) -> Masked<'a> {
        let shared = |mask: Expr<'a>| match mask.definition() {
            (op @ Op::Binary(_), args) => {
                *self.shared.entry((op, args.iter().map(|it| it.value).collect())).or_insert(mask)
            }
            _ => mask,
        };
        Masked { mask: slope.mask.map(shared), ..slope }
    }
}

fn is_literal(x: Expr<'_>, value: f64) -> bool {
    x.fixed_literal().is_some_and(|literal| literal.is(value))
}
