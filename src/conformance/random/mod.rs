//! Random programs and their derivatives, for the faults that only combinations of ops bring out.
//!
//! Most are small, and are compiled for the tiny target so that they reach every transformation. The rest, and a few
//! large ones, are compiled as users' programs are. `EGRAD_PROGRAMS` and `EGRAD_LARGE_PROGRAMS` say how many of each to
//! run, and `EGRAD_FIRST` is the first seed:
//!
//! ```console
//! $ EGRAD_PROGRAMS=100000 EGRAD_LARGE_PROGRAMS=2000 cargo test --release --lib random_programs
//! ```

mod formulas;
mod generator;
mod shrink;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use self::generator::Size;
use super::support::{Rng, Tolerance, compare, interpret_kernels};
use super::table::{Row, rows};
use super::{guarded, interpreted, sparse};
use crate::Listing;
use crate::data::Scalar;
use crate::prelude::*;

const PROGRAMS: u64 = 120;
const LARGE_PROGRAMS: u64 = 4;

/// A function, and the arguments to try it on.
#[derive(Clone)]
struct Case {
    function: Function,
    inputs: Vec<Array>,
}

type Verdict = Result<(), String>;

impl Case {
    fn new(seed: u64, size: Size, rows: &[Row]) -> Self {
        let mut rng = Rng::new(seed);
        let function = generator::program(&mut rng, rows, size, seed % 8 == 3)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let inputs = function.inputs().iter().map(|port| rng.array(port.dtype(), &port.shape(), (-2.0, 2.0))).collect();
        Self { function, inputs }
    }

    /// The function with more results in front: a loss, its gradient along a direction, and the same by forward mode.
    /// Behind its own come the gradients, and perhaps one of second order.
    fn differentiated(&self, is_twice: bool) -> crate::Result<Function> {
        trace(|| {
            let inputs: Vec<_> = self.inputs.iter().map(|it| input("x", it.dtype(), it.shape())).collect();
            let total =
                |terms: Vec<Tensor>| terms.iter().fold(constant(0.0), |sum, term| sum + term.cast(DType::F64).sum());
            let loss =
                |inputs: Vec<Tensor>| total(self.function.apply(&inputs).map_leaves(|it| it.cast(DType::F64).sin()));
            let gradients = |inputs| vjp(loss)((inputs, constant(1.0))).1;
            let directions: Vec<_> = self.inputs.iter().map(|it| constant(direction(it))).collect();
            let along = |gradients: Vec<Tensor>| {
                total(gradients.iter().zip(&directions).map(|(a, b)| a.cast(DType::F64) * b.cast(DType::F64)).collect())
            };
            let (value, forward) = jvp(loss)((inputs.clone(), directions.clone()));
            let first = gradients(inputs.clone());
            let second = is_twice.then(|| vjp(|inputs| along(gradients(inputs)))((inputs.clone(), constant(1.0))).1);
            [
                vec![value, along(first.clone()), forward],
                self.function.apply(&inputs),
                first,
                second.unwrap_or_default(),
            ]
            .concat()
        })
    }

    /// The inputs, with their floats moved by this multiple of their direction.
    fn moved(&self, step: f64) -> Vec<Array> {
        let moved = |x: &Array| {
            let along = direction(x);
            let values = x
                .scalars()
                .zip(along.scalars())
                .map(|(x, along)| Ok(Scalar::F64(x.to::<f64>() + step * along.to::<f64>())));
            Array::collect(&x.ty(), values).unwrap()
        };
        self.inputs.iter().map(|x| if x.dtype().is_float() { moved(x) } else { x.clone() }).collect()
    }

