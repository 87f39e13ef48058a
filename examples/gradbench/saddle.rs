//! A saddle point, by one optimiser around another. A function's name gives the outer mode, and then the inner.

use egrad::prelude::*;

use crate::Function;
use crate::minimize::Mode::{self, Forward, Reverse};
use crate::minimize::{argmax, argmin};

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("rr", |job| job.answer(job.array("/start")?, |start| saddle(start, Reverse, Reverse))),
    ("ff", |job| job.answer(job.array("/start")?, |start| saddle(start, Forward, Forward))),
    ("fr", |job| job.answer(job.array("/start")?, |start| saddle(start, Forward, Reverse))),
    ("rf", |job| job.answer(job.array("/start")?, |start| saddle(start, Reverse, Forward))),
];

fn saddle(start: Tensor, outer: Mode, inner: Mode) -> Tensor {
    let f = |x: Tensor, y: Tensor| x.square().sum() - y.square().sum();
    let x = argmin(&|x| f(x, argmax(&|y| f(x, y), start, inner)), start, outer);
    concat([x, argmax(&|y| f(x, y), start, outer)], 0)
}
