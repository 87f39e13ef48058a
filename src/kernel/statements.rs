//! The inside of a kernel: statements, loops and instructions.

use smallvec::SmallVec;

use super::{Affine, BufferId, Var};
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Check, Compare, Scope, Unary};

/// A sum of this many `f32` terms still has a relative error below 1e-6. Longer sums accumulate in `f64`.
pub(crate) const NARROW_TERMS: usize = 16;

/// An `if` or a `while`, around statements or around steps.
pub(crate) struct Flow<T> {
    /// Whether the test runs again after the body for true.
    pub is_loop: bool,
    /// Computes the condition.
    pub test: Vec<T>,
    /// Holds the condition, a single `bool`.
    pub flag: BufferId,
    /// What runs if the condition is true, and what runs if it is false.
    pub bodies: [Vec<T>; 2],
}

impl<T> Flow<T> {
    pub fn parts(&self) -> impl Iterator<Item = &T> {
        self.test.iter().chain(self.bodies.iter().flatten())
    }

    pub fn map<U>(self, mut map: impl FnMut(Vec<T>) -> Vec<U>) -> Flow<U> {
        Flow { is_loop: self.is_loop, flag: self.flag, test: map(self.test), bodies: self.bodies.map(map) }
    }
}

/// Fused loop nests, which may be split into tasks that run in parallel.
pub(crate) struct Kernel {
    /// `body` runs once for each value of [`Var::TASK`] below this, in any order and on any thread.
    /// The count depends on the shapes alone, so the order of a sum never depends on the number of threads.
    pub tasks: usize,
    pub body: Vec<Stmt>,
    /// Runs once after all tasks, and combines their partial results.
    pub finish: Vec<Stmt>,
    /// The scopes of the ops that were fused into it.
    pub scopes: Vec<Scope>,
}

pub(crate) enum Stmt {
    Loop(Loop, Vec<Stmt>),
    /// An unrolled-and-jammed loop, followed by its remainder loop.
    Jammed {
        over: Loop,
        /// Does the work of `over.step` iterations, and runs for as long as that many are left.
        unrolled: Vec<Stmt>,
        /// Does the work of one iteration.
        remainder: Vec<Stmt>,
    },
    Flow(Box<Flow<Stmt>>),
    /// Straight-line code in an innermost loop, which is vectorised: each iteration is a lane. Without a loop, it runs once.
    Lanes(Option<Loop>, Vec<Inst>),
    Product(Box<Product>),
}

/// A matrix product that a back end sums in tiles of registers. Each element is a chain of multiply-adds that starts at
/// zero and takes the terms in order, so its bits do not depend on the shape of a tile.
pub(crate) struct Product {
    pub dtype: DType,
    pub rows: Loop,
    pub columns: Loop,
    /// Outermost first.
    pub terms: Vec<Loop>,
    /// The same along the columns.
    pub left: Address,
    /// The same along the rows, and contiguous along the columns.
    pub right: Address,
    /// The same along the terms, and contiguous along the columns.
    pub result: Address,
    /// Whether each sum is added to the result, or else replaces it.
    pub accumulates: bool,
}

impl Product {
    /// Those of the two operands, and that of the result.
    pub fn addresses(&self) -> [&Address; 3] {
        [&self.left, &self.right, &self.result]
    }

    pub fn loops(&self) -> impl Iterator<Item = &Loop> {
        [&self.rows, &self.columns].into_iter().chain(&self.terms)
    }

    /// How many bytes each of the [addresses](Self::addresses) moves with a step of a loop.
    pub fn strides(&self, along: &Loop) -> [i64; 3] {
        self.addresses().map(|address| address.offset.coefficient(along.var) * self.dtype.size() as i64)
    }
}

/// A counted loop: `var` goes from zero, by `step`, while it is below the extent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    pub var: Var,
    pub extent: Extent,
    pub step: usize,
}

