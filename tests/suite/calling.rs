//! `jit`, `Compiled` and `Runner`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use egrad::prelude::*;
use egrad::{ErrorKind, Result};

use crate::support::{formula, noise, shaped};

#[test]
fn the_callables_can_be_fields_and_cross_threads() {
    fn shared<T: Send + Sync + 'static>() {}
    fn movable<T: Send + 'static>() {}
    shared::<(Jit<(Tensor, Vec<Tensor>), Tensor>, Function, Compiled, egrad::Error)>();
    movable::<Runner>();

    let mut runner = formula("2*x").compile().unwrap().runner();
    let doubled = std::thread::spawn(move || {
        let mut y = 0.0;
        runner.call_into(&[&4.0], &mut [&mut y]).map(|()| y)
    });
    assert_eq!(doubled.join().unwrap().unwrap(), 8.0);
}

#[test]
fn jit_traces_once_for_each_signature_and_forgets_the_least_recent() -> Result<()> {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&traces);
    let total = jit(move |x: Tensor| {
        counter.fetch_add(1, Ordering::Relaxed);
        x.sum()
    })
    .with_capacity(2);
    let (one, two, single) = (Array::from([1.0]), Array::from([1.0, 2.0]), Array::from([1.0f32]));
    for (argument, traces_so_far) in [(&one, 1), (&two, 2), (&one, 2), (&single, 3), (&one, 3), (&two, 4)] {
        assert_eq!(total.call(argument)?.dtype(), argument.dtype());
        assert_eq!(traces.load(Ordering::Relaxed), traces_so_far);
    }
    Ok(())
}

