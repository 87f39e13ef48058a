//! A program: its buffers, and the steps that run in order.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Flow, Kernel, Need};
use crate::data::{Array, Type};
use crate::error::Error;
use crate::ir::{Meta, Op, Padding};

/// Everything that a call does.
#[derive(Default)]
pub(crate) struct Program {
    pub steps: Vec<Step>,
    pub buffers: Vec<Buffer>,
    pub inputs: Vec<Type>,
    pub outputs: Vec<Type>,
    pub constants: Vec<Arc<Array>>,
    pub sites: Vec<Site>,
    pub labels: Vec<Label>,
    /// The buffers that hold the current row of a scan, with the number of its rows.
    pub counters: FxHashMap<BufferId, usize>,
    /// The size of the scratch memory that all threads share.
    pub scratch_bytes: usize,
    /// The size of the scratch memory that each thread has to itself.
    pub local_bytes: usize,
}

pub(crate) enum Step {
    Kernel(Kernel),
    /// Zeroes the padding of a padded tensor. A kernel writes its interior afterwards.
    Border(BufferId, Vec<Padding>),
    Library(Library),
    /// A loop or a branch around steps that need threads or a library.
    Flow(Box<Flow<Step>>),
}

/// An op that the runtime computes: a factorisation, in `f64`, or a sort.
pub(crate) struct Library {
    pub op: Op,
    pub operands: Vec<BufferId>,
    pub results: Vec<BufferId>,
    /// The most threads that its work repays.
    pub tasks: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct BufferId(pub u32);

pub(crate) struct Buffer {
    pub name: Option<String>,
    pub ty: Type,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// At this byte offset in the shared scratch memory.
    Scratch(usize),
    /// At this byte offset in the memory of the thread that runs a task.
    Local(usize),
    Input(usize),
    Output(usize),
    Constant(usize),
}

impl Program {
    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }

    /// A call passes one table of pointers: to the scratch memory, the inputs, the outputs and the constants.
    /// This is a buffer's slot in it, and its byte offset from that pointer. A local buffer has no slot.
    pub fn locate(&self, id: BufferId) -> (Option<usize>, usize) {
        match self.buffer(id).place {
            Place::Local(offset) => (None, offset),
            Place::Scratch(offset) => (Some(0), offset),
            Place::Input(position) => (Some(1 + position), 0),
            Place::Output(position) => (Some(1 + self.inputs.len() + position), 0),
            Place::Constant(position) => (Some(1 + self.inputs.len() + self.outputs.len() + position), 0),
        }
    }
}

/// What a value may be called.
pub(crate) struct Label {
    pub name: String,
    /// Whether the user gave the name to this very value. If not, it is a stem to make one up from.
    pub is_given: bool,
}

/// An op that can fail at run time, with what its error message needs.
pub(crate) struct Site {
    pub need: Need,
    pub op: &'static str,
    pub operands: Vec<Type>,
    pub meta: Meta,
}

impl Site {
    #[cold]
    pub fn error(&self, value: i64) -> Error {
        let cause = match self.need {
            Need::IndexBelow(len) => crate::interp::scalar::index_out_of_range(value, len),
            Need::NonzeroDivisor => crate::interp::scalar::division_by_zero(value),
            Need::Passing(check) => check.error(value),
        };
        self.meta.blame(cause, self.op, &self.operands)
    }
}

impl Step {
    /// Calls `visit` with every buffer that the step reads or writes.
    pub fn for_each_buffer(&self, visit: &mut impl FnMut(BufferId)) {
        match self {
            Self::Border(buffer, _) => visit(*buffer),
            Self::Library(Library { operands, results, .. }) => operands.iter().chain(results).copied().for_each(visit),
            Self::Flow(flow) => {
                visit(flow.flag);
                flow.parts().for_each(|step| step.for_each_buffer(visit));
            }
            Self::Kernel(kernel) => kernel.body.iter().chain(&kernel.finish).for_each(|it| it.for_each_buffer(visit)),
        }
    }
}

/// The steps that are not loops or branches, in the order in which they are written.
pub(crate) fn leaf_steps<'s>(steps: impl IntoIterator<Item = &'s Step>) -> Vec<&'s Step> {
    steps
        .into_iter()
        .flat_map(
            |step| if let Step::Flow(flow) = step { leaf_steps(flow.parts().collect::<Vec<_>>()) } else { vec![step] },
        )
        .collect()
}
