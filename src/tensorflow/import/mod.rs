//! GraphDefs to graphs.
//!
//! [`calls`] are inlined, and the [`order`] of the needed nodes is found. Then each is checked against its op's row in
//! [`signatures`], and becomes ops of ours by its row in a table of converters, such as [`math`] or [`layout`]. Nothing is
//! folded, since a derivative may yet be asked for by any constant; but an operand that is an attribute here, such as a
//! shape or an axis, is computed on the spot.

mod absorbing;
mod calls;
mod gradients;
mod indexing;
mod layout;
mod linalg;
mod math;
mod order;
mod outputs;
mod reductions;
mod shapes;
mod signature;
mod signatures;
mod site;
mod sources;
mod windows;

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

use self::order::{Edge, Nodes, original_name};
pub(super) use self::outputs::{ends, outputs};
use self::signature::Signature;
use self::site::{Converter, Known, Site};
use super::proto::{GraphDef, NodeDef};
use crate::compile::Port;
use crate::error::{Result, count, ensure, error};
use crate::ir::{Builder, Expr, Graph, Meta, Names, NodeId, Op, Output, Scope, Unary, Value, Values};

static CONVERTERS: LazyLock<FxHashMap<&str, Converter>> = LazyLock::new(|| {
    let rows = [
        math::OPS,
        absorbing::OPS,
        reductions::OPS,
        linalg::OPS,
        windows::OPS,
        layout::OPS,
        indexing::OPS,
        shapes::OPS,
    ]
    .concat();
    rows.into_iter().flat_map(|(names, convert)| names.iter().map(move |&name| (name, convert))).collect()
});

pub(super) fn is_supported(op: &str) -> bool {
    CONVERTERS.contains_key(op) || sources::OPS.contains(&op)
}

pub(super) fn contains(graph_def: &GraphDef, name: &str) -> bool {
    Nodes::new(&calls::inlined(graph_def), &[]).is_ok_and(|nodes| nodes.fetch(name).is_ok())
}

pub(super) fn function(graph_def: &GraphDef, fetches: &[String], inputs: &[Port]) -> Result<Graph> {
    let inlined = calls::inlined(graph_def);
    let nodes = Nodes::new(&inlined, inputs)?;
    let roots = fetches.iter().map(|fetch| nodes.fetch(fetch)).collect::<Result<Vec<_>>>()?;
    let mut importer = Importer {
        b: Builder::new(),
        known: Known::default(),
        names: Names::default(),
        results: FxHashMap::default(),
        producer: graph_def.versions.as_ref().map_or(0, |versions| versions.producer),
    };
    let fetched: FxHashSet<_> = roots.iter().map(|root| root.node).collect();
    for index in nodes.order(&roots)? {
        let converted = importer.convert(&nodes, index, fetched.contains(&index));
        let results = converted.map_err(|error| nodes.blame(error, index))?;
        importer.results.insert(index, results);
    }
    let output = |(fetch, root): (&String, Edge)| {
        let value =
            importer.result(&nodes, root).map_err(|error| error.about(format_args!("cannot fetch `{fetch}`")))?;
        Ok(Output { name: Some(fetch.clone()), value })
    };
    let outputs = fetches.iter().zip(roots).map(output).collect::<Result<_>>()?;
    let graph = importer.b.finish(outputs)?;
    Ok(graph.pruned(true))
}

struct Importer {
    b: Builder,
    known: Known,
    names: Names,
    /// What each node has become, by its position in the file.
    results: FxHashMap<usize, Values>,
    producer: i32,
}

