//! Results as files and as JSON.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use egrad::{Array, Port, npy, safetensors};

use super::Format;
use super::subscript::{Extent, Heading, index_at};
use crate::atomic_file::replace_with;
use crate::cli::output::remark;
use crate::cli::value::Number;
use crate::cli::{Failure, Result};

/// The most columns that a table is given: as many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

/// The file of `-o`, in a format that can hold the results.
pub struct Destination<'p> {
    path: &'p Path,
    format: Format,
}

impl<'p> Destination<'p> {
    /// Fails before the results have been computed, if they will not fit.
    pub fn new(path: &'p Path, results: &[Port]) -> Result<Self> {
        let format = Format::of_extension(path).unwrap_or_else(|| {
            if let Some(extension) = path.extension() {
                remark(format_args!("warning: egrad has no .{} format, so -o writes .npz", extension.display()));
            }
            Format::Npz
        });
        let file = path.display();
        let unfit = |cause: String| Err(Failure::WrongCall(format!("{cause}; write .npz, .json or .safetensors")));
        let mut names = HashSet::new();
        if let Some(port) = results.iter().find(|port| !names.insert(port.name())) {
            return Err(Failure::Failed(format!("{file} cannot hold two arrays named `{}`", port.name())));
        }
        match format {
            Format::Npy if results.len() != 1 => {
                unfit(format!("{file} holds one array, but there are {} results", results.len()))
            }
            Format::Csv | Format::Tsv => {
                let columns = results.iter().map(width).fold(0, usize::saturating_add);
                match results.iter().find(|port| width(port) == 0) {
                    Some(port) => unfit(format!("a table cannot hold `{port}`, which has no columns")),
                    None if columns > MAX_COLUMNS => {
                        unfit(format!("a table has at most {MAX_COLUMNS} columns, not {columns}"))
                    }
                    None => Ok(Self { path, format }),
                }
            }
            _ => Ok(Self { path, format }),
        }
    }

    /// Replaces the file in one step, so that a failure leaves the old one whole.
    pub fn save(&self, ports: &[Port], arrays: &[Array]) -> Result<()> {
        let named = ports.iter().map(Port::name).zip(arrays);
        let saved = match self.format {
            Format::Safetensors => return Ok(safetensors::save(self.path, named)?),
            Format::Npy => replace_with(self.path, |file| npy::write(file, &arrays[0]).map_err(io::Error::other)),
            Format::Npz => replace_with(self.path, |file| npy::write_npz(file, named).map_err(io::Error::other)),
            Format::Json => replace_with(self.path, |file| write_json(file, ports, arrays)),
            Format::Csv => replace_with(self.path, |file| write_table(file, b',', ports, arrays)),
            Format::Tsv => replace_with(self.path, |file| write_table(file, b'\t', ports, arrays)),
        };
        saved.map_err(|cause| Failure::Failed(cause.to_string()))
    }
}

/// How many columns of a table a result takes.
fn width(port: &Port) -> usize {
    port.shape().iter().skip(1).product()
}

/// The first axis of every result runs down the table.
fn write_table(out: &mut dyn Write, separator: u8, ports: &[Port], arrays: &[Array]) -> io::Result<()> {
    let shapes: Vec<_> = ports.iter().map(Port::shape).collect();
    let rows = shapes.iter().map(|shape| shape.first().copied().unwrap_or(1)).max().unwrap_or(0);
    let has_only_scalars = shapes.iter().all(|shape| shape.rank() == 0);
    let extent = |len: Option<&usize>| match len {
        None if !has_only_scalars => Extent::Scalar,
        Some(&len) if len < rows || len == 0 => Extent::First(len),
        _ => Extent::All,
    };
    let layouts: Vec<_> = ports.iter().zip(&shapes).map(|(port, shape)| (extent(shape.first()), width(port))).collect();
    let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
    for ((port, shape), &(rows, width)) in ports.iter().zip(&shapes).zip(&layouts) {
        for column in 0..width {
            let index = index_at(column, shape.get(1..).unwrap_or_default());
            table.write_field(Heading { name: port.name(), rows, index }.to_string())?;
        }
    }
    table.write_record(None::<&str>)?;
    for row in 0..rows {
        for (array, &(extent, width)) in arrays.iter().zip(&layouts) {
            for position in row * width..(row + 1) * width {
                table.write_field(if extent.contains(row) { cell(array, position) } else { String::new() })?;
            }
        }
        table.write_record(None::<&str>)?;
    }
    table.flush()
}

/// An `f32` has only the digits that tell it from other `f32`s.
fn cell(array: &Array, position: usize) -> String {
    match array.as_slice::<f32>() {
        Ok(values) if values[position].is_finite() => format!("{:?}", values[position]),
        _ => Number::at(array, position).to_string(),
    }
}

/// Writes `{"outputs": [{"name", "dtype", "shape", "value"}]}` on one line.
pub fn write_json(out: &mut dyn Write, ports: &[Port], arrays: &[Array]) -> io::Result<()> {
    out.write_all(br#"{"outputs": ["#)?;
    for (position, (port, array)) in ports.iter().zip(arrays).enumerate() {
        let (comma, name, shape) =
            (if position > 0 { ", " } else { "" }, serde_json::Value::from(port.name()), array.shape());
        write!(out, r#"{comma}{{"name": {name}, "dtype": "{}", "shape": {shape:?}, "value": "#, array.dtype())?;
        if shape.size() == 0 {
            write!(out, "{}", array.values())?;
        } else {
            write_lists(out, array, &shape, 0)?;
        }
        out.write_all(b"}")?;
    }
    out.write_all(b"]}\n")
}

/// Writes the part of `array` that has the trailing axes `lens`, and is at the position `start` among such parts.
fn write_lists(out: &mut dyn Write, array: &Array, lens: &[usize], start: usize) -> io::Result<()> {
    let Some((&len, inner)) = lens.split_first() else {
        // An `f32` is widened, so that a reader gets the very value, not the nearest short decimal.
        return match Number::at(array, start) {
            // JSON has no numbers for NaN and the infinities.
            number if !number.to_f64().is_finite() => write!(out, "\"{number}\""),
            number => write!(out, "{number}"),
        };
    };
    for position in 0..len {
        out.write_all(if position == 0 { b"[" } else { b", " })?;
        write_lists(out, array, inner, start * len + position)?;
    }
    out.write_all(b"]")
}
