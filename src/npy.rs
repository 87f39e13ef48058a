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
//! # egrad::Result::Ok(())
//! ```

use std::fmt::Display;
use std::io::{BufWriter, Read, Seek, Write};

use npyz::{NpyHeader, Order, TypeChar, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::data::{Array, DType, Shape, Type, with_element};
use crate::error::{Error, Result, bail, ensure, error};

fn malformed(format: &str, cause: impl Display) -> Error {
    // The header's parser draws its errors over several lines.
    error!(Parse, "not a valid {format} file: {}", cause.to_string().lines().next().unwrap_or_default())
}

/// Reads one array, in either byte order and in C or Fortran order. Its dtype must be one that egrad has.
pub fn read(mut reader: impl Read) -> Result<Array> {
    let header = NpyHeader::from_reader(&mut reader).map_err(|cause| malformed(".npy", cause))?;
    let shape: Shape = header.shape().iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
    shape.check()?;
    let ty = Type::new(dtype(&header.dtype())?, shape);

    // Grown as the bytes come, so that a false shape cannot cause a huge allocation.
    let mut bytes = Vec::new();
    reader.take(ty.bytes() as u64 + 1).read_to_end(&mut bytes).map_err(|cause| malformed(".npy", cause))?;
    let (needed, found) = (ty.bytes(), bytes.len());
    ensure!(found >= needed, Parse, "the file is cut off: {ty} needs {needed} bytes of data, but there are {found}");
    ensure!(found == needed, Parse, "the file goes on after its array of {ty}");

    let order = header.order();
    let file = npyz::NpyFile::with_header(header, &bytes[..]);
    with_element!(ty.dtype, T => {
        let values: Vec<T> = file.into_vec().map_err(|cause| malformed(".npy", cause))?;
        Array::new(&ty.shape, if order == Order::Fortran { row_major(&values, &ty.shape) } else { values })
    })
}

fn dtype(described: &npyz::DType) -> Result<DType> {
    if let npyz::DType::Plain(plain) = described {
        match (plain.type_char(), plain.size_field()) {
            (TypeChar::Float, 4) => return Ok(DType::F32),
            (TypeChar::Float, 8) => return Ok(DType::F64),
            (TypeChar::Int, 4) => return Ok(DType::I32),
            (TypeChar::Int, 8) => return Ok(DType::I64),
            (TypeChar::Uint, 1) => return Ok(DType::U8),
            (TypeChar::Bool, 1) => return Ok(DType::Bool),
            _ => {}
        }
    }
    let supported = "float32, float64, int32, int64, uint8 or bool";
    bail!(DType, "the array's dtype is {}; convert it with `astype` to {supported}", described.descr())
}

fn row_major<T: Copy>(column_major: &[T], shape: &Shape) -> Vec<T> {
    let position =
        |index: &[usize]| index.iter().zip(shape.iter()).rev().fold(0, |position, (i, len)| position * len + i);
    shape.indices().map(|index| column_major[position(&index)]).collect()
}

/// Writes one array.
pub fn write(writer: impl Write, array: &Array) -> Result<()> {
    let shape: Vec<_> = array.dims().iter().map(|&len| len as u64).collect();
    let mut writer = BufWriter::new(writer);
    with_element!(array.dtype(), T => {
        let mut file = npyz::WriteOptions::<T>::new().default_dtype().shape(&shape).writer(&mut writer).begin_nd()?;
        file.extend(array.as_slice::<T>()?.iter().copied())?;
        file.finish()?;
    });
    Ok(writer.flush()?)
}

/// Reads all arrays of an archive, compressed or not, with their names and in their order.
pub fn read_npz(reader: impl Read + Seek) -> Result<Vec<(String, Array)>> {
    let mut archive = ZipArchive::new(reader).map_err(|cause| malformed(".npz", cause))?;
    let mut arrays = Vec::new();
    for position in 0..archive.len() {
        let entry = archive.by_index(position).map_err(|cause| malformed(".npz", cause))?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        // Archivers add folders and files of their own.
        if let Some(name) = name.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/")) {
            arrays.push((name.to_owned(), read(entry).map_err(|error| error.about(format_args!("array `{name}`")))?));
        }
    }
    Ok(arrays)
}

/// Writes named arrays as an uncompressed archive. The names must differ.
pub fn write_npz<'a>(writer: impl Write + Seek, arrays: impl IntoIterator<Item = (&'a str, &'a Array)>) -> Result<()> {
    let failed = |cause: zip::result::ZipError| error!(Io, "cannot write the .npz file: {cause}");
    let mut archive = ZipWriter::new(writer);
    for (name, array) in arrays {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive.start_file(format!("{name}.npy"), options.large_file(array.ty().bytes() >= 1 << 31)).map_err(failed)?;
        write(&mut archive, array)?;
    }
    Ok(archive.finish().map_err(failed)?.flush()?)
}
