//! Machine code for one function, and the two ways to call it.

use std::borrow::Borrow;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Port;
use super::culprit::{Checker, first_bad};
use crate::data::{Array, Buffer, BufferMut, Type};
use crate::error::Result;
use crate::ir::Graph;
use crate::jit::{Executable, Workspace};
use crate::kernel::Program;
use crate::options::Options;

/// A compiled [`Function`](crate::Function). It is cheap to clone, and many threads can call it at once.
///
/// ```
/// use egrad::prelude::*;
///
/// let compiled = trace(|| input("x", DType::F64, [2]).norm())?.compile()?;
/// assert_eq!(compiled.call(&[[3.0, 4.0].into()])?, [Array::from(5.0)]);
/// # Ok::<(), egrad::Error>(())
/// ```
#[derive(Clone)]
pub struct Compiled(Arc<Shared>);

struct Shared {
    executable: Arc<Executable>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    checker: Option<Checker>,
    /// Scratch memory between calls, so that each need not fault it in again.
    idle: Mutex<Option<Workspace>>,
}

impl Compiled {
    pub(super) fn new(graph: &Graph, program: Program, options: &Options, checker: Option<Checker>) -> Result<Self> {
        let executable = Arc::new(Executable::new(program, options)?);
        let (inputs, outputs) = (Port::inputs(graph), Port::outputs(graph));
        Ok(Self(Arc::new(Shared { executable, inputs, outputs, checker, idle: Mutex::new(None) })))
    }

    /// Computes the outputs into new arrays. `inputs` are in the function's order.
    pub fn call(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        self.call_borrowed(inputs)
    }

    /// As [`call`](Self::call), on arrays that are not side by side.
    pub fn call_borrowed(&self, inputs: &[impl Borrow<Array>]) -> Result<Vec<Array>> {
        let spare = self.idle().take();
        let mut workspace = spare.unwrap_or_else(|| self.runner().workspace);
        let called = workspace.call_allocating(inputs);
        *self.idle() = Some(workspace);
        let outputs = called.map_err(|error| super::explain(error, inputs))?;
        if let Some(checker) = &self.0.checker {
            checker.check(&inputs.iter().map(Borrow::borrow).collect::<Vec<_>>(), &Vec::from_iter(&outputs))?;
        }
        Ok(outputs)
    }

    /// A caller with scratch memory of its own, whose calls do not allocate.
    pub fn runner(&self) -> Runner {
        Runner { workspace: Workspace::new(Arc::clone(&self.0.executable)), checker: self.0.checker.clone() }
    }

    /// Frees the scratch memory that is kept between calls.
    pub(super) fn release_scratch(&self) {
        *self.idle() = None;
    }

    fn idle(&self) -> MutexGuard<'_, Option<Workspace>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For tests that choose where the scratch memory is.
    #[cfg(test)]
    pub(crate) fn workspace(&self) -> Workspace {
        self.runner().workspace
    }

    /// An array of zeros for each output, to give to [`Runner::call_into`].
    pub fn allocate_outputs(&self) -> Result<Vec<Array>> {
        self.0.outputs.iter().map(|port| Array::zeros(port.dtype(), port.shape())).collect()
    }

    /// The inputs, in the order in which a call gives them.
    pub fn inputs(&self) -> Vec<Port> {
        self.0.inputs.clone()
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> Vec<Port> {
        self.0.outputs.clone()
    }

    /// The number of kernels that one call runs, counting each large matrix product as one.
    pub fn kernel_count(&self) -> usize {
        self.0.executable.kernels
    }

    /// The memory that a call needs besides its inputs and outputs.
    pub fn scratch_bytes(&self) -> usize {
        self.0.executable.scratch_bytes()
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled")
            .field("inputs", &self.0.inputs)
            .field("outputs", &self.0.outputs)
            .finish_non_exhaustive()
    }
}

/// Calls a [`Compiled`] function on the caller's memory. It keeps the code alive, and can move to another thread.
///
/// ```
/// use egrad::prelude::*;
///
/// let f = trace(|| input("table", DType::F32, [3]).gather(input("row", DType::I32, [2]), 0))?;
/// let mut runner = f.compile()?.runner();
/// let (table, mut found) = (vec![0.5f32, 1.5, 2.5], [0.0f32; 2]);
/// runner.call_into(&[&table, &[2, 0]], &mut [&mut found])?;
/// assert_eq!(found, [2.5, 0.5]);
/// # Ok::<(), egrad::Error>(())
/// ```
pub struct Runner {
    workspace: Workspace,
    checker: Option<Checker>,
}

impl Runner {
    /// Reads `inputs` and overwrites `outputs`, both in the function's order and row-major.
    ///
    /// It does not allocate, except for the packing buffers of large matrix products, in factorisations and in a
    /// [checked](Options::check_numerics) call. If an index or a divisor makes the call fail, the outputs may be partly
    /// written.
    #[inline]
    pub fn call_into(&mut self, inputs: &[&dyn Buffer], outputs: &mut [&mut dyn BufferMut]) -> Result<()> {
        self.workspace.call(inputs, outputs)?;
        self.checker.as_ref().map_or(Ok(()), |checker| check(checker, inputs, outputs))
    }
}

#[cold]
fn check(checker: &Checker, inputs: &[&dyn Buffer], outputs: &[&mut dyn BufferMut]) -> Result<()> {
    let shaped = |(elements, ty): (Array, &Type)| elements.reshaped(ty.shape.clone());
    let graph = &checker.graph;
    let results = outputs.iter().map(|output| output.to_array()).zip(graph.output_values().map(|it| graph.ty(it)));
    let results = results.map(shaped).collect::<Result<Vec<_>>>()?;
    if results.iter().all(|result| first_bad(result).is_none()) {
        return Ok(());
    }
    let inputs = inputs.iter().map(|input| input.to_array()).zip(graph.inputs().map(|(_, node)| node.ty()));
    checker.check(&Vec::from_iter(&inputs.map(shaped).collect::<Result<Vec<_>>>()?), &Vec::from_iter(&results))
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner").finish_non_exhaustive()
    }
}
