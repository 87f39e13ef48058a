//! Accumulates a Jacobian by vertex elimination.
//!
//! In the graph of a function's scalars, each edge carries a partial derivative, and an entry of the Jacobian is the sum
//! over all paths of their products. Eliminating a vertex joins each edge into it with each edge out of it. Forward mode
//! eliminates from the sources on, and reverse mode from the targets back. An order that goes by the graph's shape takes
//! fewer operations than either, since it first sums up what lies between two narrow places, such as a rotation.
//!
//! The best order is NP-hard to find, so a few are played through and the cheapest is taken. This module only counts: it
//! gives a [`Plan`] of products and sums, and builds no nodes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

/// The most products and sums that an order may take. This bounds the compile time.
const MAX_STEPS: usize = 150_000;

/// Vertices are in topological order.
pub(crate) type Vertex = usize;

/// What an edge's slope is, as far as the cost of using it goes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Zero,
    /// 1 or -1.
    Unit,
    Constant,
    Variable,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub from: Vertex,
    pub to: Vertex,
    pub kind: Kind,
}

/// How a slope comes about, from earlier steps.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// It is that of the given edge at this position.
    Given(usize),
    Product(usize, usize),
    Sum(usize, usize),
}

/// The first `sources` vertices have no edges into them, and the last `targets` none out of them.
pub(super) struct Problem<'e> {
    pub edges: &'e [Edge],
    pub vertices: usize,
    pub sources: usize,
    pub targets: usize,
    /// Whether the Jacobian is symmetric, so that one triangle of it does.
    pub is_symmetric: bool,
}

pub(super) struct Plan {
    pub steps: Vec<(Step, Edge)>,
    /// The step that gives each entry, by target and then by source. It is `None` where no path leads.
    pub entries: Vec<Option<usize>>,
}

#[derive(Clone, Copy)]
enum Order {
    Forward,
    Reverse,
    /// Markowitz's: the vertex that is cheapest now.
    Cheapest,
    /// The vertex that is cheapest now beside what it may cost later, when all that it is connected to are neighbours.
    Relative,
}

impl Problem<'_> {
    /// The cheapest of the plans that are tried, unless all are too long.
    pub fn solve(&self) -> Option<Plan> {
        let reach = self.reach();
        let orders = [Order::Forward, Order::Reverse, Order::Cheapest, Order::Relative];
        let plans = orders.into_iter().filter_map(|order| Elimination::new(self).run(order, &reach));
        plans.flat_map(|plan| self.triangles(plan)).min_by_key(Plan::cost)
    }

    /// A symmetric Jacobian from either of its triangles.
    fn triangles(&self, plan: Plan) -> Vec<Plan> {
        let n = self.sources;
        let mirrored = |is_taken: fn(&usize, &usize) -> bool| {
            let at = |row, column| if is_taken(&row, &column) { row * n + column } else { column * n + row };
            Plan { steps: plan.steps.clone(), entries: (0..n * n).map(|it| plan.entries[at(it / n, it % n)]).collect() }
        };
        if self.is_symmetric { vec![mirrored(usize::ge), mirrored(usize::le)] } else { vec![plan] }
    }

    /// For each vertex, how many sources it depends on and how many targets depend on it.
    fn reach(&self) -> Vec<[usize; 2]> {
        let count = |ends: std::ops::Range<Vertex>, edges: &mut dyn Iterator<Item = (Vertex, Vertex)>| {
            let words = ends.len().div_ceil(64);
            let mut bits = vec![0u64; self.vertices * words];
            ends.enumerate().for_each(|(bit, vertex)| bits[vertex * words + bit / 64] = 1 << (bit % 64));
            for (from, to) in edges {
                (0..words).for_each(|word| bits[to * words + word] |= bits[from * words + word]);
            }
            bits.chunks(words).map(|set| set.iter().map(|word| word.count_ones() as usize).sum()).collect::<Vec<_>>()
        };
        let edges = || self.edges.iter().filter(|edge| edge.kind != Kind::Zero);
        let sources = count(0..self.sources, &mut edges().map(|edge| (edge.from, edge.to)));
        let targets = count(self.first_target()..self.vertices, &mut edges().rev().map(|edge| (edge.to, edge.from)));
        sources.into_iter().zip(targets).map(<[usize; 2]>::from).collect()
    }

    fn first_target(&self) -> Vertex {
        self.vertices - self.targets
    }
}

impl Plan {
    /// For each step, whether an entry needs it. One that `is_known` needs no others.
    pub fn needed(&self, is_known: impl Fn(Kind) -> bool) -> Vec<bool> {
        let mut needed = vec![false; self.steps.len()];
        self.entries.iter().flatten().for_each(|&step| needed[step] = true);
        for (position, &(step, edge)) in self.steps.iter().enumerate().rev() {
            if let (true, Step::Product(a, b) | Step::Sum(a, b)) = (needed[position] && !is_known(edge.kind), step) {
                (needed[a], needed[b]) = (true, true);
            }
        }
        needed
    }