/// The loop over `0..len`.
pub(crate) fn counting(var: Var, len: usize) -> Loop {
    Loop { var, extent: Extent::fixed(len), step: 1 }
}

/// The upper bound of a loop: the least of `max` and the `limits`. It is never zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub max: usize,
    /// Functions of the enclosing loops' variables, which shorten a last, partial tile.
    pub limits: Vec<Affine>,
    /// The extent is known to be a multiple of this, which may make a remainder loop needless.
    pub granule: usize,
}

impl Extent {
    pub fn fixed(len: usize) -> Self {
        Self { max: len, limits: Vec::new(), granule: len }
    }

    pub fn is_fixed(&self) -> bool {
        self.limits.is_empty()
    }

    /// The extent of the tile at `start`, when this one is cut into tiles of `len`.
    pub fn piece(&self, start: &Affine, len: usize) -> Self {
        match num_integer::gcd(self.granule, len) {
            _ if len >= self.max => self.clone(),
            granule if granule == len => Self::fixed(len),
            granule => {
                let max = (!self.max.is_multiple_of(len)).then(|| Affine::constant(self.max));
                let limits = self.limits.iter().cloned().chain(max).map(|limit| limit + start.clone() * -1);
                Self { max: len, limits: limits.collect(), granule }
            }
        }
    }

    pub fn times(&self, factor: usize) -> Self {
        let limits = self.limits.iter().map(|limit| limit.clone() * factor as i64).collect();
        Self { max: self.max * factor, limits, granule: self.granule * factor }
    }
}

/// An SSA value: the result of the instruction at this position of the same straight-line code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An element of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub buffer: BufferId,
    pub offset: Affine,
    /// For a gather or a scatter: an index that is known only at run time, and its stride. Their product is added to the
    /// offset.
    pub indirect: Option<(Reg, usize)>,
}

