//! Other shapes of one polynomial: multiplied out, or with factors taken out.

use rustc_hash::FxHashMap;

use super::arithmetic::MAX_TERMS;
use super::factor::Factoring;
use super::poly::{AtomId, Monomial, Poly, Product};
use super::rational::Rational;
use super::{Algebra, Atom};
use crate::ir::Unary;

/// Longer polynomials are not multiplied out for speed: they are shared chains, which expansion can only make dearer.
const MAX_LENGTH_FOR_SPEED: usize = 64;
/// Nor are they for reading.
const MAX_LENGTH_FOR_READING: usize = 600;

impl Algebra<'_> {
    /// The shapes that may be better than `poly`, each with its name.
    pub(super) fn reshaped(&mut self, poly: &Poly) -> Vec<(&'static str, Poly)> {
        let expanded = self.expanded(poly).filter(|expanded| expanded != poly);
        let mut shapes = vec![("expand", expanded.clone())];
        for source in std::iter::once(poly).chain(&expanded).filter(|source| source.len() > 1) {
            shapes.push((if self.is_reading() { "factor" } else { "horner" }, self.nested(source)));
        }
        if self.is_reading() && self.length(poly) <= MAX_LENGTH_FOR_READING {
            let is_nested = poly.atoms().filter_map(|atom| self.sum_in(atom)).any(|sum| self.has_sums(sum));
            let around = is_nested.then_some(("cancel", Factoring::AroundInnermost));
            for (name, factoring) in
                [("cancel", Factoring::WhereShorter), ("factor", Factoring::Full)].into_iter().chain(around)
            {
                let fraction = self.one_fraction(poly, factoring);
                let absorbed = fraction.as_ref().and_then(|fraction| self.coefficient_absorbed(fraction));
                let merged = fraction.as_ref().and_then(|fraction| self.conjugates_merged(fraction));
                shapes.extend([(name, fraction), (name, absorbed), (name, merged)]);
            }
        }
        shapes.into_iter().filter_map(|(name, shape)| Some((name, shape?))).collect()
    }

    /// With every whole, positive power of a sum multiplied out.
    pub(super) fn expanded(&mut self, poly: &Poly) -> Option<Poly> {
        self.expanded_where(poly, |_, _| true)
    }

    /// The same for the sums that are `due`.
    pub(super) fn expanded_where(&mut self, poly: &Poly, is_due: impl Fn(&Self, &Poly) -> bool) -> Option<Poly> {
        let expandable = |algebra: &Self, term: &Product| {
            let whole_powers =
                term.monomial.iter().rev().filter(|(_, power)| power.is_integer() && !power.is_negative());
            let mut sums = whole_powers.filter_map(|&(atom, _)| Some((atom, algebra.sum_in(atom)?)));
            sums.find(|(_, sum)| is_due(algebra, sum)).map(|(atom, sum)| (atom, sum.clone()))
        };
        let max_length = if self.is_reading() { MAX_LENGTH_FOR_READING } else { MAX_LENGTH_FOR_SPEED };
        if self.length(poly) > max_length {
            return None;
        }
        let (mut sum, mut steps) = (poly.clone(), 0);
        // One factor at a time, collecting as it goes, so that `(x + 1)^20` never has more than 21 terms.
        while sum.iter().any(|term| expandable(self, term).is_some()) {
            let mut terms = Vec::new();
            for term in sum.iter() {
                let Some((atom, inner)) = expandable(self, term) else {
                    terms.push(term.clone());
                    continue;
                };
                let rest = term.div(&Product::of(Monomial::power(atom, Rational::ONE)))?;
                for part in inner.times(&rest)?.iter() {
                    terms.push(self.normalized(part.clone())?);
                }
            }
            steps += 1;
            sum = Poly::collect(terms).filter(|sum| sum.len() <= MAX_TERMS && steps <= MAX_TERMS)?;
        }
        Some(sum)
    }

    pub(super) fn has_sums(&self, poly: &Poly) -> bool {
        poly.atoms().any(|atom| self.sum_in(atom).is_some())
    }

    /// Horner's scheme in many variables: takes out the factor that most terms share, again and again.
    pub(super) fn nested(&mut self, poly: &Poly) -> Option<Poly> {
        if poly.len() <= 1 {
            return Some(poly.clone());
        }
        let mut counts: FxHashMap<(AtomId, bool), usize> = FxHashMap::default();
        for &(atom, power) in poly.iter().flat_map(|term| term.monomial.iter()) {
            *counts.entry((atom, power.is_negative())).or_default() += 1;
        }
        let is_eligible = |&((atom, is_divisor), count): &((AtomId, bool), usize)| {
            count > 1 && (!self.is_reading() || self.reads_well_outside(poly, atom, is_divisor))
        };
        let Some(((atom, is_divisor), _)) =
            counts.into_iter().filter(is_eligible).max_by_key(|&(key, count)| (count, key))
        else {
            return self.common_coefficient_out(poly);
        };
        let shares = |term: &Product| {
            let power = term.monomial.exponent(atom);
            !power.is_zero() && power.is_negative() == is_divisor
        };
        let (with, without): (Vec<_>, Vec<_>) = poly.iter().cloned().partition(shares);
        let power = with.iter().map(|term| term.monomial.exponent(atom)).min_by_key(|power| power.abs())?;
        // The constant part of a symbolic exponent goes with it, as far as the terms agree on it.
        let offset = self.symbolic_base(atom).and_then(|base| self.offset_of(base));
        let offset = offset.map(|offset| (offset, with[0].monomial.exponent(offset)));
        let offset = offset.filter(|&(offset, power)| with.iter().all(|term| term.monomial.exponent(offset) == power));
        let offset = offset.map_or_else(Monomial::default, |(offset, power)| Monomial::power(offset, power));
        let factor = Product::of(Monomial::power(atom, power).mul(&offset)?);
        let inner = self.normalized_sum(&Poly::collect(with)?.over(&factor)?)?;
        let inner = self.nested(&inner)?;
        let term = self.verbatim_group(inner).mul(&factor)?;
        self.nested(&Poly::collect(without)?)?.add(&term.into())
    }

    /// The atom for the constant part of `base`'s symbolic exponents.
    fn offset_of(&self, base: AtomId) -> Option<AtomId> {
        self.atom_ids.get(&Atom::Power(base, Monomial::default())).copied()
    }

    /// Whether a formula gains from taking `atom` out of the terms that have it.
    fn reads_well_outside(&self, poly: &Poly, atom: AtomId, is_divisor: bool) -> bool {
        let sharing = || poly.iter().filter(|term| !term.monomial.exponent(atom).is_zero());
        let is_level = |other: AtomId| {
            let mut powers = sharing().map(|term| term.monomial.exponent(other));
            powers.next().is_some_and(|first| powers.all(|power| power == first))
        };
        match self.atom(atom) {
            Atom::Power(_, exponent) if exponent.is_empty() => false,
            // `x^n + n*x^(n - 1)` is defined at 0, and `x^n*(1 + n/x)` is not. With `log(x)` in it, neither is.
            Atom::Power(base, _) => {
                let is_base = |poly: &Poly| poly.as_atom() == Some(*base) || self.sum_in(*base) == Some(poly);
                let is_its_log = |other| matches!(self.atom(other), Atom::Call(Unary::Log, of) if is_base(of));
                self.offset_of(*base).is_none_or(is_level) || poly.atoms().any(is_its_log)
            }
            Atom::Exp(_) => true,
            // Otherwise it would leave a fraction within a fraction.
            _ if is_divisor => is_level(atom),
            // Polynomials stay polynomials.
            Atom::Class(_) => sharing().count() == poly.len(),
            Atom::Group(_) | Atom::Call(..) => true,
        }
    }

    /// `2*a - 2*b` as `2*(a - b)`, and `-a - b` as `-(a + b)`.
    fn common_coefficient_out(&mut self, poly: &Poly) -> Option<Poly> {
        let first = poly.first()?;
        let is_common = poly.iter().all(|term| term.coefficient.abs() == first.coefficient.abs());
        let magnitude = if is_common { first.coefficient.abs() } else { Rational::ONE };
        let is_negative = poly.iter().all(|term| term.coefficient.is_negative());
        let factor = Product::constant(if is_negative { magnitude.neg() } else { magnitude });
        if factor == Product::one() {
            return Some(poly.clone());
        }
        Some(self.verbatim_group(poly.over(&factor)?).mul(&factor)?.into())
    }

    /// `1/((1 - x)*(1 + x))` as `1/(1 - x^2)`.
    fn conjugates_merged(&mut self, poly: &Poly) -> Option<Poly> {
        let term = poly.single()?;
        let is_sum = |&(atom, power): &(AtomId, Rational)| power.is_integer() && self.sum_in(atom).is_some();
        let sums: Vec<_> = term.monomial.iter().copied().filter(is_sum).collect();
        for (position, &(a, power)) in sums.iter().enumerate() {
            for &(b, _) in sums[..position].iter().filter(|other| other.1 == power) {
                if let Some(merged) = self.difference_of_squares(a, b) {
                    return Some(term.without(a).without(b).mul(&self.verbatim_group(merged).pow(power)?)?.into());
                }
            }
        }
        None
    }

    /// The product of two sums that are multiples of `m + d` and `m - d` for one term `m`, as a multiple of `m^2 - d^2`. The
    /// term `d` may be a sum if it is too long to write twice.
    fn difference_of_squares(&mut self, a: AtomId, b: AtomId) -> Option<Poly> {
        const LONG: usize = 6;
        let (a, b) = (self.sum_in(a)?.clone(), self.sum_in(b)?.clone());
        let (a, b) = (self.expanded(&a)?, self.expanded(&b)?);
        let twin = a.first().and_then(|first| b.iter().find(|term| term.monomial == first.monomial))?;
        let scale = Product::constant(a[0].coefficient.div(twin.coefficient)?.neg());
        let mean = a.add(&b.times(&scale)?)?.times(&Product::constant(Rational::HALF))?;
        let half =
            a.add(&mean.neg()).filter(|half| mean.len() == 1 && (half.len() == 1 || self.length(half) >= LONG))?;
        let squares = [&mean, &half].map(|it| self.power(it, Rational::integer(2)));
        let [Some(mean), Some(half)] = squares else { return None };
        mean.add(&half.neg())?.over(&scale)
    }

    /// `2*x*(2*x + 3)` as `x*(4*x + 6)`.
    fn coefficient_absorbed(&mut self, poly: &Poly) -> Option<Poly> {
        let term = poly.single().filter(|term| term.coefficient.numerator().abs() != 1)?;
        let mut groups = term.monomial.iter().filter(|factor| factor.1 == Rational::ONE);
        let (atom, sum) = groups.find_map(|&(atom, _)| Some((atom, self.sum_in(atom)?)))?;
        let factor = Product::constant(Rational::integer(term.coefficient.numerator().abs()));
        let group = self.verbatim_group(sum.times(&factor)?);
        Some(term.without(atom).div(&factor)?.mul(&group)?.into())
    }

    /// A polynomial as one term, without normalising its sign or scale.
    pub(super) fn verbatim_group(&mut self, poly: Poly) -> Product {
        match &poly[..] {
            [] => Product::constant(Rational::ZERO),
            [term] => term.clone(),
            _ => Product::of(Monomial::power(self.intern(Atom::Group(poly)), Rational::ONE)),
        }
    }
}
