//! The dtypes and shapes that each kind of summary takes.

use super::Dashboard;
use crate::data::{DType, Shape, Type};
use crate::error::{Result, bail, ensure};

impl Dashboard {
    /// The values' type as TensorFlow's op for this summary takes them. Images and sounds have all of their axes there:
    /// `(count, height, width, channels)` and `(count, frames, channels)`.
    pub(crate) fn layout(self, given: &Type) -> Result<Type> {
        let Type { dtype, shape } = given;
        let numbers = if *dtype == DType::Bool { DType::F32 } else { *dtype };
        Ok(match self {
            Self::Scalar => {
                ensure!(shape.size() == 1, Shape, "needs one number, not {given}; reduce it, or log a histogram");
                Type::new(numbers, [])
            }
            Self::Histogram => Type::new(numbers, shape),
            Self::Image => {
                ensure!(
                    !dtype.is_integer() || *dtype == DType::U8,
                    DType,
                    "needs u8, floats or bool, not {dtype}; cast first"
                );
                let lens = match shape[..] {
                    [height, width] => [1, height, width, 1],
                    [height, width, channels @ (1 | 3 | 4)] => [1, height, width, channels],
                    [count, height, width, channels @ (1 | 3 | 4)] => [count, height, width, channels],
                    _ => bail!(
                        Shape,
                        "needs (height, width) or ([count,] height, width, channels) with 1, 3 or 4 channels, not {shape}"
                    ),
                };
                let fits = lens[1..].iter().all(|&len| (1..=i32::MAX as usize).contains(&len));
                ensure!(fits, Shape, "an image of {shape} is empty or too large");
                Type::new(if *dtype == DType::U8 { *dtype } else { DType::F32 }, lens)
            }
            Self::Audio { sample_rate } => {
                ensure!(dtype.is_float(), DType, "needs floats from -1 to 1, not {dtype}");
                let lens = match shape[..] {
                    [frames] => [1, frames, 1],
                    [frames, channels @ 1..=MAX_CHANNELS] => [1, frames, channels],
                    [count, frames, channels @ 1..=MAX_CHANNELS] => [count, frames, channels],
                    _ => {
                        bail!(
                            Shape,
                            "needs (frames,) or ([count,] frames, channels) with up to {MAX_CHANNELS} channels, not {shape}"
                        )
                    }
                };
                ensure!(
                    (1..=MAX_SAMPLE_RATE).contains(&sample_rate),
                    Argument,
                    "the sample rate must be from 1 to {MAX_SAMPLE_RATE}"
                );
                ensure!(
                    Shape::from(&lens[1..]).size() < 1 << 30,
                    Limit,
                    "a sound of {shape} is too long for a WAV file"
                );
                Type::new(DType::F32, lens)
            }
            Self::Text => given.clone(),
        })
    }
}

/// More are likely frames, with the axes the wrong way round. Browsers play no more either.
const MAX_CHANNELS: usize = 32;
/// A WAV file's bytes a second must fit in 32 bits.
const MAX_SAMPLE_RATE: u32 = 10_000_000;
