//! Encodes a leaf, through `iced-x86`. The leaf's bytes are a jump, its constants, its code, and then its calls of routines, which
//! are out of the loop's way.

use std::fmt::Write;

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, *};
use iced_x86::{Decoder, DecoderOptions, Encoder, Formatter, Instruction, IntelFormatter, OpKind};

use super::block::{Place, Stream, Transfer};
use super::isa::{Isa, Width};
use super::mnemonics::{self as m, Mnemonic};
use super::opcodes::{Action, Opcode, Portion};
use super::registers::Step;
use super::select::ROUTINE_SLOTS;
use crate::data::DType;

/// What a leaf's first byte must be aligned to, so that no constant straddles two cache lines.
pub(in crate::jit) const ALIGNMENT: u64 = Width::Zmm as u64;

pub(super) const ARGUMENTS: Register = RDI;
/// The element that the trip starts at.
pub(super) const INDEX: Register = RCX;
/// The index at which the loop stops; or in the tail, the number of its lanes.
pub(super) const LIMIT: Register = RDX;
pub(super) const SCRATCH: Register = RAX;
/// Those of the first streams. Any others are loaded into [`SCRATCH`] at each use.
pub(super) const POINTERS: [Register; 9] = [RSI, R8, R9, R10, RBX, R12, R13, R14, R15];
/// AVX-512 has its masks in vectors too, so this holds one only from one instruction to the next.
pub(super) const MASK: Register = K1;
const CALLER_SAVED: [Register; 7] = [RCX, RDX, RSI, RDI, R8, R9, R10];

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(Register),
    /// `base + INDEX*scale + bytes`, without the index if the scale is 0.
    Memory {
        base: Register,
        scale: u32,
        bytes: i64,
    },
    Immediate(i64),
    /// Not an operand, but says that the instruction writes only the lanes in [`MASK`]; and whether it zeroes the others.
    Masked {
        is_zeroing: bool,
    },
}

type Operands = smallvec::SmallVec<[Operand; 5]>;

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(value: i32) -> Self {
        Self::Immediate(value.into())
    }
}

pub(super) fn at(base: Register, bytes: impl TryInto<i64>) -> Operand {
    Operand::Memory { base, scale: 0, bytes: bytes.try_into().ok().expect("an offset is small") }
}

pub(super) fn vector(number: u8, width: Width) -> Operand {
    let first = match width {
        Width::Xmm => XMM0,
        Width::Ymm => YMM0,
        Width::Zmm => ZMM0,
    };
    Operand::Register(first + u32::from(number))
}

/// A jump whose target is not known yet, identified by the position just after it.
pub(super) struct Jump(usize);

/// A call of a routine that is still to be written.
struct Detour {
    jump: Jump,
    routine: *const (),
    dtype: DType,
    width: Width,
    /// The registers of the result, of the mask and of the arguments.
    registers: [Operand; 4],
}

pub(super) struct Assembler<'s> {
    encoder: Encoder,
    isa: Isa,
    widest: Width,
    position: usize,
    code_start: usize,
    streams: &'s [Stream],
    lanes: usize,
    detours: Vec<Detour>,
    /// Where each forward jump ends, and its target.
    patches: Vec<(usize, usize)>,
}

