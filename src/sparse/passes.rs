//! The entries of a matrix, from the sums of its columns and of its rows of each colour.

use super::coloring::{Coloring, Colors, Place};
use super::pattern::Lines;
use super::{check_size, take};
use crate::autodiff::Operator;
use crate::data::{Array, DType, Shape};
use crate::error::Result;
use crate::ir::{Expr, Op, Value};

/// The values of `entries`. All colours of the columns are one batch in forward mode, and those of the rows one in reverse mode.
pub(super) fn entries<'b>(operator: &Operator<'b>, entries: &Lines, coloring: &Coloring) -> Result<Expr<'b>> {
    let (b, (height, width)) = (operator.b, (entries.height, entries.width()));
    let (columns, rows, dtype) = (&coloring.columns, &coloring.rows, b.ty(operator.target).dtype);
    check_size(columns.count * height + rows.count * width)
        .map_err(|error| error.note(format_args!("its {} entries need {} colours", entries.len(), coloring.count())))?;

    let masks = |colors: &Colors, like: Value| {
        let of = Array::from(colors.of.iter().map(|&color| color as i32).collect::<Vec<_>>());
        let each = b.apply(Op::Iota(colors.count), &[]).cast(DType::I32).expand_dims(1);
        b.apply(Op::constant(of), &[]).eq(each).reshape(&b.ty(like).shape.insert(0, colors.count))
    };
    let mut sums = Vec::new();
    if columns.count > 0 {
        sums.push(operator.column_sums(masks(columns, operator.source))?);
    }
    if rows.count > 0 {
        match operator.row_sums(masks(rows, operator.target)) {
            Ok(of_rows) => sums.push(of_rows),
            // A loop without a bound has no reverse mode.
            Err(_) => return self::entries(operator, entries, &Coloring::of_columns(entries)),
        }
    }

    let flat: Vec<_> = sums.iter().map(|it| it.reshape(&Shape::from([it.shape().size()])).cast(dtype)).collect();
    let table = match flat[..] {
        [] => b.zeros(&b.ty(operator.target).with_shape([0])),
        [only] => only,
        _ => b.apply(Op::Concat(0), &flat),
    };
    let position = |(row, column)| match coloring.place(row, column) {
        Place::Columns { color, row } => (color as usize * height + row) as u32,
        Place::Rows { color, column } => (columns.count * height + color as usize * width + column) as u32,
    };
    Ok(take(table, &entries.places().map(position).collect::<Vec<_>>()))
}