impl Address {
    pub fn new(buffer: BufferId, offset: Affine) -> Self {
        Self { buffer, offset, indirect: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Inst {
    Literal(Scalar),
    /// The value of a function of the loop variables, as an `i64`.
    Index(Affine),
    Load(DType, Address),
    /// An operation and the dtype of its result.
    Apply(DType, Operation, SmallVec<[Reg; 3]>),
    Store(Address, Reg),
    /// `element = op(element, value)`. The element's dtype may be wider, and several iterations may update one element.
    Accumulate(Binary, Address, Reg),
    /// Reduces a value over all iterations of the innermost loop, and stores the result when the loop ends.
    Reduce(Binary, Address, Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    Select,
    /// Converts between numeric dtypes, as Rust's `as` does.
    Cast,
    /// `a*b + c`, rounded once if the machine can.
    MulAdd,
    /// The same bits, as a float or an integer of the same size.
    Reinterpret,
    /// Of an integer, by this many bits.
    ShiftLeft(u8),
    /// Fills with zeros.
    ShiftRight(u8),
    /// `rare(condition, usual, x, y)` is `usual`; but where the condition holds, it is the routine's value at `x`, or at `x`
    /// and `y`. That seldom happens, so the routine is called only then.
    Rare(Routine),
    /// A run-time check. Its result is its first operand, if that meets the need. Otherwise the call ends with the site's
    /// error, which reports the second operand.
    Check(SiteId, Need),
    /// Its operand, under a name for a reader. Only a program for source code has these.
    Label(LabelId),
}

/// A function of floats that takes more than an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Routine {
    Unary(Unary),
    Binary(Binary),
}

impl From<Routine> for Operation {
    fn from(routine: Routine) -> Self {
        match routine {
            Routine::Unary(op) => Self::Unary(op),
            Routine::Binary(op) => Self::Binary(op),
        }
    }
}

/// What a run-time check requires of an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    IndexBelow(usize),
    NonzeroDivisor,
    Passing(Check),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SiteId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LabelId(pub u32);

impl Need {
    pub fn is_met_by(self, value: i64) -> bool {
        match self {
            Self::IndexBelow(len) => usize::try_from(value).is_ok_and(|index| index < len),
            Self::NonzeroDivisor => value != 0,
            Self::Passing(check) => check.holds(value),
        }
    }
}

impl Operation {
    /// The routine that computes this operation on `dtype`, or `None` if machine instructions do.
    pub fn routine(self, dtype: DType) -> Option<Routine> {
        use Unary::*;
        match self {
            Self::Unary(Not | Neg | Abs | Sign | Floor | Ceil | Round | Sqrt) => None,
            Self::Unary(op) => Some(Routine::Unary(op)),
            Self::Binary(op @ (Binary::Pow | Binary::Atan2 | Binary::Polygamma | Binary::Rem)) if dtype.is_float() => {
                Some(Routine::Binary(op))
            }
            _ => None,
        }
    }

    pub fn is_call(self, dtype: DType) -> bool {
        self.routine(dtype).is_some()
    }
}

impl Inst {
    /// The dtype of the result, if there is one.
    pub fn dtype(&self) -> Option<DType> {
        match *self {
            Self::Literal(value) => Some(value.dtype()),
            Self::Index(_) => Some(DType::I64),
            Self::Load(dtype, _) | Self::Apply(dtype, ..) => Some(dtype),
            Self::Store(..) | Self::Accumulate(..) | Self::Reduce(..) => None,
        }
    }

    pub fn is_call(&self) -> bool {
        matches!(*self, Self::Apply(dtype, op, _) if op.is_call(dtype))
    }

    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::Load(_, address)
            | Self::Store(address, _)
            | Self::Accumulate(_, address, _)
            | Self::Reduce(_, address, _) => Some(address),
            _ => None,
        }
    }

    /// Its function of the loop variables: an index, or the offset of an address.
    pub fn affine(&self) -> Option<&Affine> {
        if let Self::Index(index) = self { Some(index) } else { self.address().map(|address| &address.offset) }
    }

    pub fn affine_mut(&mut self) -> Option<&mut Affine> {
        match self {
            Self::Index(index) => Some(index),
            Self::Load(_, address)
            | Self::Store(address, _)
            | Self::Accumulate(_, address, _)
            | Self::Reduce(_, address, _) => Some(&mut address.offset),
            _ => None,
        }
    }

    pub fn operands(&self) -> SmallVec<[Reg; 3]> {
        let mut operands = SmallVec::new();
        self.clone().map_operands(|reg| {
            operands.push(reg);
            reg
        });
        operands
    }

    pub fn map_operands(mut self, mut map: impl FnMut(Reg) -> Reg) -> Self {
        let (values, address) = match &mut self {
            Self::Literal(_) | Self::Index(_) => return self,
            Self::Apply(_, _, args) => (&mut args[..], None),
            Self::Load(_, address) => (&mut [][..], Some(address)),
            Self::Store(address, value) | Self::Accumulate(_, address, value) | Self::Reduce(_, address, value) => {
                (std::slice::from_mut(value), Some(address))
            }
        };
        let index = address.and_then(|address| address.indirect.as_mut()).map(|(index, _)| index);
        values.iter_mut().chain(index).for_each(|reg| *reg = map(*reg));
        self
    }
}

impl Stmt {
    pub fn for_each_buffer(&self, visit: &mut impl FnMut(BufferId)) {
        match self {
            Self::Loop(_, body) => body.iter().for_each(|stmt| stmt.for_each_buffer(visit)),
            Self::Jammed { unrolled, remainder, .. } => {
                unrolled.iter().chain(remainder).for_each(|stmt| stmt.for_each_buffer(visit))
            }
            Self::Flow(flow) => {
                visit(flow.flag);
                flow.parts().for_each(|stmt| stmt.for_each_buffer(visit));
            }
            Self::Lanes(_, insts) => insts.iter().filter_map(Inst::address).for_each(|it| visit(it.buffer)),
            Self::Product(product) => product.addresses().iter().for_each(|it| visit(it.buffer)),
        }
    }
}
