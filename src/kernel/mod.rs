//! The kernel IR: loop nests around straight-line code, over numbered buffers. It knows no target.
//!
//! In comes a scheduled graph, written as a [`Program`]. Out goes that program to a back end, which needs nothing else. For
//! `sum(x*y)` on vectors of 100 elements, it prints as:
//!
//! ```text
//! input x: f32[100]
//! input y: f32[100]
//! output f: f32[]
//!
//! kernel 0:
//!   simd i0 in 0..100:
//!     r0 = x[i0]
//!     r1 = y[i0]
//!     r2 = mul(r0, r1)
//!     f[0] = reduce add(r2)
//! ```
//!
//! A program is a list of [`Step`]s, and most steps are [`Kernel`]s. A kernel is a tree of loops ([`Stmt`]) whose leaves are
//! lists of instructions ([`Inst`]) in SSA form. A register lives only in its own list, so values pass from one list to
//! another through buffers. Addresses are [`Affine`] functions of the loop variables, and count elements.
//!
//! [`verify`] checks what the back ends assume of a program, and `interpret`, for tests, defines what it computes.

mod affine;
mod display;
pub(crate) mod elementary;
#[cfg(test)]
mod interpret;
mod program;
mod statements;
#[cfg(test)]
mod tests;
mod threefry;
mod verify;

pub(crate) use self::affine::{Affine, Var};
pub(crate) use self::program::*;
pub(crate) use self::statements::*;
pub(crate) use self::threefry::threefry;
