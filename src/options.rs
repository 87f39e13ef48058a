//! How a function is compiled.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, error};
use crate::target::Target;

/// How freely floating-point arithmetic may be rewritten. The user's arithmetic is the user's; the derivative's is
/// egrad's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Math {
    /// Every op is computed as written, and a derivative is rewritten only in ways that are exact in IEEE arithmetic.
    /// The derivative of an idiom such as `log(1 + exp(x))` is still that of its stable form.
    Strict,
    /// The user's ops keep their grouping and rounding, except that whole powers become products and idioms such as
    /// `log(1 + exp(x))` are stabilised. Derivatives are simplified as algebra and may use fused multiply-adds.
    #[default]
    Default,
    /// Every op is simplified as algebra.
    Fast,
}

impl fmt::Display for Math {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Strict => "strict",
            Self::Default => "default",
            Self::Fast => "fast",
        })
    }
}

impl FromStr for Math {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Strict, Self::Default, Self::Fast]
            .into_iter()
            .find(|math| math.to_string() == name)
            .ok_or_else(|| error!(Argument, "`{name}` is not a math mode; the modes are strict, default and fast"))
    }
}

/// What a rewritten graph is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    /// The shortest formula, by algebra on all ops.
    Reading,
    /// The least work, within what the math mode allows.
    Speed(Math),
}

/// Settings for compiling.
///
/// ```
/// use egrad::{Math, Options};
///
/// let options = Options::new().math(Math::Strict).threads(1);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) math: Math,
    pub(crate) threads: usize,
    pub(crate) is_checked: bool,
    pub(crate) is_baseline: bool,
    pub(crate) target: &'static Target,
    /// Compiles as for a processor whose vectors are no wider. At 128, every loop is Cranelift's.
    pub(crate) max_vector_bits: Option<usize>,
}

impl Options {
    /// [`Math::Default`], on all cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// The default settings, for [`Target::TINY`].
    #[cfg(test)]
    pub(crate) fn tiny() -> Self {
        Self { target: &Target::TINY, ..Self::new() }
    }

    /// These settings at each width of vector, widest first. All must give the same bits.
    #[cfg(test)]
    pub(crate) fn at_each_width(&self) -> [Self; 3] {
        [512, 256, 128].map(|bits| Self { max_vector_bits: Some(bits), ..self.clone() })
    }

    /// Sets the math mode.
    #[must_use]
    pub fn math(self, math: Math) -> Self {
        Self { math, ..self }
    }

    /// Sets the most threads that a call uses; 0 means one for each core. The results do not depend on it.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Uses only the instructions that every processor of this architecture has: on x86-64, SSE2 without AVX or fused
    /// multiply-add. It is slower, elementary functions and large matrix products most of all.
    #[must_use]
    pub fn baseline(self, is_baseline: bool) -> Self {
        Self { is_baseline, ..self }
    }

    /// Makes a call fail if a result has a NaN or an infinity. The error names the first op that made one which reaches a
    /// result, with its element and its operands' values. A call that succeeds costs one more pass over its results.
    ///
    /// ```
    /// use egrad::prelude::*;
    ///
    /// let slope = jit(grad(|x: Tensor| x.sqrt().sum())).with_options(Options::new().check_numerics(true));
    /// let message = slope.call(Array::from([4.0, 0.0])).unwrap_err().to_string();
    /// assert!(message.contains("made inf at [1]") && message.contains("derivative of: sqrt"));
    /// ```
    #[must_use]
    pub fn check_numerics(self, is_checked: bool) -> Self {
        Self { is_checked, ..self }
    }
}
