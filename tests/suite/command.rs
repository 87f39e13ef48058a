//! The `egrad` command, run as a user runs it.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use egrad::{Array, npy};
use serde_json::{Value, json};

use crate::support::{data, snapshot};

/// The exit status, standard output and standard error.
pub fn egrad(arguments: &[&str], input: &[u8]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_egrad"));
    let mut child =
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

pub fn printed(arguments: &[&str]) -> String {
    let (status, out, err) = egrad(arguments, b"");
    assert_eq!((status, err.as_str()), (0, ""), "{arguments:?}");
    out
}

#[test]
fn diff_prints_the_derivative_and_its_value() {
    assert_eq!(printed(&["diff", "3x^3 - 2x^2 + x", "--at", "x=2"]), "9*x^2 - 4*x + 1\n= 29\n");
    assert_eq!(printed(&["diff", "-x^2", "--at", "x=[-1, 0.25]"]), "-2*x\n= [2, -0.5]\n");
    assert_eq!(printed(&["diff", "--format", "unicode", "-x^3 y", "--wrt", "x", "--wrt", "y"]), "−3x²\n");
    assert_eq!(printed(&["diff", "x^2 + y", "--wrt", "x", "--at", "x=0.1", "--dtype", "f32"]), "2*x\n= 0.2\n");
}

#[test]
fn the_value_comes_from_the_compiled_function_not_the_formula() {
    assert_eq!(printed(&["diff", "x^n", "--wrt", "x", "--at", "x=0", "--at", "n=0"]), "n*x^(n - 1)\n= 0\n");
}

#[test]
fn a_shape_needs_no_value() {
    let show = ["show", "a @ x", "--shape", "x=2", "--stage", "simplified", "--format", "entries", "--shape"];
    for shape in ["a=1,2", "a=[1, 2]", "a=(1,2)", "a=1x2"] {
        assert_eq!(egrad(&[&show[..], &[shape]].concat(), b"").1, "y[0] = a[0, 0]*x[0] + a[0, 1]*x[1]\n");
    }
    for (shape, cause) in [("a", "expected NAME=LENGTHS"), ("a=2,-1", "`-1` is not a length"), ("x=3", "already")] {
        let (status, _, message) = egrad(&[&show[..], &[shape]].concat(), b"");
        assert!(status == 2 && message.contains(cause), "{message}");
    }
}

#[test]
fn a_line_that_nothing_reads_does_not_pass_for_the_result_unnoticed() {
    let run = ["run", "spare = 2; loss = x^2", "--at", "x=3", "--grad", "x"];
    assert_eq!(egrad(&run, b"").2, "warning: the first result, `spare`, has a derivative of zero; try --fetch loss\n");
    assert_eq!(printed(&[&run[..], &["--fetch", "loss"]].concat()), "loss = 9\ndloss_dx = 6\n");
}

#[test]
fn a_high_order_is_as_short_as_a_low_one() {
    let derivative =
        |text: &str, by: &str, order: usize| printed(&[vec!["diff", text], ["--wrt", by].repeat(order)].concat());
    assert_eq!(derivative("exp(x)*sin(x)", "x", 20), "-1024*exp(x)*sin(x)\n");
    assert_eq!(derivative("log(x)/x", "x", 6), "(720*log(x) - 1764)/x^7\n");
    assert_eq!(derivative("v*s/(k + s)", "s", 7), "5040*k*v/(k + s)^8\n");
}

#[test]
fn explain_shows_the_steps_before_the_result() {
    snapshot!("explain", printed(&["diff", "x*log(x) - x + sin(x)*cos(x)", "--explain", "--at", "x=1"]));
}

#[test]
fn jacobians_and_hessians_are_results() {
    let vector = ["run", "[p[0] p[1], p[0] + p[1], p[1]^2]", "--at", "p=[2,3]", "--jacobian", "p"];
    assert_eq!(printed(&vector), "y = [6, 5, 9]\njacobian_y_p = [[3, 2], [1, 1], [0, 6]]\n");
    let cubic = ["run", "x[0]^2 x[1]", "--at", "x=[3,5]", "--grad", "x", "--hessian", "x"];
    assert_eq!(printed(&cubic), "y = 45\ndy_dx = [30, 9]\nhessian_y_x = [[10, 6], [6, 0]]\n");
}

#[test]
fn run_prints_results_gradients_and_json() {
    let source = "h = w*x\nloss = sum(h^2)";
    let at = ["--at", "w=3", "--at", "x=[1,2]"];
    assert_eq!(
        printed(&[&["run", source, "--grad", "w", "--grad", "h"], &at[..]].concat()),
        "loss = 45\ndloss_dw = 30\ndloss_dh = [6, 12]\n"
    );
    assert_eq!(printed(&[&["run", source, "--fetch", "h", "--fetch", "w"], &at[..]].concat()), "h = [3, 6]\nw = 3\n");

    let out = printed(&["run", "a = 1/x\nb = x > 0", "--at", "x=[[nan,-0],[0,4]]", "--json"]);
    let wanted = json!({"outputs": [
        {"name": "a", "dtype": "f64", "shape": [2, 2], "value": [["nan", "-inf"], ["inf", 0.25]]},
        {"name": "b", "dtype": "bool", "shape": [2, 2], "value": [[false, false], [false, true]]},
    ]});
    assert_eq!(serde_json::from_str::<Value>(&out).unwrap(), wanted);
}

#[test]
fn math_modes_differ_as_documented() {
    let run = |math| printed(&["run", "(x + 1e16) - 1e16 + x/x", "--at", "x=0", "--math", math]);
    assert_eq!([run("strict"), run("default"), run("fast")], ["y = nan\n", "y = nan\n", "y = 1\n"]);
}

#[test]
fn files_go_in_and_come_out() {
    let folder = tempfile::tempdir().unwrap();
    let [graph, results] = ["saved", "out.npz"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let (archive, array) = (data("numpy/compressed.npz"), format!("x={}", data("numpy/fortran_big_endian_f64.npy")));
    let at = ["--at", &archive, "--at", &array];
    printed(
        &[&["show", "sum(x*scalar, [1, 2])", "--grad", "scalar", "--stage", "traced", "-o", &graph], &at[..]].concat(),
    );
    assert_eq!(printed(&[&["run", &graph, "--at", "scalar=2", "-o", &results], &at[..]].concat()), "");
    let wanted = [("y".to_owned(), Array::from([132.0, 420.0])), ("dy_dscalar".to_owned(), Array::from(276.0))];
    assert_eq!(npy::read_npz(File::open(&results).unwrap()).unwrap(), wanted);

    let before = fs::read(&results).unwrap();
    assert_eq!(egrad(&["run", "x", "--at", "x=1", "--fetch", "x", "--fetch", "x", "-o", &results], b"").0, 1);
    assert_eq!(fs::read(&results).unwrap(), before);

    let utf16: Vec<u8> = "\u{feff}x²\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(egrad(&["diff", "-"], &utf16).1, "2*x\n");
}

#[test]
fn typed_in_values_take_the_dtypes_of_a_saved_graph() {
    let out =
        printed(&["run", &data("formats/graph-1.egrad"), "--at", "layer/w=[[1,-2],[3,4]]", "--at", "row index=[1,0]"]);
    assert!(out.starts_with("loss = 30.5\n"), "{out}");
}

#[test]
fn show_prints_every_stage() {
    let stages = [
        ("traced", "pow(x, 2)"),
        ("simplified", "return"),
        ("optimized", "mul(2, x)"),
        ("kernels", "simd"),
        ("clif", "f64x2"),
        ("asm", "ret"),
    ];
    for (stage, sign) in stages {
        let (status, out, err) =
            egrad(&["show", "sum(x^2)", "--at", "x=[1,2,3,4,5,6,7,8,9]", "--grad", "x", "--stage", stage], b"");
        assert!(status == 0 && out.contains(sign), "{stage}: {out}");
        assert_eq!(err.starts_with("ops: 4 before, 3 after\n"), ["simplified", "optimized"].contains(&stage), "{err}");
    }
}

#[test]
fn bench_reports_its_four_figures() {
    let out = printed(&[
        "bench",
        "sum(exp(x))",
        "--at",
        "x=[1,2,3]",
        "--grad",
        "x",
        "--calls",
        "7",
        "--threads",
        "1",
        "--json",
    ]);
    let report: Value = serde_json::from_str(&out).unwrap();
    assert!(report["compile_seconds"].as_f64() > Some(0.0) && report["call_seconds"].as_f64() > Some(0.0), "{out}");
    assert!(report["kernels"] == 1 && report["scratch_bytes"].is_u64(), "{out}");
}

#[test]
fn failures_go_to_standard_error_with_their_status() {
    let failures: [(&[&str], i32, &str); 13] = [
        (&["diff", "1/2x"], 1, "ambiguous"),
        (&["diff", "x^2", "--wrt", "y"], 1, "no tensor is named `y`"),
        (&["diff", "x*y"], 2, "choose one with --wrt"),
        (&["diff", "rate^2", "--wrt", "rat"], 1, "did you mean `rate`?"),
        (&["diff", "x*y", "--wrt", "x", "--at", "x=1"], 1, "no value for `y`"),
        (&["run", "x", "--at", "x=[1,[2]]"], 1, "ragged"),
        (&["run", "x", "--at", "x=1,5"], 1, "comma"),
        (&["run", "x", "--at", "x"], 2, "NAME=VALUE"),
        (&["run", "x", "--at", "x=1", "--at", "x=2"], 2, "twice"),
        (&["run", "x", "--at", "x=missing.npy"], 1, "cannot read missing.npy"),
        (&["run", "missing.egrad"], 1, "cannot read missing.egrad"),
        (&["run", "--jsno"], 2, "--jsno"),
        (&["show", "x", "--stage", "asm", "--format", "latex"], 2, "--format"),
    ];
    for (arguments, wanted, cause) in failures {
        let (status, out, err) = egrad(arguments, b"");
        assert!(status == wanted && out.is_empty() && err.contains(cause), "{arguments:?}: {status} {out} {err}");
    }
}

#[test]
fn a_graph_def_is_a_source_and_a_format() {
    let folder = tempfile::tempdir().unwrap();
    for format in ["pb", "pbtxt"] {
        let file = folder.path().join("model").display().to_string();
        let source = "w = [3, 4]; unused = [5, 6]; loss = sum(w x)";
        printed(&["show", source, "--at", "x=[0,0]", "--stage", "traced", "--format", format, "-o", &file]);
        let run = |options: &[&str]| printed(&[&["run", &file, "--at", "x:0=[1,2]"], options].concat());
        assert_eq!(run(&[]), "unused = [5, 6]\nloss = 11\n");
        assert_eq!(run(&["--fetch", "loss:0", "--at", "w=[1,1]"]), "loss:0 = 3\n");
        let gradients = run(&["--fetch", "loss", "--grad", "w", "--grad", "unused"]);
        assert_eq!(gradients, "loss = 11\ndloss_dw = [1, 2]\ndloss_dunused = [0, 0]\n");
        let (status, _, error) = egrad(&["run", "-"], &fs::read(&file).unwrap()[..20]);
        assert!(status == 1 && error.contains("cut off"), "{error}");
    }
    assert!(printed(&["diff", "x^2", "--format", "dot"]).starts_with("digraph {"));
    assert_eq!(egrad(&["diff", "x^2", "--format", "pb", "--at", "x=1"], b"").0, 2);
}

#[test]
fn check_names_ops_that_fetch_finds() {
    let source = b"unused = exp(z)*2 + 1\nr = 2*x*x\nloss = sum(sqrt(r))\n";
    let run = |more: &[&str]| egrad(&[&["run", "-", "--at", "x=[3,0]", "--fetch", "loss"], more].concat(), source);
    assert_eq!(run(&["--check"]).0, 0);
    let (status, out, message) = run(&["--grad", "x", "--check"]);
    assert_eq!((status, out.as_str()), (1, ""));
    snapshot!("check", message);

    let culprit = message.split('`').nth(1).unwrap();
    let (_, out, _) = run(&["--grad", "x", "--fetch", culprit, "--fetch", "mul_1"]);
    assert!(out.contains("mul_1 = [6, 0]") && out.lines().last().unwrap().ends_with(", inf]"), "{out}");
}

#[test]
fn show_logs_two_runs() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(egrad(&["show", "x^3", "--grad", "x", "--logdir", folder.path().to_str().unwrap()], b"").0, 0);
    for run in ["traced", "optimized"] {
        let file = fs::read_dir(folder.path().join(run)).unwrap().next().unwrap().unwrap().path();
        assert!(printed(&["records", file.to_str().unwrap()]).starts_with("2 records\nnot a tf.train.Example"));
    }
}

#[test]
fn records_describes_what_comes_before_the_damage() {
    let file = fs::read(data("tensorflow.tfrecord")).unwrap();
    let outcomes =
        [&file[..], &file[..file.len() - 9], b"", b"name,label\ncat,1\n"].map(|bytes| egrad(&["records", "-"], bytes));
    snapshot!("records", outcomes.map(|(status, out, err)| format!("status {status}\n{out}{err}")).join("\n"));
}

#[test]
fn a_culprit_can_be_fetched_from_a_result_or_from_inside_an_imported_op() {
    let graph_def = br#"
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_DOUBLE } } }
        node { name: "Log" op: "Exp" input: "x" }
        node { name: "y" op: "Xlogy" input: ["Log", "x"] }"#;
    for (source, more) in
        [(&graph_def[..], &[][..]), (b"sqrt(2*x)", &["--wrt", "x"]), (b"sqrt(x + 1)", &["--grad", "x"])]
    {
        let message = egrad(&[&["run", "-", "--at", "x=-1", "--check"], more].concat(), source).2;
        let culprit = message.split('`').nth(1).unwrap();
        let more = if culprit.starts_with("gradients") { more } else { &[] };
        let (_, out, err) = egrad(&[&["run", "-", "--at", "x=-1", "--fetch", culprit], more].concat(), source);
        assert!([" = nan", " = inf"].iter().any(|bad| out.contains(&format!("{culprit}{bad}"))), "{message}{out}{err}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_failure_spares_the_old_file() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_egrad"));
    let mut child =
        command.args(["run", "arange(100000)"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "old").unwrap();
    assert_eq!(egrad(&["run", "gather([1], [3])", "-o", file.path().to_str().unwrap()], b"").0, 1);
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "old");
}