#[test]
fn trees_of_the_same_leaves_are_told_apart() -> Result<()> {
    let firsts = jit(|(a, b): (Vec<Tensor>, Vec<Tensor>)| [a[0], b[0]]);
    assert_eq!(firsts.call((vec![1, 2], vec![3]))?, [1, 3].map(Array::from));
    assert_eq!(firsts.call((vec![1], vec![2, 3]))?, [1, 2].map(Array::from));
    let (short, long) = (vec![Array::from(1)], vec![Array::from(1); 2]);
    assert_eq!(short.zip_leaves(&long, |a, _| a.clone()).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}

#[test]
fn outputs_may_be_inputs_constants_or_repeated() -> Result<()> {
    let f = jit(|(x, _unused): (Tensor, Tensor)| {
        let (y, total) = (x.exp(), x.sum());
        (x, y, y, total, total, constant([7, 8]), zeros(DType::Bool, [0]))
    });
    let (x, y, y_again, total, total_again, fixed, empty) = f.call((Array::from([0.0, 0.0]), true))?;
    assert_eq!([x, y, y_again], [[0.0; 2], [1.0; 2], [1.0; 2]].map(Array::from));
    assert_eq!([total, total_again, fixed], [0.0.into(), 0.0.into(), [7, 8].into()]);
    assert_eq!(empty.shape(), [0]);
    Ok(())
}

#[test]
fn a_runner_takes_slices_vecs_and_arrays_and_checks_them() -> Result<()> {
    let f = trace(|| {
        let x = input("x", DType::F64, [2, 2]);
        (x * input("n", DType::U8, []).cast(DType::F64), x.gt(2.0))
    })?;
    let mut runner = f.compile()?.runner();
    let (storage, mut scaled, mut mask) = ([0.0, 1.0, 2.0, 3.0, 4.0], vec![0.0; 5], Array::zeros(DType::Bool, [2, 2])?);
    runner.call_into(&[&&storage[1..], &vec![10u8]], &mut [&mut &mut scaled[1..], &mut mask])?;
    assert_eq!((scaled, &mask), (vec![0.0, 10.0, 20.0, 30.0, 40.0], &Array::from([[false, false], [true, true]])));

    let (x, mut y) = ([0.0; 4], [0.0; 4]);
    let mistakes = [
        (runner.call_into(&[&x], &mut [&mut y, &mut mask]), "the function has 2 inputs, but the call has 1"),
        (
            runner.call_into(&[&storage, &1u8], &mut [&mut y, &mut mask]),
            "input `x` must be f64[2, 2], not 5 elements of f64",
        ),
        (
            runner.call_into(&[&Array::from(x), &1u8], &mut [&mut y, &mut mask]),
            "input `x` must be f64[2, 2], not f64[4]",
        ),
        (runner.call_into(&[&x, &1], &mut [&mut y, &mut mask]), "input `n` must be u8[], not 1 element of i32"),
        (
            runner.call_into(&[&x, &1u8], &mut [&mut y, &mut [0u8; 4]]),
            "output `y1` must be bool[2, 2], not 4 elements of u8",
        ),
    ];
    for (outcome, message) in mistakes {
        assert_eq!(outcome.unwrap_err().to_string(), message);
    }
    Ok(())
}

#[test]
fn a_runner_checks_arrays_of_one_element() -> Result<()> {
    let mut runner = formula("2*x").compile()?.runner();
    let (x, mut y) = (Array::from(4.0), Array::from(0.0));
    runner.call_into(&[&x], &mut [&mut y])?;
    assert_eq!(y, Array::from(8.0));
    for (mut wrong, ty) in [(Array::from(4f32), "f32[]"), (Array::from([4.0]), "f64[1]")] {
        for outcome in [runner.call_into(&[&wrong], &mut [&mut y]), runner.call_into(&[&x], &mut [&mut wrong])] {
            assert!(outcome.unwrap_err().to_string().contains(&format!("must be f64[], not {ty}")));
        }
    }
    let mut of_vector = trace(|| input("x", DType::F64, [2]).sum())?.compile()?.runner();
    assert!(of_vector.call_into(&[&x], &mut [&mut y]).is_err());
    Ok(())
}

#[test]
fn a_bad_index_or_divisor_fails_the_call_unless_it_is_dead_code() -> Result<()> {
    type Body = fn((Tensor, Tensor)) -> Tensor;
    let failing: [Body; 6] = [
        |(x, n)| x.gather(n + 3, 0),
        |(x, n)| x.gather(n - 1, 0).slice(..1),
        |(x, n)| x.scatter_add(n + 3, x, 0),
        |(x, n)| x % n,
        |(x, n)| select(n.eq(0), x, x / n),
        |(x, n)| select(constant(true), x, x / n),
    ];
    let arguments = (Array::from([5, 6, 7]), Array::from([1, 0, 1]));
    for body in failing {
        assert_eq!(jit(body).call(&arguments).unwrap_err().kind(), ErrorKind::Runtime);
    }
    let dead = jit(|(x, n): (Tensor, Tensor)| [x / n, x + n][1]);
    assert_eq!(dead.call(&arguments)?, Array::from([6, 6, 8]));
    assert_eq!((constant(1) / 0).eval().unwrap_err().kind(), ErrorKind::Runtime);
    Ok(())
}

#[test]
fn the_first_bad_index_is_reported_whatever_the_threads() -> Result<()> {
    let mut indices = vec![0; 1 << 20];
    (indices[400_000], indices[900_000]) = (11, 22);
    let error = jit(|i: Tensor| constant([1.0]).gather(i, 0)).call(Array::from(indices)).unwrap_err();
    assert!(error.to_string().starts_with("gather: index 11 is out of range for an axis of length 1"), "{error}");
    Ok(())
}

#[test]
fn every_thread_count_gives_the_same_bits() -> Result<()> {
    let shapes: [(&str, &[usize]); 2] = [("x", &[1500, 333]), ("w", &[333, 70])];
    let f =
        shaped("sum(softmax(x, 0)*x) + mean(tanh(matmul(x, w)))", DType::F32, &shapes).with_gradients(["x", "w"])?;
    let inputs = shapes.map(|(_, shape)| noise(DType::F32, shape));
    let alone = f.compile_with(&Options::new().threads(1))?.call(&inputs)?;
    let shared = f.compile_with(&Options::new().threads(5))?;
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert!((0..3).all(|_| shared.call(&inputs).unwrap() == alone)));
        }
    });
    Ok(())
}
