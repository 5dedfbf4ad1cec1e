//! Whether an event that begins now is to be recorded.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64};

use forkline_shm_ring::gate::{State, WORD_INDEX};

use super::arena;

/// Without an arena, events go on to be counted as lost.
#[unsafe(link_section = ".data")]
static ALWAYS_OPEN: AtomicU64 = AtomicU64::new(0);
#[unsafe(link_section = ".data")]
static WORD: AtomicPtr<AtomicU64> = AtomicPtr::new((&raw const ALWAYS_OPEN).cast_mut());

/// # Safety
/// `address` is that of a control page that stays mapped through the next attach.
pub(super) unsafe fn use_control_page(address: usize) {
    WORD.store((address as *mut AtomicU64).wrapping_add(WORD_INDEX), Release);
}

#[inline(always)]
pub fn state() -> State {
    // SAFETY: the word is a static, or in a control page.
    State(unsafe { &*WORD.load(Acquire) }.load(Relaxed))
}

#[inline(always)]
pub fn is_open() -> bool {
    state().is_open()
}

/// Also false once the supervisor has been killed, which leaves the gate as it was.
#[inline(always)]
pub fn is_open_and_watched() -> bool {
    is_open() && !is_abandoned()
}

/// Whether the supervisor has left or died, so that only another attach can open the gate.
#[inline(always)]
pub fn is_abandoned() -> bool {
    arena::control_page().is_some_and(|(control, _)| control.supervisor_gone())
}
