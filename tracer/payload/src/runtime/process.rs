//! State that belongs to one process, and that a forked child must not inherit.

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::mailbox;
use crate::arch::PageAligned;
use crate::sys::{self, Mapping};

/// All zeros is the initial state.
pub(super) struct ProcessState {
    pub ring_token: AtomicU64,
    /// The token of the ring that the last attach put out of use.
    pub retired_token: AtomicU64,
    /// The process's id, if the mailbox has that of an ancestor. Otherwise 0.
    pub pid_correction: AtomicU32,
    pub cannot_get_ring: AtomicBool,
    pub is_on_spare_stack: AtomicBool,
    /// For a thread whose id libc has wrong or cannot tell: its `pthread_self`, libc's answer or 0, and its real id.
    pub tid_correction: [AtomicU64; 3],
    /// For blocks and for lanes, the complement of the drain's progress when a wait last timed out. No thread waits
    /// again until the drain moves on.
    pub timed_out_at: [AtomicU64; 2],
}

// SAFETY: the state is nothing but atomic numbers and flags.
static PAGE: PageAligned<ProcessState> = unsafe { core::mem::zeroed() };

/// gVisor and some seccomp filters refuse `MADV_WIPEONFORK`. Then the tracer or the fork handler zeroes the state. A
/// child also inherits the ring then, so a child that both have missed only writes to its parent's ring.
static IS_WIPED_BY_HAND: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(super) fn state() -> &'static ProcessState {
    &PAGE.0
}

/// The ring's address, size and generation in one word, so that one store publishes it. 0 if there is no ring yet.
#[inline(always)]
pub fn ring_token() -> u64 {
    state().ring_token.load(Acquire)
}

/// Has the state zeroed in every forked child, however the fork is made.
pub(super) fn wipe_on_fork() {
    // SAFETY: zeros are the initial state, and the static fills a page of .bss.
    if unsafe { sys::wipe_on_fork(&PAGE) }.is_none() {
        let address = core::ptr::from_ref(state()) as usize;
        IS_WIPED_BY_HAND.store(true, Relaxed);
        mailbox::publish_range(|mailbox| &mailbox.to_wipe, address..address + size_of::<ProcessState>());
    }
}

/// For a new child. Zeroes the state if the kernel has not, and returns whether it had to.
pub(super) fn wipe_if_inherited() -> bool {
    let is_inherited = IS_WIPED_BY_HAND.load(Relaxed);
    if is_inherited {
        // SAFETY: zeros are the initial state, and the child has only this thread.
        unsafe { core::ptr::from_ref(state()).cast_mut().write_bytes(0, 1) };
    }
    is_inherited
}

/// Leaves a view of the arena out of forked children, unless they may inherit a token that points to it.
pub(super) fn hide_from_children(view: &Mapping) {
    if !IS_WIPED_BY_HAND.load(Relaxed) {
        view.hide_from_children();
    }
}
