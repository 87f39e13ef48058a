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

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use ::safetensors::tensor::TensorInfo;
use ::safetensors::{Dtype, SafeTensors, View};

use crate::atomic_file;
use crate::data::{Array, DType, Type};
use crate::error::{Result, bail, ensure, error, list};

const DTYPES: [(DType, Dtype); 6] = [
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::Bool, Dtype::BOOL),
];

/// The format keeps this key for itself.
const METADATA: &str = "__metadata__";

struct Stored<'a>(&'a Array);

impl View for Stored<'_> {
    fn dtype(&self) -> Dtype {
        DTYPES.iter().find(|(dtype, _)| *dtype == self.0.dtype()).expect("every dtype is listed").1
    }

    fn shape(&self) -> &[usize] {
        self.0.dims()
    }

    fn data(&self) -> Cow<'_, [u8]> {
        self.0.little_endian_bytes()
    }

    fn data_len(&self) -> usize {
        self.0.bytes().len()
    }
}

/// Writes arrays whose names differ. The file is replaced in one step, so a failure leaves the old one whole.
pub fn save<'a>(path: impl AsRef<Path>, arrays: impl IntoIterator<Item = (impl AsRef<str>, &'a Array)>) -> Result<()> {
    let mut named = BTreeMap::new();
    for (name, array) in arrays {
        let name = name.as_ref();
        ensure!(name != METADATA, Argument, "a safetensors file cannot hold an array named `{METADATA}`");
        let is_new = named.insert(name.to_owned(), Stored(array)).is_none();
        ensure!(is_new, Argument, "a safetensors file cannot hold two arrays named `{name}`");
    }
    let bytes =
        ::safetensors::serialize(named, None).map_err(|cause| error!(Limit, "cannot save the arrays: {cause}"))?;
    Ok(atomic_file::replace(path.as_ref(), &bytes)?)
}

/// Reads all arrays of a file. Their dtypes must be ones that egrad has.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    let about_file = |error: crate::Error| error.about(format_args!("cannot read {}", path.as_ref().display()));
    load_each(path.as_ref())?.into_iter().map(|(name, array)| Ok((name, array.map_err(about_file)?))).collect()
}

/// As [`load`], with an error for each array that cannot be read, so that the others can still be used.
pub(crate) fn load_each(path: &Path) -> Result<Vec<(String, Result<Array>)>> {
    let file = path.display();
    let bytes = std::fs::read(path).map_err(|cause| error!(Io, "cannot read {file}: {cause}"))?;
    let (header_len, header) = SafeTensors::read_metadata(&bytes)
        .map_err(|cause| error!(Parse, "cannot read {file}: it is cut off, or not a safetensors file ({cause})"))?;
    let data = &bytes[size_of::<u64>() + header_len..];
    let named = header.offset_keys().into_iter().filter_map(|name| {
        let array = array(header.info(&name)?, data).map_err(|error| error.about(format_args!("array `{name}`")));
        Some((name, array))
    });
    Ok(named.collect())
}

fn array(TensorInfo { dtype, shape, data_offsets: (start, end) }: &TensorInfo, data: &[u8]) -> Result<Array> {
    let Some(&(dtype, _)) = DTYPES.iter().find(|(_, stored)| stored == dtype) else {
        bail!(DType, "its dtype is {dtype}; convert it to one of {}", list(DTYPES.map(|(_, stored)| stored)));
    };
    let bytes = data.get(*start..*end).ok_or_else(|| error!(Parse, "it reaches beyond the end of the file"))?;
    Array::from_bytes(&Type::new(dtype, shape), bytes, false)
}
