use egrad::prelude::*;
use egrad::{Port, Result};
use serde_json::Value;

/// Compares text with the file `snapshots/<module>__<name>.snap`.
macro_rules! snapshot {
    ($name:expr, $text:expr) => {
        insta::with_settings!({ snapshot_path => "../../snapshots", omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!(format!("{}__{}", module_path!().trim_start_matches("suite::"), $name), $text);
        })
    };
}

pub(crate) use snapshot;

pub const MODES: [Math; 3] = [Math::Strict, Math::Default, Math::Fast];

pub fn data(file: &str) -> String {
    format!("{}/tests/data/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// The first line of the error that `result` must be.
#[track_caller]
pub fn message<T: std::fmt::Debug>(result: Result<T>) -> String {
    result.unwrap_err().to_string().lines().next().unwrap().to_owned()
}

/// The whole error that `result` must be, without the line and column of the test's source, which every edit moves.
#[track_caller]
pub fn unplaced<T: std::fmt::Debug>(result: Result<T>) -> String {
    let line = |line: &str| line.split_once(".rs:").map_or_else(|| line.to_owned(), |(file, _)| format!("{file}.rs"));
    result.unwrap_err().to_string().lines().map(line).collect::<Vec<_>>().join("\n")
}

/// The objects of a file with one on each line.
pub fn cases(file: &str) -> Vec<Value> {
    std::fs::read_to_string(data(file)).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The derivative by each name in a case's `wrt`, in turn.
pub fn differentiated(f: Function, case: &Value) -> Function {
    case["wrt"].as_array().unwrap().iter().fold(f, |f, name| f.derivative(name.as_str().unwrap()).unwrap())
}

/// A formula of `f64` scalars.
pub fn formula(text: &str) -> Function {
    Function::from_formula(text, DType::F64, &[]).unwrap()
}

/// A formula whose named inputs have these shapes.
pub fn shaped(text: &str, dtype: DType, shapes: &[(&str, &[usize])]) -> Function {
    let ports: Vec<_> = shapes.iter().map(|&(name, shape)| Port::new(name, dtype, shape)).collect();
    Function::from_formula(text, dtype, &ports).unwrap()
}

/// Compiles `f` and calls it on whichever of the named arrays it has as inputs.
pub fn call(f: &Function, math: Math, at: &[(&str, Array)]) -> Result<Vec<Array>> {
    let argument =
        |port: &Port| &at.iter().find(|(name, _)| *name == port.name()).unwrap_or_else(|| panic!("{}", port.name())).1;
    f.compile_with(&Options::new().math(math))?.call_borrowed(&f.inputs().iter().map(argument).collect::<Vec<_>>())
}

/// The value of a formula of `x`, or of one of its derivatives.
pub fn value(text: &str, order: usize, math: Math, x: impl Into<Array>) -> Vec<f64> {
    let x = x.into();
    let f = Function::from_formula(text, x.dtype(), &[Port::new("x", x.dtype(), x.shape())]).unwrap();
    let derivative = (0..order).fold(f, |f, _| f.derivative("x").unwrap());
    floats(&call(&derivative, math, &[("x", x)]).unwrap()[0])
}

pub fn floats(array: &Array) -> Vec<f64> {
    array.cast(DType::F64).into_vec().unwrap()
}

/// The values of a tensor.
pub fn values(tensor: Tensor) -> Vec<f64> {
    floats(&tensor.eval().unwrap())
}

/// Whether `found` is `wanted` to a relative tolerance. NaN equals NaN; zero and the infinities need an exact match.
pub fn is_close(found: f64, wanted: f64, tolerance: f64) -> bool {
    found == wanted
        || found.is_nan() && wanted.is_nan()
        || wanted.is_finite() && (found - wanted).abs() <= tolerance * wanted.abs()
}

/// Asserts that two trees of arrays have the same shapes, and nearly the same elements.
#[track_caller]
pub fn assert_near<T: Tree<Leaf = Array> + std::fmt::Debug>(found: &T, wanted: &T) {
    let is_near = |(a, b): (&&Array, &Array)| {
        a.shape() == b.shape()
            && floats(a).into_iter().zip(floats(b)).all(|(a, b)| (a - b).abs() <= 1e-11 * (1.0 + b.abs()))
    };
    let (left, right) = (found.leaves(), wanted.leaves());
    assert!(left.len() == right.len() && left.iter().zip(right).all(is_near), "found {found:?}, wanted {wanted:?}");
}

/// Values in (-1, 1) without a pattern that an error could hide behind.
pub fn noise(dtype: DType, shape: &[usize]) -> Array {
    let values = (0..shape.iter().product()).map(|i: usize| ((i * i % 9973) as f64 * 0.7 + 0.3).sin()).collect();
    Array::new(shape, values).unwrap().cast(dtype)
}

/// Checks a loss's gradients by `names` against those of `strict` math, which regroups nothing. Returns the scratch bytes.
pub fn regrouped_scratch(text: &str, shapes: &[(&str, &[usize])], names: &[&str]) -> Result<usize> {
    let f = shaped(text, DType::F64, shapes).with_gradients(names.iter().copied())?;
    let arguments: Vec<_> = f.inputs().iter().map(|port| noise(DType::F64, &port.shape())).collect();
    let compiled = f.compile()?;
    let plain = f.compile_with(&Options::new().math(Math::Strict).baseline(true))?;
    for (found, wanted) in compiled.call(&arguments)?.iter().zip(plain.call(&arguments)?) {
        assert!(
            floats(found).iter().zip(floats(&wanted)).all(|(a, b)| (a - b).abs() <= 1e-10 * (1.0 + b.abs())),
            "{text}"
        );
    }
    Ok(compiled.scratch_bytes())
}

#[test]
fn is_close_can_fail() {
    let differing =
        [(1.0, 1.1), (0.0, 1e-300), (f64::NAN, 1.0), (f64::INFINITY, f64::MAX), (f64::INFINITY, f64::NEG_INFINITY)];
    assert!(differing.iter().all(|&(a, b)| !is_close(a, b, 0.01) && !is_close(b, a, 0.01)));
    assert!(is_close(1.0, 1.001, 0.01) && is_close(f64::NAN, f64::NAN, 0.0));
}
