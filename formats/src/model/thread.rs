//! A thread, and how its time was spent.

use serde::{Deserialize, Serialize};

use super::time::Time;

/// One thread of a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    /// Its id, as forkline sees it.
    pub tid: u32,
    /// When it was created, or else when its process was.
    pub start: Time,
    /// The thread that created it, unless it is its process's first or was running before an attach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creator: Option<u32>,
    /// When it ended, if it has.
    pub end: Option<Time>,
    /// The kernel's name for it, when last seen.
    pub comm: String,
    /// The name that it was given through NVTX.
    pub given_name: Option<String>,
    /// The name that Python's `threading` had for it, when last sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python_name: Option<String>,
    /// What the scheduler counted for it, when it ended or else when the recording did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<ThreadTimes>,
}

/// A thread's time since it came into the recording. For the rest of that time it was blocked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadTimes {
    /// On a CPU.
    pub cpu_ns: u64,
    /// Ready to run, and waiting for a CPU.
    pub queued_ns: u64,
}

impl ThreadTimes {
    pub(crate) fn since(self, before: Self) -> Self {
        Self {
            cpu_ns: self.cpu_ns.saturating_sub(before.cpu_ns),
            queued_ns: self.queued_ns.saturating_sub(before.queued_ns),
        }
    }
}
