//! The sizes from which transformations pay.

pub(crate) const fn threshold(size: usize, in_unit_tests: usize) -> usize {
    if cfg!(test) { in_unit_tests } else { size }
}
