//! Relations between functions, applied inside the normal form. There they match whatever the order
//! and grouping of the factors, which a pattern on the e-graph would not.

use std::sync::LazyLock;

use egg::{ENodeOrVar, Id, PatternAst};

use super::poly::{Monomial, Poly, Product};
use super::rational::Rational;
use super::{Algebra, Atom};
use crate::ir::Unary;
use crate::rewrite::rules::Tier::{self, Algebra as Safe, Reading};
use crate::rewrite::rules::pattern;
use crate::rewrite::term::{Head, Term};

/// Name, tier, a product of powers with a call on each variable, and what it equals. The relations of two variables
/// are applied together, since each alone only lengthens a formula.
#[rustfmt::skip]
pub(in crate::rewrite) const TABLE: &[(&str, Tier, &str, &str)] = &[
    ("sign-times",         Safe,    "(* (sign ?x) ?x)",        "(abs ?x)"),
    ("sign-times-abs",     Safe,    "(* (sign ?x) (abs ?x))",  "?x"),
    ("abs-over",           Safe,    "(/ (abs ?x) ?x)",         "(sign ?x)"),
    ("over-abs",           Safe,    "(/ ?x (abs ?x))",         "(sign ?x)"),
    ("sign-over-abs",      Reading, "(/ (sign ?x) (abs ?x))",  "(/ 1 ?x)"),

    ("pythagoras-sin",     Reading, "(square (sin ?x))",       "(- 1 (square (cos ?x)))"),
    ("pythagoras-cos",     Reading, "(square (cos ?x))",       "(- 1 (square (sin ?x)))"),
    ("pythagoras-tan",     Reading, "(square (tan ?x))",       "(- (/ 1 (square (cos ?x))) 1)"),
    ("pythagoras-sinh",    Reading, "(square (sinh ?x))",      "(- (square (cosh ?x)) 1)"),
    ("pythagoras-cosh",    Reading, "(square (cosh ?x))",      "(+ (square (sinh ?x)) 1)"),
    ("pythagoras-tanh",    Reading, "(square (tanh ?x))",      "(- 1 (/ 1 (square (cosh ?x))))"),

    ("tan-apart",          Reading, "(tan ?x)",                "(/ (sin ?x) (cos ?x))"),
    ("tan-together",       Reading, "(/ (sin ?x) (cos ?x))",   "(tan ?x)"),
    ("tanh-apart",         Reading, "(tanh ?x)",               "(/ (sinh ?x) (cosh ?x))"),
    ("tanh-together",      Reading, "(/ (sinh ?x) (cosh ?x))", "(tanh ?x)"),
    ("coth-apart",         Reading, "(coth ?x)",               "(/ (cosh ?x) (sinh ?x))"),
    ("sech-apart",         Reading, "(sech ?x)",               "(/ 1 (cosh ?x))"),

    ("double-angle-sin",   Reading, "(* (sin ?x) (cos ?x))",   "(/ (sin (* 2 ?x)) 2)"),
    ("double-angle-cos",   Reading, "(square (cos ?x))",       "(+ (cos (* 2 ?x)) (square (sin ?x)))"),
    ("double-angle-sin2",  Reading, "(square (sin ?x))",       "(/ (- 1 (cos (* 2 ?x))) 2)"),
    ("double-angle-sinh",  Reading, "(* (sinh ?x) (cosh ?x))", "(/ (sinh (* 2 ?x)) 2)"),
    ("double-angle-cosh",  Reading, "(square (cosh ?x))",      "(- (cosh (* 2 ?x)) (square (sinh ?x)))"),
    ("half-angle-cos",     Reading, "(cos ?x)",                "(- (* 2 (square (cos (/ ?x 2)))) 1)"),
    ("half-angle-cos2",    Reading, "(cos ?x)",                "(- 1 (* 2 (square (sin (/ ?x 2)))))"),
    ("half-angle-sin",     Reading, "(sin ?x)",                "(* (* 2 (sin (/ ?x 2))) (cos (/ ?x 2)))"),

    ("product-to-sum",     Reading, "(* (sin ?x) (cos ?y))",   "(/ (+ (sin (+ ?x ?y)) (sin (- ?x ?y))) 2)"),
    ("product-to-sum",     Reading, "(* (sin ?x) (sin ?y))",   "(/ (- (cos (- ?x ?y)) (cos (+ ?x ?y))) 2)"),
    ("product-to-sum",     Reading, "(* (cos ?x) (cos ?y))",   "(/ (+ (cos (- ?x ?y)) (cos (+ ?x ?y))) 2)"),

    ("expm1-apart",        Reading, "(expm1 ?x)",              "(- (exp ?x) 1)"),
    ("exp-hyperbolic",     Reading, "(exp ?x)",                "(+ (cosh ?x) (sinh ?x))"),
    ("exp-tanh",           Reading, "(exp ?x)",                "(/ (+ 1 (tanh (/ ?x 2))) (- 1 (tanh (/ ?x 2))))"),
    ("ndtr-apart",         Reading, "(ndtr ?x)",               "(/ (erfc (/ (neg ?x) (sqrt 2))) 2)"),
    ("sigmoid-apart",      Reading, "(sigmoid ?x)",            "(/ (exp ?x) (+ (exp ?x) 1))"),
    ("sigmoid-complement", Reading, "(sigmoid ?x)",            "(- 1 (sigmoid (neg ?x)))"),
];

