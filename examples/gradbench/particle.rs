//! Steering a charged particle to the origin. A function's name gives the outer mode, and then the inner.

use egrad::prelude::*;

use crate::Function;
use crate::minimize::Mode::{self, Forward, Reverse};
use crate::minimize::{MAX_TRIPS, argmin};

const DT: f64 = 0.1;

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("rr", |job| job.answer(job.array("/w")?, |w| argmin(&|w| miss(w, Reverse), w, Reverse))),
    ("ff", |job| job.answer(job.array("/w")?, |w| argmin(&|w| miss(w, Forward), w, Forward))),
    ("fr", |job| job.answer(job.array("/w")?, |w| argmin(&|w| miss(w, Reverse), w, Forward))),
    ("rf", |job| job.answer(job.array("/w")?, |w| argmin(&|w| miss(w, Forward), w, Reverse))),
];

/// The squared distance from the origin at which the particle lands.
fn miss(w: Tensor, mode: Mode) -> Tensor {
    let charges = [stack([constant(10.0), 10.0 - w], 0), constant([10.0, 0.0])];
    let potential = |z: Tensor| 1.0 / (z - charges[0]).norm() + 1.0 / (z - charges[1]).norm();
    let (z, v) = bounded_while_loop(
        MAX_TRIPS,
        (constant([0.0, 8.0]), constant([0.75, 0.0])),
        |(z, v)| (z + DT * v).slice(1).gt(0.0),
        |(z, v)| (z + DT * v, v - DT * mode.gradient(&potential, z)),
    );
    (z.slice(0) - v.slice(0) * z.slice(1) / v.slice(1)).square()
}
