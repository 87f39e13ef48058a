//! Writes the loop nest of a matrix product, around the [`Product`]s that a back end sums in registers.
//!
//! It takes a product's sweep, already cut to one block of its band, and gives statements. The columns are cut into
//! *panels* and the terms into *chunks*, so that the piece of the right operand that all rows read stays in the
//! first-level cache:
//!
//! ```text
//! for each matrix of a batch
//!   for each panel of columns
//!     for each chunk of terms
//!       pack the right operand's piece, unless it lies well as it is, or has been packed for all blocks
//!       tiles: result[rows, panel] add= left[rows, chunk] @ right[chunk, panel]
//! ```

use super::buffers::{Buffers, PackSource};
use super::frame::{Frame, Reduction};
use super::product::addresses;
use super::sweep::{Sweep, Sweeps, dense, nested, size};
use crate::data::DType;
use crate::ir::Binary;
use crate::kernel::{Address, Affine, Inst, Kernel, Loop, Product, Reg, Stmt, Var, counting};
use crate::target::Target;

pub(super) fn nest(sweep: Sweep, frame: &mut Frame, buffers: &mut Buffers, target: &Target) -> Vec<Stmt> {
    let [left, right, result] = addresses(&sweep);
    let dtype = buffers.ty(result.buffer).dtype;
    let sum = Reduction { combine: Binary::Add, dtype, kept: sweep.axes_of(&result), result };
    let (crosses_rows, mut after) = (frame.is_common(&sum.result, buffers), Sweeps::default());
    let is_first = buffers.begun.insert(sum.result.buffer);
    let result = if crosses_rows {
        frame.table(sum.result.clone(), is_first, buffers, target)
    } else if sum.result.offset.coefficient(sum.kept[sum.kept.len() - 1].var) == 1 {
        sum.result.clone()
    } else {
        let (len, position) = dense(&sum.kept);
        let by_rows = Address::new(buffers.add_local(dtype, len), position);
        after.add(&sum.kept, sum.deliver(by_rows.clone(), is_first));
        by_rows
    };
    let has_start = crosses_rows || !is_first && result.buffer == sum.result.buffer;

    let mut nest = Nest::new(sweep.axes, dtype, [left, right, result], target);
    let is_packed = nest.wants_packing(target);
    let is_packed_once = is_packed && nest.has_fixed_extents && frame.shares_pack(&nest.product.right, buffers, target);
    if is_packed_once {
        nest.pack_whole(frame, buffers, target);
    }
    let chunks = nest.split_terms(target);
    let pack = (is_packed && !is_packed_once).then(|| nest.pack_piece(buffers, target));

    let pack_left = nest.wants_left_packed(target).then(|| nest.pack_left(buffers, target));

    let Nest { batch, panels, outer_rows, mut product, .. } = nest;
    let mut zero = Sweeps::default();
    if !chunks.is_empty() && !has_start {
        let panel = [&outer_rows[..], &[product.rows.clone(), product.columns.clone()]].concat();
        zero.add(&panel, sum.start(dtype, &product.result));
    }
    product.accumulates = has_start || !chunks.is_empty();
    let piece = pack.into_iter().chain(nested(outer_rows, vec![Stmt::Product(Box::new(product))])).collect();
    let zero: Vec<_> = zero.into_stmts().collect();
    let matrix = match pack_left {
        None => nested(panels, zero.into_iter().chain(nested(chunks, piece)).collect()),
        // The chunks go outside, so that all panels read one copy.
        Some(copy) => {
            let zero = nested(panels.clone().filter(|_| !zero.is_empty()), zero);
            zero.into_iter().chain(nested(chunks, [copy].into_iter().chain(nested(panels, piece)).collect())).collect()
        }
    };
    nested(batch, matrix).into_iter().chain(after.into_stmts()).collect()
}

/// A product's loops, sorted by what moves along them.
struct Nest {
    /// The result's axes along which the right operand moves, but for the columns.
    batch: Vec<Loop>,
    panels: Option<Loop>,
    /// The axes along which it does not, but for the longest: that gives a tile its rows.
    outer_rows: Vec<Loop>,
    product: Product,
    /// Whether every block reads as much of the right operand.
    has_fixed_extents: bool,
}

