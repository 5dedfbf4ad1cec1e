//! Tells from a lock's or a stream's state that a call will return at once. Most locks are free and most lines are in
//! the buffer, and two clock reads would cost more than such a call does.

use forkline_wire::action::Action;
use forkline_wire::osrt::{Blocks, Function};

use super::waits::is_waiting_lock_command;
use crate::arch::LibcObject;
use crate::sys::libc;

/// Whether the call is to a lock or a condition variable, and will neither wait nor end a wait.
///
/// # Safety
/// `first` is the function's first argument.
#[inline(always)]
pub unsafe fn is_uncontended(function: &Function, first: usize) -> bool {
    // SAFETY: it is read only as what the function takes.
    let object = unsafe { LibcObject::new(first, libc::is_glibc()) };
    // Comparisons, where a `match` would cost the commonest calls an indirect jump.
    if function.blocks == Blocks::OnMutex {
        return !object.mutex_is_locked();
    }
    match function.action {
        Action::UnlockMutex => !object.mutex_has_waiters(),
        _ if function.blocks == Blocks::InSyscall => false,
        Action::Notify => !object.condition_may_have_waiters(),
        Action::UnlockRw => !object.rwlock_has_waiters(),
        _ if function.blocks == Blocks::OnWriter => !object.rwlock_has_writer(),
        _ => function.blocks == Blocks::OnAnyHolder && !object.rwlock_is_held(),
    }
}

/// # Safety
/// These are the arguments of a function that blocks in this way.
#[inline(always)]
pub unsafe fn may_block(blocks: Blocks, arguments: [usize; 5]) -> bool {
    if blocks == Blocks::InSyscall {
        return true;
    }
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
