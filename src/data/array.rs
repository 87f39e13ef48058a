//! Arrays: the data that goes into and comes out of compiled functions.

use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::Arc;

use super::dtype::Stored;
use super::{DType, Decoding, Element, Scalar, Shape, Type, with_element};
use crate::error::{Error, Result, error};

/// The elements of an array.
#[derive(Clone, PartialEq)]
pub enum Data {
    F32(Vec<f32>),
    F64(Vec<f64>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    U8(Vec<u8>),
    Bool(Vec<bool>),
}

impl Data {
    /// No elements, and room for those of a type.
    pub(crate) fn with_capacity(ty: &Type) -> Result<Self> {
        with_element!(ty.dtype, T => {
            let mut values = Vec::<T>::new();
            values.try_reserve_exact(ty.shape.size()).map_err(|_| out_of_memory(ty))?;
            Ok(T::into_data(values))
        })
    }
}

fn out_of_memory(ty: &Type) -> Error {
    error!(Limit, "out of memory for an array of {ty}")
}

/// Elements that an array has to itself, or shares until one of the arrays is changed. Only a session's are shared, so
/// that fetching a variable copies nothing, while writing to any other array costs no atomic operation.
#[derive(Clone)]
enum Storage {
    Own(Data),
    Shared(Arc<Data>),
}

impl Deref for Storage {
    type Target = Data;

    #[inline]
    fn deref(&self) -> &Data {
        match self {
            Self::Own(data) => data,
            Self::Shared(data) => data,
        }
    }
}

impl DerefMut for Storage {
    #[inline]
    fn deref_mut(&mut self) -> &mut Data {
        match self {
            Self::Own(data) => data,
            Self::Shared(data) => unshared(data),
        }
    }
}

/// Out of line, so that writing to an array that is not shared saves no registers for it.
#[cold]
#[inline(never)]
fn unshared(data: &mut Arc<Data>) -> &mut Data {
    Arc::make_mut(data)
}

/// An owned, row-major array of any dtype and rank.
///
/// ```
/// use egrad::Array;
///
/// let a = Array::from([[1.0, 2.0], [3.0, 4.5]]);
/// assert_eq!(a, Array::new([2, 2], vec![1.0, 2.0, 3.0, 4.5])?);
/// assert_eq!(a.to_string(), "Array([[1, 2], [3, 4.5]], shape=(2, 2), dtype=float64)");
/// # Ok::<(), egrad::Error>(())
/// ```
#[derive(Clone)]
pub struct Array {
    shape: Shape,
    data: Storage,
    decoding: Option<Arc<Decoding>>,
}

impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape && *self.data == *other.data
    }
}

impl Array {
    pub(crate) fn own(shape: Shape, data: Data) -> Self {
        Self { shape, data: Storage::Own(data), decoding: None }
    }

    /// An array of `values` in row-major order. Fails unless there is one for each element of `shape`.
    pub fn new<T: Element>(shape: impl Into<Shape>, values: Vec<T>) -> Result<Self> {
        Self::from(values).reshaped(shape.into())
    }

    /// An array of zeros. Fails if it cannot be allocated.
    pub fn zeros(dtype: DType, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        shape.check()?;
        let data = with_element!(dtype, T => bytemuck::try_zeroed_vec(shape.size()).map(T::into_data));
        let data = data.map_err(|()| out_of_memory(&Type::new(dtype, &shape)))?;
        Ok(Self::own(shape, data))
    }

    /// An array of `values`, each converted to the type's dtype.
    pub(crate) fn collect(ty: &Type, values: impl IntoIterator<Item = Result<Scalar>>) -> Result<Self> {
        let mut array = Self::zeros(ty.dtype, &ty.shape)?;
        for (position, value) in values.into_iter().enumerate() {
            array.set(position, value?);
        }
        Ok(array)
    }

