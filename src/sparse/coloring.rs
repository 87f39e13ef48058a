//! Colours the columns of a pattern so that the sum of those of one colour still shows each of their entries.
//!
//! A dense row would need a colour for every column. So such rows are coloured too, and are summed in reverse mode. In a
//! symmetric matrix an entry may be read from either of its two places, which does the same. All colourings here are greedy,
//! and take a time in proportion to the entries for each 64 colours.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::pattern::Lines;

/// What a pass costs in forward and in reverse mode, which also has to keep the forward values.
const FORWARD_COST: usize = 2;
const REVERSE_COST: usize = 3;

/// The colour of a line that no pass needs.
pub(super) const NONE: u32 = u32::MAX;

/// A colour for each column, or for each row.
#[derive(Default)]
pub(super) struct Colors {
    pub of: Vec<u32>,
    pub count: usize,
}

pub(super) struct Coloring {
    pub columns: Colors,
    pub rows: Colors,
    rule: Rule,
}

/// Which sum shows an entry.
enum Rule {
    /// That of its row's colour if the row has one, and else that of its column's.
    RowsFirst,
    ColumnsFirst,
    /// That of its column's colour, or its mirror image's if that is lower.
    Mirrored,
}

/// An element of the sum of the columns, or of the rows, of one colour.
pub(super) enum Place {
    Columns { color: u32, row: usize },
    Rows { color: u32, column: usize },
}

impl Coloring {
    pub fn count(&self) -> usize {
        self.columns.count + self.rows.count
    }

    pub fn place(&self, row: usize, column: usize) -> Place {
        let in_columns = |row, column: usize| Place::Columns { color: self.columns.of[column], row };
        match self.rule {
            Rule::Mirrored if self.columns.of[row] < self.columns.of[column] => in_columns(column, row),
            Rule::Mirrored => in_columns(row, column),
            Rule::RowsFirst if self.rows.of.get(row).is_none_or(|&it| it == NONE) => in_columns(row, column),
            Rule::ColumnsFirst if self.columns.of[column] != NONE => in_columns(row, column),
            Rule::RowsFirst | Rule::ColumnsFirst => Place::Rows { color: self.rows.of[row], column },
        }
    }

    /// For forward mode alone.
    pub fn of_columns(columns: &Lines) -> Self {
        Self { columns: greedy(columns, |_, _| true), rows: Colors::default(), rule: Rule::RowsFirst }
    }

    /// The long rows in reverse mode and the rest in forward mode, or the long columns in forward mode and the rest in
    /// reverse mode.
    pub fn two_sided(columns: &Lines) -> Self {
        let rows = &columns.transposed();
        let (by_rows, longest_row) = cheapest_split(rows, [REVERSE_COST, FORWARD_COST]);
        let (by_columns, longest_column) = cheapest_split(columns, [FORWARD_COST, REVERSE_COST]);
        let is_forward = |row: usize, column: usize| match by_rows <= by_columns {
            true => rows.column(row).len() <= longest_row,
            false => columns.column(column).len() > longest_column,
        };
        Self {
            columns: greedy(columns, is_forward),
            rows: greedy(rows, |column, row| !is_forward(row, column)),
            rule: if by_rows <= by_columns { Rule::RowsFirst } else { Rule::ColumnsFirst },
        }
    }

    /// A restricted star colouring (Gebremedhin, Manne and Pothen, 2005) of a symmetric pattern: neighbours differ, and so
    /// do those neighbours of a vertex whose colours are below its own. The longest columns go first, and so a dense one
    /// takes a low colour and constrains nothing.
    pub fn star(columns: &Lines) -> Self {
        let mut order: Vec<_> = (0..columns.width()).filter(|&it| !columns.column(it).is_empty()).collect();
        order.sort_by_key(|&it| Reverse(columns.column(it).len()));
        let mut colors = Colors { of: vec![NONE; columns.width()], count: 0 };
        // For each vertex, the colours that its other neighbours cannot have.
        let mut barred = vec![Palette::default(); columns.width()];
        for vertex in order {
            let neighbours = || columns.column(vertex).iter().copied().filter(|&it| it != vertex);
            let color = colors.assign(vertex, Palette::first_free(neighbours().map(|it| &barred[it])));
            neighbours().filter(|&it| color < colors.of[it]).for_each(|it| barred[it].insert(color));
            barred[vertex].remove_above(color);
            barred[vertex].insert(color);
        }
        Self { columns: colors, rows: Colors::default(), rule: Rule::Mirrored }
    }
}

impl Colors {
    fn assign(&mut self, line: usize, color: u32) -> u32 {
        (self.of[line], self.count) = (color, self.count.max(color as usize + 1));
        color
    }
}

/// Colours the columns that have an entry which `is_wanted`, so that no two with such entries in one row are alike.
fn greedy(lines: &Lines, is_wanted: impl Fn(usize, usize) -> bool) -> Colors {
    let mut colors = Colors { of: vec![NONE; lines.width()], count: 0 };
    let mut used = vec![Palette::default(); lines.height];
    for column in 0..lines.width() {
        let rows = || lines.column(column).iter().copied().filter(|&row| is_wanted(row, column));
        if rows().next().is_some() {
            let color = colors.assign(column, Palette::first_free(rows().map(|row| &used[row])));
            rows().for_each(|row| used[row].insert(color));
        }
    }
    colors
}

/// The length above which lines had best be coloured themselves, while the others are read across; and a lower bound on what
/// that costs, given the costs of a colour `along` and `across`.
fn cheapest_split(lines: &Lines, [along, across]: [usize; 2]) -> (usize, usize) {
    let len = |&line: &usize| lines.column(line).len();
    let mut order: Vec<_> = (0..lines.width()).collect();
    order.sort_by_key(|line| Reverse(len(line)));
    let (mut crossings, mut most, mut splits) = (vec![0; lines.height], 0, Vec::new());
    for alike in order.chunk_by(|a, b| len(a) == len(b)) {
        splits.push((most * along + len(&alike[0]) * across, len(&alike[0])));
        for &crossed in alike.iter().flat_map(|&line| lines.column(line)) {
            crossings[crossed] += 1;
            most = most.max(crossings[crossed]);
        }
    }
    splits.into_iter().min_by_key(|&(cost, _)| cost).unwrap_or_default()
}

/// A set of colours.
#[derive(Clone, Default)]
struct Palette(SmallVec<[u64; 2]>);

impl Palette {
    /// The lowest colour that is in none of `palettes`.
    fn first_free<'p>(palettes: impl Iterator<Item = &'p Self>) -> u32 {
        let mut all = Self::default().0;
        for Self(words) in palettes {
            all.resize(all.len().max(words.len()), 0);
            all.iter_mut().zip(words).for_each(|(all, word)| *all |= word);
        }
        let full = all.iter().take_while(|&&word| word == u64::MAX).count();
        full as u32 * 64 + all.get(full).map_or(0, |word| word.trailing_ones())
    }

    fn insert(&mut self, color: u32) {
        let word = color as usize / 64;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (color % 64);
    }

    fn remove_above(&mut self, color: u32) {
        self.0.truncate(color as usize / 64 + 1);
        self.0.iter_mut().skip(color as usize / 64).for_each(|word| *word &= u64::MAX >> (63 - color % 64));
    }
}
