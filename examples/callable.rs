//! A function becomes a callable.

use egrad::prelude::*;

fn f(x: Tensor) -> Tensor {
    (3.0 * x.powi(3) - 2.0 * x.square() + x).sum()
}

fn main() -> egrad::Result<()> {
    let df = jit(grad(f)); // traces and compiles once for each shape and dtype
    assert_eq!(df.call(2.0)?.item::<f64>()?, 29.0);
    println!("{}", df.function(2.0)?.optimize()?); // the Function behind that call

    let step = jit(|(w, x, y): (Tensor, Tensor, Tensor)| value_and_grad(|w| (x.matmul(w) - y).square().mean())(w));
    let w = Array::from([[1.0], [1.0]]);
    let x = Array::from([[1.0, 2.0], [3.0, 4.0]]);
    let y = Array::from([[2.0], [6.0]]);
    let (loss, dw) = step.call((&w, &x, &y))?;
    assert_eq!(loss.item::<f64>()?, 1.0);
    assert_eq!(dw.as_slice::<f64>()?, [4.0, 6.0]);
    Ok(())
}
