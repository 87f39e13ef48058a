//! Trees of tensors and of arrays: the arguments and results of transformations.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};
use std::hash::{BuildHasher, Hash};

use super::tensor::Tensor;
use crate::data::{Array, Type};
use crate::error::{Error, Result, bail, ensure};
use crate::sparse::Pattern;

/// What a [`Tree`] holds: [`Tensor`], [`Array`] or [`Variable`](crate::Variable).
pub trait Leaf: Sealed + Clone + Send + Sync + 'static {}

pub trait Sealed {}

impl Sealed for Tensor {}
impl Sealed for Array {}
impl Leaf for Tensor {}
impl Leaf for Array {}

/// A [`Leaf`], or a tuple, array, `Vec`, `BTreeMap` or `HashMap` of trees, or a struct declared with [`tree!`](crate::tree).
/// The leaves of either map are in the order of its keys, and different keys must print differently.
///
/// The same tree holds tensors inside a trace and arrays outside it, so what one call returns can go into the next.
///
/// ```
/// use egrad::prelude::*;
///
/// let parameters = (constant(1.0), vec![constant(2.0), constant(3.0)]);
/// let steps = parameters.map_leaves(|&p| p * 0.5);
/// let updated = parameters.zip_leaves(&steps, |&p, &step| p - step)?;
/// assert_eq!(updated.1[1].eval()?.item::<f64>()?, 1.5);
/// # Ok::<(), egrad::Error>(())
/// ```
pub trait Tree: Sized {
    /// The type of the leaves.
    type Leaf: Leaf;
    /// The same tree with other leaves.
    type With<L: Leaf>: Tree<Leaf = L>;

    /// Gives `visitor` each leaf in order, and what each `Vec` and map holds, and builds the tree of what it returns.
    /// This is the one method to implement; [`tree!`](crate::tree) does it for structs.
    fn walk<'a, L: Leaf>(&'a self, visitor: &mut Visitor<'_, 'a, Self::Leaf, L>) -> Self::With<L>;

    /// The tree of `f` applied to each leaf.
    fn map_leaves<'a, L: Leaf>(&'a self, mut f: impl FnMut(&'a Self::Leaf) -> L) -> Self::With<L> {
        self.walk(&mut Visitor { leaf: &mut f, forks: &mut Vec::new() })
    }

    /// The leaves, in order.
    fn leaves(&self) -> Vec<&Self::Leaf> {
        flatten(self).0
    }

    /// The tree of `f` applied to each pair of corresponding leaves. Fails if the trees differ in lengths or keys.
    fn zip_leaves<Other, L: Leaf>(
        &self,
        other: &Other,
        mut f: impl FnMut(&Self::Leaf, &Other::Leaf) -> L,
    ) -> Result<Self::With<L>>
    where
        Other: Tree<With<Self::Leaf> = Self>,
    {
        let ((_, ours), (others, theirs)) = (flatten(self), flatten(other));
        check_keys(&ours, &theirs).map_err(|error| error.about("zip_leaves"))?;
        ensure!(ours == theirs, Argument, "zip_leaves: the trees' vectors have lengths {ours:?} and {theirs:?}");
        let mut position = 0;
        Ok(self.map_leaves(|leaf| {
            position += 1;
            f(leaf, others[position - 1])
        }))
    }
}

/// What the type of a tree does not tell of it: the length of a `Vec`, the keys of a map, or a sparse matrix's pattern.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Fork {
    Len(usize),
    Keys(Vec<String>),
    Pattern(Pattern),
}

impl fmt::Debug for Fork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Len(len) => write!(f, "{len}"),
            Self::Keys(keys) => f.debug_set().entries(keys).finish(),
            Self::Pattern(pattern) => write!(f, "{pattern:?}"),
        }
    }
}

/// Fails if the first difference between two trees is in the keys of a map, or in a pattern.
fn check_keys(a: &[Fork], b: &[Fork]) -> Result<()> {
    match a.iter().zip(b).find(|(a, b)| a != b) {
        Some((a @ Fork::Keys(_), b)) => bail!(Argument, "two maps that must be alike have the keys {a:?} and {b:?}"),
        Some((Fork::Pattern(_), _)) => {
            bail!(Argument, "two sparse matrices that must be alike have different patterns")
        }
        _ => Ok(()),
    }
}

