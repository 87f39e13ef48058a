//! Writing records.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::write::{GzEncoder, ZlibEncoder};

use super::{Compression, Example, framing};
use crate::error::{Error, Result, error};

/// Writes a TFRecord file. Dropping it ends the file too, but only [`finish`](Self::finish) can report a failure.
pub struct RecordWriter {
    sink: BufWriter<Box<dyn Sink>>,
    path: PathBuf,
    /// After a record that was written in part, no later one could be read.
    failure: Option<Error>,
}

trait Sink: Write + Send + Sync {
    /// Writes what a compressed stream ends with.
    fn end(&mut self) -> io::Result<()>;
}

impl Sink for File {
    fn end(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for GzEncoder<File> {
    fn end(&mut self) -> io::Result<()> {
        self.try_finish()
    }
}

impl Sink for ZlibEncoder<File> {
    fn end(&mut self) -> io::Result<()> {
        self.try_finish()
    }
}

impl RecordWriter {
    /// Starts a file, in place of any that has this name.
    pub fn create(path: impl AsRef<Path>, compression: Compression) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let file = File::create(&path).map_err(|cause| unwritable(&path, cause))?;
        let sink: Box<dyn Sink> = match compression {
            Compression::None => Box::new(file),
            Compression::Gzip => Box::new(GzEncoder::new(file, flate2::Compression::default())),
            Compression::Zlib => Box::new(ZlibEncoder::new(file, flate2::Compression::default())),
        };
        Ok(Self { sink: BufWriter::new(sink), path, failure: None })
    }

    /// Appends a record of any bytes. Once a write has failed, all later ones do.
    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        self.attempt(|sink| framing::write(sink, record))
    }

    /// Appends an example.
    pub fn write_example(&mut self, example: &Example) -> Result<()> {
        self.write(&example.to_bytes())
    }

    /// Writes what is still buffered, and ends the file.
    pub fn finish(mut self) -> Result<()> {
        self.attempt(|sink| sink.flush().and_then(|()| sink.get_mut().end()))
    }

    fn attempt(&mut self, write: impl FnOnce(&mut BufWriter<Box<dyn Sink>>) -> io::Result<()>) -> Result<()> {
        if self.failure.is_none() {
            self.failure = write(&mut self.sink).err().map(|cause| unwritable(&self.path, cause));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

pub(crate) fn unwritable(path: &Path, cause: impl fmt::Display) -> Error {
    error!(Io, "cannot write {}: {cause}", path.display())
}

impl fmt::Debug for RecordWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordWriter").field("path", &self.path).finish_non_exhaustive()
    }
}
