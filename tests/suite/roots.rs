//! `root`: its values, its derivatives, and how it fails.

use egrad::prelude::*;
use egrad::{ErrorKind, Result, root};

use crate::support::{MODES, assert_near, floats, is_close, message, unplaced};

/// The root from `guess`, which is an argument so that nothing is folded.
fn solved(f: fn(Tensor) -> Tensor, guess: impl Into<Array>) -> Result<Vec<f64>> {
    jit(move |guess: Tensor| root(f, guess)).call(guess.into()).map(|x| floats(&x))
}

fn cube_root(a: Tensor) -> Tensor {
    root(|x| x.powi(3) - a, a.full_like(1))
}

/// Two coupled equations whose root is `(sqrt(p[0]), p[1]/sqrt(p[0]))`, and whose Jacobian is not symmetric.
fn coupled(p: Tensor) -> Tensor {
    let equations = |x: Tensor| stack([x.slice(0) * x.slice(1), x.slice(0).square()], 0) - p.slice(stride(.., -1));
    root(equations, p.full_like(1))
}

fn coupled_in_closed_form(p: Tensor) -> Tensor {
    stack([p.slice(0).sqrt(), p.slice(1) / p.slice(0).sqrt()], 0)
}

#[test]
fn the_scale_of_the_root_and_of_the_residual_does_not_matter() -> Result<()> {
    let found = jit(|(wanted, scale, guess): (Tensor, Tensor, Tensor)| {
        root(|x| scale * (x.powi(3) + x - wanted.powi(3) - wanted), guess)
    });
    for (wanted, scale) in [0.0, 1e-12, 1.0, 1e12].into_iter().flat_map(|x| [1e-20, 1.0, 1e20].map(|it| (x, it))) {
        for guess in [0.0, 1.0, -5.0, wanted] {
            let x = found.call((wanted, scale, guess))?.item::<f64>()?;
            assert!(is_close(x, wanted, 4.0 * f64::EPSILON), "{x} for {wanted}, scaled by {scale}, from {guess}");
        }
    }
    for (wanted, scale) in [(0f32, 1e20f32), (1e-12, 1e-20), (1e-12, 1e20), (3.0, 1e-20), (1e12, 1e-20)] {
        let x = found.call((wanted, scale, 1f32))?.item::<f32>()?;
        assert!(is_close(x.into(), wanted.into(), 4e-7), "{x} for {wanted}, scaled by {scale}");
    }
    Ok(())
}

#[test]
fn each_unknown_and_equation_of_a_system_has_its_own_scale() -> Result<()> {
    let f = |x: Tensor| {
        let [small, large, zero] = [0, 1, 2].map(|i| x.slice(i));
        let (u, v) = (small * 1e12, large * 1e-12);
        stack([1e20 * (u * u + v + zero - 7.0), 1e-20 * (u - v * v + 7.0), zero.sin()], 0)
    };
    let x = solved(f, [1e-12, 2e12, 0.5])?;
    assert!(is_close(x[0], 2e-12, 1e-15) && is_close(x[1], 3e12, 1e-15) && x[2].abs() < 1e-15, "{x:?}");
    Ok(())
}

#[test]
fn a_residual_that_cancels_is_solved_as_far_as_its_rounding_allows() -> Result<()> {
    assert!((solved(|x| x.exp() - 1.0 - 1e-12, 0.0)?[0] - 1e-12).abs() < 3e-16);
    assert!((solved(|x| (x + 1e6) - 1e6 - 0.1, 5.0)?[0] - 0.1).abs() < 2e-10);
    // This one only seems to: it is computed as `softplus`.
    assert!(is_close(solved(|x| (1.0 + x.exp()).log() - 1e-30, 0.0)?[0], 1e-30f64.ln(), 1e-15));
    Ok(())
}

#[test]
fn the_line_search_saves_a_step_that_overshoots_or_leaves_the_domain() -> Result<()> {
    assert_eq!(solved(Tensor::atan, 10.0)?, [0.0]);
    assert!(is_close(solved(|x| x.log() + 3.0, 20.0)?[0], (-3f64).exp(), 1e-15));
    assert!(is_close(solved(|x| x.exp() - 1e100, 0.0)?[0], 1e100f64.ln(), 1e-15));
    Ok(())
}

