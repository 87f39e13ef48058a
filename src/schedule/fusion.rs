//! Decides where each value is computed.
//!
//! Work is ordered in *stages*. Within a stage, everything over one index space is one *nest*, whether it belongs to
//! the forward or the backward computation. A value crosses into a later stage only if it has to be complete first:
//! because it is reduced, or read at other indices than its own. Cheap values are not stored even then, but computed
//! again by each nest that reads them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::view;
use crate::data::Shape;
use crate::ir::{Binary, Graph, Node, NodeId, Op, Unary, Value};
use crate::kernel::Operation;

/// The most ops that a nest repeats to avoid loading their result.
const MAX_INLINE_WEIGHT: u32 = 8;
/// The most ops in one vector loop, and in one run of scalar code. Cranelift gives each spilled value a stack slot, and
/// its time grows faster than the code.
const MAX_VECTOR_WEIGHT: u32 = 300;
const MAX_SCALAR_WEIGHT: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Computed again wherever it is read.
    Inline,
    /// Computed once, in one nest, and stored if another reads it.
    Computed,
    /// Always in a buffer: an input, a constant, or the result of an op that is not elementwise.
    Stored,
}

/// One thing that a nest does for each element.
#[derive(Clone, Copy, Debug)]
pub(super) enum Job {
    Compute(NodeId),
    /// Feeds one operand of a reduction, a pad, a concatenation or a scatter into that node's buffer.
    Feed(NodeId, usize),
    /// Writes the output at this position.
    Output(usize),
}

pub(super) struct Nest {
    /// The lengths of the axes that are longer than 1.
    pub space: Shape,
    /// In topological order.
    pub jobs: Vec<Job>,
}

pub(super) enum Work {
    Fused(Nest),
    /// An op that fuses with nothing.
    Unfused(NodeId),
}

pub(super) struct Fusion {
    pub work: Vec<Work>,
    pub uses: Vec<u32>,
    placements: Vec<Placement>,
}

#[derive(Clone, Copy)]
struct Placement {
    role: Role,
    /// The ops that computing it takes, with the inlined ones.
    weight: u32,
    /// The first stage in which a nest over its own shape can read it.
    stage: u32,
    /// The first stage in which it can be read at any index.
    settled: u32,
}

/// A job and its place.
struct Slot {
    stage: u32,
    space: Shape,
    /// A scatter cannot run in parallel, so it has a nest of its own.
    alone: Option<NodeId>,
    after: NodeId,
    job: Job,
}

impl Fusion {
    pub fn new(graph: &Graph) -> Self {
        let uses = graph.use_counts();
        let placements = place(graph, &uses);
        let mut fusion = Self { work: Vec::new(), uses, placements };
        let mut slots = fusion.sinks(graph);
        fusion.add_computations(graph, &mut slots);
        fusion.work = fusion.order(graph, slots);
        fusion
    }

    pub fn role(&self, id: NodeId) -> Role {
        self.placements[id.index()].role
    }

    /// Whether an output's node is written straight into that output's buffer.
    pub fn owns_output(&self, graph: &Graph, id: NodeId) -> bool {
        self.role(id) != Role::Inline && !graph[id].args.is_empty()
    }

    fn of(&self, value: Value) -> Placement {
        self.placements[value.node.index()]
    }

