//! Fusion, tiles, tasks and scratch memory, at sizes that the conformance table does not reach.

use egrad::prelude::*;
use egrad::{Listing, Result};

use crate::support::{floats, formula, is_close, noise, shaped};

#[test]
fn the_cubic_and_its_gradient_are_one_vector_kernel_that_reads_x_once() -> Result<()> {
    let f = shaped("sum(3x^3 - 2x^2 + x)", DType::F32, &[("x", &[1 << 20])]).with_gradients(["x"])?;
    let compiled = f.compile()?;
    assert_eq!(compiled.kernel_count(), 1);
    assert!(compiled.scratch_bytes() <= 4096);
    assert_eq!(f.listing(Listing::Kernels, &Options::new())?.matches("= x[").count(), 1);
    assert!(f.listing(Listing::Clif, &Options::new().baseline(true))?.contains("f32x4"));

    let results = compiled.call(&[Array::from(vec![2.0f32; 1 << 20])])?;
    assert_eq!(results, [Array::from(18.0f32 * (1 << 20) as f32), Array::from(vec![29.0f32; 1 << 20])]);
    Ok(())
}

/// A loss and its gradient by `x`, on one thread.
fn gradient(text: &str, shapes: &[(&str, &[usize])]) -> Result<(Compiled, String)> {
    let (f, options) = (shaped(text, DType::F32, shapes).with_gradients(["x"])?, Options::new().threads(1));
    Ok((f.compile_with(&options)?, f.listing(Listing::Kernels, &options)?))
}

#[test]
fn work_on_rows_is_one_kernel_that_stores_nothing_large() -> Result<()> {
    let norm = "d = x - mean(x, -1, keepdims=true)\nsum(sin(d/sqrt(mean(d^2, -1, keepdims=true))))";
    let cases: [(_, &[(_, &[usize])]); 4] = [
        (norm, &[("x", &[7, 1001, 301])]),
        ("sum(log_softmax(x, 1)^2)", &[("x", &[200_003, 11])]),
        ("sum(softplus(matmul(a, x)))", &[("a", &[50_021, 61]), ("x", &[61])]),
        ("sum(logsumexp(-sum((expand_dims(a, 1) - x)^2, -1), 1))", &[("a", &[20_011, 3]), ("x", &[101, 3])]),
    ];
    for (text, shapes) in cases {
        let (compiled, listing) = gradient(text, shapes)?;
        assert!(listing.matches("parallel").count() == 1 && compiled.scratch_bytes() < 256 << 10, "{listing}");
    }
    Ok(())
}

#[test]
fn pairs_are_not_stored_even_across_a_sum_of_all() -> Result<()> {
    let near = "q = 1/sqrt(1 + sum((expand_dims(x, 1) - x)^2, -1))\n";
    for loss in ["sum(q)", "sum((q/sum(q))^2)", "sum(log(q/sum(q, 0)))"] {
        for points in [2000, 8000, 32_000] {
            let (compiled, _) = gradient(&format!("{near}{loss}"), &[("x", &[points, 3])])?;
            // Each of 32 tasks may sum into a few columns of its own. The pairs would be a column for each point.
            assert!(compiled.scratch_bytes() < 32 * 8 * size_of::<f64>() * points, "{loss} of {points} points");
        }
    }
    Ok(())
}

/// Checks a loss's gradients by `names` against those of `strict` math, which regroups nothing. Returns the scratch bytes.
fn regrouped_scratch(text: &str, shapes: &[(&str, &[usize])], names: &[&str]) -> Result<usize> {
    let f = shaped(text, DType::F64, shapes).with_gradients(names.iter().copied())?;
    let arguments: Vec<_> = f.inputs().iter().map(|port| noise(DType::F64, &port.shape())).collect();
    let compiled = f.compile()?;
    let plain = f.compile_with(&Options::new().math(Math::Strict).baseline(true))?;
    for (found, wanted) in compiled.call(&arguments)?.iter().zip(plain.call(&arguments)?) {
        assert!(
            floats(found).iter().zip(floats(&wanted)).all(|(a, b)| (a - b).abs() <= 1e-10 * (1.0 + b.abs())),
            "{text}"
        );
    }
    Ok(compiled.scratch_bytes())
}

