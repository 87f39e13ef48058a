//! Every stage of the compiler can be read.

use egrad::prelude::*;

fn main() -> egrad::Result<()> {
    let f: Function = trace(|| {
        let x = input("x", DType::F64, []);
        let y = 3.0 * x.powi(3) - 2.0 * x.square() + x;
        (y.named("y"), y.grad(x).named("dy_dx"))
    })?;
    assert_eq!(f.simplify()?.formula().to_string(), "y = 3*x^3 - 2*x^2 + x\ndy_dx = 9*x^2 - 4*x + 1");
    println!("{f}{}", f.optimize()?); // graph text: as traced, then as it will be compiled

    let compiled: Compiled = f.compile()?; // Send + Sync
    let out = compiled.call(&[Array::from(2.0)])?;
    assert_eq!(out[1].item::<f64>()?, 29.0);

    let mut runner = compiled.runner(); // owns the scratch memory: calls do not allocate
    let (mut y, mut dy) = ([0.0], [0.0]);
    runner.call_into(&[&[2.0]], &mut [&mut y, &mut dy])?; // slices, Vecs or Arrays, of mixed dtypes
    assert_eq!(dy, [29.0]);
    Ok(())
}
