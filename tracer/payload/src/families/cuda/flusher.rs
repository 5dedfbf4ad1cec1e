//! The thread that empties CUPTI's buffers, at intervals and when asked.
//!
//! CUPTI must not be flushed from a callback or a signal handler. So a thread that wants a flush signals this one
//! through the [`Doorbell`], and waits only for a limited time: it may itself hold a lock that the flush needs.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use forkline_wire::cuda::Status;

use super::cupti::Cupti;
use super::forward::Forwarder;
use super::spawn::spawn;
use super::status::{report, report_error};
use super::{buffers, other_profilers, trigger};
use crate::runtime::abi::Doorbell;
use crate::runtime::thread::Thread;
use crate::runtime::{config, gate, mailbox, startup, tid, window};
use crate::sys::fixed_string::FixedString;
use crate::sys::{self, Mapping};

/// With the time that a flush takes, this bounds what a SIGKILL can cost.
const PERIOD_MS: u32 = 60;
/// While tracing is off, the flusher only checks the gate. This bounds how late tracing resumes after another process
/// opens a window.
const PERIOD_WHILE_OFF_MS: u32 = 5;
/// Adding this to the doorbell asks for a full flush.
const FLUSH_STEP: u32 = 1;
/// Adding this asks only for a check of the gate. A full flush would lose the times of unfinished work.
const GATE_STEP: u32 = 1 << 16;
/// How long a caller waits for the flusher.
const TIMEOUT_MS: u32 = 5000;
const SLEEP_MS: u32 = 50;

/// What follows a full flush.
#[derive(Clone, Copy)]
pub enum AfterFlush {
    Continue,
    /// Stop calling CUPTI, whose destructors are about to run.
    Stop,
    /// Restore CUPTI's defaults and stop, for the target's own profiler.
    HandOver,
}

static DOORBELL: Doorbell = Doorbell { rung: AtomicU32::new(0), answered: AtomicU32::new(0), tid: AtomicU32::new(0) };
/// The process whose flusher is running, or 0. A child has this memory, but no such thread.
static OWNER: AtomicU32 = AtomicU32::new(0);
static MUST_STOP: AtomicBool = AtomicBool::new(false);
static MUST_HAND_OVER: AtomicBool = AtomicBool::new(false);

pub fn is_running() -> bool {
    sys::pid() == Some(OWNER.load(Acquire))
}

/// Has the flusher send everything, finished or not, and waits for that.
pub fn flush_all(after: AfterFlush) {
    if !is_running() {
        return;
    }
    match after {
        AfterFlush::Continue => {}
        AfterFlush::Stop => MUST_STOP.store(true, Relaxed),
        AfterFlush::HandOver => MUST_HAND_OVER.store(true, Relaxed),
    }
    signal_and_wait(FLUSH_STEP);
}

/// Returns once the flusher has turned tracing on or off to match the gate.
fn follow_gate() {
    if is_running() {
        signal_and_wait(GATE_STEP);
    }
}

fn signal_and_wait(step: u32) {
    let ticket = DOORBELL.rung.fetch_add(step, AcqRel).wrapping_add(step);
    sys::wake(&DOORBELL.rung);
    wait_until(&DOORBELL.answered, |answered| Doorbell::covers(answered, ticket) || OWNER.load(Acquire) == 0);
}

fn wait_until(word: &AtomicU32, is_enough: impl Fn(u32) -> bool) {
    for _ in 0..TIMEOUT_MS / SLEEP_MS {
        let value = word.load(Acquire);
        if is_enough(value) {
            return;
        }
        sys::wait_while(word, value, SLEEP_MS);
    }
}

/// Waits for the flusher of an earlier recording to exit.
pub fn wait_for_exit() {
    wait_until(&OWNER, |_| !is_running());
}

