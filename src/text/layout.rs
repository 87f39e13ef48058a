//! Which values of a formula get a line of their own, and what those are called.
//!
//! A value that the user named always does. A made-up name starts with the nearest of the user's and is numbered among
//! those, so that a change to one line of a program renames nothing elsewhere.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::data::DType;
use crate::ir::{Graph, NodeId, Op, Stems};

/// A shared subexpression of fewer ops than this is repeated.
const MIN_TEMPORARY: usize = 3;
/// In a formula of tensors, one of this many ops never is. An op with axes or a shape is long in print, and counts twice.
const MIN_TENSOR_TEMPORARY: usize = 5;

/// Entries of up to this many ops in all are each written out.
const MAX_INLINE_ENTRIES: usize = 120;

/// Which of the values that are read more than once get a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    /// The longer ones, where that makes the formula much shorter.
    WhereShorter,
    /// All, unless the whole is short.
    UnlessShort,
    /// All, so that the formula has as many operations as the graph.
    Always,
}

pub(super) struct Layout {
    /// The user's name for each value that keeps it.
    given: FxHashMap<NodeId, String>,
    is_shared: Vec<bool>,
    stems: Stems,
    /// How many names have been made up from each stem.
    counts: FxHashMap<Arc<str>, usize>,
    taken: FxHashSet<String>,
}

impl Layout {
    pub fn new(graph: &Graph, uses: &[u32], stems: Stems, results: &[String], float: DType, sharing: Sharing) -> Self {
        // A line that others read is no result, and a number takes the dtype of the formula.
        let is_kept = |id: NodeId, name: &String| {
            !results.contains(name) && graph.literal(id.value()).is_none_or(|number| number.dtype() == float)
        };
        let computed = graph.iter().filter(|(id, node)| uses[id.index()] > 0 && !node.is_input());
        let given: FxHashMap<_, _> =
            computed.filter_map(|(id, node)| Some((id, node.meta.full_name().filter(|it| is_kept(id, it))?))).collect();
        let inputs = graph.inputs().map(|(id, _)| graph.display_name(id));
        Self {
            is_shared: shared(graph, uses, &given, sharing),
            stems,
            counts: FxHashMap::default(),
            taken: inputs.chain(results.iter().cloned()).chain(given.values().cloned()).collect(),
            given,
        }
    }

    pub fn has_line(&self, id: NodeId) -> bool {
        self.is_shared[id.index()] || self.given.contains_key(&id)
    }

    /// The name for a value's line: `w` if the user called it so, and else `w_t1`, `dw_t1` or `t1`.
    pub fn name(&mut self, id: NodeId) -> String {
        if let Some(name) = self.given.get(&id) {
            return name.clone();
        }
        let stem = self.stems.get(&id).cloned().unwrap_or_default();
        let (separator, count) =
            (if stem.is_empty() { "" } else { "_" }, self.counts.entry(Arc::clone(&stem)).or_default());
        loop {
            *count += 1;
            let name = format!("{stem}{separator}t{count}");
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }

    /// About the longest name that a line may get.
    pub fn longest_name(&self) -> usize {
        let stems = self.stems.values().map(|stem| stem.chars().count() + "_t1000".len());
        self.taken.iter().map(|name| name.chars().count()).chain(stems).max().unwrap_or(0)
    }
}

/// For each node, whether it gets a line because it is read more than once. A short formula of scalars has no such lines.
fn shared(graph: &Graph, uses: &[u32], given: &FxHashMap<NodeId, String>, sharing: Sharing) -> Vec<bool> {
    let cut_at = |min_size: usize| {
        let (mut sizes, mut cuts, mut total) = (Vec::<usize>::new(), Vec::new(), 0usize);
        for (id, node) in graph.iter() {
            let own = match node.op {
                Op::Constant(_) if node.ty().shape.rank() > 0 => node.ty().shape.size(),
                Op::Reduce(..) | Op::Matmul | Op::Reshape(_) | Op::Transpose(_) | Op::Pad(_) => 2,
                _ => usize::from(!node.args.is_empty() && !node.is_entry()),
            };
            let size = node.args.iter().fold(own, |size, arg| size.saturating_add(sizes[arg.node.index()]));
            let is_cut = uses[id.index()] > 1 && size >= min_size && min_size < usize::MAX || given.contains_key(&id);
            total = total.saturating_add(if is_cut { size.saturating_add(2) } else { 0 });
            sizes.push(if is_cut { 0 } else { size });
            cuts.push(is_cut);
        }
        (graph.output_values().fold(total, |total, value| total.saturating_add(sizes[value.node.index()])), cuts)
    };
    if sharing != Sharing::WhereShorter {
        let (size, none) = cut_at(usize::MAX);
        let is_short = sharing == Sharing::UnlessShort && given.is_empty() && size <= MAX_INLINE_ENTRIES;
        return if is_short { none } else { cut_at(1).1 };
    }
    let has_tensors = graph.nodes.iter().any(|node| node.ty().shape.rank() > 0);
    let ((inline_size, few), (shared_size, many)) =
        (cut_at(if has_tensors { MIN_TENSOR_TEMPORARY } else { usize::MAX }), cut_at(MIN_TEMPORARY));
    if !given.is_empty() || inline_size > 2 * shared_size + 40 { many } else { few }
}
