//! Factorisations on a program's buffers.

use std::mem::MaybeUninit;
use std::slice;

use crate::data::{DType, Element, Type};
use crate::error::Result;
use crate::interp::linalg;
use crate::ir::Linalg;

/// # Safety
///
/// Each operand must point to the initialised elements of its type, and `result` to room of its own for the op's result.
pub(crate) unsafe fn run(op: Linalg, operands: [(*mut u8, &Type); 2], result: *mut u8) -> Result<()> {
    // SAFETY: the caller's promise is handed on, with the operands' own dtype.
    unsafe {
        if operands[0].1.dtype == DType::F32 {
            typed::<f32>(op, operands, result)
        } else {
            typed::<f64>(op, operands, result)
        }
    }
}

unsafe fn typed<T: Element + Into<f64>>(op: Linalg, operands: [(*mut u8, &Type); 2], result: *mut u8) -> Result<()> {
    let shape = &operands[0].1.shape;
    let side = shape[shape.rank() - 1];
    let len = if op.of_no_rows().is_some() { shape.size() / (side * side) } else { operands[1].1.shape.size() };
    // SAFETY: as the caller promises.
    let ([a, b], result) = unsafe {
        let operands = operands.map(|(start, ty)| slice::from_raw_parts(start.cast::<T>(), ty.shape.size()));
        (operands, slice::from_raw_parts_mut(result.cast::<MaybeUninit<T>>(), len))
    };
    let mut cells = result.iter_mut();
    linalg::batch(op, side, a, b, |value| _ = cells.next().map(|cell| cell.write(value)))
}
