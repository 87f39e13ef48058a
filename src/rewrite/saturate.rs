//! One region's way through an e-graph: in, rounds of rules and normal forms, extraction, and out.
//!
//! The loop is ours, not `egg::Runner`'s, because budgets must count nodes and never seconds.

use egg::{Id, Language};
use rustc_hash::{FxHashMap, FxHashSet};

use super::algebra::{self, Definitions};
use super::extract::{Extractor, Selection};
use super::region::is_product;
use super::rules::{self, Tier};
use super::term::{Build, EGraph, Head, Term};
use super::{Goal, Log, cost, explain};
use crate::ir::{Builder, Cut, Graph, Meta, Op, Origin, Value};

/// The most e-nodes for one region.
pub(super) const MAX_ENODES: usize = 20_000;
/// How often the directed rules run in a row.
const RULE_PASSES: usize = 4;
/// How many levels of products algebra sees below a value from outside the region, and how many such products in all.
const EXPOSED_DEPTH: usize = 16;
const MAX_EXPOSED: usize = 200;
const MAX_NUMBER_DEPTH: usize = 3;
/// A formula longer than this is printed with temporaries, so its shared terms count once.
const LONGEST_TREE: f64 = 400.0;

/// How far algebra looks into the operands of an expression.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Down to the leaves, where terms cancel that came by different ways. That is right for one formula.
    Everywhere,
    /// Down to the values that have a name or another reader. In a program of many lines those are computed anyway, and
    /// what is left to gain is within a line.
    OneLine,
    Both,
}

pub(super) struct Problem<'b> {
    builder: &'b Builder,
    goal: Goal,
    reach: Reach,
    egraph: EGraph,
    roots: Vec<Id>,
    /// The terms that went in, in topological order.
    originals: Vec<(Id, Term)>,
    /// The context of each node of the region.
    contexts: Vec<(Id, Meta)>,
    leaves: FxHashMap<Value, Id>,
    /// The products behind leaves.
    exposed: Vec<(Id, Term)>,
    /// The terms that the normal form wrote.
    canonical: Vec<Term>,
}

impl<'b> Problem<'b> {
    pub fn new(builder: &'b Builder, goal: Goal, reach: Reach, explains: bool) -> Self {
        let egraph = if explains { EGraph::default().with_explanations_enabled() } else { EGraph::default() };
        Self {
            builder,
            goal,
            reach,
            egraph,
            roots: Vec::new(),
            originals: Vec::new(),
            contexts: Vec::new(),
            leaves: FxHashMap::default(),
            exposed: Vec::new(),
            canonical: Vec::new(),
        }
    }

    /// Adds a node of the region.
    pub fn inside(&mut self, op: &Op, args: &[Id], context: Meta) -> Id {
        let id = self.original(op, args);
        self.contexts.push((id, context));
        id
    }

    /// Adds a value of the builder's graph that the region reads.
    pub fn outside(&mut self, value: Value, verbatim: bool) -> Id {
        if verbatim && self.builder.graph().splat(value).is_none() {
            return self.leaf(Head::Verbatim(value), value);
        }
        self.exposing(value, if self.goal == Goal::Reading || self.reach == Reach::OneLine { 0 } else { EXPOSED_DEPTH })
    }

    fn exposing(&mut self, value: Value, depth: usize) -> Id {
        if let Some(&id) = self.leaves.get(&value) {
            return id;
        }
        let graph = self.builder.graph();
        let node = &graph[value.node];
        let id = if let Op::Fill(scalar, shape) = &node.op {
            let number = self.original(&Op::literal(*scalar), &[]);
            if shape.rank() == 0 { number } else { self.original(&Op::Broadcast(shape.clone()), &[number]) }
        } else if self.goal == Goal::Reading && is_number(&graph, value, MAX_NUMBER_DEPTH) {
            let args: Vec<_> = node.args.iter().map(|&arg| self.exposing(arg, 0)).collect();
            self.original(&node.op, &args)
        } else {
            self.leaf(Head::Leaf(value), value)
        };
        if depth > 0 && self.exposed.len() < MAX_EXPOSED && is_product(&graph, node) {
            let args: Vec<_> = node.args.iter().map(|&arg| self.exposing(arg, depth - 1)).collect();
            let term = Term::new(self.egraph.analysis.head(&node.op), &args);
            let product = self.egraph.add_uncanonical(term.clone());
            self.egraph.union_trusted(id, product, "forward-value");
            self.exposed.push((id, term));
        }
        self.leaves.insert(value, id);
        id
    }

    fn leaf(&mut self, head: Head, value: Value) -> Id {
        let id = self.egraph.leaf(head, &self.builder.ty(value));
        self.originals.push((id, Term::new(head, &[])));
        id
    }

