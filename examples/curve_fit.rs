//! Fits a damped oscillation with argmin's Gauss-Newton method, on nalgebra's vectors and matrices.

use argmin::core::{Executor, State};
use argmin::solver::gaussnewton::GaussNewton;
use egrad::argmin::Residuals;
use egrad::prelude::*;
use nalgebra::DVector;

const TRUTH: [f64; 3] = [2.5, 0.4, 3.0];

fn model(parameters: Tensor, t: Tensor) -> Tensor {
    let [amplitude, damping, frequency] = [0, 1, 2].map(|i| parameters.slice(i));
    amplitude * (-damping * t).exp() * (frequency * t).cos()
}

fn main() -> Result<(), argmin::core::Error> {
    let t = arange(0.0, 5.0, 0.025);
    let measured = model(constant(TRUTH), t) + 0.02 * (1e3 * t.square()).sin();

    let problem = Residuals::new(3, |parameters| model(parameters, t) - measured)?;
    let guess = DVector::from_vec(vec![2.0, 0.5, 2.8]);
    let outcome = Executor::new(problem, GaussNewton::new()).configure(|it| it.param(guess).max_iters(30)).run()?;

    let fitted = outcome.state.get_best_param().expect("the solver has run");
    println!("amplitude, damping and frequency: {:.3?}", fitted.as_slice());
    assert!((fitted - DVector::from_row_slice(&TRUTH)).amax() < 0.01);
    Ok(())
}
