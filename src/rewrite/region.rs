//! Which nodes go through an e-graph, and in which groups.
//!
//! Regions are runs of the topological order, bounded in size, so that the time is linear in the graph. Whatever a
//! region reads from outside enters as a leaf and is itself computed as written.

use rustc_hash::FxHashMap;

use super::saturate::{Problem, Reach};
use super::{Goal, Log, lines};
use crate::error::Result;
use crate::ir::{Binary, Builder, Graph, Node, NodeId, Op, Origin, Translation, Unary};
use crate::options::Math;

/// The most nodes in one region.
pub(super) const REGION_NODES: usize = 200;
/// From this many on, a region of a program ends where a line does.
const LINES_NODES: usize = 160;
/// Entries of up to this many ops, with nothing shared, are simplified for reading as one formula is.
const MAX_WRITTEN_OUT: usize = 200;
/// The most nodes of one graph that go through an e-graph. The rest have had the linear pass.
const GRAPH_NODES: usize = 20_000;

/// The graph with its regions rewritten, or `None` if it has none.
pub(super) fn rewrite_regions(graph: &Graph, goal: Goal, log: &mut Log) -> Result<Option<Graph>> {
    let uses = graph.use_counts();
    let mut rewritable = rewritable(graph, &uses, goal);
    for flag in rewritable.iter_mut().filter(|flag| **flag).skip(GRAPH_NODES) {
        (*flag, log.cut_short) = (false, true);
    }
    if !rewritable.contains(&true) {
        return Ok(None);
    }
    let is_long = rewritable.iter().filter(|&&flag| flag).count() > REGION_NODES;
    let mut operands = graph.nodes.iter().flat_map(|node| &node.args).map(|arg| arg.node);
    let has_names = operands.any(|id| rewritable[id.index()] && graph[id].meta.name.is_some());
    let has_entries = graph.nodes.iter().any(|node| node.is_entry() || matches!(node.op, Op::Stack(_)));
    let is_one_formula = !has_entries || goal == Goal::Reading && written_out(graph, &rewritable) <= MAX_WRITTEN_OUT;
    let reach = match (has_names || !is_one_formula, is_long) {
        (false, _) => Reach::Everywhere,
        (true, true) if goal == Goal::Reading => Reach::OneLine,
        (true, _) => Reach::Both,
    };
    // A long program is cut where its own lines end, so that a change to one of them moves no cut elsewhere.
    let is_program = is_long && (has_entries || has_names && goal == Goal::Reading);
    let (line_ends, stems) =
        if is_program { (lines::line_ends(graph, &uses), graph.tensor_stems()) } else { Default::default() };
    let is_cut = |last: NodeId, next: NodeId, len: usize| {
        is_program && line_ends[last.index()] && (len >= LINES_NODES || stems.get(&last) != stems.get(&next))
    };
    let mut pass = Pass {
        graph,
        reach,
        uses: &uses,
        goal,
        log,
        builder: Builder::sharing(),
        translation: Translation::new(graph),
        region: Vec::new(),
        waiting: Vec::new(),
    };
    pass.builder.reserve(graph.nodes.len());
    for (id, node) in graph.iter().filter(|(id, node)| uses[id.index()] > 0 || node.is_input()) {
        let reads = |nodes: &[NodeId]| node.args.iter().any(|arg| nodes.binary_search(&arg.node).is_ok());
        if rewritable[id.index()] {
            // A leaf must not depend on its own region, or extraction could close a cycle through it.
            let is_full = pass.region.len() == REGION_NODES
                || pass.region.last().is_some_and(|&last| is_cut(last, id, pass.region.len()));
            if reads(&pass.waiting) || is_full {
                pass.flush();
            }
            pass.region.push(id);
        } else if reads(&pass.region) || reads(&pass.waiting) {
            pass.waiting.push(id);
        } else {
            pass.copy(id);
        }
    }
    pass.flush();
    pass.builder.finish(pass.translation.outputs(graph)).map(Some)
}

/// How many `counted` nodes the outputs have as trees.
fn written_out(graph: &Graph, counted: &[bool]) -> usize {
    let mut sizes = Vec::<usize>::new();
    for (node, &is_counted) in graph.nodes.iter().zip(counted) {
        let operands = node.args.iter().map(|arg| sizes[arg.node.index()]);
        sizes.push(operands.fold(is_counted.into(), usize::saturating_add));
    }
    graph.output_values().map(|value| sizes[value.node.index()]).fold(0, usize::saturating_add)
}