    /// The operations that are left once zeros, ones and constants are folded.
    fn cost(&self) -> usize {
        let least = |a: usize, b: usize| self.steps[a].1.kind.min(self.steps[b].1.kind);
        let is_paid = |&(step, edge): &(Step, Edge)| match step {
            _ if edge.kind != Kind::Variable => false,
            Step::Given(_) => false,
            Step::Product(a, b) => least(a, b) > Kind::Unit,
            Step::Sum(a, b) => least(a, b) > Kind::Zero,
        };
        self.steps.iter().zip(self.needed(|kind| kind != Kind::Variable)).filter(|it| it.1 && is_paid(it.0)).count()
    }
}

struct Elimination<'p> {
    problem: &'p Problem<'p>,
    steps: Vec<(Step, Edge)>,
    /// For each vertex, the step that gives the slope of the edge from each of its predecessors.
    into: Vec<FxHashMap<Vertex, usize>>,
    out_of: Vec<FxHashSet<Vertex>>,
}

impl<'p> Elimination<'p> {
    fn new(problem: &'p Problem<'p>) -> Self {
        let (into, out_of) =
            (vec![FxHashMap::default(); problem.vertices], vec![FxHashSet::default(); problem.vertices]);
        let mut elimination = Self { problem, steps: Vec::new(), into, out_of };
        problem.edges.iter().enumerate().for_each(|(position, &edge)| elimination.add(Step::Given(position), edge));
        elimination
    }

    fn run(mut self, order: Order, reach: &[[usize; 2]]) -> Option<Plan> {
        let inner = self.problem.sources..self.problem.first_target();
        // A vertex's rank changes with its edges. The heap keeps the stale ones, which are told by `ranks`.
        let mut ranks: Vec<_> = (0..self.problem.vertices).map(|it| Some(self.rank(it, order, reach[it]))).collect();
        let mut heap: BinaryHeap<_> = inner.clone().map(|vertex| Reverse((ranks[vertex], vertex))).collect();
        while let Some(Reverse((rank, vertex))) = heap.pop() {
            if ranks[vertex] != rank {
                continue;
            }
            ranks[vertex] = None;
            for neighbour in self.eliminate(vertex).into_iter().filter(|it| inner.contains(it)) {
                let rank = Some(self.rank(neighbour, order, reach[neighbour]));
                if std::mem::replace(&mut ranks[neighbour], rank) != rank {
                    heap.push(Reverse((rank, neighbour)));
                }
            }
            if self.steps.len() > MAX_STEPS {
                return None;
            }
        }
        let rows = self.into[inner.end..].iter();
        let entries = rows.flat_map(|row| (0..inner.start).map(|source| row.get(&source).copied())).collect();
        Some(Plan { steps: self.steps, entries })
    }

    /// The vertex of the least rank goes next. In every order, one that costs nothing goes first.
    fn rank(&self, vertex: Vertex, order: Order, [sources, targets]: [usize; 2]) -> i64 {
        let tally = |steps: &mut dyn Iterator<Item = usize>| {
            let mut counts = [0i64; 4];
            steps.for_each(|step| counts[self.steps[step].1.kind as usize] += 1);
            counts
        };
        let [_, units_in, constants_in, variables_in] = tally(&mut self.into[vertex].values().copied());
        let [_, units_out, constants_out, variables_out] =
            tally(&mut self.out_of[vertex].iter().map(|&to| self.into[to][&vertex]));
        let (ins, outs) = (units_in + constants_in + variables_in, units_out + constants_out + variables_out);
        let products = (ins - units_in) * (outs - units_out) - constants_in * constants_out;
        // Each edge more is one more sum in the end.
        let cost = products + ins * outs - ins - outs;
        match order {
            Order::Forward | Order::Reverse if cost <= 0 => i64::MIN,
            Order::Forward => vertex as i64,
            Order::Reverse => -(vertex as i64),
            Order::Cheapest => cost,
            Order::Relative => cost - (sources * targets) as i64,
        }
    }

    /// Returns the vertex's neighbours.
    fn eliminate(&mut self, vertex: Vertex) -> Vec<Vertex> {
        let (into, out_of) = (std::mem::take(&mut self.into[vertex]), std::mem::take(&mut self.out_of[vertex]));
        for &to in &out_of {
            let second = self.into[to].remove(&vertex).expect("edges are kept at both ends");
            for (&from, &first) in &into {
                let kinds = [first, second].map(|step| self.steps[step].1.kind);
                let kind = if kinds.contains(&Kind::Zero) { Kind::Zero } else { kinds[0].max(kinds[1]) };
                self.add(Step::Product(second, first), Edge { from, to, kind });
            }
        }
        into.keys().for_each(|&from| _ = self.out_of[from].remove(&vertex));
        into.into_keys().chain(out_of).collect()
    }

    /// Adds an edge, to the one that is there already if there is one.
    fn add(&mut self, step: Step, edge: Edge) {
        self.steps.push((step, edge));
        if let Some(&earlier) = self.into[edge.to].get(&edge.from) {
            let kinds = [self.steps[earlier].1.kind, edge.kind];
            let at_least = if kinds.contains(&Kind::Zero) { Kind::Zero } else { Kind::Constant };
            let kind = kinds[0].max(kinds[1]).max(at_least);
            self.steps.push((Step::Sum(earlier, self.steps.len() - 1), Edge { kind, ..edge }));
        }
        self.into[edge.to].insert(edge.from, self.steps.len() - 1);
        self.out_of[edge.from].insert(edge.to);
    }
}
