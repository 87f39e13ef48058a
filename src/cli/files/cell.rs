//! Numbers as tables spell them, with a decimal point or a decimal comma.

use crate::cli::value::Number;

/// A character that is the decimal mark in some countries, and separates thousands in the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    fn char(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}

/// What a cell's spelling shows of its file's decimal mark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// It has no mark.
    None,
    /// It is a number only with this decimal mark, as `0.5` and `1,234,567` are with the point.
    Proves(Mark),
    /// It has been read with this decimal mark, but is also a number with the other, as `1.234` is.
    Assumes(Mark),
}

/// The number in a cell, if it holds one.
pub fn parse(text: &str) -> Option<(Number, Evidence)> {
    if let Some(value) =
        [false, true].into_iter().find(|&value| text.eq_ignore_ascii_case(if value { "true" } else { "false" }))
    {
        return Some((Number::Bool(value), Evidence::None));
    }
    let Some(last) = text.rfind(['.', ',']) else { return Some((spelt_with(text, Mark::Point)?, Evidence::None)) };
    let mark = if text[last..].starts_with('.') { Mark::Point } else { Mark::Comma };
    let may_be_thousands = text.len() - last == 4;
    match (spelt_with(text, mark), may_be_thousands.then(|| spelt_with(text, mark.other())).flatten()) {
        (Some(number), Some(_)) => Some((number, Evidence::Assumes(mark))),
        (Some(number), None) => Some((number, Evidence::Proves(mark))),
        (None, number) => Some((number?, Evidence::Proves(mark.other()))),
    }
}

/// The number, where `decimal` is the decimal mark. Thousands may be separated by the other mark, a space or an apostrophe.
fn spelt_with(text: &str, decimal: Mark) -> Option<Number> {
    if let Some(number) = plain(text).filter(|_| decimal == Mark::Point || !text.contains('.')) {
        return Some(number);
    }
    let (sign, digits) = text.strip_prefix(['-', '−']).map_or(("", text), |digits| ("-", digits));
    let (whole, fraction) = digits.split_once(decimal.char()).map_or((digits, None), |it| (it.0, Some(it.1)));
    let groups = whole.split([decimal.other().char(), ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let is_group = |(position, group): (usize, &str)| {
        let has_its_length = if position == 0 { group.len() <= 3 && !group.starts_with('0') } else { group.len() == 3 };
        has_its_length && group.parse::<u16>().is_ok()
    };
    if groups.clone().count() > 1 && !groups.clone().enumerate().all(is_group) {
        return None;
    }
    let fraction = fraction.into_iter().flat_map(|fraction| [".", fraction]);
    plain(&[sign].into_iter().chain(groups).chain(fraction).collect::<String>().replace('−', "-"))
}

/// A number as programs write it, `nan` and `inf` included. One that overflows is none.
pub fn plain(text: &str) -> Option<Number> {
    match text.parse() {
        // Only a float keeps the sign of zero.
        Ok(integer) if integer != 0 || !text.starts_with('-') => Some(Number::Integer(integer)),
        _ => {
            let is_spelt_out = || !text.contains(|c: char| c.is_ascii_digit());
            text.parse().ok().filter(|value: &f64| value.is_finite() || is_spelt_out()).map(Number::Float)
        }
    }
}
