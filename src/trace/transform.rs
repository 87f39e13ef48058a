//! The transformations besides `grad`. Each takes a function of trees and gives one, so they compose in any order.

use super::body::{Body, Parameters, View, leaves, record_body, record_like, refill};
use super::call::Call;
use super::control::record_pair;
use super::gradient::{aliased, grad, value_and_grad};
use super::recording::State;
use super::tensor::Tensor;
use super::tree::{Tensors, check_alike};
use crate::autodiff::{self, Mode};
use crate::batch::Batcher;
use crate::error::{Result, error};
use crate::ir::{Control, Value, Values};

/// Forward mode: turns `f` into a function of an argument and a direction, which gives the result and its derivative in
/// that direction. A leaf that is not a float has no derivative: its direction is ignored, and that of such a result is zeros.
///
/// ```
/// use egrad::prelude::*;
///
/// let (value, slope) = jit(jvp(|x: Tensor| x.powi(3))).call((2.0, 1.0))?;
/// assert_eq!((value.item::<f64>()?, slope.item::<f64>()?), (8.0, 12.0));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn jvp<A: Tensors, B: Tensors>(f: impl Fn(A) -> B) -> impl Fn((A, A)) -> (B, B) {
    let call = Call::here("jvp");
    move |(argument, direction)| {
        let alias = aliased(call, &argument);
        let result = f(alias.map_leaves(|&tensor| tensor));
        let tangents = linear(call, &alias, &direction, &result, autodiff::push_forward);
        (result, tangents)
    }
}

/// Reverse mode: turns `f` into a function of an argument and a weight for each result, which gives the result and the
/// gradient of its weighted sum.
///
/// ```
/// use egrad::prelude::*;
///
/// let (squares, gradient) = jit(vjp(Tensor::square)).call((Array::from([1.0, 2.0]), Array::from([1.0, 10.0])))?;
/// assert_eq!((squares, gradient), (Array::from([1.0, 4.0]), Array::from([2.0, 40.0])));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn vjp<A: Tensors, B: Tensors>(f: impl Fn(A) -> B) -> impl Fn((A, B)) -> (B, A) {
    let call = Call::here("vjp");
    move |(argument, weights)| {
        let alias = aliased(call, &argument);
        let result = f(alias.map_leaves(|&tensor| tensor));
        let cotangents = linear(call, &result, &weights, &alias, autodiff::pull_back);
        (result, cotangents)
    }
}

/// Applies a derivative, as a linear map from `seeds`, which go with the leaves of `from`, to a tree like `to`.
fn linear<F: Tensors, T: Tensors>(call: Call, from: &F, seeds: &F, to: &T, map: autodiff::LinearMap) -> T {
    let (are_alike, from, seeds) = (check_alike(from, seeds), leaves(from), leaves(seeds));
    let recorded = call.record_all(&[&from[..], &seeds, &leaves(to)].concat(), |state, values| {
        are_alike?;
        let (b, (pairs, targets)) = (&state.builder, values.split_at(2 * from.len()));
        let mut pairs: Vec<_> = pairs.iter().copied().zip(pairs[from.len()..].iter().copied()).collect();
        pairs.retain(|&(value, _)| b.ty(value).dtype.is_float());
        for (ty, given) in pairs.iter().map(|&(value, seed)| (b.ty(value), b.ty(seed))) {
            if ty != given {
                return Err(ty.misfit("the vector", &given, given.dtype, given.shape.size()));
            }
        }
        let derived = map(b, &pairs, targets).into_iter().zip(targets);
        Ok(derived.map(|(derived, &like)| derived.unwrap_or_else(|| b.zeros(&b.ty(like)).value)).collect())
    });
    refill(to, recorded)
}

