//! The value of an input, and how it takes that input's dtype.

use std::fmt::Debug;

use egrad::{Array, DType, Element};

/// Numbers as they were given, before their input's dtype is known.
#[derive(Clone)]
pub enum Value {
    /// From the command line. The text is kept, so that each number is rounded only once.
    Typed { text: String, array: Array },
    /// From a file that has no dtypes: `bool`, `i64` where all numbers are written as integers, and otherwise `f64`.
    Decimal(Array),
    /// From a file that gives the dtype.
    Stored(Array),
}

impl Value {
    pub fn array(&self) -> &Array {
        match self {
            Self::Typed { array, .. } | Self::Decimal(array) | Self::Stored(array) => array,
        }
    }

    /// Whether these are integers, of which `f32` would round one.
    pub fn has_integer_beyond_f32(&self) -> bool {
        let is_lost = |n: i64| f32::from_number(Number::Integer(n), false).is_none();
        self.array().as_slice::<i32>().is_ok_and(|values| values.iter().any(|&n| is_lost(n.into())))
            || self.array().as_slice::<i64>().is_ok_and(|values| values.iter().any(|&n| is_lost(n)))
    }

    /// The value in `dtype`. A decimal fraction may round to it; any other change of a number is an error.
    pub fn into_array(self, dtype: DType) -> Result<Array, String> {
        let (array, may_round) = match self {
            Self::Typed { text, .. } if dtype != DType::Bool => {
                (Array::from_text(&text, dtype).map_err(|error| error.to_string())?, false)
            }
            Self::Decimal(array) => (array, true),
            Self::Typed { array, .. } | Self::Stored(array) => (array, false),
        };
        match dtype {
            _ if array.dtype() == dtype => Ok(array),
            DType::F32 => convert::<f32>(&array, may_round),
            DType::F64 => convert::<f64>(&array, may_round),
            DType::I32 => convert::<i32>(&array, false),
            DType::I64 => convert::<i64>(&array, false),
            DType::U8 => convert::<u8>(&array, false),
            DType::Bool => convert::<bool>(&array, false),
            _ => Err(format!("no value can be converted to {dtype}")),
        }
    }
}

/// An element of any dtype, without loss.
#[derive(Clone, Copy)]
pub enum Number {
    Bool(bool),
    Integer(i64),
    Float(f64),
}

impl Number {
    /// The element at a row-major position.
    pub fn at(array: &Array, position: usize) -> Self {
        fn get<T: Element>(array: &Array, position: usize) -> T {
            array.as_slice().expect("the array's own dtype")[position]
        }
        match array.dtype() {
            DType::F32 => Self::Float(get::<f32>(array, position).into()),
            DType::F64 => Self::Float(get(array, position)),
            DType::I32 => Self::Integer(get::<i32>(array, position).into()),
            DType::I64 => Self::Integer(get(array, position)),
            DType::U8 => Self::Integer(get::<u8>(array, position).into()),
            _ => Self::Bool(get(array, position)),
        }
    }

    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The value, if it is whole. One that is too large saturates.
    fn to_integer(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Integer(value) => Some(value.into()),
            Self::Float(value) => (value.fract() == 0.0).then_some(value as i128),
        }
    }

    /// Whether `rounded`, a float near this number, may stand for it.
    fn is_kept_by(self, rounded: f64, may_round: bool) -> bool {
        match self {
            Self::Float(value) => rounded == value || value.is_nan() || may_round && rounded.is_finite(),
            _ => self.to_integer() == Some(rounded as i128),
        }
    }
}

/// A float has a point or an exponent, and every digit that tells it from its neighbours.
impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) if value.is_nan() => f.write_str("nan"),
            Self::Float(value) => Debug::fmt(value, f),
        }
    }
}

trait FromNumber: Element {
    fn from_number(number: Number, may_round: bool) -> Option<Self>;
}

macro_rules! from_number {
    (floats: $($float:ty),*; integers: $($integer:ty),*) => {
        $(impl FromNumber for $float {
            fn from_number(number: Number, may_round: bool) -> Option<Self> {
                Some(number.to_f64() as Self).filter(|&rounded| number.is_kept_by(rounded.into(), may_round))
            }
        })*
        $(impl FromNumber for $integer {
            fn from_number(number: Number, _: bool) -> Option<Self> {
                number.to_integer()?.try_into().ok()
            }
        })*
    };
}

from_number!(floats: f32, f64; integers: i32, i64, u8);

impl FromNumber for bool {
    fn from_number(number: Number, _: bool) -> Option<Self> {
        number.to_integer().filter(|value| matches!(value, 0 | 1)).map(|value| value == 1)
    }
}

fn convert<T: FromNumber>(array: &Array, may_round: bool) -> Result<Array, String> {
    let mut converted = Array::zeros(T::DTYPE, array.shape()).map_err(|error| error.to_string())?;
    for (position, slot) in converted.as_mut_slice::<T>().expect("its own dtype").iter_mut().enumerate() {
        let number = Number::at(array, position);
        let lost = || format!("its input is {}, which cannot hold {number}, at position {position}", T::DTYPE);
        *slot = T::from_number(number, may_round).ok_or_else(lost)?;
    }
    Ok(converted)
}
