//! Runge-Kutta steps through a chain of linear equations.

use egrad::prelude::*;

use crate::Function;

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("primal", |job| {
        let steps = job.count("/s")?;
        job.answer(job.array("/x")?, |x| solve(x, steps))
    }),
    ("gradient", |job| {
        let steps = job.count("/s")?;
        job.answer(job.array("/x")?, grad(|x| solve(x, steps).slice(-1)))
    }),
];

fn solve(x: Tensor, steps: usize) -> Tensor {
    let rate = |y: Tensor| x * concat([constant([1.0]), y.slice(..-1)], 0);
    let h = 2.0 / steps as f64;
    fold(zeros(DType::F64, x.shape()), arange(0, steps as i64, 1), |y, _| {
        let k1 = rate(y);
        let k2 = rate(y + h / 2.0 * k1);
        let k3 = rate(y + h / 2.0 * k2);
        let k4 = rate(y + h * k3);
        y + h / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
    })
}
