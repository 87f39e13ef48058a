//! The ops by name: what each call's arguments are. [`attributes`](super::attributes) is the other direction.

use super::lower::{self, Lowering};
use super::source::Span;
use super::syntax::{Argument, Literal, Name, Node, Syntax};
use super::vocabulary::{unaliased, unknown_function};
use crate::data::{DType, Scalar, Shape};
use crate::error::{Error, Result, count, error};
use crate::ir::{
    Binary, Check, Compare, Decomposition, Differentiated, Linalg, Op, Padding, Reduction, Side, Unary, Value, Values,
    resolve,
};

/// The functions besides the elementwise tables and the reductions, with their parameters; the first so many are required.
#[rustfmt::skip]
const SIGNATURES: &[(&str, usize, &[&str])] = &[
    ("square", 1, &["x"]), ("sec", 1, &["x"]), ("csc", 1, &["x"]), ("cot", 1, &["x"]),
    ("log2", 1, &["x"]), ("log10", 1, &["x"]),
    ("powi", 2, &["x", "exponent"]), ("where", 3, &["condition", "x", "y"]), ("clip", 3, &["x", "low", "high"]),
    ("cast", 2, &["x", "dtype"]), ("matmul", 2, &["a", "b"]),
    ("softmax", 1, &["x", "axis"]), ("log_softmax", 1, &["x", "axis"]), ("cumsum", 1, &["x", "axis"]),
    ("cumprod", 1, &["x", "axis"]), ("isnan", 1, &["x"]), ("isfinite", 1, &["x"]),
    ("reshape", 2, &["x", "shape"]), ("transpose", 1, &["x", "axes"]), ("broadcast_to", 2, &["x", "shape"]),
    ("expand_dims", 2, &["x", "axis"]), ("squeeze", 1, &["x", "axis"]), ("pad", 2, &["x", "widths"]),
    ("concat", 1, &["parts", "axis"]), ("stack", 1, &["parts", "axis"]), ("unstack", 1, &["x", "axis"]),
    ("gather", 2, &["x", "indices", "axis"]), ("scatter_add", 3, &["x", "indices", "updates", "axis"]),
    ("one_hot", 2, &["indices", "depth", "dtype"]), ("full_like", 2, &["x", "value"]),
    ("constant", 1, &["values", "dtype", "shape"]), ("full", 2, &["shape", "value", "dtype"]),
    ("zeros", 1, &["shape", "dtype"]), ("ones", 1, &["shape", "dtype"]), ("eye", 1, &["n", "dtype"]),
    ("dot", 2, &["a", "b"]), ("trace", 1, &["a"]), ("inv", 1, &["a"]), ("slogdet", 1, &["a"]), ("trip_count", 2, &["x", "bound"]),
    ("outer", 2, &["a", "b"]), ("cross", 2, &["a", "b"]), ("diag", 1, &["x"]), ("diagonal", 1, &["x"]),
    ("tril", 1, &["x", "offset"]), ("triu", 1, &["x", "offset"]), ("einsum", 2, &["subscripts", "operands"]),
    ("root_status", 1, &["x"]), ("iota", 1, &["len"]), ("arange", 1, &["start", "stop", "step", "dtype", "len"]),
    ("lstsq", 2, &["a", "b"]), ("sort", 1, &["x", "axis"]), ("argsort", 1, &["x", "axis"]), ("top_k", 2, &["x", "k", "axis"]),
    ("take_along_axis", 3, &["x", "indices", "axis"]), ("dynamic_slice", 3, &["x", "start", "len", "axis"]),
    ("conv", 2, &["x", "filter", "strides", "padding", "dilations", "groups"]),
    ("conv_transpose", 2, &["y", "filter", "strides", "padding", "dilations", "groups", "size"]),
    ("conv_filter", 2, &["x", "y", "strides", "padding", "dilations", "groups", "size"]),
    ("max_pool", 2, &["x", "size", "strides", "padding"]), ("avg_pool", 2, &["x", "size", "strides", "padding"]),
    ("threefry", 3, &["key", "counter", "dtype"]), ("random_split", 2, &["key", "count"]), ("random_fold_in", 2, &["key", "data"]),
    ("random_uniform", 2, &["key", "shape", "dtype"]), ("random_normal", 2, &["key", "shape", "dtype"]),
    ("random_bernoulli", 3, &["key", "probability", "shape"]), ("random_integers", 4, &["key", "low", "high", "shape"]),
];

