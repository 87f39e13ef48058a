//! One solve's answers to IPOPT's questions.

use std::cell::{Cell, RefCell};

use ipopt::{BasicProblem, ConstrainedProblem, Index, IntermediateCallbackData};

use super::code::Code;
use crate::ecosystem::data::Data;
use crate::error::{ensure, error};
use crate::{Array, Buffer, Compiled, Error, Pattern, Result, Runner};

pub(super) struct Callbacks<'p> {
    code: &'p Code,
    data: &'p Data,
    guess: &'p [f64],
    unknowns: Limits,
    limits: Limits,
    objective: Callback,
    gradient: Callback,
    constraints: Callback,
    jacobian: Callback,
    hessian: Callback,
    last_error: Cell<Option<Error>>,
    pub iterations: usize,
}

struct Limits {
    lower: Vec<f64>,
    upper: Vec<f64>,
}

struct Callback {
    subject: &'static str,
    runner: RefCell<Runner>,
}

impl<'p> Callbacks<'p> {
    pub fn new(code: &'p Code, data: &'p Data, guess: &'p [f64]) -> Result<Self> {
        let len = code.jacobian.1.shape().1;
        ensure!(guess.len() == len, Shape, "the guess must have {len} elements, not {}", guess.len());
        ensure!(guess.iter().all(|value| value.is_finite()), Argument, "the guess is not finite");
        let bounds = data.call(&code.bounds, Vec::new()).map_err(|error| error.about("the bounds"))?;
        let callback = |subject, compiled: &Compiled| Callback { subject, runner: RefCell::new(compiled.runner()) };
        Ok(Self {
            code,
            data,
            guess,
            unknowns: Limits::new("unknown", &bounds[0], &bounds[1])?,
            limits: Limits::new("constraint", &bounds[2], &bounds[3])?,
            objective: callback("the objective", &code.objective),
            gradient: callback("the objective's gradient", &code.gradient),
            constraints: callback("the constraints", &code.constraints),
            jacobian: callback("the constraints' Jacobian", &code.jacobian.0),
            hessian: callback("the Lagrangian's Hessian", &code.hessian.0),
            last_error: Cell::default(),
            iterations: 0,
        })
    }

    pub fn count_iteration(&mut self, progress: IntermediateCallbackData) -> bool {
        self.iterations = progress.iter_count as usize;
        true
    }

    /// Why the latest call that failed did so.
    pub fn last_error(&self) -> Option<Error> {
        self.last_error.take()
    }

    /// Whether the call gave finite results. If not, IPOPT shortens its step, or gives up.
    fn evaluate(&self, Callback { subject, runner }: &Callback, inputs: &[&dyn Buffer], mut out: &mut [f64]) -> bool {
        let called = runner.borrow_mut().call_into(&self.data.after(inputs), &mut [&mut out]);
        let checked = called.and_then(|()| match out.iter().position(|value| !value.is_finite()) {
            Some(position) => Err(error!(NotFinite, "element {position} is {}", out[position])),
            None => Ok(()),
        });
        checked.map_err(|error| self.last_error.set(Some(error.about(subject)))).is_ok()
    }
}

impl Limits {
    fn new(subject: &str, lower: &Array, upper: &Array) -> Result<Self> {
        let (lower, upper) = (lower.as_slice::<f64>()?.to_vec(), upper.as_slice::<f64>()?.to_vec());
        for (position, (&low, &high)) in lower.iter().zip(&upper).enumerate() {
            let has_room = low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY;
            ensure!(has_room, Argument, "no number is within the bounds of {subject} {position}, {low} and {high}");
        }
        Ok(Self { lower, upper })
    }

    fn write(&self, lower: &mut [f64], upper: &mut [f64]) -> bool {
        lower.copy_from_slice(&self.lower);
        upper.copy_from_slice(&self.upper);
        true
    }
}

/// A pattern has too few rows and columns to overflow an `Index`.
fn write_pattern(pattern: &Pattern, rows: &mut [Index], columns: &mut [Index]) -> bool {
    let cells = rows.iter_mut().zip(pattern.rows()).chain(columns.iter_mut().zip(pattern.columns()));
    cells.for_each(|(cell, &index)| *cell = index as Index);
    true
}

impl BasicProblem for Callbacks<'_> {
    fn num_variables(&self) -> usize {
        self.guess.len()
    }

    fn bounds(&self, lower: &mut [f64], upper: &mut [f64]) -> bool {
        self.unknowns.write(lower, upper)
    }

    fn initial_point(&self, x: &mut [f64]) -> bool {
        x.copy_from_slice(self.guess);
        true
    }

    fn objective(&self, x: &[f64], value: &mut f64) -> bool {
        self.evaluate(&self.objective, &[&x], std::slice::from_mut(value))
    }

    fn objective_grad(&self, x: &[f64], gradient: &mut [f64]) -> bool {
        self.evaluate(&self.gradient, &[&x], gradient)
    }
}

impl ConstrainedProblem for Callbacks<'_> {
    fn num_constraints(&self) -> usize {
        self.limits.lower.len()
    }

    fn constraint_bounds(&self, lower: &mut [f64], upper: &mut [f64]) -> bool {
        self.limits.write(lower, upper)
    }

    fn constraint(&self, x: &[f64], values: &mut [f64]) -> bool {
        self.evaluate(&self.constraints, &[&x], values)
    }

    fn num_constraint_jacobian_non_zeros(&self) -> usize {
        self.code.jacobian.1.entries()
    }

    fn constraint_jacobian_indices(&self, rows: &mut [Index], columns: &mut [Index]) -> bool {
        write_pattern(&self.code.jacobian.1, rows, columns)
    }

    fn constraint_jacobian_values(&self, x: &[f64], values: &mut [f64]) -> bool {
        self.evaluate(&self.jacobian, &[&x], values)
    }

    fn num_hessian_non_zeros(&self) -> usize {
        self.code.hessian.1.entries()
    }

    fn hessian_indices(&self, rows: &mut [Index], columns: &mut [Index]) -> bool {
        write_pattern(&self.code.hessian.1, rows, columns)
    }

    fn hessian_values(&self, x: &[f64], weight: f64, multipliers: &[f64], values: &mut [f64]) -> bool {
        self.evaluate(&self.hessian, &[&x, &weight, &multipliers], values)
    }
}
