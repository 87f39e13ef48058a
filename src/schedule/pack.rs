//! Packing: contiguous copies of the operands that a sweep would otherwise load lane by lane, many times over.
//!
//! It takes a sweep, makes it read the copies, and gives the sweeps that fill them:
//!
//! ```text
//! for i: simd j: .. p[3*j] ..      →      simd j: t[j] = p[3*j];  for i: simd j: .. t[j] ..
//! ```

use super::buffers::Buffers;
use super::sweep::{Sweep, Sweeps, dense};
use crate::kernel::{Address, Inst, Reg};
use crate::target::Target;

pub(super) fn pack(sweep: &mut Sweep, buffers: &mut Buffers, target: &Target) -> Vec<Sweep> {
    let is_reused = |address: &Address| address.indirect.is_none() && sweep.visits(address) >= target.min_packed_visits;
    let Some(lanes) =
        (sweep.size() >= target.min_packed_elements).then(|| sweep.vector_axis(is_reused, target)).flatten()
    else {
        return Vec::new();
    };
    let (lanes, mut copies) = (sweep.axes[lanes].var, Sweeps::default());
    let packed = |inst: &Inst| match inst {
        Inst::Load(dtype, address) if is_reused(address) && !matches!(address.offset.coefficient(lanes), 0 | 1) => {
            let mut axes = sweep.axes_of(address);
            axes.sort_by_key(|axis| axis.var == lanes);
            let (len, position) = dense(&axes);
            let copy = Address::new(buffers.add_shared(*dtype, [len]), position);
            copies.add(&axes, [inst.clone(), Inst::Store(copy.clone(), Reg(0))]);
            Inst::Load(*dtype, copy)
        }
        _ => inst.clone(),
    };
    sweep.insts = sweep.insts.iter().map(packed).collect();
    copies.0
}
