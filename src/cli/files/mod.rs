//! Data files: what `--at` reads and `-o` writes. `docs/data.md` describes the formats.
//!
//! All of them are streamed, so the only large allocations are the arrays, and those may fail.

mod cell;
mod column;
mod header;
mod json;
mod json_events;
mod rows;
mod subscript;
mod table;
mod write;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use egrad::{Array, Shape, npy, safetensors};
use encoding_rs_io::DecodeReaderBytesBuilder;

pub use self::subscript::index_at;
pub use self::write::{Destination, write_json};
use super::given::{Given, Origin};
use super::value::Value;
use super::words::{Words, folded};
use super::{Failure, Result, unreadable};

/// Formats that people have data in, and that would make a baffling table.
const FOREIGN_EXTENSIONS: [&str; 11] =
    ["xlsx", "xlsm", "xls", "ods", "parquet", "feather", "pkl", "pt", "h5", "mat", "gz"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
    Json,
    Csv,
    Tsv,
}

impl Format {
    pub fn of_extension(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "safetensors" => Self::Safetensors,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            _ => return None,
        })
    }

    /// The format of a file that starts with these bytes. They count for more than its extension.
    fn of_file(path: &Path, start: &[u8]) -> std::result::Result<Self, String> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_foreign = FOREIGN_EXTENSIONS.contains(&extension.as_str());
        let array_start = start.windows(6).position(|bytes| bytes == b"\x93NUMPY");
        Ok(match start {
            _ if array_start == Some(0) => Self::Npy,
            // A workbook is a zip archive too.
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] if array_start.is_some() || !is_foreign => Self::Npz,
            _ if is_foreign => {
                return Err(format!(
                    "egrad does not read .{extension} files; save it as CSV, JSON, .npz or safetensors"
                ));
            }
            // The length of the header, and its start.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            _ => Self::of_extension(path).unwrap_or(match start.iter().find(|byte| byte.is_ascii_graphic()) {
                Some(b'{' | b'[') => Self::Json,
                _ => Self::Csv,
            }),
        })
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Json | Self::Csv | Self::Tsv)
    }
}

/// An array of a file, or why it cannot be read.
struct Entry {
    /// Empty for the only array of a file that names none.
    name: String,
    shape: Shape,
    value: std::result::Result<Value, String>,
}

impl Entry {
    fn new(name: String, value: std::result::Result<Value, String>) -> Self {
        Self { name, shape: value.as_ref().map(|value| value.array().shape()).unwrap_or_default(), value }
    }
}

/// The arrays of a file, for `--at FILE`.
pub fn read_named(path: &str, words: &Words<'_>) -> Result<Vec<Given>> {
    let (format, entries) = read(path, words, None)?;
    if entries.iter().any(|entry| entry.name.is_empty()) {
        let lacks = if matches!(format, Format::Csv | Format::Tsv) { "has no header, so it " } else { "" };
        return Err(Failure::WrongCall(format!("{path} {lacks}holds one array, which needs a name: --at NAME={path}")));
    }
    let given = |Entry { name, shape, value }| {
        let value = value.map_err(|cause| unreadable(path, cause));
        Given { name, shape, value, origin: Origin::File { path: path.to_owned(), format } }
    };
    Ok(entries.into_iter().map(given).collect())
}

/// The array for `--at NAME=FILE`: the file's only one, or the one of that name.
pub fn read_one(path: &str, name: &str) -> Result<Value> {
    let (_, mut entries) = read(path, &Words::new(format!("\"{name}\"").as_bytes()), Some(name))?;
    if entries.len() > 1 {
        let has_exact = entries.iter().any(|entry| entry.name == name);
        entries.retain(|entry| if has_exact { entry.name == name } else { folded(&entry.name) == folded(name) });
    }
    match <[Entry; 1]>::try_from(entries) {
        Ok([entry]) => entry.value.map_err(|cause| unreadable(path, cause)),
        Err(_) => {
            Err(Failure::WrongCall(format!("{path} names its own arrays, and no single one is `{name}`: --at {path}")))
        }
    }
}

/// If the file is `wanted` for one input, a table without a column of that name is read as a matrix.
fn read(path: &str, words: &Words<'_>, wanted: Option<&str>) -> Result<(Format, Vec<Entry>)> {
    let stored = |arrays: Vec<(String, egrad::Result<Array>)>| {
        let entry = |(name, array): (_, egrad::Result<_>)| {
            Entry::new(name, array.map(Value::Stored).map_err(|error| error.to_string()))
        };
        arrays.into_iter().map(entry).collect()
    };
    let read = || -> std::result::Result<_, Box<dyn std::error::Error>> {
        let mut file = BufReader::new(File::open(path)?);
        let format = Format::of_file(Path::new(path), file.fill_buf()?)?;
        let entries = match format {
            Format::Npy => stored(vec![(String::new(), Ok(npy::read(file)?))]),
            Format::Npz => stored(npy::read_npz_each(file)?),
            Format::Safetensors => stored(safetensors::read_each(file)?),
            Format::Json => json::read(decoded(file), words)?,
            Format::Csv | Format::Tsv => table::read(decoded(file), words, wanted)?,
        };
        Ok((format, entries))
    };
    read().map_err(|cause| unreadable(path, cause))
}

/// A text file as UTF-8, without its byte-order mark. Bytes of another encoding become U+FFFD, which harms no number.
fn decoded(file: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(file))
}

/// A text from a file, short enough for a message.
fn quoted(text: &str) -> String {
    const MAX_CHARS: usize = 40;
    let shown: String = text.chars().take(MAX_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().nth(MAX_CHARS).is_some() { "…" } else { "" })
}
