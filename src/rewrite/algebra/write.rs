//! From polynomials back to e-classes: in the order that reads best, or in the one that computes least.

use std::cmp::Reverse;

use egg::Id;

use super::poly::{AtomId, Monomial, Poly, Product};
use super::rational::Rational;
use super::{Algebra, Atom};
use crate::data::Scalar;
use crate::ir::{Binary, Unary};
use crate::rewrite::term::{Build, Head, Term};

/// The highest power that compiled code applies one factor at a time.
const MAX_REPEATS: i64 = 4;
/// A fraction with a larger part than this reads worse than its digits.
const LARGEST_PART: i64 = 1_000_000;

impl Algebra<'_> {
    pub(super) fn write(&mut self, poly: &Poly) -> Id {
        if let Some(term) = poly.single() {
            return self.write_term(term);
        }
        let terms = if self.is_reading() { self.in_reading_order(poly) } else { self.in_computing_order(poly) };
        let Some((first, rest)) = terms.split_first() else { return self.number(0.0) };
        let first = self.write_term(first);
        rest.iter().fold(first, |sum, term| {
            let (op, term) =
                if term.coefficient.is_negative() { (Binary::Sub, term.neg()) } else { (Binary::Add, term.clone()) };
            let term = self.write_term(&term);
            self.binary(op, sum, term)
        })
    }

    /// By falling degree. A leading minus is avoided, as in `1 - x^2`, except in a longer polynomial of one variable.
    fn in_reading_order(&self, poly: &Poly) -> Vec<Product> {
        let mut terms = poly.to_vec();
        terms.sort_by_cached_key(|term| Reverse((self.degree(&term.monomial), !self.is_constant(&term.monomial))));
        let keeps_order =
            self.prints_by_degree(poly) || terms.first().is_some_and(|first| self.sign_absorber(first).is_some());
        if let Some(positive) = terms.iter().position(|term| !term.coefficient.is_negative()).filter(|_| !keeps_order) {
            terms[..=positive].rotate_right(1);
        }
        terms
    }

    /// Whether it is a polynomial of one variable, other than a power and a constant.
    pub(super) fn prints_by_degree(&self, poly: &Poly) -> bool {
        let first = poly.atoms().next();
        let is_univariate = poly.atoms().all(|atom| Some(atom) == first && matches!(self.atom(atom), Atom::Class(_)));
        is_univariate && poly.len() > 1 && (poly.len() > 2 || poly.iter().all(|term| !term.monomial.is_empty()))
    }

    /// Small tensors first, so that what is invariant is added once.
    fn in_computing_order(&mut self, poly: &Poly) -> Vec<Product> {
        let mut terms = poly.to_vec();
        terms.sort_by_cached_key(|term| {
            let size = term.monomial.iter().map(|&(atom, _)| self.size_of(atom)).max();
            (size, term.coefficient == Rational::ONE.neg())
        });
        terms
    }

    /// The degree in the variables, in sixtieths so that common fractions are exact.
    fn degree(&self, monomial: &Monomial) -> i64 {
        let factor = |&(atom, power): &(AtomId, Rational)| {
            let degree = match self.atom(atom) {
                Atom::Class(class) if !self.egraph[*class].data.is_constant => 60,
                Atom::Group(poly) if self.atom_lengths[atom.index()] < 100 => {
                    poly.iter().map(|term| self.degree(&term.monomial)).max().unwrap_or(0)
                }
                _ => 0,
            };
            degree as f64 * power.to_f64()
        };
        monomial.iter().map(factor).sum::<f64>() as i64
    }

    fn is_constant(&self, monomial: &Monomial) -> bool {
        monomial.iter().all(|&(atom, _)| match self.atom(atom) {
            Atom::Class(class) => self.egraph[*class].data.is_constant,
            Atom::Group(poly) | Atom::Call(_, poly) => poly.as_constant().is_some(),
            Atom::Exp(exponent) => exponent.is_empty(),
            Atom::Power(..) => false,
        })
    }

    fn write_term(&mut self, term: &Product) -> Id {
        if self.is_reading() { self.write_fraction(term) } else { self.write_chain(term) }
    }

    /// Small factors first. To stay in range, multiplications and divisions alternate, and divisors are never merged;
    /// nor is a factor raised to its power before it has met the others: `s*x*s` can be a number when `s^2` is not.
    fn write_chain(&mut self, term: &Product) -> Id {
        let variables = term.monomial.iter().filter(|&&(atom, _)| self.size_of(atom) > 0).count();
        let mut steps = Vec::new();
        for &(atom, power) in term.monomial.iter() {
            let (base, size) = (self.write_atom(atom), self.size_of(atom));
            let whole = power.abs().floor();
            let is_spread = (power.is_negative() || variables > 1) && whole.numerator() <= MAX_REPEATS;
            let (op, factors) = match power.denominator() {
                1 | 2 if is_spread => {
                    let root = (!power.is_integer()).then(|| self.write_power(base, Rational::HALF));
                    let op = if power.is_negative() { Binary::Div } else { Binary::Mul };
                    (op, std::iter::repeat_n(base, whole.numerator() as usize).chain(root).collect())
                }
                2 if !power.is_negative() && !whole.is_zero() => {
                    (Binary::Mul, vec![self.write_power(base, whole), self.write_power(base, Rational::HALF)])
                }
                _ => (Binary::Mul, vec![self.write_power(base, power)]),
            };
            for (repeat, factor) in factors.into_iter().enumerate() {
                let round = (if size == 0 { 0 } else { repeat }, size);
                let turn = steps.iter().filter(|&&((other, _, kind), _)| other == round && kind == op).count();
                steps.push(((round, turn, op), factor));
            }
        }
        steps.sort_by_key(|&(order, _)| order);
        let mut steps = steps.into_iter().map(|((_, _, op), factor)| (op, factor)).peekable();
        let start = match steps.next_if(|&(op, _)| op == Binary::Mul && term.coefficient.abs() == Rational::ONE) {
            Some((_, factor)) if term.coefficient.is_negative() => self.unary(Unary::Neg, factor),
            Some((_, factor)) => factor,
            None => self.number(term.coefficient.to_f64()),
        };
        steps.fold(start, |chain, (op, factor)| self.binary(op, chain, factor))
    }

    /// One fraction bar, with numbers, variables, sums and calls in that order on each side of it.
    fn write_fraction(&mut self, term: &Product) -> Id {
        let term = self.with_sign_absorbed(term).unwrap_or_else(|| term.clone());
        let term = self.with_roots_below(&term).unwrap_or(term);
        let term = self.with_roots_joined(&term).unwrap_or(term);
        let (above, below, monomial) = self.split_coefficient(&term);
        let (mut numerator, mut denominator) = (Vec::new(), Vec::new());
        let (exponentials, mut plain) = self.merge_exponentials(&monomial);
        plain.sort_by_key(|&(atom, power)| (self.rank(atom, power), atom));
        let calls =
            plain.iter().position(|&(atom, _)| matches!(self.atom(atom), Atom::Call(..))).unwrap_or(plain.len());
        for (position, &(atom, power)) in plain.iter().enumerate() {
            if position == calls {
                numerator.extend(&exponentials);
            }
            let base = self.write_atom(atom);
            if power.is_negative() { &mut denominator } else { &mut numerator }
                .push(self.write_power(base, power.abs()));
        }
        if calls == plain.len() {
            numerator.extend(&exponentials);
        }
        match numerator.first() {
            Some(&first) if above == -1.0 => numerator[0] = self.unary(Unary::Neg, first),
            Some(_) if above == 1.0 => {}
            _ => numerator.insert(0, self.number(above)),
        }
        if below != 1.0 {
            denominator.insert(0, self.number(below));
        }
        let sides = [numerator, denominator].map(|side| side.into_iter().reduce(|a, b| self.binary(Binary::Mul, a, b)));
        sides.into_iter().flatten().reduce(|a, b| self.binary(Binary::Div, a, b)).expect("there is a numerator")
    }

    fn rank(&self, atom: AtomId, power: Rational) -> u8 {
        match self.atom(atom) {
            Atom::Call(function, _) => 5 + *function as u8,
            _ if self.is_constant(&Monomial::power(atom, power)) => 0,
            Atom::Class(class) if self.definitions.variables.contains(class) => 1,
            Atom::Group(_) if power.is_integer() => 2,
            Atom::Group(_) => 3,
            _ => 4,
        }
    }

    /// The factor that can take a term's minus sign: an odd power of a sum that has terms of both signs.
    fn sign_absorber<'s>(&'s self, term: &Product) -> Option<(AtomId, Rational, &'s Poly)> {
        let odd_powers = term.monomial.iter().filter(|(_, power)| power.is_integer() && !power.is_even());
        let mut sums = odd_powers.filter_map(|&(atom, power)| Some((atom, power, self.sum_in(atom)?)));
        sums.find(|(_, _, sum)| {
            // Where the order is fixed, it must be the leading term that turns positive.
            let turning = if self.prints_by_degree(sum) { &sum[..1] } else { &sum[..] };
            term.coefficient.is_negative() && turning.iter().any(|term| term.coefficient.is_negative())
        })
    }

    /// `-2*(x - y)` as `2*(y - x)`.
    fn with_sign_absorbed(&mut self, term: &Product) -> Option<Product> {
        let (atom, power, sum) = self.sign_absorber(term)?;
        let flipped = self.verbatim_group(sum.neg()).pow(power)?;
        term.without(atom).neg().mul(&flipped)
    }

    /// `sqrt(2)*x/2` as `x/sqrt(2)`.
    fn with_roots_below(&self, term: &Product) -> Option<Product> {
        let (atom, radicand) = term.monomial.iter().find_map(|&(atom, _)| match self.atom(atom) {
            Atom::Group(poly) => Some((atom, poly.as_constant().filter(|radicand| radicand.is_integer())?)),
            _ => None,
        })?;
        let reciprocal = Product { coefficient: radicand, monomial: Monomial::power(atom, Rational::ONE.neg()) };
        let (below, is_joined) =
            (term.coefficient.denominator(), term.monomial.iter().any(|it| it.1 == Rational::HALF.neg()));
        term.mul(&reciprocal)
            .filter(|_| below == radicand.numerator() || is_joined && below % radicand.numerator() == 0)
    }

    /// `sqrt(2)*sqrt(t)` as `sqrt(2*t)`.
    fn with_roots_joined(&mut self, term: &Product) -> Option<Product> {
        let (roots, monomial) = term.monomial.partition(|atom, power| {
            power.abs() == Rational::HALF && matches!(self.atom(atom), Atom::Class(_) | Atom::Group(_) | Atom::Call(..))
        });
        roots.get(1)?;
        let power =
            if roots.iter().all(|(_, power)| power.is_negative()) { Rational::HALF.neg() } else { Rational::HALF };
        let radicand = self.normalized(Product::of(roots.pow(Rational::ONE.div(power)?)?))?;
        let root = Monomial::power(self.intern(Atom::Group(radicand.into())), power);
        Some(Product { coefficient: term.coefficient, monomial: monomial.mul(&root)? })
    }

    /// The numbers above and below the bar, and the other factors. Floats that are no fractions join the first number.
    fn split_coefficient(&self, term: &Product) -> (f64, f64, Monomial) {
        let mut value = term.coefficient.to_f64();
        let (floats, monomial) = term.monomial.partition(|atom, power| {
            let Atom::Class(class) = self.atom(atom) else { return false };
            let facts = &self.egraph[*class].data;
            let number = facts.number.filter(|_| facts.ty.shape.rank() == 0 && !self.is_pi(atom));
            let merged = number.map(|number| value * libm::pow(number.to(), power.to_f64()));
            merged
                .filter(|&merged| Scalar::new(self.dtype, merged).to::<f64>().is_normal())
                .map(|merged| value = merged)
                .is_some()
        });
        let (above, below) = (term.coefficient.numerator(), term.coefficient.denominator());
        let is_decimal = self.prefers_decimals && term.coefficient.is_decimal();
        if !floats.is_empty() || is_decimal || below > 1 && above.abs().max(below) > LARGEST_PART {
            (value, 1.0, monomial)
        } else {
            (above as f64, below as f64, monomial)
        }
    }

    /// Writes all `exp` factors as one, and likewise the symbolic powers of each base. Also returns the other factors.
    fn merge_exponentials(&mut self, monomial: &Monomial) -> (Vec<Id>, Vec<(AtomId, Rational)>) {
        let mut exponents: Vec<(Option<AtomId>, Vec<Product>)> = Vec::new();
        let mut plain = Vec::new();
        for &(atom, coefficient) in monomial.iter() {
            let (base, monomial) = match self.atom(atom) {
                Atom::Exp(exponent) => (None, exponent.clone()),
                Atom::Power(base, exponent) => (Some(*base), exponent.clone()),
                _ => {
                    plain.push((atom, coefficient));
                    continue;
                }
            };
            let term = Product { coefficient, monomial };
            match exponents.iter_mut().find(|(known, _)| *known == base) {
                Some((_, terms)) => terms.push(term),
                None => exponents.push((base, vec![term])),
            }
        }
        let mut merged = Vec::new();
        for (base, terms) in exponents {
            let sums = Poly::collect(terms.clone())
                .map_or_else(|| terms.into_iter().map(Poly::from).collect(), |sum| vec![sum]);
            for sum in sums {
                let exponent = self.write(&sum);
                merged.push(match base.map(|base| self.write_atom(base)) {
                    Some(base) => self.binary(Binary::Pow, base, exponent),
                    None => self.unary(Unary::Exp, exponent),
                });
            }
        }
        (merged, plain)
    }

    fn write_power(&mut self, base: Id, exponent: Rational) -> Id {
        match i32::try_from(exponent.numerator()) {
            _ if exponent == Rational::ONE => base,
            _ if exponent == Rational::HALF => self.unary(Unary::Sqrt, base),
            Ok(whole) if exponent.is_integer() => self.add(Head::Powi(whole), &[base]),
            _ => {
                let exponent = self.write_term(&Product::constant(exponent));
                self.binary(Binary::Pow, base, exponent)
            }
        }
    }

    pub(super) fn write_atom(&mut self, atom: AtomId) -> Id {
        if let Some(&class) = self.atom_classes.get(&atom) {
            return class;
        }
        let class = match self.atom(atom).clone() {
            Atom::Class(class) => class,
            Atom::Group(poly) => self.write(&poly),
            Atom::Call(function, argument) => {
                let argument = self.write(&argument);
                self.unary(function, argument)
            }
            Atom::Exp(_) | Atom::Power(..) => self.merge_exponentials(&Monomial::power(atom, Rational::ONE)).0[0],
        };
        self.atom_classes.insert(atom, class);
        class
    }

    /// The number of elements, with constants before all else.
    fn size_of(&mut self, atom: AtomId) -> usize {
        let class = self.write_atom(atom);
        if self.egraph[class].data.is_constant { 0 } else { self.egraph.ty(class).shape.size() }
    }

    fn number(&mut self, value: f64) -> Id {
        self.egraph.number(Scalar::new(self.dtype, value))
    }

    fn unary(&mut self, op: Unary, x: Id) -> Id {
        self.add(Head::Unary(op), &[x])
    }

    fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        self.add(Head::Binary(op), &[a, b])
    }

    fn add(&mut self, head: Head, args: &[Id]) -> Id {
        if self.is_reading() {
            self.written.push(Term::new(head, args));
        }
        self.egraph.term(head, args)
    }
}
