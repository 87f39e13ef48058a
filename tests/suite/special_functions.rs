//! The special functions and the tails of the others, with their derivatives.

use egrad::Result;
use egrad::prelude::*;

use crate::support::{assert_near, cases, floats, is_close, message, noise, value, values};

/// The file has mpmath's values of each function and of its first four derivatives, rounded from 90 digits or more.
#[test]
fn four_derivatives_keep_their_digits_at_the_edges() {
    let numbers = |list: &serde_json::Value| serde_json::from_value::<Vec<f64>>(list.clone()).unwrap();
    for case in cases("special-functions.jsonl") {
        let (text, xs) = (case["expr"].as_str().unwrap(), numbers(&case["x"]));
        let f = Function::from_formula(text, DType::F64, &[]).unwrap();
        case["orders"].as_array().unwrap().iter().enumerate().fold(f, |f, (order, wanted)| {
            let compiled = f.compile().unwrap();
            for (&x, wanted) in xs.iter().zip(numbers(wanted)) {
                let found = compiled.call(&[Array::from(x)]).unwrap()[0].item().unwrap();
                assert!(is_close(found, wanted, 1e-12), "{text}, order {order}, at {x:e}: {found:e}, not {wanted:e}");
            }
            f.derivative("x").unwrap()
        });
    }
}

#[test]
fn sinc_has_its_taylor_coefficients_at_zero() {
    for order in 0..12 {
        let size = std::f64::consts::PI.powi(order) / f64::from(order + 1);
        let wanted = [size, 0.0, -size, 0.0][order as usize % 4];
        assert!(is_close(value("sinc(x)", order as usize, Math::Default, 0.0)[0], wanted, 1e-14), "order {order}");
    }
}

#[test]
fn the_ends_of_each_domain_follow_scipy() {
    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;
    let cases: [(&str, usize, &[f64], &[f64]); 22] = [
        ("asinh(x)", 0, &[-INF, INF, NAN], &[-INF, INF, NAN]),
        ("acosh(x)", 0, &[-1e20, -2.0, 0.5, 1.0, INF], &[NAN, NAN, NAN, 0.0, INF]),
        ("atanh(x)", 0, &[-1.0, 1.0, 2.0, INF], &[-INF, INF, NAN, NAN]),
        ("exp2(x)", 0, &[-INF, -3.0, 0.0, 40.0, 2000.0], &[0.0, 0.125, 1.0, 1099511627776.0, INF]),
        ("cbrt(x)", 0, &[-INF, -27.0, 0.0, 64.0, 1000.0], &[-INF, -3.0, 0.0, 4.0, 10.0]),
        ("cbrt(x)", 1, &[0.0], &[INF]),
        ("sinc(x)", 0, &[0.0, 1.0, -2.0, 1e20], &[1.0, 0.0, 0.0, 0.0]),
        ("log1mexp(x)", 0, &[-INF, 0.0, 1.0], &[0.0, -INF, NAN]),
        ("log1mexp(x)", 1, &[-INF, 0.0], &[0.0, -INF]),
        ("gamma(x)", 0, &[-2.0, 0.0, 1.0, 5.0, 200.0], &[NAN, INF, 1.0, 24.0, INF]),
        ("ndtr(x)", 0, &[-INF, 0.0, INF], &[0.0, 0.5, 1.0]),
        ("log_ndtr(x)", 0, &[-INF, INF, NAN], &[-INF, 0.0, NAN]),
        ("erfcx(x)", 0, &[-INF, -30.0, INF, NAN], &[INF, INF, 0.0, NAN]),
        ("erfinv(x)", 0, &[-1.0, 0.0, 1.0, 1.5], &[-INF, 0.0, INF, NAN]),
        ("hypot(x, nan)", 0, &[-INF, 1.0], &[INF, NAN]),
        ("hypot(x, 0)", 1, &[-INF, -2.0, 0.0], &[-1.0, -1.0, 0.0]),
        ("logaddexp(x, -inf)", 1, &[-INF, 2.0], &[0.0, 1.0]),
        ("logaddexp(x, 2)", 2, &[2.0], &[0.25]),
        ("xlogy(0, x)", 1, &[0.0, 2.0], &[0.0, 0.0]),
        ("xlogy(x, 1)", 1, &[0.0], &[0.0]),
        ("xlog1py(0, x)", 2, &[-1.0, 2.0], &[0.0, 0.0]),
        ("betaln(x, 1)", 0, &[0.0, 1.0, INF], &[INF, 0.0, -INF]),
    ];
    for (text, order, xs, wanted) in cases {
        for dtype in [DType::F32, DType::F64] {
            let found = value(text, order, Math::Default, Array::from(xs).cast(dtype));
            assert!(
                found.iter().zip(wanted).all(|(&a, &b)| is_close(a, b, 0.0)),
                "{text}, {order}, {dtype}: {found:?}"
            );
        }
    }
}

