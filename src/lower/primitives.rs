//! Reduces a graph to the primitives that kernels implement.

use smallvec::smallvec;

use crate::data::DType;
use crate::error::Result;
use crate::ir::{Binary, Builder, Expr, Graph, Node, Op, Origin, Over, Unary, Value, composite};
use crate::kernel::NARROW_TERMS;
use crate::options::Options;

/// A product of fewer multiplications than this is not worth a library call, and fuses with its neighbours instead.
const LIBRARY_PRODUCT: usize = 1 << 13;

/// Nor is one with an axis this short, which the library's blocks would mostly waste.
const THIN_PRODUCT: usize = 4;

pub(super) fn expand(graph: &Graph, options: &Options) -> Result<Graph> {
    let mut lowered: Option<Graph> = None;
    loop {
        let mut is_done = true;
        let next = lowered.as_ref().unwrap_or(graph).translate(Builder::sharing(), |b, node, args| {
            let simpler = simpler(b, node, args, options)
                .or_else(|| node.meta.is_algebra(options.math).then(|| with_fewer_divisions(b, &node.op, args))?);
            let simpler = simpler.map(|x| smallvec![x.value]);
            let replacement = simpler.or_else(|| composite::expand(b, &node.op, args));
            is_done &= replacement.is_none();
            replacement.unwrap_or_else(|| b.copy(node, args))
        })?;
        if is_done {
            return Ok(next.pruned(true));
        }
        lowered = Some(next);
    }
}

/// The forms that only kernels need: they never see an empty tensor, a marker or a cast of a `bool`.
fn simpler<'b>(b: &'b Builder, node: &Node, args: &[Value], options: &Options) -> Option<Expr<'b>> {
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
        Op::Linalg(op) if is_empty(&args[0]) => x.number(op.of_no_rows()?).broadcast_to(&ty.shape),
        Op::Pad(_) | Op::Matmul if is_empty(&args[0]) => b.zeros(ty),
        Op::ScatterAdd(_) if is_empty(&args[1]) => x,
        // Any element may get all the updates, so more than a few are summed as a reduction's are.
        Op::ScatterAdd(_) if ty.dtype == DType::F32 && b.ty(args[1]).shape.size() > NARROW_TERMS => b
            .apply(node.op.clone(), &[x.cast(DType::F64), b.expr(args[1]), b.expr(args[2]).cast(DType::F64)])
            .cast(ty.dtype),
        Op::Matmul => return small_product(x, b.expr(args[1]), node, options),
        _ => return None,
    })
}

/// Products with a reciprocal, where that is shared and cannot leave the range.
fn with_fewer_divisions<'b>(b: &'b Builder, op: &Op, args: &[Value]) -> Option<Expr<'b>> {
    match op {
        Op::Softmax(axes) => {
            let weights = composite::softmax_weights(b.expr(args[0]), axes);
            Some(weights * (1.0 / weights.sum(&Over::keeping(axes))))
        }
        // `a/u/sqrt(u)`: the slope of an inverse distance.
        Op::Binary(Binary::Div) => {
            let (Op::Binary(Binary::Div), inner) = b.expr(args[0]).definition() else { return None };
            let is_root =
                |&[root, u]: &[Expr<'b>; 2]| root.operand_of(Unary::Sqrt).is_some_and(|it| it.value == u.value);
            let [root, _] = [[inner[1], b.expr(args[1])], [b.expr(args[1]), inner[1]]].into_iter().find(is_root)?;
            let inverse = 1.0 / root;
            let first = if inner[0].literal().is_some_and(|a| a.is(1.0)) { inverse } else { inner[0] * inverse };
            Some(first * inverse * inverse)
        }
        _ => None,
    }
}

/// A product as a multiplication and a sum, unless it is one for the library: large, of floats, and of two matrices.
fn small_product<'b>(left: Expr<'b>, right: Expr<'b>, node: &Node, options: &Options) -> Option<Expr<'b>> {
    let left = if left.rank() == 1 { left.expand_dims(0) } else { left };
    let right = if right.rank() == 1 { right.expand_dims(1) } else { right };
    let lens = [left.shape()[left.rank() - 2], left.shape()[left.rank() - 1], right.shape()[right.rank() - 1]];
    let multiplications = lens.into_iter().fold(1, usize::saturating_mul);
    // The library chooses its instructions itself.
    let has_library = node.ty().dtype.is_float() && !options.is_baseline;
    if has_library && lens.iter().all(|&len| len > THIN_PRODUCT) && multiplications >= LIBRARY_PRODUCT {
        return None;
    }
    let products = left.expand_dims(left.rank()) * right.expand_dims(right.rank() - 2);
    let inner = Over { axes: smallvec![products.rank().saturating_sub(2)], keep: false };
    Some(products.sum(&inner).reshape(&node.ty().shape))
}
