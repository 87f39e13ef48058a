//! The parts of a network, its optimisers, and maps as trees.

use std::collections::{BTreeMap, HashMap};

use egrad::prelude::*;
use egrad::{Result, Slot, UpdateRule, check_gradient, clip_by_global_norm, nn, random};

use crate::support::{assert_near, floats, is_close, message, noise, values};

#[test]
fn the_layers_are_their_formulas() -> Result<()> {
    let all = jit(|(x, gain): (Tensor, Tensor)| {
        let standard = |axes: &[usize]| {
            let centred = x - x.mean_over(keep(axes));
            centred / (centred.square().mean_over(keep(axes)) + 0.1).sqrt() * gain + 2.0
        };
        let (normalized, moments) = nn::batch_norm(x, gain, 2.0, 0.1);
        let weights = (einsum("bqf,bkf->bqk", [x, x.sin()]) / 2.0).exp().tril(0);
        let labels = constant([[0, 3, 1], [2, 2, 0]]);
        vec![
            (nn::gelu(x), 0.5 * x * (1.0 + (x / 2f64.sqrt()).erf())),
            (nn::gelu_tanh(x), 0.5 * x * (1.0 + (0.7978845608028654 * (x + 0.044715 * x.powi(3))).tanh())),
            (nn::layer_norm(x, gain, 2.0, 0.1), standard(&[2])),
            (normalized, standard(&[0, 1])),
            (moments.mean, x.mean_over([0, 1])),
            (nn::batch_norm_with(x.slice(0), &moments, gain, 2.0, 0.1), normalized.slice(0)),
            (
                nn::attention(x, x.sin(), x.cos(), Some(nn::causal_mask(3))),
                weights.matmul(x.cos()) / weights.sum_over(keep(2)),
            ),
            (
                nn::cross_entropy(x, labels),
                x.exp().sum_over(2).log() - x.take_along_axis(labels.expand_dims(2), 2).squeeze(2),
            ),
        ]
    });
    let at = (noise(DType::F64, &[2, 3, 4]), noise(DType::F64, &[4]));
    all.call(&at)?.iter().for_each(|(found, wanted)| assert_near(found, wanted));
    let network = |(x, gain): (Tensor, Tensor)| {
        let x = nn::dropout(random::key(1), nn::gelu(nn::layer_norm(x, gain, 0.0, 1e-5)), 0.25);
        let x = nn::batch_norm(nn::attention(x, x, x, Some(nn::causal_mask(3))), 1.0, gain, 1e-5).0;
        nn::cross_entropy(x, constant([[0, 3, 1], [2, 2, 0]])).mean()
    };
    check_gradient(network, &at)
}

#[test]
fn dropout_keeps_the_mean() {
    let dropped = values(nn::dropout(random::key(3), ones(DType::F32, [40_000]), 0.75));
    assert!(dropped.iter().all(|&it| it == 0.0 || it == 4.0) && is_close(dropped.iter().sum(), 40_000.0, 0.04));
}

#[test]
fn cross_entropy_takes_masked_classes_and_refuses_unknown_ones() -> Result<()> {
    let loss = jit(|(z, label): (Tensor, Tensor)| value_and_grad(|z| nn::cross_entropy(z, label))(z));
    let logits = Array::from([0.0, f64::NEG_INFINITY, 0.0]);
    assert_near(&loss.call((&logits, 2))?, &(Array::from(2f64.ln()), Array::from([0.5, 0.0, -0.5])));
    assert!(message(loss.call((&logits, 3))).contains("index 3 is out of range"));
    let one_hot = message(loss.call((&logits, Array::from([0, 0, 1]))));
    assert_eq!(one_hot, "cross_entropy: logits of (3,) need a label for each run along their last axis, not (3,)");
    Ok(())
}

