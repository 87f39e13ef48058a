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

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::data::{Array, DType, Shape, Type, with_element};
use crate::error::{Error, Result, bail, ensure, error, list};

const MAGIC: &[u8] = b"\x93NUMPY";

/// Each dtype's code in a header, after the byte order.
const CODES: [(DType, &str); 6] = [
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::Bool, "b1"),
];

fn malformed(format: &str, cause: impl Display) -> Error {
    error!(Parse, "not a valid {format} file: {cause}")
}

/// What a file says of its array. It is read here because the `npyz` crate panics on a shape whose size overflows.
struct Header {
    ty: Type,
    is_big_endian: bool,
    is_fortran: bool,
}

impl Header {
    fn read(reader: &mut impl Read) -> Result<Self> {
        let start = read_up_to(reader, MAGIC.len() + 2)?;
        let len_size = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([major, minor]) => {
                return Err(malformed(".npy", format_args!("version {major}.{minor} is not known")));
            }
            _ => return Err(malformed(".npy", "it does not start as one")),
        };
        let len = read_up_to(reader, len_size)?.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
        let text = read_up_to(reader, len)?;
        if text.len() < len {
            return Err(malformed(".npy", "it is cut off in its header"));
        }
        Self::parse(&String::from_utf8_lossy(&text).replace('"', "'").replace(char::is_whitespace, ""))
    }

    /// From `{'descr':'<f8','fortran_order':False,'shape':(2,3),}`.
    fn parse(text: &str) -> Result<Self> {
        let bad = |key: &str| malformed(".npy", format_args!("its header has no valid `{key}`"));
        let after = |key: &str| text.split_once(&format!("'{key}':")).map(|(_, rest)| rest).ok_or_else(|| bad(key));
        let between = |rest: &'_ str, open, close| Some(rest.strip_prefix(open)?.split_once(close)?.0.to_owned());

        let described = between(after("descr")?, '\'', '\'').unwrap_or_else(|| "a structure".to_owned());
        let Some(&(dtype, _)) =
            CODES.iter().find(|(_, code)| described.trim_start_matches(['<', '>', '|', '=']) == *code)
        else {
            let supported = list(CODES.map(|(dtype, _)| dtype.numpy_name()));
            bail!(DType, "the array's dtype is {described}; convert it with `astype` to one of {supported}");
        };
        let is_fortran = match after("fortran_order")? {
            rest if rest.starts_with("True") => true,
            rest if rest.starts_with("False") => false,
            _ => return Err(bad("fortran_order")),
        };
        let lens = between(after("shape")?, '(', ')').ok_or_else(|| bad("shape"))?;
        // Python 2 wrote an `L` after long integers.
        let len = |len: &str| len.trim_end_matches('L').parse().map_err(|_| bad("shape"));
        let shape: Shape = lens.split_terminator(',').map(len).collect::<Result<_>>()?;
        shape.check()?;
        Ok(Self { ty: Type::new(dtype, shape), is_big_endian: described.starts_with('>'), is_fortran })
    }
}

/// The memory grows as the bytes come, so that a false length cannot cause a huge allocation.
fn read_up_to(reader: &mut impl Read, len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads one array, in either byte order and in C or Fortran order. Its dtype must be one that egrad has.
pub fn read(mut reader: impl Read) -> Result<Array> {
    let Header { ty, is_big_endian, is_fortran } = Header::read(&mut reader)?;
    let bytes = read_up_to(&mut reader, ty.bytes() + 1)?;
    let (needed, found) = (ty.bytes(), bytes.len());
    ensure!(found >= needed, Parse, "the file is cut off: {ty} needs {needed} bytes of data, but there are {found}");
    ensure!(found == needed, Parse, "the file goes on after its array of {ty}");
    let array = Array::from_bytes(&ty, &bytes, is_big_endian).map_err(|cause| malformed(".npy", cause))?;
    if !is_fortran {
        return Ok(array);
    }
    with_element!(ty.dtype, T => Array::new(&ty.shape, row_major(array.as_slice::<T>()?, &ty.shape)))
}

fn row_major<T: Copy>(column_major: &[T], shape: &Shape) -> Vec<T> {
    let position =
        |index: &[usize]| index.iter().zip(shape.iter()).rev().fold(0, |position, (i, len)| position * len + i);
    shape.indices().map(|index| column_major[position(&index)]).collect()
}

/// Writes one array.
pub fn write(mut writer: impl Write, array: &Array) -> Result<()> {
    const ALIGNMENT: usize = 64;
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let code: String = CODES.iter().filter(|(dtype, _)| *dtype == array.dtype()).map(|(_, code)| *code).collect();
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
    writer: impl Write + Seek,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, &'a Array)>,
) -> Result<()> {
    let failed = |cause: zip::result::ZipError| error!(Io, "cannot write the .npz file: {cause}");
    let mut archive = ZipWriter::new(writer);
    let mut names = std::collections::HashSet::new();
    for (name, array) in arrays {
        let name = name.as_ref();
        ensure!(names.insert(name.to_owned()), Argument, "a .npz file cannot hold two arrays named `{name}`");
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive.start_file(format!("{name}.npy"), options.large_file(array.ty().bytes() >= 1 << 31)).map_err(failed)?;
        write(&mut archive, array)?;
    }
    Ok(archive.finish().map_err(failed)?.flush()?)
}
