//! The facts about a process tree that a recording stores, one JSON line each.

use serde::{Deserialize, Serialize};

use crate::capture::{Attachment, NeverStarted, Scope, Window};
use crate::cuda::Cuda;
use crate::process::{Birth, Category, Checkup, End, Image, Release, Tally, UnmatchedHook};
use crate::python::PythonGap;
use crate::{Part, Process, ProcessId, Time};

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Note {
    /// Opens a segment.
    Session(Session),
    /// The present state of a live process, so that a segment needs none of those before it.
    Restated(Box<Process>),
    Process(ProcessId, Change),
    /// Takes the place of an earlier note on a window with the same start.
    Window(Window),
    /// One of the recordings that were merged. Takes the place of an earlier note with the same number.
    Part(Box<Part>),
    /// A window of the part with that number.
    PartWindow(u32, Window),
    /// The recording was closed in good order.
    Finished(Time),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// If it was forked, it starts out with its parent's program, title and categories.
    Born(Birth),
    Exec(Image),
    /// Its present program did not get the hooks after all, for this reason.
    InjectionFailed(String),
    Title(String),
    ThreadStarted {
        tid: u32,
        time: Time,
    },
    ThreadEnded {
        tid: u32,
        time: Time,
    },
    ThreadComm {
        tid: u32,
        name: String,
    },
    ThreadNamed {
        tid: u32,
        name: String,
    },
    ThreadPythonName {
        tid: u32,
        name: String,
    },
    CategoryNamed(Category),
    /// What it leaves out stays as it was.
    Checkup(Checkup),
    Tally(Tally),
    Cuda(Box<Cuda>),
    HooksUnmatched(Vec<UnmatchedHook>),
    NeverStarted(NeverStarted),
    Attached(Attachment),
    /// Its first Python frame is on its timeline.
    PythonSampled,
    PythonGap(Option<PythonGap>),
    Released(Release),
    Ended(End),
}
