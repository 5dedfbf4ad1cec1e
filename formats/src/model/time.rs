//! The time axis of a recording.

/// Nanoseconds from the start of the recording.
pub type Time = u64;

/// No time in a recording is later than this, about 146 years, so sums and signed types cannot overflow on one.
pub const MAX_TIME: Time = 1 << 62;
