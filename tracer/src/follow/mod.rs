//! Follows a process tree.
//!
//! [`Tracer`] owns one part for each job. This file has the loop, and `dispatch` has what happens at each kind of stop.
//! Only these two know all the parts, and so only they fix the order in which the parts act.

mod attach;
mod births;
pub mod deaths;
mod detach;
mod dispatch;
pub mod event;
mod exec;
mod failed_execs;
mod injection;
pub mod launch;
pub mod requests;
mod root;
pub mod sampling;
mod setuid;
mod shutdown;
mod signals;
mod snapshot;
mod tracees;
mod wait;

use std::process::ExitStatus;
use std::time::Duration;

use nix::unistd::Pid;

use self::attach::{Attacher, Rescans};
use self::births::Births;
use self::deaths::Deaths;
use self::detach::Detacher;
use self::event::Observer;
use self::injection::Injections;
use self::launch::Root;
use self::requests::{Request, RequestReceiver};
use self::sampling::Sampler;
use self::shutdown::{Readiness, Shutdown};
use self::signals::Signals;
use self::tracees::{State, Thread, Tracees};
use self::wait::idle::Idler;
use crate::inject::injector::Injector;
use crate::proc::Dir;
use crate::ptrace::attach_error::AttachError;
use crate::ptrace::stop;

/// How often the loop runs while some part is waiting for a time.
const TICK: Duration = Duration::from_millis(2);

/// Follows a tree. It must stay on the thread that started the root or attached: ptrace answers only to that thread.
pub struct Tracer<O> {
    observer: O,
    requests: RequestReceiver,
    tracees: Tracees,
    births: Births,
    rescans: Rescans,
    injections: Injections,
    signals: Signals,
    sampler: Sampler,
    deaths: Deaths,
    detacher: Detacher,
    shutdown: Shutdown,
}

impl<O: Observer> Tracer<O> {
    /// A tracer for `root` and its descendants. Without an injector, it only follows.
    pub fn new(root: &Root, injector: Option<Injector>, observer: O, requests: RequestReceiver) -> Self {
        let mut tracees = Tracees::new(Some(root.pid));
        if root.denial.is_none() {
            tracees.add_thread(root.pid, Thread { process: root.pid, inner_tid: root.pid, state: State::Running });
        }
        Self { tracees, ..Self::without_root(injector, observer, requests, false) }
    }

    /// A tracer for [`Self::attach`]. If it `expects_more` requests to attach, it runs until it is told to finish.
    pub fn without_root(
        injector: Option<Injector>,
        observer: O,
        requests: RequestReceiver,
        expects_more: bool,
    ) -> Self {
        Self {
            observer,
            requests,
            tracees: Tracees::new(None),
            births: Births::default(),
            rescans: Rescans::default(),
            injections: Injections::new(injector),
            signals: Signals::default(),
            sampler: Sampler::new(),
            deaths: Deaths::default(),
            detacher: Detacher::default(),
            shutdown: Shutdown::new(expects_more),
        }
    }

    /// Seizes a running process, named by any of its threads, and its descendants. A descendant that is refused is
    /// reported to the observer, and is no error.
    pub fn attach(&mut self, pid: Pid) -> Result<(), AttachError> {
        self.attacher().attach(pid)
    }

    /// Runs until no tracee and no child is left, or until told to finish. Returns the root's status if it has ended.
    /// The kernel detaches the remaining tracees when this thread ends, which unlike `PTRACE_DETACH` needs no stop.
    pub fn run(&mut self) -> Option<ExitStatus> {
        let (mut batch, mut idler) = (Vec::new(), Idler::new());
        loop {
            self.serve_requests();
            self.do_timed_work();
            if self.try_to_finish() {
                return self.tracees.root.status();
            }
            let has_no_children = self.tracees.collect_statuses(&mut batch).is_err();
            if !batch.is_empty() {
                for (tid, status) in batch.drain(..) {
                    idler.note_status(&status);
                    self.dispatch(tid, status);
                }
            } else if has_no_children && !self.shutdown.waits_for_request() {
                return self.tracees.root.status();
            } else {
                self.idle(&mut idler);
            }
        }
    }

    /// Resumes the threads that have stopped, without waiting. Call it often between [`Self::run`] and
    /// [`Self::finish`], because the rest of the tree stays attached until this thread ends.
    pub fn poll(&mut self) {
        self.resume_overdue_children();
        self.deliver_held_signals();
        self.resume_held_exits();
        self.dispatch_ready();
    }

