//! The processes that must not be sampled just now.
//!
//! A thread that is resumed from a stop takes any signal that is waiting for its process. If that signal has woken a
//! sibling, the sibling returns with no stop, and so with its call cut short. So a process with several threads is left
//! alone while an ignored signal is to be expected.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::proc::Dir;
use crate::ptrace::stop::{Plain, Signal, Stopped, dumps_core};

/// One ignored signal from outside is often followed by more, as when a window is resized.
const AFTER_IGNORED_SIGNAL: Duration = Duration::from_secs(1);
/// The thread that a SIGCHLD has woken may wait this long for a CPU before it takes it.
const AFTER_SIGCHLD: Duration = Duration::from_millis(50);
/// The process will be gone before this is over.
const DURING_CORE_DUMP: Duration = Duration::from_secs(3600);
const POLL_INTERVAL: Duration = Duration::from_micros(50);
const MAX_EXIT_DELAY: Duration = Duration::from_millis(50);

/// A child's last exit stop, which is held until its parent's threads are back in their program.
struct DelayedExit {
    stop: Stopped<Plain>,
    parent: Pid,
    deadline: Instant,
}

#[derive(Default)]
pub struct Pauses {
    until: FxHashMap<Pid, Instant>,
    /// The parent of each child that is exiting. It gets its SIGCHLD when the tracer reaps the child.
    parents: FxHashMap<Pid, Pid>,
    delayed_exits: Vec<DelayedExit>,
}

impl Pauses {
    pub fn has(&self, pid: Pid) -> bool {
        self.until.get(&pid).is_some_and(|&until| Instant::now() < until)
            || self.parents.values().any(|&parent| parent == pid)
    }

    pub fn on_signal(&mut self, stop: &Stopped<Signal>, pid: Pid, has_siblings: bool) {
        let signal = stop.signal();
        let may_recur = has_siblings && signal != libc::SIGCONT && stop.is_for_whole_process();
        if !may_recur && !dumps_core(signal) {
            return;
        }
        let status = Dir::of(stop.tid()).status_or_empty();
        if may_recur && status.ignores(signal) {
            self.until.insert(pid, Instant::now() + AFTER_IGNORED_SIGNAL);
        } else if dumps_core(signal) && status.has_signal_masks() && !status.ignores(signal) && !status.catches(signal)
        {
            self.until.insert(pid, Instant::now() + DURING_CORE_DUMP);
        }
    }

    pub fn on_exiting(&mut self, child: Pid, parent: Pid) {
        self.parents.insert(child, parent);
    }

    pub fn parent_of(&self, child: Pid) -> Option<Pid> {
        self.parents.get(&child).copied()
    }

    pub fn delay_exit(&mut self, stop: Stopped<Plain>, parent: Pid) {
        self.delayed_exits.push(DelayedExit { stop, parent, deadline: Instant::now() + MAX_EXIT_DELAY });
    }

    /// How soon [`Self::take_due_exits`] must be called, if any exit is delayed.
    pub fn time_to_poll(&self) -> Option<Duration> {
        (!self.delayed_exits.is_empty()).then_some(POLL_INTERVAL)
    }

    pub fn take_due_exits(&mut self, is_being_sampled: impl Fn(Pid) -> bool) -> Vec<Stopped<Plain>> {
        let is_due = |exit: &mut DelayedExit| Instant::now() >= exit.deadline || !is_being_sampled(exit.parent);
        self.delayed_exits.extract_if(.., is_due).map(|exit| exit.stop).collect()
    }

    /// For a thread that has ended, has been detached or has made an exec.
    pub fn forget(&mut self, tid: Pid) {
        self.until.remove(&tid);
        if let Some(parent) = self.parents.remove(&tid) {
            let taken_by = Instant::now() + AFTER_SIGCHLD;
            self.until.entry(parent).and_modify(|until| *until = taken_by.max(*until)).or_insert(taken_by);
        }
        self.delayed_exits.retain(|exit| exit.stop.tid() != tid);
    }
}
