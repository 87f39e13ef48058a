//! Optimised graphs do little work. Each test counts ops; none is timed.

use egrad::prelude::*;

use crate::support::{formula, shaped};

/// The lines of the optimised graph that differentiation added.
fn backward(f: &Function, by: &str) -> Vec<String> {
    let text = f.with_gradients([by]).unwrap().optimize().unwrap().to_string();
    text.lines().filter(|line| line.contains("@grad")).map(|line| line.split_once(": ").unwrap().1.to_owned()).collect()
}

fn count(lines: &[String], pattern: &str) -> usize {
    lines.iter().filter(|line| line.contains(pattern)).count()
}

#[test]
fn a_polynomials_derivative_costs_no_more_than_horners_form() {
    for degree in [3, 5, 8, 12] {
        for power in [|n| format!("x^{n}"), |n| vec!["x"; n].join("*")] {
            let text = (1..=degree).map(|n| format!("{}*{}", n + 1, power(n))).collect::<Vec<_>>().join(" + ");
            let lines = backward(&formula(&text), "x");
            assert!(lines.len() <= 2 * (degree - 1), "{text}: {lines:#?}");
        }
    }
}

#[test]
fn forward_values_are_reused() {
    assert_eq!(backward(&formula("exp(x)"), "x").len(), 0);
    let lines = backward(&formula("exp(-x^2)*tanh(x) + sqrt(x)*sin(x)*cos(x)"), "x");
    assert_eq!(["exp(", "tanh(", "sqrt(", "sin(", "cos("].map(|call| count(&lines, call)), [0; 5], "{lines:#?}");
}

#[test]
fn invariant_factors_leave_sums() {
    let f = shaped("sum(a*b*c*x)", DType::F64, &[("x", &[1000])]);
    let lines = backward(&f, "a");
    assert_eq!(count(&lines, "[1000]"), 0, "{lines:#?}");
}

#[test]
fn views_cancel_and_broadcasts_sink() {
    let lines = backward(&shaped("sum(sin(transpose(reshape(x, [6, 4]))))*3", DType::F64, &[("x", &[24])]), "x");
    assert_eq!(
        [count(&lines, "broadcast_to"), count(&lines, "transpose"), count(&lines, "reshape")],
        [0; 3],
        "{lines:#?}"
    );
    let lines = backward(&shaped("exp(sum(x))^2", DType::F64, &[("x", &[24])]), "x");
    assert_eq!(count(&lines, "[24] ="), 1, "{lines:#?}");
}

#[test]
fn matrix_chains_in_a_derivative_are_reordered() {
    // Written as (a*b)*x, whose transpose would multiply by the large a*b again.
    let f = shaped(
        "sum(sin(matmul(matmul(a, b), x)))",
        DType::F64,
        &[("a", &[200, 2]), ("b", &[2, 200]), ("x", &[200, 3])],
    );
    for by in ["x", "a", "b"] {
        let lines = backward(&f, by);
        assert_eq!(count(&lines, "[200, 200]"), 0, "{by}: {lines:#?}");
    }
}

#[test]
fn the_gradient_of_elementwise_indexing_is_linear_in_the_elements() {
    const N: usize = 40;
    let f = jit(grad(|x: Tensor| {
        let diagonal = (1..N - 1).map(|i| select(x.slice((i, i)).gt(0), x.slice((i, i)).sqrt(), x.slice((i, i - 1))));
        x.unstack(1).into_iter().map(Tensor::sum).chain(diagonal).reduce(|a, b| a + b).unwrap()
    }));
    let mut x = vec![0.25; N * N];
    x[5 * N + 5] = -1.0;
    let x = Array::new([N, N], x).unwrap();
    assert!(f.compiled(&x).unwrap().scratch_bytes() < 8 * 8 * N * N);
    let mut wanted = vec![1.0; N * N];
    (1..N - 1).for_each(|i| wanted[i * N + i - usize::from(i == 5)] += 1.0);
    assert_eq!(f.call(&x).unwrap(), Array::new([N, N], wanted).unwrap());
}

#[test]
fn a_spent_budget_gives_a_correct_graph_and_says_so() {
    let sum = |terms: usize| formula(&(1..=terms).map(|n| format!("x*{n}")).collect::<Vec<_>>().join(" + "));
    let (small, large) = (sum(50).simplify().unwrap(), sum(10_500).simplify().unwrap());
    assert_eq!(small.formula().to_string(), "1275*x");
    assert_eq!([&small, &large].map(|f| f.report().unwrap().was_cut_short()), [false, true]);
    assert_eq!(large.compile().unwrap().call(&[Array::from(2.0)]).unwrap(), [Array::from(10_500.0 * 10_501.0)]);
}
