//! The handle, and what can be asked of it without recording an op.

use std::fmt;

use super::arguments::Integer;
use super::call::{Call, poison, record};
use super::nesting::{take_unreported, with_innermost};
use super::recording::{GraphId, Recording};
use crate::data::{Array, DType, Shape, Type};
use crate::error::{Result, bail};
use crate::ir::{Excerpt, Op, Output, Source, Unary, Use, Value, resolve};

/// A handle to a value in a graph. It is `Copy` and has no lifetime; the data is an [`Array`].
///
/// Ops return tensors, not results. A mistake gives a *poisoned* tensor, which ops hand on, and whose error comes out
/// of [`trace`](crate::trace), [`Jit::call`](crate::Jit::call) or [`eval`](Self::eval).
///
/// ```
/// use egrad::prelude::*;
///
/// let x = constant([[1.0, 2.0], [3.0, 4.0]]);
/// assert_eq!((2.0 * x + 1.0).sum().eval()?.item::<f64>()?, 24.0);
///
/// let error = (x + constant([1.0, 2.0, 3.0])).exp().eval().unwrap_err();
/// assert!(error.to_string().starts_with("add: shapes (2, 2) and (3,) do not broadcast"));
/// # Ok::<(), egrad::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "an op only records; it changes no tensor"]
pub struct Tensor {
    pub(super) graph: GraphId,
    pub(super) slot: Slot,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    Value(Value),
    /// The position of an error among its graph's.
    Poison(u32),
}

impl Tensor {
    /// A handle into no graph, for walks that only look at a tree.
    pub(super) const PLACEHOLDER: Self = Self { graph: GraphId::NONE, slot: Slot::Poison(0) };

    /// The lengths of the axes. A poisoned tensor's shape poisons whichever op it is given to.
    pub fn shape(self) -> Shape {
        self.ty().map_or_else(Shape::poisoned, |ty| ty.shape)
    }

    /// The type of the elements; `f64` for a poisoned tensor.
    pub fn dtype(self) -> DType {
        self.ty().map_or(DType::F64, |ty| ty.dtype)
    }

    /// The length of one axis; a negative `axis` counts from the end.
    ///
    /// It never panics. For a poisoned tensor it is 1. So it is for an axis that does not exist, and then the current
    /// trace, or else the next [`eval`](Self::eval), fails with that error.
    #[track_caller]
    pub fn dim(self, axis: impl Integer) -> usize {
        let Ok(ty) = self.ty() else { return 1 };
        match resolve::axis(axis.get(), ty.shape.rank()) {
            Ok(axis) => ty.shape[axis],
            Err(error) => {
                poison(Call::here("dim").blame(error, [&ty])).report_if_poisoned();
                1
            }
        }
    }

    /// Gives a name to the op that made this tensor or, if that has one already, to an alias of it.
    /// A name that is taken gets a suffix: `y`, `y_1`.
    #[track_caller]
    pub fn named(self, name: &str) -> Self {
        Call::here("named").record(&[self], |state, values| {
            let (meta, results) = {
                let node = &state.builder.graph()[values[0].node];
                (node.meta.clone(), node.types.len())
            };
            let is_fresh = meta.name.is_none() && results == 1;
            let id =
                if is_fresh { values[0].node } else { state.builder.try_add(Op::Unary(Unary::Identity), values)? };
            state.name(id, &state.builder.context().scope, name)?;
            Ok(id)
        })
    }

    /// The name that [`Graph::tensor_by_name`](crate::Graph::tensor_by_name) finds it by, such as `add:0`.
    pub fn name(self) -> Result<String> {
        let (recording, value) = Recording::resolve(self)?;
        Ok(format!("{}:{}", recording.state().view(|operations| operations.name(value.node)), value.result))
    }

    /// Computes a tensor that depends on no [`input`](crate::input) or variable, as a compiled function would.
    pub fn eval(self) -> Result<Array> {
        let unreported = take_unreported();
        let (recording, value) = Recording::resolve(self)?;
        unreported.map_or(Ok(()), Err)?;
        let state = recording.state();
        let Excerpt { graph, sources } = state.view(|operations| match state.input_behind(value) {
            Some(id) if operations.roles.contains_key(&id) => {
                let variable = operations.describe_input(operations.assigned(id).unwrap_or(id));
                bail!(Graph, "eval: the tensor depends on {variable}; run it in a `Session`")
            }
            Some(id) => {
                let input = operations.describe_input(id);
                bail!(
                    Graph,
                    "eval: the tensor depends on {input}; compile a function and call that, or feed a `Session`"
                )
            }
            None => operations.excerpt(vec![Output { name: None, value }], &[], Use::Running),
        })?;
        drop(state);
        let arrays = sources.iter().filter_map(Source::constant).collect::<Vec<_>>();
        Ok(crate::compile::evaluate(&graph, &arrays, crate::Math::Default)?.remove(0))
    }

    /// The type, or the error that poisoned the tensor, which the current trace then knows of.
    pub(crate) fn ty(self) -> Result<Type> {
        let ty = Recording::resolve(self).map(|(recording, value)| recording.state().builder.ty(value));
        ty.inspect_err(|error| _ = poison(error.clone()))
    }

    /// For a handle that the user will never see: leaves its error for the next `eval` or run to report.
    pub(crate) fn report_if_poisoned(self) {
        if let Err(error) = Recording::resolve(self) {
            with_innermost(|frame| _ = frame.unreported.get_or_insert_with(|| error.clone()));
        }
    }

    pub(crate) fn write_as(self, f: &mut fmt::Formatter<'_>, kind: &str) -> fmt::Result {
        let ty = Recording::resolve(self).map(|(recording, value)| recording.state().builder.ty(value));
        match ty.and_then(|ty| Ok((self.name()?, ty))) {
            Ok((name, ty)) => write!(f, "{kind}({name:?}, shape={}, dtype={})", ty.shape, ty.dtype.numpy_name()),
            Err(error) => write!(f, "{kind}(<error: {}>)", error.to_string().lines().next().unwrap_or_default()),
        }
    }

    /// Records an op of this one operand, which `op` makes from its type.
    #[track_caller]
    pub(crate) fn apply(self, name: &'static str, op: impl FnOnce(&Type) -> Result<Op>) -> Self {
        record(name, &[self], 1, |b, values| b.try_add(op(&b.ty(values[0]))?, values))[0]
    }
}

/// Prints as in TensorFlow: `Tensor("add:0", shape=(), dtype=int32)`.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_as(f, "Tensor")
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
