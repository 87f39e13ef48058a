//! Numbers that are collected one at a time from a text.

use egrad::{Array, Shape};

use crate::cli::value::{Number, Value};

/// The numbers so far, in the narrowest type that holds them; or the first reason why they cannot be an array.
#[derive(Default)]
pub enum Column {
    #[default]
    Empty,
    Bools(Vec<bool>),
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Failed(String),
}

impl Column {
    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// Drops the numbers. Only the first cause is kept.
    pub fn fail(&mut self, cause: impl FnOnce() -> String) {
        if !self.has_failed() {
            // The memory is freed first, since its lack may be the cause.
            *self = Self::Empty;
            *self = Self::Failed(cause());
        }
    }

    /// Adds a number. If it cannot, `blame` puts the place before the reason.
    pub fn push(&mut self, number: Number, blame: impl FnOnce(&str) -> String) {
        if let (Self::Integers(integers), Number::Float(_)) = (&mut *self, number) {
            // This reuses the allocation.
            *self = Self::Floats(std::mem::take(integers).into_iter().map(|integer| integer as f64).collect());
        }
        let has_room = match (&mut *self, number) {
            (Self::Failed(_), _) => return,
            (Self::Empty, _) => {
                *self = match number {
                    Number::Bool(value) => Self::Bools(vec![value]),
                    Number::Integer(value) => Self::Integers(vec![value]),
                    Number::Float(value) => Self::Floats(vec![value]),
                };
                return;
            }
            (Self::Bools(values), Number::Bool(value)) => try_push(values, value),
            (Self::Integers(values), Number::Integer(value)) => try_push(values, value),
            (Self::Floats(values), Number::Integer(_) | Number::Float(_)) => try_push(values, number.to_f64()),
            _ => return self.fail(|| blame("but true and false cannot be mixed with numbers")),
        };
        if !has_room {
            self.fail(|| blame("and there memory ran out"));
        }
    }

    pub fn into_array(self) -> Result<Array, String> {
        fn array<T: egrad::Element>(mut values: Vec<T>) -> Array {
            values.shrink_to_fit();
            values.into()
        }
        match self {
            Self::Empty => Ok(array::<f64>(Vec::new())),
            Self::Bools(values) => Ok(array(values)),
            Self::Integers(values) => Ok(array(values)),
            Self::Floats(values) => Ok(array(values)),
            Self::Failed(cause) => Err(cause),
        }
    }

    /// The numbers in row-major order.
    pub fn into_value(self, shape: &Shape) -> Result<Value, String> {
        let array = self.into_array()?.reshape(shape);
        array.map(Value::Decimal).map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())
    }
}

/// Grows by an eighth, not by doubling, so that an array can fill most of the memory.
fn try_push<T>(values: &mut Vec<T>, value: T) -> bool {
    let has_room = values.len() < values.capacity() || values.try_reserve_exact(values.len() / 8 + 8).is_ok();
    if has_room {
        values.push(value);
    }
    has_room
}
