//! How the tracer passes the time between stops.
//!
//! Waking a sleeping thread on an idle CPU costs tens of microseconds, and far more in a virtual machine, and the
//! tracee stands still for all of it. So while stops come thick and fast and a CPU is spare, the tracer polls instead.

use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};

/// A gap between stops up to this long is worth polling through: it covers the whole life of a small program.
const SHORT_GAP: Duration = Duration::from_micros(1500);
/// Short gaps in a row that show a burst.
const BURST_GAPS: u32 = 4;
/// A yield that takes this long gave the CPU to somebody with real work, so none is spare.
const LOST_CPU: Duration = Duration::from_millis(2);
const RESPITE: Duration = Duration::from_millis(100);
const BRIEFLY: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 2_000_000 };
const NOT_AT_ALL: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 0 };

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

    /// Returns when a tracee may have something to report or a request may have come, or `briefly` regardless.
    pub fn idle(&mut self, briefly: bool) {
        let began = Instant::now();
        if !(self.has_time_to_spare() && self.poll(began)) {
            take_sigchld(briefly.then_some(&BRIEFLY));
        }
        let was_short = began.elapsed() < SHORT_GAP;
        self.short_gaps = if was_short { (self.short_gaps + 1).min(2 * BURST_GAPS) } else { self.short_gaps / 2 };
    }

    fn poll(&mut self, began: Instant) -> bool {
        let mut now = began;
        while now - began < SHORT_GAP {
            if take_sigchld(Some(&NOT_AT_ALL)) {
                return true;
            }
            std::thread::yield_now();
            let before = std::mem::replace(&mut now, Instant::now());
            if now - before > LOST_CPU {
                self.no_polling_before = now + RESPITE;
            }
        }
        false
    }
}

fn take_sigchld(limit: Option<&libc::timespec>) -> bool {
    let (signals, limit) = (SigSet::from(Signal::SIGCHLD), limit.map_or(std::ptr::null(), std::ptr::from_ref));
    // SAFETY: the set is valid, and the limit valid or null.
    unsafe { libc::sigtimedwait(signals.as_ref(), std::ptr::null_mut(), limit) > 0 }
}
