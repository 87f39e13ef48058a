//! The elementary functions, written once in the kernel IR, for a back end to inline into its loops.
//!
//! It takes straight-line code and gives the same with, say, `r1 = exp(r0)` replaced by some twenty instructions. Each is a
//! correctly rounded IEEE operation, so a result has the same bits in any lane, at any width and from any back end. They rely on
//! fused multiply-add: a machine without it calls `libm` instead.
//!
//! Results are within 4 ulp, and most within 2.5. Subnormals are kept, and zeros, infinities and NaN behave as in C. Equal
//! instructions are merged, so a sine shares its range reduction with the cosine, and `tanh` its exponential with its slope.

mod erf;
mod exp;
mod inverse_trig;
mod lane;
mod log;
mod pow;
#[cfg(test)]
mod tests;
mod trig;

use self::lane::{Code, Lane};
use super::{Inst, Reg, Routine};
use crate::ir::{Binary, Unary};

type Definition = for<'c> fn(Lane<'c>, Lane<'c>) -> Lane<'c>;

/// A function of one argument ignores the second.
fn definition(routine: Routine) -> Option<Definition> {
    Some(match routine {
        Routine::Unary(Unary::Exp) => |x, _| exp::exp(x),
        Routine::Unary(Unary::Expm1) => |x, _| exp::expm1(x),
        Routine::Unary(Unary::Sinh) => |x, _| exp::sinh(x),
        Routine::Unary(Unary::Cosh) => |x, _| exp::cosh(x),
        Routine::Unary(Unary::Tanh) => |x, _| exp::tanh(x),
        Routine::Unary(Unary::Log) => |x, _| log::log(x),
        Routine::Unary(Unary::Log1p) => |x, _| log::log1p(x),
        Routine::Unary(Unary::Sin) => |x, _| trig::sin(x),
        Routine::Unary(Unary::Cos) => |x, _| trig::cos(x),
        Routine::Unary(Unary::Tan) => |x, _| trig::tan(x),
        Routine::Unary(Unary::Asin) => |x, _| inverse_trig::asin(x),
        Routine::Unary(Unary::Acos) => |x, _| inverse_trig::acos(x),
        Routine::Unary(Unary::Atan) => |x, _| inverse_trig::atan(x),
        Routine::Unary(Unary::Erf) => |x, _| erf::erf(x),
        Routine::Unary(Unary::Erfc) => |x, _| erf::erfc(x),
        Routine::Binary(Binary::Atan2) => inverse_trig::atan2,
        Routine::Binary(Binary::Pow) => pow::pow,
        _ => return None,
    })
}

/// Whether [`inlined`] replaces this function. The others are always calls.
pub(crate) fn is_defined(routine: Routine) -> bool {
    definition(routine).is_some()
}

/// The same code, with the definition of each elementary function in its place.
pub(crate) fn inlined(insts: &[Inst]) -> Vec<Inst> {
    let (code, mut renamed) = (Code::default(), Vec::<Reg>::with_capacity(insts.len()));
    for inst in insts {
        let inst = inst.clone().map_operands(|reg| renamed[reg.index()]);
        renamed.push(match &inst {
            Inst::Apply(dtype, operation, args)
                if let Some(define) = operation.routine(*dtype).and_then(definition) =>
            {
                define(code.lane(args[0]), code.lane(args[args.len() - 1])).reg
            }
            _ => code.push(inst),
        });
    }
    code.finish()
}
