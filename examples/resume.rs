//! Trains a small network with Adam, stops, resumes from its checkpoint, and ends with the same bits as an unbroken run.
//!
//! Given a folder, it leaves the last checkpoint there, and the graph for TensorFlow to run.

use std::path::{Path, PathBuf};

use egrad::prelude::*;

const POINTS: i32 = 100;
const BATCH: i32 = 16;
const HIDDEN: usize = 12;
const STEPS: i32 = 600;

/// Numbers that look random and are the same on every run.
fn noise(shape: [usize; 2]) -> Tensor {
    (arange(1.0, (shape[0] * shape[1] + 1) as f64, 1.0).square() * 0.7).sin().reshape(shape).cast(DType::F32)
}

fn dense(scope: &str, x: Tensor, width: usize) -> Tensor {
    name_scope(scope, || {
        let weights = Variable::new("weights", noise([x.dim(1), width]));
        let bias = Variable::new("bias", noise([1, width]));
        x.matmul(weights.read()) + bias.read()
    })
}

/// A network that learns a sine. The step count is a variable too, so a checkpoint knows the next batch and rate.
fn build() -> egrad::Result<Graph> {
    let graph = Graph::new();
    graph.as_default(|| {
        let step = Variable::untrainable("step", 0);
        let picks = (step.read() * BATCH + arange(0, BATCH, 1)) * 37 % POINTS;
        let x = (picks.cast(DType::F32) * (4.0 / POINTS as f32) - 2.0).expand_dims(1);
        let y = dense("output", dense("hidden", x, HIDDEN).tanh(), 1);
        let loss = (y - x.sin()).square().mean().named("loss");
        let learning_rate = 0.03 / (1.0 + step.read().cast(DType::F32) / 200.0);
        let _ = group((Adam::new(learning_rate).minimize(loss), step.assign_add(1))).named("advance");
    })?;
    Ok(graph)
}

/// What a program does each time it starts: it goes on from the checkpoint, if there is one. Returns the last loss.
fn train_until(last_step: i32, checkpoint: &Path) -> egrad::Result<f32> {
    let mut session = Session::new(&build()?);
    if checkpoint.exists() {
        session.restore(checkpoint)?;
    }
    let first_step = session.run("step")?.item::<i32>()?;
    for _ in first_step..last_step {
        session.run("advance")?;
    }
    session.save(checkpoint)?;
    let loss = session.run("loss")?.item()?;
    println!("steps {first_step} to {last_step}: loss {loss:.5}");
    Ok(loss)
}

fn main() -> egrad::Result<()> {
    let scratch = tempfile::tempdir()?;
    let [unbroken, resumed] = ["unbroken", "resumed"].map(|run| scratch.path().join(run));

    let loss = train_until(STEPS, &unbroken)?;
    train_until(STEPS / 3, &resumed)?;
    train_until(STEPS, &resumed)?;
    assert!(loss < 0.01, "the network did not learn");
    assert!(std::fs::read(&unbroken)? == std::fs::read(&resumed)?, "the two runs differ");
    println!("both runs end with the same bits");

    if let Some(folder) = std::env::args_os().nth(1).map(PathBuf::from).filter(|path| path.is_dir()) {
        std::fs::copy(&resumed, folder.join("model.safetensors"))?;
        build()?.write_graph_def(folder.join("graph.pbtxt"))?;
    }
    Ok(())
}
