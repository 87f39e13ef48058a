//! Named graphs: names, lookups, scopes, collections, and which graph an op goes into.

use egrad::prelude::*;
use egrad::{ErrorKind, Listing, add_to_collections, reset_default_graph};

use crate::support::{message, snapshot};

fn names(graph: &Graph) -> Vec<String> {
    graph.operations().iter().map(|op| op.name().to_owned()).collect()
}

fn built<R>(body: impl FnOnce() -> R) -> (Graph, R) {
    let graph = Graph::new();
    let result = graph.as_default(body).unwrap();
    (graph, result)
}

#[test]
fn ops_are_named_as_in_tensorflow() {
    let (graph, ()) = built(|| {
        let (first, second) = (constant(1).named("first"), constant(2).named("second"));
        let _ = (first + second, first + second);
        let _ = (first + second).named("total");
        let _ = (first + second, constant(3), constant(4), first.named("again"));
        let _ = ((first * 2).named("twice"), (1 - first).square());
    });
    let wanted = ["first", "second", "add", "add_1", "total", "add_2", "Const", "Const_1", "again"];
    assert_eq!(names(&graph), [&wanted[..], &["twice/y", "twice", "sub/x", "sub", "Square"]].concat());
    let types: Vec<_> = graph.operations().iter().map(Operation::op_type).collect();
    assert_eq!(types[..4], ["Const", "Const", "Add", "Add"]);
}

#[test]
fn a_made_up_name_never_collides_with_a_given_one() {
    let (graph, ()) = built(|| {
        let x = constant(1.0).named("add_1");
        let _ = (x + x, x + x, x.exp().named("add"));
        name_scope("Neg", || _ = -x);
        let _ = -x;
    });
    assert_eq!(names(&graph), ["add_1", "add", "add_2", "add_3", "Neg/Neg", "Neg_1"]);
}

#[test]
fn an_operation_shows_what_it_is() {
    let line = line!() + 1;
    let (graph, x) = built(|| (input("x", DType::F32, [2, 3]), ones(DType::F32, [3]).exp()).0);
    let sum = graph.as_default(|| x + graph.tensor_by_name("Exp:0").unwrap()).unwrap();
    let add = graph.operation_by_name("add").unwrap();
    assert_eq!((add.name(), add.op_type()), ("add", "Add"));
    assert_eq!((add.shape(), add.dtype()), (Some([2, 3].into()), Some(DType::F32)));
    assert_eq!(add.inputs().iter().map(|it| it.name().unwrap()).collect::<Vec<_>>(), ["x:0", "Exp:0"]);
    assert_eq!(add.outputs()[0].to_string(), sum.to_string());
    assert!(add.to_string().starts_with("add = Add(x:0, Exp:0) -> f32[2, 3] at tests/suite/graphs.rs:"), "{add}");
    assert_eq!(graph.operation_by_name("x").unwrap().location().unwrap().line(), line);
}

#[test]
fn lookups_suggest_the_nearest_name() {
    let (graph, ()) = built(|| {
        name_scope("layer", || _ = ones(DType::F32, [2, 3]).named("weights").unstack(0));
        let _ = (constant(1).named("odd:1"), group(constant(2)));
    });
    assert_eq!(graph.tensor_by_name("layer/unstack:1").unwrap().name().unwrap(), "layer/unstack:1");
    assert_eq!(graph.tensor_by_name("odd:1").unwrap().name().unwrap(), "odd:1:0");
    let complaints = [
        ("layer/weigths:0", "the graph has no op named `layer/weigths`; did you mean `layer/weights`?"),
        ("weights", "the graph has no op named `weights`; did you mean `layer/weights`?"),
        ("layer/unstack:2", "no tensor is named `layer/unstack:2`: `layer/unstack` has 2 results"),
        ("group_deps", "`group_deps` is a NoOp, which makes no tensor"),
        ("", "the graph has no op named ``"),
    ];
    for (name, complaint) in complaints {
        assert_eq!(message(graph.tensor_by_name(name)), complaint);
    }
    assert!(message(graph.operation_by_name("layer/weights:0")).ends_with("did you mean `layer/weights`?"));
}

#[test]
fn default_graphs_nest_and_belong_to_a_thread() {
    let (own, outer, inner) = (default_graph(), Graph::new(), Graph::new());
    let nested = outer.as_default(|| {
        name_scope("a", || {
            inner.as_default(|| assert_eq!(constant(1).name().unwrap(), "Const:0")).unwrap();
            assert_eq!(default_graph(), outer);
            assert_ne!(std::thread::spawn(default_graph).join().unwrap(), outer);
            outer.as_default(|| constant(2)).unwrap()
        })
    });
    assert_eq!(nested.unwrap().name().unwrap(), "a/Const:0");
    assert_eq!(default_graph(), own);

    let kept = constant(3);
    reset_default_graph();
    assert!(default_graph() != own && default_graph().operations().is_empty());
    assert_eq!(Session::new(&own).run(kept).unwrap(), Array::from(3));
    drop(own);
    assert_eq!(kept.eval().unwrap_err().kind(), ErrorKind::Graph);
}

#[test]
fn a_mistake_fails_its_own_closure_only() {
    let graph = Graph::new();
    let outer = graph.as_default(|| graph.as_default(|| _ = constant([1, 2]) + constant([1, 2, 3])));
    assert_eq!(outer.unwrap().unwrap_err().kind(), ErrorKind::Shape);
    assert!(std::panic::catch_unwind(|| Graph::new().as_default(|| panic!("the user's"))).is_err());
    assert_eq!(graph.as_default(|| constant(1) + 1).unwrap().eval().unwrap(), Array::from(2));
}

