//! The stabilisations: each idiom in its spellings, and its near misses.

use egrad::prelude::*;

use crate::support::{is_close, value};

/// A function's stable form, the points at which the others overflow or cancel, and those others.
#[rustfmt::skip]
const IDIOMS: [(&str, &[f64], &[&str]); 20] = [
    ("abs(x) - log(2)", &[-800.0, 800.0], &["log(cosh(x))", "log((exp(-x) + exp(x))/2)", "-log(1/cosh(x))", "-log(1 - tanh(x)^2)/2", "log(3*cosh(x)^2)/2 - log(3)/2"]),
    ("asinh(x - 1)", &[-1e9, 1e200], &["u = x - 1; log(u + sqrt(u^2 + 1))", "log(sqrt(1 + (x - 1)*(x - 1)) + (x - 1))", "-log(((x - 1)^2 + 1)^0.5 - (x - 1))"]),
    ("asinh(2*x)", &[-1e9, 1e-9], &["log(2*x + sqrt(4*x^2 + 1))", "log(hypot(1, 2*x) + x*2)"]),
    ("tanh(x)", &[-800.0, 1e-9, 40.0], &["(exp(x) - exp(-x))/(exp(-x) + exp(x))", "(exp(2*x) - 1)/(exp(2*x) + 1)", "(1 - exp(-2*x))/(1 + exp(-2*x))"]),
    ("-softplus(x)", &[900.0], &["v = [0, x]; log(exp(v[0])/sum(exp(v)))", "z = exp([0, x]); log(z[0]/sum(z))", "log(softmax([0, x])[0])", "z = exp([0, x]); (log(z) - log(sum(z)))[0]", "log(gather(softmax([0, x]), [0]))"]),
    ("sigmoid(x/100)", &[-900.0], &["z = exp([[x, 1.01*x], [0, 1]]); (z.T/sum(z, 1))[1, 0]", "z = exp([[x, 1.01*x], [0, 1]]); z[0, 1]/sum(z[0])"]),
    ("sigmoid(x/100)", &[-900.0, 4000.0], &["z = exp([x, 1.01*x]); z[1]/sum(z)", "v = [x, 1.01*x]; exp(v[1])/sum(exp(v))", "z = exp([x, 1.01*x]); (z*sum(z)^-1)[1]", "z = exp([[x, 1.01*x], [0, 1]]); (z/sum(z, 1)[:, None])[0, 1]"]),
    ("acosh(x)", &[1e9, 1e200], &["log(x + sqrt(x*x - 1))", "-log(x - sqrt(x^2 - 1))"]),
    ("logaddexp(x, 1.01*x)", &[-900.0, 900.0], &["log(exp(x) + exp(1.01*x))", "a = exp(x*1.01); log(0.5*a + exp(x)/2) + log(2)"]),
    ("logsumexp([0, x, 1.01*x + log(3)])", &[-90.0, 900.0], &["log(exp(x) + 1 + 3*exp(1.01*x))"]),
    ("log1mexp(x)", &[-1e-20, -50.0], &["log(1 - exp(x))", "log(-exp(x) + 1)", "log1p(-exp(x))", "log(-expm1(x))"]),
    ("x + log1mexp(-x)", &[1e-20, 800.0], &["log(exp(x) - 1)", "log(expm1(x))", "log(exp(2*x) - exp(x)) - x"]),
    ("x", &[-800.0, 1e-12, 40.0], &["p = sigmoid(x); log(p/(1 - p))", "p = 1/(exp(-x) + 1); log(p) - log1p(-p)", "-log((1 - sigmoid(x))/sigmoid(x))", "-log(1/sigmoid(x) - 1)"]),
    ("-softplus(-x)", &[-800.0, 40.0], &["log(sigmoid(x))", "log(1 - sigmoid(-x))", "log(0.5 + 0.5*tanh(x/2))", "log(exp(x)/(1 + exp(x)))"]),
    ("log_ndtr(x)", &[-60.0, -7.0, 12.0], &["log(0.5*(1 + erf(x/sqrt(2))))", "log((erf(x*sqrt(0.5)) + 1)/2)", "log(0.5 + erf(0.7071067811865476*x)/2)", "log(erfc(-x/sqrt(2))/2)", "log(1 - 0.5*erfc(x/2^0.5))", "log(ndtr(x))", "log1p(-ndtr(-x))"]),
    ("log(erfcx(x)) - x^2", &[30.0], &["log(erfc(x))", "log(1 - erf(x))"]),
    ("erfcx(x)", &[30.0, 1e5], &["exp(x^2)*erfc(x)", "erfc(x)*exp(x*x)"]),
    ("sigmoid(x/100)", &[-9e4, 900.0], &["exp(1.01*x)/(exp(x) + exp(1.01*x))", "1/(1 + exp(-x/100))"]),
    ("softmax([x, 1.01*x])[1]", &[-900.0, 4000.0], &["e = exp([x, 1.01*x]); (e/sum(e))[1]", "v = [x, 1.01*x]; (1/sum(exp(v))*exp(v))[1]", "v = [[x, 1.01*x], [0, 1]]; (exp(v)/sum(exp(v), axis=1, keepdims=true))[0, 1]", "v = [[x, 1.01*x], [0, 1]]; (exp(v)/expand_dims(sum(exp(v), 1), 1))[0, 1]", "v = [[x, 0], [1.01*x, 1]]; (exp(v)/sum(exp(v), 0))[1, 0]", "v = [x, 1.01*x]; e = exp(v - max(v)); (e/sum(e))[1]"]),
    ("softmax([x, 1.01*x])[0]", &[4000.0], &["exp(x)/sum(exp([x, 1.01*x]))"]),
];

