//! What the tracer reports.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use nix::unistd::Pid;

use super::deaths::hold::Hold;
use super::deaths::sender::Sender;
use crate::arch::UnwindRegisters;
use crate::inject::failed_execs::FailedExec;
use crate::inject::hooks::Hooks;
use crate::inject::report::PayloadReport;
use crate::proc::failure::OrLog;
use crate::proc::{self, Dir, OpenFile, Schedstat, Status};
use crate::ptrace::attach_error::AttachError;

/// Hears what happens in the tree. It is called on the tracer's thread while a tracee is stopped, so it must be quick.
pub trait Observer {
    /// A process's events arrive in order, and none follows its [`Event::Ended`] or [`Event::Released`]. The exception
    /// is a child of forkline, whose end is always reported. Each event arrives before the code after it runs.
    fn observe(&mut self, pid: Pid, event: Event);

    /// Makes an arena of an empty file, for a program that cannot open the usual arena, and for its forked children.
    fn init_arena(&mut self, pid: Pid, file: File) -> io::Result<()>;
}

/// Something that has happened to one process.
#[derive(Debug)]
pub enum Event {
    /// A traced process has started this one.
    Born(Birth),
    /// The process was running already. Its other threads follow, as if they had just started.
    Attached(Box<AttachedProcess>),
    /// The process is to get the hooks, once one of its threads is at a safe point.
    AwaitsHooks,
    /// The process has got the hooks that it awaited.
    HookedAfterAttach,
    /// The process has started a new program.
    Exec(Box<Exec>),
    /// The process could not start a program.
    ExecFailed(Box<FailedExec>),
    /// So many more of its execs failed, of which nothing else is known.
    FailedExecsOmitted(u64),
    /// The payload did not reach the program after all, for this reason.
    InjectionFailed(String),
    /// The process has a new thread.
    ThreadStarted {
        /// The thread's id.
        tid: Pid,
        /// The thread's id in its own PID namespace.
        inner_tid: Pid,
        /// The thread that created it, unless it was running before an attach.
        creator: Option<Pid>,
    },
    /// A thread's name has been read, at an attach, an exit or a detach.
    ThreadNamed {
        /// The thread's id.
        tid: Pid,
        /// The thread's name.
        comm: Vec<u8>,
    },
    /// What the scheduler has counted for a thread in all its life, at its exit or its detach.
    ThreadTimes {
        /// The thread's id.
        tid: Pid,
        /// Its totals.
        totals: Schedstat,
    },
    /// A signal is killing the process. A second such event corrects the first.
    FatalSignal(Box<FatalSignal>),
    /// The thread that took the fatal signal is being held. When many processes die at once, most have no such event.
    Dying(Box<Dying>),
    /// A thread other than the leader has ended.
    ThreadEnded {
        /// The thread's id.
        tid: Pid,
    },
    /// The process's last state, before it ends or is released.
    Snapshot(Box<Snapshot>),
    /// The tracer has detached from the process, which runs on.
    Released(ReleaseReason),
    /// The process has ended.
    Ended(ExitStatus),
    /// Job control has stopped the root, or the terminal has stopped any process.
    Stopped {
        /// The stop signal.
        signal: i32,
        /// Whether the process is the root, and sent the signal itself.
        by_itself: bool,
    },
}

impl Event {
    /// Logs the failure too. The reason may be text from the target's loader.
    pub(super) fn injection_failed(pid: Pid, reason: String) -> Self {
        log::debug!("pid {pid}: cannot inject: {reason:?}");
        Self::InjectionFailed(reason)
    }
}

/// A new process.
#[derive(Debug)]
pub struct Birth {
    /// The process that created it.
    pub parent: Pid,
    /// The thread that created it.
    pub parent_tid: Pid,
    /// The child's pid in its own PID namespace.
    pub inner_pid: Pid,
    /// The inode of the child's PID namespace, if that is not ours.
    pub pid_namespace: Option<u32>,
    /// Whether the child runs in its parent's memory until it execs, and so writes to its parent's ring.
    pub shares_memory: bool,
    /// The serial number that the child's payload will give when it announces a ring.
    pub serial: u32,
    /// `None` for a vfork child, whose exec will tell. That also corrects `inner_pid`, if its parent had unshared.
    pub cwd: Option<PathBuf>,
}

