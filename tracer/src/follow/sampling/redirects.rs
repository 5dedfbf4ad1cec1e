//! Gives the leader a signal that another thread has taken only because of a sample.
//!
//! The kernel gives a process's signal to the leader if it can, and programs rely on that: Python runs its handlers
//! only there, and would sleep through a Ctrl-C that another thread took. But a thread that is resumed from a stop
//! takes whatever is waiting, and the kernel passes over a leader that is stopped.

use nix::errno::Errno;
use nix::unistd::Pid;

use crate::proc::Dir;
use crate::proc::failure::OrLog;
use crate::ptrace::stop::{Signal, Stopped};

/// A leader that takes its signals with `sigwait` never stops for them.
const MAX_UNDER_WAY: usize = 64;

/// The signals that are on their way to leaders, oldest first, each as it was first sent.
#[derive(Default)]
pub struct Redirects(Vec<(Pid, libc::siginfo_t)>);

impl Redirects {
    /// Returns whether the signal has been sent to `leader`, so that this thread must not get it.
    pub fn redirect(&mut self, stop: &Stopped<Signal>, leader: Pid) -> bool {
        let signal = stop.signal();
        let Some(info) = stop.info().ok().filter(|_| stop.is_for_whole_process()) else { return false };
        let status = Dir::of(leader).status_or_empty();
        if !status.catches(signal) || status.blocks(signal) || status.has_exited() {
            return false;
        }
        // SAFETY: `tgkill` touches no memory.
        let sent = Errno::result(unsafe { libc::syscall(libc::SYS_tgkill, leader.as_raw(), leader.as_raw(), signal) });
        if sent.or_log(leader, "pass it another thread's signal").is_none() {
            return false;
        }
        if self.0.len() == MAX_UNDER_WAY {
            self.0.remove(0);
        }
        self.0.push((leader, info));
        true
    }

    /// If this is a signal that was redirected, gives it back its sender and its value.
    pub fn restore(&mut self, stop: &Stopped<Signal>) {
        let is_same = |(leader, info): &(Pid, libc::siginfo_t)| *leader == stop.tid() && info.si_signo == stop.signal();
        if let Some(position) = self.0.iter().position(is_same) {
            stop.set_info(&self.0.remove(position).1).or_log(stop.tid(), "restore a signal's sender");
        }
    }

    pub fn forget(&mut self, tid: Pid) {
        self.0.retain(|(leader, _)| *leader != tid);
    }
}
