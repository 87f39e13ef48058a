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

/// The share by which a parameter is moved, to see whether a residual depends on it.
const NUDGE: f64 = 1e-3;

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

    fn evaluate<T: TryFrom<Array, Error = Error>>(&self, compiled: &Compiled, at: &DVector<f64>) -> Option<T> {
        let result = self.data.last_result(compiled, at.as_slice().to_vec());
        result.and_then(T::try_from).map_err(|error| self.error.set(Some(error))).ok()
    }

    /// For each residual, whether it stays exactly the same when a parameter moves a little to either side.
    fn are_flat(&self, parameter: usize) -> Option<Vec<bool>> {
        let residuals = |direction: f64| {
            let mut at = self.parameters.clone();
            at[parameter] += direction * NUDGE * if at[parameter] == 0.0 { 1.0 } else { at[parameter] };
            self.evaluate::<DVector<f64>>(&self.residuals, &at)
        };
        let [below, here, above] = [residuals(-1.0)?, residuals(0.0)?, residuals(1.0)?];
        Some((0..here.len()).map(|it| below[it] == here[it] && here[it] == above[it]).collect())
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
        self.evaluate(&self.residuals, &self.parameters)
    }

    /// For a point at `x = 0`, the chain rule gives `(x/c)^0.5` a slope of infinity times zero by `c`. So a NaN counts as zero
    /// where the residual does not move.
    fn jacobian(&self) -> Option<DMatrix<f64>> {
        let mut jacobian: DMatrix<f64> = self.evaluate(&self.jacobian, &self.parameters)?;
        for (parameter, mut slopes) in jacobian.column_iter_mut().enumerate() {
            let are_flat = slopes.iter().any(|it| it.is_nan()).then(|| self.are_flat(parameter)).flatten();
            let flat =
                slopes.iter_mut().zip(are_flat.unwrap_or_default()).filter(|(it, is_flat)| it.is_nan() && *is_flat);
            flat.for_each(|(slope, _)| *slope = 0.0);
        }
        Some(jacobian)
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
