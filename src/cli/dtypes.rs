//! The dtypes of a formula's inputs.
//!
//! A formula declares none, but it refuses those that do not suit it: indices must be integers, a condition `bool`, and
//! operands alike. So the dtypes that it needs are found by reading it with candidates, the most natural first.

use std::collections::{HashSet, VecDeque};

use egrad::{DType, Error, ErrorKind, Function};

use super::value::Value;

/// The most attempts, times the number of inputs. It bounds the time that a formula with a real mistake takes to fail.
const BUDGET: usize = 200_000;
const MIN_ATTEMPTS: usize = 2;

/// The function that `read` makes of the first dtypes that it accepts, one for each of `values`. These are tried:
///
/// 1. every value's preferred dtype, so that a formula that accepts its files as they are computes in their dtypes;
/// 2. one float dtype for all numbers;
/// 3. the same, but with as few inputs as possible in another dtype.
///
/// The last is a breadth-first search that follows a change only if it leads to an error not seen before. So it takes
/// time in proportion to the inputs times the places that need a change, not exponential time.
///
/// A value is `None` if it could not be read. Only one that the formula seems to name is given another dtype. A function
/// that is not `differentiable` is returned only if there is no better one.
pub fn infer(
    values: &[Option<&Value>],
    is_named: impl Fn(usize) -> bool,
    float: DType,
    read: impl Fn(&[DType]) -> egrad::Result<Function>,
    differentiable: impl Fn(&Function) -> bool,
) -> egrad::Result<Function> {
    let preferred: Vec<_> = values.iter().map(|value| preferred(*value, float)).collect();
    let mut best = match read(&preferred) {
        Ok(function) if differentiable(&function) => return Ok(function),
        Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
        outcome => outcome,
    };
    let named: Vec<_> = (0..values.len()).filter(|&position| is_named(position)).collect();
    let common = common_float(named.iter().filter_map(|&position| values[position]), float);
    let other = if common == DType::F32 { DType::F64 } else { DType::F32 };

    let mut queue = VecDeque::from([common, other].map(|float| Attempt { float, changes: Vec::new() }));
    let mut seen = HashSet::new();
    let max_attempts = MIN_ATTEMPTS.max(BUDGET / named.len().max(1));
    for _ in 0..max_attempts {
        let Some(attempt) = queue.pop_front() else { break };
        let dtypes = attempt.dtypes(&preferred, &named);
        let error = match read(&dtypes) {
            Ok(function) if differentiable(&function) => return Ok(function),
            Ok(function) => {
                best = best.or(Ok(function));
                continue;
            }
            Err(error) => error,
        };
        if !is_about_dtypes(&error) {
            // With the dtypes out of the way, this is the real mistake, unless a change has caused it.
            let is_real = attempt.changes.is_empty() || error.kind() == ErrorKind::Shape;
            if is_real && best.as_ref().is_err_and(is_about_dtypes) {
                best = Err(error);
            }
        } else if seen.insert((attempt.float, error.to_string())) {
            // Where either of two operands could change, widening one to a float loses least, so that comes first.
            let alternatives = [Some(attempt.float), None, Some(DType::I64), Some(DType::I32), Some(DType::Bool)];
            let changes = alternatives.into_iter().flat_map(|dtype| {
                let unchanged = named.iter().filter(|&&position| attempt.changes.iter().all(|it| it.0 != position));
                let preferred = &preferred;
                unchanged.map(move |&position| (position, dtype.unwrap_or(preferred[position])))
            });
            let changes = changes.filter(|&(position, dtype)| dtype != dtypes[position]);
            queue.extend(changes.take(max_attempts).map(|change| attempt.with(change)));
        }
    }
    best
}

/// The dtype that a value has unless its formula needs another. `float` is that of `--dtype`.
pub fn preferred(value: Option<&Value>, float: DType) -> DType {
    match value {
        Some(Value::Stored(array)) => array.dtype(),
        Some(value) if value.array().dtype() == DType::Bool => DType::Bool,
        _ => float,
    }
}

struct Attempt {
    /// The dtype of all numbers, except for the `changes`.
    float: DType,
    /// Each is a candidate's position and its dtype.
    changes: Vec<(usize, DType)>,
}

impl Attempt {
    fn with(&self, change: (usize, DType)) -> Self {
        Self { float: self.float, changes: [&self.changes[..], &[change]].concat() }
    }

    fn dtypes(&self, preferred: &[DType], named: &[usize]) -> Vec<DType> {
        let mut dtypes = preferred.to_vec();
        let numbers = named.iter().filter(|&&position| preferred[position] != DType::Bool);
        for (position, dtype) in numbers.map(|&position| (position, self.float)).chain(self.changes.iter().copied()) {
            dtypes[position] = dtype;
        }
        dtypes
    }
}

/// The widest float among the values, or `float` where there is none or some integer needs it.
fn common_float<'v>(values: impl Iterator<Item = &'v Value>, float: DType) -> DType {
    let needed = |value: &Value| match preferred(Some(value), float) {
        dtype if dtype.is_float() => Some(dtype),
        _ => value.has_integer_beyond_f32().then_some(float),
    };
    values.filter_map(needed).max_by_key(|dtype| dtype.size()).unwrap_or(float)
}

pub fn is_about_dtypes(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::DType | ErrorKind::Gradient)
}
