//! The names that people give to egrad's functions, and what to say of a name that is none of them.

use super::{calls, libraries};
use crate::error::{Error, error};

#[rustfmt::skip]
const ALIASES: &[(&str, &str)] = &[
    ("ln", "log"), ("arcsin", "asin"), ("arccos", "acos"), ("arctan", "atan"), ("arctan2", "atan2"), ("select", "where"),
    ("loggamma", "lgamma"), ("gammaln", "lgamma"), ("Abs", "abs"), ("sgn", "sign"), ("power", "pow"),
    ("concatenate", "concat"), ("permute", "transpose"),
    ("arcsinh", "asinh"), ("arsinh", "asinh"), ("argsinh", "asinh"), ("arccosh", "acosh"), ("arcosh", "acosh"),
    ("argcosh", "acosh"), ("arctanh", "atanh"), ("artanh", "atanh"), ("argtanh", "atanh"), ("cosec", "csc"),
    ("cotan", "cot"), ("Γ", "gamma"), ("tgamma", "gamma"), ("tr", "trace"), ("fabs", "abs"), ("absolute", "abs"),
    ("ceiling", "ceil"), ("rint", "round"), ("expit", "sigmoid"), ("fmod", "rem"),
];

/// Other libraries' names for our parameters.
const KEYWORDS: &[(&str, &str)] =
    &[("dim", "axis"), ("keepdim", "keepdims"), ("perm", "axes"), ("a_min", "min"), ("a_max", "max")];

/// The functions that are applied even without parentheses, as in `sin x`, and whatever else the text does with their
/// name. This list must never grow: in a formula that works today, `gamma x` is a product.
const RESERVED: &str = "
    identity stop_gradient singular not neg abs sign relu floor ceil round sqrt rsqrt exp expm1 log log1p sin cos tan
    asin acos atan sinh cosh tanh erf erfc lgamma digamma sigmoid softplus add sub mul div rem pow atan2 polygamma
    maximum minimum and or xor equal not_equal less less_equal greater greater_equal sum prod max min mean argmax argmin
    logsumexp norm square sec csc cot log2 log10 powi where clip cast matmul softmax log_softmax cumsum reshape
    transpose broadcast_to expand_dims squeeze pad concat stack unstack gather scatter_add one_hot full_like constant
    full zeros ones eye solve solve_lower solve_upper cholesky logdet trip_count outer cross diag diagonal tril triu
    einsum iota arange ln arcsin arccos arctan arctan2 select loggamma gammaln Abs sgn power concatenate permute";

/// The words for functions whose names are abbreviations.
#[rustfmt::skip]
const SPELLED_OUT: &[(&str, &str)] = &[
    ("sine", "sin"), ("cosine", "cos"), ("tangent", "tan"), ("logarithm", "log"), ("exponential", "exp"),
    ("squareroot", "sqrt"), ("average", "mean"), ("avg", "mean"), ("product", "prod"), ("determinant", "det"),
    ("inverse", "inv"), ("logistic", "sigmoid"),
];

pub(super) fn unaliased(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name)
}

pub(super) fn keyword(word: &str) -> &str {
    KEYWORDS.iter().find(|(alias, _)| *alias == word).map_or(word, |(_, keyword)| keyword)
}

pub(super) fn is_function(name: &str) -> bool {
    calls::signature(unaliased(name)).is_some() || libraries::is_common_function(name)
}

pub(super) fn is_reserved(name: &str) -> bool {
    static WORDS: std::sync::LazyLock<rustc_hash::FxHashSet<&str>> =
        std::sync::LazyLock::new(|| RESERVED.split_whitespace().collect());
    WORDS.contains(name)
}

/// Whether this is a circular or hyperbolic function, whose power is written before its argument: `sech^2(x)`.
pub(super) fn is_trigonometric(name: &str) -> bool {
    matches!(name.strip_suffix('h').unwrap_or(name), "sin" | "cos" | "tan" | "sec" | "csc" | "cot")
}

pub(super) fn unknown_function(name: &str) -> Error {
    let spelled_out = SPELLED_OUT.iter().find(|(word, _)| is_slip(name, word)).map(|&(_, function)| function);
    let mut known = calls::names().chain(ALIASES.iter().map(|&(alias, _)| alias));
    match known.find(|known| is_slip(name, known)).or(spelled_out) {
        Some(meant) => error!(Parse, "unknown function `{name}`; did you mean `{meant}`?"),
        None => error!(Parse, "unknown function `{name}`; for a product, write `{name}*(...)`"),
    }
}

/// Whether `typed` is `known` with a slip of the fingers. A small edit distance is not enough, since one letter is all
/// that tells `erfi` from `erf`, or `log1pexp` from `log1mexp`. But no function differs from another only by case,
/// underscores or doubled letters, by two neighbours swapped, or by a letter missing from the middle of a long name.
fn is_slip(typed: &str, known: &str) -> bool {
    let [typed, known] = [typed, known].map(|name| {
        let mut letters: Vec<_> = name.to_lowercase().chars().filter(|&c| c != '_').collect();
        letters.dedup_by(|a, b| a == b && a.is_alphabetic());
        letters
    });
    let same = typed.iter().zip(&known).take_while(|(a, b)| a == b).count();
    match (&typed[same..], &known[same..]) {
        ([], []) => true,
        ([a, b, typed @ ..], [c, d, known @ ..]) if (a, b, typed) == (d, c, known) => true,
        (typed, [_, rest @ ..]) => known.len() >= 6 && same > 0 && !rest.is_empty() && typed == rest,
        _ => false,
    }
}
