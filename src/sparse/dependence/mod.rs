//! Which elements of a vector each element of a tensor depends on, and which are zero whatever the inputs are.
//!
//! It interprets a graph on [`sets`] in the place of numbers. On a derivative's linear graph that gives the pattern, and needs no
//! rule of its own for any derivative: `floor` or a custom rule has left what it should in that graph. What is computed from
//! constants alone is also evaluated, since it may be the indices of a gather or the condition of a `where`.

mod control;
mod ops;
mod sets;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(super) use self::sets::ZERO;
use self::sets::{EMPTY, FIRST, Sets};
use super::check_size;
use super::grid::Grid;
use super::linear::Linear;
use super::moves::Indices;
use super::pattern::{Lines, by_key};
use crate::data::{Array, Shape};
use crate::error::{Result, ensure};
use crate::interp::scalar::checked_index;
use crate::ir::{Builder, Graph, Value};

/// Indices that are inputs make a pattern dense. A large one would take minutes to compile, and is not what was meant.
const MAX_ENTRIES_BY_UNKNOWN_INDICES: usize = 1 << 22;

/// What is known of a tensor at compile time.
#[derive(Clone, PartialEq)]
pub(super) struct Known {
    pub sets: Grid,
    /// Its elements, in an array that broadcasts to its shape.
    constant: Option<Arc<Array>>,
}

impl Known {
    fn varying(sets: Grid) -> Self {
        Self { sets, constant: None }
    }

    fn nothing(shape: &Shape) -> Self {
        Self::varying(Grid::filled(shape, EMPTY))
    }

    fn constant(array: Arc<Array>, shape: &Shape) -> Self {
        let sets = array.scalars().map(|it| if it.is(0.0) { ZERO } else { EMPTY }).collect();
        Self { sets: Grid::new(array.dims(), sets).broadcast(shape), constant: Some(array) }
    }

    pub fn is_zero(&self) -> bool {
        self.sets.shape.size() == 0 || self.sets.broadcast(&self.sets.varying()).to_vec().iter().all(|&it| it == ZERO)
    }

    /// The elements as indices into an axis of `len`, if they are known. One that is out of range is an error.
    pub fn indices(&self, len: usize) -> Result<Option<Indices>> {
        let Some(array) = &self.constant else { return Ok(None) };
        let own = array.scalars().map(|it| Ok(checked_index(it.to(), len)? as u32)).collect::<Result<_>>()?;
        let shape = self.sets.shape.clone();
        Ok(Some(Indices { positions: Grid::new(array.dims(), own).broadcast(&shape).to_vec(), shape }))
    }
}

/// What is known of the values of a growing graph. Each is worked out when it is first asked for.
pub(super) struct Facts<'b> {
    b: &'b Builder,
    known: FxHashMap<Value, Known>,
    analysis: Analysis,
}

impl<'b> Facts<'b> {
    /// Nothing is known of the `source` of a derivative, even if it is a constant.
    pub fn new(b: &'b Builder, source: Value) -> Self {
        let (graph, analysis) = (b.graph(), Analysis::new(b.ty(source).shape.size()));
        let known = graph.results(source.node).into_iter().map(|it| (it, Known::nothing(graph.shape(it)))).collect();
        Self { b, known, analysis }
    }

    pub fn of(&mut self, value: Value) -> Result<Known> {
        let graph = self.b.graph();
        for id in graph.cone([value], |id| self.known.contains_key(&id.value())) {
            let operands: Vec<_> = graph[id].args.iter().map(|arg| self.known[arg].clone()).collect();
            self.known.extend(graph.results(id).into_iter().zip(self.analysis.node(&graph, &graph[id], &operands)?));
        }
        Ok(self.known[&value].clone())
    }

    /// The pattern of a linear graph's matrix.
    pub fn pattern(&mut self, linear: &Linear) -> Result<Lines> {
        let shape = &linear.graph.nodes[0].ty().shape;
        let mut inputs = vec![Known::varying(Grid::new(shape, (FIRST..).take(shape.size()).collect()))];
        for &coefficient in &linear.coefficients {
            inputs.push(self.of(coefficient)?);
        }
        let mut rows = self.analysis.run(&linear.graph, &inputs)?[0].sets.to_vec();

        let Analysis { sets, has_met_unknown_indices } = &mut self.analysis;
        let check_size = |entries: usize| {
            ensure!(
                !*has_met_unknown_indices || entries <= MAX_ENTRIES_BY_UNKNOWN_INDICES,
                Limit,
                "the derivative has over 2^22 entries, since an index that is only known in a call may be any; \
                 make the indices constants"
            );
            check_size(entries)
        };
        check_size(rows.iter().map(|&set| sets.least_size(set)).sum())?;
        // A set that is part of another is older, and so is listed first.
        let mut order: Vec<_> = (0..rows.len()).collect();
        order.sort_by_key(|&row| rows[row]);
        let mut entries = 0;
        for row in order {
            rows[row] = sets.listed(rows[row]);
            entries += sets.least_size(rows[row]);
            check_size(entries)?;
        }
        let sets = &*sets;
        let places =
            rows.iter().enumerate().flat_map(|(row, &set)| sets.members(set).map(move |it| (it as usize, row)));
        let (starts, sorted) = by_key(shape.size(), places);
        Ok(Lines { height: rows.len(), starts, rows: sorted })
    }
}

struct Analysis {
    sets: Sets,
    has_met_unknown_indices: bool,
}

impl Analysis {
    fn new(elements: usize) -> Self {
        Self { sets: Sets::new(elements), has_met_unknown_indices: false }
    }

    /// What is known of the outputs of a closed graph.
    fn run(&mut self, graph: &Graph, inputs: &[Known]) -> Result<Vec<Known>> {
        let (mut uses, mut inputs) = (graph.use_counts(), inputs.iter().cloned());
        let mut known: Vec<Vec<Known>> = Vec::with_capacity(graph.nodes.len());
        let of = |known: &[Vec<Known>], value: Value| known[value.node.index()][value.result as usize].clone();
        for (id, node) in graph.iter() {
            if node.is_input() || uses[id.index()] == 0 {
                known.push(inputs.by_ref().take(usize::from(node.is_input())).collect());
                continue;
            }
            known.push(self.node(graph, node, &node.args.iter().map(|&arg| of(&known, arg)).collect::<Vec<_>>())?);
            for read in node.args.iter().map(|arg| arg.node.index()) {
                uses[read] -= 1;
                if uses[read] == 0 {
                    known[read].clear();
                }
            }
        }
        Ok(graph.output_values().map(|value| of(&known, value)).collect())
    }
}
