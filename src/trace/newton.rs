//! Newton's method on a vector, as a loop in the graph.
//!
//! Nothing here has a unit, so scaling an equation changes no decision. An equation holds when its residual is within its
//! own rounding error, and the line search measures residuals by the Newton step that they would cause: Deuflhard's
//! natural monotonicity test.

use super::call::compose;
use super::control::while_loop;
use super::elementwise::select;
use super::leaves::constant;
use super::tensor::Tensor;
use super::transform::jacobian;
use crate::data::DType;
use crate::ir::{Check, Op, RootStatus};

/// From far away the method may only halve its error in each, as for `x^2 = 1e-100` from 1.
const MAX_ITERATIONS: i64 = 200;
/// The share of the decrease that the linear model promises which a step must deliver.
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// How many times its estimated rounding error a residual may be. One more step follows, so this costs no digits.
const SAFETY_FACTOR: f64 = 8.0;

/// Functions from a vector to one of its length.
pub(super) struct Equation<'f> {
    pub residual: &'f dyn Fn(Tensor) -> Tensor,
    /// The residual's rounding error, in units of epsilon.
    pub rounding: &'f dyn Fn(Tensor) -> Tensor,
}

/// The linear model of an equation at a point.
#[derive(Clone, Copy)]
struct Model {
    residual: Tensor,
    jacobian: Tensor,
    /// The largest residual that counts as zero.
    tolerance: Tensor,
}

impl Equation<'_> {
    /// The root. A call fails if there is none to be found from `guess`.
    pub fn solve(&self, guess: Tensor) -> Tensor {
        let (x, status, _) = while_loop(
            (guess, code(RootStatus::Running), constant(0i64)),
            |(_, status, iteration)| status.eq(code(RootStatus::Running)) & iteration.lt(MAX_ITERATIONS),
            |(x, _, iteration)| {
                let (x, status) = self.iterate(x);
                (x, status, iteration + 1)
            },
        );
        let is_false = status.eq(code(RootStatus::Converged)) & !self.crosses_zero(x);
        let status = select(is_false, code(RootStatus::Singular), status);
        let status = compose("root", &[status], |it| Ok(it[0].apply(Op::Check(Check::Converged))));
        // The root reads the status, or else the check would be dead code.
        select(status.eq(code(RootStatus::Converged)), x, f64::NAN)
    }

    /// The residual and its Jacobian, with each equation scaled so that pivoting can compare them.
    pub fn linearized(&self, x: Tensor) -> (Tensor, Tensor) {
        let jacobian = jacobian(self.residual)(x);
        let scales = row_scales(jacobian).stop_gradient();
        ((self.residual)(x) / scales, jacobian / scales.expand_dims(1))
    }

    fn model(&self, x: Tensor) -> Model {
        let (jacobian, rounding) = (jacobian(self.residual)(x), (self.rounding)(x));
        // The unknowns are rounded too, so even exact arithmetic would leave this much.
        let granularity = (jacobian.abs() * x.abs()).sum_over(1);
        let error = granularity + select(rounding.isfinite(), rounding, 0.0);
        let underflow = row_scales(jacobian) * least_normal(x.dtype());
        let tolerance = error * (SAFETY_FACTOR * x.dtype().epsilon()) + underflow;
        Model { residual: (self.residual)(x), jacobian, tolerance }
    }

    /// The next point, and the status there.
    fn iterate(&self, x: Tensor) -> (Tensor, Tensor) {
        let model = self.model(x);
        let holds = |residual: Tensor| residual.abs().le(model.tolerance);
        let is_last = all(holds(model.residual));
        // Until the last step, the noise of the equations that hold must not drown the progress of the others.
        let step_for = |residual: Tensor| -model.solve(select(holds(residual) & !is_last, 0.0, residual));
        let step = step_for(model.residual);

        let is_finite = all(model.residual.isfinite()) & all(model.jacobian.isfinite()) & all(x.isfinite());
        // A slope that has underflowed makes a residual that has too look like a root.
        let is_regular = all(step.isfinite()) & all(row_scales(model.jacobian).ge(least_normal(x.dtype())));
        let is_closer = |length: Tensor| {
            let remaining = step_for((self.residual)(x + length * step)).abs().max();
            remaining.le((1.0 - SUFFICIENT_DECREASE * length) * step.abs().max())
        };
        let (length, has_moved) = while_loop(
            (constant(2.0).cast(x.dtype()), constant(false)),
            |(length, has_moved)| {
                let is_worth_trying = (length.gt(1.0) | !is_last) & (x + length / 2.0 * step).ne(x).max();
                is_finite & is_regular & !has_moved & is_worth_trying
            },
            |(length, _)| (length / 2.0, is_closer(length / 2.0)),
        );

        let endings = [
            (!is_finite, RootStatus::NotFinite),
            (!is_regular, RootStatus::Singular),
            (is_last, RootStatus::Converged),
            (!has_moved, RootStatus::Stalled),
        ];
        let first_that_applies = |later, (applies, status)| select(applies, code(status), later);
        (
            select(has_moved, x + length * step, x),
            endings.into_iter().rfold(code(RootStatus::Running), first_that_applies),
        )
    }

    /// Whether each equation of one unknown changes its sign around `x`, in the direction of its slope. Without that, a
    /// pole, an asymptote or a near miss would pass for a root wherever rounding hides the gap.
    fn crosses_zero(&self, x: Tensor) -> Tensor {
        let model = self.model(x);
        let reach = model.solve(2.0 * model.tolerance);
        let rise = (model.jacobian * reach).sum_over(1);
        let [below, above] = [x - reach, x + reach].map(|x| (self.residual)(x) * rise.sign());
        let has_one_unknown = model.jacobian.ne(0.0).cast(DType::I64).sum_over(1).eq(1);
        // At a root of exactly 0 nothing is rounded, and the other side may lie outside the domain.
        let is_in_doubt = rise.abs().gt(model.residual.abs()) & (model.jacobian * x).sum_over(1).ne(0.0);
        all(!has_one_unknown | !is_in_doubt | below.lt(0.0) & above.gt(0.0))
    }
}

impl Model {
    /// The change of the unknowns that changes the residual by `change`.
    fn solve(self, change: Tensor) -> Tensor {
        let scales = row_scales(self.jacobian);
        (self.jacobian / scales.expand_dims(1)).solve(change / scales)
    }
}

fn row_scales(jacobian: Tensor) -> Tensor {
    jacobian.abs().max_over(1)
}

fn all(flags: Tensor) -> Tensor {
    flags.min()
}

fn code(status: RootStatus) -> Tensor {
    constant(status as i64)
}

fn least_normal(dtype: DType) -> f64 {
    if dtype == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE }
}
