//! What the scheduler has counted for one thread.

use std::time::Duration;

/// The totals in a `schedstat` file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedstat {
    /// Time on a CPU. While the thread is on one, this lags by up to a tick.
    pub cpu: Duration,
    /// Time in a run queue, without a wait that is still going on.
    pub queued: Duration,
    /// How many times the thread has been given a CPU.
    pub timeslices: u64,
}

impl Schedstat {
    /// `None` if the text is malformed, or is all zeros, as where the kernel does not count.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.split_ascii_whitespace();
        let mut next = || words.next()?.parse().ok();
        let (cpu, queued, timeslices) = (Duration::from_nanos(next()?), Duration::from_nanos(next()?), next()?);
        Some(Self { cpu, queued, timeslices }).filter(|totals| *totals != Self::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_three_real_counts_parse() {
        let expected = Schedstat { cpu: Duration::from_nanos(7), queued: Duration::ZERO, timeslices: 2 };
        assert_eq!(Schedstat::parse(b"7 0 2\n"), Some(expected));
        assert_eq!([&b"0 0 0\n"[..], b"7 0", b"7 x 2", b""].map(Schedstat::parse), [None; 4]);
    }
}
