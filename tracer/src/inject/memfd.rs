//! Gives a tracee files that it has no path to. It makes a memory file of its own, which the tracer fills from outside,
//! so its `ulimit -f` does not matter.

use std::fs::File;
use std::io;

use forkline_shm_ring::arena::PAGE_BYTES;

use crate::proc::Dir;
use crate::remote_call::RemoteCalls;
use crate::stop::Tracee;
use crate::{Observer, Pid};

/// What its memory files are called.
pub(super) const LABEL: &[u8] = b"forkline\0";

/// Returns the address of the new arena's control page. `label` is the address of a [`LABEL`].
pub(super) fn give_arena(
    calls: &mut RemoteCalls,
    label: u64,
    pid: Pid,
    observer: &mut impl Observer,
) -> io::Result<u64> {
    let arena = give_file(calls, label, |file| observer.furnish_arena(pid, file))?;
    let (protection, flags) = (libc::PROT_READ as u64, libc::MAP_SHARED as u64);
    let anchor = calls.call(libc::SYS_mmap, &[0, PAGE_BYTES as u64, protection, flags, arena, 0]);
    calls.call(libc::SYS_close, &[arena])?;
    Ok(anchor?)
}

/// Returns the tracee's descriptor.
pub(super) fn give_file(
    calls: &mut RemoteCalls,
    label: u64,
    fill: impl FnOnce(File) -> io::Result<()>,
) -> io::Result<u64> {
    let fd = calls.call(libc::SYS_memfd_create, &[label, (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING).into()])?;
    if let Err(error) = Dir::of(calls.tid()).open(&format!("fd/{fd}"), libc::O_RDWR).and_then(fill) {
        calls.call(libc::SYS_close, &[fd])?;
        return Err(error);
    }
    Ok(fd)
}

/// Whether the system call that it is at opens a path which ends with `name`.
pub(super) fn opens(tracee: &Tracee, name: &str) -> io::Result<bool> {
    let registers = tracee.registers()?;
    let path = match registers.syscall() {
        Some(libc::SYS_open) => registers.argument(0),
        Some(libc::SYS_openat) => registers.argument(1),
        _ => return Ok(false),
    };
    Ok(tracee.read_string(path, 512).is_ok_and(|path| path.ends_with(name.as_bytes())))
}
