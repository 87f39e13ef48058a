//! Which nodes are a GraphDef's results, if the user names none.

use rustc_hash::{FxHashMap, FxHashSet};

use super::order::{changes_state, original_name, parse_edge};
use super::sources;
use crate::tensorflow::proto::NodeDef;
use crate::tensorflow::{ALL_ENDS_MARKED, GRADIENT_OVERRIDE, OUTPUT_POSITIONS};

/// The outputs that an export marked. TensorFlow keeps the marks when it adds ops, so they hold only while they cover
/// all the graph's [`ends`].
pub(in crate::tensorflow) fn outputs(nodes: &[NodeDef]) -> Vec<String> {
    let marks = |index: usize| Some(&nodes[index].attr.get(OUTPUT_POSITIONS)?.list.as_ref()?.i[..]);
    let positions = |index| marks(index).unwrap_or_default().iter().map(move |&position| (position, index));
    let mut marked: Vec<_> = (0..nodes.len()).flat_map(positions).collect();
    marked.sort_unstable();
    let marked = marked.into_iter().map(|(_, index)| index);

    let ends = ends(nodes).into_iter();
    let unmarked = ends.clone().filter(|&index| marks(index).is_none());
    let outputs: Vec<_> = match marked.clone().max() {
        // Version 1 left its unused ops unmarked. Those after the last output cannot be told from ops that were added.
        Some(last) if !nodes[last].attr.contains_key(ALL_ENDS_MARKED) => {
            marked.chain(unmarked.filter(|&index| index > last)).collect()
        }
        Some(_) if unmarked.count() == 0 => marked.collect(),
        _ => ends.filter(|&index| marks(index) != Some(&[])).collect(),
    };

    // An output whose original name is also another node's is known by its legal one.
    let mut uses = FxHashMap::<_, usize>::default();
    nodes.iter().for_each(|node| *uses.entry(original_name(node)).or_default() += 1);
    let name = |node| if uses[original_name(node)] == 1 { original_name(node) } else { &node.name }.to_owned();
    outputs.into_iter().map(|index| name(&nodes[index])).collect()
}

/// The positions of the nodes with a result that nothing reads.
pub(in crate::tensorflow) fn ends(nodes: &[NodeDef]) -> Vec<usize> {
    let read: FxHashSet<_> = nodes.iter().flat_map(|node| &node.input).map(|input| parse_edge(input).0).collect();
    let left_behind = left_behind(nodes);
    let is_end = |node: &NodeDef| {
        let is_effect = node.op == "NoOp" || node.op.contains("Summary") || changes_state(&node.op);
        !read.contains(node.name.as_str()) && !is_effect && !left_behind.contains(node.name.as_str())
    };
    // A source that nothing reads is a leftover, unless there is nothing else.
    let is_computed = |node: &NodeDef| {
        let reads_variable = matches!(node.op.as_str(), "Snapshot" | "ReadVariableOp" | "VarIsInitializedOp");
        let is_source = sources::OPS.contains(&node.op.as_str()) || reads_variable || node.name.ends_with("/read");
        !is_source || node.attr.contains_key(OUTPUT_POSITIONS)
    };
    let has_computed = nodes.iter().any(|node| is_end(node) && is_computed(node));
    (0..nodes.len()).filter(|&index| is_end(&nodes[index]) && (!has_computed || is_computed(&nodes[index]))).collect()
}

/// `tf.custom_gradient` makes an `Identity` of each result, and never reads it. Its `IdentityN` follows right after those.
fn left_behind(nodes: &[NodeDef]) -> FxHashSet<&str> {
    let customs =
        nodes.iter().enumerate().filter(|(_, it)| it.op == "IdentityN" && it.attr.contains_key(GRADIENT_OVERRIDE));
    let copies = customs.flat_map(|(index, custom)| {
        let is_copy = |node: &&NodeDef| node.op == "Identity" && node.input.iter().any(|it| custom.input.contains(it));
        nodes[..index].iter().rev().take_while(is_copy)
    });
    copies.map(|node| node.name.as_str()).collect()
}
