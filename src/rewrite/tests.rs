//! Every rule by itself, on random and special values, against what its tier promises.

use std::collections::BTreeSet;

use egg::{ENodeOrVar, PatternAst};

use super::algebra::RELATIONS;
use super::rules::{self, Guard, Tier, pattern};
use super::term::{Context, Term};
use super::{Goal, Log, rewrite, tensor_rules};
use crate::conformance::support::{Rng, Tolerance, compare};
use crate::data::{Array, DType, Scalar, Type};
use crate::ir::{Builder, Graph, Origin, Output};
use crate::{Function, Math, Port, interp};

const SAMPLES: usize = 4000;
const VARIABLES: [(&str, bool); 6] =
    [("?x", true), ("?y", true), ("?z", true), ("?w", true), ("?c", false), ("?d", false)];

/// One side of a rule, as a function of all `VARIABLES`.
fn graph_of(side: &PatternAst<Term>, guard: Guard, dtype: DType) -> Graph {
    let b = Builder::new();
    let mut inputs = VARIABLES
        .map(|(name, is_float)| b.input(name, Type::new(if is_float { dtype } else { DType::Bool }, [SAMPLES])));
    if guard == Guard::Nonnegative {
        inputs[0] = b.expr(inputs[0]).square().value;
    }
    let mut values = Vec::new();
    for node in side.iter() {
        values.push(match node {
            ENodeOrVar::Var(variable) => {
                inputs[VARIABLES.iter().position(|(name, _)| *name == variable.to_string()).unwrap()]
            }
            ENodeOrVar::ENode(term) => match term.head.as_number() {
                Some(number) => b.literal(number.cast(dtype)).value,
                None => {
                    let args: Vec<_> = term.args.iter().map(|&arg| values[usize::from(arg)]).collect();
                    b.add(Context::default().op(term.head).unwrap(), &args)[0]
                }
            },
        });
    }
    b.finish(vec![Output { name: None, value: values[values.len() - 1] }]).unwrap()
}

fn samples(graph: &Graph, rng: &mut Rng, is_special: bool) -> Vec<Array> {
    let sample = |Type { dtype, shape }: &Type| match is_special && dtype.is_float() {
        true => rng.special_array(*dtype, shape, true),
        false => rng.array(*dtype, shape, (-3.0, 3.0)),
    };
    graph.inputs().map(|(_, node)| node.ty()).map(sample).collect()
}

fn run(graph: &Graph, inputs: &[Array]) -> Array {
    interp::run(graph, &inputs.iter().collect::<Vec<_>>()).unwrap().remove(0)
}

/// Checks that `after` keeps the promise that `tier` makes about `before`.
fn keeps_promise(before: &Graph, after: &Graph, tier: Tier) -> Result<(), String> {
    let mut rng = Rng::new(3);
    for is_special in [false, true] {
        let mut inputs = samples(before, &mut rng, is_special);
        if tier == Tier::Reading {
            // This tier promises nothing about range: `tanh(800)` may become `inf/inf`.
            let in_range = |x: Scalar| Ok(if x.to::<f64>().abs() > 100.0 { Scalar::F64(f64::NAN) } else { x });
            inputs = inputs
                .iter()
                .map(|input| Array::collect(&input.ty(), input.scalars().map(in_range)).unwrap())
                .collect();
        }
        let (wanted, found) = (run(before, &inputs), run(after, &inputs));
        if tier == Tier::Exact {
            compare(&found, &wanted, Tolerance::Ulps(0))?;
        } else {
            agrees_where_defined(before, &found, &inputs)?;
        }
    }
    Ok(())
}

