//! Checking a gradient against finite differences.

use super::Compiled;
use super::cache::trace_call;
use crate::data::{Array, DType, Scalar};
use crate::error::{Result, bail};
use crate::trace::{Argument, Arguments, Tensor, Tensors, grad};

/// The most elements of one array that are checked. They are spread evenly over it.
const MAX_ELEMENTS: usize = 256;
/// How many times its estimated error a difference quotient may be off.
const SAFETY: f64 = 10.0;

/// Checks the compiled gradient of `f` at a point against central differences of `f`.
///
/// The error names the first element that disagrees, with both values. Of a large array, 256 elements are checked.
/// Agreement means about 7 digits in `f64` and 2 in `f32`, so prefer `f64`; and choose a point where `f` is smooth.
///
/// ```
/// use egrad::{check_gradient, prelude::*};
///
/// let at = Array::from([0.5, 1.5]);
/// check_gradient(|x: Tensor| (x * x.sin()).sum(), &at)?;
///
/// let error = check_gradient(|x: Tensor| (x * x.stop_gradient()).sum(), &at).unwrap_err();
/// assert!(error.to_string().contains("the gradient by `x` at [0] is 0.5, but finite differences give 1"));
/// # Ok::<(), egrad::Error>(())
/// ```
pub fn check_gradient<A: Tensors>(f: impl Fn(A) -> Tensor, at: impl Argument<Tensors = A>) -> Result<()> {
    let arguments = Arguments::of(&at)?;
    let types = arguments.types();
    let gradients = trace_call(grad(&f), &at, &types)?.0.compile()?.call_borrowed(&arguments.arrays)?;
    let value = trace_call(&f, &at, &types)?.0.compile()?;
    let mut point: Vec<Array> = arguments.arrays.into_iter().map(|array| array.into_owned()).collect();
    let is_single =
        types.iter().map(|ty| ty.dtype).chain([value.outputs()[0].dtype()]).any(|dtype| dtype == DType::F32);
    let epsilon = if is_single { f32::EPSILON.into() } else { f64::EPSILON };

    for (input, (port, gradient)) in value.inputs().iter().zip(&gradients).enumerate() {
        let shape = port.shape();
        let checked = shape.size().min(MAX_ELEMENTS);
        for element in (0..checked).map(|i| i * (shape.size() - 1) / (checked - 1).max(1)) {
            let (slope, error) = Probe { value: &value, point: &mut point, input, element, epsilon }.slope()?;
            let claimed: f64 = gradient.get(element).to();
            let agrees = (claimed - slope).abs() <= SAFETY * error + epsilon.sqrt() * slope.abs();
            if !(agrees && error.is_finite()) {
                let (name, index) = (port.name(), shape.index_at(element));
                let slope = Scalar::F32(slope as f32);
                bail!(
                    Gradient,
                    "the gradient by `{name}` at {index:?} is {claimed}, but finite differences give {slope}"
                );
            }
        }
    }
    Ok(())
}

/// The function along one element of one input.
struct Probe<'a> {
    value: &'a Compiled,
    point: &'a mut [Array],
    input: usize,
    element: usize,
    epsilon: f64,
}

impl Probe<'_> {
    /// The slope and its estimated error, at whichever of a few steps makes that least.
    fn slope(&mut self) -> Result<(f64, f64)> {
        let x = self.point[self.input].get(self.element);
        let magnitude = x.to::<f64>().abs();
        let mut best = (f64::NAN, f64::INFINITY);
        for scale in [magnitude.max(1.0), magnitude, magnitude.max(1.0) / 64.0] {
            let step = scale * self.epsilon.cbrt();
            let ((near, noise), (far, _)) = (self.quotient(x.to(), step)?, self.quotient(x.to(), 2.0 * step)?);
            // Cancellation inside `f` is noise that its value does not show, and two quotients may agree by chance.
            let (between, _) = self.quotient(x.to(), 1.5 * step)?;
            let error = (near - far).abs().max((near - between).abs()) + noise;
            if error < best.1 {
                best = (near, error);
            }
        }
        self.point[self.input].set(self.element, x);
        Ok(best)
    }

    /// A central difference, and how much rounding alone can put it off.
    fn quotient(&mut self, x: f64, step: f64) -> Result<(f64, f64)> {
        let ((low, below), (high, above)) = (self.at(x - step)?, self.at(x + step)?);
        Ok(((above - below) / (high - low), self.epsilon * (above.abs() + below.abs()) / (high - low)))
    }

    /// The argument as it is rounded, and the value there.
    fn at(&mut self, x: f64) -> Result<(f64, f64)> {
        self.point[self.input].set(self.element, Scalar::F64(x));
        Ok((self.point[self.input].get(self.element).to(), self.value.call(self.point)?[0].get(0).to()))
    }
}
