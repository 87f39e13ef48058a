//! A picture of a pattern.

use std::fmt::Write;

use super::pattern::Lines;

/// The longer side of the matrix, in pixels. No square is smaller than one.
const SIDE: usize = 600;
const MARGIN: usize = 16;
/// Room for the caption.
const MIN_WIDTH: usize = 480;

pub(super) fn draw(lines: &Lines, caption: &str) -> String {
    let longer = lines.height.max(lines.width()).max(1);
    let (per_square, square) = (longer.div_ceil(SIDE), (SIDE / longer).clamp(1, 24));
    let [rows, columns] = [lines.height, lines.width()].map(|len| len.div_ceil(per_square));
    let mut is_filled = vec![false; rows * columns];
    lines.places().for_each(|(row, column)| is_filled[row / per_square * columns + column / per_square] = true);

    let mut path = String::new();
    for (y, row) in is_filled.chunks(columns.max(1)).enumerate() {
        let mut x = 0;
        for run in row.chunk_by(|a, b| a == b) {
            if run[0] {
                _ = write!(path, "M{x} {y}h{0}v1h-{0}z", run.len());
            }
            x += run.len();
        }
    }
    let (right, bottom) = (columns * square, rows * square);
    let (width, height, top) = (right.max(MIN_WIDTH) + 2 * MARGIN, bottom + 4 * MARGIN, 3 * MARGIN);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<rect width="100%" height="100%" fill="white"/>
<text x="{MARGIN}" y="{}" font-family="sans-serif" font-size="13">{caption}</text>
<g transform="translate({MARGIN} {top})" shape-rendering="crispEdges">
<rect x="-0.5" y="-0.5" width="{}" height="{}" fill="none" stroke="#999"/>
<path transform="scale({square})" fill="#1f4e8c" d="{path}"/>
</g>
</svg>
"##,
        2 * MARGIN,
        right + 1,
        bottom + 1,
    )
}
