//! Printed formulas read back to the same values, in every notation.

use super::{Case, Size};
use crate::conformance::support::{Rng, Tolerance, compare};
use crate::conformance::table::rows;
use crate::conformance::{interpreted, known_inputs, traced};
use crate::prelude::*;

/// Those of the `inputs` of `f` that its `copy` takes, in the copy's order.
fn arguments(copy: &Function, f: &Function, inputs: &[Array]) -> Vec<Array> {
    let position = |name: &str| f.inputs().iter().position(|port| port.name() == name).expect(name);
    copy.inputs().iter().map(|port| inputs[position(port.name())].clone()).collect()
}

fn assert_reads_back(f: &Function, inputs: &[Array], text: &str) {
    let copy = Function::from_formula(text, DType::F64, &f.inputs()).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let (found, wanted) = (interpreted(&copy, &arguments(&copy, f, inputs)).unwrap(), interpreted(f, inputs).unwrap());
    assert_eq!(found.len(), wanted.len(), "{text}");
    for (found, wanted) in found.iter().zip(&wanted) {
        compare(found, wanted, Tolerance::Ulps(0)).unwrap_or_else(|why| panic!("{why}\n{text}"));
    }
}

#[test]
fn every_op_survives_latex() {
    for row in rows() {
        let inputs = known_inputs(&row);
        let f = traced(&row, &inputs);
        assert_reads_back(&f, &inputs, &f.formula().latex().to_string());
    }
}

#[test]
fn random_programs_survive_latex_wherever_they_survive_plain_formulas() {
    let (rows, mut count) = (rows(), 0);
    for seed in 0..200 {
        let Case { function: f, inputs } = Case::new(seed * 2, Size::Small, &rows);
        // A formula has no loops, and does not say the dtype of a number that meets no tensor.
        if let Ok(plain) = Function::from_formula(&f.formula().to_string(), DType::F64, &f.inputs()) {
            assert_reads_back(&plain, &arguments(&plain, &f, &inputs), &f.formula().latex().to_string());
            count += 1;
        }
    }
    assert!(count >= 100, "only {count} programs have a formula");
}

fn random_formula(rng: &mut Rng, depth: usize) -> String {
    #[rustfmt::skip]
    const LEAVES: &[&str] = &[
        "x", "x1", "x_1", "y_2", "alpha", "α", "rate", "d", "e", "E", "\"Pi\"", "\"gamma\"", "\"det\"", "Gamma", "\"Γ\"", "\"sech\"", "x̄", "θ̇", "é", "t1",
        "\"a/b c\"", "2", "0.5", "10", "(-3)", "1.5e-9", "pi",
    ];
    #[rustfmt::skip]
    const FORMS: &[&str] = &[
        "(A + B)", "(A - B)", "(A*B)", "(A*B)", "(A/B)", "(A^B)", "(-A)", "(A^2)", "powi(A, -1)", "exp(A)", "sqrt(A)", "abs(A)",
        "floor(A)", "sin(A)", "atan(A)", "log(A)", "erf(A)", "maximum(A, B)", "where(A < B, A, 1)",
        "gamma(A)", "cbrt(A)", "asinh(A)", "sech(A)", "coth(A)", "hypot(A, B)",
        "where(A == B | !(x >= 1), 0, B)",
    ];
    if depth == 0 {
        return rng.pick(LEAVES).to_owned();
    }
    let mut operand = || {
        let depth = rng.pick(&[0, depth - 1, depth - 1]);
        random_formula(rng, depth)
    };
    let (a, b) = (operand(), operand());
    rng.pick(FORMS)
        .chars()
        .map(|c| {
            if c == 'A' {
                a.clone()
            } else if c == 'B' {
                b.clone()
            } else {
                c.into()
            }
        })
        .collect()
}

#[test]
fn random_formulas_survive_every_notation() {
    let mut rng = Rng::new(4);
    for _ in 0..500 {
        let text = random_formula(&mut rng, 4);
        let f = Function::from_formula(&text, DType::F64, &[]).expect(&text);
        let inputs: Vec<_> = f.inputs().iter().map(|port| rng.array(DType::F64, &port.shape(), (0.2, 2.0))).collect();
        for printed in [f.formula(), f.formula().unicode(), f.formula().latex()].map(|it| it.to_string()) {
            assert_reads_back(&f, &inputs, &printed);
            // Without declared inputs, LaTeX may spell a name differently, but no input is lost or made.
            let undeclared = Function::from_formula(&printed, DType::F64, &[]).expect(&printed);
            assert_eq!(undeclared.inputs().len(), inputs.len(), "{printed}");
        }
    }
}
