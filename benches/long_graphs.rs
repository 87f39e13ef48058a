//! The derivative of `y = y*sin(y) + 0.5`, repeated. Each benchmark runs on a thread with a 2 MiB stack.

use divan::Bencher;
use egrad::prelude::*;

fn main() {
    divan::main();
}

const STEPS: [usize; 4] = [400, 4_000, 25_000, 100_000];

fn derivative(steps: usize) -> Function {
    let f = trace(|| {
        let x = input("x", DType::F64, []);
        (0..steps).fold(x, |y, _| y * y.sin() + 0.5).grad(x)
    });
    f.unwrap()
}

fn on_small_stack<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    let builder = std::thread::Builder::new().stack_size(2 << 20);
    std::thread::scope(|scope| builder.spawn_scoped(scope, work).unwrap().join().unwrap())
}

#[divan::bench(args = STEPS, sample_size = 1, sample_count = 20, max_time = 5)]
fn differentiate_and_compile(steps: usize) -> Compiled {
    on_small_stack(|| derivative(steps).compile().unwrap())
}

#[divan::bench(args = STEPS, sample_size = 1, sample_count = 20, max_time = 5)]
fn simplify(bencher: Bencher, steps: usize) {
    let f = derivative(steps);
    bencher.bench_local(|| on_small_stack(|| f.simplify().unwrap()));
}

#[divan::bench(args = STEPS, sample_size = 1, sample_count = 20, max_time = 5)]
fn print_text_and_formula(bencher: Bencher, steps: usize) {
    let f = derivative(steps);
    bencher.bench_local(|| on_small_stack(|| (f.to_string(), f.formula().to_string())));
}
