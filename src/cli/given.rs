//! The values that `--at` gives, by name.

use std::collections::HashMap;
use std::path::Path;

use egrad::{Array, DType, Shape};

use super::files::{self, Format};
use super::value::Value;
use super::words::Words;
use super::{Failure, Result};

/// A value for the input of this name, if there is one.
#[derive(Clone)]
pub struct Given {
    pub name: String,
    /// A scalar's, if the value is too damaged to have one.
    pub shape: Shape,
    /// A failure counts only if the value is needed.
    pub value: Result<Value>,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    /// `NAME=VALUE`. The user would want to know if it is not used.
    Explicit,
    /// A parameter of `fit`, which checks for itself that it is used.
    Start,
    /// One of a file's many arrays or columns.
    File { path: String, format: Format },
}

impl Given {
    pub fn is_explicit(&self) -> bool {
        matches!(self.origin, Origin::Explicit | Origin::Start)
    }

    pub fn is_start(&self) -> bool {
        matches!(self.origin, Origin::Start)
    }

    /// Whether a person typed the name as a heading, so that its letter case and spaces mean little.
    pub fn is_heading(&self) -> bool {
        matches!(self.origin, Origin::File { format, .. } if format.is_text())
    }

    /// For messages.
    pub fn description(&self) -> String {
        match &self.origin {
            Origin::Explicit => format!("--at {}", self.name),
            Origin::Start => format!("--start {}", self.name),
            Origin::File { path, .. } => format!("`{}` in {path}", self.name),
        }
    }
}

/// Reads all `--at` arguments. The names of the values differ.
pub fn read(arguments: &[String], words: &Words<'_>) -> Result<Vec<Given>> {
    read_after(Vec::new(), arguments, words)
}

/// As [`read`], with the `--start` values first.
pub fn read_after(starts: Vec<Given>, arguments: &[String], words: &Words<'_>) -> Result<Vec<Given>> {
    let (mut all, mut positions) = (Vec::<Given>::new(), HashMap::new());
    for values in std::iter::once(Ok(starts)).chain(arguments.iter().map(|argument| parse(argument, words))) {
        for given in values? {
            let position = *positions.entry(given.name.clone()).or_insert(all.len());
            let Some(earlier) = all.get_mut(position) else {
                all.push(given);
                continue;
            };
            let twice = |option: &str| format!("{option} gives `{}` twice", given.name);
            match (&earlier.origin, &given.origin) {
                (Origin::Explicit, Origin::Explicit) => return Err(Failure::WrongCall(twice("--at"))),
                (_, Origin::Start) => return Err(Failure::WrongCall(twice("--start"))),
                (Origin::Start, Origin::Explicit) => {
                    return Err(Failure::WrongCall(format!("both --start and --at give `{}`", given.name)));
                }
                // A value given by name overrides one from a file.
                (Origin::Explicit | Origin::Start, _) => {}
                (_, Origin::Explicit) => *earlier = given,
                (Origin::File { path: first, .. }, Origin::File { path: second, .. }) => {
                    let places = if first == second { first.clone() } else { format!("{first} and in {second}") };
                    earlier.value = Err(Failure::WrongCall(format!("{}, in {places}", twice("--at"))));
                }
            }
        }
    }
    Ok(all)
}

/// Reads an argument of `--start`.
pub fn start(argument: &str) -> Result<Given> {
    let wrong = || Failure::WrongCall(format!("--start takes NAME=VALUE, not `{argument}`"));
    let (name, text) = argument.split_once('=').ok_or_else(wrong)?;
    Ok(Given { origin: Origin::Start, ..named("--start", name, text)? })
}

fn parse(argument: &str, words: &Words<'_>) -> Result<Vec<Given>> {
    let Some((name, text)) = argument.split_once('=').filter(|_| !Path::new(argument).is_file()) else {
        if !Path::new(argument).exists() && !is_file_name(argument) {
            return Err(Failure::WrongCall(format!("--at takes NAME=VALUE or a FILE, not `{argument}`")));
        }
        return files::read_named(argument, words);
    };
    Ok(vec![named("--at", name, text)?])
}

/// The value of `NAME=VALUE` or `NAME=FILE`.
fn named(option: &str, name: &str, text: &str) -> Result<Given> {
    let name = name.trim().to_owned();
    let value = match Array::from_text(text, DType::F64) {
        Ok(array) if !is_file_name(text) => Value::Typed { text: text.to_owned(), array },
        Err(error) if !is_file_name(text) && !is_readable(text) => {
            return Err(Failure::Failed(format!("{option} {name}: {error}")));
        }
        _ => files::read_one(text, &name)?,
    };
    Ok(Given { name, shape: value.array().shape(), value: Ok(value), origin: Origin::Explicit })
}

/// Whether a file or a pipe has this name.
pub fn is_readable(text: &str) -> bool {
    Path::new(text).metadata().is_ok_and(|metadata| !metadata.is_dir())
}

/// Whether this can only be meant as a file: no formula ends in a dot and letters, but for a constant: `np.pi`.
pub fn is_file_name(text: &str) -> bool {
    text.rsplit_once('.').is_some_and(|(stem, extension)| {
        let is_word = extension.len() > 1 && extension.chars().all(|c| c.is_ascii_alphabetic());
        let follows_number = stem.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with([' ', '(', '+', '*', '^'])
            || stem.parse::<f64>().is_ok();
        let is_constant = Array::from_text(&format!("np.{extension}"), DType::F64).is_ok();
        is_word
            && !is_constant
            && !text.contains(['#', '\n'])
            && (!follows_number || Format::of_extension(Path::new(text)).is_some())
    })
}
