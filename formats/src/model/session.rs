//! Where, when and how a recording was made.

use serde::{Deserialize, Serialize};

use super::capture::Scope;

/// One run of forkline on one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The version of the forkline that wrote the file.
    pub forkline_version: String,
    /// The host's name.
    pub hostname: String,
    /// The kernel's boot id. Recordings that have the same share their clocks.
    pub boot_id: String,
    /// Time 0 on the wall clock, in nanoseconds from the Unix epoch.
    pub start_realtime_ns: u64,
    /// Time 0 on the host's monotonic clock.
    pub start_monotonic_ns: u64,
    /// What stamped the events: `tsc`, `arch_sys_counter` or `monotonic`.
    pub clock: String,
    /// How many CPUs the job could use, by its affinity and its cgroup's quota.
    pub cpus: Option<u32>,
    /// How many the host had online.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_cpus: Option<u32>,
    /// Why ptrace was refused, and the fix, if it was.
    pub ptrace_denied: Option<String>,
    /// forkline's own rank, if a launcher such as `mpirun` or `srun` started it.
    pub rank: Option<String>,
    /// How much of the job the recording was meant to cover.
    pub scope: Scope,
    /// Under `--keep`: what is older than this may have been discarded.
    pub keep_ns: Option<u64>,
    /// The option that chose NVTX domains, as typed.
    pub nvtx_filter: Option<String>,
    /// Whether Python was sampled at the user's request, rather than by default.
    pub asked_for_python: bool,
    /// Whether GPU memory or metrics were asked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_gpu_counters: bool,
    /// The patterns of `--python-functions`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub python_functions: Vec<String>,
}
