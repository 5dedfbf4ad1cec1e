//! Seizes processes that are running already, with their threads and descendants.
//!
//! Seizing a thread does not stop it, and from then on the kernel attaches whatever it starts. The exception is a child
//! whose fork was under way at that moment, so each process is scanned again a little later.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::unistd::Pid;

use super::detach::Detacher;
use super::event::{AttachedProcess, Event, Exec, Observer};
use super::injection::Injections;
use super::tracees::{State, Thread, Tracees};
use crate::inject::hooks::Hooks;
use crate::proc::{self, Dir};
use crate::ptrace::attach_error::AttachError;
use crate::ptrace::restart::sleeps::SleepTracker;
use crate::ptrace::tracee::seize;

/// There is a late round too, because forking a large process takes a while.
const RESCAN_DELAYS: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(500)];

/// For each of the [`RESCAN_DELAYS`], the processes that are to be scanned again, and when.
#[derive(Default)]
pub struct Rescans([VecDeque<(Instant, Pid)>; RESCAN_DELAYS.len()]);

impl Rescans {
    pub fn are_pending(&self) -> bool {
        self.0.iter().any(|queue| !queue.is_empty())
    }

    fn schedule(&mut self, pid: Pid) {
        for (queue, delay) in self.0.iter_mut().zip(RESCAN_DELAYS) {
            queue.push_back((Instant::now() + delay, pid));
        }
    }

    fn pop_due(&mut self, round: usize) -> Option<Pid> {
        let &(_, pid) = self.0[round].front().filter(|(at, _)| *at <= Instant::now())?;
        self.0[round].pop_front();
        Some(pid)
    }
}

/// The parts of the tracer that an attach needs, borrowed while it walks the tree.
pub struct Attacher<'a, O> {
    pub tracees: &'a mut Tracees,
    pub rescans: &'a mut Rescans,
    pub injections: &'a mut Injections,
    pub sleeps: &'a mut SleepTracker,
    pub detacher: &'a Detacher,
    pub observer: &'a mut O,
}

