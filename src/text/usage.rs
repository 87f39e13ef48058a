//! What the words of a text stand for, judged from all their uses before it is parsed.
//!
//! Any word may name an input. So a word is a function or a constant only where the text does not use it as a variable,
//! and a formula keeps its meaning when egrad learns a new word.

use std::f64::consts::{E, PI};

use rustc_hash::FxHashSet;

use super::lexer::{self, Kind, Token};
use super::libraries;
use super::source::Source;
use super::syntax::Literal;
use super::vocabulary;

/// The constants whose names may be variables instead. `oo` is SymPy's.
const IMPLIED_CONSTANTS: [(&str, f64); 4] = [("e", E), ("E", E), ("Pi", PI), ("oo", f64::INFINITY)];

/// The language that a text was written in, where that changes what an operator means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Dialect {
    /// Operators are ops, and a literal always takes the dtype beside it.
    #[default]
    GraphText,
    Plain,
    /// `/` is a true division, and `%` has the sign of the divisor.
    Python,
    /// Operators without a dot are those of matrices.
    Matlab,
    /// A product of two tensors is that of matrices.
    Latex,
}

#[derive(Default)]
pub(super) struct Usage<'t> {
    pub dialect: Dialect,
    /// The names that occur without a `(` after them, so that `x(x + 1)` is a product and `f(x)` an unknown function.
    variables: FxHashSet<&'t str>,
    /// The names that lines define.
    defined: FxHashSet<String>,
    /// Every name in the text, and those of them that are given a value.
    mentioned: FxHashSet<String>,
    given: FxHashSet<String>,
    /// Those of the implied constants that are not variables here.
    constants: Vec<(&'static str, f64)>,
}

impl<'t> Usage<'t> {
    pub fn of_graph_text(tokens: &[Token<'t>]) -> Self {
        let mut variables = bare_names(tokens);
        variables.retain(|name| !vocabulary::is_function(name));
        Self { variables, ..Self::default() }
    }

    pub fn of_formula(source: Source<'t>, tokens: &[Token<'t>], is_given: impl Fn(&str) -> bool) -> Self {
        let mentioned: FxHashSet<_> = tokens.iter().filter_map(|token| name(&token.kind)).collect();
        let mut usage = Self {
            variables: bare_names(tokens),
            given: mentioned.iter().filter(|name| is_given(name)).map(|&name| name.to_owned()).collect(),
            mentioned: mentioned.into_iter().map(str::to_owned).collect(),
            ..Self::default()
        };
        usage.variables.retain(|name| !vocabulary::is_reserved(name));
        usage.find_definitions(tokens);

        let is_mathematica = windows(tokens)
            .any(|kinds| matches!(kinds, [Kind::Name(name), Kind::Symbol("["), ..] if usage.is_bracket_function(name)));
        for (word, value) in IMPLIED_CONSTANTS {
            let is_quoted = || tokens.iter().any(|token| matches!(&token.kind, Kind::Quoted(name) if name == word));
            // Both letters are common variables too, but Mathematica reserves its `E`.
            let is_plausible = || value != E || word == "E" && is_mathematica || is_only_raised(tokens, word);
            if usage.mentioned.contains(word) && !usage.has_value(word) && !is_quoted() && is_plausible() {
                usage.constants.push((word, value));
            }
        }

        let is_qualified = |token: &Token<'_>| matches!(token.kind, Kind::Name(name) if name.contains('.'));
        usage.dialect = if tokens.iter().any(is_qualified) {
            Dialect::Python
        } else if tokens.iter().any(|token| token.is_dotted && source.slice(token.span).starts_with('.')) {
            Dialect::Matlab
        } else {
            Dialect::Plain
        };
        usage
    }

    /// Also keeps a function that is called before a line takes its name, as in `det = det(a)`.
    fn find_definitions(&mut self, tokens: &[Token<'t>]) {
        let mut called = FxHashSet::default();
        for line in tokens.split(|token| token.kind == Kind::Newline) {
            called.extend(windows(line).filter_map(|kinds| match kinds {
                [&Kind::Name(name), Kind::Symbol("("), ..] => Some(name),
                _ => None,
            }));
            let count = count_targets(|position| line.get(position).map_or(&Kind::End, |token| &token.kind));
            for target in line.iter().step_by(2).take(count).filter_map(|token| name(&token.kind)) {
                if called.contains(target) && vocabulary::is_function(target) {
                    self.variables.remove(target);
                }
                self.defined.insert(target.to_owned());
            }
        }
    }

    pub fn constant(&self, name: &str) -> Option<Literal<'static>> {
        let implied = self.constants.iter().find(|(word, _)| *word == name);
        implied.map(|&(_, value)| Literal::Real(value)).or_else(|| Literal::named(name))
    }

