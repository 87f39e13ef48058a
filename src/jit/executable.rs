//! Running a program's steps: generated code, threads and the libraries.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::{Mutex, PoisonError};

use super::{Code, Compiler, failure};
use crate::data::with_element;
use crate::error::Result;
use crate::ir::Padding;
use crate::kernel::{BufferId, Flow, Kernel, Library, Program, Step, leaf_steps};
use crate::options::Options;
use crate::runtime::border::{self, Margins};
use crate::runtime::{factorize, pool, sort};

pub(super) const ALIGNMENT: usize = 64;

/// A kernel: takes the table of buffers, its task and its thread's local memory. It returns 0; or one more than the number of the site that
/// failed, and writes the offending value.
type Entry = unsafe extern "C" fn(table: *const *mut u8, task: usize, local: *mut u8, offender: *mut i64) -> usize;

enum Action {
    Run(Entry),
    /// Kept out of line, so that a call of a few kernels does not pay for it.
    Large(LargeAction),
}

enum LargeAction {
    Tasks(Entry, usize),
    Border(BufferId, Vec<Margins>),
    Library(Library),
    Flow(Box<Flow<Action>>),
}

fn margins(Padding { before, after, between }: Padding) -> Margins {
    Margins { before, after, between }
}

/// `entries` are those of the kernels, in order.
fn actions(steps: Vec<Step>, entries: &mut dyn Iterator<Item = Entry>) -> Vec<Action> {
    let mut all = Vec::new();
    for step in steps {
        let large = match step {
            Step::Border(buffer, padding) => LargeAction::Border(buffer, padding.into_iter().map(margins).collect()),
            Step::Library(library) => LargeAction::Library(library),
            Step::Flow(flow) => LargeAction::Flow(Box::new(flow.map(|steps| actions(steps, entries)))),
            Step::Kernel(Kernel { tasks, body, finish, .. }) => {
                let in_tasks = |entry| {
                    if tasks > 1 { Action::Large(LargeAction::Tasks(entry, tasks)) } else { Action::Run(entry) }
                };
                all.extend(entries.take(usize::from(!body.is_empty())).map(in_tasks));
                all.extend(entries.take(usize::from(!finish.is_empty())).map(Action::Run));
                continue;
            }
        };
        all.push(Action::Large(large));
    }
    all
}

/// A compiled program.
pub(crate) struct Executable {
    /// Without its steps, which `actions` replace.
    pub program: Program,
    pub kernels: usize,
    actions: Vec<Action>,
    threads: usize,
    shared_bytes: usize,
    _code: Code,
}

