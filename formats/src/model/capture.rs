//! What a recording knows about the parts of a job's life that it leaves out.

use serde::{Deserialize, Serialize};

use crate::Time;

/// How much of its processes' lives a recording was meant to cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// `profile`, with a delay, a duration or a trigger.
    Windows,
    /// From `start` to `stop`.
    Session,
    Attach,
    #[default]
    #[serde(other)]
    Whole,
}

/// Events that begin in a window are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    pub start: Time,
    /// `None` if it was open until the recording ended.
    pub end: Option<Time>,
}

/// What a recording waited for in vain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NeverStarted {
    Delay(Time),
    /// Names are spelled as for `--nvtx-capture`. Those that were seen come nearest first.
    NvtxRange {
        wanted: String,
        seen: Vec<String>,
        /// Ranges that began within this did not count.
        #[serde(default)]
        delay: Time,
    },
    CudaProfilerStart,
}

/// A process that was running without the hooks when forkline took it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    /// When it got them, if it did.
    pub hooked_at: Option<Time>,
    /// The libraries that had found no NVTX tool, and were given the hooks after all.
    pub rearmed: Vec<String>,
}
