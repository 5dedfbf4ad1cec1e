//! Samples running threads by interrupting them, for machines that deny perf events.
//!
//! An interrupt cuts a system call short as an ignored signal does, and `ptrace::restart` finishes the call. The parts
//! here avoid the moments at which that would not be enough.

mod backoff;
pub mod copy;
mod pauses;
mod redirects;
mod schedule;
mod thread;

use std::sync::mpsc::SyncSender;
use std::time::Duration;

use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use self::copy::StackCopy;
use self::pauses::Pauses;
use self::redirects::Redirects;
use self::schedule::Schedule;
use self::thread::SampledThread;
use super::signals::Signals;
use super::signals::interrupts::Interrupts;
use super::tracees::Tracees;
use crate::proc::Dir;
use crate::ptrace::restart::Restarts;
use crate::ptrace::stop::{Plain, Signal, Stopped};
use crate::ptrace::tracee::Tracee;

pub struct Sampler {
    /// `None` until the first request.
    copies: Option<SyncSender<StackCopy>>,
    schedule: Schedule,
    /// Every live thread that has been looked at, even if it is no longer wanted.
    threads: FxHashMap<Pid, SampledThread>,
    pauses: Pauses,
    redirects: Redirects,
}

impl Sampler {
    pub fn new() -> Self {
        Self {
            copies: None,
            schedule: Schedule::new(),
            threads: FxHashMap::default(),
            pauses: Pauses::default(),
            redirects: Redirects::default(),
        }
    }

    pub fn replace(&mut self, tids: Vec<Pid>, period: Duration, copies: SyncSender<StackCopy>) {
        for tid in self.schedule.tids() {
            if let Some(thread) = self.threads.get_mut(tid).filter(|_| !tids.contains(tid)) {
                thread.files.close();
            }
        }
        self.schedule.replace(tids, period);
        self.copies = Some(copies);
    }

    pub fn stop(&mut self) {
        self.schedule.replace(Vec::new(), self.schedule.period());
    }

    /// How soon the loop must run again, unless there is nothing to do.
    pub fn time_to_work(&self) -> Option<Duration> {
        self.schedule.time_to_round().into_iter().chain(self.pauses.time_to_poll()).min()
    }

    /// `awaits_hooks` says whether a process is still to be injected after an attach.
    pub fn interrupt_if_due(&mut self, tracees: &Tracees, signals: &mut Signals, awaits_hooks: impl Fn(Pid) -> bool) {
        self.schedule.run_if_due(|tid| {
            let Some(thread) = tracees.thread(tid).filter(|thread| thread.state.is_running()) else { return false };
            let pid = thread.process;
            let is_detaching = tracees.process(pid).is_none_or(|process| process.detaching.is_some());
            let is_stopping = signals.restarts.is_stepping(tid) || signals.interrupts.is_in_flight(tid);
            if is_detaching || is_stopping || awaits_hooks(pid) || self.pauses.has(pid) {
                return false;
            }
            let thread = self.threads.entry(tid).or_insert_with(|| SampledThread::new(tid));
            thread.files.keep_open();
            if !thread.prepare_interrupt(tid, &mut signals.restarts.sleeps) {
                return false;
            }
            signals.interrupts.interrupt(tid);
            signals.restarts.forget_earlier_calls(tid);
            true
        });
    }

    /// Call it after `Signals::hide_interruption`, which restarts any call that the interrupt has cut short.
    pub fn on_trap(&mut self, tracee: &Tracee, tracees: &Tracees, restarts: &Restarts) {
        if self.threads.get_mut(&tracee.tid()).is_some_and(SampledThread::take_interrupt) {
            self.copy(tracee, tracees, restarts);
        }
    }

    /// A thread is not interrupted in a restarted call. So if that has used a CPU for long, it is sampled at its end.
    pub fn on_restart_ended(&mut self, tracee: &Tracee, tracees: &Tracees, restarts: &Restarts) {
        let (tid, period) = (tracee.tid(), self.schedule.period());
        if self.schedule.tids().contains(&tid) && self.threads.get(&tid).is_some_and(|it| it.has_run_for(period)) {
            self.copy(tracee, tracees, restarts);
        }
    }

    fn copy(&mut self, tracee: &Tracee, tracees: &Tracees, restarts: &Restarts) {
        let tid = tracee.tid();
        if tracees[tid].state.is_running()
            && let Some((thread, copies)) = self.threads.get_mut(&tid).zip(self.copies.as_ref())
            && let Some(registers) = restarts.program_registers(tracee)
        {
            // The tracer never waits. The CPU time of a copy that is dropped goes to the next.
            let _ = copies.try_send(thread.copy(tracee, tracees[tid].process, &registers));
        }
    }

    /// Returns whether the signal has been passed to another thread, so that this one must not get it.
    pub fn on_signal(&mut self, stop: &Stopped<Signal>, tracees: &Tracees) -> bool {
        let (tid, pid) = (stop.tid(), tracees[stop.tid()].process);
        let Some(process) = tracees.process(pid).filter(|_| self.copies.is_some()) else { return false };
        self.redirects.restore(stop);
        self.pauses.on_signal(stop, pid, process.threads().len() > 1);
        tid != pid
            && process.detaching.is_none()
            && tracees.thread(pid).is_some_and(|leader| leader.state.is_running())
            && self.schedule.tids().iter().any(|sampled| process.threads().contains(sampled))
            && self.redirects.redirect(stop, pid)
    }

    /// At the exit stop of the last thread of `pid`: stops sampling its parent until that has been sent its SIGCHLD.
    pub fn on_process_exiting(&mut self, pid: Pid, tracees: &Tracees) {
        if self.copies.is_some()
            && let Some(parent) = Dir::of(pid).status_or_empty().pid_field("PPid")
            && tracees.process(parent).is_some_and(|process| process.threads().len() > 1)
        {
            self.pauses.on_exiting(pid, parent);
        }
    }

    /// Takes an exit stop, or returns it if no thread of the parent's is in the middle of a sample.
    pub fn delay_exit(
        &mut self,
        stop: Stopped<Plain>,
        tracees: &Tracees,
        interrupts: &Interrupts,
    ) -> Option<Stopped<Plain>> {
        let parent = self.pauses.parent_of(tracees[stop.tid()].process);
        let Some(parent) = parent.filter(|&parent| is_being_sampled(parent, &self.threads, tracees, interrupts)) else {
            return Some(stop);
        };
        self.pauses.delay_exit(stop, parent);
        None
    }

    pub fn take_due_exits(&mut self, tracees: &Tracees, interrupts: &Interrupts) -> Vec<Stopped<Plain>> {
        self.pauses.take_due_exits(|parent| is_being_sampled(parent, &self.threads, tracees, interrupts))
    }

    /// For a thread that has ended, has been detached or has made an exec.
    pub fn forget(&mut self, tid: Pid) {
        self.threads.remove(&tid);
        self.pauses.forget(tid);
        self.redirects.forget(tid);
    }
}

/// Whether some thread of the process is between a sample's interrupt and its return to the program.
fn is_being_sampled(
    pid: Pid,
    threads: &FxHashMap<Pid, SampledThread>,
    tracees: &Tracees,
    interrupts: &Interrupts,
) -> bool {
    let is_in_sample =
        |&tid: &Pid| threads.get(&tid).is_some_and(|it| interrupts.is_in_flight(tid) || it.is_resuming());
    tracees.process(pid).is_some_and(|process| process.threads().iter().any(is_in_sample))
}
