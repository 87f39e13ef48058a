//! Random well-typed programs.

use crate::conformance::DTYPES;
use crate::conformance::support::Rng;
use crate::conformance::table::Row;
use crate::prelude::*;

/// Keeps the interpreter quick.
const MAX_ELEMENTS: usize = 40_000;
const MAX_IN_BODIES: usize = 200;
const MAX_DEPTH: usize = 2;

struct Generator<'r> {
    rng: &'r mut Rng,
    rows: &'r [Row],
    has_singles: bool,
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

    /// A shape of nearly half of [`MAX_ELEMENTS`] or more: up to two of the usual axes, and one anywhere that makes up
    /// the rest.
    fn large_shape(&mut self) -> Vec<usize> {
        let mut shape = vec![self.rng.pick(&self.lens[1..]).max(1), self.lens[0]];
        shape.truncate(self.rng.pick(&[0, 1, 1, 2]));
        let elements = MAX_ELEMENTS / 2 + self.rng.below(MAX_ELEMENTS / 2);
        shape.insert(self.rng.below(shape.len() + 1), elements / shape.iter().product::<usize>());
        shape
    }

    /// An earlier value for which `fits` holds, recent ones more often.
    fn value(&mut self, fits: impl Fn(&Shape) -> bool) -> Option<Tensor> {
        let fitting: Vec<_> = self.values.iter().copied().filter(|value| fits(&value.shape())).collect();
        let len = fitting.len();
        (len > 0).then(|| fitting[self.rng.below(len).max(self.rng.below(len))])
    }

    /// Any op of the table, in any dtype, on operands that are made of earlier values.
    fn any_op(&mut self) -> Option<Tensor> {
        let (row, dtype) =
            (&self.rows[self.rng.below(self.rows.len())], self.rng.pick(&[&DTYPES[..], &[DType::F64; 3]].concat()));
        // The mean of nothing is NaN, whose slope no two evaluators need agree on.
        let shapes =
            (row.shapes)(self.rng.pick(&self.lens).clamp(row.min_len.max(usize::from(row.name == "mean")), 70));
        if !(row.accepts)(dtype) || dtype == DType::F32 && !self.has_singles {
            return None;
        }
        let operands = shapes.iter().map(|shape| self.operand(dtype, shape, row.range)).collect::<Option<Vec<_>>>()?;
        let result = (row.op)(&operands);
        let is_allowed = (self.has_singles || result.dtype() != DType::F32) && row.name != "stop_gradient";
        is_allowed.then(|| (result.cast(DType::F64) / 8.0).tanh())
    }

    /// Floats in `range`, integers from 1 to 99, or truth values. Each has a phase of its own, so none is on a kink or
    /// a tie.
    fn operand(&mut self, dtype: DType, shape: &[usize], (low, high): (f64, f64)) -> Option<Tensor> {
        let source = self.value(|shape| shape.size() > 0)?.reshape(-1);
        let positions = arange(0, Shape::from(shape).size() as i32, 1).reshape(shape);
        let phases = positions.cast(DType::F64) * 1.7 + self.rng.below(1 << 20) as f64 * 1e-5;
        let unit = (source.gather(positions % source.dim(0), 0) + phases).sin() * 0.499 + 0.5;
        Some(match dtype {
            DType::Bool => unit.gt(0.5),
            DType::F32 | DType::F64 => (low + (high - low) * unit).cast(dtype),
            _ => (1.0 + 99.0 * unit).cast(dtype),
        })
    }

    /// Every op here is continuous and keeps values small, so that rounding cannot make results drift far apart.
    fn step(&mut self) -> Option<Tensor> {
        if self.rng.below(3) == 0 {
            return self.any_op();
        }
        let x = self.value(|_| true)?;
        let (shape, rank) = (x.shape(), x.shape().rank());
        let y = self.value(|other| shape.broadcast(other).is_some_and(|both| both.size() <= MAX_ELEMENTS))?;
        let axis = self.rng.below(rank.max(1));
        let axes: Vec<_> = (0..rank).filter(|_| self.rng.below(2) == 0).collect();
        let len = shape.get(axis).copied();
        let pattern = arange(0, shape.size() as i32, 1).reshape(&shape) % 3;
        Some(match self.rng.below(if self.depth < MAX_DEPTH && shape.size() <= MAX_IN_BODIES { 40 } else { 29 }) {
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
            24 if rank >= 2 && shape.size().max(shape[rank - 1]) * shape[rank - 1] <= MAX_ELEMENTS && axis == 0 => {
                let inner = shape[rank - 1];
                let w = self.operand(DType::F64, &[inner, inner], (-1.0, 1.0))? / inner.max(1);
                let step = |h: Tensor| (h.matmul(w) + h.cos().matmul(w.matmul(w))).sin();
                step(step(x))
            }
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
            28 if rank > 0 && shape[0] > 4 && self.rng.below(2) == 0 => {
                let step = |u: Tensor| (u.slice(2..) * 0.5 + u.slice(..-2) * u.slice(1..).slice(..-1) * 0.25).sin();
                step(step(x)).pad([&[(3, 1)], &vec![(0, 0); rank - 1][..]].concat()) * x.cos()
            }
            29 if rank > 0 && shape[0] <= 8 => {
                let (last, rows) = scan(y.sum().sin(), x, |state, row| {
                    let next = self.inside(row * state);
                    (average(next), next + state)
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
            36 if shape.size() <= 40 => {
                let (is_forward, this) = (self.rng.below(2) == 0, std::cell::RefCell::new(self));
                let f = |x| this.borrow_mut().inside(x);
                if is_forward { jacobian_forward(f)(x).sin() } else { jacobian_reverse(f)(x).sin() }
            }
            37 => custom_jvp(|x: Tensor| x.sin() * y.sum().cos(), |x, _, dx| dx * x.cos() * y.sum().cos())(x),
            38 => {
                let this = std::cell::RefCell::new(self);
                checkpoint(|x| this.borrow_mut().inside(x))(x)
            }
            39 if shape.size() <= 40 => {
                let (steps, this) = (16 + self.rng.below(4), std::cell::RefCell::new(self));
                let step = |state: Tensor, _| 0.9 * state + 0.1 * this.borrow_mut().inside(state);
                checkpoint(|x| fold(x, arange(0, steps as i32, 1), step))(x)
            }
            _ => x.expand_dims(axis) * 0.5 + stack([x, -x], axis),
        })
    }

    /// A few more steps inside a closure, which may capture any value. The result has the shape of `x`.
    fn inside(&mut self, x: Tensor) -> Tensor {
        let values =
            self.values.iter().copied().filter(|value| value.shape().size() <= MAX_IN_BODIES).chain([x]).collect();
        let mut inner = Generator { rng: self.rng, values, depth: self.depth + 1, ..*self };
        for _ in 0..1 + inner.rng.below(3) {
            let value = inner.step().filter(|value| value.shape().size() <= MAX_IN_BODIES);
            inner.values.extend(value);
        }
        let last = inner.values[inner.values.len() - 1];
        (x + if last.shape() == x.shape() { last } else { average(last) }).sin()
    }
}

/// Unlike a sum, it does not make a recurrence chaotic.
fn average(x: Tensor) -> Tensor {
    x.sum() / x.shape().size().max(1)
}

/// How large the tensors of a program are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Size {
    Small,
    /// Some axes may be long, which reaches matrix products and many tiles of the tiny target.
    Long,
    /// Two inputs have enough elements for the bands, blocks and tasks of the standard target.
    Large,
}

/// A function of three `f64` tensors. Unless it `has_singles`, no value that it computes with is an `f32`.
pub(super) fn program(rng: &mut Rng, rows: &[Row], size: Size, has_singles: bool) -> crate::Result<Function> {
    let (longest, steps) = match size {
        Size::Small => ([2, 6, 7, 16], 1 + rng.below(6)),
        Size::Long => ([37, 130, 700, 9000], 3 + rng.below(20)),
        Size::Large => ([11, 37, 130, 700], 2 + rng.below(8)),
    };
    let lens = [rng.pick(&[1, 2, 3, 4]), rng.pick(&[0, 1, 5, 8, 17, 24]), rng.pick(&longest)];
    let mut generator = Generator { rng, rows, has_singles, lens, values: Vec::new(), depth: 0 };
    trace(|| {
        let large = (size == Size::Large).then(|| generator.large_shape());
        let mut shape = |position| large.clone().filter(|_| position > 0).unwrap_or_else(|| generator.shape());
        generator.values = (0..3).map(|position| input("x", DType::F64, shape(position))).collect();
        for _ in 0..steps {
            let value = generator.step().filter(|value| value.shape().size() <= MAX_ELEMENTS);
            generator.values.extend(value);
        }
        generator.values.iter().rev().take(3).copied().collect::<Vec<_>>()
    })
}