    /// The last step before this thread ends. It shuts down again, for the threads that have stopped since
    /// [`Self::run`]. Returns whether any are still attached.
    pub fn finish(mut self) -> bool {
        self.shutdown.begin_last_pass();
        self.run();
        !self.tracees.threads().is_empty()
    }

    fn serve_requests(&mut self) {
        while let Some(request) = self.requests.next() {
            let interrupts = &mut self.signals.interrupts;
            match request {
                Request::Release { thread, reason, done } => {
                    if let Some(pid) = self.tracees.find_process(thread) {
                        self.detacher.request(pid, reason, Some(done), &mut self.tracees, interrupts);
                    }
                }
                Request::ReleaseAll { signal, done } => {
                    self.detacher.request_all(signal, done, &mut self.tracees, interrupts);
                }
                Request::Attach { pids, done } => {
                    if !self.shutdown.has_begun() {
                        for pid in pids {
                            self.attacher().attach_or_report(pid);
                        }
                    }
                    self.injections.pending.notify_when_settled(done);
                }
                Request::Sample { tids, period, copies } => self.sampler.replace(tids, period, copies),
                Request::NoteRelayed { signal, sender } => self.deaths.note_relayed(signal, sender),
                Request::Finish => self.shutdown.begin(&self.tracees),
            }
        }
    }

    fn do_timed_work(&mut self) {
        self.resume_overdue_children();
        self.deliver_held_signals();
        self.resume_held_exits();
        let is_shutting_down = self.shutdown.has_begun();
        self.attacher().rescan_if_due(is_shutting_down);
        self.injections.pending.interrupt_if_due(&self.tracees, &mut self.signals.interrupts, is_shutting_down);
        self.signals.interrupts.retry_deferred(|tid| self.tracees.has_thread(tid));
        if self.detacher.complete_all_if_due(&self.tracees) && self.tracees.root.status().is_some() {
            self.shutdown.begin(&self.tracees);
        }
        self.signals.restarts.interrupt_overdue();
        self.signals.restarts.sleeps.sample_if_due(self.tracees.threads());
        if self.shutdown.has_begun() || self.detacher.is_detaching_all() {
            self.sampler.stop();
        }
        self.sampler.interrupt_if_due(&self.tracees, &mut self.signals, |pid| self.injections.pending.contains(pid));
    }

    /// Returns whether the loop may end. A thread takes a signal and stops in one step, so checking first for pending
    /// signals and then for statuses cannot miss one.
    fn try_to_finish(&mut self) -> bool {
        match self.shutdown.readiness(&self.tracees, &self.signals) {
            Readiness::NotYet => false,
            Readiness::OutOfTime => true,
            Readiness::Quiet => !self.dispatch_ready(),
        }
    }

    /// Returns whether any thread had a status.
    fn dispatch_ready(&mut self) -> bool {
        let mut ready = Vec::new();
        while let Ok(Some(status)) = stop::try_wait_any() {
            ready.push(status);
        }
        let had_any = !ready.is_empty();
        for (tid, status) in ready {
            self.dispatch(tid, status);
        }
        had_any
    }

    fn idle(&mut self, idler: &mut Idler) {
        if let Some(pid) = self.births.take_newest_if_running(&self.tracees)
            && idler.would_poll()
        {
            Dir::of(pid).prefetch_entries();
        }
        let (restarts, time_to_sample) = (&self.signals.restarts, self.sampler.time_to_work());
        let limits = [
            self.tracees.time_to_sweep(),
            restarts.time_to_alarm(),
            self.has_timed_work().then_some(TICK),
            self.births.parent_first.time_to_poll(),
            self.deaths.holds.time_to_deadline(),
            time_to_sample,
        ];
        let limit = limits.into_iter().flatten().fold(restarts.sleeps.time_to_sample(), Duration::min);
        let sender = if time_to_sample.is_some() { idler.sleep(limit) } else { idler.idle(limit) };
        if let Some(sender) = sender {
            self.tracees.expect_status(sender);
        }
    }

    fn has_timed_work(&self) -> bool {
        self.shutdown.has_begun()
            || self.births.has_unclaimed()
            || self.signals.has_timed_work()
            || self.injections.pending.has_timed_work()
            || self.rescans.are_pending()
    }

    fn attacher(&mut self) -> Attacher<'_, O> {
        Attacher {
            tracees: &mut self.tracees,
            rescans: &mut self.rescans,
            injections: &mut self.injections,
            sleeps: &mut self.signals.restarts.sleeps,
            detacher: &self.detacher,
            observer: &mut self.observer,
        }
    }
}
