//! Shapes, and the types of tensors.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Index};
use std::slice::SliceIndex;

use smallvec::SmallVec;

use super::DType;
use crate::error::{Error, ErrorKind, Result, count, ensure, error, list};

/// A short list of lengths, axes or strides.
pub(crate) type Dims = SmallVec<[usize; 4]>;

/// The most elements that a tensor may have. It keeps every byte offset far from overflow.
const MAX_ELEMENTS: u64 = 1 << 48;
/// The most axes that a tensor may have. It bounds the depth of loop nests and nested lists.
const MAX_RANK: usize = 100;

/// The lengths of a tensor's axes. It dereferences to `[usize]`, so `shape.len()` is the rank.
///
/// ```
/// let shape = egrad::Shape::from([2, 3]);
/// assert_eq!(shape, [2, 3]);
/// assert_eq!((shape.rank(), shape.size(), shape[1]), (2, 6, 3));
/// assert_eq!(shape.to_string(), "(2, 3)");
/// ```
#[derive(Clone, Default)]
pub struct Shape {
    dims: Dims,
    /// The shape of a poisoned tensor carries its error into whichever op it is given to.
    poison: Option<Error>,
}

impl Shape {
    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements: 1 for a scalar.
    pub fn size(&self) -> usize {
        self.dims.iter().fold(1, |size, &len| size.saturating_mul(len))
    }

    pub(crate) fn poisoned(error: Error) -> Self {
        Self { dims: Dims::new(), poison: Some(error) }
    }

    pub(crate) fn poison(&self) -> Option<&Error> {
        self.poison.as_ref()
    }

    /// Fails if no tensor can have this shape.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(error) = &self.poison {
            return Err(error.clone());
        }
        ensure!(self.rank() <= MAX_RANK, Limit, "a tensor has at most {MAX_RANK} axes, not {}", self.rank());
        // An empty axis does not excuse the others: strides are products of them.
        let span = self.iter().fold(1, |size: u64, &len| size.saturating_mul(len.max(1) as u64));
        ensure!(span <= MAX_ELEMENTS, Limit, "shape {self} is too large: a tensor holds at most 2^48 elements");
        Ok(())
    }

    /// Fails unless the elements of this shape fill `to`.
    pub(crate) fn check_reshape(&self, to: &Self) -> Result<()> {
        to.check()?;
        let (has, needs) = (self.size(), to.size());
        if has == needs {
            return Ok(());
        }
        Err(error!(Shape, "{self} has {}, but {to} needs {needs}", count(has, "element")).miscounted(has, needs))
    }

    /// Row-major strides, in elements.
    pub(crate) fn strides(&self) -> Dims {
        let mut strides = Dims::from_elem(1, self.rank());
        for axis in (1..self.rank()).rev() {
            strides[axis - 1] = strides[axis] * self[axis];
        }
        strides
    }

    /// The common shape under NumPy's broadcasting, if there is one.
    pub(crate) fn broadcast(&self, other: &Self) -> Option<Self> {
        let (long, short) = if self.rank() >= other.rank() { (self, other) } else { (other, self) };
        let mut dims = long.dims.clone();
        for (len, &other_len) in dims.iter_mut().rev().zip(short.iter().rev()) {
            match (*len, other_len) {
                (1, _) => *len = other_len,
                (_, 1) => {}
                _ if *len == other_len => {}
                _ => return None,
            }
        }
        Some(dims.into_iter().collect())
    }

    pub(crate) fn broadcasts_to(&self, target: &Self) -> bool {
        self.broadcast(target).as_ref() == Some(target)
    }

    /// This shape with `axis` replaced by any number of axes.
    pub(crate) fn splice(&self, axis: usize, lens: &[usize]) -> Self {
        self[..axis].iter().chain(lens).chain(&self[axis + 1..]).copied().collect()
    }

    /// This shape with a new axis.
    pub(crate) fn insert(&self, axis: usize, len: usize) -> Self {
        let mut shape = self.clone();
        shape.dims.insert(axis, len);
        shape
    }

    /// This shape without its axes of length 1, which do not affect the order of the elements.
    pub(crate) fn squeezed(&self) -> Self {
        self.iter().copied().filter(|&len| len != 1).collect()
    }

    /// The index of the element at a row-major position.
    pub(crate) fn index_at(&self, position: usize) -> Dims {
        self.iter().zip(self.strides()).map(|(len, stride)| position / stride % len).collect()
    }

    /// Every index into this shape, in row-major order.
    pub(crate) fn indices(&self) -> impl Iterator<Item = Dims> + use<> {
        let (dims, strides) = (self.dims.clone(), self.strides());
        (0..self.size()).map(move |flat| dims.iter().zip(&strides).map(|(len, stride)| flat / stride % len).collect())
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.dims
    }
}

