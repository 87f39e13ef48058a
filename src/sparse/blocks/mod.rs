//! The matrix of a linear graph that only works elementwise and moves elements to known places.
//!
//! Once it is split into [`lanes`], such a graph is [`regions`] of elementwise ops between moves. A region is a small
//! function in each of its lanes, and its Jacobian a block of slopes, each a vector along the lanes. A move costs nothing
//! in a call: it changes the rows of a matrix that exists at compile time, whose entries are [`cells`] of those slopes.
//!
//! ```text
//! y = sin(x[1:]*x[:-1])      two moves, and a region with the slopes  c*x[:-1]  and  c*x[1:]
//! ```
//!
//! In the end, one gather puts the cells in the order of the pattern. A dense row is a sum, and a dense column a broadcast.
//! Both are moves, and so cost no more than their entries.

mod cells;
mod lanes;
mod numbering;
mod regions;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use self::cells::{Cell, Slopes};
use self::regions::{Edge, Step};
use super::MAX_ENTRIES;
use super::dependence::{Facts, ZERO};
use super::grid::Grid;
use super::linear::Linear;
use super::moves::{Indices, destinations};
use super::pattern::{Lines, by_key};
use crate::data::Shape;
use crate::error::Result;
use crate::ir::{Builder, Expr, NodeId, Op, Unary, Value};

/// How many entries the matrices on the way may have, for each element of the graph's tensors. With more, the result is
/// dense enough for colours, or has cancelled down from something dense.
const MAX_ENTRIES_PER_ELEMENT: usize = 24;

pub(super) struct Blocks<'b> {
    pub entries: Lines,
    pub values: Expr<'b>,
    /// How many elements a call gathers to multiply the slopes of one region by those of another.
    pub gathered: usize,
}

/// The matrix or its lower triangle, unless the graph has other ops or takes too many entries.
pub(super) fn matrix<'b>(
    b: &'b Builder,
    linear: &Linear,
    facts: &mut Facts<'b>,
    is_lower: bool,
) -> Result<Option<Blocks<'b>>> {
    let (context, ty) = (b.context(), linear.graph.nodes[0].ty());
    let vector = b.zeros(ty).apply(Op::Unary(Unary::Identity)).value;
    let graph = lanes::split(&linear.graph)?;
    // Its ops have their whole scopes already.
    b.set_context(Default::default());
    let product = b.inline(&graph, &[&[vector], &linear.coefficients[..]].concat())[0];
    let steps = regions::steps(b, vector, product, facts)?;
    b.set_context(context);
    let Some(steps) = steps else { return Ok(None) };

    let elements = graph.nodes.iter().map(|node| node.ty().shape.size()).fold(0, usize::saturating_add);
    let budget = elements.saturating_mul(MAX_ENTRIES_PER_ELEMENT);
    let (width, slopes) = (ty.shape.size(), Slopes::new(b, ty.dtype));
    let mut chain = Chain { b, facts, slopes, budget: budget.min(MAX_ENTRIES), matrices: FxHashMap::default() };
    let identity = (0..width as u32).map(|it| Entry { row: it, column: it, cell: Cell::ONE }).collect();
    chain.matrices.insert(vector, Rc::new(Matrix::new(identity)));
    let mut reads = FxHashMap::from_iter([(product, 1)]);
    steps.iter().flat_map(|(_, step)| step.operands()).for_each(|it| *reads.entry(it).or_default() += 1);
    for (id, step) in &steps {
        let Some(matrix) = chain.step(*id, step)? else { return Ok(None) };
        chain.matrices.insert(id.value(), matrix);
        for operand in step.operands() {
            if *reads.entry(operand).and_modify(|it| *it -= 1).or_default() == 0 {
                chain.matrices.remove(&operand);
            }
        }
    }

    let (height, gathered) = (b.ty(product).shape.size(), chain.slopes.gathered);
    let matrix = chain.matrices.remove(&product).unwrap_or_default();
    let entries = matrix.entries.iter().filter(|it| !is_lower || it.row >= it.column);
    let (_, by_rows) = by_key(height, entries.map(|&it| (it.row as usize, it)));
    drop(matrix);
    let (_, sorted) = by_key(width, by_rows.iter().map(|&it| (it.column as usize, it)));
    drop(by_rows);
    let entries = chain.summed(&sorted);
    let values = chain.slopes.gather(&entries.iter().map(|it| it.cell).collect::<Vec<_>>());
    let entries = Lines::new(height, width, entries.iter().map(|it| (it.row as usize, it.column as usize)));
    Ok(Some(Blocks { entries, values, gathered }))
}

