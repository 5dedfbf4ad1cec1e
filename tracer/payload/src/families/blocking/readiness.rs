//! Tells from a lock's or a stream's state that a call will return at once. Most locks are free and most lines are in
//! the buffer, and two clock reads would cost more than such a call does.

use forkline_wire::osrt::Blocks;

use super::waits::is_waiting_lock_command;
use crate::arch::LibcObject;
use crate::sys::libc;

/// # Safety
/// These are the arguments of a function that blocks in this way.
#[inline(always)]
pub unsafe fn may_block(blocks: Blocks, arguments: [usize; 5]) -> bool {
    // SAFETY: the caller vouches for the arguments.
    blocks == Blocks::InSyscall || unsafe { is_in_blocking_state(blocks, &arguments) }
}

/// Not inlined, or every system call would pay for this indirect jump.
///
/// # Safety
/// As for [`may_block`].
#[inline(never)]
unsafe fn is_in_blocking_state(blocks: Blocks, arguments: &[usize; 5]) -> bool {
    // SAFETY: an argument is read only as what the function's descriptor says that it is.
    let object = |address| unsafe { LibcObject::new(address, libc::is_glibc()) };
    match blocks {
        Blocks::InSyscall | Blocks::Anywhere => true,
        Blocks::Never => false,
        Blocks::OnMutex => object(arguments[0]).mutex_is_locked(),
        Blocks::OnWriter => object(arguments[0]).rwlock_has_writer(),
        Blocks::OnAnyHolder => object(arguments[0]).rwlock_is_held(),
        Blocks::OnLockCommand => is_waiting_lock_command(arguments[1] as i32),
        Blocks::OnStream(index) => {
            arguments.get(usize::from(index)).is_none_or(|&stream| stream == 0 || !object(stream).stream_has_input())
        }
    }
}
