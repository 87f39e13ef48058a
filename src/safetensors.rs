//! Named arrays in [safetensors](https://github.com/huggingface/safetensors) files. Needs the `safetensors` feature.
//!
//! ```
//! use egrad::{Array, safetensors};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("weights.safetensors");
//! let weights = Array::from([[1.0f32, 2.0], [3.0, 4.0]]);
//! safetensors::save(&path, [("w", &weights)])?;
//! assert_eq!(safetensors::load(&path)?["w"], weights);
//! # Ok::<(), egrad::Error>(())
//! ```

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use ::safetensors::Dtype;
use ::safetensors::tensor::{Metadata, TensorInfo};

use crate::atomic_file;
use crate::data::{Array, DType, Encoded, Encoding};
use crate::error::{Error, Result, bail, ensure, error, list};

const DTYPES: [(Encoding, Dtype); 13] = [
    (Encoding::Native(DType::F32), Dtype::F32),
    (Encoding::Native(DType::F64), Dtype::F64),
    (Encoding::Native(DType::I32), Dtype::I32),
    (Encoding::Native(DType::I64), Dtype::I64),
    (Encoding::Native(DType::U8), Dtype::U8),
    (Encoding::Native(DType::Bool), Dtype::BOOL),
    (Encoding::F16, Dtype::F16),
    (Encoding::Bf16, Dtype::BF16),
    (Encoding::I8, Dtype::I8),
    (Encoding::I16, Dtype::I16),
    (Encoding::U16, Dtype::U16),
    (Encoding::U32, Dtype::U32),
    (Encoding::U64, Dtype::U64),
];

/// The format keeps this key for itself.
const METADATA: &str = "__metadata__";
/// The format's limit on its JSON header, in bytes.
const MAX_HEADER: u64 = 100_000_000;

/// Writes arrays whose names differ. The file is replaced in one step, so a failure leaves the old one whole.
pub fn save<'a>(path: impl AsRef<Path>, arrays: impl IntoIterator<Item = (impl AsRef<str>, &'a Array)>) -> Result<()> {
    let mut named = BTreeMap::new();
    for (name, array) in arrays {
        let name = name.as_ref();
        ensure!(name != METADATA, Argument, "a safetensors file cannot hold an array named `{METADATA}`");
        let is_new = named.insert(name.to_owned(), array).is_none();
        ensure!(is_new, Argument, "a safetensors file cannot hold two arrays named `{name}`");
    }
    // With the widest elements first, every array is aligned.
    let mut named = Vec::from_iter(named);
    named.sort_by_key(|(_, array)| Reverse(stored_dtype(array)));
    let header = header(&named)?;
    Ok(atomic_file::replace_with(path.as_ref(), |file| {
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        named.iter().try_for_each(|(_, array)| file.write_all(&array.little_endian_bytes()))
    })?)
}

fn stored_dtype(array: &Array) -> Dtype {
    DTYPES.iter().find(|(encoding, _)| *encoding == Encoding::Native(array.dtype())).expect("every dtype is listed").1
}

/// The header for arrays in this order, padded so that the data after it is aligned.
fn header(named: &[(String, &Array)]) -> Result<Vec<u8>> {
    let failed = |cause: &dyn Display| error!(Limit, "cannot save the arrays: {cause}");
    let mut end = 0;
    let info = |(name, array): &(String, &Array)| {
        let start = end;
        end += array.bytes().len();
        (
            name.clone(),
            TensorInfo { dtype: stored_dtype(array), shape: array.dims().to_vec(), data_offsets: (start, end) },
        )
    };
    let metadata = Metadata::new(None, named.iter().map(info).collect()).map_err(|cause| failed(&cause))?;
    let mut header = serde_json::to_vec(&metadata).map_err(|cause| failed(&cause))?;
    header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');
    if header.len() as u64 > MAX_HEADER { Err(failed(&"the header is too large")) } else { Ok(header) }
}

/// Reads all arrays of a file.
///
/// `F16` and `BF16` are widened to `f32`; `I8`, `I16` and `U16` to `i32`; and `U32` and `U64` to `i64`, which must hold
/// every value.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    let about_file = |error| unreadable(path.as_ref(), error);
    load_each(path.as_ref())?.into_iter().map(|(name, array)| Ok((name, array.map_err(about_file)?))).collect()
}

pub(crate) fn load_each(path: &Path) -> Result<Vec<(String, Result<Array>)>> {
    let read = || read_each(BufReader::new(File::open(path)?));
    read().map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: Error) -> Error {
    error.about(format_args!("cannot read {}", path.display()))
}

/// Reads the arrays in the file's order, as [`load`] does, but with an error for each that cannot be read, so that the
/// others can still be used.
pub fn read_each(mut reader: impl Read) -> Result<Vec<(String, Result<Array>)>> {
    let metadata = read_header(&mut reader)?;
    let mut arrays = Vec::new();
    for name in metadata.offset_keys() {
        // The header has been checked: the arrays follow each other without a gap.
        let info = metadata.info(&name).expect("a name from the header");
        let mut data = (&mut reader).take((info.data_offsets.1 - info.data_offsets.0) as u64);
        let array = read_array(info, &mut data).map_err(|error| error.about(format_args!("array `{name}`")));
        io::copy(&mut data, &mut io::sink())?;
        if data.limit() > 0 {
            return Err(malformed(format_args!("it ends within `{name}`")));
        }
        arrays.push((name, array));
    }
    if reader.read(&mut [0])? > 0 { Err(malformed("it goes on after its last array")) } else { Ok(arrays) }
}

fn malformed(cause: impl Display) -> Error {
    error!(Parse, "it is cut off, or not a safetensors file ({cause})")
}

fn read_header(reader: &mut impl Read) -> Result<Metadata> {
    let mut read = |len: u64| {
        let mut bytes = Vec::new();
        let found = reader.take(len).read_to_end(&mut bytes)?;
        if found as u64 == len { Ok(bytes) } else { Err(malformed("it ends within its header")) }
    };
    let len = u64::from_le_bytes(read(8)?.try_into().expect("eight bytes"));
    if len > MAX_HEADER {
        return Err(malformed(format_args!("its header claims {len} bytes")));
    }
    serde_json::from_slice(&read(len)?).map_err(malformed)
}

fn read_array(TensorInfo { dtype, shape, .. }: &TensorInfo, data: &mut impl Read) -> Result<Array> {
    let Some(&(encoding, _)) = DTYPES.iter().find(|(_, stored)| stored == dtype) else {
        bail!(DType, "its dtype is {dtype}; convert it to one of {}", list(DTYPES.map(|(_, stored)| stored)));
    };
    Encoded { encoding, shape: shape.into(), is_big_endian: false, is_column_major: false }.read(data)
}