pub(super) fn signature(name: &str) -> Option<(usize, &'static [&'static str])> {
    if Unary::from_name(name).is_some() {
        Some((1, &["x"]))
    } else if Binary::from_name(name).is_some() || Compare::from_name(name).is_some() {
        Some((2, &["x", "y"]))
    } else if Reduction::from_name(name).is_some() {
        Some((1, &["x", "axis", "keepdims"]))
    } else if let Some(op) = Linalg::from_name(name) {
        Some((op.arity(), &["a", "b"][..op.arity()]))
    } else if Decomposition::from_name(name).is_some() {
        Some((1, &["a"]))
    } else if Differentiated::from_name(name).is_some() {
        Some((2, &["x", "order"]))
    } else {
        SIGNATURES.iter().find(|signature| signature.0 == name).map(|&(_, required, parameters)| (required, parameters))
    }
}

/// The functions that a message may suggest.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    (Unary::ALL.iter().map(|op| op.name()))
        .chain(Binary::ALL.iter().map(|op| op.name()))
        .chain(Reduction::ALL.iter().map(|op| op.name()))
        .chain(Linalg::ALL.iter().map(|op| op.name()))
        .chain(Decomposition::ALL.iter().map(|op| op.name()))
        .chain(SIGNATURES.iter().map(|signature| signature.0))
}

/// The arguments of a call, in the order of its parameters.
pub(super) struct Bound<'n, 't>(Vec<Option<&'n Node<'t>>>);

impl<'n, 't> Bound<'n, 't> {
    pub fn get(&self, position: usize) -> Option<&'n Node<'t>> {
        *self.0.get(position)?
    }

    /// That of the last parameter.
    pub fn last(&self) -> Option<&'n Node<'t>> {
        *self.0.last()?
    }

    pub fn given(&self) -> Vec<&'n Node<'t>> {
        self.0.iter().flatten().copied().collect()
    }
}

impl<'n, 't> std::ops::Index<usize> for Bound<'n, 't> {
    type Output = Node<'t>;

    fn index(&self, position: usize) -> &Node<'t> {
        self.0[position].expect("a required argument")
    }
}

