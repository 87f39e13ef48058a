//! Compiled log densities for the sampler of [nuts-rs](https://github.com/pymc-devs/nuts-rs).
//!
//! ```
//! use egrad::nuts::LogDensity;
//! use nuts_rs::CpuLogpFunc;
//!
//! let mut normal = LogDensity::new(2, |x| -0.5 * x.square().sum())?;
//! let mut gradient = [0.0; 2];
//! assert_eq!((normal.logp(&[3.0, 4.0], &mut gradient)?, gradient), (-12.5, [-3.0, -4.0]));
//! # Ok::<(), egrad::Error>(())
//! ```

use std::collections::HashMap;

use nuts_rs::rand::Rng;
use nuts_rs::{CpuLogpFunc, CpuMathError, HasDims, LogpError};

use super::data::{Data, UNKNOWNS, trace_ranked};
use crate::{Argument, Compiled, Error, Options, Result, Runner, Tensor};

/// An unnormalised log density and its gradient, for `nuts_rs::CpuMath`. A clone, for another chain, shares the code.
#[derive(Debug)]
pub struct LogDensity {
    compiled: Compiled,
    runner: Runner,
    data: Data,
    len: usize,
}

impl LogDensity {
    /// Compiles `log_density`, which takes a vector of `len` unconstrained `f64`s and gives a scalar.
    pub fn new(len: usize, log_density: impl FnOnce(Tensor) -> Tensor) -> Result<Self> {
        Self::new_with(len, log_density, &Options::new())
    }

    /// As [`new`](Self::new), with other options.
    pub fn new_with(len: usize, log_density: impl FnOnce(Tensor) -> Tensor, options: &Options) -> Result<Self> {
        Self::with_data(len, (), |x, ()| log_density(x), options)
    }

    /// As [`new_with`](Self::new_with), for a function that also takes `data`.
    pub fn with_data<D: Argument>(
        len: usize,
        data: D,
        log_density: impl FnOnce(Tensor, D::Tensors) -> Tensor,
        options: &Options,
    ) -> Result<Self> {
        let (function, data) = trace_ranked(len, &data, 0, log_density)?;
        let compiled = function.with_gradients([UNKNOWNS])?.compile_with(options)?;
        Ok(Self { runner: compiled.runner(), compiled, data, len })
    }

    /// The same density on other data of the same shapes, which shares the code.
    pub fn for_data(&self, data: impl Argument) -> Result<Self> {
        Ok(Self { data: self.data.replaced(&data)?, ..self.clone() })
    }
}

impl Clone for LogDensity {
    fn clone(&self) -> Self {
        Self { compiled: self.compiled.clone(), runner: self.compiled.runner(), data: self.data.clone(), len: self.len }
    }
}

/// A density that is not finite is no error: the sampler takes it as a divergence.
impl LogpError for Error {
    fn is_recoverable(&self) -> bool {
        false
    }
}

impl HasDims for LogDensity {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        ["unconstrained_parameter", "dim"].into_iter().map(|name| (name.to_owned(), self.len as u64)).collect()
    }
}

impl CpuLogpFunc for LogDensity {
    type LogpError = Error;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.len
    }

    fn logp(&mut self, position: &[f64], mut gradient: &mut [f64]) -> Result<f64> {
        let mut value = 0.0;
        self.runner.call_into(&self.data.after(&[&position]), &mut [&mut value, &mut gradient]).map(|()| value)
    }

    fn expand_vector<R: Rng + ?Sized>(&mut self, _: &mut R, position: &[f64]) -> Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}
