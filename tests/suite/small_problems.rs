//! A page of short vectors and matrices, with its Jacobian or Hessian: the programs of `tests/data/small`.

use std::collections::HashSet;

use egrad::prelude::*;
use egrad::{Listing, Result};

use crate::support::{MODES, call, data, floats, noise, shaped, snapshot};

const PROBLEMS: [&str; 9] =
    ["arm", "dihedral", "kalman", "kinematics", "neohookean", "quadrotor", "reprojection", "rodrigues", "two_link"];

/// A formula `y` of a vector `z`. Its second line is `# z: 12 elements; --hessian z`.
struct Problem {
    text: String,
    size: usize,
    is_hessian: bool,
}

impl Problem {
    fn read(name: &str) -> Self {
        let text = std::fs::read_to_string(data(&format!("small/{name}.txt"))).unwrap();
        let header = text.lines().nth(1).unwrap();
        let (size, is_hessian) = (header.split(' ').nth(2).unwrap().parse().unwrap(), header.contains("--hessian"));
        Self { text, size, is_hessian }
    }

    fn value(&self) -> Function {
        shaped(&self.text, DType::F64, &[("z", &[self.size])]).fetch(["y"]).unwrap()
    }

    fn with_derivative(&self) -> Function {
        if self.is_hessian { self.value().with_hessians(["z"]) } else { self.value().with_jacobians(["z"]) }.unwrap()
    }

    fn point(&self) -> Vec<f64> {
        floats(&noise(DType::F64, &[self.size])).iter().map(|x| 0.7 + x / 2.0).collect()
    }

    /// Central differences, of the value or of its gradient.
    fn differences(&self) -> Result<Vec<f64>> {
        const STEP: f64 = 1e-6;
        let lower = if self.is_hessian { self.value().derivative("z")? } else { self.value() };
        let lower = lower.compile_with(&Options::new().math(Math::Strict))?;
        let moved = |index: usize, step: f64| {
            let mut z = self.point();
            z[index] += step;
            floats(&lower.call(&[z.into()]).unwrap()[0])
        };
        let columns: Vec<_> = (0..self.size).map(|index| (moved(index, STEP), moved(index, -STEP))).collect();
        let row = |row: usize| columns.iter().map(move |(above, below)| (above[row] - below[row]) / (2.0 * STEP));
        Ok((0..columns[0].0.len()).flat_map(row).collect())
    }
}

#[track_caller]
fn assert_agree(found: &[f64], wanted: &[f64], tolerance: f64, what: &str) {
    let largest = wanted.iter().fold(0.0, |largest, x| x.abs().max(largest));
    assert_eq!(found.len(), wanted.len(), "{what}");
    for (index, (a, b)) in found.iter().zip(wanted).enumerate() {
        assert!((a - b).abs() <= tolerance * largest, "{what}: entry {index} is {a}, and not {b}");
    }
}

#[test]
fn each_is_straight_line_code_that_matches_finite_differences() -> Result<()> {
    for name in PROBLEMS {
        let problem = Problem::read(name);
        let (function, wanted) = (problem.with_derivative(), problem.differences()?);
        for math in MODES {
            let compiled = function.compile_with(&Options::new().math(math))?;
            let found = floats(&compiled.call(&[problem.point().into()])?[1]);
            assert_agree(&found, &wanted, 1e-7, &format!("{name} in {math} math"));
            // Only its length cuts the longest code in two.
            let most = if matches!(name, "arm" | "quadrotor") { 2 } else { 1 };
            assert!(math == Math::Strict || compiled.kernel_count() <= most, "{name} in {math} math");
        }
    }
    Ok(())
}

/// What printed entries make of the derivative: each of its lines is read back as a result of its own.
fn derivative_from_entries(entries: &str, function: &Function, z: Array) -> Result<Vec<f64>> {
    let port = &function.outputs()[1];
    let quoted = |line: &str| match line.split_once(" = ").unwrap() {
        (name, formula) if name.contains('[') => format!("\"{name}\" = {formula}"),
        _ => line.to_owned(),
    };
    let text = entries.lines().map(quoted).collect::<Vec<_>>().join("\n");
    let read = Function::from_formula(&text, DType::F64, &function.inputs())?;
    let mut values = vec![0.0; port.shape().size()];
    for (entry, value) in read.outputs().iter().zip(call(&read, Math::Strict, &[("z", z)])?) {
        if let Some(index) = entry.name().strip_prefix(port.name()).filter(|rest| rest.starts_with('[')) {
            let index = index.trim_matches(['[', ']']).split(", ").map(|it| it.parse::<usize>().unwrap());
            values[index.zip(port.shape().iter()).fold(0, |flat, (at, len)| flat * len + at)] = value.item()?;
        }
    }
    Ok(values)
}

#[test]
fn their_entries_are_short_lines_that_read_back() -> Result<()> {
    for name in ["arm", "quadrotor", "reprojection", "two_link"] {
        let problem = Problem::read(name);
        let (function, z) = (problem.with_derivative(), Array::from(problem.point()));
        let wanted = floats(&call(&function, Math::Strict, &[("z", z.clone())])?[1]);
        let fast = function.optimize_with(&Options::new().math(Math::Fast))?;
        let stages = [function.simplify()?, fast].map(|stage| stage.entries().unwrap().to_string());
        for entries in &stages {
            assert_eq!(entries.lines().find(|line| line.chars().count() > 200), None);
            assert_agree(&derivative_from_entries(entries, &function, z.clone())?, &wanted, 1e-12, name);
        }
        snapshot!(name, stages[0]);
    }
    Ok(())
}

#[test]
fn a_batch_runs_as_vectors_and_gives_each_examples_jacobian() -> Result<()> {
    const EXAMPLES: usize = 100;
    for name in ["reprojection", "two_link"] {
        let problem = Problem::read(name);
        let (value, single) = (problem.value(), problem.with_derivative().compile()?);
        let points: Vec<_> = floats(&noise(DType::F64, &[EXAMPLES, problem.size])).iter().map(|x| x + 2.0).collect();
        let batched = jit(vmap(jacobian(move |z: Tensor| value.apply(&[z])[0])));
        let all = Array::new([EXAMPLES, problem.size], points.clone())?;
        let kernels = batched.function(&all)?.listing(Listing::Kernels, &Options::new())?;
        let loops: HashSet<_> = kernels.lines().map(str::trim).filter(|line| line.contains(" in 0..")).collect();
        assert_eq!(loops, [format!("simd i0 in 0..{EXAMPLES}:").as_str()].into(), "{name}");
        let found = floats(&batched.call(&all)?);
        for (z, found) in points.chunks(problem.size).zip(found.chunks(found.len() / EXAMPLES)) {
            assert_agree(found, &floats(&single.call(&[z.to_vec().into()])?[1]), 1e-11, name);
        }
    }
    Ok(())
}
