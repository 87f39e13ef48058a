//! Factorisations at sizes that take several blocks, and the edges of `qr`, `eigh`, `svd`, `lstsq` and `expm`.

use egrad::Result;
use egrad::prelude::*;

use crate::support::{assert_near, floats, is_close, message, noise, values};

fn turned(x: Tensor) -> Tensor {
    x.transpose()
}

/// Asserts that the pairs that `f` gives are equal within rounding, with the same bits on any number of threads.
fn assert_pairs(a: &Array, f: impl Fn(Tensor) -> Vec<(Tensor, Tensor)> + Send + Sync + 'static) -> Result<()> {
    let function = jit(f).function(a)?;
    let [one, three] =
        [1, 3].map(|threads| function.compile_with(&Options::new().threads(threads))?.call_borrowed(&[a]));
    let one = one?;
    assert!(one == three?);
    for (number, pair) in one.chunks(2).enumerate() {
        let (found, wanted) = (floats(&pair[0]), floats(&pair[1]));
        let scale = wanted.iter().fold(0.0, |most: f64, it| most.max(it.abs()));
        assert!(
            found.iter().zip(&wanted).all(|(a, b)| (a - b).abs() <= 1e-10 * scale),
            "pair {number} of {}",
            a.shape()
        );
    }
    Ok(())
}

#[test]
fn blocked_factorisations_solve_their_systems() -> Result<()> {
    assert_pairs(&noise(DType::F64, &[203, 203]), |noise| {
        // The large elements are on the other diagonal, so that every panel exchanges rows.
        let identity = eye(DType::F64, 203);
        let a = noise + 40.0 * identity.slice(stride(.., -1));
        let (gram, strong) = (a.matmul(turned(a)), noise + 40.0 * identity);
        let (factor, (sign, size)) = (gram.cholesky(), a.slogdet());
        vec![
            (a.matmul(a.solve(noise)), noise),
            (strong.tril(0).matmul(strong.solve_lower(noise)), noise),
            (strong.triu(0).matmul(strong.solve_upper(noise)), noise),
            (factor.matmul(turned(factor)), gram),
            (factor, factor.tril(0)),
            (size, factor.diagonal().log().sum()),
            // Reversing 203 rows takes 101 exchanges.
            (sign, constant(-1.0)),
        ]
    })
}

#[test]
fn factors_are_orthogonal_and_give_the_matrix_back() -> Result<()> {
    for (shape, scale) in [([37, 20], 1.0), ([20, 37], 1e200), ([9, 9], 1e-200), ([1, 1], 1.0)] {
        for rank in [shape[0].min(shape[1]), 1 + shape[0].min(shape[1]) / 3] {
            assert_pairs(&noise(DType::F64, &shape), move |noise| {
                let a = noise.slice((.., ..rank)).matmul((9.0 * noise.slice(..rank)).sin()) * scale;
                let square = a.slice((..a.dim(1), ..a.dim(0)));
                let ((q, r), (u, s, vt), (w, v)) = (a.qr(), a.svd(), square.eigh());
                let orthogonal = [q, u, turned(vt), v].map(|it| (turned(it).matmul(it), eye(DType::F64, it.dim(1))));
                let others = [
                    (q.matmul(r), a),
                    (r, r.triu(0)),
                    (r.diagonal(), r.diagonal().abs()),
                    ((u * s).matmul(vt), a),
                    (s, -(-s.abs()).sort(0)),
                    (u.max_over(0), u.abs().max_over(0)),
                    ((v * w).matmul(turned(v)), (square + turned(square)) / 2.0),
                    (w, w.sort(0)),
                    (a.matmul(a.pinv()).matmul(a), a),
                ];
                [&orthogonal[..], &others].concat()
            })?;
        }
    }
    Ok(())
}

