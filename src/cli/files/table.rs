//! CSV and TSV, as programs, spreadsheets and people write them.

use std::io::{BufRead, BufReader, Read};

use egrad::Shape;

use super::cell::{self, Evidence, Mark};
use super::column::Column;
use super::header::Layout;
use super::rows::{MAX_ROW, Row, Rows, UnixLines};
use super::subscript::{Extent, Heading, index_at};
use super::{Entry, quoted};
use crate::cli::words::{Words, folded};

/// How much of a file is searched for the header, in bytes. The last line is read to its end.
const START: u64 = 1 << 16;

/// What spreadsheets call a last row of sums, [`folded`].
const TOTALS: [&str; 7] = ["total", "totals", "grandtotal", "sum", "summe", "gesamt", "all"];

/// The arrays of a table. If it is `wanted` for one input, and no column has that name, all its columns are one matrix.
pub fn read(text: impl BufRead, words: &Words<'_>, wanted: Option<&str>) -> Result<Vec<Entry>, String> {
    let (mut text, mut start) = (BufReader::new(UnixLines::new(text)), Vec::new());
    let read = (&mut text).take(START).read_to_end(&mut start);
    read.and_then(|_| (&mut text).take(MAX_ROW).read_until(b'\n', &mut start)).map_err(|cause| cause.to_string())?;
    let layout = Layout::find(&start, words)?;
    if layout.headings.iter().any(|heading| heading.contains('\0')) {
        return Err("it is not text in UTF-8, nor in UTF-16 with a byte-order mark".to_owned());
    }
    let is_matrix = !layout.has_header
        || wanted.is_some_and(|name| layout.headings.iter().all(|it| folded(Heading::parse(it).name) != folded(name)));
    let mut table = Table::new(&layout, is_matrix);
    let mut rows = Rows::new(start.as_slice().chain(text), layout.separator);
    while let Some(row) = rows.next()? {
        let is_data = row.line > layout.line || row.line == layout.line && !layout.has_header;
        if is_data && (!row.is_blank() || row.is_empty_quotes && layout.headings.len() == 1) {
            table.add(row)?;
        }
    }
    Ok(table.finish())
}

struct Table<'l> {
    layout: &'l Layout,
    fields: Vec<Field<'l>>,
    rows: usize,
    /// How many cells the first row has.
    width: Option<usize>,
    last_row: Option<Row>,
}

/// The columns that are one array: usually one, but several for a matrix.
struct Field<'l> {
    name: &'l str,
    /// Their positions in a row.
    columns: Vec<usize>,
    extent: Extent,
    /// The lengths of all axes but the first.
    row_shape: Vec<usize>,
    numbers: Column,
    marks: Marks,
    /// Of the first column, to recognise a row of totals by.
    sum: f64,
}

/// What cells have shown of the decimal mark, by [`Mark`].
#[derive(Default)]
struct Marks {
    is_proven: [bool; 2],
    /// The first cell that is a number with either mark, described.
    assumed: [Option<String>; 2],
}

impl<'l> Table<'l> {
    fn new(layout: &'l Layout, is_matrix: bool) -> Self {
        let named = layout.headings.iter().enumerate().filter(|(_, text)| !text.is_empty() || !layout.has_header);
        let headings: Vec<_> = named.map(|(column, text)| (column, Heading::parse(text))).collect();
        let is_same_array = |(_, a): &(usize, Heading<'_>), (_, b): &(usize, Heading<'_>)| {
            (a.name, a.rows, a.index.len()) == (b.name, b.rows, b.index.len()) && !a.index.is_empty()
        };
        let arrays = || headings.chunk_by(is_same_array);
        let fields = if is_matrix && arrays().count() > 1 {
            vec![Field::new("", headings.iter().map(|it| it.0).collect(), Extent::All, vec![headings.len()])]
        } else {
            arrays().map(Field::of_headings).collect()
        };
        Self { layout, fields, rows: 0, width: None, last_row: None }
    }

    fn add(&mut self, row: Row) -> Result<(), String> {
        let (width, first_width) = (self.layout.headings.len(), *self.width.get_or_insert(row.cells.len()));
        // A separator at the end of every row adds an empty cell. In only some rows, it means that cells have moved.
        if row.cells.len() > width
            && (row.cells.len() > first_width || row.cells[width..].iter().any(|it| !it.is_empty()))
        {
            let hint = if self.layout.separator == b',' { "; a cell with a comma in it needs quotes" } else { "" };
            let (line, found, first_line) = (row.line, row.cells.len(), self.layout.line);
            return Err(format!("line {line} has {found} cells, but line {first_line} has {width}{hint}"));
        }
        self.fields.iter_mut().for_each(|field| field.add(&row, self.rows, self.layout));
        (self.rows, self.last_row) = (self.rows + 1, Some(row));
        Ok(())
    }

