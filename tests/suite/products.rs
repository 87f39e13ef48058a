//! Matrix products in register tiles and in bands.

use egrad::prelude::*;
use egrad::{Listing, Result};

use crate::support::{assert_near, floats, noise, regrouped_scratch, shaped};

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
    // Only the small operand is packed.
    assert!(product.compiled((&a, &b))?.scratch_bytes() < 2 * 150 * 301 * size_of::<f64>());
    let (found, wanted) = (floats(&product.call((&a, &b))?), floats(&by_sums.call((&a, &b))?));
    assert!(found.len() == 2 * 301 * 130 && found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-11));
    Ok(())
}

/// Whole numbers make every order of a sum exact.
#[test]
fn products_are_right_at_every_edge_of_a_tile() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..48 {
        let [rows, terms, columns] = [(); 3].map(|()| [20, 80, 330][rng.usize(..3)]).map(|most| rng.usize(5..most));
        let (dtype, [is_left_turned, is_right_turned]) =
            ([DType::F32, DType::F64][round % 2], [2, 4].map(|it| round & it != 0));
        let mut matrix = |len: usize| Vec::from_iter((0..len).map(|_| f64::from(rng.i32(-4..5))));
        let (a, b) = (matrix(rows * terms), matrix(terms * columns));
        let left = |row: usize, term: usize| a[if is_left_turned { term * rows + row } else { row * terms + term }];
        let right = |term: usize, column: usize| {
            b[if is_right_turned { column * terms + term } else { term * columns + column }]
        };
        let element =
            |at: usize| (0..terms).map(|term| left(at / columns, term) * right(term, at % columns)).sum::<f64>();
        let wanted: Vec<_> = (0..rows * columns).map(element).collect();

        let view = |x: Tensor, [rows, columns]: [usize; 2], is_turned| {
            if is_turned { x.reshape([columns, rows]).transpose() } else { x.reshape([rows, columns]) }
        };
        let f = trace(|| {
            let [a, b] = [("a", a.len()), ("b", b.len())].map(|(name, len)| input(name, dtype, [len]));
            view(a, [rows, terms], is_left_turned).matmul(view(b, [terms, columns], is_right_turned))
        })?;
        let arguments = [a, b].map(|it| Array::from(it).cast(dtype));
        for options in [Options::new(), Options::new().baseline(true)] {
            let found = floats(&f.compile_with(&options)?.call(&arguments)?[0]);
            assert!(found == wanted, "{rows} by {terms} by {columns} in round {round}, {}", options.instruction_set());
        }
    }
    Ok(())
}

#[test]
fn a_narrow_network_and_its_gradient_are_one_pass_over_the_batch() -> Result<()> {
    let text = "mean(tanh(tanh(tanh(x@u + b)@v + b)@w)^2)";
    let scratch = |batch: usize| {
        let shapes: [(_, &[usize]); 5] =
            [("x", &[batch, 24]), ("u", &[24, 24]), ("v", &[24, 24]), ("w", &[24, 24]), ("b", &[24])];
        let f = shaped(text, DType::F32, &shapes).with_gradients(["u", "v", "w", "b"])?;
        let listing = f.listing(Listing::Kernels, &Options::new())?;
        assert_eq!([listing.matches("parallel").count(), listing.matches("tiles ").count()], [1, 8], "{listing}");
        f.compile_with(&Options::new().threads(1)).map(|it| it.scratch_bytes())
    };
    assert!(scratch(20_011)? < 1 << 20 && scratch(200_003)? < 1 << 20);
    Ok(())
}

#[test]
fn the_gradient_of_a_weight_that_many_steps_use_is_added_up_in_place() -> Result<()> {
    let text = format!("sum({})", (0..12).fold("x".to_owned(), |state, _| format!("tanh({state}@w/9)")));
    for batch in [8, 150, 2001] {
        let shapes: [(_, &[usize]); 2] = [("x", &[batch, 128]), ("w", &[128, 128])];
        regrouped_scratch(&text, &shapes, &["w"])?;
        let f = shaped(&text, DType::F64, &shapes).with_gradients(["w"])?;
        let listing = f.listing(Listing::Kernels, &Options::new())?;
        // A product of its own, or the partial sums of one.
        let copies = listing.matches("[128, 128] at").count() + listing.matches(", 16384] at").count();
        assert!(copies <= 1, "{copies} copies for a batch of {batch}");
    }
    Ok(())
}

