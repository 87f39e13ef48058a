//! Inlining the calls that a nested `tf.function`, or `jit_compile=True`, leaves in a graph.

use std::borrow::Cow;

use prost::Message;
use rustc_hash::FxHashMap;

use crate::tensorflow::proto::{FunctionDef, GraphDef, NodeDef};

pub(super) const OPS: &[&str] = &["PartitionedCall", "StatefulPartitionedCall"];

/// Past any of these limits a call stays as it is, and is refused by name if it is needed.
const MAX_DEPTH: usize = 64;
const MAX_INLINED_NODES: usize = 1 << 18;
/// Besides a few times the size of the file.
const MAX_INLINED_BYTES: usize = 16 << 20;

/// Inside a function an op's results go by name. These are the supported ones that come second.
const SECOND_RESULTS: [(&str, &str); 4] = [
    ("SoftmaxCrossEntropyWithLogits", "backprop"),
    ("SparseSoftmaxCrossEntropyWithLogits", "backprop"),
    ("BroadcastGradientArgs", "r1"),
    ("ListDiff", "idx"),
];

/// The nodes, with each call an `IdentityN` of its function's results, and that function's nodes below its name.
pub(super) fn inlined(graph_def: &GraphDef) -> Cow<'_, [NodeDef]> {
    let functions = graph_def.library.iter().flat_map(|library| &library.function);
    let functions: FxHashMap<_, _> =
        functions.filter_map(|function| Some((function.signature.as_ref()?.name.as_str(), function))).collect();
    let mut nodes = Cow::Borrowed(&graph_def.node[..]);
    let mut budget = if functions.is_empty() { 0 } else { MAX_INLINED_BYTES + 4 * graph_def.encoded_len() };
    let mut level = 0..nodes.len();
    for _ in 0..MAX_DEPTH {
        for index in level.clone() {
            let call = &nodes[index];
            let callee = call.attr.get("f").and_then(|f| functions.get(f.func.as_ref()?.name.as_str()));
            let fits = |callee: &&&FunctionDef| {
                OPS.contains(&&*call.op)
                    && budget > 0
                    && nodes.len() + callee.node_def.len() <= graph_def.node.len() + MAX_INLINED_NODES
            };
            if let Some((results, body)) = callee.filter(fits).and_then(|callee| instantiate(call, callee)) {
                budget = budget.saturating_sub(body.iter().map(Message::encoded_len).sum());
                nodes.to_mut()[index] = results;
                nodes.to_mut().extend(body);
            }
        }
        level = level.end..nodes.len();
    }
    nodes
}

/// The node that takes the place of the call, and the others.
fn instantiate(call: &NodeDef, callee: &FunctionDef) -> Option<(NodeDef, Vec<NodeDef>)> {
    let signature = callee.signature.as_ref()?;
    let (controls, operands): (Vec<_>, Vec<_>) = call.input.iter().partition(|input| input.starts_with('^'));
    let arguments: FxHashMap<_, _> = signature.input_arg.iter().map(|arg| arg.name.as_str()).zip(operands).collect();
    let ops: FxHashMap<_, _> = callee.node_def.iter().map(|node| (node.name.as_str(), node.op.as_str())).collect();
    // An input is `argument`, `^node` or `node:result_name:position`.
    let translate = |input: &String| match input.split(':').collect::<Vec<_>>()[..] {
        [node, result, position] => {
            let is_second = SECOND_RESULTS.contains(&(*ops.get(node)?, result));
            Some(format!("{}/{node}:{}", call.name, if is_second { "1" } else { position }))
        }
        _ => match input.strip_prefix('^') {
            Some(node) if ops.contains_key(node) => Some(format!("^{}/{node}", call.name)),
            Some(argument) => Some(format!("^{}", super::parse_edge(arguments.get(argument)?).0)),
            None => arguments.get(input.as_str()).map(|&operand| operand.clone()),
        },
    };
    let inline = |node: &NodeDef| {
        let input = node.input.iter().map(translate).collect::<Option<_>>()?;
        Some(NodeDef { name: format!("{}/{}", call.name, node.name), input, ..node.clone() })
    };
    let results = signature.output_arg.iter().map(|arg| translate(callee.ret.get(&arg.name)?));
    let effects = callee.control_ret.values().map(|node| translate(&format!("^{node}")));
    let input = results.chain(effects).chain(controls.into_iter().cloned().map(Some)).collect::<Option<_>>()?;
    let results = NodeDef { name: call.name.clone(), op: "IdentityN".to_owned(), input, ..NodeDef::default() };
    Some((results, callee.node_def.iter().map(inline).collect::<Option<_>>()?))
}
