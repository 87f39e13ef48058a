//! Appends nodes to a block, for all the lanes of a trip at once.
//!
//! A `u8` takes 32 bits. A `bool` is a mask of 32 or 64 bits, and keeps the size that its comparison gave it for as long as it can.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::block::{BYTES, Block, Node, Place, Value};
use super::opcodes::Opcode;
use crate::data::{DType, Scalar};

/// The lanes of a trip, in as many registers as they take.
#[derive(Clone)]
pub(super) struct Vector {
    pub parts: SmallVec<[Value; 4]>,
    pub dtype: DType,
    /// The bytes of a lane.
    pub size: usize,
    /// Its value in every lane, if that is known.
    pub literal: Option<Scalar>,
}

impl Vector {
    pub fn pick<T>(&self, narrow: T, wide: T) -> T {
        if self.size == 4 { narrow } else { wide }
    }

    pub fn typed(self, dtype: DType) -> Self {
        Self { dtype, literal: None, ..self }
    }
}

pub(super) fn lane_size(dtype: DType) -> usize {
    dtype.size().max(4)
}

/// Writes one block after another, with the constants that all of them share.
pub(super) struct Writer {
    pub lanes: usize,
    pub block: Block,
    pub constants: Vec<[u8; BYTES]>,
    slots_of_constants: FxHashMap<[u8; BYTES], usize>,
}

impl Writer {
    pub fn new(lanes: usize) -> Self {
        Self { lanes, block: Block::new(), constants: Vec::new(), slots_of_constants: FxHashMap::default() }
    }

    pub fn push(&mut self, node: Node) -> Value {
        self.block.push(node);
        Value(self.block.len() - 1)
    }

    pub fn compute(&mut self, opcode: Opcode, operands: &[Value]) -> Value {
        self.push(Node::Compute(opcode, operands.into()))
    }

    /// A vector of the value that `part` gives for each register.
    pub fn vector(&mut self, dtype: DType, mut part: impl FnMut(&mut Self, usize) -> Value) -> Vector {
        let size = lane_size(dtype);
        Vector {
            parts: (0..(self.lanes * size).div_ceil(BYTES)).map(|number| part(self, number)).collect(),
            dtype,
            size,
            literal: None,
        }
    }

    /// A constant whose lanes have these bits.
    pub fn constant(&mut self, dtype: DType, bits: impl Fn(usize) -> u64) -> Vector {
        let size = lane_size(dtype);
        self.vector(dtype, |w, part| {
            let bytes = std::array::from_fn(|byte| bits((part * BYTES + byte) / size).to_le_bytes()[byte % size]);
            let slot = *w.slots_of_constants.entry(bytes).or_insert(w.constants.len());
            w.constants.extend((slot == w.constants.len()).then_some(bytes));
            w.push(Node::At(Place::Constant(slot)))
        })
    }

    pub fn literal(&mut self, value: Scalar) -> Vector {
        let bits = if value == Scalar::Bool(true) { u64::MAX } else { value.bits() };
        let part = self.constant(value.dtype(), |_| bits).parts[0];
        Vector { literal: Some(value), ..self.vector(value.dtype(), |_, _| part) }
    }

    pub fn number(&mut self, like: &Vector, value: f64) -> Vector {
        self.literal(Scalar::new(like.dtype, value))
    }

    /// Applies an instruction register by register. The result has the type of the first operand, to whose size masks are brought.
    pub fn each(&mut self, opcode: Opcode, operands: &[&Vector]) -> Vector {
        let first = operands[0];
        let operands: SmallVec<[_; 4]> = operands.iter().map(|operand| self.resized(operand, first.size)).collect();
        let part =
            |number| self.compute(opcode, &operands.iter().map(|it| it.parts[number]).collect::<SmallVec<[_; 4]>>());
        Vector { parts: (0..first.parts.len()).map(part).collect(), literal: None, ..*first }
    }
}
