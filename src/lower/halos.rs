//! Overlapped tiling: runs a chain of stencils block by block, each block with a *halo* of its neighbours' rows.
//!
//! It takes a graph of primitives. A stencil reads other rows than its own, so it cannot share a band with what it reads.
//! This gives each value of the chain a first axis for the blocks, along which it can. The halos are computed twice:
//!
//! ```text
//! v = f(u);  y = v[1:] - v[:-1]      →      v = f(windows of u, 65 rows long and 64 apart);  y = v[:, 1:] - v[:, :-1]
//! ```
//!
//! Only the first rows and the last meet the zeros of a pad, so each of those ends is a block of its own.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::error::Result;
use crate::ir::{Builder, Cut, Expr, Graph, Node, NodeId, Op, Over, Padding, Sliding, Translation, Value};
use crate::options::Options;
use crate::split::axes::Sets;
use crate::target::Target;

type Rows = Range<isize>;

pub(super) fn tile(graph: Graph, options: &Options) -> Result<Graph> {
    let is_local: Vec<_> = graph.nodes.iter().map(|node| is_local(node, options.target)).collect();
    if !graph.iter().any(|(id, node)| is_local[id.index()] && matches!(node.op, Op::Slice(_))) {
        return Ok(graph);
    }
    // A chain ends at any other op. A node's level counts those ends, so that no chain waits for itself.
    let (mut levels, mut sets) = (Vec::<u32>::new(), Sets::default());
    for (id, node) in graph.iter() {
        let continues =
            |arg: &Value| is_local[id.index()] && is_local[arg.node.index()] && row_shift(&graph, node, *arg).is_some();
        let level = |arg: &Value| levels[arg.node.index()] + u32::from(is_local[arg.node.index()] && !continues(arg));
        levels.push(node.args.iter().map(level).max().unwrap_or(0));
        let is_link = |arg: &&Value| continues(arg) && levels[arg.node.index()] == levels[id.index()];
        node.args.iter().filter(is_link).for_each(|arg| sets.join(id, arg.node));
    }
    let mut groups = BTreeMap::<_, Vec<NodeId>>::new();
    graph.ids().for_each(|id| {
        groups.entry((levels[id.index()], is_local[id.index()].then(|| sets.root(id)))).or_default().push(id)
    });

    let uses = graph.use_counts();
    let chains =
        groups.iter().map(|((_, chain), nodes)| chain.and_then(|_| Chain::plan(&graph, nodes, &uses, options.target)));
    let chains: Vec<_> = chains.collect();
    if chains.iter().all(Option::is_none) {
        return Ok(graph);
    }
    let (b, mut translation, mut pieces) = (Builder::sharing(), Translation::new(&graph), FxHashMap::default());
    for (nodes, chain) in groups.values().zip(chains) {
        for (root, three) in chain.as_ref().map_or_else(Vec::new, |chain| chain.build(&b, &translation)) {
            let flat =
                |it: Expr<'_>| it.reshape(&it.shape().splice(0, &[]).splice(0, &[it.shape()[0] * it.shape()[1]])).value;
            translation.record(root, b.add(Op::Concat(0), &three.map(flat)));
            pieces.insert(root, three);
        }
        for (id, node) in nodes.iter().filter(|_| chain.is_none()).map(|&id| (id, &graph[id])) {
            b.set_context(translation.meta(&node.meta));
            let reduced = node.args.first().and_then(|arg| reduced_in_pieces(node, pieces.get(&arg.node)?));
            translation.record(
                id,
                reduced.map_or_else(|| b.copy(node, &translation.values(&node.args)), |it| smallvec![it.value]),
            );
        }
    }
    let outputs = translation.outputs(&graph);
    Ok(b.finish(outputs)?.pruned(true))
}

/// Whether a node is too large for the cache, and each of its rows needs one row of each operand.
fn is_local(node: &Node, target: &Target) -> bool {
    let is_local = match &node.op {
        Op::Slice(cuts) => matches!(cuts[..], [Cut::Range { step: 1, .. }, ..]),
        Op::Pad(padding) => matches!(padding[..], [Padding { between: 0, .. }, ..]),
        op => op.is_pointwise() && !op.can_fault(node.ty()),
    };
    is_local && node.ty().shape.size() >= target.min_halo_elements
}

