//! The normal form: sums of products, with rational coefficients and exponents, over atoms.
//!
//! Each class's best term is [`read`] into a [`Poly`], which collects like terms and merges powers by construction.
//! The polynomial is then [reshaped](reshape) in a handful of ways, and each result is [written](write) back into the
//! class. Which of them is best is for the extractor to say.
//!
//! Every step may give up, by `None`, when a number overflows or a sum grows too long.

mod arithmetic;
mod exponentials;
mod factor;
mod poly;
mod rational;
mod read;
mod relations;
mod reshape;
mod write;

use egg::Id;
use rustc_hash::{FxHashMap, FxHashSet};

use self::factor::Factoring;
use self::poly::{AtomId, Monomial, Poly, Product};
use self::rational::Rational;
#[cfg(test)]
pub(super) use self::relations::TABLE as RELATIONS;
use super::extract::Selection;
use super::saturate::MAX_ENODES;
use super::term::{Build, EGraph, Head, Term, equate};
use super::{Goal, Log, explain};
use crate::data::DType;
use crate::ir::Unary;

/// Searching for relations is slow, and is for formulas that someone might read: those of at most this many expressions.
const MAX_RELATED_EXPRESSIONS: usize = 40;
const MAX_RELATION_TRIALS: usize = 3000;

/// The terms that algebra starts from, by canonical class.
pub(super) struct Definitions<'s> {
    pub best: &'s Selection,
    pub roots: Vec<Id>,
    /// The products behind leaves, in topological order.
    pub exposed: Vec<(Id, Term)>,
    /// The values that have a name, in the order in which they print.
    pub variables: Vec<Id>,
    /// Others that print after those, in the program's order.
    pub temporaries: Vec<Id>,
    /// The classes that stand on lines of their own, and that their readers do not look into.
    pub lines: FxHashSet<Id>,
}

/// What the normal form does not look into, or keeps in one piece.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Atom {
    Class(Id),
    /// A sum as a factor, or anything under a root.
    Group(Poly),
    Call(Unary, Poly),
    /// `exp(m)`. With exponents, this makes `exp(2x)/exp(x)` a matter of merging powers.
    Exp(Monomial),
    /// `base^m`, likewise. With `m` = 1 it holds the constant part of a symbolic exponent, apart from plain `base`:
    /// `x^(n - 1)` is defined at 0, and `x^n/x` is not.
    Power(AtomId, Monomial),
}

/// The algebra of one float dtype over one e-graph.
struct Algebra<'a> {
    egraph: &'a mut EGraph,
    definitions: &'a Definitions<'a>,
    exposed: FxHashMap<Id, &'a Term>,
    dtype: DType,
    goal: Goal,
    atoms: Vec<Atom>,
    atom_ids: FxHashMap<Atom, AtomId>,
    /// The length of each atom in print.
    atom_lengths: Vec<usize>,
    /// For a primitive sum, the group that stands for all its multiples, and which multiple that group is.
    groups: FxHashMap<Poly, (AtomId, Rational)>,
    polys: FxHashMap<Id, Poly>,
    factored: FxHashMap<(AtomId, Factoring), Option<Poly>>,
    atom_classes: FxHashMap<AtomId, Id>,
    /// Whether the formula has decimal fractions, so that coefficients should print as such too.
    prefers_decimals: bool,
    /// How many more times a relation may be tried.
    relation_budget: usize,
    /// Whether a sum or a product was left unread, for too many terms or too large a coefficient.
    has_overflowed: bool,
    written: Vec<Term>,
}

/// What a round of normal forms leaves besides them.
pub(super) struct Round {
    /// The terms that the forms consist of.
    pub written: Vec<Term>,
    /// Whether relations were left untried, or terms uncollected.
    pub is_cut_short: bool,
}

