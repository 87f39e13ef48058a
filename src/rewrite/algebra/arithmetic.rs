//! Sums, products, powers and calls in the normal form. Products of sums stay products, of groups.
//!
//! A result may be defined where the operands' formula is not (`x/x` is 1), but never the other way round.

use super::poly::{AtomId, Monomial, Poly, Product};
use super::rational::Rational;
use super::{Algebra, Atom};
use crate::data::Scalar;
use crate::ir::Unary;

/// The most terms in one sum.
pub(super) const MAX_TERMS: usize = 100;

impl Algebra<'_> {
    pub(super) fn sum(&mut self, a: &Poly, b: &Poly) -> Option<Poly> {
        self.sum_of([&a[..], &b[..]].concat())
    }

    /// The sum of `terms`, in which a multiple of a group joins as the group's own terms.
    pub(super) fn sum_of(&self, mut terms: Vec<Product>) -> Option<Poly> {
        let mut flat = Vec::with_capacity(terms.len());
        while let Some(term) = terms.pop() {
            match term.monomial.as_atom().and_then(|atom| self.sum_in(atom)) {
                Some(sum) => terms.extend_from_slice(&sum.times(&Product::constant(term.coefficient))?),
                None => flat.push(term),
            }
        }
        Poly::collect(flat).filter(|sum| sum.len() <= MAX_TERMS)
    }

    pub(super) fn product(&mut self, a: &Poly, b: &Poly) -> Option<Poly> {
        let (a, b) = (self.as_factor(a)?, self.as_factor(b)?);
        Some(self.normalized(a.mul(&b)?)?.into())
    }

    pub(super) fn power(&mut self, base: &Poly, exponent: Rational) -> Option<Poly> {
        let power = if exponent.is_integer() {
            let base = self.as_factor(base)?;
            // `(a*b)^9` can be in range when `a^9` is not.
            let is_scaled = base.coefficient.abs() != Rational::ONE && exponent.abs() > Rational::integer(2);
            let factors = base.monomial.len() + usize::from(is_scaled);
            if !self.is_reading() && factors > 1 && exponent.abs() != Rational::ONE {
                return None;
            }
            base.pow(exponent)?
        } else {
            self.root(base, exponent)?
        };
        Some(self.normalized(power)?.into())
    }

    /// A power whose exponent is not whole. It distributes only over what is known not to be negative.
    fn root(&mut self, base: &Poly, exponent: Rational) -> Option<Product> {
        let base = self.tidied(base);
        if let Some(value) = base.as_constant() {
            if value.is_negative() {
                return None;
            }
            if let Some(exact) = value.pow(exponent) {
                return Some(Product::constant(exact));
            }
        }
        if let Some(apart) = base.single().and_then(|term| self.root_of_constants_apart(term, exponent)) {
            return Some(apart);
        }
        if let Some(term) = base.single().filter(|term| term.monomial.len() == 1 || self.is_reading())
            && let Some(coefficient) = term.coefficient.pow(exponent)
            && term.monomial.iter().all(|&(atom, power)| {
                // A lone power has a root only where it is not negative; but a symbolic one may be an even power.
                let is_lone = term.monomial.len() == 1 && !matches!(self.atom(atom), Atom::Power(..));
                is_lone || self.is_nonnegative(atom, power)
            })
        {
            return term.monomial.iter().try_fold(Product::constant(coefficient), |product, &(atom, power)| {
                // `sqrt(x^2)` is `abs(x)`.
                let loses_sign = power.is_even() && !self.is_nonnegative(atom, Rational::ONE);
                let plain = Product::of(Monomial::power(atom, Rational::ONE)).into();
                let atom = if loses_sign { self.intern(Atom::Call(Unary::Abs, plain)) } else { atom };
                product.mul(&Product::of(Monomial::power(atom, power.mul(exponent)?)))
            });
        }
        let content = base.content()?;
        // `sqrt(1 - x^2/4)` is `sqrt(4 - x^2)/2`.
        if let Some(outside) = content.abs().pow(exponent).filter(|&outside| outside != Rational::ONE)
            && self.is_reading()
            && !self.prefers_decimals
        {
            return self
                .root(&base.over(&Product::constant(content.abs()))?, exponent)?
                .mul(&Product::constant(outside));
        }
        let group = self.intern(Atom::Group(base.clone()));
        // A radicand can change neither sign nor scale, so its multiples elsewhere adapt to it.
        self.groups.insert(base.over(&Product::constant(content))?, (group, content));
        Some(Product::of(Monomial::power(group, exponent)))
    }

    /// For reading, `sqrt(2*pi*t)` as `sqrt(2)*sqrt(pi)*sqrt(t)`, whose factors can cancel. They join again in print.
    fn root_of_constants_apart(&mut self, term: &Product, exponent: Rational) -> Option<Product> {
        let (above, below) = (term.coefficient.numerator(), term.coefficient.denominator());
        if !self.is_reading() || self.prefers_decimals || exponent.denominator() != 2 || above < 0 {
            return None;
        }
        let (pi, rest) = term.monomial.partition(|atom, _| self.is_pi(atom));
        let whole = |number| Product::constant(Rational::integer(number));
        let parts = [
            (whole(above), exponent),
            (whole(below), exponent.neg()),
            (Product::of(pi), exponent),
            (Product::of(rest), exponent),
        ];
        let parts: Vec<_> = parts.into_iter().filter(|(part, _)| *part != Product::one()).collect();
        if parts.first().is_none_or(|(part, _)| part == term) {
            return None;
        }
        parts.into_iter().try_fold(Product::one(), |roots, (part, power)| roots.mul(&self.root(&part.into(), power)?))
    }

    /// `base^exponent` for an exponent that is not a number, as one factor for each of the exponent's terms.
    pub(super) fn symbolic_power(&mut self, base: &Poly, exponent: &Poly) -> Option<Poly> {
        let base = self.tidied(base);
        let plain = base.as_atom().filter(|&atom| !matches!(self.atom(atom), Atom::Power(..)));
        let base = plain.unwrap_or_else(|| self.intern(Atom::Group(base)));
        self.exponential(exponent, |algebra, monomial| algebra.intern(Atom::Power(base, monomial)))
    }

    /// The base, if `atom` is a power of it with an exponent that is not a number.
    pub(super) fn symbolic_base(&self, atom: AtomId) -> Option<AtomId> {
        match self.atom(atom) {
            Atom::Power(base, exponent) if !exponent.is_empty() => Some(*base),
            _ => None,
        }
    }

    pub(super) fn has_symbolic_power(&self, term: &Product, base: AtomId) -> bool {
        term.monomial.iter().any(|&(atom, _)| self.symbolic_base(atom) == Some(base))
    }

    pub(super) fn exponential(
        &mut self,
        exponent: &Poly,
        mut atom: impl FnMut(&mut Self, Monomial) -> AtomId,
    ) -> Option<Poly> {
        let mut monomial = Monomial::default();
        for term in self.tidied(exponent).iter() {
            monomial = monomial.mul(&Monomial::power(atom(self, term.monomial.clone()), term.coefficient))?;
        }
        Some(self.normalized(Product::of(monomial))?.into())
    }

    /// A function of one argument, with the argument's sign taken out where the function is odd or even.
    pub(super) fn call(&mut self, function: Unary, argument: &Poly) -> Option<Poly> {
        use Unary::*;
        let argument = self.tidied(argument);
        if let Some((turns, rest)) = self.quarter_turns(&argument).filter(|_| matches!(function, Sin | Cos)) {
            let turns = (turns + i64::from(function == Cos)).rem_euclid(4);
            let turned = self.call(if turns % 2 == 0 { Sin } else { Cos }, &rest)?;
            return Some(if turns < 2 { turned } else { turned.neg() });
        }
        // With mixed signs, as in `sin(x - y)` and `sin(y - x)`, the first to be seen stands for both.
        let is_known = |argument: Poly| self.atom_ids.contains_key(&Atom::Call(function, argument));
        let is_negative = match argument.iter().filter(|term| term.coefficient.is_negative()).count() {
            0 => false,
            negative => negative == argument.len() || !is_known(argument.clone()) && is_known(argument.neg()),
        };
        Some(match function {
            Exp => return self.exp(&argument),
            Sin | Tan | Asin | Atan | Sinh | Tanh | Coth | Asinh | Atanh | Cbrt | Erf | Erfinv | Sign
                if is_negative =>
            {
                self.poly_of(Atom::Call(function, argument.neg())).neg()
            }
            Cos | Cosh | Sech | Sinc | Abs if is_negative => self.poly_of(Atom::Call(function, argument.neg())),
            _ => self.poly_of(Atom::Call(function, argument)),
        })
    }

    /// An angle as a whole multiple of `pi/2`, and the rest, if it has both.
    fn quarter_turns(&self, angle: &Poly) -> Option<(i64, Poly)> {
        let term = angle.iter().find(|term| term.monomial.as_atom().is_some_and(|atom| self.is_pi(atom)))?;
        let turns = term.coefficient.mul(Rational::integer(2)).filter(|turns| turns.is_integer() && angle.len() > 1)?;
        Some((turns.numerator(), angle.add(&term.neg().into())?))
    }

    pub(super) fn is_pi(&self, atom: AtomId) -> bool {
        let pi = Scalar::new(self.dtype, std::f64::consts::PI);
        matches!(self.atom(atom), Atom::Class(class) if self.egraph[*class].data.number == Some(pi))
    }

    /// A polynomial as one term: a sum becomes a multiple of its group.
    pub(super) fn as_factor(&mut self, poly: &Poly) -> Option<Product> {
        if poly.len() > 1 {
            let tidied = self.tidied(poly);
            return self.grouped(&tidied);
        }
        self.grouped(poly)
    }

    /// As [`as_factor`](Self::as_factor), keeping the sum's terms as they are.
    pub(super) fn grouped(&mut self, poly: &Poly) -> Option<Product> {
        match &poly[..] {
            [] => return Some(Product::constant(Rational::ZERO)),
            [term] => return Some(term.clone()),
            _ => {}
        }
        let content = poly.content()?;
        let primitive = poly.over(&Product::constant(content))?;
        let (group, multiple) = match self.groups.get(&primitive) {
            Some(&known) => known,
            None => {
                // The first to be seen keeps its signs and fractions: `(1 - x/2)^3` should not turn into `(x - 2)^3`.
                let has_positive_term = poly.iter().any(|term| !term.coefficient.is_negative());
                let sign = if content.is_negative() && has_positive_term { Rational::ONE.neg() } else { Rational::ONE };
                let multiple = if content.is_integer() { sign } else { content.abs().mul(sign)? };
                let group = self.intern(Atom::Group(primitive.times(&Product::constant(multiple))?));
                *self.groups.entry(primitive).or_insert((group, multiple))
            }
        };
        Some(Product { coefficient: content.div(multiple)?, monomial: Monomial::power(group, Rational::ONE) })
    }

    /// Restores the normal form after exponents have changed. It dissolves needless atoms:
    /// `sqrt(2x)^2` is `2x`, and `abs(x)^2` is `x^2`.
    pub(super) fn normalized(&mut self, term: Product) -> Option<Product> {
        for &(atom, exponent) in term.monomial.iter() {
            // A base joins its symbolic power, and leaves again when that has cancelled.
            let renamed = match *self.atom(atom) {
                Atom::Power(base, _) if !self.has_symbolic_power(&term, base) => Some(base),
                _ if self.has_symbolic_power(&term, atom) => Some(self.intern(Atom::Power(atom, Monomial::default()))),
                _ => None,
            };
            if let Some(renamed) = renamed {
                return self.normalized(term.without(atom).mul(&Product::of(Monomial::power(renamed, exponent)))?);
            }
            if let Some(cancelled) = self.offset_cancelled(&term, atom, exponent) {
                return self.normalized(cancelled);
            }
            let (inner, whole) = match self.atom(atom) {
                Atom::Group(inner) if inner.as_constant().is_some_and(|c| c > Rational::ZERO) => {
                    (inner, exponent.floor())
                }
                Atom::Group(inner) if inner.len() == 1 && exponent.is_integer() => (inner, exponent),
                Atom::Call(Unary::Abs, inner) if exponent.is_even() => (inner, exponent),
                _ => continue,
            };
            if !whole.is_zero() {
                let inner = self.as_factor(&inner.clone())?;
                let rest = term.div(&Product::of(Monomial::power(atom, whole)))?;
                return self.normalized(rest.mul(&inner.pow(whole)?)?);
            }
        }
        Some(term)
    }

    /// `x*(x/l)^(k - 1)` as `l*(x/l)^k`. Without the `x` to cancel, that would divide by it.
    fn offset_cancelled(&self, term: &Product, offset: AtomId, exponent: Rational) -> Option<Product> {
        let Atom::Power(base, symbolic) = self.atom(offset) else { return None };
        let Atom::Group(base) = self.atom(*base) else { return None };
        let base = base.single().filter(|_| symbolic.is_empty() && exponent.is_integer() && exponent.is_negative())?;
        let result = term.without(offset).mul(&base.pow(exponent)?)?;
        let mut above = base.monomial.iter().filter(|(_, power)| !power.is_negative()).peekable();
        (above.peek().is_some() && above.all(|&(atom, _)| !result.monomial.exponent(atom).is_negative()))
            .then_some(result)
    }

    pub(super) fn normalized_sum(&mut self, sum: &Poly) -> Option<Poly> {
        let terms = sum.iter().map(|term| self.normalized(term.clone())).collect::<Option<_>>()?;
        self.sum_of(terms)
    }

    /// For reading, the polynomial multiplied out if that is no longer: `(1 - x)*(1 + x)` should meet `1 - x^2`.
    pub(super) fn tidied(&mut self, poly: &Poly) -> Poly {
        let expanded = if self.is_reading() { self.expanded(poly) } else { None };
        expanded.filter(|expanded| self.length(expanded) <= self.length(poly)).unwrap_or_else(|| poly.clone())
    }

    fn is_nonnegative(&self, atom: AtomId, exponent: Rational) -> bool {
        // The exponent of a symbolic power is only a factor of the real one, which may be odd.
        let by_exponent = |atom: AtomId, power: Rational| {
            (power.is_even() || !power.is_integer()) && !matches!(self.atom(atom), Atom::Power(..))
        };
        // Only a shallow look into sums, which keeps this cheap in deep nests.
        let is_nonnegative_term = |term: &Product| {
            !term.coefficient.is_negative() && term.monomial.iter().all(|&(atom, power)| by_exponent(atom, power))
        };
        by_exponent(atom, exponent)
            || match self.atom(atom) {
                Atom::Class(class) => self.egraph[*class].data.is_nonnegative,
                Atom::Group(poly) => poly.iter().all(is_nonnegative_term),
                Atom::Call(function, _) => {
                    matches!(function, Unary::Abs | Unary::Cosh | Unary::Sigmoid | Unary::Softplus)
                }
                Atom::Exp(_) => true,
                Atom::Power(base, _) => self.is_nonnegative(*base, Rational::ONE),
            }
    }
}