/// Algebra promises the same number wherever every step of `before` is a number, and not so large as to be a pole that
/// rounding has just missed.
fn agrees_where_defined(before: &Graph, found: &Array, inputs: &[Array]) -> Result<(), String> {
    let wanted = run(before, inputs);
    let outputs = before.iter().map(|(id, _)| Output { name: None, value: id.value() }).collect();
    let steps =
        interp::run(&Graph { nodes: before.nodes.clone(), outputs }, &inputs.iter().collect::<Vec<_>>()).unwrap();
    let is_elementwise = steps.iter().all(|step| step.dims().rank() == 0 || step.dims() == wanted.dims());
    for element in 0..wanted.dims().size() {
        let is_tame = |step: &Array| match is_elementwise && step.dims().rank() > 0 {
            true => step.get(element).to::<f64>().abs() < 1e4,
            false => step.scalars().all(|x| x.to::<f64>().abs() < 1e4),
        };
        let (a, b) = (found.get(element).to::<f64>(), wanted.get(element).to::<f64>());
        if steps.iter().all(is_tame) && (a.is_nan() || (a - b).abs() > 1e-6 * (1.0 + b.abs())) {
            let at: Vec<_> =
                inputs.iter().filter(|_| is_elementwise).map(|input| input.get(element).to::<f64>()).collect();
            return Err(format!("found {a}, wanted {b}, at {at:?}"));
        }
    }
    Ok(())
}

fn patterns() -> impl Iterator<Item = (&'static str, Tier, Guard, &'static str, &'static str)> {
    let relations = RELATIONS.iter().map(|&(name, tier, left, right)| (name, tier, Guard::Always, left, right));
    rules::TABLE.iter().copied().chain(relations)
}

#[test]
fn every_pattern_keeps_its_tiers_promise() {
    for (name, tier, guard, left, right) in patterns() {
        for dtype in [DType::F64, DType::F32].into_iter().take(if tier == Tier::Exact { 2 } else { 1 }) {
            let [left, right] = [left, right].map(|side| graph_of(&pattern(side), guard, dtype));
            keeps_promise(&left, &right, tier).unwrap_or_else(|why| panic!("{name}: {why}"));
        }
    }
}

#[test]
fn a_wrong_rule_would_be_caught() {
    let wrong = [
        (Tier::Exact, "(+ ?x 0)", "?x"),
        (Tier::Exact, "(* ?x 0)", "(- ?x ?x)"),
        (Tier::Algebra, "(sqrt (square ?x))", "?x"),
        (Tier::Algebra, "(log (* ?x ?y))", "(+ (log ?x) (log ?y))"),
        (Tier::Algebra, "(sign ?x)", "(/ ?x (abs ?x))"),
    ];
    for (tier, left, right) in wrong {
        let [before, after] = [left, right].map(|side| graph_of(&pattern(side), Guard::Always, DType::F64));
        assert!(keeps_promise(&before, &after, tier).is_err(), "{left}");
    }
}

