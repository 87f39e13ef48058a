//! IPOPT. `examples/trajectory.rs` solves a larger problem.

use egrad::Result;
use egrad::ipopt::{Bounds, Problem};
use egrad::prelude::*;

use crate::support::message;

const INF: f64 = f64::INFINITY;

/// A problem in two unknowns, without data.
fn problem(
    objective: fn(Tensor) -> Tensor,
    constraints: fn(Tensor) -> Tensor,
    [low, high, least, most]: [f64; 4],
) -> Result<Problem> {
    let bounds =
        |()| Bounds { unknowns: constant(low)..=constant(high), constraints: constant(least)..=constant(most) };
    Problem::with_data(2, (), |x, ()| objective(x), |x, ()| constraints(x), bounds, &Options::new())
}

fn bowl(x: Tensor) -> Tensor {
    (x - 3.0).square().sum()
}

fn total(x: Tensor) -> Tensor {
    x.sum().reshape(1)
}

#[track_caller]
fn assert_within(found: &[f64], wanted: &[f64]) {
    assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
}

#[test]
fn hock_and_schittkowskis_problem_71_has_its_known_optimum() -> Result<()> {
    let solution = Problem::with_data(
        4,
        (),
        |x, ()| x.slice(0) * x.slice(3) * x.slice(..3).sum() + x.slice(2),
        |x, ()| stack([x.prod(), x.square().sum()], 0),
        |()| Bounds {
            unknowns: constant(1.0)..=constant(5.0),
            constraints: constant([25.0, 40.0])..=constant([INF, 40.0]),
        },
        &Options::new(),
    )?
    .solve(&[1.0, 5.0, 5.0, 1.0])?;
    assert_within(&[solution.objective], &[17.0140173]);
    assert_within(&solution.unknowns, &[1.0, 4.7429996, 3.8211500, 1.3794083]);
    // With a wrong Hessian it would still get there, but slowly.
    assert!((1..=10).contains(&solution.iterations));
    Ok(())
}

#[test]
fn data_reach_the_objective_the_constraints_and_the_bounds_on_any_thread() -> Result<()> {
    let first = Problem::with_data(
        2,
        (0.0, 1.0, 2.0),
        |x, (centre, _, _)| (x - centre).square().sum(),
        |x, (_, slope, _)| (x.slice(0) + slope * x.slice(1)).reshape(1),
        |(_, _, level)| Bounds { unknowns: constant(-INF)..=constant(INF), constraints: level..=level },
        &Options::new(),
    )?;
    let second = first.for_data((1.0, 2.0, 13.0))?;
    let [a, b] = std::thread::scope(|scope| {
        [&first, &second].map(|it| scope.spawn(|| it.solve(&[0.0, 0.0]))).map(|thread| thread.join().unwrap())
    });
    for (solution, wanted) in [(a?, [1.0, 1.0, -2.0]), (b?, [3.0, 5.0, -4.0])] {
        assert_within(&[solution.unknowns, solution.multipliers].concat(), &wanted);
    }
    assert!(message(first.for_data((1.0, 2.0))).contains("compiled for 3 arrays"));
    Ok(())
}

#[test]
fn a_problem_may_lack_constraints_curvature_or_an_objective() -> Result<()> {
    let solution = problem(bowl, |x| x.slice(..0), [0.0, 2.0, 0.0, 0.0])?.solve(&[1.0, 1.0])?;
    assert_within(&[solution.unknowns, solution.multipliers].concat(), &[2.0, 2.0]);
    let linear = problem(|x| x.slice(0), total, [0.0, 2.0, 3.0, INF])?;
    assert_within(&linear.solve(&[1.0, 1.0])?.unknowns, &[1.0, 2.0]);
    let equations = problem(|_| constant(0.0), Tensor::square, [0.0, INF, 4.0, 4.0])?;
    assert_within(&equations.solve(&[1.0, 1.0])?.unknowns, &[2.0, 2.0]);
    Ok(())
}

#[test]
fn a_failure_names_its_cause() -> Result<()> {
    let free = [-INF, INF, -INF, INF];
    let indexed = |x: Tensor| x.gather(x.cast(DType::I64) + 7, 0).sum();
    for (problem, cause) in [
        (problem(bowl, total, [0.0, 1.0, 5.0, 6.0]), "the constraints cannot be met"),
        (problem(|x| -x.square().sum(), total, free), "the unknowns grow without bound"),
        (problem(bowl, |x| concat([x, total(x)], 0), [-INF, INF, 1.0, 1.0]), "more equality constraints than free"),
        (problem(|x| (x - 2.0).log().sum(), total, free), "the objective: element 0 is NaN"),
        (problem(bowl, |x| (x - 1.0).sqrt(), free), "the constraints' Jacobian: element 0 is inf"),
        (problem(indexed, total, free), "index 8 is out of range"),
        (problem(bowl, total, [2.0, 1.0, 0.0, 0.0]), "no number is within the bounds of unknown 0, 2 and 1"),
        (problem(bowl, total, [0.0, 1.0, f64::NAN, 0.0]), "no number is within the bounds of constraint 0"),
        (problem(bowl, total, free).map(|it| it.set("max_iter", 0)), "it ran out of iterations"),
        (problem(bowl, total, free).map(|it| it.set("tol", "small")), "no option `tol` that takes small"),
        (problem(|x| x, total, free), "the objective must return a scalar of f64, not f64[2]"),
        (problem(bowl, Tensor::sum, free), "the constraints must return a vector of f64, not f64[]"),
        (problem(bowl, |_| constant([1.0]), free), "no constraint depends on the unknowns"),
    ] {
        let error = problem.and_then(|it| it.solve(&[1.0, 1.0])).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
    assert_eq!(message(problem(bowl, total, free)?.solve(&[1.0])), "the guess must have 2 elements, not 1");

    let bounds =
        |()| Bounds { unknowns: constant([0.0; 3])..=constant(1.0), constraints: constant(0.0)..=constant(1.0) };
    let misfit = Problem::with_data(2, (), |x, ()| bowl(x), |x, ()| x, bounds, &Options::new());
    assert_eq!(message(misfit), "a bound on the unknowns must be f64[] or f64[2], not f64[3]");
    Ok(())
}
