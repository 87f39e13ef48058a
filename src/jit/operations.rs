//! Operations as Cranelift instructions, on one scalar or on one 128-bit vector.
//!
//! A `u8` is held in 32 bits. A `bool` is 0 or 1 as a scalar, and a mask of 32 or 64 bits in a lane.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I8X16, I32, I64};
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Type, Value};

use super::loops::{Emitter, Pointer};
use super::routines;
use super::vectors::vector_type;
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Compare, Unary};
use crate::kernel::{Need, Operation, Routine, elementary};

/// When a load happens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// Where it is written.
    Fixed,
    /// Where its value is first needed, which spares a register until then. Nothing in the function may write its memory.
    Free,
}

pub(super) fn scalar_type(dtype: DType) -> Type {
    match dtype {
        DType::F32 => F32,
        DType::F64 => F64,
        DType::I32 | DType::U8 => I32,
        DType::I64 => I64,
        DType::Bool => I8,
    }
}

/// Whether [`Emitter::apply`] can do this to vectors. Casts change the number of vectors, so they are not its job.
pub(super) fn has_vector_form(operation: Operation, dtype: DType) -> bool {
    match operation {
        Operation::Binary(Binary::Div | Binary::Rem) if dtype.is_integer() => false,
        Operation::Check(..) | Operation::Cast => false,
        _ => !operation.is_call(dtype),
    }
}

