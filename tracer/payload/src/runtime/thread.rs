//! What each thread keeps for itself.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use forkline_shm_ring::LaneWriter;

use super::abi::{LANES_PER_THREAD, ThreadNotes};
use super::tid;
use crate::{arch, sys};

/// Whether any thread has denied itself the CPU's counter. A new thread inherits that ban, but starts with a blank
/// [`Thread`], so it must then ask the kernel.
static CLOCK_HAS_BEEN_DENIED: AtomicBool = AtomicBool::new(false);

arch::define_tls!("forkline_thread": Thread);

/// Gives a family its own state in each thread, as `State::current()`. `$symbol` is any unique name.
///
/// All zeros must be the initial value of the type, which must not be `Sync`.
macro_rules! thread_state {
    ($symbol:literal: $type:ty) => {
        $crate::arch::define_tls!($symbol: $type);

        impl $type {
            #[inline(always)]
            pub fn current<'a>() -> &'a Self {
                let address = $crate::arch::tls_address!($symbol);
                // SAFETY: the storage lives as long as the thread, zeros are valid, and the type is not `Sync`.
                unsafe { &*(address as *const Self) }
            }
        }
    };
}
pub(crate) use thread_state;

/// All zeros is the initial state.
#[repr(C)]
pub struct Thread {
    pub notes: ThreadNotes,
    pub(super) lanes: [Lane; LANES_PER_THREAD],
    clock: Cell<Clock>,
    /// Whether the thread waits for room even under `--on-full drop`.
    pub never_drops: Cell<bool>,
    /// Whether the thread is doing forkline's own work, whose calls are not recorded.
    pub is_in_profiler: Cell<bool>,
    /// The mailbox's `clone_vm_child` when the thread last made sure that it is not that child.
    pub ruled_out_child: Cell<u32>,
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clock {
    Unknown = 0,
    Allowed,
    Denied,
}

pub(super) struct Lane {
    /// The complement of the ring token that `writer` belongs to, so that a zeroed lane matches no token, not even 0.
    pub inverted_token: Cell<u64>,
    pub writer: UnsafeCell<MaybeUninit<LaneWriter<'static>>>,
}

impl Thread {
    #[inline(always)]
    pub fn current<'a>() -> &'a Self {
        let address = arch::tls_address!("forkline_thread");
        // SAFETY: the storage lives as long as the thread, zeros are valid, and `Thread` is not `Sync`.
        unsafe { &*(address as *const Self) }
    }

    /// Whether the thread may read the clock. If not, a read would raise SIGSEGV, and its events can only be counted.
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
            for lane in &self.lanes {
                lane.inverted_token.set(0);
            }
        }
    }

    /// Whether a `CLONE_VM` child runs beside this thread with this same storage.
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.notes.is_shared.load(Relaxed) != 0
    }

    /// Whether the caller is such a child, rather than the thread itself.
    #[inline(always)]
    pub fn is_other_task(&self) -> bool {
        self.is_shared() && has_other_tid()
    }
}

#[cold]
fn has_other_tid() -> bool {
    sys::tid() != Some(tid::current())
}
