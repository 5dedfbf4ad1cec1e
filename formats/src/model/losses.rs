//! Counts of the events that a process lost, or that were recorded only in part.

use serde::{Deserialize, Serialize};

use super::opengl::UntimedSpans;

/// Running totals of what one process's timeline lacks, or has only in part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LossCounters {
    /// Events lost because the ring was full.
    pub dropped: u64,
    /// Events lost because the process could not get a ring, or could not read the clock.
    pub without_ring: u64,
    /// Ranges lost because too many were open at once.
    pub over_limit: u64,
    /// Events submitted through calls that forkline does not decode.
    pub unsupported: u64,
    /// CUDA events that CUPTI had no room for.
    pub dropped_by_cupti: u64,
    /// CUDA events that came with no time, or an impossible one.
    pub untimed: u64,
    /// Hooked calls lost because they came from too many places in the program.
    pub out_of_sites: u64,
    /// More functions matched than could be hooked.
    pub out_of_thunks: bool,
    /// Blocking calls lost because the ring was full. They are not counted as events, so [`Self::lost`] leaves them
    /// out.
    pub dropped_blocking_calls: u64,
    /// Events whose own time is outside the recording, or at odds with the clock that it is said to be from.
    pub skewed: u64,
    /// The largest error among the `skewed` events, where that is known.
    pub max_skew_ns: u64,
    /// OpenGL frames and groups that have no GPU time.
    pub gl_untimed: UntimedSpans,
    /// Events whose name or payload was shortened.
    pub cut: u64,
    /// NVTX ranges whose end was never seen.
    pub unfinished: u64,
    /// Pops with no range to end.
    pub stray_pops: u64,
    /// Time that threads spent waiting for room.
    pub stalled_ns: u64,
    /// The process overwrote its ring, so an unknown number of events is lost.
    pub corrupt: bool,
    /// forkline could not map the process's ring, so an unknown number of events is lost.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
}

impl LossCounters {
    /// Whether more may be missing than [`Self::lost`] says.
    pub fn has_uncounted_loss(&self) -> bool {
        self.corrupt || self.unread
    }

    /// Events that the process emitted and the recording lacks.
    pub fn lost(&self) -> u64 {
        [self.without_ring, self.over_limit, self.unsupported, self.dropped_by_cupti, self.untimed, self.out_of_sites]
            .into_iter()
            .fold(self.dropped, u64::saturating_add)
    }
}
