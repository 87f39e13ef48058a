//! The operations of the kernel IR as AVX2 instructions, on all the lanes of a trip. `None` is one that AVX2 lacks.
//!
//! A `u8` takes 32 bits. A `bool` is a mask of 32 or 64 bits, and keeps the size that its comparison gave it for as long as it can.

use iced_x86::Code::{self, *};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::block::{BYTES, Block, Node, Place, Value};
use super::opcodes::{self, BINARY, BLEND, COMMUTATIVE, Opcode, UNARY, UNARY_IN_REGISTER};
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Compare, Unary};
use crate::jit::routines::libm;
use crate::kernel::Routine;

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
    fn pick<T>(&self, narrow: T, wide: T) -> T {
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
        Vector { literal: Some(value), ..self.constant(value.dtype(), |_| bits) }
    }

    fn number(&mut self, like: &Vector, value: f64) -> Vector {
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

    fn commutative(&mut self, code: Code, a: &Vector, b: &Vector) -> Vector {
        self.each(Opcode::new(code, COMMUTATIVE), &[a, b])
    }

    fn ordered(&mut self, code: Code, a: &Vector, b: &Vector) -> Vector {
        self.each(Opcode::new(code, BINARY), &[a, b])
    }

    pub fn unary(&mut self, op: Unary, x: &Vector) -> Option<Vector> {
        let round = |mode: u8| {
            const NO_EXCEPTION: u8 = 8;
            Opcode::new(x.pick(VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8), UNARY)
                .with(mode | NO_EXCEPTION)
        };
        Some(match (op, x.dtype.is_float()) {
            (Unary::Not, _) => {
                let all = self.literal(Scalar::Bool(true));
                self.commutative(VEX_Vxorps_ymm_ymm_ymmm256, x, &all)
            }
            (Unary::Neg, true) => {
                let sign = self.number(x, -0.0);
                self.commutative(VEX_Vxorps_ymm_ymm_ymmm256, x, &sign)
            }
            (Unary::Neg, false) => {
                let zero = self.number(x, 0.0);
                self.binary(Binary::Sub, &zero, x)?
            }
            (Unary::Abs, true) => {
                let magnitude = self.constant(x.dtype, |_| !Scalar::new(x.dtype, -0.0).bits());
                self.commutative(VEX_Vandps_ymm_ymm_ymmm256, x, &magnitude)
            }
            (Unary::Sign, true) => {
                let [zero, minus_one, one] = [0.0, -1.0, 1.0].map(|value| self.number(x, value));
                let [is_negative, is_positive] = [Compare::Less, Compare::Greater].map(|op| self.compare(op, x, &zero));
                let otherwise = self.select(&is_negative, &minus_one, x);
                self.select(&is_positive, &one, &otherwise)
            }
            (Unary::Round, true) => self.each(round(0), &[x]),
            (Unary::Floor, true) => self.each(round(1), &[x]),
            (Unary::Ceil, true) => self.each(round(2), &[x]),
            (Unary::Sqrt, true) => {
                self.each(Opcode::new(x.pick(VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256), UNARY), &[x])
            }
            _ => return None,
        })
    }

    pub fn binary(&mut self, op: Binary, a: &Vector, b: &Vector) -> Option<Vector> {
        use DType::*;
        Some(match (op, a.dtype) {
            (Binary::And, _) | (Binary::Minimum, Bool) => self.commutative(VEX_Vandps_ymm_ymm_ymmm256, a, b),
            (Binary::Or, _) | (Binary::Maximum, Bool) => self.commutative(VEX_Vorps_ymm_ymm_ymmm256, a, b),
            (Binary::Xor, _) => self.commutative(VEX_Vxorps_ymm_ymm_ymmm256, a, b),
            (Binary::Add, F32 | F64) => {
                self.commutative(a.pick(VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256), a, b)
            }
            (Binary::Sub, F32 | F64) => {
                self.ordered(a.pick(VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256), a, b)
            }
            (Binary::Mul, F32 | F64) => {
                self.commutative(a.pick(VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256), a, b)
            }
            (Binary::Div, F32 | F64) => {
                self.ordered(a.pick(VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256), a, b)
            }
            (Binary::Maximum | Binary::Minimum, F32 | F64) => self.extremum(op, a, b),
            (Binary::Add, I32 | I64) => {
                self.commutative(a.pick(VEX_Vpaddd_ymm_ymm_ymmm256, VEX_Vpaddq_ymm_ymm_ymmm256), a, b)
            }
            (Binary::Sub, I32 | I64) => {
                self.ordered(a.pick(VEX_Vpsubd_ymm_ymm_ymmm256, VEX_Vpsubq_ymm_ymm_ymmm256), a, b)
            }
            (Binary::Mul, I32) => self.commutative(VEX_Vpmulld_ymm_ymm_ymmm256, a, b),
            (Binary::Maximum | Binary::Minimum, _) => {
                let wins = self.compare(if op == Binary::Maximum { Compare::Greater } else { Compare::Less }, a, b);
                self.select(&wins, a, b)
            }
            _ => return None,
        })
    }

    /// `a` if it is the greater, or the lesser, and otherwise `b`: so `b` at a tie or a NaN.
    pub fn first_if_extreme(&mut self, op: Binary, a: &Vector, b: &Vector) -> Vector {
        let code = match op {
            Binary::Maximum => a.pick(VEX_Vmaxps_ymm_ymm_ymmm256, VEX_Vmaxpd_ymm_ymm_ymmm256),
            _ => a.pick(VEX_Vminps_ymm_ymm_ymmm256, VEX_Vminpd_ymm_ymm_ymmm256),
        };
        self.ordered(code, a, b)
    }

    /// The two orders together settle the sign of a zero, and one of them has the NaN.
    fn extremum(&mut self, op: Binary, a: &Vector, b: &Vector) -> Vector {
        if b.literal.is_some_and(|limit| limit.to::<f64>().abs() > 0.0) {
            return self.first_if_extreme(op, b, a);
        }
        let [first, second] = [[a, b], [b, a]].map(|[x, y]| self.first_if_extreme(op, x, y));
        if op == Binary::Minimum {
            return self.commutative(VEX_Vorps_ymm_ymm_ymmm256, &first, &second);
        }
        const UNORDERED: u8 = 3;
        let (greater, is_nan) =
            (self.commutative(VEX_Vandps_ymm_ymm_ymmm256, &first, &second), self.compare_floats(UNORDERED, a, b));
        self.commutative(VEX_Vorps_ymm_ymm_ymmm256, &greater, &is_nan)
    }

    /// `a*b + c`, with the product or the addend negated on request.
    pub fn multiply_add(&mut self, [a, b, c]: [&Vector; 3], negates_product: bool, negates_addend: bool) -> Vector {
        #[rustfmt::skip]
        let forms = match (negates_product, negates_addend, a.size) {
            (false, false, 4) => [VEX_Vfmadd231ps_ymm_ymm_ymmm256, VEX_Vfmadd213ps_ymm_ymm_ymmm256, VEX_Vfmadd132ps_ymm_ymm_ymmm256],
            (false, false, _) => [VEX_Vfmadd231pd_ymm_ymm_ymmm256, VEX_Vfmadd213pd_ymm_ymm_ymmm256, VEX_Vfmadd132pd_ymm_ymm_ymmm256],
            (false, true, 4) => [VEX_Vfmsub231ps_ymm_ymm_ymmm256, VEX_Vfmsub213ps_ymm_ymm_ymmm256, VEX_Vfmsub132ps_ymm_ymm_ymmm256],
            (false, true, _) => [VEX_Vfmsub231pd_ymm_ymm_ymmm256, VEX_Vfmsub213pd_ymm_ymm_ymmm256, VEX_Vfmsub132pd_ymm_ymm_ymmm256],
            (true, false, 4) => [VEX_Vfnmadd231ps_ymm_ymm_ymmm256, VEX_Vfnmadd213ps_ymm_ymm_ymmm256, VEX_Vfnmadd132ps_ymm_ymm_ymmm256],
            (true, false, _) => [VEX_Vfnmadd231pd_ymm_ymm_ymmm256, VEX_Vfnmadd213pd_ymm_ymm_ymmm256, VEX_Vfnmadd132pd_ymm_ymm_ymmm256],
            (true, true, 4) => [VEX_Vfnmsub231ps_ymm_ymm_ymmm256, VEX_Vfnmsub213ps_ymm_ymm_ymmm256, VEX_Vfnmsub132ps_ymm_ymm_ymmm256],
            (true, true, _) => [VEX_Vfnmsub231pd_ymm_ymm_ymmm256, VEX_Vfnmsub213pd_ymm_ymm_ymmm256, VEX_Vfnmsub132pd_ymm_ymm_ymmm256],
        };
        self.each(Opcode::multiply_add(forms), &[a, b, c])
    }

    pub fn shift(&mut self, x: &Vector, bits: u8, is_left: bool) -> Vector {
        let code = match is_left {
            true => x.pick(VEX_Vpslld_ymm_ymm_imm8, VEX_Vpsllq_ymm_ymm_imm8),
            false => x.pick(VEX_Vpsrld_ymm_ymm_imm8, VEX_Vpsrlq_ymm_ymm_imm8),
        };
        self.each(Opcode::new(code, UNARY_IN_REGISTER).with(bits), &[x])
    }

    pub fn compare(&mut self, op: Compare, a: &Vector, b: &Vector) -> Vector {
        if a.dtype.is_float() {
            let predicate = match op {
                Compare::Equal => 0,
                Compare::Less => 1,
                Compare::LessEqual => 2,
                Compare::NotEqual => 4,
                Compare::GreaterEqual => 13,
                Compare::Greater => 14,
            };
            return self.compare_floats(predicate, a, b);
        }
        let greater = a.pick(VEX_Vpcmpgtd_ymm_ymm_ymmm256, VEX_Vpcmpgtq_ymm_ymm_ymmm256);
        let mask = match op {
            Compare::Equal | Compare::NotEqual => {
                self.commutative(a.pick(VEX_Vpcmpeqd_ymm_ymm_ymmm256, VEX_Vpcmpeqq_ymm_ymm_ymmm256), a, b)
            }
            Compare::Greater | Compare::LessEqual => self.ordered(greater, a, b),
            Compare::Less | Compare::GreaterEqual => self.ordered(greater, b, a),
        }
        .typed(DType::Bool);
        let is_negated = matches!(op, Compare::NotEqual | Compare::LessEqual | Compare::GreaterEqual);
        is_negated.then(|| self.unary(Unary::Not, &mask)).flatten().unwrap_or(mask)
    }

    fn compare_floats(&mut self, predicate: u8, a: &Vector, b: &Vector) -> Vector {
        let code = a.pick(VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8);
        self.each(Opcode::new(code, BINARY).with(predicate), &[a, b]).typed(DType::Bool)
    }

    pub fn select(&mut self, condition: &Vector, if_true: &Vector, if_false: &Vector) -> Vector {
        let is_zero = |x: &Vector| x.literal.is_some_and(|value| value.bits() == 0);
        if is_zero(if_false) {
            self.commutative(VEX_Vandps_ymm_ymm_ymmm256, if_true, condition)
        } else if is_zero(if_true) {
            let condition = self.resized(condition, if_false.size);
            self.ordered(VEX_Vandnps_ymm_ymm_ymmm256, &condition, if_false).typed(if_false.dtype)
        } else {
            self.each(Opcode::new(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, BLEND), &[if_false, if_true, condition])
        }
    }

    /// `usual`, but the routine's value where the condition holds.
    pub fn rare(&mut self, routine: Routine, condition: &Vector, usual: &Vector, [x, y]: [&Vector; 2]) -> Vector {
        self.each(Opcode::rare(libm(routine, x.dtype).many, x.dtype), &[usual, condition, x, y])
    }

    pub fn cast(&mut self, x: &Vector, to: DType) -> Option<Vector> {
        use DType::*;
        let cast = match (x.dtype, to) {
            (from, to) if from == to => x.clone(),
            (U8 | I32 | I64, I32 | I64) => self.resized(x, to.size()),
            (U8 | I32, F32) => self.each(Opcode::new(VEX_Vcvtdq2ps_ymm_ymmm256, UNARY), &[x]),
            (U8 | I32, F64) => self.widened(VEX_Vcvtdq2pd_ymm_xmmm128, x),
            (F32, F64) => self.widened(VEX_Vcvtps2pd_ymm_xmmm128, x),
            (F64, F32) => self.narrowed(x, |w, pair| {
                let halves =
                    pair.map(|part| w.compute(Opcode::new(VEX_Vcvtpd2ps_xmm_ymmm256, UNARY).to_half(), &[part]));
                w.compute(Opcode::new(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, BINARY).of_half().with(1), &halves)
            }),
            _ => return None,
        };
        Some(cast.typed(to))
    }

    /// Integers or masks in lanes of another size: sign-extended, or cut to their low halves.
    pub fn resized(&mut self, x: &Vector, size: usize) -> Vector {
        match (x.size, size) {
            _ if x.size == size => x.clone(),
            // A mask that is the same in all lanes has the same bits at either size.
            _ if x.dtype == DType::Bool && x.literal.is_some() => Vector {
                parts: std::iter::repeat_n(x.parts[0], (self.lanes * size).div_ceil(BYTES)).collect(),
                size,
                ..*x
            },
            (4, _) => self.widened(VEX_Vpmovsxdq_ymm_xmmm128, x),
            _ => self.narrowed(x, |w, pair| {
                // The shuffle works within each half of a register, so the middle quarters then change places.
                let mixed = w.compute(Opcode::new(VEX_Vshufps_ymm_ymm_ymmm256_imm8, BINARY).with(0b10_00_10_00), &pair);
                w.compute(Opcode::new(VEX_Vpermpd_ymm_ymmm256_imm8, UNARY).with(0b11_01_10_00), &[mixed])
            }),
        }
    }

    fn widened(&mut self, code: Code, x: &Vector) -> Vector {
        let upper_half = Opcode::new(VEX_Vextractf128_xmmm128_ymm_imm8, UNARY_IN_REGISTER).to_half().with(1);
        let both_halves = |&part: &Value| [part, self.compute(upper_half, &[part])];
        let mut halves: SmallVec<[_; 4]> = x.parts.iter().flat_map(both_halves).collect();
        halves.truncate((self.lanes * 8).div_ceil(BYTES));
        let parts = halves.into_iter().map(|half| self.compute(Opcode::new(code, UNARY).of_half(), &[half])).collect();
        Vector { parts, size: 8, literal: None, ..*x }
    }

    fn narrowed(&mut self, x: &Vector, mut join: impl FnMut(&mut Self, [Value; 2]) -> Value) -> Vector {
        let parts = x.parts.chunks(2).map(|pair| join(self, [pair[0], pair[pair.len() - 1]])).collect();
        Vector { parts, size: 4, literal: None, ..*x }
    }

    /// All lanes combined, in the [order](crate::jit::inner_loop) that every back end keeps: one register with the result in each lane.
    pub fn folded(&mut self, op: Binary, x: &Vector) -> Option<Vector> {
        let mut x = x.clone();
        while let half @ 1.. = x.parts.len() / 2 {
            let [low, high] =
                [&x.parts[..half], &x.parts[half..]].map(|parts| Vector { parts: parts.into(), literal: None, ..x });
            x = self.binary(op, &low, &high)?;
        }
        let swaps = [
            Opcode::new(VEX_Vpermpd_ymm_ymmm256_imm8, UNARY).with(0b01_00_11_10),
            Opcode::new(VEX_Vpermilps_ymm_ymmm256_imm8, UNARY).with(0b01_00_11_10),
            Opcode::new(VEX_Vpermilps_ymm_ymmm256_imm8, UNARY).with(0b10_11_00_01),
        ];
        swaps.into_iter().take(x.pick(3, 2)).try_fold(x, |x, swap| {
            let swapped = self.each(swap, &[&x]);
            self.binary(op, &x, &swapped)
        })
    }

    /// One element in every lane of a register.
    pub fn broadcast(&mut self, place: Place, dtype: DType) -> Value {
        let (code, at) = (
            if lane_size(dtype) == 4 { VEX_Vbroadcastss_ymm_m32 } else { VEX_Vbroadcastsd_ymm_m64 },
            self.push(Node::At(place)),
        );
        self.compute(Opcode::new(code, opcodes::LOAD), &[at])
    }

    pub fn store_lane(&mut self, place: Place, x: &Vector) {
        let (store, at) =
            (Opcode::new(x.pick(VEX_Vmovss_m32_xmm, VEX_Vmovsd_m64_xmm), opcodes::STORE), self.push(Node::At(place)));
        self.compute(store.of_half().without_result(), &[at, x.parts[0]]);
    }
}
