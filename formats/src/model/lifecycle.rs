//! How a process is identified, how it entered the recording, and how it left.

use serde::{Deserialize, Serialize};

use super::text;
use super::time::Time;

/// forkline's own name for a process, since pids are reused. A parent's id is lower than its children's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId(pub u32);

/// How a process came into the recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// forkline started it.
    Root,
    /// A traced process forked it.
    Fork,
    /// A traced process created it with `vfork` or `posix_spawn`.
    Vfork,
    /// No tracer saw it start. Its start time is when forkline first heard of it.
    Found,
    /// It was running already. Its start time is when forkline took it.
    Attached,
    /// The part of the file that told of its start is missing.
    #[default]
    #[serde(other)]
    Unknown,
}

/// The start of a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Birth {
    /// When it started, or when forkline first saw it. `origin` says which.
    pub time: Time,
    /// How it came into the recording.
    pub origin: Origin,
    /// An index into the recording's hosts.
    pub host: u16,
    /// Its pid, as forkline sees it.
    pub pid: u32,
    /// What the process calls itself, if it is in a PID namespace of its own.
    pub inner_pid: Option<u32>,
    /// The process that created it.
    pub parent: Option<ProcessId>,
    /// Its parent's pid.
    pub ppid: u32,
    /// The thread that created it.
    pub parent_tid: u32,
    /// Its working directory at its start.
    pub cwd: String,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It exited with this code.
    Exited(i32),
    /// The signal with this number killed it.
    Signaled(i32),
    /// It ended while forkline was not its tracer.
    Unknown,
}

impl Status {
    /// Whether a signal killed it.
    pub fn is_death(self) -> bool {
        matches!(self, Self::Signaled(_))
    }

    /// Whether it is of a signal with which people end a job: SIGHUP, SIGINT, SIGQUIT or SIGTERM, or Ctrl-C as a shell
    /// reports that.
    pub fn is_interrupt(self) -> bool {
        matches!(self, Self::Signaled(1 | 2 | 3 | 15) | Self::Exited(130))
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self::Exited(code) => write!(f, "exit {code}"),
            Self::Signaled(signal) => write!(f, "killed by {}", text::signal_name(signal)),
            Self::Unknown => write!(f, "ended"),
        }
    }
}

/// The end of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// When it ended.
    pub time: Time,
    /// How it ended.
    pub status: Status,
}

/// Why forkline stopped tracing a live process. Its events still arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Release {
    /// A debugger or another tracer wanted it.
    OtherTracer,
    /// It has LeakSanitizer, which traces it at exit.
    LeakSanitizer,
    /// It would have lost its privilege.
    Setuid,
    /// `forkline release` asked.
    Requested,
}
