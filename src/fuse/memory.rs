//! The buffers of a program, and their places in one block of scratch memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::schedule::Schedule;
use super::{Buffer, BufferId, Kernel, Need, Place, Program, Site, SiteId, Step, Stmt, leaf_steps};
use crate::data::{Array, DType, Shape, Type};
use crate::error::{Result, error};
use crate::ir::{Graph, Node, NodeId, Op, Value};

/// Buffers that threads write side by side start on separate cache lines.
const CACHE_LINE: usize = 64;

/// The tables of a program, filled while its kernels are written, and the buffers of one of its graphs.
pub(super) struct Buffers<'g> {
    graph: &'g Graph,
    of_value: FxHashMap<Value, BufferId>,
    pub outputs: Vec<BufferId>,
    tables: Tables,
}

#[derive(Default)]
struct Tables {
    buffers: Vec<Buffer>,
    constants: Vec<Arc<Array>>,
    sites: Vec<Site>,
}

impl Tables {
    fn add(&mut self, name: Option<String>, ty: Type, place: Place) -> BufferId {
        self.buffers.push(Buffer { name, ty, place });
        BufferId(self.buffers.len() as u32 - 1)
    }
}

impl<'g> Buffers<'g> {
    pub fn new(graph: &'g Graph, schedule: &Schedule) -> Self {
        let mut tables = Tables::default();
        let input = |(position, (_, node)): (usize, (NodeId, &Node))| {
            tables.add(node.meta.full_name(), node.ty().clone(), Place::Input(position))
        };
        let inputs: Vec<_> = graph.inputs().enumerate().map(input).collect();
        let outputs = graph.output_values().zip(graph.output_names()).enumerate();
        let outputs = outputs
            .map(|(position, (value, name))| tables.add(Some(name), graph.ty(value).clone(), Place::Output(position)));
        let outputs = outputs.collect();
        Self::between(graph, schedule, &inputs, outputs, tables)
    }

    /// Runs `write` for a subgraph of the same program, whose inputs are `args`.
    pub fn nested<R>(
        &mut self,
        graph: &Graph,
        schedule: &Schedule,
        args: &[BufferId],
        write: impl FnOnce(&mut Buffers) -> R,
    ) -> R {
        let outputs =
            graph.output_values().map(|value| self.shared(graph.ty(value).dtype, graph.shape(value))).collect();
        let mut inner = Buffers::between(graph, schedule, args, outputs, std::mem::take(&mut self.tables));
        let result = write(&mut inner);
        self.tables = inner.tables;
        result
    }

    fn between(
        graph: &'g Graph,
        schedule: &Schedule,
        inputs: &[BufferId],
        outputs: Vec<BufferId>,
        tables: Tables,
    ) -> Self {
        let mut of_value: FxHashMap<_, _> =
            graph.inputs().map(|(id, _)| id.value()).zip(inputs.iter().copied()).collect();
        for (value, &buffer) in
            graph.output_values().zip(&outputs).filter(|(it, _)| schedule.owns_output(graph, it.node))
        {
            of_value.entry(value).or_insert(buffer);
        }
        Self { graph, of_value, outputs, tables }
    }

    /// The buffer that holds a value. Asking for it is what makes the value be stored.
    pub fn of(&mut self, value: Value) -> BufferId {
        *self.of_value.entry(value).or_insert_with(|| {
            let place = match &self.graph[value.node].op {
                Op::Constant(constant) => {
                    self.tables.constants.push(constant.0.clone());
                    Place::Constant(self.tables.constants.len() - 1)
                }
                _ => Place::Scratch(0),
            };
            self.tables.add(None, self.graph.ty(value).clone(), place)
        })
    }

    pub fn exists_for(&self, value: Value) -> bool {
        self.of_value.contains_key(&value)
    }

    /// The buffers of the inputs and the outputs.
    pub fn ports(&self) -> impl Iterator<Item = BufferId> {
        self.graph.inputs().map(|(id, _)| self.of_value[&id.value()]).chain(self.outputs.iter().copied())
    }

    pub fn ty(&self, buffer: BufferId) -> &Type {
        &self.tables.buffers[buffer.0 as usize].ty
    }

    pub fn is_scratch(&self, buffer: BufferId) -> bool {
        matches!(self.tables.buffers[buffer.0 as usize].place, Place::Scratch(_))
    }

    /// Whether all threads see the buffer.
    pub fn is_whole(&self, buffer: BufferId) -> bool {
        !matches!(self.tables.buffers[buffer.0 as usize].place, Place::Local(_))
    }

    pub fn shared(&mut self, dtype: DType, shape: impl Into<Shape>) -> BufferId {
        self.tables.add(None, Type::new(dtype, shape), Place::Scratch(0))
    }

    pub fn local(&mut self, dtype: DType, len: usize) -> BufferId {
        self.tables.add(None, Type::new(dtype, [len]), Place::Local(0))
    }

    /// A buffer with `len` elements for each task, and the distance between those of two tasks.
    pub fn for_each_task(&mut self, dtype: DType, len: usize, tasks: usize) -> (BufferId, usize) {
        let stride = len.next_multiple_of(CACHE_LINE / dtype.size());
        if tasks == 1 { (self.shared(dtype, [len]), 0) } else { (self.shared(dtype, [tasks, stride]), stride) }
    }

    /// Makes a buffer of `rows` a local one of `block` rows, and returns the number of elements in a row.
    pub fn shrink(&mut self, buffer: BufferId, rows: usize, block: usize) -> usize {
        let Buffer { ty, place, .. } = &mut self.tables.buffers[buffer.0 as usize];
        let width = ty.shape.size() / rows;
        (*ty, *place) = (ty.with_shape([block * width]), Place::Local(0));
        width
    }