    fn check(&self, seed: u64, size: Size) -> Verdict {
        let stage = |name: &'static str| move |error: crate::Error| format!("{name}: {error}");
        let f = self.differentiated(seed % 8 == 2).map_err(stage("differentiating"))?;
        let text = f.to_string();
        let epsilon = if text.contains("f32") { f32::EPSILON.into() } else { f64::EPSILON };
        let tolerance = Tolerance::Within(epsilon.powf(0.55));
        let wanted = interpreted(&f, &self.inputs).map_err(stage("interpreting"))?;
        let agree = |what: &str, found: &[Array], tolerance| {
            let mut pairs = found.iter().zip(&wanted).enumerate();
            pairs.try_for_each(|(i, (a, b))| {
                compare(a, b, tolerance).map_err(|why| format!("{what}, result {i}: {why}"))
            })
        };
        compare(&wanted[2], &wanted[1], tolerance).map_err(|why| format!("forward mode: {why}"))?;

        let reloaded: Function = text.parse().map_err(stage("reading"))?;
        if let Some((after, before)) = reloaded.to_string().lines().zip(text.lines()).find(|(a, b)| a != b) {
            return Err(format!("reading: `{before}` has become `{after}`"));
        }
        let options = options(seed, size);
        let optimized = reloaded.optimize_with(&options).map_err(stage("optimizing"))?;
        agree("optimized", &interpreted(&optimized, &self.inputs).map_err(stage("optimized"))?, tolerance)?;
        if seed.is_multiple_of(16) {
            let simplified = f.simplify().and_then(|f| interpreted(&f, &self.inputs));
            agree("simplified", &simplified.map_err(stage("simplified"))?, tolerance)?;
        }

        agree("kernels", &interpret_kernels(&f, &options, &self.inputs).map_err(stage("kernels"))?, tolerance)?;

        let compiled = f.compile_with(&options).map_err(stage("compiling"))?;
        let found = guarded::call(&compiled, &self.inputs, !seed.is_multiple_of(3)).map_err(stage("compiled"))?;
        agree("compiled", &found, tolerance)?;
        let has_same_bits = |what: &'static str, options: Options| {
            let again = f.compile_with(&options).and_then(|it| it.call(&self.inputs)).map_err(stage(what))?;
            let mut pairs = found.iter().zip(&again);
            pairs.try_for_each(|(a, b)| compare(a, b, Tolerance::Ulps(0))).map_err(|why| format!("{what}: {why}"))
        };
        if size == Size::Large || seed % 2 == 1 {
            let [_, avx2, narrow] = options.at_each_width();
            has_same_bits("in Cranelift's loops", narrow)?;
            if avx2.instruction_set() != options.instruction_set() {
                has_same_bits("in AVX2", avx2)?;
            }
        }
        if size == Size::Large || seed % 10 == 1 {
            has_same_bits("on threads", options.threads(3))?;
        }
        self.check_slope(&compiled, wanted[1].get(0).to(), epsilon)
    }

    /// A step may cross a jump or drown in rounding, so any of several, to either side, may confirm the slope.
    fn check_slope(&self, compiled: &Compiled, slope: f64, epsilon: f64) -> Verdict {
        let loss = |step| compiled.call(&self.moved(step)).map_or(f64::NAN, |results| results[0].get(0).to());
        let size = self.function.outputs().iter().map(|port| port.shape().size()).sum::<usize>() as f64;
        let mut quotients = Vec::new();
        for step in [1.0, 0.1, 0.01, 0.001].map(|scale| scale * epsilon.cbrt()) {
            for [low, high] in [[-step, step], [0.0, step], [-step, 0.0]] {
                let quotient = (loss(high) - loss(low)) / (high - low);
                if (quotient - slope).abs() <= epsilon.cbrt() * (1.0 + slope.abs()) + 8.0 * epsilon * size / step {
                    return Ok(());
                }
                quotients.push(quotient);
            }
        }
        Err(format!("finite differences: {quotients:?}, not {slope}"))
    }
}

fn options(seed: u64, size: Size) -> Options {
    let options = if size == Size::Large || seed % 5 == 4 { Options::new() } else { Options::tiny() };
    let math = Rng::new(seed).pick(&[Math::Strict, Math::Default, Math::Default, Math::Fast]);
    options.math(math).baseline(seed.is_multiple_of(7)).threads(1)
}

fn direction(like: &Array) -> Array {
    Rng::new(9).array(like.dtype(), &like.shape(), (-1.0, 1.0))
}