/// What is known of where a fatal signal came from.
#[derive(Debug)]
pub enum FatalSignal {
    /// The kernel has named the sender.
    Sent {
        /// Where the signal came from.
        sender: Sender,
        /// Whether the process survived that, and then sent itself the same signal.
        is_reraised: bool,
    },
    /// The signal is SIGKILL, whose sender the kernel does not name.
    Sigkill {
        /// The id of the process's group in each PID namespace, from ours to its own. Empty if that is unknown.
        groups: Vec<u32>,
    },
}

impl FatalSignal {
    pub(super) fn sent_by(sender: Sender) -> Self {
        Self::Sent { sender, is_reraised: false }
    }
}

/// The thread that took a fatal signal, at its exit stop. For SIGKILL it is the leader, if that is still alive.
#[derive(Debug)]
pub struct Dying {
    /// The thread's id. Read the process's memory and mappings by this, since the leader may have given them up.
    pub tid: Pid,
    /// The thread's registers, or `None` for a 32-bit program.
    pub registers: Option<UnwindRegisters>,
    /// What keeps the thread stopped.
    pub hold: Hold,
}

/// A process that an attach has found.
#[derive(Debug)]
pub struct AttachedProcess {
    /// Its parent, if that is in our PID namespace.
    pub parent: Option<Pid>,
    /// Its program, as far as `/proc` still shows that.
    pub program: Exec,
    /// Why the process is not traced after all. Then no more events follow for it.
    pub refusal: Option<AttachError>,
}

/// A program that a process runs.
#[derive(Debug, Default)]
pub struct Exec {
    /// The process's pid in its own PID namespace, if that is not ours.
    pub inner_pid: Option<Pid>,
    /// The inode of that namespace.
    pub pid_namespace: Option<u32>,
    /// The serial number that the program's payload will give when it announces a ring.
    pub serial: u32,
    /// The arguments as the program was given them: NUL-terminated strings, end to end.
    pub argv: Vec<u8>,
    /// The environment in the same form, or `None` if the program's memory cannot be read.
    pub environment: Option<Vec<u8>>,
    /// The executable's path, or an empty one if that cannot be read.
    pub executable: PathBuf,
    /// The index among the arguments of the script whose `#!` line named the executable.
    pub script_index: Option<usize>,
    /// The process's CPU time so far, if it was seen to start the program.
    pub cpu_time: Option<Duration>,
    /// What the scheduler had counted by then for the thread that made the exec.
    pub thread_totals: Option<Schedstat>,
    /// The working directory, or an empty path if that cannot be read.
    pub cwd: PathBuf,
    /// The pipes and sockets among its standard descriptors, if it was seen to start.
    pub channels: Vec<OpenFile>,
    /// Whether the program gets the payload.
    pub hooks: Hooks,
}

impl Exec {
    /// The program that a process is running, as far as `/proc` still shows it. `None` in mid-exec or after the exit.
    pub fn from_proc(dir: &Dir) -> Option<Self> {
        let mut argv = dir.read("cmdline").ok().filter(|argv| !argv.is_empty())?;
        // A title that has taken the place of the arguments is padded.
        if argv.ends_with(&[0; 3]) {
            argv.truncate(argv.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 2));
        }
        let (executable, cwd) = (dir.link("exe"), dir.link("cwd"));
        Some(Self { argv, executable, cwd, environment: dir.read("environ").ok(), ..Self::default() })
    }
}

/// A process's title and resource usage at one moment.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// The command line, which the program may have overwritten with a title.
    pub cmdline: Vec<u8>,
    /// The CPU time of all threads so far.
    pub cpu_time: Option<Duration>,
    /// The largest resident set so far.
    pub peak_rss_bytes: Option<u64>,
    /// `None` if the process has no mailbox that can be read.
    pub payload: Option<PayloadReport>,
}

impl Snapshot {
    /// What can be read without stopping the process. `dir` and `status` are those of one of its live threads.
    pub fn from_proc(pid: Pid, dir: &Dir, status: &Status) -> Self {
        Self {
            cmdline: dir.read("cmdline").or_log(pid, "read its command line").unwrap_or_default(),
            cpu_time: proc::cpu_time(pid),
            peak_rss_bytes: status.number("VmHWM").map(|kibibytes| kibibytes * 1024),
            payload: None,
        }
    }
}

/// Why the tracer has detached from a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseReason {
    /// Another tracer, such as a debugger, has asked for the process.
    OtherTracer,
    /// LeakSanitizer will trace the process when it exits.
    LeakSanitizer,
    /// The program would not gain its privilege while traced.
    Setuid,
    /// The user has asked for it, or the recording is over.
    Requested,
}
