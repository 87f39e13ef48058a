//! `cargo bench` times compiling and calling each workload. `cargo bench -- call` runs the groups that match.

mod by_hand;
mod workloads;

use divan::Bencher;
use egrad::prelude::*;
use egrad::{Buffer, BufferMut};

use crate::workloads::{WORKLOADS, Workload};

fn main() {
    divan::main();
}

/// Tracing, differentiating, rewriting, fusing and generating code.
#[divan::bench(args = WORKLOADS, max_time = 1)]
fn compile(workload: &Workload) -> Compiled {
    workload.function().and_then(|f| f.compile()).unwrap()
}

/// A runner's call into reused buffers, on all cores.
#[divan::bench(args = WORKLOADS, min_time = 0.5, max_time = 2)]
fn call(bencher: Bencher, workload: &Workload) {
    time_runner(bencher, workload, &Options::new());
}

#[divan::bench(args = WORKLOADS, min_time = 0.5, max_time = 2)]
fn call_on_one_thread(bencher: Bencher, workload: &Workload) {
    time_runner(bencher, workload, &Options::new().threads(1));
}

/// A call that allocates its results.
#[divan::bench(args = WORKLOADS, min_time = 0.5, max_time = 2)]
fn call_allocating(bencher: Bencher, workload: &Workload) {
    let (compiled, inputs) = (compile(workload), workload.arguments().unwrap());
    bencher.bench_local(|| drop(compiled.call(&inputs).unwrap()));
}

fn time_runner(bencher: Bencher, workload: &Workload, options: &Options) {
    let compiled = workload.function().and_then(|f| f.compile_with(options)).unwrap();
    let (inputs, mut outputs) = (workload.arguments().unwrap(), compiled.allocate_outputs().unwrap());
    let inputs: Vec<_> = inputs.iter().map(|array| array as &dyn Buffer).collect();
    let mut outputs: Vec<_> = outputs.iter_mut().map(|array| array as &mut dyn BufferMut).collect();
    let mut runner = compiled.runner();
    bencher.bench_local(|| runner.call_into(&inputs, &mut outputs).unwrap());
}

/// `poly_scalar` alone, in batches: one call is quicker than reading the clock.
#[divan::bench(sample_size = 10_000, sample_count = 1000)]
fn call_scalar(bencher: Bencher) {
    time_runner(bencher, Workload::named("poly_scalar"), &Options::new());
}

/// The yardstick for `poly` on one thread: derived on paper, fused by hand, at the machine's full vector width.
#[divan::bench(min_time = 0.5)]
fn poly_by_hand(bencher: Bencher) {
    let x = Workload::named("poly").arguments().and_then(|mut arguments| arguments.remove(0).into_vec()).unwrap();
    let mut gradient = vec![0.0; x.len()];
    bencher.bench_local(|| pulp::Arch::new().dispatch(by_hand::Poly { x: &x, gradient: &mut gradient }));
}

/// Long graphs: the derivative of `y = y*sin(y) + 0.5`, repeated. Each runs on a thread with a 2 MiB stack.
#[divan::bench_group(sample_size = 1, sample_count = 20, max_time = 5)]
mod chain {
    use super::*;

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

    #[divan::bench(args = STEPS)]
    fn differentiate_and_compile(steps: usize) -> Compiled {
        on_small_stack(|| derivative(steps).compile().unwrap())
    }

    #[divan::bench(args = STEPS)]
    fn simplify(bencher: Bencher, steps: usize) {
        let f = derivative(steps);
        bencher.bench_local(|| on_small_stack(|| f.simplify().unwrap()));
    }

    #[divan::bench(args = STEPS)]
    fn print_text_and_formula(bencher: Bencher, steps: usize) {
        let f = derivative(steps);
        bencher.bench_local(|| on_small_stack(|| (f.to_string(), f.formula().to_string())));
    }
}
