//! The pieces of work that are ordered and grouped into kernels.

use rustc_hash::{FxHashMap, FxHashSet};

use super::rows::Rows;
use super::sweep::Sweep;
use crate::ir::Scope;
use crate::kernel::{BufferId, Inst, Step};

pub(super) enum Item {
    /// A sweep, and the scopes of the ops in it.
    Sweep(Sweep, Vec<Scope>),
    /// Steps that fuse with nothing, and the buffers of their results.
    Steps(Vec<Step>, Vec<BufferId>),
}

/// A sweep of a band: its position among the items, and which of its axes are the band's rows.
pub(super) type Member = (usize, Rows);

impl Item {
    pub fn sweep(&self) -> &Sweep {
        let Self::Sweep(sweep, _) = self else { unreachable!("only sweeps are in bands") };
        sweep
    }

    /// Calls `visit` with each buffer, whether it is read, and whether it is written.
    pub fn for_each_access(&self, mut visit: impl FnMut(BufferId, bool, bool)) {
        match self {
            Self::Steps(steps, results) => {
                let mut visit = |buffer| visit(buffer, !results.contains(&buffer), results.contains(&buffer));
                steps.iter().for_each(|step| step.for_each_buffer(&mut visit));
            }
            Self::Sweep(sweep, _) => {
                for (inst, address) in sweep.accesses() {
                    visit(address.buffer, !matches!(inst, Inst::Store(..)), !matches!(inst, Inst::Load(..)));
                }
            }
        }
    }
}

/// For each buffer, how many items use it, plus one if it is `used_elsewhere`.
pub(super) fn count_users(
    items: &[Item],
    used_elsewhere: impl Iterator<Item = BufferId>,
) -> FxHashMap<BufferId, usize> {
    let mut users: FxHashMap<_, _> = used_elsewhere.map(|buffer| (buffer, 1)).collect();
    for item in items {
        let mut seen = FxHashSet::default();
        item.for_each_access(|buffer, _, _| *users.entry(buffer).or_default() += usize::from(seen.insert(buffer)));
    }
    users
}
