//! The linear part of a derivative: a list of linear maps whose coefficients are values of the graph.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::data::{Shape, Type};
use crate::ir::{Builder, Convolution, Expr, Linalg, Meta, NodeId, Op, Over, Reduction, infer};

/// A position on the tape.
pub(super) type Slot = usize;

/// A linear map of tangents.
#[derive(Clone)]
pub(super) enum Linear<'a> {
    Source,
    Add(Slot, Slot),
    Neg(Slot),
    Scale(Slot, Expr<'a>),
    Divide(Slot, Expr<'a>),
    /// The tangent where the condition holds, and exactly zero elsewhere, whatever it is multiplied by later.
    Mask(Slot, Expr<'a>),
    /// The mask of a `where`, behind which the values themselves may be NaN, and not only their slopes.
    Guard(Slot, Expr<'a>),
    /// Each row less its element at which `origin` holds, if it has one. It has at most one.
    Relative {
        source: Slot,
        origin: Expr<'a>,
        rows: Over,
    },
    /// An op that is linear in its only operand: a view, a pad, a cast or a sum.
    Apply(Slot, Op),
    Gather {
        source: Slot,
        axis: usize,
        indices: Expr<'a>,
    },
    /// A scatter into zeros.
    Scatter {
        updates: Slot,
        axis: usize,
        indices: Expr<'a>,
    },
    MatmulLeft(Slot, Expr<'a>),
    MatmulRight(Expr<'a>, Slot),
    /// Along an axis, of parts of these types.
    Concat(usize, Vec<(Option<Slot>, Type)>),
    /// With a matrix, for the tangent as right-hand sides.
    Solve(Linalg, Expr<'a>, Slot),
    /// The Hessian of the determinant at a matrix, times the tangent.
    DetHessian(Expr<'a>, Slot),
    /// The slope of the matrix exponential at a matrix, in the direction of the tangent.
    ExpmSlope(Expr<'a>, Slot),
    /// With the tangent as the operand at this position, and the other operand.
    Conv(Convolution, usize, Slot, Expr<'a>),
    /// The derivative of a node with subgraphs. A `Result` for each of its results comes next on the tape.
    Control {
        node: NodeId,
        operands: Vec<Option<Slot>>,
    },
    Result,
}

#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub map: Linear<'a>,
    pub ty: Type,
    /// The context for the nodes that this entry gives rise to.
    pub context: Meta,
}

/// Broadcasts on the tape are explicit, so that only one rule has to undo them.
pub(super) struct Tape<'a> {
    pub builder: &'a Builder,
    pub entries: RefCell<Vec<Entry<'a>>>,
}

impl<'a> Tape<'a> {
    pub fn new(builder: &'a Builder) -> Self {
        Self { builder, entries: RefCell::default() }
    }

    pub fn zero(&'a self) -> Tangent<'a> {
        Tangent { tape: self, slot: None }
    }

    pub fn source(&'a self, ty: Type) -> Tangent<'a> {
        self.push(Linear::Source, ty)
    }

    /// The tangents of a node's results, given the type of each and whether it depends on the operands' tangents.
    pub fn control<'t>(
        &'a self,
        node: NodeId,
        operands: Vec<Option<Slot>>,
        results: impl Iterator<Item = (&'t Type, bool)>,
    ) -> Vec<Tangent<'a>> {
        self.push(Linear::Control { node, operands }, self.builder.ty(node.value()));
        let result = |(ty, moves): (&Type, bool)| {
            Some(self.push(Linear::Result, ty.clone())).filter(|_| moves && ty.dtype.is_float())
        };
        results.map(result).map(|tangent| tangent.unwrap_or(self.zero())).collect()
    }

    pub fn ty(&self, slot: Slot) -> Type {
        self.entries.borrow()[slot].ty.clone()
    }

    fn push(&'a self, map: Linear<'a>, ty: Type) -> Tangent<'a> {
        let mut entries = self.entries.borrow_mut();
        entries.push(Entry { map, ty, context: self.builder.context() });
        Tangent { tape: self, slot: Some(entries.len() - 1) }
    }
}

/// A tangent on the tape, or zero. Its operators allow only what is linear, so every rule can be transposed.
#[derive(Clone, Copy)]
pub(super) struct Tangent<'a> {
    tape: &'a Tape<'a>,
    pub slot: Option<Slot>,
}

impl<'a> Tangent<'a> {
    pub fn is_zero(self) -> bool {
        self.slot.is_none()
    }

    pub fn zero(self) -> Self {
        self.tape.zero()
    }

    /// Zero wherever `condition` does not hold.
    pub fn only_where(self, condition: Expr<'a>) -> Self {
        self.pointwise(condition, Linear::Mask)
    }

    pub fn guarded_by(self, condition: Expr<'a>) -> Self {
        self.pointwise(condition, Linear::Guard)
    }

    /// Zero at the removable singularities of a rule, where its formula would make a NaN.
    pub fn except_at(self, singularity: Expr<'a>) -> Self {
        self.only_where(!singularity.singular())
    }

    /// Applies an op that is linear in its only operand.
    pub fn apply(self, op: Op) -> Self {
        self.map(|slot, ty| {
            let result = infer(&op, &[ty]).expect("a tangent has the type of its value").remove(0);
            (Linear::Apply(slot, op), result)
        })
    }

    pub fn sum(self, over: &Over) -> Self {
        self.apply(Op::Reduce(Reduction::Sum, over.clone()))
    }

    pub fn broadcast_to(self, shape: &Shape) -> Self {
        if self.slot.is_none_or(|slot| self.tape.ty(slot).shape == *shape) {
            return self;
        }
        self.apply(Op::Broadcast(shape.clone()))
    }

    /// Swaps the last two axes.
    pub fn matrix_transpose(self) -> Self {
        let Some(rank) = self.slot.map(|slot| self.tape.ty(slot).shape.rank()) else { return self };
        self.apply(Op::Transpose((0..rank - 2).chain([rank - 1, rank - 2]).collect()))
    }

    /// The product of this tangent and `right`, both matrices of one batch.
    pub fn times(self, right: Expr<'a>) -> Self {
        self.map(|slot, ty| (Linear::MatmulLeft(slot, right), product_type(ty, &right.ty())))
    }

    /// The product of `left` and this tangent, both matrices of one batch.
    pub fn after(self, left: Expr<'a>) -> Self {
        self.map(|slot, ty| (Linear::MatmulRight(left, slot), product_type(&left.ty(), ty)))
    }

    /// The tangent of `whole`, a concatenation of `parts`.
    pub fn concat(axis: usize, parts: &[(Expr<'a>, Self)], whole: Expr<'a>) -> Self {
        let slots = parts.iter().map(|(part, tangent)| (tangent.slot, part.ty())).collect();
        parts[0].1.tape.push(Linear::Concat(axis, slots), whole.ty())
    }

    /// Records a map whose result has the type of `like`.
    pub fn through(self, like: Expr<'a>, map: impl FnOnce(Slot) -> Linear<'a>) -> Self {
        self.map(|slot, _| (map(slot), like.ty()))
    }

    fn map(self, entry: impl FnOnce(Slot, &Type) -> (Linear<'a>, Type)) -> Self {
        let Some(slot) = self.slot else { return self };
        let (map, ty) = entry(slot, &self.tape.ty(slot));
        self.tape.push(map, ty)
    }

    fn pointwise(self, coefficient: Expr<'a>, map: fn(Slot, Expr<'a>) -> Linear<'a>) -> Self {
        self.stretched_by(&coefficient.shape()).map(|slot, ty| (map(slot, coefficient), ty.clone()))
    }

    fn stretched_by(self, other: &Shape) -> Self {
        let Some(slot) = self.slot else { return self };
        self.broadcast_to(&self.tape.ty(slot).shape.broadcast(other).expect("the forward op broadcast these shapes"))
    }
}

fn product_type(left: &Type, right: &Type) -> Type {
    infer(&Op::Matmul, &[left, right]).expect("a rule multiplies matrices that fit").remove(0)
}

impl Add for Tangent<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (Some(left), Some(right)) = (self.slot, other.slot) else {
            return if self.is_zero() { other } else { self };
        };
        let stretched = other.stretched_by(&self.tape.ty(left).shape).slot.unwrap_or(right);
        self.stretched_by(&self.tape.ty(right).shape).map(|slot, ty| (Linear::Add(slot, stretched), ty.clone()))
    }
}

impl Sub for Tangent<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Neg for Tangent<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(|slot, ty| (Linear::Neg(slot), ty.clone()))
    }
}

impl<'a> Mul<Expr<'a>> for Tangent<'a> {
    type Output = Self;

    fn mul(self, factor: Expr<'a>) -> Self {
        self.pointwise(factor, Linear::Scale)
    }
}

impl<'a> Div<Expr<'a>> for Tangent<'a> {
    type Output = Self;

    fn div(self, divisor: Expr<'a>) -> Self {
        self.pointwise(divisor, Linear::Divide)
    }
}
