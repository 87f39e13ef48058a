//! Headings with a subscript, by which a table holds more than vectors of one length.
//!
//! The subscript says, as NumPy would, which part of an array a column is: `m[:,0]` is the first column of a matrix, and
//! `b[:2]` a vector that ends after two rows. `y[]` is a scalar, in the first row.

use std::fmt;

#[derive(PartialEq)]
pub struct Heading<'n> {
    pub name: &'n str,
    pub rows: Extent,
    /// The index along all axes but the first.
    pub index: Vec<usize>,
}

/// The rows that a column fills.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    All,
    First(usize),
    Scalar,
}

impl Extent {
    pub fn contains(self, row: usize) -> bool {
        match self {
            Self::All => true,
            Self::First(len) => row < len,
            Self::Scalar => row == 0,
        }
    }
}

impl<'n> Heading<'n> {
    /// Any other brackets, as in `mass [kg]`, are part of the name.
    pub fn parse(text: &'n str) -> Self {
        let subscripted = || {
            let (name, subscript) = text.strip_suffix(']')?.rsplit_once('[').filter(|it| !it.0.is_empty())?;
            let mut parts = subscript.split(',').map(str::trim);
            let rows = match parts.next()? {
                _ if subscript.is_empty() => Extent::Scalar,
                ":" => Extent::All,
                range => Extent::First(range.strip_prefix(':')?.parse().ok()?),
            };
            Some(Self { name, rows, index: parts.map(|part| part.parse().ok()).collect::<Option<_>>()? })
        };
        subscripted().unwrap_or(Self { name: text, rows: Extent::All, index: Vec::new() })
    }
}

impl fmt::Display for Heading<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        match self.rows {
            Extent::All if self.index.is_empty() => return Ok(()),
            Extent::All => f.write_str("[:")?,
            Extent::First(len) => write!(f, "[:{len}")?,
            Extent::Scalar => f.write_str("[")?,
        }
        self.index.iter().try_for_each(|position| write!(f, ",{position}"))?;
        f.write_str("]")
    }
}

/// The index at a row-major position in an array with these lengths.
pub fn index_at(mut position: usize, lens: &[usize]) -> Vec<usize> {
    let mut index = vec![0; lens.len()];
    for (slot, len) in index.iter_mut().zip(lens).rev() {
        (*slot, position) = (position % len, position / len);
    }
    index
}
