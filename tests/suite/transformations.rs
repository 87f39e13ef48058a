//! Forward mode, Jacobians, Hessians, `vmap` and custom rules. The crate's own tests take every op through them.

use egrad::prelude::*;
use egrad::{Listing, Result};

use crate::support::{assert_near, message, noise, values};

type Derivative = fn(&dyn Fn(Tensor) -> Tensor, Tensor) -> Tensor;

const MODES: [Derivative; 2] = [|f, x| jvp(f)((x, x.full_like(1))).1, |f, x| grad(f)(x)];

#[test]
fn all_four_nestings_agree() {
    for (outer, inner) in MODES.into_iter().flat_map(|outer| MODES.map(|inner| (outer, inner))) {
        let curvature = outer(&|x| inner(&|x| x.powi(3) * x.exp(), x), constant(0.0) + 2.0);
        assert_near(&curvature.eval().unwrap(), &Array::from(44.0 * 2f64.exp()));
    }
}

#[test]
fn perturbations_are_not_confused() {
    for (outer, inner) in MODES.into_iter().flat_map(|outer| MODES.map(|inner| (outer, inner))) {
        assert_eq!(values(outer(&|x| x * inner(&|y| x + y, x), constant(3.0))), [1.0]);
    }
}

#[test]
fn forward_mode_ignores_the_branch_that_was_not_taken() {
    let slope = |f: fn(Tensor) -> Tensor| values(MODES[0](&f, constant([-4.0, 4.0])));
    assert_eq!(slope(|x| select(x.gt(0.0), x.sqrt(), 0.0)), [0.0, 0.25]);
    assert_eq!(slope(|x| x.relu().sqrt()), [0.0, 0.25]);
    assert_eq!(slope(|x| stack([x.relu(), x.relu()], 0).sum_over(0).sqrt() * 2f64.sqrt())[0], 0.0);
}

#[test]
fn leaves_that_are_not_floats_have_no_derivative() -> Result<()> {
    let f = |(x, n): (Tensor, Tensor)| (x * n.cast(DType::F64), x.gt(0.0));
    let (_, tangents) = jit(jvp(f)).call(((2.0, 3), (1.0, 1)))?;
    assert_eq!(tangents, (Array::from(3.0), Array::from(false)));
    assert_eq!(jit(vjp(f)).call(((2.0, 3), (1.0, true)))?.1, (Array::from(3.0), Array::from(0)));
    Ok(())
}

#[test]
fn a_vector_of_the_wrong_type_is_named() {
    let call = |direction: Array| message(jit(jvp(Tensor::sin)).call((Array::from([1.0, 2.0]), direction)));
    assert_eq!(call(Array::from(1.0)), "jvp: the vector must be f64[2], not f64[]");
    assert_eq!(call(Array::from([1f32, 0.0])), "jvp: the vector must be f64[2], not f32[2]");
}

/// Small ones are made column by column, and large ones as a batch.
#[test]
fn jacobians_are_the_same_in_both_modes_and_at_any_size() -> Result<()> {
    for (rows, columns) in [(3, 2), (2, 3), (50, 40), (40, 50), (1, 1), (0, 2), (2, 0)] {
        let (a, x) = (noise(DType::F64, &[rows, columns]), noise(DType::F64, &[columns]));
        let all = jit(|(a, x): (Tensor, Tensor)| {
            let f = |x: Tensor| a.matmul(x.sin()).exp();
            [f(x).expand_dims(1) * a * x.cos(), jacobian(f)(x), jacobian_forward(f)(x), jacobian_reverse(f)(x)]
        });
        let [wanted, found @ ..] = all.call((&a, &x))?;
        found.iter().for_each(|found| assert_near(found, &wanted));
    }
    Ok(())
}

#[test]
fn a_jacobian_by_a_tree_is_a_tree() -> Result<()> {
    let by = jit(jacobian(|(a, s): (Tensor, Tensor)| a.sum_over(1) * s))
        .call((Array::from([[1.0, 2.0], [3.0, 4.0]]), 10.0))?;
    assert_eq!(by, (Array::from([[[10.0, 10.0], [0.0, 0.0]], [[0.0, 0.0], [10.0, 10.0]]]), Array::from([3.0, 7.0])));
    Ok(())
}

