//! An op as the text of a call, which [`calls`](super::calls) reads back.

use std::fmt;

use super::{control, windows};
use crate::data::{DType, Scalar, Shape};
use crate::error::list;
use crate::ir::{Check, Cut, Op, Padding};

/// A number with all its bits.
pub(super) fn number(value: Scalar) -> String {
    let is_odd_nan = value.to::<f64>().is_nan() && value != Scalar::nan(value.dtype());
    if is_odd_nan { format!("nan_{:#x}", value.bits()) } else { value.to_string() }
}

/// The call of `op`, whose first operand has shape `operand`. A dtype that is `implied` is left out.
pub(super) fn call(op: &Op, operands: &[impl AsRef<str>], operand: &Shape, implied: Option<DType>) -> String {
    let operands = list(operands.iter().map(AsRef::as_ref));
    let operands = if let Op::Concat(_) | Op::Stack(_) = op { format!("[{operands}]") } else { operands };
    let arguments = [operands].into_iter().filter(|text| !text.is_empty()).chain(attributes(op, operand, implied));
    format!("{}({})", op.name(), list(arguments))
}

pub(super) fn attributes(op: &Op, operand: &Shape, implied: Option<DType>) -> Vec<String> {
    let bracketed = |items: &[usize]| format!("[{}]", list(items));
    let axes =
        |axes: &[usize]| if let [axis] = axes { format!("axis={axis}") } else { format!("axis={}", bracketed(axes)) };
    let dtype = |dtype: DType| (Some(dtype) != implied).then(|| format!("dtype={dtype}"));
    let unless = |is_default: bool, text: String| (!is_default).then_some(text);
    let attributes = match op {
        Op::Fill(value, shape) => {
            vec![unless(shape.rank() == 0, bracketed(shape)), Some(number(*value)), dtype(value.dtype())]
        }
        Op::Constant(constant) if constant.0.dims().size() == 0 => {
            vec![
                Some("[]".to_owned()),
                dtype(constant.0.dtype()),
                Some(format!("shape={}", bracketed(constant.0.dims()))),
            ]
        }
        Op::Constant(constant) => {
            let values = fmt::from_fn(|f| constant.0.write_lists(f, false, &|f, value| f.write_str(&number(value))));
            vec![Some(values.to_string()), dtype(constant.0.dtype())]
        }
        Op::Iota(len) => vec![Some(len.to_string())],
        Op::Arange { start, step, len } => {
            vec![Some(format!("{}, step={}, len={len}", number(*start), number(*step))), dtype(start.dtype())]
        }
        Op::Eye(of, len) | Op::OneHot(len, of) => vec![Some(len.to_string()), dtype(*of)],
        Op::Powi(exponent) => vec![Some(exponent.to_string())],
        Op::Derivative(_, order) => vec![Some(order.to_string())],
        Op::Cast(to) | Op::Threefry(to) => vec![Some(to.to_string())],
        Op::Reduce(_, over) | Op::Contract(over) => {
            vec![
                unless(over.axes.len() == operand.rank(), axes(&over.axes)),
                over.keep.then(|| "keepdims=true".to_owned()),
            ]
        }
        Op::Softmax(along) | Op::LogSoftmax(along) => {
            vec![unless(along[..] == [operand.rank().wrapping_sub(1)], axes(along))]
        }
        Op::Cumsum(axis) | Op::Cumprod(axis) => vec![unless(operand.rank() == 1, axes(&[*axis]))],
        Op::Concat(axis) | Op::Stack(axis) | Op::Unstack(axis) | Op::Gather(axis) | Op::ScatterAdd(axis) => {
            vec![unless(*axis == 0, axes(&[*axis]))]
        }
        Op::Reshape(shape) | Op::Broadcast(shape) => vec![Some(bracketed(shape))],
        Op::Transpose(permutation) => vec![unless(permutation.iter().rev().is_sorted(), bracketed(permutation))],
        Op::Pad(padding) => {
            let widths =
                |pad: &Padding| bracketed(&[pad.before, pad.after, pad.between][..2 + usize::from(pad.between > 0)]);
            vec![Some(format!("[{}]", list(padding.iter().map(widths))))]
        }
        Op::Input(_) | Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Clip => Vec::new(),
        Op::Check(Check::TripsUpTo(bound)) => vec![Some(bound.to_string())],
        Op::Check(Check::Converged) => Vec::new(),
        Op::Control(control, _) => control::attributes(*control),
        Op::Conv(convolution) => windows::convolution_attributes(convolution),
        Op::Pool(_, axes) => windows::pool_attributes(axes),
        Op::Slice(_) | Op::Matmul | Op::Linalg(_) | Op::Decompose(_) | Op::ArgSort | Op::Call(_) => Vec::new(),
        Op::Window(..) => unreachable!("only lowering makes it"),
    };
    attributes.into_iter().flatten().collect()
}

/// The cuts of a slice of `operand`, as Python writes them: `[1:, 0]`.
pub(super) fn subscript(cuts: &[Cut], operand: &Shape) -> String {
    let cut = |(&cut, &whole): (&Cut, &usize)| match cut {
        Cut::At(position) => position.to_string(),
        Cut::Range { len: 0, .. } => "0:0".to_owned(),
        Cut::Range { start, len, step } => {
            let last = start as isize + (len as isize - 1) * step;
            let is_inside = |position: isize| (0..whole as isize).contains(&position);
            let shown = |is_needed: bool, value: isize| if is_needed { value.to_string() } else { String::new() };
            let from = shown(is_inside(start as isize - step.signum()), start as isize);
            let to = shown(is_inside(last + step), last + step.signum());
            if step == 1 { format!("{from}:{to}") } else { format!("{from}:{to}:{step}") }
        }
    };
    format!("[{}]", list(cuts.iter().zip(operand.iter()).map(cut)))
}
