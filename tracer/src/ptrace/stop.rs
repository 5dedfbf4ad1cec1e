//! A wait status, classified once. A stop is a value whose type knows the one right way to resume it.

use std::ops::Deref;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{c_int, c_uint};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::tracee::Tracee;
use crate::proc::failure::OrLog;

/// The stop signal of a syscall-stop under `PTRACE_O_TRACESYSGOOD`.
pub(super) const SYSCALL_TRAP: c_int = libc::SIGTRAP | 0x80;
/// Wait flags for threads as well as processes, but not for the children of this process's other threads.
pub const OWN_TRACEES: c_int = libc::__WALL | libc::__WNOTHREAD;

pub enum WaitStatus {
    Died(ExitStatus),
    /// A signal-delivery-stop. An untraced child that job control stopped looks the same.
    Signal(Stopped<Signal>),
    /// A group-stop, as after Ctrl-Z.
    Group(Stopped<Group>),
    /// A first stop, an interrupt or the end of a group-stop: only the tracer's own state tells which.
    Trap(Stopped<Plain>),
    Syscall(Stopped<Plain>),
    /// A fork, vfork or clone.
    Spawned(Stopped<WithTid>),
    Exec(Stopped<WithTid>),
    Exiting(Stopped<Plain>),
}

/// The status of any tracee, or `Ok(None)` if none is ready. The kernel scans every tracee.
pub fn try_wait_any() -> Result<Option<(Pid, WaitStatus)>, Errno> {
    try_wait(Pid::from_raw(-1))
}

/// The status of one tracee, or `Ok(None)` if it is not ready. nix's `waitpid` fails on real-time signals.
pub fn try_wait(tid: Pid) -> Result<Option<(Pid, WaitStatus)>, Errno> {
    let mut status = 0;
    // SAFETY: `status` is writable.
    let tid = Errno::result(unsafe {
        libc::waitpid(tid.as_raw(), &mut status, OWN_TRACEES | libc::WUNTRACED | libc::WNOHANG)
    })?;
    Ok((tid != 0).then(|| (Pid::from_raw(tid), classify(Tracee(Pid::from_raw(tid)), status))))
}

fn classify(tracee: Tracee, status: c_int) -> WaitStatus {
    if !libc::WIFSTOPPED(status) {
        return WaitStatus::Died(ExitStatus::from_raw(status));
    }
    match (status >> 16, libc::WSTOPSIG(status)) {
        (0, SYSCALL_TRAP) => WaitStatus::Syscall(Stopped { tracee, kind: Plain }),
        (0, signal) => WaitStatus::Signal(Stopped { tracee, kind: Signal(signal) }),
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => {
            WaitStatus::Group(Stopped { tracee, kind: Group(signal) })
        }
        (libc::PTRACE_EVENT_FORK..=libc::PTRACE_EVENT_CLONE, _) => {
            WaitStatus::Spawned(Stopped { tracee, kind: WithTid })
        }
        (libc::PTRACE_EVENT_EXEC, _) => WaitStatus::Exec(Stopped { tracee, kind: WithTid }),
        (libc::PTRACE_EVENT_EXIT, _) => WaitStatus::Exiting(Stopped { tracee, kind: Plain }),
        _ => WaitStatus::Trap(Stopped { tracee, kind: Plain }),
    }
}

#[must_use = "a stopped thread hangs until it is resumed"]
pub struct Stopped<K> {
    tracee: Tracee,
    kind: K,
}

/// Which end of a system call a syscall-stop is at. The wait status does not say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SyscallStop {
    Entry,
    Exit,
}

impl SyscallStop {
    /// The stop that follows this one.
    pub fn next(self) -> Self {
        match self {
            Self::Entry => Self::Exit,
            Self::Exit => Self::Entry,
        }
    }
}

/// A stop that carries nothing.
pub struct Plain;
pub struct Signal(c_int);
pub struct Group(c_int);
/// A fork, which names the child, or an exec, which names the thread that made it.
pub struct WithTid;

pub trait StopKind {
    /// `PTRACE_CONT` in a group-stop would undo Ctrl-Z.
    const STAYS_STOPPED: bool = false;

