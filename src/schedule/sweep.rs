//! Straight-line code for one element, and the axes that it runs over. The loop transformations work on this form.

use crate::kernel::{Address, Affine, Extent, Inst, Loop, Reg, Stmt, Var};

/// The cost of a call, in ops on one element.
const CALL_WORK: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Sweep {
    /// Outermost first. Their variables are those of the index arithmetic.
    pub axes: Vec<Loop>,
    pub insts: Vec<Inst>,
}

impl Sweep {
    pub fn size(&self) -> usize {
        self.axes.iter().map(|axis| axis.extent.max).product()
    }

    /// About how many ops it does in all.
    pub fn work(&self) -> usize {
        self.size().saturating_mul(self.insts.len() + CALL_WORK * self.calls())
    }

    pub fn calls(&self) -> usize {
        self.insts.iter().filter(|inst| inst.is_call()).count()
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.insts.iter().filter_map(Inst::address)
    }

    /// The axes along which `address` moves.
    pub fn axes_of(&self, address: &Address) -> Vec<Loop> {
        self.axes.iter().filter(|axis| address.offset.coefficient(axis.var) != 0).cloned().collect()
    }

    /// How often the sweep comes to each element of `address`.
    pub fn visits(&self, address: &Address) -> usize {
        self.size() / self.axes_of(address).iter().map(|axis| axis.extent.max).product::<usize>()
    }

    /// Puts the axes with the longest strides outermost, which undoes a transposition that all operands share.
    pub fn sort_axes(&mut self) {
        let mut axes = std::mem::take(&mut self.axes);
        let stride = |axis: &Loop| self.addresses().map(|address| address.offset.coefficient(axis.var).abs()).max();
        axes.sort_by_cached_key(|axis| std::cmp::Reverse(stride(axis)));
        self.axes = axes;
    }

    /// Whether every address runs through the axis at `outer` and the next as through one.
    pub fn runs_on(&self, outer: usize) -> bool {
        let (outer, inner) = (&self.axes[outer], &self.axes[outer + 1]);
        let runs_on = |it: &Affine| it.coefficient(outer.var) == it.coefficient(inner.var) * inner.extent.max as i64;
        inner.extent.is_fixed() && self.insts.iter().filter_map(Inst::affine).all(runs_on)
    }

    /// Makes one axis of two that [run on](Self::runs_on).
    pub fn merge(&mut self, position: usize) {
        let outer = self.axes.remove(position);
        self.axes[position].extent = outer.extent.times(self.axes[position].extent.max);
        self.insts.iter_mut().filter_map(Inst::affine_mut).for_each(|it| it.terms.retain(|term| term.0 != outer.var));
    }

    pub fn merge_all(&mut self) {
        for position in (0..self.axes.len().saturating_sub(1)).rev() {
            if self.runs_on(position) {
                self.merge(position);
            }
        }
    }

    /// Restricts an axis to at most `len` positions from `start`, a multiple of `len` that an enclosing loop provides.
    pub fn restrict(&mut self, position: usize, start: &Affine, len: usize) {
        let axis = &mut self.axes[position];
        axis.extent = axis.extent.piece(start, len);
        for affine in self.insts.iter_mut().filter_map(Inst::affine_mut) {
            *affine = affine.clone() + start.clone() * affine.coefficient(axis.var);
        }
    }

    /// Cuts an axis into pieces of `len`, if it is longer, and returns the loop over them.
    pub fn split(&mut self, position: usize, len: usize, var: Var) -> Option<Loop> {
        let extent = Some(self.axes[position].extent.clone()).filter(|extent| extent.max > len)?;
        self.restrict(position, &var.into(), len);
        Some(Loop { var, extent, step: len })
    }

    /// The position of the axis along which vectors cost least: long, and contiguous or constant in most buffers. The
    /// strides of loads that `are_free` do not count.
    pub fn lane_axis(&self, are_free: impl Fn(&Address) -> bool) -> Option<usize> {
        let cost_per_element = |axis: &Loop| {
            let (mut each, mut once) = (0.0, 8);
            for inst in &self.insts {
                let Some(address) = inst.address() else { continue };
                match (inst, address.offset.coefficient(axis.var), address.indirect) {
                    // Its accumulator is laid out to suit the lanes.
                    (Inst::Accumulate(..), 0, None) => once += 8,
                    (Inst::Accumulate(..), _, None) => each += 0.25,
                    (Inst::Load(..), _, None) if are_free(address) => {}
                    (_, 0, Some(_)) => each += 2.0,
                    (_, 0 | 1, _) => {}
                    (_, -16..=16, _) => each += 1.0,
                    _ => each += 4.0,
                }
            }
            let len = axis.extent.max;
            each + ((len / 4 + len % 4) * self.insts.len() + once) as f64 / len as f64
        };
        (0..self.axes.len())
            .rev()
            .min_by(|&a, &b| cost_per_element(&self.axes[a]).total_cmp(&cost_per_element(&self.axes[b])))
    }

    /// The loops as they stand, with vectors along the last.
    pub fn into_stmt(mut self) -> Stmt {
        let lanes = Stmt::Lanes(self.axes.pop(), self.insts);
        self.axes.into_iter().rev().fold(lanes, |inner, outer| Stmt::Loop(outer, vec![inner]))
    }
}

/// Sweeps that do not depend on each other, with one for each index space.
#[derive(Default)]
pub(super) struct Sweeps(pub Vec<Sweep>);

impl Sweeps {
    pub fn add(&mut self, axes: &[Loop], insts: impl IntoIterator<Item = Inst>) {
        let position = self.0.iter().position(|sweep| sweep.axes == axes).unwrap_or_else(|| {
            self.0.push(Sweep { axes: axes.to_vec(), insts: Vec::new() });
            self.0.len() - 1
        });
        let first = self.0[position].insts.len() as u32;
        self.0[position].insts.extend(insts.into_iter().map(|inst| inst.map_operands(|reg| Reg(first + reg.0))));
    }

    pub fn into_stmts(self) -> impl Iterator<Item = Stmt> {
        self.0.into_iter().map(|mut sweep| {
            sweep.merge_all();
            sweep.into_stmt()
        })
    }
}

/// The number of positions of `axes`, and the row-major one that their variables stand for.
pub(super) fn dense(axes: &[Loop]) -> (usize, Affine) {
    let position = axes.iter().fold(Affine::default(), |sum, axis| sum * axis.extent.max as i64 + axis.var.into());
    (axes.iter().map(|axis| axis.extent.max).product(), position)
}

pub(super) fn counting(var: Var, len: usize) -> Loop {
    Loop { var, extent: Extent::fixed(len), step: 1 }
}
