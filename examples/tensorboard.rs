//! A named graph with state, logged for TensorBoard, and one summary of each other kind.
//!
//! `cargo run --example tensorboard logdir`, and then `tensorboard --logdir logdir`.

use std::f64::consts::TAU;
use std::path::{Path, PathBuf};

use egrad::prelude::*;
use egrad::summary::{self, FileWriter};

const SAMPLE_RATE: u32 = 8000;

/// Counts `X` up, and logs it and twice it.
fn count(logdir: &Path, writer: &mut FileWriter) -> egrad::Result<()> {
    let graph = Graph::new();
    let (y, increment, merged) = graph.as_default(|| {
        let a = constant(2).named("A");
        let x = Variable::new("X", 0);
        let y = (a * x.read()).named("Y");
        let increment = name_scope("NS_X_INCREMENTER", || x.assign(x.read() + 1).named("X_INCREMENTER"));
        summary::scalar("X_SCALAR", x.read());
        summary::scalar("Y_SCALAR", y);
        (y, increment, summary::merge_all())
    })?;
    assert_eq!(graph.tensor_by_name("NS_X_INCREMENTER/X_INCREMENTER:0")?.dtype(), DType::I32);
    graph.write_graph_def(logdir.join("graph_output.dat"))?;

    let mut session = Session::new(&graph);
    writer.add_graph(&graph)?;
    for step in 0..3 {
        let (summary, y) = session.run((&merged, y))?;
        writer.add_summary(&summary, step)?;
        println!("{}", y.item::<i32>()?);
        assert_eq!(y.item::<i32>()?, 2 * step);
        session.run(increment)?;
    }
    Ok(())
}

/// Ripples that tighten, and a tone that rises, from step to step.
fn other_kinds(logdir: &Path, writer: &mut FileWriter) -> egrad::Result<()> {
    let graph = Graph::new();
    let (step, merged) = graph.as_default(|| {
        let step = Variable::new("step", 1.0);
        name_scope("waves", || {
            let across = arange(-1.0, 1.0, 1.0 / 32.0);
            let radius = (across.expand_dims(1).square() + across.square()).sqrt();
            let ripples = (TAU * step.read() * radius).cos() / (1.0 + step.read() * radius);
            summary::histogram("heights", ripples);
            summary::image("ripples", (ripples + 1.0) / 2.0);
            let time = arange(0.0, 0.5, 1.0 / f64::from(SAMPLE_RATE));
            summary::audio("tone", 0.5 * (TAU * 220.0 * step.read() * time).sin(), SAMPLE_RATE);
            summary::text("about", "The **ripples** are `cos(2*pi*step*r) / (1 + step*r)`.");
        });
        (step.assign_add(1.0), summary::merge_all())
    })?;
    graph.write_graph_def(logdir.join("waves.pbtxt"))?;

    let mut session = Session::new(&graph);
    (0..3).try_for_each(|position| writer.add_summary(&session.run((&merged, step))?.0, position))
}

fn main() -> egrad::Result<()> {
    let scratch = tempfile::tempdir()?;
    // `cargo test` passes on its own options and filters, which are no folders.
    let given = std::env::args_os().nth(1).filter(|_| !cfg!(test));
    let logdir = given.map_or_else(|| scratch.path().to_owned(), PathBuf::from);
    let mut writer = FileWriter::create(&logdir)?;
    count(&logdir, &mut writer)?;
    other_kinds(&logdir, &mut writer)?;
    writer.flush()
}
