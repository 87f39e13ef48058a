//! Finding a minimum, telling whether it is one, and the standard errors there.
//!
//! The solver stops when its steps get small, which they also do on a plateau or against the edge of the model's domain.
//! So its verdict is not used. A point is a minimum if the residuals are orthogonal to the Jacobian's columns: the relative
//! offset criterion of Bates and Watts.

use egrad::levenberg_marquardt::LeastSquares;
use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{DMatrix, DVector};

use crate::cli::{Failure, Result};

/// The first step's bounds, relative to the start, that are tried in turn. MINPACK's own is the first; it is quick, but may
/// leap onto a plateau. The last is for a start that is too small for any bounded step to make a difference.
const STEP_BOUNDS: [f64; 4] = [100.0, 1.0, 0.01, 1e100];
/// The evaluations of one attempt, for each parameter.
const PATIENCE: usize = 1000;
/// At a minimum, the Gauss-Newton step is at most this many standard errors long.
const MAX_OFFSET: f64 = 1e-3;
/// How many epsilons of rounding a prediction is taken to have.
const ROUNDINGS: f64 = 16.0;
/// With the Jacobian's columns scaled to length 1, a singular value below this counts as zero. One just above it still has
/// about four digits.
const RANK_TOLERANCE: f64 = 1e-12;
/// A parameter takes part in a direction that the data do not see if its share of that is above this.
const NULL_SHARE: f64 = 1e-6;
const MAX_REFINEMENTS: usize = 100;

#[derive(PartialEq, Eq)]
pub enum Verdict {
    Converged,
    /// The slopes by these parameters are not finite.
    NotFinite(Vec<usize>),
    /// These parameters can change without changing the residuals.
    Undetermined(Vec<usize>),
    Stalled,
}

pub struct Estimate {
    pub values: Vec<f64>,
    /// Infinite for a parameter that is not determined, and NaN for any other away from a minimum.
    pub standard_errors: Vec<f64>,
    pub residual_norm: f64,
    pub degrees_of_freedom: usize,
    pub verdict: Verdict,
    /// The length of the part of the residuals that the Gauss-Newton `step` would remove.
    offset: f64,
    step: DVector<f64>,
}

impl Estimate {
    /// The first attempt that converges, or else the one that comes closest to the data.
    pub fn best(problem: &LeastSquares) -> Result<Self> {
        let mut failed = Vec::new();
        for bound in STEP_BOUNDS {
            let solver = LevenbergMarquardt::new().with_stepbound(bound).with_patience(PATIENCE);
            let (stopped, _) = solver.minimize(problem.clone());
            match Self::at(&stopped) {
                Ok(estimate) if estimate.verdict == Verdict::Converged => return Ok(estimate.refined(stopped)),
                outcome => failed.push(outcome),
            }
        }
        let distance = |outcome: &Result<Self>| outcome.as_ref().map_or(f64::INFINITY, |it| it.residual_norm);
        failed.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).expect("there were attempts")
    }

    /// The standard deviation of a measurement about the model.
    pub fn deviation(&self) -> f64 {
        if self.degrees_of_freedom == 0 {
            f64::NAN
        } else {
            self.residual_norm / (self.degrees_of_freedom as f64).sqrt()
        }
    }

    /// Near a minimum the sum of squares is flat, so the solver, which watches it, finds only half of the digits. The offset
    /// is not flat, and Gauss-Newton steps go on for as long as it falls.
    fn refined(mut self, mut problem: LeastSquares) -> Self {
        for _ in 0..MAX_REFINEMENTS {
            problem.set_params(&(problem.params() + &self.step));
            match Self::at(&problem) {
                Ok(next) if next.verdict == Verdict::Converged && next.offset < self.offset => self = next,
                _ => break,
            }
        }
        self
    }

    fn at(problem: &LeastSquares) -> Result<Self> {
        let Some((residuals, jacobian)) = problem.residuals().zip(problem.jacobian()) else {
            let cause = problem.take_error().expect("a call has failed");
            return Err(Failure::Failed(format!("the fit did not converge: {cause}")));
        };
        let (points, unknowns) = jacobian.shape();
        let mut estimate = Self {
            values: problem.params().as_slice().to_vec(),
            standard_errors: vec![f64::NAN; unknowns],
            residual_norm: length(residuals.as_slice()),
            degrees_of_freedom: points - unknowns,
            verdict: Verdict::Stalled,
            offset: f64::INFINITY,
            step: DVector::zeros(unknowns),
        };
        let lengths: Vec<_> = jacobian.as_slice().chunks(points).map(length).collect();
        match (0..unknowns).filter(|&column| !lengths[column].is_finite()).collect::<Vec<_>>() {
            columns if columns.is_empty() => estimate.analyze(&residuals, jacobian, &lengths),
            columns => estimate.verdict = Verdict::NotFinite(columns),
        }
        Ok(estimate)
    }

    /// Fills in what follows from the singular values of the Jacobian, whose columns have these `lengths`.
    fn analyze(&mut self, residuals: &DVector<f64>, mut jacobian: DMatrix<f64>, lengths: &[f64]) {
        // Scaled, the columns are compared by their directions alone, whatever the units of the parameters.
        let scales = DVector::from_iterator(lengths.len(), lengths.iter().map(|&it| if it > 0.0 { it } else { 1.0 }));
        jacobian.column_iter_mut().zip(&scales).for_each(|(mut column, &scale)| column /= scale);
        let svd = jacobian.svd(true, true);
        let (u, v_t) = svd.u.zip(svd.v_t).expect("both were asked for");
        let rank = svd.singular_values.iter().take_while(|&&value| value > RANK_TOLERANCE).count();
        let mut inverse = v_t.rows(0, rank).transpose();
        inverse.column_iter_mut().zip(&svd.singular_values).for_each(|(mut column, &value)| column /= value);

        let projection = u.columns(0, rank).tr_mul(residuals);
        self.offset = length(projection.as_slice());
        self.step = -(&inverse * projection).component_div(&scales);
        self.degrees_of_freedom = residuals.len() - rank;

        // Rounding moves the sum of squares by about this much times the residuals' norm, which hides a smaller gain.
        let terms: f64 = lengths.iter().zip(&self.values).map(|(length, value)| length * value.abs()).sum();
        let noise = ROUNDINGS * f64::EPSILON * terms + f64::MIN_POSITIVE;
        let hidden = (2.0 * noise).sqrt() * (self.residual_norm + noise).sqrt();
        let is_stationary = self.offset <= hidden || self.offset <= MAX_OFFSET * self.deviation();
        if is_stationary {
            let errors = inverse.row_iter().zip(&scales).map(|(row, scale)| self.deviation() * row.norm() / scale);
            (self.standard_errors, self.verdict) = (errors.collect(), Verdict::Converged);
        }

        let null_space = v_t.rows_range(rank..);
        let free: Vec<_> = (0..lengths.len()).filter(|&it| null_space.column(it).norm() > NULL_SHARE).collect();
        if !free.is_empty() {
            free.iter().for_each(|&position| self.standard_errors[position] = f64::INFINITY);
            self.verdict = Verdict::Undetermined(free);
        }
    }
}

/// The Euclidean norm, without overflow or underflow.
fn length(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::hypot)
}
