//! Tracing: [`Tensor`] handles that record the user's calls into a graph.

mod arguments;
mod body;
mod call;
mod control;
mod elementwise;
mod gradient;
mod leaves;
mod linalg;
mod nesting;
mod newton;
mod ordering;
mod recording;
mod reduce;
mod reshape;
mod root;
mod sparse;
mod tensor;
mod transform;
mod tree;
mod windows;

pub(crate) use arguments::TensorOrLiteral;
pub use arguments::{Axes, Integer, Integers, Operand, Span, Subscript, Subscripts, keep, stride};
pub(crate) use call::{Call, compose, compose_all, home, poison, record, record_function};
pub use control::{bounded_while_loop, checkpoint, cond, fold, scan, while_loop};
pub use elementwise::select;
pub use gradient::{GradientTape, grad, grad_with_aux, value_and_grad, value_and_grad_with_aux};
pub use leaves::{arange, constant, eye, input, ones, zeros};
pub use linalg::einsum;
pub(crate) use nesting::{current, current_graph, enter, in_scope, take_unreported};
pub use nesting::{name_scope, reset_default_graph};
pub(crate) use recording::{Purpose, Recording, State};
pub use reshape::{concat, stack};
pub use root::root;
pub use sparse::{Sparse, lagrangian_hessian, sparse_hessian, sparse_jacobian};
pub use tensor::Tensor;
pub use transform::{
    custom_jvp, custom_vjp, hessian, hvp, jacobian, jacobian_forward, jacobian_reverse, jvp, vjp, vmap,
};
pub use tree::{Argument, Arguments, Leaf, Tensors, Tree, Visitor};
pub(crate) use tree::{Fork, Key, Sealed, check_alike};
pub use windows::{Conv, Pool};
