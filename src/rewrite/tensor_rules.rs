//! Rules that depend on shapes and axes, which patterns cannot express.

use egg::Id;

use super::Goal;
use super::rules::Tier;
use super::term::{Build, EGraph, Head, Term};
use crate::data::{Dims, Scalar};
use crate::ir::{Binary, Op, Over, Reduction};

/// An op with one operand looked into: `outer(.., inner(inner_args), ..)`.
struct Nest {
    outer: Op,
    args: Vec<Id>,
    /// Which operand `inner` is.
    position: usize,
    inner: Op,
    inner_args: Vec<Id>,
}

pub(super) struct TensorRule {
    pub name: &'static str,
    pub tier: Tier,
    /// Whether the rule is about this outer op.
    outer: fn(&Op) -> bool,
    rewrite: fn(&mut EGraph, &Nest) -> Option<Id>,
}

#[rustfmt::skip]
pub(super) const RULES: &[TensorRule] = &[
    TensorRule { name: "transposes", tier: Tier::Exact, outer: is_transpose, rewrite: transposes },
    TensorRule { name: "reshapes", tier: Tier::Exact, outer: |op| matches!(op, Op::Reshape(_)), rewrite: reshapes },
    TensorRule { name: "view-elementwise", tier: Tier::Exact, outer: is_rearrangement, rewrite: view_elementwise },
    TensorRule { name: "transpose-matmul", tier: Tier::Algebra, outer: is_transpose, rewrite: transpose_matmul },
    TensorRule { name: "matmul-chain", tier: Tier::Algebra, outer: |op| *op == Op::Matmul, rewrite: matmul_chain },
    TensorRule { name: "matmul-broadcast", tier: Tier::Algebra, outer: |op| *op == Op::Matmul, rewrite: matmul_broadcast },
    TensorRule { name: "sum-broadcast", tier: Tier::Algebra, outer: is_sum, rewrite: sum_broadcast },
    TensorRule { name: "sum-view", tier: Tier::Algebra, outer: is_sum, rewrite: sum_view },
];

/// Adds the results of the allowed rules. Returns each with the term that it equals, and the rule's name.
pub(super) fn apply_all(egraph: &mut EGraph, goal: Goal) -> Vec<(Id, Id, &'static str)> {
    let mut forms = Vec::new();
    for nest in nests(egraph) {
        for rule in RULES.iter().filter(|rule| rule.tier.is_allowed(goal) && (rule.outer)(&nest.outer)) {
            let Some(to) = (rule.rewrite)(egraph, &nest) else { continue };
            let mut args = nest.args.clone();
            args[nest.position] = egraph.op(&nest.inner, &nest.inner_args);
            forms.push((egraph.op(&nest.outer, &args), to, rule.name));
        }
    }
    forms
}

fn nests(egraph: &EGraph) -> Vec<Nest> {
    let mut nests = Vec::new();
    let is_tensor_op = |term: &&Term| matches!(term.head, Head::Matmul | Head::Other(_));
    for term in egraph.classes().flat_map(|class| class.iter()).filter(is_tensor_op) {
        let Some(outer) = egraph.analysis.op(term.head) else { continue };
        for (position, &arg) in term.args.iter().enumerate() {
            for inner in egraph[arg].iter().filter(|inner| is_tensor_op(inner) || is_rearrangement(&outer)) {
                let (outer, args, inner_args) = (outer.clone(), term.args.to_vec(), inner.args.to_vec());
                nests.extend(egraph.analysis.op(inner.head).map(|inner| Nest {
                    outer,
                    args,
                    position,
                    inner,
                    inner_args,
                }));
            }
        }
    }
    nests
}

fn is_transpose(op: &Op) -> bool {
    matches!(op, Op::Transpose(_))
}

fn is_rearrangement(op: &Op) -> bool {
    matches!(op, Op::Transpose(_) | Op::Reshape(_))
}

fn is_sum(op: &Op) -> bool {
    matches!(op, Op::Reduce(Reduction::Sum, _))
}

fn rank(egraph: &EGraph, id: Id) -> usize {
    egraph.ty(id).shape.rank()
}

/// `(xᵀ)ᵀ = x`, and in general two permutations are one.
fn transposes(egraph: &mut EGraph, nest: &Nest) -> Option<Id> {
    let (Op::Transpose(outer), Op::Transpose(first)) = (&nest.outer, &nest.inner) else { return None };
    let both: Dims = outer.iter().map(|&axis| first[axis]).collect();
    Some(if both.is_sorted() { nest.inner_args[0] } else { egraph.op(&Op::Transpose(both), &nest.inner_args) })
}

/// Only the last of two reshapes matters.
fn reshapes(egraph: &mut EGraph, nest: &Nest) -> Option<Id> {
    let (Op::Reshape(shape), Op::Reshape(_)) = (&nest.outer, &nest.inner) else { return None };
    let x = nest.inner_args[0];
    Some(if egraph.ty(x).shape == *shape { x } else { egraph.op(&nest.outer, &[x]) })
}

