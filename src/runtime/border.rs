//! The zeros of a pad.

use std::mem::MaybeUninit;

use crate::ir::Padding;

/// Zeroes at least those of `bytes`, a padded tensor of shape `lens`, that are not in its interior.
pub(crate) fn zero(bytes: &mut [MaybeUninit<u8>], lens: &[usize], padding: &[Padding]) {
    const ZERO: MaybeUninit<u8> = MaybeUninit::new(0);
    /// A short slab is quicker to zero whole than to walk.
    const MIN_SLAB: usize = 256;

    let (Padding { before, after, between }, slab) = (padding[0], bytes.len() / lens[0]);
    let is_padded_inside = padding[1..].iter().any(|pad| *pad != Padding::default());
    if between > 0 || is_padded_inside && slab < MIN_SLAB {
        return bytes.fill(ZERO);
    }
    let (first, rest) = bytes.split_at_mut(before * slab);
    let (interior, last) = rest.split_at_mut(rest.len() - after * slab);
    first.fill(ZERO);
    last.fill(ZERO);
    if is_padded_inside {
        interior.chunks_exact_mut(slab).for_each(|slab| zero(slab, &lens[1..], &padding[1..]));
    }
}
