//! The Jacobian of a pinhole camera, as formulas to read and as code to call: `cargo run --example camera`.

use egrad::prelude::*;

egrad::tree! {
    struct View<T> {
        /// The camera's attitude, as a unit quaternion with its real part first.
        q: T,
        centre: T,
        focal: T,
        point: T,
    }
}

/// Where the camera sees the point.
fn project(View { q, centre, focal, point }: View<Tensor>) -> Tensor {
    let (real, axis) = (q.slice(0), q.slice(1..));
    let offset = (point - centre).named("offset");
    let twist = (2.0 * axis.cross(offset)).named("twist");
    let p = (offset + real * twist + axis.cross(twist)).named("p");
    (focal * p.slice(..2) / p.slice(2)).named("pixel")
}

/// Straight ahead from the origin, with the point up and to the right.
fn view() -> View<Array> {
    View { q: [1.0, 0.0, 0.0, 0.0].into(), centre: [0.0; 3].into(), focal: 500.0.into(), point: [1.0, 2.0, 4.0].into() }
}

fn with_jacobian() -> egrad::Result<Function> {
    jit(project).function(&view())?.with_jacobians(["point"])
}

fn main() -> egrad::Result<()> {
    let function = with_jacobian()?;
    println!("{}\n", function.simplify()?.entries()?);
    for (port, value) in function.outputs().iter().zip(function.compile()?.call_borrowed(&view().leaves())?) {
        println!("{} = {}", port.name(), value.values());
    }
    Ok(())
}

#[test]
fn the_jacobian_reads_as_expected() -> egrad::Result<()> {
    let entries = with_jacobian()?.simplify()?.entries()?;
    insta::with_settings!({ snapshot_path => "../snapshots" }, { insta::assert_snapshot!("jacobian", entries) });
    Ok(())
}

#[test]
fn looking_straight_ahead_it_is_the_textbooks() -> egrad::Result<()> {
    let results = with_jacobian()?.compile()?.call_borrowed(&view().leaves())?;
    // f/z on the diagonal, and -f·x/z² and -f·y/z² beside it.
    assert_eq!(results, [[125.0, 250.0].into(), Array::from([[125.0, 0.0, -31.25], [0.0, 125.0, -62.5]])]);
    Ok(())
}
