//! Exponentials that look unlike, or hide in other functions.
//!
//! In the Black-Scholes formula, `exp(-d2²/2 - r·t)` is `exp(-d1²/2)·s/k`. That shows only once the difference of the two
//! exponents is multiplied out, and comes down to `log(s/k)`. And a high derivative of `sigmoid` is a
//! tangle of hyperbolic functions, but a short fraction in `exp(x)`.

use std::ops::Range;

use super::poly::{Monomial, Poly, Product};
use super::rational::Rational;
use super::{Algebra, Atom};
use crate::ir::Unary;

/// How many unlike exponents each is compared with.
const MAX_EXPONENTS: usize = 4;
const HIDE_EXPONENTIALS: [Unary; 4] = [Unary::Sigmoid, Unary::Sinh, Unary::Cosh, Unary::Tanh];
/// The lengths at which those are written out. A shorter formula reads better with them.
const TANGLED: Range<usize> = 16..600;

impl Algebra<'_> {
    /// `poly` multiplied out, with each exponential in terms of a shorter one where their ratio is shorter still.
    pub(super) fn exponentials_merged(&mut self, poly: &Poly) -> Option<Poly> {
        let hides_terms =
            |atom: &Atom| matches!(atom, Atom::Exp(of) if of.iter().any(|it| self.sum_in(it.0).is_some()));
        self.atoms.iter().find(|atom| hides_terms(atom))?;
        let sum = self.expanded(poly)?;
        let mut parts = sum.iter().map(|term| self.exponent_and_rest(term)).collect::<Option<Vec<_>>>()?;
        parts.sort_by_cached_key(|(exponent, _)| self.length(exponent));
        let (mut kept, mut terms) = (Vec::<Poly>::new(), Vec::new());
        for (exponent, rest) in parts {
            let mut others = kept.iter().take(MAX_EXPONENTS);
            let factor = match others.find_map(|other| self.in_terms_of(&exponent, other)) {
                Some(factor) => factor,
                None => {
                    kept.extend((!exponent.is_empty() && !kept.contains(&exponent)).then(|| exponent.clone()));
                    self.exp(&exponent)?
                }
            };
            terms.extend_from_slice(&self.product(&rest.into(), &factor)?);
        }
        self.sum_of(terms).filter(|merged| *merged != sum)
    }

    /// A long `poly` of several sigmoids and hyperbolic functions, in terms of exponentials.
    pub(super) fn in_exponentials(&mut self, poly: &Poly) -> Option<Poly> {
        let is_hidden = |atom: &&Atom| matches!(atom, Atom::Call(function, _) if HIDE_EXPONENTIALS.contains(function));
        let is_tangled = self.atoms.iter().filter(is_hidden).count() > 1 && TANGLED.contains(&self.length(poly));
        is_tangled.then(|| self.exposed_exponentials(poly))?.filter(|exposed| exposed != poly)
    }

    fn exposed_exponentials(&mut self, poly: &Poly) -> Option<Poly> {
        let mut terms = Vec::new();
        for term in poly.iter() {
            let mut product = Poly::from(Product::constant(term.coefficient));
            for &(atom, power) in term.monomial.iter() {
                let base = match self.atom(atom).clone() {
                    Atom::Group(sum) if power.is_integer() => Some(self.exposed_exponentials(&sum)?),
                    Atom::Call(function, of) if power.is_integer() => self.exponential_form(function, &of),
                    _ => None,
                };
                let factor =
                    base.map_or(Some(Product::of(Monomial::power(atom, power)).into()), |it| self.power(&it, power))?;
                product = self.product(&product, &factor)?;
            }
            terms.extend_from_slice(&product);
        }
        self.sum_of(terms)
    }

    /// In terms of `exp(a) + 1` and `exp(a) - 1`, with `a` of one sign, so that the denominators of all such functions meet.
    fn exponential_form(&mut self, function: Unary, argument: &Poly) -> Option<Poly> {
        let is_negative = argument.first()?.coefficient.is_negative();
        let (one, two) = (Poly::from(Product::one()), Product::constant(Rational::integer(2)));
        let single = self.exp(&if is_negative { argument.neg() } else { argument.clone() })?;
        let double = self.product(&single, &single)?;
        let [odd, even] = [double.add(&one.neg())?, double.add(&one)?];
        let (above, below) = match function {
            Unary::Sigmoid => (if is_negative { one.clone() } else { single.clone() }, single.add(&one)?),
            Unary::Sinh | Unary::Tanh if is_negative => {
                return Some(self.exponential_form(function, &argument.neg())?.neg());
            }
            Unary::Sinh => (odd, single.times(&two)?),
            Unary::Cosh => (even, single.times(&two)?),
            Unary::Tanh => (odd, even),
            _ => return None,
        };
        let reciprocal = self.power(&below, Rational::ONE.neg())?;
        self.product(&above, &reciprocal)
    }

    fn exponent_and_rest(&self, term: &Product) -> Option<(Poly, Product)> {
        let part = |&(atom, coefficient): &(_, _)| match self.atom(atom) {
            Atom::Exp(monomial) => Some(Product { coefficient, monomial: monomial.clone() }),
            _ => None,
        };
        let (_, monomial) = term.monomial.partition(|atom, _| matches!(self.atom(atom), Atom::Exp(_)));
        let rest = Product { coefficient: term.coefficient, monomial };
        Some((Poly::collect(term.monomial.iter().filter_map(part).collect())?, rest))
    }

    /// `exp(exponent)` as a multiple of `exp(other)`, if multiplying out cancels most of their difference.
    fn in_terms_of(&mut self, exponent: &Poly, other: &Poly) -> Option<Poly> {
        let difference = exponent.add(&other.neg())?;
        let short = self.expanded(&difference).filter(|short| 2 * self.length(short) < self.length(&difference))?;
        let (ratio, common) = (self.exp(&short)?, self.exp(other)?);
        self.product(&ratio, &common)
    }

    /// `exp(x + 2*log(u))` is `u^2*exp(x)`.
    pub(super) fn exp(&mut self, exponent: &Poly) -> Option<Poly> {
        let (mut powers, mut others) = (Poly::from(Product::one()), Vec::new());
        for term in exponent.iter() {
            match term.monomial.as_atom().map(|atom| self.atom(atom).clone()) {
                Some(Atom::Call(Unary::Log, base)) => {
                    let power = self.power(&base, term.coefficient)?;
                    powers = self.product(&powers, &power)?;
                }
                _ => others.push(term.clone()),
            }
        }
        let rest =
            self.exponential(&Poly::collect(others)?, |algebra, monomial| algebra.intern(Atom::Exp(monomial)))?;
        self.product(&powers, &rest)
    }
}
