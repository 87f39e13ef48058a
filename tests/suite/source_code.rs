//! C and Rust source, as text. `src/conformance/source` builds and runs it.

use egrad::Result;
use egrad::prelude::*;

use crate::support::{data, message, shaped, snapshot};

fn all_forms(function: &Function, name: &str) -> Result<String> {
    let code = function.source_code(name, &Options::new())?;
    Ok([code.to_c_header(), code.to_c(), code.to_rust()?].join("\n"))
}

#[test]
fn a_small_problem_is_straight_line_code_under_the_users_names() -> Result<()> {
    let aim = shaped("d = p - c; length = norm(d); y = d/length", DType::F64, &[("p", &[2]), ("c", &[2])]);
    let forms = all_forms(&aim.with_jacobians(["p"])?, "aim")?;
    snapshot!("aim", forms);

    let text = std::fs::read_to_string(data("small/arm.txt")).unwrap();
    let arm = shaped(&text, DType::F64, &[("z", &[21])]).fetch(["y"])?.with_jacobians(["z"])?;
    let code = arm.source_code("arm", &Options::new())?;
    assert!(code.to_c_header().contains("#define ARM_SCRATCH_BYTES 0\n") && !code.to_c().contains("for ("));
    Ok(())
}

#[test]
fn a_larger_one_is_plain_loops() -> Result<()> {
    let recurrent = trace(|| {
        let (weights, table) = (input("weights", DType::F32, [20, 20]), input("table", DType::F32, [50, 20]));
        let step = |state: Tensor, word| (weights.matmul(state) + table.gather(word, 0)).tanh();
        fold(zeros(DType::F32, [20]), input("words", DType::I32, [7]), step).named("state")
    })?;
    let forms = all_forms(&recurrent, "recurrent")?;
    snapshot!("recurrent", forms);
    Ok(())
}

#[test]
fn a_large_tensor_is_never_written_out() -> Result<()> {
    for formula in
        ["sum(x)", "reshape(x[:1600], [8, 200]) @ x[:200]", "concat([x, x])", "broadcast_to(x[0], [9000])", "x"]
    {
        let code = shaped(formula, DType::F64, &[("x", &[5000])]).source_code("f", &Options::new())?.to_c();
        assert!(code.lines().count() < 80, "{formula}");
    }
    Ok(())
}

#[test]
fn a_sparse_pattern_is_in_the_header_and_in_statics() -> Result<()> {
    let (f, pattern) = shaped("x[1:]*x[:-1]", DType::F64, &[("x", &[3])]).with_sparse_jacobian("x")?;
    let code = f.with_pattern(&pattern)?.source_code("f", &Options::new())?;
    assert!(code.to_c_header().contains("static const int64_t f_jacobian_y_x_cols[4] = {0, 1, 1, 2};"));
    let rust = code.to_rust()?;
    assert!(rust.contains("pub fn f(x: &[f64; 3], y: &mut [f64; 2], jacobian_y_x: &mut [f64; 4]) {"), "{rust}");
    assert!(rust.contains("pub static JACOBIAN_Y_X_ROWS: [i64; 4] = [0, 0, 1, 1];"), "{rust}");
    Ok(())
}

#[test]
fn a_name_is_spelled_as_an_identifier() -> Result<()> {
    let names = ["θ₁", "theta1", "layer/w", "int", "*/x(){}/*", "2nd", "exp", "ẋ"];
    let f = trace(|| names.map(|name| input(name, DType::F32, [])).into_iter().reduce(|a, b| a + b).unwrap())?;
    let rust = f.source_code("f", &Options::new())?.to_rust()?;
    assert!(rust.contains("`theta1`, `theta1_2`, `layer_w`, `int_`, `x`, `x2nd`, `exp_`, `x_dot`."), "{rust}");
    Ok(())
}

#[test]
fn what_cannot_be_written_is_refused_by_name() -> Result<()> {
    let f = shaped("lgamma(x)", DType::F64, &[]);
    for name in ["", "2f", "a b", "f(){}", "θ", "_f"] {
        assert!(message(f.source_code(name, &Options::new())).contains("must be a letter and then"), "{name}");
    }
    for name in ["int", "fn", "sinf", "main", "class", "gamma", "std", "maximum_f64", "int8_t"] {
        assert!(message(f.source_code(name, &Options::new())).contains("has a meaning in C or in Rust"), "{name}");
    }
    assert!(message(f.source_code("f", &Options::new().check_numerics(true))).contains("cannot check numerics"));
    let code = f.source_code("f", &Options::new())?;
    assert!(message(code.to_rust()).starts_with("`lgamma` cannot be written in Rust with `std` alone"));
    assert!(code.to_rust_no_std()?.contains("*y = libm::lgamma(x);"));
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn the_command_writes_what_the_library_does() -> Result<()> {
    use crate::command::{egrad, printed};

    let folder = tempfile::tempdir().unwrap();
    let [source, header] = ["g.c", "g.h"].map(|name| folder.path().join(name).display().to_string());
    let show = |options: &[&str]| printed(&[&["show", "x*sin(x)", "--grad", "x", "--math", "fast"], options].concat());
    let f = shaped("x*sin(x)", DType::F64, &[]).with_gradients(["x"])?;
    let [f, g] = ["f", "g"].map(|name| f.source_code(name, &Options::new().math(Math::Fast)).unwrap());
    assert_eq!(show(&["--format", "c"]), f.to_c());
    assert_eq!(show(&["--format", "rust"]), f.to_rust()?);
    assert_eq!(show(&["--format", "rust", "--no-std", "--name", "g"]), g.to_rust_no_std()?);
    assert_eq!(show(&["--format", "c", "--name", "g", "-o", &source, "--header", &header]), "");
    assert_eq!([source, header].map(|it| std::fs::read_to_string(it).unwrap()), [g.to_c(), g.to_c_header()]);

    for wrong in ["show --name g", "show --format rust --header g.h", "show --format c --no-std", "diff --format c"] {
        assert_eq!(egrad(&[&wrong.split(' ').collect::<Vec<_>>()[..], &["x"]].concat(), b"").0, 2, "{wrong}");
    }
    Ok(())
}
