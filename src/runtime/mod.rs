//! What generated code relies on: the borders of pads, factorisations, sorting and threads.
//!
//! It takes plain slices and lengths, and knows nothing of graphs or kernels.

pub(crate) mod border;
pub(crate) mod factorize;
pub(crate) mod pool;
pub(crate) mod sort;
