//! The elementwise operations of the kernel IR as vector instructions. `None` is one that AVX2 lacks.

use super::isa::Isa;
use super::mnemonics::*;
use super::opcodes::{Action, BINARY, BLEND, COMMUTATIVE, Opcode, UNARY, UNARY_IN_REGISTER};
use super::writer::{Vector, Writer};
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Compare, Unary};
use crate::jit::routines;
use crate::kernel::Routine;

impl Writer {
    fn commutative(&mut self, mnemonic: Mnemonic, a: &Vector, b: &Vector) -> Vector {
        self.each(Opcode::new(mnemonic, COMMUTATIVE), &[a, b])
    }

    fn ordered(&mut self, mnemonic: Mnemonic, a: &Vector, b: &Vector) -> Vector {
        self.each(Opcode::new(mnemonic, BINARY), &[a, b])
    }

    pub fn unary(&mut self, op: Unary, x: &Vector) -> Option<Vector> {
        let round = |mode: u8| {
            const NO_EXCEPTION: u8 = 8;
            Opcode::new(x.pick(ROUNDPS, ROUNDPD), UNARY).with(mode | NO_EXCEPTION)
        };
        Some(match (op, x.dtype.is_float()) {
            (Unary::Not, _) => {
                let all = self.literal(Scalar::Bool(true));
                self.commutative(XORPS, x, &all)
            }
            (Unary::Neg, true) => {
                let sign = self.number(x, -0.0);
                self.commutative(XORPS, x, &sign)
            }
            (Unary::Neg, false) => {
                let zero = self.number(x, 0.0);
                self.binary(Binary::Sub, &zero, x)?
            }
            (Unary::Abs, true) => {
                let magnitude = self.constant(x.dtype, |_| !Scalar::new(x.dtype, -0.0).bits());
                self.commutative(ANDPS, x, &magnitude)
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
            (Unary::Sqrt, true) => self.each(Opcode::new(x.pick(SQRTPS, SQRTPD), UNARY), &[x]),
            _ => return None,
        })
    }

    pub fn binary(&mut self, op: Binary, a: &Vector, b: &Vector) -> Option<Vector> {
        use DType::*;
        Some(match (op, a.dtype) {
            (Binary::And, _) | (Binary::Minimum, Bool) => self.commutative(ANDPS, a, b),
            (Binary::Or, _) | (Binary::Maximum, Bool) => self.commutative(ORPS, a, b),
            (Binary::Xor, _) => self.commutative(XORPS, a, b),
            (Binary::Add, F32 | F64) => self.commutative(a.pick(ADDPS, ADDPD), a, b),
            (Binary::Sub, F32 | F64) => self.ordered(a.pick(SUBPS, SUBPD), a, b),
            (Binary::Mul, F32 | F64) => self.commutative(a.pick(MULPS, MULPD), a, b),
            // A power of two has an exact reciprocal.
            (Binary::Div, F32 | F64)
                if let Some((0.5, -100..=100)) = b.literal.map(|divisor| libm::frexp(divisor.to())) =>
            {
                let reciprocal = self.number(b, 1.0 / b.literal?.to::<f64>());
                self.binary(Binary::Mul, a, &reciprocal)?
            }
            (Binary::Div, F32 | F64) => self.ordered(a.pick(DIVPS, DIVPD), a, b),
            (Binary::Maximum | Binary::Minimum, F32 | F64) => self.extremum(op, a, b),
            (Binary::Add, I32 | I64) => self.commutative(a.pick(PADDD, PADDQ), a, b),
            (Binary::Sub, I32 | I64) => self.ordered(a.pick(PSUBD, PSUBQ), a, b),
            (Binary::Mul, I32) => self.commutative(PMULLD, a, b),
            (Binary::Maximum | Binary::Minimum, _) => {
                let wins = self.compare(if op == Binary::Maximum { Compare::Greater } else { Compare::Less }, a, b);
                self.select(&wins, a, b)
            }
            _ => return None,
        })
    }

    /// `a` if it is the greater, or the lesser, and otherwise `b`: so `b` at a tie or a NaN.
    pub fn first_if_extreme(&mut self, op: Binary, a: &Vector, b: &Vector) -> Vector {
        let mnemonic = match op {
            Binary::Maximum => a.pick(MAXPS, MAXPD),
            _ => a.pick(MINPS, MINPD),
        };
        self.ordered(mnemonic, a, b)
    }

    /// The two orders together settle the sign of a zero, and one of them has the NaN.
    fn extremum(&mut self, op: Binary, a: &Vector, b: &Vector) -> Vector {
        if b.literal.is_some_and(|limit| limit.to::<f64>().abs() > 0.0) {
            return self.first_if_extreme(op, b, a);
        }
        let [first, second] = [[a, b], [b, a]].map(|[x, y]| self.first_if_extreme(op, x, y));
        if op == Binary::Minimum {
            return self.commutative(ORPS, &first, &second);
        }
        const UNORDERED: u8 = 3;
        let (greater, is_nan) = (self.commutative(ANDPS, &first, &second), self.compare_floats(UNORDERED, a, b));
        self.commutative(ORPS, &greater, &is_nan)
    }

    /// `a*b + c`, with the product or the addend negated on request.
    pub fn multiply_add(&mut self, [a, b, c]: [&Vector; 3], negates_product: bool, negates_addend: bool) -> Vector {
        let forms = match (negates_product, negates_addend, a.size) {
            (false, false, 4) => [FMADD231PS, FMADD213PS, FMADD132PS],
            (false, false, _) => [FMADD231PD, FMADD213PD, FMADD132PD],
            (false, true, 4) => [FMSUB231PS, FMSUB213PS, FMSUB132PS],
            (false, true, _) => [FMSUB231PD, FMSUB213PD, FMSUB132PD],
            (true, false, 4) => [FNMADD231PS, FNMADD213PS, FNMADD132PS],
            (true, false, _) => [FNMADD231PD, FNMADD213PD, FNMADD132PD],
            (true, true, 4) => [FNMSUB231PS, FNMSUB213PS, FNMSUB132PS],
            (true, true, _) => [FNMSUB231PD, FNMSUB213PD, FNMSUB132PD],
        };
        self.each(Opcode::multiply_add(forms), &[a, b, c])
    }

    pub fn shift(&mut self, x: &Vector, bits: u8, is_left: bool) -> Vector {
        let mnemonic = match is_left {
            true => x.pick(PSLLD, PSLLQ),
            false => x.pick(PSRLD, PSRLQ),
        };
        self.each(Opcode::new(mnemonic, UNARY_IN_REGISTER).with(bits), &[x])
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
        let [equal, greater] = a.pick([PCMPEQD, PCMPGTD], [PCMPEQQ, PCMPGTQ]).map(|it| Action::Compare(it, a.size));
        let mask = match op {
            Compare::Equal | Compare::NotEqual => self.each(Opcode::of(equal, COMMUTATIVE), &[a, b]),
            Compare::Greater | Compare::LessEqual => self.each(Opcode::of(greater, BINARY), &[a, b]),
            Compare::Less | Compare::GreaterEqual => self.each(Opcode::of(greater, BINARY), &[b, a]),
        }
        .typed(DType::Bool);
        let is_negated = matches!(op, Compare::NotEqual | Compare::LessEqual | Compare::GreaterEqual);
        is_negated.then(|| self.unary(Unary::Not, &mask)).flatten().unwrap_or(mask)
    }

    fn compare_floats(&mut self, predicate: u8, a: &Vector, b: &Vector) -> Vector {
        let action = Action::Compare(a.pick(CMPPS, CMPPD), a.size);
        self.each(Opcode::of(action, BINARY).with(predicate), &[a, b]).typed(DType::Bool)
    }

    pub fn select(&mut self, condition: &Vector, if_true: &Vector, if_false: &Vector) -> Vector {
        let is_zero = |x: &Vector| x.literal.is_some_and(|value| value.bits() == 0);
        if is_zero(if_false) {
            self.commutative(ANDPS, if_true, condition)
        } else if is_zero(if_true) {
            let condition = self.resized(condition, if_false.size);
            self.ordered(ANDNPS, &condition, if_false).typed(if_false.dtype)
        } else {
            let blend = if self.isa == Isa::Avx2 { Opcode::new(BLENDVPS, BLEND) } else { Opcode::select() };
            self.each(blend, &[if_false, if_true, condition])
        }
    }

    /// `usual`, but the routine's value where the condition holds.
    pub fn rare(&mut self, routine: Routine, condition: &Vector, usual: &Vector, [x, y]: [&Vector; 2]) -> Vector {
        self.each(Opcode::rare(routines::libm(routine, x.dtype).many, x.dtype), &[usual, condition, x, y])
    }
}
