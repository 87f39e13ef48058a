//! Dtypes, shapes, scalars and arrays: plain data that knows nothing of graphs.

mod array;
mod buffer;
mod decoding;
mod dtype;
#[cfg(any(feature = "npy", feature = "safetensors", feature = "tensorflow"))]
#[cfg_attr(not(any(feature = "npy", feature = "safetensors")), allow(dead_code))]
mod encoding;
mod printing;
mod scalar;
mod shape;

pub use array::Array;
pub(crate) use array::Data;
pub(crate) use buffer::Layout;
pub use buffer::{Buffer, BufferMut};
#[cfg(any(feature = "nalgebra", feature = "ndarray"))]
pub(crate) use buffer::{Readable, Region, Writable};
pub(crate) use decoding::{Decoding, wrong_dtype_hints};
pub use dtype::{DType, Element};
pub(crate) use dtype::{Stored, with_element};
#[cfg(any(feature = "npy", feature = "safetensors", feature = "tensorflow"))]
pub(crate) use encoding::{Encoded, Encoding};
pub(crate) use scalar::Scalar;
pub use shape::Shape;
pub(crate) use shape::{Dims, Type};
