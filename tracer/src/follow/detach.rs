//! Letting go of one process, and of the whole tree.

use std::mem::offset_of;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use forkline_payload::handoff::Mailbox;
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};

use super::remote::{Request, Subject};
use super::{Mode, Process, Tracer};
use crate::proc::{self, Dir};
use crate::stop::{self, Plain, Resume, StopKind, Stopped};
use crate::{Event, Observer, Pid, ReleaseReason};

/// How long finishing waits for half-patched threads, loaders that still need our files, and deaths under way.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Leaving {
    /// `None` if the tracer is about to end anyway. Then it is not reported.
    reason: Option<ReleaseReason>,
    /// Dropping these tells those who asked that it is done.
    waiters: Vec<Sender<()>>,
    examined: bool,
}

impl Leaving {
    fn new(reason: Option<ReleaseReason>) -> Self {
        Self { reason, waiters: Vec::new(), examined: false }
    }
}

/// The recording is over, and the tree is to run on untraced.
pub(super) struct Parting {
    signal: Option<Signal>,
    done: Option<Sender<()>>,
}

impl<O: Observer> Tracer<O> {
    pub(super) fn serve_requests(&mut self) {
        while let Some(request) = self.inbox.next() {
            match request {
                Request::Release { subject, reason, done } => {
                    if let Some(pid) = self.find(subject) {
                        self.release(pid, reason, Some(done));
                    }
                }
                Request::ReleaseAll { signal, done } => {
                    self.parting = Some(Parting { signal, done: Some(done) });
                    self.processes
                        .keys()
                        .copied()
                        .collect::<Vec<_>>()
                        .into_iter()
                        .for_each(|pid| self.part_with(pid, false));
                }
                Request::Attach { pids, done } => {
                    if self.finish_by.is_none() {
                        pids.into_iter().for_each(|pid| self.attach_or_report(pid));
                    }
                    self.unhooked.waiters.push(done);
                }
                Request::Finish => self.begin_finishing(),
            }
        }
    }

    /// A child that is born afterwards may be a handler's way of tidying up, so only SIGKILL goes to those.
    pub(super) fn part_with(&mut self, pid: Pid, is_newborn: bool) {
        let Some(Parting { signal, .. }) = self.parting else { return };
        if let Some(signal) = signal.filter(|&signal| !is_newborn || signal == Signal::SIGKILL) {
            let _ = kill(pid, signal);
        }
        self.release(pid, ReleaseReason::Requested, None);
    }

    pub(super) fn settle_parting(&mut self) {
        if let Some(parting) = self.parting.as_mut().filter(|_| self.processes.is_empty()) {
            parting.done = None;
            if self.root_status.is_some() {
                self.begin_finishing();
            }
        }
    }

    fn find(&self, subject: Subject) -> Option<Pid> {
        let task = match subject {
            Subject::Thread(tid) => self.tasks.get(&tid),
            Subject::InNamespace { tid, namespace } => self.tasks.values().find(|task| {
                let is_there = || proc::pid_namespace(&Dir::of(task.process)).is_none_or(|its| its == namespace);
                task.inner_tid == tid && (namespace == 0 || is_there())
            }),
        };
        task.map(|task| task.process)
    }

    fn release(&mut self, pid: Pid, reason: ReleaseReason, done: Option<Sender<()>>) {
        let Some(leaving) = self.mark_leaving(pid, reason) else { return };
        leaving.waiters.extend(done);
        for tid in self.processes[&pid].threads.clone() {
            self.interrupt_to_release(tid);
        }
    }

    fn interrupt_to_release(&mut self, tid: Pid) {
        if self.parting.is_some() {
            self.interrupts.interrupt_when_harmless(tid);
        } else {
            // A debugger is waiting, and would interrupt it anyway. This fails only for a thread that is dying.
            let _ = ptrace::interrupt(tid);
        }
    }

    /// For the stop at the start of a repeat. A detach wakes a stopped thread as a signal would, which here would cut the
    /// call short. So a thread that is leaving goes on to the stop at the call's end.
    pub(super) fn enter_repeat(&mut self, stop: Stopped<Plain>, pid: Pid) {
        if self.processes.get(&pid).is_some_and(|process| process.leaving.is_some()) {
            self.interrupt_to_release(stop.tid());
        }
        stop.resume(Resume::ToNextSyscall);
    }

    /// Each of its threads will be let go at its next stop.
    pub(super) fn mark_leaving(&mut self, pid: Pid, reason: ReleaseReason) -> Option<&mut Leaving> {
        Some(self.processes.get_mut(&pid)?.leaving.get_or_insert_with(|| Leaving::new(Some(reason))))
    }

    /// A process that gets ignored signals while we finish may get another as we end, with nobody to repeat its call.
    pub(super) fn leave_early_if_ignored(&mut self, stop: &Stopped<stop::Signal>) {
        if self.finish_by.is_some()
            && let Some(pid) = self.tasks.get(&stop.tid()).map(|task| task.process)
            && let Some(process) = self.processes.get_mut(&pid).filter(|process| !process.is_still_loading(pid))
            && Dir::of(stop.tid()).status().is_ok_and(|it| it.tells_of_handlers() && it.ignores(stop.signal()))
        {
            process.leaving.get_or_insert_with(|| Leaving::new(None));
        }
    }

