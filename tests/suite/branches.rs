//! The branch that is not taken contributes exactly zero, through products, running sums, factorisations and loops too.

use egrad::prelude::*;
use egrad::{Port, Result};

use crate::support::{MODES, assert_near, call, noise, shaped};

/// The gradient of a formula by `w`, the gradient of that, and its Jacobian by forward mode.
fn derivatives(text: &str, math: Math, at: &[(&str, Array)]) -> Result<Vec<Array>> {
    let ports: Vec<_> = at.iter().map(|(name, array)| Port::new(*name, DType::F64, array.shape())).collect();
    let f = Function::from_formula(&format!("sin({text})"), DType::F64, &ports)?;
    let all = trace(|| {
        let inputs: Vec<_> = f.inputs().iter().map(|port| input(port.name(), port.dtype(), port.shape())).collect();
        let position = f.inputs().iter().position(|port| port.name() == "w").unwrap();
        let of_w = |w| f.apply(&[&inputs[..position], &[w], &inputs[position + 1..]].concat())[0];
        let (w, slope) = (inputs[position], grad(|w| of_w(w).sum()));
        (slope(w), grad(|w| slope(w).sum())(w), jacobian_forward(of_w)(w), jacobian_forward(&slope)(w))
    })?;
    call(&all, math, at)
}

/// `x` has three rows, of which `m` drops the last. Whether that holds NaN or numbers must make no difference.
#[test]
fn what_is_masked_may_be_nan() -> Result<()> {
    let texts = [
        "where(m > 0, x @ w, 0)",
        "where(m[:, 0] > 0, x @ w[0], 0)",
        "where(m[:, 0] > 0, w[0] @ transpose(x), 0)",
        "where(transpose(m) > 0, w @ transpose(x), 0)",
        "where(m > 0, tanh(tanh(x @ w) @ w), 0)",
        "where(m > 0, x @ stack([w, w*w]), 0)",
        "where(expand_dims(m, 1) > 0, expand_dims(x, 1) @ w, 0)",
        "where(expand_dims(m, 1) > 0, w @ (expand_dims(x, 1)*w), 0)",
        "where(m > 0, w[0] @ (expand_dims(x, 1)*w), 0)",
        "where(m*transpose(m) > 0, (x @ w) @ transpose(x @ w), 0)",
        "where(m > 0, einsum(\"ij,jk,kl\", [x, w, w]), 0)",
        "where(m[2, 0] > 0, (x[2]*w[0]) @ (x[2]*w[1]), w[0, 0])",
        "where(m > 0, cumsum(exp(x @ w), 0), 0)",
        "where(m > 0, cumprod(x @ w, 0), 0)",
        "where(m > 0, softmax(x @ w) @ w, 0)",
        "where(transpose(m) > 0, solve(w, transpose(x)), 0)",
        "where(expand_dims(m, 1) > 0, inv(expand_dims(x, 1)*w + 3*eye(2)), 0)",
        "where(expand_dims(m, 1) > 0, cholesky(expand_dims(x, 1)*w + 3*eye(2)), 0)",
        "where(m[:, 0] > 0, det(expand_dims(x, 1)*w) + logdet(expand_dims(x, 1)*w + 3*eye(2)), 0)",
    ];
    let at = |last: f64| {
        let x = Array::from([[0.3, -0.8], [0.9, 0.4], [last, last]]);
        [("x", x), ("m", Array::from([[1.0], [1.0], [0.0]])), ("w", noise(DType::F64, &[2, 2]))]
    };
    for (text, math) in texts.into_iter().zip(MODES.into_iter().cycle()) {
        // The text is shown if the assertion fails.
        println!("{text}");
        assert_near(&derivatives(text, math, &at(f64::NAN))?, &derivatives(text, math, &at(0.5))?);
    }
    let triangular = "where(m > 0, solve_lower(outer(x[:, 0], [1, 1, 1])*w[0, 0] + 3*eye(3), x @ w), 0)";
    let gradient = |last| derivatives(triangular, Math::Default, &at(last)).map(|mut all| all.remove(0));
    assert_near(&gradient(f64::NAN)?, &gradient(0.5)?);
    Ok(())
}

#[test]
fn a_nan_in_a_row_that_is_kept_stays() -> Result<()> {
    let at = [("x", Array::from([[1.0, f64::NAN], [2.0, 3.0]])), ("w", Array::from([1.0, 1.0]))];
    let slope = derivatives("where([true, false], x @ w, 0)", Math::Default, &at)?.remove(0);
    assert!(slope.as_slice::<f64>()?.iter().all(|it| it.is_nan()));
    Ok(())
}

#[test]
fn an_infinite_slope_behind_a_product_is_masked_in_both_modes() -> Result<()> {
    let weights = || constant([[1.0, 2.0], [3.0, 4.0]]);
    let clamped = jit(grad(move |x: Tensor| (x.sqrt().matmul(weights()) - 1.0).relu().sum()));
    assert_eq!(clamped.call(Array::from([[0.0, 0.0], [1.0, 1.0]]))?, Array::from([[0.0, 0.0], [1.5, 3.5]]));
    let slope = jit(move |x: Tensor| jvp(|x: Tensor| x.relu().matmul(weights()).cumsum_over(1).sqrt())((x, x)).1);
    assert_eq!(slope.call(Array::from([[-1.0, -1.0]]))?, Array::from([[0.0, 0.0]]));
    Ok(())
}

#[test]
fn a_loop_whose_whole_result_is_dropped_contributes_zero() -> Result<()> {
    let roots = |x: Tensor| fold(x, arange(0, 2, 1), |x, _| x.sqrt());
    let slope = jit(grad(move |x: Tensor| select(x.gt(0.0), roots(x), 3.0 * x)));
    assert_eq!([slope.call(-1.0)?, slope.call(1.0)?], [Array::from(3.0), Array::from(0.25)]);
    Ok(())
}

#[test]
fn a_network_without_a_where_pays_nothing() -> Result<()> {
    let shapes: [(&str, &[usize]); 4] = [("x", &[8, 5]), ("a", &[5, 6]), ("b", &[6, 7]), ("c", &[7, 3])];
    let ops = |text, op| -> Result<usize> {
        Ok(shaped(text, DType::F32, &shapes)
            .with_gradients(["a", "b", "c"])?
            .optimize()?
            .to_string()
            .matches(op)
            .count())
    };
    assert_eq!(ops("sum(sin(cumsum(sin(x @ a) @ b, 1) @ c))", "bool")?, 0);
    let network = "sum(sin(relu(relu(x @ a) @ b) @ c))";
    assert_eq!([ops(network, "where(")?, ops(network, "max(")?], [2, 0]);
    Ok(())
}
