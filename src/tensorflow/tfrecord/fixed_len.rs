//! Features of a known shape, as arrays and batches of them.

use std::borrow::Borrow;
use std::panic::Location;

use super::raw::{self, ByteOrder};
use super::{Example, Feature};
use crate::data::{Array, DType, Shape, Type, with_element};
use crate::error::{Error, Result, count, ensure, error};

/// How to read one feature of every example: TensorFlow's `FixedLenFeature`.
#[derive(Clone, Debug)]
pub struct FixedLen {
    name: String,
    kind: Kind,
    shape: Shape,
    default: Option<Feature>,
    location: &'static Location<'static>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Int64,
    Float,
    Bytes,
    Raw(DType, ByteOrder),
}

impl FixedLen {
    /// Integers, which become `i64`.
    #[track_caller]
    pub fn int64(name: &str, shape: impl Into<Shape>) -> Self {
        Self::new(name, Kind::Int64, shape.into())
    }

    /// Floats, which become `f32`.
    #[track_caller]
    pub fn float(name: &str, shape: impl Into<Shape>) -> Self {
        Self::new(name, Kind::Float, shape.into())
    }

    /// Strings of bytes, for [`strings`](Self::strings). If they have one length, they also become `u8`, with a last axis
    /// of that length.
    #[track_caller]
    pub fn bytes(name: &str, shape: impl Into<Shape>) -> Self {
        Self::new(name, Kind::Bytes, shape.into())
    }

    /// Bytes that are the elements of an array: [`decode_raw`](super::decode_raw), and then a reshape.
    #[track_caller]
    pub fn raw(name: &str, dtype: DType, order: ByteOrder, shape: impl Into<Shape>) -> Self {
        Self::new(name, Kind::Raw(dtype, order), shape.into())
    }

    #[track_caller]
    fn new(name: &str, kind: Kind, shape: Shape) -> Self {
        Self { name: name.to_owned(), kind, shape, default: None, location: Location::caller() }
    }

    /// Reads this in an example that lacks the feature, which is otherwise an error. It must fit as the feature must.
    #[must_use]
    pub fn with_default(self, default: impl Into<Feature>) -> Self {
        Self { default: Some(default.into()), ..self }
    }

    /// The feature as an array.
    pub fn parse(&self, example: &Example) -> Result<Array> {
        let array = self.find(example).and_then(|feature| match (feature, self.kind) {
            (Feature::Int64(values), _) => Array::new(&self.shape, values.clone()),
            (Feature::Float(values), _) => Array::new(&self.shape, values.clone()),
            (Feature::Bytes(strings), Kind::Raw(dtype, order)) => {
                let bytes = strings.iter().map(Vec::len).sum::<usize>();
                let fits = |other: DType| bytes == self.shape.size() * other.size();
                let flat = raw::decode(strings, dtype, order, Some(self.origin(example)));
                let flat = flat.map_err(|error| error.with_hints(raw::would_fit(fits).filter(|_| !fits(dtype))))?;
                flat.reshaped(self.shape.clone()).map_err(|error| error.about("reshape"))
            }
            (Feature::Bytes(strings), _) => {
                let len = strings.first().map_or(0, Vec::len);
                if let Some(other) = strings.iter().find(|other| other.len() != len) {
                    return Err(self.blame(ragged(len, other.len()), example));
                }
                let flat = raw::decode(strings, DType::U8, ByteOrder::Little, Some(self.origin(example)))?;
                flat.reshaped(self.shape.insert(self.shape.rank(), len))
            }
        });
        array.map_err(|error| self.located(error))
    }

    /// The feature of each example, along a new first axis.
    pub fn parse_batch(&self, examples: &[impl Borrow<Example>]) -> Result<Array> {
        self.stack(examples, examples.iter().map(|example| self.parse(example.borrow())).collect::<Result<_>>()?)
    }

    /// The strings of a feature of [`bytes`](Self::bytes), in row-major order.
    pub fn strings<'a>(&'a self, example: &'a Example) -> Result<&'a [Vec<u8>]> {
        let strings = self.find(example).and_then(|feature| match feature {
            Feature::Bytes(strings) => Ok(&strings[..]),
            other => Err(self.blame(error!(DType, "the feature is {}, not bytes", other.kind()), example)),
        });
        strings.map_err(|error| self.located(error))
    }