#[test]
fn unknowns_keep_their_shape_and_may_be_many() -> Result<()> {
    let a = constant([[4.0, 1.0], [0.0, 9.0]]);
    assert_near(&root(|x| x.matmul(x) - a, eye(DType::F64, 2)).eval()?, &Array::from([[2.0, 0.2], [0.0, 3.0]]));
    assert_eq!(root(|x| x, zeros(DType::F64, [0, 2])).eval()?.shape(), [0, 2]);

    // Bratu's problem, whose solution has a height of 0.140539 in the middle.
    let bratu = |u: Tensor| {
        let padded = u.pad([(1, 1)]);
        (padded.slice(2..) - 2.0 * u + padded.slice(..-2)) * 1600.0 + u.exp()
    };
    for dtype in [DType::F32, DType::F64] {
        assert!((solved(bratu, Array::zeros(dtype, [39])?)?[19] - 0.140539).abs() < 2e-5);
    }
    Ok(())
}

#[test]
fn failing_to_converge_is_an_error_that_says_why() {
    type Case = (fn(Tensor) -> Tensor, f64, &'static str);
    let cases: [Case; 12] = [
        (|x| x * x + 1.0, 0.7, ""),
        (|x| x * x + 1e-30, 0.7, ""),
        (|x| 1e-20 * (x * x + 1.0), 3.0, ""),
        (|x| x * x - 2.0 * x + 1.0 + 1e-16, 3.0, ""),
        (|x| x + (x - 1.0).sign() - 0.5, 3.0, "no step comes closer"),
        (Tensor::exp, 0.0, "it was still moving"),
        (Tensor::exp, -700.0, "the Jacobian is singular"),
        (|x| x.tanh() - 1.0, 0.0, "the Jacobian is singular"),
        (Tensor::tan, std::f64::consts::FRAC_PI_2, "the Jacobian is singular"),
        (|x| x * x - 1.0, 0.0, "the Jacobian is singular"),
        (|x| x.sqrt() - 2.0, -1.0, "the function or its Jacobian is NaN"),
        (|x| x - 1.0, f64::NAN, "the function or its Jacobian is NaN"),
    ];
    for (number, (f, guess, cause)) in cases.into_iter().enumerate() {
        let outcome = solved(f, guess);
        assert!(outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::Runtime), "case {number}: {outcome:?}");
        let error = unplaced(outcome);
        assert!(error.contains(&format!("`root` did not converge: {cause}")), "case {number}: {error}");
        assert!(error.contains("tests/suite/roots.rs"), "{error}");
    }
    let parallel = |x: Tensor| x.sum() - constant([1.0, 2.0]);
    assert!(message(solved(parallel, [0.0, 0.0])).ends_with("the Jacobian is singular"));
    assert!(message(jit(grad(|a: Tensor| root(|x| x * x - a, a))).call(-4.0)).contains("did not converge"));
}

#[test]
fn an_equation_must_fit_its_unknowns() {
    assert_eq!(message(solved(|x| x, 1)), "root: the guess must be of floats, not i32[]");
    assert_eq!(message(solved(|x| x.cast(DType::F32), 1.0)), "root: the guess is f64[], but the function gives f32[]");
    assert!(message(solved(Tensor::sum, [1.0, 2.0])).starts_with("root: needs as many equations as unknowns"));
}

#[test]
fn three_orders_of_derivatives_are_right_in_any_mix_of_modes() -> Result<()> {
    fn derivative(modes: &[bool], a: Tensor) -> Tensor {
        match modes {
            [] => cube_root(a),
            [true, inner @ ..] => jvp(|a| derivative(inner, a))((a, a.full_like(1))).1,
            [false, inner @ ..] => grad(|a| derivative(inner, a))(a),
        }
    }
    let wanted = [2.0, 1.0 / 12.0, -1.0 / 144.0, 5.0 / 3456.0];
    for (order, bits) in (0..4).flat_map(|order| (0..1 << order).map(move |bits| (order, bits))) {
        let modes: Vec<_> = (0..order).map(|bit| bits >> bit & 1 == 1).collect();
        let options = Options::new().math(MODES[bits % 3]);
        let found = jit(move |a| derivative(&modes, a)).with_options(options).call(8.0)?.item::<f64>()?;
        assert!(is_close(found, wanted[order], 1e-14), "order {order}, modes {bits:b}: {found}");
    }
    assert!(is_close(jit(grad(cube_root)).call(8f32)?.item::<f32>()?.into(), wanted[1], 1e-6));
    Ok(())
}

#[test]
fn a_system_has_the_derivatives_of_its_closed_form() -> Result<()> {
    let derivatives = |f: fn(Tensor) -> Tensor| {
        let second = move |p| hessian(|p| f(p).sin().sum())(p);
        jit(move |p| [jacobian_forward(f)(p), jacobian_reverse(f)(p), second(p), jacobian(second)(p)])
            .call(Array::from([4.0, 3.0]))
    };
    assert_near(&derivatives(coupled)?, &derivatives(coupled_in_closed_form)?);
    Ok(())
}

