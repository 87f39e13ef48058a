//! The floating-point contract of `docs/numerics.md`.

use egrad::prelude::*;
use egrad::{Port, Result};
use serde_json::Value;

use crate::support::{MODES, call, cases, differentiated, floats, formula, is_close, value};

/// The slope of `sin(x)/x` cancels near 0. That of `sinc` does not.
const KNOWN_MISSES: [&str; 1] = ["sinx-over-x-grad"];

fn array(value: &Value, dtype: DType) -> Array {
    Array::from_text(&value.to_string().replace('"', ""), dtype).unwrap()
}

fn passes(case: &Value) -> bool {
    let dtype = case["dtype"].as_str().unwrap().parse().unwrap();
    let at: Vec<_> =
        case["at"].as_object().unwrap().iter().map(|(name, value)| (name.as_str(), array(value, dtype))).collect();
    let ports: Vec<_> = at.iter().map(|(name, array)| Port::new(*name, dtype, array.shape())).collect();
    let f = differentiated(Function::from_formula(case["expr"].as_str().unwrap(), dtype, &ports).unwrap(), case);
    let found = call(&f, Math::Default, &at).unwrap().remove(0);
    let allowed = case["want_any"].as_array().map_or(std::slice::from_ref(&case["want"]), Vec::as_slice);
    allowed.iter().filter(|&wanted| wanted != "error").map(|wanted| array(wanted, DType::F64)).any(|wanted| {
        let mut pairs = floats(&found).into_iter().zip(floats(&wanted));
        found.shape() == wanted.shape() && pairs.all(|(a, b)| is_close(a, b, case["rtol"].as_f64().unwrap()))
    })
}

#[test]
fn inputs_on_which_other_systems_have_gone_wrong() {
    let cases = [cases("edge-values.jsonl"), cases("hard-values.jsonl")].concat();
    let failing: Vec<_> = cases.iter().filter(|case| !passes(case)).map(|case| case["id"].as_str().unwrap()).collect();
    assert_eq!((cases.len(), failing), (151, KNOWN_MISSES.to_vec()));
}

#[test]
fn a_branch_not_taken_contributes_zero_at_every_order_in_every_mode() {
    let guarded = [
        "where(x > 0, sqrt(x), 0)",
        "where(x > 0, x*log(x), 1)^2",
        "sqrt(relu(x))",
        "log(maximum(x, 0) + 1e-320)",
        "minimum(1/(x + 4)^2, 2)",
        "acos(clip(x, -1, 1))",
        "where(x < 0, 0, where(x < 9, sqrt(x), log(x)))",
        "where(x > 0, transpose(reshape(sqrt(x), [1, 1]))[0], 0)",
        "where(concat([x, x]) > 0, concat([log(x), pad(sqrt(x), [1, 0])[1:]]), 0)",
        "where(x > [[0], [1]], sqrt(x), 0)",
        "where(x > 0, gather(sqrt(x), [0, 0]), 0)",
        "where(x > 0, cast(sqrt(cast(x, f32)), f64), 0)",
        "s = sqrt(x)\nwhere(x > 0, s, 0) + where(x > 1, s^3, 0)",
    ];
    for (text, math) in guarded.into_iter().flat_map(|text| MODES.map(|math| (text, math))) {
        for order in 1..=3 {
            assert_eq!(value(text, order, math, [-4.0]), [0.0], "{text}, order {order}, {math}");
        }
    }
}

#[test]
fn a_nan_in_the_branch_that_is_taken_stays() {
    for text in
        ["where(x < 0, sqrt(x), x)", "relu(sqrt(x))", "maximum(1, sqrt(x))", "clip(sqrt(x), 0, 1)", "max(sqrt(x))"]
    {
        assert!(MODES.into_iter().all(|math| value(text, 1, math, [-4.0])[0].is_nan()), "{text}");
    }
}

#[test]
fn kinks_and_ties_have_the_documented_slopes() {
    let cases: [(&str, &[f64]); 8] = [
        ("abs(x)", &[0.0, 0.0]),
        ("relu(x)", &[0.0, 0.0]),
        ("norm(x)", &[0.0, 0.0]),
        ("sqrt(x)", &[f64::INFINITY; 2]),
        ("maximum(x, 0) + 2*minimum(0, x)", &[1.5, 1.5]),
        ("max(x) + 2*min(x)", &[1.5, 1.5]),
        ("x^[0, 1]", &[0.0, 1.0]),
        ("[0, 1]^(x + 2)", &[0.0, 0.0]),
    ];
    for (text, wanted) in cases {
        assert!(MODES.into_iter().all(|math| value(text, 1, math, [0.0, 0.0]) == wanted), "{text}");
    }
}

#[test]
fn only_fast_math_regroups_the_users_arithmetic() {
    let cases = [
        ("(x + 1e14) - 1e14", 0.001, 0.0, 0.001),
        ("x*0", f64::INFINITY, f64::NAN, 0.0),
        ("x - x", f64::NAN, f64::NAN, 0.0),
    ];
    for (text, x, as_written, as_algebra) in cases {
        let found = MODES.map(|math| value(text, 0, math, x)[0]);
        assert!(
            found.iter().zip([as_written, as_written, as_algebra]).all(|(&a, b)| is_close(a, b, 0.0)),
            "{text}: {found:?}"
        );
    }
}

