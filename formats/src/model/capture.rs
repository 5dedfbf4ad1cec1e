//! Which parts of a job's life a recording covers: windows, triggers and attaches.

use serde::{Deserialize, Serialize};

use super::time::Time;

/// How much of its processes' lives a recording was meant to cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// `profile`, with a delay, a duration or a trigger.
    Windows,
    /// From `start` to `stop`.
    Session,
    /// From an attach to a running tree, until the detach.
    Attach,
    /// From the command's start to its end.
    #[default]
    #[serde(other)]
    Whole,
}

/// A stretch of time. Only the events that begin in a window are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// When the window opened.
    pub start: Time,
    /// When the window closed, or `None` if it was open until the recording ended.
    pub end: Option<Time>,
}

/// What a recording waited for in vain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NeverStarted {
    /// The recording ended within a `--delay` of this length.
    Delay(Time),
    /// No NVTX range matched the trigger. Names are spelled as for `--nvtx-capture`.
    NvtxRange {
        /// The trigger's name.
        wanted: String,
        /// The names of the ranges that did begin, the most similar first.
        seen: Vec<String>,
        /// The `--delay`, within which no range could be the trigger.
        #[serde(default)]
        delay: Time,
    },
    /// No process called `cudaProfilerStart`.
    CudaProfilerStart,
}

/// A process that was running without the hooks when forkline took it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    /// When the process got the hooks, if it did.
    pub hooked_at: Option<Time>,
    /// The libraries that had found no NVTX tool, and were given the hooks after all.
    pub rearmed: Vec<String>,
}
