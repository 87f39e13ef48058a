//! The slopes that a call computes, and arithmetic on their elements by position.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Entry;
use super::numbering::{Numbering, Signed};
use crate::autodiff::Masked;
use crate::data::{DType, Shape};
use crate::ir::{Builder, Expr, Op, Over};
use crate::sparse::grid::Grid;
use crate::sparse::take;

/// A sum of more terms than this is padded to a power of two, so that there are few lengths.
const MAX_EXACT_TERMS: usize = 8;
/// A slope is multiplied whole if at least one in this many of its elements is needed.
const MAX_WASTE: usize = 4;
/// Shorter slopes stay in the cache in whatever order they are read.
const MIN_INTERLEAVED: usize = 1 << 12;
/// In elements.
const CACHE_LINE: u32 = 8;

/// An element of a slope.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Cell {
    slope: u32,
    position: u32,
}

impl Cell {
    const ZERO: Self = Self { slope: 0, position: 0 };
    pub const ONE: Self = Self { slope: 1, position: 0 };
}

pub(super) struct Slopes<'b> {
    b: &'b Builder,
    all: Vec<Expr<'b>>,
    /// The position of each in `all`.
    known: FxHashMap<Signed, u32>,
    numbering: Numbering,
    /// How many elements have been gathered for products.
    pub gathered: usize,
}

impl<'b> Slopes<'b> {
    pub fn new(b: &'b Builder, dtype: DType) -> Self {
        let all = vec![b.number(dtype, 0.0), b.number(dtype, 1.0)];
        Self { b, all, known: FxHashMap::default(), numbering: Numbering::default(), gathered: 0 }
    }

    fn add(&mut self, slope: Expr<'b>) -> u32 {
        *self.known.entry(self.numbering.of(&self.b.graph(), slope.value)).or_insert_with(|| {
            self.all.push(slope);
            self.all.len() as u32 - 1
        })
    }

    /// Multiplies each entry by the element of `factor` for its row. The rows are the elements of `lanes`.
    pub fn scale(&mut self, entries: &mut [Entry], factor: Masked<'b>, lanes: &Shape) {
        if factor.is_one() {
            return;
        }
        let whole = factor.zeroed();
        let shape = whole.shape();
        let of_row = Grid::positions(&shape).broadcast(lanes).to_vec();
        entries.sort_by_key(|it| it.cell.slope);
        for alike in entries.chunk_by_mut(|a, b| a.cell.slope == b.cell.slope) {
            let slope = self.all[alike[0].cell.slope as usize];
            let is_worth = |size: usize| size <= MAX_WASTE * alike.len();
            let in_factor = alike.iter().map(|it| of_row[it.row as usize]);
            let in_slope = alike.iter().map(|it| it.cell.position);
            let (product, positions): (_, Vec<_>) = match [shape.size(), slope.shape().size()] {
                _ if alike[0].cell == Cell::ONE => (whole, in_factor.collect()),
                [1, size] if is_worth(size) => (times(factor, flat(slope), flat), in_slope.collect()),
                [size, 1] if is_worth(size) => {
                    (times(factor, slope.reshape(&Shape::default()), |it| it), in_factor.collect())
                }
                _ => {
                    let (in_factor, in_slope): (Vec<_>, Vec<_>) = (in_factor.collect(), in_slope.collect());
                    self.gathered += 2 * alike.len();
                    let taken = |it: Expr<'b>| take(flat(it.broadcast_to(&shape)), &in_factor);
                    (times(factor, take(flat(slope), &in_slope), taken), (0..alike.len() as u32).collect())
                }
            };
            let slope = self.add(product);
            alike.iter_mut().zip(positions).for_each(|(entry, position)| entry.cell = Cell { slope, position });
        }
    }