    fn signal_to_deliver(&self) -> c_int {
        0
    }
}

impl StopKind for Plain {}
impl StopKind for WithTid {}

impl StopKind for Group {
    const STAYS_STOPPED: bool = true;
}

impl StopKind for Signal {
    fn signal_to_deliver(&self) -> c_int {
        self.0
    }
}

#[derive(Clone, Copy)]
pub enum Resume {
    Run,
    ToNextSyscall,
}

impl<K: StopKind> Stopped<K> {
    pub fn resume(self, how: Resume) {
        let request = match how {
            _ if K::STAYS_STOPPED => libc::PTRACE_LISTEN,
            Resume::Run => libc::PTRACE_CONT,
            Resume::ToNextSyscall => libc::PTRACE_SYSCALL,
        };
        self.tracee.end_stop(request as c_uint, self.kind.signal_to_deliver()).or_log(self.tid(), "resume it");
    }

    /// Returns false if the thread is dying, and so is still our tracee.
    pub fn detach(self) -> bool {
        let result = self.tracee.end_stop(libc::PTRACE_DETACH as c_uint, self.kind.signal_to_deliver());
        result.or_log(self.tid(), "detach").is_some()
    }
}

impl Stopped<Plain> {
    /// At an exit stop: the signal that the thread is dying of, if it is.
    pub fn exit_signal(&self) -> Option<c_int> {
        let status = ptrace::getevent(self.tid()).or_log(self.tid(), "read its exit status")?;
        ExitStatus::from_raw(status as c_int).signal()
    }
}

impl Stopped<Signal> {
    pub fn signal(&self) -> c_int {
        self.kind.0
    }

    pub fn discard_signal(self) -> Stopped<Plain> {
        Stopped { tracee: self.tracee, kind: Plain }
    }

    pub fn info(&self) -> Result<libc::siginfo_t, Errno> {
        ptrace::getsiginfo(self.tid())
    }

    pub fn set_info(&self, info: &libc::siginfo_t) -> Result<(), Errno> {
        ptrace::setsiginfo(self.tid(), info)
    }

    /// Whether the signal is known to have been addressed to the process, rather than to one of its threads.
    pub fn is_for_whole_process(&self) -> bool {
        use libc::{SIGALRM, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTSTP, SIGWINCH, SIGXFSZ};
        let Ok(info) = self.info() else { return false };
        match info.si_code {
            // The kernel sends these two to the thread that made a write, with the code of a `kill`.
            libc::SI_USER => !matches!(self.signal(), SIGPIPE | SIGXFSZ),
            libc::SI_KERNEL => matches!(self.signal(), SIGHUP | SIGINT | SIGQUIT | SIGALRM | SIGTSTP | SIGWINCH),
            _ => false,
        }
    }

    /// The process that sent the signal, or `None` for the kernel. Fails for a child that is not traced.
    pub fn sender(&self) -> Result<Option<Pid>, Errno> {
        let info = self.info()?;
        // SAFETY: a signal that a process sent carries that process's pid.
        Ok((info.si_code <= 0).then(|| Pid::from_raw(unsafe { info.si_pid() })))
    }
}

impl Stopped<Group> {
    pub fn signal(&self) -> c_int {
        self.kind.0
    }
}

impl Stopped<WithTid> {
    pub fn other_tid(&self) -> Result<Pid, Errno> {
        ptrace::getevent(self.tid()).map(|tid| Pid::from_raw(tid as i32))
    }
}

impl<K> Deref for Stopped<K> {
    type Target = Tracee;

    fn deref(&self) -> &Tracee {
        &self.tracee
    }
}

/// Whether the signal's default action is a group-stop.
pub fn is_stop_signal(signal: c_int) -> bool {
    [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&signal)
}

/// Whether the signal is one that the CPU raises for a bad access or instruction.
pub fn is_fault(signal: c_int) -> bool {
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP].contains(&signal)
}

/// Whether the signal's default action is to dump core.
pub fn dumps_core(signal: c_int) -> bool {
    is_fault(signal) || [libc::SIGABRT, libc::SIGQUIT, libc::SIGSYS, libc::SIGXCPU, libc::SIGXFSZ].contains(&signal)
}
