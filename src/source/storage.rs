//! Where each buffer is in the generated code.
//!
//! Neither language lets one piece of memory have several types, so the offsets of the memory plan are of no use. The scratch
//! memory is a struct of arrays instead. Buffers of one dtype share an array if no statement at the top level needs both.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Holder, Name, Parameter, Pattern, Role, Slot};
use super::liveness::Liveness;
use super::names::Names;
use crate::compile::Function;
use crate::data::{Array, DType};
use crate::ir::Op;
use crate::kernel::{Buffer, BufferId, Place, Program};

/// The constant outputs that [`Function::with_pattern`] has added, by their positions.
pub(super) type Patterns = FxHashMap<usize, Pattern>;

pub(super) fn patterns(function: &Function) -> Patterns {
    let (graph, ports, mut patterns) = (&function.graph, function.outputs(), Patterns::default());
    let indices = |position: usize, values: usize, suffix: &str| match &graph[graph.outputs[position].value.node].op {
        Op::Constant(indices) if indices.0.dtype() == DType::I64 && indices.0.shape() == ports[values].shape() => {
            (ports[position].name().strip_suffix(suffix) == Some(ports[values].name())).then(|| indices.0.clone())
        }
        _ => None,
    };
    for values in 0..ports.len().saturating_sub(2) {
        if let Some((rows, columns)) = indices(values + 1, values, "_rows").zip(indices(values + 2, values, "_cols")) {
            let pattern = |indices, lines| Pattern { indices, lines, constant: Name::default() };
            patterns.extend([(values + 1, pattern(rows, "row")), (values + 2, pattern(columns, "column"))]);
        }
    }
    patterns
}

/// Gives the inputs and outputs the names that the user knows them by, which rewriting may have lost.
pub(super) fn name_ports(program: &mut Program, function: &Function) {
    let (inputs, outputs) = (function.inputs(), function.outputs());
    for Buffer { name, place, .. } in &mut program.buffers {
        match *place {
            Place::Input(position) => *name = Some(inputs[position].name().to_owned()),
            Place::Output(position) => *name = Some(outputs[position].name().to_owned()),
            Place::Scratch(_) | Place::Local(_) | Place::Constant(_) => {}
        }
    }
}

pub(super) struct Storage {
    pub parameters: Vec<Parameter>,
    pub constants: Vec<(Name, Arc<Array>)>,
    pub scratch: Vec<Slot>,
    /// A buffer of one element that is not a parameter or a constant is missing: it becomes a variable.
    pub holders: FxHashMap<BufferId, Holder>,
}

impl Storage {
    /// `steps` has the buffers that each statement at the top level uses.
    pub fn new(
        program: &Program,
        steps: &[Vec<BufferId>],
        liveness: &Liveness,
        patterns: &Patterns,
        names: &mut Names,
    ) -> Self {
        let (mut parameters, mut constants, mut holders) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (Buffer { name, ty, place }, id) in program.buffers.iter().zip((0..).map(BufferId)) {
            let role = match *place {
                Place::Input(_) => Role::Input,
                Place::Output(position) => patterns.get(&position).cloned().map_or(Role::Output, Role::Pattern),
                Place::Constant(position) if liveness.is_read(id) => {
                    let name = names.near("TABLE");
                    holders.insert(id, Holder::Array(name.clone()));
                    constants.push((name, program.constants[position].clone()));
                    continue;
                }
                Place::Constant(_) | Place::Scratch(_) | Place::Local(_) => continue,
            };
            holders.insert(id, Holder::Parameter(parameters.len()));
            let name = names.near(name.as_deref().unwrap_or_default());
            parameters.push(Parameter { name, ty: ty.clone(), role, is_used: false, is_traversed: false });
        }

        for Parameter { name, role, .. } in &mut parameters {
            if let Role::Pattern(pattern) = role {
                pattern.constant = names.near(&name.to_uppercase());
            }
        }

        let is_scratch = |id: &BufferId| {
            let is_own = matches!(program.buffer(*id).place, Place::Scratch(_) | Place::Local(_));
            is_own && !liveness.is_scalar(*id) && liveness.is_read(*id)
        };
        let steps: Vec<Vec<_>> = steps.iter().map(|used| used.iter().copied().filter(is_scratch).collect()).collect();
        let mut groups = shared(program, &steps);
        groups.sort_by_key(|group| Reverse(group.dtype.size()));
        let slot = |(position, Group { dtype, len, buffers }): (usize, Group)| {
            holders.extend(buffers.into_iter().map(|id| (id, Holder::Slot(position))));
            Slot { name: format!("a{position}").into(), dtype, len }
        };
        let scratch = groups.into_iter().enumerate().map(slot).collect();
        Self { parameters, constants, scratch, holders }
    }
}

/// Buffers that take turns in one array.
struct Group {
    dtype: DType,
    len: usize,
    buffers: Vec<BufferId>,
}

/// Each buffer joins the idle group that is nearest to its size, from its first step to its last.
fn shared(program: &Program, steps: &[Vec<BufferId>]) -> Vec<Group> {
    let last_steps: FxHashMap<_, _> =
        steps.iter().enumerate().flat_map(|(step, used)| used.iter().map(move |&id| (id, step))).collect();
    let (mut groups, mut idle, mut busy) = (Vec::<Group>::new(), Vec::<usize>::new(), FxHashMap::default());
    let mut seen = FxHashSet::default();
    for (step, used) in steps.iter().enumerate() {
        for &id in used.iter().filter(|&&id| seen.insert(id)) {
            // C has no array without elements.
            let (dtype, len) = (program.buffer(id).ty.dtype, program.buffer(id).ty.shape.size().max(1));
            let fitting = (0..idle.len()).filter(|&it| groups[idle[it]].dtype == dtype);
            let nearest = fitting.min_by_key(|&it| groups[idle[it]].len.abs_diff(len));
            let group = nearest.map_or(groups.len(), |it| idle.remove(it));
            groups.extend(nearest.is_none().then(|| Group { dtype, len, buffers: Vec::new() }));
            groups[group].len = groups[group].len.max(len);
            groups[group].buffers.push(id);
            busy.insert(id, group);
        }
        idle.extend(used.iter().filter(|id| last_steps[id] == step).filter_map(|id| busy.remove(id)));
    }
    groups
}
