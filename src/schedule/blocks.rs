//! A band as a kernel: its tasks, its blocks of rows, and the buffers that shrink to one block.

use rustc_hash::FxHashMap;

use super::buffers::Buffers;
use super::items::{Item, Member};
use super::nest::{Around, nest};
use super::rows::Aligned;
use crate::kernel::{Address, Affine, BufferId, Extent, Inst, Kernel, Loop, Stmt, Var};
use crate::target::threshold;

/// About how much memory a block should touch.
const BLOCK_BYTES: usize = threshold(64 << 10, 1024);
/// Past this, a block has left the second-level cache before its next sweep.
const MAX_BLOCK_BYTES: usize = 1 << 20;
const MAX_BLOCK_ROWS: usize = 4096;
/// The least run of neighbouring bytes that memory delivers at full speed.
const MIN_RUN_BYTES: usize = threshold(256, 16);
/// The least work, in ops on one element, that pays for a task.
const TASK_WORK: usize = threshold(1 << 18, 1024);
const MAX_TASKS: usize = 32;
/// A task should add this many rows into its copy of a result that is summed across rows.
const ROWS_FOR_A_COPY: usize = 32;
/// Such a copy no longer stays in the first-level cache past this size.
const MAX_COPY_BYTES: usize = 64 << 10;
/// A buffer with fewer elements in a row is laid out by columns, so that vectors can run along the rows.
const NARROW_ROW: usize = 16;

/// How a band's rows are cut. It depends on the shapes alone, and so do the bits of a sum.
pub(super) struct Blocking {
    rows: usize,
    block: usize,
    rows_of_task: usize,
    /// How good a choice this band is, among those of one seed.
    pub merit: f64,
}

impl Blocking {
    pub fn of(band: &[Member], items: &[Item], buffers: &Buffers) -> Self {
        let (rows, mut widths) = (band[0].1.len, FxHashMap::<BufferId, usize>::default());
        let (mut work, mut elements, mut least_block, mut copy_bytes) = (0usize, 0.0, 1, 0);
        for (sweep, member) in band.iter().map(|(item, rows)| (items[*item].sweep(), rows)) {
            (work, elements) = (work.saturating_add(sweep.work()), elements + sweep.size() as f64);
            for (inst, address) in sweep.insts.iter().filter_map(|inst| Some((inst, inst.address()?))) {
                let size = buffers.ty(address.buffer).dtype.size();
                let (stride, width) =
                    (member.stride(sweep, address).unsigned_abs() as usize, member.width(sweep, address));
                if stride == 0 {
                    copy_bytes += if matches!(inst, Inst::Accumulate(..)) { width * size } else { 0 };
                    continue;
                }
                widths.entry(address.buffer).and_modify(|it| *it = (*it).max(width * size)).or_insert(width * size);
                if width > NARROW_ROW * stride {
                    least_block = least_block.max(MIN_RUN_BYTES.div_ceil(stride * size));
                }
            }
        }
        let row_bytes = widths.values().sum::<usize>().max(1);
        let wanted_tasks = (work / TASK_WORK).clamp(1, MAX_TASKS);
        let least_rows = least_block.max(if copy_bytes > 4096 { ROWS_FOR_A_COPY } else { 1 });
        let tasks = 1 << wanted_tasks.min(rows / least_rows).max(1).ilog2();

        let block = (BLOCK_BYTES / row_bytes).clamp(least_block, MAX_BLOCK_ROWS).min(rows.div_ceil(tasks));
        // A power of two is a whole number of vectors and of tiles.
        let block = if block == rows { block } else { 1 << block.ilog2() };
        let mut merit = elements;
        for (is_so, factor) in [
            (tasks * 2 <= wanted_tasks.min(16), tasks as f64 / 16.0),
            (least_block > 1, 0.9),
            (least_block > 1 && block.saturating_mul(row_bytes) > MAX_BLOCK_BYTES, 0.1),
            (copy_bytes > MAX_COPY_BYTES, 0.5),
        ] {
            merit *= if is_so { factor } else { 1.0 };
        }
        Self { rows, block, rows_of_task: rows.div_ceil(block).div_ceil(tasks) * block, merit }
    }
}