/// Longer polynomials are not searched.
const MAX_LENGTH: usize = 120;
/// How many relations are applied in a row, and how many results go on to the next step.
const DEPTH: usize = 3;
const BEAM: usize = 3;
/// How many other calls each is paired with.
const MAX_PARTNERS: usize = 4;

struct Relation {
    name: &'static str,
    tier: Tier,
    /// The first call on `?x` on the left side, and on `?y` if there is one.
    triggers: Vec<Unary>,
    left: PatternAst<Term>,
    right: PatternAst<Term>,
}

static RELATIONS: LazyLock<Vec<Relation>> = LazyLock::new(|| {
    let parse = |&(name, tier, left, right): &(&'static str, Tier, &str, &str)| {
        let left = pattern(left);
        let call_on = |variable: &str| {
            let is_variable = |&arg: &Id| matches!(left[arg], ENodeOrVar::Var(name) if name.to_string() == variable);
            left.iter().find_map(|node| match node {
                ENodeOrVar::ENode(Term { head: Head::Unary(function), args }) if args.iter().any(is_variable) => {
                    Some(*function)
                }
                _ => None,
            })
        };
        Relation {
            name,
            tier,
            triggers: ["?x", "?y"].into_iter().filter_map(call_on).collect(),
            left,
            right: pattern(right),
        }
    };
    TABLE.iter().map(parse).collect()
});

