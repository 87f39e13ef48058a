//! One `evaluate` request: its input as arrays, the timed runs, and arrays as JSON.

use std::time::{Duration, Instant};

use egrad::prelude::*;
use egrad::{Buffer, BufferMut, Tensors};
use serde_json::{Value, json};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Job<'r> {
    input: &'r Value,
    options: &'r Options,
    pub timings: Vec<Value>,
}

impl<'r> Job<'r> {
    pub fn new(input: &'r Value, options: &'r Options) -> Self {
        Self { input, options, timings: Vec::new() }
    }

    /// A part of the input, by a JSON pointer such as `/data/points`.
    pub fn get(&self, pointer: &str) -> Result<&'r Value> {
        Ok(self.input.pointer(pointer).ok_or_else(|| format!("the input lacks {pointer}"))?)
    }

    pub fn count(&self, pointer: &str) -> Result<usize> {
        Ok(self.get(pointer)?.as_u64().ok_or_else(|| format!("{pointer} is not a count"))?.try_into()?)
    }

    /// A number, or nested lists of them, as `f64`.
    pub fn array(&self, pointer: &str) -> Result<Array> {
        let (mut level, mut shape) = (vec![self.get(pointer)?], Vec::new());
        while let Some(Value::Array(first)) = level.first() {
            let rows = level.iter().map(|row| row.as_array().filter(|row| row.len() == first.len()));
            let rows = rows.collect::<Option<Vec<_>>>().ok_or_else(|| format!("{pointer} is ragged"))?;
            shape.push(first.len());
            level = rows.into_iter().flatten().collect();
        }
        let numbers = level.into_iter().map(Value::as_f64).collect::<Option<Vec<_>>>();
        Ok(Array::new(shape, numbers.ok_or_else(|| format!("{pointer} is not all numbers"))?)?)
    }

    /// Compiles `f`, and calls it on `arguments` for as long as the request asks.
    pub fn run<A: Tree<Leaf = Array>, B: Tensors>(
        &mut self,
        arguments: A,
        f: impl FnOnce(A::With<Tensor>) -> B,
    ) -> Result<B::With<Array>> {
        let (start, mut structure) = (Instant::now(), None);
        let traced = trace(|| {
            structure.insert(f(arguments.map_leaves(|it| input("x", it.dtype(), it.shape())))).map_leaves(|&it| it)
        });
        let compiled = traced?.compile_with(self.options)?;
        let (mut runner, mut results) = (compiled.runner(), compiled.allocate_outputs()?);
        self.record("compile", start);

        let inputs: Vec<_> = arguments.leaves().into_iter().map(|it| it as &dyn Buffer).collect();
        let mut outputs: Vec<_> = results.iter_mut().map(|it| it as &mut dyn BufferMut).collect();
        let min_runs = self.count("/min_runs").unwrap_or(1).max(1);
        let min_seconds = self.input["min_seconds"].as_f64().unwrap_or(if self.input.is_object() { 1.0 } else { 0.0 });
        let (mut runs, mut total) = (0, Duration::ZERO);
        while runs < min_runs || total.as_secs_f64() < min_seconds {
            let start = Instant::now();
            runner.call_into(&inputs, &mut outputs)?;
            (runs, total) = (runs + 1, total + self.record("evaluate", start));
        }
        let mut results = results.into_iter();
        Ok(structure.expect("it was traced").map_leaves(|_| results.next().expect("one for each leaf")))
    }

    /// As [`run`](Self::run), for an output that is one array.
    pub fn answer<A: Tree<Leaf = Array>>(
        &mut self,
        arguments: A,
        f: impl FnOnce(A::With<Tensor>) -> Tensor,
    ) -> Result<Value> {
        to_json(&self.run(arguments, f)?)
    }

    fn record(&mut self, name: &str, start: Instant) -> Duration {
        let time = start.elapsed();
        self.timings.push(json!({"name": name, "nanoseconds": time.as_nanos() as u64}));
        time
    }
}

pub fn to_json(array: &Array) -> Result<Value> {
    fn nested(numbers: &[f64], shape: &[usize]) -> Value {
        let Some((&len, inner)) = shape.split_first() else { return json!(numbers[0]) };
        let size: usize = inner.iter().product();
        (0..len).map(|row| nested(&numbers[row * size..], inner)).collect()
    }

    let numbers = array.as_slice::<f64>()?;
    if numbers.iter().any(|number| !number.is_finite()) {
        return Err("a result is not finite, and so has no JSON".into());
    }
    Ok(nested(numbers, &array.shape()))
}
