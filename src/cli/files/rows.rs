//! The rows of a table, with the numbers of their lines.

use std::io::{self, BufRead, Chain, Read, Take};

use csv::{ReaderBuilder, StringRecord};

/// The longest row, in bytes. A row is held whole, in memory whose allocation cannot fail gracefully.
pub const MAX_ROW: u64 = 1 << 22;

/// A last row that is added to every table. The `csv` crate lets a quote that is never closed run to the end of the
/// file, and then this row goes missing.
const END: &str = "\n\u{1a}end\n";

pub struct Row {
    /// Where it starts, counting from 1.
    pub line: u64,
    /// Without their quotes and padding.
    pub cells: Vec<String>,
    /// Whether the line is `""`, which is how pandas writes a missing value in a table of one column.
    pub is_empty_quotes: bool,
}

impl Row {
    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(String::is_empty)
    }
}

pub struct Rows<R> {
    reader: csv::Reader<Take<Chain<R, &'static [u8]>>>,
    record: StringRecord,
    separator: u8,
    last_line: u64,
}

impl<R: Read> Rows<R> {
    /// The lines of `text` must end in `\n`.
    pub fn new(text: R, separator: u8) -> Self {
        let text = text.chain(END.as_bytes()).take(MAX_ROW);
        let reader = ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text);
        Self { reader, record: StringRecord::new(), separator, last_line: 0 }
    }

    pub fn next(&mut self) -> Result<Option<Row>, String> {
        self.reader.get_mut().set_limit(MAX_ROW);
        let has_record = self.reader.read_record(&mut self.record);
        if self.reader.get_ref().limit() == 0 {
            return Err(format!(
                "the row after line {} is longer than 4 MiB, or has a quote that is never closed",
                self.last_line
            ));
        }
        if !has_record.map_err(|cause| cause.to_string())? || self.record.as_slice() == END.trim_matches('\n') {
            return Ok(None);
        }
        // The record's own position is that of the empty lines before it.
        let breaks = self.record.as_slice().matches('\n').count() as u64;
        let next_line = self.reader.position().line();
        if self.record.as_slice().ends_with(END) {
            return Err(format!("line {}: a quote is never closed", next_line - breaks));
        }
        self.last_line = next_line - 1;
        let is_empty_quotes = self.record.len() == 1 && self.record[0].is_empty();
        Ok(Some(Row { line: self.last_line - breaks, cells: self.cells(), is_empty_quotes }))
    }

    /// The `csv` crate does not see a quote that has spaces before it, as in `1, "a, b"`, so such cells are joined here.
    fn cells(&self) -> Vec<String> {
        let fields: Vec<_> = self.record.iter().collect();
        let (mut cells, mut rest) = (Vec::with_capacity(fields.len()), &fields[..]);
        while let Some(first) = rest.first() {
            let is_quoted = first.starts_with(' ') && first.trim_start().starts_with('"');
            let closes = |(position, field): (usize, &&str)| field.trim()[usize::from(position == 0)..].ends_with('"');
            let last = is_quoted.then(|| rest.iter().enumerate().position(closes)).flatten();
            cells.push(match last {
                Some(last) => rest[..=last]
                    .join(&char::from(self.separator).to_string())
                    .trim()
                    .trim_matches('"')
                    .trim()
                    .to_owned(),
                None => first.trim().to_owned(),
            });
            rest = &rest[last.unwrap_or(0) + 1..];
        }
        cells
    }
}

/// A text whose `\r\n` and `\r` have become `\n`, which is the only line end that the `csv` crate counts.
pub struct UnixLines<R> {
    text: R,
    follows_return: bool,
}

impl<R> UnixLines<R> {
    pub fn new(text: R) -> Self {
        Self { text, follows_return: false }
    }
}

impl<R: BufRead> Read for UnixLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if std::mem::take(&mut self.follows_return) && self.text.fill_buf()?.starts_with(b"\n") {
            self.text.consume(1);
        }
        let available = self.text.fill_buf()?;
        let available = &available[..available.len().min(buffer.len())];
        let line_end = available.iter().position(|&byte| byte == b'\r');
        let len = line_end.map_or(available.len(), |position| position + 1);
        buffer[..len].copy_from_slice(&available[..len]);
        if let Some(position) = line_end {
            (buffer[position], self.follows_return) = (b'\n', true);
        }
        self.text.consume(len);
        Ok(len)
    }
}