#[test]
fn least_squares_fits_a_line_and_takes_the_least_norm() -> Result<()> {
    let line = constant([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]).lstsq(constant([0.0, 3.0, 3.0]));
    let twins = constant([[1.0, 1.0], [2.0, 2.0]]).lstsq(constant([2.0, 4.0]));
    assert_near(&[line.eval()?, twins.eval()?], &[Array::from([0.5, 1.5]), Array::from([1.0, 1.0])]);
    Ok(())
}

#[test]
fn the_exponential_of_a_generator_is_a_rotation() -> Result<()> {
    let rotation = jit(jvp(|angle: Tensor| (angle * constant([[0.0, -1.0], [1.0, 0.0]])).expm()));
    for (angle, speed) in [(0.0f64, 1.0), (1e-3, 1e-30), (2.0, 1e30), (100.0, 1.0)] {
        let ((sin, cos), (value, slope)) = (angle.sin_cos(), rotation.call((angle, speed))?);
        let slope = Array::new([2, 2], floats(&slope).iter().map(|it| it / speed).collect())?;
        assert_near(&[value, slope], &[[[cos, -sin], [sin, cos]], [[-sin, -cos], [cos, -sin]]].map(Array::from));
    }
    // SciPy's.
    let wanted = [51.968956198707545, 74.73656456700692, 112.10484685051041, 164.073803049218];
    assert!(
        values(constant([[1.0, 2.0], [3.0, 4.0]]).expm()).into_iter().zip(wanted).all(|(a, b)| is_close(a, b, 1e-13))
    );
    Ok(())
}

#[test]
fn repeated_values_have_finite_derivatives_that_are_right_where_no_basis_matters() -> Result<()> {
    let slopes = jit(|a: Tensor| {
        let ((w, v), (u, s, vt), weights) = (a.eigh(), a.svd(), arange(0.0, 9.0, 1.0).reshape([3, 3]).sin());
        let plane = v.slice((.., ..2)).matmul(turned(v.slice((.., ..2))));
        // The same plane is what the third vector leaves.
        let rest = -v.slice((.., 2)).outer(v.slice((.., 2)));
        let [by_plane, by_rest, by_polar] = [plane, rest, u.matmul(vt)].map(|it| (it * weights).grad(a));
        let gaps = a.diagonal() + a.diagonal().expand_dims(1);
        vec![
            (w.square().grad(a), 2.0 * a),
            (s.log().grad(a), a.inv()),
            (by_plane, by_rest),
            (by_polar, (weights - turned(weights)) / gaps),
        ]
    });
    let pairs = slopes.call(Array::from([[2.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 5.0]]))?;
    pairs.iter().for_each(|(found, wanted)| assert_near(found, wanted));
    Ok(())
}

#[test]
fn a_matrix_that_is_not_finite_spoils_only_its_own_results() {
    let batch = constant([[[1.0, f64::INFINITY], [0.0, 1.0]], [[2.0, 0.0], [1.0, 3.0]]]);
    for result in [batch.qr().1, batch.eigh().1, batch.svd().0, batch.pinv(), batch.expm()].map(values) {
        assert!(result[..4].iter().all(|it| it.is_nan()) && result[4..].iter().all(|it| it.is_finite()), "{result:?}");
    }
}

#[test]
fn mistakes_are_named() {
    let wide = || ones(DType::F64, [2, 3]);
    assert_eq!(message(trace(|| wide().eigh())), "eigh: needs square matrices, not (2, 3)");
    assert_eq!(message(trace(|| wide().expm())), "expm: needs square matrices, not (2, 3)");
    assert_eq!(message(trace(|| wide().slice(0).svd())), "svd: needs matrices, not (3,)");
    assert_eq!(message(trace(|| wide().cast(DType::I32).qr())), "qr: is defined for f32 or f64, not for i32");
    assert_eq!(
        message(trace(|| wide().lstsq(wide().slice(0)))),
        "lstsq: matrices of (2, 3) do not fit right-hand sides of (3,)"
    );
}
