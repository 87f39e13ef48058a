//! What an op can require of an integer during a call, and the error if that does not hold.

use crate::error::{Error, count, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Check {
    /// A count of trips is at most this.
    TripsUpTo(usize),
    /// A [`RootStatus`] is `Converged`.
    Converged,
}

/// How Newton's method ended. Saved graphs hold these numbers.
#[derive(Clone, Copy)]
pub(crate) enum RootStatus {
    Converged = 0,
    Running = 1,
    NotFinite = 2,
    Singular = 3,
    Stalled = 4,
}

impl Check {
    /// The largest value that passes. No negative one does.
    pub fn limit(self) -> usize {
        match self {
            Self::TripsUpTo(bound) => bound,
            Self::Converged => RootStatus::Converged as usize,
        }
    }

    pub fn holds(self, value: i64) -> bool {
        usize::try_from(value).is_ok_and(|value| value <= self.limit())
    }

    pub fn error(self, value: i64) -> Error {
        match self {
            Self::TripsUpTo(bound) => {
                error!(Runtime, "the loop would go on past its bound of {}", count(bound, "trip"))
            }
            Self::Converged => error!(Runtime, "`root` did not converge: {}", RootStatus::cause(value)),
        }
    }
}

impl RootStatus {
    fn cause(code: i64) -> &'static str {
        match code {
            _ if code == Self::NotFinite as i64 => "the function or its Jacobian is NaN or infinite",
            _ if code == Self::Singular as i64 => "the Jacobian is singular",
            _ if code == Self::Stalled as i64 => "no step comes closer; there may be no root near the guess",
            _ => "it was still moving after the last iteration; there may be no simple root near the guess",
        }
    }
}