impl Nest {
    fn new(axes: Vec<Loop>, dtype: DType, [left, right, result]: [Address; 3], target: &Target) -> Self {
        let unused = Var(axes.iter().map(|axis| axis.var.0).max().unwrap_or_default() + 1);
        let (mut kept, terms): (Vec<_>, Vec<_>) = axes.into_iter().partition(|axis| moves(&result, axis));
        let columns = kept.pop().expect("a product has columns");
        let (batch, mut outer_rows): (Vec<_>, Vec<_>) = kept.into_iter().partition(|axis| moves(&right, axis));
        let longest = (0..outer_rows.len()).max_by_key(|&position| outer_rows[position].extent.max);
        let rows = longest.map_or(counting(unused, 1), |position| outer_rows.remove(position));
        let has_fixed_extents = batch.iter().chain(&terms).chain([&columns]).all(|axis| axis.extent.is_fixed());
        let mut product = Product { dtype, rows, columns, terms, left, right, result, accumulates: false };
        let Product { columns, left, right, result, .. } = &mut product;
        let panels = split(columns, target.panel_bytes / dtype.size(), Var::TILE, [left, right, result]);
        Self { batch, panels, outer_rows, product, has_fixed_extents }
    }

    fn wants_packing(&self, target: &Target) -> bool {
        let Product { rows, columns, terms, .. } = &self.product;
        let stride = |along: &Loop| self.product.strides(along)[1].unsigned_abs() as usize;
        let is_far = terms.last().is_some_and(|term| stride(term) > target.max_unpacked_stride_bytes);
        let is_reused = rows.extent.max * size(&self.outer_rows) >= target.min_near_reuse;
        self.product.right.offset.coefficient(columns.var) != 1 || is_far && is_reused
    }

    /// Whether the left operand is transposed, with each term in a page of its own, and several panels read it.
    fn wants_left_packed(&self, target: &Target) -> bool {
        let Product { rows, terms, left, .. } = &self.product;
        let is_far = terms.last().is_some_and(|term| {
            self.product.strides(term)[0].unsigned_abs() as usize > target.max_unpacked_stride_bytes
        });
        is_far && left.offset.coefficient(rows.var) == 1 && self.panels.is_some()
    }

    /// Makes the product read a copy of its chunk of the left operand. Returns the statement that writes it.
    fn pack_left(&mut self, buffers: &mut Buffers, target: &Target) -> Stmt {
        let Product { dtype, rows, terms, left, .. } = &mut self.product;
        // An odd number of cache lines from one term to the next spreads them over all sets.
        let line = target.cache_line / dtype.size();
        let (pitch, axes) = ((rows.extent.max.div_ceil(line) | 1) * line, [&self.outer_rows[..], terms].concat());
        let (count, run) = dense(&axes);
        let copy = Address::new(buffers.add_local(*dtype, count * pitch), run * pitch as i64 + rows.var.into());
        let insts = vec![Inst::Load(*dtype, std::mem::replace(left, copy.clone())), Inst::Store(copy, Reg(0))];
        Sweep::new(axes.into_iter().chain([rows.clone()]).collect(), insts).into_stmt()
    }

    /// Leaves the product one chunk of its terms, and returns the loops over the chunks.
    fn split_terms(&mut self, target: &Target) -> Vec<Loop> {
        let Product { terms, left, right, result, .. } = &mut self.product;
        // A chunk may be half as long again, to save a short one at the end.
        let fits = |inner: &[Loop]| size(inner) <= target.product_terms * 3 / 2;
        let Some(position) = (0..terms.len()).rfind(|&position| !fits(&terms[position..])) else { return Vec::new() };
        let (len, most) = (terms[position].extent.max, (target.product_terms / size(&terms[position + 1..])).max(1));
        let chunks = split(&mut terms[position], len.div_ceil(len.div_ceil(most)), Var::CHUNK, [left, right, result]);
        terms.drain(..position).chain(chunks).collect()
    }

