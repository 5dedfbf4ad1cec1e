//! The conversion of a record's time, and the error for a record that makes no sense.

use forkline_wire::TimeSource;

use crate::model::Time;

/// Puts a target's timestamps on the recording's time axis.
pub trait Timebase {
    /// Returns `None` for a time at which nothing can have happened.
    fn convert(&mut self, source: TimeSource, stamp: u64) -> Option<Time>;
}

/// A record that no hook would have written.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;