/// Fails unless two trees of one type have the same forks.
pub(crate) fn check_alike<T: Tree>(a: &T, b: &T) -> Result<()> {
    let (a, b) = (flatten(a).1, flatten(b).1);
    check_keys(&a, &b)?;
    ensure!(a == b, Argument, "two trees that must be alike have vectors of the lengths {a:?} and {b:?}");
    Ok(())
}

fn flatten<T: Tree>(tree: &T) -> (Vec<&T::Leaf>, Vec<Fork>) {
    let (mut leaves, mut forks) = (Vec::new(), Vec::new());
    let mut collect = |leaf| {
        leaves.push(leaf);
        Tensor::PLACEHOLDER
    };
    tree.walk(&mut Visitor { leaf: &mut collect, forks: &mut forks });
    (leaves, forks)
}

/// The state of a [`Tree::walk`], which an implementation hands on to each of its parts.
pub struct Visitor<'v, 'a, From, To> {
    leaf: &'v mut dyn FnMut(&'a From) -> To,
    pub(super) forks: &'v mut Vec<Fork>,
}

/// A [`Tree`] of tensors.
pub trait Tensors: Tree<Leaf = Tensor, With<Tensor> = Self> {}

impl<T: Tree<Leaf = Tensor, With<Tensor> = T>> Tensors for T {}

/// What [`Jit::call`](crate::Jit::call) accepts: a tree of arrays, of references to them, or of Rust scalars.
pub trait Argument {
    /// The tree that the function gets.
    type Tensors;

    /// Gives `arguments` each array in order, and builds the tree of the tensors that stand for them.
    /// [`tree!`](crate::tree) implements it for structs.
    fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> Self::Tensors;
}

/// The state of an [`Argument::bind`], which an implementation hands on to each of its parts.
#[derive(Default)]
pub struct Arguments<'a> {
    pub(crate) arrays: Vec<Cow<'a, Array>>,
    /// They tell trees of the same leaves apart.
    pub(crate) forks: Vec<Fork>,
    /// The tensors to hand out, last first. A call that only looks for compiled code has none.
    tensors: Vec<Tensor>,
    /// Why a leaf could not be made an array.
    refusal: Option<Error>,
    /// While tensors are handed out: the fields and positions that lead to the current part, and those of each leaf so far.
    path: Vec<Key>,
    paths: Vec<Vec<Key>>,
}

/// Which part of a tree something is.
#[derive(Clone)]
pub(crate) enum Key {
    /// Of a struct or of a map.
    Field(Cow<'static, str>),
    Position(usize),
}

impl<'a> Arguments<'a> {
    pub(crate) fn of(argument: &'a impl Argument) -> Result<Self> {
        let mut arguments = Self::default();
        argument.bind(&mut arguments);
        arguments.refusal.take().map_or(Ok(arguments), Err)
    }

    /// The tree like `argument` whose leaves are `tensors`, and the path to each of them.
    pub(crate) fn substitute<A: Argument>(argument: &'a A, mut tensors: Vec<Tensor>) -> (A::Tensors, Vec<Vec<Key>>) {
        tensors.reverse();
        let mut arguments = Self { tensors, ..Self::default() };
        (argument.bind(&mut arguments), arguments.paths)
    }

    /// Binds a field of a struct, for [`tree!`](crate::tree).
    #[doc(hidden)]
    pub fn field<A: Argument>(&mut self, name: &'static str, part: &'a A) -> A::Tensors {
        self.part(Key::Field(name.into()), part)
    }

    fn part<A: Argument>(&mut self, key: Key, part: &'a A) -> A::Tensors {
        if self.tensors.is_empty() {
            return part.bind(self);
        }
        self.path.push(key);
        let tensors = part.bind(self);
        self.path.pop();
        tensors
    }

    fn next_tensor(&mut self) -> Option<Tensor> {
        self.tensors.pop().inspect(|_| self.paths.push(self.path.clone()))
    }

