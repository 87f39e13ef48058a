//! Which of the measurements take part in a fit.

use egrad::{Array, DType};

use super::model::Model;
use crate::cli::output::remark;
use crate::cli::{Failure, Result};

/// The flat positions of the measurements that are not missing. Fails unless the fit can start on those.
pub fn usable(model: &Model) -> Result<Vec<usize>> {
    let (measured, name) = (model.measured.as_slice::<f64>()?, &model.measured_name);
    let start = model.function.compile_with(&model.options)?.call(&model.arguments)?.remove(0).into_vec::<f64>()?;
    let predicted = |point: usize| start[point.min(start.len() - 1)];

    // A model may have a use for a predictor's NaN, so that is a gap only where it reaches the prediction.
    let has_gap = gaps(model)?;
    let is_missing = |&point: &usize| measured[point].is_nan() || has_gap[point] && predicted(point).is_nan();
    let (missing, points): (Vec<_>, Vec<_>) = (0..measured.len()).partition(is_missing);
    if let Some(first) = missing.first() {
        let (count, all, first) = (missing.len(), measured.len(), first + 1);
        remark(format_args!(
            "warning: leaving out {count} of {all} points for a NaN in `{name}` or in a predictor, from point {first} on"
        ));
    }

    if let Some(&point) = points.iter().find(|&&point| measured[point].is_infinite()) {
        return Err(Failure::Failed(format!("`{name}` is infinite at point {}", point + 1)));
    }
    if let Some(&point) = points.iter().find(|&&point| !predicted(point).is_finite()) {
        let mut message = format!("the model is not finite at the start, for point {}; try another --start", point + 1);
        let checked = model.function.compile_with(&model.options.clone().check_numerics(true))?;
        // A checked call explains the first bad element, which must not be one that was left out.
        if let Err(cause) = checked.call(&model.arguments)
            && (0..point).all(|earlier| predicted(earlier).is_finite())
        {
            message += &format!("\n{cause}");
        }
        return Err(Failure::Failed(message));
    }
    match model.labels().len() {
        0 => Err(Failure::Failed("the parameters have no elements".to_owned())),
        unknowns if points.len() < unknowns => {
            Err(Failure::Failed(format!("there are fewer points than parameters: {} against {unknowns}", points.len())))
        }
        _ => Ok(points),
    }
}

/// For each measurement, whether a predictor has a NaN in its row.
fn gaps(model: &Model) -> Result<Vec<bool>> {
    let shape = model.measured.shape();
    let mut has_gap = vec![false; shape.size()];
    let is_by_rows = |array: &&Array| shape.size() > 0 && shape.rank() > 0 && array.shape().first() == shape.first();
    for predictor in model.data().map(|(_, _, array)| array).filter(is_by_rows) {
        let values = predictor.cast(DType::F64).into_vec::<f64>()?;
        let rows = values.chunks((values.len() / shape[0]).max(1));
        for (flags, row) in has_gap.chunks_mut(shape.size() / shape[0]).zip(rows) {
            if row.iter().any(|value| value.is_nan()) {
                flags.fill(true);
            }
        }
    }
    Ok(has_gap)
}
