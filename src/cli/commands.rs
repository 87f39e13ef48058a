//! `run`, and what other commands share with it.

use std::borrow::Cow;
use std::path::Path;

use egrad::{Array, Formula, Function, Port};

use super::files::{self, Destination};
use super::inputs::Loaded;
use super::output;
use super::{Failure, Format, Result, Source};

pub fn run(source: &Source, json: bool, check: bool, file: Option<&Path>) -> Result<()> {
    let loaded = source.load()?;
    let function = source.results(&loaded.function)?;
    let destination = file.map(|path| Destination::new(path, &function.outputs())).transpose()?;
    let (ports, arrays) = if check { evaluate_checked } else { evaluate }(source, &loaded, &function)?;
    if let Some(destination) = destination {
        destination.save(&ports, &arrays)?;
    }
    match (json, file) {
        (true, _) => output::stream(|out| files::write_json(out, &ports, &arrays)),
        (false, None) => print_values(&ports, &arrays),
        (false, Some(_)) => Ok(()),
    }
}

/// Compiles and calls a function. Only the inputs that its results need must be given.
pub fn evaluate(source: &Source, loaded: &Loaded, function: &Function) -> Result<(Vec<Port>, Vec<Array>)> {
    let function = function.prune();
    let arguments = loaded.arguments(&function)?;
    Ok((function.outputs(), function.compile_with(&source.options())?.call_borrowed(&arguments)?))
}

fn evaluate_checked(source: &Source, loaded: &Loaded, function: &Function) -> Result<(Vec<Port>, Vec<Array>)> {
    let compiled = function.compile_with(&source.options().check_numerics(true))?;
    Ok((function.outputs(), compiled.call_borrowed(&all_arguments(loaded, function)?)?))
}

/// Pruning would renumber the ops, whose names in a message `--fetch` must find. So unneeded inputs get zeros.
pub fn all_arguments<'l>(loaded: &'l Loaded, function: &Function) -> Result<Vec<Cow<'l, Array>>> {
    let pruned = function.prune();
    let mut needed = pruned.inputs().into_iter().zip(loaded.arguments(&pruned)?).peekable();
    let argument = |port: Port| match needed.next_if(|(needed, _)| *needed == port) {
        Some((_, array)) => Ok(Cow::Borrowed(array)),
        None => Array::zeros(port.dtype(), port.shape()).map(Cow::Owned),
    };
    Ok(function.inputs().into_iter().map(argument).collect::<egrad::Result<_>>()?)
}

pub fn print_values(ports: &[Port], arrays: &[Array]) -> Result<()> {
    output::stream(|out| {
        ports.iter().zip(arrays).try_for_each(|(port, array)| writeln!(out, "{} = {}", port.name(), array.values()))
    })
}

/// A function as text, without a last newline.
pub fn written(function: &Function, format: Format, adjust: impl Fn(Formula) -> Formula) -> Result<String> {
    let (formula, entries) = (|| adjust(function.formula()), || function.entries().map(&adjust));
    let text = match format {
        Format::Text => function.to_string(),
        Format::Formula => formula().to_string(),
        Format::Unicode => formula().unicode().to_string(),
        Format::Latex => formula().latex().to_string(),
        Format::Entries => entries()?.to_string(),
        Format::EntriesUnicode => entries()?.unicode().to_string(),
        Format::EntriesLatex => entries()?.latex().to_string(),
        Format::Pbtxt => function.graph_def()?.to_string(),
        Format::Dot => function.to_dot(),
        Format::Svg | Format::C | Format::Rust => {
            return Err(Failure::WrongCall("only `show` has the formats svg, c and rust".to_owned()));
        }
        Format::Pb => {
            return Err(Failure::WrongCall("--format pb is binary, so nothing can be printed with it".to_owned()));
        }
    };
    Ok(text.trim_end().to_owned())
}

/// A function as the contents of a file.
pub fn encoded(function: &Function, format: Format, adjust: impl Fn(Formula) -> Formula) -> Result<Vec<u8>> {
    if format == Format::Pb {
        return Ok(function.graph_def()?.to_bytes());
    }
    Ok((written(function, format, adjust)? + "\n").into_bytes())
}