/// For each node, whether the goal lets rules change it.
fn rewritable(graph: &Graph, uses: &[u32], goal: Goal) -> Vec<bool> {
    let mut rewritable = vec![false; graph.nodes.len()];
    let mut is_needed_as_written = vec![false; graph.nodes.len()];
    graph.output_values().for_each(|value| is_needed_as_written[value.node.index()] = true);
    for (id, node) in graph.iter().rev().filter(|(id, _)| uses[id.index()] > 0) {
        let is_free = match goal {
            Goal::Reading | Goal::Speed(Math::Fast) => true,
            _ if node.meta.origin != Origin::User => true,
            // A product that only a derivative's arithmetic reads is part of that arithmetic.
            _ => is_product(graph, node) && !is_needed_as_written[id.index()],
        };
        let is_free = is_free && !node.args.is_empty() && node.types.len() == 1 && !node.op.can_fault(node.ty());
        // An input's entry is a variable like any other.
        let is_free = is_free && !(node.is_entry() && graph[node.args[0].node].is_input());
        rewritable[id.index()] = is_free;
        let is_arithmetic =
            matches!(node.op, Op::Binary(Binary::Add | Binary::Sub | Binary::Div)) || is_product(graph, node);
        if !(is_free && is_arithmetic) {
            node.args.iter().for_each(|arg| is_needed_as_written[arg.node.index()] = true);
        }
    }
    rewritable
}

/// Whether algebra may look into a node that is computed as written. Products and powers regroup with little harm;
/// sums cancel, and a quotient of two variables may be in range when neither is.
pub(super) fn is_product(graph: &Graph, node: &Node) -> bool {
    node.ty().dtype.is_float()
        && match node.op {
            Op::Binary(Binary::Mul) | Op::Unary(Unary::Neg | Unary::Sqrt) | Op::Powi(_) => true,
            Op::Transpose(_) | Op::Matmul => true,
            Op::Binary(Binary::Div) => node.args.iter().any(|&arg| graph.literal(arg).is_some()),
            _ => false,
        }
}

struct Pass<'a> {
    graph: &'a Graph,
    uses: &'a [u32],
    goal: Goal,
    reach: Reach,
    log: &'a mut Log,
    builder: Builder,
    translation: Translation,
    /// The nodes of the open region.
    region: Vec<NodeId>,
    /// Nodes outside the open region that depend on it.
    waiting: Vec<NodeId>,
}

impl Pass<'_> {
    fn copy(&mut self, id: NodeId) {
        let node = &self.graph[id];
        self.builder.set_context(self.translation.meta(&node.meta));
        let results = self.builder.copy(node, &self.translation.values(&node.args));
        self.translation.record(id, results);
    }

    fn flush(&mut self) {
        let region = std::mem::take(&mut self.region);
        if !region.is_empty() && !self.rewrite(&region) {
            self.log.cut_short = true;
            region.into_iter().for_each(|id| self.copy(id));
        }
        std::mem::take(&mut self.waiting).into_iter().for_each(|id| self.copy(id));
    }

    /// Adds the best form of a region to the new graph, unless its e-graph contradicted itself.
    fn rewrite(&mut self, region: &[NodeId]) -> bool {
        let mut problem = Problem::new(&self.builder, self.goal, self.reach, self.log.steps.is_some());
        let mut classes = FxHashMap::default();
        let mut inner_uses: FxHashMap<NodeId, u32> = FxHashMap::default();
        for &id in region {
            let node = &self.graph[id];
            let args: Vec<_> = (node.args.iter())
                .map(|&arg| {
                    *inner_uses.entry(arg.node).or_default() += 1;
                    let verbatim = matches!(node.op, Op::Compare(_));
                    classes
                        .get(&arg.node)
                        .copied()
                        .unwrap_or_else(|| problem.outside(self.translation.value(arg), verbatim))
                })
                .collect();
            classes.insert(id, problem.inside(&node.op, &args, self.translation.meta(&node.meta)));
        }
        let is_root = |id: &&NodeId| self.uses[id.index()] > inner_uses.get(id).copied().unwrap_or(0);
        let roots: Vec<NodeId> = region.iter().filter(is_root).copied().collect();
        let Some(values) = problem.solve(roots.iter().map(|id| classes[id]).collect(), self.log) else { return false };
        roots.into_iter().zip(values).for_each(|(id, value)| self.translation.record(id, smallvec::smallvec![value]));
        true
    }
}