    fn live<'g>(&self, graph: &'g Graph) -> impl DoubleEndedIterator<Item = (NodeId, &'g Node)> {
        graph.iter().filter(|(id, _)| self.uses[id.index()] > 0)
    }

    /// The jobs that write results, each as early as it can run: that is where the value and the gradient meet.
    fn sinks(&self, graph: &Graph) -> Vec<Slot> {
        let at = |value: Value, after, job| Slot {
            stage: self.of(value).stage,
            space: graph.shape(value).squeezed(),
            alone: None,
            after,
            job,
        };
        let mut slots = Vec::new();
        for (id, node) in self.live(graph) {
            match node.op {
                Op::Reduce(..) | Op::Pad(_) | Op::Concat(_) => {
                    let feed = |position| at(fed(graph, node, position), id, Job::Feed(id, position));
                    slots.extend((0..node.args.len()).map(feed));
                }
                Op::ScatterAdd(axis) => {
                    let space = node.ty().shape.splice(axis, graph.shape(node.args[1])).squeezed();
                    let stage = self.placements[id.index()].stage - 1;
                    slots.push(at(node.args[0], id, Job::Feed(id, 0)));
                    slots.push(Slot { stage, space, alone: Some(id), after: id, job: Job::Feed(id, 2) });
                }
                _ => {}
            }
        }
        let mut written = FxHashSet::default();
        for (position, value) in graph.output_values().enumerate() {
            if !(self.owns_output(graph, value.node) && written.insert(value)) {
                slots.push(at(unreshaped(graph, value), value.node, Job::Output(position)));
            }
        }
        slots.retain(|slot| slot.space.size() > 0);
        slots
    }

    /// Adds the computed values. Each moves as late as it can if it joins a nest there, and so need not be stored.
    fn add_computations(&self, graph: &Graph, slots: &mut Vec<Slot>) {
        let mut deadlines = vec![u32::MAX; graph.nodes.len()];
        let mut nests: FxHashSet<_> = slots.iter().map(|slot| (slot.stage, slot.space.clone())).collect();
        graph.output_values().for_each(|value| deadlines[value.node.index()] = self.of(value).stage);
        for (id, node) in self.live(graph).rev() {
            let Placement { role, stage: earliest, .. } = self.placements[id.index()];
            let mut stage = deadlines[id.index()];
            if role == Role::Computed {
                let space = node.ty().shape.squeezed();
                if stage < earliest || !nests.contains(&(stage, space.clone())) {
                    stage = earliest;
                    nests.insert((stage, space.clone()));
                }
                slots.push(Slot { stage, space, alone: None, after: id, job: Job::Compute(id) });
            }
            for (position, &arg) in node.args.iter().enumerate() {
                let deadline = match role {
                    Role::Stored => self.of(arg).stage,
                    _ if reads_own_index(graph, node, position) => stage,
                    _ => stage.saturating_sub(1),
                };
                deadlines[arg.node.index()] = deadlines[arg.node.index()].min(deadline);
            }
        }
    }

    /// Groups the slots into nests of bounded size, and sorts all work by stage.
    fn order(&self, graph: &Graph, mut slots: Vec<Slot>) -> Vec<Work> {
        let alone = self.live(graph).filter(|(_, node)| runs_alone(&node.op));
        let mut work: Vec<_> =
            alone.map(|(id, _)| (self.placements[id.index()].stage - 1, Work::Unfused(id))).collect();
        slots.sort_by_key(|slot| (slot.after, matches!(slot.job, Job::Output(_))));
        let mut open: FxHashMap<_, (usize, u32)> = FxHashMap::default();
        for Slot { stage, space, alone, job, .. } in slots {
            let weight = match job {
                Job::Compute(id) => self.placements[id.index()].weight,
                _ => MAX_INLINE_WEIGHT / 2,
            };
            let limit = if space.rank() == 0 { MAX_SCALAR_WEIGHT } else { MAX_VECTOR_WEIGHT };
            let (position, total) = open.entry((stage, space.clone(), alone)).or_insert((0, limit));
            if *total + weight > limit {
                (*position, *total) = (work.len(), 0);
                work.push((stage, Work::Fused(Nest { space, jobs: Vec::new() })));
            }
            *total += weight;
            if let Work::Fused(nest) = &mut work[*position].1 {
                nest.jobs.push(job);
            }
        }
        work.sort_by_key(|&(stage, _)| stage);
        work.into_iter().map(|(_, work)| work).collect()
    }
}

/// A value before its last reshapes, which has the same elements in the same order. Copied in that shape, it can stay in
/// the band that makes it.
pub(super) fn unreshaped(graph: &Graph, mut value: Value) -> Value {
    while let Op::Reshape(_) = graph[value.node].op {
        value = graph[value.node].args[0];
    }
    value
}

/// What is fed into a node for one of its operands. A part of a concatenation along the first axis is one run of elements.
pub(super) fn fed(graph: &Graph, node: &Node, position: usize) -> Value {
    if node.op == Op::Concat(0) { unreshaped(graph, node.args[position]) } else { node.args[position] }
}

