//! The text of the ops with subgraphs, in both directions: `scan(x, rows, carries=1, scanned=1, len=9) { .. }`.

use crate::error::{Result, ensure, error};
use crate::ir::{Control, Op, Scan, Subgraph};

/// Each op's name, and the word between its subgraphs if it has two.
const FORMS: [(&str, Option<&str>); 8] = [
    ("call", None),
    ("checkpoint", None),
    ("scan", None),
    ("while_loop", Some("do")),
    ("cond", Some("else")),
    ("custom_jvp", Some("derivative")),
    ("custom_vjp", Some("derivative")),
    ("implicit_root", Some("solves")),
];

pub(super) fn has_subgraphs(name: &str) -> bool {
    FORMS.iter().any(|form| form.0 == name)
}

pub(super) fn separator(name: &str) -> Option<&'static str> {
    FORMS.iter().find(|form| form.0 == name)?.1
}

pub(super) fn attributes(control: Control) -> Vec<Option<String>> {
    let number = |key: &str, value: usize| Some(format!("{key}={value}"));
    let flag = |key: &str, is_set: bool| is_set.then(|| format!("{key}=true"));
    match control {
        Control::Scan(Scan { carries, scanned, len, reverse, history }) => {
            vec![
                number("carries", carries),
                number("scanned", scanned),
                number("len", len),
                flag("reverse", reverse),
                flag("history", history),
            ]
        }
        Control::While { carries, bound } => vec![number("carries", carries), bound.and_then(|it| number("bound", it))],
        Control::Cond | Control::Checkpoint | Control::Root => Vec::new(),
        Control::Custom { args, .. } => vec![number("args", args)],
    }
}

/// The op of this name. A flag among its `attributes` is 0 or 1.
pub(super) fn op(name: &str, mut attributes: Vec<(&str, usize)>, mut bodies: Vec<Subgraph>) -> Result<Op> {
    let mut take = |key: &str| {
        let position = attributes.iter().position(|attribute| attribute.0 == key);
        position.map(|position| attributes.remove(position).1).ok_or_else(|| error!(Parse, "`{name}` needs `{key}=`"))
    };
    let op = match name {
        "call" => Op::Call(bodies.remove(0)),
        "scan" => {
            let [reverse, history] = ["reverse", "history"].map(|key| take(key).is_ok_and(|flag| flag != 0));
            let scan =
                Scan { carries: take("carries")?, scanned: take("scanned")?, len: take("len")?, reverse, history };
            Op::Control(Control::Scan(scan), bodies)
        }
        "while_loop" => Op::Control(Control::While { carries: take("carries")?, bound: take("bound").ok() }, bodies),
        "checkpoint" => Op::Control(Control::Checkpoint, bodies),
        "cond" => Op::Control(Control::Cond, bodies),
        "implicit_root" => Op::Control(Control::Root, bodies),
        _ => Op::Control(Control::Custom { args: take("args")?, is_reverse: name == "custom_vjp" }, bodies),
    };
    ensure!(attributes.is_empty(), Parse, "`{}=` has no place in `{name}`", attributes[0].0);
    Ok(op)
}
