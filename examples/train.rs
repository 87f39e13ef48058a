//! Trains a two-layer network to tell three interleaved spirals apart.
//!
//! The parameters are a struct, the labels are integers, and the last batch of each epoch is short: `jit` compiles the
//! training step once for each of the two batch sizes.

use std::f32::consts::TAU;

use egrad::prelude::*;

const CLASSES: usize = 3;
const HIDDEN: usize = 32;
const POINTS: usize = 300;
const BATCH: usize = 64;
const EPOCHS: usize = 400;
const LEARNING_RATE: f32 = 0.4;

egrad::tree! {
    struct Layer<T> {
        weights: T,
        bias: T,
    }

    struct Network<T> {
        hidden: Layer<T>,
        output: Layer<T>,
    }
}

impl Layer<Tensor> {
    fn apply(&self, x: Tensor) -> Tensor {
        x.matmul(self.weights) + self.bias
    }
}

impl Network<Tensor> {
    fn logits(&self, points: Tensor) -> Tensor {
        let hidden = name_scope("hidden", || self.hidden.apply(points).relu());
        name_scope("output", || self.output.apply(hidden))
    }

    fn loss(&self, points: Tensor, labels: Tensor) -> Tensor {
        -(labels.one_hot(CLASSES, DType::F32) * self.logits(points).log_softmax(-1)).sum_over(-1).mean()
    }
}

/// Numbers in (-1, 1) that look random and are the same on every run.
fn noise() -> impl FnMut() -> f32 {
    let mut state = 1u32;
    move || {
        state = state.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        (state >> 8) as f32 / (1 << 23) as f32 - 1.0
    }
}

fn layer(inputs: usize, outputs: usize, noise: &mut impl FnMut() -> f32) -> egrad::Result<Layer<Array>> {
    let weights = (0..inputs * outputs).map(|_| noise() * (3.0 / inputs as f32).sqrt()).collect();
    Ok(Layer { weights: Array::new([inputs, outputs], weights)?, bias: Array::zeros(DType::F32, [outputs])? })
}

fn main() -> egrad::Result<()> {
    let mut noise = noise();
    let labels: Vec<i32> = (0..POINTS).map(|i| (i % CLASSES) as i32).collect();
    let point = |&label: &i32| {
        let radius = 0.55 + 0.45 * noise();
        let angle = TAU * label as f32 / CLASSES as f32 + 4.0 * radius + 0.2 * noise();
        [radius * angle.cos(), radius * angle.sin()]
    };
    let points: Vec<[f32; 2]> = labels.iter().map(point).collect();
    let matrix = |points: &[[f32; 2]]| Array::new([points.len(), 2], points.concat());

    let step = jit(|(network, points, labels): (Network<Tensor>, Tensor, Tensor)| {
        let loss = |network: Network<Tensor>| network.loss(points, labels);
        let (loss, gradient) = value_and_grad(loss)(network.map_leaves(|&parameter| parameter));
        let descend = |&parameter: &Tensor, &slope: &Tensor| parameter - slope * LEARNING_RATE;
        (loss, network.zip_leaves(&gradient, descend).expect("a gradient is a tree like its argument"))
    });
    let accuracy = jit(|(network, points, labels): (Network<Tensor>, Tensor, Tensor)| {
        network.logits(points).argmax_over(-1).eq(labels.cast(DType::I64)).cast(DType::F32).mean()
    });

    let mut network = Network { hidden: layer(2, HIDDEN, &mut noise)?, output: layer(HIDDEN, CLASSES, &mut noise)? };
    for epoch in 1..=EPOCHS {
        let mut total = 0.0;
        for (points, labels) in points.chunks(BATCH).zip(labels.chunks(BATCH)) {
            let loss;
            (loss, network) = step.call((&network, matrix(points)?, Array::from(labels)))?;
            total += loss.item::<f32>()? * labels.len() as f32;
        }
        if epoch % 100 == 0 {
            println!("epoch {epoch}: loss {:.4}", total / POINTS as f32);
        }
    }

    let accuracy = accuracy.call((&network, matrix(&points)?, Array::from(labels)))?.item::<f32>()?;
    println!("accuracy {:.1}%", 100.0 * accuracy);
    assert!(accuracy > 0.95, "the network did not learn");
    Ok(())
}
