//! Event files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use prost::Message;

use super::{Dashboard, Logged};
use super::{Summary, encode};
use crate::compile::Function;
use crate::data::Array;
use crate::error::{Error, Result, ensure, error};
use crate::graph::Graph;
use crate::options::Options;
use crate::tensorflow::export::{self, Audience};
use crate::tensorflow::proto::GraphDef;
use crate::tensorflow::proto::event::{self, Event};
use crate::tensorflow::tfrecord::{framing, unwritable};
use crate::trace::Integer;

const PREFIX: &str = "events.out.tfevents.";

/// Appends to a new event file in a log folder, which is one run to TensorBoard.
///
/// Nothing is buffered. Once a call has returned, TensorBoard can see its event, and the event outlasts the process
/// however that ends. A call that fails leaves the file as it was.
///
/// ```
/// # let logdir = tempfile::tempdir()?;
/// let mut writer = egrad::summary::FileWriter::create(&logdir)?;
/// for step in 1..10 {
///     writer.add_scalar("loss", 1.0 / f64::from(step), step)?;
/// }
/// # Ok::<(), egrad::Error>(())
/// ```
#[derive(Debug)]
pub struct FileWriter {
    file: File,
    path: PathBuf,
    /// The length of the events that were written whole.
    len: u64,
    /// Whether a part of an event may follow them.
    is_torn: bool,
}

impl FileWriter {
    /// Makes the folder if it is missing, and a file in it that no other writer has. To start over, see [`clear`].
    pub fn create(logdir: impl AsRef<Path>) -> Result<Self> {
        let logdir = logdir.as_ref();
        fs::create_dir_all(logdir)
            .map_err(|cause| error!(Io, "cannot make the folder {}: {cause}", logdir.display()))?;
        // TensorBoard reads a run's files in the order of their names.
        let mut time = now();
        let (file, path) = loop {
            let path = logdir.join(format!("{PREFIX}{}.{:09}.egrad", time.as_secs(), time.subsec_nanos()));
            match File::options().append(true).create_new(true).open(&path) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => time += Duration::from_nanos(1),
                opened => break (opened.map_err(|cause| unwritable(&path, cause))?, std::path::absolute(path)?),
            }
        };
        let mut writer = Self { file, path, len: 0, is_torn: false };
        writer.append(Event { file_version: Some("brain.Event:2".to_owned()), ..Event::default() })?;
        Ok(writer)
    }

    /// The event file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Logs what a session's run gave. If a histogram or a sound has a NaN or an infinity, that is an error, and the
    /// other values are still logged.
    pub fn add_summary(&mut self, summary: &Summary, step: impl Integer) -> Result<()> {
        self.add(summary.0.iter().map(|(logged, values)| (logged, values)), step.get())
    }

    /// Logs one number. TensorBoard keeps it as an `f32`.
    pub fn add_scalar(&mut self, tag: &str, value: impl Into<Array>, step: impl Integer) -> Result<()> {
        self.add_one(tag, Dashboard::Scalar, &value.into(), step.get())
    }

    /// Logs how the elements of an array are distributed, in 30 buckets of one width.
    pub fn add_histogram(&mut self, tag: &str, values: &Array, step: impl Integer) -> Result<()> {
        self.add_one(tag, Dashboard::Histogram, values, step.get())
    }

    /// Logs a picture of `(height, width)`, or of `(height, width, channels)` with 1, 3 or 4 channels. With one more axis
    /// in front it is a batch, whose tags end in `/0`, `/1` and so on.
    ///
    /// `u8` is shown as it is, and floats from 0 to 1 as black to white. A picture with a greater value is scaled so that
    /// the greatest is white; one with a negative value, so that zero is grey. A NaN or an infinity is red.
    pub fn add_image(&mut self, tag: &str, pixels: &Array, step: impl Integer) -> Result<()> {
        self.add_one(tag, Dashboard::Image, pixels, step.get())
    }

    /// Logs a sound of `(frames,)` or `(frames, channels)`, clipped to -1 and 1. `(count, frames, channels)` is a batch.
    pub fn add_audio(&mut self, tag: &str, samples: &Array, sample_rate: u32, step: impl Integer) -> Result<()> {
        self.add_one(tag, Dashboard::Audio { sample_rate }, samples, step.get())
    }

    /// Logs a text. TensorBoard shows it as Markdown, so put a formula in backticks.
    pub fn add_text(&mut self, tag: &str, text: &str, step: impl Integer) -> Result<()> {
        self.add_one(tag, Dashboard::Text, &text.as_bytes().into(), step.get())
    }

    /// Logs a graph. A run shows only its last one.
    pub fn add_graph(&mut self, graph: &Graph) -> Result<()> {
        self.add_graph_def(graph.view(|operations| export::graph(operations, Audience::TensorBoard))?)
    }

    /// Logs a function, at any stage, as the run's graph. See also [`Function::log_graphs`].
    pub fn add_function(&mut self, function: &Function) -> Result<()> {
        self.add_graph_def(export::function(&function.graph, Audience::TensorBoard)?)
    }

    /// Waits until the events are on the disk, where they outlast the machine too. Dropping the writer does the same, but
    /// cannot report a failure. Fails also if the file has been removed.
    pub fn flush(&mut self) -> Result<()> {
        let flushed = self.file.sync_data().and_then(|()| fs::metadata(&self.path));
        flushed.map(drop).map_err(|cause| unwritable(&self.path, cause))
    }

    fn add_graph_def(&mut self, graph_def: GraphDef) -> Result<()> {
        self.append(Event { graph_def: Some(graph_def.encode_to_vec()), ..Event::default() })
    }

    fn add_one(&mut self, tag: &str, dashboard: Dashboard, values: &Array, step: i64) -> Result<()> {
        ensure!(!tag.is_empty(), Argument, "a summary needs a tag");
        self.add([(&Logged { tag: tag.to_owned(), dashboard }, values)], step)
    }

    fn add<'a>(&mut self, parts: impl IntoIterator<Item = (&'a Logged, &'a Array)>, step: i64) -> Result<()> {
        let (mut value, mut failure) = (Vec::new(), None);
        for (logged, values) in parts {
            match encode::values(logged, values) {
                Ok(encoded) => value.extend(encoded),
                Err(error) => _ = failure.get_or_insert(error.about(format_args!("summary `{}`", logged.tag))),
            }
        }
        if !value.is_empty() {
            self.append(Event { step, summary: Some(event::Summary { value }), ..Event::default() })?;
        }
        failure.map_or(Ok(()), Err)
    }

    fn append(&mut self, event: Event) -> Result<()> {
        let event = Event { wall_time: now().as_secs_f64(), ..event };
        ensure!(event.encoded_len() <= i32::MAX as usize, Limit, "TensorBoard reads no event of more than 2 GiB");
        let mut record = Vec::new();
        framing::write(&mut record, &event.encode_to_vec())?;
        let written = self.mend().and_then(|()| self.file.write_all(&record));
        if let Err(cause) = written {
            self.is_torn = true;
            // If this fails too, the next call tries again.
            _ = self.mend();
            return Err(unwritable(&self.path, cause));
        }
        self.len += record.len() as u64;
        Ok(())
    }

    /// Cuts off a part of an event, which would hide all later ones.
    fn mend(&mut self) -> io::Result<()> {
        if self.is_torn {
            self.file.set_len(self.len)?;
            self.is_torn = false;
        }
        Ok(())
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        _ = self.flush();
    }
}