/// What a local node adds to a row to find its operand's; or `None` if that operand is the same for all rows.
fn row_shift(graph: &Graph, node: &Node, arg: Value) -> Option<isize> {
    let (own, operand) = (&node.ty().shape, graph.shape(arg));
    match &node.op {
        Op::Slice(cuts) if let Cut::Range { start, .. } = cuts[0] => Some(start as isize),
        Op::Pad(padding) => Some(-(padding[0].before as isize)),
        _ => (operand.rank() == own.rank() && operand[0] == own[0]).then_some(0),
    }
}

/// A reduction across rows needs no copy of the pieces side by side.
fn reduced_in_pieces<'b>(node: &Node, pieces: &[Expr<'b>; 3]) -> Option<Expr<'b>> {
    let Op::Reduce(op, over @ Over { axes, .. }) = &node.op else { return None };
    let (combine, _) = op.monoid(node.ty().dtype).filter(|_| axes.contains(&0))?;
    let over = Over { axes: [0].into_iter().chain(axes.iter().map(|axis| axis + 1)).collect(), keep: over.keep };
    let totals = pieces.map(|piece| piece.reduce(*op, &over).reshape(&node.ty().shape));
    totals.into_iter().reduce(|total, more| total.builder.apply(Op::Binary(combine), &[total, more]))
}

struct Chain<'g> {
    graph: &'g Graph,
    /// In order.
    nodes: &'g [NodeId],
    /// Those that something outside reads.
    roots: Vec<NodeId>,
    /// The rows of the roots before the first whole block, the rows in a block, and the number of those.
    head: isize,
    block: isize,
    blocks: isize,
}

impl<'g> Chain<'g> {
    /// `None` unless a computed value needs a halo, and there are enough blocks for threads to share.
    fn plan(graph: &'g Graph, nodes: &'g [NodeId], uses: &[u32], target: &Target) -> Option<Self> {
        let mut inner_uses = FxHashMap::<NodeId, u32>::default();
        nodes.iter().flat_map(|&id| &graph[id].args).for_each(|arg| *inner_uses.entry(arg.node).or_default() += 1);
        let roots =
            nodes.iter().copied().filter(|id| uses[id.index()] > inner_uses.get(id).copied().unwrap_or(0)).collect();
        let chain = Self { graph, nodes, roots, head: 0, block: 0, blocks: 0 };

        let reaches = chain.needs(|_| 0..1, false);
        let is_computed = |id: &&NodeId| !matches!(graph[**id].op, Op::Slice(_));
        let halo = nodes.iter().filter(is_computed).filter_map(|id| Some(reaches.get(&id.value())?.len() - 1)).max()?;
        let row_bytes = nodes.iter().map(|&id| graph[id].ty().row().bytes()).max()?;
        let block = (target.halo_block_bytes / row_bytes).max(target.min_block_over_halo * halo).max(1) as isize;
        let head = reaches.values().map(|rows| -rows.start).max()?.max(1);
        let room = reaches.iter().map(|(&value, rows)| graph.shape(value)[0] as isize - head - rows.end).min()?;
        (halo > 0 && room / block >= target.min_member_tasks as isize).then_some(Self {
            head,
            block,
            blocks: room / block,
            ..chain
        })
    }

    /// For each value, the span of the rows that these rows of the roots need. Unless it `is_clipped`, pads count as endless.
    fn needs(&self, of_root: impl Fn(NodeId) -> Rows, is_clipped: bool) -> FxHashMap<Value, Rows> {
        let mut needs: FxHashMap<_, _> = self.roots.iter().map(|&root| (root.value(), of_root(root))).collect();
        for &id in self.nodes.iter().rev() {
            let Some(own) = needs.get(&id.value()).cloned() else { continue };
            for &arg in &self.graph[id].args {
                let Some(rows) = self.rows_of(arg, id, &own, is_clipped).filter(|rows| !rows.is_empty()) else {
                    continue;
                };
                let span = needs.entry(arg).or_insert(rows.clone());
                *span = span.start.min(rows.start)..span.end.max(rows.end);
            }
        }
        needs
    }

