//! Finding a table's separator and its header, below any title.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::cell;
use super::rows::{Row, Rows};
use super::subscript::Heading;
use crate::cli::words::Words;

/// How many rows may stand above the header.
const MAX_ABOVE: usize = 100;

/// In the order in which they win a tie. The comma is last, since it may also be a decimal mark.
const SEPARATORS: [u8; 4] = [b';', b'\t', b'|', b','];

pub struct Layout {
    pub separator: u8,
    /// The line of the header or, if there is none, of the first row of numbers.
    pub line: u64,
    /// One for each column. That of a column without a name, such as pandas's index, is empty.
    pub headings: Vec<String>,
    pub has_header: bool,
}

/// How much a row looks like the header. The fields are in the order of their weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    names_an_input: bool,
    has_no_number: bool,
    /// How many cells are words of the source.
    named: usize,
    filled: usize,
    is_first: Reverse<u64>,
    /// With the wrong separator, a row is one cell.
    width: usize,
}

impl Layout {
    /// The layout of the table that starts with `start`, which is whole lines.
    pub fn find(start: &[u8], words: &Words<'_>) -> Result<Self, String> {
        let rows = first_rows(start);
        let numbers = rows.iter().filter(|(_, row)| filled(row).all(is_number) && !is_numbered_header(row));
        let numbers = numbers.min_by_key(|(_, row)| (row.line, Reverse(row.cells.len())));
        // A line such as `1,a` has a number, although it has none if it is split at semicolons.
        let lines_with_numbers: HashSet<_> =
            rows.iter().filter(|(_, row)| filled(row).any(is_number)).map(|(_, row)| row.line).collect();
        let likeness = |row: &Row| {
            let named = headings(row).filter(|text| !is_number(text) && words.has(Heading::parse(text).name)).count();
            let has_number =
                if named > 0 { filled(row).any(is_number) } else { lines_with_numbers.contains(&row.line) };
            Likeness {
                names_an_input: named > 0,
                has_no_number: !has_number,
                named,
                filled: filled(row).count(),
                is_first: Reverse(row.line),
                width: row.cells.len(),
            }
        };
        let may_be_header = |(likeness, _, row): &(Likeness, u8, &Row)| match numbers {
            None => true,
            // A title or a comment above bare numbers has too few cells for them, even with an index.
            Some((_, numbers)) if row.line < numbers.line => {
                let is_wide_enough = likeness.filled + usize::from(row.cells[0].is_empty()) >= filled(numbers).count();
                likeness.names_an_input || is_wide_enough && likeness.has_no_number || is_numbered_header(row)
            }
            // Numbers above the header are a title such as `2024`, and not a first row of data.
            Some((_, numbers)) => likeness.names_an_input && likeness.filled > filled(numbers).count(),
        };
        let candidates = rows.iter().map(|(separator, row)| (likeness(row), *separator, row));
        match (candidates.filter(may_be_header).min_by(|a, b| b.0.cmp(&a.0)), numbers) {
            (Some((_, separator, row)), _) => {
                let headings = headings(row).map(str::to_owned).collect();
                Ok(Self { separator, line: row.line, headings, has_header: true })
            }
            (None, Some(&(separator, ref numbers))) => {
                // A row with a bad cell among its numbers is data too, and must not be skipped as a title.
                let is_data = |row: &&Row| row.cells.len() >= numbers.cells.len() && filled(row).any(is_number);
                let row = rows.iter().filter(|it| it.0 == separator).map(|it| &it.1).find(is_data).unwrap_or(numbers);
                let width = row.cells.iter().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1);
                Ok(Self { separator, line: row.line, headings: vec![String::new(); width], has_header: false })
            }
            (None, None) => Err(Rows::new(start, b',').next().err().unwrap_or_else(|| "it is empty".to_owned())),
        }
    }
}

/// The rows that may be the header, as each possible separator splits them.
fn first_rows(start: &[u8]) -> Vec<(u8, Row)> {
    // Excel reads and writes a first line that names the separator.
    let declared = match *start.strip_prefix(b"\"").unwrap_or(start) {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] if SEPARATORS.contains(&separator) => {
            Some(separator)
        }
        _ => None,
    };
    let split_at = |separator| {
        let mut rows = Rows::new(start, separator);
        let rows = std::iter::from_fn(move || rows.next().ok().flatten()).skip(usize::from(declared.is_some()));
        rows.filter(|row| !row.is_blank()).take(MAX_ABOVE + 1).map(move |row| (separator, row))
    };
    SEPARATORS.into_iter().filter(|&it| declared.is_none_or(|declared| it == declared)).flat_map(split_at).collect()
}

fn filled(row: &Row) -> impl Iterator<Item = &str> {
    row.cells.iter().map(String::as_str).filter(|text| !text.is_empty())
}

fn is_number(text: &str) -> bool {
    cell::parse(text).is_some()
}

/// pandas heads a matrix with `,0,1,2`.
fn is_numbered_header(row: &Row) -> bool {
    let is_position = |(position, text): (usize, &String)| text.parse() == Ok(position);
    row.cells[0].is_empty() && row.cells[1..].iter().enumerate().all(is_position)
}

/// NumPy's `savetxt` puts `#` before its header.
fn headings(row: &Row) -> impl Iterator<Item = &str> {
    row.cells
        .iter()
        .enumerate()
        .map(|(position, text)| text.strip_prefix("# ").filter(|_| position == 0).unwrap_or(text))
}