#[test]
fn a_running_product_goes_in_order_and_has_slopes_at_its_zeros() {
    let cumprod = |order, x: [f64; 4]| value("cumprod(x)", order, Math::Default, x);
    assert_eq!(cumprod(0, [0.0, 1e200, 1e200, 2.0]), [0.0; 4]);
    assert_eq!(cumprod(1, [3.0, 0.0, 0.0, 2.0]), [1.0, 3.0, 0.0, 0.0]);
    assert_eq!(cumprod(2, [3.0, 0.0, 0.0, 2.0]), [1.0, 10.0, 9.0, 0.0]);
}

/// The determinant as a polynomial, whose derivatives need no care at a singular matrix.
fn triple_product(a: Tensor) -> Tensor {
    a.slice(0).dot(a.slice(1).cross(a.slice(2)))
}

#[test]
fn a_determinant_has_every_derivative_at_every_rank() -> Result<()> {
    let orders = |det: fn(Tensor) -> Tensor| {
        jit(move |a: Tensor| (det(a), grad(det)(a), hessian(det)(a), jacobian(hessian(det))(a)))
    };
    let (found, wanted) = (orders(Tensor::det), orders(triple_product));
    let singular = [
        [[0.0; 3]; 3],
        [[0.0, 0.0, 0.0], [0.0, 2.0, -1.0], [0.0, 4.0, -2.0]],
        [[0.0, 2.0, 3.0], [0.0, 5.0, 6.0], [0.0, 8.0, 1.0]],
        [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]],
    ];
    for a in singular.map(Array::from).into_iter().chain([noise(DType::F64, &[3, 3])]) {
        assert_near(&found.call(&a)?, &wanted.call(&a)?);
    }
    Ok(())
}

#[test]
fn determinants_keep_their_range_and_their_nans() {
    let of = |a: Tensor| [a.det(), a.slogdet().0, a.slogdet().1].map(|result| values(result)[0]);
    assert!(is_close(of(constant([1e300, -1e300, 1e-300, 1e-299]).diag())[0], -10.0, 1e-15));
    assert_eq!(of(constant([[1.0, 2.0], [2.0, 4.0]])), [0.0, 0.0, f64::NEG_INFINITY]);
    assert_eq!(of(zeros(DType::F64, [0, 0])), [1.0, 1.0, 0.0]);
    assert!(of(constant([[0.0, 1.0], [f64::NAN, 0.0]])).iter().all(|result| result.is_nan()));
    assert_eq!(message(ones(DType::F64, [2, 3]).inv().eval()), "inv: needs square matrices, not (2, 3)");
}

#[test]
fn dot_follows_numpy_at_every_rank() -> Result<()> {
    let pairs = jit(|(v, a, t): (Tensor, Tensor, Tensor)| {
        vec![
            (v.sum().dot(a), v.sum() * a),
            (v.dot(v), einsum("i,i", [v, v])),
            (t.dot(v), einsum("abi,i", [t, v])),
            (v.dot(t), einsum("i,aib", [v, t])),
            (t.dot(a), einsum("abi,ic", [t, a])),
            (a.dot(t), einsum("ai,bic", [a, t])),
            (t.dot(t), einsum("abi,cid", [t, t])),
        ]
    });
    let [v, a, t] = [&[3][..], &[3, 3], &[2, 3, 3]].map(|shape| noise(DType::F64, shape));
    pairs.call((v, a, t))?.iter().for_each(|(found, wanted)| assert_near(found, wanted));
    assert_eq!(floats(&constant([[[1, 2], [3, 4]], [[5, 6], [7, 9]]]).trace().eval()?), [5.0, 14.0]);
    Ok(())
}
