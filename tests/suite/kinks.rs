//! Derivatives where `abs`, `norm` or `hypot` is zero.

use std::f64::consts::PI;

use egrad::Result;
use egrad::prelude::*;

use crate::support::{MODES, assert_near, call, floats, is_close, shaped, value};

/// Functions of `r`, and their curvature at 0; which is 0 for a true kink.
const PROFILES: [(&str, f64); 17] = [
    ("r^2", 2.0),
    ("(r/2)*(r/2)", 0.5),
    ("cos(r)", -1.0),
    ("sin(pi*r)^2", 2.0 * PI * PI),
    ("log(cosh(r))", 1.0),
    ("r - log1p(r)", 1.0),
    ("where(r <= 1, r^2/2, r - 0.5)", 1.0),
    ("minimum(r, 1)^2/2 + (r - minimum(r, 1))", 1.0),
    ("q = clip(r, 0, 1); q^2/2 + (r - q)", 1.0),
    ("maximum(0, r/2)^2 + relu(r)^2", 2.5),
    ("(1 + sqrt(3)*r/0.7)*exp(-sqrt(3)/0.7*r)", -3.0 / 0.49),
    ("relu(1 - abs(r))^4*(4*r + 1)", -20.0),
    ("r^2 + cos(r)", 1.0),
    ("r^3", 0.0),
    ("r", 0.0),
    ("exp(-r)", 0.0),
    ("cos(r) + r/1000", 0.0),
];

#[test]
fn the_curvature_is_the_profiles_in_every_mode() {
    for ((profile, wanted), math) in PROFILES.into_iter().flat_map(|case| MODES.map(|math| (case, math))) {
        for radius in ["abs(x)", "norm(x)", "hypot(x[0], x[1])"] {
            let found = value(&format!("r = {radius}; {profile}"), 2, math, [0.0, 0.0]);
            assert!(found.iter().all(|&it| is_close(it, wanted, 1e-14)), "{profile} of {radius}, {math}: {found:?}");
        }
    }
}

#[test]
fn a_hessian_at_the_kink_is_the_curvature_times_the_identity() -> Result<()> {
    for ((profile, wanted), math) in PROFILES.into_iter().flat_map(|case| MODES.map(|math| (case, math))) {
        for radius in ["abs(x)", "norm(x)", "hypot(x[0], x[1])"] {
            let f = shaped(&format!("r = {radius}; {profile}"), DType::F64, &[("x", &[2])]).with_hessians(["x"])?;
            let found = floats(&call(&f, math, &[("x", [0.0, 0.0].into())])?[1]);
            let is_right = found.iter().zip([wanted, 0.0, 0.0, wanted]).all(|(&a, b)| is_close(a, b, 1e-14));
            assert!(is_right, "{profile} of {radius}, {math}: {found:?}");
        }
    }
    Ok(())
}

#[test]
fn the_corners_of_a_softplus_by_hand_cancel() {
    let spellings = [
        ("relu(x) - x*0.3 + log(1 + exp(-abs(x)))", "softplus(x) - x*0.3"),
        ("log1p(exp(-abs(x))) + (1 + maximum(0, x))", "softplus(x) + 1"),
        ("minimum(x, 0) - log1p(exp(-abs(x)))", "-softplus(-x)"),
        ("maximum(x, 3*x) + log1p(exp(-abs(3*x - x)))", "logaddexp(x, 3*x)"),
    ];
    for ((text, smooth), math) in spellings.into_iter().flat_map(|case| MODES.map(|math| (case, math))) {
        for (order, x) in (0..3).flat_map(|order| [-2.0, 0.0, 0.5].map(|x| (order, x))) {
            let [found, wanted] = [text, smooth].map(|text| value(text, order, math, x)[0]);
            assert!(is_close(found, wanted, 1e-14), "{text}, order {order}, at {x}, {math}: {found}, not {wanted}");
        }
    }
    // The loss of a confident, right answer keeps the digits that this spelling is chosen for.
    assert!(is_close(value("relu(x) - x + log1p(exp(-abs(x)))", 0, Math::Default, 50.0)[0], (-50f64).exp(), 1e-14));
}

