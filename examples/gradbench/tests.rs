//! The answers to small requests. The expected ones are those of the suite's `manual` tool, or its own constants.

use egrad::Options;
use serde_json::{Value, json};

use super::{MODULES, answer};

/// Stricter than the suite, which cannot tell `saddle`'s answer from zero.
fn agree(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agree(a, b)),
        (Value::Object(a), Value::Object(b)) => a.len() == b.len() && b.iter().all(|(key, b)| agree(&found[key], b)),
        (Value::Number(a), Value::Number(b)) if b.is_f64() => {
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * b.abs() + 1e-12)
        }
        _ => found == wanted,
    }
}

#[test]
fn every_function_gives_the_expected_result() {
    let mut untested: Vec<_> =
        MODULES.iter().flat_map(|(module, all)| all.iter().map(move |it| json!([module, it.0]))).collect();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/gradbench")).unwrap() {
        let cases: Value = serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        for pair in cases["pairs"].as_array().unwrap() {
            let (request, wanted) = (&pair["request"], &pair["response"]);
            let (found, name) = (answer(request, &Options::new()), json!([request["module"], request["function"]]));
            assert!(
                ["id", "success", "output"].iter().all(|key| agree(&found[key], &wanted[key])),
                "{name}: {found}, not {wanted}"
            );
            untested.retain(|other| *other != name);
        }
    }
    assert_eq!(untested, [] as [Value; 0]);
}

#[test]
fn runs_are_repeated_and_mistakes_are_answered() {
    let ask = |request: Value| answer(&request, &Options::new());
    let lse =
        |input: Value| ask(json!({"id": 7, "kind": "evaluate", "module": "lse", "function": "primal", "input": input}));
    assert_eq!(
        lse(json!({"x": [0], "min_runs": 3, "min_seconds": 0}))["timings"].to_string().matches("evaluate").count(),
        3
    );
    assert_eq!(lse(json!({"x": [[0], []]})), json!({"id": 7, "success": false, "error": "/x is ragged"}));
    assert_eq!(ask(json!({"id": 1, "kind": "define", "module": "nothing"}))["success"], false);
    assert_eq!(ask(json!({"id": 2, "kind": "analysis"})), json!({"id": 2}));
}
