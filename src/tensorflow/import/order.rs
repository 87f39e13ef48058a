//! Which nodes some fetches need, and in what order. A file may list them in any.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::Inlined;
use super::{is_supported, sources};
use crate::compile::Port;
use crate::error::{Error, Result, bail, ensure, error, list, suggestion};
use crate::tensorflow::ORIGINAL_NAME;
use crate::tensorflow::proto::NodeDef;

/// How many nodes an error lists for one op or one cycle.
const MAX_LISTED: usize = 5;

/// A result of the node at this position in the file.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub node: usize,
    pub result: usize,
}

/// An input as the name of its node and the number of its result. A control input has no number.
pub(super) fn parse_edge(input: &str) -> (&str, Option<usize>) {
    if let Some(name) = input.strip_prefix('^') {
        return (name, None);
    }
    let numbered = input.rsplit_once(':').and_then(|(name, result)| Some((name, Some(result.parse().ok()?))));
    numbered.unwrap_or((input, Some(0)))
}

/// The name from before an export made it legal.
pub(super) fn original_name(node: &NodeDef) -> &str {
    let original = node.attr.get(ORIGINAL_NAME).and_then(|attr| str::from_utf8(attr.s.as_ref()?).ok());
    original.unwrap_or(&node.name)
}

pub(super) fn changes_state(op: &str) -> bool {
    let updates =
        ["Assign", "Apply", "SparseApply", "ResourceApply", "ResourceSparseApply", "ResourceScatter", "Scatter"];
    op != "ScatterNd" && updates.iter().any(|prefix| op.starts_with(prefix))
}

pub(super) struct Nodes<'d> {
    pub all: &'d [NodeDef],
    faults: &'d FxHashMap<usize, Error>,
    by_name: FxHashMap<&'d str, usize>,
    by_original_name: FxHashMap<&'d str, usize>,
    given: FxHashMap<usize, &'d Port>,
    /// The initial value of each variable that has one that can be computed.
    initial: FxHashMap<usize, Edge>,
}

impl<'d> Nodes<'d> {
    pub fn new(Inlined { nodes: all, faults }: &'d Inlined<'_>, inputs: &'d [Port]) -> Result<Self> {
        let (by_name, by_original_name, given, initial) = Default::default();
        let mut nodes = Self { all, faults, by_name, by_original_name, given, initial };
        for (index, node) in all.iter().enumerate() {
            ensure!(nodes.by_name.insert(&node.name, index).is_none(), Parse, "two nodes are named `{}`", node.name);
            nodes.by_original_name.entry(original_name(node)).or_insert(index);
        }
        let source = |port: &'d Port| Some((nodes.find(port.name())?.node, port));
        nodes.given =
            inputs.iter().filter_map(source).filter(|&(index, _)| sources::OPS.contains(&&*all[index].op)).collect();
        nodes.initial = (0..all.len()).filter_map(|index| Some((index, nodes.initial_value(index)?))).collect();
        Ok(nodes)
    }

    /// The tensor that a user means by `name`.
    fn find(&self, name: &str) -> Option<Edge> {
        let find = |name| self.by_original_name.get(name).or(self.by_name.get(name)).copied();
        let (op, result) = if find(name).is_some() { (name, Some(0)) } else { parse_edge(name) };
        Some(Edge { node: find(op)?, result: result? })
    }

    pub fn fetch(&self, name: &str) -> Result<Edge> {
        let hint = || match suggestion(parse_edge(name).0, self.all.iter().map(original_name)) {
            hint if hint.is_empty() && !self.all.is_empty() => {
                let last: Vec<_> = (self.all.len().saturating_sub(MAX_LISTED)..self.all.len()).collect();
                format!("; it ends with {}", self.names(&last))
            }
            hint => hint,
        };
        self.find(name).ok_or_else(|| error!(Argument, "the GraphDef has no node named `{name}`{}", hint()))
    }

    /// Says in `error` which node it is about.
    pub fn blame(&self, error: Error, index: usize) -> Error {
        error.about(format_args!("node `{}` ({})", self.all[index].name, self.all[index].op))
    }