#[test]
fn an_op_goes_into_its_operands_graph() {
    let (graph, x) = built(|| input("x", DType::F64, []));
    let (other, c) = built(|| constant(2.0));
    let y = (c * (constant(1.0) + x)).named("y");
    assert_eq!(Session::new(&graph).run_with("y", [(x, Array::from(3.0))]).unwrap(), Array::from(8.0));
    assert_eq!(names(&other), ["Const"]);
    assert!(message(Session::new(&other).run(y)).ends_with("belongs to another graph"));

    let z = other.as_default(|| input("z", DType::F64, [])).unwrap();
    assert!(message((x + z).eval()).contains("another graph, where it depends on the input `z`"));
    assert!(message(other.as_default(|| x * 2.0)).contains("another graph, where it depends on the input `x`"));
}

#[test]
fn a_closure_captures_inputs_but_not_state() {
    let (x, w) = (input("x", DType::F64, []), Variable::new("w", 1.0));
    let (graph, y) = built(|| x * 2.0);
    assert_eq!(Session::new(&graph).run_with(y, [(x, Array::from(3.0))]).unwrap(), Array::from(6.0));
    assert!(message(graph.as_default(|| w.read() * 2.0)).contains("depends on the variable `w`"));

    assert_eq!(trace(|| w.read().exp()).unwrap().inputs()[0].name(), "w");
    let increment = w.assign_add(1.0);
    assert!(message(trace(|| increment * 2.0)).contains("depends on the assignment `AssignAdd`"));
    assert!(message(trace(|| w.assign(2.0))).starts_with("assign: needs a `Graph`"));
    assert!(message(trace(|| Variable::new("v", 1.0).read())).starts_with("Variable: needs a `Graph`"));
}

#[test]
fn threads_build_one_graph_in_scopes_of_their_own() {
    let graph = Graph::new();
    std::thread::scope(|threads| {
        for scope in ["a", "b", "c"] {
            let add = move || name_scope(scope, || (0..200).for_each(|i| _ = constant(i)));
            let graph = &graph;
            threads.spawn(move || graph.as_default(add).unwrap());
        }
    });
    for scope in ["a", "b", "c"] {
        assert_eq!(graph.tensor_by_name(&format!("{scope}/Const_199")).unwrap().eval().unwrap(), Array::from(199));
    }
}

#[test]
fn names_and_scopes_survive_differentiation_and_optimisation() {
    let (graph, fetches) = built(|| {
        let x = input("x", DType::F32, [32, 24]);
        let (w, hidden) = name_scope("model", || {
            name_scope("dense", || {
                let w = Variable::new("w", ones(DType::F32, [24, 16]));
                (w, x.matmul(w.read()).tanh())
            })
        });
        let loss = name_scope("loss", || hidden.square().sum().named("value"));
        (loss, group(w.assign_sub(loss.grad(w.read())).named("descend")))
    });
    snapshot!("operations", graph.to_string());
    let function = graph.function(fetches).unwrap().optimize().unwrap();
    let names = |ports: Vec<egrad::Port>| ports.iter().map(|port| port.name().to_owned()).collect::<Vec<_>>();
    assert_eq!(names(function.inputs()), ["x", "model/dense/w"]);
    assert_eq!(names(function.outputs()), ["loss/value", "descend"]);
    let kernels = function.listing(Listing::Kernels, &Options::new()).unwrap();
    let scopes = kernels.lines().filter(|line| line.starts_with("kernel")).map(|line| line.split(':').next().unwrap());
    snapshot!("kernel_scopes", scopes.collect::<Vec<_>>().join("\n"));
}

#[test]
fn collections_keep_their_order_and_filter_by_scope() {
    let (graph, ()) = built(|| {
        for _ in 0..2 {
            name_scope("layer", || {
                let w = Variable::new("w", 1.0);
                add_to_collections([GraphKeys::MODEL_VARIABLES, "mine", "mine"], w);
                add_to_collection("mine", w.read().square());
            });
        }
        add_to_collection("mine", group(Variable::untrainable("step", 0).assign_add(1)));
        Variable::in_collections("seen", 0, &[GraphKeys::LOCAL_VARIABLES]);
    });
    let members = |key: &str, scope: &str| format!("{:?}", graph.collection(key).in_scope(scope));
    assert_eq!(
        graph.collection_keys(),
        ["variables", "trainable_variables", "model_variables", "mine", "local_variables"]
    );
    assert_eq!(members(GraphKeys::GLOBAL_VARIABLES, ""), r#"["layer/w", "layer_1/w", "step"]"#);
    assert_eq!(members(GraphKeys::TRAINABLE_VARIABLES, ""), r#"["layer/w", "layer_1/w"]"#);
    assert_eq!(members("mine", "layer"), r#"["layer/w", "layer/Square"]"#);
    assert_eq!(members("mine", "layer_1/w"), r#"["layer_1/w"]"#);
    assert!(graph.collection(GraphKeys::QUEUE_RUNNERS).is_empty());
    let mine = graph.collection("mine");
    assert_eq!((mine.len(), mine.tensors().len(), mine.variables().len()), (5, 4, 2));

    assert!(message(graph.as_default(|| add_to_collection("mine", "stap"))).contains("did you mean `step`?"));
    add_to_collection("mine", "nothing");
    assert!(message(Session::new(&graph).run("step")).contains("no op named `nothing`"));
}
