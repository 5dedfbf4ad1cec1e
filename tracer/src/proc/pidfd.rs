//! Descriptors that refer to processes.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::unistd::Pid;

/// `pidfd_open`. Returns `None` if the process is gone, or the kernel lacks or forbids the call.
pub fn open_pidfd(pid: Pid, flags: i32) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointers, and a descriptor that it returns is new.
    unsafe { own_descriptor(libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), flags)) }
}

/// A copy of one of the process's descriptors. That takes Linux 5.6, and containers may forbid it.
pub(crate) fn copy_descriptor(pid: Pid, fd: u64) -> Option<OwnedFd> {
    let process = open_pidfd(pid, 0)?;
    // SAFETY: the call takes no pointers, and a descriptor that it returns is new.
    unsafe { own_descriptor(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0)) }
}

/// # Safety
/// `result` is an error, or a descriptor that nobody owns.
unsafe fn own_descriptor(result: libc::c_long) -> Option<OwnedFd> {
    // SAFETY: the caller guarantees that nobody else owns the descriptor.
    (result >= 0).then(|| unsafe { OwnedFd::from_raw_fd(result as i32) })
}
