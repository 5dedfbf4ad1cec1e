//! The one way in which the payload makes a system call of its own.

use super::seccomp;
use crate::arch;

/// Returns `None` if the call fails, or if a seccomp filter may forbid it.
///
/// # Safety
/// The call must be sound with these arguments.
pub(super) unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Option<usize> {
    let arguments = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    if !seccomp::permits(number, &arguments) {
        return None;
    }
    // SAFETY: the caller vouches for the call.
    usize::try_from(unsafe { arch::syscall(number, arguments) }).ok()
}
