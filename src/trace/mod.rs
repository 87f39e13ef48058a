//! Tracing: [`Tensor`] handles that record the user's calls into a graph.

mod arguments;
mod elementwise;
mod gradient;
mod leaves;
mod recording;
mod reduce;
mod reshape;
mod tensor;
mod tree;

pub use arguments::{Axes, Integer, Integers, Operand, Span, Subscript, Subscripts, keep, stride};
pub use elementwise::select;
pub use gradient::{GradientTape, grad, value_and_grad};
pub use leaves::{arange, constant, eye, input, ones, zeros};
pub use recording::{name_scope, reset_default_graph};
pub(crate) use recording::{record, record_function};
pub use reshape::{concat, stack};
pub use tensor::Tensor;
pub use tree::{Argument, Arguments, Leaf, Tensors, Tree, Visitor};
