//! Processes that die of a signal: who sent it, and which thread took it.
//!
//! Only an exit stop shows that a signal was fatal, and by then its sender is gone. So each delivery is remembered.

mod evidence;
pub mod hold;
pub mod sender;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGCONT, SIGKILL, SIGURG, SIGWINCH};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use self::evidence::{has_killed_itself, sender_at};
use self::hold::{Budget, Holds};
use self::sender::Sender;
use super::event::{Dying, Event, FatalSignal, Observer};
use super::tracees::Tracees;
use crate::proc::Dir;
use crate::ptrace::restart::Restarts;
use crate::ptrace::stop::{Plain, Signal, Stopped, dumps_core, is_stop_signal};

/// How long a handler may take to raise its signal again. It allows for a graceful shutdown of a minute.
const MAX_RERAISE_DELAY: Duration = Duration::from_secs(90);

/// The latest time that a process took one signal.
struct Delivery {
    tid: Pid,
    sender: Sender,
    is_reraised: bool,
    /// When the signal came from `sender`.
    time: Instant,
}

impl Delivery {
    /// `earlier` is the process's last delivery of the same signal.
    fn new(tid: Pid, sender: Sender, time: Instant, earlier: Option<Self>) -> Self {
        match earlier.filter(|earlier| time - earlier.time <= MAX_RERAISE_DELAY) {
            // A handler has tidied up and raised the signal again, as Python's `faulthandler` does.
            Some(first) if sender == Sender::Itself && first.sender != Sender::Itself => {
                Self { tid, is_reraised: true, ..first }
            }
            _ => Self { tid, sender, is_reraised: false, time },
        }
    }

    /// `relayed` is who last sent forkline this signal.
    fn as_fatal(&self, relayed: Option<&Sender>) -> FatalSignal {
        let sender = relayed.filter(|_| self.sender == Sender::Forkline).unwrap_or(&self.sender).clone();
        FatalSignal::Sent { sender, is_reraised: self.is_reraised }
    }
}

#[derive(Default)]
struct ProcessSignals {
    deliveries: FxHashMap<i32, Delivery>,
    /// The signal with which some thread has reached its exit stop.
    dying_of: Option<i32>,
    is_reported: bool,
}

#[derive(Default)]
pub struct Deaths {
    processes: FxHashMap<Pid, ProcessSignals>,
    /// Who sent each signal that this process has passed on.
    relayed: FxHashMap<i32, Sender>,
    pub holds: Holds,
    /// Crashes have a budget of their own, which routine deaths cannot use up.
    crash_budget: Budget,
    other_budget: Budget,
}

impl Deaths {
    pub fn note_relayed(&mut self, signal: i32, sender: Sender) {
        self.relayed.insert(signal, sender);
    }

    /// Call it for each signal that a thread is to get.
    pub fn note_delivery(&mut self, stop: &Stopped<Signal>, tracees: &Tracees) {
        let (tid, signal) = (stop.tid(), stop.signal());
        if matches!(signal, SIGCHLD | SIGCONT | SIGURG | SIGWINCH) || is_stop_signal(signal) {
            return;
        }
        let Some(sender) = sender_at(stop, tracees) else { return };
        let deliveries = &mut self.processes.entry(tracees[tid].process).or_default().deliveries;
        let delivery = Delivery::new(tid, sender, Instant::now(), deliveries.remove(&signal));
        deliveries.insert(signal, delivery);
    }

    /// Reports a fatal signal that no exit stop has shown. A thread that is killed in another stop moves on to its exit
    /// stop by itself, and the tracer may then end that in the belief that it is the other.
    pub fn on_end(&mut self, pid: Pid, status: ExitStatus, observer: &mut impl Observer) {
        let process = self.processes.remove(&pid).unwrap_or_default();
        let fatal = match status.signal().filter(|_| !process.is_reported) {
            Some(SIGKILL) => Some(FatalSignal::Sigkill { groups: Vec::new() }),
            Some(signal) => process.deliveries.get(&signal).map(|it| it.as_fatal(self.relayed.get(&signal))),
            None => None,
        };
        if let Some(fatal) = fatal {
            observer.observe(pid, Event::FatalSignal(Box::new(fatal)));
        }
    }

    /// For a process that has been detached or has made an exec.
    pub fn forget(&mut self, pid: Pid) {
        self.processes.remove(&pid);
    }

    /// At an exit stop: reports a fatal signal. Returns whether this thread took it, and is to be held.
    pub fn on_exiting(&mut self, stop: &Stopped<Plain>, tracees: &Tracees, observer: &mut impl Observer) -> bool {
        let Some(signal) = stop.exit_signal() else { return false };
        let (tid, pid) = (stop.tid(), tracees[stop.tid()].process);
        let process = self.processes.entry(pid).or_default();
        let is_first = process.dying_of.replace(signal) != Some(signal);
        let delivery = process.deliveries.get(&signal);
        let has_taken_it = match delivery {
            Some(delivery) => delivery.tid == tid,
            None if signal == SIGKILL => {
                tid == pid || (is_first && tracees.thread(pid).is_none_or(|leader| leader.state.has_exited()))
            }
            // A signal with no delivery stop, such as seccomp's, may have ended only this thread or begun in another.
            None => is_first && tracees.processes()[&pid].threads().len() == 1,
        };
        let fatal = match delivery {
            Some(delivery) => has_taken_it.then(|| delivery.as_fatal(self.relayed.get(&signal))),
            None if signal != SIGKILL => has_taken_it.then_some(FatalSignal::sent_by(Sender::Kernel)),
            None if has_killed_itself(stop, tracees) => Some(FatalSignal::sent_by(Sender::Itself)),
            None => is_first.then(|| FatalSignal::Sigkill { groups: Dir::of(tid).status_or_empty().groups() }),
        };
        if let Some(fatal) = fatal {
            process.is_reported = true;
            observer.observe(pid, Event::FatalSignal(Box::new(fatal)));
        }
        let budget = if dumps_core(signal) { &mut self.crash_budget } else { &mut self.other_budget };
        has_taken_it && (tracees.root.is(pid) || budget.try_spend())
    }

    /// Takes the exit stop of the thread that took a fatal signal, and reports that.
    pub fn hold(&mut self, stop: Stopped<Plain>, pid: Pid, restarts: &Restarts, observer: &mut impl Observer) {
        let (tid, registers) = (stop.tid(), restarts.program_registers(&stop));
        let registers = registers.and_then(|registers| registers.for_unwinding());
        observer.observe(pid, Event::Dying(Box::new(Dying { tid, registers, hold: self.holds.add(stop) })));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_signal_counts_as_raised_again() {
        let (tid, start) = (Pid::this(), Instant::now());
        let raise_after = |seconds| {
            let first = Delivery::new(tid, Sender::Terminal, start, None);
            let second = Delivery::new(tid, Sender::Itself, start + Duration::from_secs(seconds), Some(first));
            (second.sender, second.is_reraised)
        };
        assert_eq!(raise_after(60), (Sender::Terminal, true));
        assert_eq!(raise_after(3600), (Sender::Itself, false));
    }
}
