//! Rodrigues' formula.

use egrad::prelude::*;

/// Rotates the vector `z` about `r`, by the angle `|r|`, which must not be zero.
pub fn rotate(r: Tensor, z: Tensor) -> Tensor {
    let angle = r.square().sum().sqrt();
    let axis = r / angle;
    z * angle.cos() + axis.cross(z) * angle.sin() + axis * axis.matmul(z) * (1.0 - angle.cos())
}
