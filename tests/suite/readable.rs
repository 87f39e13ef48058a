//! Simplified derivatives are right, and as short as a computer algebra system's.
//!
//! Each case gives a reference and its size: the shortest form that SymPy's `diff`, `simplify` or `factor` finds, or for the
//! hard ones a textbook's.

use egrad::prelude::*;
use serde_json::Value;

use crate::support::{call, cases, differentiated, floats, formula, shaped, snapshot};

/// The operators and calls in a printed formula.
fn size(text: &str) -> usize {
    let is_call = |pair: &[u8]| pair[0].is_ascii_alphanumeric() && pair[1] == b'(';
    text.matches(['+', '-', '*', '/', '^']).count() + text.as_bytes().windows(2).filter(|pair| is_call(pair)).count()
}

/// Compares at points on both sides of zero, wherever the raw derivative is a number. Returns how many those were.
fn assert_equivalent(printed: &str, reference: &str, raw: &Function) -> usize {
    const POINTS: usize = 40;
    let names: Vec<_> = raw.inputs().iter().map(|port| port.name().to_owned()).collect();
    let value =
        |i: usize, point: usize| 1.4 * ((point * point + 7 * i * point + 3 * i) as f64 * 0.77 + 0.4).sin() + 0.4;
    let at =
        |point| names.iter().enumerate().map(|(i, name)| (name.as_str(), value(i, point).into())).collect::<Vec<_>>();
    let everywhere = |f: &Function| {
        let compiled = f.compile_with(&Options::new().math(Math::Strict)).unwrap();
        let arguments = |at: Vec<(&str, Array)>| -> Vec<Array> {
            f.inputs().iter().map(|port| at.iter().find(|(name, _)| *name == port.name()).unwrap().1.clone()).collect()
        };
        (0..POINTS).map(|point| floats(&compiled.call(&arguments(at(point))).unwrap()[0])[0]).collect::<Vec<_>>()
    };
    let [found, wanted, raw] = [&formula(printed), &formula(reference), raw].map(everywhere);
    let defined: Vec<_> = (0..POINTS).filter(|&point| raw[point].is_finite() && wanted[point].is_finite()).collect();
    for &point in &defined {
        let (a, b) = (found[point], wanted[point]);
        assert!((a - b).abs() <= 1e-8 * (1.0 + b.abs()), "{printed} is {a}, but {reference} is {b}");
    }
    defined.len()
}

/// `most` bounds the geometric mean of the sizes, over the references'.
fn check_against_references(file: &str, derive: fn(Function, &Value) -> Function, most: f64) {
    let (mut listing, mut ratios) = (Vec::new(), Vec::new());
    for case in cases(&format!("{file}.jsonl")) {
        let (text, reference) = (case["expr"].as_str().unwrap(), case["reference"].as_str().unwrap());
        let raw = differentiated(formula(text), &case);
        let printed = derive(formula(text), &case).simplify().unwrap().formula().bare().to_string();
        assert!(assert_equivalent(&printed, reference, &raw) >= 5, "{text} is defined at too few points");
        assert_eq!(case["size"], size(reference));
        let ratio = (size(&printed) + 1) as f64 / (size(reference) + 1) as f64;
        assert!(ratio <= 1.6, "{printed} is much longer than {reference}");
        ratios.push(ratio);
        listing.push(format!("{text}  by {}\n    {printed}", case["wrt"].to_string().replace(['"', '[', ']'], "")));
    }
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let worst = ratios.iter().copied().fold(0.0, f64::max);
    assert!(mean <= most, "the geometric mean is {mean}");
    snapshot!(
        file,
        format!("size against the references: geometric mean {mean:.3}, worst {worst:.2}\n\n{}", listing.join("\n"))
    );
}

#[test]
fn sample_derivatives() {
    check_against_references("derivatives", differentiated, 1.05);
}

#[test]
fn textbook_derivatives() {
    check_against_references("textbook", differentiated, 1.05);
}

