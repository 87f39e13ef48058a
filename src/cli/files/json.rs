//! Arrays in JSON: an object of nested lists, the layouts of pandas's `to_json`, and egrad's own `--json`.
//!
//! The layouts differ only in where a number's path has the array's name and its row, which [`route`] says.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::BufRead;

use egrad::{Array, DType, Shape};

use super::column::Column;
use super::json_events::{self, Event, Step, Token};
use super::{Entry, cell, quoted};
use crate::cli::value::{Number, Value};
use crate::cli::words::Words;

pub fn read(text: impl BufRead, words: &Words<'_>) -> Result<Vec<Entry>, String> {
    let mut arrays = Arrays::default();
    match json_events::read(text, |event| arrays.add(&event, words))? {
        0 => Err("it is empty".to_owned()),
        documents => Ok(arrays.finish(documents, words)),
    }
}

#[derive(Default)]
struct Arrays {
    all: Vec<Nested>,
    positions: HashMap<String, usize>,
    /// The list under `"columns"`, which names the columns of `"data"` in pandas's `split` layout.
    column_names: Vec<String>,
    /// Whether, in an object of objects, the outer keys are the rows. The first of them decides.
    is_by_index: Option<bool>,
    outputs: Vec<Output>,
    /// How many items each list of records has, by its key.
    records: HashMap<String, usize>,
}

/// An item of `"outputs"` in what `--json` prints.
#[derive(Default)]
struct Output {
    name: Option<String>,
    dtype: Option<DType>,
    shape: Vec<usize>,
    value: Nested,
}

/// Where an event belongs.
struct Route<'p> {
    name: &'p str,
    rows: Rows<'p>,
    row: usize,
    /// How many lists are around it, within its row.
    depth: usize,
}

