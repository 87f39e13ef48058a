//! Writing to standard output and to files.

use std::fmt::Display;
use std::io::{self, Cursor, ErrorKind, Write};
use std::path::Path;

use egrad::{Array, Port, npy};

use super::{Failure, Result};

pub fn print(line: impl Display) -> Result<()> {
    write(format!("{line}\n").as_bytes())
}

/// Writes to standard output. A reader that has stopped listening, such as `head`, is no error.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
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

pub fn save_npz(path: &Path, ports: &[Port], arrays: &[Array]) -> Result<()> {
    let mut archive = Cursor::new(Vec::new());
    npy::write_npz(&mut archive, ports.iter().map(Port::name).zip(arrays))?;
    save(path, archive.get_ref())
}

/// The results as JSON, which has no numbers for NaN and the infinities.
pub fn json(ports: &[Port], arrays: &[Array]) -> String {
    let output = |(port, array): (&Port, &Array)| {
        // Widened first, so that a reader gets the very value, not the nearest short decimal.
        let values = if array.dtype().is_float() {
            array.cast(egrad::DType::F64).values().to_string()
        } else {
            array.values().to_string()
        };
        let item = |item: &str| match item {
            "nan" | "inf" | "-inf" => format!("\"{item}\""),
            _ if array.dtype().is_float() && !item.is_empty() && !item.contains(['.', 'e']) => format!("{item}.0"),
            _ => item.to_owned(),
        };
        let is_separator = |c: char| "[], ".contains(c);
        let values: String = (values.split_inclusive(is_separator))
            .map(|piece| piece.split_at(piece.trim_end_matches(is_separator).len()))
            .map(|(number, separator)| item(number) + separator)
            .collect();
        let name = serde_json::Value::from(port.name());
        format!(r#"{{"name": {name}, "dtype": "{}", "shape": {:?}, "value": {values}}}"#, array.dtype(), array.shape())
    };
    format!(r#"{{"outputs": [{}]}}"#, ports.iter().zip(arrays).map(output).collect::<Vec<_>>().join(", "))
}
