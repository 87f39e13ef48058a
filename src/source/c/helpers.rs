//! The operations that C has no operator for, or whose operator is undefined for some operands: a line or a few for each.

use super::type_name;
use crate::data::{DType, Scalar};
use crate::ir::{Binary, Unary};
use crate::kernel::Operation;

/// A name, and the definition.
pub(super) type Helper = (String, String);

pub(super) fn least() -> Helper {
    ("least".to_owned(), "static inline size_t least(size_t a, size_t b) { return a < b ? a : b; }".to_owned())
}

/// Where the processor lacks the instruction, `fma` is far slower than the two operations.
pub(super) fn multiply_add(dtype: DType) -> Helper {
    let (suffix, function) = if dtype == DType::F32 { ("F", "fmaf") } else { ("", "fma") };
    let (name, fused) = (format!("MUL_ADD{suffix}"), format!("{function}(a, b, c)"));
    let define = |value: &str| format!("#define {name}(a, b, c) {value}");
    (
        name.clone(),
        format!("#ifdef FP_FAST_FMA{suffix}\n{}\n#else\n{}\n#endif", define(&fused), define("((a) * (b) + (c))")),
    )
}

pub(super) fn comparison(operation: Operation, operator: &str, from: DType, to: DType) -> Helper {
    helper(format!("{operation}_{from}"), to, &[from; 2], format!("return a {operator} b;"))
}

/// An operation from one dtype to another, which for most is the same.
pub(super) fn of(operation: Operation, from: DType, to: DType) -> Helper {
    let name = match operation {
        Operation::Cast => format!("{to}_from_{from}"),
        Operation::Reinterpret => format!("bits_as_{to}"),
        _ => format!("{operation}_{from}"),
    };
    let body = match operation {
        Operation::Reinterpret => {
            format!("union {{ {} from; {} to; }} both = {{a}}; return both.to;", type_name(from), type_name(to))
        }
        Operation::Cast => format!("return {};", saturated(from, to)),
        _ if from.is_float() => format!("return {};", on_floats(operation, from)),
        _ => format!("return ({})({});", type_name(to), on_integers(operation, from)),
    };
    helper(name, to, &[from; 2][..1 + usize::from(matches!(operation, Operation::Binary(_)))], body)
}

fn helper(name: String, result: DType, operands: &[DType], body: String) -> Helper {
    let parameters = operands.iter().zip(["a", "b"]).map(|(&dtype, name)| format!("{} {name}", type_name(dtype)));
    let definition =
        format!("static inline {} {name}({}) {{ {body} }}", type_name(result), crate::error::list(parameters));
    (name, definition)
}

/// A float as the nearest integer towards zero that the dtype has, and NaN as 0.
fn saturated(from: DType, to: DType) -> String {
    let [least, greatest] = [Scalar::lowest(to), Scalar::highest(to)];
    let [low, high] = [least, greatest].map(|bound| super::literal(bound.cast(from)));
    let [least, greatest] = [least, greatest].map(super::literal);
    format!("a != a ? 0 : a <= {low} ? {least} : a >= {high} ? {greatest} : ({})a", type_name(to))
}

/// Unlike `fmax`, a maximum hands on a NaN, and takes 0 to be above -0. Without a branch, it vectorises.
fn on_floats(operation: Operation, dtype: DType) -> String {
    let copysign = if dtype == DType::F32 { "copysignf" } else { "copysign" };
    let extreme = |beats: char| format!("(a {beats} b) | (a != a) | ((a == b) & ({copysign}(1, a) {beats} 0)) ? a : b");
    match operation {
        Operation::Binary(Binary::Maximum) => extreme('>'),
        Operation::Binary(Binary::Minimum) => extreme('<'),
        Operation::Unary(Unary::Sign) => "a > 0 ? 1 : a < 0 ? -1 : a".to_owned(),
        _ => unreachable!("the target has no `{operation}`"),
    }
}

/// Unsigned arithmetic wraps, where signed is undefined.
fn on_integers(operation: Operation, dtype: DType) -> String {
    let (a, b) = if dtype == DType::I64 { ("(uint64_t)a", "(uint64_t)b") } else { ("(uint32_t)a", "(uint32_t)b") };
    match (operation, dtype) {
        (Operation::Binary(Binary::Add), _) => format!("{a} + {b}"),
        (Operation::Binary(Binary::Sub), _) => format!("{a} - {b}"),
        (Operation::Binary(Binary::Mul), _) => format!("{a} * {b}"),
        (Operation::Binary(Binary::Div), DType::U8) => "a / b".to_owned(),
        (Operation::Binary(Binary::Rem), DType::U8) => "a % b".to_owned(),
        (Operation::Binary(Binary::Div), _) => format!("b == -1 ? 0 - {a} : {}(a / b)", a.trim_end_matches('a')),
        (Operation::Binary(Binary::Rem), _) => "b == -1 ? 0 : a % b".to_owned(),
        (Operation::Binary(Binary::Maximum), _) => "a > b ? a : b".to_owned(),
        (Operation::Binary(Binary::Minimum), _) => "a < b ? a : b".to_owned(),
        (Operation::Unary(Unary::Neg), _) => format!("0 - {a}"),
        (Operation::Unary(Unary::Abs), DType::U8) => "a".to_owned(),
        (Operation::Unary(Unary::Abs), _) => format!("a < 0 ? 0 - {a} : {a}"),
        (Operation::Unary(Unary::Sign), DType::U8) => "a > 0".to_owned(),
        (Operation::Unary(Unary::Sign), _) => "(a > 0) - (a < 0)".to_owned(),
        (Operation::ShiftLeft(bits), _) => format!("{a} << {bits}"),
        (Operation::ShiftRight(bits), _) => format!("{a} >> {bits}"),
        _ => unreachable!("integers have no `{operation}`"),
    }
}
