//! Makes the pads of a stencil's gradient into slices of one pad.
//!
//! The gradient of a slice is a pad, so that of a stencil is a sum of pads of the same value, each of which would be
//! stored. This takes a graph of primitives, and gives one in which that value is stored once and the sum is one loop:
//!
//! ```text
//! pad(r, (2, 0)) - pad(2*r, (1, 1))      →      p = pad(r, (2, 2)); p[:-2] - 2*p[1:-1]
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use crate::data::{Scalar, Shape};
use crate::error::Result;
use crate::ir::{Binary, Builder, Cut, Expr, Graph, Op, Padding, Translation, Unary, Value};
use crate::options::Options;
use crate::target::Target;

pub(super) fn share(graph: Graph, options: &Options) -> Result<Graph> {
    if graph.nodes.iter().filter(|node| margins(&node.op).is_some()).count() < 2 {
        return Ok(graph);
    }
    slice_widest(&sink_pads(&graph, options)?, options.target)
}

/// Moves each pad toward the inputs, so that pads of multiples and sums of one value become pads of that value.
fn sink_pads(graph: &Graph, options: &Options) -> Result<Graph> {
    let (b, mut translation) = (Builder::sharing(), Translation::new(graph));
    let sources: FxHashSet<_> =
        graph.nodes.iter().filter(|it| margins(&it.op).is_some()).map(|it| it.args[0].node).collect();
    let mut weights = FxHashMap::<Value, usize>::default();
    for (node, padding) in graph.nodes.iter().filter_map(|node| Some((node, margins(&node.op)?))) {
        let product = &graph[node.args[0].node];
        let shapes = || product.args.iter().map(|&arg| graph.shape(arg).clone());
        let side = (product.op == Op::Binary(Binary::Mul)).then(|| weighted_side(shapes(), padding)).flatten();
        side.into_iter().for_each(|side| *weights.entry(product.args[side]).or_default() += 1);
    }
    let (mut padded, mut weighted) = (FxHashSet::default(), FxHashSet::default());
    for (id, node) in graph.iter() {
        b.set_context(translation.meta(&node.meta));
        let args = translation.values(&node.args);
        let sinker = Sinker {
            padded: &padded,
            weighted: &weighted,
            may_scale: node.meta.is_algebra(options.math),
            target: options.target,
        };
        let results = match margins(&node.op) {
            Some(padding) => smallvec![sinker.sink(b.expr(args[0]), padding, options.target.max_pad_depth).value],
            None => b.copy(node, &args),
        };
        padded.extend(sources.contains(&id).then(|| results[0]));
        weighted.extend(
            results.iter().zip(graph.results(id)).filter(|(_, old)| weights.get(old) > Some(&1)).map(|it| *it.0),
        );
        translation.record(id, results);
    }
    Ok(b.finish(translation.outputs(graph))?.pruned(true))
}

/// Pads each value once, by the widest margins that any of its pads has, and makes those pads slices of that.
fn slice_widest(graph: &Graph, target: &Target) -> Result<Graph> {
    let mut widest = FxHashMap::<Value, Vec<Padding>>::default();
    for (node, padding) in graph.nodes.iter().filter_map(|node| Some((node, margins(&node.op)?))) {
        for (widest, pad) in widest.entry(node.args[0]).or_insert_with(|| padding.to_vec()).iter_mut().zip(padding) {
            (widest.before, widest.after) = (widest.before.max(pad.before), widest.after.max(pad.after));
        }
    }
    graph.translate(Builder::sharing(), |b, node, args| {
        let Some(padding) = margins(&node.op) else { return b.copy(node, args) };
        let (x, widest) = (b.expr(args[0]), &widest[&node.args[0]]);
        let size = x.shape().iter().zip(widest).map(|(&len, pad)| pad.padded(len)).fold(1, usize::saturating_mul);
        if widest == padding || size > target.max_pad_growth * node.ty().shape.size() {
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

/// Which of a product's two factors has its shape, if the other is the same along each axis that is padded.
fn weighted_side(shapes: impl Iterator<Item = Shape>, padding: &[Padding]) -> Option<usize> {
    let shapes: Vec<_> = shapes.collect();
    let is_weight =
        |it: &Shape| it.iter().rev().zip(padding.iter().rev()).all(|(&len, pad)| len == 1 || pad.padded(0) == 0);
    (0..2).find(|&side| {
        is_weight(&shapes[1 - side]) && shapes[1 - side].broadcasts_to(&shapes[side]) && !is_weight(&shapes[side])
    })
}

struct Sinker<'a> {
    /// The values that are padded anyway.
    padded: &'a FxHashSet<Value>,
    /// The values of which several multiples are padded, as the cotangent of a filter is for each of its weights.
    weighted: &'a FxHashSet<Value>,
    /// Whether a pad may move below a constant factor. A negative one turns the border's zeros into -0.
    may_scale: bool,
    target: &'a Target,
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
                let both: Vec<_> = inner.iter().zip(padding).map(|(inner, outer)| inner.then(outer)).collect();
                self.sink(args[0], &both, depth - 1)
            }
            _ if let Some(term) = self.scaled(x) => {
                x.builder.apply(op, &[&args[..args.len() - 1], &[below(term)]].concat())
            }
            // A weight that is not finite would turn the border's zeros into NaN.
            Op::Binary(Binary::Mul)
                if let Some(side) = weighted_side(args.iter().map(|it| it.shape()), padding)
                    && self.weighted.contains(&args[side].value) =>
            {
                let lens =
                    x.shape().iter().zip(padding).map(|(&len, pad)| if pad.padded(0) == 0 { 1 } else { len }).collect();
                let is_inside = x.builder.fill(Scalar::Bool(true), &lens).apply(Op::Pad(padding.to_vec()));
                is_inside.select(below(args[side]) * args[1 - side], 0.0)
            }
            _ if self.is_free_sum(x, depth.min(self.target.max_pad_sum_depth)) => {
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

    /// Whether padding `x` needs no buffer of its own, since it is made of values that are padded anyway.
    fn is_free(&self, x: Expr<'_>, depth: usize) -> bool {
        self.padded.contains(&x.value)
            || margins(&x.definition().0).is_some()
            || depth > 0 && self.scaled(x).is_some_and(|term| self.is_free(term, depth - 1))
            || self.is_free_sum(x, depth)
    }
}
