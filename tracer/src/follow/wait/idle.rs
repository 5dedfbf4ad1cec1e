//! How the tracer passes the time between stops.
//!
//! Waking a sleeping thread on an idle CPU costs tens of microseconds, and far more in a virtual machine, and the
//! tracee is stopped for all of that time. Polling avoids that, but keeps a CPU busy. So the tracer polls only after a
//! kind of stop that has lately been followed by another at once, as a fork is by its exec.

use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::time::TimeSpec;
use nix::unistd::{Pid, getpid};
use rustc_hash::FxHashMap;

use crate::proc::failure::OrLog;
use crate::ptrace::stop::WaitStatus;

/// A gap between stops up to this long is worth polling through: it covers the whole life of a small program.
const SHORT_GAP: Duration = Duration::from_micros(1500);
/// The same after a signal. A program that a timer wakes a thousand times a second is asleep, and gains nothing.
const SHORT_GAP_AFTER_SIGNAL: Duration = Duration::from_micros(250);
/// This many short gaps in a row after one kind of stop turn polling on, and two long ones turn it off.
const SHORT_GAPS_TO_POLL: u32 = 4;
/// A yield that takes this long gave the CPU to somebody with real work, so none is spare.
const SLOW_YIELD: Duration = Duration::from_millis(2);
/// How long polling stays off after a slow yield.
const POLLING_BACKOFF: Duration = Duration::from_millis(100);

pub struct Idler {
    has_second_cpu: bool,
    /// For each kind of status, a score of the short gaps that have followed it.
    short_gaps: FxHashMap<Discriminant<WaitStatus>, u32>,
    last_status: Option<Discriminant<WaitStatus>>,
    /// What counts as short after that status.
    short_gap: Duration,
    /// When the tracer ran out of work, if it has since the last status.
    idle_since: Option<Instant>,
    no_polling_before: Instant,
}

impl Idler {
    pub fn new() -> Self {
        Self {
            has_second_cpu: std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1),
            short_gaps: FxHashMap::default(),
            last_status: None,
            short_gap: SHORT_GAP,
            idle_since: None,
            no_polling_before: Instant::now(),
        }
    }

    /// Learns from the gap that this status ends.
    pub fn note_status(&mut self, status: &WaitStatus) {
        let previous = self.last_status.replace(discriminant(status));
        if let Some((previous, since)) = previous.zip(self.idle_since.take()) {
            let score = self.short_gaps.entry(previous).or_default();
            *score =
                if since.elapsed() < self.short_gap { (*score + 1).min(2 * SHORT_GAPS_TO_POLL) } else { *score / 2 };
        }
        self.short_gap = if matches!(status, WaitStatus::Signal(_)) { SHORT_GAP_AFTER_SIGNAL } else { SHORT_GAP };
    }

    /// Whether the next stop is likely to come at once, and a CPU is spare until then.
    pub fn would_poll(&self) -> bool {
        let score = self.last_status.and_then(|kind| self.short_gaps.get(&kind));
        self.has_second_cpu && score >= Some(&SHORT_GAPS_TO_POLL) && Instant::now() >= self.no_polling_before
    }

    /// Waits for a SIGCHLD, which means that a wait status or a request may be ready, and returns its sender. Returns
    /// `None` after `limit`.
    pub fn idle(&mut self, limit: Duration) -> Option<Pid> {
        let now = Instant::now();
        let (deadline, since) = (now + limit, *self.idle_since.get_or_insert(now));
        let polled = if self.would_poll() { self.poll_until(deadline.min(since + self.short_gap)) } else { None };
        polled.or_else(|| take_sigchld(deadline.saturating_duration_since(Instant::now())))
    }

    /// Like [`Self::idle`], but never polls. Samples come as often as a burst of stops does, and have no end.
    pub fn sleep(&mut self, limit: Duration) -> Option<Pid> {
        self.short_gaps.clear();
        take_sigchld(limit)
    }

    fn poll_until(&mut self, deadline: Instant) -> Option<Pid> {
        let mut now = Instant::now();
        while now < deadline {
            if let Some(sender) = take_sigchld(Duration::ZERO) {
                return Some(sender);
            }
            std::thread::yield_now();
            let before = std::mem::replace(&mut now, Instant::now());
            if now - before > SLOW_YIELD {
                self.no_polling_before = now + POLLING_BACKOFF;
            }
        }
        None
    }
}

/// Ends the tracer's wait, or its next one, from any thread.
pub fn wake_tracer() {
    kill(getpid(), Signal::SIGCHLD).or_log(getpid(), "wake the tracer");
}

/// Returns the signal's sender.
fn take_sigchld(limit: Duration) -> Option<Pid> {
    let (signals, limit) = (SigSet::from(Signal::SIGCHLD), TimeSpec::from(limit));
    let mut info = std::mem::MaybeUninit::uninit();
    // SAFETY: the set and the limit are initialised, and `info` is writable.
    if unsafe { libc::sigtimedwait(signals.as_ref(), info.as_mut_ptr(), limit.as_ref()) } <= 0 {
        return None;
    }
    // SAFETY: the call has succeeded, so the kernel has filled in `info`, and a SIGCHLD carries a pid.
    Some(Pid::from_raw(unsafe { info.assume_init().si_pid() }))
}