    /// A cell for the sum of each run. Those of one length are added up together, as vectors of their terms.
    pub fn sums<'e>(&mut self, runs: impl Iterator<Item = &'e [Entry]> + Clone) -> Vec<Cell> {
        let padded = |len: usize| if len <= MAX_EXACT_TERMS { len } else { len.next_power_of_two() };
        let mut cells = Vec::new();
        let mut by_len = BTreeMap::<usize, Vec<(usize, &[Entry])>>::new();
        for run in runs {
            if run.len() > 1 {
                by_len.entry(padded(run.len())).or_default().push((cells.len(), run));
            }
            cells.push(run[0].cell);
        }
        let terms = |len: usize, run: &'e [Entry]| (0..len).map(move |it| run.get(it).map_or(Cell::ZERO, |it| it.cell));
        let table = self.table(by_len.iter().flat_map(|(&len, runs)| runs.iter().flat_map(move |it| terms(len, it.1))));
        for (len, runs) in by_len {
            let positions: Vec<_> = runs.iter().flat_map(|it| terms(len, it.1)).map(|it| table.position(it)).collect();
            let term = |it: usize| take(table.cells, &Vec::from_iter(positions[it..].iter().copied().step_by(len)));
            let sums = match len {
                ..=MAX_EXACT_TERMS => (1..len).fold(term(0), |sum, it| sum + term(it)),
                _ => take(table.cells, &positions).reshape(&Shape::from([runs.len(), len])).sum(&Over::along(1)),
            };
            let slope = self.add(sums);
            runs.into_iter().zip(0..).for_each(|((place, _), position)| cells[place] = Cell { slope, position });
        }
        cells
    }

    /// The vector of these cells.
    pub fn gather(&self, cells: &[Cell]) -> Expr<'b> {
        let table = self.table(cells.iter().copied());
        take(table.cells, &cells.iter().map(|&cell| table.position(cell)).collect::<Vec<_>>())
    }

    /// A table of the slopes that `cells` are of. Those that are read out of order are interleaved, so that the cells of a
    /// lane share their cache lines.
    fn table(&self, cells: impl Iterator<Item = Cell>) -> Table<'b> {
        let mut reads = vec![Reads::default(); self.all.len()];
        cells.for_each(|cell| reads[cell.slope as usize].record(cell.position));
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (slope, reads) in reads.iter().enumerate().filter(|(_, reads)| reads.count > 0) {
            let size = self.all[slope].shape().size();
            let is_apart = size < MIN_INTERLEAVED || !reads.are_scattered();
            groups.entry((is_apart.then_some(slope), size)).or_default().push(slope);
        }
        let (mut parts, mut places, mut len) = (Vec::new(), vec![Place::default(); self.all.len()], 0);
        for ((_, size), group) in groups {
            let step = group.len() as u32;
            group.iter().zip(len..).for_each(|(&slope, start)| places[slope] = Place { start, step });
            len += step * size as u32;
            parts.push(flat(self.joined(Op::Stack(1), group.into_iter().map(|slope| flat(self.all[slope])).collect())));
        }
        Table { cells: self.joined(Op::Concat(0), parts), places }
    }

    fn joined(&self, op: Op, vectors: Vec<Expr<'b>>) -> Expr<'b> {
        match vectors[..] {
            [] => flat(self.all[Cell::ZERO.slope as usize]),
            [only] => only,
            _ => self.b.apply(op, &vectors),
        }
    }
}

/// How the cells of one slope are read.
#[derive(Clone, Default)]
struct Reads {
    count: usize,
    /// How many are far from the one before.
    jumps: usize,
    last: u32,
}

impl Reads {
    fn record(&mut self, position: u32) {
        self.count += 1;
        self.jumps += usize::from(std::mem::replace(&mut self.last, position).abs_diff(position) > CACHE_LINE);
    }

    fn are_scattered(&self) -> bool {
        4 * self.jumps > self.count
    }
}

/// Some slopes in one vector.
struct Table<'b> {
    cells: Expr<'b>,
    places: Vec<Place>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    start: u32,
    step: u32,
}

impl Table<'_> {
    fn position(&self, cell: Cell) -> u32 {
        let Place { start, step } = self.places[cell.slope as usize];
        start + step * cell.position
    }
}

fn flat(x: Expr<'_>) -> Expr<'_> {
    x.reshape(&Shape::from([x.shape().size()]))
}

/// `x` times what `arrange` makes of `factor`. Its mask comes last, so that it hides a NaN in `x`.
fn times<'b>(factor: Masked<'b>, x: Expr<'b>, arrange: impl Fn(Expr<'b>) -> Expr<'b>) -> Expr<'b> {
    factor.moved(arrange).scaled(|value| value * x).zeroed()
}