#[test]
fn hard_derivatives_simplified_between_orders() {
    let stepwise = |f: Function, case: &Value| {
        let names = case["wrt"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        let last = names.len() - 1;
        let next = |f: Function, (order, name)| {
            let derivative = f.derivative(name).unwrap();
            if order < last { derivative.simplify().unwrap() } else { derivative }
        };
        names.enumerate().fold(f, next)
    };
    check_against_references("hard-derivatives", stepwise, 1.25);
}

fn of_order(text: &str, order: usize) -> Function {
    (0..order).fold(formula(text), |f, _| f.derivative("x").unwrap().simplify().unwrap())
}

#[test]
fn high_orders_stay_short_until_their_coefficients_overflow() {
    let printed = |text, order| of_order(text, order).formula().bare().to_string();
    // 20!, and 20! times the twentieth harmonic number.
    assert_eq!(printed("log(x)/x", 20), "(2.43290200817664e18*log(x) - 8.7529480367616e18)/x^21");
    assert!(size(&printed("sigmoid(x)", 8)) <= 30);
    let is_cut_short = |order| of_order("log(x)/x", order).report().unwrap().was_cut_short();
    assert_eq!([20, 23].map(is_cut_short), [false, true]);
}

#[test]
fn a_named_line_is_kept_as_written_and_read_by_its_derivatives() {
    let d1 = "d1 = (log(s/k) + (r + v^2/2)*t)/(v*sqrt(t))";
    let price = formula(&format!("{d1}; d2 = d1 - v*sqrt(t); price = s*ndtr(d1) - k*exp(-r*t)*ndtr(d2)"));
    let vega = price.derivative("v").unwrap().simplify().unwrap();
    assert_eq!(vega.formula().bare().to_string(), format!("{d1}\ns*sqrt(t/(2*pi))*exp(-d1^2/2)"));
}

#[test]
fn tensor_and_piecewise_derivatives() {
    let shapes: [(&str, &[usize]); 5] = [("a", &[4, 3]), ("s", &[3, 3]), ("w", &[3, 2]), ("x", &[3]), ("b", &[4])];
    let cases = [
        ("sum((matmul(a, x) - b)^2)", "x"),
        ("mean((matmul(a, x) - b)^2)/2", "x"),
        ("sum((matmul(a, x) - b)^2)", "a"),
        ("matmul(x, matmul(s, x))", "x"),
        ("sum(matmul(a, w))", "w"),
        ("sum(tanh(matmul(a, w)))", "w"),
        ("sum(transpose(a)^2)", "a"),
        ("sum(reshape(a, [12])^3)", "a"),
        ("sum(c*x^2)", "c"),
        ("sum(x)^2", "x"),
        ("norm(x)", "x"),
        ("logsumexp(x)", "x"),
        ("log(sum(exp(x)))", "x"),
        ("sum(softplus(b) - t*b)", "b"),
        ("sum(x[1:]*x[:-1])", "x"),
        ("relu(t)^2", "t"),
        ("where(t > 0, t^2, -t)*t", "t"),
        ("maximum(t, c)", "t"),
        ("abs(t)^3 + sqrt(t^2)", "t"),
        ("1/(1 + exp(-t))", "t"),
        ("2.5t^3 + 0.1t + t^2/3", "t"),
    ];
    let listing = cases.map(|(text, by)| {
        let derivative = shaped(text, DType::F64, &shapes).derivative(by).unwrap().simplify().unwrap();
        format!("{text}  by {by}\n    {}", derivative.formula().bare())
    });
    snapshot!("tensors", listing.join("\n"));
}

#[test]
fn a_polynomial_longer_than_a_region_prints_in_falling_degree() {
    let text = (1..=64).map(|n| format!("{n}*x^{n}")).collect::<Vec<_>>().join(" + ");
    let wanted: String = (3..=64).rev().map(|n| format!("{}*x^{} + ", n * n, n - 1)).collect();
    assert_eq!(
        formula(&text).derivative("x").unwrap().simplify().unwrap().formula().bare().to_string(),
        wanted + "4*x + 1"
    );
}

#[test]
fn simplifying_never_narrows_a_domain_or_changes_a_value() {
    let cases = [
        ("sqrt(x^2)", -3.0, 3.0),
        ("(x^2)^1.5", -2.0, 8.0),
        ("sqrt(x*y*x*y)", -2.0, 4.0),
        ("sqrt((x - 1)*(x - 4))", 0.0, 2.0),
        ("log(x^2) - log(4)", -2.0, 0.0),
        ("sqrt(x^y)", -3.0, 3.0),
        ("x^y + y*x^(y - 1)", 0.0, 0.0),
        ("(x^y)^y*x^(y - 1)", 0.0, 0.0),
        ("(sin(x)^2 + cos(x)^2 - 1)*x + x", 2.0, 2.0),
    ];
    for (text, x, wanted) in cases {
        let simplified = formula(text).simplify().unwrap();
        let found = call(&simplified, Math::Strict, &[("x", x.into()), ("y", 2.0.into())]).unwrap();
        assert_eq!(floats(&found[0]), [wanted], "{text} became {}", simplified.formula());
    }
}

#[test]
fn a_contradiction_through_zero_over_zero_leaves_the_formula_alone() {
    let text = "z = sin(x)^2 + cos(x)^2 - 1\na = z*(1/z)\nb = z*2\nc = x + 1\nd = x + 2";
    let results = call(&formula(text).simplify().unwrap(), Math::Strict, &[("x", 0.0.into())]).unwrap();
    assert_eq!(results[1..], [0.0, 1.0, 2.0].map(Array::from));
}
