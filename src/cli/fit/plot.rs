//! The picture of a fit: data and curve against the predictor; or with several, the data against the predictions.

use std::ops::Range;
use std::path::Path;

use egrad::{Array, Compiled, DType};
use plotters::prelude::*;

use super::estimate::{Estimate, Verdict};
use super::model::Model;
use super::rounded;
use crate::cli::{Failure, Result};

const SIZE: (u32, u32) = (800, 500);
const CURVE_SAMPLES: usize = 800;
/// Of more points than this, an even selection is drawn.
const MAX_MARKS: usize = 5000;
/// The space around the points, as a share of their extent.
const MARGIN: f64 = 0.06;
const DATA_COLOUR: RGBColor = RGBColor(31, 95, 165);
const CURVE_COLOUR: RGBColor = RGBColor(215, 85, 25);

type Point = (f64, f64);

struct Figure {
    caption: &'static str,
    axes: [String; 2],
    marks: Vec<Point>,
    curve: Vec<Point>,
    /// The horizontal and the vertical.
    ranges: [Range<f64>; 2],
}

pub fn check_name(path: &Path) -> Result<()> {
    match path.extension() {
        Some(extension) if !extension.eq_ignore_ascii_case("svg") => {
            Err(Failure::WrongCall(format!("--plot writes SVG, not .{}", extension.display())))
        }
        _ => Ok(()),
    }
}

pub fn svg(model: &Model, points: &[usize], estimate: &Estimate) -> Result<String> {
    let (compiled, arguments) = (model.function.compile_with(&model.options)?, model.arguments_at(&estimate.values)?);
    let (measured, fitted) = (model.measured.as_slice::<f64>()?, predictions(&compiled, &arguments)?);
    let fitted = |point: usize| fitted[point.min(fitted.len() - 1)];
    let against = |x: &[f64], y: &dyn Fn(usize) -> f64| -> Vec<Point> {
        points.iter().map(|&point| (x[point], y(point))).filter(|(x, y)| x.is_finite() && y.is_finite()).collect()
    };

    let predictors: Vec<_> =
        model.data().filter(|(_, _, array)| array.shape().first() == Some(&measured.len())).collect();
    let (label, x, curve) = match &predictors[..] {
        [(position, port, x)] if x.shape() == model.measured.shape() => {
            let x = x.cast(DType::F64).into_vec::<f64>()?;
            let mut known = against(&x, &fitted);
            known.sort_by(|a, b| a.0.total_cmp(&b.0));
            (port.name().to_owned(), x, smooth_curve(&compiled, arguments, *position, &known).unwrap_or(known))
        }
        _ => {
            let x: Vec<_> = (0..measured.len()).map(fitted).collect();
            let Range { start, end } = extent(points.iter().map(|&point| x[point]));
            (format!("fitted {}", model.measured_name), x, vec![(start, start), (end, end)])
        }
    };
    let marks = against(&x, &|point| measured[point]);
    // A pole between two points must not flatten the picture, so the range is that of the points and their predictions.
    let heights = marks.iter().map(|mark| mark.1).chain(points.iter().map(|&point| fitted(point)));
    let figure = Figure {
        caption: if estimate.verdict == Verdict::Converged { "" } else { "The fit did not converge" },
        axes: [label, model.measured_name.clone()],
        ranges: [extent(marks.iter().map(|mark| mark.0)), extent(heights)].map(padded),
        marks,
        curve,
    };
    figure.draw().map_err(|cause| Failure::Failed(format!("cannot draw the plot: {cause}")))
}

fn predictions(compiled: &Compiled, arguments: &[Array]) -> egrad::Result<Vec<f64>> {
    compiled.call(arguments)?.remove(0).into_vec()
}

