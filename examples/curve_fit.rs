//! Fits a damped oscillation by Levenberg-Marquardt, to two series of measurements with one compilation.

use egrad::levenberg_marquardt::LeastSquares;
use egrad::prelude::*;
use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};

const TRUTHS: [[f64; 3]; 2] = [[2.5, 0.4, 3.0], [1.5, 0.7, 3.4]];
const START: [f64; 3] = [1.0, 1.0, 2.5];

fn model(parameters: Tensor, t: Tensor) -> Tensor {
    let [amplitude, damping, frequency] = [0, 1, 2].map(|i| parameters.slice(i));
    amplitude * (-damping * t).exp() * (frequency * t).cos()
}

/// Times, and the model's values at them with some noise.
fn measure(truth: [f64; 3]) -> egrad::Result<(Array, Array)> {
    let t = arange(0.0, 5.0, 0.025);
    Ok((t.eval()?, (model(constant(truth), t) + 0.02 * (1e3 * t.square()).sin()).eval()?))
}

fn main() -> egrad::Result<()> {
    let residuals = |parameters, (t, measured)| model(parameters, t) - measured;
    let problem = LeastSquares::with_data(&START, measure(TRUTHS[0])?, residuals, &Options::new())?;

    for truth in TRUTHS {
        let (fitted, report) = LevenbergMarquardt::new().minimize(problem.for_data(measure(truth)?)?);
        assert!(report.termination.was_successful(), "{report:?}");
        println!("amplitude, damping and frequency: {:.3?}", fitted.params().as_slice());
        assert!(fitted.params().iter().zip(truth).all(|(found, wanted)| (found - wanted).abs() < 0.01));
    }
    Ok(())
}
