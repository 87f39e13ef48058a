//! Inlining the calls that a nested `tf.function`, or `jit_compile=True`, leaves in a graph.

use std::borrow::Cow;

use prost::Message;
use rustc_hash::FxHashMap;

use super::order::parse_edge;
use super::signature::Signature;
use crate::error::{Error, Result, bail, count, ensure, error};
use crate::tensorflow::GRADIENT_OVERRIDE;
use crate::tensorflow::proto::{AttrValue, FunctionDef, GraphDef, NodeDef};

pub(super) const OPS: &[&str] = &["PartitionedCall", "StatefulPartitionedCall"];

/// Past any of these limits a call stays as it is, and is refused by name if it is needed.
const MAX_DEPTH: usize = 64;
const MAX_INLINED_NODES: usize = 1 << 18;
/// Besides a few times the size of the file.
const MAX_INLINED_BYTES: usize = 16 << 20;

pub(super) struct Inlined<'d> {
    /// Each call is an `IdentityN` of its function's results, and that function's nodes are below its name.
    pub nodes: Cow<'d, [NodeDef]>,
    /// What is wrong with a call that is still there, by its position. It matters only if the call is needed.
    pub faults: FxHashMap<usize, Error>,
}

/// A function of the library.
struct Callee<'d> {
    def: &'d FunctionDef,
    /// The function that the library names as its gradient.
    gradient: Option<&'d str>,
}

pub(super) fn inlined(graph_def: &GraphDef) -> Inlined<'_> {
    let library = library(graph_def);
    let (mut nodes, mut faults) = (Cow::Borrowed(&graph_def.node[..]), FxHashMap::default());
    let mut budget = MAX_INLINED_BYTES + if library.is_empty() { 0 } else { 4 * graph_def.encoded_len() };
    let mut level = 0..nodes.len();
    for _ in 0..MAX_DEPTH {
        for index in level.clone() {
            let call = &nodes[index];
            if !OPS.contains(&&*call.op) {
                continue;
            }
            let instance = callee(call, &library).and_then(|callee| {
                let fits = nodes.len() + callee.def.node_def.len() <= graph_def.node.len() + MAX_INLINED_NODES;
                ensure!(budget > 0 && fits, Limit, "the graph's calls are too many or too large to inline");
                instantiate(call, callee)
            });
            match instance {
                Ok((results, body)) => {
                    budget = budget.saturating_sub(body.iter().map(Message::encoded_len).sum());
                    nodes.to_mut()[index] = results;
                    nodes.to_mut().extend(body);
                }
                Err(fault) => _ = faults.insert(index, fault),
            }
        }
        level = level.end..nodes.len();
    }
    Inlined { nodes, faults }
}

fn library(graph_def: &GraphDef) -> FxHashMap<&str, Callee<'_>> {
    let Some(library) = &graph_def.library else { return FxHashMap::default() };
    let gradients: FxHashMap<_, _> =
        library.gradient.iter().map(|it| (it.function_name.as_str(), it.gradient_func.as_str())).collect();
    let named = library.function.iter().filter_map(|def| Some((def.signature.as_ref()?.name.as_str(), def)));
    named.map(|(name, def)| (name, Callee { def, gradient: gradients.get(name).copied() })).collect()
}

fn callee<'l, 'd>(call: &NodeDef, library: &'l FxHashMap<&str, Callee<'d>>) -> Result<&'l Callee<'d>> {
    Signature::of(&call.op).expect("calls are declared").check_attributes(call)?;
    let Some(f) = call.attr.get("f").and_then(|f| f.func.as_ref()) else {
        bail!(Parse, "the attribute `f` is missing")
    };
    library.get(f.name.as_str()).ok_or_else(|| error!(Parse, "the file's library has no function `{}`", f.name))
}