/// Adds the forms of each class to it.
pub(super) fn add_normal_forms<'d>(
    egraph: &mut EGraph,
    all_definitions: impl Iterator<Item = &'d Definitions<'d>>,
    goal: Goal,
    log: &mut Log,
) -> Round {
    let mut is_cut_short = false;
    let (mut forms, mut written, mut read) = (Vec::new(), Vec::new(), FxHashMap::default());
    for (definitions, dtype) in all_definitions.flat_map(|it| [(it, DType::F32), (it, DType::F64)]) {
        let mut classes = whole_expressions(egraph, definitions, goal);
        classes.retain(|&class| egraph.ty(class).dtype == dtype);
        if classes.is_empty() {
            continue;
        }
        let mut algebra = Algebra::new(egraph, definitions, dtype, goal);
        let is_long = goal == Goal::Reading && classes.len() > MAX_RELATED_EXPRESSIONS;
        if is_long {
            algebra.relation_budget = 0;
        }
        // Reading all first lets the sums under roots, wherever they are, stand for their multiples.
        let polys: Vec<_> = classes.iter().map(|&class| algebra.read_whole(class)).collect();
        for (class, poly) in classes.into_iter().zip(polys) {
            if algebra.egraph.total_size() > MAX_ENODES {
                log.cut_short = true;
                break;
            }
            // An explanation should go through the term that was read, not jump from the class's first one.
            let is_explained = algebra.egraph.are_explanations_enabled() && definitions.best.get(class).is_some();
            let source = if is_explained {
                explain::selected(algebra.egraph, definitions.best, class, &mut read)
            } else {
                class
            };
            for (rule, form) in algebra.forms(poly) {
                forms.push((source, algebra.write(&form), rule));
            }
        }
        // A long program is not meant to be searched line by line.
        is_cut_short |=
            algebra.relation_budget == 0 && algebra.has_calls() && (!is_long || definitions.lines.is_empty());
        is_cut_short |= algebra.has_overflowed && goal == Goal::Reading;
        written.append(&mut algebra.written);
    }
    for (class, form, rule) in forms {
        if equate(egraph, class, form, rule) {
            log.fire(rule);
        }
    }
    Round { written, is_cut_short }
}

/// The classes that are worth forms of their own: all but a partial sum that only its whole sum reads, and likewise
/// a partial product. They are in topological order.
fn whole_expressions(egraph: &EGraph, definitions: &Definitions, goal: Goal) -> Vec<Id> {
    fn visit(best: &Selection, class: Id, reader: Option<Head>, seen: &mut FxHashMap<Id, bool>, order: &mut Vec<Id>) {
        let Some(term) = best.get(class) else { return };
        if let Some(is_whole) = seen.get_mut(&class) {
            *is_whole = true;
            return;
        }
        let multiplies = |head: Head| head.is_product() || head.is_power();
        let is_part = reader
            .is_some_and(|head| head.is_sum() && term.head.is_sum() || head.is_product() && multiplies(term.head));
        seen.insert(class, !is_part);
        term.args.iter().for_each(|&arg| visit(best, arg, Some(term.head), seen, order));
        order.push(class);
    }
    let (mut seen, mut order) = (FxHashMap::default(), Vec::new());
    definitions.roots.iter().for_each(|&root| visit(definitions.best, root, None, &mut seen, &mut order));
    let has_forms = |class: &Id| {
        let head = definitions.best.get(*class).map(|term| term.head);
        let is_call = matches!(head, Some(Head::Unary(op)) if goal == Goal::Reading || op == Unary::Abs);
        let is_algebraic = head.is_some_and(|head| {
            head.is_sum() || head.is_product() || head.is_power() || matches!(head, Head::Matmul | Head::Other(_))
        });
        (seen[class] || definitions.lines.contains(class))
            && (is_call || is_algebraic)
            && egraph[*class].data.number.is_none()
    };
    definitions.exposed.iter().map(|&(class, _)| class).chain(order.into_iter().filter(has_forms)).collect()
}

impl<'a> Algebra<'a> {
    fn new(egraph: &'a mut EGraph, definitions: &'a Definitions<'a>, dtype: DType, goal: Goal) -> Self {
        let is_decimal = |number| Rational::from_scalar(number).is_some_and(|fraction| !fraction.is_integer());
        let prefers_decimals =
            goal == Goal::Reading && egraph.classes().filter_map(|class| class.data.number).any(is_decimal);
        let mut algebra = Self {
            egraph,
            definitions,
            exposed: definitions.exposed.iter().rev().map(|(class, term)| (*class, term)).collect(),
            dtype,
            goal,
            atoms: Vec::new(),
            atom_ids: FxHashMap::default(),
            atom_lengths: Vec::new(),
            groups: FxHashMap::default(),
            polys: FxHashMap::default(),
            factored: FxHashMap::default(),
            atom_classes: FxHashMap::default(),
            prefers_decimals,
            relation_budget: MAX_RELATION_TRIALS,
            has_overflowed: false,
            written: Vec::new(),
        };
        for &variable in definitions.variables.iter().chain(&definitions.temporaries) {
            algebra.intern(Atom::Class(variable));
        }
        algebra
    }