#[test]
fn structural_zeros_cost_nothing() -> Result<()> {
    let apart = |x: Tensor| stack([x.slice(0).sqrt(), x.slice(1).powi(3), x.slice(2) * x.slice(0)], 0);
    let forms: [Box<dyn Fn(Tensor) -> Tensor>; 2] =
        [Box::new(jacobian_forward(apart)), Box::new(jacobian_reverse(apart))];
    for form in forms {
        let f = trace(|| form(input("x", DType::F64, [3])))?;
        let listing = f.listing(Listing::Kernels, &Options::new())?;
        assert!(listing.matches("mul").count() <= 3 && listing.matches("div").count() == 1, "{listing}");
        // Nor do they turn an infinite slope into NaNs.
        let found = f.compile()?.call(&[Array::from([0.0, 2.0, 5.0])])?;
        assert_eq!(found[0], Array::from([[f64::INFINITY, 0.0, 0.0], [0.0, 12.0, 0.0], [5.0, 0.0, 0.0]]));
    }
    Ok(())
}

#[test]
fn a_hessian_times_a_vector_is_the_product_that_never_makes_it() -> Result<()> {
    let rosenbrock =
        |x: Tensor| (100.0 * (x.slice(1..) - x.slice(..-1).square()).square() + (1.0 - x.slice(..-1)).square()).sum();
    assert_eq!(
        jit(hessian(rosenbrock)).call(Array::from([1.0, 1.0]))?,
        Array::from([[802.0, -400.0], [-400.0, 200.0]])
    );
    let both = jit(move |x: Tensor| (hessian(rosenbrock)(x).matmul(x.cos()), hvp(rosenbrock)((x, x.cos()))));
    let (wanted, found) = both.call(noise(DType::F64, &[60]))?;
    assert_near(&found, &wanted);
    Ok(())
}

#[test]
fn vmap_is_batched_and_not_unrolled() -> Result<()> {
    let ops = |examples: usize| {
        let f = trace(|| {
            let w = input("w", DType::F32, [4, 3]);
            vmap(|x: Tensor| grad(|w: Tensor| w.matmul(x).tanh().sum())(w))(input("x", DType::F32, [examples, 3]))
        });
        f.map(|f| f.to_string().lines().count())
    };
    assert_eq!(ops(2)?, ops(2000)?);
    Ok(())
}

#[test]
fn vmap_nests_and_is_differentiated() -> Result<()> {
    let both = jit(|x: Tensor| {
        let mapped = |x: Tensor| vmap(|a: Tensor| vmap(|b: Tensor| (a * b).sum().sin())(x))(x).sum();
        (grad(mapped)(x), grad(|x: Tensor| x.matmul(x.transpose()).sin().sum())(x))
    });
    let (found, wanted) = both.call(noise(DType::F64, &[5, 3]))?;
    assert_near(&found, &wanted);
    Ok(())
}

#[test]
fn each_example_has_indices_of_its_own() -> Result<()> {
    let pick = jit(vmap(|(row, i): (Tensor, Tensor)| (row.gather(i, 0), row.scatter_add(i, constant(100), 0))));
    let table = Array::from([[1, 2, 3], [4, 5, 6]]);
    assert_eq!(
        pick.call((&table, Array::from([2, 0])))?,
        (Array::from([3, 4]), Array::from([[1, 2, 103], [104, 5, 6]]))
    );
    assert_eq!(
        message(pick.call((&table, Array::from([3, 0])))),
        "gather: index 3 is out of range for an axis of length 3"
    );
    Ok(())
}

#[test]
fn mistakes_with_vmap_are_named() {
    let add = jit(vmap(|(a, b): (Tensor, Tensor)| a + b));
    let mistake = message(add.call((Array::from([1, 2]), Array::from([1, 2, 3]))));
    assert_eq!(mistake, "vmap: the first axes have lengths 2 and 3; capture what has no batch axis");
    assert!(message(add.call((Array::from([1, 2]), 1))).ends_with("is a scalar, and so has no rows"));
}

#[test]
fn custom_rules_hold_in_every_mode_and_order() -> Result<()> {
    // Deliberately not the derivatives of the function, so that its own would be found out.
    let forward = custom_jvp(Tensor::floor, |x: Tensor, _, dx| dx * x.square());
    let reverse = custom_vjp(Tensor::floor, |x: Tensor, _, dy| dy * x.square());
    for f in [&forward as &dyn Fn(Tensor) -> Tensor, &reverse] {
        assert_eq!(values(f(constant(2.5))), [2.0]);
        for (outer, inner) in MODES.into_iter().flat_map(|outer| MODES.map(|inner| (outer, inner))) {
            assert_eq!(
                [values(inner(f, constant(2.5))), values(outer(&|x| inner(f, x), constant(2.5)))],
                [[6.25], [5.0]]
            );
        }
        assert_eq!(values(grad(|x| vmap(f)(x).sum())(constant([2.0, 3.0]))), [4.0, 9.0]);
        assert_eq!(values(grad(|x| fold(x, constant([0, 1]), |x, _| f(x)))(constant(2.5))), [25.0]);
        let saved: Function = trace(|| f(input("x", DType::F64, [])))?.to_string().parse()?;
        assert_eq!(saved.derivative("x")?.compile()?.call(&[Array::from(3.0)])?, [Array::from(9.0)]);
    }
    Ok(())
}

