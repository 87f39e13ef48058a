//! Minimises Rosenbrock's function of 100 variables with argmin's L-BFGS.

use argmin::core::{Executor, State};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use egrad::argmin::Objective;
use egrad::prelude::*;

fn rosenbrock(x: Tensor) -> Tensor {
    let (this, next) = (x.slice(..-1), x.slice(1..));
    (100.0 * (next - this.square()).square() + (1.0 - this).square()).sum()
}

fn main() -> Result<(), argmin::core::Error> {
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), 7);
    let start = [-1.2, 1.0].repeat(50);
    let outcome = Executor::new(Objective::new(100, rosenbrock)?, solver)
        .configure(|it| it.param(start).max_iters(2000))
        .run()?;

    let (state, problem) = (&outcome.state, &outcome.problem);
    let evaluations = problem.problem.as_ref().map_or(0, Objective::evaluations);
    let requests = problem.counts["cost_count"] + problem.counts["gradient_count"];
    println!("cost {:e} after {} iterations", state.get_best_cost(), state.get_iter());
    println!("{requests} requests for a cost or a gradient took {evaluations} evaluations");
    assert!(state.get_best_param().is_some_and(|x| x.iter().all(|x| (x - 1.0).abs() < 1e-6)));
    assert!(2 * evaluations as u64 <= requests);
    Ok(())
}
