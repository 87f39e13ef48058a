//! A function as C or Rust source, which runs without egrad.
//!
//! The pipeline is the compiler's own up to the kernel IR, for a [target](Target::SOURCE) that keeps the loops plain and the
//! user's names. What the runtime would compute gets a [`portable`] definition in loops. Then:
//!
//! | Module | Gives |
//! |---|---|
//! | [`storage`] | a parameter, a constant, a variable or a part of the scratch memory for each buffer |
//! | [`statements`], [`expressions`] | the kernels as [`code`] that is the same for both languages |
//! | [`c`], [`rust`] | that code as text |

mod c;
mod checks;
mod code;
mod expressions;
mod liveness;
mod names;
mod portable;
mod rust;
mod statements;
mod storage;
mod syntax;

use std::sync::Arc;

use self::code::Code;
use self::rust::Library;
use crate::compile::{self, Function};
use crate::error::{Result, ensure};
use crate::ir::{Graph, Op};
use crate::options::{Goal, Math, Options};
use crate::rewrite;
use crate::target::Target;

/// A function is written without loops if none of its tensors has more elements than this, its results aside.
const MAX_UNROLLED_TENSOR: usize = 16;
/// And if they have no more than this in all.
const MAX_UNROLLED_ENTRIES: usize = 30_000;

/// A function that is ready to be written as C or as Rust. The text is the same on every machine.
///
/// ```
/// use egrad::{DType, Function, Options};
///
/// let slope = Function::from_formula("x^3", DType::F64, &[])?.derivative("x")?;
/// let code = slope.source_code("slope", &Options::new())?;
/// assert!(code.to_c_header().contains("int slope(const double *x, double *dy_dx, void *scratch);"));
/// assert!(code.to_rust()?.contains("pub fn slope(x: f64, dy_dx: &mut f64) {"));
/// # Ok::<(), egrad::Error>(())
/// ```
#[derive(Clone)]
pub struct SourceCode(Arc<Code>);

impl Function {
    /// The function as source code under this `name`, which must be an identifier. Of the options, only the math mode counts.
    pub fn source_code(&self, name: &str, options: &Options) -> Result<SourceCode> {
        ensure!(!options.is_checked, Argument, "source code cannot check numerics; only a compiled function can");
        names::check(name)?;
        let optimized = unrolled_if_small(compile::optimize(&self.graph, options.math)?, options.math)?;
        let options = Options { target: &Target::SOURCE, ..options.clone() };
        let mut program = compile::program(&optimized, &options, Some(portable::definition))?;
        storage::name_ports(&mut program, self);
        let patterns = storage::patterns(self);
        Ok(SourceCode(Arc::new(statements::code(name, options.math, program, &patterns))))
    }
}

impl SourceCode {
    /// One file of C99, which does not need the header.
    pub fn to_c(&self) -> String {
        c::source(&self.0)
    }

    /// A header for C and C++, with the shapes, the size of the scratch memory, any sparse patterns, and the statuses.
    pub fn to_c_header(&self) -> String {
        c::header(&self.0)
    }

    /// The contents of a Rust module that needs only `std`. That lacks `gamma` and `lgamma`, so they are refused.
    pub fn to_rust(&self) -> Result<String> {
        rust::source(&self.0, Library::Std)
    }

    /// The contents of a Rust module that needs only `core` and the `libm` crate.
    pub fn to_rust_no_std(&self) -> Result<String> {
        rust::source(&self.0, Library::Libm)
    }
}

impl std::fmt::Debug for SourceCode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SourceCode").field(&self.0.name).finish()
    }
}

/// A loop over a few elements is longer to read than they are, and needs scratch memory.
fn unrolled_if_small(optimized: Graph, math: Math) -> Result<Graph> {
    let is_computed = |op: &Op| !op.is_view() && !matches!(op, Op::Input(_) | Op::Stack(_) | Op::Concat(_));
    let sizes = || optimized.nodes.iter().filter(|node| is_computed(&node.op)).map(|node| node.ty().shape.size());
    let inputs = || optimized.inputs().map(|(_, node)| node.ty().shape.size());
    let is_small = sizes().all(|size| size <= MAX_UNROLLED_TENSOR)
        && sizes().chain(inputs()).fold(0, usize::saturating_add) <= MAX_UNROLLED_ENTRIES
        && optimized.nodes.iter().all(|node| node.op.subgraphs().is_empty());
    if is_small { rewrite::in_entries(&optimized, Some(Goal::Speed(math))) } else { Ok(optimized) }
}