    fn original(&mut self, op: &Op, args: &[Id]) -> Id {
        let term = Term::new(self.egraph.analysis.head(op), args);
        let id = self.egraph.add_uncanonical(term.clone());
        self.originals.push((id, term));
        id
    }

    /// Adds the best form of each root to the builder's graph. Gives up if the rules led to a contradiction.
    pub fn solve(mut self, roots: Vec<Id>, log: &mut Log) -> Option<Vec<Value>> {
        self.roots = roots;
        self.egraph.rebuild();
        let has_choices = self.apply_rules(log) || self.goal == Goal::Reading;
        // While searching, a sum that a rule has just made must not lose for want of order: it gets that next.
        let mut best = if has_choices { self.extract(0.0) } else { Selection::as_given(&self.egraph, &self.originals) };
        let rounds = match self.goal {
            goal if !Tier::Algebra.is_allowed(goal) => 0,
            Goal::Reading if self.reach == Reach::OneLine => 2,
            Goal::Reading => 4,
            Goal::Speed(_) => 1,
        };
        // Only the last round counts, since a formula may be short enough by then.
        let mut is_cut_short = false;
        for _ in 0..rounds {
            if self.egraph.analysis.is_contradictory {
                return None;
            }
            let [open, closed] = [Reach::OneLine, Reach::Everywhere].map(|other| self.reach != other);
            let definitions =
                [open.then(|| self.definitions(&best, false)), closed.then(|| self.definitions(&best, true))];
            let round = algebra::add_normal_forms(&mut self.egraph, definitions.iter().flatten(), self.goal, log);
            self.canonical.extend(round.written);
            is_cut_short = round.is_cut_short;
            self.egraph.rebuild();
            self.apply_rules(log);
            let before = std::mem::replace(&mut best, self.extract(0.0)).cost;
            if best.cost >= before {
                break;
            }
        }
        if self.egraph.analysis.is_contradictory {
            return None;
        }
        log.cut_short |= is_cut_short;
        if self.goal == Goal::Reading {
            best = self.extract(cost::DISORDER);
        }
        let values = self.emit(&best);
        if let Some(steps) = &mut log.steps {
            steps.extend(explain::steps(&mut self.egraph, &self.roots, &best, &self.builder.graph()));
        }
        Some(values)
    }

    /// Returns whether the rules found anything.
    fn apply_rules(&mut self, log: &mut Log) -> bool {
        let productive = (0..RULE_PASSES).take_while(|_| {
            let is_full = self.egraph.total_size() > MAX_ENODES;
            log.cut_short |= is_full;
            !is_full && rules::apply_all(&mut self.egraph, self.goal, log)
        });
        productive.count() > 0
    }

    fn extract(&self, disorder: f64) -> Selection {
        let egraph = &self.egraph;
        if self.goal != Goal::Reading {
            let work = |class, term: &Term| cost::work(egraph, class, term);
            return Extractor::new(egraph, &self.roots, work).cheapest_graph(&self.originals);
        }
        let canonical: FxHashSet<Term> = self.canonical.iter().map(|term| self.canonicalized(term)).collect();
        let is_one_formula = self.reach == Reach::Everywhere;
        let (named, as_written) = if is_one_formula { Default::default() } else { (self.named(), self.users_lines()) };
        // The user's lines are paid for whether or not they are read, so a form that reads one wins.
        let mut named: Vec<_> = named.into_keys().collect();
        named.sort_unstable();
        let extractor = Extractor::new(egraph, &[&self.roots[..], &named].concat(), |_, term| {
            if as_written.contains(term) {
                return cost::length(egraph, term, true).round() * cost::AS_WRITTEN;
            }
            let is_canonical = canonical.contains(term);
            let length = cost::length(egraph, term, is_canonical);
            length + if term.head.is_sum() && !is_canonical { disorder } else { 0.0 }
        });
        // In a program of several lines, a value is written once, however often it is read.
        is_one_formula
            .then(|| extractor.cheapest_trees())
            .filter(|trees| trees.cost <= LONGEST_TREE)
            .unwrap_or_else(|| extractor.cheapest_graph(&self.originals))
    }

    /// The terms of the user's named lines that other lines read.
    fn users_lines(&self) -> FxHashSet<Term> {
        let is_users_name = |context: &Meta| context.origin == Origin::User && context.name.is_some();
        let is_read = |id: &Id| self.originals.iter().any(|(_, term)| term.args.contains(id));
        let lines = self.contexts.iter().filter(|(id, it)| is_users_name(it) && is_read(id));
        let mut reached: FxHashSet<Id> = lines.map(|&(id, _)| id).collect();
        let mut terms = FxHashSet::default();
        for (id, term) in self.originals.iter().rev() {
            if reached.contains(id) {
                reached.extend(&term.args);
                terms.insert(self.canonicalized(term));
            }
        }
        terms
    }

