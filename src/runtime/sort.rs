//! Sorting, without allocating.

use std::cmp::Ordering;

use super::pool;

/// About how many keys a thread takes at a time.
const TASK_KEYS: usize = 4096;

/// For each row of `len` keys, writes the positions that sort it: equal keys in their own order, and NaN last.
pub(crate) fn rows<T: PartialOrd + Sync>(keys: &[T], len: usize, positions: &mut [i64], threads: usize) {
    let task = TASK_KEYS.next_multiple_of(len.max(1));
    pool::for_each_item(keys.chunks(task).zip(positions.chunks_mut(task)), threads, |(keys, positions)| {
        for (keys, positions) in keys.chunks(len).zip(positions.chunks_mut(len)) {
            positions.iter_mut().zip(0..).for_each(|(cell, position)| *cell = position);
            positions.sort_unstable_by(|&a, &b| compare(&keys[a as usize], &keys[b as usize]).then(a.cmp(&b)));
        }
    });
}

fn compare<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_nan = |key: &T| key.partial_cmp(key).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}