    /// Returns the stop if the thread must stay a little longer.
    pub(super) fn detach_if_leaving<K: StopKind>(&mut self, stop: Stopped<K>) -> Option<Stopped<K>> {
        let Some(task) = self.tasks.get(&stop.tid()) else { return Some(stop) };
        let pid = task.process;
        let Some(leaving) = self.processes.get_mut(&pid).and_then(|process| process.leaving.as_mut()) else {
            return Some(stop);
        };
        if task.mode.is_stepping() || matches!(task.mode, Mode::Exited) {
            return Some(stop);
        }
        let needs_examining = !std::mem::replace(&mut leaving.examined, true);
        // A program that has yet to run would seem to have failed to load the payload.
        if needs_examining && matches!(leaving.reason, Some(ReleaseReason::OtherTracer | ReleaseReason::Requested)) {
            self.examine(&stop, pid);
        }
        let tid = stop.tid();
        if stop.detach().is_ok() {
            self.remove_task(tid);
            self.finish_release_if_due(pid);
        }
        None
    }

    /// A leader that has exited early cannot be detached. Its death is reported like that of a stranger.
    pub(super) fn finish_release_if_due(&mut self, pid: Pid) {
        let Some(Process { leaving: Some(Leaving { reason, examined: true, .. }), threads, .. }) =
            self.processes.get(&pid)
        else {
            return;
        };
        if threads.iter().all(|tid| *tid == pid && matches!(self.tasks[tid].mode, Mode::Exited)) {
            if let Some(reason) = *reason {
                self.observer.observe(pid, Event::Released(reason));
            }
            self.tasks.remove(&pid);
            self.processes.remove(&pid);
            self.unhooked.forget(pid);
            self.let_go.extend(self.root.is_none().then(|| (pid, Dir::of(pid).start_time())));
        }
    }

    fn begin_finishing(&mut self) {
        if self.finish_by.is_none() {
            self.finish_by = Some(Instant::now() + PATIENCE);
            let has_exited = |tid| matches!(self.tasks[tid].mode, Mode::Exited);
            let dying = self.processes.iter().filter(|(_, process)| process.threads.iter().all(has_exited));
            self.dying = dying.map(|(&pid, _)| pid).collect();
        }
    }

    fn is_out_of_time(&self) -> bool {
        self.finish_by.is_some_and(|limit| Instant::now() + PATIENCE / 4 > limit)
    }

    /// After [`Self::run`], what is left of the tree stays attached until this thread ends. This moves on whichever of
    /// its threads have stopped since, and does not wait.
    pub fn keep_moving(&mut self) {
        self.claim_overdue();
        self.deliver_held_signals();
        self.dispatch_ready();
    }

    /// The last step before this thread ends. It finishes again, for the threads that have stopped since [`Self::run`].
    pub fn finish(mut self) {
        self.finish_by = Some(Instant::now() + PATIENCE / 2);
        self.run();
    }

    /// Returns whether any thread had a report.
    fn dispatch_ready(&mut self) -> bool {
        let ready: Vec<_> = std::iter::from_fn(|| stop::next_report().ok().flatten()).collect();
        let had_any = !ready.is_empty();
        ready.into_iter().for_each(|(tid, report)| self.dispatch(tid, report));
        had_any
    }

    /// Our end is a detach too, so each thread that an ignored signal has woken must first be inside its repeat. A thread
    /// takes a signal and stops in one step, so a look at what is pending and then at the reports cannot miss it.
    pub(super) fn try_to_finish(&mut self) -> bool {
        if !self.may_finish() {
            return false;
        }
        if self.is_out_of_time() {
            return true;
        }
        let is_woken = |&tid: &Pid| Dir::of(tid).status().is_ok_and(|status| status.is_woken_by_ignored_signal());
        !self.repeats.are_starting() && !self.tasks.keys().any(is_woken) && !self.dispatch_ready()
    }

    fn may_finish(&self) -> bool {
        self.finish_by.is_some_and(|limit| {
            let needs_us = || {
                self.tasks.iter().any(|(tid, task)| task.mode.is_stepping() || self.interrupts.awaits(tid))
                    || !self.held_signals.is_empty()
                    || self.processes.iter().any(|(&pid, process)| process.is_still_loading(pid))
            };
            // This wait gives up early, so that a death that never comes cannot make us leave at a harmful moment.
            let awaits_death = !self.is_out_of_time() && self.dying.iter().any(|pid| self.processes.contains_key(pid));
            Instant::now() > limit || !(awaits_death || needs_us())
        })
    }
}

impl Process {
    fn is_still_loading(&self, pid: Pid) -> bool {
        let Some(mailbox) = self.mailbox.filter(|_| self.injected_at.is_some_and(|at| at.elapsed() < 5 * PATIENCE))
        else {
            return false;
        };
        Dir::of(pid).read_memory(mailbox + offset_of!(Mailbox, environ) as u64) == Some([0; 8])
    }
}