    /// An array of the elements in `bytes`, which must be exactly as many as the type holds.
    #[cfg(feature = "tensorflow")]
    pub(crate) fn from_bytes(ty: &Type, mut bytes: &[u8], is_big_endian: bool) -> Result<Self> {
        use super::{Encoded, Encoding};
        use crate::error::{count, ensure};

        ty.shape.check()?;
        ensure!(bytes.len() == ty.bytes(), Parse, "{ty} needs {}, not {}", count(ty.bytes(), "byte"), bytes.len());
        let (encoding, shape) = (Encoding::Native(ty.dtype), ty.shape.clone());
        Encoded { encoding, shape, is_big_endian, is_column_major: false }.read(&mut bytes)
    }

    /// The same array, whose clones share its elements.
    pub(crate) fn into_shared(self) -> Self {
        match self.data {
            Storage::Own(data) => Self { data: Storage::Shared(Arc::new(data)), ..self },
            Storage::Shared(_) => self,
        }
    }

    /// Whether changing this array would first copy it.
    pub(crate) fn has_sharers(&self) -> bool {
        matches!(&self.data, Storage::Shared(data) if Arc::strong_count(data) > 1)
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        match *self.data {
            Data::F32(_) => DType::F32,
            Data::F64(_) => DType::F64,
            Data::I32(_) => DType::I32,
            Data::I64(_) => DType::I64,
            Data::U8(_) => DType::U8,
            Data::Bool(_) => DType::Bool,
        }
    }

    /// The lengths of the axes.
    pub fn shape(&self) -> Shape {
        self.shape.clone()
    }

