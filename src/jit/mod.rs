//! The back end: from a program's kernels to machine code that can be called. This is the only user of Cranelift.
//!
//! Each kernel becomes one Cranelift function, with its outer [`loops`] and its control flow. An innermost loop is analysed once
//! ([`inner_loop`]). The [`wide`] emitter then makes a leaf function of it, which the kernel calls; or else it becomes Cranelift's
//! own vector code, in [`lanes`]. The two give the same bits, except for the sign and payload of a NaN.

mod executable;
mod inner_loop;
mod lanes;
mod loops;
mod operations;
mod product;
mod routines;
mod target;
mod transpose;
mod vectors;
#[cfg(target_arch = "x86_64")]
mod wide;
mod workspace;

use std::fmt::Display;

use cranelift_codegen::Context;
use cranelift_codegen::ir::AbiParam;
use cranelift_codegen::ir::types::I64;
use cranelift_frontend::FunctionBuilderContext;
use cranelift_jit::JITModule;
use cranelift_module::{FuncId, Module};

pub(crate) use self::executable::Executable;
use self::loops::Emitter;
use self::target::Vectors;
pub(crate) use self::workspace::Workspace;
use crate::error::{Error, Result, error};
use crate::kernel::{Program, Step, Stmt, leaf_steps};
use crate::options::Options;

/// Past this many instructions outside loops, or in all, compiling well costs more time than it is likely to save.
const MAX_OPTIMIZED_SCALAR: usize = 1500;
const MAX_OPTIMIZED_TOTAL: usize = 30_000;

/// A form of the generated code that can be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    Clif,
    Assembly,
}

/// Generated code, which lives as long as this does.
struct Code(Option<JITModule>);

// SAFETY: nothing reaches the module through a shared reference; it is only kept to be freed.
unsafe impl Sync for Code {}

impl Drop for Code {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: the pointers into the code are private to the `Executable` that is being dropped with it.
            unsafe { module.free_memory() };
        }
    }
}

/// Compiles the kernels of one program into one module.
struct Compiler<'p> {
    program: &'p Program,
    vectors: Vectors,
    code: Code,
    context: Context,
    builder: FunctionBuilderContext,
}

impl<'p> Compiler<'p> {
    fn new(program: &'p Program, options: &Options) -> Result<Self> {
        let module = target::module(!is_large(program), options.is_baseline)?;
        Ok(Self {
            program,
            vectors: Vectors::of(options),
            context: module.make_context(),
            code: Code(Some(module)),
            builder: FunctionBuilderContext::new(),
        })
    }

    /// Compiles one function. With a `listing`, also returns its text.
    fn define(&mut self, stmts: &[Stmt], listing: Option<Listing>) -> Result<(FuncId, Option<String>)> {
        let module = self.code.0.as_mut().expect("present until dropped");
        module.clear_context(&mut self.context);
        self.context.func.signature.params = vec![AbiParam::new(I64); 4];
        self.context.func.signature.returns = vec![AbiParam::new(I64)];
        let mut emitter = Emitter::new(self.program, module, self.vectors, &mut self.context.func, &mut self.builder);
        emitter.leaves = (listing == Some(Listing::Assembly)).then(Vec::new);
        emitter.kernel(stmts);
        let leaves = emitter.finish()?;
        let clif = (listing == Some(Listing::Clif)).then(|| self.context.func.display().to_string());
        self.context.set_disasm(listing == Some(Listing::Assembly));
        let id = module.declare_anonymous_function(&self.context.func.signature).map_err(failure)?;
        module.define_function(id, &mut self.context).map_err(|cause| failure(format_args!("{cause:?}")))?;
        Ok((id, clif.or_else(|| Some(self.context.compiled_code()?.vcode.clone()? + &leaves.concat()))))
    }
}

/// The generated code of every kernel, as text.
pub(crate) fn listing(program: &Program, options: &Options, listing: Listing) -> Result<String> {
    let mut compiler = Compiler::new(program, options)?;
    let mut sections = Vec::new();
    for (position, step) in leaf_steps(&program.steps).into_iter().enumerate() {
        let Step::Kernel(kernel) = step else {
            sections.push(format!("; kernel {position} is a call into the runtime\n"));
            continue;
        };
        for (stmts, part) in [(&kernel.body, ""), (&kernel.finish, ", after its tasks")] {
            if !stmts.is_empty() {
                let (_, text) = compiler.define(stmts, Some(listing))?;
                sections.push(format!("; kernel {position}{part}\n{}", text.unwrap_or_default()));
            }
        }
    }
    Ok(sections.join("\n"))
}

fn is_large(program: &Program) -> bool {
    /// Adds the instructions that run only once, and all of them, to `counts`.
    fn count(stmt: &Stmt, is_repeated: bool, counts: &mut (usize, usize)) {
        match stmt {
            Stmt::Loop(_, body) => body.iter().for_each(|stmt| count(stmt, is_repeated, counts)),
            Stmt::Jammed { unrolled, remainder, .. } => {
                unrolled.iter().chain(remainder).for_each(|stmt| count(stmt, is_repeated, counts))
            }
            Stmt::Flow(flow) => flow.parts().for_each(|stmt| count(stmt, is_repeated || flow.is_loop, counts)),
            Stmt::Lanes(lanes, insts) => {
                counts.0 += if lanes.is_none() && !is_repeated { insts.len() } else { 0 };
                counts.1 += insts.len();
            }
            Stmt::Product(_) => {}
        }
    }

    let mut counts = (0, 0);
    for step in leaf_steps(&program.steps) {
        let Step::Kernel(kernel) = step else { continue };
        kernel.body.iter().for_each(|stmt| count(stmt, false, &mut counts));
    }
    let (scalar, total) = counts;
    scalar > MAX_OPTIMIZED_SCALAR && scalar > total / 2 || total > MAX_OPTIMIZED_TOTAL
}

fn failure(cause: impl Display) -> Error {
    error!(Internal, "code generation failed: {cause}")
}
