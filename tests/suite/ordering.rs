//! Sorting, and taking elements at computed positions.

use egrad::Result;
use egrad::prelude::*;

use crate::support::{floats, message, noise, shaped, values};

#[test]
fn long_rows_sort_stably_on_several_threads() -> Result<()> {
    let x = noise(DType::F32, &[7, 20_011]);
    let (sorted, positions) = jit(|x: Tensor| (x.sort(1), x.transpose().argsort(0).transpose())).call(&x)?;
    for ((row, sorted), positions) in
        floats(&x).chunks(20_011).zip(floats(&sorted).chunks(20_011)).zip(floats(&positions).chunks(20_011))
    {
        let mut wanted: Vec<_> = row.iter().copied().zip((0..).map(f64::from)).collect();
        wanted.sort_by(|a, b| a.0.total_cmp(&b.0));
        assert!(wanted.into_iter().eq(sorted.iter().copied().zip(positions.iter().copied())));
    }
    Ok(())
}

#[test]
fn a_derivative_goes_with_its_element() {
    let x = constant([[5.0, 1.0, 3.0], [0.0, 9.0, 2.0]]);
    assert_eq!(values((x.sort(1) * constant([1.0, 2.0, 3.0])).grad(x)), [3.0, 1.0, 2.0, 1.0, 3.0, 2.0]);
    assert_eq!(values(x.top_k(1, 0).0.grad(x)), [1.0, 0.0, 1.0, 0.0, 1.0, 0.0]);
    assert_eq!(values(x.take_along_axis(constant([[2, 2]]), 1).grad(x)), [0.0, 0.0, 2.0, 0.0, 0.0, 2.0]);
}

#[test]
fn vmap_takes_a_slice_for_each_start() {
    let windows = vmap(|start: Tensor| constant([1, 2, 3, 4]).dynamic_slice(start, 2, 0));
    assert_eq!(values(windows(constant([2, 0]))), [3.0, 4.0, 1.0, 2.0]);
}

#[test]
fn formulas_have_them_too() -> Result<()> {
    let text =
        "v, i = top_k(x, 2)\ny = concat([v, sort(x), take_along_axis(x, argsort(-x), 0), dynamic_slice(x, i[1], 1)])";
    let found = shaped(text, DType::F64, &[("x", &[3])]).compile()?.call(&[Array::from([2.0, 3.0, 1.0])])?;
    assert_eq!(floats(&found[0]), [3.0, 2.0, 1.0, 2.0, 3.0, 3.0, 2.0, 1.0, 2.0]);
    Ok(())
}

#[test]
fn mistakes_are_named() {
    let x = || ones(DType::F64, [2, 3]);
    assert_eq!(message(trace(|| x().top_k(4, 1))), "top_k: cannot take 4 of the 3 elements along axis 1");
    assert_eq!(message(trace(|| x().sum().sort(0))), "sort: axis 0 is out of range for rank 0");
    let misfit = "take_along_axis: indices of (3,) do not broadcast against the other axes of (2, 3)";
    assert_eq!(message(trace(|| x().take_along_axis(constant([0, 1, 0]), 1))), misfit);
    assert_eq!(
        message(trace(|| x().dynamic_slice(constant(1.0), 1, 0))),
        "dynamic_slice: the start must be an integer, not f64"
    );
    // The element after a row's last is the next row's first.
    let beyond = jit(move |index: Tensor| x().take_along_axis(index, 1));
    assert!(message(beyond.call(Array::from([[3], [0]]))).contains("index 3 is out of range"));
}
