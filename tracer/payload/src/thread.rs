//! What each thread keeps for itself.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;

use forkline_shm_ring::LaneWriter;

use crate::{arch, libc, link, nvtx, opengl, osrt, sys};

/// A signal handler that interrupts an event writes to the next lane, and so may one that interrupts that handler.
pub const LEVELS: usize = 3;

/// All zeros is the initial state.
pub struct Thread {
    pub lanes: [Lane; LEVELS],
    /// Reading the clock would raise SIGSEGV, so this thread's events can only be counted.
    pub clock_denied: Cell<bool>,
    /// Whether it waits for room even under `--on-full drop`.
    pub never_drops: Cell<bool>,
    /// The calls that it is making are forkline's own, and are not to be recorded.
    pub is_ours: Cell<bool>,
    pub osrt: osrt::ThreadState,
    pub nvtx: nvtx::ThreadState,
    pub opengl: opengl::ThreadState,
}

pub struct Lane {
    /// The stack pointer of the call that is writing to it, or 0.
    pub held_at: Cell<usize>,
    /// The complement of the [`link::ring_token`] that `writer` belongs to. So zeros match no token, not even 0.
    pub not_token: Cell<u64>,
    pub writer: UnsafeCell<MaybeUninit<LaneWriter<'static>>>,
}

impl Thread {
    #[inline(always)]
    pub fn current<'a>() -> &'a Self {
        // SAFETY: the block lives as long as the thread, zeros are valid, and `Thread` is not `Sync`.
        unsafe { &*arch::thread_block() }
    }

    pub fn deny_clock(&self, denied: bool) {
        self.clock_denied.set(denied);
        if denied {
            self.lanes.iter().for_each(|lane| lane.not_token.set(0));
        }
    }
}

/// The calling thread's id, without a system call if libc knows it: a filter that we have not seen may forbid one.
pub fn tid() -> u32 {
    libc_tid().map(link::correct_tid).or_else(sys::tid).unwrap_or(0)
}

/// Stale in the first thread of a child that was forked behind libc's back.
pub fn libc_tid() -> Option<u32> {
    // SAFETY: the calling thread is alive.
    unsafe { tid_of(libc::pthread_self()) }
}

/// # Safety
/// `pthread` is a live thread.
pub unsafe fn tid_of(pthread: usize) -> Option<u32> {
    let mut clock = 0;
    // SAFETY: the caller's promise, and `clock` is writable.
    let failed = unsafe { arch::pthread_getcpuclockid()?(pthread, &mut clock) };
    // The kernel's encoding of a thread's CPU clock.
    (failed == 0).then_some(!(clock >> 3) as u32)
}
