//! Placeholders, constants and variables: the nodes that can become a function's inputs.

use super::site::Site;
use crate::compile::Port;
use crate::data::{Scalar, Shape, Type};
use crate::error::{Result, bail, ensure, error};
use crate::ir::{Expr, Op, Value, resolve};
use crate::tensorflow::proto::{RESOURCE, Stored, TensorShapeProto};

pub(super) const OPS: &[&str] =
    &["Const", "Placeholder", "PlaceholderWithDefault", "Variable", "VariableV2", "VarHandleOp"];

/// Up to this producer, a placeholder without axes may have any shape.
const LAST_WITHOUT_SCALAR_SHAPES: i32 = 21;

/// A variable's handle stands for its value here.
pub(super) fn is_variable(op: &str) -> bool {
    op.starts_with("Var") && OPS.contains(&op)
}

pub(super) fn convert(site: &Site<'_>, given: Option<&Port>, producer: i32) -> Result<Value> {
    let op = site.def.op.as_str();
    let declared = site.attr("shape", |attr| attr.shape.clone());
    let is_handle = site.attr("dtype", |attr| attr.r#type) == Some(RESOURCE);
    let (dtype, declared) = match (&site.operands[..], given) {
        (&[default], _) if op == "PlaceholderWithDefault" => return site.check_shape(default).map(|()| default.value),
        (&[initial], _) if is_variable(op) => {
            return site.check_dtype("dtype", initial.dtype()).map(|()| initial.value);
        }
        ([_, ..], _) => return Err(site.wrong_arity()),
        _ if op == "Const" => {
            let tensor =
                site.attr("value", |attr| attr.tensor.as_ref()).ok_or_else(|| error!(Parse, "it has no value"))?;
            let stored = tensor.stored()?;
            site.check_dtype("dtype", stored.ty.dtype)?;
            if given.is_none() {
                return constant(site, stored).map(|constant| constant.value);
            }
            (stored.ty.dtype, Some((&stored.ty.shape).into()))
        }
        (_, None) if is_handle => {
            bail!(
                Argument,
                "this is a variable whose value is not in the file; freeze the model, or give it as an input"
            )
        }
        (_, Some(port)) if is_handle => (port.dtype(), None),
        _ => {
            let may_be_scalar = op != "Placeholder" || producer > LAST_WITHOUT_SCALAR_SHAPES;
            (site.dtype("dtype")?, declared.filter(|shape| may_be_scalar || !shape.dim.is_empty()))
        }
    };
    let declared = declared.unwrap_or(TensorShapeProto { dim: Vec::new(), unknown_rank: true });
    let ty = Type::new(
        dtype,
        bind(&declared, given).map_err(|error| error.about(format_args!("{dtype}{}", declared.describe())))?,
    );
    Ok(site.b.try_add(Op::Input(ty), &[])?.value())
}

fn bind(declared: &TensorShapeProto, given: Option<&Port>) -> Result<Shape> {
    let Some(shape) = given.map(Port::shape) else {
        let known = resolve::shape(&declared.lens()).ok().filter(|_| !declared.unknown_rank);
        return known.ok_or_else(|| error!(Shape, "the shape is open; give a value for this input to fix it"));
    };
    ensure!(declared.admits(&shape), Shape, "the value given has the shape {shape}");
    Ok(shape)
}

/// A repeated element is not written out, so a short file cannot ask for much memory.
fn constant<'a>(site: &Site<'a>, Stored { ty, elements }: Stored) -> Result<Expr<'a>> {
    let (b, given, size) = (site.b, elements.dims().size(), ty.shape.size());
    let last = given.checked_sub(1).map_or(Scalar::new(ty.dtype, 0), |last| elements.get(last));
    Ok(match given {
        _ if given == size && size > 0 => b.apply(Op::constant(elements.reshape(ty.shape)?), &[]),
        0 | 1 => b.apply(Op::user_fill(last, ty.shape)?, &[]),
        _ => {
            let parts = [b.apply(Op::constant(elements), &[]), b.fill(last, &[size - given].into())];
            b.apply(Op::Concat(0), &parts).reshape(&ty.shape)
        }
    })
}
