//! Reduces a graph to the primitives that kernels implement.

use smallvec::smallvec;

use crate::data::DType;
use crate::error::Result;
use crate::ir::{Binary, Builder, Expr, Graph, Node, Op, Origin, Over, Unary, Value, composite};

/// A product of fewer multiplications than this is not worth a library call, and fuses with its neighbours instead.
const LIBRARY_PRODUCT: usize = 1 << 13;

/// This many `f32` additions in a row are still right to 1e-6.
const MAX_NARROW_UPDATES: usize = 16;

pub(super) fn lower(graph: &Graph) -> Result<Graph> {
    let mut lowered: Option<Graph> = None;
    loop {
        let mut is_done = true;
        let next = lowered.as_ref().unwrap_or(graph).translate(Builder::sharing(), |b, node, args| {
            let simpler = simpler(b, node, args).map(|x| smallvec![x.value]);
            let replacement = simpler.or_else(|| composite::expand(b, &node.op, args));
            is_done &= replacement.is_none();
            replacement.unwrap_or_else(|| b.copy(node, args))
        })?;
        if is_done {
            return Ok(next);
        }
        lowered = Some(next);
    }
}

/// The forms that only kernels need: they never see an empty tensor, a marker or a cast of a `bool`.
fn simpler<'b>(b: &'b Builder, node: &Node, args: &[Value]) -> Option<Expr<'b>> {
    if matches!(node.op, Op::Input(_) | Op::Fill(..)) || node.types.len() > 1 {
        return None;
    }
    let ty = node.ty();
    if ty.shape.size() == 0 {
        return Some(b.zeros(ty));
    }
    let x = b.expr(*args.first()?);
    let is_empty = |&arg: &Value| b.graph().shape(arg).size() == 0;
    Some(match node.op {
        Op::Unary(Unary::Identity | Unary::StopGradient | Unary::Singular) => x,
        // The same bits, on the adder, since polynomials keep the multiplier busier. A derivative's product stays one,
        // to be contracted.
        Op::Binary(Binary::Mul)
            if x.literal().is_some_and(|factor| factor.is(2.0)) && node.meta.origin == Origin::User =>
        {
            b.expr(args[1]) + b.expr(args[1])
        }
        Op::Cast(dtype) if dtype == x.dtype() => x,
        Op::Cast(DType::Bool) => x.ne(0.0),
        Op::Cast(dtype) if x.dtype() == DType::Bool => x.select(b.number(dtype, 1.0), 0.0),
        Op::Reduce(op, _) if is_empty(&args[0]) => b.fill(op.monoid(ty.dtype)?.1, &ty.shape),
        Op::Pad(_) | Op::Matmul if is_empty(&args[0]) => b.zeros(ty),
        Op::ScatterAdd(_) if is_empty(&args[1]) => x,
        // Any element may get all the updates, so more than a few are summed as a reduction's are.
        Op::ScatterAdd(_) if ty.dtype == DType::F32 && b.ty(args[1]).shape.size() > MAX_NARROW_UPDATES => b
            .apply(node.op.clone(), &[x.cast(DType::F64), b.expr(args[1]), b.expr(args[2]).cast(DType::F64)])
            .cast(ty.dtype),
        Op::Matmul => return small_product(x, b.expr(args[1]), node),
        _ => return None,
    })
}

/// A product as a multiplication and a sum, unless it is one for the library: large, of floats, and of two matrices.
fn small_product<'b>(left: Expr<'b>, right: Expr<'b>, node: &Node) -> Option<Expr<'b>> {
    let left = if left.rank() == 1 { left.expand_dims(0) } else { left };
    let right = if right.rank() == 1 { right.expand_dims(1) } else { right };
    let lens = [left.shape()[left.rank() - 2], left.shape()[left.rank() - 1], right.shape()[right.rank() - 1]];
    let multiplications = lens.into_iter().fold(1, usize::saturating_mul);
    if node.ty().dtype.is_float() && !lens.contains(&1) && multiplications >= LIBRARY_PRODUCT {
        return None;
    }
    let products = left.expand_dims(left.rank()) * right.expand_dims(right.rank() - 2);
    let inner = Over { axes: smallvec![products.rank().saturating_sub(2)], keep: false };
    Some(products.sum(&inner).reshape(&node.ty().shape))
}
