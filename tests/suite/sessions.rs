//! Sessions, variables and optimisers.

use egrad::prelude::*;
use egrad::{ErrorKind, global_variables_initializer};

use crate::support::{floats, is_close, message, noise};

fn session() -> Session {
    Session::new(&default_graph())
}

#[test]
fn fetches_come_back_in_their_own_shape() {
    let (a, v) = (constant(2).named("a"), Variable::new("v", 5));
    let (double, bump) = (a * 2, group(v.assign_add(a)));
    let (first, [second, third], (), rest) = session().run((double, ["a:0", "v"], &bump, vec![v, v])).unwrap();
    assert_eq!([first, second, third], [4, 2, 5].map(Array::from));
    assert_eq!(rest, [5, 5].map(Array::from));
    assert_eq!(session().run("group_deps").unwrap().shape(), [0]);
    assert!(session().run(Vec::<Tensor>::new()).unwrap().is_empty());
}

#[test]
fn each_set_is_compiled_once_and_later_ops_are_seen() {
    let x = input("x", DType::F64, []);
    let (a, b, mut session) = (x + 1.0, x * 2.0, session());
    let at = [(x, Array::from(3.0))];
    assert_eq!(session.run_with((a, b), at.clone()).unwrap(), (4.0.into(), 6.0.into()));
    assert_eq!(session.run_with([b, a, b], at.clone()).unwrap(), [6.0, 4.0, 6.0].map(Array::from));
    session.run_with(["add", "mul:0"], [("x:0", Array::from(0.0))]).unwrap();
    assert_eq!(session.compiled_count(), 1);
    assert_eq!(session.run_with(a * b, at).unwrap(), 24.0.into());
    assert_eq!(session.compiled_count(), 2);
}

#[test]
fn a_run_does_only_what_it_needs() {
    let (x, v) = (input("x", DType::I32, []), Variable::new("v", 1));
    let (middle, _unfetched) = (v.assign(x / 0), v.assign_add(7));
    let mut session = session();
    assert_eq!(session.run(v.read() + 1).unwrap(), 2.into());
    // A fed tensor cuts off the input, the division and the assignment behind it.
    assert_eq!(session.run_with((middle * 2, middle), [(middle, Array::from(4))]).unwrap(), (8.into(), 4.into()));
    assert_eq!(session.run_with(v.read() + 1, [(v, Array::from(9))]).unwrap(), 10.into());
    assert_eq!(session.run(v).unwrap(), 1.into());

    let parts = input("pair", DType::I32, [2]).unstack(0);
    let feeds = [("pair", Array::from([1, 2])), ("unstack:1", Array::from(10))];
    assert_eq!(session.run_with(parts[0] + parts[1], feeds).unwrap(), 11.into());
}

