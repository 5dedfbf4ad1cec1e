//! A stack on which to get a ring. A child of `clone` may make its first call on a stack of a few kilobytes.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::{arch, sys};

const BYTES: usize = 16 * 1024;

#[repr(align(16))]
struct Stack(UnsafeCell<[u8; BYTES]>);

// SAFETY: only the thread that has set `is_taken` uses it.
unsafe impl Sync for Stack {}

static STACK: Stack = Stack(UnsafeCell::new([0; BYTES]));

/// Runs `work` on the spare stack, with signals blocked if that is allowed. `is_taken` is a flag that a fork clears.
pub fn run(is_taken: &AtomicBool, mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }

    let _blocked = sys::BlockedSignals::new();
    // A second thread at once must come from libc, so its own stack is large enough.
    if is_taken.swap(true, Acquire) {
        return work();
    }
    // SAFETY: the stack is ours, and far larger than the work and a signal's frame need.
    unsafe { arch::call_on_stack(&mut work, call, STACK.0.get().add(1) as usize) };
    is_taken.store(false, Release);
}
