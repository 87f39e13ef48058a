//! Handles, graphs, names and literals.

use std::panic::catch_unwind;

use egrad::prelude::*;
use egrad::{ErrorKind, Result, reset_default_graph};

use crate::support::values;

#[test]
fn a_tensor_prints_as_in_tensorflow() {
    let (a, b) = (constant(1).named("first"), constant(2));
    assert_eq!((a + b).to_string(), r#"Tensor("add:0", shape=(), dtype=int32)"#);
    assert_eq!((a + b).to_string(), r#"Tensor("add_1:0", shape=(), dtype=int32)"#);
    assert_eq!(a.to_string(), r#"Tensor("first:0", shape=(), dtype=int32)"#);
    assert_eq!(ones(DType::F32, [2, 3]).unstack(0)[1].to_string(), r#"Tensor("unstack:1", shape=(3,), dtype=float32)"#);
}

#[test]
fn named_names_a_fresh_op_and_aliases_a_named_one() -> Result<()> {
    let f = trace(|| {
        let x = input("x", DType::F64, []);
        let y = name_scope("a", || x.exp().named("y"));
        (y.named("z"), name_scope("a", || x.named("y")), x.sin().named("z"))
    })?;
    assert_eq!(f.outputs().iter().map(|port| port.name()).collect::<Vec<_>>(), ["z", "a_1/y", "z_1"]);
    assert_eq!(f.to_string().matches("identity").count(), 2);
    Ok(())
}

#[test]
fn a_literal_takes_the_dtype_of_its_tensor() {
    let (x, n) = (constant([1.0f32, -2.0]), constant([1i64, 2]));
    for result in [2.0 * x, 2 * x, x * 2u8, x * 2usize, x.maximum(0), x.clip(0, 0.5), select(x.gt(0), x, 0.5)] {
        assert_eq!(result.dtype(), DType::F32);
    }
    assert_eq!((n * 2.0).eval().unwrap(), Array::from([2i64, 4]));
    assert_eq!(select(x.gt(0), 1, 0.5).eval().unwrap(), Array::from([1.0, 0.5]));
    for misfit in
        [n * 0.5, n + f64::NAN, n + 9.3e18, n.cast(DType::U8) + 256, n.cast(DType::U8) - (-1), x * 1e300, x + true]
    {
        assert_eq!(misfit.eval().unwrap_err().kind(), ErrorKind::DType);
    }
}

#[test]
fn ranges_and_shapes_take_any_integer_type() {
    let (x, n) = (arange(0.0, 6.0, 1.0), 2usize);
    assert_eq!(x.reshape((n, -1)).shape(), [2, 3]);
    assert_eq!(x.reshape(vec![3i64, 2]).reshape(x.shape()).shape(), [6]);
    assert_eq!(x.slice(n..=3).sum().reshape([]).eval().unwrap(), Array::from(5.0));
    assert_eq!(values(x.slice(-2..=-1)), [4.0, 5.0]);
    assert_eq!(values(x.slice(4..100)), [4.0, 5.0]);
    assert_eq!(values(x.slice(stride(..=0, -2))), [5.0, 3.0, 1.0]);
    assert_eq!(x.slice(stride(1.., i64::MAX)).shape(), [1]);
    assert!(zeros(DType::F32, [0, 2]).unstack(0).is_empty());
}

#[test]
fn a_mistake_does_not_spoil_the_next_eval() {
    let x = constant([1.0, 2.0]);
    let poisoned = x.reshape([3]).exp() + x;
    assert_eq!(poisoned.eval().unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(values(x + 1.0), [2.0, 3.0]);
    assert_eq!(x.dim(1), 1);
    assert!(x.eval().unwrap_err().to_string().starts_with("dim: axis 1 is out of range"));
    assert_eq!(values(x), [1.0, 2.0]);
}

#[test]
fn asking_a_poisoned_tensor_for_its_shape_keeps_the_first_error() {
    let bad = || constant([1.0, 2.0]) + constant([1.0, 2.0, 3.0]);
    let first = bad().eval().unwrap_err().to_string();
    assert_eq!(zeros(DType::F64, bad().shape()).eval().unwrap_err().to_string(), first);
    assert_eq!(constant(1.0).reshape(bad().shape()).eval().unwrap_err().to_string(), first);
    let uses: [fn(Tensor) -> Tensor; 4] = [
        |x| constant([1.0, 2.0]).reshape([x.shape()[1], x.dim(0)]),
        |x| x.unstack(0)[1],
        |x| x.grad(x),
        |_| constant(1.0),
    ];
    for then in uses {
        assert_eq!(trace(|| then(bad())).unwrap_err().to_string(), first);
    }
}

#[test]
fn constants_and_enclosing_tensors_can_be_captured() -> Result<()> {
    let scale = constant([1.0, 2.0]).square();
    let scaled = jit(move |x: Tensor| x * scale);
    assert_eq!(std::thread::scope(|scope| scope.spawn(|| scaled.call(3.0)).join().unwrap())?, Array::from([3.0, 12.0]));

    let outer = input("outer", DType::F64, []);
    let f = trace(|| (outer.square() * input("inner", DType::F64, [])).grad(outer))?;
    assert_eq!(f.simplify()?.formula().to_string(), "2*inner*outer");
    assert_eq!(jit(move |x: Tensor| x * outer).call(1.0).unwrap_err().kind(), ErrorKind::Graph);
    Ok(())
}

#[test]
fn tracing_twice_gives_the_same_text() -> Result<()> {
    let captured = constant(2.0);
    let body = || (captured * 3.0).named("y");
    assert_eq!(trace(body)?.to_string(), trace(body)?.to_string());
    Ok(())
}

#[test]
fn calls_nest_only_as_deep_as_their_text_reads_back() {
    let wrap = |f: &Function| trace(|| f.apply(&[input("x", DType::F64, [])]));
    let innermost = trace(|| input("x", DType::F64, [])).unwrap();
    let deepest = std::iter::successors(Some(innermost), |f| wrap(f).ok()).last().unwrap();
    assert_eq!(wrap(&deepest).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(deepest.to_string().parse::<Function>().unwrap().to_string(), deepest.to_string());
}

#[test]
fn a_handle_from_a_dropped_or_foreign_graph_is_an_error() -> Result<()> {
    let mut kept = None;
    trace(|| *kept.insert(constant(1.0)))?;
    assert_eq!((kept.unwrap() + 1.0).eval().unwrap_err().kind(), ErrorKind::Graph);
    assert_eq!(trace(|| kept.unwrap()).unwrap_err().kind(), ErrorKind::Graph);

    let x = input("x", DType::F64, []);
    assert_eq!(std::thread::spawn(move || trace(|| x.exp())).join().unwrap().unwrap_err().kind(), ErrorKind::Graph);

    let c = constant(1.0);
    reset_default_graph();
    assert_eq!(c.eval().unwrap_err().kind(), ErrorKind::Graph);
    Ok(())
}

#[test]
fn a_panic_in_a_closure_leaves_the_library_usable() {
    assert!(catch_unwind(|| name_scope("lost", || trace(|| -> Tensor { panic!("the user's") }))).is_err());
    assert_eq!(constant(1).named("y").to_string(), r#"Tensor("y:0", shape=(), dtype=int32)"#);
}

#[test]
fn a_tensor_made_while_its_thread_ends_is_an_error_and_no_abort() {
    struct OnExit(std::sync::mpsc::Sender<Result<Array>>);
    impl Drop for OnExit {
        fn drop(&mut self) {
            self.0.send((constant(1.0) + 1.0).eval()).unwrap();
        }
    }
    thread_local!(static ON_EXIT: std::cell::Cell<Option<OnExit>> = const { std::cell::Cell::new(None) });
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(|| {
        ON_EXIT.set(Some(OnExit(sender)));
        values(constant(1.0))
    });
    // Which thread-local goes first is up to the platform.
    assert!(
        receiver.recv().unwrap().map_or_else(|error| error.kind() == ErrorKind::Graph, |sum| sum == Array::from(2.0))
    );
}

#[test]
fn sizes_that_cannot_exist_are_refused() {
    let huge = zeros(DType::F32, [1 << 40]);
    let refused = [
        zeros(DType::F32, [usize::MAX, 2]),
        huge.expand_dims(1) + huge,
        huge.pad([(usize::MAX, 1)]),
        eye(DType::F64, 1 << 40),
    ];
    for tensor in refused.into_iter().chain([arange(0.0, 1e300, 1.0), ones(DType::F64, [1 << 47])]) {
        assert_eq!(tensor.eval().unwrap_err().kind(), ErrorKind::Limit);
    }
}

#[test]
fn a_large_eval_is_compiled() {
    assert_eq!(arange(0i64, 3_000_000, 1).sum().eval().unwrap(), Array::from(4_499_998_500_000i64));
}

#[test]
fn a_float_literal_beside_integers_gives_numpys_values() {
    let (image, n) = (constant([128u8, 200, 255]), constant([1, 2, -3]));
    let cases = [
        (image / 255.0, Array::from([128.0 / 255.0, 200.0 / 255.0, 1.0])),
        (image / 128f32, Array::from([1.0f32, 1.5625, 1.9921875])),
        (image - 127.5, Array::from([0.5, 72.5, 127.5])),
        (2.0 * image, Array::from([256.0, 400.0, 510.0])),
        (6.0 / n, Array::from([6.0, 3.0, -2.0])),
        (n * 1.0 / 2, Array::from([0.5, 1.0, -1.5])),
        (n * 2.0 + n, Array::from([3, 6, -9])),
        (image / 255, Array::from([0u8, 0, 1])),
    ];
    for (found, wanted) in cases {
        assert_eq!(found.eval().unwrap(), wanted);
    }
}

/// The lengths are those of `np.arange` and `tf.range` for `float32` bounds.
#[test]
fn an_f32_range_is_as_long_as_numpys() {
    for (start, stop, step, len) in
        [(0.0f32, 0.3, 0.1, 3), (0.0, 0.6, 0.2, 3), (0.3, 0.0, -0.1, 3), (0.0, 0.35, 0.1, 4), (0.0, 1.0, 0.01, 100)]
    {
        assert_eq!(arange(start, stop, step).shape(), [len], "{start} {stop} {step}");
        let text = format!("arange({start}, {stop}, {step})");
        assert_eq!(Function::from_formula(&text, DType::F32, &[]).unwrap().outputs()[0].shape(), [len]);
    }
}