#[test]
fn a_custom_rule_leaves_captures_their_own_derivative() {
    let scaled = |(x, scale): (Tensor, Tensor)| {
        custom_vjp(|x: Tensor| x * scale, |_, _, dy: Tensor| dy.clip(-1.0, 1.0))(x) * 5.0
    };
    let (by_x, by_scale) = grad(scaled)((constant(2.0), constant(3.0)));
    assert_eq!([values(by_x), values(by_scale)], [[1.0], [10.0]]);
}

#[test]
fn a_rule_that_is_not_linear_is_not_transposed() {
    let refusal = |rule: fn(Tensor, Tensor, Tensor) -> Tensor| {
        let [forward, reverse] = [
            MODES[0](&custom_vjp(Tensor::sin, rule), constant(2.0)),
            MODES[1](&custom_jvp(Tensor::sin, rule), constant(2.0)),
        ];
        assert_eq!(message(forward.eval()).replace("vjp", "jvp"), message(reverse.eval()));
        message(forward.eval()).replace("custom_vjp: this mode needs a rule that is linear in its vector: ", "")
    };
    assert_eq!(refusal(|_, _, v| v.clip(-1.0, 1.0)), "the vector goes into `clip`");
    assert_eq!(refusal(|x, _, v| cond(x.gt(0.0), || v * v, || v)), "the vector goes into `mul`");
    assert_eq!(refusal(|_, _, v| bounded_while_loop(9, v, |u| u.lt(5.0), |u| u + v)), "the vector goes into `less`");
    assert_eq!(refusal(|x, _, _| x.cos()), "a term lacks the vector as a factor");
    assert_eq!(refusal(|x, _, v| fold(x, arange(0, 2, 1), |sum, _| sum + v)), "a term lacks the vector as a factor");

    let looping =
        custom_vjp(Tensor::sin, |x: Tensor, _, v| fold(x.full_like(0), arange(0, 3, 1), |sum, _| sum * x + v));
    assert_eq!(values(MODES[0](&looping, constant(2.0))), [7.0]);
}

#[test]
fn a_rule_gets_the_result_and_so_need_not_call_itself() {
    let exp = custom_jvp(|x: Tensor| x.stop_gradient().exp(), |_, y, dx| y * dx);
    assert_eq!(values(grad(grad(grad(exp)))(constant(0.0))), [1.0]);

    fn endless(x: Tensor) -> Tensor {
        custom_jvp(Tensor::exp, |x, _, dx| endless(x) * dx)(x)
    }
    assert_eq!(message(jit(endless).call(1.0)), "custom_jvp: closures nest more than 100 deep; does one call itself?");
}

#[test]
fn the_zeros_of_an_elementwise_jacobian_are_exact() -> Result<()> {
    for len in [2, 50] {
        let both = jit(|x: Tensor| {
            [jacobian_forward(Tensor::sqrt)(x), jacobian_reverse(Tensor::sqrt)(x), (0.5 / x.sqrt()).diag()]
        });
        let [forward, reverse, wanted] =
            both.call(Array::from(Vec::from_iter((0..len).map(|i| f64::from(i % 2 * 4)))))?;
        assert_eq!([forward, reverse], [wanted.clone(), wanted]);
    }
    Ok(())
}

#[test]
fn a_gradient_by_a_capture_never_misses_a_path() {
    let inner = |w: Tensor| {
        let h = w * 2.0;
        vmap(|x: Tensor| (h * w * x).grad(w))(constant([1.0, 2.0])).sum()
    };
    let outside = constant(3.0);
    for outcome in [
        jit(move |w| fold(w, arange(0, 1, 1), |_, _| inner(w))).call(3.0),
        jit(move |_: Tensor| inner(outside)).call(3.0),
    ] {
        assert!(message(outcome).contains("which is captured"));
    }
}