#[test]
fn a_shared_weights_gradient_is_not_stored_for_each_example() -> Result<()> {
    let cases: [[&[usize]; 2]; 6] = [
        [&[90, 6, 70], &[70, 80]],
        [&[200, 2, 70], &[1, 70, 80]],
        [&[9, 10, 6, 70], &[70, 80]],
        [&[3, 30, 6, 70], &[3, 1, 70, 80]],
        [&[30, 3, 6, 70], &[3, 70, 80]],
        [&[70, 80], &[90, 80, 6]],
    ];
    for [x, w] in cases {
        let scratch = regrouped_scratch("sum(sin(x@w))", &[("x", x), ("w", w)], &["x", "w"])?;
        assert!(scratch < 90 * 70 * 80 * size_of::<f64>() / 2, "{x:?} @ {w:?} takes {scratch} bytes");
    }
    Ok(())
}

#[test]
fn stacks_of_products_fold_right_however_they_broadcast() -> Result<()> {
    let batches: [&[usize]; 5] = [&[], &[3], &[4, 1], &[1, 3], &[4, 3]];
    for (left, right) in batches.iter().flat_map(|left| batches.iter().map(move |right| (left, right))) {
        let (x, w) = ([left, &[4, 40][..]].concat(), [right, &[40, 24][..]].concat());
        regrouped_scratch("sum(sin(x@w))", &[("x", &x), ("w", &w)], &["x", "w"])?;
    }
    Ok(())
}

#[test]
fn many_gathers_from_a_table_share_one_gradient() -> Result<()> {
    let term = |n: usize| format!("sum(sin({n}*gather(t, [[{n}, 7], [{n}, 1999]], 0)))");
    let text = (1..=30).map(term).collect::<Vec<_>>().join(" + ") + " + sum(t^2) + sum(gather(t, 3, 1)^3)";
    let scratch = regrouped_scratch(&text, &[("t", &[2000, 70])], &["t"])?;
    assert!(scratch < 2 * 2000 * 70 * size_of::<f64>(), "{scratch}");
    Ok(())
}

#[test]
fn a_stencil_stores_its_residual_once() -> Result<()> {
    let text = "sum((x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4*x[1:-1, 1:-1])^2)";
    let (compiled, listing) = gradient(text, &[("x", &[501, 499])])?;
    assert!(compiled.scratch_bytes() < 5 * 501 * 499, "{listing}");
    Ok(())
}

#[test]
fn a_sine_and_its_slope_are_one_loop_that_stores_nothing() -> Result<()> {
    let (compiled, listing) = gradient("sum(sin(3*x))", &[("x", &[1000])])?;
    assert_eq!(["simd", "= sin(", "= cos("].map(|it| listing.matches(it).count()), [1; 3], "{listing}");
    assert_eq!(compiled.scratch_bytes(), 0);
    Ok(())
}

#[test]
fn divisions_by_a_root_and_its_radicand_share_one_reciprocal() -> Result<()> {
    let pairs = "sum(1/sqrt(0.01 + sum((expand_dims(x, 1) - x)^2, -1)))";
    let (_, listing) = gradient(pairs, &[("x", &[100, 3])])?;
    assert_eq!(["= div(", "= sqrt("].map(|it| listing.matches(it).count()), [1, 1], "{listing}");

    let divisions = |text: &str, math| -> Result<usize> {
        Ok(formula(text).listing(Listing::Kernels, &Options::new().math(math))?.matches("= div(").count())
    };
    let three = "r = sqrt(u)\np = a/r\nq = b/r\ns = c/u*sin(a)/r";
    assert_eq!([divisions(three, Math::Fast)?, divisions(three, Math::Default)?], [1, 4]);
    // The reciprocal of any other divisor could overflow.
    assert_eq!(divisions("p = a/u\nq = b/u\ns = c/u", Math::Fast)?, 3);
    Ok(())
}