    /// What the user said of a node that is to be an input.
    pub fn given(&self, index: usize) -> Option<&'d Port> {
        self.given.get(&index).copied()
    }

    /// Whether this is the `1` of Python's `x + 1`, which TensorFlow calls `add/y`.
    pub fn is_literal(&self, index: usize) -> bool {
        let NodeDef { name, op, .. } = &self.all[index];
        let owner = name.strip_suffix("/x").or(name.strip_suffix("/y")).and_then(|owner| self.by_name.get(owner));
        op == "Const" && self.given(index).is_none() && owner.is_some_and(|&owner| self.all[owner].input.contains(name))
    }

    /// The inputs whose values a node reads.
    pub fn operands(&self, index: usize) -> Result<Vec<Edge>> {
        let edges = self.edges(index)?.into_iter();
        Ok(edges.filter_map(|(node, result)| Some(Edge { node, result: result? })).collect())
    }

    /// All inputs: each a node and, unless it is a control input, a result.
    fn edges(&self, index: usize) -> Result<Vec<(usize, Option<usize>)>> {
        let edge = |input: &String| {
            let (name, result) = parse_edge(input);
            let dangling = || {
                let (reader, hint) = (&self.all[index].name, suggestion(name, self.all.iter().map(|node| &node.name)));
                error!(Parse, "node `{reader}` has the input `{input}`, but no node is named `{name}`{hint}")
            };
            Ok((*self.by_name.get(name).ok_or_else(dangling)?, result))
        };
        match self.initial.get(&index) {
            _ if self.given.contains_key(&index) => Ok(Vec::new()),
            Some(initial) => Ok(vec![(initial.node, Some(initial.result))]),
            None => self.all[index].input.iter().map(edge).collect(),
        }
    }

    /// What `X/Assign` gives the variable `X`, if that is made of constants.
    fn initial_value(&self, index: usize) -> Option<Edge> {
        let variable = Some(&self.all[index]).filter(|node| sources::is_variable(&node.op))?;
        let assign = *self.by_name.get(format!("{}/Assign", variable.name).as_str())?;
        let &[target, value] = &self.operands(assign).ok()?[..] else { return None };
        let is_constant = |&index: &usize| {
            let op = self.all[index].op.as_str();
            is_supported(op) && (op == "Const" || !sources::OPS.contains(&op))
        };
        let is_initializer = target.node == index && changes_state(&self.all[assign].op);
        (is_initializer && self.reach(&[value], false).ok()?.iter().all(is_constant)).then_some(value)
    }

    /// The nodes that `roots` depend on, in the file's order.
    fn reach(&self, roots: &[Edge], follows_control: bool) -> Result<Vec<usize>> {
        let mut stack: Vec<_> = roots.iter().map(|root| root.node).collect();
        let mut seen = FxHashSet::default();
        while let Some(index) = stack.pop() {
            if seen.insert(index) {
                let followed = self.edges(index)?.into_iter().filter(|(_, result)| follows_control || result.is_some());
                stack.extend(followed.map(|(node, _)| node));
            }
        }
        let mut reached: Vec<_> = seen.into_iter().collect();
        reached.sort_unstable();
        Ok(reached)
    }

    /// The nodes whose values `roots` need, each after its operands and otherwise as in the file.
    pub fn order(&self, roots: &[Edge]) -> Result<Vec<usize>> {
        let (needed, reached) = (self.reach(roots, false)?, self.reach(roots, true)?);
        self.check_supported(&needed)?;
        self.check_stateless(&reached, &needed)?;
        let (mut order, mut is_done) = (Vec::new(), FxHashMap::default());
        // The inputs come first, so that they keep their order.
        let sources = needed.iter().filter(|&&index| self.all[index].op != "Const" || self.given(index).is_some());
        let sources = sources.filter(|&&index| sources::OPS.contains(&&*self.all[index].op));
        for &start in sources.chain(&reached) {
            let mut path = Vec::new();
            let mut next = Some(start);
            loop {
                match next.map(|index| (index, is_done.get(&index))) {
                    Some((index, Some(false))) => return Err(self.cycle(index, &path)),
                    Some((_, Some(true))) => {}
                    Some((index, None)) => {
                        is_done.insert(index, false);
                        path.push((index, self.edges(index)?.into_iter()));
                    }
                    None => {
                        let (index, _) = path.pop().expect("its inputs have run out");
                        is_done.insert(index, true);
                        order.extend(needed.binary_search(&index).map(|_| index));
                    }
                }
                let Some((_, inputs)) = path.last_mut() else { break };
                next = inputs.next().map(|(node, _)| node);
            }
        }
        Ok(order)
    }

    fn cycle<T>(&self, start: usize, path: &[(usize, T)]) -> Error {
        let members: Vec<_> = path.iter().map(|(index, _)| *index).skip_while(|&index| index != start).collect();
        error!(Parse, "the graph has a cycle through {}", self.names(&members))
    }

    fn check_supported(&self, needed: &[usize]) -> Result<()> {
        if let Some((&index, fault)) = needed.iter().find_map(|index| self.faults.get_key_value(index)) {
            return Err(self.blame(fault.clone(), index));
        }
        let mut unsupported = BTreeMap::<&str, Vec<usize>>::new();
        for &index in needed.iter().filter(|&&index| !is_supported(&self.all[index].op)) {
            unsupported.entry(&self.all[index].op).or_default().push(index);
        }
        let ops = list(unsupported.iter().map(|(op, nodes)| format!("{op} ({})", self.names(nodes))));
        ensure!(ops.is_empty(), Argument, "the fetches need ops that egrad does not have: {ops}");
        Ok(())
    }

    /// A control input changes no value, and is not run; unless it changes a variable, which a function cannot.
    fn check_stateless(&self, reached: &[usize], needed: &[usize]) -> Result<()> {
        let mut assignments = FxHashMap::default();
        for &index in needed.iter().filter(|&&index| changes_state(&self.all[index].op)) {
            let Some(&Edge { node: mut variable, .. }) = self.operands(index)?.first() else { continue };
            // An assignment's result is its variable again.
            variable = assignments.iter().find(|(_, it)| **it == variable).map_or(variable, |(owner, _)| *owner);
            if let Some(earlier) = assignments.insert(variable, index) {
                let [variable, earlier, later] = [variable, earlier, index].map(|index| &self.all[index].name);
                bail!(
                    Graph,
                    "`{earlier}` and `{later}` both assign `{variable}`, but a function cannot change a variable"
                );
            }
        }
        for &index in reached {
            for (earlier, result) in self.edges(index)? {
                let NodeDef { name, op, .. } = &self.all[earlier];
                if changes_state(op) && (result.is_none() || needed.binary_search(&earlier).is_err()) {
                    let later = &self.all[index].name;
                    bail!(Graph, "`{later}` must run after `{name}` ({op}), but a function cannot change a variable");
                }
            }
        }
        Ok(())
    }

    fn names(&self, nodes: &[usize]) -> String {
        let listed = list(nodes.iter().take(MAX_LISTED).map(|&index| format!("`{}`", self.all[index].name)));
        if nodes.len() > MAX_LISTED { format!("{listed} and {} more", nodes.len() - MAX_LISTED) } else { listed }
    }
}
