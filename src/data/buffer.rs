//! Memory that a [`Runner`](crate::Runner) reads and writes in place.

use std::fmt::Display;
use std::iter::zip;
use std::ptr::NonNull;

use super::{Array, DType, Data, Element, Type};
use crate::error::{Error, count, error};

/// Elements that a [`Runner`](crate::Runner) can read: an [`Array`], a `Vec`, a Rust array, a slice or one scalar.
///
/// With their features, so are ndarray's and nalgebra's types, if they are contiguous in row-major order.
///
/// A slice is passed as a reference to the slice reference (`&slice`), since `[T]` cannot become a trait object.
pub trait Buffer: Readable {}

/// Elements that a [`Runner`](crate::Runner) can write: an [`Array`], a `Vec`, a Rust array, a slice or one scalar.
pub trait BufferMut: Buffer + Writable {}

/// Where a buffer's elements are. Generated code trusts this, so it is made only of a slice that the buffer lends.
pub struct Region<'a> {
    dtype: DType,
    /// Null if the elements are not contiguous in row-major order.
    start: *mut u8,
    len: usize,
    lens: Lens<'a>,
}

enum Lens<'a> {
    /// A flat buffer fits any tensor of its size.
    Flat,
    Of(&'a [usize]),
    /// The first so many of a matrix's.
    #[cfg(feature = "nalgebra")]
    Matrix([usize; 2], usize),
}

/// What a call needs of a buffer.
pub struct Layout {
    dtype: DType,
    len: usize,
    lens: Box<[usize]>,
}

impl Layout {
    pub(crate) fn new(ty: &Type) -> Self {
        Self { dtype: ty.dtype, len: ty.shape.size(), lens: ty.shape[..].into() }
    }
}

impl<'a> Region<'a> {
    fn flat<T: Element>(elements: *const [T]) -> Self {
        Self { dtype: T::DTYPE, start: elements.cast::<u8>().cast_mut(), len: elements.len(), lens: Lens::Flat }
    }

    /// `elements` is `None` if they are not contiguous in row-major order.
    pub(crate) fn shaped<T: Element>(elements: Option<*const [T]>, lens: &'a [usize]) -> Self {
        Self {
            lens: Lens::Of(lens),
            ..Self::flat(elements.unwrap_or(std::ptr::slice_from_raw_parts(std::ptr::null(), 0)))
        }
    }

    #[cfg(feature = "nalgebra")]
    pub(crate) fn matrix<T: Element>(elements: Option<*const [T]>, lens: [usize; 2], rank: usize) -> Self {
        Self { lens: Lens::Matrix(lens, rank), ..Self::shaped(elements, &[]) }
    }

    #[inline]
    fn lens(&self) -> Option<&[usize]> {
        match &self.lens {
            Lens::Flat => None,
            Lens::Of(lens) => Some(lens),
            #[cfg(feature = "nalgebra")]
            Lens::Matrix(lens, rank) => Some(&lens[..*rank]),
        }
    }

    #[inline]
    fn start_if(&self, wanted: &Layout) -> Option<NonNull<u8>> {
        // Comparing the slices would call `memcmp`, which costs more than a scalar function does.
        let is_wanted =
            |lens: &[usize]| lens.len() == wanted.lens.len() && zip(lens, &wanted.lens).all(|(a, b)| a == b);
        let fits = (self.dtype, self.len) == (wanted.dtype, wanted.len) && self.lens().is_none_or(is_wanted);
        NonNull::new(self.start).filter(|_| fits)
    }

    /// Why this cannot be the `subject`, which must have the type `wanted`. The `advice` is for the wrong layout.
    pub(crate) fn misfit(&self, subject: impl Display, wanted: &Type, advice: &str) -> Error {
        let given = match self.lens() {
            _ if self.start.is_null() => {
                return error!(Argument, "{subject} is not contiguous in row-major order; {advice}");
            }
            Some(lens) => Type::new(self.dtype, lens).to_string(),
            None => format!("{} of {}", count(self.len, "element"), self.dtype),
        };
        wanted.misfit(subject, given, self.dtype, self.len)
    }
}

