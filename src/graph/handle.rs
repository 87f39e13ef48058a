//! The ways to point at something in a graph, alone or in nests. Both traits are sealed.

use super::{Operation, Variable};
use crate::data::Array;
use crate::trace::Tensor;

/// A [`Tensor`], a [`Variable`], an [`Operation`], or the name of one.
pub trait Handle: ToReference {}

impl<T: ToReference + ?Sized> Handle for T {}

pub trait ToReference {
    fn reference(&self) -> Reference<'_>;
}

#[derive(Clone, Copy)]
pub enum Reference<'a> {
    Tensor(Tensor),
    Name(&'a str),
}

/// What a [`Session`](crate::Session) can run: a [`Handle`], or a tuple, array, slice or `Vec` of fetches.
///
/// The result is nested in the same way. A tensor, a variable or a name gives an [`Array`], and an [`Operation`] gives
/// `()`. The name of an op without results gives an empty array. A summary op gives its summary.
///
/// It cannot be implemented outside egrad.
pub trait Fetch {
    /// What a run returns for it.
    type Output;

    /// Its handles, in order.
    #[doc(hidden)]
    fn references(&self) -> Vec<Reference<'_>>;

    /// Takes one array for each handle.
    #[doc(hidden)]
    fn assemble(&self, next: &mut dyn FnMut() -> Array) -> Self::Output;
}

macro_rules! handles {
    ($($type:ty: |$handle:ident| $reference:expr, $output:ty: $convert:expr;)*) => {$(
        impl ToReference for $type {
            fn reference(&self) -> Reference<'_> {
                let $handle = self;
                $reference
            }
        }

        impl Fetch for $type {
            type Output = $output;

            fn references(&self) -> Vec<Reference<'_>> {
                vec![self.reference()]
            }

            fn assemble(&self, next: &mut dyn FnMut() -> Array) -> $output {
                $convert(next())
            }
        }
    )*};
}

handles! {
    Tensor: |tensor| Reference::Tensor(*tensor), Array: Array::from;
    Variable: |variable| Reference::Tensor(variable.read()), Array: Array::from;
    Operation: |operation| Reference::Tensor(operation.place), (): drop;
    str: |name| Reference::Name(name), Array: Array::from;
    String: |name| Reference::Name(name), Array: Array::from;
}

impl<T: ToReference + ?Sized> ToReference for &T {
    fn reference(&self) -> Reference<'_> {
        T::reference(self)
    }
}

macro_rules! nests {
    ($([$($generics:tt)*] $type:ty, $output:ty, |$nest:ident, $next:ident| $references:expr, $assemble:expr;)*) => {$(
        impl<$($generics)*> Fetch for $type {
            type Output = $output;

            fn references(&self) -> Vec<Reference<'_>> {
                let $nest = self;
                $references
            }

            fn assemble(&self, $next: &mut dyn FnMut() -> Array) -> $output {
                let $nest = self;
                $assemble
            }
        }
    )*};
}

nests! {
    [T: Fetch + ?Sized] &T, T::Output, |it, next| T::references(it), T::assemble(it, next);
    [T: Fetch] Vec<T>, Vec<T::Output>, |all, next| all[..].references(), all[..].assemble(next);
    [T: Fetch] [T], Vec<T::Output>,
        |all, next| all.iter().flat_map(T::references).collect(), all.iter().map(|part| part.assemble(next)).collect();
    [T: Fetch, const N: usize] [T; N], [T::Output; N],
        |all, next| all[..].references(), all.each_ref().map(|part| part.assemble(next));
}

macro_rules! tuples {
    ($(($($type:ident $field:tt),*))*) => {
        nests! {$(
            [$($type: Fetch),*] ($($type,)*), ($($type::Output,)*),
                |all, next| [$(all.$field.references()),*].concat(), ($(all.$field.assemble(next),)*);
        )*}
    };
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
