//! Derivatives of a finished function, by the names of its tensors.

use super::function::NameIndex;
use super::{Function, Port};
use crate::autodiff::{self, Mode};
use crate::error::{Result, ensure};
use crate::ir::{Builder, Graph, Names, Output, Value};

impl Function {
    /// The same graph with each output replaced by the derivative of its sum by the named tensor.
    /// The derivative of `y` by `x` is called `dy_dx`.
    pub fn derivative(&self, by: &str) -> Result<Self> {
        let builder = Builder::extending(Graph::clone(&self.graph));
        let (mut outputs, index) = (Vec::new(), self.sources());
        for (position, port) in self.outputs().into_iter().enumerate() {
            outputs.extend(self.gradients(&builder, self.target(position, port)?, &index, &[by])?);
        }
        builder.finish(outputs).map(Self::new)
    }

    /// The same graph with more outputs: the gradient of the first output's sum by each named tensor.
    pub fn with_gradients(&self, by: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let names: Vec<_> = by.into_iter().collect();
        let builder = Builder::extending(Graph::clone(&self.graph));
        let gradients = self.gradients(&builder, self.first_target()?, &self.sources(), &names)?;
        builder.finish(self.named_outputs().chain(gradients).collect()).map(Self::new)
    }

    /// The same graph with more outputs: the [Jacobian](crate::jacobian) of the first output by each named tensor. That of `y`
    /// by `x` is called `jacobian_y_x`.
    pub fn with_jacobians(&self, by: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        self.with_each("jacobian", by, |b, target, source| {
            Ok(autodiff::jacobians(b, target, &[source], Mode::ByShape)?[0])
        })
    }

    /// The same graph with more outputs: the [Hessian](crate::hessian) of the first output's sum by each named tensor. That of
    /// `y` by `x` is called `hessian_y_x`.
    pub fn with_hessians(&self, by: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        self.with_each("hessian", by, |b, target, source| {
            autodiff::hessian(b, target, autodiff::gradients(b, target, &[source])[0], source)
        })
    }

    /// Adds what `derive` makes of the first output and each named tensor.
    fn with_each(
        &self,
        kind: &str,
        by: impl IntoIterator<Item = impl AsRef<str>>,
        derive: impl Fn(&Builder, Value, Value) -> Result<Value>,
    ) -> Result<Self> {
        let (builder, mut outputs) =
            (Builder::extending(Graph::clone(&self.graph)), self.named_outputs().collect::<Vec<_>>());
        let (first, index) = (self.first_target(), self.sources());
        for name in by {
            let (target_name, target) = first.clone()?;
            let value = derive(&builder, target, self.source(&index, name.as_ref())?)?;
            outputs.push(Output { name: Some(format!("{kind}_{target_name}_{}", name.as_ref())), value });
        }
        builder.finish(outputs).map(Self::new)
    }

    fn gradients(
        &self,
        builder: &Builder,
        (target_name, target): (String, Value),
        index: &NameIndex<'_>,
        by: &[impl AsRef<str>],
    ) -> Result<Vec<Output>> {
        builder.check_size()?;
        let by = by.iter().map(AsRef::as_ref);
        let sources = by.clone().map(|name| self.source(index, name)).collect::<Result<Vec<_>>>()?;
        let output = |(by, value)| Output { name: Some(format!("d{target_name}_d{by}")), value };
        Ok(by.zip(autodiff::gradients(builder, target, &sources)).map(output).collect())
    }

    fn first_target(&self) -> Result<(String, Value)> {
        ensure!(!self.graph.outputs.is_empty(), Gradient, "the function has no output to differentiate");
        self.target(0, self.outputs().swap_remove(0))
    }

    /// An output to differentiate, and its name.
    fn target(&self, position: usize, Port { name, ty }: Port) -> Result<(String, Value)> {
        autodiff::check_differentiable(&ty, || name.clone())?;
        Ok((name, self.graph.outputs[position].value))
    }

    /// The tensors that a derivative can be by. A name that the user did not give is more likely a slip than meant.
    fn sources(&self) -> NameIndex<'_> {
        NameIndex::new(self, self.graph.outputs.iter().cloned(), &Names::default())
    }

    fn source(&self, index: &NameIndex<'_>, name: &str) -> Result<Value> {
        let source = index.find(name)?;
        autodiff::check_differentiable(self.graph.ty(source), || name.to_owned()).map(|()| source)
    }
}
