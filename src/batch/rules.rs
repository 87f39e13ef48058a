//! The batched form of each op with one result, of whose operands at least one is batched.

use super::{Batcher, Lanes};
use crate::data::{DType, Dims, Shape};
use crate::ir::{Convolution, Cut, Expr, Op, Over, Padding, Side, infer};

impl<'b> Lanes<'b> {
    /// The shape for one example.
    fn shape(self) -> Shape {
        self.value.shape()[usize::from(self.is_batched)..].into()
    }

    /// The value in a form that broadcasts against a batch of examples of this rank.
    pub(super) fn of_rank(self, rank: usize) -> Expr<'b> {
        if !self.is_batched {
            return self.value;
        }
        let units = Dims::from_elem(1, rank - self.shape().rank());
        self.value.reshape(&[&self.value.shape()[..1], &units, &self.shape()].concat().into())
    }

    fn reshaped(self, shape: &Shape) -> Self {
        let shape = if self.is_batched { shape.insert(0, self.value.shape()[0]) } else { shape.clone() };
        Self { value: self.value.reshape(&shape), ..self }
    }
}

impl<'b> Batcher<'b> {
    pub(super) fn rule(self, op: &Op, args: &[Lanes<'b>]) -> Expr<'b> {
        let (b, x) = (self.b, args[0].value);
        let later = |axes: &Dims| axes.iter().map(|axis| axis + 1).collect::<Dims>();
        let spread = || args.iter().map(|&arg| self.spread(arg)).collect::<Vec<_>>();
        match op {
            Op::Unary(_)
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::Powi(_)
            | Op::Derivative(..)
            | Op::Select
            | Op::Clip
            | Op::Cast(_)
            | Op::Threefry(_)
            | Op::Check(_) => {
                let rank = args.iter().map(|arg| arg.shape().rank()).max().unwrap_or(0);
                b.apply(op.clone(), &args.iter().map(|arg| arg.of_rank(rank)).collect::<Vec<_>>())
            }
            Op::Reduce(op, over) => x.reduce(*op, &Over { axes: later(&over.axes), keep: over.keep }),
            Op::Softmax(axes) => x.apply(Op::Softmax(later(axes))),
            Op::LogSoftmax(axes) => x.apply(Op::LogSoftmax(later(axes))),
            Op::Cumsum(axis) => x.apply(Op::Cumsum(axis + 1)),
            Op::Cumprod(axis) => x.apply(Op::Cumprod(axis + 1)),
            Op::OneHot(..) | Op::ArgSort => x.apply(op.clone()),

            Op::Reshape(shape) => args[0].reshaped(shape).value,
            Op::Transpose(permutation) => x.transpose([0].into_iter().chain(later(permutation)).collect()),
            Op::Broadcast(shape) => args[0].of_rank(shape.rank()).broadcast_to(&shape.insert(0, self.len)),
            Op::Slice(cuts) => x.apply(Op::Slice([&[Cut::span(0, self.len)], &cuts[..]].concat())),
            Op::Pad(padding) => x.apply(Op::Pad([&[Padding::default()], &padding[..]].concat())),
            Op::Concat(axis) => b.apply(Op::Concat(axis + 1), &spread()),
            Op::Stack(axis) => b.apply(Op::Stack(axis + 1), &spread()),
            Op::Gather(axis) => self.gather(*axis, args[0], args[1]),
            Op::ScatterAdd(axis) => self.scatter_add(*axis, args[0], args[1], args[2]),
            Op::Matmul => self.matmul(args[0], args[1]),
            Op::Conv(convolution) => self.convolution(convolution, [args[0], args[1]]),
            Op::Pool(..) => self.separated(joined(x, 0).apply(op.clone()), 0, x.shape()[1]),
            Op::Linalg(_) => b.apply(op.clone(), &spread()),

            Op::Input(_) | Op::Fill(..) | Op::Constant(_) | Op::Iota(_) | Op::Arange { .. } | Op::Eye(..) => {
                unreachable!("it has no operands")
            }
            Op::Contract(_) | Op::Window(..) => unreachable!("only lowering makes it"),
            Op::Unstack(_) | Op::Decompose(_) | Op::Call(_) | Op::Control(..) => {
                unreachable!("it may have several results")
            }
        }
    }

    fn gather(self, axis: usize, table: Lanes<'b>, indices: Lanes<'b>) -> Expr<'b> {
        if !indices.is_batched {
            return self.b.apply(Op::Gather(axis + 1), &[table.value, indices.value]);
        }
        let (table, indices) = match table.is_batched {
            true => (joined(table.value, axis), self.joined_indices(indices, table.shape()[axis])),
            false => (table.value, indices.value),
        };
        self.b.apply(Op::Gather(axis), &[table, indices]).moved_axis(axis, 0)
    }

    fn scatter_add(self, axis: usize, base: Lanes<'b>, indices: Lanes<'b>, updates: Lanes<'b>) -> Expr<'b> {
        let (shape, gathered) = (base.shape(), base.shape().splice(axis, &indices.shape()));
        let updates = updates.of_rank(gathered.rank()).broadcast_to(&gathered.insert(0, self.len));
        if !indices.is_batched {
            return self.b.apply(Op::ScatterAdd(axis + 1), &[self.spread(base), indices.value, updates]);
        }
        let operands =
            [joined(self.spread(base), axis), self.joined_indices(indices, shape[axis]), updates.moved_axis(0, axis)];
        self.separated(self.b.apply(Op::ScatterAdd(axis), &operands), axis, shape[axis])
    }

    /// Indices into an axis of `len`, for a table that is [`joined`]. A gather checks them first, or one that is out of range
    /// would reach the next example.
    fn joined_indices(self, indices: Lanes<'b>, len: usize) -> Expr<'b> {
        let starts = Lanes { value: self.b.apply(Op::Iota(self.len), &[]) * len as f64, is_batched: true };
        let starts = starts.of_rank(indices.shape().rank());
        indices.value.cast(DType::I64).checked_below(len) + starts
    }

    /// Undoes [`joined`], where each example has `len` positions along the axis.
    fn separated(self, x: Expr<'b>, axis: usize, len: usize) -> Expr<'b> {
        x.reshape(&x.shape().splice(axis, &[self.len, len])).moved_axis(axis, 0)
    }

    /// Under one filter, the batch is more of the convolution's own examples. Otherwise it is more groups.
    fn convolution(self, convolution: &Convolution, [a, b]: [Lanes<'b>; 2]) -> Expr<'b> {
        let op = Op::Conv(convolution.clone());
        if convolution.gives != Side::Filter && !b.is_batched {
            return self.separated(self.b.apply(op, &[joined(a.value, 0), b.value]), 0, a.shape()[0]);
        }
        let types = [a, b].map(|it| it.value.ty().with_shape(it.shape()));
        let one = infer(&op, &types.each_ref()).expect("each example fits").remove(0);
        if self.len == 0 {
            return self.b.zeros(&one.stacked(0));
        }
        let (last, groups) = (one.shape.rank() - 1, convolution.groups * self.len);
        let operands = [a, b].map(|it| joined(self.spread(it), last));
        self.separated(
            self.b.apply(Op::Conv(Convolution { groups, ..convolution.clone() }), &operands),
            last,
            one.shape[last],
        )
    }

    fn matmul(self, left: Lanes<'b>, right: Lanes<'b>) -> Expr<'b> {
        let (a, b) = (left.shape(), right.shape());
        match (left.is_batched, a.rank(), right.is_batched, b.rank()) {
            // The examples become the rows of one product.
            (true, _, false, 1 | 2) => return left.value.matmul(right.value),
            (false, 1 | 2, true, 1) => return right.value.matmul(left.value.transpose((0..a.rank()).rev().collect())),
            _ => {}
        }
        let left = if a.rank() == 1 { left.reshaped(&a.insert(0, 1)) } else { left };
        let right = if b.rank() == 1 { right.reshaped(&b.insert(1, 1)) } else { right };
        let rank = left.shape().rank().max(right.shape().rank());
        let product = left.of_rank(rank).matmul(right.of_rank(rank));
        let is_kept =
            |&(axis, _): &(usize, &usize)| !(a.rank() == 1 && axis == rank - 1 || b.rank() == 1 && axis == rank);
        product.reshape(&product.shape().iter().enumerate().filter(is_kept).map(|(_, &len)| len).collect())
    }
}

/// A batch of tables as one, whose `axis` runs through those of all examples.
fn joined(tables: Expr<'_>, axis: usize) -> Expr<'_> {
    let shape = tables.shape();
    tables.moved_axis(0, axis).reshape(&Shape::from(&shape[1..]).splice(axis, &[shape[0] * shape[axis + 1]]))
}
