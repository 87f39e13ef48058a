//! Stencils. The gradient of shifted slices is a sum of pads of the same values; here those become shifted slices of one
//! pad, so that the values are stored once and the sum is one pass.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::error::Result;
use crate::ir::{Binary, Builder, Cut, Expr, Graph, Op, Origin, Padding, Unary, Value};
use crate::options::Math;

/// How far below a pad another is looked for.
const MAX_DEPTH: usize = 12;

pub(super) fn share(graph: Graph, math: Math) -> Result<Graph> {
    if graph.nodes.iter().filter(|node| margins(&node.op).is_some()).count() < 2 {
        return Ok(graph);
    }
    let sunk = graph.translate(Builder::sharing(), |b, node, args| match margins(&node.op) {
        Some(padding) => {
            let may_scale = math == Math::Fast || math == Math::Default && node.meta.origin != Origin::User;
            smallvec![sink(b.expr(args[0]), padding, may_scale, MAX_DEPTH).value]
        }
        None => b.copy(node, args),
    })?;
    let sunk = sunk.pruned(true);

    let mut widest = FxHashMap::<Value, Vec<Padding>>::default();
    for (node, padding) in sunk.nodes.iter().filter_map(|node| Some((node, margins(&node.op)?))) {
        for (widest, pad) in widest.entry(node.args[0]).or_insert_with(|| padding.to_vec()).iter_mut().zip(padding) {
            (widest.before, widest.after) = (widest.before.max(pad.before), widest.after.max(pad.after));
        }
    }
    sunk.translate(Builder::sharing(), |b, node, args| {
        let Some(padding) = margins(&node.op) else { return b.copy(node, args) };
        let (x, widest) = (b.expr(args[0]), &widest[&node.args[0]]);
        let size = x.shape().iter().zip(widest).map(|(&len, pad)| pad.padded(len)).fold(1, usize::saturating_mul);
        if widest == padding || size > 2 * node.ty().shape.size() {
            return b.copy(node, args);
        }
        let cuts = widest.iter().zip(padding).zip(node.ty().shape.iter());
        let cuts = cuts.map(|((widest, pad), &len)| Cut::span(widest.before - pad.before, len));
        smallvec![x.apply(Op::Pad(widest.clone())).apply(Op::Slice(cuts.collect())).value]
    })
}

/// The widths of a pad that puts nothing between the elements.
fn margins(op: &Op) -> Option<&[Padding]> {
    if let Op::Pad(padding) = op { padding.iter().all(|pad| pad.between == 0).then_some(padding) } else { None }
}

/// `x` padded, with the pad moved below sums of other pads and, if it `may_scale` its zeros to -0, below constant factors.
fn sink<'b>(x: Expr<'b>, padding: &[Padding], may_scale: bool, depth: usize) -> Expr<'b> {
    let (op, args) = x.definition();
    let below = |x: Expr<'b>| sink(x, padding, may_scale, depth - 1);
    let is_factor = |x: Expr<'_>| x.literal().is_some_and(|factor| factor.to::<f64>().is_finite());
    match op {
        _ if depth == 0 => x.apply(Op::Pad(padding.to_vec())),
        _ if let Some(inner) = margins(&op) => {
            let both = |(a, b): (&Padding, &Padding)| Padding {
                before: a.before + b.before,
                after: a.after + b.after,
                between: 0,
            };
            sink(args[0], &inner.iter().zip(padding).map(both).collect::<Vec<_>>(), may_scale, depth - 1)
        }
        Op::Binary(Binary::Add | Binary::Sub) if args[0].ty() == args[1].ty() && has_pad(x, depth.min(4)) => {
            x.builder.apply(op, &[below(args[0]), below(args[1])])
        }
        Op::Binary(Binary::Mul) if may_scale && is_factor(args[0]) => args[0] * below(args[1]),
        Op::Unary(Unary::Neg) if may_scale => -below(args[0]),
        _ => x.apply(Op::Pad(padding.to_vec())),
    }
}

/// Whether `x` is a pad, or a sum or a multiple with one among its terms.
fn has_pad(x: Expr<'_>, depth: usize) -> bool {
    let (op, args) = x.definition();
    let is_linear = matches!(op, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul) | Op::Unary(Unary::Neg));
    margins(&op).is_some() || is_linear && depth > 0 && args.iter().any(|&arg| has_pad(arg, depth - 1))
}
