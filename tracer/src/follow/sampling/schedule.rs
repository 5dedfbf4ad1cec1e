//! When to look at which threads.

use std::time::{Duration, Instant};

use nix::unistd::Pid;

const SHORTEST_PERIOD: Duration = Duration::from_micros(100);
const LONGEST_PERIOD: Duration = Duration::from_secs(10);
/// The rest wait for a later round, so that other stops are not kept waiting.
const MAX_LOOKS_PER_ROUND: usize = 64;
const MAX_INTERRUPTS_PER_ROUND: u32 = 16;
/// The least time between rounds, for each look and each interrupt. It is about twice what they cost the tracer.
const TIME_PER_LOOK: Duration = Duration::from_micros(10);
const TIME_PER_INTERRUPT: Duration = Duration::from_micros(80);

pub struct Schedule {
    tids: Vec<Pid>,
    /// The position of the next thread to look at.
    next: usize,
    period: Duration,
    due: Instant,
}

impl Schedule {
    pub fn new() -> Self {
        Self { tids: Vec::new(), next: 0, period: LONGEST_PERIOD, due: Instant::now() }
    }

    pub fn replace(&mut self, tids: Vec<Pid>, period: Duration) {
        self.period = period.clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        if self.tids.is_empty() {
            self.due = Instant::now() + self.period.mul_f64(fastrand::f64());
        }
        // A set that is replaced often must not favour its first threads.
        self.next = fastrand::usize(..tids.len().max(1));
        self.tids = tids;
    }

    pub fn tids(&self) -> &[Pid] {
        &self.tids
    }

    pub fn period(&self) -> Duration {
        self.period
    }

    /// `None` if there are no threads.
    pub fn time_to_round(&self) -> Option<Duration> {
        (!self.tids.is_empty()).then(|| self.due.saturating_duration_since(Instant::now()))
    }

    /// If a round is due, calls `look` for its threads. That returns whether it has interrupted the thread.
    pub fn run_if_due(&mut self, mut look: impl FnMut(Pid) -> bool) {
        if self.time_to_round() != Some(Duration::ZERO) {
            return;
        }
        let (began, mut looks, mut interrupts) = (Instant::now(), 0, 0);
        while looks < self.tids.len().min(MAX_LOOKS_PER_ROUND) && interrupts < MAX_INTERRUPTS_PER_ROUND {
            interrupts += u32::from(look(self.tids[self.next]));
            self.next = (self.next + 1) % self.tids.len();
            looks += 1;
        }
        // A fixed interval would alias with periodic work.
        let mean = self.period.max(TIME_PER_LOOK * looks as u32 + TIME_PER_INTERRUPT * interrupts);
        let interval = mean.mul_f64(0.5 + fastrand::f64());
        // Counting from when the round was due keeps the mean rate, though every wake-up is a little late.
        self.due = (self.due + interval).max(began + interval / 2);
    }
}
