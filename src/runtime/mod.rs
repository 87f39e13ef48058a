//! What generated code relies on: elementary functions, matrix products, factorisations and threads.

pub(crate) mod border;
pub(crate) mod factorize;
pub(crate) mod matmul;
pub(crate) mod pool;
pub(crate) mod routines;
mod wide;
