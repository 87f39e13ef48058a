//! Tangents and cotangents, which remember where they are exactly zero.

use smallvec::SmallVec;

use super::slices::{Piece, assemble};
use crate::data::{Array, DType, Scalar, Shape, Type};
use crate::interp;
use crate::ir::{Expr, Op, Origin, Reduction, Unary};

/// The most masks under which the shares of one cotangent are kept apart.
const MAX_MASKS: usize = 8;
/// How many views of a Jacobian's unit vector are looked through, and the most elements that one of them may have.
const MAX_VIEWS: usize = 6;
const MAX_KNOWN: usize = 64;

/// What a tangent's readers have handed back so far, summed for each mask. Shares under one mask meet before it is
/// applied, where algebra can still collect them.
#[derive(Default)]
pub(super) struct Shares<'a> {
    by_mask: SmallVec<[Masked<'a>; 1]>,
    /// Those of slices, which are put together at the end.
    pieces: Vec<Piece<'a>>,
}

impl<'a> Shares<'a> {
    pub fn add(&mut self, share: Masked<'a>) {
        let mask = |cotangent: &Masked<'a>| cotangent.mask.map(|mask| mask.value);
        let alike = self.by_mask.iter().position(|other| mask(other) == mask(&share));
        match alike.or((self.by_mask.len() == MAX_MASKS).then_some(0)) {
            Some(position) => self.by_mask[position] = self.by_mask[position].plus(share),
            None => self.by_mask.push(share),
        }
    }

    pub fn add_piece(&mut self, piece: Piece<'a>) {
        self.pieces.push(piece);
    }

    /// The whole cotangent of a tangent of this shape, unless it is zero.
    pub fn total(&mut self, shape: &Shape) -> Option<Masked<'a>> {
        if let Some(sliced) = assemble(std::mem::take(&mut self.pieces), shape) {
            self.add(sliced);
        }
        // The masked shares go first, so that two branches of one condition can become one `where`.
        let (masked, dense): (SmallVec<[_; 2]>, SmallVec<[_; 2]>) =
            self.by_mask.iter().copied().partition(|share| share.mask.is_some());
        masked.into_iter().chain(dense).reduce(Masked::plus)
    }
}

/// A tangent or a cotangent that is not zero: `value` where `mask` holds, and exactly zero elsewhere.
///
/// The mask is carried beside the value and applied as late as possible, so that the slope of a branch that was not
/// taken never multiplies a zero, even if that slope is infinite or NaN. Both broadcast to the tangent's shape.
#[derive(Clone, Copy)]
pub(crate) struct Masked<'a> {
    pub value: Expr<'a>,
    pub mask: Option<Expr<'a>>,
    pub zeros: Zeros<'a>,
    /// Whether a `where` made the mask, so that the forward values outside it may be NaN. A NaN passes through every other
    /// op that masks, such as `relu`.
    pub is_guard: bool,
}

/// How much of its mask a value already obeys.
#[derive(Clone, Copy)]
pub(crate) enum Zeros<'a> {
    All,
    /// All but this last condition.
    AllBut(Expr<'a>),
    Unknown,
}

impl Zeros<'_> {
    pub fn all_if(is_zeroed: bool) -> Self {
        if is_zeroed { Self::All } else { Self::Unknown }
    }
}

impl<'a> Masked<'a> {
    pub fn dense(value: Expr<'a>) -> Self {
        Self { value, mask: None, zeros: Zeros::All, is_guard: false }
    }

    /// What a derivative starts from. A Jacobian's unit vector is a mask, so that its zeros stay exact beside an infinite slope.
    pub fn seed(value: Expr<'a>) -> Self {
        let is_ours = value.builder.graph()[value.value.node].meta.origin != Origin::User;
        match value.definition() {
            (Op::Cast(_), operand) if is_ours && operand[0].dtype() == DType::Bool => {
                Self::dense(value.number(1.0)).only_where(operand[0])
            }
            (Op::Select, parts) if is_ours && parts[2].fixed_literal().is_some_and(|other| other.is(0.0)) => {
                Self { mask: Some(parts[0]), ..Self::dense(value) }
            }
            _ => Self::dense(value),
        }
    }