    /// The elements in row-major order. Fails unless `T` is the array's dtype.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        T::slice(&self.data).ok_or_else(|| not_of::<T>(self.dtype()))
    }

    /// The elements in row-major order, to change. Fails unless `T` is the array's dtype.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.vec().map(Vec::as_mut_slice)
    }

    /// The elements in row-major order, without a copy. Fails unless `T` is the array's dtype.
    pub fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        self.vec().map(std::mem::take)
    }

    /// The only element. Fails if there are more or none, or unless `T` is the array's dtype.
    pub fn item<T: Element>(&self) -> Result<T> {
        match self.as_slice()? {
            [item] => Ok(*item),
            items => Err(error!(Shape, "item: an array of shape {} has {} elements, not 1", self.shape, items.len())),
        }
    }

    /// The same elements in another shape of the same size.
    #[track_caller]
    pub fn reshape(self, shape: impl Into<Shape>) -> Result<Self> {
        let location = Location::caller();
        self.reshaped(shape.into()).map_err(|error| error.about("reshape").note(format_args!("at {location}")))
    }

    pub(crate) fn reshaped(self, shape: Shape) -> Result<Self> {
        self.shape.check_reshape(&shape).map_err(|error| self.explain(error))?;
        Ok(Self { shape, ..self })
    }

    /// The same array, which remembers for messages how it was decoded.
    #[cfg(feature = "tensorflow")]
    pub(crate) fn decoded(self, decoding: Decoding) -> Self {
        Self { decoding: Some(Arc::new(decoding)), ..self }
    }

    #[cfg(feature = "tensorflow")]
    pub(crate) fn decoded_like(self, other: &Self) -> Self {
        Self { decoding: other.decoding.clone(), ..self }
    }

    /// If `error` counts this array's elements, and they were decoded from raw bytes, says so in it.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match (error.miscount(), &self.decoding) {
            (Some(miscount), Some(decoding)) if miscount.has == self.shape.size() => decoding.explain(error, miscount),
            _ => error,
        }
    }

    pub(crate) fn is_decoded(&self) -> bool {
        self.decoding.is_some()
    }

    /// A copy in another dtype, converted as Rust's `as` does. Anything but zero is `true`.
    pub fn cast(&self, dtype: DType) -> Self {
        let data = with_element!(dtype, T => T::into_data(self.scalars().map(Scalar::to).collect()));
        Self { decoding: self.decoding.clone(), ..Self::own(self.shape(), data) }
    }

    #[inline]
    pub(crate) fn dims(&self) -> &Shape {
        &self.shape
    }

    #[inline]
    pub(super) fn data(&self) -> &Data {
        &self.data
    }

    /// Whether the elements are in the array itself, and not behind a pointer that clones share.
    #[inline]
    pub(super) fn is_own(&self) -> bool {
        matches!(self.data, Storage::Own(_))
    }

    #[inline]
    pub(super) fn parts_mut(&mut self) -> (&Shape, &mut Data) {
        (&self.shape, &mut self.data)
    }

    pub(crate) fn ty(&self) -> Type {
        Type::new(self.dtype(), &self.shape)
    }

    /// The element at a row-major position.
    pub(crate) fn get(&self, position: usize) -> Scalar {
        match &*self.data {
            Data::F32(values) => Scalar::F32(values[position]),
            Data::F64(values) => Scalar::F64(values[position]),
            Data::I32(values) => Scalar::I32(values[position]),
            Data::I64(values) => Scalar::I64(values[position]),
            Data::U8(values) => Scalar::U8(values[position]),
            Data::Bool(values) => Scalar::Bool(values[position]),
        }
    }

    /// Sets the element at a row-major position, converting `value` to the array's dtype.
    pub(crate) fn set(&mut self, position: usize, value: Scalar) {
        with_element!(self.dtype(), T => T::vec(&mut self.data).expect("own dtype")[position] = value.to::<T>());
    }

    pub(crate) fn scalars(&self) -> impl Iterator<Item = Scalar> + '_ {
        (0..self.shape.size()).map(|position| self.get(position))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        with_element!(self.dtype(), T => bytemuck::cast_slice(T::slice(&self.data).expect("own dtype")))
    }

    /// The elements as files store them.
    #[cfg(any(feature = "safetensors", feature = "tensorflow"))]
    pub(crate) fn little_endian_bytes(&self) -> std::borrow::Cow<'_, [u8]> {
        let mut bytes = std::borrow::Cow::Borrowed(self.bytes());
        if cfg!(target_endian = "big") {
            bytes.to_mut().chunks_exact_mut(self.dtype().size()).for_each(<[u8]>::reverse);
        }
        bytes
    }

    fn vec<T: Element>(&mut self) -> Result<&mut Vec<T>> {
        let dtype = self.dtype();
        T::vec(&mut self.data).ok_or_else(|| not_of::<T>(dtype))
    }
}

fn not_of<T: Element>(dtype: DType) -> Error {
    error!(DType, "the array holds {dtype}, not {}", T::DTYPE)
}

impl<T: Element> From<T> for Array {
    fn from(value: T) -> Self {
        Self::own(Shape::default(), T::into_data(vec![value]))
    }
}

impl<T: Element> From<Vec<T>> for Array {
    fn from(values: Vec<T>) -> Self {
        Self::own([values.len()].into(), T::into_data(values))
    }
}

impl<T: Element> From<&[T]> for Array {
    fn from(values: &[T]) -> Self {
        values.to_vec().into()
    }
}

impl<T: Element, const N: usize> From<[T; N]> for Array {
    fn from(values: [T; N]) -> Self {
        values.to_vec().into()
    }
}

impl<T: Element, const M: usize, const N: usize> From<[[T; N]; M]> for Array {
    fn from(rows: [[T; N]; M]) -> Self {
        Self::own([M, N].into(), T::into_data(rows.as_flattened().to_vec()))
    }
}

impl<T: Element, const L: usize, const M: usize, const N: usize> From<[[[T; N]; M]; L]> for Array {
    fn from(matrices: [[[T; N]; M]; L]) -> Self {
        Self::own([L, M, N].into(), T::into_data(matrices.as_flattened().as_flattened().to_vec()))
    }
}

impl From<&Array> for Array {
    fn from(array: &Array) -> Self {
        array.clone()
    }
}
