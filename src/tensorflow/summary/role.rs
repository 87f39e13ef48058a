//! What makes a node of a graph a summary.

use std::sync::Arc;

use crate::ir::roles::Extension;
use crate::ir::{NodeId, Role};

#[derive(Debug)]
pub(crate) enum SummaryRole {
    /// Its value is for TensorBoard. The node is an identity, or the bytes of a text.
    Log(Logged),
    /// A group of summaries.
    Merge { members: Vec<NodeId> },
}

/// Where TensorBoard shows a value.
#[derive(Clone, Debug)]
pub(crate) struct Logged {
    pub tag: String,
    pub dashboard: Dashboard,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Dashboard {
    Scalar,
    Histogram,
    Image,
    Audio { sample_rate: u32 },
    Text,
}

impl Dashboard {
    pub fn tensorflow_type(self) -> &'static str {
        match self {
            Self::Scalar => "ScalarSummary",
            Self::Histogram => "HistogramSummary",
            Self::Image => "ImageSummary",
            Self::Audio { .. } => "AudioSummaryV2",
            Self::Text => "TensorSummaryV2",
        }
    }
}

impl Extension for SummaryRole {
    fn op_type(&self) -> &'static str {
        match self {
            Self::Log(logged) => logged.dashboard.tensorflow_type(),
            Self::Merge { .. } => "MergeSummary",
        }
    }

    fn members(&self) -> Option<&[NodeId]> {
        match self {
            Self::Log(_) => None,
            Self::Merge { members } => Some(members),
        }
    }
}

impl From<SummaryRole> for Role {
    fn from(role: SummaryRole) -> Self {
        Self::Extension(Arc::new(role))
    }
}
