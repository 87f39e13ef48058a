//! Random programs and their gradients, for the faults that only combinations of ops bring out.
//! `EGRAD_PROGRAMS=20000 cargo test --release random` runs more of them.

use super::support::{Rng, Tolerance, compare};
use super::{DTYPES, interpreted};
use crate::prelude::*;

const PROGRAMS: u64 = 100;
/// Keeps the interpreter quick.
const MAX_ELEMENTS: usize = 40_000;
const MAX_IN_BODIES: usize = 200;
const MAX_DEPTH: usize = 2;

struct Generator<'r> {
    rng: &'r mut Rng,
    /// The lengths that axes have. Few, so that operands often fit together.
    lens: [usize; 3],
    values: Vec<Tensor>,
    /// How many closures it is inside.
    depth: usize,
}

impl Generator<'_> {
    fn shape(&mut self) -> Vec<usize> {
        let shape: Vec<_> = (0..self.rng.below(4)).map(|_| self.rng.pick(&self.lens)).collect();
        if Shape::from(&shape[..]).size() <= MAX_ELEMENTS { shape } else { shape[..1].to_vec() }
    }

    /// An earlier value for which `fits` holds, recent ones more often.
    fn value(&mut self, fits: impl Fn(&Shape) -> bool) -> Option<Tensor> {
        let fitting: Vec<_> = self.values.iter().copied().filter(|value| fits(&value.shape())).collect();
        let len = fitting.len();
        (len > 0).then(|| fitting[self.rng.below(len).max(self.rng.below(len))])
    }

    /// Every op is continuous and keeps values small, so that rounding cannot make results drift far apart.
    fn step(&mut self) -> Option<Tensor> {
        let x = self.value(|_| true)?;
        let (shape, rank) = (x.shape(), x.shape().rank());
        let y = self.value(|other| shape.broadcast(other).is_some_and(|both| both.size() <= MAX_ELEMENTS))?;
        let axis = self.rng.below(rank.max(1));
        let axes: Vec<_> = (0..rank).filter(|_| self.rng.below(2) == 0).collect();
        let len = shape.get(axis).copied();
        let pattern = arange(0, shape.size() as i32, 1).reshape(&shape) % 3;
        Some(match self.rng.below(if self.depth < MAX_DEPTH && shape.size() <= MAX_IN_BODIES { 36 } else { 29 }) {
            0 => x + y,
            1 => x - y * 0.5,
            2 | 3 => (x * y).tanh(),
            4 => x / (y.square() + 1.5),
            5 => x.sin() * 2.0 + x,
            6 => (x.square() + 0.3).sqrt().log(),
            7 => x.sigmoid() - y.softplus(),
            8 => x.powi(3) / (1.0 + x.powi(4)),
            9 => select(pattern.cast(self.rng.pick(&DTYPES)).cast(DType::Bool), x.cos(), y),
            10 => x.sum_over(&axes) / shape.size().max(1),
            11 => x - x.sum_over(keep(&axes)) / shape.size().max(1),
            12 if shape.size() > 0 => x.logsumexp_over(&axes),
            13 => x.softmax(&axes) * y,
            14 => x.permute((0..rank).map(|i| (i + axis) % rank).collect::<Vec<_>>()),
            15 => x.reshape(shape.iter().rev().copied().collect::<Vec<_>>()),
            16 => x.slice_axis(len.map(|_| axis)?, stride(.., self.rng.pick(&[-1, 2, -3]))),
            17 => x.slice_axis(axis, self.rng.below(len.filter(|&len| len > 0)?)),
            18 => x.slice_axis(len.map(|_| axis)?, 1..) - x.slice_axis(axis, ..-1),
            19 => x.pad(vec![(1, 0); rank]).slice_axis(len.map(|_| axis)?, ..-1),
            20 => concat([x, x.cos()], len.map(|_| axis)?).slice_axis(axis, stride(.., 2)),
            21 => x.cumsum_over(len.map(|_| axis)?) / len?.max(1),
            22 => x.gather(arange(0, len? as i32, 1).square() % len?.max(1), axis),
            23 => x.scatter_add(arange(0, len? as i32, 1) / 2, x.sin(), axis),
            24 => {
                let inner = *shape.last()?;
                let right = self.value(|other| {
                    let work = shape.size() * other.get(1).unwrap_or(&1);
                    (1..=2).contains(&other.rank()) && other[0] == inner && work <= MAX_ELEMENTS
                })?;
                x.matmul(right) / inner.max(1)
            }
            25 if rank >= 2 && (1..=30).contains(&shape.size()) => {
                let mut element = || x.slice((self.rng.below(shape[0]), self.rng.below(shape[1])));
                (0..6).fold(element(), |sum, _| sum * 0.5 + select(element().gt(9.0), y, element().sin()))
            }
            26 if shape.size() * len? <= MAX_ELEMENTS => {
                let pairs = (x.expand_dims(axis) - x.expand_dims(axis + 1)).cos() + 2.0;
                (pairs / (1.0 + pairs.sum_over(keep(&axes)))).sum_over(axis).sin()
            }
            27 if rank >= 2 => x.slice((1.., ..-1)) * x.slice((..-1, 1..)) - 0.5 * x.slice((1.., 1..)),
            29 if rank > 0 && shape[0] <= 8 => {
                let (last, rows) = scan(y.sum().sin(), x, |state, row| {
                    let next = self.inside(row * state);
                    (next.sum().sin(), next + state)
                });
                rows * last
            }
            30 => fold(x, arange(0.0, self.rng.below(4) as f64, 1.0), |state, step| self.inside(state + step.cos())),
            31 => {
                let this = std::cell::RefCell::new(self);
                let branch = || this.borrow_mut().inside(x);
                cond(y.sum().sin().gt(0.3), branch, branch)
            }
            32 => {
                let start = (x, y.sum().sin());
                bounded_while_loop(3, start, |(_, level)| level.lt(1.1), |(x, level)| (self.inside(x), level + 0.8)).0
            }
            33 if rank > 0 && shape[0] <= 8 => {
                let this = std::cell::RefCell::new(self);
                vmap(|row| this.borrow_mut().inside(row))(x)
            }
            34 | 35 => {
                let (is_forward, this) = (self.rng.below(2) == 0, std::cell::RefCell::new(self));
                let (f, pair) = (|x| this.borrow_mut().inside(x), (x, x.cos()));
                if is_forward { jvp(f)(pair).1.sin() } else { vjp(f)(pair).1.sin() }
            }
            _ => x.expand_dims(axis) * 0.5 + stack([x, -x], axis),
        })
    }

    /// A few more steps inside a closure, which may capture any value. The result has the shape of `x`.
    fn inside(&mut self, x: Tensor) -> Tensor {
        let values =
            self.values.iter().copied().filter(|value| value.shape().size() <= MAX_IN_BODIES).chain([x]).collect();
        let mut inner = Generator { rng: self.rng, lens: self.lens, values, depth: self.depth + 1 };
        for _ in 0..1 + inner.rng.below(3) {
            let value = inner.step().filter(|value| value.shape().size() <= MAX_IN_BODIES);
            inner.values.extend(value);
        }
        let last = inner.values[inner.values.len() - 1];
        (x + if last.shape() == x.shape() { last } else { last.sum() / last.shape().size().max(1) }).sin()
    }
}

