//! How the tracer passes the time between stops.
//!
//! Waking a sleeping thread on an idle CPU costs tens of microseconds, and far more in a virtual machine, and the
//! tracee stands still for all of it. So while stops come thick and fast and a CPU is spare, the tracer polls instead.

use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::time::TimeSpec;

use crate::Pid;

/// A gap between stops up to this long is worth polling through: it covers the whole life of a small program.
const SHORT_GAP: Duration = Duration::from_micros(1500);
/// Short gaps in a row that show a burst.
const BURST_GAPS: u32 = 4;
/// A yield that takes this long gave the CPU to somebody with real work, so none is spare.
const LOST_CPU: Duration = Duration::from_millis(2);
const RESPITE: Duration = Duration::from_millis(100);

pub(super) struct Idler {
    has_second_cpu: bool,
    short_gaps: u32,
    no_polling_before: Instant,
}

impl Idler {
    pub fn new() -> Self {
        let has_second_cpu = std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1);
        Self { has_second_cpu, short_gaps: 0, no_polling_before: Instant::now() }
    }

    pub fn has_time_to_spare(&self) -> bool {
        self.has_second_cpu && self.short_gaps >= BURST_GAPS && Instant::now() >= self.no_polling_before
    }

    /// Returns when a tracee may have something to report or a request may have come, with the sender of the SIGCHLD
    /// that says so, or else after `limit`.
    pub fn idle(&mut self, limit: Duration) -> Option<Pid> {
        let began = Instant::now();
        let polled = self.has_time_to_spare().then(|| self.poll(began, limit.min(SHORT_GAP)));
        let sender = polled.flatten().or_else(|| take_sigchld(limit.saturating_sub(began.elapsed())));
        let was_short = began.elapsed() < SHORT_GAP;
        self.short_gaps = if was_short { (self.short_gaps + 1).min(2 * BURST_GAPS) } else { self.short_gaps / 2 };
        sender
    }

    fn poll(&mut self, began: Instant, limit: Duration) -> Option<Pid> {
        let mut now = began;
        while now - began < limit {
            if let Some(sender) = take_sigchld(Duration::ZERO) {
                return Some(sender);
            }
            std::thread::yield_now();
            let before = std::mem::replace(&mut now, Instant::now());
            if now - before > LOST_CPU {
                self.no_polling_before = now + RESPITE;
            }
        }
        None
    }
}

/// Returns its sender.
fn take_sigchld(limit: Duration) -> Option<Pid> {
    let (signals, limit) = (SigSet::from(Signal::SIGCHLD), TimeSpec::from(limit));
    let mut info = std::mem::MaybeUninit::uninit();
    // SAFETY: the set and the limit are valid. On success the kernel has filled in `info`.
    let sender = unsafe {
        (libc::sigtimedwait(signals.as_ref(), info.as_mut_ptr(), limit.as_ref()) > 0)
            .then(|| info.assume_init().si_pid())
    };
    sender.map(Pid::from_raw)
}
