//! A stack of diagonal LSTM cells that predicts the bits of a text.

use egrad::prelude::*;

use crate::Function;
use crate::job::{Job, Result};

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("objective", |job| job.answer(read(job)?, |[main, extra, state, sequence]| loss([main, extra], state, sequence))),
    ("jacobian", |job| {
        job.answer(read(job)?, |[main, extra, state, sequence]| {
            concat(grad(|parameters| loss(parameters, state, sequence))([main, extra]).map(|it| it.reshape(-1)), 0)
        })
    }),
];

fn read(job: &Job) -> Result<[Array; 4]> {
    Ok([job.array("/main_params")?, job.array("/extra_params")?, job.array("/state")?, job.array("/sequence")?])
}

fn loss([main, extra]: [Tensor; 2], state: Tensor, sequence: Tensor) -> Tensor {
    let (layers, bits) = (state.dim(0) / 2, state.dim(1));
    let [e_in, e_out, e_bias] = [0, 1, 2].map(|row| extra.slice(row));
    let stack = (main.reshape([layers, 2, 4, bits]), state.reshape([layers, 2, bits]));
    let u = fold(sequence.slice(..-1) * e_in, stack, |u, (parameters, state)| layer(u, parameters, state));
    let y = u * e_out + e_bias;
    -(sequence.slice(1..) * (y - (2.0 + y.exp().sum_over(keep(1))).log())).mean()
}

/// One layer's outputs at all times, from its inputs `u` at all times.
fn layer(u: Tensor, parameters: Tensor, state: Tensor) -> Tensor {
    let gate = |number: usize, x: Tensor| x * parameters.slice((0, number)) + parameters.slice((1, number));
    let (forget, output) = (gate(0, u).sigmoid(), gate(2, u).sigmoid());
    let step = |(h, c): (Tensor, Tensor), (forget, output): (Tensor, Tensor)| {
        let c = c * forget + gate(1, h).sigmoid() * gate(3, h).tanh();
        let h = output * c.tanh();
        ((h, c), h)
    };
    scan((state.slice(0), state.slice(1)), (forget, output), step).1
}
