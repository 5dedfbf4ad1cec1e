//! What each thread keeps for itself.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::LaneWriter;

use crate::handoff::{LANES_PER_THREAD, ThreadNotes};
use crate::{arch, libc, link, nvtx, opengl, sys};

/// A new thread inherits the ban on the CPU's counter, but not its parent's [`Thread`].
static CLOCK_HAS_BEEN_DENIED: AtomicBool = AtomicBool::new(false);

/// All zeros is the initial state.
#[repr(C)]
pub struct Thread {
    pub notes: ThreadNotes,
    pub lanes: [Lane; LANES_PER_THREAD],
    clock: Cell<Clock>,
    /// Whether it waits for room even under `--on-full drop`.
    pub never_drops: Cell<bool>,
    /// The calls that it is making are forkline's own, and are not to be recorded.
    pub is_ours: Cell<bool>,
    pub nvtx: nvtx::ThreadState,
    pub opengl: opengl::ThreadState,
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clock {
    Unknown = 0,
    Allowed,
    Denied,
}

pub struct Lane {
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

    /// If not, reading it would raise SIGSEGV, and this thread's events can only be counted.
    pub fn may_read_clock(&self) -> bool {
        if self.clock.get() == Clock::Unknown && CLOCK_HAS_BEEN_DENIED.load(Relaxed) {
            self.deny_clock(!sys::may_read_cpu_counter());
        }
        self.clock.get() != Clock::Denied
    }

    pub fn deny_clock(&self, denied: bool) {
        self.clock.set(if denied { Clock::Denied } else { Clock::Allowed });
        if denied {
            CLOCK_HAS_BEEN_DENIED.store(true, Relaxed);
            self.lanes.iter().for_each(|lane| lane.not_token.set(0));
        }
    }

    #[inline(always)]
    pub fn has_guests(&self) -> bool {
        self.notes.has_guests.load(Relaxed) != 0
    }

    /// Whether the caller is a `CLONE_VM` child that runs beside this thread and has no storage of its own.
    #[inline(always)]
    pub fn is_guest(&self) -> bool {
        self.has_guests() && is_other_task()
    }
}

#[cold]
fn is_other_task() -> bool {
    sys::tid() != Some(tid())
}

/// The calling thread's id, without a system call if that is known: a filter that we have not seen may forbid one.
pub fn tid() -> u32 {
    let believed = libc_tid();
    link::corrected_tid(believed).or(believed).or_else(sys::tid).unwrap_or(0)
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
