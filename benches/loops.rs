//! The gradient through 100,000 Runge-Kutta steps of a pendulum, beside the steps alone.

use divan::{Bencher, black_box};
use egrad::prelude::*;

const STEPS: i64 = 100_000;
const H: f64 = 1e-4;

fn main() {
    divan::main();
}

/// The last angle, from the first angle and speed, and the ratio of gravity to length.
fn swing([start, ratio]: [Tensor; 2]) -> Tensor {
    let rate = |y: Tensor| stack([y.slice(1), -ratio * y.slice(0).sin()], 0);
    let step = |y: Tensor, _| {
        let k1 = rate(y);
        let k2 = rate(y + H / 2.0 * k1);
        let k3 = rate(y + H / 2.0 * k2);
        let k4 = rate(y + H * k3);
        y + H / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
    };
    fold(start, arange(0, STEPS, 1), step).slice(0)
}

fn compiled(with_gradient: bool) -> Compiled {
    let traced = trace(|| {
        let at = [input("start", DType::F64, [2]), input("ratio", DType::F64, [])];
        let (angle, gradient) = value_and_grad(swing)(at);
        [angle].into_iter().chain(gradient.into_iter().filter(|_| with_gradient)).collect::<Vec<_>>()
    });
    traced.and_then(|f| f.compile()).unwrap()
}

#[divan::bench(sample_count = 20)]
fn compile_gradient() -> Compiled {
    compiled(true)
}

#[divan::bench(args = [false, true], sample_count = 20)]
fn run_with_gradient(bencher: Bencher, with_gradient: bool) {
    let (f, at) = (compiled(with_gradient), [Array::from([1.0, 0.0]), Array::from(9.81)]);
    bencher.bench(|| f.call(black_box(&at)).unwrap());
}
