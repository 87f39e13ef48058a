//! The shapes of x86's vector instructions: which operand may be in memory, and which the result overwrites.

use super::mnemonics::Mnemonic;
use crate::data::DType;

/// One way to give an instruction its operands.
pub(super) struct Layout {
    /// The operands in the order in which they are encoded.
    pub order: &'static [usize],
    /// The position in that order of the one that may be in memory.
    pub memory: Option<usize>,
    /// Whether it has to be.
    pub needs_memory: bool,
    /// Whether the result overwrites the first.
    pub is_tied: bool,
}

const fn layout(order: &'static [usize], memory: usize) -> Layout {
    Layout { order, memory: Some(memory), needs_memory: false, is_tied: false }
}

const fn tied(order: &'static [usize]) -> Layout {
    Layout { is_tied: true, ..layout(order, 2) }
}

const fn in_registers(order: &'static [usize]) -> Layout {
    Layout { memory: None, ..layout(order, 0) }
}

const fn in_memory(order: &'static [usize], memory: usize) -> Layout {
    Layout { needs_memory: true, ..layout(order, memory) }
}

pub(super) const UNARY: &[Layout] = &[layout(&[0], 0)];
pub(super) const UNARY_IN_REGISTER: &[Layout] = &[in_registers(&[0])];
pub(super) const BINARY: &[Layout] = &[layout(&[0, 1], 1)];
pub(super) const COMMUTATIVE: &[Layout] = &[layout(&[0, 1], 1), layout(&[1, 0], 1)];
/// Of the value where the mask is clear, the value where it is set, and the mask.
pub(super) const BLEND: &[Layout] = &[layout(&[0, 1, 2], 1)];
pub(super) const LOAD: &[Layout] = &[in_memory(&[0], 0)];
/// Of the mask and the place.
pub(super) const MASKED_LOAD: &[Layout] = &[in_memory(&[0, 1], 1)];
/// Of the place and the value.
pub(super) const STORE: &[Layout] = &[in_memory(&[0, 1], 0)];
/// Of the place, the mask and the value.
pub(super) const MASKED_STORE: &[Layout] = &[in_memory(&[0, 1, 2], 0)];
/// Three operands in any order. Each pair is one of the forms 231, 213 and 132 of `a*b + c`, with its factors either way round.
const TERNARY: &[Layout] =
    &[tied(&[2, 0, 1]), tied(&[2, 1, 0]), tied(&[0, 1, 2]), tied(&[1, 0, 2]), tied(&[0, 2, 1]), tied(&[1, 2, 0])];
/// Of the usual value, the mask and the routine's two arguments.
const RARE: &[Layout] = &[Layout { is_tied: true, ..in_registers(&[0, 1, 2, 3]) }];

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// The instruction for each pair of layouts.
    Machine([Mnemonic; 3]),
    /// Sets all bits of each lane, of this many bytes, in which a comparison holds.
    Compare(Mnemonic, usize),
    /// AVX-512's [`BLEND`].
    Select,
    /// Loads zeros where the mask is clear, or stores nothing there. Those elements need not exist.
    MaskedMove,
    /// Where any lane of the mask is set, calls a [routine](crate::jit::routines) and blends its results in.
    Rare { routine: *const (), dtype: DType },
}

/// How much of the instruction's width an operand has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Portion {
    Whole,
    LowHalf,
}

#[derive(Clone, Copy)]
pub(super) struct Opcode {
    pub action: Action,
    pub layouts: &'static [Layout],
    pub immediate: Option<u8>,
    /// `None` for a store.
    pub result: Option<Portion>,
    pub last_operand: Portion,
}

impl Opcode {
    pub fn new(mnemonic: Mnemonic, layouts: &'static [Layout]) -> Self {
        Self::of(Action::Machine([mnemonic; 3]), layouts)
    }

    pub fn of(action: Action, layouts: &'static [Layout]) -> Self {
        Self { action, layouts, immediate: None, result: Some(Portion::Whole), last_operand: Portion::Whole }
    }

    pub fn multiply_add(forms_231_213_132: [Mnemonic; 3]) -> Self {
        Self::of(Action::Machine(forms_231_213_132), TERNARY)
    }

    pub fn select() -> Self {
        Self::of(Action::Select, TERNARY)
    }

    pub fn rare(routine: *const (), dtype: DType) -> Self {
        Self::of(Action::Rare { routine, dtype }, RARE)
    }

    pub fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }

    pub fn of_half(self) -> Self {
        Self { last_operand: Portion::LowHalf, ..self }
    }

    pub fn to_half(self) -> Self {
        Self { result: Some(Portion::LowHalf), ..self }
    }

    pub fn without_result(self) -> Self {
        Self { result: None, ..self }
    }
}
