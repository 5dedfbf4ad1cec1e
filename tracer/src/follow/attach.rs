//! Takes processes that are running already, with their threads and descendants.
//!
//! Seizing a thread does not stop it, and from then on the kernel brings us whatever it starts. The exception is a
//! child that was half born at that moment, so each process is looked over once more a little later.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace;

use super::{Mode, Task, Tracer};
use crate::launch::OPTIONS;
use crate::proc::{self, Dir};
use crate::{Arrival, Event, Exec, Hooks, Observer, Pid, Refusal};

/// Forking a large process takes a while.
const SECOND_LOOKS: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(500)];

/// Processes that are to be looked over again, and when, for each of the [`SECOND_LOOKS`].
#[derive(Default)]
pub(super) struct SecondLooks([VecDeque<(Instant, Pid)>; SECOND_LOOKS.len()]);

impl SecondLooks {
    pub fn are_pending(&self) -> bool {
        self.0.iter().any(|queue| !queue.is_empty())
    }
}

fn is_ours(tid: Pid) -> bool {
    Dir::of(tid).status().is_ok_and(|status| status.is_traced_by_us())
}

impl<O: Observer> Tracer<O> {
    /// `pid` may be that of any of the process's threads. A descendant that is refused is reported, and is no error.
    pub fn attach(&mut self, pid: Pid) -> Result<(), Refusal> {
        let pid = Dir::of(pid).status().ok().and_then(|status| status.process()).ok_or(Refusal::Gone)?;
        if self.take_process(pid)? {
            self.take_descendants(pid);
        }
        Ok(())
    }

    pub(super) fn attach_or_report(&mut self, pid: Pid) {
        if let Err(refusal) = self.attach(pid) {
            self.report_refusal(pid, refusal);
        }
    }

    fn take_descendants(&mut self, pid: Pid) {
        let mut unvisited = VecDeque::from(Dir::of(pid).children());
        while let Some(child) = unvisited.pop_front() {
            match self.take_process(child) {
                Ok(true) => unvisited.extend(Dir::of(child).children()),
                Ok(false) => {}
                Err(refusal) => self.report_refusal(child, refusal),
            }
        }
    }

    fn report_refusal(&mut self, pid: Pid, refusal: Refusal) {
        if !matches!(refusal, Refusal::Gone | Refusal::Zombie | Refusal::Ourselves) {
            let program = Exec { hooks: Hooks::Failed(refusal.to_string()), ..describe(pid, pid) };
            self.observer.observe(
                pid,
                Event::Attached(Box::new(Arrival { parent: parent(pid), program, refusal: Some(refusal) })),
            );
        }
    }

    /// Returns whether it is new to us.
    fn take_process(&mut self, pid: Pid) -> Result<bool, Refusal> {
        if self.processes.contains_key(&pid) || self.let_go.contains(&(pid, Dir::of(pid).start_time())) {
            return Ok(false);
        }
        let first = match seize_any(pid) {
            Ok(first) => first,
            Err(_) if is_ours(pid) => return Ok(false),
            Err(errno) => return Err(Refusal::diagnose(pid, errno)),
        };
        let (dir, stamp) = (Dir::of(first), self.next_stamp());
        let mut program = Exec { stamp, ..describe(pid, first) };
        program.hooks = match (&self.injector, self.executables.inspect(&dir)) {
            (None, _) => Hooks::Off,
            (Some(injector), Ok(elf)) => {
                injector.judge_running(&elf, &program.executable, &dir.status().unwrap_or_default())
            }
            (Some(_), Err(error)) if error.kind() == ErrorKind::PermissionDenied && dir.path("exe").exists() => {
                Hooks::Unreadable
            }
            // It is in mid-exec or is ending, and a stop will tell which.
            (Some(injector), Err(_)) => {
                Hooks::Injected { variables: injector.payload().variables(), replaced: Vec::new() }
            }
        };
        let awaits_hooks = matches!(program.hooks, Hooks::Injected { .. });
        let process = self.processes.entry(pid).or_default();
        (process.stamp, process.inner_pid) = (stamp, program.inner_pid);
        self.observer.observe(pid, Event::Attached(Box::new(Arrival { parent: parent(pid), program, refusal: None })));
        self.add_seized(pid, first);
        self.take_threads(pid);
        if awaits_hooks {
            self.await_hooks(pid);
        }
        for (queue, delay) in self.second_looks.0.iter_mut().zip(SECOND_LOOKS) {
            queue.push_back((Instant::now() + delay, pid));
        }
        Ok(true)
    }

    /// Until a pass finds no more, since those that we lack may be starting others.
    fn take_threads(&mut self, pid: Pid) {
        loop {
            let is_seized = |tid: &Pid| !self.tasks.contains_key(tid) && ptrace::seize(*tid, OPTIONS).is_ok();
            let seized: Vec<_> = Dir::of(pid).threads().into_iter().filter(is_seized).collect();
            if seized.is_empty() {
                return;
            }
            seized.into_iter().for_each(|tid| self.add_seized(pid, tid));
        }
    }

    fn add_seized(&mut self, pid: Pid, tid: Pid) {
        let status = Dir::of(tid).status().unwrap_or_default();
        let inner_tid = status.inner_pid().unwrap_or(tid);
        self.add_task(tid, Task { process: pid, inner_tid, mode: Mode::Running });
        self.repeats.sleeps.look_back(tid, &status);
        if tid != pid {
            self.observer.observe(pid, Event::ThreadStarted { tid, inner_tid });
        }
        if let Some(name) = status.field("Name") {
            self.observer.observe(pid, Event::ThreadNamed { tid, comm: name.into() });
        }
    }

    pub(super) fn look_again(&mut self) {
        for look in 0..SECOND_LOOKS.len() {
            while let Some(&(_, pid)) = self.second_looks.0[look].front().filter(|(at, _)| *at <= Instant::now()) {
                self.second_looks.0[look].pop_front();
                if self.processes.get(&pid).is_some_and(|process| process.leaving.is_none()) && self.finish_by.is_none()
                {
                    self.take_threads(pid);
                    self.take_descendants(pid);
                }
            }
        }
    }
}

/// The leader, unless that has exited before its threads.
fn seize_any(pid: Pid) -> Result<Pid, Errno> {
    ptrace::seize(pid, OPTIONS).map(|()| pid).or_else(|errno| {
        let has_exited = Dir::of(pid).status().is_ok_and(|status| status.state() == Some('Z'));
        let mut threads = Dir::of(pid).threads().into_iter().filter(|_| has_exited);
        threads.find(|&tid| ptrace::seize(tid, OPTIONS).is_ok()).ok_or(errno)
    })
}

fn parent(pid: Pid) -> Option<Pid> {
    Dir::of(pid).status().ok()?.relative("PPid")
}

/// `tid` is a live thread of the process.
fn describe(pid: Pid, tid: Pid) -> Exec {
    let inner_pid = Dir::of(pid).status().ok().and_then(|status| status.inner_pid()).filter(|&inner| inner != pid);
    Exec { inner_pid, ..proc::running_program(&Dir::of(tid)).unwrap_or_default() }
}