/// The node that takes the place of the call, and the others.
fn instantiate(call: &NodeDef, callee: &Callee<'_>) -> Result<(NodeDef, Vec<NodeDef>)> {
    let (def, signature) = (callee.def, callee.def.signature.as_ref().expect("it was found by its name"));
    let (controls, operands): (Vec<_>, Vec<_>) = call.input.iter().cloned().partition(|input| input.starts_with('^'));
    let (function, takes) = (&signature.name, signature.input_arg.len());
    ensure!(operands.len() == takes, Parse, "`{function}` takes {}, not {}", count(takes, "input"), operands.len());
    let body = Body {
        call: &call.name,
        arguments: signature.input_arg.iter().map(|arg| arg.name.as_str()).zip(&operands).collect(),
        ops: def.node_def.iter().map(|node| (node.name.as_str(), node.op.as_str())).collect(),
    };
    let translate = |input: &str| {
        body.translate(input).ok_or_else(|| error!(Parse, "the function `{function}` has no tensor `{input}`"))
    };
    let inline = |node: &NodeDef| {
        let input = node.input.iter().map(|input| translate(input)).collect::<Result<_>>()?;
        Ok(NodeDef { name: format!("{}/{}", call.name, node.name), input, ..node.clone() })
    };
    let returned = |name: &String| {
        translate(def.ret.get(name).ok_or_else(|| error!(Parse, "the function `{function}` does not return `{name}`"))?)
    };

    let mut results = NodeDef { name: call.name.clone(), op: "IdentityN".to_owned(), ..NodeDef::default() };
    results.input = signature.output_arg.iter().map(|arg| returned(&arg.name)).collect::<Result<_>>()?;
    match own_gradient(call, callee) {
        // This is how `tf.custom_gradient` ties a gradient to the arguments.
        Some(gradient) => {
            results.input.extend_from_slice(&operands);
            results.attr.insert(GRADIENT_OVERRIDE.to_owned(), gradient);
        }
        None => results.attr.extend(call.attr.get("Tout").map(|dtypes| ("T".to_owned(), dtypes.clone()))),
    }
    for node in def.control_ret.values() {
        results.input.push(translate(&format!("^{node}"))?);
    }
    results.input.extend(controls);
    Ok((results, def.node_def.iter().map(inline).collect::<Result<_>>()?))
}

/// The name of a call's gradient, unless that is the gradient of its function's ops.
fn own_gradient(call: &NodeDef, callee: &Callee<'_>) -> Option<AttrValue> {
    // Early versions of TensorFlow 2 registered the ordinary gradient of each call, as `PartitionedCall-12`.
    let is_ordinary = |name: &AttrValue| name.s.as_ref().is_some_and(|name| name.starts_with(b"PartitionedCall"));
    call.attr.get(GRADIENT_OVERRIDE).filter(|name| !is_ordinary(name)).cloned().or(callee.gradient.map(Into::into))
}

/// The names that a function's nodes can read, in one call.
struct Body<'a> {
    call: &'a str,
    arguments: FxHashMap<&'a str, &'a String>,
    /// The op of each node.
    ops: FxHashMap<&'a str, &'a str>,
}

impl Body<'_> {
    /// An input of the form `argument`, `^node` or `node:result_name:position`, as the graph outside would write it.
    fn translate(&self, input: &str) -> Option<String> {
        if let [node, result, position] = input.split(':').collect::<Vec<_>>()[..] {
            let position = position.parse().ok()?;
            // An op without a signature is refused if it is needed, whichever result that is.
            let number = Signature::of(self.ops.get(node)?).map_or(Some(position), |op| op.result(result, position))?;
            return Some(format!("{}/{node}:{number}", self.call));
        }
        match input.strip_prefix('^') {
            Some(node) if self.ops.contains_key(node) => Some(format!("^{}/{node}", self.call)),
            Some(argument) => Some(format!("^{}", parse_edge(self.arguments.get(argument)?).0)),
            None => self.arguments.get(input).map(|&operand| operand.clone()),
        }
    }
}
