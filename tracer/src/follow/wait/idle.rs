//! How the tracer passes the time between stops.
//!
//! Waking a sleeping thread on an idle CPU costs tens of microseconds, and far more in a virtual machine, and the
//! tracee is stopped for all of that time. So during a burst of stops, and while a CPU is spare, the tracer polls.

use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::time::TimeSpec;
use nix::unistd::{Pid, getpid};

use crate::proc::failure::OrLog;

/// A gap between stops up to this long is worth polling through: it covers the whole life of a small program.
const SHORT_GAP: Duration = Duration::from_micros(1500);
/// Short gaps in a row that show a burst.
const BURST_GAPS: u32 = 4;
/// A yield that takes this long gave the CPU to somebody with real work, so none is spare.
const SLOW_YIELD: Duration = Duration::from_millis(2);
/// How long polling stays off after a slow yield.
const POLLING_BACKOFF: Duration = Duration::from_millis(100);

pub struct Idler {
    has_second_cpu: bool,
    short_gaps: u32,
    no_polling_before: Instant,
}

impl Idler {
    pub fn new() -> Self {
        let has_second_cpu = std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1);
        Self { has_second_cpu, short_gaps: 0, no_polling_before: Instant::now() }
    }

    pub fn has_spare_cpu(&self) -> bool {
        self.has_second_cpu && self.short_gaps >= BURST_GAPS && Instant::now() >= self.no_polling_before
    }

    /// Waits for a SIGCHLD, which means that a wait status or a request may be ready, and returns its sender. Returns
    /// `None` after `limit`.
    pub fn idle(&mut self, limit: Duration) -> Option<Pid> {
        let began = Instant::now();
        let polled = if self.has_spare_cpu() { self.poll(began, limit.min(SHORT_GAP)) } else { None };
        let sender = polled.or_else(|| take_sigchld(limit.saturating_sub(began.elapsed())));
        let was_short = began.elapsed() < SHORT_GAP;
        self.short_gaps = if was_short { (self.short_gaps + 1).min(2 * BURST_GAPS) } else { self.short_gaps / 2 };
        sender
    }

    /// Like [`Self::idle`], but never polls. Samples come as often as a burst of stops does, and have no end.
    pub fn sleep(&mut self, limit: Duration) -> Option<Pid> {
        self.short_gaps = 0;
        take_sigchld(limit)
    }

    fn poll(&mut self, began: Instant, limit: Duration) -> Option<Pid> {
        let mut now = began;
        while now - began < limit {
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
