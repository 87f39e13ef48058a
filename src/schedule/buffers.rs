//! The tables of a program, and the buffer that holds each value of a graph.
//!
//! A buffer gets a type and a kind of place here. Its offset is left at zero, for [`memory`](crate::memory) to fill in.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::fusion::Fusion;
use crate::data::{Array, DType, Shape, Type};
use crate::ir::{Graph, Node, NodeId, Op, Stems, Value};
use crate::kernel::{Buffer, BufferId, Kernel, Label, LabelId, Need, Place, Program, Site, SiteId, Step};

/// What the steps of a program refer to by number. A graph shares them with its subgraphs.
#[derive(Default)]
pub(super) struct Tables {
    buffers: Vec<Buffer>,
    constants: Vec<Arc<Array>>,
    sites: Vec<Site>,
    labels: Vec<Label>,
    pub counters: FxHashMap<BufferId, usize>,
    /// The kernels that a loop's body leaves to run once, before the loop.
    pub hoisted: Vec<Kernel>,
}

/// The elements that a packed copy holds: from a start, a length and a stride for each loop.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct PackSource {
    pub buffer: BufferId,
    pub start: i64,
    pub runs: Vec<(usize, i64)>,
}

/// The buffers of a graph's inputs and outputs.
pub(super) struct Ports {
    pub inputs: Vec<BufferId>,
    pub outputs: Vec<BufferId>,
    /// For the body of a loop, the position from which its inputs are the same in every trip.
    pub captures: Option<usize>,
}

impl Tables {
    /// Adds the buffers that the caller of the program provides.
    pub fn add_ports(&mut self, graph: &Graph) -> Ports {
        let input = |(position, (_, node)): (usize, (NodeId, &Node))| {
            self.add(node.meta.full_name(), node.ty().clone(), Place::Input(position))
        };
        let inputs = graph.inputs().enumerate().map(input).collect();
        let output = |(position, (value, name))| self.add(Some(name), graph.ty(value).clone(), Place::Output(position));
        let outputs = graph.output_values().zip(graph.output_names()).enumerate().map(output).collect();
        Ports { inputs, outputs, captures: None }
    }

    pub fn into_program(self, graph: &Graph, steps: Vec<Step>) -> Program {
        Program {
            steps,
            inputs: graph.inputs().map(|(_, node)| node.ty().clone()).collect(),
            outputs: graph.output_values().map(|value| graph.ty(value).clone()).collect(),
            buffers: self.buffers,
            constants: self.constants,
            sites: self.sites,
            labels: self.labels,
            counters: self.counters,
            scratch_bytes: 0,
            local_bytes: 0,
        }
    }

    fn add(&mut self, name: Option<String>, ty: Type, place: Place) -> BufferId {
        self.buffers.push(Buffer { name, ty, place });
        BufferId(self.buffers.len() as u32 - 1)
    }
}

/// The buffers of one graph.
pub(super) struct Buffers<'g> {
    graph: &'g Graph,
    of_value: FxHashMap<Value, BufferId>,
    pub ports: &'g Ports,
    pub tables: &'g mut Tables,
    /// For each buffer, how many items use it, and one more if anything else does.
    pub users: FxHashMap<BufferId, usize>,
    pub packs: FxHashMap<PackSource, BufferId>,
    /// Those that a product has been written into, so that any later one adds to them.
    pub begun: FxHashSet<BufferId>,
    stems: OnceCell<Stems>,
}

impl<'g> Buffers<'g> {
    pub fn new(graph: &'g Graph, fusion: &Fusion, ports: &'g Ports, tables: &'g mut Tables) -> Self {
        let mut of_value: FxHashMap<_, _> =
            graph.inputs().map(|(id, _)| id.value()).zip(ports.inputs.iter().copied()).collect();
        for (value, &buffer) in graph.output_values().zip(&ports.outputs) {
            if let Some(owner) = fusion.output_owner(graph, value) {
                of_value.entry(owner).or_insert(buffer);
            }
        }
        let (users, packs, begun, stems) = Default::default();
        Self { graph, of_value, ports, tables, users, packs, begun, stems }
    }

    /// The buffer that holds a value, which is added on first use. A computed value is stored only if it has one.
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

    /// The buffer that holds a value, if anything has asked for one.
    pub fn get(&self, value: Value) -> Option<BufferId> {
        self.of_value.get(&value).copied()
    }

    pub fn ty(&self, buffer: BufferId) -> &Type {
        &self.tables.buffers[buffer.0 as usize].ty
    }

    pub fn is_scratch(&self, buffer: BufferId) -> bool {
        matches!(self.tables.buffers[buffer.0 as usize].place, Place::Scratch(_))
    }

    pub fn is_read_only(&self, buffer: BufferId) -> bool {
        matches!(self.tables.buffers[buffer.0 as usize].place, Place::Input(_) | Place::Constant(_))
    }

    /// Whether this graph is the body of a loop, and the buffer is the same in every trip.
    pub fn is_loop_invariant(&self, buffer: BufferId) -> bool {
        let is_constant = matches!(self.tables.buffers[buffer.0 as usize].place, Place::Constant(_));
        self.ports.captures.is_some_and(|first| is_constant || self.ports.inputs[first..].contains(&buffer))
    }

    /// Whether all threads see the buffer.
    pub fn is_shared(&self, buffer: BufferId) -> bool {
        !matches!(self.tables.buffers[buffer.0 as usize].place, Place::Local(_))
    }

    pub fn add_shared(&mut self, dtype: DType, shape: impl Into<Shape>) -> BufferId {
        self.tables.add(None, Type::new(dtype, shape), Place::Scratch(0))
    }

    pub fn add_local(&mut self, dtype: DType, len: usize) -> BufferId {
        self.tables.add(None, Type::new(dtype, [len]), Place::Local(0))
    }

    /// Contracts a shared buffer of `rows` rows to a local one of `block` rows. Returns the number of elements in a
    /// row.
    pub fn contract(&mut self, buffer: BufferId, rows: usize, block: usize) -> usize {
        let Buffer { ty, place, .. } = &mut self.tables.buffers[buffer.0 as usize];
        let width = ty.shape.size() / rows;
        (*ty, *place) = (ty.with_shape([block * width]), Place::Local(0));
        width
    }

    /// A label for a node, unless nothing near it has a name.
    pub fn add_label(&mut self, id: NodeId) -> Option<LabelId> {
        let stem = self.stems.get_or_init(|| self.graph.all_stems()).get(&id)?;
        let given = self.graph[id].meta.full_name();
        self.tables.labels.push(Label { is_given: given.is_some(), name: given.unwrap_or_else(|| stem.to_string()) });
        Some(LabelId(self.tables.labels.len() as u32 - 1))
    }

    pub fn add_site(&mut self, id: NodeId, need: Need) -> SiteId {
        let node = &self.graph[id];
        let operands = node.args.iter().map(|&arg| self.graph.ty(arg).clone()).collect();
        self.tables.sites.push(Site { need, op: node.op.name(), operands, meta: node.meta.clone() });
        SiteId(self.tables.sites.len() as u32 - 1)
    }
}
