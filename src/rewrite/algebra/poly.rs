//! Polynomials with rational exponents, over atoms that they know nothing about.

use std::cmp::Ordering;
use std::ops::Deref;

use smallvec::SmallVec;

use super::rational::Rational;

/// An atom's position in its [`Algebra`](super::Algebra).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct AtomId(pub u32);

impl AtomId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A product of powers of distinct atoms, in the atoms' order. No exponent is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Monomial(SmallVec<[(AtomId, Rational); 3]>);

impl Deref for Monomial {
    type Target = [(AtomId, Rational)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Monomial {
    pub fn power(atom: AtomId, exponent: Rational) -> Self {
        Self([(atom, exponent)].into_iter().filter(|_| !exponent.is_zero()).collect())
    }

    /// The atom that this is, if it is no more than one.
    pub fn as_atom(&self) -> Option<AtomId> {
        if let [(atom, power)] = self[..] { (power == Rational::ONE).then_some(atom) } else { None }
    }

    pub fn exponent(&self, atom: AtomId) -> Rational {
        self.iter().find(|factor| factor.0 == atom).map_or(Rational::ZERO, |factor| factor.1)
    }

    pub fn mul(&self, other: &Self) -> Option<Self> {
        self.combine(other, Rational::add)
    }

    pub fn div(&self, other: &Self) -> Option<Self> {
        self.combine(other, |a, b| a.add(b.neg()))
    }

    /// Multiplies the exponents, which is sound only for a whole `exponent` or for atoms that are not negative.
    pub fn pow(&self, exponent: Rational) -> Option<Self> {
        self.combine(&Self::default(), |a, _| a.mul(exponent))
    }

    /// The factors for which `keep` holds, and the others.
    pub fn partition(&self, mut keep: impl FnMut(AtomId, Rational) -> bool) -> (Self, Self) {
        let (kept, others) = self.iter().copied().partition(|&(atom, exponent)| keep(atom, exponent));
        (Self(kept), Self(others))
    }

    /// Combines the exponents of each atom; an absent atom has exponent zero.
    pub fn combine(&self, other: &Self, combine: impl Fn(Rational, Rational) -> Option<Rational>) -> Option<Self> {
        let mut factors = SmallVec::new();
        for (atom, a, b) in self.zip(other) {
            factors.extend(Some((atom, combine(a, b)?)).filter(|(_, exponent)| !exponent.is_zero()));
        }
        Some(Self(factors))
    }

    fn zip<'m>(&'m self, other: &'m Self) -> impl Iterator<Item = (AtomId, Rational, Rational)> + 'm {
        let (mut left, mut right) = (self.iter().peekable(), other.iter().peekable());
        std::iter::from_fn(move || {
            let atom = left.peek().into_iter().chain(right.peek()).map(|factor| factor.0).min()?;
            let exponent = |factor: Option<&(AtomId, Rational)>| factor.map_or(Rational::ZERO, |factor| factor.1);
            Some((atom, exponent(left.next_if(|f| f.0 == atom)), exponent(right.next_if(|f| f.0 == atom))))
        })
    }

    /// The lexicographic order, which multiplication preserves.
    fn compare(&self, other: &Self) -> Ordering {
        self.zip(other).find(|(_, a, b)| a != b).map_or(Ordering::Equal, |(_, a, b)| a.cmp(&b))
    }
}

/// One term of a polynomial.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Product {
    pub coefficient: Rational,
    pub monomial: Monomial,
}

impl Product {
    pub fn of(monomial: Monomial) -> Self {
        Self { coefficient: Rational::ONE, monomial }
    }

    pub fn constant(coefficient: Rational) -> Self {
        Self { coefficient, monomial: Monomial::default() }
    }

    pub fn one() -> Self {
        Self::constant(Rational::ONE)
    }

    pub fn mul(&self, other: &Self) -> Option<Self> {
        Some(Self {
            coefficient: self.coefficient.mul(other.coefficient)?,
            monomial: self.monomial.mul(&other.monomial)?,
        })
    }

    pub fn div(&self, other: &Self) -> Option<Self> {
        Some(Self {
            coefficient: self.coefficient.div(other.coefficient)?,
            monomial: self.monomial.div(&other.monomial)?,
        })
    }

    /// As [`Monomial::pow`].
    pub fn pow(&self, exponent: Rational) -> Option<Self> {
        Some(Self { coefficient: self.coefficient.pow(exponent)?, monomial: self.monomial.pow(exponent)? })
    }

