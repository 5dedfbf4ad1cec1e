//! How long the drain sleeps between rounds. Writers never wake it, since that would take a system call.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_micros(50);
const LONGEST: Duration = Duration::from_millis(10);
/// The longest while somebody waits for a reply.
const LONGEST_WHEN_AWAITED: Duration = Duration::from_millis(1);
/// About the most that one thread can write.
const BYTES_PER_MICROSECOND: usize = 1500;

/// Aims to come back when the rings are a sixteenth full, and before even a sudden burst can fill one.
pub struct PollInterval {
    ring_bytes: usize,
    current: Duration,
    is_longest: bool,
}

impl PollInterval {
    pub fn new(ring_bytes: usize) -> Self {
        Self { ring_bytes, current: LONGEST, is_longest: false }
    }

    /// Returns the interval after a round that read `words`. It shrinks also if the drain `is_behind` for another
    /// reason.
    pub fn adjust(&mut self, words: usize, is_behind: bool, is_awaited: bool) -> Duration {
        let time_to_fill = Duration::from_micros((self.ring_bytes / BYTES_PER_MICROSECOND) as u64);
        let longest = time_to_fill.clamp(LONGEST_WHEN_AWAITED, if is_awaited { LONGEST_WHEN_AWAITED } else { LONGEST });
        let is_busy = is_behind || words * size_of::<u64>() > self.ring_bytes / 16;
        // It shrinks fast and grows slowly, since coming late stalls writers and coming early costs little.
        self.current = if is_busy { self.current / 4 } else { self.current * 5 / 4 }.clamp(SHORTEST, longest);
        self.is_longest = self.current == longest;
        self.current
    }

    pub fn is_longest(&self) -> bool {
        self.is_longest
    }
}
