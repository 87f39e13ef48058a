//! Clipping gradients by the norm of all of them together.

use super::rules::{Slot, UpdateRule};
use crate::data::{DType, Shape};
use crate::error::{Result, ensure};
use crate::trace::{Call, Tensor, Tensors, constant, poison};

/// The gradients, scaled alike so that the norm of all their elements is at most `max_norm`; and that norm as it was, in
/// `f64`. If the norm is not finite, all of them are NaN.
///
/// ```
/// use egrad::clip_by_global_norm;
/// use egrad::prelude::*;
///
/// let ([a, b], norm) = clip_by_global_norm(&[constant(6.0), constant(8.0)], 5.0);
/// assert_eq!([a.eval()?, b.eval()?, norm.eval()?], [3.0, 4.0, 10.0].map(Array::from));
/// # Ok::<(), egrad::Error>(())
/// ```
#[track_caller]
pub fn clip_by_global_norm<G: Tensors>(gradients: &G, max_norm: f64) -> (G, Tensor) {
    let call = Call::here("clip_by_global_norm");
    let are_floats = gradients.leaves().into_iter().try_for_each(|gradient| {
        ensure!(gradient.dtype().is_float(), DType, "the gradient {gradient} is not a float");
        Ok(())
    });
    if let Err(error) = check(max_norm).and(are_floats) {
        let poisoned = poison(call.blame(error, []));
        return (gradients.map_leaves(|_| poisoned), poisoned);
    }
    call.on_behalf(|| {
        let squares = gradients.leaves().into_iter().map(|gradient| gradient.cast(DType::F64).square().sum());
        let norm = squares.reduce(|total, more| total + more).unwrap_or_else(|| constant(0.0)).sqrt();
        let scale = crate::select(norm.isfinite(), (max_norm / norm).minimum(1.0), f64::NAN);
        (gradients.map_leaves(|&gradient| gradient * scale.cast(gradient.dtype())), norm)
    })
}

fn check(max_norm: f64) -> Result<()> {
    let positive = max_norm > 0.0;
    ensure!(positive, Argument, "the greatest norm must be above 0, but is {max_norm}");
    Ok(())
}

/// An optimiser that [clips](super::Optimizer::clipped) its gradients first. Its state is that of the one inside.
#[derive(Clone, Copy, Debug)]
pub struct Clipped<R> {
    pub(super) rule: R,
    pub(super) max_norm: f64,
}

impl<R: UpdateRule> UpdateRule for Clipped<R> {
    const NAME: &str = R::NAME;

    fn slots(&self, dtype: DType, shape: &Shape) -> Vec<Slot> {
        self.rule.slots(dtype, shape)
    }

    fn step(&self, parameter: Tensor, gradient: Tensor, slots: &[Tensor]) -> (Tensor, Vec<Tensor>) {
        self.rule.step(parameter, gradient, slots)
    }

    fn prepare(&self, gradients: Vec<Tensor>) -> Vec<Tensor> {
        self.rule.prepare(clip_by_global_norm(&gradients, self.max_norm).0)
    }

    fn check(&self) -> Result<()> {
        check(self.max_norm).and(self.rule.check())
    }
}
