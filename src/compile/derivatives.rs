//! Derivatives of a finished function, by the names of its tensors.

use super::function::NameIndex;
use super::{Function, Port};
use crate::autodiff::{self, Mode};
use crate::data::Array;
use crate::error::{Result, count, ensure, error};
use crate::ir::{Builder, Graph, Names, Op, Output, Value};
use crate::sparse::{self, Matrix, Pattern};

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

    /// The same graph with one more output, and its pattern: the values of the first output's
    /// [sparse Jacobian](crate::sparse_jacobian) by the named tensor. That of `y` by `x` is called `jacobian_y_x`.
    ///
    /// ```
    /// use egrad::{Array, DType, Function, Port};
    ///
    /// let f = Function::from_formula("x[1:]*x[:-1]", DType::F64, &[Port::new("x", DType::F64, [3])])?;
    /// let (f, pattern) = f.with_sparse_jacobian("x")?;
    /// let values = f.fetch(["jacobian_y_x"])?.compile()?.call(&[[2.0, 3.0, 5.0].into()])?;
    /// assert_eq!((&values[0], pattern.rows()), (&Array::from([3.0, 2.0, 5.0, 3.0]), &[0, 0, 1, 1][..]));
    /// # Ok::<(), egrad::Error>(())
    /// ```
    pub fn with_sparse_jacobian(&self, by: &str) -> Result<(Self, Pattern)> {
        self.with_sparse("jacobian", by, sparse::jacobian)
    }

    /// The same for the [sparse Hessian](crate::sparse_hessian) of the first output's sum, which is called `hessian_y_x`.
    pub fn with_sparse_hessian(&self, by: &str) -> Result<(Self, Pattern)> {
        self.with_sparse("hessian", by, sparse_hessian)
    }

    /// As [`with_sparse_hessian`](Self::with_sparse_hessian), with only the entries on and below the diagonal.
    pub fn with_lower_hessian(&self, by: &str) -> Result<(Self, Pattern)> {
        self.with_sparse("hessian", by, |b, target, source| {
            let (values, pattern) = sparse_hessian(b, target, source)?;
            Ok(sparse::lower_triangle(b.expr(values), &pattern))
        })
    }

    /// The same graph with two more outputs, for the `pattern` of the last one. If that is `NAME`, they are `NAME_rows` and
    /// `NAME_cols`, of `i64`. A function that is saved keeps its pattern in this way.
    pub fn with_pattern(&self, pattern: &Pattern) -> Result<Self> {
        let last = self.outputs().pop().filter(|port| port.shape() == [pattern.entries()]);
        let last = last
            .ok_or_else(|| error!(Shape, "the last output is not a vector of {}", count(pattern.entries(), "value")))?;
        let builder = Builder::extending(Graph::clone(&self.graph));
        let output = |(suffix, indices): (&str, &[usize])| {
            let indices = Array::from(indices.iter().map(|&it| it as i64).collect::<Vec<_>>());
            Output { name: Some(format!("{}_{suffix}", last.name)), value: builder.add(Op::constant(indices), &[])[0] }
        };
        let indices = [("rows", pattern.rows()), ("cols", pattern.columns())].map(output);
        builder.finish(self.named_outputs().chain(indices).collect()).map(Self::new)
    }

    fn with_sparse(
        &self,
        kind: &str,
        by: &str,
        derive: impl Fn(&Builder, Value, Value) -> Result<Matrix>,
    ) -> Result<(Self, Pattern)> {
        let mut pattern = Pattern::empty();
        let function = self.with_each(kind, [by], |b, target, source| {
            let matrix = derive(b, target, source)?;
            pattern = matrix.1;
            Ok(matrix.0)
        })?;
        Ok((function, pattern))
    }

    /// Adds what `derive` makes of the first output and each named tensor.
    fn with_each(
        &self,
        kind: &str,
        by: impl IntoIterator<Item = impl AsRef<str>>,
        mut derive: impl FnMut(&Builder, Value, Value) -> Result<Value>,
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

fn sparse_hessian(b: &Builder, target: Value, source: Value) -> Result<Matrix> {
    sparse::hessian(b, target, autodiff::gradients(b, target, &[source])[0], source)
}
