//! Dtypes, shapes, scalars and arrays: plain data that knows nothing of graphs.

mod array;
mod buffer;
mod decoding;
mod dtype;
mod scalar;
mod shape;

pub use array::Array;
pub use buffer::{Buffer, BufferMut};
pub(crate) use buffer::{Layout, Region};
pub(crate) use decoding::{Decoding, wrong_dtype_hints};
pub(crate) use dtype::with_element;
pub use dtype::{DType, Element};
pub(crate) use scalar::Scalar;
pub use shape::Shape;
pub(crate) use shape::{Dims, Type};
