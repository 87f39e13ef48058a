//! The cost of a clustering, and the direction of Newton's method.

use egrad::prelude::*;

use crate::Function;

pub const FUNCTIONS: &[(&str, Function)] = &[
    ("cost", |job| {
        job.answer([job.array("/points")?, job.array("/centroids")?], |[points, centroids]| cost(points, centroids))
    }),
    ("dir", |job| job.answer([job.array("/points")?, job.array("/centroids")?], direction)),
];

/// With `argmin` and not `min`, since a tie must go to the first centroid alone.
fn cost(points: Tensor, centroids: Tensor) -> Tensor {
    let distance = |point: Tensor| {
        let nearest = (point - centroids).square().sum_over(1).argmin();
        (point - centroids.gather(nearest, 0)).square().sum()
    };
    vmap(distance)(points).sum()
}

/// The Hessian is diagonal, so its product with ones is that diagonal.
fn direction([points, centroids]: [Tensor; 2]) -> Tensor {
    let (gradient, diagonal) = jvp(grad(|centroids| cost(points, centroids)))((centroids, centroids.full_like(1)));
    gradient / diagonal
}
