//! A function as one scalar formula a line.

use egrad::Result;
use egrad::prelude::*;

use crate::support::{message, shaped, snapshot};

fn jacobian_of(text: &str, len: usize) -> Result<Function> {
    shaped(text, DType::F64, &[("x", &[len])]).with_jacobians(["x"])?.simplify()
}

#[test]
fn a_jacobian_prints_without_its_zeros_in_each_notation() -> Result<()> {
    let f = jacobian_of("stack([x[0]*x[1], sin(x[0])])", 2)?;
    let wanted = "y[0] = x[0]*x[1]\ny[1] = sin(x[0])\n\
        jacobian_y_x[0, 0] = x[1]\njacobian_y_x[0, 1] = x[0]\njacobian_y_x[1, 0] = cos(x[0])";
    assert_eq!(f.entries()?.to_string(), wanted);
    assert_eq!(f.entries()?.unicode().to_string(), wanted.replace('*', "·"));
    let matrix = r"\begin{pmatrix} x_{1} & x_{0} \\ \cos\left(x_{0}\right) & 0 \end{pmatrix}";
    assert!(f.entries()?.latex().to_string().contains(matrix));
    let stacks =
        "y = stack([x[0]*x[1], sin(x[0])])\njacobian_y_x = stack([stack([x[1], x[0]]), stack([cos(x[0]), 0])])";
    assert_eq!(f.formula().to_string(), stacks);
    Ok(())
}

#[test]
fn short_jacobians_are_written_out_and_named_lines_are_kept() {
    let texts = [
        "stack([x[0]*cos(x[1]), x[0]*sin(x[1])])",
        "atan2(x[1], x[0])",
        "softmax(x)",
        "solve(stack([x, [1, 2]]), [0, 1])",
        "n = norm(x); unit = x/n",
    ];
    let listing = |text: &str| format!("# {text}\n{}", jacobian_of(text, 2).unwrap().entries().unwrap());
    snapshot!("jacobians", texts.map(listing).join("\n\n"));
}

#[test]
fn a_long_sum_is_broken_into_lines() -> Result<()> {
    let f = shaped("sum(sin(velocity)*velocity)", DType::F64, &[("velocity", &[60])]);
    for stage in [f.simplify()?, f.optimize()?] {
        let entries = stage.entries()?.to_string();
        assert_eq!(entries.matches("sin(").count(), 60);
        assert_eq!(entries.lines().find(|line| line.len() > 200), None);
    }
    Ok(())
}

#[test]
fn what_has_no_entries_is_refused() -> Result<()> {
    let looped = trace(|| fold(input("x", DType::F64, []), arange(0, 5, 1), |x: Tensor, _| x.sin()))?;
    assert!(message(looped.entries()).contains("has no entries, and this has `scan`"));
    let large = shaped("exp(x)", DType::F64, &[("x", &[2000, 2000])]);
    assert!(message(large.entries()).contains("at most 1048576 are written out"));
    Ok(())
}

#[test]
fn tensor_formulas_have_no_leftovers() {
    let shapes: [(&str, &[usize]); 3] = [("z", &[500]), ("a", &[500]), ("b", &[500])];
    let texts = ["z[100:400][1]*a", "sin(z*a) + sin(z*a)", "a + -c*b"];
    let line = |text: &str| shaped(text, DType::F64, &shapes).simplify().unwrap().formula().bare().to_string();
    assert_eq!(texts.map(line), ["a*z[101]", "2*sin(a*z)", "a - b*c"]);
}

#[test]
fn a_long_diagonal_hessian_prints_only_its_diagonal() -> Result<()> {
    let f = shaped("y = sum(sin(x))", DType::F64, &[("x", &[100])]).with_hessians(["x"])?.simplify()?;
    assert_eq!(f.entries()?.to_string().lines().filter(|line| line.starts_with("hessian")).count(), 100);
    Ok(())
}

#[test]
fn conditions_read_as_python() -> Result<()> {
    let f = shaped("y = cast(not(x[0] > 0) & (x[1] > 0), f64)*x[0]", DType::F64, &[("x", &[2])]).simplify()?;
    assert_eq!(f.entries()?.to_string(), "y = x[0]*where((not(x[0] > 0)) & (x[1] > 0), 1, 0)");
    Ok(())
}

#[test]
fn masks_that_cancel_do_not_flood_the_search() -> Result<()> {
    let text = "v = gather(relu(x - 0.1) + c, [2, 0, 0], 0); y = gather(cross(v, v), [2, 0, 0], 0)*x[0]";
    let f = shaped(text, DType::F64, &[("x", &[3]), ("c", &[3])]).with_hessians(["x"])?.simplify()?;
    assert!(!f.report().unwrap().was_cut_short());
    assert_eq!(f.entries()?.to_string(), "");
    Ok(())
}