/// `users` counts, for each buffer, the items that touch it.
pub(super) fn kernel(
    band: &[Member],
    items: &[Item],
    users: &FxHashMap<BufferId, usize>,
    buffers: &mut Buffers,
) -> Kernel {
    let Blocking { rows, block, rows_of_task, .. } = Blocking::of(band, items, buffers);
    let (tasks, task_start) = (rows.div_ceil(rows_of_task), Affine::from(Var::TASK) * rows_of_task as i64);
    let private = if block < rows { private_buffers(band, items, users, buffers) } else { Vec::new() };
    let widths: FxHashMap<_, _> =
        private.into_iter().map(|buffer| (buffer, buffers.shrink(buffer, rows, block))).collect();

    let (mut around, mut stmts) = (Around::new(tasks, block < rows), Vec::new());
    for (item, member) in band {
        let (whole, mut sweep) = (items[*item].sweep(), items[*item].sweep().clone());
        let position = *member.axes.start();
        (position..*member.axes.end()).for_each(|_| sweep.merge(position));
        if tasks > 1 {
            sweep.restrict(position, &task_start, rows_of_task);
        }
        if block < rows {
            sweep.restrict(position, &Var::BLOCK.into(), block);
        }
        for (inst, address) in
            sweep.insts.iter_mut().zip(&whole.insts).filter_map(|(it, old)| Some((it, old.address()?)))
        {
            if let (Some(&width), Some(offset)) = (widths.get(&address.buffer), inst.affine_mut()) {
                let aligned = member.align(whole, address).expect("a private buffer is aligned");
                *offset = within_block(aligned, member.var(whole), block, width);
            }
        }
        stmts.extend(nest(sweep, &mut around, buffers));
    }
    if block < rows {
        let extent = if tasks > 1 { Extent::fixed(rows).piece(&task_start, rows_of_task) } else { Extent::fixed(rows) };
        stmts = vec![Stmt::Loop(Loop { var: Var::BLOCK, extent, step: block }, stmts)];
    }
    let scopes =
        band.iter().flat_map(|(item, _)| if let Item::Sweep(_, scopes) = &items[*item] { &scopes[..] } else { &[] });
    around.kernel(stmts, scopes)
}

/// The scratch buffers that only this band touches, and always in the row that it is at.
fn private_buffers(
    band: &[Member],
    items: &[Item],
    users: &FxHashMap<BufferId, usize>,
    buffers: &Buffers,
) -> Vec<BufferId> {
    let mut found = std::collections::BTreeMap::<BufferId, (Vec<usize>, Option<usize>)>::new();
    for (item, rows) in band {
        let sweep = items[*item].sweep();
        for address @ Address { buffer, .. } in sweep.addresses() {
            let stride = rows.align(sweep, address).map(|aligned| aligned.stride);
            let (members, common) = found.entry(*buffer).or_insert((Vec::new(), stride));
            members.extend((members.last() != Some(item)).then_some(*item));
            *common = common.filter(|_| *common == stride);
        }
    }
    found.retain(|&buffer, (members, stride)| {
        let is_whole =
            stride.is_some_and(|stride| buffers.ty(buffer).shape.size().is_multiple_of(stride * band[0].1.len));
        is_whole && buffers.is_scratch(buffer) && members.len() == users[&buffer]
    });
    found.into_keys().collect()
}

/// The offset in a buffer that holds one block of rows, of `width` elements each.
fn within_block(Aligned { stride, outer, inner }: Aligned, row: Var, block: usize, width: usize) -> Affine {
    if width < NARROW_ROW && block >= NARROW_ROW {
        (outer * stride as i64 + inner) * block as i64 + row.into()
    } else {
        (outer * block as i64 + row.into()) * stride as i64 + inner
    }
}