/// Turns `f` into its Jacobian: for each leaf of the argument, a tensor with the axes of the result and then those of the
/// leaf. It uses forward mode unless the result has fewer elements than the argument.
///
/// ```
/// use egrad::prelude::*;
///
/// let polar = |p: Tensor| p.slice(0) * stack([p.slice(1).cos(), p.slice(1).sin()], 0);
/// assert_eq!(jit(jacobian(polar)).call(Array::from([2.0, 0.0]))?, Array::from([[1.0, 0.0], [0.0, 2.0]]));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn jacobian<A: Tensors>(f: impl Fn(A) -> Tensor) -> impl Fn(A) -> A {
    jacobian_in(Mode::ByShape, f)
}

/// A [`jacobian`] in forward mode: one derivative for each element of the argument.
#[track_caller]
pub fn jacobian_forward<A: Tensors>(f: impl Fn(A) -> Tensor) -> impl Fn(A) -> A {
    jacobian_in(Mode::Forward, f)
}

/// A [`jacobian`] in reverse mode: one derivative for each element of the result.
#[track_caller]
pub fn jacobian_reverse<A: Tensors>(f: impl Fn(A) -> Tensor) -> impl Fn(A) -> A {
    jacobian_in(Mode::Reverse, f)
}

#[track_caller]
fn jacobian_in<A: Tensors>(mode: Mode, f: impl Fn(A) -> Tensor) -> impl Fn(A) -> A {
    let call = Call::here("jacobian");
    move |argument| {
        let alias = aliased(call, &argument);
        let result = f(alias.map_leaves(|&tensor| tensor));
        let recorded = call.record_all(&[vec![result], leaves(&alias)].concat(), |state: &mut State, values| {
            let name = |value: Value| state.view(|operations| operations.name(value.node));
            values
                .iter()
                .try_for_each(|&value| autodiff::check_differentiable(&state.builder.ty(value), || name(value)))?;
            Ok(autodiff::jacobians(&state.builder, values[0], &values[1..], mode)?.into())
        });
        refill(&alias, recorded)
    }
}

/// Turns a function with a scalar result into its Hessian, which has the argument's axes twice.
///
/// ```
/// use egrad::prelude::*;
///
/// let curvature = jit(hessian(|x| x.slice(0).square() * x.slice(1)));
/// assert_eq!(curvature.call(Array::from([3.0, 5.0]))?, Array::from([[10.0, 6.0], [6.0, 0.0]]));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn hessian(f: impl Fn(Tensor) -> Tensor) -> impl Fn(Tensor) -> Tensor {
    let (call, both) = (Call::here("hessian"), value_and_grad(f));
    move |argument| {
        let alias = aliased(call, &argument);
        let (value, gradient) = both(alias);
        let recorded = call.record_all(&[value, gradient, alias], |state: &mut State, values| {
            Ok(smallvec::smallvec![autodiff::hessian(&state.builder, values[0], values[1], values[2])?])
        });
        refill(&alias, recorded)
    }
}

/// Turns a function with a scalar result into one of an argument and a vector, which gives the product of the Hessian and
/// the vector. It costs a few gradients, and never makes the Hessian.
///
/// ```
/// use egrad::prelude::*;
///
/// let product = jit(hvp(|x: Tensor| x.powi(3).sum()));
/// assert_eq!(product.call((Array::from([1.0, 2.0]), Array::from([1.0, 0.5])))?, Array::from([6.0, 6.0]));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn hvp<A: Tensors>(f: impl Fn(A) -> Tensor) -> impl Fn((A, A)) -> A {
    let both = jvp(grad(f));
    move |pair| both(pair).1
}