/// `f(x, y)ᵀ = f(xᵀ, yᵀ)`, and likewise for a reshape: inside, it may meet its inverse.
fn view_elementwise(egraph: &mut EGraph, nest: &Nest) -> Option<Id> {
    let shape = egraph.ty(nest.args[0]).shape.clone();
    let is_whole_or_scalar = |&arg: &Id| rank(egraph, arg) == 0 || egraph.ty(arg).shape == shape;
    if !nest.inner.is_pointwise() || shape.rank() == 0 || !nest.inner_args.iter().all(is_whole_or_scalar) {
        return None;
    }
    let viewed = |&arg: &Id| if rank(egraph, arg) == 0 { arg } else { egraph.op(&nest.outer, &[arg]) };
    let args: Vec<_> = nest.inner_args.iter().map(viewed).collect();
    Some(egraph.op(&nest.inner, &args))
}

/// `(ab)ᵀ = bᵀaᵀ`
fn transpose_matmul(egraph: &mut EGraph, nest: &Nest) -> Option<Id> {
    let swap = Op::Transpose([1, 0].into_iter().collect());
    if nest.outer != swap || nest.inner != Op::Matmul || nest.inner_args.iter().any(|&arg| rank(egraph, arg) != 2) {
        return None;
    }
    let transposed = [1, 0].map(|position| egraph.op(&swap, &[nest.inner_args[position]]));
    Some(egraph.op(&Op::Matmul, &transposed))
}

/// `(ab)c = a(bc)`, in both directions. The ends may be vectors.
fn matmul_chain(egraph: &mut EGraph, nest: &Nest) -> Option<Id> {
    let (Op::Matmul, &[first, second]) = (&nest.inner, &nest.inner_args[..]) else { return None };
    let [a, b, c] = if nest.position == 0 { [first, second, nest.args[1]] } else { [nest.args[0], first, second] };
    if rank(egraph, a) > 2 || rank(egraph, b) != 2 || rank(egraph, c) > 2 {
        return None;
    }
    // The new middle product must be a tensor that can exist.
    let product = |egraph: &mut EGraph, left: Id, right: Id| {
        crate::ir::infer(&Op::Matmul, &[egraph.ty(left), egraph.ty(right)]).ok()?;
        Some(egraph.op(&Op::Matmul, &[left, right]))
    };
    if nest.position == 0 {
        let bc = product(egraph, b, c)?;
        product(egraph, a, bc)
    } else {
        let ab = product(egraph, a, b)?;
        product(egraph, ab, c)
    }
}

/// A product with a matrix of one value `s` is `s` times the other operand's sums along the inner axis.
fn matmul_broadcast(egraph: &mut EGraph, nest: &Nest) -> Option<Id> {
    let (Op::Broadcast(_), scale) = (&nest.inner, nest.inner_args[0]) else { return None };
    let other = nest.args[1 - nest.position];
    let (other_rank, own_rank) = (rank(egraph, other), rank(egraph, nest.args[nest.position]));
    if rank(egraph, scale) != 0 || other_rank > 2 || own_rank > 2 || egraph.ty(other).shape.size() == 0 {
        return None;
    }
    let on_right = nest.position == 1;
    let axis = if on_right { other_rank - 1 } else { 0 };
    let over = Over { axes: [axis].into_iter().collect(), keep: on_right && other_rank == 2 && own_rank == 2 };
    let sums = egraph.op(&Op::Reduce(Reduction::Sum, over), &[other]);
    Some(egraph.op(&Op::Binary(Binary::Mul), &[scale, sums]))
}

/// A sum along axes that were only broadcast is a multiple.
fn sum_broadcast(egraph: &mut EGraph, nest: &Nest) -> Option<Id> {
    let (Op::Reduce(_, over), Op::Broadcast(shape)) = (&nest.outer, &nest.inner) else { return None };
    let ty = egraph.ty(nest.inner_args[0]).clone();
    let aligned = std::iter::repeat_n(1, shape.rank() - ty.shape.rank()).chain(ty.shape.iter().copied()).collect();
    if over.count(&aligned) != 1 || over.count(shape) == 0 || !ty.dtype.is_float() {
        return None;
    }
    let x = match ty.shape.rank() {
        0 => nest.inner_args[0],
        _ => egraph.op(&Op::Reshape(over.result_shape(&aligned)), &nest.inner_args),
    };
    let count = egraph.number(Scalar::new(ty.dtype, over.count(shape) as f64));
    Some(egraph.op(&Op::Binary(Binary::Mul), &[count, x]))
}

/// The sum of all elements does not depend on their arrangement, or on zeros among them.
fn sum_view(egraph: &mut EGraph, nest: &Nest) -> Option<Id> {
    let is_total = nest.outer == Op::Reduce(Reduction::Sum, Over::all(rank(egraph, nest.args[0])));
    (is_total && matches!(nest.inner, Op::Reshape(_) | Op::Transpose(_) | Op::Pad(_))).then(|| {
        let total = Op::Reduce(Reduction::Sum, Over::all(rank(egraph, nest.inner_args[0])));
        egraph.op(&total, &nest.inner_args)
    })
}
