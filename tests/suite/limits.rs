//! Sizes past the limits, and many threads at once.

use std::sync::Barrier;

use egrad::prelude::*;
use egrad::{ErrorKind, Result};

use crate::support::{message, noise};

#[test]
fn a_graph_that_doubles_is_refused_before_it_is_expanded() {
    let twice = |f: Function| trace(|| f.apply(&f.apply(&[input("x", DType::F64, [])])));
    let doubled = (0..60).try_fold(trace(|| input("x", DType::F64, []).sin()).unwrap(), |f, _| twice(f));
    assert!(message(doubled).contains("a graph has at most 4194304 ops"));
}

#[test]
fn closures_nest_64_deep() {
    fn nested(x: Tensor, depth: usize) -> Tensor {
        if depth == 0 { x.sin() } else { cond(x.gt(0.0), || nested(x, depth - 1), || x) }
    }
    assert_eq!(jit(|x| nested(x, 64)).call(2.0).unwrap(), Array::from(2f64.sin()));
    assert_eq!(message(jit(|x| nested(x, 65)).call(2.0)), "cond: calls and loops nest more than 64 deep");
}

#[test]
fn what_cannot_be_allocated_is_an_error() {
    const HUGE: i64 = 1 << 46;
    let cases: [fn(Tensor) -> Tensor; 5] = [
        |x| x.broadcast_to([HUGE]),
        |x| (x * arange(0.0, HUGE as f64, 1.0)).cumsum().slice(-1),
        |x| grad(|x| fold(x, arange(0, HUGE, 1), |x, _| x.sin()))(x),
        |x| grad(|x| bounded_while_loop(usize::MAX, x, |x| x.lt(9.0), Tensor::exp))(x),
        |x| jacobian(Tensor::sin)(x.broadcast_to([1 << 30])),
    ];
    for case in cases {
        assert_eq!(jit(case).call(1.0).unwrap_err().kind(), ErrorKind::Limit);
    }
}

#[test]
fn hostile_indices_are_errors() {
    let both = jit(|(x, i): (Tensor, Tensor)| {
        (x.gather(i, 0), x.scatter_add(i, x.slice(0), 0), vmap(|row: Tensor| row.gather(i, 0))(x))
    });
    for index in [-1, 5, i64::MIN, i64::MAX, 1 << 32, 1 << 61] {
        let mut indices = vec![0; 40];
        indices[33] = index;
        let error = message(both.call((noise(DType::F32, &[5, 5]), Array::from(indices))));
        assert!(error.ends_with(&format!("index {index} is out of range for an axis of length 5")), "{error}");
    }
}

#[test]
fn a_panic_in_a_loop_body_leaves_the_library_usable() {
    let f = jit(|x: Tensor| {
        fold(constant(0.0), x, |sum, row| if row.shape().rank() > 0 { panic!("rows") } else { sum + row })
    });
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| f.call(Array::from([[1.0]])))).is_err());
    assert_eq!(f.call(Array::from([1.0, 2.0])).unwrap(), Array::from(3.0));
}

#[test]
fn sixteen_threads_get_the_bits_of_one() -> Result<()> {
    let loss = |x: Tensor| {
        (x.matmul(x.slice(..40)).tanh().softmax(1) * x).sum()
            + fold(x.slice(0), x.slice(..9), |a, b| (a * b).cos()).sum()
    };
    let alone = jit(value_and_grad(loss)).with_options(Options::new().threads(1));
    let points: Vec<_> = (0..4).map(|more| noise(DType::F32, &[3000 + more, 40])).collect();
    let wanted = points.iter().map(|x| alone.call(x)).collect::<Result<Vec<_>>>()?;

    let shared = jit(value_and_grad(loss));
    let (compiled, start) = (jit(value_and_grad(loss)).compiled(&points[0])?, Barrier::new(16));
    let work = |thread: usize| {
        let (x, own) = (&points[thread % 4], jit(value_and_grad(loss)));
        start.wait();
        for _ in 0..3 {
            assert_eq!([&shared.call(x).unwrap(), &own.call(x).unwrap()], [&wanted[thread % 4]; 2]);
            assert!(compiled.call(&points[..1]).unwrap().iter().eq(wanted[0].leaves()));
        }
    };
    std::thread::scope(|scope| (0..16).for_each(|thread| _ = scope.spawn(move || work(thread))));
    Ok(())
}
