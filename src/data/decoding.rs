//! Raw bytes that were decoded as the wrong dtype, which shows only later, as a wrong number of elements.

use super::DType;
use crate::error::{Error, Miscount, alternatives};

/// How an array was made from raw bytes.
#[cfg_attr(not(feature = "tensorflow"), allow(dead_code))]
pub(crate) struct Decoding {
    pub dtype: DType,
    /// The feature and the record that held the bytes, as far as they are known.
    pub origin: Option<String>,
}

impl Decoding {
    pub fn explain(&self, error: Error, miscount: Miscount) -> Error {
        let error = self.origin.iter().fold(error, |error, origin| error.note(format_args!("from: {origin}")));
        error.with_hints(wrong_dtype_hints(miscount, self.dtype, true))
    }
}

/// Which dtypes would have made the right count of the same bytes. Unless it `is_known` that the elements were decoded as
/// `dtype`, that is only a guess, and is made only where many values are, or would be, single bytes.
pub(crate) fn wrong_dtype_hints(Miscount { has, needs }: Miscount, dtype: DType, is_known: bool) -> Vec<String> {
    let fits = |other: &DType| *other != DType::Bool && has > 0 && has * dtype.size() == needs * other.size();
    let fitting: Vec<_> = DType::ALL.into_iter().filter(fits).map(|other| format!("`{other}`")).collect();
    let ratio = match has.min(needs) {
        0 => None,
        _ if has == needs => return Vec::new(),
        _ if has % needs == 0 => Some(format!("there are exactly {} times too many", has / needs)),
        _ if needs % has == 0 => Some(format!("there are exactly {} times too few", needs / has)),
        _ => None,
    };
    let is_likely = (dtype == DType::U8 || fits(&DType::U8)) && has.max(needs) >= 32;
    let cause = match (is_known, alternatives(&fitting)) {
        (true, _) if fitting.is_empty() => format!("the values were decoded as `{dtype}`"),
        (true, fitting) => format!("the values were decoded as `{dtype}`; {fitting} would fit"),
        (false, _) if fitting.is_empty() || !is_likely => return Vec::new(),
        (false, fitting) => format!("if the values were decoded as `{dtype}` from raw bytes, {fitting} would fit"),
    };
    ratio.into_iter().chain([cause]).collect()
}