// The checks are provided methods, so that a call makes one virtual call for each buffer and gets one word back.
pub trait Readable {
    fn region(&self) -> Region<'_>;

    /// A copy of the elements, in any shape.
    fn to_array(&self) -> Array;

    fn start_if(&self, wanted: &Layout) -> Option<NonNull<u8>> {
        self.region().start_if(wanted)
    }
}

pub trait Writable: Readable {
    fn region_mut(&mut self) -> Region<'_>;

    fn start_mut_if(&mut self, wanted: &Layout) -> Option<NonNull<u8>> {
        self.region_mut().start_if(wanted)
    }
}

impl<B: Readable> Buffer for B {}
impl<B: Writable> BufferMut for B {}

macro_rules! flat_buffers {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<T: Element, $($generics)*> Readable for $type {
            fn region(&self) -> Region<'_> {
                Region::flat(&self[..])
            }

            fn to_array(&self) -> Array {
                self[..].into()
            }
        }

        impl<T: Element, $($generics)*> Writable for $type {
            fn region_mut(&mut self) -> Region<'_> {
                Region::flat(&raw mut self[..])
            }
        }
    )*};
}

flat_buffers! {
    [const N: usize] [T; N];
    [] Vec<T>;
    [] Box<[T]>;
    [] &mut [T];
}

impl<T: Element> Readable for &[T] {
    fn region(&self) -> Region<'_> {
        Region::flat(*self)
    }

    fn to_array(&self) -> Array {
        (*self).into()
    }
}

impl<T: Element> Readable for T {
    fn region(&self) -> Region<'_> {
        Region::flat(std::slice::from_ref(self))
    }

    fn to_array(&self) -> Array {
        (*self).into()
    }
}

impl<T: Element> Writable for T {
    fn region_mut(&mut self) -> Region<'_> {
        Region::flat(&raw mut *std::slice::from_mut(self))
    }
}

/// Evaluates an expression on the `Vec` in some `Data`. One match, with arms that differ only in a constant, is no branch.
macro_rules! with_vec {
    ($data:expr, |$vec:ident| $body:expr) => {
        with_vec!(@arms $data, $vec, $body, F32, F64, I32, I64, U8, Bool)
    };
    (@arms $data:expr, $vec:ident, $body:expr, $($variant:ident),*) => {
        match $data { $(Data::$variant($vec) => $body,)* }
    };
}

impl Array {
    /// Whether this is the scalar that is `wanted`, in the usual storage. Only a function of scalars is so quick that the
    /// general check matters beside it.
    #[inline]
    fn is_plain_scalar(&self, wanted: &Layout) -> bool {
        self.is_own() && self.dtype() == wanted.dtype && (self.dims().rank() | wanted.lens.len()) == 0
    }
}

/// Keeps `work` out of its caller, which then saves no registers for it.
#[inline(never)]
fn out_of_line<B, R>(buffer: B, wanted: &Layout, work: impl FnOnce(B, &Layout) -> R) -> R {
    work(buffer, wanted)
}

impl Readable for Array {
    #[inline]
    fn region(&self) -> Region<'_> {
        with_vec!(self.data(), |values| Region::shaped(Some(&values[..]), self.dims()))
    }

    fn to_array(&self) -> Array {
        self.clone()
    }

    fn start_if(&self, wanted: &Layout) -> Option<NonNull<u8>> {
        if self.is_plain_scalar(wanted) {
            return NonNull::new(self.region().start);
        }
        out_of_line(self, wanted, |array, wanted| array.region().start_if(wanted))
    }
}

impl Writable for Array {
    #[inline]
    fn region_mut(&mut self) -> Region<'_> {
        let (shape, data) = self.parts_mut();
        with_vec!(data, |values| Region::shaped(Some(&raw mut values[..]), shape))
    }

    fn start_mut_if(&mut self, wanted: &Layout) -> Option<NonNull<u8>> {
        if self.is_plain_scalar(wanted) {
            return NonNull::new(self.region_mut().start);
        }
        out_of_line(self, wanted, |array, wanted| array.region_mut().start_if(wanted))
    }
}
