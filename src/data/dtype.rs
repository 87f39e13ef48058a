//! Element types, at run time ([`DType`]) and at compile time ([`Element`]).

use std::fmt;
use std::str::FromStr;

use super::Scalar;
use super::array::Data;
use crate::error::{Error, error, list};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DType {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// `u8`
    U8,
    /// `bool`
    Bool,
}

impl DType {
    pub(crate) const ALL: [Self; 6] = [Self::F32, Self::F64, Self::I32, Self::I64, Self::U8, Self::Bool];

    /// The size of one element in bytes.
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    /// Whether this is a floating-point type, and so can be differentiated.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is an integer type. `bool` is not.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::I64 | Self::U8)
    }

    /// The gap between 1 and the next float.
    pub(crate) fn epsilon(self) -> f64 {
        if self == Self::F32 { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// The dtype in which sums of this one are kept, so that ten million `f32` terms still add up accurately.
    pub(crate) fn for_sums(self) -> Self {
        if self == Self::F32 { Self::F64 } else { self }
    }

    /// The name in NumPy and TensorFlow.
    pub(crate) fn numpy_name(self) -> &'static str {
        match self {
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::U8 => "uint8",
            Self::Bool => "bool",
        }
    }
}

/// Prints the Rust name: `f32`.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(with_element!(*self, T => std::any::type_name::<T>()))
    }
}

/// Reads the Rust name or NumPy's: `f32` or `float32`.
impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|dtype| name == dtype.to_string() || name == dtype.numpy_name())
            .ok_or_else(|| error!(DType, "`{name}` is not a dtype; the dtypes are {}", list(Self::ALL)))
    }
}

/// A Rust type that tensors can hold: `f32`, `f64`, `i32`, `i64`, `u8` or `bool`.
pub trait Element: Stored + Copy + Default + PartialEq + fmt::Debug + Send + Sync + 'static {
    /// The dtype of this type.
    const DTYPE: DType;
}

/// How an [`Element`] is wrapped and unwrapped. It cannot be named outside the crate, which seals `Element`.
pub trait Stored: Sized {
    fn into_scalar(self) -> Scalar;
    /// Converts as `as` does.
    fn from_scalar(scalar: Scalar) -> Self;
    fn into_data(values: Vec<Self>) -> Data;
    fn slice(data: &Data) -> Option<&[Self]>;
    fn vec(data: &mut Data) -> Option<&mut Vec<Self>>;
}

macro_rules! elements {
    ($($variant:ident $type:ty, |$scalar:ident| $convert:expr;)*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$variant;
        }

        impl Stored for $type {
            fn into_scalar(self) -> Scalar {
                Scalar::$variant(self)
            }

            fn from_scalar($scalar: Scalar) -> Self {
                $convert
            }

            fn into_data(values: Vec<Self>) -> Data {
                Data::$variant(values)
            }

            #[inline]
            fn slice(data: &Data) -> Option<&[Self]> {
                if let Data::$variant(values) = data { Some(values) } else { None }
            }

            #[inline]
            fn vec(data: &mut Data) -> Option<&mut Vec<Self>> {
                if let Data::$variant(values) = data { Some(values) } else { None }
            }
        }
    )*};
}

macro_rules! convert {
    ($scalar:ident as $type:ty) => {
        match $scalar {
            Scalar::F32(x) => x as $type,
            Scalar::F64(x) => x as $type,
            Scalar::I32(x) => x as $type,
            Scalar::I64(x) => x as $type,
            Scalar::U8(x) => x as $type,
            Scalar::Bool(x) => u8::from(x) as $type,
        }
    };
}

elements! {
    F32 f32, |x| convert!(x as f32);
    F64 f64, |x| convert!(x as f64);
    I32 i32, |x| convert!(x as i32);
    I64 i64, |x| convert!(x as i64);
    U8 u8, |x| convert!(x as u8);
    Bool bool, |x| x.to::<f64>() != 0.0;
}

/// Evaluates an expression with `$T` standing for the Rust type of a dtype.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::data::with_element!(@arms $dtype, $T, $body, F32 f32, F64 f64, I32 i32, I64 i64, U8 u8, Bool bool)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $dtype {$(
            $crate::DType::$variant => {
                type $T = $type;
                $body
            }
        )*}
    };
}

pub(crate) use with_element;
