//! Divides the time for which samples find a thread runnable into time on a CPU and time queued for one.
//!
//! Looking cannot tell them apart fairly: on a busy machine the sampler takes some thread's CPU in order to look. And
//! one sample may stand for far longer than the thread ever ran. So the scheduler's counts divide each sample, once the
//! next look has them.

use forkline_formats::Time;

/// How much CPU time may wait for a sample to take it.
const MAX_OWED_NS: u64 = 100_000_000;

/// What the scheduler has counted for a thread so far.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub cpu_ns: u64,
    pub queued_ns: u64,
    pub timeslices: u64,
    pub sleeps: u64,
    pub preemptions: u64,
}

impl Counts {
    /// A thread is on a CPU if it has come to one more often than it has left one.
    fn has_cpu(&self) -> bool {
        self.timeslices > self.sleeps + self.preemptions
    }
}

#[derive(Default)]
pub struct CpuShare {
    last: Counts,
    /// When the last look was, if it found the thread where it may have used a CPU.
    working_since: Option<Time>,
    /// CPU time that no sample has taken yet.
    owed_ns: u64,
}

impl CpuShare {
    /// Whether the last look found the thread on a CPU or preempted. One that has only been woken has used no CPU time
    /// where it is.
    pub fn is_working(&self) -> bool {
        self.working_since.is_some()
    }

    /// Takes in a look. If the last one found the thread working, returns the time from which that sample is to count
    /// as queued, unless there is little or none of that.
    pub fn advance(&mut self, now: Time, counts: Counts, is_runnable: bool) -> Option<Time> {
        let last = std::mem::replace(&mut self.last, counts);
        let is_working = is_runnable && (counts.has_cpu() || counts.preemptions != last.preemptions);
        let cpu_ns = counts.cpu_ns.saturating_sub(last.cpu_ns);
        self.owed_ns = (self.owed_ns + cpu_ns).min(MAX_OWED_NS.max(cpu_ns));
        let since = std::mem::replace(&mut self.working_since, is_working.then_some(now))?;
        let elapsed = now - since;
        // The scheduler counts a wait only when it ends.
        let is_still_queued = is_runnable && !counts.has_cpu() && counts.sleeps == last.sleeps;
        let queued_ns = if is_still_queued {
            elapsed.saturating_sub(cpu_ns)
        } else {
            counts.queued_ns.saturating_sub(last.queued_ns)
        };
        let share = if queued_ns == 0 { 1.0 } else { cpu_ns as f64 / (cpu_ns + queued_ns) as f64 };
        let on_cpu_ns = ((elapsed as f64 * share) as u64).max(self.owed_ns).min(elapsed);
        self.owed_ns = self.owed_ns.saturating_sub(on_cpu_ns);
        (elapsed - on_cpu_ns > elapsed / 16).then_some(since + on_cpu_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// The counts after this many milliseconds on a CPU and queued.
    fn counts(cpu_ms: u64, queued_ms: u64, [timeslices, sleeps, preemptions]: [u64; 3]) -> Counts {
        Counts { cpu_ns: cpu_ms * MS, queued_ns: queued_ms * MS, timeslices, sleeps, preemptions }
    }

    #[test]
    fn a_thread_that_never_waits_for_a_cpu_is_never_queued_however_late_its_time_is_counted() {
        let mut share = CpuShare::default();
        for (now, cpu_ms) in [(0, 0), (10, 8), (13, 8), (23, 20)] {
            assert_eq!(share.advance(now * MS, counts(cpu_ms, 0, [1, 0, 0]), true), None);
            assert!(share.is_working());
        }
    }

    #[test]
    fn a_preempted_thread_gets_the_cpu_time_that_it_had_and_no_more() {
        let mut share = CpuShare::default();
        share.advance(0, counts(0, 0, [1, 0, 0]), true);
        assert_eq!(share.advance(30 * MS, counts(3, 0, [1, 0, 1]), true), Some(3 * MS));
        assert_eq!(share.advance(60 * MS, counts(3, 0, [1, 0, 1]), true), Some(30 * MS));
        assert!(!share.is_working());
        assert_eq!(share.advance(90 * MS, counts(7, 70, [2, 0, 2]), true), None);
        assert_eq!(share.advance(120 * MS, counts(7, 70, [2, 0, 2]), true), Some(94 * MS));
    }

    #[test]
    fn a_thread_that_has_only_been_woken_is_not_working() {
        let mut share = CpuShare::default();
        share.advance(0, counts(5, 9, [40, 40, 0]), true);
        assert!(!share.is_working());
    }
}