/// What is wrong with a seed's program, and the file that its smallest form is in.
fn failure(seed: u64, size: Size, rows: &[Row]) -> Option<String> {
    let check = |case: &Case| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| case.check(seed, size)))
            .unwrap_or_else(|_| Err("panic: see above".to_owned()))
    };
    let case = Case::new(seed, size, rows);
    let why = check(&case).err()?;
    let stage = |why: &str| why.split([':', ',']).next().map(str::to_owned);
    let small = shrink::shrink(case, |case| check(case).is_err_and(|other| stage(&other) == stage(&why)));
    let path = std::env::temp_dir().join(format!("egrad-random-{size:?}-{seed}.egrad"));
    let values = small
        .function
        .inputs()
        .into_iter()
        .zip(&small.inputs)
        .map(|(port, it)| format!("# {} = {}\n", port.name(), it.values()));
    std::fs::write(&path, format!("{}{}", values.collect::<String>(), small.function)).unwrap();
    Some(format!("seed {seed}: {}; see {}", check(&small).err().unwrap_or(why), path.display()))
}

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

/// As many programs as the environment variable `count` says: each one's seed, derivatives, inputs and math mode.
pub(super) fn differentiated_programs(count: &str, default: u64) -> Vec<(u64, Function, Vec<Array>, Math)> {
    let (rows, first) = (rows(), number("EGRAD_FIRST", 0));
    let program = |seed| {
        let case = Case::new(seed, Size::Small, &rows);
        (seed, case.differentiated(seed % 8 == 2).unwrap(), case.inputs, options(seed, Size::Small).math)
    };
    (first..first + number(count, default)).map(program).collect()
}

/// Checks as many programs as the environment variable `count` says, or else `default`.
fn check_programs(count: &str, default: u64, size: impl Fn(u64) -> Size + Sync) {
    let (next, failures) = (AtomicU64::new(number("EGRAD_FIRST", 0)), Mutex::new(Vec::new()));
    let end = number("EGRAD_FIRST", 0) + number(count, default);
    std::thread::scope(|scope| {
        for _ in 0..number("EGRAD_JOBS", 2) {
            scope.spawn(|| {
                let (rows, seeds) = (rows(), std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)));
                for failure in seeds.take_while(|&seed| seed < end).filter_map(|seed| failure(seed, size(seed), &rows))
                {
                    eprintln!("{failure}");
                    failures.lock().unwrap().push(failure);
                }
            });
        }
    });
    assert_eq!(failures.into_inner().unwrap().len(), 0);
}

#[test]
fn random_programs_agree_on_every_evaluator() {
    check_programs("EGRAD_PROGRAMS", PROGRAMS, |seed| if seed % 200 == 1 { Size::Long } else { Size::Small });
}

#[test]
fn large_random_programs_agree_on_every_evaluator() {
    check_programs("EGRAD_LARGE_PROGRAMS", LARGE_PROGRAMS, |_| Size::Large);
}

#[test]
fn most_large_programs_have_tasks_and_blocks() {
    let (rows, seeds) = (rows(), 0..4 * LARGE_PROGRAMS);
    let has_both = |&seed: &u64| {
        let f = Case::new(seed, Size::Large, &rows).differentiated(false).unwrap();
        let listing = f.listing(Listing::Kernels, &options(seed, Size::Large)).unwrap();
        listing.contains("parallel task") && listing.contains("for block")
    };
    let reached: Vec<_> = seeds.clone().filter(has_both).collect();
    assert!(reached.len() > seeds.count() / 2 && reached[0] < LARGE_PROGRAMS, "{reached:?}");
}

/// Only those of small tensors, since the interpreter runs each once for each colour.
#[test]
fn random_programs_have_sparse_derivatives() {
    let rows = rows();
    let seeds = (number("EGRAD_FIRST", 0)..).map(|seed| (seed, Case::new(seed, Size::Small, &rows)));
    let is_small = |case: &Case| case.function.graph.nodes.iter().all(|node| node.ty().shape.size() <= 150);
    for (seed, case) in seeds.filter(|(_, case)| is_small(case)).take(number("EGRAD_PROGRAMS", PROGRAMS) as usize / 3) {
        let epsilon = if case.function.to_string().contains("f32") { f32::EPSILON.into() } else { f64::EPSILON };
        let checked = sparse::check(&case.function, &case.inputs, seed % 3 == 0, Tolerance::Within(epsilon.powf(0.55)));
        checked.unwrap_or_else(|why| panic!("seed {seed}: {why}\n{}", case.function));
    }
}
