//! Snapshot-testing your own derivatives with insta: `cargo test --example snapshot`.
//!
//! A snapshot shows a reviewer what changed in a derivative, and `check_gradient` shows that it is still right. A
//! simplified form may improve between egrad's releases; `cargo insta review` then shows the difference.

use egrad::prelude::*;

/// The potential of a diatomic molecule at separation `r`.
fn morse(r: Tensor) -> Tensor {
    (1.0 - (-2.0 * (r - 1.0)).exp()).square()
}

fn force() -> egrad::Result<Function> {
    trace(|| {
        let r = input("r", DType::F64, []);
        (-morse(r).grad(r)).named("force")
    })
}

fn main() -> egrad::Result<()> {
    println!("{}", force()?.simplify()?.formula());
    Ok(())
}

#[test]
fn the_force_reads_as_expected() -> egrad::Result<()> {
    insta::assert_snapshot!(force()?.simplify()?.formula(), @"force = 4*exp(4 - 4*r) - 4*exp(2 - 2*r)");
    Ok(())
}

/// Longer text is better kept in a file. Graph text has no paths or line numbers, so edits nearby do not change it.
#[test]
fn the_force_compiles_to_few_ops() -> egrad::Result<()> {
    let optimized = force()?.optimize()?;
    insta::with_settings!({ snapshot_path => "../snapshots" }, { insta::assert_snapshot!("force", optimized) });
    Ok(())
}

#[test]
fn the_force_matches_finite_differences() -> egrad::Result<()> {
    egrad::check_gradient(morse, 1.3)
}
