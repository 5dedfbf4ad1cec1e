//! Signals and interrupts on their way to tracees, and the system calls that they interrupt.

pub mod held;
pub mod interrupts;

use nix::unistd::Pid;

use self::held::HeldSignals;
use self::interrupts::Interrupts;
use super::tracees::Tracees;
use crate::ptrace::restart::Restarts;
use crate::ptrace::tracee::Tracee;

#[derive(Default)]
pub struct Signals {
    pub held: HeldSignals,
    pub interrupts: Interrupts,
    pub restarts: Restarts,
}

impl Signals {
    /// Call it for every wait status, before anything else is done with that.
    pub fn note_status(&mut self, tid: Pid) {
        self.held.forget(tid);
        self.interrupts.note_status(tid);
        self.restarts.sleeps.sample_soon();
    }

    /// At a stop by `signal`, or with `None` at a trap: restarts the thread's call if only tracing interrupted it.
    pub fn hide_interruption(&mut self, tracee: &Tracee, signal: Option<i32>, tracees: &Tracees) {
        if tracees[tracee.tid()].state.is_running() {
            self.restarts.hide_interruption(tracee, signal, tracees.mailbox_of(tracee.tid()));
        }
    }

    pub fn has_timed_work(&self) -> bool {
        !self.held.is_empty() || self.interrupts.has_deferred()
    }
}