impl Importer {
    fn convert(&mut self, nodes: &Nodes<'_>, index: usize, is_fetched: bool) -> Result<Values> {
        let node = &nodes.all[index];
        let parts: Vec<_> = original_name(node).split('/').filter(|part| !part.is_empty()).collect();
        ensure!(!parts.is_empty(), Parse, "a node needs a name");
        let (name, first_new) = (parts.join("/"), self.b.next_id());
        // What a node is made of goes below its name.
        self.b.set_context(Meta { scope: Scope::new(&name), ..Meta::default() });
        let operands = nodes.operands(index)?.into_iter().map(|edge| Ok(self.b.expr(self.result(nodes, edge)?)));
        let results = self.results_of(node, operands.collect::<Result<_>>()?, nodes.given(index))?;
        if !is_fetched && nodes.is_literal(index) {
            let literal = self.b.graph().literal(results[0]);
            // It is in the scope of its op, not below that op's name.
            let scope = Scope::new(&parts[..parts.len().saturating_sub(2)].join("/"));
            self.b.set_context(Meta { scope, ..Meta::default() });
            return Ok(literal.map_or(results, |literal| smallvec::smallvec![self.b.literal(literal).value]));
        }
        let named = |(result, value)| {
            let name = if result == 0 { name.clone() } else { format!("{name}:{result}") };
            self.named(value, &name, first_new)
        };
        results.into_iter().enumerate().map(named).collect()
    }

    /// Adds the ops that compute a node. Each of its attributes is checked, read by its converter or known to be harmless.
    fn results_of(&self, def: &NodeDef, operands: Vec<Expr<'_>>, given: Option<&Port>) -> Result<Values> {
        let signature = Signature::of(&def.op).expect("every supported op is declared");
        signature.check_attributes(def)?;
        signature.check_operands(def, &operands.iter().map(|operand| operand.dtype()).collect::<Vec<_>>())?;
        let site = Site { def, signature, b: &self.b, known: &self.known, operands, read: Default::default() };
        let results = match CONVERTERS.get(def.op.as_str()) {
            Some(convert) => convert(&site),
            None => sources::convert(&site, given, self.producer).map(|value| smallvec::smallvec![value]),
        };
        let results = self.b.take_failure().and(results)?;
        signature.check_read(def, &site.read.borrow())?;
        gradients::overridden(&site, results)
    }

    /// `value`, or an alias of it if its node cannot take the name.
    fn named(&mut self, value: Value, name: &str, first_new: NodeId) -> Result<Value> {
        let is_free = {
            let node = &self.b.graph()[value.node];
            value.node >= first_new && node.types.len() == 1 && node.meta.name.is_none()
        };
        let id = if is_free { value.node } else { self.b.try_add(Op::Unary(Unary::Identity), &[value])? };
        let unique = self.names.reserve(name);
        let (scope, name) = Scope::split(&unique)?;
        self.b.edit_meta(id, |meta| (meta.scope, meta.name) = (scope, Some(name.into())));
        Ok(id.value())
    }

    fn result(&self, nodes: &Nodes<'_>, Edge { node, result }: Edge) -> Result<Value> {
        let (results, NodeDef { name, op, .. }) = (&self.results[&node], &nodes.all[node]);
        let has = count(results.len(), "result");
        results.get(result).copied().ok_or_else(|| error!(Parse, "there is no `{name}:{result}`: that {op} has {has}"))
    }
}

#[test]
fn the_manual_and_the_signatures_list_exactly_the_ops_that_are_imported() {
    let manual = include_str!("../../../docs/tensorflow.md");
    let table = manual.split("\n## ").find(|section| section.starts_with("Ops\n")).unwrap();
    let cells = table.lines().filter_map(|row| row.strip_prefix("| `")?.split(" |").next());
    let mut listed: Vec<_> = cells.flat_map(|cell| cell.split(", ")).map(|op| op.trim_matches('`')).collect();
    let mut imported: Vec<_> = CONVERTERS.keys().chain(sources::OPS).chain(calls::OPS).copied().collect();
    listed.sort_unstable();
    let mut declared: Vec<_> = signatures::all().into_iter().flat_map(|(ops, _)| ops).copied().collect();
    imported.sort_unstable();
    declared.sort_unstable();
    assert_eq!(listed, imported);
    assert_eq!(declared, imported);
}