/// The role and the earliest stage of each node.
fn place(graph: &Graph, uses: &[u32]) -> Vec<Placement> {
    let needs_buffer = needs_buffer(graph, uses);
    let mut placements: Vec<Placement> = Vec::with_capacity(graph.nodes.len());
    for (id, node) in graph.iter() {
        let args = || node.args.iter().map(|arg| placements[arg.node.index()]);
        let latest = |stage: fn(Placement) -> u32| args().map(stage).max().unwrap_or(0);
        let stored = |stage| Placement { role: Role::Stored, weight: 0, stage, settled: stage };
        let placement = match node.op {
            Op::Input(_) | Op::Constant(_) => stored(0),
            Op::Fill(_, ref shape) if shape.size() == 0 => stored(0),
            Op::Reduce(..) | Op::Pad(_) | Op::Concat(_) => stored(latest(|arg| arg.stage) + 1),
            _ if runs_alone(&node.op) => stored(latest(|arg| arg.settled) + 1),
            Op::ScatterAdd(_) => {
                stored(latest(|arg| arg.settled).max(placements[node.args[0].node.index()].stage + 1) + 1)
            }
            _ => {
                let is_own = |position| reads_own_index(graph, node, position);
                let stage = args().enumerate().map(|(i, arg)| if is_own(i) { arg.stage } else { arg.settled }).max();
                let inlined = args().filter(|arg| arg.role == Role::Inline).map(|arg| arg.weight).sum::<u32>();
                let weight = inlined + u32::from(!node.args.is_empty());
                // Storing this instead of an operand that nothing else reads is never worse.
                let ends_chain = node.args.iter().zip(args()).enumerate().any(|(position, (value, arg))| {
                    arg.role == Role::Computed && uses[value.node.index()] == 1 && is_own(position)
                });
                let stage = stage.unwrap_or(0);
                if needs_buffer[id.index()] || ends_chain || weight > MAX_INLINE_WEIGHT || is_dear(node) {
                    Placement { role: Role::Computed, weight: weight.max(1), stage, settled: stage + 1 }
                } else {
                    Placement { role: Role::Inline, weight, stage, settled: latest(|arg| arg.settled) }
                }
            }
        };
        placements.push(placement);
    }
    placements
}

/// For each node, whether something reads it by its address.
fn needs_buffer(graph: &Graph, uses: &[u32]) -> Vec<bool> {
    let mut needs = vec![false; graph.nodes.len()];
    for (_, node) in graph.iter().filter(|(id, _)| uses[id.index()] > 0) {
        match node.op {
            Op::Reshape(_) if view::is_transparent(&node.op, graph.shape(node.args[0])) => {}
            Op::Reshape(_) | Op::Gather(_) => needs[node.args[0].node.index()] = true,
            Op::Matmul => {
                // The library takes strides, so views need no copy.
                for mut id in node.args.iter().map(|arg| arg.node) {
                    while graph[id].op.is_view() {
                        id = graph[id].args[0].node;
                    }
                    needs[id.index()] = true;
                }
            }
            _ if runs_alone(&node.op) => node.args.iter().for_each(|arg| needs[arg.node.index()] = true),
            _ => {}
        }
    }
    needs
}

fn runs_alone(op: &Op) -> bool {
    matches!(op, Op::Cumsum(_) | Op::Cumprod(_) | Op::Matmul | Op::Linalg(_) | Op::Control(..))
}

/// Whether an op must not be repeated: it is slow, or it can fail and so has to see every element.
fn is_dear(node: &Node) -> bool {
    match node.op {
        Op::Unary(Unary::Sqrt) | Op::Binary(Binary::Div | Binary::Rem) | Op::Gather(_) | Op::TripCount(_) => true,
        Op::Unary(op) => Operation::Unary(op).is_call(node.ty().dtype),
        Op::Binary(op) => Operation::Binary(op).is_call(node.ty().dtype),
        _ => false,
    }
}

/// Whether each element of `node` reads just the corresponding element of the operand at `position`.
fn reads_own_index(graph: &Graph, node: &Node, position: usize) -> bool {
    let (operand, result) = (graph.shape(node.args[position]), &node.ty().shape);
    match node.op {
        Op::Reshape(_) => operand.squeezed() == result.squeezed(),
        Op::Broadcast(_) => operand.size() == result.size(),
        _ => node.op.is_pointwise() && operand.size() == result.size(),
    }
}
