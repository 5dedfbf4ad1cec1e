//! Thread ids, without a system call where possible: a seccomp filter that the payload has not seen may forbid one.

use core::sync::atomic::Ordering::Relaxed;

use super::thread::Thread;
use super::{emit, identity, mailbox, process};
use crate::sys::{self, libc};

/// The calling thread's id, or 0 if there is no way to tell.
pub fn current() -> u32 {
    let from_libc = from_libc();
    corrected(from_libc).or(from_libc).or_else(sys::tid).unwrap_or(0)
}

/// The calling thread's id as the supervisor sees it, or 0 if that cannot be told without a system call.
#[inline(always)]
pub fn outer() -> u32 {
    if Thread::current().is_shared() {
        return 0;
    }
    emit::with_first_lane(|writer| writer.outer_tid()).flatten().or_else(outer_from_libc).unwrap_or(0)
}

/// For a thread whose lane the supervisor has yet to find, or that has none.
#[inline(never)]
fn outer_from_libc() -> Option<u32> {
    let (mailbox, from_libc) = (mailbox::get()?, from_libc());
    // A raw fork runs no handler, and libc's answer is then corrected only along with getting a ring.
    let is_stale = mailbox.is_newborn.load(Relaxed) != 0 && process::ring_token() == 0;
    let inner = if is_stale { identity::assigned_pid() } else { corrected(from_libc).or(from_libc)? };
    match mailbox.outer_pid.load(Relaxed) as u32 {
        0 => Some(inner),
        outer_pid => (inner == identity::assigned_pid()).then_some(outer_pid),
    }
}

/// # Safety
/// `pthread` is a live thread.
pub unsafe fn of_pthread(pthread: usize) -> Option<u32> {
    let mut clock = 0;
    // SAFETY: the thread is alive, and `clock` is writable.
    let failed = unsafe { libc::pthread_getcpuclockid()?(pthread, &mut clock) };
    // The kernel's encoding of a thread's CPU clock.
    (failed == 0).then_some(!(clock >> 3) as u32)
}

/// Stale in the first thread of a child that was forked without libc.
fn from_libc() -> Option<u32> {
    // SAFETY: the calling thread is alive.
    unsafe { of_pthread(libc::pthread_self()) }
}

/// Remembers the real id of the thread whose storage the caller uses, if libc has it wrong.
///
/// `parent` is the process whose memory the caller shares as a `CLONE_VM` child. The storage then belongs to one of the
/// parent's threads, whose id libc knows unless the parent came from a raw fork.
pub(super) fn correct_libc(parent: Option<u32>) {
    let from_libc = from_libc();
    let actual = match parent {
        Some(pid) if from_libc.is_some_and(|tid| sys::is_thread_of(pid, tid)) => None,
        Some(pid) => Some(pid),
        None => sys::tid(),
    };
    if let Some(actual) = actual.filter(|&actual| from_libc != Some(actual)) {
        let [thread, wrong, right] = &process::state().tid_correction;
        thread.store(libc::pthread_self() as u64, Relaxed);
        wrong.store(from_libc.unwrap_or(0).into(), Relaxed);
        right.store(actual.into(), Relaxed);
    }
}

/// The calling thread's id, if [`correct_libc`] found that libc has it wrong.
fn corrected(from_libc: Option<u32>) -> Option<u32> {
    let [thread, wrong, right] = process::state().tid_correction.each_ref().map(|cell| cell.load(Relaxed));
    (thread == libc::pthread_self() as u64 && wrong == from_libc.unwrap_or(0).into()).then_some(right as u32)
}
