//! How other threads make requests of the tracer.
//!
//! The tracer sleeps by waiting for SIGCHLD, which stays blocked. So a request wakes the tracer by raising that signal,
//! and a request that arrives just before the tracer sleeps is not missed.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

use super::deaths::sender;
use super::event::ReleaseReason;
use super::sampling::copy::StackCopy;
use super::wait::idle::wake_tracer;

/// A way to name a traced thread.
#[derive(Clone, Copy, Debug)]
pub enum ThreadRef {
    /// By its id in our PID namespace.
    Tid(Pid),
    /// By its id in its own PID namespace.
    InNamespace {
        /// The id in that namespace.
        tid: Pid,
        /// The namespace's inode, or 0 for any namespace.
        namespace: u32,
    },
}

pub(super) enum Request {
    Release { thread: ThreadRef, reason: ReleaseReason, done: Sender<()> },
    ReleaseAll { signal: Option<Signal>, done: Sender<()> },
    Attach { pids: Vec<Pid>, done: Sender<()> },
    Sample { tids: Vec<Pid>, period: Duration, copies: SyncSender<StackCopy> },
    NoteRelayed { signal: i32, sender: sender::Sender },
    Finish,
}

/// Sends requests to a tracer from any thread.
#[derive(Clone)]
pub struct TracerHandle(Sender<Request>);

/// The tracer's end of a [`TracerHandle`].
pub struct RequestReceiver(Receiver<Request>);

impl TracerHandle {
    /// Makes both ends. Call it before starting any thread, so that all threads keep SIGCHLD blocked.
    pub fn new() -> nix::Result<(Self, RequestReceiver)> {
        SigSet::from(Signal::SIGCHLD).thread_block()?;
        let (sender, receiver) = mpsc::channel();
        Ok((Self(sender), RequestReceiver(receiver)))
    }

    /// Detaches from the process that has this thread. The channel closes when that is done, or if there is none.
    pub fn release(&self, thread: ThreadRef, reason: ReleaseReason) -> Receiver<()> {
        self.ask(|done| Request::Release { thread, reason, done })
    }

    /// Sends every process the signal, if there is one, and detaches from them all. `Tracer::run` then returns when the
    /// root ends. The channel closes when no process is traced.
    pub fn release_all(&self, signal: Option<Signal>) -> Receiver<()> {
        self.ask(|done| Request::ReleaseAll { signal, done })
    }

    /// Attaches to more processes, and reports any refusal as an event. The channel closes when every process so far
    /// has been injected, is stopped, or has timed out.
    pub fn attach(&self, pids: Vec<Pid>) -> Receiver<()> {
        self.ask(|done| Request::Attach { pids, done })
    }

    /// Has the tracer interrupt those of these threads that are running, at random intervals that average `period`, and
    /// send a copy of each one's stack. A copy for which the channel has no room is dropped. The threads take the place
    /// of those of any earlier call, so an empty list stops the sampling.
    ///
    /// The rate falls if there are many threads, and a thread is passed over while an interrupt could disturb it.
    pub fn sample(&self, tids: Vec<Pid>, period: Duration, copies: SyncSender<StackCopy>) {
        self.send(Request::Sample { tids, period, copies });
    }

    /// Call it before passing a signal on to a tracee, with what its `siginfo` said of its sender.
    pub fn note_relayed(&self, signal: i32, sender: Pid, is_from_kernel: bool) {
        let sender = sender::Sender::of_own_signal(signal, sender, is_from_kernel);
        self.send(Request::NoteRelayed { signal, sender });
    }

    fn ask(&self, request: impl FnOnce(Sender<()>) -> Request) -> Receiver<()> {
        let (done, receiver) = mpsc::channel();
        self.send(request(done));
        receiver
    }

    /// Makes `Tracer::run` return, and leave the rest of the tree running.
    pub fn finish(&self) {
        self.send(Request::Finish);
    }

    fn send(&self, request: Request) {
        if self.0.send(request).is_ok() {
            wake_tracer();
        }
    }
}

impl RequestReceiver {
    pub(super) fn next(&self) -> Option<Request> {
        self.0.try_recv().ok()
    }
}
