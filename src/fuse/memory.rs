//! The buffers of a program, and their places in one block of scratch memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::schedule::Schedule;
use super::{Address, Affine, Buffer, BufferId, Kernel, Need, Place, Program, Site, SiteId, Step};
use crate::data::{Array, DType, Type};
use crate::error::{Result, error};
use crate::ir::{Graph, NodeId, Op};

/// Buffers that threads write side by side start on separate cache lines.
const CACHE_LINE: usize = 64;

/// The tables of a program, filled while its kernels are written.
pub(super) struct Buffers<'g> {
    graph: &'g Graph,
    buffers: Vec<Buffer>,
    of_node: Vec<Option<BufferId>>,
    outputs: Vec<BufferId>,
    constants: Vec<Arc<Array>>,
    sites: Vec<Site>,
}

impl<'g> Buffers<'g> {
    pub fn new(graph: &'g Graph, schedule: &Schedule) -> Self {
        let of_node = vec![None; graph.nodes.len()];
        let mut this =
            Self { graph, buffers: Vec::new(), of_node, outputs: Vec::new(), constants: Vec::new(), sites: Vec::new() };
        for (position, (id, node)) in graph.inputs().enumerate() {
            this.of_node[id.index()] = Some(this.add(node.meta.full_name(), node.ty().clone(), Place::Input(position)));
        }
        for (position, (value, name)) in graph.output_values().zip(graph.output_names()).enumerate() {
            let buffer = this.add(Some(name), graph.ty(value).clone(), Place::Output(position));
            this.outputs.push(buffer);
            if schedule.owns_output(graph, value.node) {
                this.of_node[value.node.index()].get_or_insert(buffer);
            }
        }
        this
    }

    /// The buffer that holds a node's result. Asking for it is what makes the result be stored.
    pub fn of(&mut self, id: NodeId) -> BufferId {
        if let Some(buffer) = self.of_node[id.index()] {
            return buffer;
        }
        let node = &self.graph[id];
        let place = match &node.op {
            Op::Constant(constant) => {
                self.constants.push(constant.0.clone());
                Place::Constant(self.constants.len() - 1)
            }
            _ => Place::Scratch(0),
        };
        let buffer = self.add(None, node.ty().clone(), place);
        *self.of_node[id.index()].insert(buffer)
    }

    pub fn exists_for(&self, id: NodeId) -> bool {
        self.of_node[id.index()].is_some()
    }

    pub fn output(&self, position: usize) -> BufferId {
        self.outputs[position]
    }

    pub fn ty(&self, buffer: BufferId) -> &Type {
        &self.buffers[buffer.0 as usize].ty
    }

    /// The element at `position` of a new buffer of `len` elements for each task.
    pub fn for_each_task(&mut self, dtype: DType, len: usize, tasks: usize, position: Affine) -> Address {
        if tasks == 1 {
            return Address::new(self.add(None, Type::new(dtype, [len]), Place::Scratch(0)), position);
        }
        let stride = len.next_multiple_of(CACHE_LINE / dtype.size());
        let buffer = self.add(None, Type::new(dtype, [tasks, stride]), Place::Scratch(0));
        Address::new(buffer, Affine::from(Kernel::TASK) * stride as i64 + position)
    }

    pub fn site(&mut self, id: NodeId, need: Need) -> SiteId {
        let node = &self.graph[id];
        let operands = node.args.iter().map(|&arg| self.graph.ty(arg).clone()).collect();
        self.sites.push(Site { need, op: node.op.name(), operands, meta: node.meta.clone() });
        SiteId(self.sites.len() as u32 - 1)
    }

    fn add(&mut self, name: Option<String>, ty: Type, place: Place) -> BufferId {
        self.buffers.push(Buffer { name, ty, place });
        BufferId(self.buffers.len() as u32 - 1)
    }

    /// Places the scratch buffers. One that no later step touches gives its memory to the next that fits.
    pub fn plan(mut self, steps: Vec<Step>) -> Result<Program> {
        let mut last_step = vec![0; self.buffers.len()];
        for (position, step) in steps.iter().enumerate() {
            step.for_each_buffer(&mut |buffer| last_step[buffer.0 as usize] = position);
        }
        let mut arena = Arena::default();
        let mut blocks: Vec<Option<Block>> = vec![None; self.buffers.len()];
        for (position, step) in steps.iter().enumerate() {
            let mut touched = Vec::new();
            step.for_each_buffer(&mut |buffer| touched.push(buffer.0 as usize));
            for &index in &touched {
                if let (Buffer { place: Place::Scratch(offset), ty, .. }, None) =
                    (&mut self.buffers[index], blocks[index])
                {
                    let block =
                        arena.take(ty.bytes()).ok_or_else(|| error!(Limit, "the scratch memory would be too large"))?;
                    (*offset, blocks[index]) = (block.offset, Some(block));
                }
            }
            arena.free.extend(
                touched.into_iter().filter(|&index| last_step[index] == position).filter_map(|index| blocks[index]),
            );
        }
        Ok(Program {
            steps,
            inputs: self.graph.inputs().map(|(_, node)| node.ty().clone()).collect(),
            outputs: self.graph.output_values().map(|value| self.graph.ty(value).clone()).collect(),
            buffers: self.buffers,
            constants: self.constants,
            sites: self.sites,
            scratch_bytes: arena.end,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Block {
    bytes: usize,
    offset: usize,
}

#[derive(Default)]
struct Arena {
    free: BTreeSet<Block>,
    end: usize,
}

impl Arena {
    /// The smallest free block that fits without wasting more than half of itself, or else a new one.
    fn take(&mut self, bytes: usize) -> Option<Block> {
        let alignment = if bytes < CACHE_LINE { 8 } else { CACHE_LINE };
        let bytes = bytes.max(1).next_multiple_of(alignment);
        let fitting = Block { bytes, offset: 0 }..=Block { bytes: 2 * bytes, offset: usize::MAX };
        if let Some(block) = self.free.range(fitting).next().copied() {
            return self.free.take(&block);
        }
        let offset = self.end.next_multiple_of(alignment);
        self.end = offset.checked_add(bytes).filter(|&end| isize::try_from(end).is_ok())?;
        Some(Block { bytes, offset })
    }
}
