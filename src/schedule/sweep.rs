//! The form that the loop transformations work on: a perfect loop nest, as its axes and the code for one element.
//!
//! Interchanging, collapsing and tiling loops only edit the axes and the index arithmetic. Tiling `i in 0..1000: x[i]`
//! by 256 gives `i in 0..min(256, 1000 - tile): x[tile + i]`, and a loop over `tile` for the caller to put around it.

use crate::kernel::{Address, Affine, Inst, Loop, Reg, Stmt, Var};
use crate::target::Target;

#[derive(Clone, Default)]
pub(super) struct Sweep {
    /// Outermost first. Their variables are those of the index arithmetic.
    pub axes: Vec<Loop>,
    pub insts: Vec<Inst>,
    /// Whether it is a [matrix product](super::product), which is summed in register tiles.
    pub is_product: bool,
}

impl Sweep {
    pub fn new(axes: Vec<Loop>, insts: Vec<Inst>) -> Self {
        Self { axes, insts, is_product: false }
    }

    pub fn size(&self) -> usize {
        size(&self.axes)
    }

    /// About how many instructions it runs in all.
    pub fn work(&self, target: &Target) -> usize {
        if self.is_product {
            return self.size();
        }
        let routines = self.insts.iter().filter(|inst| inst.is_call()).count();
        // A gather of whole rows is contiguous along them.
        let is_gathered = |it: &&Inst| matches!(it, Inst::Load(_, at) if at.indirect.is_some_and(|(_, stride)| stride < target.lanes));
        let gathers = self.insts.iter().filter(is_gathered).count();
        self.size().saturating_mul(self.insts.len() + target.routine_cost * routines + target.gather_cost * gathers)
    }

    /// Each instruction that reads or writes memory, with its address.
    pub fn accesses(&self) -> impl Iterator<Item = (&Inst, &Address)> {
        self.insts.iter().filter_map(|inst| Some((inst, inst.address()?)))
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.insts.iter().filter_map(Inst::address)
    }

    /// If it is a scatter, the element that it adds to.
    pub fn scattered(&self) -> Option<&Address> {
        self.accesses().find(|(inst, it)| matches!(inst, Inst::Accumulate(..)) && it.indirect.is_some()).map(|it| it.1)
    }

    /// The axes along which `address` moves.
    pub fn axes_of(&self, address: &Address) -> Vec<Loop> {
        self.axes.iter().filter(|axis| address.offset.coefficient(axis.var) != 0).cloned().collect()
    }

    /// How often the sweep comes to each element of `address`.
    pub fn visits(&self, address: &Address) -> usize {
        self.size() / size(&self.axes_of(address))
    }

    /// Puts the axes with the longest strides outermost, which undoes a transposition that all operands share.
    pub fn sort_axes(&mut self) {
        let mut axes = std::mem::take(&mut self.axes);
        let stride = |axis: &Loop| self.addresses().map(|address| address.offset.coefficient(axis.var).abs()).max();
        axes.sort_by_cached_key(|axis| std::cmp::Reverse(stride(axis)));
        self.axes = axes;
    }

    /// Whether the axis at `outer` and the next can be one loop: in every address, a step along the outer one is as
    /// long as a whole run of the inner one.
    pub fn can_collapse(&self, outer: usize) -> bool {
        let (outer, inner) = (&self.axes[outer], &self.axes[outer + 1]);
        let is_contiguous =
            |it: &Affine| it.coefficient(outer.var) == it.coefficient(inner.var) * inner.extent.max as i64;
        inner.extent.is_fixed() && self.insts.iter().filter_map(Inst::affine).all(is_contiguous)
    }

    /// Collapses the axis at `position` and the next into one.
    pub fn collapse(&mut self, position: usize) {
        let outer = self.axes.remove(position);
        self.axes[position].extent = outer.extent.times(self.axes[position].extent.max);
        self.insts.iter_mut().filter_map(Inst::affine_mut).for_each(|it| it.terms.retain(|term| term.0 != outer.var));
    }

    pub fn collapse_all(&mut self) {
        for position in (0..self.axes.len().saturating_sub(1)).rev() {
            if self.can_collapse(position) {
                self.collapse(position);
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

    /// Strip-mines an axis that is longer than `len`, and returns the loop over the strips.
    pub fn split(&mut self, position: usize, len: usize, var: Var) -> Option<Loop> {
        let extent = Some(self.axes[position].extent.clone()).filter(|extent| extent.max > len)?;
        self.restrict(position, &var.into(), len);
        Some(Loop { var, extent, step: len })
    }

    /// The position of the axis along which vectors cost least: one that is long, and contiguous or constant in most
    /// buffers. The stride of a load does not count if it `will_be_packed`.
    pub fn vector_axis(&self, will_be_packed: impl Fn(&Address) -> bool, target: &Target) -> Option<usize> {
        let cost_per_element = |axis: &Loop| {
            let (mut per_element, mut per_loop) = (0.0, target.loop_cost);
            for (inst, address) in self.accesses() {
                match (inst, address.offset.coefficient(axis.var), address.indirect) {
                    (Inst::Accumulate(..), 0, None) => per_loop += target.horizontal_cost,
                    // The stride does not count, since the accumulator is laid out to suit the vectors.
                    (Inst::Accumulate(..), _, None) => per_element += target.accumulator_cost,
                    (Inst::Load(..), _, None) if will_be_packed(address) => {}
                    (_, 0, Some(_)) => per_element += target.indirect_cost,
                    (_, 0 | 1, _) => {}
                    (_, stride, _) if stride.abs() <= target.max_near_stride => per_element += target.near_stride_cost,
                    _ => per_element += target.far_stride_cost,
                }
            }
            let len = axis.extent.max;
            let trips = len / target.lanes + len % target.lanes;
            per_element + (trips * self.insts.len() + per_loop) as f64 / len as f64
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

/// Independent pieces of code, fused into one sweep for each index space.
#[derive(Default)]
pub(super) struct Sweeps(pub Vec<Sweep>);

impl Sweeps {
    pub fn add(&mut self, axes: &[Loop], insts: impl IntoIterator<Item = Inst>) {
        let position = self.0.iter().position(|sweep| sweep.axes == axes).unwrap_or_else(|| {
            self.0.push(Sweep::new(axes.to_vec(), Vec::new()));
            self.0.len() - 1
        });
        let first = self.0[position].insts.len() as u32;
        self.0[position].insts.extend(insts.into_iter().map(|inst| inst.map_operands(|reg| Reg(first + reg.0))));
    }

    pub fn into_stmts(self) -> impl Iterator<Item = Stmt> {
        self.0.into_iter().map(|mut sweep| {
            sweep.collapse_all();
            sweep.into_stmt()
        })
    }
}

/// A dense row-major layout over `axes`: its number of elements, and the offset of the current one.
pub(super) fn dense(axes: &[Loop]) -> (usize, Affine) {
    let position = axes.iter().fold(Affine::default(), |sum, axis| sum * axis.extent.max as i64 + axis.var.into());
    (size(axes), position)
}

/// The most trips of loops that are nested.
pub(super) fn size(axes: &[Loop]) -> usize {
    axes.iter().map(|axis| axis.extent.max).fold(1, usize::saturating_mul)
}

/// `stmts` inside these loops, outermost first.
pub(super) fn nested(
    loops: impl IntoIterator<Item = Loop, IntoIter: DoubleEndedIterator>,
    stmts: Vec<Stmt>,
) -> Vec<Stmt> {
    loops.into_iter().rev().fold(stmts, |inner, outer| vec![Stmt::Loop(outer, inner)])
}
