//! A square and its derivative.

use egrad::prelude::*;

use crate::Function;

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("square", |job| job.answer(job.array("")?, Tensor::square)),
    ("double", |job| job.answer(job.array("")?, grad(Tensor::square))),
];
