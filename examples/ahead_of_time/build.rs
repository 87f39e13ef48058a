//! Writes the position of a planar arm's tip, and its Jacobian by the joints' angles, as Rust.

use std::error::Error;
use std::path::Path;

use egrad::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let arm = trace(|| {
        let (angles, lengths) = (input("angles", DType::F64, [3]), input("lengths", DType::F64, [3]));
        let headings = angles.cumsum().named("headings");
        stack([lengths.dot(headings.cos()), lengths.dot(headings.sin())], 0).named("tip")
    })?;
    let code = arm.with_jacobians(["angles"])?.source_code("arm", &Options::new())?;
    std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("arm.rs"), code.to_rust()?)?;
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
