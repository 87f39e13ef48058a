//! Log-sum-exp, from its parts as the suite prefers, and not by `Tensor::logsumexp`.

use egrad::prelude::*;

use crate::Function;

pub const FUNCTIONS: &[(&str, Function)] =
    &[("primal", |job| job.answer(job.array("/x")?, lse)), ("gradient", |job| job.answer(job.array("/x")?, grad(lse)))];

fn lse(x: Tensor) -> Tensor {
    let a = x.max();
    a + (x - a).exp().sum().log()
}
