//! Choosing one term for each class.
//!
//! egg's extractor prices trees, which is right for a printed formula. Compiled code computes a shared term once, for
//! all outputs together, and the best such choice is NP-hard; so [`Extractor::cheapest_graph`] searches locally, from
//! the best tree and from the graph that went in.

use egg::{Id, Language};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::term::{EGraph, Term};

/// A class's position among the extractor's classes.
type Class = usize;

/// How much better a choice must be to count as better, so that rounding decides nothing.
const MARGIN: f64 = 1.0 - 1e-12;
const MAX_PASSES: usize = 4;

struct Candidate<'e> {
    term: &'e Term,
    args: SmallVec<[Class; 3]>,
    cost: f64,
}

/// One term for each class, with no cycle among them.
pub(super) struct Selection {
    terms: FxHashMap<Id, Term>,
    pub cost: f64,
}

impl Selection {
    /// The terms that went in, in topological order with their classes. It is not priced.
    pub fn as_given(egraph: &EGraph, originals: &[(Id, Term)]) -> Self {
        // Where classes have merged, the earliest term wins: a later one could depend on its own class.
        let canonical = |(id, term): &(Id, Term)| (egraph.find(*id), term.clone().map_children(|arg| egraph.find(arg)));
        Self { terms: originals.iter().rev().map(canonical).collect(), cost: f64::INFINITY }
    }

    /// The classes below `roots` that are read more than once, a root counting as read.
    pub fn shared(&self, roots: &[Id]) -> Vec<Id> {
        let (mut readers, mut stack) = (FxHashMap::<Id, usize>::default(), roots.to_vec());
        while let Some(class) = stack.pop() {
            let count = readers.entry(class).or_default();
            *count += 1;
            stack.extend(self.get(class).filter(|_| *count == 1).into_iter().flat_map(|term| &term.args));
        }
        readers.into_iter().filter_map(|(class, count)| (count > 1).then_some(class)).collect()
    }

    /// The term for a class that was canonical when the selection was made.
    pub fn get(&self, class: Id) -> Option<&Term> {
        self.terms.get(&class)
    }
}

pub(super) struct Extractor<'e> {
    egraph: &'e EGraph,
    ids: Vec<Id>,
    classes: FxHashMap<Id, Class>,
    candidates: Vec<Vec<Candidate<'e>>>,
    roots: Vec<Class>,
}

impl<'e> Extractor<'e> {
    pub fn new(egraph: &'e EGraph, roots: &[Id], cost: impl Fn(Id, &Term) -> f64) -> Self {
        let mut ids: Vec<Id> = egraph.classes().map(|class| class.id).collect();
        ids.sort_unstable();
        let classes: FxHashMap<Id, Class> = ids.iter().copied().zip(0..).collect();
        let class = |id: &Id| classes[&egraph.find(*id)];
        let candidate =
            |id, term: &'e Term| Candidate { term, args: term.args.iter().map(class).collect(), cost: cost(id, term) };
        let candidates = ids.iter().map(|&id| egraph[id].iter().map(|term| candidate(id, term)).collect()).collect();
        let roots = roots.iter().map(class).collect();
        Self { egraph, ids, classes, candidates, roots }
    }

    /// The choice whose roots are cheapest as trees.
    pub fn cheapest_trees(&self) -> Selection {
        let (choice, costs) = self.tree_choice();
        self.selection(&choice, self.roots.iter().map(|&root| costs[root]).sum())
    }

    /// A cheap choice when shared terms are paid for once. It is never dearer than `originals`, the terms that went in,
    /// in topological order with their classes.
    pub fn cheapest_graph(&self, originals: &[(Id, Term)]) -> Selection {
        let (trees, _) = self.tree_choice();
        let mut as_given = trees.clone();
        for (id, term) in Selection::as_given(self.egraph, originals).terms {
            let class = self.classes[&id];
            as_given[class] =
                self.candidates[class].iter().position(|other| *other.term == term).unwrap_or(as_given[class]);
        }
        let [given, other] = [as_given, trees].map(|choice| Search::new(self, choice).improved());
        let best = if other.cost < given.cost * MARGIN { other } else { given };
        self.selection(&best.choice, best.cost)
    }

