//! The name and type of a function's input or output.

use crate::data::{DType, Shape, Type};
use crate::ir::Graph;

/// The name and type of an input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub(crate) name: String,
    pub(crate) ty: Type,
}

impl Port {
    /// Describes an input, for [`Function::from_formula`](crate::Function::from_formula).
    pub fn new(name: impl Into<String>, dtype: DType, shape: impl Into<Shape>) -> Self {
        Self { name: name.into(), ty: Type::new(dtype, shape) }
    }

    /// The full name, with its scopes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// The lengths of the axes.
    pub fn shape(&self) -> Shape {
        self.ty.shape.clone()
    }

    pub(super) fn inputs(graph: &Graph) -> Vec<Self> {
        graph.inputs().map(|(id, node)| Self { name: graph.display_name(id), ty: node.ty().clone() }).collect()
    }

    pub(super) fn outputs(graph: &Graph) -> Vec<Self> {
        let types = graph.output_values().map(|value| graph.ty(value).clone());
        graph.output_names().into_iter().zip(types).map(|(name, ty)| Self { name, ty }).collect()
    }
}

/// Prints as `x: f32[2, 3]`.
impl std::fmt::Display for Port {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.name, self.ty)
    }
}