    /// The rows of an operand that go into some of a node's own; or `None` if it is the same for all.
    fn rows_of(&self, arg: Value, id: NodeId, own: &Rows, is_clipped: bool) -> Option<Rows> {
        let (shift, shape) = (row_shift(self.graph, &self.graph[id], arg)?, self.graph.shape(arg));
        let moved = |row: isize| if is_clipped { (row + shift).clamp(0, shape[0] as isize) } else { row + shift };
        Some(moved(own.start)..moved(own.end))
    }

    /// For each root, its first rows, its whole blocks and its last rows, each with an axis for the blocks.
    fn build<'b>(&self, b: &'b Builder, translation: &Translation) -> Vec<(NodeId, [Expr<'b>; 3])> {
        let Self { head, block, blocks, .. } = *self;
        let parts = [
            self.part(b, translation, 1, &|_| 0..head),
            self.part(b, translation, blocks as usize, &|_| head..head + block),
            self.part(b, translation, 1, &|root| head + blocks * block..self.graph[root].ty().shape[0] as isize),
        ];
        self.roots.iter().enumerate().map(|(position, &root)| (root, parts.each_ref().map(|it| it[position]))).collect()
    }

    /// The roots in so many blocks, of which the first has these rows.
    fn part<'b>(
        &self,
        b: &'b Builder,
        translation: &Translation,
        blocks: usize,
        of_root: &dyn Fn(NodeId) -> Rows,
    ) -> Vec<Expr<'b>> {
        let (needs, mut built) = (self.needs(of_root, true), FxHashMap::<Value, Expr<'b>>::default());
        let take = |built: &FxHashMap<Value, Expr<'b>>, value: Value, rows: Rows| match built.get(&value) {
            Some(&whole) if needs[&value] == rows => whole,
            Some(whole) => whole.slice_axis(1, Cut::span((rows.start - needs[&value].start) as usize, rows.len())),
            None => {
                let (taps, stride) = (rows.len(), self.block as usize);
                let sliding = Sliding { len: (blocks - 1) * stride + taps, taps, stride, ..Sliding::UNIT };
                let reached =
                    b.expr(translation.value(value)).slice_axis(0, Cut::span(rows.start as usize, sliding.len));
                reached.apply(Op::Window(0, sliding))
            }
        };
        for (id, node, own) in self.nodes.iter().filter_map(|&id| Some((id, &self.graph[id], needs.get(&id.value())?)))
        {
            b.set_context(translation.meta(&node.meta));
            let rows_of = |arg: Value| self.rows_of(arg, id, own, true);
            let operand = |&arg: &Value| {
                rows_of(arg).map_or_else(|| b.expr(translation.value(arg)), |rows| take(&built, arg, rows))
            };
            let result = match (&node.op, rows_of(node.args[0])) {
                (_, Some(rows)) if rows.is_empty() => {
                    b.zeros(&node.ty().with_shape(node.ty().shape.splice(0, &[blocks, own.len()])))
                }
                (Op::Pad(padding), Some(rows)) => {
                    let before = (rows.start + padding[0].before as isize - own.start) as usize;
                    let along_rows = Padding { before, after: own.len() - before - rows.len(), between: 0 };
                    operand(&node.args[0]).padded([&[Padding::default(), along_rows], &padding[1..]].concat())
                }
                (Op::Slice(cuts), _) => operand(&node.args[0])
                    .apply(Op::Slice([&[Cut::span(0, blocks), Cut::span(0, own.len())], &cuts[1..]].concat())),
                (op, _) => b.apply(op.clone(), &Vec::from_iter(node.args.iter().map(operand))),
            };
            built.insert(id.value(), result);
        }
        self.roots.iter().map(|&root| take(&built, root.value(), of_root(root))).collect()
    }
}