/// The model on a fine grid of the input at `position`, through the `known` points in their order. It is `None` if there is
/// no such curve, because the input is no float or a prediction depends on other points than its own.
fn smooth_curve(
    compiled: &Compiled,
    mut arguments: Vec<Array>,
    position: usize,
    known: &[Point],
) -> Option<Vec<Point>> {
    let (first, last) = (known.first()?.0, known.last()?.0);
    let len = arguments[position].shape().size();
    // The code is compiled for the data's shape, so shorter runs are repeated to fill it.
    let mut evaluate = |xs: &[f64]| {
        let cells = arguments[position].as_mut_slice::<f64>().ok()?;
        cells.iter_mut().zip(xs.iter().cycle()).for_each(|(cell, &x)| *cell = x);
        predictions(compiled, &arguments).ok().filter(|ys| ys.len() == len)
    };
    for &(x, y) in known.iter().step_by(known.len().div_ceil(4)) {
        evaluate(&[x]).filter(|ys| ys.iter().all(|&alone| alone == y))?;
    }
    let grid: Vec<_> = (0..=CURVE_SAMPLES).map(|i| first + (last - first) * i as f64 / CURVE_SAMPLES as f64).collect();
    let mut curve = Vec::new();
    for xs in grid.chunks(len) {
        curve.extend(xs.iter().copied().zip(evaluate(xs)?));
    }
    Some(curve)
}

fn extent(values: impl Iterator<Item = f64>) -> Range<f64> {
    let ranges = values.filter(|value| value.is_finite()).map(|value| value..value);
    ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0.0..0.0)
}

/// With a margin, and wide enough for ticks that differ.
fn padded(Range { start, end }: Range<f64>) -> Range<f64> {
    let margin = (MARGIN * (end - start)).max(1e-9 * start.abs());
    let margin = if margin.is_normal() { margin } else { 1.0 };
    start - margin..end + margin
}

impl Figure {
    fn draw(self) -> std::result::Result<String, Box<dyn std::error::Error>> {
        let (mut svg, [across, up]) = (String::new(), self.ranges);
        if !(across.end - across.start + up.end - up.start).is_normal() {
            return Err("its numbers span too wide a range".into());
        }
        // Plotters finds no ticks in a tiny range, so each axis is drawn in a power of ten that is near its span.
        let [x_unit, y_unit] = [&across, &up].map(|range| 10f64.powf((range.end - range.start).log10().floor()));
        let (across, up) = (across.start / x_unit..across.end / x_unit, up.start / y_unit..up.end / y_unit);
        let [marks, curve] =
            [self.marks, self.curve].map(|points| Vec::from_iter(points.iter().map(|(x, y)| (x / x_unit, y / y_unit))));
        let page = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        page.fill(&WHITE)?;
        let mut layout = ChartBuilder::on(&page);
        if !self.caption.is_empty() {
            layout.caption(self.caption, ("sans-serif", 20));
        }
        layout.margin(24).x_label_area_size(48).y_label_area_size(80);
        let mut chart = layout.build_cartesian_2d(across, up.clone())?;
        // A tick is a sum of steps, so one at zero may be off by their rounding.
        let tick = |unit: f64, at: f64| rounded(if at.abs() < 1e-9 { 0.0 } else { at * unit }, 12);
        let [x_label, y_label] = self.axes;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(("sans-serif", 16))
            .x_label_formatter(&|&at| tick(x_unit, at))
            .y_label_formatter(&|&at| tick(y_unit, at))
            .x_desc(x_label)
            .y_desc(y_label)
            .draw()?;
        let marks = marks.iter().step_by(marks.len().div_ceil(MAX_MARKS).max(1));
        chart.draw_series(marks.map(|&mark| Circle::new(mark, 3, DATA_COLOUR.mix(0.75).filled())))?;
        for run in curve.split(|point| !up.contains(&point.1)).filter(|run| !run.is_empty()) {
            chart.draw_series(LineSeries::new(run.iter().copied(), CURVE_COLOUR.stroke_width(2)))?;
        }
        page.present()?;
        drop((chart, page));
        Ok(svg)
    }
}
