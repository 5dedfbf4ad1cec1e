//! Gives a tracee files that it has no path to.
//!
//! The tracee is made to create a memfd, which the tracer fills from outside, so the tracee's `ulimit -f` does not
//! matter.

use std::fs::File;
use std::io;

use crate::arch::{Registers, SYS_OPEN};
use crate::proc::Dir;
use crate::ptrace::remote_syscalls::RemoteSyscalls;
use crate::ptrace::tracee::Tracee;

/// The name of each memfd.
pub(super) const NAME: &[u8] = b"forkline\0";
/// How much of a path [`opens`] reads.
const MAX_PATH_BYTES: usize = 512;
/// The length of the mapping that [`create_arena`] leaves in the tracee.
pub(super) const CONTROL_PAGE_BYTES: u64 = forkline_shm_ring::arena::PAGE_BYTES as u64;

/// Returns the address of the new arena's control page. `memfd_name` is the address of a copy of [`NAME`].
pub(super) fn create_arena(
    calls: &mut RemoteSyscalls,
    memfd_name: u64,
    init_arena: impl FnOnce(File) -> io::Result<()>,
) -> io::Result<u64> {
    let arena = create_file(calls, memfd_name, init_arena)?;
    let (protection, flags) = (libc::PROT_READ as u64, libc::MAP_SHARED as u64);
    let control_page = calls.call(libc::SYS_mmap, &[0, CONTROL_PAGE_BYTES, protection, flags, arena, 0]);
    calls.call(libc::SYS_close, &[arena])?;
    Ok(control_page?)
}

/// Returns the tracee's descriptor.
pub(super) fn create_file(
    calls: &mut RemoteSyscalls,
    memfd_name: u64,
    fill: impl FnOnce(File) -> io::Result<()>,
) -> io::Result<u64> {
    let fd = calls.call(libc::SYS_memfd_create, &[memfd_name, (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING).into()])?;
    if let Err(error) = Dir::of(calls.tid()).open(&format!("fd/{fd}"), libc::O_RDWR).and_then(fill) {
        calls.call(libc::SYS_close, &[fd])?;
        return Err(error);
    }
    Ok(fd)
}

/// Whether the thread's current system call opens a path that ends with `name`.
pub(super) fn opens(tracee: &Tracee, name: &str) -> io::Result<bool> {
    let registers = tracee.registers()?;
    let Some(index) = path_argument(&registers) else { return Ok(false) };
    Ok(tracee.read_string(registers.argument(index), MAX_PATH_BYTES).is_ok_and(|path| path.ends_with(name.as_bytes())))
}

/// Which argument is the path, if the system call opens a file.
pub(super) fn path_argument(registers: &Registers) -> Option<usize> {
    match registers.syscall()? {
        SYS_OPEN => Some(0),
        libc::SYS_openat => Some(1),
        _ => None,
    }
}