/// Indexes like a slice, except that the shape of a poisoned tensor reads as ones instead of panicking.
impl<I: SliceIndex<[usize]>> Index<I> for Shape {
    type Output = I::Output;

    fn index(&self, index: I) -> &I::Output {
        if self.poison.is_some() { &[1; MAX_RANK][index] } else { &self.dims[..][index] }
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(dims: I) -> Self {
        Self { dims: dims.into_iter().collect(), poison: None }
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(dims: [usize; N]) -> Self {
        dims.into_iter().collect()
    }
}

impl From<&[usize]> for Shape {
    fn from(dims: &[usize]) -> Self {
        dims.iter().copied().collect()
    }
}

impl From<Vec<usize>> for Shape {
    fn from(dims: Vec<usize>) -> Self {
        dims.into_iter().collect()
    }
}

impl<const N: usize> From<&[usize; N]> for Shape {
    fn from(dims: &[usize; N]) -> Self {
        Self::from(*dims)
    }
}

impl From<&Vec<usize>> for Shape {
    fn from(dims: &Vec<usize>) -> Self {
        Self::from(&dims[..])
    }
}

impl From<&Shape> for Shape {
    fn from(shape: &Shape) -> Self {
        shape.clone()
    }
}

impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // Shapes are so short that a call to `memcmp` would cost more than the comparison.
        self.rank() == other.rank() && self.iter().zip(other.iter()).all(|(a, b)| a == b)
    }
}

impl Eq for Shape {}

impl<const N: usize> PartialEq<[usize; N]> for Shape {
    fn eq(&self, other: &[usize; N]) -> bool {
        self.dims[..] == other[..]
    }
}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.dims.hash(state);
    }
}

/// Prints as NumPy does: `()`, `(3,)`, `(2, 3)`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.poison {
            Some(_) => f.write_str("<unknown>"),
            None => write!(f, "({}{})", list(self.iter()), if self.rank() == 1 { "," } else { "" }),
        }
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dims.fmt(f)
    }
}

/// What is known of a tensor before it is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub dtype: DType,
    pub shape: Shape,
}

impl Type {
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    pub fn with_shape(&self, shape: impl Into<Shape>) -> Self {
        Self::new(self.dtype, shape)
    }

    /// Without the first axis.
    pub fn row(&self) -> Self {
        self.with_shape(self.shape.splice(0, &[]))
    }

    /// With a new first axis.
    pub fn stacked(&self, len: usize) -> Self {
        self.with_shape(self.shape.insert(0, len))
    }

    pub fn bytes(&self) -> usize {
        self.shape.size() * self.dtype.size()
    }

    /// The error for a `subject` that must have this type, and was given as `given`.
    pub fn misfit(&self, subject: impl fmt::Display, given: impl fmt::Display, dtype: DType, size: usize) -> Error {
        let kind = if dtype == self.dtype { ErrorKind::Shape } else { ErrorKind::DType };
        Error::new(kind, format!("{subject} must be {self}, not {given}")).miscounted(size, self.shape.size())
    }
}

/// Prints as `f32[2, 3]`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.dtype, list(self.shape.iter()))
    }
}
