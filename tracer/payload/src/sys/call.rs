//! The one way in which the payload makes a system call of its own.

use super::seccomp;
use crate::arch;

/// Returns `None` if the call fails, or if a seccomp filter may forbid it.
///
/// # Safety
/// The call must be sound with these arguments.
pub(super) unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Option<usize> {
    // SAFETY: the caller vouches for the call.
    usize::try_from(unsafe { call_for_result(number, given) }?).ok()
}

/// The kernel's result, with an error as a small negative number. `None` if a seccomp filter may forbid the call.
///
/// # Safety
/// As for [`call`].
pub(super) unsafe fn call_for_result<const N: usize>(number: usize, given: [usize; N]) -> Option<isize> {
    let arguments = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    if !seccomp::permits(number, &arguments) {
        return None;
    }
    // SAFETY: the caller vouches for the call.
    Some(unsafe { arch::syscall(number, arguments) })
}
