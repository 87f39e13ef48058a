//! The values that an affine function takes in a loop nest, and from those, whether two tasks can touch the same element.
//!
//! Both are proofs from the loops' bounds, so their cost does not grow with the sizes of the tensors.

use num_integer::{Integer, gcd};

use crate::kernel::{Affine, Loop, Var};

/// What is known of a loop variable: it is a multiple of `step`, at least zero, and at most each of its `bounds`.
#[derive(Clone)]
struct Level {
    var: Var,
    step: i64,
    /// Functions of the variables further out.
    bounds: Vec<Affine>,
}

/// The loops around an instruction, outermost first.
#[derive(Clone, Default)]
pub(super) struct Nest(Vec<Level>);

impl Nest {
    /// This nest with one more loop, whose body runs only where at least `span` positions are left.
    pub fn with(&self, Loop { var, extent, step }: &Loop, span: usize) -> Self {
        let last = Affine::constant(extent.max.saturating_sub(span) / step * step);
        // The variable and the extent are both multiples of the gcd, so they are at least that far apart.
        let gap = Affine::constant(span.max(gcd(*step, extent.granule))) * -1;
        let bounds = extent.limits.iter().map(|limit| limit.clone() + gap.clone()).chain([last]).collect();
        Self(self.0.iter().cloned().chain([Level { var: *var, step: *step as i64, bounds }]).collect())
    }

    pub fn binds(&self, var: Var) -> bool {
        self.0.iter().any(|level| level.var == var)
    }

    /// Whether every value of `affine` is a multiple of `divisor`.
    pub fn is_multiple(&self, affine: &Affine, divisor: usize) -> bool {
        let steps = self.0.iter().map(|level| affine.coefficient(level.var) * level.step);
        steps.chain([affine.constant]).all(|term| term % divisor as i64 == 0)
    }

    /// A lower and an upper bound of `affine`, both inclusive.
    pub fn range(&self, affine: &Affine) -> [i64; 2] {
        [-greatest(&self.0, affine.clone() * -1), greatest(&self.0, affine.clone())]
    }
}

/// Eliminates the variables from the innermost out. Each bound of a variable gives a valid result, so the least is kept.
fn greatest(levels: &[Level], mut affine: Affine) -> i64 {
    let Some((level, outer)) = levels.split_last() else { return affine.constant };
    let coefficient = affine.coefficient(level.var);
    affine.terms.retain(|term| term.0 != level.var);
    if coefficient <= 0 {
        return greatest(outer, affine);
    }
    let at = |bound: &Affine| greatest(outer, affine.clone() + bound.clone() * coefficient);
    level.bounds.iter().map(at).min().expect("a loop has a constant bound")
}

/// The elements of a buffer that one instruction touches.
pub(super) struct Footprint {
    pub nest: Nest,
    pub offset: Affine,
}

impl Footprint {
    /// Whether it is proved that no element is touched through `self` in one task and through `other` in another.
    ///
    /// If tasks split the outermost axis, comparing the offsets shows that. If they split an inner one, their elements
    /// interleave, and the offsets are compared modulo the stride of the axes further out.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let mut strides: Vec<_> = self.offset.terms.iter().chain(&other.offset.terms).map(|it| it.1.abs()).collect();
        strides.sort_unstable_by(|a, b| b.cmp(a));
        let moduli = strides.into_iter().scan(0, |modulus, stride| {
            *modulus = gcd(*modulus, stride);
            Some(*modulus)
        });
        [i64::MAX].into_iter().chain(moduli).any(|modulus| self.is_apart_modulo(other, modulus))
    }

    fn is_apart_modulo(&self, other: &Self, modulus: i64) -> bool {
        let [mut ours, mut theirs] = [self.offset.clone(), other.offset.clone()];
        let differences = |ours: &Affine, theirs: &Affine| {
            let ([our_low, our_high], [their_low, their_high]) = (self.nest.range(ours), other.nest.range(theirs));
            [our_low - their_high, our_high - their_low]
        };
        // The offsets can be equal only where what is left of them differs by a multiple of the modulus.
        [&mut ours, &mut theirs].into_iter().for_each(|offset| offset.terms.retain(|term| term.1 % modulus != 0));
        let [low, high] = differences(&ours, &theirs);
        let (first, last) = (Integer::div_ceil(&low, &modulus), Integer::div_floor(&high, &modulus));
        if first > last {
            return true;
        }
        // With one such multiple, the tasks must be the same if nothing else can make up for a step from one to the next.
        let stride = ours.coefficient(Var::TASK);
        if first < last || stride != theirs.coefficient(Var::TASK) {
            return false;
        }
        [&mut ours, &mut theirs].into_iter().for_each(|offset| offset.terms.retain(|term| term.0 != Var::TASK));
        differences(&ours, &theirs).iter().all(|difference| (difference - first * modulus).abs() < stride.abs())
    }
}
