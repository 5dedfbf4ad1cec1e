//! Keeps costly reads to a share of the time, while a burst of them goes through at once.

use std::time::{Duration, Instant};

use nix::time::ClockId;

/// The CPU time that the calling thread has used.
pub fn own_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}

/// A token bucket of time.
pub struct Budget {
    /// One part in this many may be spent. With 0, there is no limit.
    share: u32,
    burst: Duration,
    /// When all that has been spent will have been earned.
    paid_off: Instant,
}

impl Budget {
    pub fn new(share: u32, burst: Duration) -> Self {
        Self { share, burst, paid_off: Instant::now() }
    }

    pub fn unlimited() -> Self {
        Self::new(0, Duration::ZERO)
    }

    /// How long it is until more may be spent.
    pub fn delay(&self) -> Duration {
        self.delay_keeping(Duration::ZERO)
    }

    /// The same for work that must leave `reserve` of the burst to more urgent work.
    pub fn delay_keeping(&self, reserve: Duration) -> Duration {
        let credit = self.burst.saturating_sub(reserve);
        self.paid_off.saturating_duration_since(Instant::now()).saturating_sub(credit * self.share)
    }

    pub fn spend(&mut self, cost: Duration) {
        self.paid_off = self.paid_off.max(Instant::now()) + cost * self.share;
    }

    /// Does the work if there is credit, and spends the CPU time that it takes.
    pub fn run<T>(&mut self, work: impl FnOnce() -> T) -> Option<T> {
        if !self.delay().is_zero() {
            return None;
        }
        let before = own_cpu_time();
        let result = work();
        self.spend(own_cpu_time().saturating_sub(before));
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_refused_once_the_burst_is_spent() {
        let (mut limited, mut unlimited) = (Budget::new(100, Duration::from_secs(10)), Budget::unlimited());
        limited.spend(Duration::from_secs(9));
        assert_eq!(limited.run(|| 1), Some(1));
        limited.spend(Duration::from_secs(9));
        assert_eq!(limited.run(|| 1), None);
        unlimited.spend(Duration::from_secs(9));
        assert_eq!(unlimited.run(|| 1), Some(1));
    }
}
