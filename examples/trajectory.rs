//! Moves a crane's load by ten metres and leaves it hanging still, by multiple shooting with IPOPT.
//!
//! `cargo run --release --features ipopt --example trajectory -- crane.svg` also draws the trajectory.

use std::error::Error;
use std::path::{Path, PathBuf};

use egrad::ipopt::{Bounds, Problem};
use egrad::prelude::*;
use plotters::prelude::*;

const STEPS: usize = 60;
const STEP_SECONDS: f64 = 0.1;
const ROPE_METRES: f64 = 4.0;
const GRAVITY: f64 = 9.81;
const MAX_ACCELERATION: f64 = 1.5;
const SWAY_WEIGHT: f64 = 20.0;

/// The trolley's position and speed, and the rope's angle and its rate.
const STATE: usize = 4;
const GOAL: [f64; STATE] = [10.0, 0.0, 0.0, 0.0];
/// The unknowns are the state at each node, and then the acceleration in each step.
const STATES: usize = (STEPS + 1) * STATE;

/// Initial states, with the least costs that CasADi 3.8 finds for the same problem.
const CASES: [([f64; STATE], f64); 2] = [([0.0; STATE], 8.419_054_945), ([1.0, 0.0, 0.3, 0.0], 12.494_910_661)];

fn rates(state: Tensor, acceleration: Tensor) -> Tensor {
    let [speed, angle, rate] = [1, 2, 3].map(|i| state.slice(i));
    stack([speed, acceleration, rate, -(GRAVITY * angle.sin() + acceleration * angle.cos()) / ROPE_METRES], 0)
}

fn runge_kutta((state, acceleration): (Tensor, Tensor)) -> Tensor {
    let k1 = rates(state, acceleration);
    let k2 = rates(state + STEP_SECONDS / 2.0 * k1, acceleration);
    let k3 = rates(state + STEP_SECONDS / 2.0 * k2, acceleration);
    let k4 = rates(state + STEP_SECONDS * k3, acceleration);
    state + STEP_SECONDS / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
}

fn unpacked(unknowns: Tensor) -> (Tensor, Tensor) {
    (unknowns.slice(..STATES).reshape([STEPS + 1, STATE]), unknowns.slice(STATES..))
}

fn cost(unknowns: Tensor, _initial: Tensor) -> Tensor {
    let (states, accelerations) = unpacked(unknowns);
    STEP_SECONDS * (accelerations.square() + SWAY_WEIGHT * states.slice((..STEPS, 2)).square()).sum()
}

/// How far each step ends from the next node.
fn defects(unknowns: Tensor, _initial: Tensor) -> Tensor {
    let (states, accelerations) = unpacked(unknowns);
    (vmap(runge_kutta)((states.slice(..STEPS), accelerations)) - states.slice(1..)).reshape(-1)
}

/// The first and the last state are fixed by bounds that are equal.
fn bounds(initial: Tensor) -> Bounds {
    let side = |sign: f64| {
        let free = constant(vec![sign * f64::INFINITY; STATES - 2 * STATE]);
        concat([initial, free, constant(GOAL), constant(vec![sign * MAX_ACCELERATION; STEPS])], 0)
    };
    Bounds { unknowns: side(-1.0)..=side(1.0), constraints: constant(0.0)..=constant(0.0) }
}

fn plot(file: &Path, trajectories: &[Vec<f64>]) -> Result<(), Box<dyn Error>> {
    let page = SVGBackend::new(file, (800, 720)).into_drawing_area();
    page.fill(&WHITE)?;
    // Each panel's label and range, and where its values are among the unknowns.
    let panels = [
        ("position (m)", -0.5..10.5, (0..STATES).step_by(STATE)),
        ("angle (rad)", -0.5..0.5, (2..STATES).step_by(STATE)),
        ("acceleration (m/s²)", -1.7..1.7, (STATES..STATES + STEPS).step_by(1)),
    ];
    for (area, (label, range, positions)) in page.split_evenly((3, 1)).iter().zip(panels) {
        let mut layout = ChartBuilder::on(area);
        layout.margin(12).x_label_area_size(40).y_label_area_size(64);
        let mut chart = layout.build_cartesian_2d(0.0..STEPS as f64 * STEP_SECONDS, range)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .label_style(("sans-serif", 16))
            .x_desc("time (s)")
            .y_desc(label)
            .draw()?;
        for (unknowns, colour) in trajectories.iter().zip([BLUE, RED]) {
            let points = positions.clone().enumerate().map(|(node, at)| (node as f64 * STEP_SECONDS, unknowns[at]));
            chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
        }
    }
    Ok(page.present()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let problem = Problem::with_data(STATES + STEPS, Array::from(GOAL), cost, defects, bounds, &Options::new())?;

    let mut trajectories = Vec::new();
    for (initial, least_cost) in CASES {
        let solution = problem.for_data(Array::from(initial))?.solve(&[0.0; STATES + STEPS])?;
        println!("from {initial:?}: a cost of {:.7} after {} iterations", solution.objective, solution.iterations);
        assert!((solution.objective - least_cost).abs() < 1e-6);
        trajectories.push(solution.unknowns);
    }

    let scratch = tempfile::tempdir()?;
    let file = std::env::args_os().nth(1).filter(|_| !cfg!(test)).map(PathBuf::from);
    plot(&file.unwrap_or_else(|| scratch.path().join("crane.svg")), &trajectories)
}
