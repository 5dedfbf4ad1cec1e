//! Shows the supervisor which call a thread is in, so that one which never returns is recorded too.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::osrt::InFlight;
use forkline_wire::{Kind, Record};

use crate::thread::Thread;
use crate::{arch, clock, config, emit, gate, link, startup};

static THRESHOLD_TICKS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
pub struct Flight {
    start: u64,
    token: u64,
    /// The call that a signal handler interrupted to make this one, and its place on the stack.
    outer: (u64, usize),
}

#[inline(always)]
pub fn threshold_ticks() -> u64 {
    THRESHOLD_TICKS.load(Relaxed)
}

pub fn forget_threshold() {
    THRESHOLD_TICKS.store(0, Relaxed);
}

/// Returns `None` if the call is not to be timed.
#[inline(always)]
pub fn begin(function: usize, is_one_syscall: bool) -> Option<Flight> {
    let thread = Some(Thread::current()).filter(|thread| gate::is_open_and_watched() && !thread.is_guest())?;
    let flight = try_begin(thread, function).or_else(|| prepare(thread).and_then(|()| try_begin(thread, function)))?;
    let syscall_began = if is_one_syscall && clock::uses_cpu_ticks() { flight.start } else { 0 };
    thread.notes.syscall_began.store(syscall_began as usize, Relaxed);
    Some(flight)
}

#[inline(always)]
fn try_begin(thread: &Thread, function: usize) -> Option<Flight> {
    if thread.is_ours.get() || threshold_ticks() == 0 {
        return None;
    }
    emit::with_first_lane(|writer| {
        let (start, here) = (clock::now(), arch::stack_pointer());
        let outer = (writer.swap_status(InFlight::new(function, start).0), thread.notes.called_at.load(Relaxed));
        thread.notes.called_at.store(here, Relaxed);
        // Otherwise it is no handler that calls, and the other call was left by an exception.
        let is_nested = outer.1 > here + arch::SIGNAL_FRAME_BYTES;
        Flight { start, token: link::ring_token(), outer: if is_nested { outer } else { (0, 0) } }
    })
}

/// Returns when the call began, unless that was in the parent of a fork.
#[inline(always)]
pub fn end(Flight { start, token, outer }: Flight) -> Option<u64> {
    let notes = &Thread::current().notes;
    notes.called_at.store(outer.1, Relaxed);
    notes.syscall_began.store(0, Relaxed);
    emit::with_first_lane(|writer| (token == link::ring_token()).then(|| writer.swap_status(outer.0)))?.map(|_| start)
}

/// For a `longjmp`, whose `destination` is a stack pointer.
pub fn leave_by_jump(destination: impl FnOnce() -> usize) {
    let thread = Thread::current();
    let called_at = thread.notes.called_at.load(Relaxed);
    if called_at == 0 || thread.is_guest() {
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

/// Gets the thread its lane.
#[cold]
#[inline(never)]
fn prepare(thread: &Thread) -> Option<()> {
    if thread.is_ours.get() || !config::get().osrt {
        return None;
    }
    // This may be the first that the process has heard of its gate.
    let (_, settings, _) = link::reach_arena().filter(|_| gate::is_open())?;
    // The rate is an estimate, so this errs upwards.
    let ticks = config::get().osrt_threshold_ns.saturating_mul(settings.ticks_per_ms) / 1_000_000;
    THRESHOLD_TICKS.store(ticks.saturating_add(ticks / 256).max(1), Relaxed);
    if emit::aside(Record::new(Kind::Hello)) {
        return Some(());
    }
    if let Some(mailbox) = startup::mailbox() {
        mailbox.skipped_calls.store(1, Relaxed);
    }
    None
}
