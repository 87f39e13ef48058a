//! What generated code relies on: matrix products, factorisations and threads.

pub(crate) mod border;
pub(crate) mod factorize;
pub(crate) mod matmul;
pub(crate) mod pool;
