//! Sets of the elements of a vector, by number.
//!
//! A small set is a list, and equal ones have one number. A large union only names its parts until it is asked for. So a sum
//! that grows by a term in each of n steps takes n steps, and not n².

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// A union of two sets with more members than this is not listed.
const MAX_LISTED: usize = 96;

pub(in crate::sparse) type Set = u32;

/// The empty set, of an element that is zero whatever the inputs are.
pub(in crate::sparse) const ZERO: Set = 0;
/// The empty set, of any other element.
pub(super) const EMPTY: Set = 1;
/// The set of element 0 alone. Those of the other elements follow it.
pub(super) const FIRST: Set = 2;

#[derive(Clone)]
enum Stored {
    /// The members, in rising order.
    Members(Range<usize>),
    /// Sets, and the size of the largest.
    Union(Range<usize>, usize),
}

#[derive(Default)]
pub(super) struct Sets {
    /// The length of the vector.
    len: usize,
    /// The sets that come after the single elements. Their ranges are in `numbers`.
    stored: Vec<Stored>,
    numbers: Vec<u32>,
    by_members: HashTable<(u64, Set)>,
    unions: FxHashMap<[Set; 2], Set>,
}

impl Sets {
    pub fn new(len: usize) -> Self {
        Self { len, ..Self::default() }
    }

    /// The set of a sum.
    pub fn union(&mut self, a: Set, b: Set) -> Set {
        let pair = [a.min(b), a.max(b)];
        if pair[0] <= EMPTY || a == b {
            return pair[1];
        }
        if let Some(&known) = self.unions.get(&pair) {
            return known;
        }
        let union = self.of_distinct(&pair);
        self.unions.insert(pair, union);
        union
    }

    /// The set of a product.
    pub fn product(&mut self, a: Set, b: Set) -> Set {
        if a == ZERO || b == ZERO { ZERO } else { self.union(a, b) }
    }

    /// The set of a sum of many terms, which are left in any order.
    pub fn union_of(&mut self, terms: &mut Vec<Set>) -> Set {
        terms.sort_unstable();
        terms.dedup();
        match terms[terms.partition_point(|&it| it <= EMPTY)..] {
            [] | [_] => terms.last().copied().unwrap_or(ZERO),
            [a, b] => self.union(a, b),
            ref parts => self.of_distinct(parts),
        }
    }

    fn of_distinct(&mut self, parts: &[Set]) -> Set {
        let sizes = || parts.iter().map(|&part| self.least_size(part));
        // Listing many small parts costs no more than naming them.
        let is_cheap = sizes().sum::<usize>() <= MAX_LISTED.max(4 * parts.len());
        if is_cheap && !parts.iter().any(|&part| matches!(self.get(part), Some(Stored::Union(..)))) {
            return self.listing(parts);
        }
        let (largest, range) = (sizes().max().unwrap_or(0), self.append(parts));
        self.add(Stored::Union(range, largest))
    }

    /// A lower bound on the number of members.
    pub fn least_size(&self, set: Set) -> usize {
        match self.get(set) {
            None => usize::from(set >= FIRST),
            Some(Stored::Members(range)) => range.len(),
            Some(&Stored::Union(_, largest)) => largest,
        }
    }

    /// The same set in the one form that all its equals have.
    pub fn listed(&mut self, set: Set) -> Set {
        let Some(Stored::Union(..)) = self.get(set) else { return set };
        let listed = self.listing(&[set]);
        // Whatever has this set as a part need not walk its parts again.
        let position = self.position(set).expect("it is stored");
        self.stored[position] = Stored::Union(self.append(&[listed]), self.least_size(listed));
        listed
    }

    /// The members of a set that is listed.
    pub fn members(&self, set: Set) -> impl Iterator<Item = u32> + Clone {
        let (single, stored): (_, &[u32]) = match self.get(set) {
            None => (set.checked_sub(FIRST), &[]),
            Some(Stored::Members(range)) => (None, &self.numbers[range.clone()]),
            Some(Stored::Union(..)) => unreachable!("it is listed"),
        };
        single.into_iter().chain(stored.iter().copied())
    }

    /// The union of `parts`, which has several members, as a list.
    fn listing(&mut self, parts: &[Set]) -> Set {
        let (mut members, mut stack, mut seen) = (Vec::new(), parts.to_vec(), rustc_hash::FxHashSet::default());
        while let Some(part) = stack.pop() {
            match self.get(part) {
                Some(Stored::Union(range, _)) => {
                    stack.extend(self.numbers[range.clone()].iter().filter(|&&it| seen.insert(it)))
                }
                _ => members.extend(self.members(part)),
            }
        }
        members.sort();
        members.dedup();
        let hash = FxBuildHasher.hash_one(&members);
        let is_it = |&(other, set): &(u64, Set)| other == hash && self.members(set).eq(members.iter().copied());
        if let Some(&(_, known)) = self.by_members.find(hash, is_it) {
            return known;
        }
        let range = self.append(&members);
        let set = self.add(Stored::Members(range));
        self.by_members.insert_unique(hash, (hash, set), |&(hash, _)| hash);
        set
    }

    fn position(&self, set: Set) -> Option<usize> {
        (set as usize).checked_sub(FIRST as usize + self.len)
    }

    fn get(&self, set: Set) -> Option<&Stored> {
        Some(&self.stored[self.position(set)?])
    }

    fn append(&mut self, numbers: &[u32]) -> Range<usize> {
        self.numbers.extend(numbers);
        self.numbers.len() - numbers.len()..self.numbers.len()
    }

    fn add(&mut self, stored: Stored) -> Set {
        self.stored.push(stored);
        FIRST + (self.len + self.stored.len() - 1) as Set
    }

    /// How many numbers are stored.
    pub fn size(&self) -> usize {
        self.numbers.len()
    }
}
