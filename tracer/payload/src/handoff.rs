//! What the tracer and the payload agree on.

use core::sync::atomic::{AtomicU32, AtomicU64};

/// NVTX loads the library that this variable names.
pub const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";
/// So does the CUDA driver.
pub const CUDA_VARIABLE: &str = "CUDA_INJECTION64_PATH";
pub const INJECTION_VARIABLES: [&str; 2] = [NVTX_VARIABLE, CUDA_VARIABLE];

/// The auxiliary vector entry that holds the address of the [`Mailbox`]. Loaders skip types that they do not know.
pub const AT_MAILBOX: u64 = 0x666f_726b_6c69;

/// The payload's bytes hold this once, followed by zeros up to [`ARENA_PATH_BYTES`]. The supervisor overwrites it with
/// the arena's path, so that a process finds the arena however the payload got there.
pub const ARENA_PATH_MARKER: &[u8] = b"<forkline arena path>";
pub const ARENA_PATH_BYTES: usize = 64;
/// Likewise for the library that `--cupti` names.
pub const CUPTI_PATH_MARKER: &[u8] = b"<forkline cupti path>";
pub const CUPTI_PATH_BYTES: usize = 1024;

pub(crate) const fn patchable<const N: usize>(marker: &[u8]) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.split_at_mut(marker.len()).0.copy_from_slice(marker);
    bytes
}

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
    /// The addresses of the values of the [`INJECTION_VARIABLES`], or 0 for one that `-t` left out.
    pub injection_paths: [W; INJECTION_VARIABLES.len()],
    /// From the payload: the address of its [`Doorbell`], once the program has started CUDA.
    pub cuda_doorbell: W,
}

/// How the thread that flushes CUPTI is asked to flush everything.
#[repr(C)]
pub struct Doorbell<W = AtomicU32> {
    /// A caller adds one, and wakes the thread.
    pub rung: W,
    /// What `rung` was when the last flush began.
    pub answered: W,
    /// The thread, in its own PID namespace.
    pub tid: W,
}

impl Doorbell {
    /// Whether a caller who made `rung` equal to `ticket` has had its flush.
    pub fn covers(answered: u32, ticket: u32) -> bool {
        answered.wrapping_sub(ticket) as i32 >= 0
    }
}

pub const fn stamp(serial: u32, pid: u32) -> u64 {
    serial as u64 | (pid as u64) << 32
}