#[test]
fn a_shared_reciprocal_loses_no_finite_result() -> Result<()> {
    let f = formula("p = a/u\nq = a/sqrt(u)\ns = a/u/sqrt(u)").compile_with(&Options::new().math(Math::Fast))?;
    for (a, u) in [(3.0f64, -4.0f64), (1e-300, 1e-310), (1e300, 1e308), (0.0, 5e-324), (1.0, f64::INFINITY)] {
        let found = f.call(&[a.into(), u.into()])?;
        for (found, wanted) in found.iter().map(|it| floats(it)[0]).zip([a / u, a / u.sqrt(), a / u / u.sqrt()]) {
            assert!(wanted.is_nan() || (found - wanted).abs() <= 1e-15 * wanted.abs(), "{found}, at {a} and {u}");
        }
    }
    Ok(())
}

#[test]
fn views_are_not_copied() -> Result<()> {
    let f = shaped(
        "transpose(x)[1:, ::2] * reshape(x, [200, 300])[1:, ::2] + x[0, 1:2]",
        DType::F64,
        &[("x", &[300, 200])],
    );
    let compiled = f.compile()?;
    assert_eq!((compiled.kernel_count(), compiled.scratch_bytes()), (1, 0));
    Ok(())
}

#[test]
fn scratch_is_reused_once_its_value_is_dead() -> Result<()> {
    let layers = |count: usize| {
        trace(|| (0..count).fold(input("x", DType::F32, [100, 100]), |x, _| x.softmax(0).exp()))?.compile()
    };
    assert!(layers(20)?.scratch_bytes() < 2 * layers(3)?.scratch_bytes());
    Ok(())
}

#[test]
fn ten_million_f32_terms_add_up_accurately_along_any_axis() -> Result<()> {
    const TERMS: usize = 10_000_000;
    let wanted = f64::from(0.1f32) * TERMS as f64;
    for (shape, text) in [
        ([1, TERMS], "sum(x)"),
        ([2, TERMS], "sum(x, 1)"),
        ([TERMS, 2], "sum(x, 0)"),
        ([TERMS / 500, 500], "sum(sum(x, 0))"),
        ([1, TERMS], "cumsum(x, 1)[0, -1]"),
    ] {
        let x = Array::new(shape, vec![0.1f32; shape[0] * shape[1]])?;
        let sums = shaped(text, DType::F32, &[("x", &shape)]).compile()?.call(&[x])?;
        assert!(floats(&sums[0]).into_iter().all(|sum| is_close(sum, wanted, 1e-6)), "{text}: {sums:?}");
    }
    Ok(())
}

#[test]
fn reductions_are_right_across_tiles_and_tasks() -> Result<()> {
    for shape in [[3, 70_001, 2], [41, 5, 4099], [1031, 37, 11], [2, 3, 100_003]] {
        let x = noise(DType::F64, &shape);
        for kept in 0..8 {
            let axes: Vec<usize> = (0..3).filter(|axis| kept >> axis & 1 == 0).collect();
            let lens = [0, 1, 2].map(|axis| if axes.contains(&axis) { 1 } else { shape[axis] });
            let mut wanted = vec![0.0; lens.iter().product()];
            for (flat, value) in x.as_slice::<f64>()?.iter().enumerate() {
                let index = [flat / (shape[1] * shape[2]), flat / shape[2], flat];
                wanted[(0..3).fold(0, |at, axis| at * lens[axis] + index[axis] % lens[axis])] += value.exp();
            }
            let found = floats(&jit(move |x: Tensor| x.exp().sum_over(&axes)).call(&x)?);
            assert!(
                found.len() == wanted.len() && found.iter().zip(wanted).all(|(&a, b)| is_close(a, b, 1e-11)),
                "{shape:?} {kept}"
            );
        }
    }
    Ok(())
}

