//! Stencils. The gradient of shifted slices is a sum of pads of the same values; here those become shifted slices of one
//! pad, so that the values are stored once and the sum is one pass.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use crate::error::Result;
use crate::ir::{Binary, Builder, Cut, Expr, Graph, Op, Padding, Translation, Unary, Value};
use crate::options::Math;

/// How far below a pad another is looked for.
const MAX_DEPTH: usize = 12;
const MAX_SUM_DEPTH: usize = 8;

pub(super) fn share(graph: Graph, math: Math) -> Result<Graph> {
    if graph.nodes.iter().filter(|node| margins(&node.op).is_some()).count() < 2 {
        return Ok(graph);
    }
    let (b, mut translation) = (Builder::sharing(), Translation::new(&graph));
    let sources: FxHashSet<_> =
        graph.nodes.iter().filter(|it| margins(&it.op).is_some()).map(|it| it.args[0].node).collect();
    let mut padded = FxHashSet::default();
    for (id, node) in graph.iter() {
        b.set_context(translation.meta(&node.meta));
        let (args, sinker) =
            (translation.values(&node.args), Sinker { padded: &padded, may_scale: node.meta.is_algebra(math) });
        let results = match margins(&node.op) {
            Some(padding) => smallvec![sinker.sink(b.expr(args[0]), padding, MAX_DEPTH).value],
            None => b.copy(node, &args),
        };
        padded.extend(sources.contains(&id).then(|| results[0]));
        translation.record(id, results);
    }
    let sunk = b.finish(translation.outputs(&graph))?.pruned(true);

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

struct Sinker<'a> {
    /// The values that are padded anyway.
    padded: &'a FxHashSet<Value>,
    /// Whether a zero of a border may become -0.
    may_scale: bool,
}

impl Sinker<'_> {
    /// `x` padded, with the pad moved below constant factors, and below sums whose terms need no pads of their own.
    fn sink<'b>(&self, x: Expr<'b>, padding: &[Padding], depth: usize) -> Expr<'b> {
        let (op, args) = x.definition();
        let below = |x: Expr<'b>| self.sink(x, padding, depth - 1);
        let plain = || x.apply(Op::Pad(padding.to_vec()));
        match op {
            _ if depth == 0 => plain(),
            _ if let Some(inner) = margins(&op) => {
                let both = |(a, b): (&Padding, &Padding)| Padding {
                    before: a.before + b.before,
                    after: a.after + b.after,
                    between: 0,
                };
                self.sink(args[0], &inner.iter().zip(padding).map(both).collect::<Vec<_>>(), depth - 1)
            }
            _ if let Some(term) = self.scaled(x) => {
                x.builder.apply(op, &[&args[..args.len() - 1], &[below(term)]].concat())
            }
            _ if self.is_free_sum(x, depth.min(MAX_SUM_DEPTH)) => {
                x.builder.apply(op, &[below(args[0]), below(args[1])])
            }
            _ => plain(),
        }
    }

    /// What `x` is a constant multiple of.
    fn scaled<'b>(&self, x: Expr<'b>) -> Option<Expr<'b>> {
        let (op, args) = x.definition();
        let is_factor = |x: Expr<'_>| x.literal().is_some_and(|factor| factor.to::<f64>().is_finite());
        let is_scaled = op == Op::Unary(Unary::Neg) || op == Op::Binary(Binary::Mul) && is_factor(args[0]);
        (self.may_scale && is_scaled).then(|| args[args.len() - 1])
    }

    fn is_free_sum(&self, x: Expr<'_>, depth: usize) -> bool {
        let (op, args) = x.definition();
        let is_sum = matches!(op, Op::Binary(Binary::Add | Binary::Sub)) && args[0].ty() == args[1].ty();
        is_sum && depth > 0 && args.iter().all(|&term| self.is_free(term, depth - 1))
    }

    fn is_free(&self, x: Expr<'_>, depth: usize) -> bool {
        self.padded.contains(&x.value)
            || margins(&x.definition().0).is_some()
            || depth > 0 && self.scaled(x).is_some_and(|term| self.is_free(term, depth - 1))
            || self.is_free_sum(x, depth)
    }
}