/// Turns a function of one example into one of a batch: every leaf of the argument and of the result gets a first axis. What
/// is the same for all examples is captured, not passed. The ops are batched, so there is no loop.
///
/// ```
/// use egrad::prelude::*;
///
/// let w = constant([1.0, 10.0]);
/// let per_example = vmap(|x: Tensor| grad(|w: Tensor| w.matmul(x).square())(w));
/// assert_eq!(per_example(eye(DType::F64, 2)).eval()?, Array::from([[2.0, 0.0], [0.0, 20.0]]));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn vmap<A: Tensors, B: Tensors>(f: impl Fn(A) -> B) -> impl Fn(A) -> B {
    let call = Call::here("vmap");
    move |batch| {
        let (tree, body) = record_body(call, |new| f(new.like(&batch, View::Row)));
        let batch = leaves(&batch);
        let results = body.map_err(|error| call.blame(error, [])).and_then(|Body { graph, captures }| {
            call.record_all(&[&batch[..], &captures].concat(), |state, values| {
                let mut lens = values[..batch.len()].iter().map(|&value| state.builder.ty(value).shape[0]);
                let len = lens.next().ok_or_else(|| error!(Argument, "needs a tensor to map over"))?;
                if let Some(other) = lens.find(|&other| other != len) {
                    return Err(error!(
                        Shape,
                        "the first axes have lengths {len} and {other}; capture what has no batch axis"
                    ));
                }
                let batcher = Batcher { b: &state.builder, len };
                let results = batcher.inline(&graph.graph, &batcher.lanes(values, (0..).map(|i| i < batch.len())))?;
                Result::<Values>::Ok(results.into_iter().map(|result| batcher.spread(result).value).collect())
            })
        });
        refill(&tree, results)
    }
}

/// `f`, with `rule(argument, result, direction)` as its derivative in that direction. Reverse mode transposes the rule, and
/// refuses one that is not linear in the direction. Higher derivatives are those of the rule.
///
/// ```
/// use egrad::prelude::*;
///
/// let straight_through = custom_jvp(|x: Tensor| x.round(), |_, _, dx| dx);
/// assert_eq!(jit(grad(move |x| straight_through(x).square())).call(2.7)?.item::<f64>()?, 6.0);
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn custom_jvp<A: Tensors, B: Tensors>(f: impl Fn(A) -> B, rule: impl Fn(A, B, A) -> B) -> impl Fn(A) -> B {
    let call = Call::here("custom_jvp");
    move |argument| {
        with_rule(call, false, &argument, &f, |results, result| {
            record_like(call, results, |new| {
                rule(new.like(&argument, View::Whole), result(new), new.like(&argument, View::Whole))
            })
        })
    }
}

/// `f`, with `rule(argument, result, weights)` as the gradient of its weighted sum. Forward mode transposes the rule, and
/// refuses one that is not linear in the weights.
///
/// ```
/// use egrad::prelude::*;
///
/// // The derivative of a root needs only the root, and not the iterations that found it.
/// let newton = |a: Tensor| while_loop(a, |x| (x * x - a).abs().gt(1e-12), |x| (x + a / x) / 2.0);
/// let root = custom_vjp(newton, |_, x, weight| weight / (2.0 * x));
/// assert!((jit(grad(root)).call(4.0)?.item::<f64>()? - 0.25).abs() < 1e-12);
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn custom_vjp<A: Tensors, B: Tensors>(f: impl Fn(A) -> B, rule: impl Fn(A, B, B) -> A) -> impl Fn(A) -> B {
    let call = Call::here("custom_vjp");
    move |argument| {
        with_rule(call, true, &argument, &f, |_, result| {
            record_like(call, &argument, |new| rule(new.like(&argument, View::Whole), result(new), result(new)))
        })
    }
}

/// Records `f` with the body that `rule` makes, given the tree of `f`'s results and a way to make parameters like them.
fn with_rule<A: Tensors, B: Tensors>(
    call: Call,
    is_reverse: bool,
    argument: &A,
    f: impl Fn(A) -> B,
    rule: impl FnOnce(&B, &dyn Fn(&mut Parameters) -> B) -> Result<Body>,
) -> B {
    let (tree, function) = record_body(call, |new| f(new.like(argument, View::Whole)));
    let recorded = function.map_err(|error| call.blame(error, [])).and_then(|function| {
        let rule = rule(&tree, &|new| {
            let mut types = function.graph.results().into_iter();
            tree.map_leaves(|_| new.of(Ok(types.next().expect("one type for each leaf"))))
        });
        let own = leaves(argument);
        record_pair(call, Control::Custom { args: own.len(), is_reverse }, &own, [Ok(function), rule])
    });
    refill(&tree, recorded)
}
