//! The user's names last through every stage, and made-up ones are local, so that snapshots diff.

use std::collections::HashSet;

use egrad::Result;
use egrad::prelude::*;

use crate::support::{floats, shaped};

egrad::tree! {
    struct Line<T> {
        slope: T,
        offset: T,
    }
}

fn line(slope: f64, offset: f64) -> Line<Array> {
    Line { slope: slope.into(), offset: offset.into() }
}

fn input_names(f: &Function) -> Vec<String> {
    f.inputs().iter().map(|port| port.name().to_owned()).collect()
}

#[test]
fn inputs_are_named_for_their_fields_and_answer_to_their_numbers() -> Result<()> {
    let f = jit(|(line, x): (Line<Tensor>, Tensor)| line.slope * x + line.offset).function((&line(2.0, 1.0), 3.0))?;
    assert_eq!(input_names(&f), ["slope", "offset", "x2"]);
    for name in ["slope", "x0"] {
        assert_eq!(floats(&f.derivative(name)?.compile()?.call(&[2.0.into(), 1.0.into(), 3.0.into()])?[0]), [3.0]);
    }
    Ok(())
}

#[test]
fn fields_that_would_clash_are_told_apart() -> Result<()> {
    let gap = jit(|(a, b): (Line<Tensor>, Line<Tensor>)| a.slope - b.slope + a.offset - b.offset);
    let twins = gap.function((&line(2.0, 1.0), &line(0.0, 0.0)))?;
    assert_eq!(input_names(&twins), ["x0_slope", "x0_offset", "x1_slope", "x1_offset"]);
    let taken = jit(|line: Line<Tensor>| (line.slope + line.offset).named("slope")).function(&line(2.0, 1.0))?;
    assert_eq!(input_names(&taken), ["slope_", "offset"]);
    Ok(())
}

#[test]
fn a_name_lasts_through_every_stage() -> Result<()> {
    let f = trace(|| {
        let x = input("x", DType::F64, [3]);
        let reach = (x.slice(0) * x.slice(1) + x.slice(2)).named("reach");
        (reach.sin() * reach).named("energy")
    })?;
    let f = f.with_gradients(["x"])?;
    for stage in [f.simplify()?, f.optimize()?, f.optimize_with(&Options::new().math(Math::Fast))?] {
        assert!(stage.to_string().contains("\nreach: f64[] = "), "{stage}");
        for formula in [stage.formula(), stage.entries()?] {
            assert!(formula.to_string().starts_with("reach = x[0]*x[1] + x[2]\n"), "{formula}");
        }
        assert_eq!(stage.fetch(["reach"])?.compile()?.call(&[[2.0, 3.0, 4.0].into()])?, [Array::from(10.0)]);
    }
    Ok(())
}

/// Thirty lines, each of which reads the two before it. `extra` is one more term of the third.
fn program(extra: &str, shape: &[usize]) -> Function {
    let forms = ["sin(A)*B + 0.5*A", "A*B/(1 + B^2)", "exp(-A^2) - 0.3*B", "tanh(A + 2*B)*A"];
    let name = |number: usize| if number < 2 { ["x", "w"][number].to_owned() } else { format!("v{number}") };
    let line = |number: usize| {
        let formula = forms[number % forms.len()].replace('A', &name(number - 1)).replace('B', &name(number - 2));
        format!("{} = {formula}{}\n", name(number), if number == 4 { extra } else { "" })
    };
    let text = (2..31).map(line).collect::<String>() + "y = sum(v30*v29)";
    shaped(&text, DType::F64, &[("x", shape), ("w", shape)]).with_gradients(["x"]).unwrap()
}

#[test]
fn one_more_term_changes_few_lines_at_any_stage() -> Result<()> {
    let texts = |f: Function| -> Result<_> {
        Ok([f.simplify()?, f.optimize()?, f].map(|stage| [stage.to_string(), stage.formula().to_string()]).concat())
    };
    for shape in [&[][..], &[200]] {
        for (before, after) in texts(program("", shape))?.iter().zip(texts(program(" + 0.1*cos(x)", shape))?) {
            let known: HashSet<_> = before.lines().collect();
            let changed = after.lines().filter(|line| !known.contains(line)).count();
            assert!(changed > 0 && 5 * changed < after.lines().count(), "{changed} lines of\n{after}");
        }
    }
    Ok(())
}

#[test]
fn a_crowded_function_is_drawn_by_its_names() -> Result<()> {
    let optimized = program("", &[]).optimize()?;
    let dot = optimized.to_dot();
    assert!((2..31).all(|number| dot.contains(&format!("label=\"v{number}"))), "{dot}");
    assert!(3 * dot.matches("[label=").count() < optimized.to_string().lines().count(), "{dot}");
    Ok(())
}
