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
use crate::ir::{Builder, Meta, Op, Origin, Value};

/// The most e-nodes for one region.
pub(super) const MAX_ENODES: usize = 20_000;
/// How often the directed rules run in a row.
const RULE_PASSES: usize = 4;
/// How many levels of products algebra sees below a value from outside the region, and how many such products in all.
const EXPOSED_DEPTH: usize = 16;
const MAX_EXPOSED: usize = 200;
/// A formula longer than this is printed with temporaries, so its shared terms count once.
const LONGEST_TREE: f64 = 400.0;

pub(super) struct Problem<'b> {
    builder: &'b Builder,
    goal: Goal,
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
    pub fn new(builder: &'b Builder, goal: Goal, explains: bool) -> Self {
        let egraph = if explains { EGraph::default().with_explanations_enabled() } else { EGraph::default() };
        Self {
            builder,
            goal,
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
        self.exposing(value, if self.goal == Goal::Reading { 0 } else { EXPOSED_DEPTH })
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
            Goal::Reading => 4,
            Goal::Speed(_) => 1,
        };
        for _ in 0..rounds {
            if self.egraph.analysis.is_contradictory {
                return None;
            }
            let definitions = self.definitions(&best);
            self.canonical.extend(algebra::add_normal_forms(&mut self.egraph, &definitions, self.goal, log));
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
        let extractor = Extractor::new(egraph, &self.roots, |_, term| {
            let is_canonical = canonical.contains(term);
            cost::length(egraph, term, is_canonical) + if term.head.is_sum() && !is_canonical { disorder } else { 0.0 }
        });
        Some(extractor.cheapest_trees())
            .filter(|trees| trees.cost <= LONGEST_TREE)
            .unwrap_or_else(|| extractor.cheapest_graph(&self.originals))
    }

    fn canonicalized(&self, term: &Term) -> Term {
        term.clone().map_children(|arg| self.egraph.find(arg))
    }

    /// What algebra works from: the best terms so far, and the products behind the leaves.
    fn definitions<'s>(&self, best: &'s Selection) -> Definitions<'s> {
        let graph = self.builder.graph();
        let inputs = self.leaves.iter().filter_map(|(value, &id)| Some((graph[value.node].meta.full_name()?, id)));
        let mut inputs: Vec<_> = inputs.collect();
        inputs.sort();
        Definitions {
            best,
            roots: self.roots.iter().map(|&root| self.egraph.find(root)).collect(),
            exposed: self.exposed.iter().map(|(id, term)| (self.egraph.find(*id), self.canonicalized(term))).collect(),
            variables: inputs.into_iter().map(|(_, id)| self.egraph.find(id)).collect(),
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
        self.roots.iter().map(|&root| emitter.value(self.egraph.find(root), &Meta::default())).collect()
    }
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
