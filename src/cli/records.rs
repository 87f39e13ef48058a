//! `records`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use egrad::tfrecord::{Compression, Feature, Record, RecordReader};

use super::Result;
use super::output::print;

/// The least and the greatest of some lengths, and their number.
#[derive(Clone, Copy, Default)]
struct Lengths {
    range: Option<(usize, usize)>,
    count: usize,
}

impl Lengths {
    fn add(&mut self, len: usize) {
        let (least, greatest) = self.range.unwrap_or((len, len));
        *self = Self { range: Some((least.min(len), greatest.max(len))), count: self.count + 1 };
    }

    fn of(self, noun: &str) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.range.unwrap_or_default() {
            (least, greatest) if least == greatest => f.write_str(&counted(least, noun)),
            (least, greatest) => write!(f, "{least} to {greatest} {noun}s"),
        })
    }
}

#[derive(Default)]
struct Census {
    records: usize,
    /// By name and kind: the number of values, and the length of each string.
    features: BTreeMap<(String, &'static str), (Lengths, Lengths)>,
    not_examples: Lengths,
}

impl Census {
    fn add(&mut self, record: &Record) {
        self.records += 1;
        match record.example() {
            // Many strings of bytes happen to read as an example of unknown fields.
            Ok(example) if example.features().next().is_some() || matches!(record.bytes(), [] | [0x0a, ..]) => {
                for (name, feature) in example.features() {
                    let (values, bytes) =
                        self.features.entry((name.escape_debug().to_string(), feature.kind())).or_default();
                    values.add(feature.len());
                    if let Feature::Bytes(strings) = feature {
                        strings.iter().for_each(|string| bytes.add(string.len()));
                    }
                }
            }
            _ => self.not_examples.add(record.bytes().len()),
        }
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let width = self.features.keys().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let features = self.features.iter().map(move |((name, kind), (values, bytes))| {
            let each = if bytes.count > 0 { format!(" of {}", bytes.of("byte")) } else { String::new() };
            let among = if values.count < self.records {
                format!(", in {}", counted(values.count, "record"))
            } else {
                String::new()
            };
            format!("{name:width$}  {kind:5}  {}{each}{among}", values.of("value"))
        });
        let others = self.not_examples;
        let others = (others.count > 0)
            .then(|| format!("not a tf.train.Example: {} of {}", counted(others.count, "record"), others.of("byte")));
        features.chain(others)
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Describes the records before any damage, and then fails on that.
pub fn records(file: &Path) -> Result<()> {
    let mut reader =
        if file == "-" { RecordReader::new(std::io::stdin(), "standard input") } else { RecordReader::open(file) }?;
    let mut census = Census::default();
    let outcome = reader.try_for_each(|record| record.map(|record| census.add(&record)));
    let compression = match reader.compression() {
        Compression::None => String::new(),
        other => format!(", compressed with {other:?}").to_lowercase(),
    };
    let damage = if outcome.is_err() { ", and then damage" } else { "" };
    if outcome.is_ok() || census.records > 0 {
        print(format_args!("{}{compression}{damage}", counted(census.records, "record")))?;
        census.lines().try_for_each(print)?;
    }
    Ok(outcome?)
}
