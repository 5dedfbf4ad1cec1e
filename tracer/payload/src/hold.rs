//! Keeps signal handlers off a lane that their thread is writing to.
//!
//! A handler may never return, as with `siglongjmp`, and the write that it interrupted then never lets go. So a hold
//! records where the stack stood, and a later call can tell from its own place that the holder is gone.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use crate::thread::{Lane, Thread};
use crate::{arch, sys};

/// The lane is this call's alone until it is dropped.
pub struct Hold<'a> {
    pub lane: &'a Lane,
    /// The last holder stopped at an unknown point.
    pub was_abandoned: bool,
}

impl<'a> Hold<'a> {
    #[inline(always)]
    pub fn if_free(lane: &'a Lane) -> Option<Self> {
        if lane.held_at.get() == 0 { Some(Self::take(lane)) } else { None }
    }

    /// The first lane that no interrupted call can come back to.
    #[inline(always)]
    pub fn first_available(thread: &'a Thread) -> Option<Self> {
        let (here, lanes) = (arch::stack_pointer(), || thread.lanes.iter());
        // No handler runs this close to the call that it interrupted.
        let is_available = |held_at: usize| held_at == 0 || held_at.abs_diff(here) < arch::SIGNAL_FRAME_BYTES;
        // Nor above it, unless on another stack. Asking takes a system call, so that is the last resort.
        let left_below = || lanes().find(|lane| lane.held_at.get() < here).filter(|_| sys::is_off_signal_stack());
        Some(Self::take(lanes().find(|lane| is_available(lane.held_at.get())).or_else(left_below)?))
    }

    #[inline(always)]
    fn take(lane: &'a Lane) -> Self {
        let was_abandoned = lane.held_at.replace(arch::stack_pointer()) != 0;
        compiler_fence(SeqCst);
        Self { lane, was_abandoned }
    }
}

impl Drop for Hold<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.lane.held_at.set(0);
    }
}
