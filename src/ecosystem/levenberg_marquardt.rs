//! Compiled residuals as problems for the [levenberg-marquardt](https://docs.rs/levenberg-marquardt) crate.
//!
//! ```
//! use egrad::levenberg_marquardt::LeastSquares;
//! use egrad::prelude::*;
//! use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
//!
//! let points = (Array::from([1.0, 2.0, 3.0]), Array::from([2.0, 4.0, 8.0]));
//! let problem = LeastSquares::with_data(&[1.0], points, |base, (x, y)| base.pow(x) - y, &Options::new())?;
//! let (fitted, report) = LevenbergMarquardt::new().minimize(problem);
//! assert!(report.termination.was_successful() && (fitted.params()[0] - 2.0).abs() < 1e-12);
//! # Ok::<(), egrad::Error>(())
//! ```

use std::cell::Cell;
use std::fmt;

use levenberg_marquardt::LeastSquaresProblem;
use nalgebra::storage::Owned;
use nalgebra::{DMatrix, DVector, Dyn};

use super::data::{Data, UNKNOWNS, trace_ranked};
use crate::{Argument, Array, Compiled, Error, Options, Result, Tensor};

/// Residuals, their Jacobian and the current parameters: a `LeastSquaresProblem`.
pub struct LeastSquares {
    residuals: Compiled,
    jacobian: Compiled,
    data: Data,
    parameters: DVector<f64>,
    error: Cell<Option<Error>>,
}

impl LeastSquares {
    /// Compiles `residuals`, which takes a vector of `f64` like `start` and gives a vector.
    pub fn new(start: &[f64], residuals: impl FnOnce(Tensor) -> Tensor) -> Result<Self> {
        Self::with_data(start, (), |x, ()| residuals(x), &Options::new())
    }

    /// As [`new`](Self::new), for a function that also takes `data`.
    pub fn with_data<D: Argument>(
        start: &[f64],
        data: D,
        residuals: impl FnOnce(Tensor, D::Tensors) -> Tensor,
        options: &Options,
    ) -> Result<Self> {
        let (function, data) = trace_ranked(start.len(), &data, 1, residuals)?;
        Ok(Self {
            residuals: function.compile_with(options)?,
            jacobian: function.with_jacobians([UNKNOWNS])?.compile_with(options)?,
            data,
            parameters: DVector::from_column_slice(start),
            error: Cell::default(),
        })
    }

    /// The same problem on other data of the same shapes, which shares the code and starts from the current parameters.
    pub fn for_data(&self, data: impl Argument) -> Result<Self> {
        Ok(Self { data: self.data.replaced(&data)?, ..self.clone() })
    }

    /// Why the latest call that failed did so. The solver can only report that one did, as `TerminationReason::User`.
    pub fn take_error(&self) -> Option<Error> {
        self.error.take()
    }

    fn evaluate<T: TryFrom<Array, Error = Error>>(&self, compiled: &Compiled) -> Option<T> {
        let result = self.data.last_result(compiled, self.parameters.as_slice().to_vec());
        result.and_then(T::try_from).map_err(|error| self.error.set(Some(error))).ok()
    }
}

impl LeastSquaresProblem<f64, Dyn, Dyn> for LeastSquares {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, parameters: &DVector<f64>) {
        self.parameters.clone_from(parameters);
    }

    fn params(&self) -> DVector<f64> {
        self.parameters.clone()
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        self.evaluate(&self.residuals)
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        self.evaluate(&self.jacobian)
    }
}

/// A clone, for another start or thread, shares the code and the data.
impl Clone for LeastSquares {
    fn clone(&self) -> Self {
        Self {
            residuals: self.residuals.clone(),
            jacobian: self.jacobian.clone(),
            data: self.data.clone(),
            parameters: self.parameters.clone(),
            error: Cell::default(),
        }
    }
}

impl fmt::Debug for LeastSquares {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LeastSquares").field("parameters", &self.parameters.as_slice()).finish_non_exhaustive()
    }
}
