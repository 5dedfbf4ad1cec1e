//! The thread that takes forkline's signals, and passes them on to the root.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use anyhow::Result;
use forkline_tracer::{Pid, TracerHandle};
use nix::unistd::{getpgid, getppid};

use super::ending::{EndPolicy, asks_to_end};
use super::job_control::{JobControl, Stop};
use super::listener::{Listener, Received, Waker};
use super::release;
use super::terminal::Terminal;
use crate::failure::say;
use crate::sys::thread::spawn;

pub enum RelayEvent {
    /// Signals wait until this.
    RootStarted,
    Stopped(Pid, Stop),
    RootEnded,
    Done,
}

#[derive(Clone)]
pub struct RelayHandle {
    events: Sender<RelayEvent>,
    waker: Waker,
}

impl RelayHandle {
    pub fn send(&self, event: RelayEvent) {
        // The thread is gone only if the root never started.
        let _ = self.events.send(event);
        self.waker.wake();
    }
}

pub struct Relay {
    handle: RelayHandle,
    requests_to_end: Arc<AtomicUsize>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    /// Call it after `block_signals`, and before the root runs: until then a signal to the group looks like any other.
    /// `finish` is called if a signal ends the recording while part of the tree still runs.
    pub fn start(root: Pid, tracer: TracerHandle, finish: impl Fn() + Send + 'static) -> Result<Self> {
        let (events, inbox) = mpsc::channel();
        let (ready, is_ready) = mpsc::channel();
        let requests_to_end = Arc::<AtomicUsize>::default();
        let relay = RelayThread {
            root: Some(root),
            tracer,
            finish: Box::new(finish),
            terminal: Terminal::open(),
            job_control: JobControl::default(),
            end_policy: EndPolicy::new(),
            requests_to_end: requests_to_end.clone(),
        };
        let thread = spawn("relay", move || {
            // The tracer waits for every child of its own thread, so the probe must be a child of this one.
            let (listener, waker) = Listener::new();
            if ready.send(waker).is_ok() && matches!(inbox.recv(), Ok(RelayEvent::RootStarted)) {
                relay.run(listener, &inbox);
            }
        })?;
        Ok(Self { handle: RelayHandle { events, waker: is_ready.recv()? }, requests_to_end, thread: Some(thread) })
    }

    pub fn handle(&self) -> RelayHandle {
        self.handle.clone()
    }

    /// How many signals such as INT and TERM have come so far.
    pub fn requests_to_end(&self) -> usize {
        self.requests_to_end.load(Relaxed)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.handle.send(RelayEvent::Done);
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            log::debug!("the relay thread panicked");
        }
    }
}

struct RelayThread {
    /// `None` once the root has ended.
    root: Option<Pid>,
    tracer: TracerHandle,
    finish: Box<dyn Fn() + Send>,
    terminal: Terminal,
    job_control: JobControl,
    end_policy: EndPolicy,
    requests_to_end: Arc<AtomicUsize>,
}

impl RelayThread {
    fn run(mut self, mut listener: Listener, inbox: &Receiver<RelayEvent>) {
        loop {
            let events: Vec<_> = inbox.try_iter().collect();
            // Signals go before the events that they may have caused, such as the root's end.
            while let Some(received) = listener.next() {
                self.on_signal(received);
            }
            for event in events {
                match (event, self.root) {
                    (RelayEvent::Stopped(pid, stop), Some(root)) => {
                        self.job_control.on_stop(root, pid, stop, &self.terminal)
                    }
                    (RelayEvent::RootEnded, Some(root)) => {
                        self.terminal.take_from(root);
                        self.end_policy.on_root_ended();
                        self.root = None;
                    }
                    (RelayEvent::Done, _) => return,
                    _ => {}
                }
            }
            let next_look = self.root.and_then(|root| self.end_policy.look_for_prompt(root, &self.terminal));
            if !self.job_control.stop_if_due(self.root, &self.terminal) {
                listener.wait(self.job_control.time_to_stop().or(next_look));
            }
        }
    }

    fn on_signal(&mut self, received: Received) {
        if release::handle(received.signal, received.value, &self.tracer) {
            return;
        }
        // A signal from the root is meant for its parent, as when an X server says that it is ready. If our parent is
        // in another PID namespace, its pid reads as 0.
        if self.root == Some(Pid::from_raw(received.sender)) && !received.reached_group {
            if getppid().as_raw() > 0 {
                pass_on(received, getppid());
            }
            return;
        }
        self.job_control.on_signal(received.signal, self.root, &self.terminal);
        let sender = Pid::from_raw(received.sender);
        self.tracer.note_relayed(received.signal, sender, received.is_from_kernel);
        let has_reached_root = self.root.is_some_and(|root| pass_on(received, root));
        let reached_root = if has_reached_root { self.root } else { None };
        if asks_to_end(received.signal) {
            self.requests_to_end.fetch_add(1, Relaxed);
            if self.end_policy.is_ended_by(received, reached_root, &self.terminal) {
                say("finishing the recording; whatever is still running is left to run");
                (self.finish)();
            }
        }
    }
}

/// Returns whether the process has had the signal, from us or with the group.
fn pass_on(Received { signal, value, reached_group, .. }: Received, to: Pid) -> bool {
    // SAFETY: neither call follows a pointer.
    unsafe {
        match value {
            Some(value) => libc::sigqueue(to.as_raw(), signal, libc::sigval { sival_ptr: value as _ }) == 0,
            None if !reached_group => libc::kill(to.as_raw(), signal) == 0,
            // Untraced, a root that has made a group of its own would have been the leader of ours all along.
            None => getpgid(Some(to)) != Ok(to) || libc::kill(-to.as_raw(), signal) == 0,
        }
    }
}
