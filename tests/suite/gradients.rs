//! The ways to ask for a derivative. The rule of each op is checked by the conformance table.

use egrad::prelude::*;
use egrad::{ErrorKind, Result, check_gradient};

use crate::support::{formula, is_close, values};

#[test]
fn equal_values_are_still_two_nodes() {
    let (x, two) = (constant(2.0), constant(2.0));
    assert_eq!(values((two * x * x).grad(x)), [8.0]);
    assert_eq!(values(grad(|y| x * y)(x)), [2.0]);
}

#[test]
fn nested_derivatives_do_not_confuse_their_variables() {
    let outer = grad(|x: Tensor| x * grad(|y| x + y)(x));
    assert_eq!(values(outer(constant(5.0))), [1.0]);
}

#[test]
fn a_vanishing_derivative_is_zeros() {
    let (x, y) = (constant([1.0, 2.0]), constant(3.0));
    assert_eq!(values((3.0 * x).grad(x).grad(x)), [0.0, 0.0]);
    assert_eq!(values((x.square() + y.square()).grad(y).grad(x)), [0.0, 0.0]);
    assert_eq!(values(grad(|_| y)(x)), [0.0, 0.0]);
    assert_eq!(values(x.floor().grad(x)), [0.0, 0.0]);
}

#[test]
fn an_unwatched_integer_or_unconnected_source_is_an_error() {
    let (x, other, n) = (constant(1.0), constant(2.0), constant(3));
    let mut tape = GradientTape::new();
    tape.watch((x, n));
    let y = x.exp() * n.cast(DType::F64);
    let mistakes = [
        (tape.gradient(y * other, other), "does not watch"),
        (tape.gradient(y, n), "only floats"),
        (tape.gradient(n, x), "only floats"),
        (tape.gradient(other.exp(), x), "not connected"),
        (y.grad(other), "not connected"),
        (grad(|x: Tensor| x.exp())(constant([1.0, 2.0])), "must return a scalar"),
    ];
    for (gradient, cause) in mistakes {
        let error = gradient.eval().unwrap_err();
        assert!(error.kind() == ErrorKind::Gradient && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(values(tape.gradient_or_zeros(other.exp(), x)), [0.0]);
    assert_eq!(values(y.grad_or_zeros(other)), [0.0]);
}

#[test]
fn a_constant_is_not_taken_for_a_literal() {
    let (x, ln_2) = (constant(2.0), 2f64.ln());
    for (y, wanted) in [(constant(3.0), 4.0 + 12.0 * ln_2), (constant(0.0), 0.5), (zeros(DType::F64, []), 0.5)] {
        assert!(is_close(values(x.pow(y).grad(x).grad(y))[0], wanted, 1e-15));
    }
    let z = constant(0.0);
    for one in [constant(1.0), ones(DType::F64, []), z.full_like(1)] {
        assert_eq!(values((one + z.exp()).log().grad(z).grad(one)), [-0.25]);
    }
    let named = formula("n = 3\nx^n").derivative("x").and_then(|f| f.derivative("n")?.compile()?.call(&[2.0.into()]));
    assert!(is_close(named.unwrap()[0].item().unwrap(), 4.0 + 12.0 * ln_2, 1e-15));
}

#[test]
fn a_tensor_captured_by_two_routes_has_one_gradient() {
    let w = constant(3.0);
    let on_thread = std::thread::spawn(move || {
        let h = w * 2.0;
        jit(move |x: Tensor| (h * x + w * x).grad(w)).call(1.0)
    });
    assert_eq!(on_thread.join().unwrap().unwrap(), Array::from(3.0));
}

#[test]
fn tapes_nest() {
    let x = constant(2.0f32);
    let (mut outer, mut inner) = (GradientTape::new(), GradientTape::new());
    outer.watch(x);
    inner.watch(x);
    let slope = inner.gradient(x.powi(4), x);
    assert_eq!(outer.gradient(slope, x).eval().unwrap(), Array::from(48.0f32));
}

#[test]
fn a_source_can_be_an_intermediate_or_depend_on_another_source() {
    let x = constant(0.0);
    let e = x.exp();
    // The idiom is stabilised as a whole, except where that would bypass the source.
    let (by_x, by_e) = ((1.0 + e).log() + x).grad((x, e));
    assert_eq!((values(by_x), values(by_e)), (vec![1.5], vec![0.5]));
}

#[test]
fn a_gradient_has_the_dtype_of_its_source() {
    let x = constant([1.0f32, 2.0]);
    assert_eq!(x.cast(DType::F64).square().grad(x).eval().unwrap(), Array::from([2.0f32, 4.0]));
}

#[test]
fn a_saved_function_can_be_called_and_differentiated() -> Result<()> {
    let saved: Function = formula("a = x*y\nb = sin(x)").to_string().parse()?;
    let both = move |(x, y): (Tensor, Tensor)| saved.apply(&[x, y]).into_iter().reduce(|a, b| a * b).unwrap();
    check_gradient(&both, (0.7, 1.9))?;
    assert_eq!(jit(both).call((0.5, 4.0))?.item::<f64>()?, 2.0 * 0.5f64.sin());
    Ok(())
}

#[test]
fn check_gradient_catches_small_errors_and_accepts_awkward_scales() {
    let slightly_wrong = |x: Tensor| x.sin() + 1e-5 * x.stop_gradient();
    assert_eq!(check_gradient(slightly_wrong, 1.0).unwrap_err().kind(), ErrorKind::Gradient);
    assert!(check_gradient(|x: Tensor| x.sin() + 0.05 * x.stop_gradient(), 1.0f32).is_err());
    assert!(check_gradient(|x: Tensor| x.sqrt(), -1.0).is_err());
    for at in [1e-9, 1.0, 1e9] {
        check_gradient(|x: Tensor| x.log(), at).unwrap();
    }
    check_gradient(|x: Tensor| x.tanh().sum(), Array::from([0.0f32, 0.3, -2.0])).unwrap();
}