impl Emitter<'_> {
    /// `operation` on operands of dtype `from` (for a select, that of its branches), giving a `to`.
    pub fn apply(&mut self, operation: Operation, from: DType, to: DType, args: &[Value]) -> Value {
        let result = match operation {
            _ if let Some(routine) = operation.routine(to) => {
                return self.routine(routine, to, [args[0], args[args.len() - 1]]);
            }
            Operation::Rare(routine) => {
                return self.rare(routine, to, args[0], args[1], [args[2], args[args.len() - 1]]);
            }
            Operation::Unary(op) => self.unary(op, to, args[0]),
            Operation::Binary(op) => self.binary(op, to, args[0], args[1]),
            Operation::Cast => self.cast(from, to, args[0]),
            Operation::Compare(op) => return self.compare(op, args[0], args[1]),
            Operation::Select => return self.select(args[0], args[1], args[2]),
            Operation::MulAdd if self.has_fma => self.b.ins().fma(args[0], args[1], args[2]),
            Operation::MulAdd => {
                let product = self.b.ins().fmul(args[0], args[1]);
                self.b.ins().fadd(product, args[2])
            }
            Operation::Reinterpret => {
                let ty = if self.type_of(args[0]).is_vector() { vector_type(to) } else { scalar_type(to) };
                self.reinterpret(ty, args[0])
            }
            Operation::ShiftLeft(bits) => self.b.ins().ishl_imm_u(args[0], i64::from(bits)),
            Operation::ShiftRight(bits) => self.b.ins().ushr_imm_u(args[0], i64::from(bits)),
            Operation::Label(_) => return args[0],
            Operation::Check(site, need) => {
                let holds = match need {
                    Need::IndexBelow(len) => self.b.ins().icmp_imm_s(IntCC::UnsignedLessThan, args[0], len as i64),
                    Need::Passing(check) => {
                        self.b.ins().icmp_imm_s(IntCC::UnsignedLessThanOrEqual, args[0], check.limit() as i64)
                    }
                    Need::NonzeroDivisor => args[0],
                };
                let offender = self.cast(from, DType::I64, args[1]);
                self.require(holds, site, offender);
                return args[0];
            }
        };
        if to != DType::U8 {
            return result;
        }
        let low_byte = self.like(result, 255.0);
        self.b.ins().band(result, low_byte)
    }

    /// A function of one element.
    fn routine(&mut self, routine: Routine, dtype: DType, args: [Value; 2]) -> Value {
        let own = (self.has_elementary() && elementary::is_defined(routine)).then(|| routines::scalar(routine, dtype));
        let own = own.and_then(|own| own.map_err(|error| _ = self.error.get_or_insert(error)).ok());
        self.call(own.unwrap_or_else(|| routines::libm(routine, dtype).one), args)
    }

    /// `usual`, but `libm`'s value where the condition holds.
    fn rare(&mut self, routine: Routine, dtype: DType, condition: Value, usual: Value, args: [Value; 2]) -> Value {
        let (ty, target) = (self.type_of(usual), routines::libm(routine, dtype).one);
        let [detour, next] = [(); 2].map(|()| self.b.create_block());
        let result = self.b.append_block_param(next, ty);
        let any = if ty.is_vector() { self.b.ins().vany_true(condition) } else { condition };
        self.b.ins().brif(any, detour, &[], next, &[usual.into()]);
        self.b.set_cold_block(detour);
        self.b.switch_to_block(detour);
        let value = if ty.is_vector() {
            let of_lane = |lane| {
                let args = args.map(|arg| self.lane(dtype, &[arg], lane));
                self.call(target, args)
            };
            let lanes: Vec<_> = (0..ty.lane_count() as usize).map(of_lane).collect();
            let all = self.pack(dtype, &lanes)[0];
            self.select(condition, all, usual)
        } else {
            self.call(target, args)
        };
        self.b.ins().jump(next, &[value.into()]);
        self.b.switch_to_block(next);
        result
    }

    fn unary(&mut self, op: Unary, dtype: DType, x: Value) -> Value {
        match op {
            Unary::Not if self.type_of(x).is_vector() => self.b.ins().bnot(x),
            Unary::Not => self.b.ins().bxor_imm_u(x, 1),
            Unary::Neg if dtype.is_float() => self.b.ins().fneg(x),
            Unary::Neg => self.b.ins().ineg(x),
            Unary::Abs if dtype.is_float() => self.b.ins().fabs(x),
            Unary::Abs => self.b.ins().iabs(x),
            Unary::Floor => self.b.ins().floor(x),
            Unary::Ceil => self.b.ins().ceil(x),
            Unary::Round => self.b.ins().nearest(x),
            Unary::Sqrt => self.b.ins().sqrt(x),
            Unary::Sign => {
                [(Compare::Less, -1.0), (Compare::Greater, 1.0)].into_iter().fold(x, |otherwise, (test, sign)| {
                    let (zero, sign) = (self.like(x, 0.0), self.like(x, sign));
                    let holds = self.compare(test, x, zero);
                    self.select(holds, sign, otherwise)
                })
            }
            _ => unreachable!("`{}` is a call, or was lowered", op.name()),
        }
    }

    fn binary(&mut self, op: Binary, dtype: DType, a: Value, b: Value) -> Value {
        if dtype.is_integer() && matches!(op, Binary::Div | Binary::Rem) {
            return self.divide(op, a, b);
        }
        if self.is_x86
            && dtype.is_float()
            && self.type_of(a).is_vector()
            && matches!(op, Binary::Maximum | Binary::Minimum)
        {
            return self.extremum(op, a, b);
        }
        let ins = self.b.ins();
        match (op, dtype) {
            (Binary::And, _) | (Binary::Minimum, DType::Bool) => ins.band(a, b),
            (Binary::Or, _) | (Binary::Maximum, DType::Bool) => ins.bor(a, b),
            (Binary::Xor, _) => ins.bxor(a, b),
            (Binary::Add, DType::F32 | DType::F64) => ins.fadd(a, b),
            (Binary::Sub, DType::F32 | DType::F64) => ins.fsub(a, b),
            (Binary::Mul, DType::F32 | DType::F64) => ins.fmul(a, b),
            (Binary::Maximum, DType::F32 | DType::F64) => ins.fmax(a, b),
            (Binary::Minimum, DType::F32 | DType::F64) => ins.fmin(a, b),
            (Binary::Div, _) => ins.fdiv(a, b),
            (Binary::Add, _) => ins.iadd(a, b),
            (Binary::Sub, _) => ins.isub(a, b),
            (Binary::Mul, _) => ins.imul(a, b),
            (Binary::Maximum, _) => ins.smax(a, b),
            (Binary::Minimum, _) => ins.smin(a, b),
            _ => unreachable!("`{}` is a call, or was lowered", op.name()),
        }
    }

    /// x86 picks the second operand at a tie or a NaN, so both orders together settle the sign of a zero. Cranelift's own
    /// sequence is twice as long, since it also chooses a NaN's bits.
    fn extremum(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let [first, second] = [[a, b], [b, a]].map(|[x, y]| {
            let wins = if op == Binary::Minimum {
                self.compare(Compare::Less, x, y)
            } else {
                self.compare(Compare::Less, y, x)
            };
            self.select(wins, x, y)
        });
        if op == Binary::Minimum {
            return self.b.ins().bor(first, second);
        }
        let (greater, is_nan) = (self.b.ins().band(first, second), self.b.ins().fcmp(FloatCC::Unordered, a, b));
        let is_nan = self.reinterpret(ty, is_nan);
        self.b.ins().bor(greater, is_nan)
    }

    /// By a divisor that was checked not to be zero. The instruction traps on `MIN / -1`, so -1 goes another way.
    fn divide(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let (one, minus_one) = (self.like(b, 1.0), self.like(b, -1.0));
        let negates = self.compare(Compare::Equal, b, minus_one);
        let divisor = self.select(negates, one, b);
        if op == Binary::Rem {
            return self.b.ins().srem(a, divisor);
        }
        let (quotient, negated) = (self.b.ins().sdiv(a, divisor), self.b.ins().ineg(a));
        self.select(negates, negated, quotient)
    }

    fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        let (float, integer) = match op {
            Compare::Equal => (FloatCC::Equal, IntCC::Equal),
            Compare::NotEqual => (FloatCC::NotEqual, IntCC::NotEqual),
            Compare::Less => (FloatCC::LessThan, IntCC::SignedLessThan),
            Compare::LessEqual => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            Compare::Greater => (FloatCC::GreaterThan, IntCC::SignedGreaterThan),
            Compare::GreaterEqual => (FloatCC::GreaterThanOrEqual, IntCC::SignedGreaterThanOrEqual),
        };
        if self.type_of(a).lane_type().is_float() {
            self.b.ins().fcmp(float, a, b)
        } else {
            self.b.ins().icmp(integer, a, b)
        }
    }

    fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        let ty = self.type_of(if_true);
        if !ty.is_vector() {
            return self.b.ins().select(condition, if_true, if_false);
        }
        let mask = self.reinterpret(ty, condition);
        self.b.ins().bitselect(mask, if_true, if_false)
    }

    /// A scalar, as Rust's `as` converts it; except that a `u8` is not yet cut to its byte.
    fn cast(&mut self, from: DType, to: DType, x: Value) -> Value {
        let (source, target) = (scalar_type(from), scalar_type(to));
        match (source, target) {
            _ if source == target => x,
            (F32, F64) => self.b.ins().fpromote(target, x),
            (F64, F32) => self.b.ins().fdemote(target, x),
            (F32 | F64, _) if to == DType::U8 => {
                let whole = self.b.ins().fcvt_to_sint_sat(I32, x);
                let (low, high) = (self.like(whole, 0.0), self.like(whole, 255.0));
                let raised = self.b.ins().smax(whole, low);
                self.b.ins().smin(raised, high)
            }
            (F32 | F64, _) => self.b.ins().fcvt_to_sint_sat(target, x),
            (_, F32 | F64) => self.b.ins().fcvt_from_sint(target, x),
            (I64, _) => self.b.ins().ireduce(target, x),
            _ => self.b.ins().sextend(target, x),
        }
    }

    pub fn literal(&mut self, value: Scalar) -> Value {
        match value {
            Scalar::F32(x) => self.b.ins().f32const(x),
            Scalar::F64(x) => self.b.ins().f64const(x),
            Scalar::I32(x) => self.b.ins().iconst(I32, i64::from(x as u32)),
            _ => self.b.ins().iconst(scalar_type(value.dtype()), value.to::<i64>()),
        }
    }

    /// A vector of type `ty` with `value` in every lane.
    pub fn vector_literal(&mut self, ty: Type, value: Scalar) -> Value {
        let bits = if value == Scalar::Bool(true) { u64::MAX } else { value.bits() };
        let lane = &bits.to_le_bytes()[..ty.lane_type().bytes() as usize];
        self.vector(ty, &lane.repeat(ty.lane_count() as usize))
    }

    pub fn vector(&mut self, ty: Type, bytes: &[u8]) -> Value {
        let constant = self.b.func.dfg.constants.insert(bytes.into());
        self.b.ins().vconst(ty, constant)
    }

    /// A number with the type of `other`, scalar or vector.
    pub fn like(&mut self, other: Value, value: f64) -> Value {
        let ty = self.type_of(other);
        let dtypes = [DType::F32, DType::F64, DType::I32].into_iter();
        let value = Scalar::new(
            dtypes.into_iter().find(|&dtype| scalar_type(dtype) == ty.lane_type()).unwrap_or(DType::I64),
            value,
        );
        if ty.is_vector() { self.vector_literal(ty, value) } else { self.literal(value) }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.b.func.dfg.value_type(value)
    }

    pub fn reinterpret(&mut self, ty: Type, vector: Value) -> Value {
        if self.type_of(vector) == ty {
            return vector;
        }
        self.b.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), vector)
    }

    /// A vector of type `ty` whose pieces, of `size` bytes each, are the given pieces of `a` followed by `b`.
    pub fn shuffle(&mut self, ty: Type, [a, b]: [Value; 2], size: u8, pieces: &[u8]) -> Value {
        let bytes: Vec<u8> =
            pieces.iter().flat_map(|piece| piece * size..(piece + 1) * size).cycle().take(16).collect();
        let mask = self.b.func.dfg.immediates.push(bytes.as_slice().into());
        let [a, b] = [a, b].map(|vector| self.reinterpret(I8X16, vector));
        let shuffled = self.b.ins().shuffle(a, b, mask);
        self.reinterpret(ty, shuffled)
    }

    /// Loads a value of type `ty`, which for a vector need not be aligned.
    pub fn load(&mut self, ty: Type, pointer: Pointer, order: Order) -> Value {
        let ((base, offset), flags) = (self.displaced(pointer), MemFlagsData::new().with_notrap());
        let flags = if order == Order::Free { flags.with_readonly().with_can_move() } else { flags };
        self.b.ins().load(ty, flags, base, offset)
    }

    pub fn store(&mut self, value: Value, pointer: Pointer) {
        let (base, offset) = self.displaced(pointer);
        self.b.ins().store(MemFlagsData::new().with_notrap(), value, base, offset);
    }

    pub fn load_element(&mut self, dtype: DType, pointer: Pointer, order: Order) -> Value {
        if dtype != DType::U8 {
            return self.load(scalar_type(dtype), pointer, order);
        }
        let byte = self.load(I8, pointer, order);
        self.b.ins().uextend(I32, byte)
    }

    pub fn store_element(&mut self, dtype: DType, value: Value, pointer: Pointer) {
        let value = if dtype == DType::U8 { self.b.ins().ireduce(I8, value) } else { value };
        self.store(value, pointer);
    }
}
