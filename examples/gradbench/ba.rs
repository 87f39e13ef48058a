//! Bundle adjustment: the residuals of cameras that observe points, and their sparse Jacobian.

use egrad::prelude::*;
use serde_json::{Value, json};

use crate::Function;
use crate::job::{Job, Result};
use crate::rotation::rotate;

egrad::tree! {
    struct Scene<T> {
        cameras: T,
        points: T,
        observations: Observation<T>,
    }

    /// One, or a batch.
    struct Observation<T> {
        camera: T,
        point: T,
        weight: T,
        feature: T,
    }
}

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("objective", |job| {
        let (reprojections, weights) = job.run(read(job)?, residuals)?;
        let (reprojections, weights) = (reprojections.as_slice::<f64>()?, weights.as_slice::<f64>()?);
        Ok(json!({
            "reproj_error": {"elements": reprojections.first_chunk::<2>(), "repeated": weights.len()},
            "w_err": {"element": weights.first(), "repeated": weights.len()},
        }))
    }),
    ("jacobian", |job| {
        let [rows, cols, vals] = job.run(read(job)?, compressed_rows)?;
        Ok(json!({"rows": ends::<i32>(&rows)?, "cols": ends::<i32>(&cols)?, "vals": ends::<f64>(&vals)?}))
    }),
];

fn read(job: &Job) -> Result<Scene<Array>> {
    let (n, m, p) = (job.count("/n")?, job.count("/m")?, job.count("/p")?);
    let copies = |pointer, count: usize| -> Result<Array> {
        let one = job.array(pointer)?;
        Ok(Array::new([&[count], &one.shape()[..]].concat(), one.as_slice::<f64>()?.repeat(count))?)
    };
    let in_turn = |count: usize| Array::new([p], (0..count as i32).cycle().take(p).collect());
    let observations =
        Observation { camera: in_turn(n)?, point: in_turn(m)?, weight: copies("/w", p)?, feature: copies("/feat", p)? };
    Ok(Scene { cameras: copies("/cam", n)?, points: copies("/x", m)?, observations })
}

/// The first 30 elements and the last.
fn ends<T: egrad::Element + Into<Value>>(array: &Array) -> Result<Value> {
    let elements = array.as_slice::<T>()?;
    Ok(elements.iter().take(30).chain(elements.last()).copied().collect())
}

fn reprojection([camera, point, weight]: [Tensor; 3], feature: Tensor) -> Tensor {
    let (r, centre, focal_length, principal_point) =
        (camera.slice(0..3), camera.slice(3..6), camera.slice(6), camera.slice(7..9));
    let z = point - centre;
    let z = select(r.square().sum().ne(0.0), rotate(r, z), z + r.cross(z));
    let v = z.slice(..2) / z.slice(2);
    let s = v.square().sum();
    let distortion = 1.0 + camera.slice(9) * s + camera.slice(10) * s.square();
    weight * (focal_length * v * distortion + principal_point - feature)
}

fn weight_residual(weight: Tensor) -> Tensor {
    1.0 - weight.square()
}

impl Scene<Tensor> {
    fn unknowns(&self, seen: &Observation<Tensor>) -> [Tensor; 3] {
        [self.cameras.gather(seen.camera, 0), self.points.gather(seen.point, 0), seen.weight]
    }

    fn for_each<B: egrad::Tensors>(&self, f: impl Fn(Observation<Tensor>) -> B) -> B {
        vmap(f)(self.observations.map_leaves(|&it| it))
    }
}

fn residuals(scene: Scene<Tensor>) -> (Tensor, Tensor) {
    scene.for_each(|seen| (reprojection(scene.unknowns(&seen), seen.feature), weight_residual(seen.weight)))
}

fn compressed_rows(scene: Scene<Tensor>) -> [Tensor; 3] {
    let [n, m, p] = [scene.cameras, scene.points, scene.observations.weight].map(|it| it.dim(0) as i32);
    let vals = scene.for_each(|seen| {
        let [camera, point, weight] = jacobian(|unknowns| reprojection(unknowns, seen.feature))(scene.unknowns(&seen));
        [concat([camera, point, weight.expand_dims(1)], 1), grad(weight_residual)(seen.weight)]
    });
    let (seen, weights) = (&scene.observations, 11 * n + 3 * m + arange(0, p, 1));
    let run = |first: Tensor, len: i32| first.reshape([-1, 1, 1]) + arange(0, len, 1).broadcast_to([2, len]);
    let cols = [concat([run(11 * seen.camera, 11), run(11 * n + 3 * seen.point, 3), run(weights, 1)], 2), weights];
    let rows = [arange(0, 30 * p, 15), arange(30 * p, 31 * p + 1, 1)];
    [rows, cols, vals].map(|parts| concat(parts.map(|part| part.reshape(-1)), 0))
}
