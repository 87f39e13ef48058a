//! `egrad fit`.
//!
//! Misra1a and BoxBOD, with their certified values, are from NIST's Statistical Reference Datasets.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;

use crate::command::{egrad, printed};
use crate::support::is_close;

const SATURATION: &str = "b1*(1 - exp(-b2*x))";
const MISRA: &str = "y,x\n10.07,77.6\n14.73,114.9\n17.94,141.1\n23.93,190.8\n29.61,239.9\n35.18,289.0\n40.02,332.8\n\
    44.82,378.4\n50.76,434.8\n55.05,477.3\n61.01,536.8\n66.40,593.1\n75.47,689.1\n81.78,760.0\n";
const BOX_BOD: &str = "y,x\n109,1\n149,2\n149,3\n191,5\n213,7\n224,10\n";
const LINE: &str = "x,y\n0,1\n1,3\n2,4\n3,8\n";

/// The exit status, standard output and standard error. `options` are separated by spaces.
fn fit(model: &str, table: &str, options: &str) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("data.csv");
    fs::write(&file, table).unwrap();
    egrad(&[&["fit", model, "--at", file.to_str().unwrap()], &options.split(' ').collect::<Vec<_>>()[..]].concat(), b"")
}

fn by_name(json: &str) -> HashMap<String, Value> {
    let all: Value = serde_json::from_str(json).unwrap();
    let outputs = all["outputs"].as_array().unwrap().iter();
    outputs.map(|it| (it["name"].as_str().unwrap().to_owned(), it["value"].clone())).collect()
}

#[track_caller]
fn assert_fits(model: &str, table: &str, options: &str, wanted: &[(&str, f64)]) {
    let (status, out, err) = fit(model, table, &format!("{options} --json"));
    assert_eq!((status, err.as_str()), (0, ""));
    let found = by_name(&out);
    assert!(wanted.iter().all(|&(name, value)| is_close(found[name].as_f64().unwrap(), value, 1e-9)), "{out}");
}

#[test]
fn a_fit_prints_its_parameters_with_their_standard_errors() {
    let wanted = "b1 = 238.9421292 ± 2.707008\nb2 = 0.0005501564318 ± 7.266869e-6\n\
        residual sum of squares = 0.1245513889\nresidual standard deviation = 0.1018788\ndegrees of freedom = 12\n";
    let found = fit(SATURATION, MISRA, "--to y --start b1=500 --start b2=1e-4");
    assert_eq!(found, (0, wanted.to_owned(), String::new()));
}

#[test]
fn a_first_step_onto_a_plateau_is_not_taken_for_the_minimum() {
    let certified = [
        ("b1", 2.1380940889e2),
        ("b2", 5.4723748542e-1),
        ("b1_standard_error", 1.2354515176e1),
        ("b2_standard_error", 1.0455993237e-1),
        ("residual_sum_of_squares", 1.1680088766e3),
    ];
    assert_fits(SATURATION, BOX_BOD, "--to y --start b1=1 --start b2=1", &certified);
}

#[test]
fn a_point_at_which_the_model_is_constant_has_no_slope() {
    let doses = "x,y\n0,0.5\n1,9.3\n3,24.1\n10,50.4\n30,75.2\n100,90.3\n300,97.0\n";
    for (model, starts) in [
        ("d + (a - d)/(1 + (x/c)^b)", "a=0 --start d=100 --start c=10 --start b=1.5"),
        ("v/(1 + (c/x)^n)", "v=100 --start c=10 --start n=1"),
        ("sqrt(c*x)", "c=1"),
    ] {
        let options = format!("--to y --start {starts}");
        let beside_zero = fit(model, &doses.replace("\n0,", "\n1e-60,"), &format!("{options} --json")).1;
        assert_fits(model, doses, &options, &[("c", by_name(&beside_zero)["c"].as_f64().unwrap())]);
    }
}

#[test]
fn the_data_may_be_of_any_size_beside_the_start() {
    let huge = "x,y\n1,2.1e18\n2,3.9e18\n3,6.2e18\n4,7.8e18\n5,10.1e18\n";
    assert_fits("a*x + b", huge, "--to y --start a=1 --start b=1", &[("a", 1.99e18)]);
    assert_fits(
        "a*x + b",
        "x,y\n1,0\n2,0\n3,0\n",
        "--to y --start a=1 --start b=1",
        &[("residual_sum_of_squares", 0.0)],
    );
}

#[test]
fn a_fit_that_did_not_converge_says_so() {
    for (model, table, starts, cause) in [
        (SATURATION, BOX_BOD, "b1=1 --start b2=1000", "the data do not determine `b2`"),
        ("a*b*x", LINE, "a=0 --start b=0", "the data do not determine `a`, `b`"),
        ("(floor(a) + 1e-3*tanh(a))*x - 100", LINE, "a=0.5", ""),
        ("-abs(a)*x", LINE, "a=1", ""),
        ("sqrt(a)*x", LINE, "a=0", "the model's slope by `a` is not finite"),
    ] {
        let (status, out, err) = fit(model, table, &format!("--to y --json --start {starts}"));
        assert!(status == 1 && err.starts_with(&format!("error: the fit did not converge: {cause}")), "{model}: {err}");
        assert_eq!(by_name(&out)["converged"], false);
    }
}

