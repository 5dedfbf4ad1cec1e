//! Decides when the tracer may end without harming a tracee.
//!
//! When the tracer's thread ends, the kernel detaches every tracee in whatever state it is.

use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::signals::Signals;
use super::tracees::{Process, Tracees};
use crate::inject::report::is_payload_loading;
use crate::proc::Dir;
use crate::ptrace::stop::{Signal, Stopped};

/// How long a shutdown waits for half-patched threads, loaders that still need our files, and deaths under way.
const TIMEOUT: Duration = Duration::from_secs(1);
/// The same for the last pass, just before the tracer's thread ends.
const LAST_PASS_TIMEOUT: Duration = Duration::from_millis(500);
/// This close to the deadline, only half-patched threads, held signals and loaders are still waited for.
const FINAL_STRETCH: Duration = Duration::from_millis(250);
/// A program that has not loaded the payload this long after its exec is not going to.
const LOAD_TIMEOUT: Duration = Duration::from_secs(5);

pub enum Readiness {
    NotYet,
    /// Nothing needs the tracer, unless a wait status is ready.
    Quiet,
    OutOfTime,
}

pub struct Shutdown {
    /// Once this is set, the loop ends as soon as nothing depends on it, and by this time at the latest.
    deadline: Option<Instant>,
    /// Processes that had exited when the shutdown began. The kernel gives a status only after tearing a process down.
    dying: Vec<Pid>,
    waits_for_request: bool,
}

impl Shutdown {
    pub fn new(waits_for_request: bool) -> Self {
        Self { deadline: None, dying: Vec::new(), waits_for_request }
    }

    /// Whether the tracer runs on with no tracee, because it may be asked to attach to more.
    pub fn waits_for_request(&self) -> bool {
        self.waits_for_request
    }

    pub fn has_begun(&self) -> bool {
        self.deadline.is_some()
    }

    /// Does nothing if the shutdown has begun already.
    pub fn begin(&mut self, tracees: &Tracees) {
        if self.has_begun() {
            return;
        }
        self.deadline = Some(Instant::now() + TIMEOUT);
        let has_exited = |&tid: &Pid| tracees[tid].state.has_exited();
        let dying = tracees.processes().iter().filter(|(_, process)| process.threads().iter().all(has_exited));
        self.dying = dying.map(|(&pid, _)| pid).collect();
    }

    pub fn begin_last_pass(&mut self) {
        self.deadline = Some(Instant::now() + LAST_PASS_TIMEOUT);
    }

    /// A process that gets ignored signals during the shutdown may get another just as the tracer ends, with nobody to
    /// restart its call. So it is detached now.
    pub fn detach_early_if_ignored(&self, stop: &Stopped<Signal>, tracees: &mut Tracees) {
        if self.has_begun()
            && let Some(pid) = tracees.thread(stop.tid()).map(|thread| thread.process)
            && let Some(process) = tracees.process_mut(pid)
            && !is_still_loading(pid, process)
            && Dir::of(stop.tid())
                .status()
                .is_ok_and(|status| status.has_signal_masks() && status.ignores(stop.signal()))
        {
            process.begin_detaching(None);
        }
    }

    pub fn readiness(&self, tracees: &Tracees, signals: &Signals) -> Readiness {
        let Some(deadline) = self.deadline else { return Readiness::NotYet };
        let is_in_final_stretch = || Instant::now() + FINAL_STRETCH > deadline;
        // This wait gives up early, so that a death that never comes cannot make us leave at a harmful moment.
        let awaits_death = !is_in_final_stretch() && self.dying.iter().any(|&pid| tracees.process(pid).is_some());
        if Instant::now() <= deadline && (awaits_death || is_tracer_needed(tracees, signals)) {
            return Readiness::NotYet;
        }
        if is_in_final_stretch() {
            return Readiness::OutOfTime;
        }
        // The tracer's end is a detach too, so a thread that an ignored signal has woken must first be in its restart.
        let is_woken = |&tid: &Pid| Dir::of(tid).status().is_ok_and(|status| status.is_woken_by_ignored_signal());
        if signals.restarts.are_starting() || tracees.threads().keys().any(is_woken) {
            return Readiness::NotYet;
        }
        Readiness::Quiet
    }
}

fn is_tracer_needed(tracees: &Tracees, signals: &Signals) -> bool {
    tracees.threads().iter().any(|(&tid, thread)| thread.state.is_stepping() || signals.interrupts.is_in_flight(tid))
        || !signals.held.is_empty()
        || tracees.processes().iter().any(|(&pid, process)| is_still_loading(pid, process))
}

fn is_still_loading(pid: Pid, process: &Process) -> bool {
    let Some(mailbox) = process.mailbox else { return false };
    process.injected_at.is_some_and(|at| at.elapsed() < LOAD_TIMEOUT) && is_payload_loading(&Dir::of(pid), mailbox)
}
