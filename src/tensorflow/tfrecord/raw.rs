//! Bytes as the elements of an array.

use crate::data::{Array, DType, Decoding, Type};
use crate::error::{Result, alternatives, count, error};

/// The order of the bytes of one element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ByteOrder {
    /// The least significant first: TensorFlow's default, and NumPy's on most machines.
    #[default]
    Little,
    /// The most significant first.
    Big,
}

/// `bytes` as a vector of `dtype`. If it later does not fit a shape, the error names any dtype that would have fitted.
pub fn decode_raw(bytes: &[u8], dtype: DType, order: ByteOrder) -> Result<Array> {
    decode(&[bytes], dtype, order, None)
}

/// Each of `strings` in turn.
pub(super) fn decode(
    strings: &[impl AsRef<[u8]>],
    dtype: DType,
    order: ByteOrder,
    origin: Option<String>,
) -> Result<Array> {
    let strings: Vec<&[u8]> = strings.iter().map(AsRef::as_ref).collect();
    let decoded = match strings.iter().map(|string| string.len()).find(|len| len % dtype.size() != 0) {
        Some(len) => {
            let error = error!(
                Shape,
                "{} cannot be split into values of {dtype}, which have {}",
                count(len, "byte"),
                dtype.size()
            );
            Err(error.with_hints(would_fit(|other| len % other.size() == 0)))
        }
        None => {
            let bytes = strings.concat();
            Array::from_bytes(&Type::new(dtype, [bytes.len() / dtype.size()]), &bytes, order == ByteOrder::Big)
        }
    };
    match decoded {
        Ok(array) => Ok(array.decoded(Decoding { dtype, origin })),
        Err(error) => {
            Err(origin.iter().fold(error.about("decode_raw"), |error, it| error.note(format_args!("from: {it}"))))
        }
    }
}

pub(super) fn would_fit(fits: impl Fn(DType) -> bool) -> Option<String> {
    let fitting = DType::ALL.into_iter().filter(|&dtype| dtype != DType::Bool && fits(dtype));
    let fitting: Vec<_> = fitting.map(|dtype| format!("`{dtype}`")).collect();
    (!fitting.is_empty()).then(|| format!("{} would fit", alternatives(&fitting)))
}
