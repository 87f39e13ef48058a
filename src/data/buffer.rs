//! Memory that a [`Runner`](crate::Runner) reads and writes in place.

use std::ptr::NonNull;

use super::{Array, DType, Data, Element, Shape, Type};

/// Elements that a [`Runner`](crate::Runner) can read: an [`Array`], a `Vec`, a Rust array, a slice or one scalar.
///
/// A slice is passed as a reference to the slice reference (`&slice`), since `[T]` cannot become a trait object.
pub trait Buffer: Readable {}

/// Elements that a [`Runner`](crate::Runner) can write: an [`Array`], a `Vec`, a Rust array, a slice or one scalar.
pub trait BufferMut: Writable {}

/// Where a buffer's elements are. Generated code trusts this, so only this file makes one.
pub struct Region<'a> {
    pub(crate) dtype: DType,
    start: *mut u8,
    pub(crate) len: usize,
    /// Flat buffers have no shape, and fit any tensor of their size.
    pub(crate) shape: Option<&'a Shape>,
}

/// What a call needs of a buffer.
pub struct Layout {
    ty: Type,
    len: usize,
}

impl Layout {
    pub(crate) fn new(ty: &Type) -> Self {
        Self { ty: ty.clone(), len: ty.shape.size() }
    }
}

impl Region<'_> {
    fn flat<T: Element>(elements: *const [T]) -> Self {
        Self { dtype: T::DTYPE, start: elements.cast::<u8>().cast_mut(), len: elements.len(), shape: None }
    }

    #[inline]
    fn start_if(&self, wanted: &Layout) -> Option<NonNull<u8>> {
        let fits = (self.dtype, self.len) == (wanted.ty.dtype, wanted.len)
            && self.shape.is_none_or(|shape| *shape == wanted.ty.shape);
        NonNull::new(self.start).filter(|_| fits)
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

impl Readable for Array {
    #[inline]
    fn region(&self) -> Region<'_> {
        Region { shape: Some(self.dims()), ..with_vec!(self.data(), |values| Region::flat(&values[..])) }
    }

    fn to_array(&self) -> Array {
        self.clone()
    }
}

impl Writable for Array {
    #[inline]
    fn region_mut(&mut self) -> Region<'_> {
        let (shape, data) = self.parts_mut();
        Region { shape: Some(shape), ..with_vec!(data, |values| Region::flat(&raw mut values[..])) }
    }
}
