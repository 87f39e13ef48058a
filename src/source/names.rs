//! Identifiers. A user's name is spelled in ASCII letters, digits and underscores, and nothing else of it reaches the text.

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::code::Name;
use crate::error::{Result, ensure};
use crate::text::{ACCENTS, GREEK};

/// C promises to tell identifiers apart by no more characters than 63, and a suffix may follow.
const MAX_LEN: usize = 56;

/// The keywords of C, C++ and Rust, and what else has a meaning in the generated code or the headers that it includes.
const RESERVED: &str = "\
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class co_await \
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do double \
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new \
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return \
    short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef \
    typeid typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq \
    abstract as async await become box crate dyn final fn gen impl in let loop macro match mod move mut override priv pub ref \
    self Self super trait type unsafe unsized use where yield Ok Err Some None Error Scratch libm \
    int32_t int64_t uint8_t uint32_t uint64_t size_t INFINITY NAN NULL math_errhandling errno linux unix i386 MAXFLOAT \
    scratch work least MUL_ADD MUL_ADDF";

/// The functions of `math.h` that the code may call. Each also has a form that ends in `f`.
const MATH: &str = "acos asin atan atan2 ceil copysign cos cosh erf erfc exp expm1 fabs floor fma fmod lgamma log log1p pow rint \
    sin sinh sqrt tan tanh tgamma";

/// What the function itself cannot be called either, since C would link it in the place of its library's.
const LINKED: &str = "abs acosh asinh atanh cbrt div exp10 exp2 fdim finite fmax fmin free frexp gamma hypot ilogb index \
    isfinite isinf isnan j0 j1 jn ldexp log10 log2 logb lrint lround main malloc memcpy memmove memset modf nan nearbyint \
    nextafter remainder remquo round scalbn signbit significand sincos trunc y0 y1 yn \
    abort cabs calloc carg cexp cimag clog conj cpow creal csqrt exit fork fpclassify isgreater isless isnormal isunordered \
    labs memcmp printf puts realloc scanf std strcmp strlen";

/// How the macros of the standard headers start.
const MACRO_PREFIXES: [&str; 12] =
    ["M_", "FP_", "HUGE_", "MATH_", "SNAN", "INT", "UINT", "SIZE_", "PTRDIFF_", "SIG_", "WCHAR_", "WINT_"];

/// A helper function's name starts with one of these, and ends with a dtype: `add_i32`.
#[rustfmt::skip]
const HELPERS: [&str; 21] = [
    "abs", "add", "bits_as", "div", "equal", "erf", "greater", "i32_from", "i64_from", "less", "maximum", "minimum", "mul",
    "neg", "not_equal", "rem", "shift", "sign", "sub", "u8_from", "xor",
];
const DTYPES: [&str; 6] = ["f32", "f64", "i32", "i64", "u8", "bool"];

/// Fails unless the function can have this name.
pub(super) fn check(name: &str) -> Result<()> {
    let is_identifier = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(
        is_identifier,
        Argument,
        "a function's name must be a letter and then letters, digits or `_`, not {name:?}"
    );
    let is_taken = is_reserved(name) || is_function(LINKED, name) || is_like_a_helper(name) || is_like_a_type(name);
    ensure!(!is_taken, Argument, "a function cannot be called `{name}`, which has a meaning in C or in Rust");
    Ok(())
}

fn is_function(list: &str, name: &str) -> bool {
    list.split(' ').any(|function| name.strip_prefix(function).is_some_and(|rest| matches!(rest, "" | "f" | "l")))
}

fn is_like_a_helper(name: &str) -> bool {
    name.rsplit_once('_')
        .is_some_and(|(op, dtype)| DTYPES.contains(&dtype) && HELPERS.iter().any(|it| op.starts_with(it)))
}

fn is_like_a_type(name: &str) -> bool {
    name.ends_with("_t")
        && ["int", "uint", "float", "double", "ptrdiff", "max_align"].iter().any(|it| name.starts_with(it))
}

fn is_reserved(name: &str) -> bool {
    let is_macro = MACRO_PREFIXES.iter().any(|it| name.starts_with(it)) && !name.contains(|c: char| c.is_lowercase());
    is_macro && !name.ends_with('_') || RESERVED.split(' ').any(|word| word == name) || is_function(MATH, name)
}

