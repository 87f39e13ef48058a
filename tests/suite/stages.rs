//! Snapshots of each stage of the compiler.

use egrad::prelude::*;
use egrad::{Listing, Result};

use crate::support::{shaped, snapshot};

fn snapshot_stages(name: &str, f: &Function) -> Result<()> {
    let (simplified, optimized) = (f.simplify()?.formula(), f.optimize()?);
    let kernels = f.listing(Listing::Kernels, &Options::new())?;
    snapshot!(
        name,
        format!("# traced\n{f}\n# simplified\n{simplified}\n\n# optimized\n{optimized}\n# kernels\n{kernels}")
    );
    Ok(())
}

#[test]
fn cubic() -> Result<()> {
    snapshot_stages("cubic", &shaped("sum(3x^3 - 2x^2 + x)", DType::F32, &[("x", &[1 << 20])]).with_gradients(["x"])?)
}

#[test]
fn guarded_root() -> Result<()> {
    snapshot_stages(
        "guarded_root",
        &shaped("where(x > 0, x*sqrt(x), exp(x))", DType::F64, &[("x", &[1000])]).derivative("x")?,
    )
}

#[test]
fn least_squares() -> Result<()> {
    let shapes: [(&str, &[usize]); 3] = [("a", &[200, 16]), ("x", &[16]), ("b", &[200])];
    snapshot_stages("least_squares", &shaped("sum((matmul(a, x) - b)^2)", DType::F64, &shapes).with_gradients(["x"])?)
}

#[test]
fn scoped_classifier() -> Result<()> {
    let f = trace(|| {
        let (x, labels) = (input("x", DType::F32, [64, 32]), input("labels", DType::I32, [64]));
        let w = name_scope("dense", || input("w", DType::F32, [32, 10]));
        let logits = name_scope("logits", || x.matmul(w));
        let loss = name_scope("loss", || -(labels.one_hot(10, DType::F32) * logits.log_softmax(-1)).sum());
        (loss.named("cross_entropy"), loss.grad(w).named("dw"))
    })?;
    snapshot_stages("scoped_classifier", &f)
}
