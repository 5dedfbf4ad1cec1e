//! The thread that empties CUPTI's buffers, at intervals and when asked.
//!
//! CUPTI may be flushed from no callback and no signal handler. So whoever wants a flush rings for this thread and
//! waits, for a limited time: it may itself be holding a lock that the flush needs.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use forkline_wire::cuda::News;

use super::cupti::Cupti;
use super::forward::Forwarder;
use super::{buffers, rivals, tell};
use crate::handoff::Doorbell;
use crate::line::Line;
use crate::loader::Library;
use crate::sys::Mapping;
use crate::thread::Thread;
use crate::{link, startup, sys, thread};

/// With the time that a flush takes, this bounds what a SIGKILL can cost.
const PERIOD_MS: u32 = 60;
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
    let ticket = DOORBELL.rung.fetch_add(1, AcqRel).wrapping_add(1);
    sys::wake(&DOORBELL.rung);
    wait_until(&DOORBELL.answered, |answered| Doorbell::covers(answered, ticket) || OWNER.load(Acquire) == 0);
}

fn wait_until(word: &AtomicU32, is_enough: impl Fn(u32) -> bool) {
    let values = (0..PATIENCE_MS / NAP_MS).map(|_| word.load(Acquire));
    values.take_while(|&value| !is_enough(value)).for_each(|value| sys::wait_while(word, value, NAP_MS));
}

pub fn start(cupti: Cupti) -> Option<()> {
    type Create = unsafe extern "C" fn(&mut usize, usize, unsafe extern "C" fn(*mut c_void) -> usize, usize) -> c_int;
    let state = Mapping::anonymous(size_of::<Flusher>())?.leak();
    // SAFETY: these are the functions' types, and the new thread is the only user of its state.
    unsafe {
        // Before glibc 2.34, only CUPTI may have brought libpthread in.
        let create =
            [Library::DEFAULT, cupti.library].iter().find_map(|it| it.function::<Create>(c"pthread_create"))?;
        (state as *mut Flusher).write(Flusher { cupti, path: cupti.path(), forwarder: Forwarder::new(cupti) });
        OWNER.store(sys::pid()?, Release);
        let mut thread = 0;
        // It must take none of the target's signals.
        if sys::with_signals_blocked(|| create(&mut thread, 0, run, state)) != Some(0) {
            OWNER.store(0, Release);
            return None;
        }
        let detach = Library::DEFAULT.function::<unsafe extern "C" fn(usize) -> c_int>(c"pthread_detach");
        detach.map(|detach| detach(thread));
    }
    // Until the thread has posted its doorbell, a fatal signal would not wait for it.
    wait_until(&DOORBELL.tid, |tid| tid != 0);
    Some(())
}

struct Flusher {
    cupti: Cupti,
    /// Asking for it takes the loader's lock, which a thread that is waiting for a flush may hold.
    path: Line,
    forwarder: Forwarder,
}

unsafe extern "C" fn run(state: *mut c_void) -> usize {
    // SAFETY: `start` made it for this thread.
    let flusher = unsafe { &mut *state.cast::<Flusher>() };
    sys::name_thread(c"forkline-cuda");
    // It writes in bursts, and its waiting holds up none of the target's threads.
    Thread::current().never_drops.set(true);
    Thread::current().is_ours.set(true);
    tell(News::Started, flusher.cupti.version.into(), flusher.path.bytes());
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
        sys::wait_while(&DOORBELL.rung, answered, PERIOD_MS);
        let rung = DOORBELL.rung.load(Acquire);
        let hands_over = MUST_HAND_OVER.load(Relaxed) || link::reach_arena().is_none();
        let is_last = hands_over || MUST_REST.load(Relaxed);
        let is_full = is_last || rung != answered;

        let flushed_loans = buffers::loans_so_far();
        if hands_over {
            rivals::stop_watching();
            self.cupti.stop();
        } else {
            self.cupti.flush(is_full);
        }
        // SAFETY: these are CUPTI's finished records.
        buffers::read_new(&self.cupti, flushed_loans, |record| unsafe { self.forwarder.forward(record) });
        if let count @ 1.. = self.cupti.dropped() {
            tell(News::Dropped, count, b"");
        }
        tell(if is_full { News::FlushedAll } else { News::Flushed }, 0, b"");

        if is_last {
            OWNER.store(0, Release);
        }
        DOORBELL.answered.store(rung, Release);
        sys::wake(&DOORBELL.answered);
        !is_last
    }
}
