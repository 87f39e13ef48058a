//! `diff`.

use egrad::{Formula, Function, Port, Report};

use super::commands::{all_arguments, encoded, evaluate, print_values, written};
use super::output::{self, print};
use super::{Failure, Format, Result, Source};

pub fn diff(mut source: Source, format: Format, explain: bool) -> Result<()> {
    let loaded = source.load()?;
    if !source.has_derivatives() {
        source.wrt = vec![only_input(&loaded.function)?];
    }
    let derivative = source.results(&loaded.function)?;
    // Computed first, so that a failure prints no half answer.
    let values = if source.at.is_empty() { None } else { Some(evaluate(&source, &loaded, &derivative)?) };
    if explain {
        print_steps(&derivative, format)?;
    }
    let formula = if explain { derivative.simplify()? } else { source.simplified_results(&loaded.function)? };
    if formula.report().is_some_and(Report::was_cut_short) {
        output::remark("warning: a budget cut the search short, so there may be a shorter formula");
    }
    if values.is_none() && !explain {
        return output::write(&encoded(&formula, format, Formula::bare)?);
    }
    print(written(&formula, format, Formula::bare)?)?;
    let Some((ports, arrays)) = values else { return Ok(()) };
    match &arrays[..] {
        [only] => print(format_args!("= {}", only.values()))?,
        _ => print_values(&ports, &arrays)?,
    }
    let arguments = all_arguments(&loaded, &derivative)?;
    let arguments: Vec<_> = arguments.iter().map(AsRef::as_ref).collect();
    if let Some(contradiction) = derivative.contradiction(&formula, &arguments, &source.options())? {
        output::remark(format_args!("warning: {contradiction}"));
    }
    Ok(())
}

/// Two columns: a rule, and what it made. A step that starts from another expression than the last shows that first.
fn print_steps(raw: &Function, format: Format) -> Result<()> {
    let text = |function: &Function| written(function, format, Formula::bare);
    let mut rows = vec![("raw".to_owned(), text(raw)?)];
    for step in raw.explain()? {
        let (before, after) = (text(step.before())?, text(step.after())?);
        if before != after {
            if rows.last().is_none_or(|(_, last)| *last != before) {
                rows.push(("from".to_owned(), before));
            }
            rows.push((step.rule().to_owned(), after));
        }
    }
    let width = rows.iter().map(|(rule, _)| rule.len()).max().unwrap_or(0) + 2;
    for (rule, text) in rows {
        print(format_args!("{rule:width$}{}", text.replace('\n', &format!("\n{:width$}", ""))))?;
    }
    print("")
}

fn only_input(function: &Function) -> Result<String> {
    let inputs = function.inputs();
    match &inputs.iter().filter(|port| port.dtype().is_float()).map(Port::name).collect::<Vec<_>>()[..] {
        [only] => Ok((*only).to_owned()),
        [] => Err(Failure::WrongCall("there is no float input to differentiate by".to_owned())),
        names => Err(Failure::WrongCall(format!("the inputs are {}; choose one with --wrt", names.join(", ")))),
    }
}