    /// The value with the mask applied.
    pub fn zeroed(self) -> Expr<'a> {
        match (self.mask, self.zeros) {
            (None, _) | (_, Zeros::All) => self.value,
            (_, Zeros::AllBut(condition)) | (Some(condition), Zeros::Unknown) => condition.select(self.value, 0.0),
        }
    }

    pub fn is_one(self) -> bool {
        self.mask.is_none() && self.value.fixed_literal().is_some_and(|literal| literal.is(1.0))
    }

    pub fn is_zeroed(self) -> bool {
        matches!(self.zeros, Zeros::All)
    }

    /// The result of a linear map that adds elements up, and in which `reach` finds the sums that have a term in the mask.
    pub fn combined(self, map: impl FnOnce(Expr<'a>) -> Expr<'a>, reach: impl FnOnce(Expr<'a>) -> Expr<'a>) -> Self {
        Self { value: map(self.zeroed()), mask: self.mask.map(reach), zeros: Zeros::All, ..self }
    }

    /// The same for a map that adds with weights of 1, and so can count the terms itself.
    pub fn summed(self, map: impl Fn(Expr<'a>) -> Expr<'a>) -> Self {
        self.combined(&map, |mask| map(mask.cast(DType::I64)).gt(0.0))
    }

    /// What a map with coefficients makes of this: `value` within `reach`. Elsewhere a NaN among them may have met a zero.
    pub fn mapped_to(self, value: Expr<'a>, reach: Option<Expr<'a>>) -> Self {
        Self { value, mask: reach, zeros: Zeros::all_if(!self.is_guard), ..self }
    }

    pub fn full(self, shape: &Shape) -> Expr<'a> {
        self.zeroed().broadcast_to(shape)
    }

    /// Moves the elements of the value and of the mask alike.
    pub fn moved(self, movement: impl Fn(Expr<'a>) -> Expr<'a>) -> Self {
        Self {
            value: movement(self.value),
            mask: self.mask.map(movement),
            zeros: Zeros::all_if(self.is_zeroed()),
            ..self
        }
    }

    pub fn negated(self) -> Self {
        Self { value: -self.value, ..self }
    }

    pub fn scaled(self, scale: impl FnOnce(Expr<'a>) -> Expr<'a>) -> Self {
        Self { value: scale(self.value), zeros: Zeros::Unknown, ..self }
    }

    pub fn only_where(self, condition: Expr<'a>) -> Self {
        let zeros = if self.is_zeroed() { Zeros::AllBut(condition) } else { Zeros::Unknown };
        Self { mask: Some(self.mask.map_or(condition, |mask| mask & condition)), zeros, ..self }
    }

    pub fn guarded_by(self, condition: Expr<'a>) -> Self {
        Self { is_guard: true, ..self.only_where(condition) }
    }

    /// `None` for a part of a unit vector that is all zeros: so the structural zeros of a Jacobian cost nothing.
    pub fn unless_zero(self) -> Option<Self> {
        self.mask
            .and_then(|mask| known(mask, MAX_VIEWS))
            .is_none_or(|values| values.scalars().any(|value| !value.is(0.0)))
            .then_some(self)
    }

    /// Parts of these types side by side, where `None` is zeros.
    pub fn concat(axis: usize, parts: &[(Option<Self>, &Type)]) -> Option<Self> {
        let given = || parts.iter().filter_map(|(part, _)| *part);
        let b = given().next()?.value.builder;
        let join = |of: &dyn Fn(Option<Self>, &Type) -> Expr<'a>| {
            let parts: Vec<_> = parts.iter().map(|&(part, ty)| of(part, ty).broadcast_to(&ty.shape)).collect();
            b.apply(Op::Concat(axis), &parts)
        };
        let mask = |part: Option<Self>, _: &Type| {
            part.and_then(|it| it.mask).unwrap_or_else(|| b.literal(Scalar::Bool(part.is_some())))
        };
        Some(Self {
            value: join(&|part, ty| part.map_or_else(|| b.zeros(ty), |part| part.value)),
            mask: given().any(|part| part.mask.is_some()).then(|| join(&mask)),
            zeros: Zeros::all_if(given().all(Self::is_zeroed)),
            is_guard: given().any(|part| part.is_guard),
        })
    }

    /// What gives a value the mask that it has after a loop, a branch, a custom rule or a convolution with these vectors.
    /// Those count as mixing all elements, so it is masked only where a `where` guards all of them.
    pub fn through_mixing(vectors: &[Option<Self>]) -> impl Fn(Expr<'a>) -> Self + use<'a> {
        let any = |it: Self| Some(it.mask.filter(|_| it.is_guard)?.unbroadcast(Reduction::Max, &Shape::default()));
        let reach = vectors.iter().copied().flatten().map(any).reduce(|a, b| Some(a? | b?)).flatten();
        move |value| reach.map_or(Self::dense(value), |reach| Self::dense(value).guarded_by(reach))
    }

    pub fn plus(self, other: Self) -> Self {
        let is_guard = self.is_guard || other.is_guard;
        match (self.mask, other.mask) {
            (Some(a), Some(b)) if a.value == b.value => {
                let zeros = Zeros::all_if(self.is_zeroed() && other.is_zeroed());
                Self { value: self.value + other.value, mask: Some(a), zeros, is_guard }
            }
            (Some(a), Some(b)) if is_negation(a, b) => Self::dense(b.select(other.value, self.value)),
            (Some(a), Some(b)) if is_negation(b, a) => Self::dense(a.select(self.value, other.value)),
            (Some(a), Some(b)) => {
                Self { value: self.zeroed() + other.zeroed(), mask: Some(a | b), zeros: Zeros::All, is_guard }
            }
            _ => Self::dense(self.zeroed() + other.zeroed()),
        }
    }
}

fn is_negation(negation: Expr<'_>, of: Expr<'_>) -> bool {
    negation.operand_of(Unary::Not).is_some_and(|operand| operand.value == of.value)
}

/// The elements of a small view of a constant that differentiation made. The user's may yet be differentiated by.
fn known(x: Expr<'_>, views: usize) -> Option<Array> {
    let graph = x.builder.graph();
    let node =
        Some(&graph[x.value.node]).filter(|it| it.meta.origin != Origin::User && it.ty().shape.size() <= MAX_KNOWN)?;
    match &node.op {
        Op::Constant(constant) => Some(Array::clone(&constant.0)),
        op if op.is_view() => {
            interp::eval(op, &[&known(x.builder.expr(node.args[0]), views.checked_sub(1)?)?]).ok()?.pop()
        }
        _ => None,
    }
}