#[test]
fn the_value_has_the_same_bits_with_and_without_its_gradient() -> Result<()> {
    let f = formula("(x*x*x - 0.1*x*x)*(x/3) + exp(x*x)*x/7");
    for x in [0.1, 0.7, -1.3, 2.9] {
        let alone = call(&f, Math::Strict, &[("x", x.into())])?;
        assert_eq!(call(&f.with_gradients(["x"])?, Math::Default, &[("x", x.into())])?[0], alone[0]);
    }
    Ok(())
}

#[test]
fn strict_math_stabilises_derivatives_but_not_values() {
    assert_eq!(MODES.map(|math| value("log(1 + exp(x))", 0, math, 1000.0)[0]), [f64::INFINITY, 1000.0, 1000.0]);
    assert_eq!(MODES.map(|math| value("log(1 + exp(x))", 1, math, 1000.0)[0]), [1.0; 3]);
    assert_eq!(value("log(1 - 1/(1 + exp(-x)))", 0, Math::Default, 900.0), [-900.0]);
    assert_eq!((1.0 + constant(1000.0).exp()).log().eval().unwrap(), Array::from(1000.0));
}

#[test]
fn strict_math_gives_a_constant_the_bits_of_an_input() {
    let xs = Vec::from_iter((1..200).map(|i| f64::from(i) / 37.0));
    for dtype in [DType::F32, DType::F64] {
        let x = Array::from(xs.clone()).cast(dtype);
        for text in ["exp(v)", "tanh(v)", "sin(v)", "v^1.7", "sum(v)", "softmax(v)", "sqrt(v)/3 + v^2"] {
            let [given, constant] = ["x".to_owned(), format!("constant({:?}, {dtype})", floats(&x))]
                .map(|v| value(&format!("v = {v}; {text} + 0*x"), 0, Math::Strict, &x));
            assert_eq!(given, constant, "{text}, {dtype}");
        }
    }
}

#[test]
fn strict_math_leaves_a_derivative_unsimplified() {
    assert!(value("x*sqrt(x)", 1, Math::Strict, 0.0)[0].is_nan());
    assert_eq!(value("x*sqrt(x)", 1, Math::Default, 0.0), [0.0]);
}

#[test]
fn compiled_algebra_costs_neither_range_nor_accuracy() {
    let cases = [
        ("1e-200/x", 2, 1e-150, 2e250),
        ("(x/1e200)^3", 1, 2e200, 1.2e-199),
        ("log(x)^2/x", 1, 1e150, -1.1860193195786574e-295),
        ("(x - 9)^13 + (x - 9)^14", 1, 9.0009765625, 13.013671875 * 2f64.powi(-120)),
        ("(1e-200*x)^2", 1, 1e200, 2e-200),
        ("(x/1e-160)^2", 1, 1e-160, 2e160),
        ("exp(-(x/1e-170)^2)", 1, 0.0, 0.0),
        ("x/(1 + exp(-x))", 1, -1000.0, 0.0),
        ("3*exp(2*x)/(1 + exp(2*x))", 1, 20.0, 6.0 * 4.248354255291589e-18),
        ("sigmoid(x)", 2, 40.0, -4.248354255291589e-18),
        ("asin(x)", 1, 1.0 - 2f64.powi(-40), 741455.2001896338),
        ("atan2(x, 3e-200)", 1, 4e-200, 1.2e199),
        ("atan2(x, 3e200)", 1, 4e200, 1.2e-201),
    ];
    for (text, order, x, wanted) in cases {
        let found = value(text, order, Math::Default, x)[0];
        assert!(is_close(found, wanted, 1e-9), "{text}: {found:e}, not {wanted:e}");
    }
}

#[test]
fn a_factor_is_not_squared_before_it_meets_the_others() -> Result<()> {
    let ports = [Port::new("x", DType::F64, [8])];
    let f = Function::from_formula("sum((s*x)^2)", DType::F64, &ports)?.with_gradients(["x"])?;
    let found = call(&f, Math::Default, &[("s", 1e160.into()), ("x", [1e-160; 8].into())])?;
    assert!(is_close(floats(&found[1])[0], 2e160, 1e-15), "{found:?}");
    assert!(value("log(cosh(x))", 2, Math::Default, 46.0f32)[0].abs() < 1e-4);
    Ok(())
}

#[test]
fn the_gradient_of_gather_is_summed_accurately() -> Result<()> {
    let indices = Array::from((0..3_000_000).map(|i| i % 2).collect::<Vec<i32>>());
    let slope =
        jit(|(w, i): (Tensor, Tensor)| w.gather(i, 0).mean().grad(w)).call((Array::from([1.0f32, 2.0]), indices))?;
    assert!(floats(&slope).iter().all(|&share| is_close(share, 0.5, 1e-6)), "{slope}");
    Ok(())
}
