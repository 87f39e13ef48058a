//! The words of a source, as a guide to its data.
//!
//! A source cannot be parsed until its inputs' shapes are known, and a table has no shape until its header is found. So
//! the source's words stand in for the names of its inputs. They are only ever a hint, since not every word is an input.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};

pub struct Words<'s> {
    source: &'s [u8],
    /// By their [`folded`] form. A large model takes a while to scan, and most commands never ask.
    spellings: OnceCell<HashMap<String, BTreeSet<&'s str>>>,
}

impl<'s> Words<'s> {
    /// `source` may be a binary GraphDef, in which names are plain UTF-8.
    pub fn new(source: &'s [u8]) -> Self {
        Self { source, spellings: OnceCell::new() }
    }

    /// The ways in which the source spells `name`, or a name that differs only in letter case and word separators.
    pub fn spellings(&self, name: &str) -> impl Iterator<Item = &'s str> {
        let all = self.spellings.get_or_init(|| {
            let mut all = HashMap::<_, BTreeSet<_>>::new();
            for text in self.source.utf8_chunks().map(|chunk| chunk.valid()) {
                let quoted = text.lines().flat_map(|line| line.split('"').skip(1).step_by(2));
                for word in words(text).chain(quoted) {
                    all.entry(folded(word)).or_default().insert(word);
                }
            }
            all.remove("");
            all
        });
        all.get(&folded(name)).into_iter().flatten().copied()
    }

    pub fn has(&self, name: &str) -> bool {
        self.spellings(name).next().is_some()
    }

    /// Whether `name`, which may have scopes, could be that of an input.
    pub fn may_name(&self, name: &str) -> bool {
        self.has(name) || words(name).all(|word| self.has(word))
    }
}

/// The `3` of `3x` is not part of the word, and neither is the `²` of `x²`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_in_word = |c: char| c.is_alphabetic() || matches!(c, '0'..='9' | '_' | '₀'..='₉' | '\u{300}'..='\u{36f}');
    let words = text.split(move |c| !is_in_word(c)).map(|word| word.trim_start_matches(|c: char| c.is_ascii_digit()));
    words.filter(|word| !word.is_empty())
}

/// The same for `Unit Price`, `unitPrice` and `unit_price`.
pub fn folded(name: &str) -> String {
    name.chars().filter(|&c| !c.is_whitespace() && c != '_' && c != '-').flat_map(char::to_lowercase).collect()
}
