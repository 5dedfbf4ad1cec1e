//! Where, when and how a recording was made.

use serde::{Deserialize, Serialize};

use crate::capture::Scope;

/// One run of forkline on one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    pub forkline_version: String,
    pub hostname: String,
    pub boot_id: String,
    /// Time 0 on the wall clock, in nanoseconds from the Unix epoch.
    pub start_realtime_ns: u64,
    /// Time 0 on the host's monotonic clock.
    pub start_monotonic_ns: u64,
    /// What stamped the events: `tsc` or `monotonic`.
    pub clock: String,
    /// Why ptrace was refused, and the fix, if it was.
    pub ptrace_denied: Option<String>,
    /// What the launcher above forkline called it, as `mpirun` and `srun` do.
    pub rank: Option<String>,
    pub scope: Scope,
    /// Under `--keep`: what is older than this may have been discarded.
    pub keep_ns: Option<u64>,
    /// The option that chose NVTX domains, as typed.
    pub nvtx_filter: Option<String>,
}
