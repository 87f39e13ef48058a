//! The kernel IR: loop nests around straight-line code.

use smallvec::SmallVec;

use super::{Affine, BufferId, Var};
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Compare, Scope, Unary};

/// This many `f32` additions in a row are still right to 1e-6. Longer sums are widened.
pub(crate) const NARROW_TERMS: usize = 16;

/// Runs `test`, which leaves a `bool` in `flag`; then the first body if that is true, and else the second. A loop starts over
/// after the first.
pub(crate) struct Flow<T> {
    pub is_loop: bool,
    pub test: Vec<T>,
    pub flag: BufferId,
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

/// One sweep over memory.
pub(crate) struct Kernel {
    /// `body` runs once for each value of [`Var::TASK`] below this, in any order and on any thread.
    /// It depends on the shapes alone, so the order of a sum never depends on the number of threads.
    pub tasks: usize,
    pub body: Vec<Stmt>,
    /// Runs once after all tasks, and combines their partial results.
    pub finish: Vec<Stmt>,
    /// The scopes of the ops that were fused into it.
    pub scopes: Vec<Scope>,
}

pub(crate) enum Stmt {
    Loop(Loop, Vec<Stmt>),
    /// The first body for as long as a whole step fits, and then the second, one position at a time.
    Jammed(Loop, [Vec<Stmt>; 2]),
    Flow(Box<Flow<Stmt>>),
    /// The innermost loop, which becomes vector code; or, without a loop, one element.
    Lanes(Option<Loop>, Vec<Inst>),
}

/// A variable that counts from zero while it is below the extent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    pub var: Var,
    pub extent: Extent,
    pub step: usize,
}

/// A length that is never zero: the least of `max` and the `limits`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub max: usize,
    pub limits: Vec<Affine>,
    /// It is always a multiple of this.
    pub granule: usize,
}

impl Extent {
    pub fn fixed(len: usize) -> Self {
        Self { max: len, limits: Vec::new(), granule: len }
    }

    pub fn is_fixed(&self) -> bool {
        self.limits.is_empty()
    }

    /// The length of the piece at `start`, when this is cut into pieces of `len`.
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

/// The result of an instruction, by its position.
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
    /// A checked index and its stride, added to the offset.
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
    /// As an `i64`.
    Index(Affine),
    Load(DType, Address),
    /// An operation and the dtype of its result.
    Apply(DType, Operation, SmallVec<[Reg; 3]>),
    Store(Address, Reg),
    /// Combines a value into an element, whose dtype may be wider. Lanes and iterations may share the element.
    Accumulate(Binary, Address, Reg),
    /// Stores the combination of a value over the whole of the innermost loop.
    Reduce(Binary, Address, Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    Select,
    /// Between numbers.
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
    /// Ends the call with an error unless the first operand is what the site needs, and hands it on.
    /// The second is the value to report.
    Check(SiteId, Need),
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    IndexBelow(usize),
    NonzeroDivisor,
    TripsUpTo(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SiteId(pub u32);

impl Operation {
    /// The function that this is, if no instruction gives such a result of `dtype`.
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

    /// The index arithmetic in it.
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
            Self::Jammed(_, bodies) => bodies.iter().flatten().for_each(|stmt| stmt.for_each_buffer(visit)),
            Self::Flow(flow) => {
                visit(flow.flag);
                flow.parts().for_each(|stmt| stmt.for_each_buffer(visit));
            }
            Self::Lanes(_, insts) => insts.iter().filter_map(Inst::address).for_each(|it| visit(it.buffer)),
        }
    }
}
