//! `bench`.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use egrad::{Buffer, BufferMut};

use super::output::print;
use super::{Result, Source};

/// How long calls are timed, unless their number is given.
const BUDGET: Duration = Duration::from_millis(500);
const MIN_SAMPLES: usize = 5;
/// Quick calls are timed in batches this long, since reading the clock costs more than they do.
const BATCH: Duration = Duration::from_micros(20);

pub fn bench(source: &Source, calls: Option<NonZeroUsize>, json: bool) -> Result<()> {
    let loaded = source.load()?;
    let start = Instant::now();
    let function = source.results(&loaded.function)?.prune();
    let compiled = function.compile_with(&source.options())?;
    let compile_seconds = start.elapsed().as_secs_f64();

    let (inputs, mut outputs) = (loaded.arguments(&function)?, compiled.allocate_outputs()?);
    let inputs: Vec<_> = inputs.into_iter().map(|array| array as &dyn Buffer).collect();
    let mut outputs: Vec<_> = outputs.iter_mut().map(|array| array as &mut dyn BufferMut).collect();
    let mut runner = compiled.runner();
    let call_seconds = median_seconds(calls, || runner.call_into(&inputs, &mut outputs))?;

    let (kernels, scratch_bytes) = (compiled.kernel_count(), compiled.scratch_bytes());
    let vectors = source.options().instruction_set();
    if json {
        return print(serde_json::json!({
            "compile_seconds": compile_seconds,
            "call_seconds": call_seconds,
            "kernels": kernels,
            "scratch_bytes": scratch_bytes,
            "instruction_set": vectors,
        }));
    }
    let [compile, call] = [compile_seconds, call_seconds].map(readable);
    print(format_args!(
        "compile  {compile}\ncall     {call}\nkernels  {kernels}\nscratch  {scratch_bytes} bytes\nvectors  {vectors}"
    ))
}

/// The median cost of a call. One call that is not timed goes first, to fault the buffers in.
fn median_seconds(calls: Option<NonZeroUsize>, mut call: impl FnMut() -> egrad::Result<()>) -> Result<f64> {
    call()?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    let (mut batch, mut left) = (1, calls.map_or(usize::MAX, usize::from));
    while left > 0 && (calls.is_some() || start.elapsed() < BUDGET || samples.len() < MIN_SAMPLES) {
        let (count, before) = (batch.min(left), Instant::now());
        (0..count).try_for_each(|_| call())?;
        let elapsed = before.elapsed();
        samples.push((elapsed.as_secs_f64() / count as f64, count));
        left -= count;
        batch *= if elapsed < BATCH { 2 } else { 1 };
    }
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (half, mut seen) = (samples.iter().map(|sample| sample.1).sum::<usize>() / 2, 0);
    let is_middle = |&&(_, count): &&(f64, usize)| {
        seen += count;
        seen > half
    };
    Ok(samples.iter().find(is_middle).map_or(0.0, |sample| sample.0))
}

fn readable(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| seconds >= scale).unwrap_or((1e-9, "ns"));
    format!("{:.2} {unit}", seconds / scale)
}