    fn is_reading(&self) -> bool {
        self.goal == Goal::Reading
    }

    /// The distinct forms of a polynomial that may be the best one, each with the name of the step that makes it.
    fn forms(&mut self, collected: Poly) -> Vec<(&'static str, Poly)> {
        let mut forms = vec![("collect", collected.clone())];
        forms.extend(self.reshaped(&collected));
        if self.is_reading() && self.prints_by_degree(&collected) {
            // A plain polynomial reads better than its factors, unless they are clearly shorter.
            forms.retain(|(_, form)| *form == collected || self.length(form) + 2 <= self.length(&collected));
        }
        let shortest = forms.iter().map(|(_, form)| self.length(form)).min();
        if self.is_reading() {
            let merged = ("merge-exponentials", self.exponentials_merged(&collected));
            for (rule, form) in [merged, ("in-exponentials", self.in_exponentials(&collected))] {
                let shapes = form.iter().flat_map(|form| self.reshaped(form)).map(|(_, shape)| shape);
                forms.extend(form.clone().into_iter().chain(shapes).map(|form| (rule, form)));
            }
        }
        for (rule, related) in self.related(&collected) {
            if Some(self.length(&related)) <= shortest {
                // The relation is the step worth naming; what follows it is tidying up.
                let shapes = self.reshaped(&related).into_iter().map(|(_, shape)| shape);
                forms.extend(std::iter::once(related).chain(shapes).map(|form| (rule, form)));
            }
        }
        let mut distinct: Vec<(&'static str, Poly)> = Vec::new();
        let limit = 2 * self.length(&collected) + 8;
        for (rule, form) in forms {
            if self.length(&form) <= limit && distinct.iter().all(|(_, known)| *known != form) {
                distinct.push((rule, form));
            }
        }
        distinct
    }

    fn intern(&mut self, atom: Atom) -> AtomId {
        if let Some(&id) = self.atom_ids.get(&atom) {
            return id;
        }
        let id = AtomId(self.atoms.len() as u32);
        let monomial_length = |m: &Monomial| self.length(&Product::of(m.clone()).into());
        self.atom_lengths.push(match &atom {
            Atom::Class(_) => 0,
            Atom::Group(poly) => self.length(poly),
            Atom::Call(_, poly) => 1 + self.length(poly),
            Atom::Exp(exponent) => 1 + monomial_length(exponent),
            Atom::Power(base, exponent) => 1 + self.atom_lengths[base.index()] + monomial_length(exponent),
        });
        self.atom_ids.insert(atom.clone(), id);
        self.atoms.push(atom);
        id
    }

    fn atom(&self, id: AtomId) -> &Atom {
        &self.atoms[id.index()]
    }

    fn poly_of(&mut self, atom: Atom) -> Poly {
        Product::of(Monomial::power(self.intern(atom), Rational::ONE)).into()
    }

    /// The sum behind a group of several terms.
    fn sum_in(&self, id: AtomId) -> Option<&Poly> {
        match self.atom(id) {
            Atom::Group(poly) if poly.len() > 1 => Some(poly),
            _ => None,
        }
    }

    /// About how many operators and calls the polynomial has in print. It guides the search; it does not decide.
    fn length(&self, poly: &Poly) -> usize {
        /// Nested groups can double in length at each level.
        const CEILING: usize = 1 << 20;
        let term = |term: &Product| {
            let factor = |&(atom, exponent): &(AtomId, Rational)| {
                1 + self.atom_lengths[atom.index()] + usize::from(exponent.abs() != Rational::ONE)
            };
            let coefficient =
                usize::from(term.coefficient.numerator().abs() != 1) + usize::from(!term.coefficient.is_integer());
            (coefficient + term.monomial.iter().map(factor).sum::<usize>()).max(1)
        };
        poly.iter().map(term).sum::<usize>().saturating_sub(1).min(CEILING)
    }
}