#[test]
fn only_what_the_equation_captures_has_a_derivative() -> Result<()> {
    // `edge` has an infinite slope and `row` has none, which must not disturb the others.
    let f = |(a, guess, edge, row): (Tensor, Tensor, Tensor, Tensor)| {
        grad(|(a, guess): (Tensor, Tensor)| root(|x| x * x - a.gather(row, 0) + edge.sqrt(), guess))((a, guess))
    };
    let found = jit(f).with_options(Options::new().math(Math::Strict)).call((Array::from([1.0, 4.0]), 3.0, 0.0, 1))?;
    assert_eq!(found, (Array::from([0.0, 0.25]), Array::from(0.0)));
    Ok(())
}

#[test]
fn a_batch_has_a_root_for_each_example() -> Result<()> {
    let both_ways = |f: fn(Tensor) -> Tensor| {
        let loss = move |p| f(p).sin().sum();
        jit(move |all| [vmap(f)(all), vmap(grad(loss))(all), grad(|all| vmap(loss)(all).sum())(all)])
            .call(Array::from([[4.0, 3.0], [1.0, 1.0], [1e6, -2.0]]))
    };
    assert_near(&both_ways(coupled)?, &both_ways(coupled_in_closed_form)?);

    let shared = |a: Tensor| vmap(|guess| root(|x| x * x - a, guess))(constant([-1.0, 1.0, 7.0]));
    assert_near(&jit(jacobian(shared)).call(4.0)?, &Array::from([-0.25, 0.25, 0.25]));
    let square_roots = jit(vmap(|a: Tensor| root(|x| x * x - a, a)));
    assert!(message(square_roots.call(Array::from([4.0, -4.0, 9.0]))).contains("`root` did not converge"));
    Ok(())
}

#[test]
fn sparse_derivatives_go_through_a_root() -> Result<()> {
    let f = |all: Tensor| vmap(coupled)(all.reshape([-1, 2]));
    let (loss, at) = (move |all| f(all).sin().sum(), Array::from([4.0, 3.0, 1.0, 2.0, 9.0, -1.0]));
    let (slopes, curvatures) =
        jit(move |x| (egrad::sparse_jacobian(f)(x), egrad::sparse_hessian(loss)(x))).call(&at)?;
    let dense = jit(move |x| [jacobian(f)(x).reshape([6, 6]), hessian(loss)(x)]).call(&at)?;
    assert_near(&[slopes.to_dense()?, curvatures.to_dense()?], &dense);
    assert!(slopes.pattern.entries() <= 12);
    Ok(())
}

#[test]
fn roots_nest_in_loops_and_in_each_other() -> Result<()> {
    // Implicit Euler for `y' = -rate*y^2`, whose step is a quadratic equation.
    let integrated = |step: fn(Tensor, Tensor) -> Tensor| {
        let end = move |rate: Tensor| fold(constant(1.0), arange(0, 20, 1), |y, _| step(y, 0.1 * rate));
        jit(move |rate| [end(rate), grad(end)(rate), hessian(end)(rate)]).call(2.0)
    };
    assert_near(
        &integrated(|y, h| root(|next| next - y + h * next * next, y))?,
        &integrated(|y, h| ((1.0 + 4.0 * h * y).sqrt() - 1.0) / (2.0 * h))?,
    );

    let cube = jit(value_and_grad(|a: Tensor| root(|x| cube_root(x) - a, a)));
    assert_near(&cube.call(2.0)?, &(Array::from(8.0), Array::from(12.0)));
    let shot = |end: Tensor| root(|y| fold(y, arange(0, 1000, 1), |y, _| y * 1.001) - end, end);
    assert_near(&jit(grad(shot)).call(2.0)?, &Array::from(1.001f64.powi(-1000)));
    Ok(())
}

#[test]
fn graph_text_keeps_the_solver_its_derivatives_and_its_error() -> Result<()> {
    let text = trace(|| {
        let a = input("a", DType::F64, []);
        root(|x| x * x - a, a)
    })?
    .to_string();
    let reloaded: Function = text.parse()?;
    assert_eq!(reloaded.to_string(), text);
    let curvature = reloaded.derivative("a")?.derivative("a")?.compile()?;
    assert_near(&curvature.call(&[4.0.into()])?, &vec![Array::from(-1.0 / 32.0)]);

    let optimized = reloaded.optimize()?.to_string().parse::<Function>()?.compile()?;
    assert_eq!(optimized.call(&[9.0.into()])?, [Array::from(3.0)]);
    assert!(message(optimized.call(&[(-4.0).into()])).contains("`root` did not converge"));
    Ok(())
}
