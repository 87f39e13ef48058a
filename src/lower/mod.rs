//! Lowering: from an optimised graph to a graph of the primitives that kernels implement, in a form that fuses well.
//!
//! It takes a graph that may have composite ops, and gives a [`Lowered`] one with the same inputs and outputs. For
//! example, `mean(x, 1)` of an `x` of shape `[n, 3]` becomes a sum and a division, and then
//! `(x[:, 0] + x[:, 1] + x[:, 2])/3`, which is elementwise along the long axis.

mod halos;
mod pads;
mod primitives;
mod products;
mod reciprocals;
mod recompute;
mod reshapes;
mod scatters;
mod totals;
mod unroll;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use self::totals::Totals;
use crate::data::{DType, Type};
use crate::error::Result;
use crate::ir::{Control, Graph, Node, NodeId, Op, Scan, Subgraph};
use crate::options::Options;

/// A graph of primitives.
pub(crate) struct Lowered {
    pub graph: Graph,
    /// The lowered subgraphs of each loop and branch, which take the place of those in its node. The body of a scan
    /// takes the scanned operands whole, and the number of the current row as one more input.
    pub bodies: FxHashMap<NodeId, Vec<Lowered>>,
    pub delays: recompute::Delays,
    pub totals: Totals,
}

/// Gives a graph for a primitive on operands of these types, if the back end needs one in its place.
pub(crate) type Definitions = fn(&Op, &[Type]) -> Option<Result<Arc<Graph>>>;

pub(crate) fn lower(graph: &Graph, options: &Options, definitions: Option<Definitions>) -> Result<Lowered> {
    let folded = products::fold_sums(graph, options)?;
    let graph = folded.as_ref().unwrap_or(graph);
    let merged = scatters::merge(graph, options)?;
    let graph = primitives::expand(merged.as_ref().unwrap_or(graph), options)?;
    let graph = primitives::define(graph, options, definitions)?;
    let graph = scatters::widen(graph, options)?;
    let graph = products::turn(graph, options)?;
    let graph = totals::absorb_factors(graph, options)?;
    let graph = unroll::unroll(graph, options)?;
    let graph = reshapes::sink(graph, options)?;
    let graph = reciprocals::share(graph, options)?;
    let graph = pads::share(graph, options)?;
    let graph = halos::tile(graph, options)?;
    let (graph, delays) = recompute::recompute(graph, options)?;
    let with_bodies = graph.iter().filter(|(_, node)| !node.op.subgraphs().is_empty());
    let bodies =
        with_bodies.map(|(id, node)| Ok((id, bodies(&graph, node, options, definitions)?))).collect::<Result<_>>()?;
    Ok(Lowered { totals: Totals::find(&graph, options.math), graph, bodies, delays })
}

fn bodies(graph: &Graph, node: &Node, options: &Options, definitions: Option<Definitions>) -> Result<Vec<Lowered>> {
    let lower_body = |body: &Subgraph| match node.op {
        Op::Control(Control::Scan(scan), _) => {
            lower(&indexing_rows(graph, node, scan, body)?.graph, options, definitions)
        }
        _ => lower(&body.graph, options, definitions),
    };
    node.op.subgraphs().iter().map(lower_body).collect()
}

/// The body of a scan, made to gather its own rows. The gathers then fuse with their readers, so no row is copied.
fn indexing_rows(graph: &Graph, node: &Node, scan: Scan, body: &Subgraph) -> Result<Subgraph> {
    let types: Vec<_> = node.args.iter().map(|&arg| graph.ty(arg).clone()).chain([Type::new(DType::I64, [])]).collect();
    Subgraph::build(&types, |b, inputs| {
        let (mut args, row) = (inputs[..node.args.len()].to_vec(), inputs[node.args.len()]);
        for scanned in &mut args[scan.carries..][..scan.scanned] {
            *scanned = b.add(Op::Gather(0), &[*scanned, row])[0];
        }
        Ok(b.inline(&body.graph, &args).into_vec())
    })
}
