//! The fewest rows that a member of a band wants at a time.
//!
//! What does not move with the band's rows is read again by every block, or summed again by every task. A sweep's *grain*
//! is the size from which that is a small share of its work.

use super::buffers::Buffers;
use super::product::addresses;
use super::rows::Rows;
use super::sweep::Sweep;
use crate::kernel::{Address, Inst};
use crate::target::Target;

#[derive(Clone, Copy)]
pub(super) struct Grain {
    pub block: usize,
    pub task: usize,
    /// The same again, for the sake of memory and not of time.
    pub task_for_partials: usize,
}

impl Grain {
    pub const ANY: Self = Self { block: 1, task: 1, task_for_partials: 1 };

    pub fn of(sweep: &Sweep, rows: &Rows, buffers: &Buffers, target: &Target) -> Self {
        let size = |address: &Address| buffers.ty(address.buffer).dtype.size();
        let width = |address: &Address| rows.width(sweep, address, buffers);
        let is_fixed = |address: &&Address| rows.stride(sweep, address) == 0;
        // The rows that come so often to each of some elements.
        let to_visit =
            |visits: usize, elements: usize| visits.saturating_mul(elements).div_ceil(sweep.size() / rows.len);
        let for_run = |bytes: usize, address: &Address| {
            bytes.div_ceil(rows.stride(sweep, address).unsigned_abs() as usize * size(address))
        };

        if let Some(table) = sweep.scattered() {
            return match is_fixed(&table) {
                true => {
                    Self { task: to_visit(target.min_table_visits, buffers.ty(table.buffer).shape.size()), ..Self::ANY }
                }
                false => Self::of_blocks(for_run(target.min_run_bytes, table)),
            };
        }
        if !sweep.is_product {
            let sums =
                sweep.accesses().filter(|(inst, address)| matches!(inst, Inst::Accumulate(..)) && is_fixed(address));
            let (elements, bytes) =
                sums.fold((0, 0), |(most, bytes), (_, it)| (width(it).max(most), bytes + width(it) * size(it)));
            let task =
                if bytes > target.cheap_partial_bytes { to_visit(target.min_partial_visits, elements) } else { 1 };
            return Self { task, ..Self::ANY };
        }
        let all @ [left, right, result] = &addresses(sweep);
        let for_reuse = |fixed: &Address| {
            let is_near = width(fixed) * size(fixed) <= target.max_near_operand_bytes;
            to_visit(if is_near { target.min_near_reuse } else { target.min_far_reuse }, width(fixed))
        };
        let for_panel = if rows.stride(sweep, result) == 1 { for_run(target.panel_bytes, result) } else { 1 };
        let reuse = Self::of_blocks(all.iter().filter(is_fixed).map(for_reuse).fold(for_panel, usize::max));
        // The partial sums of all tasks take at most half the memory of the operands, which they save from being stored.
        let is_large = is_fixed(&result) && width(result) * size(result) > target.max_partial_bytes;
        Self { task_for_partials: if is_large { 2 * width(result) / (width(left) + width(right)) } else { 1 }, ..reuse }
    }

    fn of_blocks(rows: usize) -> Self {
        Self { block: rows, task: rows, ..Self::ANY }
    }

    /// That of a band, from each member's and its work. A member that does little can afford to do it badly.
    pub fn of_band(members: &[(Self, usize)]) -> Self {
        let total: f64 = members.iter().map(|&(_, work)| work as f64).sum();
        let mean = |rows: fn(&Self) -> usize| {
            (members.iter().map(|(grain, work)| rows(grain) as f64 * *work as f64).sum::<f64>() / total).round()
                as usize
        };
        let block = mean(|it| it.block).next_power_of_two();
        let task_for_partials = members.iter().map(|(grain, _)| grain.task_for_partials).max().unwrap_or(1);
        Self { block, task: mean(|it| it.task).max(block), task_for_partials }
    }

    pub fn least_task(self) -> usize {
        self.task.max(self.task_for_partials)
    }
}
