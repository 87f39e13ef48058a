//! NumPy's `.npy` and `.npz` files. Needs the `npy` feature.
//!
//! ```
//! use std::io::Cursor;
//! use egrad::{Array, npy};
//!
//! let weights = Array::from([[1.0f32, 2.0], [3.0, 4.0]]);
//! let mut file = Cursor::new(Vec::new());
//! npy::write_npz(&mut file, [("w", &weights)])?;
//! assert_eq!(npy::read_npz(file)?, [("w".to_owned(), weights)]);
//! # Ok::<(), egrad::Error>(())
//! ```

use std::fmt::Display;
use std::io::{Read, Seek, Write};
use std::mem::ManuallyDrop;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::data::{Array, DType, Encoded, Encoding, Shape};
use crate::error::{Error, Result, bail, ensure, error};

const MAGIC: &[u8] = b"\x93NUMPY";

/// A header gives a dtype as a byte order and one of these codes.
const CODES: [(Encoding, &str); 12] = [
    (Encoding::Native(DType::F32), "f4"),
    (Encoding::Native(DType::F64), "f8"),
    (Encoding::Native(DType::I32), "i4"),
    (Encoding::Native(DType::I64), "i8"),
    (Encoding::Native(DType::U8), "u1"),
    (Encoding::Native(DType::Bool), "b1"),
    (Encoding::F16, "f2"),
    (Encoding::I8, "i1"),
    (Encoding::I16, "i2"),
    (Encoding::U16, "u2"),
    (Encoding::U32, "u4"),
    (Encoding::U64, "u8"),
];

/// What NumPy writes for the `bfloat16` of JAX and TensorFlow. Two raw bytes have no byte order, and are `|V2`.
const BFLOAT16: &str = "<V2";

/// Only a structured dtype, which egrad cannot read anyway, has a header of more than a few hundred bytes.
const MAX_HEADER: usize = 1 << 20;

fn malformed(format: &str, cause: impl Display) -> Error {
    error!(Parse, "not a valid {format} file: {cause}")
}

/// The header is read here because the `npyz` crate panics on a shape whose size overflows.
fn read_header(reader: &mut impl Read) -> Result<Encoded> {
    let start = read_up_to(reader, MAGIC.len() + 2)?;
    let len_size = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([major, minor]) => return Err(malformed(".npy", format_args!("version {major}.{minor} is not known"))),
        _ => return Err(malformed(".npy", "it does not start as one")),
    };
    let len = read_up_to(reader, len_size)?.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    if len > MAX_HEADER {
        return Err(malformed(".npy", format_args!("its header claims {len} bytes")));
    }
    let text = read_up_to(reader, len)?;
    if text.len() < len {
        return Err(malformed(".npy", "it is cut off in its header"));
    }
    parse_header(&String::from_utf8_lossy(&text).replace('"', "'").replace(char::is_whitespace, ""))
}

/// From `{'descr':'<f8','fortran_order':False,'shape':(2,3),}`.
fn parse_header(text: &str) -> Result<Encoded> {
    let bad = |key: &str| malformed(".npy", format_args!("its header has no valid `{key}`"));
    let after = |key: &str| text.split_once(&format!("'{key}':")).map(|(_, rest)| rest).ok_or_else(|| bad(key));
    let between = |rest: &'_ str, open, close| Some(rest.strip_prefix(open)?.split_once(close)?.0.to_owned());

    let described = between(after("descr")?, '\'', '\'').unwrap_or_else(|| "a structure".to_owned());
    let encoding = match CODES.iter().find(|(_, code)| described.trim_start_matches(['<', '>', '|', '=']) == *code) {
        Some(&(encoding, _)) => encoding,
        None if described == BFLOAT16 => Encoding::Bf16,
        None => bail!(
            DType,
            "the array's dtype is {described}; convert it with `astype` to bool, an integer, or a float of at most 64 bits"
        ),
    };
    let is_column_major = match after("fortran_order")? {
        rest if rest.starts_with("True") => true,
        rest if rest.starts_with("False") => false,
        _ => return Err(bad("fortran_order")),
    };
    let lens = between(after("shape")?, '(', ')').ok_or_else(|| bad("shape"))?;
    // Python 2 wrote an `L` after long integers.
    let len = |len: &str| len.trim_end_matches('L').parse().map_err(|_| bad("shape"));
    let shape: Shape = lens.split_terminator(',').map(len).collect::<Result<_>>()?;
    Ok(Encoded { encoding, shape, is_big_endian: described.starts_with('>'), is_column_major })
}

fn read_up_to(reader: &mut impl Read, len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads one array, in either byte order and in C or Fortran order.
///
/// `float16` and `bfloat16` are widened to `f32`; `int8`, `int16` and `uint16` to `i32`; and `uint32` and `uint64` to
/// `i64`, which must hold every value.
pub fn read(mut reader: impl Read) -> Result<Array> {
    let array = read_header(&mut reader)?.read(&mut reader)?;
    ensure!(read_up_to(&mut reader, 1)?.is_empty(), Parse, "the file goes on after its array of {}", array.ty());
    Ok(array)
}

/// Writes one array.
pub fn write(mut writer: impl Write, array: &Array) -> Result<()> {
    const ALIGNMENT: usize = 64;
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let encoding = Encoding::Native(array.dtype());
    let (_, code) = CODES.iter().find(|(listed, _)| *listed == encoding).expect("every dtype is listed");
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': {}, }}", array.dims());
    let prefix = MAGIC.len() + 4;
    let len = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT) - prefix;
    writer.write_all(
        &[MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:0$}\n", len - 1).as_bytes()].concat(),
    )?;
    writer.write_all(array.bytes())?;
    Ok(writer.flush()?)
}

/// Reads all arrays of an archive, compressed or not, with their names and in their order.
pub fn read_npz(reader: impl Read + Seek) -> Result<Vec<(String, Array)>> {
    read_npz_each(reader)?.into_iter().map(|(name, array)| Ok((name, array?))).collect()
}

/// As [`read_npz`], with an error for each array that cannot be read, so that the others can still be used.
pub fn read_npz_each(reader: impl Read + Seek) -> Result<Vec<(String, Result<Array>)>> {
    let mut archive = ZipArchive::new(reader).map_err(|cause| malformed(".npz", cause))?;
    let mut arrays = Vec::new();
    for position in 0..archive.len() {
        let entry = archive.by_index(position).map_err(|cause| malformed(".npz", cause))?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        // Archivers add folders and files of their own.
        if let Some(name) = name.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/")) {
            arrays.push((name.to_owned(), read(entry).map_err(|error| error.about(format_args!("array `{name}`")))));
        }
    }
    Ok(arrays)
}

/// Writes named arrays as an uncompressed archive. The names must differ.
pub fn write_npz<'a>(
    mut writer: impl Write + Seek,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, &'a Array)>,
) -> Result<()> {
    let failed = |cause: zip::result::ZipError| error!(Io, "cannot write the .npz file: {cause}");
    // Dropping it after a failure would finish a partial archive, or complain on standard error if that fails too.
    let mut archive = ManuallyDrop::new(ZipWriter::new(&mut writer));
    let mut names = std::collections::HashSet::new();
    for (name, array) in arrays {
        let name = name.as_ref();
        ensure!(names.insert(name.to_owned()), Argument, "a .npz file cannot hold two arrays named `{name}`");
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive.start_file(format!("{name}.npy"), options.large_file(array.ty().bytes() >= 1 << 31)).map_err(failed)?;
        write(&mut *archive, array)?;
    }
    Ok(ManuallyDrop::into_inner(archive).finish().map_err(failed)?.flush()?)
}
