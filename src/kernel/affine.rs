//! Affine functions of loop variables, which give addresses and the bounds of loops.

use std::ops::{Add, Mul};

use smallvec::SmallVec;

/// A loop variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Var(pub u32);

impl Var {
    /// Which of a kernel's tasks is running.
    pub const TASK: Self = Self(0);
    /// The first row of the current cache block.
    pub const BLOCK: Self = Self(1);
    /// The start of the current tile of the innermost loop.
    pub const TILE: Self = Self(2);
    /// The start of the current tile of the loop around the innermost one.
    pub const CHUNK: Self = Self(3);

    /// The position along an axis. If the axis is tiled, it counts from the start of the tile.
    pub fn axis(number: usize) -> Self {
        Self(4 + number as u32)
    }
}

/// A constant plus multiples of loop variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub constant: i64,
    /// In the variables' order. No coefficient is zero.
    pub terms: SmallVec<[(Var, i64); 2]>,
}

impl Affine {
    pub fn constant(constant: usize) -> Self {
        Self { constant: constant as i64, terms: SmallVec::new() }
    }

    pub fn coefficient(&self, var: Var) -> i64 {
        self.terms.iter().find(|term| term.0 == var).map_or(0, |term| term.1)
    }

    /// Puts `value` in the place of `var`.
    pub fn substitute(&mut self, var: Var, value: &Self) {
        let factor = self.coefficient(var);
        *self = std::mem::take(self) + (value.clone() + Self::from(var) * -1) * factor;
    }

    /// The offset of the element at `index`, in a buffer with these `strides`.
    pub fn dot(index: &[Self], strides: &[usize]) -> Self {
        index.iter().zip(strides).fold(Self::default(), |sum, (index, &stride)| sum + index.clone() * stride as i64)
    }
}

impl From<Var> for Affine {
    fn from(var: Var) -> Self {
        Self { constant: 0, terms: smallvec::smallvec![(var, 1)] }
    }
}

impl Add for Affine {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.constant += other.constant;
        for (var, coefficient) in other.terms {
            match self.terms.binary_search_by_key(&var, |term| term.0) {
                Ok(position) => self.terms[position].1 += coefficient,
                Err(position) => self.terms.insert(position, (var, coefficient)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

impl Mul<i64> for Affine {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        let terms = self.terms.iter().map(|&(var, coefficient)| (var, coefficient * factor));
        Self { constant: self.constant * factor, terms: terms.filter(|term| term.1 != 0).collect() }
    }
}
