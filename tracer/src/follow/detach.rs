//! Detaches from one process, or from the whole tree.
//!
//! Only a stopped thread can be detached. So a process is first marked, and each thread is detached at its next stop.

use std::sync::mpsc::Sender;

use forkline_payload::abi::ExecReports;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustc_hash::FxHashSet;

use super::event::{Event, Observer, ReleaseReason};
use super::signals::interrupts::Interrupts;
use super::snapshot;
use super::tracees::{Detaching, Tracees};
use crate::inject::failed_execs;
use crate::proc::Dir;
use crate::proc::failure::OrLog;
use crate::ptrace::stop::{StopKind, Stopped};
use crate::ptrace::tracee::{Tracee, interrupt};

/// The recording is over, and the tree is to run on untraced.
struct DetachAll {
    /// What to send to each process first.
    signal: Option<Signal>,
    /// Dropping this tells the requester that no process is traced.
    done: Option<Sender<()>>,
}

#[derive(Default)]
pub struct Detacher {
    all: Option<DetachAll>,
    /// Processes that an attach must not seize again, with their start times, since pids are reused.
    detached: FxHashSet<(Pid, Option<u64>)>,
}

impl Detacher {
    pub fn is_detaching_all(&self) -> bool {
        self.all.is_some()
    }

    pub fn has_detached(&self, pid: Pid) -> bool {
        self.detached.contains(&(pid, Dir::of(pid).start_time()))
    }

    /// Marks a process and interrupts its threads. `done` is dropped when the last of them has been detached.
    pub fn request(
        &self,
        pid: Pid,
        reason: ReleaseReason,
        done: Option<Sender<()>>,
        tracees: &mut Tracees,
        interrupts: &mut Interrupts,
    ) {
        let Some(process) = tracees.process_mut(pid) else { return };
        process.begin_detaching(Some(reason)).waiters.extend(done);
        for &tid in process.threads() {
            self.interrupt(tid, interrupts);
        }
    }

    /// Does the same for every process, now and to come.
    pub fn request_all(
        &mut self,
        signal: Option<Signal>,
        done: Sender<()>,
        tracees: &mut Tracees,
        interrupts: &mut Interrupts,
    ) {
        self.all = Some(DetachAll { signal, done: Some(done) });
        for pid in Vec::from_iter(tracees.processes().keys().copied()) {
            self.signal_and_request(pid, signal, tracees, interrupts);
        }
    }

    /// A child that is born after [`Self::request_all`] may be a handler's way of tidying up, so it gets only SIGKILL.
    pub fn on_new_process(&self, pid: Pid, tracees: &mut Tracees, interrupts: &mut Interrupts) {
        if let Some(all) = &self.all {
            self.signal_and_request(pid, all.signal.filter(|&signal| signal == Signal::SIGKILL), tracees, interrupts);
        }
    }

    fn signal_and_request(&self, pid: Pid, signal: Option<Signal>, tracees: &mut Tracees, interrupts: &mut Interrupts) {
        if let Some(signal) = signal {
            kill(pid, signal).or_log(pid, "send it the final signal");
        }
        self.request(pid, ReleaseReason::Requested, None, tracees, interrupts);
    }

    /// Brings a thread of a marked process to a stop.
    pub fn interrupt(&self, tid: Pid, interrupts: &mut Interrupts) {
        if self.is_detaching_all() {
            interrupts.interrupt_when_harmless(tid);
        } else {
            // A debugger is waiting, and would interrupt the thread anyway.
            interrupt(tid);
        }
    }

    /// Removes and reports a marked process whose threads are all detached or dead. Returns whether it did.
    ///
    /// A leader that has exited early cannot be detached. Its death is handled like that of any unknown thread.
    pub fn complete_if_due(&mut self, pid: Pid, tracees: &mut Tracees, observer: &mut impl Observer) -> bool {
        let Some(process) = tracees.process(pid) else { return false };
        let Some(Detaching { reason, has_begun: true, .. }) = process.detaching else { return false };
        if !process.threads().iter().all(|&tid| tid == pid && tracees[tid].state.has_exited()) {
            return false;
        }
        match reason {
            Some(reason) => {
                log::debug!("pid {pid}: detached: {reason:?}");
                observer.observe(pid, Event::Released(reason));
            }
            None => log::debug!("pid {pid}: detached ahead of the tracer's exit"),
        }
        tracees.remove_thread(pid);
        tracees.remove_process(pid);
        if tracees.root.pid().is_none() {
            self.detached.insert((pid, Dir::of(pid).start_time()));
        }
        true
    }

    /// Answers [`Self::request_all`] once no process is left. Returns whether that is so.
    pub fn complete_all_if_due(&mut self, tracees: &Tracees) -> bool {
        match &mut self.all {
            Some(all) if tracees.processes().is_empty() => {
                all.done = None;
                true
            }
            _ => false,
        }
    }
}

/// Marks a process without interrupting it, for when its only thread is stopped already.
pub fn at_next_stops(pid: Pid, reason: ReleaseReason, tracees: &mut Tracees) {
    if let Some(process) = tracees.process_mut(pid) {
        process.begin_detaching(Some(reason));
    }
}

/// Returns the thread's process if the thread is to be detached at this stop. The first such stop in a process is the
/// last chance for a snapshot.
pub fn prepare(tracee: &Tracee, tracees: &mut Tracees, observer: &mut impl Observer) -> Option<Pid> {
    let thread = tracees.thread(tracee.tid())?;
    if thread.state.is_stepping() || thread.state.has_exited() {
        return None;
    }
    let pid = thread.process;
    let detaching = tracees.process_mut(pid)?.detaching.as_mut()?;
    let is_first = !std::mem::replace(&mut detaching.has_begun, true);
    // The other reasons concern a program that has yet to run, which would seem to have failed to load the payload.
    if is_first && matches!(detaching.reason, Some(ReleaseReason::OtherTracer | ReleaseReason::Requested)) {
        snapshot::report(tracee, pid, tracees, observer);
    }
    // The next tracer would see the signals with which the payload reports.
    if is_first && let Some(mailbox) = tracees.mailbox_of(tracee.tid()) {
        failed_execs::set_reports(tracee, mailbox, ExecReports::None);
    }
    snapshot::report_times(tracee.tid(), pid, observer);
    Some(pid)
}

/// Detaches a thread that is not in the table.
pub fn detach_unknown<K: StopKind>(stop: Stopped<K>) {
    let tid = stop.tid();
    if stop.detach() {
        log::debug!("pid {tid}: detached: it is not in the traced tree");
    }
}
