//! Relations between functions of one argument, applied inside the normal form. There they match whatever the order
//! and grouping of the factors, which a pattern on the e-graph would not.

use std::sync::LazyLock;

use egg::{ENodeOrVar, PatternAst};

use super::poly::{Monomial, Poly, Product};
use super::rational::Rational;
use super::{Algebra, Atom};
use crate::ir::Unary;
use crate::rewrite::rules::Tier::{self, Algebra as Safe, Reading};
use crate::rewrite::rules::pattern;
use crate::rewrite::term::{Head, Term};

/// Name, tier, a product of powers that starts with a call on `?x`, and what it equals.
#[rustfmt::skip]
pub(in crate::rewrite) const TABLE: &[(&str, Tier, &str, &str)] = &[
    ("sign-times",         Safe,    "(* (sign ?x) ?x)",        "(abs ?x)"),
    ("sign-times-abs",     Safe,    "(* (sign ?x) (abs ?x))",  "?x"),
    ("abs-over",           Safe,    "(/ (abs ?x) ?x)",         "(sign ?x)"),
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

    ("double-angle-sin",   Reading, "(* (sin ?x) (cos ?x))",   "(/ (sin (* 2 ?x)) 2)"),
    ("double-angle-cos",   Reading, "(square (cos ?x))",       "(+ (cos (* 2 ?x)) (square (sin ?x)))"),
    ("double-angle-sin2",  Reading, "(square (sin ?x))",       "(/ (- 1 (cos (* 2 ?x))) 2)"),
    ("double-angle-sinh",  Reading, "(* (sinh ?x) (cosh ?x))", "(/ (sinh (* 2 ?x)) 2)"),
    ("double-angle-cosh",  Reading, "(square (cosh ?x))",      "(- (cosh (* 2 ?x)) (square (sinh ?x)))"),

    ("expm1-apart",        Reading, "(expm1 ?x)",              "(- (exp ?x) 1)"),
    ("sigmoid-complement", Reading, "(sigmoid ?x)",            "(- 1 (sigmoid (neg ?x)))"),
];

/// Longer polynomials are not searched.
const MAX_LENGTH: usize = 120;
/// How many relations are applied in a row, and how many results go on to the next step.
const DEPTH: usize = 3;
const BEAM: usize = 3;

struct Relation {
    name: &'static str,
    tier: Tier,
    /// The first call on the left side.
    trigger: Unary,
    left: PatternAst<Term>,
    right: PatternAst<Term>,
}

static RELATIONS: LazyLock<Vec<Relation>> = LazyLock::new(|| {
    let parse = |&(name, tier, left, right): &(&'static str, Tier, &str, &str)| {
        let left = pattern(left);
        let trigger = left.iter().find_map(|node| match node {
            ENodeOrVar::ENode(Term { head: Head::Unary(function), .. }) => Some(*function),
            _ => None,
        });
        Relation { name, tier, trigger: trigger.expect("a relation is about a function"), left, right: pattern(right) }
    };
    TABLE.iter().map(parse).collect()
});

impl Algebra<'_> {
    /// The shortest polynomials that a few relations in a row make of `poly`, each named for the last relation.
    pub(super) fn related(&mut self, poly: &Poly) -> Vec<(&'static str, Poly)> {
        let has_calls = self.atoms.iter().any(|atom| matches!(atom, Atom::Call(..)));
        if !has_calls || self.length(poly) > MAX_LENGTH {
            return Vec::new();
        }
        let mut seen = vec![poly.clone()];
        seen.extend(self.expanded(poly).filter(|expanded| expanded != poly));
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
        self.find_calls(poly, &mut calls);
        let mut results = Vec::new();
        for (function, argument) in calls {
            let goal = self.goal;
            for relation in
                RELATIONS.iter().filter(|relation| relation.trigger == function && relation.tier.is_allowed(goal))
            {
                let Some(result) = self.relate(relation, &argument, poly).filter(|result| result != poly) else {
                    continue;
                };
                let shapes: Vec<_> = self.reshaped(&result).into_iter().map(|(_, shape)| shape).collect();
                let shortest = std::iter::once(result).chain(shapes).min_by_key(|shape| self.length(shape));
                results.extend(shortest.map(|shape| (relation.name, shape)));
            }
        }
        results
    }

    fn find_calls(&self, poly: &Poly, calls: &mut Vec<(Unary, Poly)>) {
        for atom in poly.atoms() {
            match self.atom(atom) {
                Atom::Group(inner) => self.find_calls(inner, calls),
                Atom::Call(function, argument) if !calls.iter().any(|(f, a)| f == function && a == argument) => {
                    calls.push((*function, argument.clone()));
                }
                _ => {}
            }
        }
    }

    fn relate(&mut self, relation: &Relation, argument: &Poly, poly: &Poly) -> Option<Poly> {
        let left = self.evaluate(&relation.left, argument)?.single()?.clone();
        let right = self.evaluate(&relation.right, argument)?;
        self.substitute(poly, &left, &right)
    }

    fn evaluate(&mut self, pattern: &PatternAst<Term>, argument: &Poly) -> Option<Poly> {
        let mut polys: Vec<Poly> = Vec::new();
        for node in pattern.iter() {
            polys.push(match node {
                ENodeOrVar::Var(_) => argument.clone(),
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
