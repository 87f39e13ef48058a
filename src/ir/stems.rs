//! Which of the user's names each op belongs to. The ops of `w = a*b + c` all go by `w`, and their derivatives by `dw`.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Graph, Meta, NodeId, Origin, Scope};

pub(crate) type Stems = FxHashMap<NodeId, Arc<str>>;

/// A scope with more ops than this is too crowded to draw op by op.
const MAX_DRAWN: usize = 30;

impl Graph {
    /// For each of some nodes in order, what made-up names for it start with.
    pub fn stems(&self, nodes: impl DoubleEndedIterator<Item = NodeId>) -> Stems {
        self.inherited(nodes, Stems::default(), |meta| meta.name.as_ref().or(meta.stem.as_ref()))
    }

    /// The same for all nodes. Where the user names their values, a result's name counts as one of theirs.
    pub fn all_stems(&self) -> Stems {
        let has_names = self.nodes.iter().any(|node| !node.is_input() && node.meta.name.is_some());
        let results = if has_names { self.result_stems() } else { Stems::default() };
        self.inherited(self.ids(), results, |meta| meta.name.as_ref().or(meta.stem.as_ref()))
    }

    /// For each node, the tensor that it helps to compute. The parts of a tensor that was split all go by that.
    pub fn tensor_stems(&self) -> Stems {
        self.inherited(self.ids(), self.result_stems(), |meta| {
            meta.name.as_ref().filter(|_| !meta.is_part()).or(meta.stem.as_ref())
        })
    }

    /// For the ops of crowded scopes, the tensor that each is drawn as a part of.
    pub fn groups(&self) -> Stems {
        let mut counts = FxHashMap::<&Scope, usize>::default();
        self.nodes
            .iter()
            .filter(|node| !node.args.is_empty())
            .for_each(|node| *counts.entry(&node.meta.scope).or_default() += 1);
        let mut groups = self.tensor_stems();
        let is_crowded = |scope: &Scope| counts.get(scope).is_some_and(|&count| count > MAX_DRAWN);
        groups.retain(|&id, _| !self[id].is_input() && is_crowded(&self[id].meta.scope));
        groups
    }

    fn result_stems(&self) -> Stems {
        let local = |name: String| name.rsplit('/').next().unwrap_or_default().into();
        self.output_values().map(|value| value.node).zip(self.output_names().into_iter().map(local)).collect()
    }

    /// A node that has no stem of its `own` takes that of its first reader, the user's before a derivative's.
    fn inherited(
        &self,
        nodes: impl DoubleEndedIterator<Item = NodeId>,
        mut stems: Stems,
        own: impl Fn(&Meta) -> Option<&Arc<str>>,
    ) -> Stems {
        let mut is_the_users: FxHashSet<_> = stems.keys().copied().collect();
        for id in nodes.rev() {
            let (args, meta) = (&self[id].args, &self[id].meta);
            let Some(stem) = own(meta).or(stems.get(&id)).cloned() else { continue };
            for arg in args {
                if meta.origin == Origin::User || !is_the_users.contains(&arg.node) {
                    stems.insert(arg.node, Arc::clone(&stem));
                }
                is_the_users.extend((meta.origin == Origin::User).then_some(arg.node));
            }
            stems.insert(id, stem);
        }
        stems
    }
}