/// Starts the thread. `is_tracing` says whether CUPTI has been resumed.
pub fn start(cupti: Cupti, is_tracing: bool) -> Option<()> {
    let state = Mapping::anonymous(size_of::<Flusher>())?.leak();
    let flusher = Flusher {
        cupti,
        path: cupti.path(),
        forwarder: Forwarder::new(cupti),
        tracing: if is_tracing { Tracing::On } else { Tracing::Off },
        attaches: config::attach_count(),
    };
    // SAFETY: the mapping is large enough, and the new thread is its only user.
    unsafe { (state as *mut Flusher).write(flusher) };
    MUST_STOP.store(false, Relaxed);
    MUST_HAND_OVER.store(false, Relaxed);
    DOORBELL.tid.store(0, Relaxed);
    window::set_listener(follow_gate);
    OWNER.store(sys::pid()?, Release);
    if spawn(cupti.library, run, state).is_none() {
        OWNER.store(0, Release);
        return None;
    }
    // Until the thread has posted its doorbell, a fatal signal would not wait for it.
    wait_until(&DOORBELL.tid, |tid| tid != 0);
    Some(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tracing {
    On,
    /// Tracing is off, but CUPTI may still have earlier work to report.
    Draining,
    Off,
}

struct Flusher {
    cupti: Cupti,
    /// CUPTI's path. Looking it up takes the loader's lock, which a thread that is waiting for a flush may hold.
    path: FixedString,
    forwarder: Forwarder,
    tracing: Tracing,
    /// The attach count at the start. A change means that the flusher's recording is over.
    attaches: u64,
}

unsafe extern "C" fn run(state: usize) -> usize {
    // SAFETY: `start` made the state for this thread alone.
    let flusher = unsafe { &mut *(state as *mut Flusher) };
    sys::name_thread(c"forkline-cuda");
    // The flusher writes in bursts, and its waiting holds up none of the target's threads.
    Thread::current().never_drops.set(true);
    Thread::current().is_in_profiler.set(true);
    report(Status::Started, flusher.cupti.version.into(), flusher.path.bytes());
    if flusher.tracing == Tracing::Off {
        report(Status::Paused, 0, b"");
    }
    if let Some(mailbox) = mailbox::get() {
        mailbox.cuda_doorbell.store(&raw const DOORBELL as u64, Release);
    }
    DOORBELL.tid.store(tid::current(), Release);
    sys::wake(&DOORBELL.tid);
    while flusher.run_once() {}
    0
}

impl Flusher {
    /// Waits for a period or a request, and flushes. Returns whether the thread is to go on.
    fn run_once(&mut self) -> bool {
        let answered = DOORBELL.answered.load(Relaxed);
        let period = if self.tracing == Tracing::On { PERIOD_MS } else { PERIOD_WHILE_OFF_MS };
        sys::wait_while(&DOORBELL.rung, answered, period);
        let rung = DOORBELL.rung.load(Acquire);
        let is_recording = startup::connect().is_some() && self.attaches == config::attach_count();
        let hands_over = MUST_HAND_OVER.load(Relaxed) || !is_recording;
        let is_last = hands_over || MUST_STOP.load(Relaxed);
        let is_full = is_last || !rung.wrapping_sub(answered).is_multiple_of(GATE_STEP);

        if !is_last {
            self.follow_gate();
        }
        if is_full || self.tracing != Tracing::Off {
            self.flush(is_full, hands_over, is_recording);
        }
        if is_last {
            OWNER.store(0, Release);
            sys::wake(&OWNER);
        }
        DOORBELL.answered.store(rung, Release);
        sys::wake(&DOORBELL.answered);
        !is_last
    }

    fn follow_gate(&mut self) {
        match (self.tracing, gate::is_open()) {
            (Tracing::On, false) => {
                self.cupti.pause();
                self.tracing = Tracing::Draining;
            }
            (Tracing::Draining | Tracing::Off, true) => {
                if let Err(error) = self.cupti.resume() {
                    report_error(error);
                }
                report(Status::Resumed, 0, b"");
                self.tracing = Tracing::On;
            }
            _ => {}
        }
    }

    fn flush(&mut self, is_full: bool, hands_over: bool, is_recording: bool) {
        let flushed_loans = buffers::loans_so_far();
        if MUST_HAND_OVER.load(Relaxed) {
            other_profilers::stop_watching();
        }
        if hands_over {
            trigger::unsubscribe();
            self.cupti.stop();
        } else {
            self.cupti.flush(is_full);
        }
        buffers::read_new(&self.cupti, flushed_loans, |record| {
            if is_recording {
                // SAFETY: `read_new` passes only CUPTI's finished records.
                unsafe { self.forwarder.forward(record) };
            }
        });
        let dropped = self.cupti.dropped();
        if !is_recording {
            return;
        }
        if dropped > 0 {
            report(Status::Dropped, dropped, b"");
        }
        report(if is_full { Status::FlushedAll } else { Status::Flushed }, 0, b"");
        if self.tracing == Tracing::Draining && buffers::are_all_back() {
            self.tracing = Tracing::Off;
            report(Status::Paused, 0, b"");
        }
    }
}