#[test]
fn large_products_take_strided_operands() -> Result<()> {
    let (a, b) = (noise(DType::F64, &[2, 150, 301]), noise(DType::F64, &[260, 150]));
    let operands = |(a, b): (Tensor, Tensor)| (a.permute([0, 2, 1]), b.slice(stride(.., -2)).transpose());
    let product = jit(move |arguments| {
        let (a, b) = operands(arguments);
        a.matmul(b)
    });
    let by_sums = jit(move |arguments| {
        let (a, b) = operands(arguments);
        (a.expand_dims(-1) * b).sum_over(2)
    });
    let compiled = product.compiled((&a, &b))?;
    assert_eq!((compiled.kernel_count(), compiled.scratch_bytes()), (1, 0));
    let (found, wanted) = (floats(&product.call((&a, &b))?), floats(&by_sums.call((&a, &b))?));
    assert!(found.len() == 2 * 301 * 130 && found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-11));
    Ok(())
}

#[test]
fn an_elements_result_does_not_depend_on_its_position() -> Result<()> {
    let text = "erf(x)*exp(sin(3*x)) + log1p(x^2)*tanh(x) + cos(x)/(2 + expm1(x))";
    for dtype in [DType::F32, DType::F64] {
        let x = noise(dtype, &[1037]);
        let all = floats(&shaped(text, dtype, &[("x", &[1037])]).derivative("x")?.compile()?.call_borrowed(&[&x])?[0]);
        let reversed = format!("x = z[::-1]\n{text}");
        let backwards =
            floats(&shaped(&reversed, dtype, &[("z", &[1037])]).derivative("z")?.compile()?.call_borrowed(&[&x])?[0]);
        assert_eq!(all, backwards);
    }
    Ok(())
}

#[test]
fn a_long_graph_is_cut_into_kernels_on_a_small_stack() {
    const STEPS: usize = 1500;
    let (value, slope) =
        (0..STEPS).fold((0.3f64, 1.0), |(y, dy), _| (y + 0.001 * y.sin(), dy * (1.0 + 0.001 * y.cos())));
    let check = move || {
        let f = jit(value_and_grad(|x: Tensor| (0..STEPS).fold(x, |y, _| y + 0.001 * y.sin()).mean()));
        for (x, share) in [(Array::from(0.3), 1.0), (Array::from([0.3; 8]), 0.125)] {
            assert!(f.compiled(&x).unwrap().kernel_count() > 1);
            let (y, dy) = f.call(&x).unwrap();
            assert!(is_close(floats(&y)[0], value, 1e-12) && is_close(floats(&dy)[0], slope * share, 1e-12));
        }
        let printed = f.function(0.3).unwrap().formula().to_string();
        assert!(printed.len() < 100 * STEPS);
        assert!(is_close(
            floats(&formula(&printed).compile().unwrap().call(&[Array::from(0.3)]).unwrap()[1])[0],
            slope,
            1e-12
        ));
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[cfg(target_arch = "x86_64")]
#[test]
fn baseline_code_has_no_avx_and_no_library() -> Result<()> {
    let f = shaped("sum(floor(x) * tanh(x @ x))", DType::F32, &[("x", &[64, 64])]).with_gradients(["x"])?;
    let listing = f.listing(Listing::Asm, &Options::new().baseline(true))?;
    let mut mnemonics = listing.lines().filter_map(|line| line.split_whitespace().next());
    assert!(
        listing.contains("mulps") && mnemonics.all(|it| !it.starts_with('v') && !it.starts_with("round")),
        "{listing}"
    );
    assert!(!listing.contains("a call into the runtime"));
    Ok(())
}