impl<'s> Assembler<'s> {
    pub fn new(constants: &[[u8; 64]], streams: &'s [Stream], widest: Width, isa: Isa, lanes: usize) -> Self {
        let (slot, code_start) = (widest.bytes(), (1 + constants.len()) * widest.bytes());
        let mut a = Self {
            encoder: Encoder::new(64),
            isa,
            widest,
            position: 0,
            code_start,
            streams,
            lanes,
            detours: Vec::new(),
            patches: Vec::new(),
        };
        a.jump(Jmp_rel32_64, code_start);
        let constants = constants.iter().flat_map(|bytes| &bytes[..slot]);
        (a.position..slot).map(|_| &0).chain(constants).for_each(|&byte| a.encoder.write_u8(byte));
        Self { position: code_start, ..a }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    fn encode(&mut self, instruction: &Instruction) {
        self.position += self.encoder.encode(instruction, self.position as u64).expect("its operands fit its code");
    }

    pub fn emit(&mut self, code: Code, operands: &[Operand]) {
        let mut instruction = Instruction::with(code);
        for (number, &operand) in (0..).zip(operands) {
            match operand {
                Operand::Register(register) => instruction.set_op_register(number, register),
                Operand::Memory { base, scale, bytes } => {
                    instruction.set_op_kind(number, OpKind::Memory);
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(if scale == 0 { Register::None } else { INDEX });
                    instruction.set_memory_index_scale(scale.max(1));
                    instruction.set_memory_displacement64(bytes as u64);
                    // 1 asks for the shortest form that fits.
                    instruction.set_memory_displ_size(if base == RIP { 8 } else { u32::from(bytes != 0) });
                }
                Operand::Immediate(value) => {
                    let kind = match code {
                        Mov_r64_imm64 => OpKind::Immediate64,
                        Add_rm64_imm8 | Cmp_rm64_imm8 => OpKind::Immediate8to64,
                        Add_rm64_imm32 | Sub_rm64_imm32 | Cmp_rm64_imm32 | And_rm64_imm32 | Imul_r64_rm64_imm32 => {
                            OpKind::Immediate32to64
                        }
                        _ => OpKind::Immediate8,
                    };
                    instruction.set_op_kind(number, kind);
                    instruction.set_immediate_i64(number, value);
                }
                Operand::Masked { is_zeroing } => {
                    instruction.set_op_mask(MASK);
                    instruction.set_zeroing_masking(is_zeroing);
                }
            }
        }
        self.encode(&instruction);
    }

    /// Emits a vector instruction in the shortest encoding that has its operands.
    pub fn emit_vector(&mut self, mnemonic: Mnemonic, width: Width, operands: &[Operand]) {
        let needs_evex = |operand: &Operand| match *operand {
            Operand::Register(register) => {
                [XMM16..=XMM31, YMM16..=YMM31, K0..=K7].iter().any(|it| it.contains(&register))
            }
            Operand::Masked { .. } => true,
            Operand::Memory { .. } | Operand::Immediate(_) => false,
        };
        let code = match width {
            Width::Zmm => mnemonic.evex_zmm,
            _ if mnemonic.vex == INVALID || operands.iter().any(needs_evex) => mnemonic.evex_ymm,
            _ => mnemonic.vex,
        };
        self.emit(code, operands);
    }

    pub fn jump(&mut self, code: Code, target: usize) {
        self.encode(&Instruction::with_branch(code, target as u64).expect("it is a jump"));
    }

    /// `code` must have a 32-bit displacement.
    pub fn jump_forward(&mut self, code: Code) -> Jump {
        self.jump(code, 0);
        Jump(self.position)
    }

    /// Makes this the target of a jump.
    pub fn land(&mut self, jump: Jump) {
        self.patches.push((jump.0, self.position));
    }

    pub fn load(&mut self, register: Register, place: Place) {
        let from = self.operand(place, self.widest);
        self.emit(Mov_r64_rm64, &[register.into(), from]);
    }

    pub fn store(&mut self, place: Place, register: Register) {
        let to = self.operand(place, self.widest);
        self.emit(Mov_rm64_r64, &[to, register.into()]);
    }

    fn slot(&self, slot: usize) -> Operand {
        at(RSP, slot * self.widest.bytes())
    }

    pub fn operand(&mut self, place: Place, width: Width) -> Operand {
        match place {
            Place::Register(number) => vector(number, width),
            Place::Frame(slot) => self.slot(slot),
            Place::Constant(slot) => at(RIP, (1 + slot) * self.widest.bytes()),
            Place::Argument(number) => at(ARGUMENTS, 8 * number),
            Place::Located(bytes) => at(SCRATCH, bytes),
            Place::Elements { stream, bytes } => {
                let Stream { argument, size, stride } = self.streams[stream];
                let base = POINTERS.get(stream).copied().unwrap_or_else(|| {
                    self.load(SCRATCH, Place::Argument(argument));
                    SCRATCH
                });
                Operand::Memory { base, scale: if stride == 0 { 0 } else { size as u32 }, bytes: bytes.into() }
            }
        }
    }

    pub fn steps(&mut self, steps: &[Step], is_tail: bool) {
        for step in steps {
            match *step {
                Step::Move { to, from, width } => {
                    let mnemonic = if let Place::Register(_) = to { m::MOVUPS_LOAD } else { m::MOVUPS_STORE };
                    let operands = [to, from].map(|place| self.operand(place, width));
                    self.emit_vector(mnemonic, width, &operands);
                }
                Step::Transfer(transfer) => self.transfer(transfer, is_tail),
                Step::Locate(stream) => self.locate(stream),
                Step::Compute { opcode, width, layout, result, ref operands } => {
                    let of = |portion| if portion == Portion::Whole { width } else { width.half() };
                    let result = result.zip(opcode.result).filter(|_| !opcode.layouts[layout].is_tied);
                    let mut all = Operands::from_iter(result.map(|(number, portion)| vector(number, of(portion))));
                    let (last, others) = operands.split_last().expect("an instruction has an operand");
                    all.extend(others.iter().map(|&place| self.operand(place, width)));
                    all.push(self.operand(*last, of(opcode.last_operand)));
                    all.extend(opcode.immediate.map(|value| Operand::Immediate(value.into())));
                    self.compute(opcode, width, layout, all);
                }
            }
        }
    }

    fn compute(&mut self, opcode: Opcode, width: Width, layout: usize, mut operands: Operands) {
        match (opcode.action, self.isa) {
            (Action::Machine(forms), _) => self.emit_vector(forms[layout / 2], width, &operands),
            (Action::Compare(mnemonic, _), Isa::Avx2) => self.emit_vector(mnemonic, width, &operands),
            (Action::Compare(mnemonic, size), Isa::Avx512) => {
                let result = std::mem::replace(&mut operands[0], MASK.into());
                self.emit_vector(mnemonic, width, &operands);
                self.emit_vector(if size == 4 { m::PMOVM2D } else { m::PMOVM2Q }, width, &[result, MASK.into()]);
            }
            (Action::Select, _) => {
                // The columns of a truth table of three operands.
                let mut columns = [0; 3];
                opcode.layouts[layout].order.iter().zip([0xF0, 0xCC, 0xAA]).for_each(|(&it, bits)| columns[it] = bits);
                let [if_clear, if_set, mask] = columns;
                operands.push(Operand::Immediate(mask & if_set | !mask & if_clear));
                self.emit_vector(m::PTERNLOGD, width, &operands);
            }
            (Action::MaskedMove, Isa::Avx2) => {
                let mnemonic = if opcode.result.is_some() { m::MASKMOVPS_LOAD } else { m::MASKMOVPS_STORE };
                self.emit_vector(mnemonic, width, &operands);
            }
            (Action::MaskedMove, Isa::Avx512) => {
                let is_load = opcode.result.is_some();
                self.emit_vector(m::PMOVD2M, width, &[MASK.into(), operands[1]]);
                let masked = [operands[0], operands[2], Operand::Masked { is_zeroing: is_load }];
                self.emit_vector(if is_load { m::MOVUPS_LOAD } else { m::MOVUPS_STORE }, width, &masked);
            }
            (Action::Rare { routine, dtype }, isa) => {
                if isa == Isa::Avx2 {
                    self.emit_vector(m::TESTPS, width, &[operands[1]; 2]);
                } else {
                    self.emit_vector(m::PMOVD2M, width, &[MASK.into(), operands[1]]);
                    self.emit(VEX_Kortestw_kr_kr, &[MASK.into(); 2]);
                }
                let (jump, registers) = (self.jump_forward(Jne_rel32_64), std::array::from_fn(|it| operands[it]));
                self.detours.push(Detour { jump, routine, dtype, width, registers });
            }
        }
    }

    fn locate(&mut self, stream: usize) {
        let Stream { argument, stride, .. } = self.streams[stream];
        self.emit(Imul_r64_rm64_imm32, &[SCRATCH.into(), INDEX.into(), stride.into()]);
        self.emit(Add_r64_rm64, &[SCRATCH.into(), at(ARGUMENTS, 8 * argument)]);
    }

    /// Each element goes through `r11`.
    fn transfer(&mut self, Transfer { stream, bytes, slot, is_store }: Transfer, is_tail: bool) {
        let Stream { size, stride, .. } = self.streams[stream];
        self.locate(stream);
        let (lane, load_lane, store_lane) = match size {
            8 => (R11, Mov_r64_rm64, Mov_rm64_r64),
            _ => (R11D, Mov_r32_rm32, Mov_rm32_r32),
        };
        let mut exits = Vec::new();
        for number in 0..self.lanes {
            if is_tail && number > 0 {
                self.emit(Cmp_rm64_imm8, &[LIMIT.into(), (number as i32).into()]);
                exits.push(self.jump_forward(Jle_rel32_64));
            }
            let (element, staged) = (
                at(SCRATCH, bytes + number as i32 * stride),
                at(RSP, slot * self.widest.bytes() + number * size.max(4)),
            );
            let (from, to) = if is_store { (staged, element) } else { (element, staged) };
            self.emit(if size == 1 && !is_store { Movzx_r32_rm8 } else { load_lane }, &[lane.into(), from]);
            match size == 1 && is_store {
                true => self.emit(Mov_rm8_r8, &[to, R11L.into()]),
                false => self.emit(store_lane, &[to, lane.into()]),
            }
        }
        exits.into_iter().for_each(|exit| self.land(exit));
    }

    /// Calls the routine on all lanes of a register, and blends the results in.
    fn detour(&mut self, detour: Detour, trampoline: usize) {
        let Detour { jump, routine, dtype, width, registers: [result, mask, x, y] } = detour;
        let (resume, [x_slot, y_slot, out]) = (jump.0, ROUTINE_SLOTS.map(|slot| self.slot(slot)));
        self.land(jump);
        [[x_slot, x], [y_slot, y]].iter().for_each(|operands| self.emit_vector(m::MOVUPS_STORE, width, operands));
        self.emit(Mov_r64_imm64, &[R11.into(), Operand::Immediate((width.bytes() / dtype.size()) as i64)]);
        self.emit(Mov_r64_imm64, &[RAX.into(), Operand::Immediate(routine.expose_provenance() as i64)]);
        self.jump(Call_rel32_64, trampoline);
        if self.isa == Isa::Avx2 {
            self.emit_vector(m::BLENDVPS, width, &[result, result, out, mask]);
        } else {
            self.emit_vector(m::PMOVD2M, width, &[MASK.into(), mask]);
            self.emit_vector(m::MOVUPS_LOAD, width, &[result, out, Operand::Masked { is_zeroing: false }]);
        }
        self.jump(Jmp_rel32_64, resume);
    }

    /// Calls the routine in `rax` on `r11` elements of the frame's slots for that, and keeps every other register as it is.
    fn trampoline(&mut self) {
        let (count, width) = (self.isa.registers(), self.widest);
        let saved = || (0..count).map(|number| [at(RSP, usize::from(number) * width.bytes()), vector(number, width)]);
        // With the return address, the pushes come to a multiple of 16 bytes, as a call needs.
        let (pushed, room) = (8 * (1 + CALLER_SAVED.len()), usize::from(count) * width.bytes());
        CALLER_SAVED.into_iter().for_each(|register| self.emit(Push_r64, &[register.into()]));
        self.emit(Sub_rm64_imm32, &[RSP.into(), (room as i32).into()]);
        saved().for_each(|operands| self.emit_vector(m::MOVUPS_STORE, width, &operands));
        self.emit(VEX_Vzeroupper, &[]);

        for (register, slot) in [RDI, RSI, RDX].into_iter().zip(ROUTINE_SLOTS) {
            self.emit(Lea_r64_m, &[register.into(), at(RSP, room + pushed + slot * width.bytes())]);
        }
        self.emit(Mov_r64_rm64, &[RCX.into(), R11.into()]);
        self.emit(Call_rm64, &[RAX.into()]);

        saved().for_each(|[slot, register]| self.emit_vector(m::MOVUPS_LOAD, width, &[register, slot]));
        self.emit(Add_rm64_imm32, &[RSP.into(), (room as i32).into()]);
        CALLER_SAVED.into_iter().rev().for_each(|register| self.emit(Pop_r64, &[register.into()]));
        self.emit(Retnq, &[]);
    }

    /// The bytes, and on request the code as text, without the calls of routines.
    pub fn finish(mut self, is_listed: bool) -> (Vec<u8>, Option<String>) {
        let code = self.code_start..self.position;
        if !self.detours.is_empty() {
            self.trampoline();
        }
        std::mem::take(&mut self.detours).into_iter().for_each(|detour| self.detour(detour, code.end));
        let mut bytes = self.encoder.take_buffer();
        for (end, target) in self.patches {
            bytes[end - 4..end].copy_from_slice(&((target - end) as i32).to_le_bytes());
        }
        let listing =
            is_listed.then(|| format!("in {}\n{}", self.isa.name(), disassembled(&bytes[code.clone()], code.start)));
        (bytes, listing)
    }
}

fn disassembled(code: &[u8], start: usize) -> String {
    let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_branch_leading_zeros(false);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    for instruction in Decoder::with_ip(64, code, start as u64, DecoderOptions::NONE) {
        let _ = write!(text, "  {:#06X}  ", instruction.ip());
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    text
}
