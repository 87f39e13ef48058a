//! Copies of the operands that a sweep would otherwise gather lane by lane, again and again.

use super::buffers::Buffers;
use super::sweep::{Sweep, Sweeps, dense};
use crate::kernel::{Address, Inst, Reg};
use crate::target::threshold;

/// A copy pays if each of its elements is read this often, in a sweep of this size.
const MIN_VISITS: usize = 8;
const MIN_SIZE: usize = threshold(4096, 64);

/// Makes `sweep` read contiguous copies, and returns the sweeps that make them.
pub(super) fn pack(sweep: &mut Sweep, buffers: &mut Buffers) -> Vec<Sweep> {
    let is_reused = |address: &Address| address.indirect.is_none() && sweep.visits(address) >= MIN_VISITS;
    let Some(lanes) = (sweep.size() >= MIN_SIZE).then(|| sweep.lane_axis(is_reused)).flatten() else {
        return Vec::new();
    };
    let (lanes, mut copies) = (sweep.axes[lanes].var, Sweeps::default());
    let packed = |inst: &Inst| match inst {
        Inst::Load(dtype, address) if is_reused(address) && !matches!(address.offset.coefficient(lanes), 0 | 1) => {
            let mut axes = sweep.axes_of(address);
            axes.sort_by_key(|axis| axis.var == lanes);
            let (len, position) = dense(&axes);
            let copy = Address::new(buffers.shared(*dtype, [len]), position);
            copies.add(&axes, [inst.clone(), Inst::Store(copy.clone(), Reg(0))]);
            Inst::Load(*dtype, copy)
        }
        _ => inst.clone(),
    };
    sweep.insts = sweep.insts.iter().map(packed).collect();
    copies.0
}
