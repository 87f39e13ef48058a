//! Logs for TensorBoard. Needs the `tensorboard` feature.
//!
//! In a [`Graph`](crate::Graph), summaries are ops. A session runs them, and a [`FileWriter`] logs the result:
//!
//! ```
//! use egrad::prelude::*;
//! use egrad::summary::{self, FileWriter};
//!
//! # let logdir = tempfile::tempdir()?;
//! let x = Variable::new("x", 0);
//! summary::scalar("twice", 2 * x.read());
//! let (merged, increment) = (summary::merge_all(), x.assign_add(1));
//!
//! let (mut session, mut writer) = (Session::new(&default_graph()), FileWriter::create(&logdir)?);
//! for step in 0..3 {
//!     let (summary, _) = session.run((&merged, increment))?;
//!     assert_eq!(summary.get("twice"), Some(&Array::from(2 * step)));
//!     writer.add_summary(&summary, step)?;
//! }
//! # Ok::<(), egrad::Error>(())
//! ```
//!
//! With [`jit`](fn@crate::jit), give the values to the writer: [`FileWriter::add_scalar`] and its kin.

mod encode;
mod layout;
mod ops;
mod role;
mod writer;

pub use self::ops::{SummaryOp, audio, histogram, image, merge, merge_all, scalar, text};
pub(super) use self::role::{Dashboard, Logged, SummaryRole};
pub use self::writer::{FileWriter, clear};
use crate::data::Array;

/// What a run of a [`SummaryOp`] gave: values under tags, for [`FileWriter::add_summary`].
#[derive(Clone, Debug)]
pub struct Summary(Vec<(Logged, Array)>);

impl Summary {
    /// The tags, in the order in which the summaries were merged.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(logged, _)| logged.tag.as_str())
    }

    /// The values under a tag. Those of a text are the bytes of its UTF-8.
    pub fn get(&self, tag: &str) -> Option<&Array> {
        self.0.iter().find(|(logged, _)| logged.tag == tag).map(|(_, values)| values)
    }
}