/// `θ₁` as `theta1`, and `layer/w:0` as `layer_w_0`. It may be empty.
pub(super) fn spelled(name: &str) -> String {
    let mut text = String::new();
    for c in name.nfkd() {
        let accent = ACCENTS.iter().find(|it| it.1 == c).map(|(command, _)| command.replace('\\', "_"));
        match GREEK.iter().find(|it| it.1 == c).map(|it| it.0).or(accent.as_deref()) {
            Some(word) => text += word,
            None if c.is_ascii_alphanumeric() => text.push(c),
            None if is_combining_mark(c) => {}
            None => text.push('_'),
        }
    }
    let words: Vec<_> = text.split('_').filter(|word| !word.is_empty()).collect();
    let mut text = words.join("_");
    text.truncate(MAX_LEN);
    if text.starts_with(|c: char| c.is_ascii_digit()) { format!("x{text}") } else { text }
}

/// The identifiers of one function.
#[derive(Default)]
pub(super) struct Names {
    /// Those in scope.
    taken: FxHashSet<Name>,
    /// The same, in the order in which they were declared.
    declared: Vec<Name>,
    /// The user's own, which no made-up name may take from them.
    kept: FxHashSet<String>,
    /// How many have been made up from each stem.
    counts: FxHashMap<String, usize>,
    /// What the function's own macros start with.
    macro_prefix: String,
}

impl Names {
    pub fn new<'n>(function: &str, of_user: impl Iterator<Item = &'n str>) -> Self {
        let (kept, macro_prefix) = (of_user.map(spelled).collect(), function.to_uppercase() + "_");
        Self { kept, macro_prefix, ..Self::default() }
    }

    /// A name that is as near to the user's as is free: with an underscore if theirs is reserved, or else with a number.
    pub fn near(&mut self, wanted: &str) -> Name {
        let wanted = Some(spelled(wanted)).filter(|it| !it.is_empty()).unwrap_or_else(|| "x".to_owned());
        let first = self.unreserved(wanted.clone());
        let mut numbered = (2..).map(|number| self.unreserved(format!("{wanted}_{number}")));
        let name = if self.taken.contains(&*first) { numbered.find(|it| self.is_free(it)) } else { Some(first) };
        self.declare(name.expect("the numbers never end"))
    }

    /// `dw_t1`, `dw_t2` and so on for the stem `dw`, or `t1` for none.
    pub fn made_up(&mut self, stem: &str) -> Name {
        let stem = Some(spelled(stem)).filter(|it| !it.is_empty()).map_or_else(String::new, |it| it + "_");
        loop {
            let count = self.counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
            let name = format!("{stem}t{count}");
            if self.is_free(&name) {
                return self.declare(name);
            }
        }
    }

    pub fn counter(&mut self) -> Name {
        let letters = ["i", "j", "k", "l", "m"].map(str::to_owned);
        let name = letters.into_iter().chain((2..).map(|number| format!("i{number}"))).find(|it| self.is_free(it));
        self.declare(name.expect("the numbers never end"))
    }

    pub fn is_in_scope(&self, wanted: &str) -> bool {
        self.taken.contains(&*spelled(wanted))
    }

    /// A mark for [`close_scope`](Self::close_scope).
    pub fn open_scope(&self) -> usize {
        self.declared.len()
    }

    pub fn close_scope(&mut self, mark: usize) {
        self.declared.drain(mark..).for_each(|name| _ = self.taken.remove(&name));
    }

    fn is_free(&self, name: &str) -> bool {
        !self.taken.contains(name) && !self.kept.contains(name)
    }

    fn unreserved(&self, name: String) -> String {
        let is_macro = name.strip_prefix(&self.macro_prefix).is_some_and(|rest| rest.len() > 2);
        if is_macro || is_like_a_helper(&name) || is_reserved(&name) { name + "_" } else { name }
    }

    fn declare(&mut self, name: String) -> Name {
        let name = Name::from(name);
        self.taken.insert(name.clone());
        self.declared.push(name.clone());
        name
    }
}
