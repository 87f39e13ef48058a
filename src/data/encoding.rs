//! How files store the elements of an array, and reading them straight into one.

use std::io::{self, Read};

use super::{Array, DType, Element, Shape, Type};
use crate::error::{Result, ensure, error};

/// The size of the buffer between a file and its array, in bytes. Every element size divides it.
const CHUNK: usize = 1 << 16;

/// The type of a file's elements. One that is not a [`DType`] is widened to the smallest that holds its values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    Native(DType),
    F16,
    Bf16,
    I8,
    I16,
    U16,
    U32,
    /// Read as `i64`, so a value of 2⁶³ or more is an error.
    U64,
}

impl Encoding {
    fn size(self) -> usize {
        match self {
            Self::Native(dtype) => dtype.size(),
            Self::I8 => 1,
            Self::F16 | Self::Bf16 | Self::I16 | Self::U16 => 2,
            Self::U32 => 4,
            Self::U64 => 8,
        }
    }
}

/// What a file's header says of an array.
pub(crate) struct Encoded {
    pub encoding: Encoding,
    pub shape: Shape,
    pub is_big_endian: bool,
    /// Whether the first axis varies fastest, as in Fortran.
    pub is_column_major: bool,
}

impl Encoded {
    /// Reads the elements and nothing after them. It allocates the array and one small buffer.
    pub fn read(&self, reader: &mut dyn Read) -> Result<Array> {
        match self.encoding {
            Encoding::Native(DType::F32) => self.decode(reader, |bytes| Ok(f32::from_le_bytes(bytes))),
            Encoding::Native(DType::F64) => self.decode(reader, |bytes| Ok(f64::from_le_bytes(bytes))),
            Encoding::Native(DType::I32) => self.decode(reader, |bytes| Ok(i32::from_le_bytes(bytes))),
            Encoding::Native(DType::I64) => self.decode(reader, |bytes| Ok(i64::from_le_bytes(bytes))),
            Encoding::Native(DType::U8) => self.decode(reader, |[byte]| Ok(byte)),
            Encoding::Native(DType::Bool) => self.decode(reader, |[byte]| {
                ensure!(byte <= 1, Parse, "a bool is neither 0 nor 1");
                Ok(byte == 1)
            }),
            Encoding::F16 => self.decode(reader, |bytes| Ok(widen_f16(u16::from_le_bytes(bytes)))),
            Encoding::Bf16 => self.decode(reader, |[low, high]| Ok(f32::from_le_bytes([0, 0, low, high]))),
            Encoding::I8 => self.decode(reader, |bytes| Ok(i32::from(i8::from_le_bytes(bytes)))),
            Encoding::I16 => self.decode(reader, |bytes| Ok(i32::from(i16::from_le_bytes(bytes)))),
            Encoding::U16 => self.decode(reader, |bytes| Ok(i32::from(u16::from_le_bytes(bytes)))),
            Encoding::U32 => self.decode(reader, |bytes| Ok(i64::from(u32::from_le_bytes(bytes)))),
            Encoding::U64 => self.decode(reader, |bytes| {
                let value = u64::from_le_bytes(bytes);
                i64::try_from(value).map_err(|_| error!(DType, "the uint64 value {value} does not fit i64"))
            }),
        }
    }

    /// `element` makes a value of its `N` bytes in little-endian order.
    fn decode<T: Element, const N: usize>(
        &self,
        reader: &mut dyn Read,
        element: impl Fn([u8; N]) -> Result<T>,
    ) -> Result<Array> {
        self.shape.check()?;
        let (ty, needed) = (Type::new(T::DTYPE, &self.shape), self.shape.size() * self.encoding.size());
        let cut_off =
            |found| error!(Parse, "the file is cut off: {ty} needs {needed} bytes of data, but there are {found}");
        let mut reader = reader.take(needed as u64);
        let mut array = match Array::zeros(ty.dtype, &ty.shape) {
            Ok(array) => array,
            // A damaged header can claim any size, and then memory is not the cause.
            Err(out_of_memory) => {
                let found = io::copy(&mut reader, &mut io::sink())? as usize;
                return Err(if found < needed { cut_off(found) } else { out_of_memory });
            }
        };
        let (values, strides) = (array.as_mut_slice::<T>()?, self.shape.strides());
        let (mut chunk, mut done) = (Vec::with_capacity(CHUNK.min(needed)), 0);
        while done < values.len() {
            chunk.clear();
            if (&mut reader).take(CHUNK as u64).read_to_end(&mut chunk)? < CHUNK.min(needed - done * N) {
                return Err(cut_off(done * N + chunk.len()));
            }
            for bytes in chunk.as_chunks_mut::<N>().0 {
                if self.is_big_endian {
                    bytes.reverse();
                }
                let position = if self.is_column_major { row_major(done, &self.shape, &strides) } else { done };
                values[position] = element(*bytes)?;
                done += 1;
            }
        }
        Ok(array)
    }
}

/// The row-major position of the element at a column-major position.
fn row_major(column_major: usize, lens: &[usize], strides: &[usize]) -> usize {
    let next_axis = |(rest, position), (len, stride): (&usize, &usize)| (rest / len, position + rest % len * stride);
    lens.iter().zip(strides).fold((column_major, 0), next_axis).1
}

/// IEEE 754 half precision has a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction.
fn widen_f16(bits: u16) -> f32 {
    let (exponent, fraction) = (u32::from(bits >> 10 & 0x1f), u32::from(bits & 0x3ff));
    let magnitude = match exponent {
        0 => fraction as f32 / (1 << 24) as f32,
        0x1f => f32::from_bits(0xff << 23 | fraction << 13),
        _ => f32::from_bits((exponent + 127 - 15) << 23 | fraction << 13),
    };
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}