    /// For a leaf that must be copied, which is not done again while tensors are handed out.
    #[cfg(any(feature = "nalgebra", feature = "ndarray"))]
    pub(crate) fn push_copy(&mut self, copy: impl FnOnce() -> Result<Array>) -> Tensor {
        self.next_tensor().unwrap_or_else(|| {
            match copy() {
                Ok(array) => self.arrays.push(Cow::Owned(array)),
                Err(error) => self.refusal = Some(error),
            }
            Tensor::PLACEHOLDER
        })
    }

    fn push(&mut self, array: Cow<'a, Array>) -> Tensor {
        self.arrays.push(array);
        self.next_tensor().unwrap_or(Tensor::PLACEHOLDER)
    }

    pub(crate) fn types(&self) -> Vec<Type> {
        self.arrays.iter().map(|array| array.ty()).collect()
    }
}

impl<T: Leaf> Tree for T {
    type Leaf = T;
    type With<L: Leaf> = L;

    fn walk<'a, L: Leaf>(&'a self, visitor: &mut Visitor<'_, 'a, T, L>) -> L {
        (visitor.leaf)(self)
    }
}

impl<T: Tree> Tree for Vec<T> {
    type Leaf = T::Leaf;
    type With<L: Leaf> = Vec<T::With<L>>;

    fn walk<'a, L: Leaf>(&'a self, visitor: &mut Visitor<'_, 'a, T::Leaf, L>) -> Self::With<L> {
        visitor.forks.push(Fork::Len(self.len()));
        self.iter().map(|part| part.walk(visitor)).collect()
    }
}

impl<T: Tree, const N: usize> Tree for [T; N] {
    type Leaf = T::Leaf;
    type With<L: Leaf> = [T::With<L>; N];

    fn walk<'a, L: Leaf>(&'a self, visitor: &mut Visitor<'_, 'a, T::Leaf, L>) -> Self::With<L> {
        self.each_ref().map(|part| part.walk(visitor))
    }
}

impl Argument for Array {
    type Tensors = Tensor;

    fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> Tensor {
        arguments.push(Cow::Borrowed(self))
    }
}

macro_rules! scalars {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            type Tensors = Tensor;

            fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> Tensor {
                arguments.push(Cow::Owned(Array::from(*self)))
            }
        }
    )*};
}

scalars!(f32, f64, i32, i64, u8, bool);

/// No data, for a solver's problem that needs none.
impl Argument for () {
    type Tensors = ();

    fn bind<'a>(&'a self, _: &mut Arguments<'a>) {}
}

impl<T: Argument> Argument for &T {
    type Tensors = T::Tensors;

    fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> T::Tensors {
        T::bind(self, arguments)
    }
}

impl<T: Argument> Argument for Vec<T> {
    type Tensors = Vec<T::Tensors>;

    fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> Self::Tensors {
        arguments.forks.push(Fork::Len(self.len()));
        self.iter().enumerate().map(|(position, part)| arguments.part(Key::Position(position), part)).collect()
    }
}

impl<T: Argument, const N: usize> Argument for [T; N] {
    type Tensors = [T::Tensors; N];

    fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> Self::Tensors {
        std::array::from_fn(|position| arguments.part(Key::Position(position), &self[position]))
    }
}

macro_rules! maps {
    ($($map:ident $(with $hasher:ident)?: $($bound:ident)*;)*) => {$(
        impl<K: Ord + Clone + Display $(+ $bound)*, T: Tree $(, $hasher: BuildHasher + Default)?> Tree for $map<K, T $(, $hasher)?> {
            type Leaf = T::Leaf;
            type With<L: Leaf> = $map<K, T::With<L> $(, $hasher)?>;

            fn walk<'a, L: Leaf>(&'a self, visitor: &mut Visitor<'_, 'a, T::Leaf, L>) -> Self::With<L> {
                in_order(self, visitor.forks).map(|(key, part)| (key.clone(), part.walk(visitor))).collect()
            }
        }

        impl<K: Ord + Clone + Display $(+ $bound)*, T: Argument $(, $hasher: BuildHasher + Default)?> Argument
            for $map<K, T $(, $hasher)?>
        {
            type Tensors = $map<K, T::Tensors $(, $hasher)?>;

            fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> Self::Tensors {
                let parts = in_order(self, &mut arguments.forks);
                parts.map(|(key, part)| (key.clone(), arguments.part(Key::Field(key.to_string().into()), part))).collect()
            }
        }
    )*};
}

