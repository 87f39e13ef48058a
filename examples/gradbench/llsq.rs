//! The least-squares error of a polynomial that is fitted to the sign function.

use egrad::prelude::*;

use crate::Function;

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("primal", |job| job.answer(job.array("/x")?, error(job.count("/n")?))),
    ("gradient", |job| job.answer(job.array("/x")?, grad(error(job.count("/n")?)))),
];

fn error(n: usize) -> impl Fn(Tensor) -> Tensor {
    move |x| {
        let t = -1.0 + 2.0 * arange(0.0, n as f64, 1.0) / (n as f64 - 1.0);
        let (residual, _) =
            fold((t.sign(), t.full_like(1)), x, |(residual, power), x_j| (residual - x_j * power, power * t));
        0.5 * residual.square().sum()
    }
}
