//! What mistakes say.

use egrad::prelude::*;

use crate::support::{snapshot, unplaced};

#[test]
fn an_error_names_the_op_its_scope_its_operands_and_the_line() {
    let mut line = 0;
    let error = trace(|| {
        let (a, b) = (input("a", DType::F32, [2, 3]), input("b", DType::F32, [4, 5]));
        line = line!() + 1;
        name_scope("model", || name_scope("layer", || a.matmul(b))).sum()
    });
    let wanted = "matmul: shapes (2, 3) and (4, 5) do not fit: the inner lengths are 3 and 4\n  \
                  operands: f32[2, 3], f32[4, 5]\n  scope: model/layer\n  at ";
    let message = error.unwrap_err().to_string();
    assert!(message.starts_with(&format!("{wanted}{}:{line}:", file!())), "{message}");
}

#[test]
fn tensor_mistakes() {
    let (x, n) = (ones(DType::F32, [2, 3]), constant([1, 2]));
    let mistakes = [
        x + ones(DType::F32, [2]),
        x * ones(DType::F64, []),
        n + 0.5,
        n.exp(),
        n.powi(-1),
        n.pow(0.5),
        x.gt(0).sum(),
        select(x, 1, 0),
        x.sum_over(2),
        x.sum_over([1, -1]),
        zeros(DType::F32, [0]).argmax(),
        x.reshape([4, -1]),
        x.reshape([-1, -1]),
        x.reshape([7]),
        x.permute([0, 0]),
        x.broadcast_to([3, 3]),
        x.squeeze(0),
        x.slice(2),
        x.slice((0, 0, 0)),
        x.slice(stride(.., 0)),
        x.pad([(1, 1)]),
        concat([x, x.transpose()], 0),
        stack([x, x.transpose()], 0),
        concat([], 0),
        x.gather(x, 0),
        x.gather(n, 0),
        x.scatter_add(n, x.transpose(), 0),
        x.matmul(x.sum()),
        arange(0, 5, 0),
        x.named("a//b"),
        input("free", DType::F64, []),
    ];
    // Without the places, which every edit of this file would move.
    let messages = mistakes.map(|mistake| mistake.eval().unwrap_err().to_string());
    let lines: Vec<_> =
        messages.iter().flat_map(|message| message.lines()).filter(|line| !line.starts_with("  at ")).collect();
    snapshot!("tensors", lines.join("\n"));
}

#[test]
fn hints_say_what_would_fit() {
    let of = |shape: &[usize]| ones(DType::F32, shape);
    let data = |dtype, len: usize| input("data", dtype, [len]);
    let (x, n) = (of(&[2, 3]), constant([1, 2, 3]));
    let mistakes = [
        x.matmul(of(&[4, 3])),
        x.matmul(x),
        of(&[5, 3, 2]).matmul(of(&[3, 4])),
        of(&[3]).matmul(x),
        x.matmul(of(&[4, 5])),
        x - x.mean_over(1),
        of(&[16]) + of(&[8, 16, 4, 4]),
        of(&[8, 16, 4]) * of(&[8, 4]),
        of(&[2]).broadcast_to([2, 3]),
        x + x.transpose(),
        x + of(&[4]),
        n * x,
        select(x.gt(0), x, x.cast(DType::F64)),
        x.gt(0) * x,
        concat([n, n.cast(DType::I64), n], 0),
        n.sqrt(),
        (data(DType::U8, 48).cast(DType::F32) / 255.0).reshape([2, 3]),
        data(DType::F64, 6).reshape([-1, 8, 6]),
        data(DType::F32, 18).reshape([2, 3]),
        data(DType::U8, 48).cumsum().reshape([2, 3]),
        grad(|x: Tensor| x.square().mean_over(1))(x),
        grad(|x: Tensor| x.sum_over(keep(..)))(x),
    ];
    snapshot!("hints", mistakes.map(|mistake| unplaced(mistake.eval())).join("\n\n"));
}

#[test]
fn hints_for_a_formula_are_formulas() {
    let ports = [("a", DType::F64, [2, 3]), ("n", DType::I32, [2, 3])].map(|it| egrad::Port::new(it.0, it.1, it.2));
    let pairs = [
        ("matmul(a, a)", "transpose(a)", "matmul(transpose(a), a)"),
        ("a*n", "cast(n, f64)", "a*cast(n, f64)"),
        ("a - sum(a, 1)", "expand_dims(.., 1)", "a - expand_dims(sum(a, 1), 1)"),
        ("a - sum(a, 1)", "keepdims=true", "a - sum(a, 1, keepdims=true)"),
    ];
    for (wrong, hint, mended) in pairs {
        let message = unplaced(Function::from_formula(wrong, DType::F64, &ports));
        assert!(message.contains(&format!("`{hint}`")), "{message}");
        Function::from_formula(mended, DType::F64, &ports).unwrap();
    }
}

#[test]
fn formula_mistakes() {
    let mistakes = [
        "",
        "1/2x",
        "sin x^2",
        "sin 2x",
        "sin^-1(x)",
        "1,5",
        "(1,5)*x",
        "e^2x",
        "2 3",
        "x +",
        "(x + 1",
        "x + 1)",
        "sin(x",
        "x $ y",
        "sine(x)",
        "f(x)",
        "sin(x, y)",
        "atan2(x)",
        "sum(x, axes=0)",
        "a < b < c",
        "1e999",
        "x = 1\nx = 2",
        "y = x\nx = 2",
        "x\n+ 1",
        "f(x) = x^2",
        "pi = 3",
        "a = x\nb = a + [1, 2] + [1, 2, 3]",
        "[[1, 2], [3]]",
        "max([1, 2], 0)",
        "(x > 0)*x",
        "cast(x, f16)",
        "cast(x, i32) + 1/2",
        "x[0]",
        "unstack([x, x]) + 1",
    ];
    let message = |text| Function::from_formula(text, DType::F64, &[]).unwrap_err().to_string();
    snapshot!("formulas", mistakes.map(message).join("\n"));
}

#[test]
fn graph_text_mistakes() {
    let bodies = [
        "x: f32[2] = input()\n",
        "x: f32[2] = input()\ny: f32[3] = exp(x)\nreturn (y)",
        "weights: f32[2] = input()\ny: f32[2] = exp(weight)\nreturn (y)",
        "x: f32[2] = input()\nx: f32[2] = exp(x)\nreturn (x)",
        "x: f32[2] = input()\ny: f32[2] = x\nreturn (y)",
        "%0: f32[2] = input()\nreturn (%0)",
        "x: f16[2] = input()\nreturn (x)",
        "x: f32[-2] = input()\nreturn (x)",
        "x: f32[99999999999, 99999999999] = input()\nreturn (x)",
        "scope a {\nx: f32[] = input()\nreturn (x)",
        "x: f32[] = input()\ny: f32[] = exp(x) @grad(%7)\nreturn (y)",
        "x: f32[] = input()\nreturn (x)\nreturn (x)",
    ];
    let texts =
        bodies.iter().map(|body| format!("egrad graph 1\n{body}")).chain(["egrad graph 3\n".into(), "x + 1".into()]);
    snapshot!(
        "graph_text",
        texts.map(|text| text.parse::<Function>().unwrap_err().to_string()).collect::<Vec<_>>().join("\n")
    );
}
