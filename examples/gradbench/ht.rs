//! Hand tracking: the distances from measured points to a skinned mesh, and their dense Jacobian.

use egrad::prelude::*;

use crate::Function;
use crate::job::{Job, Result};
use crate::rotation::rotate;

egrad::tree! {
    struct Hand<T> {
        base_relatives: T,
        inverse_base_absolutes: T,
        base_positions: T,
        weights: T,
        /// The vertices that each point is fitted between: one in the simple variant, and else three.
        corners: T,
        points: T,
    }
}

/// `theta`, `us` and the rest.
type Arrays = (Array, Array, Hand<Array>);

struct Skeleton {
    parents: Vec<Option<usize>>,
    is_mirrored: bool,
}

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("objective", |job| {
        let (arrays, skeleton) = read(job)?;
        job.answer(arrays, |(theta, us, hand)| residuals(theta, us, &hand, &skeleton))
    }),
    ("jacobian", |job| {
        let (arrays, skeleton) = read(job)?;
        job.answer(arrays, |(theta, us, hand)| {
            // A residual depends on its own point's `us` alone, so one direction serves all points.
            let by_u = |u: Tensor| jvp(|us| residuals(theta, us, &hand, &skeleton))((us, u.broadcast_to(us.shape()))).1;
            let by_theta = jacobian(|theta| residuals(theta, us, &hand, &skeleton))(theta);
            concat([vmap(by_u)(eye(DType::F64, us.dim(1))).transpose(), by_theta], 1)
        })
    }),
];

fn read(job: &Job) -> Result<(Arrays, Skeleton)> {
    let model = |part: &str| job.array(&format!("/data/model/{part}"));
    let (us, points, matches) =
        (job.array("/us")?, job.array("/data/points")?, job.array("/data/correspondences")?.cast(DType::I32));
    let count = matches.shape().size();
    let (us, corners) = match us.shape().size() {
        0 => (us.reshape([count, 0])?, matches.reshape([count, 1])?),
        _ => (us, constant(model("triangles")?.cast(DType::I32)).gather(constant(matches), 0).eval()?),
    };
    let hand = Hand {
        base_relatives: model("base_relatives")?,
        inverse_base_absolutes: model("inverse_base_absolutes")?,
        base_positions: model("base_positions")?,
        weights: model("weights")?,
        corners,
        points,
    };
    let parents: Vec<_> =
        model("parents")?.cast(DType::I64).into_vec::<i64>()?.into_iter().map(|it| it.try_into().ok()).collect();
    if parents.iter().enumerate().any(|(bone, &parent)| parent >= Some(bone)) {
        return Err("a bone must come after its parent".into());
    }
    Ok((
        (job.array("/theta")?, us, hand),
        Skeleton { parents, is_mirrored: job.get("/data/model/is_mirrored")? == true },
    ))
}

fn residuals(theta: Tensor, us: Tensor, hand: &Hand<Tensor>, skeleton: &Skeleton) -> Tensor {
    let relatives = hand.base_relatives.matmul(vmap(joint)(angles(theta, skeleton.parents.len())));
    let mut absolutes: Vec<Tensor> = Vec::new();
    for (relative, parent) in relatives.unstack(0).into_iter().zip(&skeleton.parents) {
        absolutes.push(parent.map_or(relative, |parent| absolutes[parent].matmul(relative)));
    }
    let bones = stack(absolutes, 0).matmul(hand.inverse_base_absolutes).slice((.., ..3));
    let mirror = constant([if skeleton.is_mirrored { -1.0 } else { 1.0 }, 1.0, 1.0]);
    let vertices = mirror * einsum("vb,vj,bij->vi", [hand.weights, hand.base_positions, bones]);

    let (r, translation) = (theta.slice(0..3), theta.slice(3..6));
    let vertices = vmap(|vertex| select(r.norm().lt(1e-4), vertex, rotate(r, vertex)))(vertices) + translation;
    let shares = concat([us, 1.0 - us.sum_over(keep(1))], 1);
    (hand.points - einsum("pc,pci->pi", [shares, vertices.gather(hand.corners, 0)])).reshape(-1)
}

/// Each bone's angles about x and about z. A finger has four bones, of which the first is fixed.
fn angles(theta: Tensor, bones: usize) -> [Tensor; 2] {
    let fingers = theta.slice(6..).reshape([5, 4]);
    let about_x = fingers.gather(constant([0, 2, 3]), 1).pad([(0, 0), (1, 0)]);
    let about_z = fingers.slice((.., 1..2)).pad([(0, 0), (1, 2)]);
    [about_x, about_z].map(|angles| angles.reshape(-1).pad([(1, bones.saturating_sub(21))]))
}

fn joint([a, z]: [Tensor; 2]) -> Tensor {
    let (zero, one) = (constant(0.0), constant(1.0));
    let matrix = |rows: [[Tensor; 3]; 3]| stack(rows.map(|row| stack(row, 0)), 0);
    let about_x = matrix([[one, zero, zero], [zero, a.cos(), -a.sin()], [zero, a.sin(), a.cos()]]);
    let about_z = matrix([[z.cos(), -z.sin(), zero], [z.sin(), z.cos(), zero], [zero, zero, one]]);
    about_z.matmul(about_x).pad([(0, 1), (0, 1)]) + constant([0.0, 0.0, 0.0, 1.0]).diag()
}
