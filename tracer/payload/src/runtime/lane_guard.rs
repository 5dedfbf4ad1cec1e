//! Keeps signal handlers off a lane that their thread is writing to.
//!
//! A handler may never return, as with `siglongjmp`, and the write that it interrupted then never releases its lane. So
//! a guard records the stack pointer, and a later call can tell from its own stack pointer that the holder is gone.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicUsize, compiler_fence};

use super::thread::{Lane, Thread};
use crate::{arch, sys};

/// Exclusive use of a lane, until the guard is dropped.
pub struct LaneGuard<'a> {
    pub lane: &'a Lane,
    held_at: &'a AtomicUsize,
    /// The last holder stopped at an unknown point.
    pub was_abandoned: bool,
}

impl<'a> LaneGuard<'a> {
    #[inline(always)]
    pub fn first_if_free(thread: &'a Thread) -> Option<Self> {
        let ([lane, ..], [held_at, ..]) = (&thread.lanes, &thread.notes.held_at);
        if held_at.load(Relaxed) == 0 { Some(Self::take((lane, held_at))) } else { None }
    }

    /// The first lane that no interrupted call can come back to.
    #[inline(always)]
    pub fn first_available(thread: &'a Thread) -> Option<Self> {
        if thread.is_other_task() {
            return Self::for_other_task(thread);
        }
        let own_lanes = thread.lanes.len() - usize::from(thread.is_shared());
        let (here, lanes) = (arch::stack_pointer(), || thread.lanes.iter().zip(&thread.notes.held_at).take(own_lanes));
        let find = |is_wanted: &dyn Fn(usize) -> bool| lanes().find(|(_, held_at)| is_wanted(held_at.load(Relaxed)));
        // No handler runs this close to the call that it interrupted.
        let available = find(&|held_at| held_at == 0 || held_at.abs_diff(here) < arch::SIGNAL_FRAME_BYTES);
        // Nor does a handler run above that call, unless on the signal stack, which takes a system call to rule out.
        let left_below = || find(&|held_at| held_at < here).filter(|_| sys::is_off_signal_stack());
        Some(Self::take(available.or_else(left_below)?))
    }

    /// `CLONE_VM` children that share the thread's storage run in parallel with it, and take turns at its last lane.
    fn for_other_task(thread: &'a Thread) -> Option<Self> {
        let ([.., lane], [.., held_at]) = (&thread.lanes, &thread.notes.held_at);
        held_at.compare_exchange(0, arch::stack_pointer(), Acquire, Relaxed).ok()?;
        Some(Self { lane, held_at, was_abandoned: false })
    }

    #[inline(always)]
    fn take((lane, held_at): (&'a Lane, &'a AtomicUsize)) -> Self {
        let was_abandoned = held_at.load(Relaxed) != 0;
        held_at.store(arch::stack_pointer(), Relaxed);
        compiler_fence(SeqCst);
        Self { lane, held_at, was_abandoned }
    }
}

impl Drop for LaneGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.held_at.store(0, Release);
    }
}