/// In the gradient of `x@x`, a row of the cotangent adds to one row in one product, and to all rows in the other.
#[test]
fn products_with_one_total_may_run_along_different_axes() -> Result<()> {
    for text in ["sum(sin(x@x/30))", "sum(sin(sin(x@w/30)@x/30)@w/30)", "sum(sin(x@w/30)*cos(transpose(x)@w/30))"] {
        for len in [24, 130, 401] {
            regrouped_scratch(text, &[("x", &[len, len]), ("w", &[len, len])], &["x"])?;
        }
    }
    Ok(())
}

#[test]
fn attention_never_stores_its_scores() -> Result<()> {
    let text = "sum(sin(softmax(q@transpose(k, [0, 2, 1]))@v))";
    for [heads, len] in [[1, 4001], [3, 3001], [64, 509]] {
        let shape = [heads, len, 32];
        let f =
            shaped(text, DType::F32, &[("q", &shape), ("k", &shape), ("v", &shape)]).with_gradients(["q", "k", "v"])?;
        let scratch = f.compile_with(&Options::new().threads(1))?.scratch_bytes();
        assert!(scratch < heads * len * len * size_of::<f32>() / 2, "{heads} heads of {len} take {scratch} bytes");
    }
    regrouped_scratch(text, &[("q", &[2, 301, 9]), ("k", &[2, 301, 9]), ("v", &[2, 301, 9])], &["q", "k", "v"])
        .map(drop)
}

#[test]
fn layers_of_attention_compute_their_scores_again_for_the_gradient() -> Result<()> {
    let layer =
        |it: usize| format!("x{} = x{it} + softmax((x{it}@q)@transpose(x{it}@k, [0, 2, 1])/8)@sin(x{it})\n", it + 1);
    let (text, len) = ((0..3).map(layer).collect::<String>() + "mean(x3^2)", 1100);
    let shapes: [(_, &[usize]); 3] = [("x0", &[2, len, 8]), ("q", &[8, 8]), ("k", &[8, 8])];
    let scratch = regrouped_scratch(&text, &shapes, &["x0", "q", "k"])?;
    let scores_of_one_layer = 2 * len * len * size_of::<f64>();
    assert!(scratch < scores_of_one_layer, "{scratch}");
    Ok(())
}

#[test]
fn a_product_that_is_read_transposed_is_not_stored() -> Result<()> {
    let shapes: [(_, &[usize]); 3] = [("a", &[70, 9]), ("b", &[9, 3001]), ("c", &[3001, 70])];
    let f = shaped("transpose(a@b) + c", DType::F64, &shapes);
    let compiled = f.compile_with(&Options::new().threads(1))?;
    assert!(compiled.scratch_bytes() < 70 * 3001 * size_of::<f64>() / 2, "{}", compiled.scratch_bytes());

    let arguments = shapes.map(|(_, shape)| noise(DType::F64, shape));
    let [a, b, c] = arguments.each_ref().map(floats);
    let element = |at: usize| c[at] + (0..9).map(|term| a[at % 70 * 9 + term] * b[term * 3001 + at / 70]).sum::<f64>();
    let wanted = Array::new([3001, 70], (0..c.len()).map(element).collect())?;
    assert_near(&compiled.call(&arguments)?[0], &wanted);
    Ok(())
}

#[test]
fn a_loop_packs_its_weights_once() -> Result<()> {
    let step = |w: Tensor| move |h: Tensor| h.matmul(w.transpose()).tanh();
    let looped = jit(move |(h, w): (Tensor, Tensor)| fold(h, arange(0, 3, 1), |h, _| step(w)(h)));
    let written_out = jit(move |(h, w): (Tensor, Tensor)| (0..3).fold(h, |h, _| step(w)(h)));
    let arguments = (noise(DType::F64, &[9, 70]), noise(DType::F64, &[70, 70]));
    assert_eq!(looped.call(&arguments)?, written_out.call(&arguments)?);
    let listing = looped.function(&arguments)?.listing(Listing::Kernels, &Options::new())?;
    assert!(listing.rfind("= x1[").unwrap() < listing.find("repeat:").unwrap(), "{listing}");
    Ok(())
}
