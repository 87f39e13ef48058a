//! The ops that compute with shapes. Every shape is known here, so each becomes a constant.

use super::site::{Site, ops};
use crate::data::{DType, Scalar, Shape};
use crate::error::{Result, ensure, error, list};
use crate::ir::{Expr, resolve};

ops! {
    "Shape" | "ShapeN" | "VariableShape" => |site, all| {
        let dtype = site.dtype("out_type")?;
        all.iter().map(|x| lens(site, dtype, &x.shape())).collect::<Result<Vec<_>>>()?
    },
    "Size" => |site, &[x]| {
        site.b.literal(Scalar::I64(x.shape().size() as i64).literal_as(site.dtype("out_type")?)?)
    },
    "Rank" => |site, &[x]| site.b.literal(Scalar::I32(x.rank() as i32)),
    "BroadcastArgs" => |site, &[a, b]| lens(site, a.dtype(), &common(&site.shape(a)?, &site.shape(b)?)?)?,
    "BroadcastGradientArgs" => |site, &[a, b]| {
        let shapes = [site.shape(a)?, site.shape(b)?];
        // TensorFlow leaves out the axes of length 1 only if the shapes are the same.
        let rank = if shapes[0] == shapes[1] { 0 } else { common(&shapes[0], &shapes[1])?.rank() };
        let summed = |shape: &Shape| {
            let is_one = |&axis: &usize| (axis + shape.rank()).checked_sub(rank).is_none_or(|own| shape[own] == 1);
            lens(site, a.dtype(), &(0..rank).filter(is_one).collect::<Vec<_>>())
        };
        vec![summed(&shapes[0])?, summed(&shapes[1])?]
    },
    "ConcatOffset" => |site, &[axis, ref shapes @ ..]| {
        let (mut offsets, mut start) = (Vec::new(), 0);
        for &operand in shapes {
            let shape = site.shape(operand)?;
            let axis = resolve::axis(site.integer(axis)?, shape.rank())?;
            offsets.push(site.vector(operand.dtype(), (0..shape.rank()).map(|other| if other == axis { start } else { 0 }))?);
            start += shape[axis] as i64;
        }
        offsets
    },
    "InvertPermutation" => |site, &[order]| {
        let axes = site.integers(order)?;
        let mut inverse: Vec<_> = (0..axes.len() as i64).collect();
        inverse.sort_by_key(|&position| axes[position as usize]);
        let is_permutation = inverse.iter().zip(0..).all(|(&position, axis)| axes[position as usize] == axis);
        ensure!(is_permutation, Argument, "[{}] is not a permutation", list(&axes));
        site.vector(order.dtype(), inverse)?
    },
    "ListDiff" => |site, &[all, unwanted]| {
        let unwanted: rustc_hash::FxHashSet<_> = site.integers(unwanted)?.into_iter().collect();
        let (kept, positions): (Vec<_>, Vec<_>) =
            site.integers(all)?.into_iter().zip(0..).filter(|(item, _)| !unwanted.contains(item)).unzip();
        vec![site.vector(all.dtype(), kept)?, site.vector(site.dtype("out_idx")?, positions)?]
    },
    // TensorFlow 1 puts the ones back into a reduced shape with this.
    "DynamicStitch" => |site, all @ [.., last]| {
        let (positions, lists) = all.split_at(all.len() / 2);
        let mut stitched = std::collections::BTreeMap::new();
        for (&positions, &items) in positions.iter().zip(lists) {
            ensure!(positions.shape() == items.shape(), Shape, "only lists of integers are supported, not {}", items.ty());
            stitched.extend(site.integers(positions)?.into_iter().zip(site.integers(items)?));
        }
        ensure!(stitched.keys().copied().eq(0..stitched.len() as i64), Argument, "the positions leave a gap");
        site.vector(last.dtype(), stitched.into_values())?
    },
}

fn lens<'a>(site: &Site<'a>, dtype: DType, lens: &[usize]) -> Result<Expr<'a>> {
    site.vector(dtype, lens.iter().map(|&len| len as i64))
}

fn common(a: &Shape, b: &Shape) -> Result<Shape> {
    a.broadcast(b).ok_or_else(|| error!(Shape, "shapes {a} and {b} do not broadcast"))
}
