//! Graph text is how a function is saved. The conformance table sends every op through it too.

use egrad::Result;
use egrad::prelude::*;

use crate::support::{data, floats, formula};

#[test]
fn constants_keep_every_bit() -> Result<()> {
    let doubles =
        [0.1, -0.0, 5e-324, f64::MAX, f64::NEG_INFINITY, f64::NAN, -f64::NAN, f64::from_bits(0x7ff0_0000_0000_0123)];
    let singles = [0.1f32, 7.038531e-26, f32::MIN_POSITIVE, -f32::NAN, 16_777_216.0];
    let f = trace(|| {
        (
            constant(doubles),
            constant(singles),
            constant([i64::MIN, i64::MAX]),
            constant(doubles[7]),
            constant([[0u8; 0]; 2]),
        )
    })?;
    let results = f.to_string().parse::<Function>()?.compile()?.call(&[])?;
    assert!(results[0].as_slice::<f64>()?.iter().map(|x| x.to_bits()).eq(doubles.map(f64::to_bits)));
    assert!(results[1].as_slice::<f32>()?.iter().map(|x| x.to_bits()).eq(singles.map(f32::to_bits)));
    assert_eq!(results[2], Array::from([i64::MIN, i64::MAX]));
    assert_eq!(results[3].item::<f64>()?.to_bits(), doubles[7].to_bits());
    assert_eq!(results[4].shape(), [2, 0]);
    Ok(())
}

#[test]
fn any_name_stays_a_name() -> Result<()> {
    for name in ["a b", "x²", "é", "return", "scope", "nan", "sin", "input", "%1", "say \"hi\"\\\n", "#", "1", "e"] {
        let f = trace(|| {
            name_scope(name, || input(name, DType::F32, [])).exp().named("out") * input("other", DType::F32, [])
        })?;
        let plain = trace(|| input(name, DType::F32, [2]).slice(0).sin().named(name))?;
        for f in [f, plain] {
            let reloaded: Function = f.to_string().parse()?;
            assert_eq!(
                (reloaded.to_string(), reloaded.inputs(), reloaded.outputs()),
                (f.to_string(), f.inputs(), f.outputs())
            );
            assert_eq!(Function::from_formula(&f.formula().to_string(), DType::F32, &f.inputs())?.inputs(), f.inputs());
        }
    }
    Ok(())
}

#[test]
fn a_reloaded_derivative_is_optimised_alike() -> Result<()> {
    let f = formula("x*sqrt(x) + (x + 1) - x").with_gradients(["x"])?;
    assert_eq!(f.to_string().parse::<Function>()?.optimize()?.to_string(), f.optimize()?.to_string());
    Ok(())
}

#[test]
fn deeply_nested_subgraphs_are_refused_before_the_stack_ends() {
    let nested = |depth: usize| {
        let (open, close) = ("x: f32[] = input()\ny: f32[] = call(x) {\n", "}\nreturn (y)\n");
        format!("egrad graph 1\n{}x: f32[] = input()\nreturn (x)\n{}", open.repeat(depth), close.repeat(depth))
    };
    let deepest = move || {
        (0..).map_while(|depth| nested(depth).parse::<Function>().ok()).last().unwrap().derivative("x")?.compile()
    };
    let compiled = std::thread::Builder::new().stack_size(2 << 20).spawn(deepest).unwrap().join().unwrap();
    assert_eq!(compiled.unwrap().call(&[Array::from(5.0f32)]).unwrap(), [Array::from(1.0f32)]);
}

#[test]
fn a_text_that_is_cut_off_anywhere_is_refused() {
    let text = std::fs::read_to_string(data("formats/graph-1.egrad")).unwrap();
    let mut ends = (0..text.trim_end().len()).filter(|&end| text.is_char_boundary(end));
    assert_eq!(ends.find(|&end| text[..end].parse::<Function>().is_ok()), None);
}

/// The file is what this format version wrote. It must never change: later versions get files of their own.
#[test]
fn format_version_1_opens() -> Result<()> {
    let text = std::fs::read_to_string(data("formats/graph-1.egrad"))?;
    let windows = format!("\u{feff}# saved elsewhere\n\n{text}").replace('\n', "\r\n").replace("  ", "\t");
    for text in [&text, &windows] {
        let f: Function = text.parse()?;
        assert_eq!(f.outputs().iter().map(|port| port.name()).collect::<Vec<_>>(), ["loss", "dw", "y2"]);
        let results = f.compile()?.call(&[Array::from([[1.0f32, -2.0], [3.0, 4.0]]), Array::from([1, 0])])?;
        assert_eq!(
            results.iter().map(floats).collect::<Vec<_>>(),
            [&[30.5][..], &[2.0, 0.0, 7.0, 7.0], &[3.0, 0.0, 4.0, 1.0, 2.0]]
        );
    }
    Ok(())
}

/// Version 2 has labels with a stem. This file must never change either.
#[test]
fn format_version_2_opens() -> Result<()> {
    let text = std::fs::read_to_string(data("formats/graph-2.egrad"))?;
    let f: Function = text.parse()?;
    assert_eq!(f.to_string(), text);
    let results = f.compile()?.call(&[Array::from([1.0, 2.0])])?;
    assert_eq!(results.iter().map(floats).collect::<Vec<_>>(), [&[25.0][..], &[20.0, 10.0]]);
    Ok(())
}

#[test]
fn a_scalar_constant_does_not_become_a_literal() {
    let text = trace(|| (constant(1.0) + input("x", DType::F64, []).exp()).log()).unwrap().to_string();
    assert_eq!(text.parse::<Function>().unwrap().to_string(), text);
}

#[test]
fn a_name_cannot_break_out_of_dot_or_latex() {
    let f = formula(r#""a\"b\n\\c{$_}%" * 2"#);
    assert_eq!(f.inputs()[0].name(), "a\"b\n\\c{$_}%");
    assert!(f.to_dot().contains(r#"[label="a\"b\\n\\c{$_}%\nPlaceholder"#));
    assert_eq!(f.formula().latex().to_string(), r#"\textit{a"b \textbackslash{}c\{\$\_\}\%} \cdot 2"#);
}

#[test]
fn a_file_that_an_editor_saved_reads_like_a_clean_one() -> Result<()> {
    let clean = std::fs::read_to_string(data("formats/graph-1-control.egrad")).unwrap();
    let saved = format!("\u{feff}# größe\r\n{}", clean.replace("  ", "\t").replace('\n', " # a note\r\n\r\n"));
    assert_eq!(saved.parse::<Function>()?.to_string(), clean.parse::<Function>()?.to_string());
    Ok(())
}