#[test]
fn bad_feeds_are_named() {
    let (x, y) = (input("x", DType::F32, [2]), input("y", DType::F32, []));
    let (sum, good, mut session) = (x + y, Array::from([1f32, 2.0]), session());
    let needs = "the fetches need a value for `x` (f32[2]), `y` (f32[]); feed it with `run_with`";
    assert_eq!(message(session.run(sum)), needs);
    assert_eq!(message(session.run_with(x, [(x, Array::from([1.0, 2.0]))])), "`x` must be f32[2], not f64[2]");
    assert_eq!(message(session.run_with(x, [(x, Array::from(1f32))])), "`x` must be f32[2], not f32[]");
    assert_eq!(message(session.run_with(x, [("x", &good), ("x:0", &good)])), "`x` is fed twice");
    assert_eq!(session.run(x + constant(1)).unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(session.run_with(x, [(x, &good)]).unwrap(), good);
}

#[test]
fn assignments_happen_together_or_not_at_all() {
    let (a, b, divisor) = (Variable::new("a", 1), Variable::new("b", 10), input("divisor", DType::I32, []));
    let step = group((a.assign(b.read()), b.assign_sub(a.read() / divisor)));
    let mut session = session();
    for _ in 0..2 {
        assert_eq!(session.run_with(&step, [(divisor, Array::from(0))]).unwrap_err().kind(), ErrorKind::Runtime);
        assert_eq!(session.run([a, b]).unwrap(), [1, 10].map(Array::from));
    }
    assert_eq!(session.run_with((&step, a, b), [(divisor, Array::from(1))]).unwrap(), ((), 1.into(), 10.into()));
    assert_eq!(session.run([a, b]).unwrap(), [10, 9].map(Array::from));

    let twice = "`one` and `two` both assign the variable `a`; run one after the other";
    assert_eq!(message(session.run((a.assign(1).named("one"), a.assign(2).named("two")))), twice);
    // What reads an assignment runs it, and sees the new value.
    assert_eq!(session.run(a.assign_add(5) * 2).unwrap(), 30.into());
    assert_eq!(session.run(a).unwrap(), 15.into());
}

#[test]
fn fetched_arrays_do_not_change_with_their_variable() {
    let v = Variable::new("v", [0, 0]);
    let (increment, mut session) = (v.assign_add(1), session());
    let mut history: Vec<_> = (0..4).map(|_| session.run(increment).unwrap()).collect();
    assert_eq!(history, [1, 2, 3, 4].map(|n| Array::from([n, n])));
    history[3].as_mut_slice().unwrap()[0] = 99;
    assert_eq!(session.run(v).unwrap(), Array::from([4, 4]));
}

#[test]
fn variables_start_again() {
    let (a, b) = (Variable::new("a", 1.0), Variable::new("b", constant(4.0).sqrt()));
    let copy = Variable::new("copy", b.initial_value() + 1.0);
    let (all, spoil, mut session) = ([a, b, copy], group([a, b, copy].map(|v| v.assign(0.0))), session());
    let mut after = |then: &dyn Fn(&mut Session)| {
        session.run(&spoil).unwrap();
        then(&mut session);
        session.run(all).unwrap().map(|value| value.item::<f64>().unwrap())
    };
    assert_eq!(after(&|session| session.run(b.initializer()).unwrap()), [0.0, 2.0, 0.0]);
    assert_eq!(after(&|session| session.run(global_variables_initializer()).unwrap()), [1.0, 2.0, 3.0]);
    assert_eq!(after(&Session::initialize), [1.0, 2.0, 3.0]);
    assert_eq!(after(&|session| session.set(a, 7.0).unwrap()), [7.0, 0.0, 0.0]);
    assert_eq!(Session::new(&default_graph()).run(a).unwrap(), 1.0.into());
}

#[test]
fn mistakes_with_variables_name_them() {
    let (w, mut session) = (Variable::new("w", [1f32, 2.0]), session());
    assert_eq!(w.to_string(), r#"Variable("w:0", shape=(2,), dtype=float32)"#);
    let mut complaint = |tensor: Tensor| message(session.run(tensor));
    assert_eq!(complaint(w.assign(constant(1f32))), "assign: the variable `w` is f32[2], not f32[]");
    assert_eq!(
        complaint(w.assign_add(constant([1, 2]))),
        "assign_add: the variable `w` is f32[2], not i32[2]; use `.cast(DType::F32)`"
    );
    let depends = "Variable: the initial value of `v` depends on the variable `w`; start from its `initial_value()`";
    assert_eq!(complaint(Variable::new("v", w.read() * 2.0).read()), depends);
    assert_eq!(complaint(Variable::new("a//b", 1).assign(2)), "Variable: \"a//b\" is not a name: a part is empty");
    assert_eq!(message(w.assign(0).eval()), "eval: the tensor depends on the variable `w`; run it in a `Session`");
    assert_eq!(message(session.set(w, 1.0)), "`w` must be f32[2], not f64[]");
}

#[test]
fn a_tape_watches_variables() {
    let w = Variable::new("w", 3.0);
    assert_eq!(session().run(GradientTape::new().gradient(w.read() * w.read(), w.read())).unwrap(), 6.0.into());
}

/// The gradient at step `t`, whatever the parameter is.
fn slope(t: i32) -> f64 {
    f64::from(t).cos() + 0.2
}

/// Checks both forms of an optimiser against the changes that its definition gives, step by step.
fn follows(optimizer: impl Optimizer + Copy + Send + Sync + 'static, mut change: impl FnMut(i32) -> f64) {
    let (w, g) = (Variable::new("w", 1.0), input("g", DType::F64, []));
    let (train, mut session) = (optimizer.minimize(w.read() * g), session());
    let step = jit(move |(w, g, state): (Tensor, Tensor, OptimizerState<Tensor>)| optimizer.update(&w, &g, &state));
    let (mut wanted, mut passed) = (1.0, Array::from(1.0));
    let mut state = optimizer.init(&passed).unwrap();
    for t in 1..=20 {
        wanted -= change(t);
        session.run_with(&train, [(g, Array::from(slope(t)))]).unwrap();
        (passed, state) = step.call((&passed, slope(t), &state)).unwrap();
        for found in [&session.run(w).unwrap(), &passed] {
            assert!(is_close(found.item().unwrap(), wanted, 1e-12), "step {t}: {found}, not {wanted}");
        }
    }
}

#[test]
fn optimisers_follow_their_definitions() {
    follows(Sgd::new(0.1), |t| 0.1 * slope(t));
    let mut velocity = 0.0;
    follows(Sgd::new(0.01).momentum(0.9), |t| {
        velocity = 0.9 * velocity + slope(t);
        0.01 * velocity
    });
    for (beta1, beta2) in [(0.9, 0.999), (0.0, 0.5)] {
        let (mut m, mut v) = (0.0, 0.0);
        follows(Adam::new(0.01).betas(beta1, beta2).epsilon(1e-3), |t| {
            (m, v) = (beta1 * m + (1.0 - beta1) * slope(t), beta2 * v + (1.0 - beta2) * slope(t).powi(2));
            0.01 * m / (1.0 - beta1.powi(t)) / ((v / (1.0 - beta2.powi(t))).sqrt() + 1e-3)
        });
    }
}

#[test]
fn a_short_last_batch_shares_the_optimisers_state() {
    let graph = Graph::new();
    let (w, _unused, _counter) = graph
        .as_default(|| {
            (Variable::new("w", noise(DType::F32, &[3])), Variable::new("unused", 0.0), Variable::new("n", 0))
        })
        .unwrap();
    let loss = |w: Tensor, x: Tensor| x.matmul(w).square().mean();
    let trainers = [4, 1].map(|rows| {
        let x = graph.as_default(|| input("x", DType::F32, [rows, 3])).unwrap();
        (x, Adam::new(0.05).minimize(loss(w.read(), x)))
    });
    let globals = format!("{:?}", graph.collection(GraphKeys::GLOBAL_VARIABLES));
    assert_eq!(globals, r#"["w", "unused", "n", "w/Adam/m", "w/Adam/v", "w/Adam/steps"]"#);
    assert!(graph.operations().iter().all(|op| op.location().unwrap().file() == file!()));

    let step = jit(move |(w, state, x): (Tensor, OptimizerState<Tensor>, Tensor)| {
        Adam::new(constant(0.05)).update(&w, &loss(w, x).grad(w), &state)
    });
    let (mut session, mut passed) = (Session::new(&graph), noise(DType::F32, &[3]));
    let mut state = Adam::new(0.05).init(&passed).unwrap();
    for (x, train) in trainers.iter().cycle().take(6) {
        let batch = noise(DType::F32, &x.shape());
        session.run_with(train, [(x, &batch)]).unwrap();
        (passed, state) = step.call((&passed, &state, &batch)).unwrap();
    }
    assert_eq!(session.compiled_count(), 2);
    assert_eq!(session.run("w/Adam/steps").unwrap(), 6i64.into());
    assert!(floats(&session.run(w).unwrap()).iter().zip(floats(&passed)).all(|(&a, b)| is_close(a, b, 1e-5)));
}

#[test]
fn optimisers_refuse_what_does_not_fit() {
    let (w, mut session) = (Variable::new("w", [1.0, 2.0]), session());
    let mut complaint = |train: Operation| message(session.run(train));
    let sum = w.read().sum();
    assert_eq!(
        complaint(Adam::new(0.1).betas(1.0, 0.9).minimize(sum)),
        "Adam: beta1 must be at least 0 and below 1, but is 1"
    );
    assert!(complaint(Sgd::new(f64::NAN).minimize(sum)).starts_with("SGD: the learning rate must be finite"));
    assert!(complaint(Sgd::new(0.1).minimize(constant(1.0))).ends_with("depends on no trainable variable of floats"));
    assert!(complaint(Sgd::new(0.1).apply_gradients(&w, &sum)).ends_with("has a gradient of f64[]"));
    assert!(complaint(Sgd::new(0.1).apply_gradients(&vec![w], &vec![])).ends_with("got 1 parameter and 0 gradients"));
    assert!(complaint(Sgd::new(0.1).minimize(sum + constant(1))).starts_with("add: dtypes f64 and i32 differ"));

    let step = jit(|(w, state): (Tensor, OptimizerState<Tensor>)| Adam::new(0.1).update(&w, &w, &state));
    let state = Sgd::new(0.1).momentum(0.5).init(&Array::from(1.0)).unwrap();
    assert!(message(step.call((1.0, &state))).ends_with("made for another optimiser or parameter; use `init`"));
}

#[test]
fn graphs_and_sessions_move_between_threads() {
    let v = Variable::new("v", 1);
    let (increment, mut session) = (v.assign_add(1), session());
    assert_eq!(std::thread::spawn(move || session.run(increment)).join().unwrap().unwrap(), 2.into());
}