    pub fn is_variable(&self, name: &str) -> bool {
        self.variables.contains(name)
    }

    /// Whether the name is given a value, or a line defines it.
    pub fn has_value(&self, name: &str) -> bool {
        self.given.contains(name) || self.defined.contains(name)
    }

    /// Whether `name[` starts one of Mathematica's calls, and not a subscript.
    pub fn is_bracket_function(&self, name: &str) -> bool {
        libraries::is_mathematica_function(name) && !self.has_value(name)
    }

    /// The names in the text that no line defines.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.mentioned.difference(&self.defined).map(String::as_str)
    }
}

/// Those of the `variables` of a printed formula that would be read as a constant, or would hide a function that it calls.
pub(super) fn misread(text: &str, variables: &FxHashSet<String>) -> FxHashSet<String> {
    let has_other_meaning = |name: &&String| {
        IMPLIED_CONSTANTS.iter().any(|(word, _)| word == name)
            || vocabulary::is_function(name) && !vocabulary::is_reserved(name)
    };
    let (source, suspects) = (Source::new(text), variables.iter().filter(has_other_meaning).collect::<Vec<_>>());
    let Some(Ok(tokens)) = (!suspects.is_empty()).then(|| lexer::tokens(source)) else { return FxHashSet::default() };
    let usage = Usage::of_formula(source, &tokens, |_| false);
    let is_called =
        |name: &str| windows(&tokens).any(|kinds| (kinds[0], kinds[1]) == (&Kind::Name(name), &Kind::Symbol("(")));
    suspects.into_iter().filter(|name| usage.constant(name).is_some() || is_called(name)).cloned().collect()
}

/// How many names a line defines, as in `a, b = ...`, given its token at each position.
pub(super) fn count_targets<'k, 't: 'k>(kind: impl Fn(usize) -> &'k Kind<'t>) -> usize {
    let mut separators = (0..).step_by(2).take_while(|&i| name(kind(i)).is_some()).map(|i| (i / 2 + 1, kind(i + 1)));
    match separators.find(|(_, separator)| **separator != Kind::Symbol(",")) {
        Some((count, Kind::Symbol("="))) => count,
        _ => 0,
    }
}

fn name<'k>(kind: &'k Kind<'_>) -> Option<&'k str> {
    match kind {
        Kind::Name(name) => Some(name),
        Kind::Quoted(name) => Some(name),
        _ => None,
    }
}

/// Each token with the three after it.
fn windows<'k, 't>(tokens: &'k [Token<'t>]) -> impl Iterator<Item = [&'k Kind<'t>; 4]> {
    let kind = |position: usize| tokens.get(position).map_or(&Kind::End, |token| &token.kind);
    (0..tokens.len()).map(move |start| [0, 1, 2, 3].map(|offset| kind(start + offset)))
}

/// The names that occur without an argument in parentheses. One follows `sech²` too, as it does `sin²`.
fn bare_names<'t>(tokens: &[Token<'t>]) -> FxHashSet<&'t str> {
    let bare = |kinds: [&Kind<'t>; 4]| match kinds {
        [_, Kind::Symbol("("), ..] => None,
        [&Kind::Name(name), Kind::Superscript(_), Kind::Symbol("("), _]
        | [&Kind::Name(name), Kind::Symbol("^"), Kind::Number(_), Kind::Symbol("(")]
            if vocabulary::is_trigonometric(name) =>
        {
            None
        }
        [&Kind::Name(name), ..] if !name.contains('.') => Some(name),
        _ => None,
    };
    windows(tokens).filter_map(bare).collect()
}

/// Whether every `letter` is the base of a power that is not a number. Otherwise it is a variable, as in `1 - e^2`.
fn is_only_raised(tokens: &[Token<'_>], letter: &str) -> bool {
    windows(tokens).filter(|kinds| *kinds[0] == Kind::Name(letter)).all(|kinds| match kinds[1..] {
        [Kind::Symbol("^"), Kind::Number(_), _] | [Kind::Symbol("^"), Kind::Symbol("-"), Kind::Number(_)] => false,
        _ => *kinds[1] == Kind::Symbol("^"),
    })
}
