//! `jit`: a Rust closure that is traced and compiled once for each signature that it is called with.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::{Compiled, Function, input_names};
use crate::data::{Array, Type};
use crate::error::{Result, bail};
use crate::options::Options;
use crate::trace::{Argument, Arguments, Fork, Tensors, input, record_function};

const DEFAULT_CAPACITY: usize = 64;
/// How many signatures keep their scratch memory between calls: enough for full and last batches, to train and to test.
const WARM_SIGNATURES: usize = 4;

/// Turns a function of tensors into one of arrays. `jit` goes outermost: `jit(grad(f))`.
///
/// The function is traced and compiled on the first call with each combination of shapes and dtypes, so it should do
/// nothing but build its result from its argument and from constants.
///
/// ```
/// use egrad::prelude::*;
///
/// let hypot = jit(|(a, b): (Tensor, Tensor)| (a.square() + b.square()).sqrt());
/// assert_eq!(hypot.call((3.0, 4.0))?.item::<f64>()?, 5.0);
/// # Ok::<(), egrad::Error>(())
/// ```
pub fn jit<A: Tensors, B: Tensors>(f: impl Fn(A) -> B + Send + Sync + 'static) -> Jit<A, B> {
    Jit { f: Box::new(f), options: Options::new(), capacity: DEFAULT_CAPACITY, cache: Mutex::default() }
}

/// A function from the tree of tensors `A` to the tree `B`, compiled on demand. See [`jit`].
pub struct Jit<A, B> {
    f: Box<dyn Fn(A) -> B + Send + Sync>,
    options: Options,
    capacity: usize,
    cache: Mutex<Cache<B>>,
}

/// The types of the arrays, and the forks of the tree that holds them.
type Signature = (Vec<Type>, Vec<Fork>);

/// Filled outside the cache's lock, so that compiling for one signature does not hold up calls with another.
type Entry<B> = Arc<OnceLock<Result<Instance<B>>>>;

/// The latest used comes first, so a repeated call finds its entry at once.
type Cache<B> = VecDeque<(Signature, Entry<B>)>;

struct Instance<B> {
    function: Function,
    /// The shape of the result. Its handles are stale.
    results: B,
    compiled: OnceLock<Result<Compiled>>,
}

impl<B> Instance<B> {
    fn release_scratch(&self) {
        if let Some(Ok(compiled)) = self.compiled.get() {
            compiled.release_scratch();
        }
    }
}

impl<A: Tensors, B: Tensors> Jit<A, B> {
    /// Compiles with these options from now on.
    #[must_use]
    pub fn with_options(self, options: Options) -> Self {
        Self { options, cache: Mutex::default(), ..self }
    }

    /// Keeps code for this many signatures, 64 unless told and at least 1. The one unused for longest goes first.
    #[must_use]
    pub fn with_capacity(self, capacity: usize) -> Self {
        Self { capacity: capacity.max(1), cache: Mutex::default(), ..self }
    }

    /// Calls the function on a tree of arrays, references to them, or Rust scalars, and returns a tree of arrays.
    pub fn call(&self, argument: impl Argument<Tensors = A>) -> Result<B::With<Array>> {
        self.with_instance(&argument, |instance, arguments| {
            let mut outputs = self.code(instance)?.call_borrowed(&arguments.arrays)?.into_iter();
            Ok(instance.results.map_leaves(|_| outputs.next().expect("one output for each leaf")))
        })
    }

    /// The function as it is traced for this argument's shapes and dtypes. Its inputs are the argument's leaves.
    pub fn function(&self, argument: impl Argument<Tensors = A>) -> Result<Function> {
        self.with_instance(&argument, |instance, _| Ok(instance.function.clone()))
    }

    /// The code for this argument's shapes and dtypes, from which to get a [`Runner`](crate::Runner).
    pub fn compiled(&self, argument: impl Argument<Tensors = A>) -> Result<Compiled> {
        self.with_instance(&argument, |instance, _| self.code(instance).cloned())
    }

    fn code<'i>(&self, instance: &'i Instance<B>) -> Result<&'i Compiled> {
        instance.compiled.get_or_init(|| instance.function.compile_with(&self.options)).as_ref().map_err(Clone::clone)
    }

    fn with_instance<R>(
        &self,
        argument: &impl Argument<Tensors = A>,
        then: impl FnOnce(&Instance<B>, &Arguments<'_>) -> Result<R>,
    ) -> Result<R> {
        let mut arguments = Arguments::of(argument)?;
        let entry = self.entry((arguments.types(), std::mem::take(&mut arguments.forks)));
        let instance = entry.get_or_init(|| {
            let (function, results) = trace_call(&self.f, argument, &arguments.types())?;
            Ok(Instance { function, results, compiled: OnceLock::new() })
        });
        then(instance.as_ref().map_err(|error| super::explain(error.clone(), &arguments.arrays))?, &arguments)
    }

    fn entry(&self, signature: Signature) -> Entry<B> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let position = cache.iter().position(|(known, _)| *known == signature);
        let entry = position.and_then(|it| cache.remove(it)).map_or_else(Entry::default, |(_, entry)| entry);
        cache.push_front((signature, Arc::clone(&entry)));
        let warm = WARM_SIGNATURES.min(self.capacity);
        if position.is_none_or(|it| it >= warm) {
            let cooled = cache.get(warm).and_then(|(_, entry)| entry.get()?.as_ref().ok());
            cooled.into_iter().for_each(Instance::release_scratch);
        }
        cache.truncate(self.capacity);
        entry
    }
}

/// Traces `f` with an input for each array of `argument`, whose types are `types`.
pub(super) fn trace_call<A, B: Tensors>(
    f: impl FnOnce(A) -> B,
    argument: &impl Argument<Tensors = A>,
    types: &[Type],
) -> Result<(Function, B)> {
    // Refused here, since an error from `input` would give this file as its place.
    types.iter().try_for_each(|ty| ty.shape.check())?;
    let mut paths = Vec::new();
    let (mut graph, results) = record_function(|| {
        let inputs =
            types.iter().enumerate().map(|(i, ty)| input(&input_names::numbered(i, types.len()), ty.dtype, &ty.shape));
        let tensors;
        (tensors, paths) = Arguments::substitute(argument, inputs.collect());
        f(tensors)
    })?;
    if let Some((id, _)) = graph.inputs().nth(types.len()) {
        let name = graph.display_name(id);
        bail!(Graph, "the function uses the input `{name}`, which is not among its arguments; pass it as one");
    }
    input_names::name_for_fields(&mut graph, &paths);
    Ok((Function::new(graph), results))
}

impl<A, B> fmt::Debug for Jit<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jit").field("options", &self.options).field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
