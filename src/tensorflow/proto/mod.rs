//! The parts of TensorFlow's protocol buffers that egrad uses. Each message is declared once, for the binary form, which
//! prost handles, and for the text form. Both skip the fields that are left out here.

mod dtypes;
#[cfg(feature = "tensorboard")]
pub(super) mod event;
pub(super) mod example;
mod lexer;
mod tensors;
mod text;

use std::collections::BTreeMap;

pub(super) use prost::bytes::Bytes;

#[cfg(feature = "tensorboard")]
pub(super) use self::dtypes::STRING;
pub(super) use self::dtypes::{RESOURCE, dtype, dtype_code};
pub(super) use self::lexer::Lexer;
pub(super) use self::tensors::Stored;
pub(super) use self::text::{Printer, TextMessage};
use crate::error::Result;

/// Declares messages from rows of field number, prost's kind, name and type.
macro_rules! messages {
    ($($(#[$doc:meta])* $message:ident { $($tag:literal ($($kind:tt)*) $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub(crate) struct $message {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)*
        }

        impl TextMessage for $message {
            fn read_field(&mut self, name: &str, lexer: &mut Lexer<'_>) -> Result<()> {
                match name {
                    $(_ if name == stringify!($field).trim_start_matches("r#") => text::Field::read(&mut self.$field, lexer),)*
                    _ => lexer.skip_value(),
                }
            }

            fn write_fields(&self, printer: &mut Printer<'_, '_>) -> std::fmt::Result {
                $(text::Field::write(&self.$field, stringify!($field).trim_start_matches("r#"), printer)?;)*
                Ok(())
            }
        }
    )*};
}

messages! {
    GraphDef {
        1 (message, repeated) node: Vec<NodeDef>,
        2 (message, optional) library: Option<FunctionDefLibrary>,
        4 (message, optional) versions: Option<VersionDef>,
    }
    VersionDef {
        1 (int32) producer: i32,
    }
    NodeDef {
        1 (string) name: String,
        2 (string) op: String,
        3 (string, repeated) input: Vec<String>,
        5 (btree_map = "string, message") attr: BTreeMap<String, AttrValue>,
    }
    /// One of these is set. Optional fields are the same as a `oneof` in both forms.
    AttrValue {
        1 (message, optional) list: Option<ListValue>,
        2 (bytes = "bytes", optional) s: Option<Bytes>,
        3 (int64, optional) i: Option<i64>,
        4 (float, optional) f: Option<f32>,
        5 (bool, optional) b: Option<bool>,
        6 (int32, optional) r#type: Option<i32>,
        7 (message, optional) shape: Option<TensorShapeProto>,
        8 (message, optional) tensor: Option<TensorProto>,
        10 (message, optional) func: Option<Named>,
    }
    ListValue {
        3 (int64, repeated) i: Vec<i64>,
        6 (int32, repeated) r#type: Vec<i32>,
        7 (message, repeated) shape: Vec<TensorShapeProto>,
    }
    TensorProto {
        1 (int32) dtype: i32,
        2 (message, optional) tensor_shape: Option<TensorShapeProto>,
        4 (bytes = "bytes") tensor_content: Bytes,
        5 (float, repeated) float_val: Vec<f32>,
        6 (double, repeated) double_val: Vec<f64>,
        7 (int32, repeated) int_val: Vec<i32>,
        8 (bytes = "bytes", repeated) string_val: Vec<Bytes>,
        10 (int64, repeated) int64_val: Vec<i64>,
        11 (bool, repeated) bool_val: Vec<bool>,
    }
    TensorShapeProto {
        2 (message, repeated) dim: Vec<Dim>,
        3 (bool) unknown_rank: bool,
    }
    /// A size of -1 is unknown.
    Dim {
        1 (int64) size: i64,
    }
    FunctionDefLibrary {
        1 (message, repeated) function: Vec<FunctionDef>,
    }
    FunctionDef {
        1 (message, optional) signature: Option<OpDef>,
        3 (message, repeated) node_def: Vec<NodeDef>,
        4 (btree_map = "string, string") ret: BTreeMap<String, String>,
        6 (btree_map = "string, string") control_ret: BTreeMap<String, String>,
    }
    OpDef {
        1 (string) name: String,
        2 (message, repeated) input_arg: Vec<Named>,
        3 (message, repeated) output_arg: Vec<Named>,
    }
    /// An `ArgDef` or a `NameAttrList`.
    Named {
        1 (string) name: String,
    }
}

/// Makes an attribute of each kind of value.
macro_rules! attributes {
    ($($type:ty => $field:ident: |$value:ident| $convert:expr;)*) => {$(
        impl From<$type> for AttrValue {
            fn from($value: $type) -> Self {
                Self { $field: Some($convert), ..Self::default() }
            }
        }
    )*};
}

attributes! {
    bool => b: |value| value;
    i64 => i: |value| value;
    usize => i: |value| value as i64;
    &str => s: |value| Bytes::copy_from_slice(value.as_bytes());
    crate::data::DType => r#type: |value| dtype_code(value);
    &crate::data::Shape => shape: |value| value.into();
    TensorProto => tensor: |value| value;
    ListValue => list: |value| value;
}
