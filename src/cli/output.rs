//! Writing to standard output and to files.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use super::{Failure, Result};

pub fn print(line: impl Display) -> Result<()> {
    stream(|out| writeln!(out, "{line}"))
}

pub fn write(bytes: &[u8]) -> Result<()> {
    stream(|out| out.write_all(bytes))
}

/// Lets `write` write to standard output. A reader that has stopped listening, such as `head`, is no error.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Failure::Failed(format!("cannot print: {cause}"))),
        _ => Ok(()),
    }
}

/// Prints a line to standard error, where it stays out of a saved or piped result.
pub fn remark(text: impl Display) {
    // With standard error closed, there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Replaces a file in one step, so that a failure leaves the old one whole.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    crate::atomic_file::replace(path, bytes).map_err(|cause| Failure::Failed(cause.to_string()))
}
