//! The tensor graph that every stage reads and writes.

mod builder;
pub(crate) mod composite;
mod expr;
mod graph;
mod infer;
mod meta;
mod op;
mod pointwise;
pub(crate) mod resolve;
mod verify;

pub(crate) use builder::Builder;
pub(crate) use expr::Expr;
pub(crate) use graph::{Graph, Node, NodeId, Output, Translation, Value, Values};
pub(crate) use infer::infer;
pub(crate) use meta::{Meta, Origin, Scope};
pub(crate) use op::{Cut, Op, Over, Padding, Reduction, Subgraph};
pub(crate) use pointwise::{Binary, Compare, Domain, Unary};
