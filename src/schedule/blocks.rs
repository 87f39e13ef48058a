//! Writes a band as a kernel.
//!
//! It takes a band, and gives a kernel whose tasks each loop over blocks of rows and run every sweep on the current
//! block. A buffer that only the band uses is contracted to one block. With 1,000 rows of 50 elements, 2 tasks and
//! blocks of 128 rows, `t[50*i + j]` in a shared buffer of 50,000 elements stays `t[50*i + j]`, in a local one of
//! 6,400, while an input is read at `x[50*(512*task + block + i) + j]`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::blocking::Blocking;
use super::borders::{self, Pads};
use super::buffers::Buffers;
use super::frame::Frame;
use super::items::{Item, Member};
use super::nest::nest;
use super::rows::{Aligned, Rows};
use super::sweep::Sweep;
use crate::kernel::{Address, Affine, BufferId, Extent, Loop, Step, Stmt, Var};
use crate::target::Target;

pub(super) fn steps(band: &[Member], items: &[Item], pads: &Pads, buffers: &mut Buffers, target: &Target) -> Vec<Step> {
    let Blocking { rows, block, rows_of_task, .. } = Blocking::of(band, items, buffers, target);
    let (tasks, task_start) = (rows.div_ceil(rows_of_task), Affine::from(Var::TASK) * rows_of_task as i64);
    let mut private = if block < rows { private_buffers(band, items, pads, buffers) } else { BTreeMap::new() };
    let widths: FxHashMap<_, _> =
        private.keys().map(|&buffer| (buffer, buffers.contract(buffer, rows, block))).collect();
    let mut members = Vec::new();
    for (sweep, rows) in band.iter().map(|(item, rows)| (items[*item].sweep(), rows)) {
        members.extend(sweep.addresses().filter_map(|it| private.remove(&it.buffer)).flatten());
        members.push((sweep.clone(), rows.clone()));
    }

    let (mut frame, mut stmts) = (Frame::new(tasks, rows.div_ceil(block)), Vec::new());
    for (whole, member) in &members {
        let mut sweep = whole.clone();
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
/// With each come the sweeps that zero its border, if it is a pad.
fn private_buffers(
    band: &[Member],
    items: &[Item],
    pads: &Pads,
    buffers: &Buffers,
) -> BTreeMap<BufferId, Vec<(Sweep, Rows)>> {
    let (mut found, len) = (BTreeMap::<BufferId, (Vec<usize>, Option<usize>)>::new(), band[0].1.len);
    for (item, rows) in band {
        let sweep = items[*item].sweep();
        for address @ Address { buffer, .. } in sweep.addresses() {
            let stride = rows.align(sweep, address).map(|aligned| aligned.stride);
            let (members, common) = found.entry(*buffer).or_insert((Vec::new(), stride));
            members.extend((members.last() != Some(item)).then_some(*item));
            *common = common.filter(|_| *common == stride);
        }
    }
    let private = |(buffer, (members, stride)): (BufferId, (Vec<usize>, Option<usize>))| {
        let (ty, stride) = (buffers.ty(buffer), stride?);
        let is_own = buffers.is_scratch(buffer) && members.len() == buffers.users[&buffer];
        let with_rows = |sweep: Sweep| {
            let is_aligned =
                |rows: &Rows| sweep.addresses().all(|it| rows.align(&sweep, it).is_some_and(|it| it.stride == stride));
            let rows = Rows::of(&sweep).into_iter().find(|rows| rows.len == len && is_aligned(rows))?;
            Some((sweep, rows))
        };
        let border = pads.get(&buffer).into_iter().flat_map(|padding| borders::sweeps(buffer, ty, padding));
        let border = (is_own && ty.shape.size().is_multiple_of(stride * len))
            .then(|| border.map(with_rows).collect::<Option<_>>());
        Some((buffer, border??))
    };
    found.into_iter().filter_map(private).collect()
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
