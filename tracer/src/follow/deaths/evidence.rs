//! Works out who sent a signal, from what a stopped thread shows.

use libc::{SI_KERNEL, SI_QUEUE, SI_TKILL, SI_USER, SIGKILL, SIGPIPE, SIGXFSZ};
use nix::unistd::{Pid, getpid};

use super::sender::Sender;
use crate::follow::tracees::Tracees;
use crate::proc::Dir;
use crate::ptrace::stop::{Signal, Stopped, is_fault};
use crate::ptrace::tracee::Tracee;

/// `None` if the thread has been killed.
pub(super) fn sender_at(stop: &Stopped<Signal>, tracees: &Tracees) -> Option<Sender> {
    let (info, signal) = (stop.info().ok()?, stop.signal());
    match info.si_code {
        SI_USER | SI_QUEUE | SI_TKILL => {}
        SI_KERNEL => return Some(Sender::in_kernel(signal)),
        // SAFETY: a fault's `siginfo` has an address.
        1.. if is_fault(signal) => return Some(Sender::Fault { address: unsafe { info.si_addr() } as u64 }),
        _ => return Some(Sender::Kernel),
    }
    // SAFETY: with these codes, the `siginfo` has the sender's pid.
    let sender = Pid::from_raw(unsafe { info.si_pid() });
    let pid = tracees[stop.tid()].process;
    let inner_pid = inner_pid(pid, tracees);
    Some(if sender == inner_pid {
        // The kernel sends these two in the name of the process that made the write.
        let is_for_write = info.si_code == SI_USER
            && matches!(signal, SIGPIPE | SIGXFSZ)
            && stop.registers().ok()?.syscall() != Some(libc::SYS_kill);
        if is_for_write { Sender::Kernel } else { Sender::Itself }
    } else if sender.as_raw() <= 0 {
        Sender::OutsideNamespace
    } else if inner_pid != pid {
        Sender::InNamespace { pid: sender }
    } else if sender == getpid() {
        Sender::Forkline
    } else {
        let comm = if tracees.process(sender).is_some() { None } else { Dir::of(sender).comm().ok() };
        Sender::Process { pid: sender, comm }
    })
}

fn inner_pid(pid: Pid, tracees: &Tracees) -> Pid {
    let of_leader = tracees.thread(pid).map(|leader| leader.inner_tid);
    of_leader.or_else(|| tracees.process(pid)?.inner_pid).unwrap_or(pid)
}

/// At an exit stop: whether the thread is on its way out of a call that sent SIGKILL to its own process.
pub(super) fn has_killed_itself(tracee: &Tracee, tracees: &Tracees) -> bool {
    let Some(registers) = tracee.registers().ok().filter(|registers| registers.result() == 0) else { return false };
    let thread = &tracees[tracee.tid()];
    let pid = inner_pid(thread.process, tracees);
    let [target, second, third, ..] = registers.arguments().map(|argument| argument as i32);
    match registers.syscall() {
        Some(libc::SYS_kill) => second == SIGKILL && [0, pid.as_raw(), -pid.as_raw()].contains(&target),
        Some(libc::SYS_tkill) => second == SIGKILL && target == thread.inner_tid.as_raw(),
        Some(libc::SYS_tgkill) => third == SIGKILL && target == pid.as_raw(),
        _ => false,
    }
}
