//! One value of any dtype.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::dtype::Stored;
use super::{DType, Element, with_element};
use crate::error::{Result, error};

/// One value of any dtype. Equality compares bits, so a NaN equals itself and `0.0` is not `-0.0`.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    F32(f32),
    F64(f64),
    I32(i32),
    I64(i64),
    U8(u8),
    Bool(bool),
}

impl Scalar {
    /// `value`, converted to `dtype` as `as` does.
    pub(crate) fn new(dtype: DType, value: impl Element) -> Self {
        value.into_scalar().cast(dtype)
    }

    /// The least value of a dtype: where a maximum starts.
    pub(crate) fn lowest(dtype: DType) -> Self {
        if dtype == DType::Bool { Self::Bool(false) } else { Self::new(dtype, f64::NEG_INFINITY) }
    }

    /// The greatest value of a dtype: where a minimum starts.
    pub(crate) fn highest(dtype: DType) -> Self {
        Self::new(dtype, f64::INFINITY)
    }

    /// The plain NaN of a float dtype.
    pub(crate) fn nan(dtype: DType) -> Self {
        if dtype == DType::F32 { Self::F32(f32::NAN) } else { Self::F64(f64::NAN) }
    }

    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::F32(_) => DType::F32,
            Self::F64(_) => DType::F64,
            Self::I32(_) => DType::I32,
            Self::I64(_) => DType::I64,
            Self::U8(_) => DType::U8,
            Self::Bool(_) => DType::Bool,
        }
    }

    /// Converts as `as` does.
    pub(crate) fn to<T: Element>(self) -> T {
        T::from_scalar(self)
    }

    /// Converts as `as` does; anything but zero is `true`.
    pub(crate) fn cast(self, dtype: DType) -> Self {
        with_element!(dtype, T => self.to::<T>().into_scalar())
    }

    /// Gives a literal the dtype of the tensor that it meets. Floats may round; nothing else may change.
    pub(crate) fn literal_as(self, dtype: DType) -> Result<Self> {
        let converted = self.cast(dtype);
        let fits = if (dtype == DType::Bool) != (self.dtype() == DType::Bool) {
            false
        } else if dtype.is_float() {
            converted.to::<f64>().is_finite() || !self.to::<f64>().is_finite()
        } else if self.dtype().is_float() {
            // `i64::MAX` rounds up to 2^63, which therefore survives the round trip although it does not fit.
            converted.to::<f64>() == self.to::<f64>() && self.to::<f64>() < i64::MAX as f64
        } else {
            converted.to::<i64>() == self.to::<i64>()
        };
        if !fits {
            let is_fraction = dtype.is_integer() && self.to::<f64>().fract() != 0.0;
            let hint =
                is_fraction.then(|| format!("for arithmetic with fractions, cast the {dtype} tensor to a float"));
            return Err(error!(DType, "the literal {self} does not fit {dtype}").with_hints(hint));
        }
        Ok(converted)
    }

    pub(crate) fn bits(self) -> u64 {
        match self {
            Self::F32(x) => x.to_bits().into(),
            Self::F64(x) => x.to_bits(),
            _ => self.to::<i64>() as u64,
        }
    }

    /// Whether this is numerically `value`.
    pub(crate) fn is(self, value: f64) -> bool {
        self.to::<f64>() == value
    }

    /// The value as an exponent of `powi`, if it is a whole number of that size.
    pub(crate) fn as_i32(self) -> Option<i32> {
        self.literal_as(DType::I32).ok().map(Self::to)
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.dtype() == other.dtype() && self.bits() == other.bits()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

/// The shortest text that reads back as the same value. Whole floats have no `.0`.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let float = match *self {
            Self::F32(x) => format!("{x:?}"),
            Self::F64(x) => format!("{x:?}"),
            Self::Bool(x) => return x.fmt(f),
            _ => return self.to::<i64>().fmt(f),
        };
        f.pad(if float == "NaN" { "nan" } else { float.strip_suffix(".0").unwrap_or(&float) })
    }
}