/// # TensorBoard
impl Function {
    /// Logs the function as it is, and as it is optimised with `options`, as the runs `traced` and `optimized` of a log
    /// folder. Needs the `tensorboard` feature.
    pub fn log_graphs(&self, logdir: impl AsRef<Path>, options: &Options) -> Result<()> {
        for (run, function) in [("traced", self), ("optimized", &self.optimize_with(options)?)] {
            let mut writer = FileWriter::create(logdir.as_ref().join(run))?;
            writer.add_function(function)?;
            writer.flush()?;
        }
        Ok(())
    }
}

/// Starts over in a log folder: removes the event files of all its runs, and returns their number. Other files and all
/// folders stay, and links are not followed. A folder that does not exist has none.
pub fn clear(logdir: impl AsRef<Path>) -> Result<usize> {
    let (mut folders, mut removed) = (Vec::from_iter(Some(logdir.as_ref().to_owned()).filter(|it| it.exists())), 0);
    let failure = |path: &Path, cause: io::Error| -> Error { error!(Io, "cannot clear {}: {cause}", path.display()) };
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)
            .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            .map_err(|it| failure(&folder, it))?
        {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path);
            } else if is_event_file(&entry).map_err(|cause| failure(&path, cause))? {
                fs::remove_file(&path).map_err(|cause| failure(&path, cause))?;
                removed += 1;
            }
        }
    }
    Ok(removed)
}

/// Whether it has the name of one, and starts with a record or is empty.
fn is_event_file(entry: &fs::DirEntry) -> io::Result<bool> {
    if !entry.file_type()?.is_file() || !entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
        return Ok(false);
    }
    let mut start = Vec::new();
    File::open(entry.path())?.take(framing::HEADER_BYTES as u64).read_to_end(&mut start)?;
    Ok(start.is_empty() || framing::length(&start).is_some())
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
