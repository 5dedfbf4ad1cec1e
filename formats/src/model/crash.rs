//! What is known of a death by a signal.

use serde::{Deserialize, Serialize};

use super::sample::Frame;

/// Where the thread that took a fatal signal was.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CrashStack {
    /// The thread's id, as forkline sees it.
    pub tid: u32,
    /// Its Python and native frames, outermost first.
    pub frames: Vec<Frame>,
}

/// Where a fatal signal came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct SignalSource {
    /// Who sent it.
    pub sender: Sender,
    /// Whether the process survived that, and then sent itself the same signal, as a handler does that tidies up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_reraised: bool,
}

/// Who sent a signal. Pids are as forkline sees them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Sender {
    /// The process that got it, as with `abort` or `raise`.
    Itself,
    /// Another process of the recording.
    Process {
        /// Its pid.
        pid: u32,
        /// Its label, shortened.
        label: String,
    },
    /// A process that is not in the recording.
    Outsider {
        /// Its pid.
        pid: u32,
        /// Its name, unless it had ended already.
        name: Option<String>,
    },
    /// A process outside the PID namespace of the one that got the signal.
    OutsideNamespace,
    /// forkline, and not to pass a signal on.
    Forkline,
    /// The terminal, for a key such as Ctrl-C.
    Terminal,
    /// The CPU.
    Fault {
        /// The memory that could not be used, or the instruction that could not be run.
        address: u64,
    },
    /// The kernel, as for a timer, a limit or a broken pipe.
    Kernel,
    /// No sender of a SIGKILL was seen, and the out-of-memory killer killed some process at about that time.
    LikelyOomKiller,
    /// No sender of a SIGKILL was seen, and the out-of-memory killer killed nothing while the process lived.
    NotOomKiller,
    /// Nothing is known.
    #[default]
    #[serde(other)]
    Unknown,
}