/// For each rule that is code and not a pattern, a formula on which it fires. `a` and `b` are 3×3, `v` has 3 elements,
/// and `x` and `y` have many.
#[rustfmt::skip]
const EXAMPLES: &[(&str, Tier, &str)] = &[
    ("no-op", Tier::Exact, "(x*1 - 0)/1 + -0 + cast(y, f64)[:] + sum(reshape(transpose(y), [-1]), axis=[])"),
    ("involution", Tier::Exact, "where(not(not(x > y)), -(-x), y)"),
    ("abs-neg", Tier::Exact, "abs(-x)"),
    ("reshape-reshape", Tier::Exact, "reshape(reshape(a, [9]), [1, 9])"),
    ("broadcast-broadcast", Tier::Exact, "broadcast_to(broadcast_to(v, [2, 3]), [2, 2, 3])"),
    ("transpose-transpose", Tier::Exact, "transpose(transpose(stack([a, b]), [1, 2, 0]), [0, 2, 1])"),
    ("slice-pad", Tier::Exact, "pad(x, [2, 1])[2:-1]"),
    ("slice-slice", Tier::Exact, "x[10:200:2][::-1][3:40] + y[5:][7]"),
    ("pad-pad", Tier::Exact, "pad(pad(x, [2, 1, 1]), [1, 3])"),
    ("extremum-of-fill", Tier::Exact, "x + max(full([2000], 3))"),
    ("commute", Tier::Exact, "sin(x*y) + cos(y*x)"),
    ("split", Tier::Exact, "stack([v[0]*a[1], a[2] + b[0]])"),
    ("where-same", Tier::Exact, "where(a > 0, v, v)"),
    ("where-constant", Tier::Exact, "where(false, a, v)"),
    ("and-false", Tier::Exact, "where((x > 0) & false, x, y)"),
    ("or-true", Tier::Exact, "where(true | (x > 0), x, y)"),
    ("zeroth-power", Tier::Exact, "powi(x, 0)"),
    ("sink-broadcast", Tier::Exact, "exp(broadcast_to(v, [2, 3]))*ones([4, 1, 1])"),
    ("fold", Tier::Exact, "x*(1/3) + sum([0.1, 0.2])"),
    ("transposes", Tier::Exact, "transpose(exp(transpose(a)))"),
    ("reshapes", Tier::Exact, "reshape(sin(reshape(a, [9])), [3, 3])"),
    ("view-elementwise", Tier::Exact, "transpose(transpose(a)*transpose(b) + 2)"),
    ("fold-rounded", Tier::Algebra, "x*exp(1.1) + sum([0.1, 0.2])"),
    ("zeros-and-ones", Tier::Algebra, "cross(v, [0, 1, -1])"),
    ("signs", Tier::Algebra, "stack([v[0]*-v[1], v[2] + -v[0]*v[1]])"),
    ("whole-power", Tier::Algebra, "x^3 + y^-2"),
    ("stabilize", Tier::Algebra, "log(1 + exp(x)) + log1p(exp(y)) + 1/(1 + exp(-x)) + exp(y)/(exp(y) + 1)"),
    ("stabilize", Tier::Algebra, "log(sigmoid(x)) + log(1 - sigmoid(y))"),
    ("stabilize", Tier::Algebra, "log(softmax(a)) + log(sum(exp(b), 0)) + norm(v)^2"),
    ("transpose-matmul", Tier::Algebra, "transpose(matmul(transpose(a), transpose(b)))"),
    ("matmul-chain", Tier::Algebra, "matmul(matmul(a, b), v) + matmul(v, matmul(a, b))"),
    ("matmul-broadcast", Tier::Algebra, "matmul(a, full([3, 3], 2)) + matmul(ones([3, 3]), b) + matmul(a, ones([3])) + matmul(ones([3]), b)"),
    ("sum-broadcast", Tier::Algebra, "sum(broadcast_to(v, [5, 3]), 0)"),
    ("sum-view", Tier::Algebra, "sum(pad(transpose(outer(x, y)), [[1, 0], [0, 2]]))"),
    ("collect", Tier::Algebra, "x*y/x + 2*y - sqrt(x^2)*x + sum(3*y*x[0])"),
    ("expand", Tier::Algebra, "(x + y)^2 - x^2 - y^2"),
    ("horner", Tier::Algebra, "3*x^4 - 2*x^3 + x*y + 5*x"),
    ("factor", Tier::Reading, "x*sin(y) + y*sin(y)"),
    ("cancel", Tier::Reading, "x^3 - 3*x^2*y + 3*x*y^2 - y^3"),
    ("cancel", Tier::Reading, "(x^2 - y^2)/(x - y) + 1/(1 + 1/x)"),
    ("merge-exponentials", Tier::Reading, "exp(-(x + y)^2/4) - exp(-x*y)*exp(-(x - y)^2/4) + x"),
    ("in-exponentials", Tier::Reading, "sigmoid(x)*sigmoid(-x)*(1 - 6*sigmoid(x)*sigmoid(-x)) + tanh(x/2)^2/cosh(x/2)^2"),
    ("ignore-singularity", Tier::Reading, "where(singular(x != x), y, x)"),
];

/// A formula whose ops all count as a derivative's, so that each mode is as free as it can be.
fn derivative_ops(text: &str) -> Graph {
    let shapes: [(&str, &[usize]); 5] = [("a", &[3, 3]), ("b", &[3, 3]), ("v", &[3]), ("x", &[300]), ("y", &[300])];
    let ports = shapes.map(|(name, shape)| Port::new(name, DType::F64, shape));
    let mut graph = Graph::clone(&Function::from_formula(text, DType::F64, &ports).expect(text).graph);
    graph.nodes.iter_mut().for_each(|node| node.meta.origin = Origin::Derivative(None));
    graph
}

