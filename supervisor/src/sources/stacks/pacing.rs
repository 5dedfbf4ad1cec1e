//! When the next round is due, and how much of a CPU the sampler may take.

use std::fs::File;
use std::os::unix::fs::FileExt;

use forkline_formats::Time;

use crate::sources::budget::own_cpu_time;
use crate::sources::cpu::CPUS;

/// The share of a CPU that rounds may take: this for every 100 Hz that were asked for, and this for each CPU that the
/// tree keeps busy.
const SHARE_PER_100_HZ: f64 = 0.05;
const SHARE_PER_BUSY_CPU: f64 = 0.01;
const MAX_SHARE: f64 = 0.5;
/// First looks have a share of their own, so that a crowd of new processes does not slow the sampling of busy ones.
const FIRST_LOOK_SHARE: f64 = 0.05;
const FIRST_LOOK_BURST_NS: f64 = 100e6;
/// Between rounds while the whole tree is idle.
const REST_NS: Time = 40_000_000;
/// How many idle processes are looked at in a round if none of them can be running.
const MIN_IDLE_LOOKS: usize = 8;
/// The same if some may be.
const MAX_IDLE_LOOKS: usize = 64;
/// A round's cost is a moving average over about this many rounds.
const SMOOTHED_ROUNDS: f64 = 32.0;

pub fn own_cpu_ns() -> u64 {
    own_cpu_time().as_nanos() as u64
}

pub struct Rounds {
    frequency: f64,
    /// Smoothed, or a stack that is slow to read would be held for longer than one that is quick.
    cost_ns: f64,
    /// When the next round is due if the sampler does not rest.
    planned: Time,
    pub due: Time,
}

impl Rounds {
    pub fn new(frequency: u32) -> Self {
        Self { frequency: frequency.into(), cost_ns: 0.0, planned: 0, due: 0 }
    }

    /// Intervals are random, since a fixed one would keep step with any work that repeats.
    pub fn plan_next(&mut self, began: Time, cost_ns: u64, running_threads: usize) {
        self.cost_ns += (cost_ns as f64 - self.cost_ns) / SMOOTHED_ROUNDS;
        let share = SHARE_PER_100_HZ * (self.frequency / 100.0).max(1.0)
            + SHARE_PER_BUSY_CPU * running_threads.min(*CPUS) as f64;
        let period = (1e9 / self.frequency).max(self.cost_ns / share.min(MAX_SHARE));
        self.planned = began + (period * (0.5 + fastrand::f64())) as Time;
        self.due = self.planned;
    }

    pub fn rest(&mut self, began: Time) {
        self.due = self.due.max(began + REST_NS);
    }

    pub fn end_rest(&mut self) {
        self.due = self.planned;
    }
}

/// The kernel counts the runnable threads of the whole machine. While those are all known, no idle process has woken.
pub struct IdleLooks {
    loadavg: Option<File>,
}

impl IdleLooks {
    pub fn new() -> Self {
        Self { loadavg: File::open("/proc/loadavg").ok() }
    }

    /// How many of the `idle` processes to look at. A few always are, since one may have run and blocked again.
    pub fn allowed(&self, idle: usize, running_threads: usize) -> usize {
        // The sampler itself is the one more.
        let are_all_known = || self.runnable_threads().is_some_and(|count| (1..=running_threads + 1).contains(&count));
        idle.min(if idle <= MIN_IDLE_LOOKS || are_all_known() { MIN_IDLE_LOOKS } else { MAX_IDLE_LOOKS })
    }

    /// The 3 of `0.10 0.20 0.30 3/456 789`.
    fn runnable_threads(&self) -> Option<usize> {
        let mut line = [0; 128];
        let len = self.loadavg.as_ref()?.read_at(&mut line, 0).ok()?;
        str::from_utf8(&line[..len]).ok()?.split([' ', '/']).nth(3)?.parse().ok()
    }
}

/// A token bucket of CPU time.
pub struct FirstLooks {
    credit_ns: f64,
    as_of: Time,
}

impl FirstLooks {
    pub fn new() -> Self {
        Self { credit_ns: FIRST_LOOK_BURST_NS, as_of: 0 }
    }

    pub fn has_credit(&mut self, now: Time) -> bool {
        let elapsed = now - std::mem::replace(&mut self.as_of, now);
        self.credit_ns = (self.credit_ns + elapsed as f64 * FIRST_LOOK_SHARE).min(FIRST_LOOK_BURST_NS);
        self.credit_ns > 0.0
    }

    pub fn spend(&mut self, cost_ns: u64) {
        self.credit_ns -= cost_ns as f64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean_period_ms(cost_ns: u64) -> f64 {
        fastrand::seed(1);
        let mut rounds = Rounds::new(100);
        for _ in 0..10_000 {
            rounds.plan_next(rounds.due, cost_ns, 0);
        }
        rounds.due as f64 / 10_000.0 / 1e6
    }

    #[test]
    fn rounds_come_as_often_as_was_asked_until_they_cost_too_much() {
        assert_eq!([mean_period_ms(100_000).round(), mean_period_ms(2_000_000).round()], [10.0, 40.0]);
    }

    #[test]
    fn first_looks_wait_for_credit() {
        let mut looks = FirstLooks::new();
        looks.spend(101_000_000);
        assert_eq!([looks.has_credit(19_000_000), looks.has_credit(21_000_000)], [false, true]);
    }
}
