//! Tests of the public API and of the command. They are one binary, since linking Cranelift takes a while.

mod calling;
#[cfg(feature = "cli")]
mod command;
mod errors;
mod formulas;
mod gradients;
mod graph_text;
mod kernels;
#[cfg(feature = "npy")]
mod numpy;
mod stages;
mod support;
mod tracing;
