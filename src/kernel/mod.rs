//! The kernel IR: loop nests around straight-line code, over numbered buffers. It knows no target.

mod affine;
mod display;
pub(crate) mod elementary;
mod program;
mod statements;

pub(crate) use self::affine::{Affine, Var};
pub(crate) use self::program::*;
pub(crate) use self::statements::*;