impl<O: Observer> Attacher<'_, O> {
    /// `tid` may be any thread of the process.
    pub fn attach(&mut self, tid: Pid) -> Result<(), AttachError> {
        let pid = Dir::of(tid).status_or_empty().process().ok_or(AttachError::Gone)?;
        if self.seize_process(pid)? {
            self.seize_descendants(pid);
        }
        Ok(())
    }

    pub fn attach_or_report(&mut self, pid: Pid) {
        if let Err(refusal) = self.attach(pid) {
            self.report_refusal(pid, refusal);
        }
    }

    pub fn rescan_if_due(&mut self, is_shutting_down: bool) {
        for round in 0..RESCAN_DELAYS.len() {
            while let Some(pid) = self.rescans.pop_due(round) {
                if self.tracees.process(pid).is_some_and(|process| process.detaching.is_none()) && !is_shutting_down {
                    self.seize_threads(pid);
                    self.seize_descendants(pid);
                }
            }
        }
    }

    fn seize_descendants(&mut self, pid: Pid) {
        let mut unvisited = VecDeque::from(Dir::of(pid).children());
        while let Some(child) = unvisited.pop_front() {
            match self.seize_process(child) {
                Ok(true) => unvisited.extend(Dir::of(child).children()),
                Ok(false) => {}
                Err(refusal) => self.report_refusal(child, refusal),
            }
        }
    }

    fn report_refusal(&mut self, pid: Pid, refusal: AttachError) {
        if !matches!(refusal, AttachError::Gone | AttachError::Zombie | AttachError::Ourselves) {
            let program = Exec { hooks: Hooks::Failed(refusal.to_string()), ..describe(pid, pid) };
            let process = AttachedProcess { parent: parent(pid), program, refusal: Some(refusal) };
            self.observer.observe(pid, Event::Attached(Box::new(process)));
        }
    }

    /// Returns whether the process is new to us.
    fn seize_process(&mut self, pid: Pid) -> Result<bool, AttachError> {
        if self.tracees.process(pid).is_some() || self.detacher.has_detached(pid) {
            return Ok(false);
        }
        let first = match seize_any_thread(pid) {
            Ok(first) => first,
            Err(_) if Dir::of(pid).status().is_ok_and(|status| status.is_traced_by_us()) => return Ok(false),
            Err(errno) => {
                let refusal = AttachError::diagnose(pid, errno);
                if !matches!(refusal, AttachError::Gone | AttachError::Zombie) {
                    log::debug!("pid {pid}: cannot attach: {errno}: {refusal:?}");
                }
                return Err(refusal);
            }
        };
        let (dir, serial) = (Dir::of(first), self.tracees.next_serial());
        let mut program = Exec { serial, ..describe(pid, first) };
        program.hooks = self.injections.hooks_for_running(&dir, &program.executable);
        let (awaits_hooks, inner_pid) = (matches!(program.hooks, Hooks::Injected { .. }), program.inner_pid);
        let attached = AttachedProcess { parent: parent(pid), program, refusal: None };
        self.observer.observe(pid, Event::Attached(Box::new(attached)));
        self.add_seized(pid, first);
        if let Some(process) = self.tracees.process_mut(pid) {
            (process.serial, process.inner_pid) = (serial, inner_pid);
        }
        self.seize_threads(pid);
        if awaits_hooks {
            self.injections.pending.add(pid, self.observer);
        }
        self.rescans.schedule(pid);
        Ok(true)
    }

    /// Repeats until a pass finds no new thread, since a thread that is not seized yet may be starting others.
    fn seize_threads(&mut self, pid: Pid) {
        loop {
            let mut seized = Vec::new();
            for tid in Dir::of(pid).threads() {
                // A failure is routine: the thread has ended, or the kernel has attached it already at its birth.
                if !self.tracees.has_thread(tid) && seize(tid).is_ok() {
                    seized.push(tid);
                }
            }
            if seized.is_empty() {
                return;
            }
            for tid in seized {
                self.add_seized(pid, tid);
            }
        }
    }

    fn add_seized(&mut self, pid: Pid, tid: Pid) {
        let status = Dir::of(tid).status_or_empty();
        let inner_tid = status.inner_pid().unwrap_or(tid);
        self.tracees.add_thread(tid, Thread { process: pid, inner_tid, state: State::Running });
        self.sleeps.backdate_sleep(tid, &status);
        if tid != pid {
            self.observer.observe(pid, Event::ThreadStarted { tid, inner_tid, creator: None });
        }
        if let Some(name) = status.field("Name") {
            self.observer.observe(pid, Event::ThreadNamed { tid, comm: name.into() });
        }
    }
}

/// Seizes the leader, or another thread if the leader has exited. Returns the thread that was seized.
fn seize_any_thread(pid: Pid) -> Result<Pid, Errno> {
    let Err(errno) = seize(pid) else { return Ok(pid) };
    let has_exited = Dir::of(pid).status().is_ok_and(|status| status.state() == Some('Z'));
    for tid in Dir::of(pid).threads() {
        if has_exited && seize(tid).is_ok() {
            return Ok(tid);
        }
    }
    Err(errno)
}

fn parent(pid: Pid) -> Option<Pid> {
    Dir::of(pid).status_or_empty().pid_field("PPid")
}

/// `tid` is a live thread of the process.
fn describe(pid: Pid, tid: Pid) -> Exec {
    let inner_pid = Dir::of(pid).status_or_empty().inner_pid().filter(|&inner| inner != pid);
    let pid_namespace = inner_pid.and_then(|_| proc::pid_namespace(&Dir::of(tid)));
    Exec { inner_pid, pid_namespace, ..Exec::from_proc(&Dir::of(tid)).unwrap_or_default() }
}