fn goal_for(tier: Tier) -> Goal {
    match tier {
        Tier::Exact => Goal::Speed(Math::Strict),
        Tier::Algebra => Goal::Speed(Math::Default),
        Tier::Reading => Goal::Reading,
    }
}

#[test]
fn every_coded_rule_fires_and_keeps_its_tiers_promise() {
    for &(name, tier, text) in EXAMPLES {
        let (before, mut log) = (derivative_ops(text), Log::default());
        let after = rewrite(&before, goal_for(tier), &mut log).unwrap();
        assert!(log.fired.contains_key(name), "{name} did not fire: {:?}", log.fired);
        keeps_promise(&before, &after, tier).unwrap_or_else(|why| panic!("{name}: {why}"));
    }
    for rule in tensor_rules::RULES {
        assert!(
            EXAMPLES.iter().any(|&(name, tier, _)| (name, tier) == (rule.name, rule.tier)),
            "{} has no example",
            rule.name
        );
    }
}

#[test]
fn the_catalogue_lists_every_rule() {
    let catalogue = include_str!("../../docs/rules.md");
    let rows = catalogue.lines().filter_map(|line| line.strip_prefix("| `")?.split_once(" |")).map(|(names, _)| names);
    let listed: BTreeSet<_> = rows.flat_map(|names| names.split(", ")).map(|name| name.trim_matches('`')).collect();
    assert_eq!(listed, patterns().map(|rule| rule.0).chain(EXAMPLES.iter().map(|example| example.0)).collect());
}

fn random_formula(rng: &mut Rng, depth: usize) -> String {
    if depth == 0 {
        return rng.pick(&["x", "x", "x", "y", "y", "1", "2", "3", "0.5", "(x - 1)", "(x + y)"]).to_owned();
    }
    let [a, b] = [depth - 1, rng.below(depth)].map(|depth| random_formula(rng, depth));
    match rng.below(12) {
        0 | 1 => format!("({a} + {b})"),
        2 => format!("({a} - {b})"),
        3 | 4 => format!("{a}*{b}"),
        5 | 6 => format!("{a}/({b})"),
        7 | 8 => {
            format!("({a})^{}", rng.pick(&["2", "2", "3", "-1", "-2", "0.5", "1.5", "(1/3)", "(-1/2)", "y", "(y - 1)"]))
        }
        _ => format!(
            "{}({a})",
            rng.pick(&["sqrt", "abs", "exp", "log", "sin", "cos", "tan", "tanh", "sinh", "atan", "sigmoid", "-"])
        ),
    }
}

/// The normal form as a whole: it may widen a domain, but never narrows one or changes a defined value.
#[test]
fn algebra_keeps_every_defined_value_of_random_formulas() {
    let formulas = std::env::var("EGRAD_PROGRAMS").map_or(200, |count| count.parse().unwrap());
    let mut failures = Vec::new();
    for seed in 0..formulas {
        let mut rng = Rng::new(seed);
        let text = format!("{} + {} + 0*x*y", random_formula(&mut rng, 3), random_formula(&mut rng, 2));
        let mut f = Function::new(derivative_ops(&text));
        if seed % 2 == 1 {
            f = f.derivative("x").unwrap();
        }
        // Whole numbers and halves hit the zeros and poles exactly; the others show a wrong sign or branch.
        let points = [-2.0, -1.0, 0.0, 0.5, 1.0, 2.0, -0.37, 0.81, 1.63, -1.29];
        let grid = |stride: usize| Array::from((0..300).map(|i| points[i / stride % points.len()]).collect::<Vec<_>>());
        let inputs: Vec<_> = f.inputs().iter().map(|port| grid(if port.name() == "x" { 1 } else { 10 })).collect();
        for goal in [Goal::Reading, Goal::Speed(Math::Fast)] {
            let after = rewrite(&f.graph, goal, &mut Log::default()).unwrap();
            let outcome = agrees_where_defined(&f.graph, &run(&after, &inputs), &inputs);
            failures.extend(
                outcome
                    .err()
                    .map(|why| format!("seed {seed}: {text} became {}: {why}", Function::new(after).formula())),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
