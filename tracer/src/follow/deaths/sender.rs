//! Where a signal came from.

use libc::{SIGINT, SIGQUIT};
use nix::unistd::Pid;

use crate::proc::Dir;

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

    pub(super) fn in_kernel(signal: i32) -> Self {
        if matches!(signal, SIGINT | SIGQUIT) { Self::Terminal } else { Self::Kernel }
    }
}
