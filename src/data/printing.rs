//! Arrays as text.

use std::fmt;

use super::{Array, Scalar};

/// Arrays larger than this print only their corners.
const PRINT_LIMIT: usize = 1000;
/// How many items a long axis shows at each end.
const PRINT_EDGE: usize = 3;
/// An array without elements prints as `[]` if it would take more empty lists than this.
const MAX_EMPTY_LISTS: usize = 1 << 20;

type WriteItem = dyn Fn(&mut fmt::Formatter<'_>, Scalar) -> fmt::Result;

impl Array {
    /// The elements as nested lists, such as `[[1, 2], [nan, -inf]]`, with every digit that matters.
    /// An array without elements that would take over 2²⁰ empty lists prints as `[]`.
    pub fn values(&self) -> impl fmt::Display + '_ {
        fmt::from_fn(|f| self.write_lists(f, false, &|f, value| write!(f, "{value}")))
    }

    /// Writes nested lists, leaving out the middle of long axes if `abridged`.
    pub(crate) fn write_lists(&self, f: &mut fmt::Formatter<'_>, abridged: bool, item: &WriteItem) -> fmt::Result {
        let empty_axis = self.dims().iter().position(|&len| len == 0);
        if empty_axis.is_some_and(|axis| self.dims()[..axis].iter().product::<usize>() > MAX_EMPTY_LISTS) {
            return f.write_str("[]");
        }
        self.write_axis(f, 0, 0, abridged, item)
    }

    fn write_axis(
        &self,
        f: &mut fmt::Formatter<'_>,
        axis: usize,
        start: usize,
        abridged: bool,
        item: &WriteItem,
    ) -> fmt::Result {
        let Some(&len) = self.dims().get(axis) else { return item(f, self.get(start)) };
        f.write_str("[")?;
        let mut index = 0;
        while index < len {
            f.write_str(if index > 0 { ", " } else { "" })?;
            if abridged && index == PRINT_EDGE && len > 2 * PRINT_EDGE {
                f.write_str("..., ")?;
                index = len - PRINT_EDGE;
            }
            self.write_axis(f, axis + 1, start * len + index, abridged, item)?;
            index += 1;
        }
        f.write_str("]")
    }
}

/// Prints the values, shape and dtype. Past 1,000 elements it prints only the corners.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = self.dims().iter().map(|&len| len.max(1)).product::<usize>();
        f.write_str("Array(")?;
        self.write_lists(f, items > PRINT_LIMIT, &|f, value| write!(f, "{value}"))?;
        write!(f, ", shape={}, dtype={})", self.dims(), self.dtype().numpy_name())
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
