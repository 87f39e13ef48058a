//! Writes a band as a kernel.
//!
//! It takes a band, and gives a kernel whose tasks each loop over blocks of rows and run every sweep on the current
//! block. A buffer that only the band uses is contracted to one block. With 1,000 rows of 50 elements, 2 tasks and
//! blocks of 128 rows, `t[50*i + j]` in a shared buffer of 50,000 elements stays `t[50*i + j]`, in a local one of
//! 6,400, while an input is read at `x[50*(512*task + block + i) + j]`.

use rustc_hash::FxHashMap;

use super::blocking::Blocking;
use super::buffers::Buffers;
use super::frame::Frame;
use super::items::{Item, Member};
use super::nest::nest;
use super::rows::Aligned;
use crate::kernel::{Address, Affine, BufferId, Extent, Loop, Step, Stmt, Var};
use crate::target::Target;

pub(super) fn steps(band: &[Member], items: &[Item], buffers: &mut Buffers, target: &Target) -> Vec<Step> {
    let Blocking { rows, block, rows_of_task, .. } = Blocking::of(band, items, buffers, target);
    let (tasks, task_start) = (rows.div_ceil(rows_of_task), Affine::from(Var::TASK) * rows_of_task as i64);
    let private = if block < rows { private_buffers(band, items, buffers) } else { Vec::new() };
    let widths: FxHashMap<_, _> =
        private.into_iter().map(|buffer| (buffer, buffers.contract(buffer, rows, block))).collect();

    let (mut frame, mut stmts) = (Frame::new(tasks, rows.div_ceil(block)), Vec::new());
    for (item, member) in band {
        let (whole, mut sweep) = (items[*item].sweep(), items[*item].sweep().clone());
        let position = *member.axes.start();
        (position..*member.axes.end()).for_each(|_| sweep.collapse(position));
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
                *offset = within_block(aligned, member.var(whole), block, width, target);
            }
        }
        stmts.extend(nest(sweep, &mut frame, buffers, target));
    }
    if block < rows {
        let extent = if tasks > 1 { Extent::fixed(rows).piece(&task_start, rows_of_task) } else { Extent::fixed(rows) };
        stmts = vec![Stmt::Loop(Loop { var: Var::BLOCK, extent, step: block }, stmts)];
    }
    let scopes =
        band.iter().flat_map(|(item, _)| if let Item::Sweep(_, scopes) = &items[*item] { &scopes[..] } else { &[] });
    frame.steps(stmts, scopes)
}

/// The scratch buffers that can be contracted: only this band uses them, and each access stays within the current row.
fn private_buffers(band: &[Member], items: &[Item], buffers: &Buffers) -> Vec<BufferId> {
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
        is_whole && buffers.is_scratch(buffer) && members.len() == buffers.users[&buffer]
    });
    found.into_keys().collect()
}

/// The offset in a buffer that holds one block of rows, of `width` elements each. Narrow rows are stored by columns, so
/// that vectors can run across them.
fn within_block(
    Aligned { stride, outer, inner }: Aligned,
    row: Var,
    block: usize,
    width: usize,
    target: &Target,
) -> Affine {
    if width < target.narrow_row && block >= target.narrow_row {
        (outer * stride as i64 + inner) * block as i64 + row.into()
    } else {
        (outer * block as i64 + row.into()) * stride as i64 + inner
    }
}