    fn canonicalized(&self, term: &Term) -> Term {
        term.clone().map_children(|arg| self.egraph.find(arg))
    }

    /// The classes of the region that the user named.
    fn named(&self) -> FxHashMap<Id, String> {
        self.contexts
            .iter()
            .rev()
            .filter_map(|(id, context)| Some((self.egraph.find(*id), context.full_name()?)))
            .collect()
    }

    /// What algebra works from: the best terms so far, and either the products behind the leaves or the classes that it
    /// takes as they are.
    fn definitions<'s>(&self, best: &'s Selection, is_by_line: bool) -> Definitions<'s> {
        let (graph, find) = (self.builder.graph(), |id: Id| self.egraph.find(id));
        let roots: Vec<_> = self.roots.iter().copied().map(find).collect();
        let (named, exposed) =
            if is_by_line { (self.named(), &[][..]) } else { (FxHashMap::default(), &self.exposed[..]) };
        let mut lines: Vec<_> =
            named.keys().copied().chain(is_by_line.then(|| best.shared(&roots)).into_iter().flatten()).collect();
        lines.sort_unstable();

        let variable = |(value, &id): (&Value, &Id)| {
            let (mut node, mut index) = (&graph[value.node], Vec::new());
            if let (Op::Slice(cuts), None) = (&node.op, &node.meta.name) {
                index.extend(cuts.iter().map(|&cut| if let Cut::At(position) = cut { position } else { 0 }));
                node = &graph[node.args[0].node];
            }
            Some((node.meta.full_name()?, index, find(id)))
        };
        let named = named.into_iter().map(|(id, name)| (name, Vec::new(), id));
        let mut variables: Vec<_> = self.leaves.iter().filter_map(variable).chain(named).collect();
        variables.sort();
        let mut leaves: Vec<_> = self.leaves.iter().filter(|_| is_by_line).collect();
        leaves.sort();
        Definitions {
            best,
            roots,
            exposed: exposed.iter().map(|(id, term)| (find(*id), self.canonicalized(term))).collect(),
            variables: variables.into_iter().map(|(.., id)| id).collect(),
            temporaries: leaves.into_iter().map(|(_, &id)| find(id)).chain(lines.iter().copied()).collect(),
            lines: lines.into_iter().collect(),
        }
    }

    fn emit(&self, best: &Selection) -> Vec<Value> {
        let mut contexts: FxHashMap<Id, &Meta> = FxHashMap::default();
        for (id, context) in &self.contexts {
            let known = contexts.entry(self.egraph.find(*id)).or_insert(context);
            if context.origin == Origin::User && known.origin != Origin::User {
                *known = context;
            }
        }
        let mut emitter = Emitter { problem: self, best, contexts, values: FxHashMap::default() };
        // What survives keeps its place in the program, and its name.
        for (id, context) in &self.contexts {
            let class = self.egraph.find(*id);
            if context.name.is_some() && best.get(class).is_some() {
                self.builder.inherit_name(emitter.value(class, context), context);
            } else if self.roots.contains(id) {
                emitter.value(class, context);
            }
        }
        self.roots.iter().map(|&root| emitter.value(self.egraph.find(root), &Meta::default())).collect()
    }
}

/// Whether a value is a number that is written as a formula, such as `1/300`, and has no name.
fn is_number(graph: &Graph, value: Value, depth: usize) -> bool {
    let node = &graph[value.node];
    let is_formula =
        || depth > 0 && is_product(graph, node) && node.args.iter().all(|&arg| is_number(graph, arg, depth - 1));
    node.meta.name.is_none() && (graph.literal(value).is_some() || is_formula())
}

struct Emitter<'p> {
    problem: &'p Problem<'p>,
    best: &'p Selection,
    contexts: FxHashMap<Id, &'p Meta>,
    values: FxHashMap<Id, Value>,
}

impl Emitter<'_> {
    /// A term that a rule made takes the context of the nearest node above it that was there before.
    fn value(&mut self, class: Id, inherited: &Meta) -> Value {
        if let Some(&value) = self.values.get(&class) {
            return value;
        }
        let term = self.best.get(class).expect("the selection covers its roots");
        let value = match (term.head, self.problem.egraph.analysis.op(term.head)) {
            (Head::Leaf(value) | Head::Verbatim(value), _) => value,
            (_, op) => {
                let context = self.contexts.get(&class).copied().unwrap_or(inherited);
                let args: Vec<_> = term.args.iter().map(|&arg| self.value(arg, context)).collect();
                self.problem.builder.set_context(context.clone());
                self.problem.builder.add(op.expect("only leaves have no op"), &args)[0]
            }
        };
        self.values.insert(class, value);
        value
    }
}