#[derive(Clone, Copy, Default)]
struct Entry {
    row: u32,
    column: u32,
    cell: Cell,
}

/// The Jacobian of a flattened tensor by the vector. Entries in one place are to be added up.
#[derive(Default)]
struct Matrix {
    entries: Vec<Entry>,
    /// Where each row starts, if the entries are in the order of their rows.
    starts: Option<Vec<usize>>,
    /// Whether it is known that few places have several entries.
    is_compact: bool,
}

impl Matrix {
    fn new(entries: Vec<Entry>) -> Self {
        Self { entries, ..Self::default() }
    }
}

/// The chain rule, from the vector to the product.
struct Chain<'f, 'b> {
    b: &'b Builder,
    facts: &'f mut Facts<'b>,
    slopes: Slopes<'b>,
    /// How many more entries may be made.
    budget: usize,
    matrices: FxHashMap<Value, Rc<Matrix>>,
}

impl<'b> Chain<'_, 'b> {
    fn step(&mut self, id: NodeId, step: &Step<'b>) -> Result<Option<Rc<Matrix>>> {
        let node = self.b.graph()[id].clone();
        let shape = &node.ty().shape;
        let entries = match step {
            Step::Region(edges) => self.region(edges, shape)?,
            Step::Move(_) => match node.op {
                Op::Reshape(_) => return Ok(Some(Rc::clone(&self.matrices[&node.args[0]]))),
                Op::Gather(axis) => self.indices(id, axis)?.and_then(|Indices { positions, shape }| {
                    let table = Grid::positions(&self.b.ty(node.args[0]).shape);
                    self.pull(node.args[0], &table.gather(axis, &positions, &shape))
                }),
                ref op if op.is_view() => {
                    self.pull(node.args[0], &Grid::positions(&self.b.ty(node.args[0]).shape).view(op, shape))
                }
                _ => self.push(id)?,
            },
        };
        Ok(entries.map(|entries| Rc::new(Matrix::new(entries))))
    }

    fn spend(&mut self, entries: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(entries)?;
        Some(())
    }

    fn indices(&mut self, id: NodeId, axis: usize) -> Result<Option<Indices>> {
        let args = self.b.graph()[id].args.clone();
        self.facts.of(args[1])?.indices(self.b.ty(args[0]).shape[axis]).map_err(|error| self.b.graph().blame(error, id))
    }

    /// The rows of the matrix of `x` that `origins` name.
    fn pull(&mut self, x: Value, origins: &Grid) -> Option<Vec<Entry>> {
        let height = self.b.ty(x).shape.size();
        if origins.shape.size() > height {
            self.compact(x);
        }
        let matrix = self.by_rows(x);
        let (starts, origins) = (matrix.starts.as_ref()?, origins.to_vec());
        let row = |origin: u32| &matrix.entries[starts[origin as usize]..starts[origin as usize + 1]];
        let count = origins.iter().map(|&origin| row(origin).len()).sum();
        self.spend(count)?;
        let mut entries = Vec::with_capacity(count);
        for (origin, new) in origins.into_iter().zip(0..) {
            entries.extend(row(origin).iter().map(|&it| Entry { row: new, ..it }));
        }
        Some(entries)
    }

    fn push(&mut self, id: NodeId) -> Result<Option<Vec<Entry>>> {
        let (node, mut indices) = (self.b.graph()[id].clone(), None);
        let mut operands = node.args.to_vec();
        if let Op::ScatterAdd(axis) = node.op {
            indices = self.indices(id, axis)?;
            operands.remove(1);
        }
        let shapes: Vec<_> = operands.iter().map(|&it| self.b.ty(it).shape).collect();
        let Some(places) = destinations(&node.op, &shapes, &node.ty().shape, indices.as_ref()) else { return Ok(None) };
        let mut entries = Vec::new();
        for (operand, places) in operands.into_iter().zip(places) {
            if !self.matrices.contains_key(&operand) {
                continue;
            }
            let Some(matrix) = self.broadcast(operand, &places.shape) else { return Ok(None) };
            let places = places.to_vec();
            entries.extend(matrix.entries.iter().map(|&it| Entry { row: places[it.row as usize], ..it }));
        }
        Ok(self.spend(entries.len()).map(|()| entries))
    }

    fn broadcast(&mut self, x: Value, shape: &Shape) -> Option<Rc<Matrix>> {
        let own = self.b.ty(x).shape;
        if own.size() == shape.size() {
            return Some(Rc::clone(&self.matrices[&x]));
        }
        Some(Rc::new(Matrix::new(self.pull(x, &Grid::positions(&own).broadcast(shape))?)))
    }

    /// The sum of the matrices of a region's sources, each with its rows scaled by a slope.
    fn region(&mut self, edges: &[Edge<'b>], shape: &Shape) -> Result<Option<Vec<Entry>>> {
        let (mut entries, lanes) = (Vec::new(), shape.squeezed());
        for Edge { source, shape: read_as, slope } in edges {
            if !slope.is_one() {
                self.compact(*source);
            }
            let Some(matrix) = self.broadcast(*source, read_as) else { return Ok(None) };
            let (start, sets) = (entries.len(), self.facts.of(slope.zeroed().value)?.sets);
            match sets.only() {
                Some(ZERO) => {}
                Some(_) => entries.extend(&matrix.entries),
                None => {
                    let sets = sets.broadcast(&lanes).to_vec();
                    entries.extend(matrix.entries.iter().filter(|it| sets[it.row as usize] != ZERO));
                }
            }
            if self.spend(entries.len() - start).is_none() {
                return Ok(None);
            }
            self.slopes.scale(&mut entries[start..], *slope, &lanes);
        }
        Ok(Some(entries))
    }

    fn by_rows(&mut self, x: Value) -> Rc<Matrix> {
        let matrix = self.matrices.get_mut(&x).expect("it comes earlier");
        if matrix.starts.is_none() {
            let (starts, entries) =
                by_key(self.b.ty(x).shape.size(), matrix.entries.iter().map(|&it| (it.row as usize, it)));
            *matrix = Rc::new(Matrix { entries, starts: Some(starts), is_compact: matrix.is_compact });
        }
        Rc::clone(matrix)
    }

    /// Adds up the entries in each place of a matrix, if that halves their number, before they are copied or multiplied.
    fn compact(&mut self, x: Value) {
        let matrix = &self.matrices[&x];
        if matrix.is_compact {
            return;
        }
        let mut entries = Rc::clone(matrix).entries.clone();
        entries.sort_by_key(|it| (it.row, it.column));
        if 2 * entries.chunk_by(Entry::shares_place).count() <= entries.len() {
            entries = self.summed(&entries);
        }
        self.matrices.insert(x, Rc::new(Matrix { entries, starts: None, is_compact: true }));
    }

    /// One entry for each run of them in one place.
    fn summed(&mut self, entries: &[Entry]) -> Vec<Entry> {
        let runs = entries.chunk_by(Entry::shares_place);
        runs.clone().zip(self.slopes.sums(runs)).map(|(run, cell)| Entry { cell, ..run[0] }).collect()
    }
}

impl Entry {
    fn shares_place(&self, other: &Self) -> bool {
        (self.row, self.column) == (other.row, other.column)
    }
}
