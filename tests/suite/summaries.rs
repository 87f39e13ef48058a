//! Summaries and event files. The interop tests read these with TensorBoard itself.

use std::fs;

use egrad::Result;
use egrad::prelude::*;
use egrad::summary::{self, FileWriter};
use egrad::tfrecord::RecordReader;

use crate::support::{message, snapshot};

/// The number of events that a reader sees now.
fn events(writer: &FileWriter) -> usize {
    RecordReader::open(writer.path()).unwrap().map(Result::unwrap).count()
}

#[test]
fn summaries_are_scoped_collected_and_merged() -> Result<()> {
    let graph = Graph::new();
    let (all, scoped, twice) = graph.as_default(|| {
        let loss = (2.0 * input("x", DType::F64, [])).named("loss");
        let first = summary::scalar("loss", loss);
        summary::scalar("loss", constant(true));
        name_scope("layer", || (summary::histogram("w", constant([1, 2])), summary::text("note", "é")));
        let scoped = summary::merge(graph.collection(GraphKeys::SUMMARIES).in_scope("layer").summaries());
        (summary::merge_all(), scoped.clone(), summary::merge([&first, &scoped, &first]))
    })?;
    snapshot!("graph", graph.to_string());

    let mut session = Session::new(&graph);
    assert_eq!(Vec::from_iter(session.run(&scoped)?.tags()), ["layer/w", "layer/note"]);
    let [all, twice] = session.run_with([&all, &twice], [("x", Array::from(1.5))])?;
    assert_eq!(Vec::from_iter(all.tags()), ["loss", "loss_1", "layer/w", "layer/note"]);
    assert_eq!(Vec::from_iter(twice.tags()), ["loss", "layer/w", "layer/note"]);
    assert_eq!(all.get("loss"), Some(&Array::from(3.0)));
    Ok(())
}

#[test]
fn a_merge_of_nothing_runs_and_logs_nothing() -> Result<()> {
    let (graph, folder) = (Graph::new(), tempfile::tempdir()?);
    let merged = graph.as_default(summary::merge_all)?;
    let mut writer = FileWriter::create(&folder)?;
    writer.add_summary(&Session::new(&graph).run(&merged)?, 0)?;
    assert_eq!(events(&writer), 1);
    Ok(())
}

#[test]
fn mistakes() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut writer = FileWriter::create(&folder)?;
    let in_graph = |build: &dyn Fn() -> summary::SummaryOp| Graph::new().as_default(build).map(drop);
    let of = |dtype, shape: &[usize]| Array::zeros(dtype, shape).unwrap();
    let other = Graph::new();
    let foreign = other.as_default(|| summary::scalar("x", constant(1)))?;
    let mistakes = [
        in_graph(&|| summary::scalar("x", constant([1, 2]))),
        in_graph(&|| summary::scalar("", constant(1))),
        in_graph(&|| summary::image("x", ones(DType::F32, [3, 8, 8]))),
        in_graph(&|| summary::merge([&foreign])),
        jit(|x: Tensor| (summary::scalar("x", x), x).1).call(1.0).map(drop),
        writer.add_image("x", &of(DType::I32, &[2, 2]), 0),
        writer.add_image("x", &of(DType::U8, &[0, 2]), 0),
        writer.add_audio("x", &of(DType::F32, &[2, 8000]), 8000, 0),
        writer.add_audio("x", &of(DType::F32, &[8000]), 0, 0),
        writer.add_histogram("x", &[1.0, f64::NAN].into(), 0),
        writer.add_scalar("", 1.0, 0),
    ];
    snapshot!("mistakes", mistakes.map(message).join("\n"));
    assert_eq!(events(&writer), 1);
    Ok(())
}

#[test]
fn a_bad_histogram_does_not_lose_the_other_values() -> Result<()> {
    let (graph, folder) = (Graph::new(), tempfile::tempdir()?);
    let merged = graph.as_default(|| {
        summary::merge([summary::histogram("bad", constant([f64::NAN])), summary::scalar("good", constant(1.0))])
    })?;
    let mut writer = FileWriter::create(&folder)?;
    assert!(message(writer.add_summary(&Session::new(&graph).run(&merged)?, 0)).starts_with("summary `bad`"));
    assert_eq!(events(&writer), 2);
    Ok(())
}

#[test]
fn each_event_is_in_the_file_at_once_and_each_writer_has_its_own() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut writers = (0..20).map(|_| FileWriter::create(folder.path().join("a/b"))).collect::<Result<Vec<_>>>()?;
    assert!(writers.is_sorted_by(|a, b| a.path() < b.path()));
    for step in 0..3 {
        writers[0].add_scalar("x", step, step)?;
        assert_eq!((events(&writers[0]), events(&writers[1])), (step as usize + 2, 1));
    }
    Ok(())
}

#[test]
fn clearing_removes_event_files_only() -> Result<()> {
    let (folder, elsewhere) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let mut writers =
        [folder.path(), &folder.path().join("run"), elsewhere.path()].map(|it| FileWriter::create(it).unwrap());
    let kept =
        ["model.safetensors", "run/about.tfevents.txt", "events.out.tfevents.notes"].map(|it| folder.path().join(it));
    kept.iter().try_for_each(|path| fs::write(path, "what must stay"))?;
    #[cfg(unix)]
    std::os::unix::fs::symlink(&elsewhere, folder.path().join("link"))?;

    assert_eq!((summary::clear(&folder)?, summary::clear(folder.path().join("missing"))?), (2, 0));
    assert!(kept.iter().all(|path| path.exists()));
    assert_eq!(writers.each_mut().map(|writer| writer.flush().is_ok()), [false, false, true]);
    assert!(message(FileWriter::create(&kept[0])).starts_with("cannot make the folder"));
    Ok(())
}
