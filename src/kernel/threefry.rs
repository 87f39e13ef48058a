//! The [Threefry hash](crate::interp::threefry) as kernel IR, so that random numbers are made where they are used.

use super::{Inst, Operation, Reg};
use crate::data::DType::{self, F32, F64, I32, I64};
use crate::data::Scalar;
use crate::interp::threefry::{PARITY, ROTATIONS};
use crate::ir::Binary::{self, Add, And, Or, Sub, Xor};

/// Appends the hash of two `i64`s to `insts`, and returns its register.
pub(crate) fn threefry(insts: &mut Vec<Inst>, key: Reg, counter: Reg, dtype: DType) -> Reg {
    let mut code = Code(insts);
    let ([k0, k1], [c0, c1]) = (code.words(key), code.words(counter));
    let both = code.binary(Xor, k0, k1);
    let keys = [k0, k1, code.with(Xor, both, Scalar::I32(PARITY as i32))];
    let (mut x, mut y) = (code.binary(Add, c0, k0), code.binary(Add, c1, k1));
    for (group, rotations) in (1..).zip(ROTATIONS) {
        for bits in rotations {
            x = code.binary(Add, x, y);
            let [left, right] =
                [Operation::ShiftLeft(bits), Operation::ShiftRight(32 - bits)].map(|it| code.apply(I32, it, &[y]));
            let rotated = code.binary(Or, left, right);
            y = code.binary(Xor, rotated, x);
        }
        let counted = code.with(Add, keys[(group + 1) % 3], Scalar::I32(group as i32));
        (x, y) = (code.binary(Add, x, keys[group % 3]), code.binary(Add, y, counted));
    }
    let bits = if dtype == F32 { code.binary(Xor, x, y) } else { code.joined(x, y) };
    match dtype {
        F32 => code.fraction(bits, 9, Scalar::I32(1f32.to_bits() as i32), dtype),
        F64 => code.fraction(bits, 12, Scalar::I64(1f64.to_bits() as i64), dtype),
        _ => bits,
    }
}

struct Code<'k>(&'k mut Vec<Inst>);

impl Code<'_> {
    fn words(&mut self, both: Reg) -> [Reg; 2] {
        [self.apply(I64, Operation::ShiftRight(32), &[both]), both].map(|it| self.apply(I32, Operation::Cast, &[it]))
    }

    fn joined(&mut self, high: Reg, low: Reg) -> Reg {
        let [high, low] = [high, low].map(|it| self.apply(I64, Operation::Cast, &[it]));
        let (high, low) =
            (self.apply(I64, Operation::ShiftLeft(32), &[high]), self.with(And, low, Scalar::I64(u32::MAX.into())));
        self.binary(Or, high, low)
    }

    /// `bits`, but for the lowest so many, as the fraction of a float whose bits are those of `one`.
    fn fraction(&mut self, bits: Reg, dropped: u8, one: Scalar, dtype: DType) -> Reg {
        let kept = self.apply(one.dtype(), Operation::ShiftRight(dropped), &[bits]);
        let word = self.with(Or, kept, one);
        let above_one = self.apply(dtype, Operation::Reinterpret, &[word]);
        self.with(Sub, above_one, Scalar::new(dtype, 1))
    }

    fn with(&mut self, op: Binary, x: Reg, literal: Scalar) -> Reg {
        let literal = self.push(Inst::Literal(literal));
        self.binary(op, x, literal)
    }

    fn binary(&mut self, op: Binary, x: Reg, y: Reg) -> Reg {
        self.apply(self.0[x.index()].dtype().expect("only values are read"), Operation::Binary(op), &[x, y])
    }

    fn apply(&mut self, dtype: DType, operation: Operation, args: &[Reg]) -> Reg {
        self.push(Inst::Apply(dtype, operation, args.into()))
    }

    fn push(&mut self, inst: Inst) -> Reg {
        self.0.push(inst);
        Reg(self.0.len() as u32 - 1)
    }
}