    fn finish(mut self) -> Vec<Entry> {
        let numeric = || self.fields.iter().filter(|field| !field.numbers.has_failed());
        let proven_in_table = [0, 1].map(|mark| numeric().any(|field| field.marks.is_proven[mark]));
        // Semicolons separate the cells where the comma is the decimal mark.
        let has_semicolons = self.layout.separator == b';' && self.layout.headings.len() > 1;
        let usual = if has_semicolons { Mark::Comma } else { Mark::Point };
        let is_total = |text: &String| TOTALS.contains(&folded(text.trim_end_matches(':')).as_str());
        let totals = self.last_row.take().filter(|row| self.rows > 1 && row.cells.iter().any(is_total));
        let entry = |mut field: Field<'_>| {
            field.check_marks(proven_in_table, usual);
            totals.iter().for_each(|row| field.check_total(row));
            field.into_entry(self.rows)
        };
        self.fields.into_iter().map(entry).collect()
    }
}

impl<'l> Field<'l> {
    fn new(name: &'l str, columns: Vec<usize>, extent: Extent, row_shape: Vec<usize>) -> Self {
        Self { name, columns, extent, row_shape, numbers: Column::Empty, marks: Marks::default(), sum: 0.0 }
    }

    fn of_headings(headings: &[(usize, Heading<'l>)]) -> Self {
        let last = &headings[headings.len() - 1].1;
        let row_shape: Vec<_> = last.index.iter().map(|position| position.saturating_add(1)).collect();
        let is_in_order = Shape::from(&row_shape).size() == headings.len()
            && headings.iter().enumerate().all(|(position, (_, it))| it.index == index_at(position, &row_shape));
        let columns = headings.iter().map(|it| it.0).collect();
        let mut field = Self::new(last.name, columns, last.rows, if is_in_order { row_shape } else { Vec::new() });
        if !is_in_order {
            field
                .numbers
                .fail(|| format!("the columns of `{}` are not all there, side by side and in order", last.name));
        }
        field
    }

    /// Adds the row of data at `position`.
    fn add(&mut self, row: &Row, position: usize, layout: &Layout) {
        for &column in &self.columns {
            if self.numbers.has_failed() {
                return;
            }
            let text = row.cells.get(column).map_or("", String::as_str);
            let blame = |reason: &str| {
                let heading =
                    if layout.has_header { quoted(&layout.headings[column]) } else { (column + 1).to_string() };
                let found = if text.is_empty() { "is empty".to_owned() } else { format!("has {}", quoted(text)) };
                format!("line {}: column {heading} {found}, {reason}", row.line)
            };
            match cell::parse(text) {
                _ if !self.extent.contains(position) && text.is_empty() => {}
                _ if !self.extent.contains(position) => {
                    self.numbers.fail(|| blame("below the rows that its heading gives it"))
                }
                None if text.is_empty() => {
                    self.numbers.fail(|| blame("but needs a number; write `nan` for a missing one"))
                }
                None => self.numbers.fail(|| blame("which is not a number")),
                Some((number, evidence)) => {
                    match evidence {
                        Evidence::None => {}
                        Evidence::Proves(mark) => self.marks.is_proven[mark as usize] = true,
                        Evidence::Assumes(mark) => {
                            let whole = || text.replace(['.', ','], "");
                            self.marks.assumed[mark as usize]
                                .get_or_insert_with(|| blame(&format!("which may be {number} or {}", whole())));
                        }
                    }
                    self.sum += if column == self.columns[0] { number.to_f64() } else { 0.0 };
                    self.numbers.push(number, blame);
                }
            }
        }
    }

    /// `1.234` and `1,234` are fractions only if that mark is the one decimal mark of their column; or, if the column
    /// shows none, of the table; or, if that shows none, the `usual` one for its separator.
    fn check_marks(&mut self, proven_in_table: [bool; 2], usual: Mark) {
        let by_default = [usual == Mark::Point, usual == Mark::Comma];
        let proven =
            [self.marks.is_proven, proven_in_table].into_iter().find(|it| it.contains(&true)).unwrap_or(by_default);
        for mark in [Mark::Point, Mark::Comma].into_iter().filter(|mark| proven[mark.other() as usize]) {
            if let Some(cell) = &self.marks.assumed[mark as usize] {
                self.numbers
                    .fail(|| format!("{cell}; write numbers without thousands separators, or with four decimals"));
            }
        }
    }

    /// A last row that is labelled as totals, and is the sum of the others, is probably not data.
    fn check_total(&mut self, row: &Row) {
        let last = row.cells.get(self.columns[0]).and_then(|text| cell::parse(text)).map(|it| it.0.to_f64());
        if last.is_some_and(|last| last != 0.0 && (self.sum - 2.0 * last).abs() <= 0.01 * last.abs()) {
            self.numbers.fail(|| format!("line {} looks like a row of totals, not of data; remove it", row.line));
        }
    }

    fn into_entry(mut self, rows: usize) -> Entry {
        let len = match self.extent {
            Extent::All => Some(rows),
            Extent::First(len) => Some(len),
            Extent::Scalar => None,
        };
        if len.unwrap_or(1) > rows || self.extent == Extent::All && rows == 0 {
            self.numbers
                .fail(|| format!("the table has {} rows below its header", if rows == 0 { "no" } else { "too few" }));
        }
        let shape: Shape = len.into_iter().chain(self.row_shape).collect();
        Entry { name: self.name.to_owned(), value: self.numbers.into_value(&shape), shape }
    }
}