fn check(seed: u64) -> Result<(), String> {
    let mut rng = Rng::new(seed);
    // The long axes reach tiles, tasks and the matrix library, but take the interpreter a while.
    let longest = if seed % 10 == 1 { [37, 130, 700, 9000] } else { [2, 6, 7, 16] };
    let lens = [rng.pick(&[1, 2, 3, 4]), rng.pick(&[0, 1, 5, 8, 17, 24]), rng.pick(&longest)];
    let mut generator = Generator { rng: &mut rng, lens, values: Vec::new(), depth: 0 };
    let shapes: Vec<_> = (0..3).map(|_| generator.shape()).collect();
    let f = trace(|| {
        let inputs: Vec<_> = shapes.iter().map(|shape| input("x", DType::F64, &shape[..])).collect();
        generator.values.clone_from(&inputs);
        for _ in 0..3 + generator.rng.below(20) {
            let value = generator.step().filter(|value| value.shape().size() <= MAX_ELEMENTS);
            generator.values.extend(value);
        }
        let mut outputs: Vec<_> = generator.values.iter().rev().take(3).copied().collect();
        let loss = outputs.iter().map(|output| output.sin().sum()).reduce(|a, b| a + b).unwrap();
        outputs.extend(loss.grad_or_zeros(inputs.clone()));
        if seed.is_multiple_of(4) {
            outputs.push(outputs[3].square().grad_or_zeros(inputs[1]));
        }
        outputs
    })
    .map_err(|error| error.to_string())?;
    let inputs: Vec<_> = shapes.iter().map(|shape| rng.array(DType::F64, shape, (-2.0, 2.0))).collect();

    let wanted = interpreted(&f, &inputs).map_err(|error| error.to_string())?;
    if inputs.iter().all(|input| input.dims().size() <= 100) {
        let loss =
            |xs: Vec<Tensor>| f.apply(&xs)[..3].iter().map(|output| output.sin().sum()).reduce(|a, b| a + b).unwrap();
        crate::check_gradient(loss, &inputs).map_err(|error| format!("{error}\n{f}"))?;
    }
    let math = rng.pick(&[Math::Strict, Math::Default, Math::Default, Math::Fast]);
    let run = |f: &Function, threads| f.compile_with(&Options::new().math(math).threads(threads))?.call(&inputs);
    let agree = |what: &str, found: &crate::Result<Vec<Array>>, wanted: &[Array], tolerance| {
        let found = found.as_ref().map_err(|error| format!("{what}: {error}\n{f}"))?;
        let mut outputs = found.iter().zip(wanted).enumerate();
        outputs.try_for_each(|(i, (a, b))| {
            compare(a, b, tolerance).map_err(|why| format!("{what}, output {i}: {why}\n{f}"))
        })
    };
    let compiled = run(&f, 1);
    agree("compiled", &compiled, &wanted, Tolerance::Epsilons(1e7))?;
    agree("simplified", &f.simplify().and_then(|f| interpreted(&f, &inputs)), &wanted, Tolerance::Epsilons(1e8))?;
    let reloaded = f.to_string().parse().and_then(|f| run(&f, 3));
    agree("reloaded, on threads", &reloaded, &compiled.unwrap(), Tolerance::Ulps(0))
}

#[test]
fn random_programs_agree_on_every_evaluator() {
    let programs = std::env::var("EGRAD_PROGRAMS").map_or(PROGRAMS, |count| count.parse().unwrap());
    for seed in 0..programs {
        check(seed).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    }
}
