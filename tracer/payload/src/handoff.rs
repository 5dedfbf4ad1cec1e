//! What the tracer and the payload agree on.

use core::sync::atomic::AtomicU64;

/// NVTX loads the library that this variable names.
pub const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";

/// The auxiliary vector entry that holds the address of the [`Mailbox`]. Loaders skip types that they do not know.
pub const AT_MAILBOX: u64 = 0x666f_726b_6c69;

/// The payload's bytes hold this once, followed by zeros up to [`ARENA_PATH_BYTES`]. The supervisor overwrites it with
/// the arena's path, so that a process finds the arena however the payload got there.
pub const ARENA_PATH_MARKER: &[u8] = b"<forkline arena path>";
pub const ARENA_PATH_BYTES: usize = 64;

/// Lies on a program's initial stack, where the tracer put it at the exec, so a forked child has its own copy at the
/// same address. A program that started with no tracer has none.
#[repr(C)]
#[derive(Debug, Default)]
pub struct Mailbox<W = AtomicU64> {
    /// The serial number of this run of this program, with the pid that it was meant for in the high half.
    /// The tracer writes it anew in each forked child, along with `lost`.
    pub stamp: W,
    /// From the payload: events that had no ring to go to.
    pub lost: W,
    /// From the payload: the address of `environ`, which also says that it has loaded.
    pub environ: W,
    /// From the payload: whether the program has called NVTX.
    pub called_nvtx: W,
    /// The address of an arena's control page, if the tracer mapped one because the usual path leads nowhere here.
    pub anchor: W,
    /// The address of the `LD_PRELOAD=` string that the tracer put in the environment,
    pub preload_entry: W,
    /// and of the string that is to take its place.
    pub displaced_entry: W,
    /// The address of the value of [`NVTX_VARIABLE`].
    pub nvtx_path: W,
}

pub const fn stamp(serial: u32, pid: u32) -> u64 {
    serial as u64 | (pid as u64) << 32
}
