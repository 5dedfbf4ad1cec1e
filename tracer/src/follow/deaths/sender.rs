//! Where a signal came from.

use libc::{SI_KERNEL, SI_QUEUE, SI_TKILL, SI_USER, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGXFSZ};
use nix::unistd::{Pid, getpid};

use crate::follow::tracees::Tracees;
use crate::proc::Dir;
use crate::ptrace::stop::{Signal, Stopped, is_fault};
use crate::ptrace::tracee::Tracee;

/// Where a signal came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sender {
    /// The process that got it.
    Itself,
    /// Another process, which may have ended.
    Process {
        /// Its pid in our PID namespace.
        pid: Pid,
        /// Its name, if it was alive and not traced.
        comm: Option<Vec<u8>>,
    },
    /// Another process in the receiver's PID namespace, which is not ours.
    InNamespace {
        /// Its pid in that namespace.
        pid: Pid,
    },
    /// A process outside the receiver's PID namespace.
    OutsideNamespace,
    /// This process, for a reason of its own.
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
}

impl Sender {
    /// For a signal that this process has taken, with these fields in its `siginfo`.
    pub(in crate::follow) fn of_own_signal(signal: i32, pid: Pid, is_from_kernel: bool) -> Self {
        match pid.as_raw() {
            _ if is_from_kernel => Self::in_kernel(signal),
            0 => Self::OutsideNamespace,
            _ => Self::Process { pid, comm: Dir::of(pid).comm().ok() },
        }
    }

    fn in_kernel(signal: i32) -> Self {
        if matches!(signal, SIGINT | SIGQUIT) { Self::Terminal } else { Self::Kernel }
    }

    /// `None` if the thread has been killed.
    pub(super) fn at(stop: &Stopped<Signal>, tracees: &Tracees) -> Option<Self> {
        let (info, signal) = (stop.info().ok()?, stop.signal());
        match info.si_code {
            SI_USER | SI_QUEUE | SI_TKILL => {}
            SI_KERNEL => return Some(Self::in_kernel(signal)),
            // SAFETY: a fault's `siginfo` has an address.
            1.. if is_fault(signal) => return Some(Self::Fault { address: unsafe { info.si_addr() } as u64 }),
            _ => return Some(Self::Kernel),
        }
        // SAFETY: with these codes, the `siginfo` has the sender's pid.
        let (sender, pid) = (Pid::from_raw(unsafe { info.si_pid() }), tracees[stop.tid()].process);
        let inner_pid = inner_pid(pid, tracees);
        Some(if sender == inner_pid {
            // The kernel sends these two in the name of the process that made the write.
            let is_for_write = info.si_code == SI_USER
                && matches!(signal, SIGPIPE | SIGXFSZ)
                && stop.registers().ok()?.syscall() != Some(libc::SYS_kill);
            if is_for_write { Self::Kernel } else { Self::Itself }
        } else if sender.as_raw() <= 0 {
            Self::OutsideNamespace
        } else if inner_pid != pid {
            Self::InNamespace { pid: sender }
        } else if sender == getpid() {
            Self::Forkline
        } else {
            let comm = if tracees.process(sender).is_some() { None } else { Dir::of(sender).comm().ok() };
            Self::Process { pid: sender, comm }
        })
    }
}

fn inner_pid(pid: Pid, tracees: &Tracees) -> Pid {
    let of_leader = tracees.thread(pid).map(|leader| leader.inner_tid);
    of_leader.or_else(|| tracees.process(pid)?.inner_pid).unwrap_or(pid)
}

/// At an exit stop: whether the thread is on its way out of a call that sent SIGKILL to its own process.
pub(super) fn has_killed_itself(tracee: &Tracee, tracees: &Tracees) -> bool {
    let Some(registers) = tracee.registers().ok().filter(|registers| registers.result() == 0) else { return false };
    let thread = &tracees[tracee.tid()];
    let (pid, [target, second, third, ..]) =
        (inner_pid(thread.process, tracees), registers.arguments().map(|it| it as i32));
    match registers.syscall() {
        Some(libc::SYS_kill) => second == SIGKILL && [0, pid.as_raw(), -pid.as_raw()].contains(&target),
        Some(libc::SYS_tkill) => second == SIGKILL && target == thread.inner_tid.as_raw(),
        Some(libc::SYS_tgkill) => third == SIGKILL && target == pid.as_raw(),
        _ => false,
    }
}