    fn tree_choice(&self) -> (Vec<usize>, Vec<f64>) {
        let mut choice = vec![0; self.ids.len()];
        let mut costs = vec![f64::INFINITY; self.ids.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (class, candidates) in self.candidates.iter().enumerate() {
                for (position, candidate) in candidates.iter().enumerate() {
                    let cost = candidate.cost + candidate.args.iter().map(|&arg| costs[arg]).sum::<f64>();
                    if cost < costs[class] * MARGIN {
                        (choice[class], costs[class], changed) = (position, cost, true);
                    }
                }
            }
        }
        (choice, costs)
    }

    fn selection(&self, choice: &[usize], cost: f64) -> Selection {
        let mut terms = FxHashMap::default();
        let mut stack = self.roots.clone();
        while let Some(class) = stack.pop() {
            let candidate = &self.candidates[class][choice[class]];
            if terms.insert(self.ids[class], candidate.term.clone()).is_none() {
                stack.extend(&candidate.args);
            }
        }
        Selection { terms, cost }
    }
}

/// Local search with reference counts, which give the exact gain of changing one class's term.
struct Search<'x, 'e> {
    candidates: &'x [Vec<Candidate<'e>>],
    choice: Vec<usize>,
    references: Vec<u32>,
    cost: f64,
}

impl<'x, 'e> Search<'x, 'e> {
    fn new(extractor: &'x Extractor<'e>, choice: Vec<usize>) -> Self {
        let mut search =
            Self { candidates: &extractor.candidates, references: vec![0; choice.len()], choice, cost: 0.0 };
        search.cost = search.acquire(&extractor.roots);
        search
    }

    fn improved(mut self) -> Self {
        for _ in 0..MAX_PASSES {
            let before = self.cost;
            for class in (0..self.choice.len()).rev() {
                for position in 0..self.candidates[class].len() {
                    if self.references[class] > 0 && position != self.choice[class] {
                        self.try_switch(class, position);
                    }
                }
            }
            if self.cost == before {
                break;
            }
        }
        self
    }

    fn try_switch(&mut self, class: Class, position: usize) {
        let (old, new) = (self.chosen(class), &self.candidates[class][position]);
        let added = new.cost + self.acquire(&new.args);
        let freed = old.cost + self.release(&old.args);
        if added < freed * MARGIN && !self.reaches(&new.args, class) {
            self.choice[class] = position;
            self.cost += added - freed;
        } else {
            self.acquire(&old.args);
            self.release(&new.args);
        }
    }

    fn chosen(&self, class: Class) -> &'x Candidate<'e> {
        &self.candidates[class][self.choice[class]]
    }

    /// Takes a reference to each class, and returns the cost of what was not needed before.
    fn acquire(&mut self, classes: &[Class]) -> f64 {
        let mut cost = 0.0;
        for &class in classes {
            self.references[class] += 1;
            if self.references[class] == 1 {
                cost += self.chosen(class).cost + self.acquire(&self.chosen(class).args);
            }
        }
        cost
    }

    /// Drops a reference to each class, and returns the cost of what is no longer needed.
    fn release(&mut self, classes: &[Class]) -> f64 {
        let mut cost = 0.0;
        for &class in classes {
            self.references[class] -= 1;
            if self.references[class] == 0 {
                cost += self.chosen(class).cost + self.release(&self.chosen(class).args);
            }
        }
        cost
    }

    fn reaches(&self, from: &[Class], target: Class) -> bool {
        let mut seen = vec![false; self.choice.len()];
        let mut stack = from.to_vec();
        while let Some(class) = stack.pop() {
            if !std::mem::replace(&mut seen[class], true) {
                stack.extend(&self.chosen(class).args);
            }
        }
        seen[target]
    }
}