    /// Makes the product read a copy of the whole right operand, panel after panel. An earlier product may have made it.
    fn pack_whole(&mut self, frame: &mut Frame, buffers: &mut Buffers, target: &Target) {
        let (panel_len, within_panel) = self.panel_layout(target);
        let (tasks, width) = self.panels.as_ref().map_or((1, 1), |it| (it.extent.max.div_ceil(it.step), it.step));
        let (matrices, matrix) = dense(&self.batch);
        let panel = Affine::from(Var::TILE) * if tasks > 1 { (panel_len / width) as i64 } else { 0 };
        let Product { dtype, columns, terms, right, .. } = &self.product;
        let loops = self.batch.iter().chain(&self.panels).chain(terms).chain([columns]);
        let runs = loops.map(|it| (it.extent.max, right.offset.coefficient(it.var))).collect();
        let source = PackSource { buffer: right.buffer, start: right.offset.constant, runs };
        let earlier = buffers.packs.get(&source).copied();
        let buffer = earlier.unwrap_or_else(|| buffers.add_shared(*dtype, [tasks, matrices, panel_len]));
        let offset = panel * matrices as i64 + matrix * panel_len as i64 + within_panel;
        let mut copy = self.copy_right(Address::new(buffer, offset));
        if earlier.is_some() {
            return;
        }
        copy.axes.splice(..0, self.batch.iter().cloned());

        let is_parallel = tasks > 1 && tasks * copy.work(target) >= target.task_work;
        if is_parallel {
            // A task takes the place of the loop over panels.
            let limits = copy.axes.iter_mut().flat_map(|axis| &mut axis.extent.limits);
            let start = Affine::from(Var::TASK) * width as i64;
            copy.insts
                .iter_mut()
                .filter_map(Inst::affine_mut)
                .chain(limits)
                .for_each(|it| it.substitute(Var::TILE, &start));
        }
        let body = nested(self.panels.clone().filter(|_| !is_parallel), vec![copy.into_stmt()]);
        let packs =
            if buffers.is_loop_invariant(source.buffer) { &mut buffers.tables.hoisted } else { &mut frame.packs };
        packs.push(Kernel { tasks: if is_parallel { tasks } else { 1 }, body, finish: Vec::new(), scopes: Vec::new() });
        buffers.packs.insert(source, buffer);
    }

    /// Makes the product read a copy of its own piece of the right operand. Returns the statement that writes it.
    fn pack_piece(&mut self, buffers: &mut Buffers, target: &Target) -> Stmt {
        let (len, offset) = self.panel_layout(target);
        self.copy_right(Address::new(buffers.add_local(self.product.dtype, len), offset)).into_stmt()
    }

    /// The elements in a packed panel, each of whose rows starts a cache line; and the offset of the current one.
    fn panel_layout(&self, target: &Target) -> (usize, Affine) {
        let Product { dtype, columns, terms, .. } = &self.product;
        let width = columns.extent.max.next_multiple_of(target.cache_line.min(target.panel_bytes) / dtype.size());
        let (rows, row) = dense(terms);
        (rows * width, row * width as i64 + columns.var.into())
    }

    fn copy_right(&mut self, to: Address) -> Sweep {
        let Product { dtype, columns, terms, right, .. } = &mut self.product;
        let insts = vec![Inst::Load(*dtype, std::mem::replace(right, to.clone())), Inst::Store(to, Reg(0))];
        Sweep::new(terms.iter().chain([&*columns]).cloned().collect(), insts)
    }
}

fn moves(address: &Address, along: &Loop) -> bool {
    address.offset.coefficient(along.var) != 0
}

/// Strip-mines an axis that is longer than `len`, and returns the loop over the strips.
fn split(axis: &mut Loop, len: usize, var: Var, addresses: [&mut Address; 3]) -> Option<Loop> {
    let extent = Some(axis.extent.clone()).filter(|extent| extent.max > len)?;
    axis.extent = extent.piece(&var.into(), len);
    addresses.into_iter().for_each(|it| it.offset.substitute(axis.var, &(Affine::from(axis.var) + var.into())));
    Some(Loop { var, extent, step: len })
}