maps! {
    BTreeMap: ;
    HashMap with S: Hash;
}

/// The entries of a map by their keys, which are added to `forks`.
fn in_order<'a, K: Ord + Display + 'a, T: 'a>(
    map: impl IntoIterator<Item = (&'a K, &'a T)>,
    forks: &mut Vec<Fork>,
) -> std::collections::btree_map::IntoIter<&'a K, &'a T> {
    let sorted = BTreeMap::from_iter(map);
    forks.push(Fork::Keys(sorted.keys().map(ToString::to_string).collect()));
    sorted.into_iter()
}

macro_rules! tuples {
    ($((A 0 $(, $type:ident $field:tt)*))*) => {$(
        impl<A: Tree $(, $type: Tree<Leaf = A::Leaf>)*> Tree for (A, $($type,)*) {
            type Leaf = A::Leaf;
            type With<L: Leaf> = (A::With<L>, $($type::With<L>,)*);

            fn walk<'a, L: Leaf>(&'a self, visitor: &mut Visitor<'_, 'a, A::Leaf, L>) -> Self::With<L> {
                (self.0.walk(visitor), $(self.$field.walk(visitor),)*)
            }
        }

        impl<A: Argument $(, $type: Argument)*> Argument for (A, $($type,)*) {
            type Tensors = (A::Tensors, $($type::Tensors,)*);

            fn bind<'a>(&'a self, arguments: &mut Arguments<'a>) -> Self::Tensors {
                (arguments.part(Key::Position(0), &self.0), $(arguments.part(Key::Position($field), &self.$field),)*)
            }
        }
    )*};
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

/// Declares a struct that is a [`Tree`]. Its one type parameter is the leaf, and each field is a tree of that. In the graph
/// of a [`jit`](crate::jit), the inputs are named for the fields.
///
/// ```
/// use egrad::prelude::*;
///
/// egrad::tree! {
///     #[derive(Clone, Debug)]
///     struct Line<T> {
///         slope: T,
///         offset: T,
///     }
/// }
///
/// let gradient = jit(grad(|line: Line<Tensor>| (line.slope * 3.0 + line.offset).square()));
/// let at = Line { slope: Array::from(1.0), offset: Array::from(2.0) };
/// let slopes: Line<Array> = gradient.call(&at)?;
/// assert_eq!(slopes.slope.item::<f64>()?, 30.0);
/// # Ok::<(), egrad::Error>(())
/// ```
#[macro_export]
macro_rules! tree {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident<$leaf:ident $(= $default:ty)?> {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty),+ $(,)?
        }
    )+) => {$(
        $(#[$attribute])*
        $visibility struct $name<$leaf $(= $default)?> {
            $($(#[$field_attribute])* $field_visibility $field: $type,)+
        }

        impl<$leaf: $crate::Leaf> $crate::Tree for $name<$leaf> {
            type Leaf = $leaf;
            type With<NewLeaf: $crate::Leaf> = $name<NewLeaf>;

            fn walk<'a, NewLeaf: $crate::Leaf>(
                &'a self,
                visitor: &mut $crate::Visitor<'_, 'a, $leaf, NewLeaf>,
            ) -> $name<NewLeaf> {
                $name { $($field: $crate::Tree::walk(&self.$field, visitor),)+ }
            }
        }

        impl<$leaf: $crate::Argument<Tensors = $crate::Tensor>> $crate::Argument for $name<$leaf> {
            type Tensors = $name<$crate::Tensor>;

            fn bind<'a>(&'a self, arguments: &mut $crate::Arguments<'a>) -> Self::Tensors {
                $name { $($field: arguments.field(stringify!($field), &self.$field),)+ }
            }
        }
    )+};
}
