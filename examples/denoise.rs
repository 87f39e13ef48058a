//! Removes the noise from an image in an ndarray, by gradient descent on its total variation. No call copies the image.

use egrad::prelude::*;
use ndarray::Array2;

const SIDE: usize = 96;

fn energy(image: Tensor, noisy: Tensor) -> Tensor {
    let corner = image.slice((..-1, ..-1));
    let slopes = (image.slice((1.., ..-1)) - corner).square() + (image.slice((..-1, 1..)) - corner).square();
    0.5 * (image - noisy).square().sum() + 0.2 * (slopes + 1e-3).sqrt().sum()
}

fn main() -> egrad::Result<()> {
    let disc = Array2::from_shape_fn((SIDE, SIDE), |(i, j)| f32::from((i as f32 - 48.0).hypot(j as f32 - 48.0) < 30.0));
    let noisy =
        &disc + Array2::from_shape_fn((SIDE, SIDE), |(i, j)| 0.3 * ((i * i * 31 + j * j * 17 + i * j) as f32).sin());

    let step = jit(|(image, noisy): (Tensor, Tensor)| image - 0.03 * grad(|image| energy(image, noisy))(image));
    let mut runner = step.compiled((&noisy, &noisy))?.runner();
    let (mut image, mut next) = (noisy.clone(), noisy.clone());
    for _ in 0..300 {
        runner.call_into(&[&image, &noisy], &mut [&mut next])?;
        std::mem::swap(&mut image, &mut next);
    }

    let [before, after] = [noisy, image].map(|image| (image - &disc).pow2().mean().unwrap_or(0.0).sqrt());
    println!("the error fell from {before:.3} to {after:.3}");
    assert!(after < before / 4.0);
    Ok(())
}