#[test]
fn every_spelling_has_the_stable_forms_value_and_slope() {
    for (stable, xs, spellings) in IDIOMS {
        for (text, x, order) in
            spellings.iter().flat_map(|text| xs.iter().flat_map(move |&x| [0, 1].map(|order| (text, x, order))))
        {
            let [found, wanted] = [text, stable].map(|text| value(text, order, Math::Default, x)[0]);
            assert!(
                wanted.is_finite() && is_close(found, wanted, 1e-11),
                "{text}, order {order}, at {x}: {found:e}, not {wanted:e}"
            );
        }
    }
}

/// Strict math computes a value as written, which is the reference at an ordinary point.
#[test]
fn a_near_miss_keeps_its_meaning() {
    let texts = [
        "log(x + sqrt(x^2 + 2))",
        "log(x + sqrt((2*x)^2 + 1))",
        "log(x - sqrt(x^2 + 1))",
        "log(sqrt(x^2 - 1) - x)",
        "log(2*x + sqrt(2*x^2 + 1))",
        "log(x + hypot(x, 2))",
        "(exp(x) - exp(-x))/(exp(x) + exp(-2*x))",
        "(exp(x) - 1)/(exp(x) + exp(-x))",
        "z = exp(outer([x, 1], [2, 3])); z.T/sum(z, axis=0)",
        "maximum(-abs(x), 0) + clip(abs(x) - 2, 0, 1) + clip(abs(x), 2, 3)",
        "maximum(x, 2) + log1p(exp(-abs(x)))",
        "maximum(x, 2) + log1p(exp(-abs(2 - x)))",
        "minimum(2, x) - log1p(exp(-abs(2 - x)))",
        "1 - relu(x) + log1p(exp(-abs(x)))",
        "log(9 - exp(x))",
        "log(exp(x) - 2*exp(-x))",
        "log((1 - exp(x))*(1 - exp(2*x)))",
        "log(-cosh(x))",
        "log(2 + erf(x))",
        "log(erf(x) - 1)",
        "log(sigmoid(x)/(1 - sigmoid(2*x)))",
        "log(tanh(x)^2 - 1)",
        "log(1 - 1/sigmoid(x))",
        "exp(2*x)/(1 + exp(x))",
        "x/(1 + exp(x) + exp(2*x))",
        "exp(x^2)*erfc(2*x)",
        "v = outer([x, 1], [2, 3]); exp(v)/sum(exp(v), axis=1)",
        "v = outer([x, 1], [2, 3]); e = exp(v - max(v, axis=0)); e/sum(e, axis=1, keepdims=true)",
        "v = outer([x, 1], [2, 3]); e = exp(v - max(v, axis=1)); e/sum(e, axis=1, keepdims=true)",
    ];
    for text in texts {
        let [written, found] = [Math::Strict, Math::Default].map(|math| value(text, 0, math, 1.7));
        assert!(found.iter().zip(&written).all(|(&a, &b)| is_close(a, b, 1e-13)), "{text}: {found:?}, not {written:?}");
    }
    assert!(is_close(value("log(1 - sigmoid(x) + 1e-20)", 0, Math::Default, 100.0)[0], 1e-20f64.ln(), 1e-15));
}
