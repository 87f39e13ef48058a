//! Appends nodes to a block, for all the lanes of a trip at once.
//!
//! A `u8` takes 32 bits. A `bool` is a mask of 32 or 64 bits, and keeps the size that its comparison gave it for as long as it can.
//! That holds in AVX-512 too, whose mask registers would need an allocator of their own.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::block::{Block, Node, Place, Value};
use super::isa::{Isa, Width};
use super::opcodes::Opcode;
use crate::data::{DType, Scalar};

/// The lanes of a trip, in as many registers as they take.
#[derive(Clone)]
pub(super) struct Vector {
    pub parts: SmallVec<[Value; 4]>,
    pub width: Width,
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

/// The bytes of the widest register. A leaf of narrower ones uses the first half.
pub(super) type Constant = [u8; Width::Zmm as usize];

/// Writes one block after another, with the constants that all of them share.
pub(super) struct Writer {
    pub isa: Isa,
    pub lanes: usize,
    pub block: Block,
    pub constants: Vec<Constant>,
    slots_of_constants: FxHashMap<Constant, usize>,
}

impl Writer {
    pub fn new(isa: Isa, lanes: usize) -> Self {
        Self { isa, lanes, block: Block::new(), constants: Vec::new(), slots_of_constants: FxHashMap::default() }
    }

    pub fn push(&mut self, node: Node) -> Value {
        self.block.push(node);
        Value(self.block.len() - 1)
    }

    pub fn compute(&mut self, opcode: Opcode, width: Width, operands: &[Value]) -> Value {
        self.push(Node::Compute(opcode, width, operands.into()))
    }

    /// The width and the number of the registers that the lanes take, at this many bytes each.
    pub fn registers(&self, size: usize) -> (Width, usize) {
        let width = self.isa.width(self.lanes * size);
        (width, (self.lanes * size).div_ceil(width.bytes()))
    }

    /// A vector of the value that `part` gives for each register, from its width and its number.
    pub fn vector(&mut self, dtype: DType, mut part: impl FnMut(&mut Self, Width, usize) -> Value) -> Vector {
        let size = lane_size(dtype);
        let (width, count) = self.registers(size);
        Vector {
            parts: (0..count).map(|number| part(self, width, number)).collect(),
            width,
            dtype,
            size,
            literal: None,
        }
    }

    /// A vector whose registers are all alike.
    pub fn uniform(&mut self, dtype: DType, part: impl FnOnce(&mut Self, Width) -> Value) -> Vector {
        let value = part(self, self.registers(lane_size(dtype)).0);
        self.vector(dtype, |_, _, _| value)
    }

    /// A constant whose lanes have these bits.
    pub fn constant(&mut self, dtype: DType, bits: impl Fn(usize) -> u64) -> Vector {
        let size = lane_size(dtype);
        self.vector(dtype, |w, width, part| w.pooled(width, size, |lane| bits(part * width.bytes() / size + lane)))
    }

    fn pooled(&mut self, width: Width, size: usize, bits: impl Fn(usize) -> u64) -> Value {
        let bytes = std::array::from_fn(|byte| bits(byte / size).to_le_bytes()[byte % size]);
        let slot = *self.slots_of_constants.entry(bytes).or_insert(self.constants.len());
        self.constants.extend((slot == self.constants.len()).then_some(bytes));
        self.push(Node::At(Place::Constant(slot), width))
    }

    pub fn literal(&mut self, value: Scalar) -> Vector {
        let (dtype, bits) = (value.dtype(), if value == Scalar::Bool(true) { u64::MAX } else { value.bits() });
        Vector { literal: Some(value), ..self.uniform(dtype, |w, width| w.pooled(width, lane_size(dtype), |_| bits)) }
    }

    pub fn number(&mut self, like: &Vector, value: f64) -> Vector {
        self.literal(Scalar::new(like.dtype, value))
    }

    /// Applies an instruction register by register. The result has the type of the first operand, to whose size masks are brought.
    pub fn each(&mut self, opcode: Opcode, operands: &[&Vector]) -> Vector {
        let first = operands[0];
        let operands: SmallVec<[_; 4]> = operands.iter().map(|operand| self.resized(operand, first.size)).collect();
        let part = |number| {
            self.compute(opcode, first.width, &operands.iter().map(|it| it.parts[number]).collect::<SmallVec<[_; 4]>>())
        };
        Vector { parts: (0..first.parts.len()).map(part).collect(), literal: None, ..*first }
    }
}