#[test]
fn a_radius_that_is_written_twice_is_one() {
    assert_eq!(value("abs(x)*abs(x)", 2, Math::Default, 0.0), [2.0]);
    assert_eq!(value("(1 + abs(x - 2))*exp(-abs(2 - x))", 2, Math::Default, 2.0), [-1.0]);
    assert_eq!(value("(1 + norm(2*x))*exp(-norm(2*x))", 2, Math::Default, [0.0f32, 0.0]), [-4.0, -4.0]);
}

#[test]
fn two_kinks_at_once_stay_apart() {
    assert_eq!(value("abs(x[0])*abs(x[1])", 2, Math::Default, [0.0, 0.0]), [0.0, 0.0]);
    assert_eq!(value("cos(abs(x[0])) + exp(abs(x[1]))", 2, Math::Default, [0.0, 0.0]), [-1.0, 0.0]);
    let many = (0..9).map(|i| format!("{i}*abs(x[{i}])^2")).collect::<Vec<_>>().join(" + ");
    assert_eq!(value(&many, 2, Math::Default, [0.0; 9]), Vec::from_iter((0..9).map(|i| f64::from(2 * i))));
}

#[test]
fn a_sign_times_a_function_of_the_absolute_value_has_its_slope() {
    assert_eq!(value("sign(x)*log1p(abs(x))", 1, Math::Default, [0.0, -1.0]), [1.0, 0.5]);
    assert_eq!(value("sign(x)*(1 + abs(x))", 1, Math::Default, 0.0), [0.0]);
    assert_eq!(value("sign(x[0])*abs(x[1])", 1, Math::Default, [0.0, 0.0]), [0.0, 0.0]);
}

/// A Gaussian process's log determinant, for a `kernel` of the differences of its points.
fn log_determinant(points: Tensor, kernel: impl Fn(Tensor) -> Tensor) -> Tensor {
    (kernel(points.expand_dims(1) - points) + eye(DType::F64, points.dim(0))).logdet()
}

#[test]
fn every_order_of_the_two_modes_gives_the_smooth_functions_hessian() -> Result<()> {
    let kinked = |x| log_determinant(x, |d| (-(d.norm_over(-1) / 2.0).square() * 4.0).exp());
    let smooth = |x| log_determinant(x, |d| (-d.square().sum_over(-1)).exp());
    // Two of the points are one.
    let at = Array::from([[0.1, 0.7], [0.5, -0.2], [0.5, -0.2]]);
    let all = jit(move |x: Tensor| {
        vec![
            hessian(kinked)(x),
            jacobian_reverse(grad(kinked))(x),
            jacobian_forward(jacobian_forward(kinked))(x),
            jacobian_reverse(jacobian_forward(kinked))(x),
            vmap(hessian(kinked))(x.expand_dims(0)).slice(0),
            scan(x.sum(), x.expand_dims(0), |carry, x| (carry, hessian(kinked)(x))).1.slice(0),
        ]
    });
    let wanted = jit(hessian(smooth)).call(&at)?;
    all.call(&at)?.iter().for_each(|found| assert_near(found, &wanted));
    Ok(())
}

#[test]
fn a_saved_gradient_keeps_its_curvature() -> Result<()> {
    let saved: Function = shaped("cos(norm(x))", DType::F64, &[("x", &[2])]).derivative("x")?.to_string().parse()?;
    let curvature = jit(jacobian(move |x: Tensor| saved.apply(&[x])[0]));
    assert_eq!(curvature.call(Array::from([0.0, 0.0]))?, Array::from([[-1.0, 0.0], [0.0, -1.0]]));
    Ok(())
}

#[test]
fn a_first_derivative_pays_nothing() -> Result<()> {
    let slope = shaped("cos(abs(x))", DType::F64, &[]).derivative("x")?;
    assert_eq!(slope.optimize()?.formula().bare().to_string(), "-1*sin(abs(x))*sign(x)");
    Ok(())
}
