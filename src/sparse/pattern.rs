//! Where a sparse matrix has entries.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use super::coloring::Coloring;
use crate::error::count;

/// The places of a sparse matrix's entries: by columns, and within a column by rising rows. It is cheap to clone.
///
/// [`rows`](Self::rows) and [`columns`](Self::columns) make triplets with the values. [`column_starts`](Self::column_starts) and
/// `rows` are the compressed columns that `faer` and `sprs` borrow. It prints as a one-line summary.
///
/// ```
/// use egrad::prelude::*;
///
/// let differences = sparse_jacobian(|x| x.slice(1..) - x.slice(..-1))(constant([1.0, 4.0, 9.0]));
/// let pattern = differences.pattern;
/// assert_eq!((pattern.rows(), pattern.columns()), (&[0, 0, 1, 1][..], &[0, 1, 1, 2][..]));
/// assert_eq!((pattern.shape(), pattern.column_starts()), ((2, 3), &[0, 1, 3, 4][..]));
/// assert_eq!(pattern.to_string(), "2 by 3, 4 entries, 2 colours; computed in blocks");
/// ```
#[derive(Clone)]
pub struct Pattern(Arc<Shared>);

struct Shared {
    lines: Lines,
    columns: OnceLock<Vec<usize>>,
    is_in_blocks: bool,
    /// Whether the entries are those of a symmetric matrix, or of its lower triangle.
    is_symmetric: bool,
}

impl Pattern {
    pub(super) fn new(lines: Lines, is_in_blocks: bool, is_symmetric: bool) -> Self {
        Self(Arc::new(Shared { lines, columns: OnceLock::new(), is_in_blocks, is_symmetric }))
    }

    pub(crate) fn empty() -> Self {
        Self::new(Lines::new(0, 0, std::iter::empty()), true, false)
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.0.lines.height, self.0.lines.width())
    }

    /// The number of entries.
    pub fn entries(&self) -> usize {
        self.0.lines.len()
    }

    /// The row of each entry.
    pub fn rows(&self) -> &[usize] {
        &self.0.lines.rows
    }

    /// The column of each entry.
    pub fn columns(&self) -> &[usize] {
        self.0.columns.get_or_init(|| self.0.lines.places().map(|(_, column)| column).collect())
    }

    /// The position of each column's first entry, and last the number of entries.
    pub fn column_starts(&self) -> &[usize] {
        &self.0.lines.starts
    }

    /// How many products with a vector give all entries. A matrix that is computed in blocks needs none of them.
    pub fn colors(&self) -> usize {
        match self.0.is_symmetric {
            true => Coloring::star(&self.lower_triangle().0.0.lines.mirrored().0).count(),
            false => Coloring::two_sided(&self.0.lines).count(),
        }
    }

    /// A picture, with a square for each entry. In a large one, a square stands for several.
    pub fn to_svg(&self) -> String {
        super::svg::draw(&self.0.lines, &self.to_string())
    }

    /// The entries on and below the diagonal, and their positions among all.
    pub(super) fn lower_triangle(&self) -> (Self, Vec<u32>) {
        let lines = &self.0.lines;
        let positions = lines.places().zip(0..).filter(|((row, column), _)| row >= column).map(|(_, it)| it).collect();
        (Self::new(lines.retained(|row, column| row >= column), self.0.is_in_blocks, self.0.is_symmetric), positions)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.lines == other.0.lines
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.shape(), self.entries()).hash(state);
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((height, width), entries) = (self.shape(), self.entries());
        let noun = if entries == 1 { "entry" } else { "entries" };
        let method = if self.0.is_in_blocks { "in blocks" } else { "by colours" };
        write!(f, "{height} by {width}, {entries} {noun}, {}; computed {method}", count(self.colors(), "colour"))
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pattern")
            .field("shape", &self.shape())
            .field("entries", &self.entries())
            .finish_non_exhaustive()
    }
}

/// Compressed columns.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Lines {
    pub height: usize,
    pub starts: Vec<usize>,
    pub rows: Vec<usize>,
}

impl Lines {
    /// From places as `(row, column)`, which are in the order of a pattern.
    pub fn new(height: usize, width: usize, places: impl Iterator<Item = (usize, usize)>) -> Self {
        let (mut starts, mut rows) = (Vec::with_capacity(width + 1), Vec::new());
        for (row, column) in places {
            starts.resize(starts.len().max(column + 1), rows.len());
            rows.push(row);
        }
        starts.resize(width + 1, rows.len());
        Self { height, starts, rows }
    }

    pub fn width(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn column(&self, column: usize) -> &[usize] {
        &self.rows[self.starts[column]..self.starts[column + 1]]
    }

    /// The row and the column of each entry.
    pub fn places(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.width()).flat_map(move |column| self.column(column).iter().map(move |&row| (row, column)))
    }

    pub fn retained(&self, is_kept: impl Fn(usize, usize) -> bool) -> Self {
        Self::new(self.height, self.width(), self.places().filter(|&(row, column)| is_kept(row, column)))
    }

    pub fn transposed(&self) -> Self {
        let (starts, rows) = by_key(self.height, self.places());
        Self { height: self.width(), starts, rows }
    }

    /// The symmetric pattern of which this is the lower triangle, and for each of its entries the position of one here.
    pub fn mirrored(&self) -> (Self, Vec<u32>) {
        let lower = self.places().zip(0u32..).map(|((row, column), position)| (column, (row as u32, position)));
        let upper = lower.clone().map(|(column, (row, position))| (row as usize, (column as u32, position)));
        let (starts, entries) =
            by_key(self.height, upper.filter(|&(column, (row, _))| column != row as usize).chain(lower));
        let (rows, positions) = entries.into_iter().map(|(row, position)| (row as usize, position)).unzip();
        (Self { height: self.height, starts, rows }, positions)
    }
}

/// A counting sort by keys below `keys`, which keeps the order of equals. Returns where each key's items start, and the items.
pub(super) fn by_key<T: Copy + Default>(
    keys: usize,
    items: impl Iterator<Item = (usize, T)> + Clone,
) -> (Vec<usize>, Vec<T>) {
    // Each key's start is kept one place late, and advances to the next key's as its items are placed.
    let mut starts = vec![0; keys + 2];
    items.clone().for_each(|(key, _)| starts[key + 2] += 1);
    (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
    let mut sorted = vec![T::default(); starts.pop().unwrap_or(0)];
    items.for_each(|(key, item)| {
        sorted[starts[key + 1]] = item;
        starts[key + 1] += 1;
    });
    (starts, sorted)
}
