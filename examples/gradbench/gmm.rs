//! The log posterior of a Gaussian mixture with a Wishart prior.

use std::f64::consts::{PI, SQRT_2};

use egrad::prelude::*;
use serde_json::json;

use crate::Function;
use crate::job::{Job, Result, to_json};

egrad::tree! {
    struct Mixture<T> {
        alpha: T,
        mu: T,
        q: T,
        l: T,
    }

    struct Given<T> {
        x: T,
        m: T,
        gamma: T,
    }
}

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("objective", |job| job.answer(read(job)?, |(mixture, given)| log_posterior(mixture, &given))),
    ("jacobian", |job| {
        let by = job.run(read(job)?, |(mixture, given)| grad(|mixture| log_posterior(mixture, &given))(mixture))?;
        Ok(json!({"alpha": to_json(&by.alpha)?, "mu": to_json(&by.mu)?, "q": to_json(&by.q)?, "l": to_json(&by.l)?}))
    }),
];

fn read(job: &Job) -> Result<(Mixture<Array>, Given<Array>)> {
    let mixture =
        Mixture { alpha: job.array("/alpha")?, mu: job.array("/mu")?, q: job.array("/q")?, l: job.array("/l")? };
    Ok((mixture, Given { x: job.array("/x")?, m: job.array("/m")?, gamma: job.array("/gamma")? }))
}

fn log_posterior(Mixture { alpha, mu, q, l }: Mixture<Tensor>, &Given { x, m, gamma }: &Given<Tensor>) -> Tensor {
    let [n, d, k] = [x.dim(0), x.dim(1), alpha.dim(0)].map(|len| len as f64);
    let factors = q.exp().diag() + below_diagonal(l, x.dim(1) as i64);
    let distances = vmap(|(factor, mu): (Tensor, Tensor)| einsum("ij,nj->in", [factor, x - mu]).square().sum_over(0));
    let b = (alpha + q.sum_over(1)).expand_dims(1) - 0.5 * distances((factors, mu));
    let likelihood = -n * d / 2.0 * (2.0 * PI).ln() + b.logsumexp_over(0).sum() - n * alpha.logsumexp();

    let v = d + m + 1.0;
    let g = d * (d - 1.0) / 4.0 * PI.ln() + ((v - arange(0.0, d, 1.0)) / 2.0).lgamma().sum();
    let prior = m * q.sum() - gamma.square() / 2.0 * factors.square().sum() + k * (v * d * (gamma / SQRT_2).log() - g);
    likelihood + prior
}

/// For each row of `l`, the matrix that has it below the diagonal, one column after another.
fn below_diagonal(l: Tensor, d: i64) -> Tensor {
    let (i, j) = (arange(0, d, 1).expand_dims(1), arange(0, d, 1));
    l.pad([(0, 0), (1, 0)]).gather((j * d - j * (j + 1) / 2 + i - j).tril(-1), 1)
}
