//! The zeros of a pad.

use std::mem::MaybeUninit;

/// How many zeros there are along one axis: before the elements, after them, and between each two.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Margins {
    pub before: usize,
    pub after: usize,
    pub between: usize,
}

/// Zeroes at least those of `bytes`, a padded tensor of shape `lens`, that are not in its interior.
pub(crate) fn zero(bytes: &mut [MaybeUninit<u8>], lens: &[usize], margins: &[Margins]) {
    const ZERO: MaybeUninit<u8> = MaybeUninit::new(0);
    /// A short slab is quicker to zero whole than to walk.
    const MIN_SLAB: usize = 256;

    let (Margins { before, after, between }, slab) = (margins[0], bytes.len() / lens[0]);
    let is_padded_inside = margins[1..].iter().any(|it| *it != Margins::default());
    if between > 0 || is_padded_inside && slab < MIN_SLAB {
        return bytes.fill(ZERO);
    }
    let (first, rest) = bytes.split_at_mut(before * slab);
    let (interior, last) = rest.split_at_mut(rest.len() - after * slab);
    first.fill(ZERO);
    last.fill(ZERO);
    if is_padded_inside {
        interior.chunks_exact_mut(slab).for_each(|slab| zero(slab, &lens[1..], &margins[1..]));
    }
}
