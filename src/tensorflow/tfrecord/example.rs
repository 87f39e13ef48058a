//! Examples: features by name.

use std::collections::BTreeMap;

use prost::Message;

use super::raw::{self, ByteOrder};
use super::reader::Place;
use crate::data::{Array, DType};
use crate::error::{Error, Result, error, list, suggestion};
use crate::tensorflow::proto::example::{self as proto, Kind};

/// A `tf.train.Example`. [`FixedLen`](super::FixedLen) turns its features into arrays.
#[derive(Clone, Debug, Default)]
pub struct Example {
    features: BTreeMap<String, Feature>,
    place: Option<Place>,
}

/// The values of one feature of an [`Example`]. It converts from one value or a `Vec` of them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Feature {
    /// Strings of bytes.
    Bytes(Vec<Vec<u8>>),
    /// Integers.
    Int64(Vec<i64>),
    /// Floats.
    Float(Vec<f32>),
}

impl Example {
    /// An example without features.
    pub fn new() -> Self {
        Self::default()
    }

    /// The example with this feature, in place of any of that name.
    #[must_use]
    pub fn with(mut self, name: &str, feature: impl Into<Feature>) -> Self {
        self.features.insert(name.to_owned(), feature.into());
        self
    }

    /// The feature of this name.
    pub fn get(&self, name: &str) -> Option<&Feature> {
        self.features.get(name)
    }

    /// All features, in the order of their names.
    pub fn features(&self) -> impl Iterator<Item = (&str, &Feature)> {
        self.features.iter().map(|(name, feature)| (name.as_str(), feature))
    }

    /// The bytes of a feature as a vector of `dtype`; those of several strings, one after the other. If it later does not
    /// fit a shape, the error names this feature and its record, and any dtype that would have fitted.
    pub fn decode_raw(&self, name: &str, dtype: DType, order: ByteOrder) -> Result<Array> {
        match self.require(name)? {
            Feature::Bytes(strings) => raw::decode(strings, dtype, order, Some(self.describe(name))),
            other => {
                Err(self.blame(error!(DType, "the feature is {}, not bytes", other.kind()).about("decode_raw"), name))
            }
        }
    }

    /// Reads the serialised form. A feature of no kind counts as missing.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let example =
            proto::Example::decode(bytes).map_err(|cause| error!(Parse, "this is not a tf.train.Example ({cause})"))?;
        let feature = |(name, feature): (String, proto::Feature)| match feature.kind? {
            Kind::Bytes(list) => Some((name, Feature::Bytes(list.value))),
            Kind::Int64(list) => Some((name, Feature::Int64(list.value))),
            Kind::Float(list) => Some((name, Feature::Float(list.value))),
        };
        Ok(Self {
            features: example.features.unwrap_or_default().feature.into_iter().filter_map(feature).collect(),
            place: None,
        })
    }

    /// The serialised form, with the features in the order of their names.
    pub fn to_bytes(&self) -> Vec<u8> {
        let kind = |feature: Feature| match feature {
            Feature::Bytes(value) => Kind::Bytes(proto::BytesList { value }),
            Feature::Int64(value) => Kind::Int64(proto::Int64List { value }),
            Feature::Float(value) => Kind::Float(proto::FloatList { value }),
        };
        let features = self.features.clone().into_iter();
        let feature = features.map(|(name, feature)| (name, proto::Feature { kind: Some(kind(feature)) })).collect();
        proto::Example { features: Some(proto::Features { feature }) }.encode_to_vec()
    }

    pub(super) fn at(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    pub(super) fn require(&self, name: &str) -> Result<&Feature> {
        self.get(name).ok_or_else(|| {
            let hint = match suggestion(name, self.features.keys()) {
                _ if self.features.is_empty() => "; it has none".to_owned(),
                hint if hint.is_empty() => format!("; it has {}", list(self.features.keys().take(20))),
                hint => hint,
            };
            let error = error!(Argument, "the example has no feature `{name}`{hint}");
            self.place.iter().fold(error, |error, place| error.note(format_args!("from: {place}")))
        })
    }

    /// Says in `error` which feature of which record it is about.
    pub(super) fn blame(&self, error: Error, name: &str) -> Error {
        error.note(format_args!("from: {}", self.describe(name)))
    }

    pub(super) fn describe(&self, name: &str) -> String {
        self.place.as_ref().map_or_else(|| format!("feature `{name}`"), |place| format!("feature `{name}` of {place}"))
    }
}

/// Whether both have the same features, wherever they were read.
impl PartialEq for Example {
    fn eq(&self, other: &Self) -> bool {
        self.features == other.features
    }
}

impl Feature {
    /// The elements of an array as one string of bytes, for [`Example::decode_raw`] or [`FixedLen::raw`](super::FixedLen::raw).
    pub fn raw(array: &Array, order: ByteOrder) -> Self {
        let mut bytes = array.little_endian_bytes().into_owned();
        if order == ByteOrder::Big {
            bytes.chunks_exact_mut(array.dtype().size()).for_each(<[u8]>::reverse);
        }
        bytes.into()
    }

    /// `"bytes"`, `"int64"` or `"float"`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Bytes(_) => "bytes",
            Self::Int64(_) => "int64",
            Self::Float(_) => "float",
        }
    }

    /// The number of strings or numbers.
    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(values) => values.len(),
            Self::Int64(values) => values.len(),
            Self::Float(values) => values.len(),
        }
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

macro_rules! conversions {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Feature {
            fn from(value: $type) -> Self {
                Self::$variant(vec![value.into()])
            }
        }

        impl From<Vec<$type>> for Feature {
            fn from(values: Vec<$type>) -> Self {
                Self::$variant(values.into_iter().map(Into::into).collect())
            }
        }
    )*)*};
}

conversions! {
    Bytes: Vec<u8>, &[u8], String, &str;
    Int64: i64, i32;
    Float: f32;
}
