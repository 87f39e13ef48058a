//! The tensor graph that every stage reads and writes.

mod builder;
pub(crate) mod composite;
mod constant;
mod control;
mod convolution;
mod einsum;
mod excerpt;
mod expr;
mod graph;
pub(crate) mod hints;
mod infer;
mod linalg;
mod meta;
mod names;
mod op;
mod ordering;
mod pointwise;
mod random;
#[cfg_attr(not(feature = "tensorflow"), allow(dead_code))]
mod refusal;
pub(crate) mod resolve;
pub(crate) mod roles;
pub(crate) mod special;
mod stems;
mod subgraph;
mod verify;
mod windows;

pub(crate) use builder::{Builder, MAX_NODES};
pub(crate) use control::{Control, Scan, flagged, unflagged};
pub(crate) use convolution::{Convolution, Side};
pub(crate) use einsum::einsum;
pub(crate) use excerpt::{Excerpt, Source, Use};
pub(crate) use expr::Expr;
pub(crate) use graph::{Graph, Node, NodeId, Output, Translation, Value, Values};
pub(crate) use infer::infer;
pub(crate) use linalg::{Decomposition, Linalg, product_lens};
pub(crate) use meta::{Location, Meta, Origin, Scope};
pub(crate) use names::Names;
pub(crate) use op::{Cut, Op, Over, Padding, Reduction};
pub(crate) use pointwise::{Binary, Compare, Domain, Unary};
pub(crate) use roles::{Operations, Role, Roles};
pub(crate) use special::Differentiated;
pub(crate) use stems::Stems;
pub(crate) use subgraph::Subgraph;
pub(crate) use windows::{Margins, Sliding, Windows, are_side_by_side, fold_windows};
