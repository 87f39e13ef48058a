//! Tensors and a tape, as a TensorFlow user expects them.

use egrad::prelude::*;

fn main() -> egrad::Result<()> {
    let m = constant([1i64, 2, 3, 4, 5, 6, 7, 8, 9]).square().reshape([3, -1]);
    assert_eq!(m.shape(), [3, 3]); // known without running anything
    println!("{}", m.cast(DType::F32).eval()?); // shape, dtype and values

    let x = constant(2.0f32);
    let mut tape = GradientTape::new();
    tape.watch(x);
    let z = (3.0 * x.powi(3) - 2.0 * x.square() + x).sum();
    assert_eq!(tape.gradient(z, x).eval()?.item::<f32>()?, 29.0);
    Ok(())
}
