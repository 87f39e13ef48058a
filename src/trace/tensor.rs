//! The handle, and what can be asked of it without recording an op.

use std::fmt;
use std::sync::Arc;

use smallvec::smallvec;

use super::arguments::Integer;
use super::recording::{Call, GraphId, Recording, poison, record, record_in_state};
use crate::data::{Array, DType, Shape, Type};
use crate::error::{Result, bail};
use crate::ir::{Builder, NodeId, Op, Output, Unary, Value, resolve};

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
                let error = Call::here("dim").blame(error, [&ty]);
                let _ = poison(error.clone());
                Recording::current().state().unreported.get_or_insert(error);
                1
            }
        }
    }

    /// Gives a name to the op that made this tensor or, if that has one already, to an alias of it.
    /// A name that is taken gets a suffix: `y`, `y_1`.
    #[track_caller]
    pub fn named(self, name: &str) -> Self {
        let named = record_in_state(Call::here("named"), &[self], |state, values| {
            let (meta, results) = {
                let node = &state.builder.graph()[values[0].node];
                (node.meta.clone(), node.types.len())
            };
            let is_fresh = meta.name.is_none() && results == 1;
            let id =
                if is_fresh { values[0].node } else { state.builder.try_add(Op::Unary(Unary::Identity), values)? };
            state.name(id, &state.builder.context().scope, name)?;
            Ok(smallvec![id.value()])
        });
        named.map_or_else(poison, |tensors| tensors[0])
    }

    /// Computes a tensor that depends on no [`input`](crate::input), as a compiled function would.
    pub fn eval(self) -> Result<Array> {
        let unreported = Recording::current().state().unreported.take();
        let (recording, value) = Recording::resolve(self)?;
        unreported.map_or(Ok(()), Err)?;
        // The user's constants become inputs: folding them would compute a derivative before it is simplified.
        let (builder, mut arrays) = (Builder::new(), Vec::<Arc<Array>>::new());
        let result = {
            let state = recording.state();
            let graph = state.builder.graph();
            let cone = graph.cone([value], |_| false);
            let copy_of =
                |value: Value| NodeId::new(cone.partition_point(|&id| id < value.node)).result(value.result as usize);
            for node in cone.iter().map(|&id| &graph[id]) {
                builder.set_context(node.meta.detached());
                match &node.op {
                    Op::Input(_) => {
                        let name = node.meta.full_name().unwrap_or_default();
                        bail!(
                            Graph,
                            "eval: the tensor depends on the input `{name}`; compile a function and call that"
                        );
                    }
                    Op::Constant(constant) => {
                        builder.input(&arrays.len().to_string(), node.ty().clone());
                        arrays.push(constant.0.clone());
                    }
                    op => _ = builder.add(op.clone(), &node.args.iter().map(|&arg| copy_of(arg)).collect::<Vec<_>>()),
                }
            }
            copy_of(value)
        };
        let graph = builder.finish(vec![Output { name: None, value: result }])?;
        Ok(crate::compile::evaluate(&graph, &arrays.iter().map(|array| &**array).collect::<Vec<_>>())?.remove(0))
    }

    /// The type, or the error that poisoned the tensor, which the current trace then knows of.
    pub(super) fn ty(self) -> Result<Type> {
        let ty = Recording::resolve(self).map(|(recording, value)| recording.state().builder.ty(value));
        ty.inspect_err(|error| _ = poison(error.clone()))
    }

    /// Records an op of this one operand, which `op` makes from its type.
    #[track_caller]
    pub(super) fn apply(self, name: &'static str, op: impl FnOnce(&Type) -> Result<Op>) -> Self {
        record(name, &[self], 1, |b, values| b.try_add(op(&b.ty(values[0]))?, values))[0]
    }
}

/// Prints as in TensorFlow: `Tensor("add:0", shape=(), dtype=int32)`.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (recording, value) = match Recording::resolve(*self) {
            Ok(found) => found,
            Err(error) => {
                return write!(f, "Tensor(<error: {}>)", error.to_string().lines().next().unwrap_or_default());
            }
        };
        let (name, Type { dtype, shape }) = {
            let state = recording.state();
            let graph = state.builder.graph();
            (graph.display_name(value.node), graph.ty(value).clone())
        };
        write!(f, "Tensor({:?}, shape={shape}, dtype={})", format!("{name}:{}", value.result), dtype.numpy_name())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
