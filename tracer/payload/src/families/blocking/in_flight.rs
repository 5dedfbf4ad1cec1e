//! Shows the supervisor which call a thread is in, so that one which never returns is recorded too.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::osrt::InFlight;
use forkline_wire::{Kind, MIN_POLL_GAP_NS, Record};

use crate::arch;
use crate::runtime::thread::Thread;
use crate::runtime::{clock, config, emit, gate, mailbox, process, startup};

/// The user's threshold, or 0 until a call has converted it to ticks.
static THRESHOLD_TICKS: AtomicU64 = AtomicU64::new(0);
/// [`MIN_POLL_GAP_NS`], converted along with the threshold.
static POLL_GAP_TICKS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
pub struct PendingCall {
    pub start: u64,
    token: u64,
    /// The status word and the stack pointer of the call that a signal handler interrupted to make this one, or zeros.
    outer: (u64, usize),
}

#[inline(always)]
pub fn threshold_ticks() -> u64 {
    THRESHOLD_TICKS.load(Relaxed)
}

#[inline(always)]
pub fn poll_gap_ticks() -> u64 {
    POLL_GAP_TICKS.load(Relaxed)
}

pub fn forget_threshold() {
    THRESHOLD_TICKS.store(0, Relaxed);
}

/// Shows the thread as in this call. Returns `None` if the call is not to be timed.
#[inline(always)]
pub fn begin(function: usize, is_one_syscall: bool) -> Option<PendingCall> {
    let thread = Some(Thread::current()).filter(|thread| gate::is_open_and_watched() && !thread.is_other_task())?;
    let pending = try_begin(thread, function).or_else(|| prepare(thread).and_then(|()| try_begin(thread, function)))?;
    let syscall_began = if is_one_syscall && clock::uses_cpu_ticks() { pending.start } else { 0 };
    thread.notes.syscall_began.store(syscall_began as usize, Relaxed);
    Some(pending)
}

#[inline(always)]
fn try_begin(thread: &Thread, function: usize) -> Option<PendingCall> {
    if thread.is_in_profiler.get() || threshold_ticks() == 0 {
        return None;
    }
    emit::with_first_lane(|writer| {
        let (start, here) = (clock::now(), arch::stack_pointer());
        let outer = (writer.swap_status(InFlight::new(function, start).0), thread.notes.called_at.load(Relaxed));
        thread.notes.called_at.store(here, Relaxed);
        // A signal handler runs at least a signal frame below the call that it interrupted. Any other outer call has
        // been left by an exception.
        let is_nested = outer.1 > here + arch::SIGNAL_FRAME_BYTES;
        PendingCall { start, token: process::ring_token(), outer: if is_nested { outer } else { (0, 0) } }
    })
}

/// Shows the thread as out of the call. Returns when the call began, unless that was in the parent of a fork.
#[inline(always)]
pub fn end(PendingCall { start, token, outer }: PendingCall) -> Option<u64> {
    let notes = &Thread::current().notes;
    notes.called_at.store(outer.1, Relaxed);
    notes.syscall_began.store(0, Relaxed);
    emit::with_first_lane(|writer| {
        if token != process::ring_token() {
            return None;
        }
        writer.swap_status(outer.0);
        Some(start)
    })?
}

/// Ends the thread's call if a `longjmp` leaves it. `destination` gives the stack pointer that the jump restores.
pub fn leave_by_jump(destination: impl FnOnce() -> usize) {
    let thread = Thread::current();
    let called_at = thread.notes.called_at.load(Relaxed);
    if called_at == 0 || thread.is_other_task() {
        return;
    }
    let (here, destination) = (arch::stack_pointer(), destination());
    // A handler's own stack may lie above the thread's.
    let stays_in_handler = destination < called_at || (called_at < here && here < destination);
    if !stays_in_handler {
        thread.notes.called_at.store(0, Relaxed);
        thread.notes.syscall_began.store(0, Relaxed);
        emit::clear_status();
    }
}

/// Sets the threshold and opens the thread's lane.
#[cold]
#[inline(never)]
fn prepare(thread: &Thread) -> Option<()> {
    if thread.is_in_profiler.get() || !config::get().osrt {
        return None;
    }
    // Connecting may be what maps the gate, so check the gate again.
    let settings = startup::connect().filter(|_| gate::is_open())?.settings;
    POLL_GAP_TICKS.store(settings.ticks_per_ms.saturating_mul(MIN_POLL_GAP_NS / 1_000_000), Relaxed);
    // The rate is an estimate, so this errs upwards.
    let ticks = config::get().osrt_threshold_ns.saturating_mul(settings.ticks_per_ms) / 1_000_000;
    THRESHOLD_TICKS.store(ticks.saturating_add(ticks / 256).max(1), Relaxed);
    if emit::record(Record::new(Kind::OpenLane)) {
        return Some(());
    }
    if let Some(mailbox) = mailbox::get() {
        mailbox.skipped_calls.store(1, Relaxed);
    }
    None
}
