//! What each optimiser does to one parameter.

use crate::data::{DType, Shape, Type};
use crate::error::{Result, ensure};
use crate::trace::{Operand, Tensor, TensorOrLiteral};

/// One tensor of what an optimiser remembers about a parameter. It starts as zeros.
#[derive(Clone, Debug)]
pub struct Slot {
    pub(super) name: &'static str,
    pub(super) ty: Type,
}

impl Slot {
    /// In a session, it is the variable `parameter/optimiser/name`, and checkpoints know it by that.
    pub fn new(name: &'static str, dtype: DType, shape: impl Into<Shape>) -> Self {
        Self { name, ty: Type::new(dtype, shape) }
    }
}

/// What an optimiser does to one parameter. Whatever implements this is an [`Optimizer`](super::Optimizer).
///
/// ```
/// use egrad::prelude::*;
/// use egrad::{Slot, UpdateRule};
///
/// struct Adagrad(f64);
///
/// impl UpdateRule for Adagrad {
///     const NAME: &str = "Adagrad";
///
///     fn slots(&self, dtype: DType, shape: &Shape) -> Vec<Slot> {
///         vec![Slot::new("squares", dtype, shape)]
///     }
///
///     fn step(&self, parameter: Tensor, gradient: Tensor, slots: &[Tensor]) -> (Tensor, Vec<Tensor>) {
///         let squares = slots[0] + gradient.square();
///         (parameter - self.0 * gradient / (squares.sqrt() + 1e-10), vec![squares])
///     }
/// }
///
/// let w = Variable::new("w", 0.0);
/// let train = Adagrad(0.5).minimize((w.read() - 3.0).square());
/// let mut session = Session::new(&default_graph());
/// session.run(&train)?;
/// assert!((session.run(w)?.item::<f64>()? - 0.5).abs() < 1e-9);
/// # Ok::<(), egrad::Error>(())
/// ```
pub trait UpdateRule {
    /// The scope of its ops and of its variables.
    const NAME: &str;

    /// What it remembers about a parameter of this dtype and shape.
    fn slots(&self, dtype: DType, shape: &Shape) -> Vec<Slot>;

    /// The new parameter and the new slots, each of the old one's dtype and shape.
    fn step(&self, parameter: Tensor, gradient: Tensor, slots: &[Tensor]) -> (Tensor, Vec<Tensor>);

    /// Changes the gradients of all parameters together, before their steps.
    fn prepare(&self, gradients: Vec<Tensor>) -> Vec<Tensor> {
        gradients
    }

    /// Fails if a setting is out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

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

impl UpdateRule for Sgd {
    const NAME: &str = "SGD";

    fn check(&self) -> Result<()> {
        self.rate.check().and(check_decay("the momentum", self.momentum))
    }

    fn slots(&self, dtype: DType, shape: &Shape) -> Vec<Slot> {
        (self.momentum != 0.0).then(|| Slot::new("velocity", dtype, shape)).into_iter().collect()
    }

    fn step(&self, parameter: Tensor, gradient: Tensor, slots: &[Tensor]) -> (Tensor, Vec<Tensor>) {
        let &[velocity] = slots else { return (parameter - self.rate.times(gradient), Vec::new()) };
        let velocity = self.momentum * velocity + gradient;
        (parameter - self.rate.times(velocity), vec![velocity])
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

impl UpdateRule for Adam {
    const NAME: &str = "Adam";

    fn check(&self) -> Result<()> {
        check_size("epsilon", self.epsilon)?;
        self.rate.check().and(check_decay("beta1", self.beta1)).and(check_decay("beta2", self.beta2))
    }

    fn slots(&self, dtype: DType, shape: &Shape) -> Vec<Slot> {
        vec![Slot::new("m", dtype, shape), Slot::new("v", dtype, shape), Slot::new("steps", DType::I64, [])]
    }

    fn step(&self, parameter: Tensor, gradient: Tensor, slots: &[Tensor]) -> (Tensor, Vec<Tensor>) {
        let (Self { beta1, beta2, .. }, dtype) = (*self, gradient.dtype());
        let m = beta1 * slots[0] + (1.0 - beta1) * gradient;
        let v = beta2 * slots[1] + (1.0 - beta2) * gradient.square();
        let steps = slots[2] + 1;
        let mean = m * unbiasing(beta1, steps).cast(dtype);
        let variance = v * unbiasing(beta2, steps).cast(dtype);
        (parameter - self.rate.times(mean / (variance.sqrt() + self.epsilon)), vec![m, v, steps])
    }
}

/// [`Adam`] with the decoupled weight decay of Loshchilov and Hutter: each step also subtracts `rate*decay*parameter`.
#[derive(Clone, Copy, Debug)]
pub struct AdamW {
    adam: Adam,
    decay: f64,
}

impl AdamW {
    /// With the betas and the epsilon of [`Adam::new`].
    pub fn new(learning_rate: impl Operand, weight_decay: f64) -> Self {
        Self { adam: Adam::new(learning_rate), decay: weight_decay }
    }

    /// As [`Adam::betas`].
    #[must_use]
    pub fn betas(self, beta1: f64, beta2: f64) -> Self {
        Self { adam: self.adam.betas(beta1, beta2), ..self }
    }

    /// As [`Adam::epsilon`].
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { adam: self.adam.epsilon(epsilon), ..self }
    }
}

impl UpdateRule for AdamW {
    const NAME: &str = "AdamW";

    fn check(&self) -> Result<()> {
        check_size("the weight decay", self.decay).and(self.adam.check())
    }

    fn slots(&self, dtype: DType, shape: &Shape) -> Vec<Slot> {
        self.adam.slots(dtype, shape)
    }

    fn step(&self, parameter: Tensor, gradient: Tensor, slots: &[Tensor]) -> (Tensor, Vec<Tensor>) {
        self.adam.step(parameter - self.adam.rate.times(self.decay * parameter), gradient, slots)
    }
}

/// `1/(1 - beta^steps)`, which makes up for a mean's start at zero. In `f32` the difference would lose four digits.
fn unbiasing(beta: f64, steps: Tensor) -> Tensor {
    -1.0 / (steps.cast(DType::F64) * beta.ln()).expm1()
}