    pub fn site(&mut self, id: NodeId, need: Need) -> SiteId {
        let node = &self.graph[id];
        let operands = node.args.iter().map(|&arg| self.graph.ty(arg).clone()).collect();
        self.tables.sites.push(Site { need, op: node.op.name(), operands, meta: node.meta.clone() });
        SiteId(self.tables.sites.len() as u32 - 1)
    }

    /// Places the scratch buffers. One that is not touched again gives its memory to the next that fits.
    pub fn plan(mut self, steps: Vec<Step>) -> Result<Program> {
        let mut shared = Arena::default();
        let touched = |step: &Step| {
            let mut touched = Vec::new();
            step.for_each_buffer(&mut |buffer| touched.extend(self.is_scratch(buffer).then_some(buffer)));
            touched
        };
        let touched: Vec<_> = steps.iter().map(touched).collect();
        self.place_over(&touched, &mut shared, |_, _, _| Ok(()))?;
        let mut local_bytes = 0;
        for step in leaf_steps(&steps) {
            if let Step::Kernel(Kernel { body, .. }) = step {
                let mut local = Arena::default();
                self.place_locals(body, &mut local)?;
                local_bytes = local_bytes.max(local.end.next_multiple_of(CACHE_LINE));
            }
        }
        Ok(Program {
            steps,
            inputs: self.graph.inputs().map(|(_, node)| node.ty().clone()).collect(),
            outputs: self.graph.output_values().map(|value| self.graph.ty(value).clone()).collect(),
            buffers: self.tables.buffers,
            constants: self.tables.constants,
            sites: self.tables.sites,
            scratch_bytes: shared.end,
            local_bytes,
        })
    }

    /// A local buffer lives among the statements of the innermost loop that holds all of its uses.
    fn place_locals(&mut self, stmts: &[Stmt], arena: &mut Arena) -> Result<()> {
        let mut users = FxHashMap::<BufferId, usize>::default();
        let mut touched = vec![Vec::new(); stmts.len()];
        for (stmt, touched) in stmts.iter().zip(&mut touched) {
            stmt.for_each_buffer(&mut |it| {
                touched.extend((!self.is_whole(it) && !arena.taken.contains_key(&it)).then_some(it))
            });
            touched.sort_unstable();
            touched.dedup();
            // Two, so that a statement without a body counts as several.
            let uses = if let Stmt::Loop(..) | Stmt::Flow(_) = stmt { 1 } else { 2 };
            touched.iter().for_each(|&buffer| *users.entry(buffer).or_default() += uses);
        }
        touched.iter_mut().for_each(|touched| touched.retain(|buffer| users[buffer] > 1));
        self.place_over(&touched, arena, |this, position, arena| match &stmts[position] {
            Stmt::Loop(_, body) => this.place_locals(body, arena),
            Stmt::Flow(flow) => {
                [&flow.test].into_iter().chain(&flow.bodies).try_for_each(|it| this.place_locals(it, arena))
            }
            _ => Ok(()),
        })
    }

    /// Gives each buffer memory from the first of some moments that `touched` it to the last. Calls `during` at each.
    fn place_over(
        &mut self,
        touched: &[Vec<BufferId>],
        arena: &mut Arena,
        mut during: impl FnMut(&mut Self, usize, &mut Arena) -> Result<()>,
    ) -> Result<()> {
        let moments = touched.iter().enumerate();
        let last: FxHashMap<_, _> =
            moments.clone().flat_map(|(moment, all)| all.iter().map(move |it| (*it, moment))).collect();
        for (moment, buffers) in moments {
            for &buffer in buffers {
                if let Buffer { place: Place::Scratch(offset) | Place::Local(offset), ty, .. } =
                    &mut self.tables.buffers[buffer.0 as usize]
                {
                    *offset = arena
                        .take(buffer, ty.bytes())
                        .ok_or_else(|| error!(Limit, "the scratch memory would be too large"))?;
                }
            }
            during(self, moment, arena)?;
            let dead = buffers.iter().filter(|buffer| last[buffer] == moment);
            arena.free.extend(dead.filter_map(|buffer| arena.taken.remove(buffer)));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Block {
    bytes: usize,
    offset: usize,
}

#[derive(Default)]
struct Arena {
    taken: FxHashMap<BufferId, Block>,
    free: BTreeSet<Block>,
    end: usize,
}

impl Arena {
    /// The offset of a buffer: in the smallest free block that fits without wasting more than half of itself, or else in a
    /// new one.
    fn take(&mut self, buffer: BufferId, bytes: usize) -> Option<usize> {
        if let Some(block) = self.taken.get(&buffer) {
            return Some(block.offset);
        }
        let alignment = if bytes < CACHE_LINE { 8 } else { CACHE_LINE };
        let bytes = bytes.max(1).next_multiple_of(alignment);
        let fitting = Block { bytes, offset: 0 }..=Block { bytes: 2 * bytes, offset: usize::MAX };
        let block = match self.free.range(fitting).next().copied() {
            Some(block) => self.free.take(&block)?,
            None => {
                let offset = self.end.next_multiple_of(alignment);
                // Buffers that lie a power of two apart would compete for the same sets of the cache.
                let gap = if bytes.is_multiple_of(1024) { CACHE_LINE } else { 0 };
                self.end = offset.checked_add(bytes + gap).filter(|&end| isize::try_from(end).is_ok())?;
                Block { bytes, offset }
            }
        };
        Some(self.taken.entry(buffer).or_insert(block).offset)
    }
}
