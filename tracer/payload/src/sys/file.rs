//! Files, each open only for a moment.

use core::ffi::{CStr, c_char};

use super::call::{call, call_for_result};
use super::libc;
use crate::arch::{self, AT_FDCWD, nr};

const O_CLOEXEC: usize = 0o2000000;

pub fn exists(path: &CStr) -> bool {
    exists_at(path.as_ptr())
}

/// Like [`exists`], for a pointer of the target's that may be bad.
pub fn exists_at(path: *const c_char) -> bool {
    // SAFETY: the kernel checks the address, and only reads it.
    unsafe { call(nr::FACCESSAT, [AT_FDCWD, path as usize]) }.is_some()
}

/// Whether this process lacks permission to read and write the file. False if there is no such file.
pub fn is_access_denied(path: &CStr) -> bool {
    const READ_AND_WRITE: usize = 6;
    const EACCES: isize = 13;
    // SAFETY: the kernel only reads the path.
    unsafe { call_for_result(nr::FACCESSAT, [AT_FDCWD, path.as_ptr() as usize, READ_AND_WRITE]) == Some(-EACCES) }
}

/// Whether the kernel can read a whole path at this address. False if it cannot be asked.
pub fn is_readable_path(path: *const c_char) -> bool {
    const EFAULT: isize = 14;
    const ENAMETOOLONG: isize = 36;
    // SAFETY: the kernel checks the address, and only reads it.
    let result = unsafe { call_for_result(nr::FACCESSAT, [AT_FDCWD, path as usize]) };
    result.is_some_and(|result| result != -EFAULT && result != -ENAMETOOLONG)
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let (number, arguments) = arch::read_link_call(path.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len());
    // SAFETY: the kernel writes within `buffer`.
    let len = unsafe { call(number, arguments) }?;
    buffer.get(..len)
}

/// As much of the file as one read gives.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    File::open(path, 0)?.read(buffer)
}

/// A descriptor that is closed on drop.
pub(super) struct File(pub(super) usize);

impl File {
    /// Uses the same system call as the program's loader, which an inherited seccomp filter must allow.
    pub(super) fn open(path: &CStr, flags: usize) -> Option<Self> {
        let (number, arguments) = arch::open_call(libc::is_glibc(), path.as_ptr() as usize, flags | O_CLOEXEC);
        // SAFETY: the kernel only reads `path`.
        unsafe { call(number, arguments) }.map(Self)
    }

    pub(super) fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        // SAFETY: the kernel writes within `buffer`.
        let len = unsafe { call(nr::READ, [self.0, buffer.as_mut_ptr() as usize, buffer.len()]) }?;
        buffer.get(..len)
    }

    /// The file's device, inode and owner.
    pub(super) fn identity(&self) -> Option<[u64; 3]> {
        let mut status = arch::FileStatus::default();
        // SAFETY: the kernel writes a `struct stat`.
        unsafe { call(nr::FSTAT, [self.0, &raw mut status as usize]) }?;
        Some([status.device, status.inode, status.owner.into()])
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        unsafe { call(nr::CLOSE, [self.0]) };
    }
}
