//! How other threads ask things of the tracer.
//!
//! It sleeps by waiting for SIGCHLD, which stays blocked. So a request wakes it by raising that signal, and one that
//! arrives just before it sleeps is not missed.

use std::sync::mpsc::{self, Receiver, Sender};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::getpid;

use crate::{Pid, ReleaseReason};

#[derive(Clone, Copy, Debug)]
pub enum Subject {
    Thread(Pid),
    /// As a process in the PID namespace with this inode knows it. 0 stands for any namespace.
    InNamespace {
        tid: Pid,
        namespace: u32,
    },
}

pub(super) enum Request {
    Release { subject: Subject, reason: ReleaseReason, done: Sender<()> },
    ReleaseAll { signal: Option<Signal>, done: Sender<()> },
    Attach { pids: Vec<Pid>, done: Sender<()> },
    Finish,
}

#[derive(Clone)]
pub struct Remote(Sender<Request>);

pub struct Inbox(Receiver<Request>);

impl Remote {
    /// Call it before starting any thread, so that they all keep SIGCHLD blocked.
    pub fn new() -> nix::Result<(Self, Inbox)> {
        SigSet::from(Signal::SIGCHLD).thread_block()?;
        let (sender, receiver) = mpsc::channel();
        Ok((Self(sender), Inbox(receiver)))
    }

    /// Lets go of the process that has this thread. The channel closes when that is done, or if there is none.
    pub fn release(&self, subject: Subject, reason: ReleaseReason) -> Receiver<()> {
        self.ask(|done| Request::Release { subject, reason, done })
    }

    /// Sends every process the signal, if there is one, and lets go of them all. [`crate::Tracer::run`] then returns
    /// when the root ends. The channel closes when none is traced.
    pub fn release_all(&self, signal: Option<Signal>) -> Receiver<()> {
        self.ask(|done| Request::ReleaseAll { signal, done })
    }

    /// A refusal is reported as an event. The channel closes when every process so far has had its hooks or its chance.
    pub fn attach(&self, pids: Vec<Pid>) -> Receiver<()> {
        self.ask(|done| Request::Attach { pids, done })
    }

    fn ask(&self, request: impl FnOnce(Sender<()>) -> Request) -> Receiver<()> {
        let (done, receiver) = mpsc::channel();
        self.send(request(done));
        receiver
    }

    /// Makes [`crate::Tracer::run`] return, and leave what is left of the tree running.
    pub fn finish(&self) {
        self.send(Request::Finish);
    }

    fn send(&self, request: Request) {
        if self.0.send(request).is_ok() {
            let _ = kill(getpid(), Signal::SIGCHLD);
        }
    }
}

impl Inbox {
    pub(super) fn next(&self) -> Option<Request> {
        self.0.try_recv().ok()
    }
}
