//! Straight-line code on whole vector registers, in SSA form.

use smallvec::SmallVec;

use super::isa::Width;
use super::opcodes::Opcode;

/// The result of a node, by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Value(pub usize);

/// Where a register's worth of lanes can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Register(u8),
    /// A slot of the leaf's stack frame. Each has room for the widest register that the leaf uses.
    Frame(usize),
    /// A slot of the constants, which lie before the code.
    Constant(usize),
    /// One of the leaf's arguments. It holds a single lane.
    Argument(usize),
    /// At an offset in bytes from the trip's first element of a [`Stream`].
    Elements {
        stream: usize,
        bytes: i32,
    },
    /// The same, for the stream of the last [`Locate`](Node::Locate).
    Located(i32),
}

/// The elements that one pointer reaches as the loop goes on.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    /// The argument that holds the pointer.
    pub argument: usize,
    /// The bytes of an element, and those from one lane's element to the next's.
    pub size: usize,
    pub stride: i32,
}

/// Copies lanes one at a time between a stream that is not contiguous and consecutive slots of the frame. Bytes take 32 bits there.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub stream: usize,
    pub bytes: i32,
    pub slot: usize,
    pub is_store: bool,
}

pub(super) enum Node {
    /// What is in a place, which does not change before the value's last use. It is loaded only when it has to be.
    At(Place, Width),
    Compute(Opcode, Width, SmallVec<[Value; 4]>),
    Store(Place, Width, Value),
    Transfer(Transfer),
    /// Computes the address of a stream whose stride no addressing mode has. It is kept in the scratch register, so no other
    /// stream may be accessed, and no routine called, before the last use of a [`Place::Located`].
    Locate(usize),
}

impl Node {
    pub fn operands(&self) -> &[Value] {
        match self {
            Self::Compute(.., operands) => operands,
            Self::Store(.., value) => std::slice::from_ref(value),
            Self::At(..) | Self::Transfer(_) | Self::Locate(_) => &[],
        }
    }

    pub fn has_effect(&self) -> bool {
        match self {
            Self::At(..) => false,
            Self::Compute(opcode, ..) => opcode.result.is_none(),
            Self::Store(..) | Self::Transfer(_) | Self::Locate(_) => true,
        }
    }
}

pub(super) type Block = Vec<Node>;