impl<'t> Lowering<'_, 't> {
    pub(super) fn call(&mut self, name: &str, at: Span, arguments: &[Argument<'t>], hint: DType) -> Result<Values> {
        let (name, source) = (unaliased(name), self.source);
        let args = self.bind(name, at, arguments).map_err(|error| source.point(error, at))?;
        let plain = (Unary::from_name(name).map(Op::Unary))
            .or_else(|| Binary::from_name(name).map(Op::Binary))
            .or_else(|| Compare::from_name(name).map(Op::Compare))
            .or_else(|| Linalg::from_name(name).filter(|op| op.arity() == 1).map(Op::Linalg))
            .or_else(|| Decomposition::from_name(name).map(Op::Decompose));
        let operands = args.given();
        let blame = |error: Error| if error.is_placed() { error } else { source.point(error.about(name), at) };
        match (name, plain) {
            (_, Some(op @ Op::Compare(_))) => self.pointwise(op, &operands, self.default, at),
            (_, Some(op)) => self.pointwise(op, &operands, hint, at),
            ("clip", _) => self.pointwise(Op::Clip, &operands, hint, at),
            ("matmul", _) => self.pointwise(Op::Matmul, &operands, hint, at),
            ("slogdet", _) => {
                let a = self.operands(&operands, hint)?;
                [Linalg::DetSign, Linalg::LogAbsDet]
                    .into_iter()
                    .map(|op| Ok(self.add(Op::Linalg(op), &a, at)?[0]))
                    .collect()
            }
            ("isnan" | "isfinite", _) => {
                let x = self.b.expr(self.tensor(&args[0], self.default)?);
                Ok(smallvec::smallvec![if name == "isnan" { x.is_nan() } else { x.is_finite() }.value])
            }
            _ if let Some(results) = self.recipe(name, &args, hint) => results.map_err(blame),
            ("max" | "min", _) if arguments.len() == 2 && arguments[1].keyword.is_none() => {
                self.extreme(name, &args, hint, at)
            }
            _ => {
                let (op, operands) = self.op_with_attributes(name, &args, hint, at).map_err(blame)?;
                self.add(op, &operands, at)
            }
        }
    }

    fn bind<'n>(&self, name: &str, at: Span, arguments: &'n [Argument<'t>]) -> Result<Bound<'n, 't>> {
        let (required, parameters) = signature(name).ok_or_else(|| unknown_function(name))?;
        let usage = || format!("{name}({})", parameters.join(", "));
        let mut bound = vec![None; parameters.len()];
        for (position, Argument { keyword, value }) in arguments.iter().enumerate() {
            let slot = match keyword {
                Some(keyword) => parameters.iter().position(|parameter| parameter == keyword),
                None => Some(position).filter(|&position| position < parameters.len()),
            };
            if slot.is_none_or(|slot| bound[slot].replace(value).is_some()) {
                return Err(self.source.error(value.span, format!("this argument has no place in `{}`", usage())));
            }
        }
        if bound[..required].iter().any(Option::is_none) {
            return Err(self.source.error(at, format!("`{}` needs {}", usage(), count(required, "argument"))));
        }
        Ok(Bound(bound))
    }

    pub(super) fn list<'n>(&self, node: &'n Node<'t>) -> Result<Vec<&'n Node<'t>>> {
        let Syntax::List(parts) = &node.kind else {
            return Err(self.source.error(node.span, "expected a list of tensors"));
        };
        Ok(parts.iter().collect())
    }

    /// `max(a, b)`, which in mathematics is the greater of two, and in NumPy a reduction along axis `b`.
    fn extreme(&mut self, name: &str, args: &Bound<'_, 't>, hint: DType, at: Span) -> Result<Values> {
        let values = self.operands(&[&args[0], &args[1]], hint)?;
        if self.shape(values[0]).rank() > 0 && self.integer(&args[1]).is_ok() {
            let second = self.source.slice(args[1].span);
            let message = format!("this is ambiguous: write `{name}imum(x, {second})` or `{name}(x, axis={second})`");
            return Err(self.source.error(args[1].span, message));
        }
        self.add(Op::Binary(if name == "max" { Binary::Maximum } else { Binary::Minimum }), &values, at)
    }

    fn op_with_attributes(&mut self, name: &str, args: &Bound<'_, 't>, hint: DType, at: Span) -> Result<(Op, Values)> {
        if let Some(op) = self.leaf(name, args, hint)? {
            return Ok((op, Values::new()));
        }
        match name {
            "max_pool" => return self.pool(Reduction::Max, args, hint),
            "avg_pool" => return self.pool(Reduction::Mean, args, hint),
            _ if let Some(&side) = Side::ALL.iter().find(|it| it.name() == name) => {
                return self.convolution(side, args, hint);
            }
            _ => {}
        }
        let optional = |position: usize| args.0[position];
        let mut operands = match name {
            "where" => {
                let condition = self.tensor(&args[0], self.default)?;
                [condition].into_iter().chain(self.operands(&[&args[1], &args[2]], hint)?).collect()
            }
            "concat" | "stack" => self.operands(&self.list(&args[0])?, hint)?,
            "scatter_add" => self.operands(&[&args[0], &args[2]], hint)?,
            "threefry" => self.operands(&[&args[0], &args[1]], DType::I64)?,
            "one_hot" => self.operands(&[&args[0]], DType::I64)?,
            "cast" | "argmax" | "argmin" => self.operands(&[&args[0]], self.default)?,
            _ => self.operands(&[&args[0]], hint)?,
        };
        if let "gather" | "scatter_add" = name {
            operands.insert(1, self.tensor(&args[1], DType::I64)?);
        }
        let x = *operands.first().ok_or_else(|| error!(Argument, "needs at least one tensor"))?;
        let (shape, dtype) = (self.shape(x), self.b.ty(x).dtype);
        let rank = shape.rank();
        let axes = |position: usize| optional(position).map(|node| self.integers(node)).transpose();
        let axis =
            |position: usize, rank| resolve::axis(optional(position).map_or(Ok(0), |node| self.integer(node))?, rank);
        let last_by_default = || resolve::axes(Some(&axes(1)?.unwrap_or_else(|| vec![-1])), rank);
        let op = match name {
            "where" => Op::Select,
            "trip_count" => Op::Check(Check::TripsUpTo(self.len(&args[1])?)),
            "root_status" => Op::Check(Check::Converged),
            "square" => Op::Powi(2),
            "powi" => Op::Powi(self.scalar(&args[1], DType::I32)?.to()),
            "cast" => Op::Cast(self.dtype(optional(1), hint)?),
            "threefry" => Op::Threefry(self.dtype(optional(2), hint)?),
            "softmax" => Op::Softmax(last_by_default()?),
            "log_softmax" => Op::LogSoftmax(last_by_default()?),
            "cumsum" | "cumprod" if rank > 1 && optional(1).is_none() => {
                return Err(error!(Argument, "needs an axis for shape {shape}"));
            }
            "cumsum" => Op::Cumsum(axis(1, rank)?),
            "cumprod" => Op::Cumprod(axis(1, rank)?),
            "reshape" => resolve::reshape(&self.integers(&args[1])?, &shape)?,
            "transpose" => resolve::transpose(axes(1)?.as_deref(), rank)?,
            "broadcast_to" => Op::Broadcast(self.lens(&args[1])?),
            "expand_dims" => resolve::expand_dims(self.integer(&args[1])?, &shape)?,
            "squeeze" => resolve::squeeze(axes(1)?.as_deref(), &shape)?,
            "pad" => Op::Pad(self.padding(&args[1], rank)?),
            "concat" => Op::Concat(axis(1, rank)?),
            "stack" => Op::Stack(axis(1, rank + 1)?),
            "unstack" => Op::Unstack(axis(1, rank)?),
            "gather" => Op::Gather(axis(2, rank)?),
            "scatter_add" => Op::ScatterAdd(axis(3, rank)?),
            "one_hot" => Op::OneHot(self.len(&args[1])?, self.dtype(optional(2), hint)?),
            "full_like" => return Ok((Op::Broadcast(shape), self.operands(&[&args[1]], dtype)?)),
            _ if let Some(function) = Differentiated::from_name(name) => {
                Op::Derivative(function, self.len(&args[1])?.try_into().unwrap_or(u32::MAX))
            }
            _ => match Reduction::from_name(name) {
                Some(op) => {
                    let keep = optional(2).map_or(Ok(false), |node| self.scalar(node, DType::Bool).map(Scalar::to))?;
                    Op::Reduce(op, resolve::over(axes(1)?.as_deref(), keep, rank)?)
                }
                None => return self.quotient(name, x, at),
            },
        };
        Ok((op, operands))
    }

    /// The textbook functions that are quotients of ops.
    fn quotient(&self, name: &str, x: Value, at: Span) -> Result<(Op, Values)> {
        let of = |op: Unary, x: Value| self.add(Op::Unary(op), &[x], at).map(|results| results[0]);
        let number = |value: f64| self.b.number(self.b.ty(x).dtype, value).value;
        let parts = match name {
            "sec" => [number(1.0), of(Unary::Cos, x)?],
            "csc" => [number(1.0), of(Unary::Sin, x)?],
            "cot" => [number(1.0), of(Unary::Tan, x)?],
            "log2" => [of(Unary::Log, x)?, of(Unary::Log, number(2.0))?],
            _ => [of(Unary::Log, x)?, of(Unary::Log, number(10.0))?],
        };
        Ok((Op::Binary(Binary::Div), parts.into()))
    }

    /// The op of a call that has no operands.
    fn leaf(&self, name: &str, args: &Bound<'_, 't>, hint: DType) -> Result<Option<Op>> {
        let dtype = |position: usize| self.dtype(args.0[position], hint);
        Ok(Some(match name {
            "zeros" | "ones" => Op::Fill(Scalar::new(dtype(1)?, name == "ones"), self.lens(&args[0])?),
            "full" => Op::Fill(self.scalar(&args[1], dtype(2)?)?, self.lens(&args[0])?),
            "eye" => Op::Eye(dtype(1)?, self.len(&args[0])?),
            "iota" => Op::Iota(self.len(&args[0])?),
            "constant" => {
                let array = lower::array(self.source, &args[0], dtype(1)?)?;
                match args.0[2] {
                    Some(shape) => Op::constant(array.reshaped(self.lens(shape)?)?),
                    None => Op::constant(array),
                }
            }
            "arange" => {
                let dtype = dtype(3)?;
                let bound = |position: usize| args.0[position].map(|node| self.scalar(node, dtype)).transpose();
                let (first, step) = (self.scalar(&args[0], dtype)?, bound(2)?.unwrap_or(Scalar::new(dtype, 1)));
                match (bound(1)?, args.0[4]) {
                    (None, Some(len)) => Op::Arange { start: first, step, len: self.len(len)? },
                    (None, None) => resolve::arange(Scalar::new(dtype, 0), first, step)?,
                    (Some(stop), None) => resolve::arange(first, stop, step)?,
                    (Some(_), Some(_)) => return Err(error!(Argument, "takes `stop` or `len`, not both")),
                }
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn shape(&self, value: Value) -> Shape {
        self.b.ty(value).shape
    }

    pub(super) fn scalar(&self, node: &Node<'t>, dtype: DType) -> Result<Scalar> {
        let literal: Literal = node.literal().ok_or_else(|| self.source.error(node.span, "expected a literal here"))?;
        literal.value(dtype).map_err(|error| self.source.point(error, node.span))
    }

    pub(super) fn integer(&self, node: &Node<'t>) -> Result<i64> {
        let value = self.scalar(node, DType::I64)?.literal_as(DType::I64);
        value.map(Scalar::to).map_err(|error| self.source.point(error, node.span))
    }

    /// A list of integers, or one.
    pub(super) fn integers(&self, node: &Node<'t>) -> Result<Vec<i64>> {
        match &node.kind {
            Syntax::List(items) => items.iter().map(|item| self.integer(item)).collect(),
            _ => Ok(vec![self.integer(node)?]),
        }
    }

    pub(super) fn lens(&self, node: &Node<'t>) -> Result<Shape> {
        resolve::shape(&self.integers(node)?)
    }

    pub(super) fn len(&self, node: &Node<'t>) -> Result<usize> {
        Ok(resolve::shape(&[self.integer(node)?])?[0])
    }

    pub(super) fn dtype(&self, node: Option<&Node<'t>>, otherwise: DType) -> Result<DType> {
        let Some(node) = node else { return Ok(otherwise) };
        let Syntax::Name(Name::Given(name)) = &node.kind else {
            return Err(self.source.error(node.span, "expected a dtype"));
        };
        name.parse().map_err(|error| self.source.point(error, node.span))
    }

    /// `[before, after]` or `[before, after, between]` for each axis; for a vector, also without the outer list.
    pub(super) fn padding(&self, node: &Node<'t>, rank: usize) -> Result<Vec<Padding>> {
        let axis = |node: &Node<'t>| match self.lens(node)?[..] {
            [before, after] => Ok(Padding { before, after, between: 0 }),
            [before, after, between] => Ok(Padding { before, after, between }),
            _ => Err(self.source.error(node.span, "expected `[before, after]`")),
        };
        match &node.kind {
            Syntax::List(items) if rank != 1 || items.len() == 1 => items.iter().map(axis).collect(),
            _ => Ok(vec![axis(node)?]),
        }
    }
}