#[test]
fn adamw_with_clipping_takes_the_same_steps_on_trees_and_in_a_session() -> Result<()> {
    let optimizer = || AdamW::new(0.1, 0.5).betas(0.5, 0.75).epsilon(0.01).clipped(2.0);
    let loss = |[a, b]: [Tensor; 2]| (a - 3.0).square() + 2.0 * b.square();
    let (mut wanted, mut m, mut v) = ([0.0f64, 1.0], [0.0; 2], [0.0; 2]);
    for step in 1..=5 {
        let slopes = [2.0 * (wanted[0] - 3.0), 4.0 * wanted[1]];
        for it in 0..2 {
            let slope = slopes[it] * (2.0 / slopes[0].hypot(slopes[1])).min(1.0);
            (m[it], v[it]) = (0.5 * m[it] + 0.5 * slope, 0.75 * v[it] + 0.25 * slope * slope);
            let direction = m[it] / (1.0 - 0.5f64.powi(step)) / ((v[it] / (1.0 - 0.75f64.powi(step))).sqrt() + 0.01);
            wanted[it] -= 0.1 * (direction + 0.5 * wanted[it]);
        }
    }

    let step =
        jit(move |(p, state): ([Tensor; 2], OptimizerState<Tensor>)| optimizer().update(&p, &grad(loss)(p), &state));
    let start = [0.0, 1.0].map(Array::from);
    let (on_trees, _) = (0..5).try_fold((start.clone(), optimizer().init(&start)?), |both, _| step.call(&both))?;
    assert_near(&on_trees, &wanted.map(Array::from));

    let graph = Graph::new();
    let (variables, train) = graph.as_default(|| {
        let variables = [Variable::new("a", 0.0), Variable::new("b", 1.0)];
        (variables, optimizer().minimize(loss(variables.map(Variable::read))))
    })?;
    let mut session = Session::new(&graph);
    (0..5).try_for_each(|_| session.run(&train).map(drop))?;
    assert_near(&[session.run(variables[0])?, session.run(variables[1])?], &on_trees);
    assert_eq!(session.run("a/AdamW/steps")?, Array::from(5i64));
    Ok(())
}

#[test]
fn clipping_leaves_small_gradients_alone_and_hides_no_overflow() {
    let clipped = |gradient: [f32; 2]| values(clip_by_global_norm(&constant(gradient), 1.0).0);
    assert_eq!(
        [clipped([0.0, 0.0]), clipped([0.5, 0.25]), clipped([0.0, 2f32.powi(100)])],
        [[0.0, 0.0], [0.5, 0.25], [0.0, 1.0]]
    );
    assert!(clipped([1.0, f32::INFINITY]).iter().all(|it| it.is_nan()));
    let refused = message(trace(|| clip_by_global_norm(&constant(1.0), -1.0)));
    assert_eq!(refused, "clip_by_global_norm: the greatest norm must be above 0, but is -1");
}

#[test]
fn a_rule_that_breaks_its_types_is_named() {
    struct Forgetful;
    impl UpdateRule for Forgetful {
        const NAME: &str = "Forgetful";

        fn slots(&self, dtype: DType, shape: &Shape) -> Vec<Slot> {
            vec![Slot::new("last", dtype, shape)]
        }

        fn step(&self, parameter: Tensor, gradient: Tensor, _: &[Tensor]) -> (Tensor, Vec<Tensor>) {
            (parameter - gradient, Vec::new())
        }
    }
    let (w, step) =
        (Array::from([1.0, 2.0]), jit(|(w, state): (Tensor, OptimizerState<Tensor>)| Forgetful.update(&w, &w, &state)));
    assert!(
        message(step.call((&w, Forgetful.init(&w).unwrap()))).ends_with("must give (f64[2], f64[2]), not (f64[2])")
    );
}

#[test]
fn maps_are_trees_whose_keys_count() -> Result<()> {
    let weighted =
        |p: BTreeMap<&'static str, Tensor>| p.iter().map(|(key, &it)| it * key.len()).reduce(|a, b| a + b).unwrap();
    let slopes = jit(grad_with_aux(move |p| (weighted(p), constant(7))));
    for keys in [["w", "bias"], ["layer/w", "b"]] {
        let at = BTreeMap::from(keys.map(|key| (key, Array::from(0.0))));
        assert_eq!(slopes.call(&at)?, (keys.map(|key| (key, Array::from(key.len() as f64))).into(), Array::from(7)));
    }
    let inputs = slopes.function(BTreeMap::from([("layer/w", 0.0), ("b", 0.0)]))?.inputs();
    assert_eq!(Vec::from_iter(inputs.iter().map(|port| port.name())), ["b", "layer_w"]);

    let hashed: HashMap<_, _> = (0..20).rev().map(|key| (key, Array::from(f64::from(key)))).collect();
    assert!(hashed.leaves().into_iter().flat_map(floats).eq((0..20).map(f64::from)));
    assert_eq!(jit(|p: HashMap<i32, Tensor>| p).call(&hashed)?, hashed);

    let [a, b] = ["a", "b"].map(|key| BTreeMap::from([(key, Array::from(1.0))]));
    let refused = message(a.zip_leaves(&b, |it, _| it.clone()));
    assert_eq!(refused, r#"zip_leaves: two maps that must be alike have the keys {"a"} and {"b"}"#);
    Ok(())
}
