//! What the tracer reports.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use crate::{Pid, Refusal};

/// Called on the tracer's thread while a tracee is stopped, so it should be quick.
pub trait Observer {
    /// A process's events arrive in order, and none follows its [`Event::Ended`] or [`Event::Released`]. The exception
    /// is a child of this process, whose end is always reported. Each arrives before the code that comes after it runs.
    fn observe(&mut self, pid: Pid, event: Event);

    /// Makes an arena of an empty file, for a program that cannot open the usual one, and for its forked children.
    fn furnish_arena(&mut self, pid: Pid, file: File) -> io::Result<()>;
}

#[derive(Debug)]
pub enum Event {
    Born(Birth),
    /// It was running already. Its other threads follow, as if they had just started.
    Attached(Box<Arrival>),
    /// It is to get the hooks, once a thread of it is at a safe point.
    AwaitsHooks,
    HookedLate,
    Exec(Box<Exec>),
    /// The payload did not reach the program after all.
    InjectionFailed(String),
    ThreadStarted {
        tid: Pid,
        inner_tid: Pid,
    },
    ThreadNamed {
        tid: Pid,
        comm: Vec<u8>,
    },
    ThreadEnded {
        tid: Pid,
    },
    /// The last look at a process before it ends or is released.
    Examined(Box<Examination>),
    Released(ReleaseReason),
    Ended(ExitStatus),
    /// Job control has stopped the root, or the terminal has stopped any process.
    Stopped {
        signal: i32,
        by_itself: bool,
    },
}

#[derive(Debug)]
pub struct Birth {
    /// The process and the thread that created it.
    pub parent: Pid,
    pub parent_tid: Pid,
    /// Its pid in its own PID namespace.
    pub inner_pid: Pid,
    /// Until it execs, it runs in its parent's memory, and so writes to its parent's ring.
    pub shares_memory: bool,
    /// The serial number that it will give when it announces a ring.
    pub stamp: u32,
    /// `None` for a vfork child, whose exec will tell. That also corrects `inner_pid`, if its parent had unshared.
    pub cwd: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Arrival {
    pub parent: Option<Pid>,
    /// As far as `/proc` still has it.
    pub program: Exec,
    /// Why it is not traced after all. Then nothing more is told of it.
    pub refusal: Option<Refusal>,
}

#[derive(Debug, Default)]
pub struct Exec {
    /// Its pid in its own PID namespace, if that is not ours.
    pub inner_pid: Option<Pid>,
    pub stamp: u32,
    /// NUL-terminated strings, end to end, as the program was given them.
    pub argv: Vec<u8>,
    /// Likewise. `None` if the program's memory cannot be read.
    pub environment: Option<Vec<u8>>,
    pub executable: PathBuf,
    pub cwd: PathBuf,
    pub hooks: Hooks,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Hooks {
    Injected {
        /// The injection variables that it was given.
        variables: &'static [&'static str],
        /// Those that named some other library.
        replaced: Vec<&'static str>,
    },
    #[default]
    Off,
    Excluded,
    Static,
    UnsupportedArch,
    Setuid,
    Unreadable,
    Failed(String),
}

#[derive(Debug, Default)]
pub struct Examination {
    pub cmdline: Vec<u8>,
    pub cpu_time: Option<Duration>,
    pub peak_rss_bytes: Option<u64>,
    /// `None` if it has no mailbox that can be read.
    pub payload: Option<PayloadReport>,
}

/// From the target's memory, so it may be anything.
#[derive(Debug)]
pub struct PayloadReport {
    pub loaded: bool,
    pub called_nvtx: bool,
    /// Events that had no ring to go to.
    pub lost: u64,
    /// Blocking calls went untimed for the same reason.
    pub skipped_calls: bool,
    /// The start of each variable as it is now. Read only if it called NVTX or started CUDA.
    pub environment: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseReason {
    OtherTracer,
    LeakSanitizer,
    Setuid,
    Requested,
}
