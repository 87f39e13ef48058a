//! The elementwise operations of the kernel IR as AVX2 instructions. `None` is one that AVX2 lacks.

use iced_x86::Code::{self, *};

use super::opcodes::{BINARY, BLEND, COMMUTATIVE, Opcode, UNARY, UNARY_IN_REGISTER};
use super::writer::{Vector, Writer};
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Compare, Unary};
use crate::jit::routines;
use crate::kernel::Routine;

impl Writer {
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
            // A power of two has an exact reciprocal.
            (Binary::Div, F32 | F64)
                if let Some((0.5, -100..=100)) = b.literal.map(|divisor| libm::frexp(divisor.to())) =>
            {
                let reciprocal = self.number(b, 1.0 / b.literal?.to::<f64>());
                self.binary(Binary::Mul, a, &reciprocal)?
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
        self.each(Opcode::rare(routines::libm(routine, x.dtype).many, x.dtype), &[usual, condition, x, y])
    }
}
