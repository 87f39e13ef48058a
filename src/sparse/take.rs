//! Taking elements at positions that are known at compile time.

use crate::data::Array;
use crate::ir::{Cut, Expr, Op};

/// The elements at `positions` along the last axis: a slice if they are evenly spaced, and else one gather.
pub(super) fn take<'b>(x: Expr<'b>, positions: &[u32]) -> Expr<'b> {
    let (b, axis) = (x.builder, x.rank() - 1);
    let shape = x.shape().splice(axis, &[positions.len()]);
    let Some(&first) = positions.first() else { return b.zeros(&x.ty().with_shape(shape)) };
    if let Some((table, earlier)) = gathered(x) {
        let earlier = earlier.as_slice::<i32>().expect("it was checked");
        return take(table, &positions.iter().map(|&it| earlier[it as usize] as u32).collect::<Vec<_>>());
    }
    let step = positions.get(1).map_or(1, |&second| second as isize - first as isize);
    match positions.windows(2).all(|pair| pair[1] as isize - pair[0] as isize == step) {
        true if step == 1 && shape == x.shape() => x,
        true if step == 0 => x.slice_axis(axis, Cut::span(first as usize, 1)).broadcast_to(&shape),
        true => x.slice_axis(axis, Cut::strided(first as usize, positions.len(), step)),
        false => {
            let indices = Array::from(positions.iter().map(|&it| it as i32).collect::<Vec<_>>());
            b.apply(Op::Gather(axis), &[x, b.apply(Op::constant(indices), &[])])
        }
    }
}

/// The table and the indices of a vector that was itself taken.
fn gathered(x: Expr<'_>) -> Option<(Expr<'_>, std::sync::Arc<Array>)> {
    let (Op::Gather(0), args) = x.definition() else { return None };
    let (Op::Constant(indices), _) = args[1].definition() else { return None };
    let (table, positions) = (args[0], indices.0.as_slice::<i32>().ok()?);
    let len = table.shape()[0];
    let is_valid = table.rank() == 1 && x.rank() == 1 && positions.iter().all(|&it| (it as usize) < len);
    is_valid.then(|| (table, indices.0.clone()))
}
