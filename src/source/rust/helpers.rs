//! The functions that Rust code calls, and the definitions of those that its library lacks.

use std::collections::BTreeMap;

use smallvec::smallvec;

use super::{Body, Library};
use crate::data::{DType, Scalar, Type};
use crate::error::{Result, bail};
use crate::ir::{Binary, Unary};
use crate::kernel::{
    Address, Affine, Buffer, BufferId, Inst, Kernel, Operation, Place, Program, Reg, Step, Stmt, elementary,
};
use crate::options::Math;
use crate::source::code::Statement;
use crate::source::{statements, syntax};

/// The path of the function for an operation on `dtype`. If it has to be defined, that goes into `helpers`.
pub(super) fn function(
    operation: Operation,
    dtype: DType,
    library: Library,
    helpers: &mut BTreeMap<String, String>,
) -> Result<String> {
    let own = format!("{operation}_{dtype}");
    let method = match (operation, syntax::math_function(operation, dtype)) {
        (_, Some(function)) if library == Library::Libm => return Ok(format!("libm::{function}")),
        (Operation::Unary(op @ (Unary::Gamma | Unary::Lgamma)), _) => {
            bail!(
                Graph,
                "`{}` cannot be written in Rust with `std` alone; the `no_std` form has it from `libm`",
                op.name()
            )
        }
        (Operation::Unary(Unary::Erf | Unary::Erfc), _) => {
            if !helpers.contains_key(&own) {
                let definition = elementary(&own, operation, dtype, helpers)?;
                helpers.insert(own.clone(), definition);
            }
            return Ok(own);
        }
        _ if let Some(definition) = definition(&own, operation, dtype) => {
            helpers.insert(own.clone(), definition);
            return Ok(own);
        }
        (Operation::Unary(Unary::Log), _) => "ln",
        (Operation::Unary(Unary::Log1p), _) => "ln_1p",
        (Operation::Unary(Unary::Expm1), _) => "exp_m1",
        (Operation::Unary(Unary::Round), _) => "round_ties_even",
        (Operation::Unary(Unary::Sign), _) => "signum",
        (Operation::Binary(Binary::Pow), _) => "powf",
        (Operation::Binary(Binary::Maximum), _) => "max",
        (Operation::Binary(Binary::Minimum), _) => "min",
        _ if dtype.is_integer() => return Ok(format!("{dtype}::wrapping_{operation}")),
        _ => return Ok(format!("{dtype}::{operation}")),
    };
    Ok(format!("{dtype}::{method}"))
}

/// Unlike `f64::max`, a maximum hands on a NaN, and takes 0 to be above -0. Unlike `signum`, a sign keeps a zero.
fn definition(name: &str, operation: Operation, dtype: DType) -> Option<String> {
    let extreme = |beats: char, sign: &str| {
        let is_first = format!("(a {beats} b) | a.is_nan() | ((a == b) & a.is_sign_{sign}())");
        format!("fn {name}(a: {dtype}, b: {dtype}) -> {dtype} {{\n    if {is_first} {{ a }} else {{ b }}\n}}")
    };
    let of_one = |value: &str| format!("fn {name}(a: {dtype}) -> {dtype} {{\n    {value}\n}}");
    Some(match (operation, dtype) {
        (Operation::Binary(Binary::Maximum), DType::F32 | DType::F64) => extreme('>', "positive"),
        (Operation::Binary(Binary::Minimum), DType::F32 | DType::F64) => extreme('<', "negative"),
        (Operation::Unary(Unary::Sign), DType::F32 | DType::F64) => {
            of_one("if a > 0.0 { 1.0 } else if a < 0.0 { -1.0 } else { a }")
        }
        (Operation::Unary(Unary::Sign), DType::U8) => of_one("a.min(1)"),
        _ => return None,
    })
}

/// The compiler's own [`elementary`] definition of a function, written as any other code is.
fn elementary(
    name: &str,
    operation: Operation,
    dtype: DType,
    helpers: &mut BTreeMap<String, String>,
) -> Result<String> {
    let [x, y] = [0, 1].map(|buffer| Address::new(BufferId(buffer), Affine::default()));
    let insts = [Inst::Load(dtype, x), Inst::Apply(dtype, operation, smallvec![Reg(0)]), Inst::Store(y, Reg(1))];
    let body = vec![Stmt::Lanes(None, elementary::inlined(&insts))];
    let buffer = |(name, place): (&str, Place)| Buffer { name: Some(name.to_owned()), ty: Type::new(dtype, []), place };
    let program = Program {
        steps: vec![Step::Kernel(Kernel { tasks: 1, body, finish: Vec::new(), scopes: Vec::new() })],
        buffers: [("x", Place::Input(0)), ("y", Place::Output(0))].map(buffer).into(),
        ..Program::default()
    };
    let code = statements::code(name, Math::Strict, program, &Default::default());
    let Some((Statement::Assign(_, result), lines)) = code.body.split_last() else { unreachable!("the store is last") };

    let mut body = Body::new(&code, Library::Std);
    body.page.open(format_args!("#[allow(clippy::all)]\n#[rustfmt::skip]\nfn {name}(x: {dtype}) -> {dtype}"));
    body.statements(lines)?;
    let result = body.expression(result)?;
    body.page.line(result);
    body.page.close("}");
    helpers.append(&mut body.helpers);
    Ok(body.page.text)
}

/// Whether no integer of its dtype lies beyond it.
pub(super) fn is_end_of_range(value: Scalar) -> bool {
    value.dtype().is_integer() && [Scalar::lowest(value.dtype()), Scalar::highest(value.dtype())].contains(&value)
}
