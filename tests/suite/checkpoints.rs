//! Checkpoints and other safetensors files.

use std::fs;

use egrad::prelude::*;
use egrad::{ErrorKind, safetensors};

use crate::support::{data, message};

/// The graph whose checkpoint is stored as format version 1, after two steps.
fn model() -> (Session, Operation) {
    let graph = Graph::new();
    let train = graph.as_default(|| {
        let w = name_scope("dense", || Variable::new("w", [[1f32, -2.0], [0.5, 4.0]]));
        let (b, step) = (Variable::new("b", 0.25), Variable::untrainable("step", 0));
        Variable::untrainable("mask", [true, false]);
        Variable::untrainable("é \"bytes\"", [1u8, 255]);
        Variable::in_collections("local", 1, &[GraphKeys::LOCAL_VARIABLES]);
        let adam = Adam::new(0.5).minimize(w.read().square().sum());
        group((adam, Sgd::new(0.25).momentum(0.5).minimize(b.read() * 2.0), step.assign_add(1)))
    });
    (Session::new(&graph), train.unwrap())
}

fn state(session: &mut Session) -> Vec<Array> {
    session.run(session.graph().collection(GraphKeys::GLOBAL_VARIABLES).variables()).unwrap()
}

/// The file must never change.
#[test]
fn a_checkpoint_of_format_version_1_opens() {
    let (mut session, _) = model();
    session.restore(data("formats/checkpoint-1.safetensors")).unwrap();
    let found = session.run(["b", "b/SGD/velocity", "step", "dense/w/Adam/steps", "mask", "é \"bytes\""]).unwrap();
    let wanted = [(-1.0).into(), 3.0.into(), 2.into(), 2i64.into(), [true, false].into(), Array::from([1u8, 255])];
    assert_eq!(found, wanted);
    let mean = session.run("dense/w/Adam/m").unwrap().into_vec::<f32>().unwrap();
    assert!(
        mean.iter().zip([0.28, -0.66, 0.09, 1.42]).all(|(found, wanted)| (found - wanted).abs() < 1e-6),
        "{mean:?}"
    );
}

#[test]
fn a_restored_session_goes_on_with_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let ((mut unbroken, train), (mut resumed, train_again)) = (model(), model());
    (0..2).for_each(|_| unbroken.run(&train).unwrap());
    unbroken.save(&path).unwrap();
    assert!(!safetensors::load(&path).unwrap().contains_key("local"));
    resumed.restore(&path).unwrap();
    unbroken.run(&train).unwrap();
    resumed.run(&train_again).unwrap();
    assert_eq!(state(&mut resumed), state(&mut unbroken));
}

#[test]
fn a_file_that_does_not_match_is_refused_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let stored = safetensors::load(data("formats/checkpoint-1.safetensors")).unwrap();
    let (mut session, _) = model();
    let before = state(&mut session);
    let changes = [
        ("step", Some(Array::from([2])), "`step` must be i32[], not i32[1]"),
        ("step", Some(Array::from(2i64)), "`step` must be i32[], not i64[]"),
        ("mask", None, "it lacks the variable `mask`"),
        (
            "more",
            Some(Array::from(1)),
            "the graph has no global variable for `more`; to leave them out, use `restore_variables`",
        ),
    ];
    for (name, array, complaint) in changes {
        let mut arrays = stored.clone();
        arrays.remove(name);
        arrays.extend(array.map(|array| (name.to_owned(), array)));
        safetensors::save(&path, &arrays).unwrap();
        assert_eq!(message(session.restore(&path)), format!("cannot restore {}: {complaint}", path.display()));
        assert_eq!(state(&mut session), before);
    }
    let trainable = session.graph().collection(GraphKeys::TRAINABLE_VARIABLES).variables();
    session.restore_variables(&path, &trainable).unwrap();
    assert_eq!(session.run(["b", "step"]).unwrap(), [(-1.0).into(), 0.into()]);
}

#[test]
fn damaged_files_are_errors() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) = (folder.path().join("cut"), fs::read(data("formats/checkpoint-1.safetensors")).unwrap());
    for len in 0..whole.len() {
        fs::write(&path, &whole[..len]).unwrap();
        assert_eq!(safetensors::load(&path).unwrap_err().kind(), ErrorKind::Parse, "{len} bytes");
    }
    let header = br#"{"h":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}}"#;
    fs::write(&path, [&header.len().to_le_bytes()[..], header, &[0, 0]].concat()).unwrap();
    assert!(message(safetensors::load(&path)).contains("array `h`: its dtype is F8_E4M3; convert it to one of F32"));
    assert_eq!(safetensors::load(folder.path().join("absent")).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn narrow_dtypes_are_widened_past_an_array_that_cannot_be_read() {
    let header =
        br#"{"c":{"dtype":"C64","shape":[1],"data_offsets":[0,8]},"h":{"dtype":"F16","shape":[],"data_offsets":[8,10]},
        "b":{"dtype":"BF16","shape":[],"data_offsets":[10,12]},"i":{"dtype":"I8","shape":[],"data_offsets":[12,13]}}"#;
    let file = [&header.len().to_le_bytes()[..], header, &[0; 8], &[0x00, 0x3e, 0xc0, 0xbf, 0xff]].concat();
    let arrays = safetensors::read_each(&file[..]).unwrap().into_iter().map(|(_, array)| array.ok());
    assert_eq!(Vec::from_iter(arrays), [None, Some(1.5f32.into()), Some((-1.5f32).into()), Some((-1).into())]);
}

#[test]
fn a_save_removes_abandoned_drafts_and_spares_those_being_written() {
    let folder = tempfile::tempdir().unwrap();
    let [abandoned, in_use, other] =
        [".egrad-a.draft", ".egrad-b.draft", ".other"].map(|name| folder.path().join(name));
    let [_, writer, _] = [&abandoned, &in_use, &other].map(|path| fs::File::create(path).unwrap());
    writer.lock().unwrap();
    let path = folder.path().join("arrays.safetensors");
    let save = |value: i32| safetensors::save(&path, [("a", &Array::from([value; 100]))]).unwrap();
    std::thread::scope(|scope| (0..4).for_each(|value| _ = scope.spawn(move || (0..10).for_each(|_| save(value)))));
    assert_eq!([abandoned.exists(), in_use.exists(), other.exists()], [false, true, true]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    assert!((0..4).any(|value| safetensors::load(&path).unwrap()["a"] == Array::from([value; 100])));
}

#[test]
fn a_failed_save_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("arrays.safetensors");
    let (empty, scalar) = (Array::zeros(DType::I64, [0, 3]).unwrap(), Array::from(-0.5f32));
    safetensors::save(&path, [("empty", &empty), ("scalar", &scalar)]).unwrap();
    assert!(message(safetensors::save(&path, [("a", &scalar), ("a", &scalar)])).ends_with("two arrays named `a`"));
    assert!(safetensors::save(&path, [("__metadata__", &scalar)]).is_err());
    assert_eq!(safetensors::save(path.join("below"), [("a", &scalar)]).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(safetensors::load(&path).unwrap().into_values().collect::<Vec<_>>(), [empty, scalar]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
