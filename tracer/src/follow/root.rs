//! What the tracer knows of the root, the process that forkline started.

use std::process::ExitStatus;

use nix::unistd::Pid;

use super::event::Event;
use crate::ptrace::stop::{Signal, Stopped, is_stop_signal};

pub struct RootState {
    /// `None` if the tracer only attaches.
    pid: Option<Pid>,
    status: Option<ExitStatus>,
    /// Whether the root sent its latest stop signal itself.
    stopped_itself: bool,
}

impl RootState {
    pub fn new(pid: Option<Pid>) -> Self {
        Self { pid, status: None, stopped_itself: false }
    }

    pub fn pid(&self) -> Option<Pid> {
        self.pid
    }

    pub fn is(&self, pid: Pid) -> bool {
        self.pid == Some(pid)
    }

    /// `None` until the root has ended.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    /// Call it for each signal that a thread of any process `pid` takes.
    pub fn note_signal(&mut self, pid: Pid, stop: &Stopped<Signal>) {
        if self.is(pid) && is_stop_signal(stop.signal()) {
            self.stopped_itself = stop.sender() == Ok(self.pid);
        }
    }

    /// Call it for each process that ends. Only the first status counts, since the root's pid may be reused.
    pub fn note_end(&mut self, pid: Pid, status: ExitStatus) {
        if self.is(pid) {
            self.status.get_or_insert(status);
        }
    }

    /// The event for a group-stop of the root.
    pub fn stop_event(&self, signal: i32) -> Event {
        Event::Stopped { signal, by_itself: self.stopped_itself }
    }
}
