//! What each optimiser does to one parameter.

use crate::data::{DType, Type};
use crate::error::{Result, ensure};
use crate::trace::{Operand, Tensor, TensorOrLiteral};

/// One tensor of what an optimiser remembers about a parameter. It starts as zeros.
pub struct Slot {
    /// Below the variable's name. Checkpoints know the slot by it.
    pub(super) name: &'static str,
    pub(super) ty: Type,
}

pub trait Rule {
    const NAME: &str;

    /// Fails if a setting is out of range.
    fn check(&self) -> Result<()>;

    fn slots(&self, parameter: Parameter<'_>) -> Vec<Slot>;

    /// What to subtract from the parameter, and the new slots.
    fn step(&self, gradient: Tensor, slots: &[Tensor]) -> (Tensor, Vec<Tensor>);
}

/// The type of a parameter.
#[derive(Clone, Copy)]
pub struct Parameter<'a>(pub(super) &'a Type);

/// A number, or a scalar tensor that follows a schedule.
#[derive(Clone, Copy, Debug)]
struct LearningRate(TensorOrLiteral);

impl LearningRate {
    fn times(self, direction: Tensor) -> Tensor {
        match self.0 {
            TensorOrLiteral::Literal(rate) => direction * rate.to::<f64>(),
            TensorOrLiteral::Tensor(rate) => direction * rate.cast(direction.dtype()),
        }
    }

    fn check(self) -> Result<()> {
        match self.0 {
            TensorOrLiteral::Literal(rate) => check_size("the learning rate", rate.to()),
            TensorOrLiteral::Tensor(_) => Ok(()),
        }
    }
}

fn check_size(name: &str, size: f64) -> Result<()> {
    ensure!((0.0..f64::INFINITY).contains(&size), Argument, "{name} must be finite and not negative, but is {size}");
    Ok(())
}

fn check_decay(name: &str, decay: f64) -> Result<()> {
    ensure!((0.0..1.0).contains(&decay), Argument, "{name} must be at least 0 and below 1, but is {decay}");
    Ok(())
}

/// Gradient descent with momentum: `velocity = momentum*velocity + gradient`, then `parameter -= rate*velocity`.
/// See [`Optimizer`](super::Optimizer).
#[derive(Clone, Copy, Debug)]
pub struct Sgd {
    rate: LearningRate,
    momentum: f64,
}

impl Sgd {
    /// Without momentum. The learning rate is a number, or a scalar tensor.
    pub fn new(learning_rate: impl Operand) -> Self {
        Self { rate: LearningRate(learning_rate.operand()), momentum: 0.0 }
    }

    /// The share of the velocity that lasts from one step to the next, from 0 to below 1.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }
}

impl Rule for Sgd {
    const NAME: &str = "SGD";

    fn check(&self) -> Result<()> {
        self.rate.check().and(check_decay("the momentum", self.momentum))
    }

    fn slots(&self, Parameter(ty): Parameter<'_>) -> Vec<Slot> {
        (self.momentum != 0.0).then(|| Slot { name: "SGD/velocity", ty: ty.clone() }).into_iter().collect()
    }

    fn step(&self, gradient: Tensor, slots: &[Tensor]) -> (Tensor, Vec<Tensor>) {
        let &[velocity] = slots else { return (self.rate.times(gradient), Vec::new()) };
        let velocity = self.momentum * velocity + gradient;
        (self.rate.times(velocity), vec![velocity])
    }
}

/// Adam, as Kingma and Ba give it: `epsilon` is added after the second moment's bias is corrected.
/// See [`Optimizer`](super::Optimizer).
#[derive(Clone, Copy, Debug)]
pub struct Adam {
    rate: LearningRate,
    beta1: f64,
    beta2: f64,
    epsilon: f64,
}

impl Adam {
    /// With betas of 0.9 and 0.999, and an epsilon of 1e-8. The learning rate is a number, or a scalar tensor.
    pub fn new(learning_rate: impl Operand) -> Self {
        Self { rate: LearningRate(learning_rate.operand()), beta1: 0.9, beta2: 0.999, epsilon: 1e-8 }
    }

    /// How slowly the means of the gradient and of its square decay, each from 0 to below 1.
    #[must_use]
    pub fn betas(self, beta1: f64, beta2: f64) -> Self {
        Self { beta1, beta2, ..self }
    }

    /// What keeps the divisor above zero.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }
}

impl Rule for Adam {
    const NAME: &str = "Adam";

    fn check(&self) -> Result<()> {
        check_size("epsilon", self.epsilon)?;
        self.rate.check().and(check_decay("beta1", self.beta1)).and(check_decay("beta2", self.beta2))
    }

    fn slots(&self, Parameter(ty): Parameter<'_>) -> Vec<Slot> {
        let slots = [("Adam/m", ty.clone()), ("Adam/v", ty.clone()), ("Adam/steps", Type::new(DType::I64, []))];
        slots.map(|(name, ty)| Slot { name, ty }).into()
    }

    fn step(&self, gradient: Tensor, slots: &[Tensor]) -> (Tensor, Vec<Tensor>) {
        let (Self { beta1, beta2, .. }, dtype) = (*self, gradient.dtype());
        let m = beta1 * slots[0] + (1.0 - beta1) * gradient;
        let v = beta2 * slots[1] + (1.0 - beta2) * gradient.square();
        let steps = slots[2] + 1;
        let mean = m * unbiasing(beta1, steps).cast(dtype);
        let variance = v * unbiasing(beta2, steps).cast(dtype);
        (self.rate.times(mean / (variance.sqrt() + self.epsilon)), vec![m, v, steps])
    }
}

/// `1/(1 - beta^steps)`, which makes up for a mean's start at zero. In `f32` the difference would lose four digits.
fn unbiasing(beta: f64, steps: Tensor) -> Tensor {
    -1.0 / (steps.cast(DType::F64) * beta.ln()).expm1()
}
