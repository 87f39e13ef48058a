//! `einsum`, the edges of factorisations, and the gamma functions.

use egrad::Result;
use egrad::prelude::*;

use crate::support::{MODES, assert_near, floats, is_close, message, noise, shaped, values};

#[test]
fn einsum_is_its_sums_of_products() -> Result<()> {
    let all = jit(|(a, b, t): (Tensor, Tensor, Tensor)| {
        let (v, square) = (b.slice(0), a.slice((.., ..3)));
        vec![
            (einsum("ij,jk", [a, b]), a.matmul(b)),
            (einsum("ji", [a]), a.transpose()),
            (einsum("ii", [square]), square.diagonal().sum()),
            (einsum("ii->i", [square]), square.diagonal()),
            (einsum("ij->", [a]), a.sum()),
            (einsum("i,j->ji", [v, a.slice(0)]), a.slice(0).outer(v)),
            (einsum("bij, ij -> b", [t, a]), (t * a).sum_over([1, 2])),
            (einsum("...j,jk,k->...", [t, b, v]), t.matmul(b).matmul(v)),
            (einsum("...ij,...kj", [t, a]), t.matmul(a.transpose())),
            (einsum("...j,...j", [a.slice(..1), t]), (a.slice(..1) * t).sum_over(2)),
            (einsum(",ij->j", [v.sum(), a]), v.sum() * a.sum_over(0)),
        ]
    });
    let pairs = all.call((noise(DType::F64, &[3, 4]), noise(DType::F64, &[4, 5]), noise(DType::F64, &[2, 3, 4])))?;
    pairs.iter().for_each(|(found, wanted)| assert_near(found, wanted));
    Ok(())
}

