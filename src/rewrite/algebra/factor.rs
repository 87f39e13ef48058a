//! A polynomial as one fraction, in lowest terms as far as trial division can tell.

use super::poly::{AtomId, Monomial, Poly, Product};
use super::rational::Rational;
use super::{Algebra, Atom};

/// How far sums are split into factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Factoring {
    /// `x^3 - 3*x^2 + 3*x - 1` becomes a cube, but `x^2 - 1` stays.
    WhereShorter,
    /// Longer by itself, but more may cancel.
    Full,
    /// As `WhereShorter`, but an innermost sum, such as `x - m`, is never multiplied out.
    AroundInnermost,
}

/// The most candidates that are tried as factors of one sum.
const MAX_TRIALS: usize = 100;

impl Algebra<'_> {
    /// One term, or zero: all denominators and common factors are taken out, at every depth.
    pub(super) fn one_fraction(&mut self, poly: &Poly, factoring: Factoring) -> Option<Poly> {
        let terms = poly.iter().map(|term| self.with_groups_factored(term, factoring)).collect::<Option<_>>()?;
        let sum = Poly::collect(terms)?;
        let fraction = match self.common_powers(&sum) {
            Some(common) if sum.len() > 1 => {
                let common = Product::of(common);
                let numerator = self.numerator(&sum.over(&common)?, factoring)?;
                self.factored(&numerator, factoring)?.mul(&common)?
            }
            _ => self.grouped(&sum)?,
        };
        let fraction = self.normalized(fraction)?;
        Some(self.cancelled(fraction, factoring)?.into())
    }

    /// What to take out of a sum to clear its denominators and common factors. A symbolic power goes only if every term
    /// has one of that base: any other term would be left dividing by it.
    fn common_powers(&self, sum: &Poly) -> Option<Monomial> {
        let is_shared = |atom, _| match self.atom(atom) {
            Atom::Power(base, _) => sum.iter().all(|term| self.has_symbolic_power(term, *base)),
            _ => true,
        };
        Some(sum.least_powers()?.partition(is_shared).0)
    }

    fn with_groups_factored(&mut self, term: &Product, factoring: Factoring) -> Option<Product> {
        let mut result = term.clone();
        for &(atom, power) in term.monomial.iter().filter(|factor| factor.1.is_integer()) {
            let Some(sum) = self.sum_in(atom).cloned() else { continue };
            if !self.factored.contains_key(&(atom, factoring)) {
                let fraction = self.one_fraction(&sum, factoring);
                self.factored.insert((atom, factoring), fraction);
            }
            let fraction = self.factored[&(atom, factoring)].clone()?;
            let replaced = result.div(&Product::of(Monomial::power(atom, power)))?;
            result = replaced.mul(&self.grouped(&fraction)?.pow(power)?)?;
        }
        self.normalized(result)
    }

    /// Multiplied out, so that it can be divided, unless that makes it much longer.
    fn numerator(&mut self, sum: &Poly, factoring: Factoring) -> Option<Poly> {
        let sum = self.normalized_sum(sum)?;
        let expanded =
            self.expanded_where(&sum, |algebra, it| factoring != Factoring::AroundInnermost || algebra.has_sums(it));
        Some(expanded.filter(|expanded| self.length(expanded) <= 2 * self.length(&sum)).unwrap_or(sum))
    }

    /// A sum as a product of its common factors, its content and whichever sums are found to divide it.
    fn factored(&mut self, sum: &Poly, factoring: Factoring) -> Option<Product> {
        if sum.len() <= 1 {
            return self.grouped(sum);
        }
        let content = sum.content().filter(|content| content.is_integer() || !self.prefers_decimals);
        let common =
            Product { coefficient: content.map_or(Rational::ONE, Rational::abs), monomial: self.common_powers(sum)? };
        let mut rest = sum.over(&common)?;
        let whole = self.grouped(&rest)?;
        let mut split = Product::one();
        for divisor in self.likely_divisors(&rest) {
            while let Some(quotient) = rest.divide_exactly(&divisor) {
                split = split.mul(&self.grouped(&divisor)?)?;
                rest = quotient;
            }
        }
        let split = split.mul(&self.grouped(&rest)?)?;
        let is_shorter = self.length(&split.clone().into()) < self.length(&whole.clone().into());
        if is_shorter || factoring == Factoring::Full { split.mul(&common) } else { whole.mul(&common) }
    }

    /// The binomials that the rational root theorem allows, given the first and last terms; then the known sums.
    fn likely_divisors(&self, sum: &Poly) -> Vec<Poly> {
        let (first, last) = (&sum[0], &sum[sum.len() - 1]);
        let mut powers = first.monomial.iter().chain(last.monomial.iter()).map(|factor| factor.1);
        let degree = powers.try_fold(Rational::ZERO, Rational::gcd).unwrap_or(Rational::ONE);
        let mut candidates = Vec::new();
        for root in divisors(degree).rev().filter(|&root| root > 1).filter_map(|root| Rational::new(1, root)) {
            let (Some(u), Some(v)) = (first.monomial.pow(root), last.monomial.pow(root)) else { continue };
            for p in divisors(first.coefficient) {
                for q in divisors(last.coefficient).flat_map(|q| [-q, q]).filter(|&q| num_integer::gcd(p, q) == 1) {
                    let term =
                        |factor, m: &Monomial| Product { coefficient: Rational::integer(factor), monomial: m.clone() };
                    candidates.extend(Poly::collect(vec![term(p, &u), term(q, &v)]));
                }
            }
        }
        candidates.truncate(MAX_TRIALS);
        let known = (0..self.atoms.len()).filter_map(|atom| self.sum_in(AtomId(atom as u32)));
        candidates.extend(known.filter(|known| known.len() < sum.len()).take(MAX_TRIALS).cloned());
        // A divisor with a denominator or a common factor of its own would "divide" forever.
        candidates.retain(|divisor| divisor.len() > 1 && divisor.least_powers().is_some_and(|least| least.is_empty()));
        candidates
    }

    /// Divides the sums above the fraction bar by those below it, wherever that comes out even.
    fn cancelled(&mut self, fraction: Product, factoring: Factoring) -> Option<Product> {
        let sums: Vec<_> = fraction
            .monomial
            .iter()
            .filter_map(|&(atom, power)| Some((atom, power, self.sum_in(atom)?.clone())))
            .collect();
        for (dividend, power, sum) in sums.iter().filter(|(_, power, _)| power.is_integer()) {
            for (divisor, _, by) in sums.iter().filter(|(_, other, _)| other.is_negative() != power.is_negative()) {
                let is_proper = by.least_powers().is_some_and(|least| least.is_empty());
                let Some(quotient) = sum.divide_exactly(by).filter(|_| is_proper) else { continue };
                let parts =
                    self.factored(&quotient, factoring)?.mul(&Product::of(Monomial::power(*divisor, Rational::ONE)))?;
                let reduced = fraction.without(*dividend).mul(&parts.pow(*power)?)?;
                let is_progress = self.length(&reduced.clone().into()) < self.length(&fraction.clone().into());
                if is_progress {
                    return self.cancelled(reduced, factoring);
                }
            }
        }
        Some(fraction)
    }
}

/// The small positive divisors of a whole number; 1 for a fraction.
fn divisors(of: Rational) -> impl DoubleEndedIterator<Item = i64> {
    const LARGEST: i64 = 100;
    let whole = if of.is_integer() { of.numerator().abs() } else { 1 };
    (1..=whole.min(LARGEST)).filter(move |divisor| whole % divisor == 0)
}
