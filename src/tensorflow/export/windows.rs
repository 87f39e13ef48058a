//! Convolution and pooling as TensorFlow's.
//!
//! Its kernels for a CPU have gaps, most of all in the gradients. So only the plainest case goes as it is: two or three
//! spatial axes, no dilation, `SAME` or `VALID` padding, and one group or a depthwise convolution. Every other case is
//! written in terms of that, a step at a time.

use super::writer::{Operand, node};
use crate::data::{DType, Shape};
use crate::ir::{Convolution, Cut, Expr, Op, Padding, Reduction, Side, Sliding};
use crate::tensorflow::proto::{ListValue, NodeDef};

/// TensorFlow's name for the padding, if it has one.
fn padding(axes: &[Sliding]) -> Option<&'static str> {
    match axes.iter().all(|it| it.before + it.after == 0) {
        true => Some("VALID"),
        false => axes.iter().all(|it| *it == it.same()).then_some("SAME"),
    }
}

/// Whether TensorFlow has a pooling op for this case, or one with an axis more.
pub(super) fn has_pool(axes: &[Sliding], dtype: DType) -> bool {
    padding(axes).is_some() && (dtype == DType::F32 || dtype == DType::F64 && axes.len() < 3)
}

/// The pooling of one spatial axis as that of two.
pub(super) fn simpler_pool<'b>(reduction: Reduction, axes: &[Sliding], x: Expr<'b>) -> Option<Expr<'b>> {
    let &[only] = axes else { return None };
    let pooled =
        has_pool(axes, x.dtype()).then(|| x.expand_dims(1).apply(Op::Pool(reduction, vec![Sliding::UNIT, only])))?;
    Some(pooled.reshape(&pooled.shape().splice(1, &[])))
}

/// A convolution in terms of a plainer one, unless it is plain.
pub(super) fn simpler_convolution<'b>(convolution: &Convolution, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    let (Convolution { gives, axes, groups }, b) = (convolution, args[0].builder);
    let (result, last) = (b.apply(Op::Conv(convolution.clone()), args).ty(), axes.len() + 1);
    let applied = |axes: Vec<Sliding>, groups, adapt: &dyn Fn(Side, Expr<'b>) -> Expr<'b>| {
        b.apply(
            Op::Conv(Convolution { gives: *gives, axes, groups }),
            &[0, 1].map(|it| adapt(gives.operands()[it], args[it])),
        )
    };
    // The same convolution with zeros in one side, which are cut out again if that side is the result.
    let with_zeros = |side: Side, pad: fn(&Sliding) -> Padding, simpler: fn(&Sliding) -> Sliding| {
        let mut padding: Vec<_> = axes.iter().map(pad).chain([Padding::default(); 2]).collect();
        padding.rotate_right(usize::from(side == Side::Input));
        let wide = applied(axes.iter().map(simpler).collect(), *groups, &|it, x| {
            if it == side { x.padded(padding.clone()) } else { x }
        });
        let cuts = padding.iter().zip(result.shape.iter()).map(|(pad, &len)| pad.interior(len));
        if *gives == side { wide.apply(Op::Slice(cuts.collect())) } else { wide }
    };
    let inputs = if *gives == Side::Input { result.shape[last] } else { args[0].shape()[last] };
    let is_depthwise = inputs == *groups && matches!(axes[..], [rows, columns] if rows.stride == columns.stride);
    Some(if args.iter().any(|it| it.shape().size() == 0) || result.shape.size() == 0 {
        b.zeros(&result)
    } else if let [only] = axes[..] {
        let axes = vec![Sliding { stride: only.stride, ..Sliding::UNIT }, only];
        applied(axes, *groups, &|side, x| x.expand_dims(usize::from(side != Side::Filter))).reshape(&result.shape)
    } else if axes.iter().any(|it| it.dilation > 1) {
        let gaps = |it: &Sliding| Padding { between: it.dilation - 1, ..Padding::default() };
        with_zeros(Side::Filter, gaps, |it| Sliding { taps: it.extent(), dilation: 1, ..*it })
    } else if padding(axes).is_none() {
        with_zeros(
            Side::Input,
            |it| it.padding(),
            |it| Sliding { len: it.padding().padded(it.len), before: 0, after: 0, ..*it },
        )
    } else if *groups > 1 && !is_depthwise {
        let of_group = |group: usize| {
            let run = |x: Expr<'b>| Cut::span(group * x.shape()[last] / groups, x.shape()[last] / groups);
            applied(axes.clone(), 1, &|_, x| x.slice_axis(last, run(x)))
        };
        b.apply(Op::Concat(last), &Vec::from_iter((0..*groups).map(of_group)))
    } else {
        return None;
    })
}

/// TensorFlow's shape for a side of a plain convolution. Its depthwise filter has an axis for the groups.
pub(super) fn shape(convolution: &Convolution, side: Side, ours: &Shape) -> Shape {
    match (side, convolution.groups) {
        (Side::Filter, groups @ 2..) => [ours[0], ours[1], groups, ours[3] / groups].into(),
        _ => ours.clone(),
    }
}

/// The node of a plain convolution. `sides` are its input, filter and output; but for the one that it gives, the shape.
pub(super) fn convolution(convolution: &Convolution, sides: &[Operand; 3]) -> NodeDef {
    let Convolution { gives, axes, groups } = convolution;
    let op = match gives {
        _ if *groups == 1 => Op::Conv(convolution.clone()).tensorflow_type(DType::F32),
        Side::Input => "DepthwiseConv2dNativeBackpropInput",
        Side::Filter => "DepthwiseConv2dNativeBackpropFilter",
        Side::Output => "DepthwiseConv2dNative",
    };
    let given = sides.iter().zip(Side::ALL).filter(|&(_, side)| *gives != Side::Output || side != Side::Output);
    let with_operand = |node: NodeDef, (it, side): (&Operand, Side)| {
        if side == *gives { node.input(&it.name) } else { node.operands([it]) }
    };
    sliding(given.fold(node(op), with_operand), axes)
}

pub(super) fn pool(node: NodeDef, axes: &[Sliding]) -> NodeDef {
    sliding(node, axes).attr("ksize", for_each_axis(axes, |it| it.taps))
}

fn sliding(node: NodeDef, axes: &[Sliding]) -> NodeDef {
    node.attr("strides", for_each_axis(axes, |it| it.stride)).attr("padding", padding(axes).unwrap_or_default())
}

fn for_each_axis(axes: &[Sliding], number: fn(&Sliding) -> usize) -> ListValue {
    ListValue {
        i: [1].into_iter().chain(axes.iter().map(|it| number(it) as i64)).chain([1]).collect(),
        ..Default::default()
    }
}