    /// The feature or its default, of the right kind and length.
    fn find<'a>(&'a self, example: &'a Example) -> Result<&'a Feature> {
        self.shape.check()?;
        let feature = match &self.default {
            Some(default) => example.get(&self.name).unwrap_or(default),
            None => example.require(&self.name)?,
        };
        let wanted = match self.kind {
            Kind::Int64 => "int64",
            Kind::Float => "float",
            Kind::Bytes | Kind::Raw(..) => "bytes",
        };
        let check = || {
            ensure!(feature.kind() == wanted, DType, "the feature is {}, not {wanted}", feature.kind());
            let (has, shape, needs) = (count(feature.len(), "value"), &self.shape, self.shape.size());
            let fits = feature.len() == needs || matches!(self.kind, Kind::Raw(..));
            ensure!(fits, Shape, "the feature has {has}, but {shape} needs {needs}");
            Ok(feature)
        };
        check().map_err(|error| self.blame(error, example))
    }

    fn stack(&self, examples: &[impl Borrow<Example>], rows: Vec<Array>) -> Result<Array> {
        let Some(first) = rows.first() else {
            let ty = match self.kind {
                Kind::Int64 => Type::new(DType::I64, &self.shape),
                Kind::Float => Type::new(DType::F32, &self.shape),
                Kind::Bytes => Type::new(DType::U8, self.shape.insert(self.shape.rank(), 0)),
                Kind::Raw(dtype, _) => Type::new(dtype, &self.shape),
            };
            return Array::zeros(ty.dtype, ty.shape.insert(0, 0));
        };
        if let Some((example, other)) = examples.iter().zip(&rows).find(|(_, other)| other.dims() != first.dims()) {
            let [len, other] = [first, other].map(|row| row.dims()[self.shape.rank()]);
            return Err(self.located(self.blame(ragged(len, other), example.borrow())));
        }
        let shape = first.dims().insert(0, rows.len());
        let batch = with_element!(first.dtype(), T => {
            Array::new(shape, rows.iter().map(Array::as_slice::<T>).collect::<Result<Vec<_>>>()?.concat())
        });
        Ok(batch?.decoded_like(first))
    }

    fn origin(&self, example: &Example) -> String {
        let default = if example.get(&self.name).is_none() && self.default.is_some() { "the default for " } else { "" };
        format!("{default}{}", example.describe(&self.name))
    }

    fn blame(&self, error: Error, example: &Example) -> Error {
        error.note(format_args!("from: {}", self.origin(example)))
    }

    fn located(&self, error: Error) -> Error {
        error.note(format_args!("at {}", self.location))
    }
}

fn ragged(len: usize, other: usize) -> Error {
    error!(Shape, "strings of {len} and of {other} bytes do not make an array; read them with `strings`")
}

/// Groups examples into batches of `size`, each an array for each of `features`, as a compiled function takes them.
///
/// The last batch may be short. So may the one before an error: no example that can be read is lost.
pub fn batches<const N: usize>(
    examples: impl IntoIterator<Item = Result<Example>>,
    features: [FixedLen; N],
    size: usize,
) -> impl Iterator<Item = Result<[Array; N]>> {
    let mut examples = examples.into_iter().fuse();
    let mut failure = (size == 0).then(|| error!(Argument, "batches: the size must be at least 1"));
    std::iter::from_fn(move || {
        let (mut taken, mut columns) = (Vec::new(), [(); N].map(|()| Vec::new()));
        while taken.len() < size && failure.is_none() {
            let Some(example) = examples.next() else { break };
            let parsed = example.and_then(|example| Ok((each(&features, |_, it| it.parse(&example))?, example)));
            match parsed {
                Ok((row, example)) => {
                    columns.iter_mut().zip(row).for_each(|(column, array)| column.push(array));
                    taken.push(example);
                }
                Err(error) => failure = Some(error),
            }
        }
        if taken.is_empty() {
            return failure.take().map(Err);
        }
        Some(each(&features, |position, feature| feature.stack(&taken, std::mem::take(&mut columns[position]))))
    })
}

fn each<const N: usize>(
    features: &[FixedLen; N],
    mut array: impl FnMut(usize, &FixedLen) -> Result<Array>,
) -> Result<[Array; N]> {
    let arrays = features.iter().enumerate().map(|(position, it)| array(position, it)).collect::<Result<Vec<_>>>()?;
    Ok(arrays.try_into().expect("one for each feature"))
}
