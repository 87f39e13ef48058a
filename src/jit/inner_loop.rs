//! What every back end has to agree on about an innermost loop: what varies along it, and the order of its reductions.
//!
//! A trip takes a fixed number of *lanes*, which depends on the loop alone and not on the machine. Each lane of a reduction takes
//! its own elements in turn. After a *chunk* of trips the upper half of the lanes is combined with the lower, again and again, and
//! the last lane joins the total. A *tail* of fewer elements is a chunk of its own. So the bits of a sum are the same at any width
//! of register.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use crate::data::DType;
use crate::ir::Binary;
use crate::kernel::{BufferId, Extent, Inst, Loop, NARROW_TERMS, Program, Reg, Var, elementary};

/// The lanes of a trip, in `f32`s: one cache line, one register of AVX-512, or two of AVX2.
const LANES: usize = 16;
/// The trips of a chunk, if an `f32` sum has to be widened. Combining 16 lanes takes four more additions, so no term
/// goes through more than [`NARROW_TERMS`].
const NARROW_TRIPS: usize = NARROW_TERMS - LANES.ilog2() as usize;

/// A reduction along the loop, which stays out of memory until the loop ends.
#[derive(Clone, Copy)]
pub(super) struct Total {
    /// The position of its instruction in the loop's body.
    pub position: usize,
    pub combine: Binary,
    /// The dtype of the lanes, and that of the total, which may be wider.
    pub dtype: DType,
    pub wide: DType,
}

pub(super) struct InnerLoop<'k> {
    pub insts: Cow<'k, [Inst]>,
    var: Option<Var>,
    pub extent: &'k Extent,
    /// A power of two.
    pub lanes: usize,
    /// For each instruction, whether it has the same result in all lanes, and so is computed before the loop.
    pub is_invariant: Vec<bool>,
    pub totals: Vec<Total>,
    /// The rows in a block, if the loop is inside one over blocks; or else 0.
    pub block: usize,
    written: FxHashSet<BufferId>,
}

impl<'k> InnerLoop<'k> {
    /// If the machine `has_fma`, the elementary functions are inlined.
    pub fn new(Loop { var, extent, .. }: &'k Loop, insts: &'k [Inst], program: &Program, has_fma: bool) -> Self {
        let widest = if insts.iter().any(|inst| inst.dtype() == Some(DType::F64)) { LANES / 2 } else { LANES };
        let insts = inlined(insts, has_fma);
        let writers = insts.iter().filter(|inst| inst.dtype().is_none());
        let mut inner = Self {
            written: writers.filter_map(Inst::address).map(|address| address.buffer).collect(),
            lanes: widest.min(1 << extent.max.ilog2()),
            is_invariant: vec![false; insts.len()],
            totals: Vec::new(),
            block: 0,
            insts,
            var: Some(*var),
            extent,
        };
        for (position, inst) in inner.insts.iter().enumerate() {
            let is_fixed = |reg: &Reg| inner.is_invariant[reg.index()];
            match *inst {
                _ if inner.step(inst) != 0 => {}
                Inst::Accumulate(combine, ref address, value) | Inst::Reduce(combine, ref address, value)
                    if address.indirect.is_none_or(|(index, _)| is_fixed(&index)) =>
                {
                    let dtype = inner.dtype(value);
                    let wide = match inst {
                        Inst::Accumulate(..) => program.buffer(address.buffer).ty.dtype,
                        _ if combine == Binary::Add => dtype.for_sums(),
                        _ => dtype,
                    };
                    inner.totals.push(Total { position, combine, dtype, wide });
                }
                Inst::Store(..) | Inst::Accumulate(..) | Inst::Reduce(..) => {}
                _ => inner.is_invariant[position] = inst.operands().iter().all(is_fixed),
            }
        }
        inner
    }

    /// Straight-line code, as a loop of one trip and one lane. Only its literals are taken out of it.
    #[cfg(target_arch = "x86_64")]
    pub fn once(insts: &'k [Inst]) -> Self {
        static ONE: Extent = Extent { max: 1, limits: Vec::new(), granule: 1 };
        let insts = inlined(insts, true);
        let is_invariant = insts.iter().map(|inst| matches!(inst, Inst::Literal(_))).collect();
        Self {
            insts,
            var: None,
            extent: &ONE,
            lanes: 1,
            is_invariant,
            totals: Vec::new(),
            block: 0,
            written: FxHashSet::default(),
        }
    }

    /// The instructions that run in each trip, with their positions.
    pub fn varying(&self) -> impl Iterator<Item = (usize, &Inst)> {
        self.insts.iter().enumerate().filter(|&(position, _)| !self.is_invariant[position])
    }

    /// How far an instruction's index moves from one lane to the next.
    pub fn step(&self, inst: &Inst) -> i64 {
        inst.affine().zip(self.var).map_or(0, |(affine, var)| affine.coefficient(var))
    }

    pub fn total(&self, position: usize) -> Option<&Total> {
        self.totals.iter().find(|total| total.position == position)
    }

    pub fn dtype(&self, reg: Reg) -> DType {
        self.insts[reg.index()].dtype().expect("only values are read")
    }

    pub fn writes(&self, buffer: BufferId) -> bool {
        self.written.contains(&buffer)
    }

    /// The number of elements in a chunk, or `None` if all the whole trips form a single one.
    pub fn chunk(&self) -> Option<usize> {
        let is_widened = self.totals.iter().any(|total| total.dtype != total.wide);
        (is_widened && self.extent.max / self.lanes > NARROW_TRIPS).then_some(NARROW_TRIPS * self.lanes)
    }

    pub fn has_tail(&self) -> bool {
        !self.extent.granule.is_multiple_of(self.lanes)
    }
}

fn inlined(insts: &[Inst], has_fma: bool) -> Cow<'_, [Inst]> {
    if has_fma && insts.iter().any(Inst::is_call) {
        Cow::Owned(elementary::inlined(insts))
    } else {
        Cow::Borrowed(insts)
    }
}

/// A function that runs a whole innermost loop. It takes a pointer to its arguments, which have 8 bytes each.
pub(super) struct Leaf {
    pub bytes: Vec<u8>,
    pub arguments: Vec<Argument>,
    pub listing: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Argument {
    /// The number of elements.
    Length,
    /// The address or the index that the instruction at this position has in the first lane.
    Start(usize),
    /// A value that does not vary. A `bool` is a mask of 32 bits.
    Scalar(Reg),
    /// The total so far of the reduction at this position. The leaf overwrites it with the result.
    Total(usize),
}
