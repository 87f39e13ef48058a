//! Expands composite ops, and removes the cases that kernels do not implement.
//!
//! It takes any graph, and gives one without composites, markers, casts of a `bool` or ops on empty tensors. A small
//! matrix product becomes elementwise too: `matmul(a, b)` is `sum(expand_dims(a, -1)*b, -2)`.

use smallvec::smallvec;

use super::Definitions;
use super::products::is_tiled;
use crate::data::{DType, Shape};
use crate::error::Result;
use crate::ir::{Builder, Control, Expr, Graph, Node, Op, Over, Unary, Value, Values, composite};
use crate::options::Options;

/// A replacement may itself be composite, so the pass repeats until nothing changes.
pub(super) fn expand(graph: &Graph, options: &Options) -> Result<Graph> {
    let mut lowered: Option<Graph> = None;
    loop {
        let mut is_done = true;
        let next = lowered.as_ref().unwrap_or(graph).translate(Builder::sharing(), |b, node, args| {
            let simpler = simpler(b, node, args, options).map(|x| smallvec![x.value]);
            let definition =
                || (!has_kernel(b, &node.op, args, options)).then(|| composite::expand(b, &node.op, args))?;
            let replacement = simpler.or_else(|| for_runtime(b, node, args)).or_else(definition);
            is_done &= replacement.is_none();
            replacement.unwrap_or_else(|| b.copy(node, args))
        })?;
        if is_done {
            return Ok(next.pruned(true));
        }
        lowered = Some(next);
    }
}

/// Replaces the primitives that have `definitions`, which may use composites and each other.
pub(super) fn define(graph: Graph, options: &Options, definitions: Option<Definitions>) -> Result<Graph> {
    let (Some(definition), mut is_done) = (definitions, true) else { return Ok(graph) };
    let defined = graph.translate(Builder::new(), |b, node, args| {
        let body = definition(&node.op, &b.types(args)).and_then(|body| body.map_err(|error| b.fail(error)).ok());
        is_done &= body.is_none();
        body.map_or_else(|| b.copy(node, args), |body| b.inline(&body, args))
    })?;
    if is_done { Ok(graph) } else { define(expand(&defined, options)?, options, definitions) }
}

/// Whether kernels implement a composite op as it is.
fn has_kernel(b: &Builder, op: &Op, args: &[Value], options: &Options) -> bool {
    match op {
        Op::Contract(over) => is_tiled([b.expr(args[0]), b.expr(args[1])], over, options.target),
        _ => matches!(op, Op::Control(Control::Checkpoint, _)),
    }
}

/// A factorisation in the form that the runtime has: in `f64`, and of matrices with elements.
fn for_runtime(b: &Builder, node: &Node, args: &[Value]) -> Option<Values> {
    let dtype = node.op.factorization().map(|_| node.ty().dtype)?;
    if node.types.iter().all(|ty| ty.shape.size() == 0) {
        return Some(node.types.iter().map(|ty| b.zeros(ty).value).collect());
    }
    let cast = |values: &[Value], dtype| values.iter().map(|&it| b.expr(it).cast(dtype).value).collect::<Values>();
    (dtype != DType::F64).then(|| cast(&b.add(node.op.clone(), &cast(args, DType::F64)), dtype))
}

/// The replacement for a node, where kernels need one that the table of composites does not give.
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
        Op::Cast(dtype) if dtype == x.dtype() => x,
        Op::Cast(DType::Bool) => x.ne(0.0),
        Op::Cast(dtype) if x.dtype() == DType::Bool => x.select(b.number(dtype, 1.0), 0.0),
        Op::Reduce(op, _) if is_empty(&args[0]) => b.fill(op.monoid(ty.dtype)?.1, &ty.shape),
        Op::Linalg(op) if is_empty(&args[0]) => x.number(op.of_no_rows()?).broadcast_to(&ty.shape),
        Op::Pad(_) | Op::Matmul | Op::Contract(_) if is_empty(&args[0]) => b.zeros(ty),
        Op::ScatterAdd(_) if is_empty(&args[1]) => x,
        // The sum of the weights is between 1 and their number, so its reciprocal cannot leave the range.
        Op::Softmax(ref axes) if node.meta.is_algebra(options.math) => {
            let weights = composite::softmax_weights(x, axes);
            weights * (1.0 / weights.sum(&Over::keeping(axes)))
        }
        Op::Stack(axis) => return flat_stack(&b.exprs(args), axis, &ty.shape),
        Op::Matmul => {
            let (factors, inner) = x.matmul_factors(b.expr(args[1]));
            b.apply(Op::Contract(Over::along(inner)), &factors).reshape(&ty.shape)
        }
        _ => return None,
    })
}

/// A stack of stacks as one concatenation, so that each entry of a matrix is written straight into its place.
fn flat_stack<'b>(rows: &[Expr<'b>], axis: usize, shape: &Shape) -> Option<Expr<'b>> {
    let entries = |row: &Expr<'b>| {
        let row = if let (Op::Reshape(_), flat) = row.definition() { flat[0] } else { *row };
        let (op, entries) = row.definition();
        (op == Op::Concat(axis) && row.shape()[..axis] == shape[..axis]).then_some(entries)
    };
    let entries: Vec<_> = rows.iter().map(entries).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
    let are_alike = entries.iter().all(|entry| entry.shape() == entries[0].shape());
    are_alike.then(|| rows[0].builder.apply(Op::Concat(axis), &entries).reshape(shape))
}