#[test]
fn mistakes_are_named() {
    let (a, v) = (ones(DType::F64, [2, 3]), ones(DType::F64, [2]));
    for (mistake, wanted) in [
        (einsum("ij,j", [a, v]), r#"einsum: "ij,j": `j` has the lengths 3 and 2"#),
        (einsum("ij,j", [a]), r#"einsum: "ij,j": this is for 2 operands, not 1"#),
        (einsum("i", [a]), r#"einsum: "i": `i` does not fit the shape (2, 3)"#),
        (einsum("ij->ik", [a]), r#"einsum: "ij->ik": each letter of the result must be an operand's, and occur once"#),
        (einsum("...i->i", [a]), r#"einsum: "...i->i": the result needs a `...` too"#),
        (einsum("i2", [a]), r#"einsum: "i2": `2` is not a letter"#),
        (einsum("i,i", [v, v.cast(DType::F32)]), "matmul: dtypes f64 and f32 differ"),
        (a.solve(v), "solve: needs square matrices, not (2, 3)"),
        (eye(DType::F64, 3).solve(v), "solve: matrices of (3, 3) do not fit right-hand sides of (2, 1)"),
        (eye(DType::I32, 3).cholesky(), "cholesky: is defined for f32 or f64, not for i32"),
        (v.logdet(), "logdet: needs square matrices, not (2,)"),
        (v.tril(0), "tril: needs matrices, not (2,)"),
        (v.cross(v), "cross: needs last axes of length 3"),
        (v.sum().diag(), "diag: needs a vector"),
    ] {
        assert_eq!(message(mistake.eval()), wanted);
    }
}

#[test]
fn a_matrix_without_a_factorisation_gives_nan_and_spares_its_batch() -> Result<()> {
    let batch = Array::from([[[1.0, 2.0], [2.0, 4.0]], [[1.0, 2.0], [2.0, 1.0]], [[4.0, 0.0], [0.0, 1.0]]]);
    let all = jit(|a: Tensor| [a.solve(constant([4.0, 5.0])), a.cholesky(), a.logdet()]).call(&batch)?;
    assert_eq!(all[0].values().to_string(), "[[nan, nan], [2, 1], [1, 5]]");
    assert_eq!(all[1].values().to_string(), "[[[nan, nan], [nan, nan]], [[nan, nan], [nan, nan]], [[2, 0], [0, 1]]]");
    assert_eq!(all[2].values().to_string(), format!("[-inf, nan, {}]", 4f64.ln()));
    assert_eq!(values(eye(DType::F32, 0).logdet()), [0.0]);
    for side in [2, 12] {
        let mut elements = vec![0.0; side * side];
        elements[0] = f64::INFINITY;
        assert!(jit(Tensor::det).call(Array::new([side, side], elements)?)?.item::<f64>()?.is_nan());
    }
    Ok(())
}

/// A small matrix is inline arithmetic. In the corner of a large identity, it is the library's.
#[test]
fn inline_factorisations_agree_with_the_librarys_where_pivots_are_zero() -> Result<()> {
    const LARGE: usize = 12;
    let all = |a: Tensor, n: usize| {
        let corner = |matrix: Tensor| matrix.slice((..n, ..n));
        vec![corner(a.inv()), a.det(), a.logdet(), corner(a.matmul(a.transpose()).cholesky())]
    };
    for (n, math) in (2..=5).flat_map(|n| MODES.map(|math| (n, math))) {
        let both = jit(move |a: Tensor| {
            let rest = concat([zeros(DType::F64, [n]), ones(DType::F64, [LARGE - n])], 0).diag();
            (all(a, n), all(a.pad([(0, LARGE - n); 2]) + rest, n))
        });
        let both = both.with_options(Options::new().math(math));
        let matrix = |entry: &dyn Fn(usize, usize) -> usize| {
            Array::new([n, n], (0..n * n).map(|it| entry(it / n, it % n) as f64).collect())
        };
        let hollow = matrix(&|row, column| if row == column { 0 } else { 1 + (3 * row + column * column) % 5 })?;
        let cyclic = matrix(&|row, column| usize::from(column == (row + 1) % n))?;
        for a in [hollow, cyclic, matrix(&|_, _| 0)?, matrix(&|row, _| row)?] {
            let (inline, library) = both.call(&a)?;
            for (found, wanted) in inline.iter().zip(&library) {
                let is_near = |(a, b): (f64, f64)| is_close(a, b, 1e-11) || (a - b).abs() < 1e-13;
                assert!(
                    floats(found).into_iter().zip(floats(wanted)).all(is_near),
                    "{a}, {math}: {found}, not {wanted}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn a_gaussian_log_density_has_its_textbook_gradient() -> Result<()> {
    let both = jit(|(root, x): (Tensor, Tensor)| {
        let covariance = root.matmul(root.transpose()) + eye(DType::F64, 40);
        let density =
            |c: Tensor| -0.5 * c.cholesky().solve_lower(x).square().sum() - c.cholesky().diagonal().log().sum();
        let z = covariance.solve(x);
        (grad(density)(covariance), 0.5 * (z.outer(z) - covariance.solve(eye(DType::F64, 40))))
    });
    let (found, wanted) = both.call((noise(DType::F64, &[40, 40]), noise(DType::F64, &[40])))?;
    assert_near(&found, &wanted);
    Ok(())
}

#[test]
fn formulas_have_the_same_functions() -> Result<()> {
    let text = r#"m = tril(outer(v, v), -1) + diag(v); einsum("ij,j", [triu(transpose(m)), cross(v, diagonal(m) - [1, 0, 0])])"#;
    let f = shaped(text, DType::F64, &[("v", &[3])]);
    assert_eq!(f.compile()?.call(&[Array::from([1.0, 2.0, 3.0])])?, [Array::from([0.0, 6.0, 6.0])]);
    Ok(())
}

/// The values are SciPy's.
#[test]
fn the_gamma_functions_and_their_derivatives() -> Result<()> {
    let orders = jit(|x: Tensor| {
        [x.lgamma(), grad(Tensor::lgamma)(x), grad(Tensor::digamma)(x), grad(grad(Tensor::digamma))(x)]
    });
    for (x, wanted) in [
        (0.75, [0.20328095143129538, -1.0858608797864722, 2.541879647671607, -5.302633216337639]),
        (-2.25, [0.5555015450206474, 4.158583564657972, 19.379410511869136, 123.89694977406015]),
        (0.001, [6.907178885383853, -1000.5755719318103, 1000001.6425331959, -2000000002.3976321]),
        (30.0, [71.257038967168, 3.384438132685525, 0.033895060357739946, -0.0011487652037285997]),
        (100000000.0, [1742068066.1038349, 18.420680738952367, 1.000000005e-08, -1.0000000099999999e-16]),
    ] {
        for (found, wanted) in orders.call(x)?.iter().zip(wanted) {
            assert!(is_close(found.item()?, wanted, 1e-12), "at {x}: {found}, not {wanted}");
        }
    }
    assert!(is_close(constant(0.75).polygamma(2).eval()?.item()?, -5.302633216337639, 1e-12));
    assert!(is_close(orders.call(-1e-17)?[2].item()?, 1e34, 1e-14));
    let poles = constant([0.0, -3.0, f64::INFINITY]);
    assert_eq!(
        stack([poles.lgamma(), poles.digamma()], 0).eval()?.values().to_string(),
        "[[inf, inf, inf], [-inf, nan, inf]]"
    );
    Ok(())
}
