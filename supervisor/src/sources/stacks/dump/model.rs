//! What processes are doing at one moment. A supervisor hands this to `forkline dump` as JSON.

use forkline_formats::model::{Deadlock, Stack, WaitObject};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dump {
    pub processes: Vec<ProcessDump>,
    pub deadlocks: Vec<Deadlock>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessDump {
    pub pid: u32,
    /// 0 if it is outside our PID namespace.
    pub parent: u32,
    /// The kernel's name for it.
    pub program: String,
    pub label: String,
    /// Why stacks are missing, and what would fix that.
    pub problem: Option<String>,
    pub threads: Vec<ThreadDump>,
    pub tasks: Vec<TaskDump>,
}

/// A suspended asyncio task.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskDump {
    pub name: String,
    /// Its chain of awaits.
    pub stack: Stack,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadDump {
    pub tid: u32,
    /// Python's, or one that it has given the kernel.
    pub name: Option<String>,
    pub state: State,
    pub stack: Stack,
    /// Why frames are missing.
    pub problem: Option<String>,
    pub wait: Option<Wait>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// On a CPU, or queued for one.
    #[default]
    Running,
    Sleeping,
    Uninterruptible,
    Stopped,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Wait {
    /// Any one of these would end it.
    pub objects: Vec<WaitObject>,
    pub is_timed: bool,
    pub holder: Option<u32>,
    pub enders: Vec<Ender>,
    pub may_end_from_outside: bool,
}

/// Who could end a wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ender {
    pub pid: u32,
    /// `None` for any of the process's threads.
    pub tid: Option<u32>,
}

impl Dump {
    pub fn extend(&mut self, other: Self) {
        self.processes.extend(other.processes);
        self.deadlocks.extend(other.deadlocks);
    }

    pub fn thread(&self, tid: u32) -> Option<(&ProcessDump, &ThreadDump)> {
        let mut threads = self.processes.iter().flat_map(|process| process.threads.iter().map(move |it| (process, it)));
        threads.find(|(_, thread)| thread.tid == tid)
    }
}
