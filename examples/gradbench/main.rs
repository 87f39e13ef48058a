//! A tool for [GradBench](https://github.com/gradbench/gradbench): it answers the suite's requests on standard input, for all
//! twelve evals. It uses one thread, unless given `--multithreaded`.

mod ba;
mod det;
mod gmm;
mod hello;
mod ht;
mod job;
mod kmeans;
mod llsq;
mod lse;
mod lstm;
mod minimize;
mod ode;
mod particle;
mod rotation;
mod saddle;
#[cfg(test)]
mod tests;

use std::io::{BufRead, Write};

use egrad::Options;
use serde_json::{Value, json};

use crate::job::{Job, Result};

/// Computes a job's output.
type Function = fn(&mut Job) -> Result<Value>;

/// Each eval's name and functions.
const MODULES: [(&str, &[(&str, Function)]); 12] = [
    ("ba", ba::FUNCTIONS),
    ("det", det::FUNCTIONS),
    ("gmm", gmm::FUNCTIONS),
    ("hello", hello::FUNCTIONS),
    ("ht", ht::FUNCTIONS),
    ("kmeans", kmeans::FUNCTIONS),
    ("llsq", llsq::FUNCTIONS),
    ("lse", lse::FUNCTIONS),
    ("lstm", lstm::FUNCTIONS),
    ("ode", ode::FUNCTIONS),
    ("particle", particle::FUNCTIONS),
    ("saddle", saddle::FUNCTIONS),
];

fn main() -> Result<()> {
    let threads = if std::env::args().any(|argument| argument == "--multithreaded") { 0 } else { 1 };
    let (options, mut output) = (Options::new().threads(threads), std::io::stdout().lock());
    for line in std::io::stdin().lock().lines() {
        writeln!(output, "{}", answer(&serde_json::from_str(&line?)?, &options))?;
        output.flush()?;
    }
    Ok(())
}

fn answer(request: &Value, options: &Options) -> Value {
    let answer = match request["kind"].as_str() {
        Some("start") => Ok(json!({"tool": "egrad"})),
        Some("define") => find(&MODULES, &request["module"]).map(|_| json!({"success": true})),
        Some("evaluate") => evaluate(request, options),
        _ => Ok(json!({})),
    };
    let mut answer = answer.unwrap_or_else(|error| json!({"success": false, "error": error.to_string()}));
    answer["id"] = request["id"].clone();
    answer
}

fn evaluate(request: &Value, options: &Options) -> Result<Value> {
    let function = find(find(&MODULES, &request["module"])?, &request["function"])?;
    let mut job = Job::new(&request["input"], options);
    let output = function(&mut job)?;
    Ok(json!({"success": true, "output": output, "timings": job.timings}))
}

fn find<T: Copy>(table: &[(&str, T)], name: &Value) -> Result<T> {
    table.iter().find(|row| name == row.0).map(|row| row.1).ok_or_else(|| format!("there is no {name}").into())
}