impl Executable {
    pub fn new(mut program: Program, options: &Options) -> Result<Self> {
        let mut compiler = Compiler::new(&program, options)?;
        let mut functions = Vec::new();
        for step in leaf_steps(&program.steps) {
            let Step::Kernel(kernel) = step else { continue };
            for stmts in [&kernel.body, &kernel.finish].into_iter().filter(|stmts| !stmts.is_empty()) {
                functions.push(compiler.define(stmts, None)?.0);
            }
        }
        let mut code = compiler.code;
        let module = code.0.as_mut().expect("present until dropped");
        module.finalize_definitions().map_err(failure)?;
        // SAFETY: `loops::translate` gives every function the signature of `Entry`, in the host's C convention.
        let mut entries = functions
            .into_iter()
            .map(|id| unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) });

        let tasks = |step: &&Step| match step {
            Step::Kernel(Kernel { tasks, .. }) | Step::Library(Library { tasks, .. }) => *tasks,
            Step::Border(..) | Step::Flow(_) => 1,
        };
        let leaves = leaf_steps(&program.steps);
        let (kernels, most_tasks) = (leaves.len(), leaves.iter().map(tasks).max().unwrap_or(1));
        let actions = actions(std::mem::take(&mut program.steps), &mut entries);
        let threads = match options.threads {
            _ if most_tasks == 1 => 1,
            0 => most_tasks.min(*pool::CORES),
            threads => most_tasks.min(threads),
        };
        pool::prepare(threads);
        let shared_bytes = program.scratch_bytes.next_multiple_of(if program.local_bytes > 0 { ALIGNMENT } else { 1 });
        Ok(Self { program, kernels, actions, threads, shared_bytes, _code: code })
    }

    /// The shared memory, and after it each thread's own.
    pub fn scratch_bytes(&self) -> usize {
        self.shared_bytes.saturating_add(self.program.local_bytes.saturating_mul(self.threads))
    }

    /// # Safety
    ///
    /// `table` must be laid out as [`Program::locate`] says, with every buffer as large as its type, and the written
    /// ones overlapping no other.
    #[inline]
    pub(super) unsafe fn run(&self, table: &[Pointer]) -> Result<()> {
        // SAFETY: the caller's promise is handed on.
        unsafe {
            match self.actions[..] {
                // For a scalar function, the loop would cost as much as the kernel.
                [Action::Run(entry)] => self.enter(entry, table, 0, 0),
                _ => self.run_all(&self.actions, table),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn run_all(&self, actions: &[Action], table: &[Pointer]) -> Result<()> {
        // SAFETY: the caller's promise is handed on.
        actions.iter().try_for_each(|action| unsafe {
            match action {
                Action::Run(entry) => self.enter(*entry, table, 0, 0),
                Action::Large(action) => self.run_large(action, table),
            }
        })
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run); and no other thread may be running the same task, or have the same seat.
    #[inline]
    unsafe fn enter(&self, entry: Entry, table: &[Pointer], task: usize, seat: usize) -> Result<()> {
        let (mut offender, local) = (0, table[0].0.wrapping_add(self.shared_bytes + seat * self.program.local_bytes));
        // SAFETY: kernels stay inside the buffers of the table, and tasks write disjoint elements.
        match unsafe { entry(table.as_ptr().cast(), task, local, &raw mut offender) } {
            0 => Ok(()),
            site => Err(self.program.sites[site - 1].error(offender)),
        }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn run_large(&self, action: &LargeAction, table: &[Pointer]) -> Result<()> {
        let start = |buffer: BufferId| {
            let (slot, offset) = self.program.locate(buffer);
            table[slot.expect("only kernels have local buffers")].0.wrapping_add(offset)
        };
        match action {
            LargeAction::Tasks(entry, tasks) => {
                // SAFETY: the caller's promise is handed on, and the pool runs each task once.
                self.run_tasks(*tasks, &|task, seat| unsafe { self.enter(*entry, table, task, seat) })?
            }
            LargeAction::Border(buffer, margins) => {
                let ty = &self.program.buffer(*buffer).ty;
                // SAFETY: the buffer is as large as its type, and zero bytes are a value of every dtype.
                border::zero(unsafe { from_raw_parts_mut(start(*buffer).cast(), ty.bytes()) }, &ty.shape, margins);
            }
            // SAFETY: the caller's promise is handed on.
            LargeAction::Library(library) => unsafe { self.run_library(library, &start) }?,
            // SAFETY: the caller's promise is handed on, and the flag is a `bool` that has been written.
            LargeAction::Flow(flow) => unsafe {
                loop {
                    self.run_all(&flow.test, table)?;
                    let holds = start(flow.flag).read() != 0;
                    self.run_all(&flow.bodies[usize::from(!holds)], table)?;
                    if !(holds && flow.is_loop) {
                        break;
                    }
                }
            },
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run); and `start` must give the first byte of each buffer.
    unsafe fn run_library(&self, library: &Library, start: &dyn Fn(BufferId) -> *mut u8) -> Result<()> {
        let Library { op, operands, results, tasks } = library;
        let (first, threads) = (&self.program.buffer(operands[0]).ty, self.threads.min(*tasks));
        let len = |buffer: BufferId| self.program.buffer(buffer).ty.shape.size();
        // SAFETY: the verifier checks the dtypes. The results overlap no other buffer, and are initialised first.
        unsafe {
            results.iter().for_each(|&it| start(it).write_bytes(0, self.program.buffer(it).ty.bytes()));
            let Some(factorization) = op.factorization() else {
                let positions = from_raw_parts_mut(start(results[0]).cast(), len(results[0]));
                return with_element!(first.dtype, T => {
                    let keys = from_raw_parts(start(operands[0]).cast::<T>(), len(operands[0]));
                    sort::rows(keys, first.shape[first.shape.rank() - 1], positions, threads);
                    Ok(())
                });
            };
            let operands =
                [operands[0], operands[operands.len() - 1]].map(|it| from_raw_parts(start(it).cast(), len(it)));
            let result = |position| results.get(position).map(|&it| from_raw_parts_mut(start(it).cast(), len(it)));
            factorize::batch(
                factorization,
                &first.shape,
                operands,
                [0, 1, 2].map(|it| result(it).unwrap_or_default()),
                threads,
            )
        }
    }

    /// Reports the error of the first task that has one, whichever thread came to it first.
    fn run_tasks(&self, tasks: usize, run: &(dyn Fn(usize, usize) -> Result<()> + Sync)) -> Result<()> {
        let first = Mutex::new((tasks, Ok(())));
        pool::for_each(tasks, self.threads, &|task, seat| {
            if let error @ Err(_) = run(task, seat) {
                let mut first = first.lock().unwrap_or_else(PoisonError::into_inner);
                if task < first.0 {
                    *first = (task, error);
                }
            }
        });
        first.into_inner().unwrap_or_else(PoisonError::into_inner).1
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Pointer(pub *mut u8);

// SAFETY: a pointer is followed only during `Executable::run`, whose caller holds the borrows behind it.
unsafe impl Send for Pointer {}
// SAFETY: as above.
unsafe impl Sync for Pointer {}