impl Algebra<'_> {
    pub(super) fn has_calls(&self) -> bool {
        self.atoms.iter().any(|atom| matches!(atom, Atom::Call(..) | Atom::Exp(_)))
    }

    /// The shortest polynomials that a few relations in a row make of `poly`, each named for the last relation.
    pub(super) fn related(&mut self, poly: &Poly) -> Vec<(&'static str, Poly)> {
        if !self.has_calls() || self.relation_budget == 0 || self.length(poly) > MAX_LENGTH {
            return Vec::new();
        }
        let mut seen = vec![poly.clone()];
        for (_, shape) in self.reshaped(poly) {
            if !seen.contains(&shape) {
                seen.push(shape);
            }
        }
        let (mut frontier, mut found) = (seen.clone(), Vec::new());
        for _ in 0..DEPTH {
            let mut next = Vec::new();
            for (name, result) in frontier.iter().flat_map(|poly| self.one_step(poly)).collect::<Vec<_>>() {
                if !seen.contains(&result) {
                    seen.push(result.clone());
                    next.push((self.length(&result), name, result));
                }
            }
            next.sort_by_key(|&(length, ..)| length);
            next.truncate(BEAM);
            frontier = next.iter().map(|(_, _, poly)| poly.clone()).collect();
            found.append(&mut next);
        }
        found.sort_by_key(|&(length, ..)| length);
        found.into_iter().take(BEAM).map(|(_, name, poly)| (name, poly)).collect()
    }

    /// The results of applying one relation, to one argument, throughout `poly`; each in its shortest shape.
    fn one_step(&mut self, poly: &Poly) -> Vec<(&'static str, Poly)> {
        let mut calls = Vec::new();
        self.find_calls(poly, false, &mut calls);
        let arguments = |function: Unary| calls.iter().filter(move |call| call.0 == function).map(|call| &call.1);
        let (goal, mut results, mut joint) = (self.goal, Vec::new(), None);
        for relation in RELATIONS.iter().filter(|relation| relation.tier.is_allowed(goal)) {
            for x in arguments(relation.triggers[0]) {
                let Some(&second) = relation.triggers.get(1) else {
                    results.extend(self.relate(relation, [x, x], poly).map(|result| (relation.name, result)));
                    continue;
                };
                for y in arguments(second).filter(|&y| y != x).take(MAX_PARTNERS) {
                    let so_far = joint.as_ref().map_or(poly, |(_, so_far)| so_far);
                    joint = self.relate(relation, [x, y], so_far).map(|result| (relation.name, result)).or(joint);
                }
            }
        }
        let shortest = |(name, result): (&'static str, Poly)| {
            let shapes: Vec<_> = self.reshaped(&result).into_iter().map(|(_, shape)| shape).collect();
            Some((name, std::iter::once(result).chain(shapes).min_by_key(|shape| self.length(shape))?))
        };
        results.into_iter().chain(joint).filter_map(shortest).collect()
    }

    /// The calls among the factors of `poly`, at any depth. An exponential counts only in a sum that `is_divisor`:
    /// anywhere else it reads better than the hyperbolic functions that it is made of.
    fn find_calls(&self, poly: &Poly, is_divisor: bool, calls: &mut Vec<(Unary, Poly)>) {
        for &(atom, power) in poly.iter().flat_map(|term| term.monomial.iter()) {
            let mut found = |function: Unary, argument: Poly| {
                if calls.iter().all(|(known, of)| *known != function || *of != argument) {
                    calls.push((function, argument));
                }
            };
            match self.atom(atom) {
                Atom::Group(inner) => self.find_calls(inner, power.is_negative(), calls),
                Atom::Call(function, argument) => found(*function, argument.clone()),
                Atom::Exp(monomial) if is_divisor => {
                    for coefficient in [Some(power.abs()), power.abs().mul(Rational::HALF)].into_iter().flatten() {
                        found(Unary::Exp, Product { coefficient, monomial: monomial.clone() }.into());
                    }
                }
                _ => {}
            }
        }
    }

    /// `poly` with the relation applied for these values of `?x` and `?y`, if it applies.
    fn relate(&mut self, relation: &Relation, arguments: [&Poly; 2], poly: &Poly) -> Option<Poly> {
        self.relation_budget = self.relation_budget.checked_sub(1)?;
        let left = self.evaluate(&relation.left, arguments)?.single()?.clone();
        // Taking a symbolic power out of a term could part it from the rest of its exponent.
        let has_symbolic_power = left.monomial.iter().any(|&(atom, _)| self.symbolic_base(atom).is_some());
        if has_symbolic_power || !self.contains(poly, &left.monomial) {
            return None;
        }
        let right = self.evaluate(&relation.right, arguments)?;
        self.substitute(poly, &left, &right)
    }

    fn contains(&self, poly: &Poly, factor: &Monomial) -> bool {
        poly.iter().any(|term| multiplicity(&term.monomial, factor).is_some_and(|times| !times.is_zero()))
            || poly.atoms().any(|atom| matches!(self.atom(atom), Atom::Group(inner) if self.contains(inner, factor)))
    }

    fn evaluate(&mut self, pattern: &PatternAst<Term>, [x, y]: [&Poly; 2]) -> Option<Poly> {
        let mut polys: Vec<Poly> = Vec::new();
        for node in pattern.iter() {
            polys.push(match node {
                ENodeOrVar::Var(name) => if name.to_string() == "?x" { x } else { y }.clone(),
                ENodeOrVar::ENode(term) => match term.head.as_number() {
                    Some(number) => Product::constant(Rational::from_scalar(number)?).into(),
                    None => {
                        let args: Vec<_> = term.args.iter().map(|&arg| polys[usize::from(arg)].clone()).collect();
                        self.apply(term.head, &args)?
                    }
                },
            });
        }
        polys.pop()
    }

    /// Replaces `left` by `right` as often as it divides each term or its reciprocal, inside groups too.
    fn substitute(&mut self, poly: &Poly, left: &Product, right: &Poly) -> Option<Poly> {
        let mut terms = Vec::new();
        for term in poly.iter() {
            let times = multiplicity(&term.monomial, &left.monomial)?;
            let rest = term.div(&left.pow(times)?)?;
            let mut result = Product::constant(rest.coefficient).into();
            for &(atom, power) in rest.monomial.iter() {
                let factor = match self.atom(atom).clone() {
                    Atom::Group(inner)
                        if let Some(new) = self.substitute(&inner, left, right).filter(|new| *new != inner) =>
                    {
                        self.power(&new, power)?
                    }
                    _ => Product::of(Monomial::power(atom, power)).into(),
                };
                result = self.product(&result, &factor)?;
            }
            if !times.is_zero() {
                let replacement = self.power(right, times)?;
                result = self.product(&result, &replacement)?;
            }
            terms.extend_from_slice(&result);
        }
        self.sum_of(terms)
    }
}

/// The whole power of `factor`, positive or negative, that `monomial` contains.
fn multiplicity(monomial: &Monomial, factor: &Monomial) -> Option<Rational> {
    let ratios = factor.iter().map(|&(atom, power)| monomial.exponent(atom).div(power)).collect::<Option<Vec<_>>>()?;
    let least = ratios.iter().map(|ratio| ratio.abs().floor()).min()?;
    Some(match ratios.iter().filter(|ratio| ratio.is_negative()).count() {
        0 => least,
        negative if negative == ratios.len() => least.neg(),
        _ => Rational::ZERO,
    })
}
