//! From e-classes to polynomials.

use egg::Id;

use super::poly::{AtomId, Poly, Product};
use super::rational::Rational;
use super::{Algebra, Atom};
use crate::data::{DType, Scalar, Shape};
use crate::ir::{Binary, Op, Reduction, Unary};
use crate::rewrite::term::{Build, Head, Term};

impl Algebra<'_> {
    /// As [`read`](Self::read), but looks into a class that has a line of its own.
    pub(super) fn read_whole(&mut self, class: Id) -> Poly {
        let opened = self.definitions.lines.contains(&class).then(|| self.read_definition(class)).flatten();
        opened.unwrap_or_else(|| self.read(class))
    }

    /// The class as a polynomial; at worst, as one atom.
    fn read(&mut self, class: Id) -> Poly {
        if let Some(poly) = self.polys.get(&class) {
            return poly.clone();
        }
        // Also the answer while the class is being read, should merged classes lead back to it.
        let opaque = self.poly_of(Atom::Class(class));
        self.polys.insert(class, opaque.clone());
        let is_open = !self.definitions.lines.contains(&class) || self.egraph[class].data.is_constant;
        let poly = is_open.then(|| self.read_definition(class)).flatten().unwrap_or(opaque);
        self.polys.insert(class, poly.clone());
        poly
    }

    fn read_definition(&mut self, class: Id) -> Option<Poly> {
        if let Some(number) = self.egraph[class].data.number.and_then(Rational::from_scalar) {
            return Some(Product::constant(number).into());
        }
        let exposed = self.exposed.get(&class).copied();
        let Term { head, args } = exposed.or(self.definitions.best.get(class))?;
        match (*head, self.egraph.analysis.op(*head)?) {
            (_, Op::Broadcast(_)) => Some(self.read(args[0])),
            (Head::Matmul | Head::Other(_), op) if exposed.is_none() => self.read_linear(&op, args),
            (Head::Unary(_) | Head::Binary(_) | Head::Powi(_), _) => {
                let is_tame =
                    args.iter().all(|&arg| self.egraph[arg].data.number.is_none_or(|number| self.is_tame(number)));
                let operands: Vec<_> = args.iter().map(|&arg| self.read(arg)).collect();
                let poly = self.apply(*head, &operands);
                self.has_overflowed |=
                    poly.is_none() && matches!(head, Head::Binary(Binary::Add | Binary::Sub | Binary::Mul));
                poly.filter(|_| is_tame)
            }
            _ => None,
        }
    }

    /// Whether algebra may move a number about. Infinities and NaN do not cancel; and in compiled code, a few extreme
    /// factors would fold to zero or infinity once they met.
    fn is_tame(&self, number: Scalar) -> bool {
        let (magnitude, limit) = (number.to::<f64>().abs(), if self.dtype == DType::F32 { 1e7 } else { 1e50 });
        // A fraction is safe: its products give up at the range of `i64`.
        let is_moderate = || Rational::from_scalar(number).is_some() || (1.0 / limit..limit).contains(&magnitude);
        magnitude.is_finite() && (self.is_reading() || is_moderate())
    }

    /// An elementwise op on polynomials, if the normal form knows it.
    pub(super) fn apply(&mut self, head: Head, args: &[Poly]) -> Option<Poly> {
        let minus_one = Rational::ONE.neg();
        match head {
            Head::Binary(Binary::Add) => self.sum(&args[0], &args[1]),
            Head::Binary(Binary::Sub) => self.sum(&args[0], &args[1].neg()),
            Head::Binary(Binary::Mul) => self.product(&args[0], &args[1]),
            Head::Binary(Binary::Div) => {
                let reciprocal = self.power(&args[1], minus_one)?;
                self.product(&args[0], &reciprocal)
            }
            Head::Binary(Binary::Pow) => match args[1].as_constant() {
                Some(exponent) => self.power(&args[0], exponent),
                None if self.is_reading() => self.symbolic_power(&args[0], &args[1]),
                None => None,
            },
            Head::Powi(exponent) => self.power(&args[0], Rational::integer(exponent.into())),
            Head::Unary(Unary::Neg) => Some(args[0].neg()),
            Head::Unary(Unary::Sqrt) => self.power(&args[0], Rational::HALF),
            Head::Unary(function @ (Unary::Abs | Unary::Sign)) => self.call(function, &args[0]),
            // Compiled code keeps its other calls: merging `exp(a)*exp(b)` costs accuracy, and gains nothing once
            // the forward pass has computed both.
            Head::Unary(_) if !self.is_reading() => None,
            Head::Unary(Unary::Rsqrt) => self.power(&args[0], Rational::HALF.neg()),
            Head::Unary(Unary::StopGradient) => None,
            Head::Unary(function) => self.call(function, &args[0]),
            _ => None,
        }
    }

    /// An op that is linear in each operand, with the factors that it does not act on moved outside.
    fn read_linear(&mut self, op: &Op, args: &[Id]) -> Option<Poly> {
        let (mut outside, mut inside) = (Product::one(), Vec::new());
        for &arg in args {
            let shape = self.egraph.ty(arg).shape.clone();
            let passes_through: &dyn Fn(&Shape) -> bool = match op {
                _ if shape.size() == 0 => return None,
                Op::Matmul | Op::Reshape(_) | Op::Transpose(_) | Op::Slice(_) => &|factor| factor.rank() == 0,
                Op::Reduce(Reduction::Sum | Reduction::Mean, over) => &|factor| {
                    let missing = shape.rank().saturating_sub(factor.rank());
                    over.axes.iter().all(|&axis| axis < missing || over.keep && factor[axis - missing] == 1)
                },
                _ => return None,
            };
            let poly = self.read(arg);
            let term = self.as_factor(&poly)?;
            let (invariant, varying) = term.monomial.partition(|atom, _| passes_through(&self.shape_of(atom)));
            let factor = Product { coefficient: term.coefficient, monomial: invariant };
            inside.push(if factor == Product::one() {
                arg
            } else {
                let rest = self.write(&Product::of(varying).into());
                self.egraph.ty(rest).shape.broadcasts_to(&shape).then(|| self.egraph.fitted(rest, &shape))?
            });
            outside = outside.mul(&factor)?;
        }
        if inside == args {
            return None;
        }
        let class = self.egraph.op(op, &inside);
        let result = self.poly_of(Atom::Class(self.egraph.find(class)));
        self.product(&outside.into(), &result)
    }

    fn shape_of(&mut self, atom: AtomId) -> Shape {
        let class = self.write_atom(atom);
        self.egraph.ty(class).shape.clone()
    }
}