/// What an array's rows are.
#[derive(Clone, Copy)]
enum Rows<'p> {
    /// It has none, unless the file has several documents.
    Documents,
    /// The items of the list under this key.
    Records(&'p str),
    /// The members of an object. This is the current one's key.
    Labelled(&'p str),
}

impl Arrays {
    fn add(&mut self, event: &Event<'_>, words: &Words<'_>) {
        use Step::{Item, Key};
        match (event.path, event.token) {
            ([Key(key, _), Item(item), Key(field, _), lists @ ..], token)
                if key == "outputs" && event.document == 0 =>
            {
                self.outputs.resize_with(self.outputs.len().max(item + 1), Output::default);
                let output = &mut self.outputs[*item];
                match (field.as_str(), token) {
                    ("name", Token::Text(name)) => output.name = Some(name.to_owned()),
                    ("dtype", Token::Text(dtype)) => output.dtype = dtype.parse().ok(),
                    ("shape", Token::Number(Number::Integer(len))) => output.shape.push(len as usize),
                    ("value", _) => output.value.add(event, lists.len(), 0),
                    _ => {}
                }
                return;
            }
            ([Key(key, _), Item(_)], Token::Text(name)) if key == "columns" => self.column_names.push(name.to_owned()),
            ([], Token::ListEnd(len)) => _ = self.records.insert(String::new(), len),
            ([Key(key, _)], Token::ListEnd(len)) => _ = self.records.insert(key.clone(), len),
            _ => {}
        }
        if let [Key(outer, _), Key(inner, _), ..] = event.path {
            let is_label = |key: &str| key.parse::<i64>().is_ok();
            self.is_by_index.get_or_insert_with(|| is_label(outer) && !is_label(inner) && !words.has(outer));
        }
        let Some(Route { name, rows, row, depth }) = route(event, &self.column_names, self.is_by_index == Some(true))
        else {
            return;
        };
        let position = self.positions.get(name).copied().unwrap_or_else(|| {
            self.positions.insert(name.to_owned(), self.all.len());
            let records = if let Rows::Records(key) = rows { Some(key.to_owned()) } else { None };
            let labels = matches!(rows, Rows::Labelled(_)).then(DefaultHasher::new);
            self.all.push(Nested { name: name.to_owned(), records, labels, ..Nested::default() });
            self.all.len() - 1
        });
        let nested = &mut self.all[position];
        if let (Rows::Labelled(label), Some(labels), 0) = (rows, &mut nested.labels, depth) {
            label.hash(labels);
        }
        nested.add(event, depth, row);
    }

    fn finish(mut self, documents: usize, words: &Words<'_>) -> Vec<Entry> {
        // A list that only holds records is no array itself.
        self.all.retain(|nested| !nested.holds_objects());
        // Rows are paired by position, so the arrays that the source names must agree on their labels.
        let mut first_of_len = HashMap::new();
        let entry = |mut nested: Nested| {
            let name = std::mem::take(&mut nested.name);
            if let Some(labels) = nested.labels.as_ref().map(Hasher::finish).filter(|_| words.may_name(&name)) {
                let (wanted, other) = first_of_len.entry(nested.rows).or_insert_with(|| (labels, name.clone()));
                if labels != *wanted {
                    nested
                        .numbers
                        .fail(|| format!("`{name}` and `{other}` do not have the same rows in the same order"));
                }
            }
            let rows = match (&nested.records, &nested.labels) {
                (Some(key), _) => self.records.get(key).copied(),
                (_, Some(_)) => Some(nested.rows),
                _ => Some(documents).filter(|&documents| documents > 1),
            };
            let value = nested.into_value(&name, rows);
            Entry::new(name, value)
        };
        let outputs = self.outputs.into_iter().filter_map(|mut output| {
            let name = output.name.take()?;
            let value = output.into_value(&name);
            Some(Entry::new(name, value))
        });
        outputs.chain(self.all.into_iter().map(entry)).collect()
    }
}

fn route<'p>(event: &Event<'p>, column_names: &'p [String], is_by_index: bool) -> Option<Route<'p>> {
    use Step::{Item, Key};
    let (name, rows, row, lists): (&str, _, _, _) = match event.path {
        // pandas's `split`: {"columns": ["x"], "data": [[1], [2]]}
        [Key(key, _), Item(row), Item(column), lists @ ..] if key == "data" && *column < column_names.len() => {
            (&column_names[*column], Rows::Records(key), *row, lists)
        }
        // `records`: [{"x": 1}, {"x": 2}]; and `table`, which has them under "data"
        [Item(row), Key(name, _), lists @ ..] => (name, Rows::Records(""), *row, lists),
        [Key(key, _), Item(row), Key(name, _), lists @ ..] => (name, Rows::Records(key), *row, lists),
        // `index`: {"0": {"x": 1}, "1": {"x": 2}}
        [Key(label, row), Key(name, _), lists @ ..] if is_by_index => (name, Rows::Labelled(label), *row, lists),
        // `columns`: {"x": {"0": 1, "1": 2}}
        [Key(name, _), Key(label, row), lists @ ..] => (name, Rows::Labelled(label), *row, lists),
        // {"x": [1, 2]}; and JSON Lines, with {"x": 1} on each line
        [Key(name, _), lists @ ..] => (name, Rows::Documents, event.document, lists),
        lists => ("", Rows::Documents, event.document, lists),
    };
    lists.iter().all(|step| matches!(step, Item(_))).then_some(Route { name, rows, row, depth: lists.len() })
}

/// An array whose rows, or whose one value, are numbers or nested lists of them.
#[derive(Default)]
struct Nested {
    name: String,
    numbers: Column,
    count: usize,
    /// How many lists are around the numbers.
    rank: Option<usize>,
    /// The length of the lists at each depth.
    lens: Vec<Option<usize>>,
    /// How many rows are complete.
    rows: usize,
    /// The key of the list whose items are the rows.
    records: Option<String>,
    /// A hash of the rows' keys, if they have any.
    labels: Option<DefaultHasher>,
}

impl Nested {
    fn add(&mut self, event: &Event<'_>, depth: usize, row: usize) {
        let blame = |reason: &str| {
            let found = match event.token {
                Token::Number(number) => format!("`{number}`"),
                Token::Text(text) => quoted(text),
                Token::Null => "`null`".to_owned(),
                Token::ListEnd(len) => format!("a list of {len}"),
            };
            format!("line {}: {} has {found}, {reason}", event.line, described(event.path))
        };
        if row != self.rows {
            let reason =
                if row > self.rows { "but a row before it lacks this key" } else { "but the key was used before" };
            self.numbers.fail(|| blame(reason));
        }
        self.rows += usize::from(depth == 0);
        let (number, is_regular) = match event.token {
            Token::ListEnd(len) => {
                self.lens.resize(self.lens.len().max(depth + 1), None);
                if *self.lens[depth].get_or_insert(len) != len || self.rank.is_some_and(|rank| rank <= depth) {
                    self.numbers.fail(|| blame("so the lists are ragged"));
                }
                return;
            }
            token => {
                let number = match token {
                    Token::Number(number) => Some(number),
                    Token::Text(text) => cell::plain(text.trim()),
                    _ => None,
                };
                (number, *self.rank.get_or_insert(depth) == depth && self.lens.len() <= depth)
            }
        };
        self.count += 1;
        match (number, event.token) {
            (None, Token::Null) => {
                self.numbers.fail(|| blame("which is not a number; write \"nan\" for a missing one"))
            }
            (None, _) => self.numbers.fail(|| blame("which is not a number")),
            _ if !is_regular => self.numbers.fail(|| blame("so the lists are ragged")),
            (Some(number), _) => self.numbers.push(number, blame),
        }
    }

    /// Whether its lists have items, of which none was a number or a text.
    fn holds_objects(&self) -> bool {
        self.count == 0 && self.lens.iter().all(|len| *len != Some(0))
    }

    fn into_value(mut self, name: &str, rows: Option<usize>) -> Result<Value, String> {
        let shape: Shape = rows.into_iter().chain(self.lens.iter().flatten().copied()).collect();
        if self.rows != rows.unwrap_or(1) {
            self.numbers.fail(|| format!("`{name}` is missing from the last row"));
        } else if self.count != shape.size() {
            self.numbers.fail(|| format!("`{name}` has objects among its numbers"));
        }
        self.numbers.into_value(&shape)
    }
}

impl Output {
    fn into_value(self, name: &str) -> Result<Value, String> {
        let Some(dtype) = self.dtype else { return self.value.into_value(name, None) };
        // Lists cannot show the axes after an empty one.
        if self.value.count == 0 && self.shape.contains(&0) {
            return Array::zeros(dtype, self.shape).map(Value::Stored).map_err(|error| error.to_string());
        }
        let array =
            self.value.into_value(name, None)?.into_array(dtype).map_err(|cause| format!("`{name}`: {cause}"))?;
        if array.shape()[..] != self.shape {
            return Err(format!("`{name}` has the shape {:?}, but its value has {:?}", self.shape, array.shape()));
        }
        Ok(Value::Stored(array))
    }
}

/// A path as Python would subscript it: `x[2]`, or `[0]["x"]`.
fn described(path: &[Step]) -> String {
    let step = |(position, step): (usize, &Step)| match step {
        Step::Key(key, _) if position == 0 => key.clone(),
        Step::Key(key, _) => format!("[{key:?}]"),
        Step::Item(item) => format!("[{item}]"),
    };
    if path.is_empty() { "the file".to_owned() } else { quoted(&path.iter().enumerate().map(step).collect::<String>()) }
}