#[test]
fn what_the_data_do_not_determine_has_no_finite_standard_error() {
    let (status, out, err) = fit("a*b*x + c", LINE, "--to y --start a=1 --start b=2 --start c=0 --json");
    assert!(status == 1 && err.contains("do not determine `a`, `b` where"), "{err}");
    let found = by_name(&out);
    assert!(found["a_standard_error"] == "inf" && found["b_standard_error"] == "inf");
    // That of a straight line's intercept, whose residual variance is 0.9.
    assert!(is_close(found["c_standard_error"].as_f64().unwrap(), (0.9f64 * 0.7).sqrt(), 1e-9));

    let (status, out, err) = fit("a*x + c", "x,y\n1,3\n2,5\n", "--to y --start a=1 --start c=0");
    assert!(status == 0 && out.starts_with("a = 2 ± nan\nc = 1 ± nan") && err.contains("no standard errors"), "{out}");
}

#[test]
fn parameters_may_be_vectors_and_predictors_many() {
    let (status, out, _) = fit("c[0] + c[1]*x", LINE, "--to y --start c=[0,0]");
    assert!(status == 0 && out.starts_with("c[0] = 0.7 ± 0.7937254\nc[1] = 2.2 ± 0.4242641\n"), "{out}");

    let table = "Survey\nu,v,Crop Yield,note\n1,0,2,a\n0,1,3,b\n1,1,6,c\n2,1,12,d\n";
    assert_fits("p^u*q^v", table, "--to crop_yield --start p=1 --start q=1", &[("p", 2.0), ("q", 3.0)]);
    assert_fits("a*u + b*v", table, "--to log(crop_yield) --start a=0 --start b=0", &[("a", 2f64.ln())]);
    assert_fits("level", LINE, "--to y --start level=0", &[("level", 4.0)]);
    assert_fits("y = a*x + c", LINE, "--to y --start a=0 --at c=1", &[("a", 29.0 / 14.0)]);
}

#[test]
fn points_with_a_nan_are_left_out_with_a_warning() {
    let options = "--to y --start a=1 --start c=0";
    let (status, out, err) = fit("a*x + c", &format!("{LINE}4,nan\nnan,9\n"), options);
    assert_eq!((status, out), (0, fit("a*x + c", LINE, options).1));
    assert!(err.starts_with("warning: leaving out 2 of 6 points"), "{err}");
}

#[test]
fn a_mistake_is_named() {
    for (model, table, options, wanted, cause) in [
        ("a*x", LINE, "--to z --start a=1", 1, "--to names `z`, but the data has `x`, `y`"),
        ("a*x + c", LINE, "--to y --start a=1", 1, "no value for `c`; fit it with --start c=VALUE"),
        ("a*x", LINE, "--to y --start a=1 --start c=1", 2, "--start gives `c`, which is not an input of the model"),
        ("a*x", LINE, "--to y --start a=1 --start a=2", 2, "--start gives `a` twice"),
        ("a*x", LINE, "--to y --start a=1 --at a=2", 2, "both --start and --at give `a`"),
        ("a*x", LINE, "--to y --start a", 2, "--start takes NAME=VALUE"),
        ("a*x", LINE, "--to y --start a=1 --plot fit.png", 2, "--plot writes SVG, not .png"),
        ("a*x", "x,y\n1,2\n2,\n3,4\n", "--to y --start a=1", 1, "line 3"),
        ("a*x", "x,y\n1,2\n2,inf\n", "--to y --start a=1", 1, "`y` is infinite at point 2"),
        ("log(a - x)", LINE, "--to y --start a=1.5", 1, "the model is not finite at the start, for point 3"),
        ("a*x + c", "x,y\n1,2\n", "--to y --start a=1 --start c=1", 1, "fewer points than parameters: 1 against 2"),
        ("a*x[:, None]", LINE, "--to y --start a=1", 1, "the model gives the shape (4, 1), but `y` has (4"),
        ("p = a*x; q = a + x", LINE, "--to y --start a=1", 1, "choose one with --fetch"),
    ] {
        let (status, out, err) = fit(model, table, options);
        assert!(status == wanted && out.is_empty() && err.contains(cause), "{model} {options}: {status} {err}");
    }
}

#[test]
fn the_json_of_a_fit_gives_the_model_its_parameters() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fit.json");
    fs::write(&file, fit("a*x + c", LINE, "--to y --start a=1 --start c=0 --json").1).unwrap();
    assert_eq!(printed(&["run", "round(a*x + c)", "--at", file.to_str().unwrap(), "--at", "x=10"]), "y = 23\n");
}

#[test]
fn a_plot_has_the_points_and_a_curve_between_them() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("fit.svg");
    // The number of marks, and of the vertices of the longest line.
    let drawn = |model, table, starts: &str| {
        assert_eq!(fit(model, table, &format!("--to y --plot {} --start {starts}", file.display())).0, 0);
        let svg = fs::read_to_string(&file).unwrap();
        let curves = svg.lines().filter(|line| line.contains("stroke-width=\"2\""));
        (svg.matches("<circle").count(), curves.map(|line| line.matches(',').count()).max().unwrap())
    };
    assert_eq!(drawn(SATURATION, BOX_BOD, "b1=100 --start b2=0.75"), (6, 801));
    // This model has no value between its points, and the next has two predictors.
    assert_eq!(drawn("a*cumsum(x)", LINE, "a=1"), (4, 4));
    assert_eq!(drawn("a*u + v", "u,v,y\n1,0,2\n2,1,4\n3,5,12\n", "a=1"), (3, 2));
    assert_eq!(drawn("a*x", "x,y\n1,2\n1,2\n", "a=1").0, 2);
    drawn("a*x", "x,y\n1,2e-19\n2,4e-19\n3,7e-19\n", "a=1e-19");
    assert!(fs::read_to_string(&file).unwrap().contains("\n5e-19\n"));
}
