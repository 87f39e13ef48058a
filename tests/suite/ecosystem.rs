//! Other crates' arrays and solvers. The examples solve real problems with them.

use egrad::Result;
use egrad::prelude::*;

use crate::support::message;

#[cfg(any(feature = "ndarray", feature = "nalgebra"))]
fn doubling(shape: &[usize]) -> Result<Runner> {
    Ok(trace(|| 2.0 * input("x", DType::F64, shape))?.compile()?.runner())
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_convert_in_any_layout_and_move_where_they_can() -> Result<()> {
    use ndarray::{Array1, Array2, ArrayView2, array, s};

    let (matrix, wanted) = (array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
    assert_eq!(Array::from(matrix.clone().reversed_axes()), Array::from([[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]));
    assert_eq!(Array::from(matrix.clone().slice_move(s![1.., ..])), Array::from([[4.0, 5.0, 6.0]]));
    assert_eq!(Array::from(matrix.clone().slice_move(s![..0, ..])).shape(), Shape::from([0, 3]));
    assert_eq!(jit(|x: Tensor| x.cumsum()).call(matrix.slice(s![0, ..;-1]))?, Array::from([3.0, 5.0, 6.0]));
    assert_eq!(ArrayView2::<f64>::try_from(&wanted)?, matrix);

    let start = matrix.as_ptr();
    assert_eq!(Array2::<f64>::try_from(Array::from(matrix))?.as_ptr(), start);
    assert_eq!(message(Array1::<f64>::try_from(wanted.clone())), "an array of shape (2, 3) does not have rank 1");
    assert_eq!(message(Array2::<f32>::try_from(wanted)), "the array holds f64, not f32");
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn a_runner_takes_ndarrays_in_row_major_order_only() -> Result<()> {
    use ndarray::{Array3, array, s};

    let (mut runner, matrix, mut stack) =
        (doubling(&[2, 2])?, array![[1.0, 2.0], [3.0, 4.0]], Array3::<f64>::zeros((2, 2, 2)));
    runner.call_into(&[&matrix], &mut [&mut stack.slice_mut(s![1, .., ..])])?;
    assert_eq!(stack, array![[[0.0, 0.0], [0.0, 0.0]], [[2.0, 4.0], [6.0, 8.0]]]);
    let mut call = |x: &dyn egrad::Buffer, y: &mut dyn egrad::BufferMut| message(runner.call_into(&[x], &mut [y]));
    assert_eq!(
        call(&matrix.t(), &mut [0.0; 4]),
        "input `x` is not contiguous in row-major order; copy it with `Array::from`"
    );
    assert_eq!(
        call(&matrix, &mut stack.slice_mut(s![.., .., 0])),
        "output `y` is not contiguous in row-major order; write into a buffer that is, and copy from there"
    );
    assert_eq!(call(&array![[1.0, 2.0, 3.0, 4.0]], &mut [0.0; 4]), "input `x` must be f64[2, 2], not f64[1, 4]");

    // What another array shares is not written to.
    let (shared, mut runner) = (matrix.to_shared(), doubling(&[2, 2])?);
    let mut other = shared.clone();
    runner.call_into(&[&shared], &mut [&mut other])?;
    assert_eq!((shared[[1, 1]], other[[1, 1]]), (4.0, 8.0));
    Ok(())
}

#[cfg(feature = "nalgebra")]
#[test]
fn nalgebra_keeps_its_rows_and_columns() -> Result<()> {
    use nalgebra::{DMatrix, DVector, Matrix2x3, Vector2};

    let (matrix, wanted) =
        (Matrix2x3::new(1.0, 2.0, 3.0, 4.0, 5.0, 6.0), Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
    assert_eq!(Array::from(&matrix), wanted);
    assert_eq!(DMatrix::<f64>::try_from(wanted.clone())?, matrix);
    assert_eq!(Array::from(DMatrix::from_element(2, 1, 7)), Array::from([[7], [7]]));
    let product = jit(|(v, a): (Tensor, Tensor)| v.matmul(a)).call((Vector2::new(1.0, 10.0), matrix))?;
    assert_eq!(DVector::<f64>::try_from(product)?.as_slice(), [41.0, 52.0, 63.0]);
    assert_eq!(message(DVector::<f64>::try_from(wanted)), "an array of shape (2, 3) is not a vector");

    let mut result = matrix;
    doubling(&[2])?.call_into(&[&matrix.column(2)], &mut [&mut result.column_mut(0)])?;
    assert_eq!(result, Matrix2x3::new(6.0, 2.0, 3.0, 12.0, 5.0, 6.0));
    for (shape, buffer) in [([2, 3], &matrix as &dyn egrad::Buffer), ([1, 3], &matrix.row(0))] {
        assert!(message(doubling(&shape)?.call_into(&[buffer], &mut [&mut [0.0; 6]])).contains("is not contiguous"));
    }
    Ok(())
}

#[cfg(feature = "argmin")]
#[test]
fn an_objective_evaluates_each_point_once_and_has_a_hessian() -> Result<(), argmin::core::Error> {
    use argmin::core::{CostFunction, Gradient, Hessian, Jacobian};
    use egrad::argmin::{Objective, Residuals};

    let f = Objective::<Vec<f64>>::new(2, |x| x.slice(0).square() * x.slice(1))?;
    let (a, b) = (vec![3.0, 5.0], vec![1.0, 1.0]);
    assert_eq!((f.gradient(&a)?, f.cost(&a)?, f.cost(&b)?, f.evaluations()), (vec![30.0, 9.0], 45.0, 1.0, 2));
    assert_eq!(f.hessian(&a)?, [[10.0, 6.0], [6.0, 0.0]]);
    assert_eq!(f.cost(&vec![1.0]).unwrap_err().to_string(), "input `x` must be f64[2], not 1 element of f64");
    assert_eq!(f.cost(&b)?, 1.0);

    let residuals = Residuals::<Vec<f64>>::new(2, |x| concat([x, x.prod().reshape(1)], 0))?;
    assert_eq!(residuals.jacobian(&a)?, [[1.0, 0.0], [0.0, 1.0], [5.0, 3.0]]);
    assert_eq!(message(Objective::<Vec<f64>>::new(2, |x| x)), "the function must return a scalar of f64, not f64[2]");
    Ok(())
}

#[cfg(feature = "argmin")]
#[test]
fn an_objective_takes_options() -> Result<()> {
    use argmin::core::CostFunction;

    let f = egrad::argmin::Objective::new_with(1, |x| x.log().sum(), &Options::new().check_numerics(true))?;
    assert!(f.cost(&vec![-1.0]).unwrap_err().to_string().contains("made nan"));
    Ok(())
}

#[cfg(all(feature = "argmin", feature = "nalgebra", feature = "ndarray"))]
#[test]
fn what_is_too_large_is_refused_with_no_place_in_the_library() {
    let (sum, one) = (jit(Tensor::sum), ndarray::arr0(1.0));
    let errors = [1usize << 23, 1 << 30].into_iter().flat_map(|side| {
        let repeated = nalgebra::DMatrixView::from_slice_with_strides(&[1.0], side, side, 0, 0);
        let objective = egrad::argmin::Objective::<Vec<f64>>::new(side * side, Tensor::sum);
        [sum.call(one.broadcast((side, side)).unwrap()).err(), sum.call(repeated).err(), objective.err()]
    });
    let many_axes = Array::from(ndarray::ArrayD::<f64>::zeros(vec![1; 101]));
    for error in errors.chain([sum.call(many_axes).err()]).map(Option::unwrap) {
        assert!(error.kind() == egrad::ErrorKind::Limit && !error.to_string().contains(".rs"), "{error}");
    }
}

#[cfg(feature = "argmin")]
#[test]
fn a_problem_takes_other_data_of_the_same_shapes_only() -> Result<(), argmin::core::Error> {
    use argmin::core::{CostFunction, Gradient, Hessian, Jacobian, Operator};
    use egrad::argmin::{Objective, Residuals};

    let weighted = |x: Tensor, (weights, shifts): (Tensor, Vec<Tensor>)| weights * (x - shifts[0]).square();
    let data = |weights: &[f64], shifts: &[f64]| (Array::from(weights.to_vec()), shifts.to_vec());
    let (first, second, x) = (data(&[1.0, 1.0], &[0.0]), data(&[2.0, 3.0], &[1.0]), vec![2.0, 4.0]);

    let f = Objective::<Vec<f64>>::with_data(2, &first, |x, data| weighted(x, data).sum(), &Options::new())?;
    assert_eq!(f.cost(&x)?, 20.0);
    let g = f.for_data(&second)?;
    assert_eq!((g.cost(&x)?, g.gradient(&x)?, f.cost(&x)?), (29.0, vec![4.0, 18.0], 20.0));
    assert_eq!([f.hessian(&x)?, g.hessian(&x)?], [[[2.0, 0.0], [0.0, 2.0]], [[4.0, 0.0], [0.0, 6.0]]]);

    let residuals = Residuals::<Vec<f64>>::with_data(2, &first, weighted, &Options::new())?.for_data(&second)?;
    assert_eq!(
        (residuals.apply(&x)?, residuals.jacobian(&x)?),
        (vec![2.0, 27.0], vec![vec![4.0, 0.0], vec![0.0, 18.0]])
    );

    let refusal = |outcome| message(outcome).replace("the problem was compiled for ", "");
    assert_eq!(refusal(f.for_data(data(&[1.0], &[0.0]))), "f64[2] as array 0 of its data, not f64[1]; make a new one");
    assert_eq!(refusal(f.for_data((&first.0, vec![0f32]))), "f64[] as array 1 of its data, not f32[]; make a new one");
    assert_eq!(refusal(f.for_data(1.0)), "2 arrays of data, not 1");
    assert_eq!(refusal(f.for_data((&first.0, 0.0))), "data whose vectors and maps have [1], not []");
    Ok(())
}

#[cfg(feature = "nuts-rs")]
#[test]
fn a_log_density_takes_other_data() -> Result<()> {
    use nuts_rs::CpuLogpFunc;

    let normal = |mean: Tensor, observed: Tensor| -0.5 * (observed - mean).square().sum();
    let mut first = egrad::nuts::LogDensity::with_data(1, Array::from([0.0, 2.0]), normal, &Options::new())?;
    let (mut second, mut slope) = (first.for_data(Array::from([3.0, 5.0]))?.clone(), [0.0]);
    assert_eq!((first.logp(&[1.0], &mut slope)?, slope), (-1.0, [0.0]));
    assert_eq!((second.logp(&[1.0], &mut slope)?, slope), (-10.0, [6.0]));
    Ok(())
}

#[cfg(feature = "levenberg-marquardt")]
#[test]
fn least_squares_fit_other_data_and_keep_the_cause_of_a_failed_call() -> Result<()> {
    use egrad::levenberg_marquardt::LeastSquares;
    use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};

    let groups = |means: Tensor, (group, value): (Tensor, Tensor)| means.gather(group, 0) - value;
    let data = |last: i32| (Array::from([0, 1, last]), Array::from([1.0, 5.0, 3.0]));
    let problem = LeastSquares::with_data(&[0.0, 0.0], data(0), groups, &Options::new())?;
    assert_eq!(problem.jacobian(), Some(nalgebra::DMatrix::from_row_slice(3, 2, &[1.0, 0.0, 0.0, 1.0, 1.0, 0.0])));
    for (last, means) in [(0, [2.0, 5.0]), (1, [1.0, 4.0])] {
        let (fitted, report) = LevenbergMarquardt::new().minimize(problem.for_data(data(last))?);
        assert!(report.termination.was_successful() && fitted.take_error().is_none());
        crate::support::assert_near(&Array::from(fitted.params()), &Array::from(means));
    }
    let (failed, report) = LevenbergMarquardt::new().minimize(problem.for_data(data(2))?);
    assert!(!report.termination.was_successful());
    assert!(failed.take_error().unwrap().to_string().contains("index 2 is out of range"));
    assert_eq!(message(LeastSquares::new(&[1.0], Tensor::sum)), "the function must return a vector of f64, not f64[]");
    Ok(())
}
