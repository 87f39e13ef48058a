//! The names that people and other programs give to egrad's functions.

use super::calls;
use crate::error::{Error, error, suggestion};

#[rustfmt::skip]
const ALIASES: &[(&str, &str)] = &[
    ("ln", "log"), ("arcsin", "asin"), ("arccos", "acos"), ("arctan", "atan"), ("arctan2", "atan2"), ("select", "where"),
    ("loggamma", "lgamma"), ("gammaln", "lgamma"), ("Abs", "abs"), ("sgn", "sign"), ("power", "pow"), ("concatenate", "concat"), ("permute", "transpose"),
];

pub(super) fn unaliased(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name)
}

pub(super) fn is_function(name: &str) -> bool {
    calls::signature(unaliased(name)).is_some()
}

pub(super) fn unknown_function(name: &str) -> Error {
    let hint = Some(suggestion(name, calls::names())).filter(|hint| !hint.is_empty());
    error!(
        Parse,
        "unknown function `{name}`{}",
        hint.unwrap_or_else(|| format!("; for a product, write `{name}*(...)`"))
    )
}
