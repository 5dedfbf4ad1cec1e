//! The thread that empties CUPTI's buffers, at intervals and when asked.
//!
//! CUPTI may be flushed from no callback and no signal handler. So whoever wants a flush rings for this thread and
//! waits, for a limited time: it may itself be holding a lock that the flush needs.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use forkline_wire::cuda::News;

use super::cupti::Cupti;
use super::forward::Forwarder;
use super::{buffers, rivals, tell, trigger};
use crate::handoff::Doorbell;
use crate::line::Line;
use crate::sys::Mapping;
use crate::thread::Thread;
use crate::{config, gate, link, startup, sys, thread};

/// With the time that a flush takes, this bounds what a SIGKILL can cost.
const PERIOD_MS: u32 = 60;
/// Then it only looks at the gate. This bounds how late tracing resumes, in a process that did not open that itself.
const PERIOD_WHILE_OFF_MS: u32 = 5;
/// A ring by this much asks only for a look at the gate: a full flush would cost unfinished work its times.
const GATE_RING: u32 = 1 << 16;
const PATIENCE_MS: u32 = 5000;
const NAP_MS: u32 = 50;

/// What follows a full flush.
#[derive(Clone, Copy)]
pub enum Then {
    CarryOn,
    /// Leave CUPTI alone: its destructors are about to run.
    Rest,
    HandCuptiOver,
}

static DOORBELL: Doorbell = Doorbell { rung: AtomicU32::new(0), answered: AtomicU32::new(0), tid: AtomicU32::new(0) };
/// The process whose flusher is running, or 0. A child has this memory, but no such thread.
static OWNER: AtomicU32 = AtomicU32::new(0);
static MUST_REST: AtomicBool = AtomicBool::new(false);
static MUST_HAND_OVER: AtomicBool = AtomicBool::new(false);

pub fn is_running() -> bool {
    sys::pid() == Some(OWNER.load(Acquire))
}

pub fn flush_all(then: Then) {
    if !is_running() {
        return;
    }
    match then {
        Then::CarryOn => {}
        Then::Rest => MUST_REST.store(true, Relaxed),
        Then::HandCuptiOver => MUST_HAND_OVER.store(true, Relaxed),
    }
    ring(1);
}

/// Returns once CUPTI is on or off as the gate is.
pub fn follow_gate() {
    if is_running() {
        ring(GATE_RING);
    }
}

fn ring(step: u32) {
    let ticket = DOORBELL.rung.fetch_add(step, AcqRel).wrapping_add(step);
    sys::wake(&DOORBELL.rung);
    wait_until(&DOORBELL.answered, |answered| Doorbell::covers(answered, ticket) || OWNER.load(Acquire) == 0);
}

fn wait_until(word: &AtomicU32, is_enough: impl Fn(u32) -> bool) {
    let values = (0..PATIENCE_MS / NAP_MS).map(|_| word.load(Acquire));
    values.take_while(|&value| !is_enough(value)).for_each(|value| sys::wait_while(word, value, NAP_MS));
}

/// Waits for the flusher of an earlier recording to see that it is over.
pub fn outwait() {
    wait_until(&OWNER, |_| !is_running());
}

/// `is_tracing` says whether CUPTI has been resumed.
pub fn start(cupti: Cupti, is_tracing: bool) -> Option<()> {
    let state = Mapping::anonymous(size_of::<Flusher>())?.leak();
    let (path, forwarder, tracing) =
        (cupti.path(), Forwarder::new(cupti), if is_tracing { Tracing::On } else { Tracing::Off });
    // SAFETY: the mapping is large enough, and the new thread is its only user.
    unsafe { (state as *mut Flusher).write(Flusher { cupti, path, forwarder, tracing, attaches: config::attaches() }) };
    MUST_REST.store(false, Relaxed);
    MUST_HAND_OVER.store(false, Relaxed);
    DOORBELL.tid.store(0, Relaxed);
    OWNER.store(sys::pid()?, Release);
    if super::spawn(cupti.library, run, state).is_none() {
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
    /// It is off, but CUPTI may have work from before that.
    Draining,
    Off,
}

struct Flusher {
    cupti: Cupti,
    /// Asking for it takes the loader's lock, which a thread that is waiting for a flush may hold.
    path: Line,
    forwarder: Forwarder,
    tracing: Tracing,
    /// Tells the recording that it serves from a later one.
    attaches: u64,
}

unsafe extern "C" fn run(state: usize) -> usize {
    // SAFETY: `start` made it for this thread.
    let flusher = unsafe { &mut *(state as *mut Flusher) };
    sys::name_thread(c"forkline-cuda");
    // It writes in bursts, and its waiting holds up none of the target's threads.
    Thread::current().never_drops.set(true);
    Thread::current().is_ours.set(true);
    tell(News::Started, flusher.cupti.version.into(), flusher.path.bytes());
    if flusher.tracing == Tracing::Off {
        tell(News::Paused, 0, b"");
    }
    if let Some(mailbox) = startup::mailbox() {
        mailbox.cuda_doorbell.store(&raw const DOORBELL as u64, Release);
    }
    DOORBELL.tid.store(thread::tid(), Release);
    sys::wake(&DOORBELL.tid);
    while flusher.take_turn() {}
    0
}

impl Flusher {
    /// Returns whether there will be another.
    fn take_turn(&mut self) -> bool {
        let answered = DOORBELL.answered.load(Relaxed);
        let period = if self.tracing == Tracing::On { PERIOD_MS } else { PERIOD_WHILE_OFF_MS };
        sys::wait_while(&DOORBELL.rung, answered, period);
        let rung = DOORBELL.rung.load(Acquire);
        let has_audience = link::reach_arena().is_some() && self.attaches == config::attaches();
        let hands_over = MUST_HAND_OVER.load(Relaxed) || !has_audience;
        let is_last = hands_over || MUST_REST.load(Relaxed);
        let is_full = is_last || !rung.wrapping_sub(answered).is_multiple_of(GATE_RING);

        if !is_last {
            self.follow_gate();
        }
        if is_full || self.tracing != Tracing::Off {
            self.flush(is_full, hands_over, has_audience);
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
                if let Err(refusal) = self.cupti.resume() {
                    super::tell_of(refusal);
                }
                tell(News::Resumed, 0, b"");
                self.tracing = Tracing::On;
            }
            _ => {}
        }
    }

    fn flush(&mut self, is_full: bool, hands_over: bool, has_audience: bool) {
        let flushed_loans = buffers::loans_so_far();
        if MUST_HAND_OVER.load(Relaxed) {
            rivals::stop_watching();
        }
        if hands_over {
            trigger::unsubscribe();
            self.cupti.stop();
        } else {
            self.cupti.flush(is_full);
        }
        // SAFETY: these are CUPTI's finished records.
        let forward = |record| _ = has_audience.then(|| unsafe { self.forwarder.forward(record) });
        buffers::read_new(&self.cupti, flushed_loans, forward);
        let dropped = self.cupti.dropped();
        if !has_audience {
            return;
        }
        if dropped > 0 {
            tell(News::Dropped, dropped, b"");
        }
        tell(if is_full { News::FlushedAll } else { News::Flushed }, 0, b"");
        if self.tracing == Tracing::Draining && buffers::are_all_back() {
            self.tracing = Tracing::Off;
            tell(News::Paused, 0, b"");
        }
    }
}
