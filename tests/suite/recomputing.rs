//! `checkpoint`, and loops that keep few of their states.

use egrad::Result;
use egrad::prelude::*;

use crate::support::{assert_near, noise};

fn scratch(f: &Function) -> Result<usize> {
    Ok(f.compile_with(&Options::new().threads(1))?.scratch_bytes())
}

#[test]
fn a_gradient_keeps_only_the_arguments_of_its_checkpoints() -> Result<()> {
    // A mean along each axis keeps the layers from fusing row by row.
    let block = |x: Tensor| (0..6).fold(x, |x, _| (x - x.mean_over(0) + x.mean_over(keep(1))).sin());
    let plain = jit(grad(move |x: Tensor| (0..6).fold(x, |x, _| block(x)).sum()));
    let thrifty = jit(grad(move |x: Tensor| (0..6).fold(x, |x, _| checkpoint(block)(x)).sum()));
    let x = noise(DType::F64, &[150, 130]);
    assert_near(&thrifty.call(&x)?, &plain.call(&x)?);
    assert!(2 * scratch(&thrifty.function(&x)?)? < scratch(&plain.function(&x)?)?);
    Ok(())
}

#[test]
fn loops_in_segments_have_the_derivatives_of_whole_ones() -> Result<()> {
    for len in [15, 16, 23, 50] {
        let walk = |(rows, rate): (Tensor, Tensor)| {
            let (last, stacked) = scan(rate, rows, |state, row| ((state * rate + row).sin(), state * row));
            let halved = bounded_while_loop(20, last, |x| x.norm().gt(0.1), |x| (x * 0.6).sin());
            (stacked * rows.cumsum_over(0)).cos().sum() + halved.sum()
        };
        let both = jit(move |at: (Tensor, Tensor)| {
            let twice = |f: &dyn Fn((Tensor, Tensor)) -> Tensor| {
                (grad(f)(at), hvp(f)((at, at)), grad(|at| grad(f)(at).1.norm())(at))
            };
            (twice(&walk), twice(&checkpoint(walk)))
        });
        let (plain, thrifty) = both.call((noise(DType::F64, &[len, 3]), noise(DType::F64, &[3])))?;
        assert_near(&thrifty, &plain);
    }
    Ok(())
}

#[test]
fn a_hundred_times_the_trips_take_ten_times_the_memory() -> Result<()> {
    let decay = |trips: i32| move |x: Tensor| fold(x, arange(0, trips, 1), |x, _| x - 1e-3 * x.sin()).sum();
    let x = noise(DType::F64, &[1000]);
    let [short, long] = [400, 40_000].map(|trips| scratch(&jit(grad(checkpoint(decay(trips)))).function(&x)?));
    let (short, long) = (short?, long?);
    assert!(short < 60 * 8000 && long <= 10 * short, "{short} and {long}");
    // These states would take 320 MB, so the loop goes in segments by itself.
    assert!(scratch(&jit(grad(decay(40_000))).function(&x)?)? <= 10 * short);
    Ok(())
}

#[test]
fn a_checkpoint_prints_and_reads_back() -> Result<()> {
    let f = jit(grad(|x: Tensor| checkpoint(|y: Tensor| (y * x).sin())(x.exp()))).function(0.5)?;
    let text = f.to_string();
    assert!(text.contains("= checkpoint("), "{text}");
    let slope = 1.5 * 0.5f64.exp() * (0.5 * 0.5f64.exp()).cos();
    for copy in [text.parse()?, f.simplify()?] {
        assert_near(&copy.compile()?.call(&[0.5.into()])?[0], &Array::from(slope));
    }
    Ok(())
}
