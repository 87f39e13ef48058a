//! `explain` tells the truth about `simplify`.

use egrad::prelude::*;

use crate::support::{call, cases, differentiated, floats, formula};

#[test]
fn the_steps_lead_from_the_raw_derivative_to_the_simplified_one() {
    let text = |f: &Function| f.formula().bare().to_string();
    for case in cases("derivatives.jsonl") {
        let raw = differentiated(formula(case["expr"].as_str().unwrap()), &case);
        let inputs = raw.inputs();
        let at: Vec<_> =
            inputs.iter().zip(1..).map(|(port, i)| (port.name(), Array::from(0.6 / f64::from(i)))).collect();
        let value = |f: &Function| floats(&call(f, Math::Strict, &at).unwrap()[0])[0];
        let (mut current, wanted) = (text(&raw), value(&raw));
        for step in raw.explain().unwrap() {
            assert!(!step.rule().is_empty());
            assert_eq!(text(step.before()), current);
            assert!((value(step.after()) - wanted).abs() <= 1e-9 * (1.0 + wanted.abs()), "{}", step.rule());
            current = text(step.after());
        }
        assert_eq!(current, text(&raw.simplify().unwrap()));
    }
}

#[test]
fn a_graph_with_much_sharing_is_explained_in_few_steps() {
    let f = trace(|| {
        let x = input("x", DType::F64, []);
        (0..60).fold(x, |y, _| y * y.sin() + 0.5).grad(x)
    });
    assert!((1..1000).contains(&f.unwrap().explain().unwrap().len()));
}