    pub fn neg(&self) -> Self {
        Self { coefficient: self.coefficient.neg(), monomial: self.monomial.clone() }
    }

    /// This product without one atom.
    pub fn without(&self, atom: AtomId) -> Self {
        Self { coefficient: self.coefficient, monomial: self.monomial.partition(|other, _| other != atom).0 }
    }
}

/// A sum of terms with distinct monomials, the greatest first. Zero has no terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Poly(SmallVec<[Product; 1]>);

impl Deref for Poly {
    type Target = [Product];

    fn deref(&self) -> &[Product] {
        &self.0
    }
}

impl From<Product> for Poly {
    fn from(term: Product) -> Self {
        if term.coefficient.is_zero() { Self::default() } else { Self(SmallVec::from_buf([term])) }
    }
}

impl Poly {
    /// The sum of any terms.
    pub fn collect(mut terms: Vec<Product>) -> Option<Self> {
        terms.sort_by(|a, b| b.monomial.compare(&a.monomial));
        let mut sum: SmallVec<[Product; 1]> = SmallVec::with_capacity(terms.len());
        for term in terms {
            match sum.last_mut() {
                Some(last) if last.monomial == term.monomial => {
                    last.coefficient = last.coefficient.add(term.coefficient)?
                }
                _ => sum.push(term),
            }
        }
        sum.retain(|term| !term.coefficient.is_zero());
        Some(Self(sum))
    }

    pub fn single(&self) -> Option<&Product> {
        if let [term] = &self[..] { Some(term) } else { None }
    }

    pub fn as_constant(&self) -> Option<Rational> {
        match &self[..] {
            [] => Some(Rational::ZERO),
            [term] if term.monomial.is_empty() => Some(term.coefficient),
            _ => None,
        }
    }

    /// The atom that this is, if it is no more than one.
    pub fn as_atom(&self) -> Option<AtomId> {
        self.single().filter(|term| term.coefficient == Rational::ONE)?.monomial.as_atom()
    }

    pub fn atoms(&self) -> impl Iterator<Item = AtomId> {
        self.iter().flat_map(|term| term.monomial.iter().map(|factor| factor.0))
    }

    pub fn add(&self, other: &Self) -> Option<Self> {
        Self::collect([&self[..], &other[..]].concat())
    }

    pub fn neg(&self) -> Self {
        Self(self.iter().map(Product::neg).collect())
    }

    /// Multiplies by a term that is not zero.
    pub fn times(&self, factor: &Product) -> Option<Self> {
        self.iter().map(|term| term.mul(factor)).collect::<Option<_>>().map(Self)
    }

    pub fn over(&self, divisor: &Product) -> Option<Self> {
        self.times(&Product::one().div(divisor)?)
    }

    /// The number by which to divide for whole, coprime coefficients and a positive leading one.
    pub fn content(&self) -> Option<Rational> {
        let gcd = self.iter().try_fold(Rational::ZERO, |gcd, term| gcd.gcd(term.coefficient))?;
        Some(if self.first()?.coefficient.is_negative() { gcd.neg() } else { gcd })
    }

    /// The least power of each atom among the terms. Dividing by it clears all denominators and common factors.
    pub fn least_powers(&self) -> Option<Monomial> {
        let (first, rest) = self.split_first()?;
        rest.iter().try_fold(first.monomial.clone(), |least, term| least.combine(&term.monomial, |a, b| Some(a.min(b))))
    }

    /// The quotient, if the division leaves no remainder and needs no negative powers.
    pub fn divide_exactly(&self, divisor: &Self) -> Option<Self> {
        const MAX_QUOTIENT_TERMS: usize = 32;
        // The last terms must divide too, which rules out most candidates at once.
        let divide =
            |a: &Product, b: &Product| a.div(b).filter(|q| q.monomial.iter().all(|factor| !factor.1.is_negative()));
        divide(self.last()?, divisor.last()?)?;
        let (mut remainder, mut quotient) = (self.clone(), Vec::new());
        while let Some(leading) = remainder.first() {
            let term = divide(leading, &divisor[0]).filter(|_| quotient.len() < MAX_QUOTIENT_TERMS)?;
            remainder = remainder.add(&divisor.times(&term.neg())?)?;
            quotient.push(term);
        }
        Some(Self(quotient.into()))
    }
}
