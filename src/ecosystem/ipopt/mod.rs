//! Constrained problems for [IPOPT](https://coin-or.github.io/Ipopt/), with exact sparse derivatives.
//!
//! ```
//! use egrad::ipopt::{Bounds, Problem};
//! use egrad::prelude::*;
//!
//! // The point of the unit disc that is nearest to another.
//! let nearest = Problem::with_data(
//!     2,
//!     Array::from([3.0, 4.0]),
//!     |x, other| (x - other).square().sum(),
//!     |x, _| x.square().sum().reshape(1),
//!     |_| Bounds { unknowns: constant(f64::NEG_INFINITY)..=constant(f64::INFINITY), constraints: constant(0.0)..=constant(1.0) },
//!     &Options::new(),
//! )?;
//! assert!((nearest.solve(&[0.1, 0.1])?.unknowns[0] - 0.6).abs() < 1e-7);
//! assert!((nearest.for_data(Array::from([-2.0, 0.0]))?.solve(&[0.1, 0.1])?.unknowns[0] + 1.0).abs() < 1e-7);
//! # Ok::<(), egrad::Error>(())
//! ```

mod callbacks;
mod code;

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use ipopt::{Ipopt, IpoptOption, SolveStatus};

use self::callbacks::Callbacks;
use self::code::Code;
use super::data::Data;
use crate::error::{ensure, error};
use crate::{Argument, Options, Result, Tensor};

/// IPOPT's usual linear solver, MUMPS, keeps its state in globals.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// An objective to minimise, within bounds on its unknowns and on its constraints. A clone shares the code and the data.
#[derive(Clone, Debug)]
pub struct Problem {
    code: Arc<Code>,
    data: Data,
    settings: Vec<(String, Setting)>,
}

/// The least and the greatest values that are allowed, as scalars or as vectors. They may be infinite, or equal.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// Those of the unknowns.
    pub unknowns: RangeInclusive<Tensor>,
    /// Those of the constraints' results.
    pub constraints: RangeInclusive<Tensor>,
}

/// A local minimum.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution {
    /// Where it is.
    pub unknowns: Vec<f64>,
    /// The objective there.
    pub objective: f64,
    /// For each constraint, its factor in the Lagrangian `objective + sum(multipliers*constraints)`.
    pub multipliers: Vec<f64>,
    /// How many iterations it took.
    pub iterations: usize,
}

/// The value of one of IPOPT's options: made from an `f64`, an `i32` or a `&str`.
#[derive(Clone, Debug)]
pub struct Setting(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Number(f64),
    Integer(i32),
    Text(String),
}

impl Problem {
    /// Compiles a problem in a vector of `len` `f64`s. `objective` gives a scalar, and `constraints` a vector, which may be
    /// empty.
    pub fn with_data<D: Argument>(
        len: usize,
        data: D,
        objective: impl FnOnce(Tensor, D::Tensors) -> Tensor,
        constraints: impl FnOnce(Tensor, D::Tensors) -> Tensor,
        bounds: impl FnOnce(D::Tensors) -> Bounds,
        options: &Options,
    ) -> Result<Self> {
        let (code, data) = Code::new(len, &data, objective, constraints, bounds, options)?;
        Ok(Self { code: Arc::new(code), data, settings: Vec::new() }.set("print_level", 0).set("sb", "yes"))
    }

    /// The same problem on other data of the same shapes, which shares the code.
    pub fn for_data(&self, data: impl Argument) -> Result<Self> {
        Ok(Self { data: self.data.replaced(&data)?, ..self.clone() })
    }

    /// Sets one of [IPOPT's options](https://coin-or.github.io/Ipopt/OPTIONS.html), such as `tol` or `max_iter`. If IPOPT
    /// refuses it, [`solve`](Self::solve) fails. `print_level` is 0 unless told.
    #[must_use]
    pub fn set(mut self, option: &str, value: impl Into<Setting>) -> Self {
        self.settings.push((option.to_owned(), value.into()));
        self
    }

    /// The minimum that IPOPT finds from `guess`. Anything less is an error that says what stopped it.
    pub fn solve(&self, guess: &[f64]) -> Result<Solution> {
        let callbacks = Callbacks::new(&self.code, &self.data, guess)?;
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let mut solver =
            Ipopt::new(callbacks).map_err(|cause| error!(Argument, "IPOPT refuses the problem: {cause}"))?;
        for (option, Setting(value)) in &self.settings {
            let (value, text) = match value {
                Kind::Number(number) => (IpoptOption::Num(*number), format!("{number:?}")),
                Kind::Integer(integer) => (IpoptOption::Int(*integer), integer.to_string()),
                Kind::Text(text) => (IpoptOption::Str(text), text.clone()),
            };
            let is_set = !option.contains('\0') && !text.contains('\0') && solver.set_option(option, value).is_some();
            ensure!(is_set, Argument, "IPOPT has no option `{option}` that takes {text}");
        }
        solver.set_intermediate_callback(Some(Callbacks::count_iteration));

        let outcome = solver.solve();
        let (callbacks, found) = (outcome.solver_data.problem, outcome.solver_data.solution);
        if let Some(cause) = self.failure(outcome.status) {
            let error = error!(Runtime, "IPOPT found no solution: {cause}");
            return Err(callbacks.last_error().into_iter().fold(error, |error, cause| error.note(cause)));
        }
        Ok(Solution {
            unknowns: found.primal_variables.to_vec(),
            objective: outcome.objective_value,
            multipliers: found.constraint_multipliers[..self.code.own_constraints].to_vec(),
            iterations: callbacks.iterations,
        })
    }

    fn failure(&self, status: SolveStatus) -> Option<String> {
        use SolveStatus::*;
        // By default, an "acceptable" point may miss a constraint by 0.01. So it counts only for one who has asked for it.
        let accepts_less = self.settings.iter().any(|(option, _)| option.starts_with("acceptable_"));
        let cause = match status {
            SolveSucceeded | FeasiblePointFound => return None,
            SolvedToAcceptableLevel if accepts_less => return None,
            SolvedToAcceptableLevel => "it could not reach `tol`; set `acceptable_tol` to take less",
            InfeasibleProblemDetected => "the constraints cannot be met, at least near the guess",
            SearchDirectionBecomesTooSmall => "its steps became too small; the problem may be badly scaled",
            DivergingIterates => "the unknowns grow without bound",
            MaximumIterationsExceeded => "it ran out of iterations; see `max_iter`",
            MaximumCpuTimeExceeded => "it ran out of time; see `max_cpu_time`",
            RestorationFailed => "it could not get back to a point that meets the constraints",
            ErrorInStepComputation => "it could not compute a step",
            NotEnoughDegreesOfFreedom => "there are more equality constraints than free unknowns",
            InvalidNumberDetected => "a function could not be evaluated",
            InvalidOption => "an option is invalid; set `print_level` to see which",
            InsufficientMemory => "it ran out of memory",
            other => return Some(format!("it ended with the status {other:?}")),
        };
        Some(cause.to_owned())
    }
}

impl From<f64> for Setting {
    fn from(number: f64) -> Self {
        Self(Kind::Number(number))
    }
}

impl From<i32> for Setting {
    fn from(integer: i32) -> Self {
        Self(Kind::Integer(integer))
    }
}

impl From<&str> for Setting {
    fn from(text: &str) -> Self {
        Self(Kind::Text(text.to_owned()))
    }
}
